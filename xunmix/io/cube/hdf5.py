"""Arrays in HDF5 files, for the products that are not netCDF."""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xunmix.errors import require
from xunmix.io.cube.blocks import Window

_MAGIC = b"\x89HDF\r\n\x1a\n"


def is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def by_contents(is_product: Callable[[Any], bool]) -> Callable[[Path], bool]:
    """A test of a path, from a test of an open ``h5py.File``."""

    def recognises(path: Path) -> bool:
        if not is_hdf5(path):
            return False
        with open_file(path) as file:
            return is_product(file)

    return recognises


def open_file(path: Path) -> Any:
    """An ``h5py.File`` for reading."""
    return require("h5py", "hdf5").File(path, "r")


def read_window(path: Path, name: str, window: Window) -> np.ndarray:
    """Part of one array. The file is opened anew, so that any process can do it."""
    with open_file(path) as file:
        return file[name][window]


def geolocation(swath: Any) -> dict[Hashable, xr.Variable]:
    """The latitude and longitude of each pixel of an HDF-EOS5 swath."""
    return {
        name.lower(): xr.Variable(("y", "x"), swath[f"Geolocation Fields/{name}"][()])
        for name in ("Latitude", "Longitude")
    }


def as_text(stored: Any) -> str:
    """A string, which writers store as bytes or text, alone or in an array of one."""
    item = np.ravel(stored)[0]
    return item.decode() if isinstance(item, bytes) else str(item)


def as_number(stored: Any) -> float:
    """A number, which writers store alone or in an array of one."""
    return float(np.ravel(stored)[0])

"""PRISMA level 2: one cube for each of two detectors, joined here in order of wavelength."""

from collections.abc import Hashable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine

from xunmix.cube.georef import grid_coords
from xunmix.errors import UnmixError
from xunmix.io.cube import hdf5
from xunmix.io.cube.blocks import Blocks, RawCube, Window, file_stamp
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.request import Request

_SWATHS = {level: f"HDFEOS/SWATHS/PRS_{level}_HCO" for level in ("L2D", "L2C", "L2B", "L1")}
_DETECTORS = ("Vnir", "Swir")


def is_prisma(file: Any) -> bool:
    return any(swath in file for swath in _SWATHS.values())


def read_prisma(request: Request) -> RawCube:
    request.refuse_choices("A PRISMA product")
    with hdf5.open_file(request.path) as file:
        level = next(level for level, swath in _SWATHS.items() if swath in file)
        if level == "L1":
            raise UnmixError("PRISMA level 1 is not supported. Order level 2B, 2C or 2D.")
        cubes = [f"{_SWATHS[level]}/Data Fields/{name.upper()}_Cube" for name in _DETECTORS]
        centres, widths = _joined(file, "List_Cw_{}"), _joined(file, "List_Fwhm_{}")
        # A centre of zero marks a band that was not acquired.
        bands = np.argsort(centres, kind="stable")[np.count_nonzero(centres <= 0) :]
        rows, _, columns = file[cubes[0]].shape
        errors = [cube.replace("_Cube", "_PIXEL_L2_ERR_MATRIX") for cube in cubes]
        errors = errors if request.quality_flags and all(name in file for name in errors) else []
        read = partial(_read_window, request.path, cubes, errors, bands, _decoding(file, bands))
        sizes: dict[Hashable, int] = {"y": rows, "band": bands.size, "x": columns}
        values = Blocks(read, sizes, (*file_stamp(request.path), errors), file[cubes[0]].chunks)
        swath = file[_SWATHS[level]]
        coords = _grid(file, rows, columns) if level == "L2D" else hdf5.geolocation(swath)
    coords["wavelength"] = xr.Variable("band", centres[bands], {"units": "nm"})
    coords["fwhm"] = xr.Variable("band", widths[bands], {"units": "nm"})
    name = "radiance" if level == "L2B" else "reflectance"
    return RawCube(values, coords, name=name, attrs={"format": f"PRISMA {level}"})


def _read_window(
    path: Path,
    cubes: list[str],
    errors: list[str],
    bands: np.ndarray,
    decoding: Decoding,
    window: Window,
) -> np.ndarray:
    """A ``(y, band, x)`` block of both detectors' bands, in the order of ``bands``."""

    def joined(names: list[str]) -> np.ndarray:
        parts = [
            hdf5.read_window(path, name, (window[0], slice(None), window[2])) for name in names
        ]
        return np.concatenate(parts, axis=1).take(bands, axis=1)

    counts = joined(cubes)
    block = decoding(counts)
    if errors:
        # The codes are 1 for invalid at level 1, 2 for negative and 3 for saturated.
        block[joined(errors) != 0] = np.nan
    # Zero is a valid count, but zero in every band is the border around the scene.
    np.copyto(block, np.float32(np.nan), where=~counts.any(axis=1, keepdims=True))
    return block


def _joined(file: Any, key: str) -> np.ndarray:
    return np.concatenate([np.ravel(file.attrs[key.format(name)]) for name in _DETECTORS])


def _decoding(file: Any, bands: np.ndarray) -> Decoding:
    counts = [np.size(file.attrs[f"List_Cw_{name}"]) for name in _DETECTORS]
    low, high = (np.repeat(_joined(file, f"L2Scale{{}}{end}"), counts) for end in ("Min", "Max"))
    return Decoding((high - low)[bands, None] / 65535, low[bands, None])


def _grid(file: Any, rows: int, columns: int) -> dict[Hashable, xr.Variable]:
    west, north, east, south = (
        hdf5.as_number(file.attrs[f"Product_{corner}corner_{axis}"])
        for corner in ("UL", "LR")
        for axis in ("easting", "northing")
    )
    # The corners are pixel centres, in float32: rounding recovers the exact pixel size.
    width, height = round((east - west) / (columns - 1), 2), round((south - north) / (rows - 1), 2)
    transform = Affine(width, 0, west - width / 2, 0, height, north - height / 2)
    return grid_coords(transform, int(hdf5.as_number(file.attrs["Epsg_Code"])), (rows, columns))

"""The tables of EMIT and AVIRIS that give the swath pixel for each pixel of a map grid."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from xunmix.cube.groups import LOOKUP_GROUP
from xunmix.cube.prepare.ortho import LookupTable
from xunmix.errors import UnmixError
from xunmix.io.cube import emit, hdf5
from xunmix.io.cube.request import reading


def read_lookup_table(path: str | PathLike[str]) -> LookupTable:
    with reading(path), hdf5.open_file(Path(path).expanduser()) as file:
        if "location/glt_x" in file and "geotransform" in file.attrs:
            return _emit_table(file)
        if f"{LOOKUP_GROUP}/line" in file:
            return _aviris_table(file)
    raise UnmixError(
        f"{path} has neither location/glt_x nor {LOOKUP_GROUP}. Give the scene's EMIT or AVIRIS "
        "netCDF file."
    )


def _emit_table(file: Any) -> LookupTable:
    return LookupTable(
        _indices(file["location/glt_y"]),
        _indices(file["location/glt_x"]),
        {dim: len(file[dim]) for dim in emit.SWATH_DIMS},
        Affine.from_gdal(*map(float, file.attrs["geotransform"])),
        hdf5.as_text(file.attrs["spatial_ref"]),
    )


def _aviris_table(file: Any) -> LookupTable:
    mapping = file["transverse_mercator"].attrs
    return LookupTable(
        _indices(file[f"{LOOKUP_GROUP}/line"]),
        _indices(file[f"{LOOKUP_GROUP}/sample"]),
        dict(zip(("lines", "samples"), file["lat"].shape, strict=True)),
        Affine.from_gdal(*map(float, hdf5.as_text(mapping["GeoTransform"]).split())),
        hdf5.as_text(mapping["crs_wkt" if "crs_wkt" in mapping else "spatial_ref"]),
    )


def _indices(stored: Any) -> np.ndarray:
    """Indices from 0, and -1 where there is no pixel.

    The file counts from 1, has 0 or its fill value for none, and gives a minus sign to a pixel
    that fills a gap with its neighbour.
    """
    numbers = np.nan_to_num(stored[()])
    numbers[numbers == hdf5.as_number(stored.attrs.get("_FillValue", -9999))] = 0
    return np.abs(numbers).astype(np.int32) - 1

"""Planet's Tanager products, in HDF-EOS5, as swaths or on a grid."""

import re
from collections.abc import Hashable
from functools import partial
from typing import Any

import xarray as xr
from affine import Affine

from xunmix.cube.georef import grid_coords
from xunmix.cube.nodata import MASK_COORDS
from xunmix.errors import UnmixError
from xunmix.io.cube import hdf5
from xunmix.io.cube.blocks import Blocks, RawCube, decoded, file_stamp
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.request import Request

_GRID, _SWATH = "HDFEOS/GRIDS/HYP", "HDFEOS/SWATHS/HYP"
_CUBES = ("surface_reflectance", "toa_radiance", "surface_reflectance_uncertainty")
_BAND_ATTRS = ("wavelengths", "fwhm", "good_wavelengths")


def is_tanager(file: Any) -> bool:
    return any(f"{home}/Data Fields/{name}" in file for home in (_GRID, _SWATH) for name in _CUBES)


def read_tanager(request: Request) -> RawCube:
    with hdf5.open_file(request.path) as file:
        is_grid = _GRID in file
        fields = file[f"{_GRID if is_grid else _SWATH}/Data Fields"]
        cubes = [name for name in _CUBES if name in fields]
        name = request.variable or cubes[0]
        if name not in cubes or request.band is not None:
            raise UnmixError(f"Choose variable= from {cubes}, and leave band= out.")
        stored, labels = fields[name], fields[cubes[0]].attrs
        decoding = Decoding(nodata=(hdf5.as_number(stored.attrs.get("_FillValue", -9999)),))
        read = decoded(partial(hdf5.read_window, request.path, stored.name), decoding)
        sizes = dict(zip(("band", "y", "x"), stored.shape, strict=True))
        values = Blocks(read, sizes, (*file_stamp(request.path), name), stored.chunks)
        coords = _grid(file, stored.shape[1:]) if is_grid else hdf5.geolocation(file[_SWATH])
        coords |= {key: xr.Variable("band", labels[key]) for key in _BAND_ATTRS if key in labels}
        coords |= {k: xr.Variable(("y", "x"), fields[k][()]) for k in MASK_COORDS if k in fields}
    attrs = {"format": "Tanager HDF-EOS5", "decoding": str(decoding)}
    return RawCube(values, coords, name=name, attrs=attrs)


def _grid(file: Any, shape: tuple[int, int]) -> dict[Hashable, xr.Variable]:
    structure = hdf5.as_text(file["HDFEOS INFORMATION/StructMetadata.0"][()])
    (west, north), (east, south) = (
        map(float, re.findall(rf"{key}=\((.+?),(.+?)\)", structure)[0])
        for key in ("UpperLeftPointMtrs", "LowerRightMtrs")
    )
    transform = Affine((east - west) / shape[1], 0, west, 0, (south - north) / shape[0], north)
    return grid_coords(transform, int(hdf5.as_number(file[_GRID].attrs["epsg_code"])), shape)

"""Reflectance tiles and flight lines of NEON's airborne platform."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xunmix.cube.georef import find_transform, grid_coords
from xunmix.io.cube import hdf5
from xunmix.io.cube.blocks import Blocks, RawCube, decoded, file_stamp
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.envi_fields import map_coords
from xunmix.io.cube.request import Request

_CUBE = "Reflectance/Reflectance_Data"
_WATER_VAPOUR_WINDOWS = ("Band_Window_1_Nanometers", "Band_Window_2_Nanometers")


def is_neon(file: Any) -> bool:
    return any(f"{site}/{_CUBE}" in file for site in file)


def read_neon(request: Request) -> RawCube:
    request.refuse_choices("A NEON product")
    with hdf5.open_file(request.path) as file:
        stored = next(file[f"{site}/{_CUBE}"] for site in file if f"{site}/{_CUBE}" in file)
        # Despite its name, the scale factor is a divisor.
        gain = 1 / hdf5.as_number(stored.attrs["Scale_Factor"])
        decoding = Decoding(gain, nodata=(hdf5.as_number(stored.attrs["Data_Ignore_Value"]),))
        read = decoded(partial(hdf5.read_window, request.path, stored.name), decoding)
        sizes = dict(zip(("y", "x", "band"), stored.shape, strict=True))
        values = Blocks(read, sizes, file_stamp(request.path), stored.chunks)
        coords = _band_coords(stored.parent) | _map_coords(stored.parent, stored.shape[:2])
    attrs = {"format": "NEON HDF5", "decoding": str(decoding)}
    return RawCube(values, coords, name="reflectance", attrs=attrs)


def is_early_neon(file: Any) -> bool:
    """Whether this has the layout of NEON's first years, with every array at the root."""
    return (
        "wavelength" in file
        and "Reflectance" in file
        and "Scale Factor" in file["Reflectance"].attrs
    )


def read_early_neon(request: Request) -> RawCube:
    request.refuse_choices("A NEON product")
    with hdf5.open_file(request.path) as file:
        stored = file["Reflectance"]
        ignored = hdf5.as_number(stored.attrs.get("data ignore value", -9999))
        decoding = Decoding(1 / hdf5.as_number(stored.attrs["Scale Factor"]), nodata=(ignored,))
        coords: dict[Hashable, xr.Variable] = {
            name: xr.Variable("band", np.ravel(file[name]))
            for name in ("wavelength", "fwhm")
            if name in file
        }
        bands_first = len(stored) == coords["wavelength"].size
        dims = ("band", "y", "x") if bands_first else ("y", "x", "band")
        sizes = dict(zip(dims, stored.shape, strict=True))
        read = decoded(partial(hdf5.read_window, request.path, stored.name), decoding)
        values = Blocks(read, sizes, file_stamp(request.path), stored.chunks)
        info = hdf5.as_text(file["map info"][()]) if "map info" in file else ""
    coords |= map_coords({"map info": info}, (sizes["y"], sizes["x"]))
    return RawCube(
        values, coords, "reflectance", {"format": "NEON HDF5", "decoding": str(decoding)}
    )


def _band_coords(group: Any) -> dict[Hashable, xr.Variable]:
    spectral = group["Metadata/Spectral_Data"]
    coords: dict[Hashable, xr.Variable] = {
        name.lower(): xr.Variable("band", np.ravel(spectral[name]))
        for name in ("Wavelength", "FWHM")
        if name in spectral
    }
    centres = coords["wavelength"].values
    good = np.ones(centres.size, bool)
    for low, high in (group.attrs[key] for key in _WATER_VAPOUR_WINDOWS if key in group.attrs):
        good &= (centres < low) | (centres > high)
    return coords | {"good_band": xr.Variable("band", good)}


def _map_coords(group: Any, shape: tuple[int, int]) -> dict[Hashable, xr.Variable]:
    system = group["Metadata/Coordinate_System"]
    placed = map_coords({"map info": hdf5.as_text(system["Map_Info"][()])}, shape)
    transform = find_transform(xr.Dataset(coords=placed), "y", "x")
    assert transform is not None, "map info always describes an even grid"
    return grid_coords(transform, f"EPSG:{hdf5.as_text(system['EPSG Code'][()])}", shape)

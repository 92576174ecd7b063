"""Small cubes and files for the tests of reading, preparing and writing."""

import numpy as np
import rasterio
import xarray as xr
from affine import Affine

from xunmix.cube.dims import find_layout
from xunmix.cube.georef import grid_coords, grid_mapping_attrs, pixel_coords

UTM = "EPSG:32632"
UPRIGHT = Affine(30, 0, 500_000, 0, -30, 5_300_000)
ROTATED = Affine.translation(500_000, 5_300_000) @ Affine.rotation(42) @ Affine.scale(5.2, -5.2)
WAVELENGTHS = np.array([450.5, 550.5, 650.5, 850.5])
ENVI_TYPES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


def counts(dtype="f4", shape=(4, 5, 6)):
    """A (band, y, x) array in which every value differs."""
    return (1 + np.arange(np.prod(shape))).reshape(shape).astype(dtype)


def write_envi(folder, values, interleave="bil", extra="", offset=0, data_name="scene.img"):
    bands, lines, samples = values.shape
    (folder / data_name).write_bytes(
        b"\xff" * offset + values.transpose(AXES[interleave]).tobytes()
    )
    header = folder / "scene.hdr"
    header.write_text(
        f"ENVI\nsamples = {samples}\nlines = {lines}\nbands = {bands}\nheader offset = {offset}\n"
        f"data type = {ENVI_TYPES[values.dtype.str[1:]]}\ninterleave = {interleave}\n"
        f"byte order = {int(values.dtype.byteorder == '>')}\n{extra}\n",
        "utf-8",
    )
    return header


def create_tiff(path, values, transform=UPRIGHT, **profile):
    """An open GeoTIFF with the values in it, ready for tags."""
    size = dict(zip(("count", "height", "width"), values.shape, strict=True))
    file = rasterio.open(
        path, "w", "GTiff", dtype=values.dtype, crs=UTM, transform=transform, **size, **profile
    )
    file.write(values)
    return file


def placed_cube(transform=UPRIGHT, crs=UTM, shape=(4, 5, 6)):
    coords = grid_coords(transform, crs, shape[1:]) | {"wavelength": ("band", WAVELENGTHS)}
    return xr.DataArray(counts(shape=shape), coords, ("band", "y", "x"))


def result_for(cube):
    """A Dataset with a result's layout, whose abundances are the cube's first two bands."""
    layout = find_layout(cube)
    coords = pixel_coords(cube, layout)
    values, attrs = cube.transpose(layout.band, *layout.pixel_dims).data, grid_mapping_attrs(coords)
    variables = {
        "abundances": (("endmember", *layout.pixel_dims), values[:2], attrs),
        "rmse": (layout.pixel_dims, values[2], attrs),
        "band_used": (layout.band, np.ones(len(values), bool)),
    }
    return xr.Dataset(variables, coords | {"endmember": ["soil", "grass"]})


def refuse_to_compute(*args, **kwargs):
    """A dask scheduler for code that promises to stay lazy."""
    raise AssertionError("something was computed")

"""The one form in which every reader's cube reaches the user."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xunmix.cube.bands import BAND_NAME, is_band_metadata, standard_band_coords
from xunmix.cube.dims import find_layout
from xunmix.cube.georef import GRID_MAPPING, grid_mapping_attrs, is_grid_mapping, pixel_coords
from xunmix.cube.named_bands import band_names
from xunmix.cube.quality import quality_coords
from xunmix.io.cube.blocks import RawCube

# Other attributes, such as scale factors and fills, no longer hold once the values are decoded.
_KEPT_ATTRS = ("format", "decoding", "units", "long_name", "standard_name", "description", "sensor")


def standard_cube(raw: RawCube, source: str) -> xr.DataArray:
    """Give a reader's cube, whose spectral dimension is ``band``, the standard labels."""
    cube = raw.lazy()
    layout = find_layout(cube)
    is_mapped = any(map(is_grid_mapping, cube.coords.variables.values())) or "crs" in cube.attrs
    coords = {**_band_coords(cube), **pixel_coords(cube, layout), **quality_coords(cube)}
    for dim in (layout.y, layout.x):
        # Numbered, so that a crop can still be located among the file's rows and columns.
        if dim is not None and dim not in coords and GRID_MAPPING not in coords:
            coords[dim] = xr.Variable((dim,), np.arange(cube.sizes[dim]), {"units": "pixel"})
    attrs = {key: cube.attrs[key] for key in _KEPT_ATTRS if isinstance(cube.attrs.get(key), str)}
    attrs |= {"source": source, **grid_mapping_attrs(coords)}
    coords = {name: _chunked_like(coord, cube) for name, coord in coords.items()}
    cube = xr.DataArray(cube.variable, coords, name=cube.name, attrs=attrs)
    cube = cube.transpose("band", *layout.pixel_dims)
    # These are the names under which rioxarray finds the axes of a map.
    axes = {layout.y: "y", layout.x: "x"} if is_mapped else {}
    is_map = None not in axes and all(dim in cube.indexes for dim in axes)
    return cube.rename({old: new for old, new in axes.items() if is_map and new not in coords})


def _band_coords(cube: xr.DataArray) -> dict[Hashable, xr.Variable]:
    own = {name: c.variable for name, c in cube.coords.items() if c.dims == ("band",)}
    standard = standard_band_coords(cube, "band")
    coords: dict[Hashable, xr.Variable] = {
        name: xr.Variable("band", coord.values, coord.attrs)
        for name, coord in own.items()
        if not is_band_metadata(name, coord.attrs)
    }
    has_centres = "wavelength" in standard or "wavenumber" in standard
    if has_centres and (names := band_names(cube, "band")):
        coords[BAND_NAME] = xr.Variable("band", names)
    if has_centres or "band" not in coords:
        coords["band"] = xr.Variable("band", np.arange(1, cube.sizes["band"] + 1))
    if not has_centres and "wavelength" in own:
        # Band numbers, or in a unit such as GHz: under its own name it would pass for nm.
        coords["band_position"] = xr.Variable("band", own["wavelength"].values)
    coords.update(standard.items())
    return coords


def _chunked_like(coord: xr.Variable, cube: xr.DataArray) -> xr.Variable:
    if coord.chunks is None:
        return coord
    return coord.chunk({dim: cube.variable.chunksizes[dim] for dim in coord.dims})

"""Leaving pixels out of a cube, by a mask or by polygons."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.features import geometry_mask

from xunmix.cube.align_pixels import on_pixels_of
from xunmix.cube.dims import find_layout, find_map_dims
from xunmix.cube.georef import find_crs, find_transform, swath_degrees
from xunmix.cube.nodata import blank_outside
from xunmix.cube.prepare.polygons import Polygon, contains, read_polygons, reprojected
from xunmix.cube.quality import clear_pixels, quality_coordinate
from xunmix.errors import UnmixError

_DEGREES = "OGC:CRS84"


def mask_cube(cube: xr.DataArray, keep: Any) -> xr.DataArray:
    """The cube with NaN wherever ``keep`` is false, zero or NaN, or a quality layer objects."""
    layout = find_layout(cube)
    if isinstance(keep, str):
        keep = quality_coordinate(cube, keep)
    if not isinstance(keep, xr.DataArray):
        keep = _labelled_mask(keep, cube, layout.pixel_dims)
    keep = clear_pixels(keep)
    # rioxarray gives a mask file a band dimension of length one.
    keep = keep.squeeze([d for d in keep.dims if d not in layout.pixel_dims and keep.sizes[d] == 1])
    if not set(keep.dims) <= set(layout.pixel_dims):
        raise UnmixError(
            f"The mask has dimensions {keep.dims}, but the cube's pixels have {layout.pixel_dims}. "
            "Rename them, or reduce the mask over the others with .all() or .any()."
        )
    matched = on_pixels_of(cube, keep, "The mask", keep.dims).variable
    return blank_outside(cube, matched.notnull() & (matched != 0))


def clip_cube(cube: xr.DataArray, geometry: Any, crs: Any = None) -> xr.DataArray:
    """The smallest window of the cube that holds the polygons, with NaN outside them.

    ``rio.clip`` takes no swath, and misplaces a rotated grid that was already cropped.
    """
    window, inside = clip_window(cube, geometry, crs)
    return blank_outside(cube.isel(window), inside)


def clip_window(cube: xr.DataArray, geometry: Any, crs: Any) -> tuple[dict, xr.Variable]:
    """The slices of y and x that hold the polygons, and the mask of the pixels inside them."""
    polygons, stated_crs = read_polygons(geometry)
    y, x = find_map_dims(cube)
    inside = _inside(cube, y, x, polygons, stated_crs if crs is None else crs)
    if not inside.any():
        raise UnmixError(
            "No pixel centre lies inside the polygons. If they are in other coordinates than the "
            "cube, name those with crs=, such as crs='EPSG:4326' for (longitude, latitude)."
        )
    rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    window = {y: slice(rows[0], rows[-1] + 1), x: slice(columns[0], columns[-1] + 1)}
    return window, xr.Variable((y, x), inside).isel(window)


def _labelled_mask(keep: Any, cube: xr.DataArray, dims: tuple[Hashable, ...]) -> xr.DataArray:
    values, own_order = np.asarray(keep), [dim for dim in cube.dims if dim in dims]
    shape = tuple(cube.sizes[dim] for dim in own_order)
    if values.shape != shape or values.dtype.kind not in "biuf":
        raise UnmixError(
            f"A mask is a DataArray, or an array of booleans with the pixels' shape {shape}. "
            "For polygons, use cube.unmix.clip."
        )
    return xr.DataArray(values, dims=own_order)


def _inside(
    cube: xr.DataArray, y: Hashable, x: Hashable, polygons: list[Polygon], crs: Any
) -> np.ndarray:
    """A ``(y, x)`` mask of the pixels whose centres lie in any polygon."""
    transform, degrees = find_transform(cube, y, x), swath_degrees(cube, y, x)
    if transform is None and degrees is not None:
        return contains(reprojected(polygons, crs, _DEGREES), *degrees)
    cube_crs = find_crs(cube)
    if crs is not None and cube_crs is None:
        raise UnmixError(
            "The polygons have a CRS and the cube has none. Give them as a list of (x, y) corners "
            "in the cube's own coordinates."
        )
    polygons = reprojected(polygons, crs, cube_crs)
    if transform is None:
        return contains(polygons, *np.meshgrid(cube[x].values, cube[y].values))
    return _rasterised(polygons, transform, (cube.sizes[y], cube.sizes[x]))


def _rasterised(polygons: list[Polygon], transform: Affine, shape: tuple[int, int]) -> np.ndarray:
    shapes = [
        {"type": "Polygon", "coordinates": [ring.tolist() for ring in polygon]}
        for polygon in polygons
    ]
    return geometry_mask(shapes, shape, transform, invert=True)

"""Georeferencing: the CRS, the affine transform and the area of a pixel.

rioxarray reads the CRS and writes the CF grid mapping, and importing it here registers ``.rio``.
The transform is fitted to the coordinates instead: ``rio.transform()`` returns the parent's after
a crop of a rotated grid or after a stride, and gives one for unevenly spaced coordinates.
"""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pyproj
import rioxarray  # noqa: F401
import xarray as xr
from affine import Affine
from pyproj import CRS

from xunmix.cube.band_names import plain_name
from xunmix.cube.dims import Layout, find_axes, map_dims
from xunmix.cube.quality import quality_coords
from xunmix.errors import UnmixError

GRID_MAPPING = "spatial_ref"

_CRS_KEYS = ("crs_wkt", "spatial_ref", "grid_mapping_name")
_TRANSFORM = "GeoTransform"
_STORAGE_KEYS = ("_FillValue", "missing_value", "bounds", "coordinates", "grid_mapping")
# How far, in pixels, a coordinate may lie from an even grid.
_GRID_TOLERANCE = 0.02
_ANGLES = (
    (("lat", "latitude", "degrees_north", "degree_north"), 90),
    (("lon", "longitude", "degrees_east", "degree_east"), 360),
)

Labelled = xr.DataArray | xr.Dataset


def pixel_coords(cube: xr.DataArray, layout: Layout) -> dict[Hashable, xr.Variable]:
    """Fresh copies of the coordinates that do not depend on the band, for a result's maps.

    A stacked dimension keeps its levels as plain coordinates, which every file format takes.
    """
    quality = quality_coords(cube)
    coords = {
        name: _without_storage_attrs(coord)
        for name, coord in cube.coords.variables.items()
        if layout.band not in coord.dims
        and not is_grid_mapping(coord)
        and name not in quality
        and not (name in cube.indexes and cube.indexes[name].nlevels > 1 and name in cube.dims)
    }
    crs, transform = find_crs(cube), find_transform(cube, layout.y, layout.x)
    if crs is None and (transform is None or _stored_transform(cube) is None):
        return coords
    coords[GRID_MAPPING] = grid_mapping(crs, transform)
    if crs is not None and transform is not None and _is_upright(transform):
        for dim, attrs in zip((layout.y, layout.x), _axis_attrs(crs), strict=True):
            if dim in coords and coords[dim].attrs.get("units") != "pixel":
                coords[dim].attrs.update(attrs)
    return coords


def grid_mapping_attrs(coords: Mapping) -> dict[str, str]:
    """What a map needs in its attributes for plain xarray and GDAL to find its CRS.

    rioxarray puts this in the encoding, from where plain ``open_zarr`` does not restore it.
    """
    return {"grid_mapping": GRID_MAPPING} if GRID_MAPPING in coords else {}


def grid_coords(transform: Affine, crs: Any, shape: tuple[int, int]) -> dict[Hashable, xr.Variable]:
    """The coordinates of a ``(y, x)`` grid, named as rioxarray names them."""
    crs = None if crs is None else parse_crs(crs)
    rows, columns = np.arange(shape[0]) + 0.5, np.arange(shape[1]) + 0.5
    coords: dict[Hashable, xr.Variable] = {GRID_MAPPING: grid_mapping(crs, transform)}
    if _is_upright(transform):
        y_attrs, x_attrs = ({}, {}) if crs is None else _axis_attrs(crs)
        coords["y"] = xr.Variable("y", transform.f + transform.e * rows, y_attrs)
        coords["x"] = xr.Variable("x", transform.c + transform.a * columns, x_attrs)
        return coords
    # Lazy, unlike rioxarray's, because two float64 planes of a flight line outweigh its maps.
    row, column = xr.Variable("y", rows).chunk(1024), xr.Variable("x", columns).chunk(4096)
    coords["xc"] = transform.b * row + transform.a * column + transform.c
    coords["yc"] = transform.e * row + transform.d * column + transform.f
    return coords


def pixel_area(obj: Labelled) -> tuple[float | xr.DataArray, str] | None:
    """The ground area that one pixel stands for and its unit, ``"m2"``; None if unknown.

    After a stride, a pixel stands for those that were skipped as well. The area is a number on
    an ordinary projected grid. It varies with the row in degrees and in Mercator.
    """
    y, x = find_axes(obj, map_dims(obj))
    crs, transform = find_crs(obj), find_transform(obj, y, x) or _stored_transform(obj)
    if crs is None or transform is None:
        return None
    area = abs(transform.determinant) * crs.axis_info[0].unit_conversion_factor ** 2
    northing = next((obj.coords[name] for name in ("yc", y, "y") if name in obj.coords), None)
    if crs.is_geographic:
        return None if northing is None else (area * _area_per_steradian(crs, northing), "m2")
    if northing is not None and northing.ndim == 1 and crs.is_projected:
        scale = _areal_scale(crs, transform.c, northing)
        if np.isfinite(scale).all() and np.abs(scale - 1).max() > 0.01:
            return area / _on_dims_of(northing, scale), "m2"
    return float(area), "m2"


def find_crs(obj: Labelled) -> CRS | None:
    """The CRS from a CF grid mapping, else from a ``crs`` attribute, else as the axes imply."""
    mapping = {key: value for key, value in _grid_mapping_of(obj).items() if str(value)}
    attrs = {} if obj.attrs.get("crs") is None else {"crs": obj.attrs["crs"]}
    if not (mapping.keys() & _CRS_KEYS or attrs):
        return _implied_crs(obj)
    # A new object, because rioxarray caches the first CRS that it finds on the caller's.
    carrier = xr.DataArray(0, {GRID_MAPPING: ((), 0, mapping)}, attrs=attrs)
    stated = next((mapping[key] for key in _CRS_KEYS if key in mapping), attrs.get("crs"))
    try:
        crs = carrier.rio.crs
    except (ValueError, pyproj.exceptions.CRSError) as error:
        raise _not_a_crs(stated) from error
    if crs is None:  # rioxarray passes over CF attributes that it cannot read.
        raise _not_a_crs(stated)
    return CRS.from_wkt(crs.to_wkt(version="WKT2_2019"))


def parse_crs(stated: Any) -> CRS:
    """A CRS from WKT, an EPSG code or another library's CRS object."""
    try:
        return CRS.from_user_input(stated)
    except pyproj.exceptions.CRSError as error:
        raise _not_a_crs(stated) from error


def grid_mapping(crs: CRS | None, transform: Affine | None) -> xr.Variable:
    """The scalar CF variable that states a CRS and a transform."""
    carrier: xr.DataArray | xr.Dataset = xr.DataArray(0, {GRID_MAPPING: 0})
    if crs is not None:
        carrier = carrier.rio.write_crs(crs)
    if transform is not None:
        carrier = carrier.rio.write_transform(transform)
    return carrier[GRID_MAPPING].variable


def find_transform(obj: Labelled, y: Hashable | None, x: Hashable | None) -> Affine | None:
    """The transform from (column, row) to map coordinates; None unless the grid is even."""
    if y is None or x is None or 0 in (obj.sizes[y], obj.sizes[x]):
        return None
    stored, coords = _stored_transform(obj), obj.coords
    if "xc" in coords and "yc" in coords and set(coords["xc"].dims) == {y, x}:
        fitted = _rotated_transform(coords["xc"].variable, coords["yc"].variable, y, x, stored)
    elif y not in coords and x not in coords:
        return stored
    elif y in coords and x in coords and coords[x].attrs.get("units") == "pixel":
        pixels = _upright_transform(coords[x] + 0.5, coords[y] + 0.5, Affine.identity())
        return None if stored is None or pixels is None else stored @ pixels
    else:
        fitted = _upright_transform(obj[x], obj[y], stored) if y in coords and x in coords else None
    return fitted if fitted is None or stored is None else _snapped(fitted, stored)


def swath_degrees(obj: Labelled, y: Hashable, x: Hashable) -> list[np.ndarray] | None:
    """The longitude and the latitude of each pixel, on ``(y, x)``, if they are coordinates."""
    planes = {
        plain_name(name): coord
        for name, coord in obj.coords.variables.items()
        if set(coord.dims) == {y, x}
    }
    for names in (("lon", "lat"), ("longitude", "latitude")):
        if set(names) <= set(planes):
            return [planes[name].transpose(y, x).values for name in names]
    return None


def _implied_crs(obj: Labelled) -> CRS | None:
    """stackstac's ``epsg`` coordinate, or WGS 84 for a grid of latitude and longitude."""
    if "epsg" in obj.coords and obj["epsg"].ndim == 0:
        return parse_crs(obj["epsg"].item())
    in_degrees = all(
        any(_is_angle(obj[dim], names, limit) for dim in obj.dims if dim in obj.coords)
        for names, limit in _ANGLES
    )
    return CRS.from_epsg(4326) if in_degrees else None


def _is_angle(axis: xr.DataArray, names: tuple[str, ...], limit: float) -> bool:
    said = (axis.name, axis.attrs.get("standard_name"), axis.attrs.get("units"))
    is_named = any(plain_name(text) in names for text in said) and axis.dtype.kind in "iuf"
    is_numbered = axis.attrs.get("units") == "pixel"
    return is_named and not is_numbered and bool((np.abs(axis.values) <= limit).all())


def _not_a_crs(stated: Any) -> UnmixError:
    return UnmixError(
        f"{str(stated)[:80]!r} is not a coordinate reference system. "
        "Give it as WKT or as a code such as 'EPSG:32632'."
    )


def _upright_transform(x: xr.DataArray, y: xr.DataArray, stored: Affine | None) -> Affine | None:
    if any(axis.ndim != 1 or axis.dtype.kind not in "iuf" for axis in (x, y)):
        return None
    width = _even_step(x.values, None if stored is None else stored.a)
    height = _even_step(y.values, None if stored is None else stored.e)
    if not width or not height:
        return None
    return Affine(width, 0, float(x[0]) - width / 2, 0, height, float(y[0]) - height / 2)


def _rotated_transform(
    xc: xr.Variable, yc: xr.Variable, y: Hashable, x: Hashable, stored: Affine | None
) -> Affine | None:
    """The transform of a rotated grid, from the first row and column of its pixel centres."""
    import dask

    edges = [plane.isel({dim: 0}).data for plane in (xc, yc) for dim in (y, x)]
    edges = list(dask.compute(*edges, scheduler="synchronous"))
    stored_steps = (stored.a, stored.b, stored.d, stored.e) if stored else (None,) * 4
    a, b, d, e = (_even_step(edge, step) for edge, step in zip(edges, stored_steps, strict=True))
    if a is None or b is None or d is None or e is None or a * e == b * d:
        return None
    return Affine(a, b, float(edges[0][0]) - (a + b) / 2, d, e, float(edges[2][0]) - (d + e) / 2)


def _even_step(centres: np.ndarray, step_if_single: float | None) -> float | None:
    """The spacing of ``(n,)`` pixel centres; None if it is uneven."""
    if centres.size == 1:
        return step_if_single
    values = centres.astype(float)
    step = (values[-1] - values[0]) / (values.size - 1)
    rounding = 2 * np.spacing(np.abs(centres).max())
    error = np.abs(values - np.linspace(values[0], values[-1], values.size)).max()
    return float(step) if error <= _GRID_TOLERANCE * abs(step) + rounding else None


def _snapped(fitted: Affine, stored: Affine) -> Affine:
    """The fitted transform without rounding error, if it is a crop or stride of the stored one."""
    if stored.is_degenerate:
        return fitted
    relative = np.array((~stored @ fitted)[:6])
    halves = np.round(2 * relative) / 2
    return stored @ Affine(*halves) if np.abs(relative - halves).max() < 1e-6 else fitted


def _is_upright(transform: Affine) -> bool:
    return transform.b == 0 and transform.d == 0


def is_grid_mapping(variable: xr.Variable) -> bool:
    return variable.ndim == 0 and any(key in variable.attrs for key in (*_CRS_KEYS, _TRANSFORM))


def _grid_mapping_of(obj: Labelled) -> Mapping:
    """The attributes of the grid mapping variable.

    rioxarray misses one that is a data variable, or that has another name than ``spatial_ref``
    once the ``grid_mapping`` attribute is lost.
    """
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords.variables
    named = obj.attrs.get("grid_mapping") or obj.encoding.get("grid_mapping")
    for name in (named, GRID_MAPPING, *variables):
        if name in variables and is_grid_mapping(variables[name]):
            return variables[name].attrs
    return {}


def _stored_transform(obj: Labelled) -> Affine | None:
    stated = _grid_mapping_of(obj).get(_TRANSFORM)
    if stated is None:
        return None
    numbers = stated.replace(",", " ").split() if isinstance(stated, str) else stated
    return Affine.from_gdal(*map(float, numbers)) if len(numbers) == 6 else None


def _axis_attrs(crs: CRS) -> tuple[dict, dict]:
    by_axis = {attrs.get("axis"): attrs for attrs in crs.cs_to_cf()}
    return by_axis.get("Y", {}), by_axis.get("X", {})


def _without_storage_attrs(coord: xr.Variable) -> xr.Variable:
    attrs = {
        key: value
        for key, value in coord.attrs.items()
        if key not in _STORAGE_KEYS and isinstance(value, str | Real) and type(value) is not bool
    }
    return xr.Variable(coord.dims, coord.data, attrs)


def _on_dims_of(like: xr.DataArray, values: Any) -> xr.DataArray:
    return xr.DataArray(values, dims=like.dims)


def _area_per_steradian(crs: CRS, latitude: xr.DataArray) -> xr.DataArray:
    """Square metres for each radian of latitude times radian of longitude, on the ellipsoid."""
    ellipsoid = crs.get_geod()
    assert ellipsoid is not None, "every geographic CRS has an ellipsoid"
    radians = latitude.data.astype(float) * crs.axis_info[0].unit_conversion_factor
    flattened = (1 - ellipsoid.es * np.sin(radians) ** 2) ** 2
    return _on_dims_of(latitude, ellipsoid.b**2 * np.cos(radians) / flattened)


def _areal_scale(crs: CRS, easting: float, northing: xr.DataArray) -> np.ndarray:
    """How much the projection enlarges areas, in each row."""
    projection = pyproj.Proj(crs)
    degrees = projection(np.full(northing.size, easting), northing.values, inverse=True)
    return np.asarray(projection.get_factors(*degrees).areal_scale)

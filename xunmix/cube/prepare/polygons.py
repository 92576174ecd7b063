"""Polygons in the forms that users have them, and the points that lie inside."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pyproj

from xunmix.cube.georef import parse_crs
from xunmix.errors import UnmixError

# Closed rings, each a (corner, 2) array of x and y: the outline, then any holes.
Polygon = list[np.ndarray]


def read_polygons(geometry: Any) -> tuple[list[Polygon], Any]:
    """The polygons in GeoJSON, shapely or geopandas objects or a list of corners, and their CRS."""
    try:
        polygons = _polygons(geometry)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise UnmixError(
            f"Cannot read the polygons ({error}). Give GeoJSON as a dict, shapely or geopandas "
            "objects, or a list of three or more (x, y) corners."
        ) from None
    return polygons, getattr(geometry, "crs", None)


def reprojected(polygons: list[Polygon], source: Any, target: Any) -> list[Polygon]:
    """The polygons with their corners in another CRS; as they are if ``source`` is None."""
    if source is None:
        return polygons
    move = pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    return [[np.column_stack(move.transform(*ring.T)) for ring in rings] for rings in polygons]


def contains(polygons: list[Polygon], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Whether each point lies in any polygon."""
    inside = np.zeros(x.shape, bool)
    for rings in polygons:
        (left, bottom), (right, top) = rings[0].min(axis=0), rings[0].max(axis=0)
        near = (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
        inside[near] |= _crosses_odd_edges(rings, x[near], y[near])
    return inside


def _crosses_odd_edges(rings: Polygon, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The even-odd rule: a ray from a point inside crosses an odd number of edges."""
    odd = np.zeros(x.shape, bool)
    for ring in rings:
        for (x0, y0), (x1, y1) in pairwise(ring):
            level = np.flatnonzero((y0 > y) != (y1 > y))
            odd[level] ^= x[level] < x0 + (y[level] - y0) * (x1 - x0) / (y1 - y0)
    return odd


def _polygons(geometry: Any) -> list[Polygon]:
    shape = getattr(geometry, "__geo_interface__", geometry)
    if isinstance(shape, str):
        raise TypeError("text is not a polygon")
    if not isinstance(shape, Mapping):
        is_corners = np.ndim(shape[0]) == 1 and isinstance(shape[0][0], int | float | np.number)
        return [[_ring(shape)]] if is_corners else [p for part in shape for p in _polygons(part)]
    if shape["type"] == "Polygon":
        return [[_ring(ring) for ring in shape["coordinates"]]]
    if shape["type"] == "MultiPolygon":
        return [[_ring(ring) for ring in rings] for rings in shape["coordinates"]]
    parts = next(
        (shape[key] for key in ("features", "geometries", "geometry") if key in shape), None
    )
    if parts is None:
        raise TypeError(f"a {shape['type']} has no area")
    return _polygons(parts)


def _ring(corners: Any) -> np.ndarray:
    ring = np.array(corners, float)[:, :2]
    if ring.shape[0] < 3 or ring.shape[1] < 2 or not np.isfinite(ring).all():
        raise ValueError("a ring needs three finite corners")
    return np.vstack([ring, ring[:1]])

"""Swath maps moved onto a map grid by a geometry lookup table."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr
from affine import Affine

from xunmix.cube.georef import grid_coords, grid_mapping_attrs
from xunmix.errors import UnmixError

Maps = xr.DataArray | xr.Dataset


@dataclass(frozen=True)
class LookupTable:
    """For each pixel of a map grid, the swath row and column that it shows; negative for none."""

    rows: np.ndarray  # (y, x) of the map grid
    columns: np.ndarray  # (y, x)
    swath_sizes: dict[str, int]  # of the file's dimensions along and across the track
    transform: Affine
    crs: str


def orthorectify(maps: Maps, table: LookupTable) -> Maps:
    """``maps`` on the table's grid, or on the part of the grid that a crop covers."""
    swath = list(table.swath_sizes)
    sources, transform = _sources(maps, table)
    coords = grid_coords(transform, table.crs, (sources.shape[0], sources.shape[1]))
    maps = maps.drop_vars([name for name, c in maps.coords.items() if set(c.dims) & set(swath)])
    move = partial(_moved, sources=sources, swath=swath, attrs=grid_mapping_attrs(coords))
    if isinstance(maps, xr.DataArray):
        return move(maps).assign_coords(coords)
    moved = {name: move(array) for name, array in maps.items() if set(swath) <= set(array.dims)}
    return maps.drop_dims(swath).assign(moved).assign_coords(coords)


def _sources(maps: Maps, table: LookupTable) -> tuple[np.ndarray, Affine]:
    """For each map pixel, its index among the flattened pixels of ``maps``, or -1."""
    (down, n_rows), (across, n_columns) = table.swath_sizes.items()
    rows = _positions(maps, down, n_rows)[table.rows.clip(-1, n_rows)]
    columns = _positions(maps, across, n_columns)[table.columns.clip(-1, n_columns)]
    covered = (rows >= 0) & (columns >= 0)
    if not covered.any():
        raise UnmixError("None of these pixels is on the ortho grid. Take a larger crop.")
    sources = np.where(covered, rows * maps.sizes[across] + columns, -1)
    if (maps.sizes[down], maps.sizes[across]) == (n_rows, n_columns):
        return sources, table.transform
    top, bottom = np.flatnonzero(covered.any(axis=1))[[0, -1]]
    left, right = np.flatnonzero(covered.any(axis=0))[[0, -1]]
    shift = Affine.translation(int(left), int(top))
    return sources[top : bottom + 1, left : right + 1], table.transform @ shift


def _positions(maps: Maps, dim: str, full_size: int) -> np.ndarray:
    """The index in ``maps`` of each of the file's rows or columns, or -1 if it was cropped away.

    An extra -1 at the end is what the table's entries for "no pixel" look up.
    """
    if dim not in maps.dims:
        raise UnmixError(f"These maps have no {dim!r} dimension. Only a swath needs this call.")
    numbers = maps[dim].values
    placed = dim in maps.coords or numbers.size == full_size
    if not placed or not np.isin(numbers, np.arange(full_size)).all():
        raise UnmixError(
            f"Cannot place these {numbers.size} {dim} pixels among the file's {full_size}. Give "
            "the file of the same scene, and open it with xunmix.open_cube before cropping."
        )
    positions = np.full(full_size + 1, -1, np.int32)
    positions[numbers.astype(int)] = np.arange(numbers.size)
    return positions


def _moved(
    array: xr.DataArray, sources: np.ndarray, swath: list[str], attrs: dict[str, str]
) -> xr.DataArray:
    if array.chunks is not None:
        # A map pixel may come from anywhere in the swath, so each task takes one whole plane.
        planes: dict[Hashable, int] = {dim: -1 if dim in swath else 1 for dim in array.dims}
        array = array.chunk(planes)
    moved = xr.apply_ufunc(
        _gather,
        array.astype(np.result_type(array.dtype, np.float32)),
        xr.Variable(("y", "x"), sources),
        input_core_dims=[swath, ["y", "x"]],
        output_core_dims=[["y", "x"]],
        dask="parallelized",
        output_dtypes=[np.result_type(array.dtype, np.float32)],
        keep_attrs=True,
    )
    return moved.assign_attrs(attrs)


def _gather(planes: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """From ``(..., down, across)`` planes and ``(y, x)`` flat indices to ``(..., y, x)`` maps."""
    gathered = planes.reshape(*planes.shape[:-2], -1).take(sources, axis=-1)
    gathered[..., sources < 0] = np.nan
    return gathered

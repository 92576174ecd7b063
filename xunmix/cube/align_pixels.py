"""Lining a second image, such as a mask or a white reference, up with a cube's pixels."""

from collections.abc import Hashable, Iterable
from functools import partial

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError

# In pixels. Two libraries' coordinates for one grid differ by rounding, which is far below this.
_TOLERANCE = 0.02
# On an axis that was moved from the pixels' corners to their centres, this says by how much.
SHIFT_ATTRIBUTE = "shift_from_corner"


def on_pixels_of(
    cube: xr.DataArray, other: xr.DataArray, what: str, dims: Iterable[Hashable]
) -> xr.DataArray:
    """``other`` at the cube's pixels: by coordinates where both have them, else by position."""
    for dim in dims:
        if _comparable(cube, other, dim):
            other = other.isel({dim: _positions(cube, other, dim, what)})
        elif other.sizes[dim] != cube.sizes[dim]:
            raise UnmixError(
                f"{what} has {other.sizes[dim]} pixels along {dim!r}, and the cube has "
                f"{cube.sizes[dim]}. Crop them alike."
            )
    return other


def _comparable(cube: xr.DataArray, other: xr.DataArray, dim: Hashable) -> bool:
    """Whether both have coordinates along ``dim`` that mean the same."""
    if dim not in cube.indexes or dim not in other.indexes or not other.indexes[dim].is_unique:
        return False
    # `open_cube` numbers unreferenced pixels 0, 1, ..., where rioxarray has 0.5, 1.5, ...
    numbered = any(image[dim].attrs.get("units") == "pixel" for image in (cube, other))
    return not numbered or cube[dim].dtype.kind == other[dim].dtype.kind


def _positions(cube: xr.DataArray, other: xr.DataArray, dim: Hashable, what: str) -> np.ndarray:
    """For each of the cube's pixels along ``dim``, its index in ``other``."""
    have, want = other.indexes[dim], cube.indexes[dim]
    if have.dtype.kind == "f" and want.dtype.kind == "f" and have.size > 1:
        order = np.argsort(have.values)
        step = np.diff(have.values[order]).min()
        nearest = partial(have[order].get_indexer, method="nearest", tolerance=_TOLERANCE * step)
        found = nearest(want)
        if (found < 0).all():
            # An image that was made from the cube before it was moved still has its corners.
            found = nearest(want - cube[dim].attrs.get(SHIFT_ATTRIBUTE, 0))
        positions = np.where(found < 0, -1, order[found])
    else:
        positions = have.get_indexer(want)
    if (positions < 0).any():
        raise UnmixError(
            f"{what} has no pixel at {dim} = {want[positions < 0][0]}. Put it on the cube's grid "
            f"first, or drop its {dim!r} coordinate to match by position."
        )
    return positions

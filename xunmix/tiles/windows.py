"""Read a few square windows of a cube, for estimates that need neighbouring pixels.

The choice of windows does not depend on the cube's chunks.
"""

import math

import dask.array as da
import numpy as np

from xunmix.core.numerics.jit import Array
from xunmix.tiles.apply import Pixels
from xunmix.tiles.progress import compute

_SIDE = 40
_MOST_PIXELS = 8 * _SIDE**2
_MOST_VALUES = 2**23
_MOST_WINDOWS = 64


def read_windows(pixels: Pixels, around: Array | None = None) -> list[Array]:
    """Equal (y, x, band) windows of a (..., y, x, band) cube; a small one gives its whole images.

    They are spread evenly over the cube. If ``around`` gives indices into the flattened pixels,
    the windows are those that hold the first of them.
    """
    shape = pixels.shape[:-1]
    room = min(_MOST_PIXELS, _MOST_VALUES // pixels.shape[-1])
    extents = _extents(shape[-2], shape[-1], room)
    count = min(max(room // math.prod(extents), 1), _MOST_WINDOWS)
    sizes = np.array([*[1] * (len(shape) - 2), *extents])
    grid = -(-np.array(shape) // sizes)
    if around is None:
        cells = _spread(grid, count)
    else:
        cells = np.column_stack(np.unravel_index(around, shape)) // sizes
    corners = np.minimum(cells * sizes, shape - sizes).tolist()
    windows = [
        pixels[*image, y : y + extents[0], x : x + extents[1]]
        for *image, y, x in sorted(list(dict.fromkeys(map(tuple, corners)))[:count])
    ]
    if isinstance(pixels, da.Array):
        return list(compute(*windows, description="Looking at neighbours"))
    return windows


def _extents(height: int, width: int, room: int) -> tuple[int, int]:
    """The rows and columns of a window: the whole image if it has at most ``room`` pixels."""
    if height * width <= room:
        return height, width
    rows = min(height, _SIDE**2 // min(width, _SIDE))
    return rows, min(width, _SIDE**2 // rows)


def _spread(grid: Array, count: int) -> Array:
    """(cell, axis) indices into a grid: all if it is small, and else a Latin hypercube sample."""
    if grid.prod() <= count:
        return np.array(list(np.ndindex(*grid)))
    rng = np.random.default_rng(0)
    shares = np.column_stack([(rng.permutation(count) + 0.5) / count for _ in grid])
    return (shares * grid).astype(int)

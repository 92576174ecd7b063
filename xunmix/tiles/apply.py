"""One map that applies a kernel to every pixel, for cubes in memory and in dask alike."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.system import CPU_COUNT

from xunmix.core.jit import Array, compilation_notice
from xunmix.core.maps import MapKernel
from xunmix.core.projection import strips
from xunmix.tiles.chunks import as_tiles

Pixels = Array | da.Array  # (..., band), with at least one dimension before the band
_FEWEST_THREADED = 8  # strips


def map_pixels(kernel: MapKernel, pixels: Pixels, *others: Pixels) -> Pixels:
    """The kernel's (layer, ...) output: lazy if the pixels are. ``others`` have their shape."""
    if not isinstance(pixels, da.Array):
        return apply_to_block(kernel, pixels, *map(np.asarray, others), threads=thread_count())
    tiles = as_tiles(pixels)
    axes = tuple(range(1, tiles.ndim + 1))
    arrays = [tiles, *(da.asarray(other).rechunk(tiles.chunks) for other in others)]
    return da.blockwise(
        partial(_apply_to_tile, kernel),
        (0, *axes[:-1]),
        *(item for array in arrays for item in (array, axes)),
        new_axes={0: layer_count(kernel)},
        meta=np.empty((0,) * tiles.ndim, np.float32),
        name=f"unmix-{dask.base.tokenize(kernel, *arrays)}",
    )


def _apply_to_tile(kernel: MapKernel, *blocks: list[Array]) -> Array:
    # dask wraps each block in a list of one, since the band axis is not in the output.
    return apply_to_block(kernel, *(block[0] for block in blocks))


def apply_to_block(kernel: MapKernel, block: Array, *others: Array, threads: int = 1) -> Array:
    out = np.empty((layer_count(kernel), math.prod(block.shape[:-1])), np.float32)

    def fill(piece: tuple[slice, tuple]) -> None:
        place, index = piece
        out[:, place] = kernel(block[index], *(other[index] for other in others))

    with compilation_notice():
        run_each(fill, list(strips(block, kernel.strip_pixels)) if block.size else [], threads)
    return out.reshape(len(out), *block.shape[:-1])


def run_each(function: Callable[[Any], Any], items: Iterable, threads: int) -> list:
    """The function's results in order, from several threads if there is enough to share."""
    items = list(items)
    if threads == 1 or len(items) < _FEWEST_THREADED:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def thread_count() -> int:
    """As many threads as dask's settings allow."""
    if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
        return 1
    return dask.config.get("num_workers", None) or CPU_COUNT


def layer_count(kernel: MapKernel) -> int:
    return sum(rows or 1 for rows in kernel.layers.values())

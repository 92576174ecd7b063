"""Apply a kernel that needs neighbouring pixels, in tiles that overlap by its halo."""

from functools import partial
from itertools import pairwise, product
from typing import Any, Protocol

import dask
import dask.array as da
import numpy as np

from xunmix.core.numerics.jit import Array, compilation_notice
from xunmix.tiles.apply import Pixels, layer_count, run_each, thread_count
from xunmix.tiles.chunks import empty_meta

# The kernel runs on square pieces of this side. Larger ones do not fit in the processor's cache,
# and smaller ones are mostly halo.
_PIECE = 160
_SHORTEST_TILE, _LONGEST_TILE = 128, 1024


class ImageKernel(Protocol):
    """Maps a box of a (layer, y, x) image to new layers, reading ``halo`` pixels around it."""

    @property
    def halo(self) -> int: ...

    @property
    def layers(self) -> dict[str, int | None]: ...

    def __call__(self, image: Array, box: tuple[slice, slice]) -> Array: ...


def map_images(kernel: ImageKernel, stack: Pixels) -> Pixels:
    """The kernel's (layer, ..., y, x) output. If the stack is lazy, so is it, in the same tiles."""
    if not isinstance(stack, da.Array):
        return _apply(kernel, stack, [(0, length) for length in stack.shape[-2:]], thread_count())
    sizes = [_tile_sizes(each, kernel.halo) for each in stack.chunks[-2:]]
    tiles = stack.rechunk((*stack.chunks[:-2], *sizes), method="tasks")
    depth = {axis: kernel.halo * (tiles.numblocks[axis] > 1) for axis in range(stack.ndim)[-2:]}
    maps = da.map_blocks(
        partial(_apply_to_tile, kernel),
        da.overlap.overlap(tiles, depth, "none"),
        chunks=((layer_count(kernel.layers),), *tiles.chunks[1:]),
        meta=empty_meta(stack.ndim, np.float32),
        name=f"spatial-{dask.base.tokenize(kernel, stack)}",
    )
    return maps.rechunk((-1, *stack.chunks[1:]), method="tasks")


def _tile_sizes(chunks: tuple[int, ...], halo: int) -> tuple[int, ...]:
    """Tile sizes along one axis: whole chunks where possible, and never shorter than the halo."""
    length, usual = sum(chunks), max(chunks)
    size = usual * -(-_SHORTEST_TILE // usual)
    size = -(-size // -(-size // _LONGEST_TILE))
    cuts = [0, *range(size, length - halo, size), length]
    return tuple(stop - start for start, stop in pairwise(cuts))


def _apply_to_tile(kernel: ImageKernel, block: Array, block_info: Any = None) -> Array:
    places, shape = block_info[None]["chunk-location"], block_info[None]["chunk-shape"]
    starts = [kernel.halo * (place > 0) for place in places[-2:]]
    return _apply(kernel, block, [(at, at + n) for at, n in zip(starts, shape[-2:], strict=True)])


def _apply(
    kernel: ImageKernel, block: Array, spans: list[tuple[int, int]], threads: int = 1
) -> Array:
    """The output for a (layer, ..., y, x) block, within the (start, stop) spans of y and x."""
    shape = (*block.shape[1:-2], *(stop - start for start, stop in spans))
    out = np.empty((layer_count(kernel.layers), *shape), np.float32)

    def fill(job: tuple) -> None:
        image, *pieces = job
        seen, box, place = zip(*pieces, strict=True)
        out[:, *image, *place] = kernel(block[:, *image, *seen], box)

    rows, columns = (_pieces(*span, kernel.halo) for span in spans)
    with compilation_notice():
        run_each(fill, product(np.ndindex(shape[:-2]), rows, columns), threads)
    return out


def _pieces(start: int, stop: int, halo: int) -> list[tuple[slice, slice, slice]]:
    """For each piece: its slice of the block with halo, its own part of that, and of the output."""
    cuts = np.linspace(start, stop, -(-(stop - start) // _PIECE) + 1).round().astype(int)
    pieces = []
    for low, high in pairwise(cuts):
        first = max(low - halo, 0)
        own, place = slice(low - first, high - first), slice(low - start, high - start)
        pieces.append((slice(first, high + halo), own, place))
    return pieces

"""One scan that summarises a cube, and a glance at a few of its lines."""

import math
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np

from xunmix.core.jit import Array
from xunmix.core.projection import strips
from xunmix.core.summary import Pilot, Summariser, Summary
from xunmix.tiles.apply import Pixels, run_each, thread_count
from xunmix.tiles.chunks import as_tiles
from xunmix.tiles.progress import compute

_SEGMENTS, _SEGMENT_PIXELS = 4, 256
_SPARE = 2.5  # candidates for each pixel wanted, so that a cube half empty takes one scan
_MERGED_AT_ONCE = 8
_PIXELS_IN_MEMORY = 2**16


def scan(pixels: Pixels, nodata: tuple[float, ...], good: Array, size: int, seed: int) -> Summary:
    """Up to ``size`` pixels that hold data, in random order, and the cube's standouts.

    This reads the cube once; or twice, if under a twentieth of a large cube holds data.
    """
    count = math.prod(pixels.shape[:-1])
    summariser = Summariser(pixels.shape[:-1], nodata, good, seed, _SPARE * size / count, size)
    while True:
        summary = _scan_once(pixels, summariser, with_pilot=count > size)
        found = len(summary.uniform.position)
        if found >= size / 8 or summariser.share >= 1:
            return summary
        summariser = replace(summariser, share=summariser.share * _SPARE * size / max(found, 1))


def glance(pixels: Pixels) -> Array:
    """Short runs of pixels from a few places, at the cost of the chunks that they lie in."""
    runs = [pixels[index] for index in _segments(pixels.shape[:-1])]
    if isinstance(pixels, da.Array):
        runs = list(compute(*runs, description="Looking at the cube"))
    return np.concatenate([run.reshape(-1, pixels.shape[-1]) for run in runs])


def _segments(shape: tuple[int, ...]) -> list[tuple[slice, ...]]:
    """Boxes of a few hundred pixels along the diagonal, or the whole of a small cube."""
    if math.prod(shape) <= 2 * _SEGMENTS * _SEGMENT_PIXELS:
        return [tuple(slice(0, length) for length in shape)]
    room, extents = _SEGMENT_PIXELS, []
    for length in reversed(shape):
        extents.insert(0, min(length, max(room, 1)))
        room //= extents[0]
    corners = [
        [
            int((length - extent) * (i + 1) / (_SEGMENTS + 1))
            for length, extent in zip(shape, extents, strict=True)
        ]
        for i in range(_SEGMENTS)
    ]
    return [
        tuple(slice(at, at + extent) for at, extent in zip(corner, extents, strict=True))
        for corner in corners
    ]


def _scan_once(pixels: Pixels, summariser: Summariser, with_pilot: bool) -> Summary:
    if isinstance(pixels, da.Array):
        return compute(_scan_graph(pixels, summariser, with_pilot), description="Scanning")[0]
    pilot = Pilot.of(glance(pixels), summariser.good, summariser.nodata) if with_pilot else None

    def summarise(index: tuple) -> Summary:
        corner = (*index[:-1], index[-1].start, *[0] * (pixels.ndim - 1 - len(index)))
        box = (*(slice(at, at + 1) for at in index[:-1]), index[-1])
        return summariser(pixels[box], corner, pilot)

    indices = [index for _, index in strips(pixels, _PIXELS_IN_MEMORY)]
    return summariser.merge(*run_each(summarise, indices, thread_count()))


def _scan_graph(pixels: da.Array, summariser: Summariser, with_pilot: bool) -> Any:
    tiles = as_tiles(pixels)
    blocks = tiles.to_delayed()[..., 0]
    edges = [np.cumsum((0, *sizes)) for sizes in tiles.chunks[:-1]]
    corners = {
        place: tuple(int(edge[i]) for edge, i in zip(edges, place, strict=True))
        for place in np.ndindex(blocks.shape)
    }
    # The pilot comes from the very tasks that the scan reads, so that no chunk is read twice.
    pilot = None
    if with_pilot:
        pieces = [
            dask.delayed(_cut)(blocks[place], corners[place], box, summariser.shape, number)
            for number, box in enumerate(_segments(summariser.shape))
            for place in _blocks_under(box, edges)
        ]
        pilot = dask.delayed(_pilot_of)(summariser.good, summariser.nodata, *pieces)
    shared = dask.delayed(summariser, traverse=False)
    parts = [shared(blocks[place], corner, pilot) for place, corner in corners.items()]
    while len(parts) > 1:
        groups = [parts[i : i + _MERGED_AT_ONCE] for i in range(0, len(parts), _MERGED_AT_ONCE)]
        parts = [shared.merge(*group) for group in groups]
    return parts[0]


def _blocks_under(box: tuple[slice, ...], edges: list[Array]) -> list[tuple[int, ...]]:
    first = [
        np.searchsorted(e, span.start, "right") - 1 for e, span in zip(edges, box, strict=True)
    ]
    last = [np.searchsorted(e, span.stop, "left") for e, span in zip(edges, box, strict=True)]
    return [tuple(np.add(first, step)) for step in np.ndindex(*np.subtract(last, first))]


def _cut(
    block: Array,
    corner: tuple[int, ...],
    box: tuple[slice, ...],
    shape: tuple[int, ...],
    number: int,
) -> tuple[Array, Array]:
    """The block's pixels within a box, and keys that put all boxes' pixels in one order."""
    ranges = [
        np.arange(max(span.start, at), min(span.stop, at + length))
        for span, at, length in zip(box, corner, block.shape, strict=False)
    ]
    values = block[np.ix_(*(each - at for each, at in zip(ranges, corner, strict=True)))]
    keys = np.ravel_multi_index(np.ix_(*ranges), shape).ravel() + number * math.prod(shape)
    return keys, values.reshape(len(keys), block.shape[-1])


def _pilot_of(good: Array, nodata: tuple[float, ...], *pieces: tuple[Array, Array]) -> Pilot | None:
    keys, values = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    return Pilot.of(values[np.argsort(keys)], good, nodata)

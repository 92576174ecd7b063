"""Tiles that hold whole spectra, whatever chunks the source has."""

import math
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import parse_bytes

_SMALLEST_TILE = 8 * 2**20
_TILE = 32 * 2**20


def as_tiles(pixels: da.Array) -> da.Array:
    """Rechunk a (..., band) array so that each chunk holds whole spectra and is of a fair size."""
    limit = 2 * parse_bytes(dask.config.get("array.chunk-size"))
    spectrum = pixels.shape[-1] * pixels.dtype.itemsize
    merged = spectrum * math.prod(max(sizes) for sizes in pixels.chunks[:-1])
    if merged > limit:
        return _read_in_windows(pixels, limit // spectrum)
    chunks = list(pixels.chunks[:-1])
    if merged < _SMALLEST_TILE and pixels.npartitions > 64 * pixels.numblocks[-1]:
        room = min(_TILE, limit) // merged
        for axis in reversed(range(len(chunks))):
            sizes, group = chunks[axis], max(min(room, len(chunks[axis])), 1)
            chunks[axis] = tuple(sum(sizes[i : i + group]) for i in range(0, len(sizes), group))
            room //= group
    return pixels.rechunk((*chunks, pixels.shape[-1]), method="tasks")


def _read_in_windows(pixels: da.Array, most_pixels: int) -> da.Array:
    """Let each task read its own window. A rechunk would hold every band's plane at once."""
    sizes = []
    for length in reversed(pixels.shape[:-1]):
        sizes.insert(0, max(min(length, most_pixels), 1))
        most_pixels //= sizes[0]
    chunks = da.core.normalize_chunks((*sizes, -1), pixels.shape)
    return da.map_blocks(
        _Window(pixels),
        chunks=chunks,
        dtype=pixels.dtype,
        meta=np.empty((0,) * pixels.ndim, pixels.dtype),
        name=f"window-{dask.base.tokenize(pixels.name, chunks)}",
    )


class _Window:
    def __init__(self, pixels: da.Array) -> None:
        self.pixels = pixels

    def __call__(self, block_info: Any = None) -> np.ndarray:
        place = block_info[None]["array-location"]
        return self.pixels[tuple(slice(*span) for span in place)].compute(scheduler="synchronous")

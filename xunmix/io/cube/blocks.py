"""Stored numbers as a dask array of physical values, in blocks of whole spectra."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.base import tokenize

from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.request import reading
from xunmix.tiles.chunks import TILE_BYTES, from_reader, tile_shape

BLOCK_BYTES = TILE_BYTES
MAX_BLOCK_BYTES = 256 * 2**20

Window = tuple[slice, ...]


def decoded(
    read: Callable[[Window], np.ndarray], decoding: Decoding
) -> Callable[[Window], np.ndarray]:
    """A picklable reader of physical values, from a reader of stored ones."""
    return partial(_read_and_decode, read, decoding)


def lazy_values(
    read: Callable[[Window], np.ndarray],
    sizes: Mapping[Any, int],
    stamp: tuple,
    stored_chunks: Sequence[int] | None = None,
) -> xr.Variable:
    """A variable whose blocks come from ``read``, which returns float32 in the stored order.

    ``stamp`` starts with the path and identifies the values: equal stamps give equal dask names.
    """
    shape = tuple(sizes.values())
    stored_chunks = stored_chunks or (1,) * len(shape)
    block = block_shape(shape, list(sizes).index("band"), stored_chunks)
    name = f"open-cube-{tokenize(stamp, list(sizes), shape, block)}"
    values = from_reader(partial(_read_block, read, path=stamp[0]), shape, block, name)
    return xr.Variable(tuple(sizes), values)


def block_shape(shape: Sequence[int], band_axis: int, stored: Sequence[int]) -> tuple[int, ...]:
    """The shape in which float32 values are read from stored chunks of this shape."""
    return tile_shape(shape, band_axis, stored, BLOCK_BYTES // 4, MAX_BLOCK_BYTES // 4)


def file_stamp(*paths: Path) -> tuple:
    """The paths with their sizes and times, which change when the files do."""
    return (str(paths[0]), *((str(p), p.stat().st_size, p.stat().st_mtime_ns) for p in paths))


def _read_block(read: Callable[[Window], np.ndarray], window: Window, path: str) -> np.ndarray:
    with reading(path):
        return read(window)


def _read_and_decode(
    read: Callable[[Window], np.ndarray], decoding: Decoding, window: Window
) -> np.ndarray:
    return decoding(read(window))

"""Stored numbers as a dask array of physical values, in blocks of whole spectra."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xunmix.io.cube.request import reading
from xunmix.labelled.values import as_stored

BLOCK_BYTES = 48 * 2**20
# A stored chunk is split only past this size, since each part has to decompress all of it.
MAX_BLOCK_BYTES = 256 * 2**20

Window = tuple[slice, ...]


@dataclass(frozen=True)
class Decoding:
    """Physical value = stored * gain + offset. Arrays broadcast against the stored cube."""

    gain: float | np.ndarray = 1.0
    offset: float | np.ndarray = 0.0
    nodata: tuple[float, ...] = ()

    @property
    def rescales(self) -> bool:
        return bool(np.any(self.gain != 1) or np.any(self.offset != 0))

    def __str__(self) -> str:
        steps = [
            f"{step} {np.ravel(values)[0]:g}" if np.ptp(values) == 0 else f"{step} a value per band"
            for step, values, neutral in (("times", self.gain, 1), ("plus", self.offset, 0))
            if np.any(values != neutral)
        ]
        steps += [f"NaN for {number:g}" for number in dict.fromkeys(self.nodata)]
        return ", ".join(steps) or "as stored"

    def fingerprint(self) -> tuple:
        """Plain numbers for a dask name, where the decoding comes from more than one file."""
        return np.ravel(self.gain).tolist(), np.ravel(self.offset).tolist(), self.nodata

    def __call__(self, stored: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Decode to float32. ``out`` may be ``stored`` itself."""
        missing = self._missing(stored)
        out = np.empty_like(stored, np.float32) if out is None else out
        # A float64 fill such as -1.8e308 overflows, and is then replaced.
        with np.errstate(over="ignore", invalid="ignore"):
            if out is not stored:
                np.copyto(out, stored, casting="unsafe")
            if np.any(self.gain != 1):
                out *= np.asarray(self.gain, np.float32)
            if np.any(self.offset != 0):
                out += np.asarray(self.offset, np.float32)
        for mask in missing:
            np.copyto(out, np.float32(np.nan), where=mask)
        return out

    def _missing(self, stored: np.ndarray) -> list[np.ndarray]:
        fills = (as_stored(number, stored.dtype) for number in self.nodata)
        masks = (stored == stored.dtype.type(fill) for fill in fills if fill is not None)
        return [mask for mask in masks if mask.any()]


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
    max_block_bytes: float = MAX_BLOCK_BYTES,
) -> xr.Variable:
    """A variable whose blocks come from ``read``, which returns float32 in the stored order.

    ``stamp`` starts with the path and identifies the values: equal stamps give equal dask names.
    """
    import dask.array
    from dask.base import tokenize

    shape = tuple(sizes.values())
    stored_chunks = stored_chunks or (1,) * len(shape)
    block = block_shape(shape, list(sizes).index("band"), stored_chunks, max_block_bytes)
    chunks = dask.array.core.normalize_chunks(block, shape)
    name = f"open-cube-{tokenize(stamp, list(sizes), chunks)}"
    places = itertools.product(*(range(len(lengths)) for lengths in chunks))
    graph = {
        (name, *place): (partial(_read_block, read, window, stamp[0]),)
        for place, window in zip(places, dask.array.core.slices_from_chunks(chunks), strict=True)
    }
    meta = np.empty((0,) * len(shape), np.float32)
    return xr.Variable(tuple(sizes), dask.array.Array(graph, name, chunks, meta=meta))


def block_shape(
    shape: Sequence[int], band_axis: int, stored: Sequence[int], max_bytes: float = MAX_BLOCK_BYTES
) -> tuple[int, ...]:
    """Whole spectra and whole stored chunks, grown from the innermost axis to the target size."""
    block = [min(chunk, size) for chunk, size in zip(stored, shape, strict=True)]
    block[band_axis] = shape[band_axis]
    pixel_axes = [axis for axis in range(len(shape)) if axis != band_axis]
    for axis in pixel_axes:
        parts = max(1, math.ceil(4 * math.prod(block) / max_bytes))
        block[axis] = math.ceil(block[axis] / parts)
    for axis in reversed(pixel_axes):
        times = max(1, BLOCK_BYTES // (4 * math.prod(block)))
        block[axis] = min(shape[axis], block[axis] * times)
    return tuple(block)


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

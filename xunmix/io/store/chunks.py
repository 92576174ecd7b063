"""Chunk files: their shapes, their names and their contents."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from xunmix.io.checksum import checksum

Index = tuple[int, ...]
Window = tuple[slice, ...]

# Byte shuffling with LZ4 packs maps nearly as well as slower codecs, at the speed of a disk.
BLOSC: dict[str, Any] = {"cname": "lz4", "clevel": 5}
LOADED_CHUNK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class ChunkGrid:
    """The chunks of one array."""

    name: str
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...]
    zarr_format: int

    def indices(self) -> Iterator[Index]:
        counts = map(_count, self.shape, self.chunk_shape)
        return itertools.product(*map(range, counts))

    def window(self, index: Index) -> Window:
        """The part of the array that a chunk holds, which is short at the edges."""
        axes = zip(index, self.chunk_shape, self.shape, strict=True)
        return tuple(slice(at * step, min((at + 1) * step, size)) for at, step, size in axes)

    def index(self, window: Window) -> Index:
        axes = zip(window, self.chunk_shape, strict=True)
        return tuple(part.start // step for part, step in axes)

    def key(self, index: Index) -> str:
        """The path of a chunk in the store."""
        if self.zarr_format == 2:
            return f"{self.name}/{'.'.join(map(str, index)) or '0'}"
        return "/".join([self.name, "c", *map(str, index)])


@dataclass(frozen=True)
class ChunkEncoder(ChunkGrid):
    """Turns the blocks of one numeric variable into zarr's chunk files, on any worker.

    Zarr's own call encodes and writes in one step, and in zarr 3.1.1 a kill during that write
    leaves half a chunk, which a resumed write would take for a finished one.
    """

    dtype: np.dtype

    def encode(self, block: Any) -> tuple[bytes, str]:
        """The contents of a chunk file, and the checksum of the block."""
        from numcodecs import Blosc

        values = np.asarray(block, self.dtype.newbyteorder("<"), order="C")
        mark = checksum(values)
        if values.shape != self.chunk_shape:  # chunks at the edges are stored at full size
            short = np.subtract(self.chunk_shape, values.shape)
            values = np.pad(values, [(0, missing) for missing in short])
        return Blosc(shuffle=Blosc.SHUFFLE, **BLOSC).encode(values.reshape(-1)), mark

    def checksum_of(self, content: bytes, index: Index) -> str | None:
        """What :meth:`encode` gave with this file; None if the file does not decode."""
        from numcodecs import Blosc

        try:
            require_whole_frame(content)
            values = np.frombuffer(Blosc().decode(content), self.dtype.newbyteorder("<"))
            values = values.reshape(self.chunk_shape)
        except (RuntimeError, ValueError):
            return None
        inside = tuple(slice(part.stop - part.start) for part in self.window(index))
        return checksum(np.asarray(values[inside]))


def require_whole_frame(content: Any) -> None:
    """Blosc trusts the length in its header, and would read past the end of a shorter file."""
    if len(content) < 16 or int.from_bytes(bytes(content[12:16]), "little") != len(content):
        raise ValueError("its length is not the one in its header")


def halved_to_fit(shape: Sequence[int], itemsize: int, most: int) -> tuple[int, ...]:
    """A chunk shape of at most ``most`` bytes, from halving the longest side again and again."""
    shape = list(shape)
    while math.prod(shape) * itemsize > most and max(shape, default=1) > 1:
        longest = int(np.argmax(shape))
        shape[longest] = _count(shape[longest], 2)
    return tuple(max(int(size), 1) for size in shape)


def _count(size: int, step: int) -> int:
    return -(-size // step)

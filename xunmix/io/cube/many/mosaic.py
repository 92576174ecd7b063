"""Reading one date of a cube from the files of its bands and tiles."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from xunmix.io.cube.blocks import Blocks, Window
from xunmix.io.cube.many.grid import Grid
from xunmix.io.cube.many.piece import Piece
from xunmix.io.cube.request import reading


@dataclass(frozen=True)
class Tile:
    """What a task needs to know of one file."""

    path: str
    read: Callable[[Window], np.ndarray]
    axes: tuple[int, ...]  # where band, y and x are among the stored axes
    start: tuple[int, ...]  # its first band, row and column in the whole
    shape: tuple[int, ...]  # (band, y, x)


def lazy_image(layers: list[list[Piece]], grid: Grid) -> xr.Variable:
    """The ``(band, y, x)`` image of layers that each hold some bands, in one or more tiles.

    Each task reads all bands of its window itself, so no block has to be cut or joined by dask.
    """
    tiles, n_bands = [], 0
    for layer in layers:
        for piece in layer:
            start, blocks = (n_bands, *grid.corners[piece]), piece.blocks
            tiles.append(Tile(str(piece.path), blocks.read, piece.axes, start, piece.cube.shape))
        n_bands += layer[0].cube.sizes["band"]
    first = layers[0][0]
    stored = first.blocks.stored_chunks and [first.blocks.stored_chunks[a] for a in first.axes]
    stamps = [(piece.blocks.stamp, grid.corners[piece]) for layer in layers for piece in layer]
    sizes = dict(zip(("band", "y", "x"), (n_bands, *grid.shape), strict=True))
    return Blocks(partial(_read_window, tiles), sizes, (tiles[0].path, stamps), stored).lazy()


def _read_window(tiles: list[Tile], window: Window) -> np.ndarray:
    """One block. Where tiles overlap, the first that has a value gives it."""
    low, high = np.array([(part.start, part.stop) for part in window]).T
    block = np.full(high - low, np.nan, np.float32)
    begun = set()
    for tile in tiles:
        start, stop = np.maximum(low, tile.start), np.minimum(high, np.add(tile.start, tile.shape))
        if (start < stop).all():
            inside = _slices(start - tile.start, stop - tile.start)
            with reading(tile.path):
                stored = tile.read(tuple(inside[axis] for axis in np.argsort(tile.axes)))
            part = block[_slices(start - low, stop - low)]
            is_free = np.isnan(part) if tile.start[0] in begun else True
            np.copyto(part, stored.transpose(tile.axes), where=is_free)
            begun.add(tile.start[0])
    return block


def _slices(start: np.ndarray, stop: np.ndarray) -> Window:
    return tuple(map(slice, start.tolist(), stop.tolist()))

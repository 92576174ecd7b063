"""One dask graph that writes what is missing of all lazy variables, in one pass."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key
from dask.utils import ensure_dict

from xunmix.io.store import sums
from xunmix.io.store.draft import STORE
from xunmix.io.store.folders import Folder
from xunmix.io.store.layout import Chunking

Encoder = Callable[[Any], bytes | None]


class Piece(NamedTuple):
    """A value in the graph and the file that it goes to."""

    key: Key
    file: str
    encode: Encoder
    tile: Hashable  # pieces of one tile are written by one task


def chunk_pieces(lazy: dict[Chunking, xr.Variable]) -> list[Piece]:
    """Every chunk of every lazy variable."""
    return [piece for each in lazy.items() for piece in _pieces_of(*each)]


def writing_graph(
    lazy: dict[Chunking, xr.Variable], folder: Folder, finished: set[str]
) -> tuple[Delayed, list[str]]:
    """The work that writes all but the ``finished`` files, and the files that it may write."""
    import dask.array as da

    graph = ensure_dict(HighLevelGraph.merge(*(each.data.dask for each in lazy.values())))
    pieces = chunk_pieces(lazy)
    shares = _share_pieces(graph, pieces, finished)
    kept = sums.load_shares(folder, [share.key for share in shares if share.file in finished])
    graph.update({key: DataNode(key, value) for key, value in kept.items()})
    missing = [piece for piece in pieces + shares if piece.file not in finished]
    writes = _write_tasks(missing, folder)
    done = f"stored-{uuid.uuid4().hex}"
    graph.update({**writes, done: Task(done, _nothing, *map(TaskRef, writes))})
    # Optimised as a whole: variable by variable, each would get its own copy of the kernel.
    return Delayed(done, da.optimize(graph, [done])), [piece.file for piece in missing]


def _pieces_of(chunking: Chunking, variable: xr.Variable) -> Iterator[Piece]:
    array = variable.data
    split = [axis for axis, count in enumerate(array.numblocks) if count > 1]
    for index in np.ndindex(*array.numblocks):
        # A variable of one chunk may be a total, which no tile should wait for.
        tile = frozenset((variable.dims[axis], index[axis]) for axis in split) or chunking.name
        yield Piece((array.name, *index), f"{STORE}/{chunking.key(index)}", chunking.encode, tile)


def _share_pieces(graph: dict, pieces: list[Piece], finished: set[str]) -> list[Piece]:
    maps = [piece.key for piece in pieces if not isinstance(piece.tile, str)]
    totals = [p.key for p in pieces if isinstance(p.tile, str) and p.file not in finished]
    return [
        Piece(key, sums.share_file(key), sums.pack, _block_of(key))
        for key in sums.find_shares(graph, maps, totals)
    ]


def _block_of(key: Key) -> Hashable:
    return key[1:] if isinstance(key, tuple) else key


def _write_tasks(pieces: list[Piece], folder: Folder) -> dict[Key, Task]:
    tiles = defaultdict(list)
    for piece in pieces:
        tiles[piece.tile].append(piece)
    name = f"store-{uuid.uuid4().hex}"
    return {
        (name, number): Task(
            (name, number),
            partial(_write, folder, [(piece.file, piece.encode) for piece in tile]),
            *(TaskRef(piece.key) for piece in tile),
        )
        for number, tile in enumerate(tiles.values())
    }


def _write(folder: Folder, files: list[tuple[str, Encoder]], *values: Any) -> None:
    for (file, encode), value in zip(files, values, strict=True):
        if (content := encode(value)) is not None:
            folder.write(file, content)


def _nothing(*writes: None) -> None:
    """Ends the graph."""

"""One dask graph that writes the missing chunks of all lazy variables, in one pass.

A total over the scene, such as ``n_invalid_pixels``, is a tree of sums whose leaves each come from
one tile. Those partial sums are stored in the draft too. Without them, a resumed write would run
the kernel on every tile again, finished or not, to complete the total.
"""

import io
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from dask.core import toposort
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key
from dask.utils import ensure_dict

from xunmix.io.store.chunks import ChunkEncoder
from xunmix.io.store.draft import STORE
from xunmix.io.store.encode import EncodedResult
from xunmix.io.store.folders import DraftFolder, in_parallel
from xunmix.io.store.graphs import ancestry, as_delayed, task_id
from xunmix.io.store.inputs import find_reads, record_reads

_SUMS_FOLDER = "sums"
# A larger value is a piece of a map rather than a sum, and would double the size of the draft.
_LARGEST_SUM_BYTES = 2**16

Encode = Callable[[Any], tuple[bytes, str] | None]  # gives a file's contents and a checksum


class Piece(NamedTuple):
    """A value in the graph and the file that it goes to."""

    key: Key
    file: str
    encode: Encode
    tile: Hashable  # one task writes all pieces of a tile; a total has its variable's name here


def chunk_pieces(encoded: EncodedResult) -> list[Piece]:
    """Every chunk of every lazy variable that is to be written."""
    pieces = (piece for each in encoded.lazy.items() for piece in _pieces_of(*each))
    return [piece for piece in pieces if piece.file.partition("/")[2] not in encoded.kept]


def graph_and_reads(encoded: EncodedResult, pieces: list[Piece]) -> tuple[dict, list[Key]]:
    """The graph of all lazy variables, and its tasks that read the source for these pieces."""
    layered = HighLevelGraph.merge(*(each.data.dask for each in encoded.lazy.values()))
    tables = {
        name
        for name, layer in layered.layers.items()
        if np.dtype((layer.collection_annotations or {}).get("dtype")).kind not in "biufc"
    }
    graph = ensure_dict(layered)
    return graph, find_reads(graph, (piece.key for piece in pieces), tables)


def writing_graph(
    encoded: EncodedResult, pieces: list[Piece], folder: DraftFolder, finished: set[str]
) -> tuple[Delayed, list[str]]:
    """The work that writes all but the ``finished`` files, and the files that it may write.

    The work gives a dict for each tile, with the checksum of each file.
    """
    graph, reads = graph_and_reads(encoded, pieces)
    sums = _sum_pieces(graph, pieces, finished)
    record_reads(graph, reads, folder)
    kept = _load_sums(folder, [each.key for each in sums if each.file in finished])
    graph.update({key: DataNode(key, value) for key, value in kept.items()})
    missing = [piece for piece in pieces + sums if piece.file not in finished]
    writes = _write_tasks(missing, folder)
    return as_delayed(graph | writes, writes), [piece.file for piece in missing]


def _pieces_of(encoder: ChunkEncoder, variable: xr.Variable) -> Iterator[Piece]:
    array = variable.data
    split = [axis for axis, count in enumerate(array.numblocks) if count > 1]
    for index in np.ndindex(*array.numblocks):
        # A variable of one chunk may be a total, which no tile should wait for.
        tile = frozenset((variable.dims[axis], index[axis]) for axis in split) or encoder.name
        yield Piece((array.name, *index), f"{STORE}/{encoder.key(index)}", encoder.encode, tile)


def _sum_pieces(graph: dict, pieces: list[Piece], finished: set[str]) -> list[Piece]:
    """Each tile's partial sums of the totals that are not finished."""
    maps = [piece.key for piece in pieces if not isinstance(piece.tile, str)]
    totals = [p.key for p in pieces if isinstance(p.tile, str) and p.file not in finished]
    return [
        Piece(key, _sum_file(key), _pack, _block_of(key))
        for key in _find_partial_sums(graph, maps, totals)
    ]


def _block_of(key: Key) -> Hashable:
    return key[1:] if isinstance(key, tuple) else key


def _write_tasks(pieces: list[Piece], folder: DraftFolder) -> dict[Key, Task]:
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


def _write(folder: DraftFolder, files: list[tuple[str, Encode]], *values: Any) -> dict[str, str]:
    checksums = {}
    for (file, encode), value in zip(files, values, strict=True):
        if (encoded := encode(value)) is not None:
            content, checksums[file] = encoded
            folder.write(file, content)
    return checksums


def _find_partial_sums(graph: Mapping, maps: Iterable[Key], totals: Iterable[Key]) -> list[Key]:
    """The last tasks on the way to ``totals`` that each depend on one tile only."""
    totals = list(totals)
    if not totals:
        return []
    needs = ancestry(graph, totals)
    for_maps = ancestry(graph, maps)
    combined: set[Key] = set()
    sums: dict[Key, None] = {}
    for key in toposort(needs, dependencies=needs):
        inputs = needs[key]
        if key not in for_maps and (inputs & combined or _spans_blocks(inputs)):
            combined.add(key)
            sums.update(dict.fromkeys(inputs - combined))
    return list(sums)


def _sum_file(key: Key) -> str:
    return f"{_SUMS_FOLDER}/{task_id(key)}"


def _pack(value: Any) -> tuple[bytes, str] | None:
    """A partial sum as bytes, with no pickle; None for one that is better computed again."""
    named = value if isinstance(value, dict) else {"": value}  # a mean has a sum and a count
    arrays = [each for each in named.values() if type(each) is np.ndarray or np.isscalar(each)]
    plain = len(arrays) == len(named) and all(np.asarray(a).dtype.kind in "biufc" for a in arrays)
    if not plain or sum(np.asarray(each).nbytes for each in arrays) > _LARGEST_SUM_BYTES:
        return None
    content = io.BytesIO()
    for each in (np.array(list(named), str), *arrays):
        np.save(content, np.asarray(each), allow_pickle=False)
    return content.getvalue(), ""


def _load_sums(folder: DraftFolder, keys: Iterable[Key]) -> dict[Key, Any]:
    """The partial sums that an earlier write stored."""
    values = {}
    in_parallel(lambda key: values.update({key: _unpack(folder.read(_sum_file(key)))}), keys)
    return values


def _unpack(content: bytes | None) -> Any:
    stream = io.BytesIO(content or b"")
    named = {name: np.load(stream)[()] for name in np.load(stream).tolist()}
    return named.get("", named)


def _spans_blocks(inputs: set[Key]) -> bool:
    """Whether the inputs include two blocks of one array."""
    arrays = [key[0] for key in inputs if isinstance(key, tuple)]
    return len(set(arrays)) < len(arrays)

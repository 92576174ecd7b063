"""Each tile's share of a count, kept so that a resumed write need not visit the tile again.

A count over the scene is a tree of sums whose leaves each come from one tile. Without the
leaves, finishing the count would run the kernel on every tile, finished or not.
"""

import hashlib
import io
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from dask.core import get_dependencies, toposort
from dask.typing import Key

from xunmix.io.store.folders import Folder, in_parallel

_FOLDER = "sums"
_LARGEST_BYTES = 2**16


def find_shares(graph: Mapping, maps: Iterable[Key], totals: Iterable[Key]) -> list[Key]:
    """The tasks behind ``totals`` whose values are the first to be combined across tiles."""
    totals = list(totals)
    if not totals:
        return []
    needs = _ancestry(graph, totals)
    for_maps = _ancestry(graph, maps)
    combined: set[Key] = set()
    shares: dict[Key, None] = {}
    for key in toposort(needs, dependencies=needs):
        inputs = needs[key]
        if key not in for_maps and (inputs & combined or _spans_blocks(inputs)):
            combined.add(key)
            shares.update(dict.fromkeys(inputs - combined))
    return list(shares)


def share_file(key: Key) -> str:
    return f"{_FOLDER}/{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}"


def pack(value: Any) -> bytes | None:
    """A share as bytes that hold no code; None for one that is better computed again."""
    named = value if isinstance(value, dict) else {"": value}  # a mean has a sum and a count
    arrays = [each for each in named.values() if type(each) is np.ndarray or np.isscalar(each)]
    plain = len(arrays) == len(named) and all(np.asarray(a).dtype.kind in "biufc" for a in arrays)
    if not plain or sum(np.asarray(each).nbytes for each in arrays) > _LARGEST_BYTES:
        return None
    content = io.BytesIO()
    for each in (np.array(list(named), str), *arrays):
        np.save(content, np.asarray(each), allow_pickle=False)
    return content.getvalue()


def load_shares(folder: Folder, keys: Iterable[Key]) -> dict[Key, Any]:
    """The values of shares that an earlier write kept."""
    values = {}
    in_parallel(lambda key: values.update({key: _unpack(folder.read(share_file(key)))}), keys)
    return values


def _unpack(content: bytes | None) -> Any:
    stream = io.BytesIO(content or b"")
    named = {name: np.load(stream)[()] for name in np.load(stream).tolist()}
    return named.get("", named)


def _ancestry(graph: Mapping, keys: Iterable[Key]) -> dict[Key, set[Key]]:
    """What each of these tasks, and of those before them, directly needs."""
    needs: dict[Key, set[Key]] = {}
    pending = list(keys)
    while pending:
        key = pending.pop()
        if key not in needs:
            needs[key] = set(get_dependencies(graph, key))
            pending += needs[key]
    return needs


def _spans_blocks(inputs: set[Key]) -> bool:
    """Whether the inputs include two blocks of one array."""
    arrays = [key[0] for key in inputs if isinstance(key, tuple)]
    return len(set(arrays)) < len(arrays)

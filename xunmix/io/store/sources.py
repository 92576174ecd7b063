"""Whether a lazy result still reads from the store that it is about to replace."""

import gc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr

from xunmix.errors import OutputExistsError
from xunmix.io.store.folders import Folder, LocalFolder

_CONTAINERS = (dict, list, tuple, partial)
_WRAPPING_PACKAGES = ("dask", "xarray", "xunmix")


def require_unread(result: xr.Dataset, target: Folder) -> None:
    """Refuse to replace a store from under the result that reads it."""
    if any(_lies_in(array.store, target) for array in _zarr_arrays(result)):
        raise OutputExistsError(
            f"This result still reads from {target}, which it cannot replace. "
            "Write to another path, or call .load() on the result first."
        )


def _zarr_arrays(result: xr.Dataset) -> Iterator[Any]:
    """The zarr arrays behind the variables. Encodings would not do: arithmetic drops them."""
    import zarr

    graph: Any = result.__dask_graph__()
    pending: list = [variable for variable in result.variables.values() if not variable.chunks]
    if graph is not None:
        pending += [layer for name, layer in graph.layers.items() if not graph.dependencies[name]]
    seen = set()
    while pending:
        item = pending.pop()
        if isinstance(item, zarr.Array):
            yield item
        elif id(item) not in seen and _may_wrap(item):
            seen.add(id(item))
            pending += gc.get_referents(item)


def _may_wrap(item: object) -> bool:
    package = str(type(item).__module__).partition(".")[0]
    return not isinstance(item, type) and (
        isinstance(item, _CONTAINERS) or package in _WRAPPING_PACKAGES
    )


def _lies_in(store: Any, target: Folder) -> bool:
    place = getattr(store, "root", None) or getattr(store, "path", None)
    if place is None:
        return False
    if isinstance(target, LocalFolder):
        return Path(place).resolve().is_relative_to(target.path)
    return f"{str(place).strip('/')}/".startswith(f"{target.connect()[1].strip('/')}/")

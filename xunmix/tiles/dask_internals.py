"""Everything that relies on private or undocumented parts of xarray, dask and distributed.

Any release of theirs may break these functions. Each then gives the answer that leads to the
plain, slower way of doing the work, and logs the cause at level DEBUG.
"""

import asyncio
import gc
import logging
import os
from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from typing import Any, TypeVar, cast

import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed
from dask.task_spec import DataNode, TaskRef

Function = TypeVar("Function", bound=Callable)

# The search for zarr arrays enters only these, or it would reach every object in the process.
_CONTAINERS = (dict, list, tuple, partial)
_WRAPPING_PACKAGES = ("dask", "rioxarray", "xarray", "xunmix")


def _on_failure(answer: object) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        @wraps(function)
        def guarded(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Exception:
                logging.getLogger(__name__).debug("%s failed", function.__name__, exc_info=True)
                return answer

        return cast(Function, guarded)

    return decorate


@_on_failure(False)
def is_loaded(variable: xr.Variable) -> bool:
    """Whether the values are known to be in memory, and not waiting in a file."""
    return bool(variable._in_memory)


@_on_failure(None)
def file_behind(values: da.Array) -> Any:
    """The lazily indexed file of an array that comes straight from xarray's reader, or None."""
    name = f"original-{values.name}"
    if name not in values.dask.layers:
        return None
    file = values.dask.layers[name][name]
    # Only xarray's readers are sure to take their own locks.
    return file if type(file).__module__.startswith("xarray.") else None


@_on_failure(False)
def is_read_on_demand(values: da.Array) -> bool:
    """Whether the array is known to need data that is not in memory, here or on a cluster."""
    graph = values.dask
    roots = [layer for name, layer in graph.layers.items() if not graph.dependencies[name]]
    firsts = (next(iter(layer.values())) for layer in roots)
    held = (each.value if isinstance(each, DataNode) else each for each in firsts)
    return not all(type(each) is np.ndarray or isinstance(each, TaskRef) for each in held)


@_on_failure(None)
def zarr_stores(dataset: xr.Dataset) -> list | None:
    """The zarr stores that the variables will read from, or None if that cannot be told.

    Encodings would not do, since arithmetic drops them. A change in how xarray or dask holds an
    array could hide it from the search without an error, so the search is first tried on arrays
    that it must find.
    """
    return list(_stores_behind(dataset)) if _search_works() else None


@_on_failure(None)
def texts_behind(dataset: xr.Dataset) -> set[str] | None:
    """All text that the variables hold, among it the paths that they read; None if unknown."""
    found = _behind(dataset, (str, os.PathLike))
    return set(map(os.fspath, found)) if _search_works() else None


@cache
def _search_works() -> bool:
    """Whether the search finds a store that xarray has opened, both with and without dask."""
    from zarr.storage import MemoryStore

    store = MemoryStore()
    xr.Dataset({"probe": ("x", [0])}).to_zarr(store, zarr_format=2, consolidated=False)
    opened = xr.open_zarr(store, chunks=None, zarr_format=2, consolidated=False)
    return all(list(_stores_behind(probe)) for probe in (opened, opened.chunk()))


def _stores_behind(dataset: xr.Dataset) -> Iterator[Any]:
    import zarr

    return (array.store for array in _behind(dataset, (zarr.Array,)))


def _behind(dataset: xr.Dataset, kinds: tuple[type, ...]) -> Iterator[Any]:
    pending: list = list(dataset.variables.values())
    seen = set()
    while pending:
        item = pending.pop()
        if isinstance(item, kinds):
            yield item
        elif id(item) not in seen and _may_wrap(item):
            seen.add(id(item))
            pending += gc.get_referents(item)


def _may_wrap(item: object) -> bool:
    package = str(type(item).__module__).partition(".")[0]
    return not isinstance(item, type) and (
        isinstance(item, _CONTAINERS) or package in _WRAPPING_PACKAGES
    )


@_on_failure(None)
def local_task_count(state: dict) -> int | None:
    """How many tasks a local scheduler is about to run, from the state given to its callbacks."""
    return len(state["ready"]) + len(state["waiting"])


@_on_failure(None)
def watch_cluster_tasks(
    client: Any, futures: list, seconds: float, report: Callable[[int, int], None]
) -> None:
    """Call ``report(finished, total)`` for the tasks behind the futures, from the client's thread.

    The calls come ``seconds`` apart, and stop when the tasks finish or are released.
    """
    from distributed.diagnostics.progressbar import ProgressBar

    class Feed(ProgressBar):
        def _draw_bar(self, **counts: Any) -> None:
            report(counts["all"] - counts["remaining"], counts["all"])

    feed = Feed(futures, scheduler=client.scheduler.address, interval=f"{seconds}s")
    asyncio.run_coroutine_threadsafe(feed.listen(), client.loop.asyncio_loop)


def _to_numpy(values: da.Array, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    return np.asarray(values.compute(), dtype)


def _to_delayed(values: Any, optimize_graph: bool = True) -> np.ndarray:
    lowered = values.optimize()
    keys = np.array(lowered.__dask_keys__(), object).reshape(-1, 1 + lowered.ndim)
    graph, blocks = lowered.__dask_graph__(), np.empty(len(keys), object)
    for place, key in enumerate(keys):
        blocks[place] = Delayed(tuple(key), graph)
    return blocks.reshape(lowered.numblocks)


def _supply_missing_methods() -> None:
    """Complete the array class of dask's query planning, and change nothing that dask defines.

    Without ``__array__``, NumPy takes an array for a nested sequence, and ``.values`` gives objects
    in place of numbers. Every selection from a result is a new array, so the class must have it.
    """
    for name, method in {"__array__": _to_numpy, "to_delayed": _to_delayed}.items():
        if not hasattr(da.Array, name):
            setattr(da.Array, name, method)


_supply_missing_methods()

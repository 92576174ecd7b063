"""Walking and running plain dask graphs."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from dask.core import get_dependencies
from dask.delayed import Delayed
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from xunmix.io.checksum import digest


def ancestry(graph: Mapping, keys: Iterable[Key]) -> dict[Key, set[Key]]:
    """The direct dependencies of these tasks and of all their ancestors."""
    needs: dict[Key, set[Key]] = {}
    pending = list(keys)
    while pending:
        key = pending.pop()
        if key not in needs:
            needs[key] = set(get_dependencies(graph, key))
            pending += needs[key]
    return needs


def task_id(key: Key) -> str:
    """A task's key in a form that can name a file."""
    return digest(repr(key).encode())


def as_delayed(graph: dict, keys: Iterable[Key]) -> Delayed:
    """The work that gives a tuple of these tasks' values."""
    import dask.array as da

    end = f"stored-{uuid.uuid4().hex}"
    graph[end] = Task(end, _gathered, *map(TaskRef, keys))
    # Optimised as a whole: variable by variable, each would get its own copy of the kernel.
    return Delayed(end, da.optimize(graph, [end]))


def _gathered(*values: Any) -> tuple:
    return values

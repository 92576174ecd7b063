"""Progress bars for long work, on dask's local schedulers and on a cluster."""

import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.core import flatten

from xunmix.tiles.dask_internals import local_task_count, watch_cluster_tasks

QUIET_SECONDS = 2.0  # work that ends sooner prints nothing
_POLL_SECONDS = 0.2
_LOG_SECONDS = 2.0  # between redraws outside a terminal, since a log file keeps them all
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def compute(*collections: Any, description: str, progress: bool | None = None) -> tuple:
    """Compute like ``dask.compute``, with a progress bar if it takes long.

    Parameters
    ----------
    *collections
        What ``dask.compute`` takes.
    description
        The label of the bar.
    progress
        Whether to show the bar. By default it is shown unless the dask setting
        ``xunmix.progress`` is False.

    Returns
    -------
    tuple
        One computed value for each collection.
    """
    if not _wanted(progress):
        return dask.compute(*collections)
    client = _current_client()
    with bar(None, description, progress=True) as meter:
        if client is not None:
            return dask.compute(*collections, scheduler=partial(_get_on_cluster, client, meter))
        with _count_local_tasks(meter):
            return dask.compute(*collections)


@contextmanager
def bar(
    total: float | None, description: str, progress: bool | None = None, unit: str | None = None
) -> Iterator[Any]:
    """A progress bar for a loop, which appears only if the loop takes long.

    Parameters
    ----------
    total
        The number of steps.
    description, progress
        As for :func:`compute`.
    unit
        What is counted, for a loop that has no total.

    Yields
    ------
    object
        Call its ``update(n)`` after every ``n`` steps.
    """
    meter = _meter_class()(
        total=total,
        desc=description,
        disable=sys.stderr is None or not _wanted(progress),
        delay=QUIET_SECONDS,
        mininterval=_POLL_SECONDS if _is_watched(sys.stderr) else _LOG_SECONDS,
        miniters=0,
        bar_format=_FORMAT if unit is None else f"{{desc}}: {{n}} {unit} | {{elapsed}}",
    )
    with closing(meter):
        yield meter


def _is_watched(stream: Any) -> bool:
    """Whether the stream goes to a terminal or a notebook, and not to a log file."""
    in_notebook = type(stream).__module__.startswith("ipykernel.")
    return in_notebook or (stream is not None and stream.isatty())


def _wanted(progress: bool | None) -> bool:
    return bool(dask.config.get("xunmix.progress", True) if progress is None else progress)


@cache
def _meter_class() -> type:
    # The text bar works in notebooks too, and needs no widget extension.
    from tqdm import tqdm

    class Meter(tqdm):
        monitor_interval = 0  # no background thread

    Meter.set_lock(threading.RLock())  # tqdm's own lock would fix multiprocessing's start method
    return Meter


def _count_local_tasks(meter: Any) -> Callback:
    def start(graph: Any, state: dict) -> None:
        meter.total = local_task_count(state)

    return Callback(start_state=start, posttask=lambda *task: meter.update(1))


def _current_client() -> Any:
    """The distributed client that ``dask.compute`` would use from this thread, or None."""
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    with suppress(ValueError):  # raised outside a task
        distributed.get_worker()
        return None  # inside a task, only dask's own wait frees the worker's thread
    client = getattr(get_scheduler(), "__self__", None)
    return client if isinstance(client, distributed.Client) else None


def _get_on_cluster(client: Any, meter: Any, graph: Any, keys: list, **options: Any) -> Any:
    packed = client.get(graph, keys, sync=False, **options)
    futures = list(flatten(packed))
    try:
        if not _settled(futures, QUIET_SECONDS):
            _follow(client, futures, meter)
        return client.gather(packed)
    finally:
        # This cancels what is left after Ctrl-C, except tasks that others wait for too.
        for future in futures:
            future.release()


def _settled(futures: list, seconds: float) -> bool:
    """Wait a while, and say whether all futures have finished or one has failed."""
    from distributed import wait

    try:
        wait(futures, timeout=seconds)
    except TimeoutError:
        return any(future.status in ("error", "cancelled") for future in futures)
    return True


def _follow(client: Any, futures: list, meter: Any) -> None:
    """Show the scheduler's count of finished tasks until the futures settle."""
    latest = [0, 0]

    def report(finished: int, total: int) -> None:
        latest[:] = finished, total

    watch_cluster_tasks(client, futures, _POLL_SECONDS, report)
    while not _settled(futures, _POLL_SECONDS):
        finished, total = latest
        meter.total = total or None
        meter.update(finished - meter.n)
    meter.total = meter.total or 1
    if all(future.status == "finished" for future in futures):
        meter.update(meter.total - meter.n)

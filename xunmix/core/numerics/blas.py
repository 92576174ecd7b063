"""One BLAS thread while a fit runs: its matrices are small, and threads would fight dask's."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock, _limits, _holders = threading.Lock(), ExitStack(), set[object]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the process's, so only the last of overlapping holders lifts it."""
    holder = object()
    with _lock:
        if not _holders:
            _limits.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders.add(holder)
    try:
        yield
    finally:
        with _lock:
            _holders.remove(holder)
            if not _holders:
                _limits.close()

"""Results in zarr stores, which are whole or do not open at all.

``write`` holds the steps of a write, and ``append`` and ``joining`` those of adding dates.
``output`` checks the path, ``encode`` turns the result into zarr files, ``fill`` and ``tasks``
compute the lazy chunks, and ``draft`` keeps all of it beside the path until it is whole. ``read``
opens a store through ``checked``, which holds each chunk to the ``manifest``. ``folders`` gives a
disk, a URL and a zarr store object one interface.
"""

from xunmix.errors import StorageError
from xunmix.io.store.output import check_output
from xunmix.io.store.read import open_result
from xunmix.io.store.verify import verify_store
from xunmix.io.store.write import write_result

__all__ = ["StorageError", "check_output", "open_result", "verify_store", "write_result"]

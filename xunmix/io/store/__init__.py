"""Results in zarr stores, which are whole or do not open at all.

``write`` holds the steps of a write. ``output`` checks the path, ``encode`` turns the result into
zarr files, ``tasks`` computes the lazy chunks, and ``draft`` keeps all of it beside the path until
it is whole. ``folders`` gives a disk and an object store one interface.
"""

from xunmix.errors import StorageError
from xunmix.io.store.output import check_output
from xunmix.io.store.read import open_result
from xunmix.io.store.write import write_result

__all__ = ["StorageError", "check_output", "open_result", "write_result"]

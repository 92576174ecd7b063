"""Results in zarr stores, which are whole or do not open at all."""

from xunmix.io.store.folders import StorageError
from xunmix.io.store.output import check_output
from xunmix.io.store.read import open_result
from xunmix.io.store.write import write_result

__all__ = ["StorageError", "check_output", "open_result", "write_result"]

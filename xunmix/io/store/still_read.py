"""Whether a lazy result still reads from the store that it is about to replace."""

from pathlib import Path
from typing import Any

import xarray as xr

from xunmix.errors import OutputExistsError
from xunmix.io.store.folders import Folder, LocalFolder, ObjectFolder, RemoteFolder
from xunmix.tiles.dask_internals import is_loaded, zarr_stores


def require_unread(result: xr.Dataset, target: Folder) -> None:
    """Refuse to replace a store that the result reads from, or may read from."""
    if isinstance(target, ObjectFolder):
        return  # all is computed before the store is touched
    if all(map(is_loaded, result.variables.values())):
        return
    stores = zarr_stores(result)
    if stores is None and not target.is_free():
        raise OutputExistsError(
            f"With these versions of xarray and dask, xunmix cannot tell whether this result "
            f"still reads from {target}, so it will not replace it. Write to another path."
        )
    if any(_lies_in(store, target) for store in stores or ()):
        raise OutputExistsError(
            f"This result still reads from {target}, which it cannot replace. "
            "Write to another path, or call .load() on the result first."
        )


def _lies_in(store: Any, target: LocalFolder | RemoteFolder) -> bool:
    place = getattr(store, "root", None) or getattr(store, "path", None)
    if place is None:
        return False
    if isinstance(target, LocalFolder):
        return Path(place).resolve().is_relative_to(target.path)
    return f"{str(place).strip('/')}/".startswith(f"{target.connect()[1].strip('/')}/")

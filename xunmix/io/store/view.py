"""The zarr store through which a result is read."""

from typing import Any

from zarr.storage import WrapperStore

from xunmix.io.store.chunks import require_whole_frame
from xunmix.io.store.folders import Folder, is_forbidden
from xunmix.io.store.metadata import is_metadata


class View(WrapperStore):
    """A folder as it was after its last finished write, for reading only."""

    def __init__(self, folder: Folder, old_files: dict[str, bytes | None]) -> None:
        super().__init__(folder.zarr_store())
        self.old_files = old_files
        self.blosc_arrays: set[str] = set()

    @property
    def read_only(self) -> bool:
        return True

    @property
    def supports_consolidated_metadata(self) -> bool:
        return self._store.supports_consolidated_metadata

    @property
    def root(self) -> Any:
        """Where the files are, under the name that zarr's local store gives it."""
        return getattr(self._store, "root", None) or getattr(self._store, "path", None)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if key in self.old_files:
            old = self.old_files[key]
            return None if old is None else prototype.buffer.from_bytes(old)
        try:
            content = await self._store.get(key, prototype, byte_range)
        except Exception as error:
            if is_forbidden(error):
                return None
            raise
        is_blosc = key.partition("/")[0] in self.blosc_arrays and not is_metadata(key)
        if is_blosc and content is not None and byte_range is None:
            require_whole_frame(content.as_numpy_array())
        return content

    def close(self) -> None:
        """A store object is left for its owner to close."""

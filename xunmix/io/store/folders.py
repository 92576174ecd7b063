"""A folder of files, on a disk, at a URL or in a zarr store object. Files are written whole."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from xunmix.errors import MissingExtraError, StorageError, UnmixError
from xunmix.files import atomic_write, flush

if TYPE_CHECKING:
    from zarr.abc.store import Store

Location: TypeAlias = "str | os.PathLike[str] | Store"

_PARALLEL_REQUESTS = 16


@dataclass(frozen=True)
class LocalFolder:
    """A folder on a disk. A key is the path of a file below it, with forward slashes."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=self.path / name)

    def beside(self, suffix: str) -> Self:
        return replace(self, path=self.path.parent / (self.path.name + suffix))

    def is_free(self) -> bool:
        """Whether the path is absent or an empty folder."""
        return not self.path.exists() or (self.path.is_dir() and not self.entries())

    def entries(self) -> list[str]:
        with _reported("list", self):
            return [entry.name for entry in self.path.iterdir()]

    def files(self) -> set[str]:
        """The keys of all files below, except the empty ones that a power cut can leave."""
        keys = set()
        for folder, _, names in os.walk(self.path):
            prefix = Path(folder).relative_to(self.path).parts
            for name in names:
                with suppress(FileNotFoundError):  # a running task may rename it meanwhile
                    if Path(folder, name).stat().st_size:
                        keys.add("/".join([*prefix, name]))
        return keys

    def read(self, key: str) -> bytes | None:
        with _reported("read", self), suppress(FileNotFoundError, NotADirectoryError):
            return (self.path / key).read_bytes()
        return None

    def prepare(self, keys: Iterable[str]) -> None:
        """Make the folders for these files. Workers make none, so one on another disk fails."""
        with _reported("write to", self):
            for folder in {key.rpartition("/")[0] for key in keys}:
                (self.path / folder).mkdir(parents=True, exist_ok=True)

    def write(self, key: str, content: bytes) -> None:
        # The draft lies at the top, so that one left by a kill is never published with a store.
        with _reported("write to", self), atomic_write(self.path / key, drafts=self.path) as draft:
            draft.write_bytes(content)

    def write_all(self, files: Mapping[str, bytes]) -> None:
        self.prepare(files)
        for key, content in files.items():
            self.write(key, content)

    def remove(self, keys: Iterable[str]) -> None:
        with _reported("delete from", self):
            for key in keys:
                (self.path / key).unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def take_from(self, source: Self, keys: Collection[str]) -> None:
        """Move files here from a draft, each in one step."""
        self.prepare(keys)
        with _reported("write to", self):
            in_parallel(flush, [source.path / key for key in keys])
            for key in keys:
                (source.path / key).replace(self.path / key)

    def zarr_store(self) -> "Store":
        from zarr.storage import LocalStore

        return LocalStore(self.path, read_only=True)


@dataclass(frozen=True)
class RemoteFolder:
    """A folder at a URL. No fsspec call here expands wildcards, since names may hold brackets."""

    url: str
    options: dict = field(repr=False)
    # A bucket that may not be listed answers a request for an absent file with a refusal.
    refused_is_absent: bool = False

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}")

    def beside(self, suffix: str) -> Self:
        return replace(self, url=self.url + suffix)

    def connect(self) -> tuple[Any, str]:
        """The file system, which fsspec keeps between calls, and this folder's path in it."""
        import fsspec

        try:
            return fsspec.url_to_fs(self.url, **self.options)
        except ImportError as error:
            raise MissingExtraError(f"Cannot reach {self}: {error}.") from error
        except (ValueError, TypeError) as error:
            raise UnmixError(
                f"Cannot reach {self}: {error}. Check the address and storage_options."
            ) from error

    def is_free(self) -> bool:
        with self._session("list") as (system, root):
            system.invalidate_cache()
            return not system.isfile(root) and not self.files()

    def entries(self) -> list[str]:
        return sorted({key.partition("/")[0] for key in self.files()})

    def files(self) -> set[str]:
        with self._session("list") as (system, root):
            system.invalidate_cache()
            found = (path for path in system.find(root) if path.startswith(f"{root}/"))
            return {path.removeprefix(f"{root}/") for path in found if not path.endswith("/")}

    def read(self, key: str) -> bytes | None:
        with self._session("read") as (system, root), suppress(FileNotFoundError):
            try:
                return system.cat_file(f"{root}/{key}")
            except Exception as error:
                if not (self.refused_is_absent and is_forbidden(error)):
                    raise
        return None

    def prepare(self, keys: Iterable[str]) -> None:
        """Object stores have no folders to make."""

    def write(self, key: str, content: bytes) -> None:
        with self._session("write to") as (system, root):
            system.pipe_file(f"{root}/{key}", content)

    def write_all(self, files: Mapping[str, bytes]) -> None:
        in_parallel(lambda key: self.write(key, files[key]), files)

    def take_from(self, source: Self, keys: Collection[str]) -> None:
        """Copy files here from a draft, on the server."""
        origin = source.connect()[1]
        with self._session("write to") as (system, root):
            in_parallel(lambda key: system.cp_file(f"{origin}/{key}", f"{root}/{key}"), keys)

    def remove(self, keys: Iterable[str]) -> None:
        def remove_one(key: str) -> None:
            with self._session("delete from") as (system, root), suppress(FileNotFoundError):
                system.rm_file(f"{root}/{key}")

        in_parallel(remove_one, keys)

    def clear(self) -> None:
        self.remove(self.files())

    def zarr_store(self) -> "Store":
        from zarr.storage import FsspecStore

        return FsspecStore.from_url(self.url, self.options or None, read_only=True)

    @contextmanager
    def _session(self, action: str) -> Iterator[tuple[Any, str]]:
        connection = self.connect()
        # Each service has errors of its own, such as for missing credentials.
        with _reported(action, self, Exception):
            yield connection


@dataclass(frozen=True)
class ObjectFolder:
    """A zarr store object. It has no place beside it, so its draft goes to a temporary folder."""

    store: Any
    scratch: Path

    def __str__(self) -> str:
        return f"the {type(self.store).__name__}"

    @property
    def is_icechunk(self) -> bool:
        return type(self.store).__module__.partition(".")[0] == "icechunk"

    @property
    def can_replace(self) -> bool:
        """Whether a kill between deleting one result and writing the next loses nothing."""
        from zarr.storage import MemoryStore

        return self.is_icechunk or isinstance(self.store, MemoryStore)

    def beside(self, suffix: str) -> LocalFolder:
        return LocalFolder(self.scratch).beside(suffix)

    def is_free(self) -> bool:
        return not self.entries()

    def entries(self) -> list[str]:
        async def listed() -> list[str]:
            return [name async for name in self.store.list_dir("")]

        return self._wait("list", listed())

    def read(self, key: str) -> bytes | None:
        from zarr.buffer import default_buffer_prototype

        content = self._wait("read", self.store.get(key, default_buffer_prototype()))
        return None if content is None else content.to_bytes()

    def take_from(self, source: LocalFolder, keys: Collection[str]) -> None:
        from zarr.buffer.cpu import Buffer

        def copy(key: str) -> None:
            content = Buffer.from_bytes((source.path / key).read_bytes())
            self._wait("write to", self.store.set(key, content))

        in_parallel(copy, keys)

    def clear(self) -> None:
        self._wait("delete from", self.store.clear())

    def zarr_store(self) -> "Store":
        return self.store

    def _wait(self, action: str, request: Any) -> Any:
        """A store may be bound to zarr's event loop, so its requests run there."""
        from zarr.core.sync import sync

        with _reported(action, self, Exception):
            sync(self.store._ensure_open())  # as zarr does before it uses a store
            return sync(request)


DraftFolder = LocalFolder | RemoteFolder
Folder = DraftFolder | ObjectFolder


def locate(path: Location, storage_options: Mapping | None = None) -> Folder:
    """The folder that a path, a URL or a zarr store object names."""
    if not isinstance(path, str | os.PathLike) or not path:
        return _locate_object(path, storage_options)
    text = os.fspath(path)
    text = text.removeprefix("file://").removeprefix("local://")
    if "://" in text:
        return RemoteFolder(text.rstrip("/"), dict(storage_options or {}))
    if storage_options:
        raise UnmixError(f"storage_options are for a URL, and {text} is a local path. Drop them.")
    # Resolved, so that workers agree on it, and a link to a store stays a link.
    return LocalFolder(Path(text).expanduser().resolve())


def _locate_object(store: Any, storage_options: Mapping | None) -> Folder:
    import dask
    from zarr.abc.store import Store
    from zarr.storage import FsspecStore, LocalStore

    if not isinstance(store, Store):
        raise UnmixError(
            "A store needs a path, a URL or a zarr store object, such as 'scene.zarr', "
            f"'s3://bucket/scene.zarr' or an icechunk session's .store, not {store!r}."
        )
    if storage_options:
        raise UnmixError("storage_options are for a URL, and not for a store object. Drop them.")
    # These two have a place beside them, and so get all that a path or a URL does.
    if type(store) is LocalStore and not store.read_only:
        return locate(store.root)
    if type(store) is FsspecStore and not store.read_only:
        system = getattr(store.fs, "sync_fs", store.fs)
        options = {key: v for key, v in system.storage_options.items() if key != "asynchronous"}
        url = system.unstrip_protocol(store.path)
        return locate(url, None if url.startswith("file://") else options)
    parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    return ObjectFolder(store, Path(parent, uuid.uuid4().hex).resolve())


def is_forbidden(error: Exception) -> bool:
    """Whether a server refused a request, as s3fs or as fsspec's HTTP client reports it."""
    return isinstance(error, PermissionError) or getattr(error, "status", None) == 403


def in_parallel(
    action: Callable[[Any], object], items: Iterable, threads: int = _PARALLEL_REQUESTS
) -> None:
    """Run requests side by side, and drop the rest at the first error."""
    pool = ThreadPoolExecutor(threads)
    try:
        list(pool.map(action, items))
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _reported(action: str, folder: Folder, kind: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except UnmixError:
        raise
    except kind as error:
        raise StorageError(
            f"Cannot {action} {folder}: {error}. {_advice(folder, error)}"
        ) from error


def _advice(folder: Folder, error: Exception) -> str:
    if isinstance(folder, RemoteFolder):
        return "Check the address, the credentials and storage_options."
    if isinstance(folder, ObjectFolder):
        return "Check that the store is open, and can hold this zarr format."
    if isinstance(error, FileNotFoundError):
        return "Every worker must see this folder, and nothing else may write to it."
    return "Check the path, the free space and the permissions."

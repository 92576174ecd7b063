"""A folder of files, on a disk or in an object store. Every write of a file is all or nothing."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from xunmix.errors import MissingExtraError, StorageError, UnmixError
from xunmix.files import atomic_write

Location = str | os.PathLike[str]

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

    def open_arguments(self) -> tuple[Any, dict]:
        """What ``xr.open_zarr`` needs."""
        return self.path, {}


@dataclass(frozen=True)
class RemoteFolder:
    """A folder at a URL. No fsspec call here expands wildcards, since names may hold brackets."""

    url: str
    options: dict = field(repr=False)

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
            return system.cat_file(f"{root}/{key}")
        return None

    def prepare(self, keys: Iterable[str]) -> None:
        """Object stores have no folders to make."""

    def write(self, key: str, content: bytes) -> None:
        with self._session("write to") as (system, root):
            system.pipe_file(f"{root}/{key}", content)

    def write_all(self, files: Mapping[str, bytes]) -> None:
        in_parallel(lambda key: self.write(key, files[key]), files)

    def copy_from(self, source: Self, keys: Iterable[str]) -> None:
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

    def open_arguments(self) -> tuple[Any, dict]:
        return self.url, {"storage_options": self.options or None}

    @contextmanager
    def _session(self, action: str) -> Iterator[tuple[Any, str]]:
        connection = self.connect()
        # Each service has errors of its own, such as for missing credentials.
        with _reported(action, self, Exception):
            yield connection


Folder = LocalFolder | RemoteFolder


def locate(path: Location, storage_options: Mapping | None = None) -> Folder:
    """The folder that a path or a URL names."""
    text = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not text:
        raise UnmixError(
            f"A store needs a path or a URL, such as 'scene.zarr' or 's3://bucket/scene.zarr', "
            f"not {path!r}."
        )
    text = text.removeprefix("file://").removeprefix("local://")
    if "://" in text:
        return RemoteFolder(text.rstrip("/"), dict(storage_options or {}))
    if storage_options:
        raise UnmixError(f"storage_options are for a URL, and {text} is a local path. Drop them.")
    # Resolved, so that workers agree on it, and a link to a store stays a link.
    return LocalFolder(Path(text).expanduser().resolve())


def in_parallel(action: Callable[[Any], object], items: Iterable) -> None:
    """Run requests that mostly wait side by side, and drop the rest at the first error."""
    pool = ThreadPoolExecutor(_PARALLEL_REQUESTS)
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
    if isinstance(error, FileNotFoundError):
        return "Every worker must see this folder, and nothing else may write to it."
    return "Check the path, the free space and the permissions."

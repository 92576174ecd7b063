"""A write in progress: a folder beside the output, which takes its place once it is whole.

::

    scene.zarr.xunmix-partial/
        plan.json       what is being written; without it, the rest is ignored and deleted
        <run>/store/    the new store, whose root files come last
        <run>/sums/     each finished tile's partial sums of the lazy totals
        <run>/inputs/   a record of each chunk that was read from the source
        <run>/moving    present once files are being moved into place one by one
"""

import ctypes
import json
import os
import sys
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from xunmix.errors import StorageError
from xunmix.files import flush
from xunmix.io.store.folders import (
    DraftFolder,
    Folder,
    LocalFolder,
    ObjectFolder,
    RemoteFolder,
    in_parallel,
)
from xunmix.io.store.metadata import ROOT_FILES, is_metadata, read_json, read_root, stored_digest

SUFFIX = ".xunmix-partial"
STORE = "store"

_PLAN = "plan.json"
_MOVING = "moving"
_CURRENT_FOLDER = -100  # AT_FDCWD
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS


@dataclass(frozen=True)
class Plan:
    """Which result a write stores, and whether it may replace another."""

    digest: str  # of the whole result
    parts: dict[str, str]  # a digest of each variable and attribute, to name what changed
    overwrite: bool
    run: str  # a new folder for each write, which leftover tasks of an earlier one cannot reach


@dataclass(frozen=True)
class Draft:
    """The unfinished or unpublished store for the output path ``target``."""

    target: Folder
    plan: Plan

    @classmethod
    def find(cls, target: Folder) -> Self | None:
        """The interrupted write to ``target``, if there is one."""
        fields = read_json(target.beside(SUFFIX), _PLAN) or {}
        if set(fields) != set(Plan.__annotations__) or not str(fields["run"]).isalnum():
            return None
        return cls(target, Plan(**fields))

    @classmethod
    def start(cls, target: Folder, digest: str, parts: dict[str, str], overwrite: bool) -> Self:
        draft = cls(target, Plan(digest, parts, overwrite, uuid.uuid4().hex))
        discard_draft(target)
        target.beside(SUFFIX).write_all({_PLAN: json.dumps(asdict(draft.plan)).encode()})
        return draft

    @property
    def folder(self) -> DraftFolder:
        return self.target.beside(SUFFIX) / self.plan.run

    @property
    def store(self) -> DraftFolder:
        return self.folder / STORE

    def is_current(self) -> bool:
        """Whether no other write has taken over."""
        return Draft.find(self.target) == self

    def is_whole(self) -> bool:
        return stored_digest(self.store) == self.plan.digest

    def is_published(self) -> bool:
        """Whether the new store went into place, and only the clean-up was interrupted."""
        if read_root(self.store) is not None and not self.is_whole():
            return True  # after an exchange, the draft holds the store that was replaced
        moved = self.store.is_free() or self.folder.read(_MOVING) is not None
        return moved and stored_digest(self.target) == self.plan.digest

    def is_moving(self) -> bool:
        """Whether the old store is already partly gone, so that the draft is the only whole one."""
        if isinstance(self.target, LocalFolder):
            return self.is_whole() and self.target.is_free()
        return self.is_whole() and self.folder.read(_MOVING) is not None

    def seal(self, manifest: dict[str, bytes], files: dict[str, bytes]) -> None:
        """Write the manifest's files and then the root files, which make the draft a store."""
        self.folder.write_all({f"{STORE}/{key}": content for key, content in manifest.items()})
        for name in ROOT_FILES:
            if name in files:
                self.folder.write(f"{STORE}/{name}", files[name])

    def mark_moving(self, record: dict) -> None:
        self.folder.write(_MOVING, json.dumps(record).encode())

    def publish(self) -> None:
        """Put the whole draft in the target's place."""
        if isinstance(self.target, LocalFolder):
            self._rename(self.target)
        elif isinstance(self.target, ObjectFolder):
            self._hand_over(self.target)
        else:
            self._copy(self.target)
        discard_draft(self.target)

    def _rename(self, target: LocalFolder) -> None:
        run = target.beside(SUFFIX).path / self.plan.run
        try:
            _swap_in(run / STORE, target.path, run / f"replaced-{uuid.uuid4().hex}")
        except OSError as error:
            raise StorageError(
                f"The result is whole in {self.store}, but cannot be moved to {target}: {error}. "
                "Close whatever uses that path, and write again with resume=True."
            ) from error

    def _hand_over(self, target: ObjectFolder) -> None:
        """Icechunk takes no chunk before its array's metadata. The root files come last."""
        source = target.beside(SUFFIX) / self.plan.run / STORE
        files = source.files()
        inner = files - set(ROOT_FILES)
        if not target.is_free():
            target.clear()
        target.take_from(source, sorted(filter(is_metadata, inner)))
        target.take_from(source, [key for key in inner if not is_metadata(key)])
        for name in ROOT_FILES:
            target.take_from(source, {name} & files)

    def _copy(self, target: RemoteFolder) -> None:
        """Copy the draft into place, since object stores cannot rename.

        The old root files are deleted first and the new ones copied last, so that a mix of the two
        stores never opens.
        """
        source = target.beside(SUFFIX) / self.plan.run / STORE
        record = read_json(self.folder, _MOVING) or {"replaces": sorted(target.files())}
        self.mark_moving(record)
        old, new = set(record["replaces"]), source.files()
        for name in reversed(ROOT_FILES):
            target.remove({name} & (old | new))
        target.remove(old - new)
        target.take_from(source, new - set(ROOT_FILES))
        for name in ROOT_FILES:
            target.take_from(source, {name} & new)


def discard_draft(target: Folder) -> None:
    """Delete the plan first, so that a half-deleted draft is never resumed."""
    home = target.beside(SUFFIX)
    home.remove([_PLAN])
    home.clear()


def _swap_in(new: Path, place: Path, aside: Path) -> None:
    """Move ``new`` to ``place``. What was there ends up at ``new`` or at ``aside``."""
    if not place.exists():
        new.rename(place)
        return
    in_parallel(flush, [file for file in new.rglob("*") if file.is_file()])
    if _exchange(new, place):
        return
    place.rename(aside)
    try:
        new.rename(place)
    except BaseException:
        aside.rename(place)
        raise


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system and the file system can."""
    if sys.platform == "win32":
        return False
    libc, one, other = ctypes.CDLL(None), os.fsencode(first), os.fsencode(second)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_CURRENT_FOLDER, one, _CURRENT_FOLDER, other, _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(one, other, _EXCHANGE) == 0

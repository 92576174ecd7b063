"""A write in progress: a folder beside the output, which takes its place once it is whole.

::

    scene.zarr.xunmix-partial/
        plan.json       what is being written; without it the rest is litter
        <run>/store/    the new store, whose root files come last
        <run>/sums/     each finished tile's share of the counts
        <run>/moving    on an object store, once the new store is being copied into place
"""

import json
import uuid
from dataclasses import asdict, dataclass
from typing import Self

from xunmix.io.store.folders import Folder, LocalFolder, RemoteFolder, StorageError
from xunmix.io.store.metadata import ROOT_FILES, read_json, read_root, stored_digest
from xunmix.io.store.swap import swap_in

SUFFIX = ".xunmix-partial"
STORE = "store"

_PLAN = "plan.json"
_MOVING = "moving"


@dataclass(frozen=True)
class Plan:
    """What a write is of, and what it may do."""

    digest: str
    parts: dict[str, str]
    overwrite: bool
    run: str  # a folder of its own, out of reach of tasks that outlive an earlier write


@dataclass(frozen=True)
class Draft:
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
    def folder(self) -> Folder:
        return self.target.beside(SUFFIX) / self.plan.run

    @property
    def store(self) -> Folder:
        return self.folder / STORE

    def is_whole(self) -> bool:
        return stored_digest(self.store) == self.plan.digest

    def is_spent(self) -> bool:
        """Whether the new store went into place, and only the tidying up was cut short."""
        if read_root(self.store) is not None and not self.is_whole():
            return True  # after an exchange, the draft holds the store that was replaced
        moved = self.store.is_free() or self.folder.read(_MOVING) is not None
        return moved and stored_digest(self.target) == self.plan.digest

    def is_moving(self) -> bool:
        """Whether the old store has begun to make way, so that the draft is the only whole one."""
        if isinstance(self.target, LocalFolder):
            return self.is_whole() and self.target.is_free()
        return self.is_whole() and self.folder.read(_MOVING) is not None

    def seal(self, files: dict[str, bytes]) -> None:
        """Write the root files, which make the draft a store."""
        for name in ROOT_FILES:
            if name in files:
                self.folder.write(f"{STORE}/{name}", files[name])

    def publish(self) -> None:
        """Put the whole draft in the target's place."""
        if isinstance(self.target, LocalFolder):
            self._rename(self.target)
        else:
            self._copy(self.target)
        discard_draft(self.target)

    def _rename(self, target: LocalFolder) -> None:
        run = target.beside(SUFFIX).path / self.plan.run
        try:
            swap_in(run / STORE, target.path, run / f"replaced-{uuid.uuid4().hex}")
        except OSError as error:
            raise StorageError(
                f"The result is whole in {self.store}, but cannot be moved to {target}: {error}. "
                "Close whatever uses that path, and write again with resume=True."
            ) from error

    def _copy(self, target: RemoteFolder) -> None:
        """Object stores cannot rename, so the root files go first and come back last."""
        source = target.beside(SUFFIX) / self.plan.run / STORE
        record = read_json(self.folder, _MOVING) or {"replaces": sorted(target.files())}
        self.folder.write(_MOVING, json.dumps(record).encode())
        old, new = set(record["replaces"]), source.files()
        for name in reversed(ROOT_FILES):
            target.remove({name} & (old | new))
        target.remove(old - new)
        target.copy_from(source, new - set(ROOT_FILES))
        for name in ROOT_FILES:
            target.copy_from(source, {name} & new)


def discard_draft(target: Folder) -> None:
    """Delete the plan first, so that a half-deleted draft is never resumed."""
    home = target.beside(SUFFIX)
    home.remove([_PLAN])
    home.clear()

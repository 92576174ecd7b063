"""Whether an output path may be written to."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from xunmix.errors import OutputExistsError, UnmixError
from xunmix.io.store.draft import SUFFIX, Draft
from xunmix.io.store.folders import Folder, LocalFolder, Location, ObjectFolder, locate
from xunmix.io.store.manifest import MANIFEST_GROUP
from xunmix.io.store.metadata import (
    ROOT_FILES,
    Root,
    consolidated_nodes,
    read_root,
    require_known_format,
)
from xunmix.schema import VARIABLES

# What file browsers and GDAL leave in folders that they visit.
_HARMLESS_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", "pam.aux.xml")


def check_output(
    path: Location,
    overwrite: bool = False,
    resume: bool = False,
    storage_options: Mapping | None = None,
) -> None:
    """Raise now what ``to_zarr`` would raise about this path, before a long fit.

    Nothing is written. Whether a resumed write has the same fit can only be told later.

    Parameters
    ----------
    path, overwrite, resume, storage_options
        As for ``result.unmix.to_zarr``.
    """
    inspect_output(locate(path, storage_options), overwrite, resume)


def inspect_output(
    target: Folder, overwrite: bool, resume: bool, names: Collection = ()
) -> Draft | None:
    """Refuse a path that is taken, and return the interrupted write to it, if any."""
    require_usable(target)
    draft = Draft.find(target)
    if draft is not None and draft.is_published():
        draft = None
    if draft is not None and not (overwrite or resume):
        raise OutputExistsError(
            f"A write to {target} was interrupted or is still running. Pass resume=True to "
            f"finish it, or overwrite=True to start again; its tiles are in {target}{SUFFIX}."
        )
    if draft is None or not draft.is_moving():
        require_replaceable(target, overwrite or resume, names)
    return draft


def require_replaceable(target: Folder, allowed: bool, names: Collection) -> None:
    """Refuse unless the folder is free, or holds a result that may go and nothing else.

    ``names`` are the variables of the new result.
    """
    if target.is_free():
        return
    root = read_root(target)
    if root is None or not root.is_result:
        raise OutputExistsError(
            f"{target} exists and is not a xunmix result, so it is never replaced. "
            "Choose another path, or remove it yourself."
        )
    if not allowed:
        raise OutputExistsError(
            f"{target} already holds a result. Pass overwrite=True to replace it, "
            "or choose another path."
        )
    require_known_format(root.attrs, target)
    if isinstance(target, ObjectFolder) and not target.can_replace:
        raise OutputExistsError(
            f"A failed write to {target} would lose the result that it holds. Give its path or "
            "URL instead of the store object, or choose an empty store."
        )
    known = {*ROOT_FILES, *_HARMLESS_FILES, MANIFEST_GROUP, *_own_arrays(target, root, names)}
    others = set(target.entries()) - known
    if others:
        raise OutputExistsError(
            f"{target} holds {', '.join(sorted(others)[:5])} beside its result, which replacing "
            "it would delete. Move that out, or choose another path."
        )


def _own_arrays(target: Folder, root: Root, names: Collection) -> set[str]:
    """The arrays that were written as part of the result, and not added later."""
    if root.manifest is not None:
        return set(root.manifest.shapes)
    nodes = consolidated_nodes(target, root)
    own = {*VARIABLES, *names}
    for attrs in (root.attrs, *nodes.values()):
        labels = f"{attrs.get('coordinates', '')} {attrs.get('grid_mapping', '')}"
        own.update(attrs.get("_ARRAY_DIMENSIONS", ()), labels.split())
    return own & set(nodes)


def require_usable(target: Folder) -> None:
    """Refuse a place in which no store can be written."""
    if isinstance(target, ObjectFolder):
        if target.store.read_only:
            raise UnmixError(f"{target} is read-only. Open the store, or a session, for writing.")
        return
    if not isinstance(target, LocalFolder):
        if "/" not in target.connect()[1]:
            raise UnmixError(f"{target} is a whole bucket. Name a store in it: {target}/out.zarr.")
        return
    if Path.cwd().is_relative_to(target.path) or os.path.ismount(target.path):
        raise OutputExistsError(
            f"{target} is a mount point or holds the working directory, so a store cannot take "
            f"its place. Name a new folder, such as {target / 'out.zarr'}."
        )
    parent = next(folder for folder in target.path.parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise UnmixError(f"Cannot write {target}: {parent} is no writable folder. Choose another.")

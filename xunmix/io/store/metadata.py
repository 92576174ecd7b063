"""The files at the top of a zarr store, without which nothing opens it."""

import json
from typing import Literal, NamedTuple

from xunmix.errors import UnmixError
from xunmix.io.store.folders import Folder
from xunmix.schema import FORMAT_ATTRIBUTE, FORMAT_VERSION

DIGEST_ATTRIBUTE = "xunmix_store_digest"
# In the order of writing: each format's last file is the one that makes a group.
ROOT_FILES = (".zattrs", ".zmetadata", ".zgroup", "zarr.json")


class Root(NamedTuple):
    attrs: dict
    zarr_format: Literal[2, 3]

    @property
    def is_result(self) -> bool:
        return FORMAT_ATTRIBUTE in self.attrs


def read_root(folder: Folder) -> Root | None:
    """The attributes of the zarr group in a folder; None if there is no group."""
    if (group := read_json(folder, "zarr.json")) is not None:
        return Root(group.get("attributes", {}), 3)
    if read_json(folder, ".zgroup") is not None:
        return Root(read_json(folder, ".zattrs") or {}, 2)
    return None


def stored_digest(folder: Folder) -> str | None:
    """What identifies the write that made a whole store."""
    root = read_root(folder)
    return None if root is None else root.attrs.get(DIGEST_ATTRIBUTE)


def is_array(folder: Folder) -> bool:
    node = read_json(folder, "zarr.json") or {}
    return node.get("node_type") == "array" or folder.read(".zarray") is not None


def require_known_format(attrs: dict, what: object) -> None:
    """Refuse a result that a later xunmix made, whose meaning this one cannot know."""
    version = attrs.get(FORMAT_ATTRIBUTE, FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise UnmixError(
            f"{what} has result format {version!r}, and this xunmix knows formats up to "
            f"{FORMAT_VERSION}. Upgrade xunmix to use a newer result."
        )


def read_json(folder: Folder, key: str) -> dict | None:
    """A JSON object from a file; None if the file is absent or holds anything else."""
    content = folder.read(key)
    try:
        parsed = json.loads(content or b"")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None

"""The files at the top of a zarr store, without which nothing opens it."""

import json
from typing import Literal, NamedTuple

from xunmix.errors import UnmixError
from xunmix.io.store.folders import Folder
from xunmix.io.store.manifest import Manifest, manifest_key
from xunmix.schema import FORMAT_ATTRIBUTE, FORMAT_VERSION

DIGEST_ATTRIBUTE = "xunmix_store_digest"
# In the order of writing: each format's last file is the one that makes a group.
ROOT_FILES = (".zattrs", ".zmetadata", ".zgroup", "zarr.json")


class Root(NamedTuple):
    attrs: dict
    zarr_format: Literal[2, 3]
    manifest: Manifest | None

    @property
    def is_result(self) -> bool:
        return FORMAT_ATTRIBUTE in self.attrs

    @property
    def digest(self) -> str | None:
        """What identifies the latest write."""
        return self.manifest.digest if self.manifest else self.attrs.get(DIGEST_ATTRIBUTE)

    @property
    def old_files(self) -> dict[str, bytes | None]:
        return self.manifest.old_files() if self.manifest else {}


def read_root(folder: Folder) -> Root | None:
    """The attributes and the manifest of the zarr group in a folder; None if there is no group."""
    version: Literal[2, 3]
    if (group := read_json(folder, "zarr.json")) is not None:
        attrs, version = group.get("attributes", {}), 3
    elif read_json(folder, ".zgroup") is not None:
        attrs, version = read_json(folder, ".zattrs") or {}, 2
    else:
        return None
    manifest = Manifest.parse(read_json(folder, manifest_key(version)), version)
    if manifest is not None:  # xarray drops the root's attributes when it adds a variable
        attrs = manifest.attrs | ({} if manifest.undo else attrs)
    return Root(attrs, version, manifest)


def stored_digest(folder: Folder) -> str | None:
    """What identifies the write that made a whole store."""
    root = read_root(folder)
    return None if root is None else root.digest


def attrs_key(zarr_format: int) -> str:
    return ".zattrs" if zarr_format == 2 else "zarr.json"


def is_metadata(key: str) -> bool:
    return key.rpartition("/")[2] in (*ROOT_FILES, ".zarray")


def consolidated_nodes(folder: Folder, root: Root) -> dict[str, dict]:
    """The attributes of each array or group in the consolidated metadata, with its dimensions."""
    if root.zarr_format == 2:
        files = (read_json(folder, ".zmetadata") or {}).get("metadata", {})
        names = {key.partition("/")[0] for key in files if "/" in key}
        return {name: files.get(f"{name}/.zattrs", {}) for name in names}
    listed = (read_json(folder, "zarr.json") or {}).get("consolidated_metadata") or {}
    return {
        name: node.get("attributes", {}) | {"_ARRAY_DIMENSIONS": node.get("dimension_names") or []}
        for name, node in listed.get("metadata", {}).items()
    }


def updated_root_files(
    folder: Folder, zarr_format: int, nodes: dict[str, dict], attrs: dict
) -> dict[str, bytes]:
    """The root files with these attributes, and with these arrays' metadata files consolidated."""
    if zarr_format == 2:
        files = {".zattrs": attrs}
        if (listed := read_json(folder, ".zmetadata")) is not None:
            files[".zmetadata"] = listed | {"metadata": listed["metadata"] | nodes | files}
    else:
        group = (read_json(folder, "zarr.json") or {}) | {"attributes": attrs}
        if listed := group.get("consolidated_metadata"):
            listed["metadata"] |= {key.partition("/")[0]: node for key, node in nodes.items()}
        files = {"zarr.json": group}
    return {key: json.dumps(node, indent=2).encode() for key, node in files.items()}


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

"""The record of what a write put in a store, by which damage and later additions are noticed.

It is the attributes of an empty group, so that any zarr store can hold it, and xarray leaves it
alone when it adds a variable and replaces the attributes of the root.
"""

import base64
import json
from dataclasses import dataclass, field
from typing import Self

MANIFEST_GROUP = "xunmix_manifest"


@dataclass(frozen=True)
class Manifest:
    attrs: dict  # of the result
    shapes: dict[str, list[int]]  # of each array that was written
    checksums: dict[str, str]  # of each chunk's values within that shape, by the chunk's key
    digest: str  # identifies the latest write
    inputs: str = ""  # identifies the values that this write read
    # While an append replaces files, their old contents in base64; None for one that was absent.
    undo: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def parse(cls, node: dict | None, zarr_format: int) -> Self | None:
        """The manifest in the JSON of :func:`manifest_key`; None if it holds none."""
        fields = (node or {}) if zarr_format == 2 else (node or {}).get("attributes", {})
        return cls(**fields) if set(fields) == set(cls.__annotations__) else None

    def files(self, zarr_format: int) -> dict[str, bytes]:
        """The group's files. The one that holds the manifest is the last."""
        if zarr_format == 2:
            nodes = {f"{MANIFEST_GROUP}/.zgroup": {"zarr_format": 2}, manifest_key(2): vars(self)}
        else:
            group = {"zarr_format": 3, "node_type": "group", "attributes": vars(self)}
            nodes = {manifest_key(3): group}
        return {key: json.dumps(node).encode() for key, node in nodes.items()}

    def old_files(self) -> dict[str, bytes | None]:
        """What to read in the place of the files that an unfinished append may have replaced."""
        undo = self.undo.items()
        return {key: None if text is None else base64.b64decode(text) for key, text in undo}


def manifest_key(zarr_format: int) -> str:
    return f"{MANIFEST_GROUP}/{'.zattrs' if zarr_format == 2 else 'zarr.json'}"


def as_undo(files: dict[str, bytes | None]) -> dict[str, str | None]:
    return {k: None if old is None else base64.b64encode(old).decode() for k, old in files.items()}

"""Adding dates to a stored result.

The new chunks are drafted beside the archive, as in any write, and then moved into it, beyond its
old shape. The few small files that have to change are first copied into the manifest, from which
they are read until the last step replaces it. So a kill at any moment leaves the old dates whole.
"""

import json
from collections.abc import Hashable
from dataclasses import replace

import xarray as xr

from xunmix.errors import OutputExistsError, UnmixError
from xunmix.io.checksum import checksum, digest
from xunmix.io.store.checked import is_format_1, open_arrays
from xunmix.io.store.draft import STORE, SUFFIX, Draft, discard_draft
from xunmix.io.store.encode import EncodedResult, encode_result, storable
from xunmix.io.store.fill import fill, kept_if_useful, resumed
from xunmix.io.store.folders import Folder, ObjectFolder, in_parallel
from xunmix.io.store.joining import joined
from xunmix.io.store.manifest import Manifest, as_undo
from xunmix.io.store.metadata import Root, is_metadata, read_root, updated_root_files
from xunmix.io.store.output import require_usable
from xunmix.io.store.read import open_stored, require_result_store
from xunmix.schema import FORMAT_ATTRIBUTE
from xunmix.tiles.apply import thread_count

_ARCHIVE = "the archive"  # among the parts of a plan, it marks an append


def append_result(
    result: xr.Dataset,
    target: Folder,
    dim: Hashable,
    resume: bool,
    zarr_format: int | None,
    progress: bool | None,
) -> None:
    """Add the result's dates to the archive at ``target``."""
    require_usable(target)
    root = read_root(target)
    assert root is not None
    require_result_store(target, root)
    if zarr_format not in (None, root.zarr_format):
        raise UnmixError(f"{target} has zarr format {root.zarr_format}. Leave out zarr_format.")
    earlier = _earlier_append(target)
    old = open_stored(target, root)
    whole, changed = joined(old, storable(result), dim)
    manifest = root.manifest or _first_manifest(target, root)
    if added := sorted(map(str, changed - set(manifest.shapes))):
        raise UnmixError(
            f"{target} holds {', '.join(added)} along {dim!r}, which xunmix did not write and "
            "will not change. Move that out of the archive."
        )
    encoded = _new_files(old, whole, changed, dim, root, manifest)
    draft = resumed(earlier, encoded, progress) if resume and earlier else None
    draft = draft or Draft.start(target, encoded.digest, encoded.parts, overwrite=False)
    with kept_if_useful(draft, encoded):
        new = fill(draft, encoded, progress)
    _commit(draft, root, manifest, new, encoded)
    discard_draft(target)


def _earlier_append(target: Folder) -> Draft | None:
    """An interrupted append, which harmed nothing and so gives way to the next."""
    draft = Draft.find(target)
    if draft is None or draft.is_published():
        return None
    if _ARCHIVE not in draft.plan.parts:
        raise OutputExistsError(
            f"A write that replaces {target} was interrupted or is still running. Finish it with "
            f"resume=True, or delete {target}{SUFFIX}."
        )
    return draft


def _first_manifest(target: Folder, root: Root) -> Manifest:
    """The manifest of a store of format 1, from reading all of it once."""
    _, arrays = open_arrays(target, root)
    if not is_format_1(root) or not all(each.is_blosc for each in arrays.values()):
        raise UnmixError(
            f"{target} was not written by result.unmix.to_zarr, so nothing can be appended. "
            "Open it with xunmix.open_result, and write it to another path first."
        )
    checksums = {}

    def read(chunk: tuple) -> None:
        array, index = chunk
        checksums[array.grid.key(index)] = checksum(array.read(array.grid.window(index)))

    chunks = [(array, index) for array in arrays.values() for index in array.grid.indices()]
    in_parallel(read, chunks, thread_count())
    shapes = {name: list(array.shape) for name, array in arrays.items()}
    return Manifest(root.attrs, shapes, checksums, str(root.digest))


def _new_files(
    old: xr.Dataset,
    whole: xr.Dataset,
    changed: set[Hashable],
    dim: Hashable,
    root: Root,
    manifest: Manifest,
) -> EncodedResult:
    """The joined result, less all that the archive already holds."""
    lazy = {name: each for name, each in old.variables.items() if each.chunks is not None}
    chunks = {str(name): tuple(each.encoding["chunks"]) for name, each in lazy.items()}
    encoded = encode_result(whole, root.zarr_format, chunks)
    kept: set[str] = set()
    for name in changed & set(lazy):
        grid, axis = encoded.grids[str(name)], lazy[name].get_axis_num(dim)
        # A chunk that the old dates fill in part is written again, with their values unchanged.
        full = old.sizes[dim] // grid.chunk_shape[axis]
        kept.update(grid.key(index) for index in grid.indices() if index[axis] < full)

    def of_changed(by_key: dict) -> dict:
        return {key: each for key, each in by_key.items() if key.partition("/")[0] in changed}

    return replace(
        encoded,
        files=of_changed(encoded.files),
        checksums=of_changed(encoded.checksums),
        grids=of_changed(encoded.grids),
        lazy={encoder: each for encoder, each in encoded.lazy.items() if encoder.name in changed},
        attrs=root.attrs | whole.attrs | {FORMAT_ATTRIBUTE: root.attrs[FORMAT_ATTRIBUTE]},
        parts=encoded.parts | {_ARCHIVE: manifest.digest},
        digest=digest(manifest.digest.encode(), encoded.digest.encode()),
        kept=frozenset(kept),
    )


def _commit(draft: Draft, root: Root, old: Manifest, new: Manifest, encoded: EncodedResult) -> None:
    """Move a filled draft into the archive. Each step leaves a store that opens."""
    target, version = draft.target, root.zarr_format
    current = read_root(target)
    if current is None or current.digest != root.digest or not draft.is_current():
        raise OutputExistsError(f"Another write changed {target} meanwhile. Append again.")
    metadata = {key: content for key, content in encoded.files.items() if is_metadata(key)}
    nodes = {key: json.loads(content) for key, content in metadata.items()}
    root_files = updated_root_files(target, version, nodes, new.attrs)
    maps = {encoder.name for encoder in encoded.lazy if encoder.shape}
    drafted = draft.store.files()
    beyond = {key for key in drafted - set(metadata) if key.partition("/")[0] in maps}
    replaced = [*(drafted - beyond), *root_files]
    undo = as_undo({key: target.read(key) for key in replaced if key not in old.undo}) | old.undo
    merged = replace(new, shapes=old.shapes | new.shapes, checksums=old.checksums | new.checksums)
    files = {"undo": replace(old, undo=undo).files(version), "root": root_files}
    files["done"] = merged.files(version)
    draft.folder.write_all({f"{step}/{k}": v for step in files for k, v in files[step].items()})
    draft.mark_moving({})
    # Icechunk refuses a chunk beyond the shape of its array, and shows nothing before a commit.
    shapes_first = isinstance(target, ObjectFolder) and target.is_icechunk
    chunks, shapes = (STORE, drafted - set(metadata)), (STORE, set(metadata))
    steps = [
        *(("undo", {key}) for key in files["undo"]),
        *([shapes, chunks] if shapes_first else [chunks, shapes]),
        *((step, {key}) for step in ("root", "done") for key in files[step]),
    ]
    for step, keys in steps:
        target.take_from(draft.folder / step, keys)  # type: ignore[arg-type]

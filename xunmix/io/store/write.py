"""The steps of writing a result: check, draft, fill, seal and put in place."""

from collections.abc import Mapping
from contextlib import suppress

import xarray as xr

from xunmix.errors import OutputExistsError, UnmixError
from xunmix.io.store.draft import STORE, SUFFIX, Draft, discard_draft
from xunmix.io.store.encode import EncodedResult, encode_result
from xunmix.io.store.folders import Folder, Location, StorageError, locate
from xunmix.io.store.metadata import ROOT_FILES, stored_digest
from xunmix.io.store.output import inspect_output, require_replaceable
from xunmix.io.store.still_read import require_unread
from xunmix.schema import require_result


def write_result(
    result: xr.Dataset | xr.DataArray,
    path: Location,
    overwrite: bool = False,
    resume: bool = False,
    zarr_format: int = 2,
    storage_options: Mapping | None = None,
    progress: bool | None = None,
) -> None:
    """Write a result to zarr; see ``result.unmix.to_zarr``."""
    result = require_result(result)
    if zarr_format not in (2, 3):
        raise UnmixError(f"zarr_format must be 2 or 3, not {zarr_format!r}.")
    target = locate(path, storage_options)
    earlier = inspect_output(target, overwrite, resume)
    require_unread(result, target)
    encoded = encode_result(result, zarr_format)
    if resume and earlier is None and stored_digest(target) == encoded.digest:
        discard_draft(target)
        return
    draft = _resumed(earlier, encoded) if resume and earlier else None
    draft = draft or _started(target, earlier, encoded, overwrite)
    if not draft.is_whole():
        _fill(draft, encoded, progress)
    if not draft.is_moving():  # much may have happened at the path during a long write
        require_replaceable(target, allowed=overwrite or draft.plan.overwrite)
    draft.publish()


def _resumed(draft: Draft, encoded: EncodedResult) -> Draft:
    """The draft of an interrupted write, provided that it is of this very result."""
    old, new = draft.plan.parts, encoded.parts
    changed = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    if changed:
        fit = [name for name in changed if not name.startswith("the input")]
        raise UnmixError(
            f"Cannot resume the write to {draft.target}, which was of another result: "
            f"{', '.join((fit or changed)[:4])} changed. Repeat it with the same input, chunks, "
            "options and seed, or start again with overwrite=True and without resume."
        )
    return draft


def _started(
    target: Folder, earlier: Draft | None, encoded: EncodedResult, overwrite: bool
) -> Draft:
    """A new, empty draft in the place of any earlier one."""
    if earlier is not None and earlier.is_moving():
        earlier.publish()  # it is the only whole result left, and this write may fail too
    if not overwrite and not target.is_free():
        raise OutputExistsError(
            f"{target} holds a finished result of another fit or input, so there is nothing to "
            "resume. Pass overwrite=True to replace it, or choose another path."
        )
    return Draft.start(target, encoded.digest, encoded.parts, overwrite)


def _fill(draft: Draft, encoded: EncodedResult, progress: bool | None) -> None:
    """Write all that the draft lacks, and seal it."""
    from xunmix.io.store.tasks import chunk_pieces

    small = {f"{STORE}/{key}": data for key, data in encoded.files.items() if key not in ROOT_FILES}
    chunks = {piece.file for piece in chunk_pieces(encoded.lazy)}
    try:
        finished = draft.folder.files()
        draft.folder.write_all(small)
        if chunks - finished:
            _write_chunks(draft, encoded, finished, progress)
        _require_all(draft, chunks | set(small))
        draft.seal(encoded.files)
    except BaseException as error:
        with suppress(StorageError):
            _keep_if_useful(draft, chunks, error)
        raise


def _write_chunks(
    draft: Draft, encoded: EncodedResult, finished: set[str], progress: bool | None
) -> None:
    from xunmix.io.store.tasks import writing_graph
    from xunmix.tiles.progress import compute

    work, files = writing_graph(encoded.lazy, draft.folder, finished)
    draft.folder.prepare(files)
    compute(work, description="Writing", progress=progress)


def _require_all(draft: Draft, expected: set[str]) -> None:
    """Check that every file arrived, since zarr reads a missing chunk as NaN."""
    if missing := expected - draft.folder.files():
        raise StorageError(
            f"{len(missing)} files that were written are not in {draft.folder}. Every worker "
            "must reach the same storage, and nothing else may write to this path."
        )


def _keep_if_useful(draft: Draft, chunks: set[str], error: BaseException) -> None:
    """After a failure, keep a draft that has finished chunks and delete one that has none."""
    current = Draft.find(draft.target)
    if current is None or current.plan.run != draft.plan.run:
        return  # another write has taken over
    if finished := chunks & draft.folder.files():
        error.add_note(
            f"{len(finished)} of {len(chunks)} chunks are kept in {draft.target}{SUFFIX}. "
            "Write again with resume=True to finish."
        )
    else:
        discard_draft(draft.target)

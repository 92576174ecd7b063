"""Checking a whole store."""

from collections.abc import Mapping
from typing import NamedTuple

from xunmix.io.store.checked import CheckedArray, DamagedStoreError, open_arrays
from xunmix.io.store.chunks import Index
from xunmix.io.store.folders import Location, in_parallel, locate
from xunmix.io.store.metadata import read_json
from xunmix.io.store.read import find_result
from xunmix.tiles.apply import thread_count


class Verdict(NamedTuple):
    """What :func:`verify_store` found."""

    n_chunks: int
    problems: list[str]  # empty if no damage was found
    without_checksums: list[str]  # the arrays in which a changed value would go unnoticed


def verify_store(path: Location, storage_options: Mapping | None = None) -> Verdict:
    """Read every chunk of a stored result, and check it against what was written.

    Parameters
    ----------
    path, storage_options
        As for ``xunmix.open_result``.

    Raises
    ------
    UnmixError
        If the store does not open at all.
    """
    folder, root = find_result(locate(path, storage_options))
    _, arrays = open_arrays(folder, root)
    own_files = (".zarray", ".zattrs") if root.zarr_format == 2 else ("zarr.json",)
    keys = [f"{name}/{file}" for name in arrays for file in own_files]
    problems = [f"{key} is missing or altered" for key in keys if read_json(folder, key) is None]

    def check(chunk: tuple[CheckedArray, Index]) -> None:
        array, index = chunk
        try:
            array.read(array.grid.window(index), strict=True)
        except DamagedStoreError as error:
            problems.append(error.problem)

    chunks = [(array, index) for array in arrays.values() for index in array.grid.indices()]
    in_parallel(check, chunks, thread_count())
    unchecked = [name for name, array in arrays.items() if array.checksums is None]
    return Verdict(len(chunks), sorted(problems), sorted(unchecked))

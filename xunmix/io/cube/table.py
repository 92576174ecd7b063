"""A table with one spectrum for each sample, as laboratories keep their measurements."""

from collections.abc import Hashable
from pathlib import Path

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError
from xunmix.io.cube.blocks import Blocks, RawCube, file_stamp
from xunmix.io.cube.request import Request
from xunmix.io.library.delimited.numbers import decimal_mark, is_missing, is_number, parse_numbers
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.missing import mask_missing
from xunmix.io.library.open import read_file
from xunmix.io.library.raw import band_coords
from xunmix.spectra.names import unique_names

SAMPLE = "sample"

_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def read_table(request: Request) -> RawCube:
    """Read what ``open_library`` reads, and keep every other column as a coordinate."""
    request.refuse_choices("A table")
    try:
        raw = read_file(LibraryFile(request.path))
    except UnmixError as error:
        raise UnmixError(
            f"Cannot read the table {request.path}. {error} Options such as separator= belong to "
            f"xunmix.open_library, whose spectra are a cube after .rename(endmember={SAMPLE!r})."
        ) from error
    # A zero is a measurement here, even where a library would mean a missing band by it.
    raw.declares_missing = True
    mask_missing(raw, "auto")
    values = (raw.values / raw.divisor).astype(np.float32)
    coords: dict[Hashable, xr.Variable] = {**band_coords(raw)}
    for heading, cells in raw.labels.items():
        name = f"{heading}_label" if heading in (*coords, "band", SAMPLE) else heading or "label"
        coords[name] = xr.Variable(SAMPLE, _column(cells))
    if any(raw.names):
        coords[SAMPLE] = xr.Variable(SAMPLE, unique_names(raw.names))
    sizes = dict(zip((SAMPLE, "band"), values.shape, strict=True))
    blocks = Blocks(values.__getitem__, sizes, file_stamp(request.path))
    return RawCube(blocks, coords, attrs={"format": "table of spectra"})


def _column(cells: list[str]) -> np.ndarray:
    """Numbers if every cell is one, else text. Codes such as 007 stay text."""
    filled = [cell for cell in cells if not is_missing(cell)]
    is_code = any(cell.isdecimal() and cell.startswith("0") and len(cell) > 1 for cell in filled)
    if is_code or not filled or not all(map(is_number, filled)):
        return np.array(cells, str)
    numbers = parse_numbers(cells, decimal_mark(cells) or ".", str)
    return numbers.astype(int) if all(map(str.isdecimal, cells)) else numbers

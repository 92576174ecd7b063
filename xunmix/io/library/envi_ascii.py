"""ENVI ASCII plot files: a line that names each column, above the columns of numbers."""

import re

from xunmix.errors import UnmixError
from xunmix.io.library.delimited.columns import read_columns
from xunmix.io.library.delimited.headings import is_band_number, unit_in
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary

_COLUMN = re.compile(r"^\W*column\s+(\d+)\s*:(.*)$", re.I)


def is_envi_ascii(file: LibraryFile) -> bool:
    return any(_COLUMN.match(line) for line in file.head.split("\n"))


def read_envi_ascii(file: LibraryFile) -> RawLibrary:
    """Read what ENVI's plot window exports."""
    lines = file.text.split("\n")
    found = {place: match for place, line in enumerate(lines) if (match := _COLUMN.match(line))}
    # ENVI appends the plot's colour or number to a name.
    headings = {int(match[1]): match[2].partition("~~")[0].strip() for match in found.values()}
    if sorted(headings) != list(range(1, len(found) + 1)) or len(found) < 2:
        raise UnmixError("Its 'Column' lines must count from 1 and name at least one spectrum.")
    axis, *names = (headings[number] for number in sorted(headings))
    numbers = read_columns(lines, max(found) + 1, len(headings), file.decimal)
    return RawLibrary(
        numbers[1:], names, None if is_band_number(axis) else numbers[0], unit_in(axis)
    )

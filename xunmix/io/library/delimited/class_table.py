"""The CSV that gives classes to the spectra of an ENVI library."""

import re
import unicodedata
import warnings
from collections import defaultdict, deque

import numpy as np

from xunmix.errors import UnmixWarning
from xunmix.io.library.delimited.cells import SEPARATORS, split_rows
from xunmix.io.library.delimited.headings import band_headings, name_column
from xunmix.io.library.delimited.spreadsheet import unprotect
from xunmix.io.library.file import LibraryFile

Cells = list[str]


def read_classes(file: LibraryFile, names: list[str]) -> dict[str, list[str]]:
    """The columns of a table that has a row for each spectrum, in whatever order."""
    known = set(map(_comparable, names))
    header, *rows = _table(file, known) or [[]]
    hits = [len({_comparable(cell) for cell in each} & known) for each in zip(*rows, strict=True)]
    key = int(np.argmax(hits)) if any(hits) else None
    by_position = key is None and len(rows) == len(names) and name_column(header) is None
    matched = rows if by_position else _by_name(rows, key, names)
    if lost := [name for name, cells in zip(names, matched, strict=True) if not cells]:
        warnings.warn(
            f"{file.path.name} has no row for {len(lost)} of the {len(names)} spectra, such as "
            f"{lost[0]!r}, so they have no class. Spell their names as in the library.",
            UnmixWarning,
            stacklevel=2,
        )
    skipped = {key, *_value_columns(header)}
    return {
        heading: [cells[column] if cells else "" for cells in matched]
        for column, heading in enumerate(header)
        if heading and column not in skipped and len(lost) < len(names)
    }


def _table(file: LibraryFile, known: set[str]) -> list[Cells]:
    """The rows from the header on, under the separator that finds the most names."""

    def score(rows: list[Cells]) -> tuple[int, int]:
        found = sum(_comparable(cell) in known for cells in rows for cell in cells[:20])
        return found, min(map(len, rows), default=0)

    separators = file.separator or SEPARATORS
    tables = ([row.cells for row in split_rows(file.text, each)] for each in separators)
    rows = max(tables, key=score)
    filled = [len(cells) - cells.count("") for cells in rows]
    start = next((place for place, count in enumerate(filled) if 2 * count > max(filled)), 0)
    width = max(map(len, rows), default=0)
    return [[*map(unprotect, cells), *[""] * (width - len(cells))] for cells in rows[start:]]


def _by_name(rows: list[Cells], key: int | None, names: list[str]) -> list[Cells]:
    """Each spectrum's row, or an empty one. Repeated names take their rows in turn."""
    waiting: dict[str, deque] = defaultdict(deque)
    if key is not None:
        for cells in rows:
            waiting[_comparable(cells[key])].append(cells)
    queues = (waiting[_comparable(name)] for name in names)
    return [queue.popleft() if queue else [] for queue in queues]


def _value_columns(header: Cells) -> list[int]:
    """The columns that hold bands, where the CSV is a copy of the whole library."""
    bands = band_headings(header)
    return bands.places if bands.prefix in ("", "band ") or len(bands.places) > 9 else []


def _comparable(name: str) -> str:
    """A name without its case, commas, braces and spacing, which an ENVI header loses."""
    return re.sub(r"[\s,;={}()]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()

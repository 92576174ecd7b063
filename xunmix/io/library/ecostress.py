"""ENVI ASCII plot files and ECOSTRESS spectra: a few lines of header above columns of numbers."""

import re
import warnings

import numpy as np

from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.library.cells import find_separator, split_rows
from xunmix.io.library.headings import is_band_number, unit_in
from xunmix.io.library.numbers import decimal_mark, is_number, parse_numbers
from xunmix.io.library.table import Table

_HEAD_CHARACTERS = 20_000
_COLUMN = re.compile(r"^\W*column\s+(\d+)\s*:(.*)$", re.I)
_ECOSTRESS_LABELS = ("type", "class", "subclass", "genus", "species", "particle size", "sample no.")


def is_envi_ascii(text: str) -> bool:
    return any(_COLUMN.match(line) for line in text[:_HEAD_CHARACTERS].split("\n"))


def is_ecostress(text: str) -> bool:
    return bool(re.search(r"^[ \t]*x units\s*:", text[:_HEAD_CHARACTERS], re.I | re.M))


def read_envi_ascii(text: str, decimal: str | None) -> Table:
    """Read what ENVI's plot window exports."""
    lines = text.split("\n")
    found = {place: match for place, line in enumerate(lines) if (match := _COLUMN.match(line))}
    # ENVI appends the plot's colour or number to a name.
    headings = {int(match[1]): match[2].partition("~~")[0].strip() for match in found.values()}
    if sorted(headings) != list(range(1, len(found) + 1)) or len(found) < 2:
        raise UnmixError("Its 'Column' lines must count from 1 and name at least one spectrum.")
    axis, *names = (headings[number] for number in sorted(headings))
    numbers = _columns(lines, max(found) + 1, len(headings), decimal)
    return Table(numbers[1:], names, None if is_band_number(axis) else numbers[0], unit_in(axis))


def read_ecostress(text: str, decimal: str | None) -> Table:
    """Read one spectrum of the ECOSTRESS library, or of the ASTER library before it."""
    lines = text.split("\n")
    fields: dict[str, str] = {}
    for line in lines:
        key, colon, value = line.partition(":")
        if colon:
            fields.setdefault(" ".join(key.casefold().split()), " ".join(value.split()))
    # Descriptions run over several lines, but all of them precede the units.
    units = next(n for n, line in enumerate(lines) if is_ecostress(line))
    start = next((n for n in range(units, len(lines)) if _starts_with_number(lines[n])), len(lines))
    centres, values = _columns(lines, start, 2, decimal)
    _check_count(fields, centres.size)
    table = Table(values[None], [fields.get("name", "")], centres, unit_in(fields["x units"]))
    table.labels = {key: [fields[key]] for key in _ECOSTRESS_LABELS if key in fields}
    if re.search("percent|%", fields.get("y units", ""), re.I):
        table.divisor = 100
    return table


def _starts_with_number(line: str) -> bool:
    return ":" not in line and bool(re.match(r"\s*[-+]?[.,]?\d", line))


def _columns(lines: list[str], start: int, count: int, decimal: str | None) -> np.ndarray:
    """The numbers from a line on, as ``(column, row)``."""
    text = "\n".join(lines[start:])
    blank = all(len(line.split()) == count for line in lines[start : start + 2] if line.strip())
    rows = split_rows(text, " " if blank else find_separator(text), start + 1)
    while rows and not any(map(is_number, rows[-1].cells)):
        rows.pop()
    if not rows:
        raise UnmixError("It has a header but no values. Is the file cut short?")
    for row in rows:
        if len(row.cells) < count or any(row.cells[count:]):
            raise UnmixError(
                f"Line {row.line} has {len(row.cells)} values where {count} belong. Correct it."
            )
    cells = [cell for row in rows for cell in row.cells[:count]]
    numbers = parse_numbers(
        cells, decimal or decimal_mark(cells), lambda index: f"Line {rows[index // count].line}"
    )
    return numbers.reshape(-1, count).T.copy()


def _check_count(fields: dict[str, str], count: int) -> None:
    stated = fields.get("number of x values", "")
    if stated.isdecimal() and count < int(stated):
        warnings.warn(
            f"The spectrum {fields.get('name', '')!r} states {stated} values but has {count}. "
            "If the file is cut short, fetch it again.",
            UnmixWarning,
            stacklevel=2,
        )

"""ECOSTRESS and ASTER spectra: lines of ``key: value`` above two columns of numbers."""

import re
import warnings

from xunmix.errors import UnmixWarning
from xunmix.io.library.delimited.columns import read_columns
from xunmix.io.library.delimited.headings import unit_in
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary

_X_UNITS = re.compile(r"^[ \t]*x units\s*:", re.I | re.M)
_LABELS = ("type", "class", "subclass", "genus", "species", "particle size", "sample no.")


def is_ecostress(file: LibraryFile) -> bool:
    return bool(_X_UNITS.search(file.head))


def read_ecostress(file: LibraryFile) -> RawLibrary:
    """Read one spectrum of the ECOSTRESS library, or of the ASTER library before it."""
    lines = file.text.split("\n")
    fields: dict[str, str] = {}
    for line in lines:
        key, colon, value = line.partition(":")
        if colon:
            fields.setdefault(" ".join(key.casefold().split()), " ".join(value.split()))
    # Descriptions run over several lines, but all of them precede the units.
    units = next(n for n, line in enumerate(lines) if _X_UNITS.match(line))
    start = next((n for n in range(units, len(lines)) if _starts_with_number(lines[n])), len(lines))
    centres, values = read_columns(lines, start, 2, file.decimal)
    _check_count(fields, centres.size)
    raw = RawLibrary(values[None], [fields.get("name", "")], centres, unit_in(fields["x units"]))
    raw.labels = {key: [fields[key]] for key in _LABELS if key in fields}
    if re.search("percent|%", fields.get("y units", ""), re.I):
        raw.divisor = 100
    return raw


def _starts_with_number(line: str) -> bool:
    return ":" not in line and bool(re.match(r"\s*[-+]?[.,]?\d", line))


def _check_count(fields: dict[str, str], count: int) -> None:
    stated = fields.get("number of x values", "")
    if stated.isdecimal() and count < int(stated):
        warnings.warn(
            f"The spectrum {fields.get('name', '')!r} states {stated} values but has {count}. "
            "If the file is cut short, fetch it again.",
            UnmixWarning,
            stacklevel=2,
        )

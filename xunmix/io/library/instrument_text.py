"""What laboratory instruments export: settings, a marker, and two columns of numbers."""

import itertools
import re

from xunmix.errors import UnmixError
from xunmix.io.library.delimited.columns import read_columns
from xunmix.io.library.delimited.headings import unit_in
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary

# Ocean Optics, JASCO, PerkinElmer, and JCAMP-DX.
_MARKER = re.compile(r">+Begin.*Data<+|XYDATA|#DATA|##(XYDATA|XYPOINTS)\s*=.*", re.I)
_UNITS = re.compile(r"^(?:##)?([XY])\s?(?:UNITS|Axis mode)[\s=:,;]+(.*)$", re.I | re.M)
_JCAMP_FACTOR = re.compile(r"^##[XY]FACTOR\s*=\s*([-+.\deE]+)", re.I | re.M)
_NUMBERS = re.compile(r"\s*[-+]?[.,]?\d")


def is_instrument_text(file: LibraryFile) -> bool:
    return any(_MARKER.fullmatch(line.strip(" \t,;")) for line in file.head.split("\n"))


def read_instrument_text(file: LibraryFile) -> RawLibrary:
    """Read the one spectrum, without the settings above it and below it."""
    lines = file.text.split("\n")
    start = 1 + next(n for n, line in enumerate(lines) if _MARKER.fullmatch(line.strip(" \t,;")))
    if "++" in lines[start - 1] or any(float(f) != 1 for f in _JCAMP_FACTOR.findall(file.head)):
        raise UnmixError(
            "It is JCAMP-DX with packed values, which is not read. Export the spectrum as two "
            "columns of text."
        )
    rows = itertools.takewhile(lambda line: _NUMBERS.match(line) or not line.strip(), lines[start:])
    centres, values = read_columns(lines[: start + len(list(rows))], start, 2, file.decimal)
    units = {axis.upper(): text for axis, text in _UNITS.findall(file.head)}
    raw = RawLibrary(values[None], [file.path.stem], centres, unit_in(units.get("X", "")))
    raw.divisor = 100 if "%" in units.get("Y", "") else 1
    return raw

"""Text as rows of cells, and names that a spreadsheet leaves alone."""

import csv
import io
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from xunmix.errors import UnmixError
from xunmix.io.library.numbers import is_number

MOST_TEXT_BYTES = 128 * 2**20
SEPARATORS = "\t;,|"

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 50
_MONTH = (
    "(jan|febr?)(uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|oct(ober)?"
    "|(sept?|nov|dec)(ember)?"
)
# What a spreadsheet would take for a formula, a number, a date or a truth value,
_CONVERTED = rf"[\W\d].*|({_MONTH})[-/. ]*\d[-/.,\d ]*|true|false"
# and what our own reader would take for a row that is no spectrum.
_RESERVED = r"(fwhm|band.?width|good.(band|wave)).*|bbl|(sum|(grand )?total):?"
_NOT_PLAIN_TEXT = re.compile(f"{_CONVERTED}|{_RESERVED}", re.I | re.S)


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_text(path: Path, encoding: str) -> str:
    """A file's text. Bytes that do not decode matter only if they end up in a name."""
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise UnmixError("It is over 128 MB, the limit for text. Split it, or save it as .sli.")
    try:
        text = path.read_text(encoding=encoding, errors="replace").lstrip("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise UnmixError(f"encoding={encoding!r} does not work: {error}.") from error
    if "\0" in text:
        raise UnmixError(
            f"It is not {encoding} text. Save a spreadsheet as 'CSV UTF-8', or name the "
            "encoding, such as encoding='utf-16'."
        )
    return text


def split_rows(text: str, separator: str, first_line: int = 1) -> list[Row]:
    """The rows that hold anything. A space as ``separator`` stands for any run of blanks."""
    if separator == " ":
        rows = [Row(n, _words(line)) for n, line in enumerate(text.split("\n"), first_line)]
        return [row for row in rows if row.cells]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, line = [], first_line
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip() for cell in cells]))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise UnmixError(f"Line {line}: {error}. Is a quotation mark left open?") from error
    return [row for row in rows if any(row.cells)]


def find_separator(text: str) -> str:
    """The separator under which the most cells are numbers."""
    lines = [line[:2000] for line in text.split("\n") if line.strip()]
    sample = "\n".join(lines[:: len(lines) // _SAMPLE_ROWS + 1])
    counts = {each: _count_numbers(sample, each) for each in SEPARATORS + " "}
    best = max(SEPARATORS, key=counts.__getitem__)
    # Blanks also split the numbers off names such as "tile 2", so they must win clearly.
    return " " if counts[" "] >= 2 * counts[best] + (counts[best] == 0) else best


def protect(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate or convert."""
    return f"'{text}" if _NOT_PLAIN_TEXT.fullmatch(text) else text


def unprotect(cell: str) -> str:
    """Undo :func:`protect`."""
    return cell[1:] if cell.startswith("'") and _NOT_PLAIN_TEXT.fullmatch(cell[1:]) else cell


def _count_numbers(sample: str, separator: str) -> int:
    rows = (row.cells for line in sample.split("\n") for row in split_rows(line, separator))
    return sum(
        is_number(cell) for cells in rows if len(cells) > 1 for cell in cells[:_SAMPLE_CELLS]
    )


def _words(line: str) -> list[str]:
    line = line.lstrip().removeprefix("#")  # as NumPy writes a header
    if '"' not in line or line.count('"') % 2:
        return line.split()
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, '"', "", ""
    return list(lexer)

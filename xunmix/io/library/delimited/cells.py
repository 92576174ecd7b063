"""Text as rows of cells."""

import csv
import io
import re
from typing import NamedTuple

from xunmix.errors import UnmixError
from xunmix.io.library.delimited.numbers import is_number

SEPARATORS = "\t;,|"
BLANKS = " "  # as a separator, any run of spaces and tabs
SEPARATOR_ADVICE = "For cells with an unusual separator, pass separator=."

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 50


class Row(NamedTuple):
    line: int  # its number in the file, for messages
    cells: list[str]


def split_rows(text: str, separator: str, first_line: int = 1) -> list[Row]:
    """The rows that hold anything, with their cells stripped of blanks."""
    if separator != BLANKS:
        return _read_csv(text, separator, first_line)
    # NumPy starts its header with "#". Line by line, a lone quotation mark spoils only its own.
    lines = re.sub(r"[^\S\n]", " ", text).split("\n")
    return [
        row
        for number, line in enumerate(lines, first_line)
        for row in _read_csv(line.lstrip().removeprefix("#").strip(), BLANKS, number)
    ]


def find_separator(text: str) -> str:
    """The separator under which the most cells are numbers.

    ``csv.Sniffer`` wants equally long rows, so it fails on a title or a remark beside the table.
    """
    lines = [line[:2000] for line in text.split("\n") if line.strip()]
    sample = lines[:: len(lines) // _SAMPLE_ROWS + 1]
    counts = {each: _count_numbers(sample, each) for each in SEPARATORS + BLANKS}
    best = max(SEPARATORS, key=counts.__getitem__)
    # Blanks also split the numbers off names such as "tile 2", so they must win clearly.
    return BLANKS if counts[BLANKS] >= 2 * counts[best] + (counts[best] == 0) else best


def _read_csv(text: str, separator: str, first_line: int) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, line = [], first_line
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip() for cell in cells]))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise UnmixError(f"Line {line}: {error}. Is a quotation mark left open?") from error
    return [row for row in rows if any(row.cells)]


def _count_numbers(lines: list[str], separator: str) -> int:
    rows = (row.cells for line in lines for row in split_rows(line, separator))
    return sum(
        is_number(cell) for cells in rows if len(cells) > 1 for cell in cells[:_SAMPLE_CELLS]
    )

"""Bare columns of numbers below a header, as ENVI and ECOSTRESS write them."""

import numpy as np

from xunmix.errors import UnmixError
from xunmix.io.library.delimited.cells import BLANKS, find_separator, split_rows
from xunmix.io.library.delimited.numbers import decimal_mark, is_number, parse_numbers


def read_columns(lines: list[str], start: int, count: int, decimal: str | None) -> np.ndarray:
    """The ``(count, row)`` numbers from ``lines[start]`` on."""
    text = "\n".join(lines[start:])
    blank = all(len(line.split()) == count for line in lines[start : start + 2] if line.strip())
    rows = split_rows(text, BLANKS if blank else find_separator(text), start + 1)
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

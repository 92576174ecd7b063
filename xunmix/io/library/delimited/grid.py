"""The rectangle of cells that is the table, without the titles and remarks around it."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from xunmix.errors import UnmixError
from xunmix.io.library.delimited.cells import SEPARATOR_ADVICE, Row
from xunmix.io.library.delimited.numbers import is_number, parse_numbers


@dataclass(frozen=True)
class Grid:
    """The table's cells, and where each one is in the file."""

    cells: np.ndarray  # (row, column) strings
    lines: np.ndarray  # (row,) line numbers
    columns: np.ndarray  # (column,) column numbers
    decimal: str | None  # the mark that settles cells such as 1,234
    is_transposed: bool = False  # whether the cells' rows are the file's columns

    def transposed(self) -> "Grid":
        return replace(self, cells=self.cells.T, is_transposed=not self.is_transposed)

    def place(self, row: int, column: int) -> str:
        row, column = (column, row) if self.is_transposed else (row, column)
        return f"Line {self.lines[row]}, column {self.columns[column]}"

    def numbers(self, rows: list[int], columns: list[int], decimal: str | None) -> np.ndarray:
        """A block of cells as floats."""
        block = self.cells[np.ix_(rows, columns)]
        width = len(columns)

        def place(index: int) -> str:
            return self.place(rows[index // width], columns[index % width])

        return parse_numbers(block.ravel().tolist(), decimal, place).reshape(block.shape)


def rectangle(rows: list[Row]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table's cells, with the line of each row and the number of each column."""
    body = [row for row in rows if _has_values(row)]
    if not body:
        raise UnmixError(
            "It holds no table of numbers. A library needs wavelengths in one row or column, "
            f"and spectra in the others. {SEPARATOR_ADVICE}"
        )
    rows_of_width = Counter(map(_extent, body))
    width = max(rows_of_width, key=lambda each: each * rows_of_width[each])  # has the most cells
    rows = _without_remarks(rows, width)
    rows[0] = _with_row_name_heading(rows)
    width = max(_extent(rows[0]), width if _has_values(rows[0]) else 0)
    for row in rows[1:]:
        _require_width(row, rows[0], width)
    cells = np.array([(row.cells + [""] * width)[:width] for row in rows], object)
    used = np.flatnonzero((cells != "").any(axis=0))
    return cells[:, used], np.array([row.line for row in rows]), used + 1


def _extent(row: Row) -> int:
    """The number of cells up to the last one that is filled."""
    return next(place for place in range(len(row.cells), 0, -1) if row.cells[place - 1])


def _has_values(row: Row) -> bool:
    return _filled(row) > 1 and any(map(is_number, reversed(row.cells)))


def _filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _without_remarks(rows: list[Row], width: int) -> list[Row]:
    """Drop titles, comments, a footer, and the header where it is repeated."""
    most = max(_filled(row) for row in rows if _has_values(row) and _extent(row) == width)
    start = next(place for place, row in enumerate(rows) if not _is_title(row, width, most))
    header, *rest = rows[start:]
    while rest and not any(map(is_number, rest[-1].cells)):
        rest.pop()
    repeats = not all(map(is_number, filter(None, header.cells)))
    return [header] + [
        row for row in rest if not (_is_comment(row, width) or (repeats and row[1] == header[1]))
    ]


def _is_title(row: Row, width: int, most: int) -> bool:
    """Whether a row lies above the table, whose fullest row has ``most`` filled cells."""
    if is_number(next(filter(None, row.cells))) and len(row.cells) >= width:
        return False
    alone = _filled(row) == 1 and _extent(row) < width
    return alone or _filled(row) < most / 2 or _is_comment(row, width)


def _is_comment(row: Row, width: int) -> bool:
    return row.cells[0].startswith(("#", "//")) and len(row.cells) < width


def _with_row_name_heading(rows: list[Row]) -> Row:
    """R writes no heading, not even an empty one, above its row names."""
    header, *body = rows
    firsts = [row.cells[0] for row in body]
    numbered = firsts == [str(number) for number in range(1, len(body) + 1)]
    named = is_number(header.cells[0].lstrip("X")) and not any(map(is_number, firsts))
    longer = all(len(row.cells) == len(header.cells) + 1 and row.cells[-1] for row in body)
    return Row(header.line, ["", *header.cells]) if longer and (numbered or named) else header


def _require_width(row: Row, header: Row, width: int) -> None:
    if _extent(row) > width or len(row.cells) < width:
        count = _extent(row) if _extent(row) > width else len(row.cells)
        raise UnmixError(
            f"Line {row.line} has {count} cells, and line {header.line} has {width}. Give every "
            "row all its cells and every column a heading, and quote text or decimals that hold "
            "the separator."
        )

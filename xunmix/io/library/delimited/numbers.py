"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from xunmix.errors import UnmixError

_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "#nv", "null", "none", "-", "--", "–", "—"}  # noqa: RUF001
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\u202f": " "})
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_GROUPED = r"[1-9]\d{0,2}(?:[%s' \N{RIGHT SINGLE QUOTATION MARK}]\d{3})+"
# For each decimal mark, the numbers that it allows; the other mark may group thousands.
_FORMS = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|{_GROUPED % other})(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}(?: ?%)?"
    )
    for mark, other in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_number(cell: str) -> bool:
    return any(form.fullmatch(cell.translate(_SIGNS)) for form in _FORMS.values())


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The decimal mark of the first cell that can be read in only one way."""
    for cell in cells:
        marks = _possible_marks(cell) if "." in cell or "," in cell else []
        if len(marks) == 1:
            return marks[0]
    return None


def parse_numbers(
    cells: Sequence[str], mark: str | None, place: Callable[[int], str]
) -> np.ndarray:
    """Cells as floats, with NaN for missing ones.

    ``mark`` decides cells such as ``1,234``. ``place`` says where a cell is, for messages.
    """
    if mark is None:
        mark = _assumed_mark(cells, place)
    numbers = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            numbers[index] = _parse(cell, mark)
        except ValueError:
            raise UnmixError(
                f"{place(index)}: {cell[:40]!r} is not a number. Correct it, or empty the cell "
                "if the value is missing."
            ) from None
    return numbers


def numbers_among(cells: Sequence[str]) -> np.ndarray:
    """The cells that are numbers, with ambiguous marks guessed: for classifying a column only."""
    numbers = [cell for cell in cells if is_number(cell)]
    return parse_numbers(numbers, decimal_mark(numbers) or ".", str)


def is_numeric(cells: Sequence[str]) -> bool:
    """Whether most of the filled cells are numbers."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, filled)) > len(filled)


def _possible_marks(cell: str) -> list[str]:
    return [mark for mark, form in _FORMS.items() if form.fullmatch(cell.translate(_SIGNS))]


def _assumed_mark(cells: Sequence[str], place: Callable[[int], str]) -> str:
    """A point, unless the cells could as well be whole numbers with their thousands marked."""
    has_hundreds = any(len(cell) == 3 and cell.isdigit() for cell in cells)
    for index, cell in enumerate(cells):
        if ("," in cell or ("." in cell and has_hundreds)) and is_number(cell):
            raise UnmixError(
                f"{place(index)}: {cell!r} may have a decimal mark or a mark of thousands. "
                "Pass decimal='.' or decimal=','."
            )
    return "."


def _parse(cell: str, mark: str) -> float:
    if "_" not in cell and (mark == "." or "." not in cell):
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    if is_missing(cell):
        return np.nan
    marks = _possible_marks(cell)
    if not marks:
        return _infinity(cell)
    mark = mark if mark in marks else marks[0]
    digits = re.sub(rf"[^-+\deE{mark}]", "", cell.translate(_SIGNS)).replace(",", ".")
    return float(digits) / (100 if cell.endswith("%") else 1)


def _infinity(cell: str) -> float:
    if cell.casefold().lstrip("+-") not in ("inf", "infinity"):
        raise ValueError(cell)
    return np.inf

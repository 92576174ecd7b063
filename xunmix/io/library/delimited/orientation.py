"""Whether a table's spectra run along its rows or down its columns."""

import re

import numpy as np

from xunmix.errors import UnmixError
from xunmix.io.library.delimited import headings
from xunmix.io.library.delimited.grid import Grid
from xunmix.io.library.delimited.numbers import is_number, is_numeric, numbers_among
from xunmix.io.library.file import Orientation

_HEADER_ROWS = 12


def axis_heading(grid: Grid) -> tuple[int, int] | None:
    """The row and column of a heading such as "Wavelength" that has numbers below it."""
    for (row, column), cell in np.ndenumerate(grid.cells[:_HEADER_ROWS]):
        if cell and not is_number(cell) and headings.is_axis(cell):
            below = grid.cells[row + 1 :, column].tolist()
            is_one_band = re.search(r"\d\d", cell)  # such as "wavelength_400"
            if not is_one_band and any(map(is_number, below[:_HEADER_ROWS])) and is_numeric(below):
                return row, column
    return None


def find_orientation(grid: Grid) -> Orientation:
    """Tell by the headings, else by whether the first row or column looks like wavelengths."""
    header, first = grid.cells[0].tolist(), grid.cells[1:, 0].tolist()
    # Above a column of concentrations, "ppm" is no axis: then the other headings are numbers.
    if headings.other_axis_among(header[:1]) and not is_numeric(header[1:]):
        return "columns"
    if axis_heading(grid) is not None or headings.is_band_number(header[0]):
        return "columns" if is_numeric(first) or axis_heading(grid) else _by_band_names(grid)
    bands = headings.band_headings(header)
    across = headings.is_like_axis(numbers_among(bands.numbers))
    across = across or (len(bands.places) > 1 and headings.is_band_number(bands.prefix))
    named = not all(is_numeric(column) for column in grid.cells[1:].T[[0, 1, -1]].tolist())
    if named or headings.name_column(header[:1]) is not None:
        return _by_band_names(grid)
    down = headings.is_like_axis(numbers_among(grid.cells[:, 0].tolist()))
    if across != down:
        return "rows" if across else "columns"
    if not across and not any(map(is_number, header)):
        return "columns"
    raise UnmixError(
        "Cannot tell whether its spectra run along rows or down columns. Head the wavelengths "
        "'wavelength', or pass spectra_in='rows' or spectra_in='columns'."
    )


def _by_band_names(grid: Grid) -> Orientation:
    """For a first column of text, which names spectra unless it reads "Band 1" or "400 nm"."""
    down = headings.band_headings(grid.cells[1:, 0].tolist())
    says_band = headings.is_band_number(down.prefix) or headings.unit_in(down.suffix)
    return "columns" if says_band and len(down.places) == len(grid.cells) - 1 else "rows"

"""CSV and its relatives, with one spectrum in each row or in each column."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from xunmix.errors import UnmixError
from xunmix.io.library import headings as heads
from xunmix.io.library.cells import Row, find_separator, split_rows, unprotect
from xunmix.io.library.grid import Grid, rectangle
from xunmix.io.library.numbers import decimal_mark, is_missing, is_number, parse_numbers
from xunmix.io.library.table import Table

Orientation = Literal["rows", "columns"]

_HEADER_ROWS = 12


def read_delimited(text: str, spectra_in: Orientation | None, decimal: str | None) -> Table:
    """Read a table of spectra, finding its separator and which way it runs."""
    separator = find_separator(text)
    rows = split_rows(text, separator)
    cells, lines, columns = rectangle(_from_last_header(rows) if separator == " " else rows)
    # Where commas separate cells, a decimal comma would have been quoted throughout.
    found = decimal_mark(cells[1:].ravel().tolist()) or ("." if separator == "," else None)
    grid = Grid(cells, lines, columns, decimal or found)
    if len(cells) < 2:
        raise UnmixError("It has only one row. Put the wavelengths in a row above the spectrum.")
    reader = {"rows": _in_rows, "columns": _in_columns}[spectra_in or _orientation(grid)]
    return reader(grid)


def _from_last_header(rows: list[Row]) -> list[Row]:
    """Between blanks, a title falls apart into cells; only the line above the numbers counts."""
    numeric = (n for n, row in enumerate(rows) if 2 * sum(map(is_number, row.cells)) > len(row[1]))
    first = next(numeric, 0)
    starts_with_text = bool(rows) and not is_number(rows[first].cells[0])
    is_header = starts_with_text and heads.is_like_axis(_loose(rows[first].cells[1:]))
    return rows[first if is_header else max(first - 1, 0) :]


def _loose(cells: Sequence[str]) -> np.ndarray:
    """The numbers among the cells, well enough to tell what they are."""
    numbers = [cell for cell in cells if is_number(cell)]
    return parse_numbers(numbers, decimal_mark(numbers) or ".", str)


def _is_numeric(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, filled)) > len(filled)


def _axis_heading(grid: Grid) -> tuple[int, int] | None:
    """The row and column of a heading such as "Wavelength" that has numbers below it."""
    for (row, column), cell in np.ndenumerate(grid.cells[:_HEADER_ROWS]):
        if cell and not is_number(cell) and heads.is_axis(cell):
            below = grid.cells[row + 1 :, column].tolist()
            is_one_band = re.search(r"\d\d", cell)  # such as "wavelength_400"
            if not is_one_band and any(map(is_number, below[:_HEADER_ROWS])) and _is_numeric(below):
                return row, column
    return None


def _orientation(grid: Grid) -> Orientation:
    header, first = grid.cells[0].tolist(), grid.cells[1:, 0].tolist()
    if _axis_heading(grid) is not None or heads.is_band_number(header[0]):
        return "columns" if _is_numeric(first) or _axis_heading(grid) else _by_band_names(grid)
    bands = heads.band_headings(header)
    across = heads.is_like_axis(_loose(bands.numbers))
    across = across or (len(bands.places) > 1 and heads.is_band_number(bands.prefix))
    named = not all(_is_numeric(column) for column in grid.cells[1:].T[[0, 1, -1]].tolist())
    if named or heads.name_column(header[:1]) is not None:
        return _by_band_names(grid)
    down = heads.is_like_axis(_loose(grid.cells[:, 0].tolist()))
    if across != down:
        return "rows" if across else "columns"
    if not across and not any(map(is_number, header)):
        return "columns"
    raise UnmixError(
        "Cannot tell whether its spectra run along rows or down columns. Head the wavelengths "
        "'wavelength', or pass spectra_in='rows' or spectra_in='columns'."
    )


def _by_band_names(grid: Grid) -> Orientation:
    """The first column is text: names of spectra, unless they read "Band 1" or "400 nm"."""
    down = heads.band_headings(grid.cells[1:, 0].tolist())
    says_band = heads.is_band_number(down.prefix) or heads.unit_in(down.suffix)
    return "columns" if says_band and len(down.places) == len(grid.cells) - 1 else "rows"


def _in_rows(grid: Grid) -> Table:
    header = grid.cells[0].tolist()
    bands = heads.band_headings(header)
    if len(bands.places) < 2 or not any(map(is_number, grid.cells[1:, bands.places].ravel())):
        raise UnmixError(
            f"Line {grid.lines[0]} does not head the columns with wavelengths or band numbers, "
            "and no column is headed 'wavelength'. Add one or the other."
        )
    label_columns = sorted(set(range(len(header))) - set(bands.places))
    for column in label_columns:
        _require_no_band(grid, column, among_bands=bands.places[0] < column < bands.places[-1])
    rows = list(range(1, len(grid.cells)))
    values = grid.numbers(rows, bands.places, grid.decimal)
    labels = [(header[column], grid.cells[1:, column].tolist()) for column in label_columns]
    table = _with_labels(values, labels)
    table.centres = _centres(grid, bands, lambda index: grid.place(0, bands.places[index]))
    about = [header[column] for column in label_columns if heads.is_axis(header[column])]
    table.unit = heads.unit_in(" ".join([bands.prefix, bands.suffix, *about]))
    return table


def _require_no_band(grid: Grid, column: int, among_bands: bool) -> None:
    """A band whose heading is garbled must not pass for a column of labels."""
    heading, *cells = grid.cells[:, column].tolist()
    if not _is_numeric(cells) or (not heading and column == 0 and not among_bands):
        return
    if not _holds_row_numbers(heading, cells) and (among_bands or _is_garbled(heading)):
        raise UnmixError(
            f"{grid.place(0, column)}: {heading!r} heads numbers, but is not written like the "
            "wavelengths. Correct it, or remove the column."
        )


def _is_garbled(wavelength: str) -> bool:
    is_error = is_missing(wavelength) or wavelength.casefold().startswith(("#", "inf"))
    return is_error or bool(re.search(r"\d\W?\d", wavelength))


def _in_columns(grid: Grid) -> Table:
    heading_row, axis = _axis_heading(grid) or (0, _unheaded_axis(grid))
    rows = _band_rows(grid, heading_row, axis)
    columns = _spectrum_columns(grid, rows, heading_row, axis)
    labels = [
        ("name" if row == heading_row else _row_label(grid, row, axis), grid.cells[row, columns])
        for row in range(rows[0])
        if row >= heading_row or all(grid.cells[row, columns])
    ]
    table = _with_labels(
        grid.numbers(rows, columns, grid.decimal).T,
        [(heading, cells.tolist()) for heading, cells in labels if heading],
    )
    if axis is not None:
        bands = heads.band_headings(grid.cells[rows, axis].tolist())
        table.centres = _centres(grid, bands, lambda index: grid.place(rows[index], axis))
        table.unit = heads.unit_in(" ".join([*grid.cells[: rows[0], axis], bands.suffix]))
        if rows[0] and heads.is_band_number(grid.cells[heading_row, axis]):
            table.centres = table.centres if _are_wavelengths(table.centres) else None
    return table


def _unheaded_axis(grid: Grid) -> int | None:
    """The first column, if it holds wavelengths or band numbers and not a spectrum."""
    heading, *below = grid.cells[:, 0].tolist()
    numbers = _loose(heads.band_headings(below).numbers)
    is_axis = heads.is_like_axis(numbers) or heads.counts_up(numbers) or not _is_numeric(below)
    return (
        0 if is_axis or is_number(heading) or heads.is_band_number(heading) or not heading else None
    )


def _band_rows(grid: Grid, top: int, axis: int | None) -> list[int]:
    """The rows that hold one band each. Below them may follow totals, but no more bands."""
    if axis is None:
        return list(range(0 if _is_numeric(grid.cells[0].tolist()) else 1, len(grid.cells)))
    rows = heads.band_headings(grid.cells[:, axis].tolist()).places
    if len(rows) < 2:
        raise UnmixError(f"Column {grid.columns[axis]} needs two or more wavelengths.")
    is_band = np.isin(np.arange(len(grid.cells)), rows)
    for row in np.flatnonzero(~is_band).tolist():
        cell = grid.cells[row, axis]
        is_lost = (
            row > top
            and _is_garbled(cell)
            and _is_numeric(np.delete(grid.cells[row], axis).tolist())
        )
        if rows[0] < row < rows[-1] or is_lost:
            raise UnmixError(
                f"{grid.place(row, axis)}: {cell[:40]!r} is not a wavelength. "
                "Correct it, or remove the row."
            )
    return rows


def _spectrum_columns(grid: Grid, rows: list[int], heading_row: int, axis: int | None) -> list[int]:
    """All columns but those of wavelengths and of row numbers."""
    if axis is not None and len(set(grid.cells[rows, axis])) <= 0.75 * len(rows) > 3:
        raise UnmixError(
            "Its wavelengths repeat, as in a long table with one value in each row. "
            "Pivot it to one column for each spectrum."
        )
    columns = []
    for column in (each for each in range(grid.cells.shape[1]) if each != axis):
        heading, cells = grid.cells[heading_row, column], grid.cells[rows, column].tolist()
        if axis is not None and rows[0] and heads.is_axis(heading):
            _require_same_axis(grid, rows, heading_row, axis, column)
        elif not (_holds_row_numbers(heading, cells) or _holds_remarks(cells)):
            columns.append(column)
    if not columns:
        raise UnmixError("It has wavelengths but no spectra. Add a column for each spectrum.")
    return columns


def _holds_row_numbers(heading: str, cells: list[str]) -> bool:
    if heads.is_band_number(heading) and len(heading) > 2:  # "B" may well name a spectrum
        return True
    is_unnamed = heading.casefold() in ("", "#", "id", "no", "no.", "nr", "row", "unnamed: 0")
    return is_unnamed and heads.counts_up(_loose(cells))


def _holds_remarks(cells: list[str]) -> bool:
    return not any(map(is_number, cells)) and not all(map(_is_garbled, cells))


def _require_same_axis(grid: Grid, rows: list[int], top: int, axis: int, column: int) -> None:
    first, second = (_loose(grid.cells[rows, each].tolist()) for each in (axis, column))
    in_other_units = first.shape == second.shape and any(
        np.allclose(first * factor, second, rtol=1e-3) for factor in (1e-3, 1e3)
    )
    if not (np.array_equal(first, second) or in_other_units):
        raise UnmixError(
            f"{grid.place(top, column)}: a second column of wavelengths differs from the first. "
            "Save each set of wavelengths in a file of its own, and open the list of files."
        )


def _row_label(grid: Grid, row: int, axis: int | None) -> str:
    """The heading of a further header row, such as "class"; none for a row of units."""
    cell = "" if axis is None else grid.cells[row, axis]
    return (
        ""
        if heads.is_axis(cell) or not any(map(str.isalpha, cell)) or "unit" in cell.lower()
        else cell
    )


def _centres(
    grid: Grid, bands: heads.BandHeadings, place: Callable[[int], str]
) -> np.ndarray | None:
    # Headings are text to a spreadsheet, so they may keep points where the values get commas.
    mark = decimal_mark(bands.numbers) or grid.decimal
    centres = parse_numbers(bands.numbers, mark, place)
    numbered = heads.is_band_number(bands.prefix) and not heads.unit_in(bands.suffix)
    return None if numbered and not _are_wavelengths(centres) else centres


def _are_wavelengths(numbers: np.ndarray | None) -> bool:
    """Numbers under the heading "band" may still be wavelengths."""
    return numbers is not None and bool(numbers.min() >= 300 or (numbers % 1).any())


def _with_labels(values: np.ndarray, labels: list[tuple[str, list[str]]]) -> Table:
    """Name the spectra, and set apart the rows that describe the bands or sum them up."""
    labels = [each for each in labels if each[0] or not heads.counts_up(_loose(each[1]))]
    names = _names(labels, len(values))
    widths = next(
        (row for row, name in zip(values, names, strict=True) if heads.is_width(name)), None
    )
    keep = [not (heads.is_width(name) or heads.is_good_flag(name)) for name in names]
    keep[-1] &= names[-1].casefold().rstrip(":") not in ("total", "sum", "grand total")
    for row, name in zip(values.copy(), names, strict=True):
        if heads.is_good_flag(name):
            values[np.ix_(keep, row == 0)] = np.nan

    def kept(cells: list[str]) -> list[str]:
        return [unprotect(cell) for cell, wanted in zip(cells, keep, strict=True) if wanted]

    classes = {
        unprotect(heading): kept(cells)
        for heading, cells in labels
        if cells is not names or (heading and heads.name_column([heading]) is None)
        if not heads.is_axis(heading)
    }
    return Table(values[keep], kept(names), widths=widths, labels=classes)


def _names(labels: list[tuple[str, list[str]]], count: int) -> list[str]:
    """The column that is headed as names, else the text that tells most spectra apart."""
    headed = heads.name_column([heading for heading, _ in labels])
    if headed is not None:
        return labels[headed][1]
    columns = [cells for _, cells in labels]
    return max(
        columns, key=lambda cells: (not _is_numeric(cells), len(set(cells))), default=[""] * count
    )

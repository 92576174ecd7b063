"""A table with one spectrum in each row or in each column."""

import re
from collections.abc import Callable

import numpy as np

from xunmix.cube.bands import centres_in_names, counts_up
from xunmix.cube.named_bands import are_names, is_ancillary_layer, is_band_name, is_quality_layer
from xunmix.errors import UnmixError
from xunmix.io.library.delimited import headings
from xunmix.io.library.delimited.cells import (
    BLANKS,
    SEPARATOR_ADVICE,
    Row,
    find_separator,
    split_rows,
)
from xunmix.io.library.delimited.grid import Grid, rectangle
from xunmix.io.library.delimited.numbers import (
    decimal_mark,
    is_missing,
    is_number,
    is_numeric,
    numbers_among,
    parse_numbers,
)
from xunmix.io.library.delimited.orientation import axis_heading, find_orientation
from xunmix.io.library.delimited.spreadsheet import is_total, unprotect
from xunmix.io.library.file import LibraryFile, Orientation
from xunmix.io.library.raw import RawLibrary


def read_spectra_table(file: LibraryFile) -> RawLibrary:
    """Read a table of spectra, finding what the caller's options leave open."""
    text = file.text
    try:
        separator = file.separator or find_separator(text)
        return read_text_table(text, separator, file.decimal, file.spectra_in)
    except UnmixError as error:
        if file.path.with_suffix(".sli").exists():
            raise UnmixError(f"{error} If it lists classes, open {file.path.stem}.sli.") from error
        raise


def read_text_table(
    text: str, separator: str, decimal: str | None, spectra_in: Orientation | None
) -> RawLibrary:
    grid = _grid(text, separator, decimal)
    marked = [n for n, cell in enumerate(grid.cells[0]) if cell.startswith(headings.NAMED)]
    if marked and spectra_in != "columns":
        return _with_named_bands(grid, marked)
    if axis_heading(grid) is None:
        for way, turned in (("rows", grid), ("columns", grid.transposed())):
            if spectra_in in (way, None) and (columns := _named_band_columns(turned)):
                return _with_named_bands(turned, columns)
    in_rows = (spectra_in or find_orientation(grid)) == "rows"
    return _in_rows(grid) if in_rows else _in_columns(grid)


def _grid(text: str, separator: str, decimal: str | None) -> Grid:
    rows = split_rows(text, separator)
    cells, lines, columns = rectangle(_from_last_header(rows) if separator == BLANKS else rows)
    if len(cells) < 2:
        raise UnmixError(
            "It has only one row. Put the wavelengths in a row above the spectrum. "
            f"{SEPARATOR_ADVICE}"
        )
    # Where commas separate cells, a decimal comma would have been quoted throughout.
    found = decimal_mark(cells[1:].ravel().tolist()) or ("." if separator == "," else None)
    return Grid(cells, lines, columns, decimal or found)


def _from_last_header(rows: list[Row]) -> list[Row]:
    """The rows from the header on. Split at blanks, a title would pass for a row of headings."""
    numeric = (n for n, row in enumerate(rows) if 2 * sum(map(is_number, row.cells)) > len(row[1]))
    first = next(numeric, 0)
    starts_with_text = bool(rows) and not is_number(rows[first].cells[0])
    is_header = starts_with_text and headings.is_like_axis(numbers_among(rows[first].cells[1:]))
    return rows[first if is_header else max(first - 1, 0) :]


def _named_band_columns(grid: Grid) -> list[int]:
    """The columns headed like ``B8A`` or ``swir1``, unless there are wavelengths to go by."""
    header, first = list(map(unprotect, grid.cells[0])), grid.cells[1:, 0].tolist()
    named = [column for column, heading in enumerate(header) if is_band_name(heading)]
    named = [column for column in named if is_numeric(grid.cells[1:, column].tolist())]
    # Without their repeats, so that a repeated name is reported as one.
    if len(named) < 2 or not are_names(list(dict.fromkeys(header[column] for column in named))):
        return []
    if len(set(headings.band_headings(header).places) - set(named)) >= len(named):
        return []
    # The corner says what the file's first column holds, if it says anything.
    says_bands = headings.is_band_number(header[0])
    if says_bands or headings.name_column(header[:1]) is not None:
        return named if says_bands == grid.is_transposed else []
    # Spectra may well be called "red" or "B2", so an axis of numbers has the last word.
    has_axis = centres_in_names(first) is not None or headings.is_like_axis(numbers_among(first))
    return [] if has_axis and 0 not in named else named


def _with_named_bands(grid: Grid, columns: list[int]) -> RawLibrary:
    header = grid.cells[0].tolist()
    others = [column for column in range(len(header)) if column not in columns]
    for column in others:
        if not (is_ancillary_layer(header[column]) or is_quality_layer(header[column])):
            _require_no_band(grid, column, headings.BandHeadings(columns, [], "", ""))
    rows = _spectrum_rows(grid, columns)
    labels = [(header[column], grid.cells[rows, column].tolist()) for column in others]
    raw = _with_labels(grid.numbers(rows, columns, grid.decimal), labels)
    names = [unprotect(header[column]).removeprefix(headings.NAMED) for column in columns]
    if len(set(names)) < len(names):
        raise UnmixError(f"Two bands have the same name, among {names[:20]}. Remove one.")
    raw.band_names = names
    return raw


def _in_rows(grid: Grid) -> RawLibrary:
    header = grid.cells[0].tolist()
    bands = headings.band_headings(header)
    if len(bands.places) < 2 or not any(map(is_number, grid.cells[1:, bands.places].ravel())):
        raise UnmixError(
            f"Line {grid.lines[0]} does not head the columns with wavelengths or band numbers, "
            "and no column is headed 'wavelength'. Add one or the other."
        )
    label_columns = sorted(set(range(len(header))) - set(bands.places))
    for column in label_columns:
        _require_no_band(grid, column, bands)
    rows = _spectrum_rows(grid, bands.places)
    values = grid.numbers(rows, bands.places, grid.decimal)
    labels = [(header[column], grid.cells[rows, column].tolist()) for column in label_columns]
    raw = _with_labels(values, labels)
    raw.centres = _centres(grid, bands, lambda index: grid.place(0, bands.places[index]))
    about = [header[column] for column in label_columns if headings.is_axis(header[column])]
    raw.unit = headings.unit_in(" ".join([bands.prefix, bands.suffix, *about]))
    raw.axis = headings.other_axis_among([bands.prefix, bands.suffix, *about])
    return raw


def _spectrum_rows(grid: Grid, band_columns: list[int]) -> list[int]:
    """The rows below the header, without a row of units, which has neither a name nor a value."""
    below = grid.cells[1]
    is_units = not any(map(is_number, below)) and all(
        map(is_missing, np.delete(below, band_columns))
    )
    return list(range(2 if is_units else 1, len(grid.cells)))


def _require_no_band(grid: Grid, column: int, bands: headings.BandHeadings) -> None:
    """Refuse a column of labels that is really a band with a damaged heading."""
    among_bands = bands.places[0] < column < bands.places[-1]
    heading, *cells = grid.cells[:, column].tolist()
    if not is_numeric(cells) or (not heading and column == 0 and not among_bands):
        return
    # A heading such as "d13C" starts with other letters than the bands' do.
    is_word = re.match(r"[^\W\d]", heading.casefold().removeprefix(bands.prefix)) is not None
    is_damaged = _is_garbled(heading) and not (is_word and re.search(r"\d", heading))
    if not _holds_row_numbers(heading, cells) and (among_bands or is_damaged):
        raise UnmixError(
            f"{grid.place(0, column)}: {heading!r} heads numbers, but is not written like the "
            "other bands. Correct it, or remove the column."
        )


def _is_garbled(wavelength: str) -> bool:
    """Whether a cell looks like a damaged number: empty, a spreadsheet error, or mistyped."""
    is_error = is_missing(wavelength) or wavelength.casefold().startswith(("#", "inf"))
    return is_error or bool(re.search(r"\d\W?\d", wavelength))


def _in_columns(grid: Grid) -> RawLibrary:
    heading_row, axis = axis_heading(grid) or (0, _unheaded_axis(grid))
    rows = _band_rows(grid, heading_row, axis)
    columns = _spectrum_columns(grid, rows, heading_row, axis)
    labels = [
        ("name" if row == heading_row else _row_label(grid, row, axis), grid.cells[row, columns])
        for row in range(rows[0])
        if row >= heading_row or all(grid.cells[row, columns])
    ]
    raw = _with_labels(
        grid.numbers(rows, columns, grid.decimal).T,
        [(heading, cells.tolist()) for heading, cells in labels if heading],
    )
    if axis is not None:
        bands = headings.band_headings(grid.cells[rows, axis].tolist())
        raw.centres = _centres(grid, bands, lambda index: grid.place(rows[index], axis))
        raw.unit = headings.unit_in(" ".join([*grid.cells[: rows[0], axis], bands.suffix]))
        raw.axis = headings.other_axis_among(grid.cells[: rows[0], axis].tolist())
        if rows[0] and headings.is_band_number(grid.cells[heading_row, axis]):
            raw.centres = raw.centres if _are_wavelengths(raw.centres) else None
    return raw


def _unheaded_axis(grid: Grid) -> int | None:
    """The first column, if it holds wavelengths or band numbers and not a spectrum."""
    heading, *below = grid.cells[:, 0].tolist()
    numbers = numbers_among(headings.band_headings(below).numbers)
    is_axis = headings.is_like_axis(numbers) or counts_up(numbers) or not is_numeric(below)
    is_axis = is_axis or headings.other_axis_among([heading]) is not None
    return (
        0
        if is_axis or is_number(heading) or headings.is_band_number(heading) or not heading
        else None
    )


def _band_rows(grid: Grid, top: int, axis: int | None) -> list[int]:
    """The rows that hold one band each. Below them may follow totals, but no more bands."""
    if axis is None:
        return list(range(0 if is_numeric(grid.cells[0].tolist()) else 1, len(grid.cells)))
    rows = headings.band_headings(grid.cells[:, axis].tolist()).places
    if len(rows) < 2:
        raise UnmixError(f"Column {grid.columns[axis]} needs two or more wavelengths.")
    is_band = np.isin(np.arange(len(grid.cells)), rows)
    for row in np.flatnonzero(~is_band).tolist():
        cell = grid.cells[row, axis]
        is_lost = (
            row > top
            and _is_garbled(cell)
            and is_numeric(np.delete(grid.cells[row], axis).tolist())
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
        if axis is not None and rows[0] and headings.is_axis(heading):
            _require_same_axis(grid, rows, heading_row, axis, column)
        elif not (_holds_row_numbers(heading, cells) or _holds_remarks(cells)):
            columns.append(column)
    if not columns:
        raise UnmixError("It has wavelengths but no spectra. Add a column for each spectrum.")
    return columns


def _holds_row_numbers(heading: str, cells: list[str]) -> bool:
    if headings.is_band_number(heading) and len(heading) > 2:  # "B" may well name a spectrum
        return True
    is_unnamed = heading.casefold() in ("", "#", "id", "no", "no.", "nr", "row", "unnamed: 0")
    return is_unnamed and counts_up(numbers_among(cells))


def _holds_remarks(cells: list[str]) -> bool:
    return not any(map(is_number, cells)) and not all(map(_is_garbled, cells))


def _require_same_axis(grid: Grid, rows: list[int], top: int, axis: int, column: int) -> None:
    """Refuse a further column of wavelengths, unless it repeats the first in some unit."""
    first, second = (numbers_among(grid.cells[rows, each].tolist()) for each in (axis, column))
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
        if headings.is_axis(cell) or not any(map(str.isalpha, cell)) or "unit" in cell.lower()
        else cell
    )


def _centres(
    grid: Grid, bands: headings.BandHeadings, place: Callable[[int], str]
) -> np.ndarray | None:
    """The ``(band,)`` numbers in the headings; None if they only count the bands."""
    # Headings are text to a spreadsheet, so they may keep points where the values get commas.
    mark = decimal_mark(bands.numbers) or grid.decimal
    centres = parse_numbers(bands.numbers, mark, place)
    numbered = headings.is_band_number(bands.prefix) and not headings.unit_in(bands.suffix)
    return None if numbered and not _are_wavelengths(centres) else centres


def _are_wavelengths(numbers: np.ndarray | None) -> bool:
    """Numbers under the heading "band" may still be wavelengths."""
    return numbers is not None and bool(numbers.min() >= 300 or (numbers % 1).any())


def _with_labels(values: np.ndarray, labels: list[tuple[str, list[str]]]) -> RawLibrary:
    """Name the ``(spectrum, band)`` values, and take out rows of widths, flags and totals.

    ``labels`` holds pairs of a heading and one cell for each row of ``values``.
    """
    labels = [each for each in labels if each[0] or not counts_up(numbers_among(each[1]))]
    names = _names(labels, len(values))
    widths = next(
        (row for row, name in zip(values, names, strict=True) if headings.is_width(name)), None
    )
    keep = [not (headings.is_width(name) or headings.is_good_flag(name)) for name in names]
    keep[-1] &= not is_total(names[-1])
    for row, name in zip(values.copy(), names, strict=True):
        if headings.is_good_flag(name):
            values[np.ix_(keep, row == 0)] = np.nan

    def kept(cells: list[str]) -> list[str]:
        return [unprotect(cell) for cell, wanted in zip(cells, keep, strict=True) if wanted]

    classes = {
        unprotect(heading): kept(cells)
        for heading, cells in labels
        if cells is not names or (heading and headings.name_column([heading]) is None)
        if not headings.is_axis(heading)
    }
    return RawLibrary(values[keep], kept(names), widths=widths, labels=classes)


def _names(labels: list[tuple[str, list[str]]], count: int) -> list[str]:
    """The column that is headed as names, else the text that tells most spectra apart."""
    headed = headings.name_column([heading for heading, _ in labels])
    if headed is not None:
        return labels[headed][1]
    columns = [cells for _, cells in labels]
    return max(
        columns, key=lambda cells: (not is_numeric(cells), len(set(cells))), default=[""] * count
    )

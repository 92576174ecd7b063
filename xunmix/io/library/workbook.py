"""A table of spectra on a sheet of an Excel workbook."""

import csv
import io
import warnings
from collections.abc import Iterable

from xunmix.errors import UnmixError, require
from xunmix.io.library.delimited.spectra_table import read_text_table
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary

SUFFIXES = (".xlsx", ".xlsm")


def is_workbook(file: LibraryFile) -> bool:
    return file.path.suffix.lower() in SUFFIXES


def read_workbook(file: LibraryFile) -> RawLibrary:
    """Read the sheet that is asked for, or else the only one that holds spectra."""
    sheets = _sheets(file)
    if file.sheet is not None:
        if file.sheet not in sheets:
            raise UnmixError(f"It has no sheet {file.sheet!r}. Choose sheet= from {list(sheets)}.")
        sheets = {file.sheet: sheets[file.sheet]}
    read, faults = {}, []
    for name, text in sheets.items():
        try:
            read[name] = read_text_table(text, ",", file.decimal or ".", file.spectra_in)
        except UnmixError as error:
            faults.append((len(text), f"Sheet {name!r}: {error}"))
    if len(read) > 1:
        raise UnmixError(f"Several sheets hold spectra. Choose sheet= from {list(read)}.")
    # A small sheet that happens to parse must not stand in for a large one that has a fault.
    if not read or (faults and max(faults)[0] > len(sheets[next(iter(read))])):
        raise UnmixError(f"{max(faults)[1]} To read another sheet, pass sheet=.")
    return next(iter(read.values()))


def _sheets(file: LibraryFile) -> dict[str, str]:
    """Each sheet as CSV text, with the last computed values of its formulas."""
    openpyxl = require("openpyxl", "lab")
    try:
        with file.path.open("rb") as stream, warnings.catch_warnings():
            # These are about styles and charts that it would drop on saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            book = openpyxl.load_workbook(stream, data_only=True)
    except Exception as error:
        raise UnmixError(f"It is not a whole .xlsx workbook ({error}). Save it again.") from error
    return {sheet.title: _as_csv(sheet.values) for sheet in book.worksheets}


def _as_csv(rows: Iterable[tuple]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()

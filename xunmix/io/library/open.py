"""Opening a spectral library, whatever its format."""

import os
import re
from collections.abc import Sequence
from numbers import Real
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xunmix.cube.bands import unit_of
from xunmix.errors import UnmixError
from xunmix.io.library import plain, sli
from xunmix.io.library.cells import read_text
from xunmix.io.library.combine import combine, on_wavelengths
from xunmix.io.library.delimited import Orientation, read_delimited
from xunmix.io.library.missing import Missing, mask_missing
from xunmix.io.library.table import Table, to_library

File = str | os.PathLike[str]

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")
_NO_SPECTRA = re.compile(r"[.~]|readme|licen[sc]e|.*\.ancillary\.txt", re.I)
_QUANTITY = re.compile(r"(refl\w*|absorbance|intensity|values?|y)?\W*(\(.*\))?", re.I)


def open_library(
    path: File | Sequence[File],
    *,
    wavelengths: ArrayLike | None = None,
    missing: Missing = "auto",
    spectra_in: Orientation | None = None,
    decimal: str | None = None,
    units: str | None = None,
    encoding: str = "utf-8",
) -> xr.DataArray:
    """Read a spectral library.

    Parameters
    ----------
    path
        An ENVI ``.sli`` or its header, an ENVI ASCII file, an ECOSTRESS spectrum, or a CSV or TSV
        with spectra in rows or in columns. A folder or a list of them gives one library.
    wavelengths
        Wavelengths in nm to resample to while reading. By default, all that the files have.
    missing
        The value that stands for a missing band. ``"auto"`` knows the usual codes, such as
        -9999, and runs of zeros that cut into a spectrum. None takes every number as it is.
    spectra_in : {"rows", "columns"}, optional
        Which way a table runs, where its headings do not tell.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers do not tell.
    units : {"nm", "um", "cm-1"}, optional
        The unit of the bands, where a file states none or a wrong one.
    encoding
        The encoding of text files.

    Returns
    -------
    xarray.DataArray
        ``(endmember, band)``, with NaN on missing bands. ``endmember`` holds unique names and
        ``wavelength`` is in nm. Each class column is a coordinate along ``endmember``, named in
        lower case, and the coarsest is also called ``class``.
    """
    _check_options(missing, spectra_in, decimal, units)
    grid = None if wavelengths is None else _as_grid(wavelengths)
    libraries = []
    for file in _files(path):
        try:
            table = _read(file, spectra_in, decimal, encoding)
            table.unit = unit_of(units) or table.unit
            library = _finish(table, file, missing)
            libraries.append(library if grid is None else on_wavelengths(library, grid))
        except (UnmixError, OSError) as error:
            raise UnmixError(f"Cannot read the library {file}. {error}") from error
    return combine(libraries)


def _check_options(missing: object, spectra_in: object, decimal: object, units: object) -> None:
    if units is not None and unit_of(units) is None:
        raise UnmixError(f"units must be 'nm', 'um' or 'cm-1', not {units!r}.")
    if not isinstance(missing, Real) and missing not in ("auto", None):
        raise UnmixError(f"missing must be a number, 'auto' or None, not {missing!r}.")
    if spectra_in not in ("rows", "columns", None):
        raise UnmixError(f"spectra_in must be 'rows' or 'columns', not {spectra_in!r}.")
    if decimal not in (".", ",", None):
        raise UnmixError(f"decimal must be '.' or ',', not {decimal!r}.")


def _as_grid(wavelengths: ArrayLike) -> np.ndarray:
    grid = np.asarray(wavelengths)
    if grid.ndim != 1 or grid.dtype.kind not in "iuf" or not (grid >= 100).any():
        raise UnmixError("wavelengths must be a list of numbers in nm, such as range(400, 2500).")
    return grid.astype(float)


def _files(path: File | Sequence[File]) -> list[Path]:
    try:
        given = [Path(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    except TypeError:
        given = []
    if not given:
        raise UnmixError(f"open_library needs a path or a list of paths, not {path!r:.60}.")
    files = []
    for each in (each.expanduser() for each in given):
        if not each.exists():
            raise UnmixError(f"There is no file or folder {each}. Check the path.")
        files += _files_in(each) if each.is_dir() else [each]
    return files


def _files_in(folder: Path) -> list[Path]:
    files = sorted(f for f in folder.iterdir() if f.is_file() and not _NO_SPECTRA.match(f.name))
    binary = [file for file in files if file.suffix.lower() in sli.DATA_SUFFIXES]
    classes = {f"{name}.csv".lower() for file in binary for name in (file.stem, file.name)}
    text = [
        f for f in files if f.suffix.lower() in _TEXT_SUFFIXES and f.name.lower() not in classes
    ]
    # A download from ECOSTRESS has other text beside its spectra.
    ecostress = [file for file in text if file.name.lower().endswith(".spectrum.txt")]
    found = ecostress or binary + text
    if not found:
        raise UnmixError(f"The folder {folder} holds no .sli, .csv, .tsv or .txt file.")
    return found


def _read(file: Path, spectra_in: Orientation | None, decimal: str | None, encoding: str) -> Table:
    suffix = file.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise UnmixError("It is a workbook. Save the sheet as 'CSV UTF-8'.")
    is_binary = suffix in (*sli.DATA_SUFFIXES, ".hdr")
    if is_binary or (suffix not in _TEXT_SUFFIXES and sli.find_header(file)):
        return sli.read_sli(file, encoding)
    text = read_text(file, encoding)
    if plain.is_ecostress(text):
        return plain.read_ecostress(text, decimal)
    if plain.is_envi_ascii(text):
        return plain.read_envi_ascii(text, decimal)
    try:
        return read_delimited(text, spectra_in, decimal)
    except UnmixError as error:
        if file.with_suffix(".sli").exists():
            raise UnmixError(f"{error} If it lists classes, open {file.stem}.sli.") from error
        raise


def _finish(table: Table, file: Path, missing: Missing) -> xr.DataArray:
    _require_decoded(table)
    mask_missing(table, missing)
    if table.divisor != 1:
        table.values /= table.divisor
        table.notes.append(f"Values were divided by {table.divisor:g}, as the file states.")
    if len(table.names) == 1 and _QUANTITY.fullmatch(table.names[0]):
        table.names = [file.stem]  # an instrument's export, which names only the quantity
    return to_library(table)


def _require_decoded(table: Table) -> None:
    labels = (cell for heading, cells in table.labels.items() for cell in (heading, *cells))
    for text in (*table.names, *labels):
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise UnmixError(
                f"The name {text!r} is in another encoding. Save the file as UTF-8, or name the "
                "encoding, such as encoding='cp1252'."
            )

"""Opening a spectral library, whatever its format."""

import os
import re
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xunmix.cube.bands import unit_of
from xunmix.errors import UnmixError
from xunmix.io.library import (
    ecostress,
    enmap_box,
    envi_ascii,
    image,
    instrument_text,
    sli,
    spectrometers,
    usgs,
    workbook,
)
from xunmix.io.library.combine import combine, on_wavelengths
from xunmix.io.library.delimited.spectra_table import read_spectra_table
from xunmix.io.library.file import TEXT_SUFFIXES, LibraryFile, Orientation
from xunmix.io.library.missing import Missing, mask_missing
from xunmix.io.library.raw import RawLibrary, to_library

File = str | os.PathLike[str]

# Pairs of (recognises, read). The first that recognises a file reads it, so binary formats come
# before any that looks at the text.
FORMATS: list[tuple[Callable[[LibraryFile], bool], Callable[[LibraryFile], RawLibrary]]] = [
    (workbook.is_workbook, workbook.read_workbook),
    (enmap_box.is_geopackage, enmap_box.read_geopackage),
    (image.is_image, image.read_image),
    (sli.is_sli, sli.read_sli),
    (spectrometers.is_asd, spectrometers.read_asd),
    (spectrometers.is_sed, spectrometers.read_sed),
    (spectrometers.is_sig, spectrometers.read_sig),
    (enmap_box.is_geojson, enmap_box.read_geojson),
    (usgs.is_usgs, usgs.read_usgs),
    (ecostress.is_ecostress, ecostress.read_ecostress),
    (envi_ascii.is_envi_ascii, envi_ascii.read_envi_ascii),
    (instrument_text.is_instrument_text, instrument_text.read_instrument_text),
    (lambda file: True, read_spectra_table),
]

# Why a file with one of these suffixes is not read, and what to do.
_REFUSED = {
    (".xls", ".ods"): "It is a workbook in a format that is not read. Save it as .xlsx or as CSV.",
    (".xml", ".html", ".htm"): "It is markup, which is not read. Save the spectra as a CSV table.",
    (".zip", ".gz", ".7z", ".tar"): "It is an archive. Unpack it, and open its folder.",
    (".mat", ".npy", ".npz", ".nc", ".h5", ".wdf", ".hspy"): (
        "It holds arrays, not a library. Open it with xunmix.open_cube, which gives spectra too."
    ),
}
_NO_SPECTRA = re.compile(r"[.~]|readme|licen[sc]e|.*\.ancillary\.txt", re.I)
_QUANTITY = re.compile(r"(refl\w*|absorbance|intensity|values?|y)?\W*(\(.*\))?", re.I)


def open_library(
    path: File | Sequence[File],
    *,
    wavelengths: ArrayLike | None = None,
    missing: Missing = "auto",
    spectra_in: Orientation | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    units: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> xr.DataArray:
    """Read a spectral library.

    Parameters
    ----------
    path
        A CSV, TSV or ``.xlsx`` table with spectra in rows or in columns; an ENVI ``.sli`` or ASCII
        file; a spectrum of ECOSTRESS or USGS; a ``.sed``, ``.sig`` or ``.asd`` file; an
        instrument's text export; a library of EnMAP-Box; or an image of one row or column.
        A folder or a list of them gives one library.
    wavelengths
        Wavelengths in nm to resample to while reading. By default, all that the files have.
    missing
        The value that stands for a missing band. ``"auto"`` knows the usual codes, such as
        -9999, and runs of zeros that cut into a spectrum. None takes every number as it is.
    spectra_in : {"rows", "columns"}, optional
        Which way a table runs, where its headings do not tell.
    separator
        The character between the cells of a table; ``" "`` stands for any run of blanks. By
        default it is found among commas, semicolons, tabs, bars and blanks.
    decimal : {".", ","}, optional
        The decimal mark, where the numbers do not tell.
    units : {"nm", "um", "cm-1"}, optional
        The unit of the bands, where a file states none or a wrong one.
    encoding
        The encoding of text files.
    sheet
        The sheet of a workbook, where several hold spectra.

    Returns
    -------
    xarray.DataArray
        ``(endmember, band)``, with NaN on missing bands. ``endmember`` holds unique names and
        ``wavelength`` is in nm. Each class column is a coordinate along ``endmember``, named in
        lower case, and the coarsest is also called ``class``.
    """
    _check_options(missing, spectra_in, decimal, units)
    _check_separator(separator)
    grid = None if wavelengths is None else _as_grid(wavelengths)
    libraries = []
    for file in _files(path):
        try:
            raw = read_file(LibraryFile(file, spectra_in, separator, decimal, encoding, sheet))
            raw.unit = unit_of(units) or raw.unit
            library = _finish(raw, file, missing)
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


def _check_separator(separator: object) -> None:
    # The characters left out belong to numbers, quoting or line ends.
    if separator is not None and not (
        isinstance(separator, str) and re.fullmatch(r'[^\d."\r\n+-]', separator)
    ):
        raise UnmixError(
            f"separator must be one character that numbers do not hold, such as ';' or ':', "
            f"not {separator!r}."
        )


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
    text = [f for f in files if f.suffix.lower() in TEXT_SUFFIXES and f.name.lower() not in classes]
    # A download from ECOSTRESS has other text beside its spectra.
    spectra = [file for file in text if file.name.lower().endswith(".spectrum.txt")]
    scans = [
        file
        for file in files
        if file.suffix.lower() in spectrometers.SUFFIXES or spectrometers.is_asd(LibraryFile(file))
    ]
    rest = [file for file in files if file.suffix.lower() in (*workbook.SUFFIXES, ".geojson")]
    found = spectra or scans or usgs.spectra_in(folder) or binary + text or rest
    if not found:
        raise UnmixError(f"The folder {folder} holds no .sli, .csv, .txt or other file of spectra.")
    return found


def read_file(file: LibraryFile) -> RawLibrary:
    for suffixes, cause in _REFUSED.items():
        if file.path.suffix.lower() in suffixes:
            raise UnmixError(cause)
    return next(read for recognises, read in FORMATS if recognises(file))(file)


def _finish(raw: RawLibrary, file: Path, missing: Missing) -> xr.DataArray:
    _require_decoded(raw)
    mask_missing(raw, missing)
    if raw.divisor != 1:
        raw.values /= raw.divisor
        raw.notes.append(f"Values were divided by {raw.divisor:g}, as the file states.")
    if len(raw.names) == 1 and _QUANTITY.fullmatch(raw.names[0]):
        raw.names = [file.stem]  # an instrument's export, which names only the quantity
    return to_library(raw)


def _require_decoded(raw: RawLibrary) -> None:
    labels = (cell for heading, cells in raw.labels.items() for cell in (heading, *cells))
    for text in (*raw.names, *labels):
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise UnmixError(
                f"The name {text!r} is in another encoding. Save the file as UTF-8, or name the "
                "encoding, such as encoding='cp1252'."
            )

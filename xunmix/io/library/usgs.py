"""The USGS spectral library, version 7: a column of values, with wavelengths in another file."""

import re
from pathlib import Path

import numpy as np

from xunmix.errors import UnmixError
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary

_TITLE = re.compile(r"\s*(?:splib0\d|s07)\w*\s+Record\s*=\s*\d+:\s*(.*)")
# A title ends with the spectrometer, a letter for the sample's purity, and the kind of measurement.
_ENDING = re.compile(r"\s+(([A-Z]+)\d*)[a-z_]*\s+[A-Z]{4}\s*$")
_FILE_NAME = re.compile(r"splib0\d|s07")
_NO_SPECTRUM = re.compile(r"wavelength|wavenumber|bandpass|resolution|_srf", re.I)


def is_usgs(file: LibraryFile) -> bool:
    return bool(_TITLE.match(file.head))


def spectra_in(folder: Path) -> list[Path]:
    """The library's spectra in a folder and in its chapters."""
    files = [*folder.glob("*.txt"), *folder.glob("Chapter*/*.txt")]
    return sorted(f for f in files if _FILE_NAME.match(f.name) and not _NO_SPECTRUM.search(f.name))


def read_usgs(file: LibraryFile) -> RawLibrary:
    title, path = _TITLE.findall(file.head)[0], file.path
    if _NO_SPECTRUM.search(path.name):
        raise UnmixError(
            "It describes a spectrometer of the USGS library. Open a spectrum instead."
        )
    values, ending = _column(path), _ENDING.search(title)
    instrument = ending[2] if ending else ""
    centres = _companion(path, "wavelengths", instrument.replace("ASD", "ASD ")[:4], values.size)
    if centres is None:
        raise UnmixError(
            f"It is a spectrum of the USGS library splib07, and the file of its {values.size} "
            "wavelengths is missing. Put the library's splib07*_Wavelengths_*.txt for that "
            "spectrometer beside it, or in the folder above."
        )
    name = " ".join(_ENDING.sub("", title).split())
    widths = _companion(path, "bandpass", instrument, values.size)
    raw = RawLibrary(values[None], [name], centres, "um", widths, declares_missing=True)
    if chapter := re.fullmatch(r"Chapter\w_(.+)", path.absolute().parent.name):
        raw.labels["class"] = [chapter[1]]
    return raw


def _companion(spectrum: Path, word: str, instrument: str, count: int) -> np.ndarray | None:
    """The ``(count,)`` numbers of the file beside or above a spectrum that has this word."""
    for folder in spectrum.absolute().parents[:2]:
        files = [
            file
            for file in sorted(folder.glob(f"*_[{word[0]}{word[0].upper()}]{word[1:]}*.txt"))
            if _FILE_NAME.match(file.name)
        ]
        # Resampled copies of the library keep the spectrometer's name, but have only one such file.
        own = [file for file in files if instrument.strip() in file.name] or files
        found = [numbers for numbers in map(_column, own) if numbers.size == count]
        if len(found) == 1:
            return found[0]
    return None


def _column(path: Path) -> np.ndarray:
    try:
        return np.array(path.read_text("latin-1").partition("\n")[2].split(), float)
    except ValueError as error:
        raise UnmixError(f"{path.name} must hold one number on each line ({error}).") from error

"""The files of field spectrometers, each of which holds one spectrum of reflectance."""

import re
import struct

import numpy as np

from xunmix.errors import UnmixError
from xunmix.io.library.delimited.columns import read_columns
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary

SUFFIXES = (".sed", ".sig", ".asd")

_SED_DATA = re.compile(r"^Data:\s*\n(?=.*Wvl)", re.M)
_SIG_DATA = re.compile(r"^\s*data\s*=\s*\n", re.M | re.I)
_NO_REFERENCE = (
    "It holds no reflectance and no white reference to divide by. Take the ratio to a scan of the "
    "panel in the instrument's software, and export that."
)
# From "ASD File Format, version 8": the offsets of fields in the header, and its length.
_ASD_VERSION = re.compile(rb"ASD|as[d2-8]")
_ASD_KIND, _ASD_AXIS, _ASD_FORMAT, _ASD_CHANNELS, _ASD_HEADER = 186, 191, 199, 204, 484
_ASD_REFLECTANCE = 1
_ASD_TYPES = {0: "<f4", 2: "<f8"}


def is_sed(file: LibraryFile) -> bool:
    return file.path.suffix.lower() == ".sed" or bool(_SED_DATA.search(file.head))


def read_sed(file: LibraryFile) -> RawLibrary:
    """Spectral Evolution: a header, and a table whose columns depend on the settings."""
    lines, start = _lines_after(_SED_DATA, file, "Spectral Evolution", "Data:")
    headings = [heading.strip().casefold() for heading in lines[start].strip().split("\t")]
    numbers = read_columns(lines, start + 1, len(headings), file.decimal)

    def find(pattern: str) -> int | None:
        return next((n for n, text in enumerate(headings) if re.search(pattern, text)), None)

    ratio, target, white = find(r"reflect|tgt\./ref"), find(r"\(target"), find(r"\(ref")
    if ratio is not None:
        values = numbers[ratio] / (100 if "%" in headings[ratio] else 1)
    elif target is not None and white is not None:
        values = _ratio(numbers[target], numbers[white])
    else:
        raise UnmixError(_NO_REFERENCE)
    return _spectrum(file, numbers[find("wvl")], values)


def is_sig(file: LibraryFile) -> bool:
    return file.path.suffix.lower() == ".sig" or "/*** Spectra Vista" in file.head


def read_sig(file: LibraryFile) -> RawLibrary:
    """Spectra Vista: wavelength, reference, target, and reflectance in percent."""
    lines, start = _lines_after(_SIG_DATA, file, "Spectra Vista", "data=")
    numbers = read_columns(lines, start, 4, file.decimal)
    return _spectrum(file, numbers[0], numbers[3] / 100)


def is_asd(file: LibraryFile) -> bool:
    """Older files are numbered in place of a suffix, so the first bytes tell."""
    return bool(_ASD_VERSION.match(file.start)) and b"\0" in file.start


def read_asd(file: LibraryFile) -> RawLibrary:
    """ASD: the target's counts, and from version 2 on those of the white reference.

    The packages for this format are either abandoned or write a log file when imported.
    """
    content = file.path.read_bytes()
    try:
        first, step = struct.unpack_from("<ff", content, _ASD_AXIS)
        (count,) = struct.unpack_from("<H", content, _ASD_CHANNELS)
        dtype = _ASD_TYPES[content[_ASD_FORMAT]]
        values = np.frombuffer(content, dtype, count, _ASD_HEADER)
        if not count or not step > 0:
            raise UnmixError("It is an ASD file, but its header gives no channels or wavelengths.")
        if content.startswith(b"ASD"):
            has_reference = content[_ASD_KIND] == _ASD_REFLECTANCE
        else:
            # A flag, two times and the length of a remark come before the reference.
            end, layout = _ASD_HEADER + values.nbytes, struct.Struct("<H16xH")
            has_reference, remark = layout.unpack_from(content, end)
            values = _ratio(
                values, np.frombuffer(content, dtype, count, end + layout.size + remark)
            )
    except UnmixError:
        raise
    except (struct.error, ValueError, KeyError) as error:
        raise UnmixError(
            "It is an ASD file that is cut short or holds whole numbers. Copy it again, or export "
            "it as text from ViewSpec."
        ) from error
    if not has_reference:
        raise UnmixError(_NO_REFERENCE)
    return _spectrum(file, first + step * np.arange(count), values)


def _lines_after(mark: re.Pattern, file: LibraryFile, maker: str, line: str) -> tuple[list, int]:
    """The file's lines, and the index of the one that follows the mark."""
    found = mark.search(file.text)
    if found is None:
        raise UnmixError(f"A {maker} file has its values below a line {line!r}. Is it cut short?")
    return file.text.split("\n"), file.text.count("\n", 0, found.end())


def _ratio(target: np.ndarray, white: np.ndarray) -> np.ndarray:
    return target / np.where(white > 0, white, np.nan)


def _spectrum(file: LibraryFile, centres: np.ndarray, values: np.ndarray) -> RawLibrary:
    name = file.path.name if file.path.suffix[1:].isdecimal() else file.path.stem
    return RawLibrary(values.astype(float)[None], [name], centres, "nm")

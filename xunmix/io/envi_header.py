"""The text header that describes an ENVI image or spectral library."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from xunmix.errors import UnmixError

Header = dict[str, str | list[str]]

MAX_HEADER_BYTES = 16 * 2**20
DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}

_FREE_TEXT = ("description", "coordinate system string")
# These change what the data mean, so a header that gives one of them two values is refused.
_DECISIVE = (
    *("samples", "lines", "bands", "data type", "interleave", "byte order", "header offset"),
    *("wavelength", "reflectance scale factor", "data ignore value", "map info"),
)
_SPELLINGS = {
    "wavelengths": "wavelength",
    "wavelengths units": "wavelength units",
    "wavelength unit": "wavelength units",
    "wavelength_units": "wavelength units",
    "fwhms": "fwhm",
}


def read_header(path: str | PathLike[str]) -> Header:
    """Read an ENVI header.

    Keys are in lower case with single spaces. A value in braces becomes a list of strings, except
    for ``description`` and ``coordinate system string``. Every other value is one string.
    """
    path = Path(path)
    if not path.is_file():
        raise UnmixError(f"There is no ENVI header at {path}. Check the path.")
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise UnmixError(f"{path} is over 16 MB, too large for an ENVI header. Give the .hdr file.")
    try:
        return parse_header(path.read_text(encoding="utf-8-sig", errors="replace"))
    except UnmixError as error:
        raise UnmixError(f"{path}: {error}") from None


def is_esri_header(path: Path) -> bool:
    """Whether a ``.hdr`` is ESRI's kind, with lines such as ``NCOLS 600``."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(re.search(r"^\s*n?cols\s+\d", file.read(4096), re.I | re.M))


def parse_header(text: str) -> Header:
    """The fields of a header's text, as :func:`read_header` gives them."""
    if not text.lstrip().upper().startswith("ENVI"):
        raise UnmixError(
            "An ENVI header starts with the word ENVI, and this file does not. "
            "If it is one, save it as UTF-8 text with ENVI on the first line."
        )
    header: Header = {}
    for key, value in _fields(text):
        if not key.isprintable():
            raise UnmixError(f"The header's key {key!r} has invisible characters. Delete them.")
        if key in _DECISIVE and header.get(key, value) != value:
            raise UnmixError(f"The header gives '{key}' twice, with different values. Keep one.")
        header[key] = value
    return header


def header_text(header: Header, key: str, default: str = "") -> str:
    """A field as one string."""
    value = header.get(key, default)
    return value if isinstance(value, str) else ", ".join(value)


def header_list(header: Header, key: str) -> list[str]:
    """A field as a list of strings, which is empty if the field is."""
    value = header.get(key, [])
    return _split(value) if isinstance(value, str) else value


def header_numbers(header: Header, key: str, count: int | None) -> np.ndarray | None:
    """A field of numbers, ``count`` of them if that is given, or None if it is absent or empty."""
    items = [word for item in header_list(header, key) for word in item.split()]
    if not items:
        return None
    try:
        numbers = np.array([float(item) for item in items])
    except ValueError as error:
        raise UnmixError(f"The header's '{key}' must be numbers ({error}). Correct it.") from None
    if count is not None and numbers.size != count:
        raise UnmixError(
            f"The header's '{key}' has {numbers.size} values where {count} belong. "
            "Fix it, with commas between values and points for decimals."
        )
    return numbers


def header_integer(header: Header, key: str, default: int | None = None) -> int:
    """A field that is a whole number, zero or more. Without a default it is required."""
    numbers = header_numbers(header, key, 1)
    if numbers is None and default is not None:
        return default
    if numbers is None:
        raise UnmixError(f"The header has no '{key}'. Add a line '{key} = ...'.")
    if not (0 <= numbers[0] < 2**53 and numbers[0].is_integer()):
        raise UnmixError(f"The header's '{key}' must be a whole number, not {header[key]!r}.")
    return int(numbers[0])


def header_dtype(header: Header) -> np.dtype:
    """The stored data type. Cameras that leave out the byte order write little-endian."""
    code, order = header_integer(header, "data type"), header_integer(header, "byte order", 0)
    if code not in DATA_TYPES:
        raise UnmixError(
            f"The header's 'data type' is {code}; only the real types {list(DATA_TYPES)} hold "
            "spectra. Export the data as integers or floats."
        )
    if order > 1:
        raise UnmixError(f"The header's 'byte order' must be 0 or 1, not {order}.")
    return np.dtype("<>"[order] + DATA_TYPES[code])


def _fields(text: str) -> Iterator[tuple[str, str | list[str]]]:
    lines = (line.strip() for line in text.splitlines() if not line.lstrip().startswith(";"))
    key = ""
    for line in lines:
        if line.startswith("{") and key:
            value = line  # Some cameras open the braces on the line after the key.
        elif "=" in line:
            name, _, value = line.partition("=")
            key, value = " ".join(name.lower().split()), value.strip()
            key = _SPELLINGS.get(key, key)
        else:
            continue
        if value.startswith("{"):
            inside = _until_closed(key, value, lines)
            yield key, inside if key in _FREE_TEXT else _split(inside)
        elif value := value.partition(";")[0].strip():
            yield key, value
        key = "" if value else key


def _until_closed(key: str, first: str, lines: Iterator[str]) -> str:
    parts, depth = [first], first.count("{") - first.count("}")
    while depth > 0:
        line = next(lines, None)
        if line is None:
            raise UnmixError(f"The braces of '{key}' are never closed. Is the header cut short?")
        parts.append(line)
        depth += line.count("{") - line.count("}")
    return "\n".join(parts)[1:].rpartition("}")[0].strip()


def _split(listed: str) -> list[str]:
    items = [" ".join(item.split()) for item in listed.split(",")]
    return items if items[-1] else items[:-1]

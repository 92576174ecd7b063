"""ENVI spectral libraries: a binary file, its header, and perhaps a CSV of classes."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from xunmix.errors import UnmixError
from xunmix.io import envi_header as envi
from xunmix.io.library.delimited.class_table import read_classes
from xunmix.io.library.delimited.headings import unit_in
from xunmix.io.library.file import TEXT_SUFFIXES, LibraryFile
from xunmix.io.library.raw import MOST_VALUES, RawLibrary

# Fields of our own, percent-encoded: ENVI's lists can hold no comma, brace or line break.
EXACT_NAMES = "spectra exact names"
BAND_NAMES = "spectra band names"
LABELS = "spectra labels"

DATA_SUFFIXES = (".sli", ".lib", ".spl", ".esl", ".slb")


def is_sli(file: LibraryFile) -> bool:
    """Whether the file has one of the usual suffixes, or is no text and has a header beside it."""
    suffix = file.path.suffix.lower()
    return suffix in DATA_SUFFIXES or (suffix not in TEXT_SUFFIXES and bool(find_header(file.path)))


def read_sli(file: LibraryFile) -> RawLibrary:
    """Read a library from its data file or its header."""
    path = file.path
    header_path = find_header(path)
    if header_path is None:
        raise UnmixError(f"Its header is missing. Put {path.stem}.hdr beside it.")
    header = envi.read_header(header_path)
    data = _find_data(path) if path == header_path else path
    values = _values(data, header)
    count, bands = values.shape
    raw = RawLibrary(
        values,
        spectra_names(header, count),
        envi.header_numbers(header, "wavelength", bands),
        unit_in(envi.header_text(header, "wavelength units")),
        envi.header_numbers(header, "fwhm", bands),
        band_names=_listed(header, BAND_NAMES, bands) or None,
        declares_missing="data ignore value" in header,
    )
    if envi.header_text(header, "wavelength units").casefold() == "index":
        raw.centres = None
    for number, label in enumerate(envi.header_list(header, LABELS), 1):
        raw.labels[unquote(label)] = _listed(header, f"{LABELS} {number}", count) or [""] * count
    if classes := _sibling(data, f"{data.stem}.csv", f"{data.name}.csv"):
        raw.labels |= read_classes(replace(file, path=classes), raw.names)
    _apply_header(raw, header)
    return raw


def spectra_names(header: envi.Header, count: int) -> list[str]:
    names = _listed(header, EXACT_NAMES, count) or _listed(header, "spectra names", count)
    return names or [""] * count


def find_header(path: Path) -> Path | None:
    """The header of a library that is given by either of its two files."""
    if path.suffix.lower() == ".hdr":
        return path
    return _sibling(path, f"{path.name}.hdr", f"{path.stem}.hdr")


def _sibling(path: Path, *names: str) -> Path | None:
    """The first of these files that is in the same folder, in any letter case."""
    present = {file.name.casefold(): file for file in path.parent.iterdir() if file.is_file()}
    exact = (path.with_name(name) for name in names if path.with_name(name).is_file())
    loose = (present[name.casefold()] for name in names if name.casefold() in present)
    return next(exact, None) or next(loose, None)


def _find_data(header: Path) -> Path:
    names = (header.stem + suffix for suffix in (*DATA_SUFFIXES, "", ".dat", ".img"))
    if (data := _sibling(header, *names)) is None:
        raise UnmixError(f"Its data file is missing. Put {header.stem}.sli beside it.")
    return data


def _values(data: Path, header: envi.Header) -> np.ndarray:
    """The ``(spectrum, band)`` values as float64, with NaN for the ignore value."""
    if envi.header_integer(header, "bands", 1) != 1:
        raise UnmixError(
            "A spectral library has 'bands = 1'. If it is an image, correct its 'file type' and "
            "open it with xunmix.open_cube."
        )
    count, bands = (envi.header_integer(header, key) for key in ("lines", "samples"))
    if count * bands > MOST_VALUES:
        raise UnmixError(f"It has over {MOST_VALUES:,} values, the limit of a library. Split it.")
    dtype, offset = envi.header_dtype(header), envi.header_integer(header, "header offset", 0)
    size, expected = data.stat().st_size, offset + count * bands * dtype.itemsize
    if not expected <= size < expected + bands * dtype.itemsize:
        raise UnmixError(
            f"{data.name} has {size} bytes, but its header describes {expected}. Check 'samples', "
            "'lines' and 'data type', or copy the file again."
        )
    stored = np.fromfile(data, dtype, count * bands, offset=offset).reshape(count, bands)
    values = stored.astype(np.float64)
    if (ignored := envi.header_numbers(header, "data ignore value", 1)) is not None:
        values[np.isclose(values, ignored[0], rtol=1e-7, atol=0)] = np.nan
    return values


def _apply_header(raw: RawLibrary, header: envi.Header) -> None:
    if (good := envi.header_numbers(header, "bbl", raw.values.shape[1])) is not None:
        raw.values[:, good == 0] = np.nan
    scale = envi.header_numbers(header, "reflectance scale factor", 1)
    raw.divisor = float(scale[0]) if scale is not None and scale[0] > 0 else 1.0


def _listed(header: envi.Header, key: str, count: int) -> list[str]:
    items = envi.header_list(header, key)
    if items and len(items) != count:
        raise UnmixError(
            f"The header's '{key}' lists {len(items)} names for {count} spectra. "
            "Give one for each, with no comma inside a name."
        )
    return items if key == "spectra names" else [unquote(item).strip() for item in items]

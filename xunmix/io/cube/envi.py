"""ENVI images: a flat binary file beside a text header.

They are mapped into memory rather than read through rioxarray, which is several times slower,
reads a truncated file as zeros, and does not apply the reflectance scale factor.
"""

import math
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.cube.blocks import Window, decoded, file_stamp, lazy_values
from xunmix.io.cube.envi_fields import band_labels, header_decoding, map_coords
from xunmix.io.cube.request import Request
from xunmix.io.envi_header import (
    Header,
    header_dtype,
    header_integer,
    header_list,
    header_text,
    read_header,
)

_DIMS = {"bsq": ("band", "y", "x"), "bil": ("y", "band", "x"), "bip": ("y", "x", "band")}
_SIZE_KEYS = {"band": "bands", "y": "lines", "x": "samples"}
_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".hyspex", ".cube")


def read_envi(request: Request) -> xr.DataArray:
    """Open an ENVI image by the path of its header or of its data."""
    request.refuse_choices("An ENVI file")
    by_header = request.path.suffix.lower() == ".hdr"
    header_path = request.path if by_header else find_header(request.path)
    assert header_path is not None, "a data file comes here only if it has a header"
    header = read_header(header_path)
    _refuse_other_layouts(header)
    dims = _stored_dims(header)
    shape = tuple(header_integer(header, _SIZE_KEYS[dim]) for dim in dims)
    path = find_data(header_path, _DATA_SUFFIXES) if by_header else request.path
    start, dtype = header_integer(header, "header offset", 0), header_dtype(header)
    _check_size(path, start, dtype, shape, dims)
    decoding = header_decoding(header, dims)
    read = decoded(partial(_map_window, path, dtype, start, shape), decoding)
    sizes = dict(zip(dims, shape, strict=True))
    values = lazy_values(read, sizes, file_stamp(path, header_path))
    coords, attrs = band_labels(header)
    coords |= map_coords(header, (sizes["y"], sizes["x"]))
    kind = f"ENVI {_interleave(header).upper()}, {dtype.name}"
    return xr.DataArray(values, coords, attrs={**attrs, "format": kind, "decoding": str(decoding)})


def has_header(data: Path) -> bool:
    return find_header(data) is not None


def find_header(data: Path) -> Path | None:
    """The header of a data file: its name with ``.hdr`` added, or in place of its suffix."""
    names = (stem + suffix for stem in (data.name, data.stem) for suffix in (".hdr", ".HDR"))
    return next((data.with_name(name) for name in names if data.with_name(name).is_file()), None)


def find_data(header: Path, suffixes: tuple[str, ...]) -> Path:
    """The one file that a header describes."""
    if header.with_suffix("").is_file():
        return header.with_suffix("")
    beside = [path for path in header.parent.iterdir() if path.stem == header.stem]
    found = sorted(path for path in beside if path.suffix.lower() in suffixes and path.is_file())
    if len(found) != 1:
        cause = f"could describe {[path.name for path in found]}" if found else "has no data file"
        raise UnmixError(
            f"The header {header} {cause}. Give the path of the data file, which must lie "
            "beside the header and have the same name up to the suffix."
        )
    return found[0]


def _map_window(
    path: Path, dtype: np.dtype, start: int, shape: tuple[int, ...], window: Window
) -> np.ndarray:
    return np.memmap(path, dtype, "r", start, shape)[window]


def _interleave(header: Header) -> str:
    # With one band, all three interleaves are the same.
    return header_text(header, "interleave", "bsq" if header.get("bands") == "1" else "").lower()


def _stored_dims(header: Header) -> tuple[str, ...]:
    if _interleave(header) not in _DIMS:
        raise UnmixError(
            f"The header's 'interleave' must be bsq, bil or bip, not {_interleave(header)!r}."
        )
    return _DIMS[_interleave(header)]


def _refuse_other_layouts(header: Header) -> None:
    if "library" in header_text(header, "file type").lower():
        raise UnmixError("This is a spectral library, not an image. Use xunmix.open_library.")
    if header_integer(header, "file compression", 0):
        raise UnmixError(
            "The data file is compressed. Decompress it with gunzip, and delete the line "
            "'file compression' from the header."
        )
    for key in ("major frame offsets", "minor frame offsets"):
        if set(header_list(header, key)) - {"0"}:
            raise UnmixError(f"'{key}' is not supported. Convert the file with gdal_translate.")


def _check_size(
    path: Path, start: int, dtype: np.dtype, shape: tuple[int, ...], dims: tuple[str, ...]
) -> None:
    if 0 in shape:
        raise UnmixError("The header's 'samples', 'lines' and 'bands' must be at least 1.")
    expected, actual = math.prod(shape) * dtype.itemsize, path.stat().st_size - start
    sizes = (
        f"{path} holds {actual} bytes of data, where its header describes {expected} "
        f"({' x '.join(map(str, shape))} of {dtype.name})"
    )
    if actual < expected:
        raise UnmixError(f"{sizes}. It is truncated: copy it again, or correct the header.")
    if actual - expected >= expected / max(shape[dims.index("y")], shape[dims.index("band")]):
        advice = "The rest is ignored: check the header's sizes, 'data type' and 'header offset'."
        warnings.warn(f"{sizes}. {advice}", UnmixWarning, stacklevel=5)

"""ENVI images: a flat binary file beside a text header."""

import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.cube.blocks import Decoding, Window, file_stamp, lazy_values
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
# Small enough to be decoded while it is still in the processor's cache.
_PIECE_BYTES = 2**19


@dataclass(frozen=True)
class RawImage:
    """Reads blocks of whole rows, in the file's own order."""

    path: Path
    start: int
    dtype: np.dtype
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    decoding: Decoding

    def __call__(self, window: Window) -> np.ndarray:
        rows = window[self.dims.index("y")]
        with self.path.open("rb", buffering=0) as file:
            if self.dims[0] == "band":
                return self._read_planes(file, rows)
            block = np.empty((rows.stop - rows.start, *self.shape[1:]), np.float32)
            self._fill(block, file, rows.start, self.decoding)
            return block

    def _read_planes(self, file: BinaryIO, rows: slice) -> np.ndarray:
        bands, lines, samples = self.shape
        block = np.empty((bands, rows.stop - rows.start, samples), np.float32)
        gains = np.broadcast_to(np.ravel(self.decoding.gain), bands)
        offsets = np.broadcast_to(np.ravel(self.decoding.offset), bands)
        for band, plane in enumerate(block):
            decoding = replace(self.decoding, gain=gains[band], offset=offsets[band])
            self._fill(plane, file, band * lines + rows.start, decoding)
        return block

    def _fill(self, rows: np.ndarray, file: BinaryIO, first: int, decoding: Decoding) -> None:
        row_bytes = rows[0].size * self.dtype.itemsize
        file.seek(self.start + first * row_bytes)
        step = max(1, _PIECE_BYTES // row_bytes)
        for start in range(0, len(rows), step):
            piece = rows[start : start + step]
            stored = piece if self.dtype == piece.dtype else np.empty(piece.shape, self.dtype)
            if file.readinto(stored.view(np.uint8)) != stored.nbytes:  # type: ignore[attr-defined]
                raise UnmixError(f"{self.path} was cut short after it was opened. Open it again.")
            decoding(stored, piece)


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
    image = RawImage(path, start, dtype, dims, shape, header_decoding(header, dims))
    sizes = dict(zip(dims, shape, strict=True))
    whole_rows = [1 if dim == "y" else size for dim, size in sizes.items()]
    stamp = file_stamp(path, header_path)
    values = lazy_values(image, sizes, stamp, whole_rows, max_block_bytes=math.inf)
    coords, attrs = band_labels(header)
    coords |= map_coords(header, (sizes["y"], sizes["x"]))
    kind = f"ENVI {_interleave(header).upper()}, {dtype.name}"
    return xr.DataArray(
        values, coords, attrs={**attrs, "format": kind, "decoding": str(image.decoding)}
    )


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

"""What the fields of an ENVI header say about values, bands and georeferencing."""

import contextlib
import shutil
import tempfile
import warnings
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.gdal_tags import name_coords
from xunmix.io.envi_header import Header, header_integer, header_list, header_numbers, header_text
from xunmix.io.gdal import open_raster, raster_coords

_ATTRIBUTE_FOR_KEY = {
    "description": "description",
    "sensor type": "sensor",
    "wavelength units": "wavelength_units",
    "z plot titles": "z_plot_titles",
}
_PLACE_KEYS = ("map info", "coordinate system string", "projection info")
_ONE_PIXEL = "ENVI\nsamples = 1\nlines = 1\ndata type = 1\ninterleave = bsq\n"


def header_decoding(header: Header, dims: Sequence[str]) -> Decoding:
    """Gains, offsets, the reflectance scale factor and the ignore value."""
    n_bands = header_integer(header, "bands")
    scalings = [
        (
            _finite(header, f"{kind} gain values", n_bands, default=1),
            _finite(header, f"{kind} offset values", n_bands, default=0),
        )
        for kind in ("data", "data reflectance")
    ]
    # ENVI writes gains of one and offsets of zero where it knows none.
    gain, offset = scalings[0] if Decoding(*scalings[0]).rescales else scalings[1]
    divisor = _finite(header, "reflectance scale factor", 1, default=1)
    if divisor[0] <= 0:
        raise UnmixError(f"The header's 'reflectance scale factor' is {divisor[0]}. Correct it.")
    # Converters write one scaling in both ways; to apply both would scale twice.
    if not np.allclose(gain * divisor, 1):
        gain, offset = gain / divisor, offset / divisor
    nodata = header_numbers(header, "data ignore value", 1)
    along_bands = [-1 if dim == "band" else 1 for dim in dims]
    return Decoding(
        gain.reshape(along_bands), offset.reshape(along_bands), () if nodata is None else (*nodata,)
    )


def band_labels(header: Header) -> tuple[dict[Hashable, xr.Variable], dict[str, str]]:
    """The coordinates along the bands as they are written, and the attributes that explain them."""
    n_bands = header_integer(header, "bands")
    fields = {key: _along_bands(header, key, n_bands) for key in ("wavelength", "fwhm", "bbl")}
    coords: dict[Hashable, xr.Variable] = {
        key: xr.Variable("band", values) for key, values in fields.items() if values is not None
    }
    names = header_list(header, "band names")
    coords = (name_coords(names) if len(names) == n_bands else {}) | coords
    attrs = {name: header_text(header, key) for key, name in _ATTRIBUTE_FOR_KEY.items()}
    return coords, {
        name: text for name, text in attrs.items() if text.lower() not in ("", "unknown")
    }


def map_coords(header: Header, shape: tuple[int, int]) -> dict[Hashable, xr.Variable]:
    """The georeferencing, as GDAL understands it."""
    if not header_list(header, "map info"):
        return {}
    _check_map_info(header_list(header, "map info"))
    place = "".join(
        f"{key} = {{{header_text(header, key)}}}\n" for key in _PLACE_KEYS if key in header
    )
    with stand_in(place.replace(" = ", "=")) as raster:
        return raster_coords(raster, shape)


@contextlib.contextmanager
def stand_in(fields: str = "", n_bands: int = 1, aux: Path | None = None) -> Iterator[Any]:
    """An open raster of one pixel, with these header fields and this ``.aux.xml`` file.

    GDAL knows ENVI's datums and projections and its own sidecar, but refuses many real headers.
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "one.hdr").write_text(f"{_ONE_PIXEL}bands = {n_bands}\n{fields}", "utf-8")
        Path(folder, "one.img").write_bytes(bytes(n_bands + 1))
        if aux is not None:
            shutil.copyfile(aux, Path(folder, "one.img.aux.xml"))
        with open_raster(Path(folder, "one.img")) as raster:
            yield raster


def _along_bands(header: Header, key: str, n_bands: int) -> np.ndarray | None:
    """A list with a number for each band. Programs that select bands often leave the old one."""
    numbers = header_numbers(header, key, None)
    if numbers is None or numbers.size == n_bands:
        return numbers
    warnings.warn(
        f"The header's '{key}' has {numbers.size} values for {n_bands} bands, so it is ignored. "
        "Correct it, with commas between values and points for decimals.",
        UnmixWarning,
        stacklevel=2,
    )
    return None


def _finite(header: Header, key: str, count: int, default: float) -> np.ndarray:
    numbers = header_numbers(header, key, count)
    if numbers is None:
        return np.array([float(default)])
    if not np.isfinite(numbers).all():
        raise UnmixError(f"The header's '{key}' must be finite. Correct it.")
    return numbers


def _check_map_info(items: list[str]) -> None:
    """Refuse a damaged ``map info``, in which GDAL would read text as zero."""
    angles = [item.partition("=")[2] for item in items if item.lower().startswith("rotation")]
    numbers = _finite({"map info": items[1:7] + angles}, "map info", 6 + len(angles), default=0)
    if numbers.size < 6 or not numbers[4:6].all():
        raise UnmixError("The header's 'map info' gives no pixel size. Correct or delete it.")

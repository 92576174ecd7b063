"""What the fields of an ENVI header say about values, bands and georeferencing."""

import tempfile
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from xunmix.cube.bands import centres_in_names
from xunmix.errors import UnmixError
from xunmix.io.cube.decoding import Decoding
from xunmix.io.envi_header import Header, header_integer, header_list, header_numbers, header_text
from xunmix.io.gdal import open_raster, raster_coords

_ATTRIBUTE_FOR_KEY = {
    "description": "description",
    "sensor type": "sensor",
    "wavelength units": "wavelength_units",
    "z plot titles": "z_plot_titles",
}
_PLACE_KEYS = ("map info", "coordinate system string", "projection info")
_ONE_PIXEL = "ENVI\nsamples = 1\nlines = 1\nbands = 1\ndata type = 1\ninterleave = bsq\n"


def header_decoding(header: Header, dims: Sequence[str]) -> Decoding:
    """Gains, offsets, the reflectance scale factor and the ignore value."""
    n_bands = header_integer(header, "bands")
    kind = "data" if header_list(header, "data gain values") else "data reflectance"
    gain = _finite(header, f"{kind} gain values", n_bands, default=1)
    offset_key = "data offset values" if "data offset values" in header else f"{kind} offset values"
    offset = _finite(header, offset_key, n_bands, default=0)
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
    fields = {key: header_numbers(header, key, n_bands) for key in ("wavelength", "fwhm", "bbl")}
    coords: dict[Hashable, xr.Variable] = {
        key: xr.Variable("band", values) for key, values in fields.items() if values is not None
    }
    names = header_list(header, "band names")
    named = centres_in_names(names) if len(names) == n_bands else None
    if "wavelength" not in coords and named is not None:
        coords["wavelength"] = xr.Variable("band", named.values, {"units": named.unit})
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
    # GDAL knows ENVI's datums and projections but refuses many real headers, so it is given a
    # minimal one with only these fields.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "place.hdr").write_text(_ONE_PIXEL + place.replace(" = ", "="), "utf-8")
        Path(folder, "place.img").write_bytes(bytes(2))
        with open_raster(Path(folder, "place.img")) as raster:
            return raster_coords(raster, shape)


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

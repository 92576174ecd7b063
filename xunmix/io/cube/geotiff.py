"""GeoTIFF, COG and the other rasters that GDAL reads, with their band labels.

``rioxarray.open_rasterio`` is not used: it makes a chunk of each band, keeps only the first band's
tags, and applies neither a mask band nor an ENVI header beside the file.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from rasterio.enums import MaskFlags

from xunmix.errors import UnmixError
from xunmix.io.cube import enmap, envi
from xunmix.io.cube.blocks import Window, file_stamp, lazy_values
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.envi_fields import band_labels, header_decoding, map_coords
from xunmix.io.cube.request import Request
from xunmix.io.envi_header import DATA_TYPES, Header, header_integer, header_text, read_header
from xunmix.io.gdal import open_raster, raster_coords

SUFFIXES = (".tif", ".tiff", ".cog", ".jp2", ".vrt")

_DIMS = ("band", "y", "x")
_BAND_TAGS = ("wavelength", "fwhm", "bbl")
_IMAGERY_TAGS = {"central_wavelength_um": "wavelength", "fwhm_um": "fwhm"}


def read_geotiff(request: Request) -> xr.DataArray:
    """Open a raster. Its own tags come first, then an ENVI header or EnMAP's XML beside it."""
    request.refuse_choices("A GeoTIFF")
    path = request.path
    with open_raster(path) as raster:
        if raster.dtypes[0].startswith("complex"):
            raise UnmixError(f"{path} holds complex numbers. Export real spectra.")
        header = _header_beside(path, raster)
        coords, attrs = band_labels(header) if header else ({}, {})
        coords, decoding = enmap.with_metadata(
            path, raster.count, coords, _decoding(raster, header)
        )
        coords |= _tag_coords(raster)
        coords |= raster_coords(raster, raster.shape) or map_coords(header, raster.shape)
        sizes = dict(zip(_DIMS, (raster.count, *raster.shape), strict=True))
        read = partial(_read_window, path, decoding)
        stamp = (*file_stamp(path), decoding.fingerprint())
        values = lazy_values(read, sizes, stamp, (1, *raster.block_shapes[0]))
        return xr.DataArray(
            values, coords, attrs=_attrs(raster) | attrs | {"decoding": str(decoding)}
        )


def is_tiff_header(path: Path) -> bool:
    """Whether this is an ENVI header that describes a TIFF rather than a flat file."""
    return path.suffix.lower() == ".hdr" and _describes_tiff(read_header(path))


def read_by_header(request: Request) -> xr.DataArray:
    """Open the TIFF that an ENVI header describes."""
    return read_geotiff(replace(request, path=envi.find_data(request.path, SUFFIXES)))


def _read_window(path: Path, decoding: Decoding, window: Window) -> np.ndarray:
    extent = tuple((part.start, part.stop) for part in window[1:])
    with open_raster(path) as raster:
        block = decoding(raster.read(window=extent))
        if MaskFlags.per_dataset in raster.mask_flag_enums[0]:
            block[:, raster.read_masks(1, window=extent) == 0] = np.nan
    return block


def _describes_tiff(header: Header) -> bool:
    return "tif" in (header_text(header, "file type") + header_text(header, "interleave")).lower()


def _header_beside(path: Path, raster: Any) -> Header:
    """The header of the same name, unless it has other bands and so belongs to another file."""
    found = envi.find_header(path)
    header = {} if found is None else read_header(found)
    return header if header_integer(header, "bands", 0) == raster.count else {}


def _decoding(raster: Any, header: Header) -> Decoding:
    gain, offset = (np.reshape(each, (-1, 1, 1)) for each in (raster.scales, raster.offsets))
    own = Decoding(gain, offset, () if raster.nodata is None else (raster.nodata,))
    # A header of another data type belongs to the file that this one was converted from.
    stated = DATA_TYPES.get(header_integer(header, "data type", 0))
    if stated is None or np.dtype(stated) != raster.dtypes[0]:
        return own
    beside = header_decoding(header, _DIMS)
    return replace(own if own.rescales else beside, nodata=own.nodata + beside.nodata)


def _tag_coords(raster: Any) -> dict[Hashable, xr.Variable]:
    tags = [_lower(raster.tags(index)) for index in raster.indexes]
    coords: dict[Hashable, xr.Variable] = {
        key: xr.Variable("band", [float(band[key]) for band in tags])
        for key in _BAND_TAGS
        if all(key in band for band in tags)
    }
    # GDAL rounds these to 1 nm, so they are used only where the band's own tags are absent.
    imagery = [_lower(raster.tags(index, ns="IMAGERY")) for index in raster.indexes]
    for key, name in _IMAGERY_TAGS.items():
        if name not in coords and all(key in band for band in imagery):
            values = [float(band[key]) for band in imagery]
            coords[name] = xr.Variable("band", values, {"units": "um"})
    alpha = np.array([colour.name == "alpha" for colour in raster.colorinterp])
    if alpha.any():
        coords["good_band"] = xr.Variable("band", ~alpha)
    return coords


def _attrs(raster: Any) -> dict[str, Any]:
    """The file's tags and band names, in the attributes where rioxarray would put them."""
    kind = "GeoTIFF" if raster.driver == "GTiff" else raster.driver
    attrs = {**_lower(raster.tags(1)), **_lower(raster.tags())}
    attrs |= {"long_name": raster.descriptions} if all(raster.descriptions) else {}
    attrs |= {"units": raster.units[0]} if raster.units[0] else {}
    return attrs | {"format": f"{kind}, {raster.dtypes[0]}"}


def _lower(tags: dict[str, str]) -> dict[str, Any]:
    return {key.lower(): value for key, value in tags.items()}

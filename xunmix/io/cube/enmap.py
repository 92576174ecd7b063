"""EnMAP products, whose band centres and gains are in an XML file beside the image."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.request import reading

_IMAGE_MARK = "SPECTRAL_IMAGE"
_FIELDS = ("wavelengthCenterOfBand", "FWHMOfBand", "GainOfBand", "OffsetOfBand")

Coords = dict[Hashable, xr.Variable]


def with_metadata(
    image: Path, n_bands: int, coords: Coords, decoding: Decoding
) -> tuple[Coords, Decoding]:
    """Add what ``*METADATA.XML`` says, if the image is named as EnMAP's are and has one."""
    metadata = _find_metadata(image)
    if metadata is None:
        return coords, decoding
    centres, widths, gain, offset = _band_table(metadata, image, n_bands).T
    coords = coords | {
        "wavelength": xr.Variable("band", centres, {"units": "nm"}),
        "fwhm": xr.Variable("band", widths, {"units": "nm"}),
    }
    if decoding.rescales:
        return coords, decoding
    return coords, replace(decoding, gain=gain.reshape(-1, 1, 1), offset=offset.reshape(-1, 1, 1))


def _find_metadata(image: Path) -> Path | None:
    product, mark, _ = image.name.upper().partition(_IMAGE_MARK)
    beside = image.parent.iterdir() if mark else ()
    return next((path for path in beside if path.name.upper() == f"{product}METADATA.XML"), None)


def _band_table(metadata: Path, image: Path, n_bands: int) -> np.ndarray:
    """A ``(band, 4)`` array of centres, widths, gains and offsets."""
    with reading(metadata):
        bands = ElementTree.parse(metadata).findall(".//bandCharacterisation/bandID")
        table = np.array([[float(band.findtext(key, "")) for key in _FIELDS] for band in bands])
    # Level 1B has one image for each detector, and one list for both with VNIR first.
    if len(table) > n_bands and f"{_IMAGE_MARK}_VNIR" in image.name.upper():
        return table[:n_bands]
    if len(table) > n_bands and f"{_IMAGE_MARK}_SWIR" in image.name.upper():
        return table[-n_bands:]
    if len(table) != n_bands:
        raise UnmixError(
            f"{metadata} lists {len(table)} bands, but {image.name} has {n_bands}. "
            "If the image is a subset, move it to a folder without that file."
        )
    return table

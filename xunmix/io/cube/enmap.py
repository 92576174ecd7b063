"""EnMAP products, whose band centres and gains are in an XML file beside the image."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import xarray as xr

from xunmix.cube.bands import wavelengths_nm
from xunmix.errors import UnmixError
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.gdal_tags import Coords
from xunmix.io.cube.request import reading

_IMAGE_MARK = "SPECTRAL_IMAGE"
_FIELDS = ("wavelengthCenterOfBand", "FWHMOfBand", "GainOfBand", "OffsetOfBand")
# In nm. Tags round the centres by less, and the bands of one detector are over 4 nm apart.
_SAME_BAND = 0.51


def with_metadata(
    image: Path,
    n_bands: int,
    coords: Coords,
    decoding: Decoding,
    along_bands: tuple[int, ...] = (-1, 1, 1),
) -> tuple[Coords, Decoding]:
    """Add what ``*METADATA.XML`` says, if the image is named as EnMAP's are and has one."""
    metadata = _find_metadata(image)
    if metadata is None:
        return coords, decoding
    with reading(metadata):
        root = ElementTree.parse(metadata)
        bands = root.findall(".//bandCharacterisation/bandID")
        table = np.array([[float(band.findtext(key, "")) for key in _FIELDS] for band in bands])
        background = float(root.findtext(".//backgroundValue") or "nan")
    places = _places(image, n_bands, table[:, 0], coords)
    if places is None:
        raise UnmixError(
            f"{metadata} lists {len(table)} bands, but {image.name} has {n_bands}, and nothing "
            "says which they are. Move the image to a folder without that file."
        )
    centres, widths, gain, offset = table[places].T
    coords = coords | {
        "wavelength": xr.Variable("band", centres, {"units": "nm"}),
        "fwhm": xr.Variable("band", widths, {"units": "nm"}),
    }
    # At level 2 a count of zero is a reflectance of zero, which dark water does reach.
    is_fill = np.isfinite(background) and (background != 0 or "L2A" not in image.name.upper())
    stated = Decoding(gain.reshape(along_bands), offset.reshape(along_bands))
    return coords, decoding.or_else(replace(stated, nodata=(background,) if is_fill else ()))


def _find_metadata(image: Path) -> Path | None:
    product, mark, _ = image.name.upper().partition(_IMAGE_MARK)
    beside = image.parent.iterdir() if mark else ()
    return next((path for path in beside if path.name.upper() == f"{product}METADATA.XML"), None)


def _places(image: Path, n_bands: int, centres: np.ndarray, coords: Coords) -> np.ndarray | None:
    """Which of the product's bands the image holds, in its own order."""
    every, name = np.arange(len(centres)), image.name.upper()
    labels = {key: coord for key, coord in coords.items() if coord.dims == ("band",)}
    own = wavelengths_nm(xr.Dataset(coords=labels), "band") if labels else None
    if own is not None and np.abs(own[:, None] - centres).min(axis=1).max() < _SAME_BAND:
        return np.abs(own[:, None] - centres).argmin(axis=1)
    if name.endswith(".VRT"):
        sources = [int(each.text or 0) - 1 for each in ElementTree.parse(image).iter("SourceBand")]
        if len(sources) == n_bands and "_SWIR" not in name and np.isin(sources, every).all():
            return np.array(sources)
    # Level 1B has one image for each detector, and one list for both with VNIR first.
    if len(every) > n_bands and f"{_IMAGE_MARK}_SWIR" in name:
        return every[-n_bands:]
    if len(every) > n_bands and f"{_IMAGE_MARK}_VNIR" in name:
        return every[:n_bands]
    return every if len(every) == n_bands else None

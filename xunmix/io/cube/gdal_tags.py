"""What the metadata of a raster that GDAL has opened say about its values and bands."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xunmix.cube.band_names import GOOD_BAND_NAMES, WAVELENGTH_NAMES, WAVENUMBER_NAMES, WIDTH_NAMES
from xunmix.cube.bands import BAND_NAME, centres_in_names, unit_of
from xunmix.cube.named_bands import are_names
from xunmix.io.cube.decoding import Decoding

Coords = dict[Hashable, xr.Variable]

_BAND_TAGS = {
    "wavelength": WAVELENGTH_NAMES,
    "wavenumber": WAVENUMBER_NAMES,
    "fwhm": WIDTH_NAMES,
    "bbl": GOOD_BAND_NAMES,
}
_NUMBER_AND_UNIT = re.compile(r"\s*([-+]?[\d.]+(?:[eE][-+]?\d+)?)\s*(\S*)\s*")


def tag_decoding(raster: Any, along_bands: tuple[int, ...] = (-1, 1, 1)) -> Decoding:
    gain, offset = (np.reshape(each, along_bands) for each in (raster.scales, raster.offsets))
    return Decoding(gain, offset, () if raster.nodata is None else (raster.nodata,))


def tag_coords(raster: Any) -> Coords:
    """The coordinates along the bands, from each band's tags."""
    coords: Coords = {}
    # GDAL rounds those of the domain IMAGERY to 1 nm, so the band's own tags come last and win.
    for domain in ("IMAGERY", None):
        tags = [_lower(raster.tags(index, ns=domain)) for index in raster.indexes]
        for name, known in _BAND_TAGS.items():
            for key in filter(known.is_coordinate, tags[0]):
                if (coord := _tag_coord([band.get(key, "") for band in tags], key)) is not None:
                    coords[name] = coord
    alpha = np.array([colour.name == "alpha" for colour in raster.colorinterp])
    return coords | ({"good_band": xr.Variable("band", ~alpha)} if alpha.any() else {})


def name_coords(names: Any) -> Coords:
    """The coordinate that a file's band names give: their wavelengths, or else themselves."""
    centres = centres_in_names(names) if all(names) else None
    if centres is not None:
        return {"wavelength": xr.Variable("band", centres.values, {"units": centres.unit})}
    return {BAND_NAME: xr.Variable("band", list(names))} if are_names(names) else {}


def tag_attrs(raster: Any) -> dict[str, Any]:
    """The file's tags, in the attributes where rioxarray would put them."""
    attrs = {**_lower(raster.tags(1)), **_lower(raster.tags())}
    return attrs | ({"units": raster.units[0]} if raster.units[0] else {})


def _tag_coord(texts: list[str], key: str) -> xr.Variable | None:
    """Numbers such as ``450`` or ``450 nm``, if every band has one."""
    found = [match for match in map(_NUMBER_AND_UNIT.fullmatch, texts) if match]
    if len(found) < len(texts):
        return None
    unit = unit_of(found[0][2]) or unit_of(key.rpartition("_")[2].removeprefix("wavelength"))
    return xr.Variable("band", [float(each[1]) for each in found], {"units": unit} if unit else {})


def _lower(tags: dict[str, str]) -> dict[str, Any]:
    return {key.lower(): value for key, value in tags.items()}

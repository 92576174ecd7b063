"""Bands that go by a name, such as ``B8A`` or ``swir16``, and the layers that come with them."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xunmix.cube.band_names import heading_words
from xunmix.cube.bands import BAND_NAME, centres_in_names, counts_up, listed_names

_NUMBERED = re.compile(r"(?:^|_)(?:b|band_?)0*(\d+a?)(?=_|$)")
# STAC's common names, with the spellings that other catalogues use.
_COMMON = re.compile(
    r"(?:^|_)(coastal(?:_?aerosol)?|blue|green|yellow|red_?edge_?\d*|red|nir_?(?:\d*|narrow|broad)"
    r"|swir_?\d*|cirrus|pan|lwir\d*|thermal)(?:_\d+m)?$"
)
_SYNONYMS = {
    "coastalaerosol": "coastal",
    "nirnarrow": "nir08",
    "nirbroad": "nir",
    "swir1": "swir16",
    "swir2": "swir22",
    "thermal": "lwir",
}
_QUALITY = re.compile(
    r"(?:^|_)(?:scl|b?qa\d*|qc|pixelquality|quality|flags?|[a-z]*masks?|clouds?|clp|clm|cldprb"
    r"|snwprb|msk|state|valid)(?=_|$)"
)
# What catalogues deliver beside reflectance: atmosphere, angles, temperature and indices.
_ANCILLARY = re.compile(
    r"(?:^|_)(?:aot|wvp|tci|visual|preview|[sv][za]a|[sv]zen|raz|zenith|azimuth|angle|opacity|st"
    r"|lwir\d*|thermal|[tud]rad|atran|emis|emsd|cdist|nd[a-z]i|evi2?|nbr|dem|elevation|day_of_year"
    r"|lat|lon|latitude|longitude)(?=_|$)"
)
_PLACEHOLDER = re.compile(r"(band|layer|channel|col(umn)?|v|x)?_?\d+")


def band_key(name: Hashable) -> str:
    """One spelling for each band: ``B02``, ``b2`` and ``SR_B2`` give the same key."""
    words = _words(name)
    if numbered := _NUMBERED.search(words):
        return f"b{numbered[1]}"
    key = (common[1] if (common := _COMMON.search(words)) else words).replace("_", "")
    return _SYNONYMS.get(key, key)


def is_band_name(name: Hashable) -> bool:
    """Whether this is a satellite's name for a band, by its number or its colour."""
    words = _words(name)
    return bool(_NUMBERED.search(words) or _COMMON.search(words)) and not is_quality_layer(name)


def is_quality_layer(name: Hashable) -> bool:
    return bool(_QUALITY.search(_words(name)))


def is_ancillary_layer(name: Hashable) -> bool:
    return bool(_ANCILLARY.search(_words(name)))


def band_names(obj: xr.DataArray | xr.Dataset, band: Hashable) -> list[str] | None:
    """The name of each band, from a coordinate of text or from rioxarray's ``long_name``."""
    for name in (band, BAND_NAME):
        if (names := text_along(obj, name, band)) is not None and are_names(names):
            return names
    whole = obj.attrs.get("long_name")
    is_listed = isinstance(whole, tuple | list) and are_names(whole)
    return listed_names(obj, band) if is_listed else None


def text_along(obj: xr.DataArray | xr.Dataset, name: Hashable, band: Hashable) -> list[str] | None:
    """The values of a coordinate, if it holds a text for each band."""
    if name not in obj.coords or obj[name].dims != (band,) or obj[name].dtype.kind not in "OSUT":
        return None
    items = [each.decode() if isinstance(each, bytes) else each for each in obj[name].values]
    return list(map(str, items)) if all(each and isinstance(each, str) for each in items) else None


def are_names(texts: Sequence[object]) -> bool:
    """Whether these tell bands apart, and are neither wavelengths nor "Band 1", "Band 2", ..."""
    if not all(texts) or len(set(texts)) < len(texts) or centres_in_names(texts) is not None:
        return False
    return not (only_count(texts) and all(_PLACEHOLDER.fullmatch(_words(text)) for text in texts))


def only_count(texts: Sequence[object]) -> bool:
    """Whether these differ only in a number that counts the bands, as ``b1``, ``b2``, ... do."""
    parts = [re.split(r"(\d+)", str(text)) for text in texts]
    if len({len(each) for each in parts}) != 1:
        return False
    varying = [column for column in zip(*parts, strict=True) if len(set(column)) > 1]
    is_number = len(varying) == 1 and varying[0][0].isdecimal()
    return is_number and counts_up(np.array(list(map(int, varying[0]))))


def _words(name: Hashable) -> str:
    return "_".join(heading_words(str(name)))

"""Lining the bands of spectra or of a second image up with a cube's, by their labels."""

import textwrap
from collections.abc import Hashable

import numpy as np
import xarray as xr

from xunmix.cube.bands import band_centres
from xunmix.cube.named_bands import band_names, only_count, text_along
from xunmix.cube.sensors import band_keys
from xunmix.errors import UnmixError

Labelled = xr.DataArray | xr.Dataset


def places_by_label(
    other: Labelled, own: Hashable, cube: Labelled, band: Hashable, what: str
) -> np.ndarray | None:
    """For each of the cube's bands, its index along ``own`` in ``other``, or -1 if it is not there.

    None if one side has no labels, so that only position is left. This is for sides that do not
    both have wavelengths.
    """
    theirs, ours = _spellings(other, own), _spellings(cube, band)
    sensor = cube.attrs.get("sensor") or other.attrs.get("sensor")
    for have, want in ((band_keys(a, sensor), band_keys(b, sensor)) for a in theirs for b in ours):
        if set(have) <= set(want) or set(want) <= set(have):
            return np.array([have.index(key) if key in have else -1 for key in want])
    if theirs and ours and not (only_count(theirs[0]) and only_count(ours[0])):
        raise UnmixError(
            f"{what} and the cube name their bands differently: {_some(theirs[0])} against "
            f"{_some(ours[0])}. Select the bands that they share, rename them, or give both "
            "their wavelengths with .unmix.label(sensor=...)."
        )
    for names, unnamed, side in ((theirs, (cube, band), what), (ours, (other, own), "The cube")):
        if names and not only_count(names[0]) and band_centres(*unnamed) is not None:
            raise UnmixError(
                f"{side} has only names for the bands ({_some(names[0])}), and the other side only "
                "wavelengths. Give it wavelengths with .unmix.label(sensor=...) or "
                ".unmix.label(wavelength=...), or pass the spectra's .values to match by position."
            )
    return _places_by_number(other, own, cube, band)


def in_band_order(
    other: xr.DataArray, own: Hashable, cube: xr.DataArray, band: Hashable, what: str
) -> xr.DataArray:
    """``other`` on the cube's bands, if both name them and it has them all; else as it is."""
    if band_names(other, own) is None or band_names(cube, band) is None:
        return other
    places = places_by_label(other, own, cube, band, what)
    return other if places is None or (places < 0).any() else other.isel({own: places})


def _spellings(obj: Labelled, band: Hashable) -> list[list[str]]:
    """The bands' own names, and STAC's common names where those tell them apart."""
    found = (band_names(obj, band), text_along(obj, "common_name", band))
    return [names for names in found if names and len(set(names)) == len(names)]


def _places_by_number(
    other: Labelled, own: Hashable, cube: Labelled, band: Hashable
) -> np.ndarray | None:
    """Band numbers may count from anywhere, so only the same ones in another order say anything."""
    have, want = other.indexes.get(own), cube.indexes.get(band)
    if have is None or want is None or not (have.is_unique and want.is_unique):
        return None
    reordered = set(have) == set(want) and not have.equals(want)
    return have.get_indexer(want) if reordered else None


def _some(names: list[str]) -> str:
    return textwrap.shorten(", ".join(names), 80, placeholder=" ...")

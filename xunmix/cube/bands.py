"""Wavelengths, band widths and bad bands, however a cube happens to carry them."""

import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xunmix.cube.band_names import (
    GOOD_BAND_NAMES,
    OTHER_AXIS_NAMES,
    WAVELENGTH_NAMES,
    WAVENUMBER_NAMES,
    WIDTH_NAMES,
    Names,
    plain_name,
)
from xunmix.errors import UnmixWarning

BAND_NAME = "band_name"
GOOD_BAND = "good_band"
WAVENUMBER = "cm-1"

_NM_PER_UNIT = {"angstrom": 0.1, "nm": 1.0, "um": 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}
_UNIT_SPELLINGS = {
    "nm": r"nm|nanomet(er|re)s?",
    # U+FFFD is what is left of the micro sign in a header that Windows saved.
    "um": r"[uμ\ufffd]m|microns?|micromet(er|re)s?",
    "mm": r"mm|millimet(er|re)s?",
    "cm": r"cm|centimet(er|re)s?",
    "m": r"m|met(er|re)s?",
    "angstrom": r"å|[aå]ngstr[oö]e?ms?",
    WAVENUMBER: r"wave_?numbers?.*|1/cm|cm\^?\*{0,2}[({]?-1[)}]?|cm⁻¹",
}
_NO_UNIT = ("", "unknown", "none", "1", "unitless", "<unspecified>")
_NUMBER_AND_WORD = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)[\s_]*((?:cm-1|1/cm|[^\W\d_]|\ufffd)*)")


class Centres(NamedTuple):
    """Band centres or widths as they are stored, and their unit."""

    values: np.ndarray  # (band,)
    unit: str


def unit_of(text: object) -> str | None:
    """Our symbol for a unit of wavelength or wavenumber."""
    spelled = re.sub(r"^(?:\w+_)?[(\[](.+)[)\]]$", r"\1", plain_name(text))  # "Nanometers (nm)"
    return next((unit for unit, way in _UNIT_SPELLINGS.items() if re.fullmatch(way, spelled)), None)


def is_spectral_coordinate(name: Hashable, attrs: Mapping) -> bool:
    """Whether a coordinate says, by its name or CF attributes, that it holds band centres."""
    return _named(WAVELENGTH_NAMES, name, attrs) or _named(WAVENUMBER_NAMES, name, attrs)


def is_band_metadata(name: Hashable, attrs: Mapping) -> bool:
    """Whether a coordinate holds band centres, band widths or good-band flags."""
    named = WIDTH_NAMES.is_coordinate(name) or GOOD_BAND_NAMES.is_coordinate(name)
    return named or is_spectral_coordinate(name, attrs)


def wavelengths_nm(spectra: xr.DataArray | xr.Dataset, band: Hashable) -> np.ndarray | None:
    """Band centres in nm, in the bands' own order; NaN where a centre is not positive."""
    centres = band_centres(spectra, band)
    if centres is None:
        return None
    values = np.where(centres.values > 0, centres.values, np.nan)
    return 1e7 / values if centres.unit == WAVENUMBER else _in_nm(values, centres.unit)


def band_widths_nm(spectra: xr.DataArray | xr.Dataset, band: Hashable) -> np.ndarray | None:
    """Full widths at half maximum in nm."""
    widths, centres = band_widths(spectra, band), wavelengths_nm(spectra, band)
    if widths is None or centres is None:
        return None
    if widths.unit == WAVENUMBER:
        return widths.values * centres**2 / 1e7
    return _in_nm(widths.values, widths.unit)


def good_bands(cube: xr.DataArray | xr.Dataset, band: Hashable) -> np.ndarray:
    """False for each band that the producer or the user marked as bad."""
    flags = [
        np.nan_to_num(coord.values.astype(float)) != 0
        for name, coord in _band_coords(cube, band).items()
        if GOOD_BAND_NAMES.is_coordinate(name)
    ]
    return np.all(flags, axis=0) if flags else _good_bands_in_attrs(cube, band)


def spectral_axis(obj: xr.DataArray | xr.Dataset, band: Hashable) -> tuple[np.ndarray, str]:
    """Values and label of the horizontal axis of a spectrum: nm, wavenumbers or band numbers."""
    centres = band_centres(obj, band)
    if centres is None:
        own = _band_coords(obj, band).get(band)
        if own is None:
            return np.arange(obj.sizes[band]), str(band)
        label = str(own.attrs.get("long_name", band))
        return own.values, f"{label} ({own.attrs['units']})" if "units" in own.attrs else label
    if centres.unit == WAVENUMBER:
        return centres.values, "Wavenumber (cm⁻¹)"
    return _in_nm(centres.values, centres.unit), "Wavelength (nm)"


def standard_band_coords(cube: xr.DataArray, band: Hashable) -> dict[str, xr.Variable]:
    """``wavelength`` in nm or ``wavenumber``, ``fwhm`` and ``good_band``, as far as known."""
    coords = {GOOD_BAND: xr.Variable((band,), good_bands(cube, band))}
    centres, widths = band_centres(cube, band), band_widths(cube, band)
    if centres is None:
        return coords
    name, unit = ("wavenumber", WAVENUMBER) if centres.unit == WAVENUMBER else ("wavelength", "nm")
    coords[name] = xr.Variable((band,), spectral_axis(cube, band)[0], {"units": unit})
    if widths is not None and (widths.unit == WAVENUMBER) == (unit == WAVENUMBER):
        values = widths.values if unit == WAVENUMBER else band_widths_nm(cube, band)
        coords["fwhm"] = xr.Variable((band,), values, {"units": unit})
    return coords


def band_centres(obj: xr.DataArray | xr.Dataset, band: Hashable) -> Centres | None:
    """The band centres from a coordinate, else from the attributes that rioxarray leaves."""
    coords = _band_coords(obj, band)
    for name, coord in coords.items():
        if is_spectral_coordinate(name, coord.attrs):
            centres = _named_centres(obj, name, coord)
            if centres is not None:
                return centres
    own = _unnamed_centres(band, coords[band]) if band in coords else None
    return own or _centres_in_text(obj, band) or _centres_in_attrs(obj, band)


def band_widths(obj: xr.DataArray | xr.Dataset, band: Hashable) -> Centres | None:
    """Band widths as stored. Without a unit of their own, they share that of the centres."""
    centres = band_centres(obj, band)
    if centres is None:
        return None
    for name, coord in _band_coords(obj, band).items():
        if WIDTH_NAMES.is_coordinate(name):
            unit = unit_of(coord.attrs.get("units")) or _unit_in_name(name) or centres.unit
            return Centres(coord.values.astype(float), unit)
    widths = _for_each_band(obj, band, _numbers(_attribute(obj, "fwhm")))
    return None if widths is None else Centres(widths, centres.unit)


def centres_in_names(names: Sequence[object]) -> Centres | None:
    """Centres from band names such as ``band 1 (418.2 nm)``, ``560nm_green`` or ``wl_865``."""
    found = [_centre_in_name(str(name)[-80:]) for name in names]
    pairs = [pair for pair in found if pair is not None]
    if not pairs or len(pairs) < len(found) or len({unit for _, unit in pairs}) > 1:
        return None
    values, unit = np.array([value for value, _ in pairs]), pairs[0][1]
    if len(names) > 1 and np.ptp(values) == 0:
        return None
    if unit is not None:
        return Centres(values, unit)
    may_count = "band" in plain_name(names[0])
    return (
        Centres(values, _guess_unit(values)) if _look_like_wavelengths(values, may_count) else None
    )


def listed_names(obj: xr.DataArray | xr.Dataset, band: Hashable) -> list[str] | None:
    """The names that rioxarray keeps for the whole file in ``long_name``, for the bands held."""
    names = obj.attrs.get("long_name")
    listed = _for_each_band(obj, band, np.array(names if isinstance(names, tuple | list) else ()))
    return None if listed is None else list(map(str, listed))


def other_axis(obj: xr.DataArray | xr.Dataset, band: Hashable) -> Centres | None:
    """The bands' positions on an axis that is no wavelength, such as energy loss or m/z."""
    own = _band_coords(obj, band).get(band)
    if own is None or band_centres(obj, band) is not None:
        return None
    unit = str(own.attrs.get("units", ""))
    is_named = _named(OTHER_AXIS_NAMES, band, own.attrs) and not counts_up(own.values)
    is_measured = plain_name(unit) not in _NO_UNIT
    return Centres(own.values.astype(float), unit) if is_named or is_measured else None


def counts_up(numbers: np.ndarray) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..., as band and row numbers are."""
    return bool(numbers.size and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _centre_in_name(name: str) -> tuple[float, str | None] | None:
    """The number that has a spectral unit after it, else the number that ends the name."""
    matches = list(_NUMBER_AND_WORD.finditer(name))
    for match in reversed(matches):
        # A name such as "B04_10m" gives the size of its pixels.
        if (unit := unit_of(match[2])) not in (None, "m", "cm", "mm"):
            return float(match[1]), unit
    is_last = matches and not matches[-1][2] and not name[matches[-1].end() :].strip(") ")
    return (float(matches[-1][1]), None) if is_last else None


def _named(known: Names, name: Hashable, attrs: Mapping) -> bool:
    names = (name, attrs.get("standard_name"), attrs.get("long_name"))
    return any(map(known.is_coordinate, names))


def _band_coords(obj: xr.DataArray | xr.Dataset, band: Hashable) -> dict[Hashable, xr.Variable]:
    """The numeric ``(band,)`` variables that may describe the bands, in memory."""
    variables = obj.variables if isinstance(obj, xr.Dataset) else obj.coords.variables
    # `chunk` makes even these few numbers lazy. They are computed here rather than on a cluster.
    return {
        name: variable.to_base_variable().compute(scheduler="synchronous")
        for name, variable in variables.items()
        if variable.dims == (band,)
        and variable.dtype.kind in "biuf"
        and (name in (band, "band") or is_band_metadata(name, variable.attrs))
    }


def _named_centres(
    obj: xr.DataArray | xr.Dataset, name: Hashable, coord: xr.Variable
) -> Centres | None:
    values, stated = coord.values.astype(float), coord.attrs.get("units", "")
    unit = unit_of(stated) or _unit_in_name(name)
    if unit is not None:
        return Centres(values, unit)
    if plain_name(stated) not in _NO_UNIT or _is_placeholder(values):
        return None
    if _named(WAVENUMBER_NAMES, name, coord.attrs):
        return Centres(values, WAVENUMBER)
    return _centres_in_header_units(obj, values)


def _centres_in_header_units(obj: xr.DataArray | xr.Dataset, values: np.ndarray) -> Centres | None:
    """Centres with no unit of their own, in the unit that ENVI's header attributes state."""
    stated = _attribute(obj, "wavelength_units") or ""
    unit = unit_of(stated)
    if unit is None and plain_name(stated) not in _NO_UNIT:
        return None
    if unit is None and re.search("wavenumber|cm-1", plain_name(_attribute(obj, "z_plot_titles"))):
        unit = WAVENUMBER
    if unit is None and _is_band_index(values):
        return None
    # The attribute survives a conversion between nm and micrometres, so the values overrule it.
    stale = (unit == "nm" and values.max() < 30) or (unit == "um" and values.min() > 150)
    return Centres(values, _guess_unit(values) if unit is None or stale else unit)


def _unnamed_centres(band: Hashable, coord: xr.Variable) -> Centres | None:
    """Centres from the dimension's own coordinate, whose name does not say what it holds."""
    values, stated = coord.values.astype(float), coord.attrs.get("units", "")
    unit = unit_of(stated)
    if unit is not None:
        return Centres(values, unit)
    is_generic = re.search("band|channel|spectral|dim_", plain_name(band))
    if is_generic and plain_name(stated) in _NO_UNIT and _look_like_wavelengths(values):
        return Centres(values, _guess_unit(values))
    return None


def _centres_in_text(obj: xr.DataArray | xr.Dataset, band: Hashable) -> Centres | None:
    """Centres from a coordinate of band names."""
    texts = (obj.coords[name] for name in (band, BAND_NAME) if name in obj.coords)
    found = (
        centres_in_names(coord.values.astype(str).tolist())
        for coord in texts
        if coord.dims == (band,) and coord.dtype.kind in "OSU"
    )
    return next(filter(None, found), None)


def _centres_in_attrs(obj: xr.DataArray | xr.Dataset, band: Hashable) -> Centres | None:
    listed = _for_each_band(obj, band, _numbers(_attribute(obj, "wavelength")))
    if listed is not None and not _is_placeholder(listed):
        return _centres_in_header_units(obj, listed)
    names = obj.attrs.get("long_name")
    named = centres_in_names(names) if isinstance(names, tuple | list) else None
    values = None if named is None else _for_each_band(obj, band, named.values)
    return None if named is None or values is None else Centres(values, named.unit)


def _good_bands_in_attrs(cube: xr.DataArray | xr.Dataset, band: Hashable) -> np.ndarray:
    listed = _numbers(_attribute(cube, "bbl"))
    flags = _for_each_band(cube, band, listed)
    if flags is not None:
        return flags != 0
    if listed.size > 1 and not listed.all():
        warnings.warn(
            f"The bbl attribute lists {listed.size} bands that cannot be matched to this cube's, "
            "so it is ignored. Delete it, and mark bad bands with cube.unmix.exclude(...).",
            UnmixWarning,
            stacklevel=2,
        )
    return np.ones(cube.sizes[band], bool)


def _for_each_band(
    obj: xr.DataArray | xr.Dataset, band: Hashable, listed: np.ndarray
) -> np.ndarray | None:
    """Match a list in the attributes, which describes the whole file, to the bands now held."""
    names = obj.attrs.get("long_name")
    saved_from_subset = isinstance(names, tuple | list) and len(names) != listed.size
    # rioxarray copies the tags of the first band alone to the attributes.
    if listed.size < 2 or saved_from_subset:
        return None
    numbers = _band_coords(obj, band).get("band")
    # rioxarray numbers the file's bands from 1, and those numbers follow every selection.
    numbered = numbers is not None and numbers.dtype.kind in "iu"
    if numbers is not None and numbered and np.isin(numbers, 1 + np.arange(listed.size)).all():
        return listed[numbers.values - 1]
    return listed if listed.size == obj.sizes[band] else None


def _attribute(obj: xr.DataArray | xr.Dataset, name: str) -> Any:
    found = (value for key, value in obj.attrs.items() if plain_name(key) in (name, name + "s"))
    # The header's whole list may stand beside the first band's tag, in another case.
    return max(found, key=lambda value: _numbers(value).size, default=None)


def _numbers(listed: Any) -> np.ndarray:
    if listed is None:
        return np.empty(0)
    items = listed.strip("{} \n").split(",") if isinstance(listed, str) else listed
    try:
        return np.array(items, dtype=float).ravel()
    except (TypeError, ValueError):
        return np.empty(0)


def _unit_in_name(name: Hashable) -> str | None:
    return unit_of(plain_name(name)[-2:]) if plain_name(name).endswith(("_nm", "_um")) else None


def _is_placeholder(values: np.ndarray) -> bool:
    """Whether these are band numbers or zeros, which headers give for unknown wavelengths."""
    return not values.any() or counts_up(values)


def _is_band_index(values: np.ndarray) -> bool:
    """Whether these are band numbers after a selection: whole, and some too small for nm."""
    return bool((values == np.round(values)).all() and ((values > 0) & (values < 100)).any())


def _look_like_wavelengths(values: np.ndarray, may_count: bool = True) -> bool:
    """Whether unlabelled numbers have the range and spacing of wavelengths in nm or um.

    Steps of one are a field spectrometer's, unless the numbers ``may_count`` the bands.
    """
    if values.size == 0:
        return False
    low, high = values.min(), values.max()
    if (values == np.round(values)).all():
        is_spaced = not may_count or (np.abs(np.diff(values)) > 1).any()
        return bool(low >= 300 and 650 <= high <= 30_000 and is_spaced)
    return bool((low >= 0.15 and high <= 30) or (low >= 150 and high <= 30_000))


def _guess_unit(values: np.ndarray) -> str:
    largest = np.nanmax(values, initial=0)
    return "m" if largest < 1e-3 else "um" if largest < 100 else "nm"


def _in_nm(values: np.ndarray, unit: str) -> np.ndarray:
    # Rounded so that 0.4174 micrometres is 417.4 nm, and a selection by value finds it.
    return values if unit == "nm" else np.round(values * _NM_PER_UNIT[unit], 9)

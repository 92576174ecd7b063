"""The one table of names under which cubes and library files describe their bands.

Patterns match whole names in lower case, with underscores between words. A heading is matched more
loosely than a coordinate: "Wavelength (nm) in air" or "centre" in a table of spectra can only be
the spectral axis, whereas a cube's ``wavelength_bounds`` or ``centre`` is something else.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple

_WAVELENGTH = r"wave_?lengths?"
_WAVENUMBER = r"wave_?numbers?"
_WAVELENGTH_SHORT = r"lambda|wl|wvl"
_WAVENUMBER_OTHER = r"wn|raman_?shift"
_WIDTH = r"band_?widths?|full_width_half_max"
_GOOD = r"good_(band|wavelength)s?|bbl"
_CENTRE = r"cent(er|re)s?"
_CENTRAL = r"cent(er|re|ral)_"


def plain_name(name: Hashable) -> str:
    """A name without its differences in case and spacing."""
    return str(name).strip().casefold().replace(" ", "_")


def heading_words(text: str) -> list[str]:
    """The words of a heading in lower case, without punctuation."""
    return re.findall(r"[^\W_]+", text.casefold())


class Names(NamedTuple):
    """What one quantity may be called, as a cube's coordinate and as a table's heading."""

    coordinate: str
    heading: str

    def is_coordinate(self, name: Hashable) -> bool:
        return bool(re.fullmatch(self.coordinate, plain_name(name)))

    def is_heading(self, text: str) -> bool:
        return bool(re.fullmatch(self.heading, "_".join(heading_words(text))))


WAVELENGTH_NAMES = Names(
    rf"((band_)?{_CENTRAL}|radiation_|sensor_band_central_radiation_)?{_WAVELENGTH}"
    rf"(_3d|_nm|_um|_{_CENTRE})?|band_{_CENTRE}|{_WAVELENGTH_SHORT}",
    rf"(band_|{_CENTRAL})*(wave_?len.*|wave|{_WAVELENGTH_SHORT}|λ|wv|wellenl.+|longueur_d_onde"
    rf"|longitud_de_onda)(_.*)?|(band_)?{_CENTRE}(_[^_]+)?",
)
WAVENUMBER_NAMES = Names(
    rf"(.*radiation_)?{_WAVENUMBER}|{_WAVENUMBER_OTHER}",
    rf"(band_|{_CENTRAL})*(wave_?num.*|{_WAVENUMBER_OTHER})(_.*)?",
)
WIDTH_NAMES = Names(rf"fwhms?(_nm|_um)?|{_WIDTH}", rf"(fwhms?|{_WIDTH})(_.*)?")
GOOD_BAND_NAMES = Names(_GOOD, _GOOD)
# Spectral axes that are no wavelengths, from electron, mass and magnetic resonance spectroscopy.
_OTHER_AXIS = (
    r"(binding_|kinetic_|photon_)?energy(_?loss)?|k?ev|m[_/]?z|mass_to_charge|ppm|chemical_?shift"
    r"|two_?theta|2_?theta"
)
OTHER_AXIS_NAMES = Names(_OTHER_AXIS, rf"({_OTHER_AXIS})(_(k?ev|ppm|da|deg\w*))?")

BAND_DIMENSION = re.compile(
    rf"(number_of_|n_?|spectral_)?(bands?|channels?|{_WAVELENGTH}|{_WAVENUMBER})(_.+)?"
    rf"|spectral|spectral_axis|{_WAVELENGTH_SHORT}|{_WAVENUMBER_OTHER}|{_OTHER_AXIS}"
    r"|frequency|features?"
)

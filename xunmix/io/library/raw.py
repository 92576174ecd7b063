"""What every reader gives, and how it becomes a labelled array."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from xunmix.cube.bands import GOOD_BAND, standard_band_coords
from xunmix.errors import UnmixError
from xunmix.spectra.names import unique_names

MOST_VALUES = 50_000_000

_CLASS_COLUMN = re.compile(r"class|categor|group|type|level|cover")
_TAKEN_NAMES = ("endmember", "band", "wavelength", "wavenumber", "fwhm", GOOD_BAND)


@dataclass
class RawLibrary:
    """Spectra as a file states them, before units, missing values and names are tidied."""

    values: np.ndarray  # (spectrum, band)
    names: list[str]
    centres: np.ndarray | None = None  # (band,)
    unit: str | None = None  # of centres and widths; if None, it is guessed from their values
    widths: np.ndarray | None = None  # (band,)
    labels: dict[str, list[str]] = field(default_factory=dict)  # a cell for each spectrum
    notes: list[str] = field(default_factory=list)
    divisor: float = 1.0  # what the file says that its values are multiplied by
    band_names: list[str] | None = None
    axis: str | None = None  # what the centres are, if they are no wavelengths, such as "m/z"
    declares_missing: bool = False  # whether the file names its own code for a missing value


def to_library(raw: RawLibrary) -> xr.DataArray:
    """The ``(endmember, band)`` array, with names, wavelengths and classes."""
    if not np.isfinite(raw.values).any():
        raise UnmixError("It holds no spectra with values.")
    labels = {label_name(name): _one_spelling(column) for name, column in raw.labels.items()}
    if "class" not in labels and (column := _class_column(labels)):
        labels = {"class": labels[column], **labels}
    coords = {name: ("endmember", np.array(column, str)) for name, column in labels.items()}
    return xr.DataArray(
        raw.values,
        dims=("endmember", "band"),
        coords={"endmember": unique_names(raw.names), **band_coords(raw), **coords},
        attrs={"notes": " ".join(raw.notes)} if raw.notes else {},
        name="endmembers",
    )


def label_name(heading: str) -> str:
    """A column's heading as the name of a coordinate."""
    name = re.sub(r"\W+", "_", _folded(heading)).strip("_") or "label"
    return f"{name}_label" if name in _TAKEN_NAMES else name


def _class_column(labels: dict[str, list[str]]) -> str | None:
    """The coarsest column that is headed like a class, else the coarsest that groups spectra."""
    kinds = {name: len(set(column) - {""}) for name, column in labels.items()}
    headed = [name for name in labels if _CLASS_COLUMN.search(name)]
    grouping = [name for name, column in labels.items() if 1 < kinds[name] < len(column)]
    return min(
        headed or grouping, key=lambda name: (kinds[name] < 2, kinds[name], name), default=None
    )


def _one_spelling(column: list[str]) -> list[str]:
    """Spell "Soil", "soil" and "soil." as most rows do, so that they are one class."""
    usual: dict[str, str] = {}
    for text, _ in Counter(column).most_common():
        usual.setdefault(_folded(text), text)
    return [usual[_folded(text)] for text in column]


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def band_coords(raw: RawLibrary) -> dict[Hashable, xr.Variable]:
    """The labels of the bands: their wavelengths and widths, their names, or another axis."""
    names: dict[Hashable, xr.Variable] = {}
    if raw.band_names is not None:
        names["band"] = xr.Variable("band", raw.band_names)
    if raw.centres is None:
        return names
    if raw.axis is not None:
        return {"band": xr.Variable("band", raw.centres, _axis_attrs(raw.axis))}
    unit = _believable_unit(raw.centres, raw.unit)
    attrs = {"units": unit} if unit else {}
    coords = {"wavelength": ("band", raw.centres, attrs)}
    if raw.widths is not None and (raw.widths > 0).any():
        coords["fwhm"] = ("band", raw.widths, attrs)
    standard = standard_band_coords(xr.DataArray(raw.centres, coords, "band"), "band")
    return names | {name: coord for name, coord in standard.items() if name != GOOD_BAND}


def _axis_attrs(heading: str) -> dict[str, str]:
    """The name and the unit in a heading such as "Energy loss (eV)"."""
    unit = re.search(r"(?i)(?<![a-z])(k?eV|ppm|m/z)(?![a-z])", heading)
    name = re.sub(r"\s*[(\[].*", "", heading).strip(" _")
    return {"long_name": name} | ({"units": unit[1]} if unit else {})


def _believable_unit(centres: np.ndarray, unit: str | None) -> str | None:
    """The stated unit, unless the centres were plainly converted between nm and micrometres."""
    known = centres[centres > 0]
    if unit == "nm" and known.size and known.max() < 100:
        return "um"
    if unit == "um" and known.size and known.min() > 150:
        return "nm"
    return unit

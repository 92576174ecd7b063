"""Known spectra on the bands of a cube."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xunmix.core.pixels.resample import resample, same_grid
from xunmix.cube.align_bands import places_by_label
from xunmix.cube.bands import WAVENUMBER, band_centres, band_widths_nm, other_axis, wavelengths_nm
from xunmix.cube.named_bands import band_names
from xunmix.errors import UnmixError
from xunmix.spectra.table import as_spectra
from xunmix.spectra.units import library_scale

__all__ = ["Aligned", "align_spectra", "library_scale"]


@dataclass(frozen=True)
class Aligned:
    """Spectra on a cube's bands.

    Attributes
    ----------
    values : (K, M) ndarray
        float64, in the order given; NaN where a spectrum does not cover a band.
    covered : (M,) ndarray
        True for the bands that all spectra cover.
    names : list of str
        One for each spectrum, each different.
    coords : dict
        The spectra's other coordinates along ``endmember``, such as classes, as Variables.
    notes : list of str
        What was done to the spectra, in sentences to record with the result.
    """

    values: np.ndarray
    covered: np.ndarray
    names: list[str]
    coords: dict[Hashable, xr.Variable]
    notes: list[str]


def align_spectra(spectra: Any, cube: xr.DataArray | xr.Dataset, band: Hashable) -> Aligned:
    """Put known spectra on a cube's bands: by wavelength, else by name, else by position.

    Parameters
    ----------
    spectra
        An ``(endmember, band)`` DataArray in either order, a single spectrum, a Dataset with
        ``endmembers``, or a 2-D array with one spectrum in each row.
    cube
        The cube, or a result. Only its coordinates are read.
    band
        The cube's spectral dimension.

    Returns
    -------
    Aligned
        With exact duplicates merged.
    """
    spectra, merged = merge_duplicates(as_spectra(spectra, band))
    values, resampled = on_bands(spectra, cube, band)
    names = spectra["endmember"].values.tolist()
    covered = np.isfinite(values).all(axis=0)
    if not covered.any():
        raise no_overlap(spectra, cube, band, values)
    notes = merged + resampled
    if not covered.all():
        notes.append(f"The spectra cover {covered.sum()} of the cube's {covered.size} bands.")
    return Aligned(values, covered, names, endmember_coords(spectra), notes)


def endmember_coords(spectra: xr.DataArray) -> dict[Hashable, xr.Variable]:
    """The coordinates along ``endmember``, other than the names."""
    return {
        name: xr.Variable(("endmember",), coord.values, coord.attrs)
        for name, coord in spectra.coords.items()
        if coord.dims == ("endmember",) and name != "endmember"
    }


def merge_duplicates(spectra: xr.DataArray) -> tuple[xr.DataArray, list[str]]:
    """Keep the first of spectra that are exactly equal, with a note that names the others."""
    names = spectra["endmember"].values.tolist()
    first: dict[bytes, int] = {}
    repeats = []
    for place, row in enumerate(spectra.values):
        # NaN and zero each have several bit patterns; with one, equal rows have equal bytes.
        original = first.setdefault(np.where(np.isnan(row), np.nan, row + 0.0).tobytes(), place)
        if original != place:
            repeats.append(f"{names[place]!r} into {names[original]!r}")
    notes = [f"Exact duplicates were merged: {_some(repeats)}."] if repeats else []
    return spectra.isel(endmember=list(first.values())), notes


def on_bands(
    spectra: xr.DataArray, cube: xr.DataArray | xr.Dataset, band: Hashable
) -> tuple[np.ndarray, list[str]]:
    """The spectra's ``(K, M)`` values on the cube's M bands, and notes on how they were matched."""
    own = spectra.dims[1]
    source, target = _axes(spectra, cube, band)
    if source is None or target is None:
        return _without_wavelengths(spectra, cube, band)
    widths = [band_widths_nm(spectra, own), band_widths_nm(cube, band)]
    if _both_in_wavenumbers(spectra, cube, band):
        widths = [
            None if width is None else width * axis**2 / 1e7
            for width, axis in zip(widths, (source, target), strict=True)
        ]
    values = resample(spectra.values, source, target, *map(_usable, widths))
    moved = not same_grid(source, target)
    return values, ["The spectra were resampled to the cube's wavelengths."] * moved


def no_overlap(
    spectra: xr.DataArray, cube: xr.DataArray | xr.Dataset, band: Hashable, values: np.ndarray
) -> UnmixError:
    """The error for spectra that leave no band to work with."""
    names = spectra["endmember"].values
    empty = [repr(str(name)) for name in names[np.isnan(values).all(axis=1)]]
    source, target = wavelengths_nm(spectra, spectra.dims[1]), wavelengths_nm(cube, band)
    if len(empty) == len(names) and source is not None and target is not None:
        return UnmixError(
            f"The spectra ({_span(source[np.isfinite(spectra.values).any(axis=0)])}) do not "
            f"overlap the cube's bands ({_span(target)}), or are too sparse to interpolate there. "
            "Check the wavelengths and their units on both."
        )
    cause = f"{_some(empty)} cover none of them" if empty else "they cover different ones"
    return UnmixError(
        f"None of the cube's bands is covered by all spectra: {cause}. "
        "Leave some out with .drop_sel(endmember=[...])."
    )


def _without_wavelengths(
    spectra: xr.DataArray, cube: xr.DataArray | xr.Dataset, band: Hashable
) -> tuple[np.ndarray, list[str]]:
    """Like ``on_bands``, where at least one side has no wavelengths."""
    own = spectra.dims[1]
    source, target = other_axis(spectra, own), other_axis(cube, band)
    if source is not None and target is not None:
        if source.unit and target.unit and source.unit.casefold() != target.unit.casefold():
            raise UnmixError(
                f"The spectra's bands are in {source.unit} and the cube's in {target.unit}. "
                "Convert one of the two coordinates, and its units attribute."
            )
        moved = not same_grid(source.values, target.values)
        values = resample(spectra.values, source.values, target.values)
        return values, ["The spectra were resampled to the cube's bands."] * moved
    places = places_by_label(spectra, own, cube, band, "The spectra")
    if places is not None:
        moved = not np.array_equal(places, np.arange(spectra.sizes[own]))
        values = np.where(places >= 0, spectra.values[:, places], np.nan)
        return values, ["The spectra were matched to the bands by name."] * moved
    labelled = [
        band_centres(*side) is not None or band_names(*side) is not None
        for side in ((spectra, own), (cube, band))
    ]
    _require_equal_counts(spectra, cube.sizes[band], band_centres(spectra, own) is not None)
    return spectra.values, ["The spectra were matched to the bands by position."] * any(labelled)


def _both_in_wavenumbers(
    spectra: xr.DataArray, cube: xr.DataArray | xr.Dataset, band: Hashable
) -> bool:
    axes = band_centres(spectra, spectra.dims[1]), band_centres(cube, band)
    return all(axis is not None and axis.unit == WAVENUMBER for axis in axes)


def _axes(
    spectra: xr.DataArray, cube: xr.DataArray | xr.Dataset, band: Hashable
) -> list[np.ndarray | None]:
    """The band centres of both, in one unit."""
    sides = (spectra, spectra.dims[1]), (cube, band)
    if _both_in_wavenumbers(spectra, cube, band):
        # Raman shifts reach zero and below, where no wavelength corresponds.
        axes = (band_centres(*side) for side in sides)
        return [None if axis is None else axis.values for axis in axes]
    return [wavelengths_nm(*side) for side in sides]


def _usable(widths: np.ndarray | None) -> np.ndarray | None:
    """The band widths, unless all are zero, as headers write unknown ones."""
    return widths if widths is not None and (widths > 0).any() else None


def _require_equal_counts(spectra: xr.DataArray, bands: int, labelled: bool) -> None:
    rows, columns = spectra.shape
    if columns == bands:
        return
    if rows == bands:
        fix = "Transpose them: each row should be one spectrum."
    elif not labelled:
        fix = "Give both wavelengths, with .unmix.label(wavelength=...), or select the same bands."
    else:
        fix = "Give the cube its wavelengths, with cube.unmix.label(wavelength=...)."
    raise UnmixError(
        f"The spectra have {columns} bands and the cube has {bands}, and without wavelengths on "
        f"both they can only be matched by position. {fix}"
    )


def _span(wavelengths: np.ndarray) -> str:
    known = wavelengths[np.isfinite(wavelengths)]
    return f"{known.min():g} to {known.max():g} nm" if known.size else "no values"


def _some(items: list[str], most: int = 5) -> str:
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more

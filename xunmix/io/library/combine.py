"""Several libraries as one, though their wavelengths differ."""

import warnings

import numpy as np
import xarray as xr

from xunmix.core.pixels.resample import interpolate, resample
from xunmix.cube.bands import band_widths_nm, spectral_axis, wavelengths_nm
from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.library.raw import MOST_VALUES, RawLibrary, to_library


def on_wavelengths(library: xr.DataArray, wavelengths: np.ndarray) -> xr.DataArray:
    """One library resampled to wavelengths in nm."""
    own = wavelengths_nm(library, "band")
    if own is None:
        raise UnmixError("It has no wavelengths to resample from. Leave out wavelengths=.")
    values = resample(library.values, own, wavelengths, band_widths_nm(library, "band"))
    coords = {name: coord for name, coord in library.coords.items() if "band" not in coord.dims}
    coords["wavelength"] = xr.DataArray(wavelengths, dims="band", attrs={"units": "nm"})
    return xr.DataArray(values, coords, library.dims, library.name, library.attrs)


def combine(libraries: list[xr.DataArray]) -> xr.DataArray:
    """Stack libraries, on all the wavelengths that any of them has."""
    if len(libraries) == 1:
        return libraries[0]
    _warn_of_mixed_units(libraries)
    names = [name for each in libraries for name in each["endmember"].values.tolist()]
    raw = _on_shared_bands(libraries, names) or _on_all_wavelengths(libraries, names)
    columns = dict.fromkeys(name for each in libraries for name in _label_names(each))
    raw.labels = {
        name: [cell for each in libraries for cell in _labels(each, name)] for name in columns
    }
    raw.notes = list(dict.fromkeys(each.attrs["notes"] for each in libraries if each.attrs))
    return to_library(raw)


def _warn_of_mixed_units(libraries: list[xr.DataArray]) -> None:
    tops = np.array([np.nan_to_num(each.values).max() for each in libraries])
    fractions = tops[(tops > 0) & (tops <= 1.5)]
    if fractions.size and tops.max() > 30 * fractions.max():
        warnings.warn(
            f"Some of these files reach {fractions.max():.3g} and others {tops.max():.3g}, so "
            "their units differ. Open them apart and scale them before you unmix with both.",
            UnmixWarning,
            stacklevel=4,
        )


def _on_shared_bands(libraries: list[xr.DataArray], names: list[str]) -> RawLibrary | None:
    """The libraries stacked as they are; None unless all have the same bands."""
    first, *others = (each.isel(endmember=0).drop_vars(_label_names(each)) for each in libraries)
    first = first.drop_vars("endmember")
    if not all(
        first.shape == other.shape and first.coords.equals(other.drop_vars("endmember").coords)
        for other in others
    ):
        return None
    raw = RawLibrary(np.concatenate([each.values for each in libraries]), names)
    for axis in {"wavelength", "wavenumber"} & set(first.coords):
        raw.centres, raw.unit = first[axis].values, first[axis].attrs["units"]
        raw.widths = first["fwhm"].values if "fwhm" in first.coords else None
    if "band" in first.coords and first["band"].dtype.kind == "f":
        raw.centres, raw.axis = first["band"].values, spectral_axis(first, "band")[1]
    elif "band" in first.coords:
        raw.band_names = first["band"].values.tolist()
    return raw


def _on_all_wavelengths(libraries: list[xr.DataArray], names: list[str]) -> RawLibrary:
    """The libraries interpolated to the union of their band centres."""
    in_wavenumbers = all("wavenumber" in each.coords for each in libraries)
    grids = [
        each["wavenumber"].values if in_wavenumbers else wavelengths_nm(each, "band")
        for each in libraries
    ]
    known = [grid for grid in grids if grid is not None]
    if len(known) < len(grids):
        raise UnmixError(
            "These files have different bands, and not all have wavelengths to join them by. "
            "Open them one at a time."
        )
    union = np.unique(np.concatenate(known))
    union = union[np.isfinite(union)]
    if len(names) * union.size > MOST_VALUES:
        raise UnmixError(
            f"{len(names)} spectra on {union.size} different wavelengths exceed the limit of "
            f"{MOST_VALUES:,} values. Pass wavelengths=, such as np.arange(350, 2501)."
        )
    values = [
        interpolate(each.values, grid, union) for each, grid in zip(libraries, known, strict=True)
    ]
    return RawLibrary(np.concatenate(values), names, union, "cm-1" if in_wavenumbers else "nm")


def _label_names(library: xr.DataArray) -> list[str]:
    along = (name for name, coord in library.coords.items() if coord.dims == ("endmember",))
    return [str(name) for name in along if name != "endmember"]


def _labels(library: xr.DataArray, name: str) -> list[str]:
    return library[name].values.tolist() if name in library.coords else [""] * len(library)

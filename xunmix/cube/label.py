"""Marks on a cube for what detection cannot tell: dimensions, wavelengths and bad bands."""

import warnings
from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xunmix.cube.band_names import WIDTH_NAMES
from xunmix.cube.bands import (
    GOOD_BAND,
    good_bands,
    is_spectral_coordinate,
    spectral_axis,
    standard_band_coords,
)
from xunmix.cube.dims import ROLE_ATTRIBUTE, find_layout
from xunmix.cube.sensors import THERMAL_FROM, sensor_bands
from xunmix.errors import UnmixError, UnmixWarning


def label_cube(
    cube: xr.DataArray,
    *,
    band: Hashable | None = None,
    x: Hashable | None = None,
    y: Hashable | None = None,
    wavelength: ArrayLike | None = None,
    sensor: str | None = None,
    exclude: ArrayLike | None = None,
) -> xr.DataArray:
    """A shallow copy of the cube with the given marks."""
    roles = {role: dim for role, dim in {"band": band, "x": x, "y": y}.items() if dim is not None}
    if len(set(roles.values())) < len(roles):
        raise UnmixError(f"band, x and y must be different dimensions, not {roles}.")
    if sensor is not None and wavelength is not None:
        raise UnmixError("sensor= and wavelength= both give the wavelengths. Pass one of them.")
    cube = cube.copy(deep=False)
    for role, dim in roles.items():
        cube = _with_role(cube, dim, role)
    if wavelength is not None:
        cube = _with_wavelengths(cube, find_layout(cube).band, wavelength)
    if sensor is not None:
        cube = _with_sensor(cube, find_layout(cube).band, sensor)
    return cube if exclude is None else exclude_bands(cube, exclude)


def exclude_bands(cube: xr.DataArray, ranges: ArrayLike) -> xr.DataArray:
    """The cube with more of its bands marked as bad."""
    band = find_layout(cube).band
    good = good_bands(cube, band) & ~_chosen_bands(cube, band, ranges)
    if not good.any():
        raise UnmixError(f"Excluding {ranges!r} leaves no band. Give the ranges to leave out.")
    return cube.assign_coords({GOOD_BAND: ((band,), good)})


def _with_role(cube: xr.DataArray, dim: Hashable, role: str) -> xr.DataArray:
    if dim not in cube.dims:
        raise UnmixError(f"{role}={dim!r} is not a dimension. Choose from {cube.dims}.")
    if dim not in cube.coords:
        attrs = {} if role == "band" else {"units": "pixel"}
        cube = cube.assign_coords({dim: ((dim,), np.arange(cube.sizes[dim]), attrs)})
    for coord in cube.coords.values():
        if coord.attrs.get(ROLE_ATTRIBUTE) == role:
            del coord.attrs[ROLE_ATTRIBUTE]
    cube.coords[dim].attrs[ROLE_ATTRIBUTE] = role
    return cube


def _with_wavelengths(cube: xr.DataArray, band: Hashable, wavelength: ArrayLike) -> xr.DataArray:
    if isinstance(wavelength, str):
        if wavelength not in cube.coords:
            raise UnmixError(f"There is no coordinate {wavelength!r} among {list(cube.coords)}.")
        wavelength = cube.coords[wavelength]
    values = np.asarray(wavelength)
    if values.shape != (cube.sizes[band],) or values.dtype.kind not in "iuf":
        raise UnmixError(
            f"wavelength needs one number for each of the {cube.sizes[band]} bands, "
            f"but has shape {values.shape} and type {values.dtype}."
        )
    attrs = getattr(wavelength, "attrs", {})
    given = xr.DataArray(values, {"wavelength": ((band,), values, attrs)}, (band,))
    coords = standard_band_coords(given, band)
    del coords[GOOD_BAND]
    if not coords:
        raise UnmixError("wavelength must be in nm, micrometres or cm-1, and not band numbers.")
    replaced = [
        name
        for name, coord in cube.coords.items()
        if coord.dims == (band,) and is_spectral_coordinate(name, coord.attrs)
    ]
    return _with_role(cube.drop_vars(replaced).assign_coords(coords), band, "band")


def _with_sensor(cube: xr.DataArray, band: Hashable, sensor: str) -> xr.DataArray:
    sensor, (centres, widths) = sensor_bands(cube, band, sensor)
    good = good_bands(cube, band) & (centres < THERMAL_FROM)
    cube = cube.drop_vars([name for name in cube.coords if WIDTH_NAMES.is_coordinate(name)])
    cube = _with_wavelengths(cube, band, xr.DataArray(centres, attrs={"units": "nm"}))
    coords = {"fwhm": ((band,), widths, {"units": "nm"}), GOOD_BAND: ((band,), good)}
    return cube.assign_coords(coords).assign_attrs(sensor=sensor)


def _chosen_bands(cube: xr.DataArray, band: Hashable, ranges: ArrayLike) -> np.ndarray:
    values, axis = spectral_axis(cube, band)
    given = np.array(ranges, dtype=object)
    if given.shape == values.shape and all(isinstance(flag, bool | np.bool_) for flag in given):
        return given.astype(bool)
    bounds = np.sort(_as_ranges(given, values.size), axis=1)
    chosen = ((values >= bounds[:, :1]) & (values <= bounds[:, 1:])).any(axis=0)
    if bounds.size and not chosen.any():
        warnings.warn(
            f"No band lies in {bounds.tolist()}, so none was excluded. Give ranges on the axis "
            f"'{axis}', which runs from {np.nanmin(values):g} to {np.nanmax(values):g}.",
            UnmixWarning,
            stacklevel=4,
        )
    return np.asarray(chosen)


def _as_ranges(given: np.ndarray, n_bands: int) -> np.ndarray:
    is_numbers = all(isinstance(bound, int | float | np.number) for bound in given.flat)
    if given.size and not (is_numbers and given.ndim in (1, 2) and given.shape[-1] == 2):
        raise UnmixError(
            "Give the bands to exclude as (low, high) pairs, such as [(1340, 1450), (1790, 1960)], "
            f"or as one boolean for each of the {n_bands} bands."
        )
    return given.astype(float).reshape(-1, 2)

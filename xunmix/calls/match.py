"""Naming endmembers after the library spectra that they resemble."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError
from xunmix.schema import VARIABLES, require_result
from xunmix.spectra.align import endmember_coords, merge_duplicates, no_overlap, on_bands
from xunmix.spectra.names import unique_names
from xunmix.spectra.table import as_spectra

_RANKING = ("candidate_name", "candidate_angle", "candidate_probability")
_OUTCOME = ("match_angle", "match_probability", "name_before_match")
# An angle over fewer bands is smaller by luck, so short spectra do not compete with full ones.
_LEAST_COVER = 0.8


def match(
    result: xr.Dataset | xr.DataArray, library: Any, candidates: int, max_angle: float | None
) -> xr.Dataset:
    """Rank library spectra for each endmember and rename; see ``result.unmix.match``."""
    _check_options(candidates, max_angle)
    result = _as_result(result)
    found = as_spectra(result)
    band = found.dims[1]
    library, _ = merge_duplicates(as_spectra(library, band))
    used = np.isfinite(found.values).any(axis=0)
    library, values, note = _comparable(library, found, used)
    angles = spectral_angles(found.values[:, used], values)
    order = np.argsort(angles, axis=1, kind="stable")[:, :candidates]
    chosen = _assign(angles, 180.0 if max_angle is None else max_angle)
    variables = {
        "name_before_match": found["endmember"].values,
        "match_angle": _of_chosen(angles, chosen),
        "candidate_name": library["endmember"].values[order],
        "candidate_angle": np.take_along_axis(angles, order, axis=1),
    }
    if "endmembers_draws" in result:
        shares = _shares_of_draws(result["endmembers_draws"], band, used, values)
        variables["match_probability"] = _of_chosen(shares, chosen)
        variables["candidate_probability"] = np.take_along_axis(shares, order, axis=1)
    matched = _renamed(result, library, chosen).assign(_described(variables))
    return matched.assign_coords(candidate=1 + np.arange(order.shape[1])).assign_attrs(match=note)


def spectral_angles(spectra: np.ndarray, library: np.ndarray) -> np.ndarray:
    """The (K, L) angles in degrees, each over the bands that both have; NaN for a zero spectrum."""
    first, second = np.nan_to_num(spectra), np.nan_to_num(library)
    lengths = np.sqrt((first**2 @ np.isfinite(library).T) * (np.isfinite(spectra) @ second.T**2))
    cosines = first @ second.T / np.where(lengths > 0, lengths, np.nan)
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))


def _check_options(candidates: object, max_angle: Any) -> None:
    if not isinstance(candidates, Integral) or int(candidates) < 1:
        raise UnmixError(f"candidates must be a whole number from 1, not {candidates!r}.")
    if max_angle is not None and not (isinstance(max_angle, Real) and float(max_angle) > 0):
        raise UnmixError(f"max_angle must be a positive number of degrees, not {max_angle!r}.")


def _as_result(result: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if isinstance(result, xr.DataArray):
        result = as_spectra(result).to_dataset(name="endmembers")
    if "endmember" not in require_result(result, "endmembers").dims:
        raise UnmixError(
            "match needs the endmember dimension. Select with a list: endmember=[...]."
        )
    return result.drop_vars([*_RANKING, *_OUTCOME, "candidate"], errors="ignore")


def _comparable(
    library: xr.DataArray, found: xr.DataArray, used: np.ndarray
) -> tuple[xr.DataArray, np.ndarray, str]:
    """The spectra that can compete, their values on the used bands, and a sentence about both."""
    values = on_bands(library, found, found.dims[1])[0][:, used]
    cover = np.isfinite(values).sum(axis=1) * np.nan_to_num(values).any(axis=1)
    if cover.max() < 2:
        raise no_overlap(library, found, found.dims[1], np.full_like(values, np.nan))
    able = cover >= max(_LEAST_COVER * np.median(cover[cover >= 2]), 2)
    note = (
        f"Compared with {able.sum()} of {able.size} different library spectra, "
        f"on at least {cover[able].min()} of {used.sum()} bands."
    )
    return library[able], values[able], note


def _assign(angles: np.ndarray, max_angle: float) -> np.ndarray:
    """Each endmember's spectrum, or -1: no spectrum twice, and the least total angle."""
    from scipy.optimize import linear_sum_assignment

    close = angles <= max_angle
    rows, columns = linear_sum_assignment(np.where(close, angles, max_angle + 1e-6))
    chosen = np.full(len(angles), -1)
    chosen[rows] = np.where(close[rows, columns], columns, -1)
    return chosen


def _of_chosen(table: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.where(chosen >= 0, table[np.arange(len(table)), chosen], np.nan)


def _shares_of_draws(
    draws: xr.DataArray, band: Any, used: np.ndarray, library: np.ndarray
) -> np.ndarray:
    """For each endmember, the share of its draws in which each spectrum is the closest."""
    shares = []
    for own in draws.transpose("endmember", ..., band).values:
        angles = spectral_angles(own.reshape(-1, used.size)[:, used], library)
        closest = np.nanargmin(angles[np.isfinite(angles).any(axis=1)], axis=1)
        shares.append(np.bincount(closest, minlength=len(library)) / (closest.size or np.nan))
    return np.array(shares)


def _renamed(result: xr.Dataset, library: xr.DataArray, chosen: np.ndarray) -> xr.Dataset:
    old = result["endmember"].values.tolist()
    names = np.where(chosen >= 0, library["endmember"].values[chosen], np.array(old, str))
    # The matched come first, so that they keep the library's spelling where names collide.
    order = np.argsort(chosen < 0, kind="stable")
    new = np.array(unique_names(names[order]))[np.argsort(order)]
    coords: dict = {"endmember": ("endmember", new, result["endmember"].attrs)}
    renaming = dict(zip(old, new.tolist(), strict=True))
    for dim, index in result.indexes.items():  # such as the second axis of a table of pairs
        if dim != "endmember" and "endmember" in str(dim):
            coords[dim] = [renaming.get(name, name) for name in index]
    for name, labels in endmember_coords(library).items():
        if name not in result.dims and (name not in result.variables or _is_label(result, name)):
            blank = np.nan if labels.dtype.kind in "iuf" else ""
            values = labels.values if labels.dtype.kind in "iuf" else labels.values.astype(str)
            coords[name] = ("endmember", np.where(chosen >= 0, values[chosen], blank))
    return result.assign_coords(coords)


def _is_label(result: xr.Dataset, name: Any) -> bool:
    return name in result.coords and result[name].dims == ("endmember",)


def _described(variables: dict[str, np.ndarray]) -> dict[str, xr.Variable]:
    described = {}
    for name, values in variables.items():
        attrs = {"long_name": VARIABLES[name].description}
        attrs |= {"units": "degree"} if name.endswith("_angle") else {}
        described[name] = xr.Variable(VARIABLES[name].dims, values, attrs)
    return described

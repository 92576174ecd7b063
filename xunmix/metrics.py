"""Scores against a known truth."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from xunmix.errors import UnmixError
from xunmix.schema import require_result

__all__ = ["abundance_rmse", "coverage", "matched", "spectral_angles"]


def spectral_angles(estimate: Any, truth: Any) -> xr.DataArray:
    """The angle in degrees from each true spectrum to its partner, in the best one-to-one pairing.

    Parameters
    ----------
    estimate : Dataset, DataArray or array
        A result, or ``(endmember, band)`` spectra. Bands that are NaN are left out.
    truth : DataArray or array
        Spectra on the same bands.

    Examples
    --------
    >>> spectral_angles([[0, 2], [1, 1]], [[1, 0], [0, 1]]).values.round()
    array([45.,  0.])
    """
    angles, partners = _pair(estimate, truth)
    coords = {"partner": ("endmember", partners)} | _names(truth)
    return xr.DataArray(angles, coords, "endmember", "angle", {"units": "degree"})


def matched(result: xr.Dataset, truth: Any) -> xr.Dataset:
    """The result with its endmembers in the order of the true spectra, and named after them."""
    return result.isel(endmember=_pair(result, truth)[1]).assign_coords(_names(truth))


def abundance_rmse(result: xr.Dataset, abundances: Any, endmembers: Any) -> float:
    """The root mean square error of the abundances, paired by the true ``endmembers``."""
    found = require_result(matched(result, endmembers), "abundances")["abundances"].variable
    return float(np.sqrt(((found - _like(found, abundances)) ** 2).mean().values))


def coverage(result: xr.Dataset, name: str, truth: Any) -> float:
    """The share of true values within the intervals of a variable, for a :func:`matched` result."""
    if f"{name}_lower" not in result:
        raise UnmixError(
            f"The result has no interval for {name!r}. Intervals come from sample(), and from "
            "abundances(uncertainty=True)."
        )
    lower, upper = result[f"{name}_lower"].variable, result[f"{name}_upper"].variable
    true = _like(lower, truth)
    inside = (lower <= true) & (true <= upper)
    return float(inside.where(lower.notnull() & true.notnull()).mean().values)


def _like(found: xr.Variable, truth: Any) -> xr.Variable:
    """The truth on the dimensions of ``found``. Others would broadcast and spoil the score."""
    if isinstance(truth, xr.DataArray) and dict(truth.sizes) == dict(found.sizes):
        return truth.variable
    if not isinstance(truth, xr.DataArray) and np.shape(truth) == found.shape:
        return xr.Variable(found.dims, truth)
    sizes = dict(truth.sizes) if isinstance(truth, xr.DataArray) else np.shape(truth)
    raise UnmixError(
        f"The truth has sizes {sizes}, and the result {dict(found.sizes)}. Rename or reshape it."
    )


def _names(truth: Any) -> dict:
    named = isinstance(truth, xr.DataArray) and "endmember" in truth.coords
    return {"endmember": truth["endmember"].values} if named else {}


def _rows(spectra: Any) -> np.ndarray:
    """The spectra as an (endmember, band) array."""
    if isinstance(spectra, xr.Dataset):
        spectra = require_result(spectra, "endmembers")["endmembers"]
    if isinstance(spectra, xr.DataArray) and "endmember" in spectra.dims:
        spectra = spectra.transpose("endmember", ...)
    return np.atleast_2d(np.asarray(spectra, float))


def _pair(estimate: Any, truth: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each true spectrum, the angle to its partner and the partner's index."""
    found, true = _rows(estimate), _rows(truth)
    if found.shape[1] != true.shape[1] or len(found) < len(true):
        raise UnmixError(
            f"Spectra of shape {found.shape} cannot be paired with a truth of shape {true.shape}. "
            "Give (endmember, band) spectra on the same bands, at least as many as the truth has."
        )
    shared = np.isfinite(found).all(axis=0) & np.isfinite(true).all(axis=0)
    if not shared.any():
        raise UnmixError("No band is finite in all of the spectra. Leave out those that are NaN.")
    found, true = (
        rows[:, shared] / np.linalg.norm(rows[:, shared], axis=1, keepdims=True).clip(1e-300)
        for rows in (found, true)
    )
    angles = np.degrees(np.arccos(np.clip(true @ found.T, -1, 1)))
    pairs = linear_sum_assignment(angles)
    return angles[pairs], pairs[1]

"""How well a result agrees with the truth of a `scenes.Case`."""

import numpy as np
import xarray as xr
from scipy.special import ndtri

from xunmix.metrics import matched, spectral_angles


def angle(found, case):
    return float(spectral_angles(found, case.spectra).mean())


def rmse(result, case, by_peak):
    """``by_peak`` is the convention of the Samson and Jasper Ridge references."""
    result = matched(result, case.spectra)
    fractions = result.abundances.values.reshape(len(case.spectra), -1).T
    if by_peak:
        fractions = fractions * np.nanmax(result.endmembers.values, axis=1)
        fractions /= fractions.sum(axis=1, keepdims=True)
    return np.sqrt(np.nanmean((fractions - case.fractions) ** 2))


def agreement(case, side, **options):
    """The share of endmember values on which the two colours agree, and the intervals' width."""
    y, x = np.indices(case.cube.shape[:2]) // side
    black = xr.DataArray((y + x) % 2 == 0, dims=("y", "x"))
    one, other = (
        matched(case.cube.where(mask).unmix(len(case.spectra), **options), case.spectra)
        for mask in (black, ~black)
    )
    joint = ndtri(0.95) * np.hypot(one.endmembers_sd.values, other.endmembers_sd.values)
    agree = (abs(one.endmembers.values - other.endmembers.values) <= joint).mean()
    return float(agree), relative_width(one)


def relative_width(result):
    width = result.endmembers_upper - result.endmembers_lower
    return float(width.mean() / result.endmembers.mean())


def coverages(case, **options):
    """Of endmember values, abundances and totals; then the widths of the first two."""
    result = matched(case.cube.unmix(len(case.spectra), **options), case.spectra)
    totals, fractions = result.unmix.totals(), case.fractions.T.reshape(result.abundances.shape)
    bounds = [
        (result.endmembers_lower, case.spectra, result.endmembers_upper),
        (result.abundances_lower, fractions, result.abundances_upper + 1e-7),
        (totals.share_lower, case.fractions.mean(axis=0), totals.share_upper),
    ]
    held = [float(((lower <= true) & (true <= upper)).mean()) for lower, true, upper in bounds]
    width = float((result.abundances_upper - result.abundances_lower).mean())
    return [*held, relative_width(result), width]

"""How well a result agrees with the truth of a `scenes.Case`."""

import numpy as np
import xarray as xr
from scipy.special import ndtri

from xunmix.metrics import matched, spectral_angles


def by_pixel(maps):
    """The (pixel, endmember) values of (endmember, ...) maps."""
    return maps.values.reshape(len(maps), -1).T


def angle(found, case):
    """The mean spectral angle in degrees from the true endmembers."""
    return float(spectral_angles(found, case.spectra).mean())


def rmse(result, case, by_peak):
    """The root mean square error of the abundances.

    ``by_peak`` gives them for endmembers scaled to a maximum of one, as the references of Samson
    and Jasper Ridge do.
    """
    result = matched(result, case.spectra)
    abundances = by_pixel(result.abundances)
    if by_peak:
        abundances = abundances * np.nanmax(result.endmembers.values, axis=1)
        abundances /= abundances.sum(axis=1, keepdims=True)
    return np.sqrt(np.nanmean((abundances - case.abundances) ** 2))


def agreement(case, side, **options):
    """Fit the black and the white squares of a checkerboard apart, with ``side`` pixels a square.

    Gives the share of endmember values that agree within the 90% intervals, and their width.
    """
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


def disjoint_share(one, other):
    """The share of pixels in which two results' intervals of some material do not meet."""
    other = matched(other, one.endmembers)
    above = one.abundances_lower.values > other.abundances_upper.values
    below = one.abundances_upper.values < other.abundances_lower.values
    return float((above | below).any(axis=0)[one.rmse.notnull().values].mean())


def coverages(case, **options):
    """The coverage of endmembers, abundances and totals; then the widths of the first two."""
    result = matched(case.cube.unmix(len(case.spectra), **options), case.spectra)
    totals, abundances = result.unmix.totals(), case.abundances.T.reshape(result.abundances.shape)
    bounds = [
        (result.endmembers_lower, case.spectra, result.endmembers_upper),
        (result.abundances_lower, abundances, result.abundances_upper + 1e-7),
        (totals.share_lower, case.abundances.mean(axis=0), totals.share_upper),
    ]
    held = [float(((lower <= true) & (true <= upper)).mean()) for lower, true, upper in bounds]
    width = float((result.abundances_upper - result.abundances_lower).mean())
    return [*held, relative_width(result), width]

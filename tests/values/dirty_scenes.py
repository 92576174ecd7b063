"""Scenes with known fractions, and the scores that the tests of dirty values share."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import nnls

NOISE = 0.003


class Scene(NamedTuple):
    endmembers: np.ndarray  # (endmember, band)
    fractions: np.ndarray  # (y, x, endmember)
    values: np.ndarray  # (y, x, band)

    def error(self, result, where=True):
        squares = np.square(last(result.abundances) - self.fractions)
        return np.sqrt(squares[np.broadcast_to(where, squares.shape[:2])].mean())

    def coverage(self, result, where=True):
        inside = last(result.abundances_lower) <= self.fractions
        inside &= self.fractions <= last(result.abundances_upper)
        return inside[np.broadcast_to(where, inside.shape[:2])].mean()


def scene(k=4, n_bands=40, side=40, smooth=False, concentration=1.0):
    rng = np.random.default_rng(0)
    endmembers = rng.uniform(0.1, 0.6, (k, n_bands))
    if smooth:
        waves = np.cos(np.arange(8)[:, None] * np.linspace(0, np.pi, n_bands))
        endmembers = 0.4 + 0.04 * rng.normal(size=(k, 8)) @ waves
    fractions = rng.dirichlet(np.full(k, concentration), (side, side))
    return Scene(endmembers, fractions, rng.normal(fractions @ endmembers, NOISE))


def cube(values, **attrs):
    return xr.DataArray(values, dims=("y", "x", "band"), attrs=attrs)


def last(maps):
    return maps.transpose(..., "endmember").values


def with_gaps(values, share):
    return np.where(np.random.default_rng(1).random(values.shape) < share, np.nan, values)


def best_mix(endmembers, pixel, sums_to_one=True):
    """SciPy's non-negative least squares on the bands that the pixel has."""
    has, firm = ~np.isnan(pixel), 1e4 * sums_to_one
    design = np.vstack([endmembers.T[has], np.full(len(endmembers), firm)])
    amounts = nnls(design, np.append(pixel[has], firm))[0]
    return amounts / amounts.sum()

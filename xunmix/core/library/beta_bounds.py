"""Intervals of abundances from their means and variances, by the beta distribution with those."""

from functools import cache

import numpy as np
from scipy.special import betaincinv, ndtri

from xunmix.core.numerics.jit import Array, kernel

_STEPS = 96
# A beta has no mass at 0 or 1, where absent and pure classes lie. A bound that comes this near,
# and nearer than the standard deviation, is put there.
_REACH = 0.005


def beta_bounds(mean: Array, sd: Array, level: float, floor: float = 0.0) -> tuple[Array, Array]:
    """The lower and upper bounds of the central intervals, for (pixel, class) values.

    ``floor`` is the standard deviation of a further, normal error.
    """
    margin = float(ndtri(0.5 + level / 2) * floor)
    return _bounds(np.ascontiguousarray(mean), np.ascontiguousarray(sd), _table(level), margin)


@cache
def _table(level: float) -> Array:
    """(side, mean, spread) quantiles, in standard deviations from the mean.

    The mean runs to a half and is the square of its index; the other half follows by symmetry. The
    spread is the standard deviation over the greatest that is possible.
    """
    grid = np.linspace(0, 1, _STEPS + 1).clip(1e-3, 1 - 1e-3)
    mean, spread = grid[:, None] ** 2 / 2, grid
    size, tails = 1 / spread**2 - 1, np.array([0.5 - level / 2, 0.5 + level / 2])
    quantiles = betaincinv(mean * size, (1 - mean) * size, tails[:, None, None])
    return (quantiles - mean) / (spread * np.sqrt(mean * (1 - mean)))


@kernel
def _bounds(mean: Array, sd: Array, table: Array, margin: float) -> tuple[Array, Array]:
    lower, upper = np.empty_like(mean), np.empty_like(mean)
    for n in range(len(mean)):
        for j in range(mean.shape[1]):
            centre, width = mean[n, j], sd[n, j]
            near = max(min(centre, 1 - centre), 1e-12)
            row = min(np.sqrt(2 * near), 1 - 1e-9) * _STEPS
            column = min(width / np.sqrt(near * (1 - near)), 1 - 1e-9) * _STEPS
            r, c = int(row), int(column)
            u, v = row - r, column - c
            low = high = 0.0
            for i, k, share in (
                (r, c, (1 - u) * (1 - v)),
                (r + 1, c, u * (1 - v)),
                (r, c + 1, (1 - u) * v),
                (r + 1, c + 1, u * v),
            ):
                low, high = low + share * table[0, i, k], high + share * table[1, i, k]
            if centre > 0.5:
                low, high = -high, -low
            reach = min(_REACH, width)
            low = centre - np.sqrt((min(low, 0) * width) ** 2 + margin**2)
            high = centre + np.sqrt((max(high, 0) * width) ** 2 + margin**2)
            lower[n, j] = low if low > reach else 0
            upper[n, j] = high if high < 1 - reach else 1
    return lower, upper

"""Fit a linear model to the values that a pixel has, and predict the others from it.

In whitened units a pixel is ``factors @ rows`` plus unit noise, with a normal prior on the factors.
A missing value has no weight. A value at a bound says only that the true one lies beyond it, which
is the Tobit likelihood: Newton's method turns that into a weight and a working value.
"""

import math
from typing import NamedTuple

import numpy as np

from xunmix.core.numerics.jit import Array, inner, kernel
from xunmix.core.numerics.linalg import cholesky_rows
from xunmix.core.numerics.pivoting import factor_zeros, pin_zeros

_NEWTON_STEPS = 4
_FAINT = 1e-6  # a bound's least weight, which settles factors that nothing else does
# A value is no measurement if it misses the fit to the others by this many times their own misfit.
_WILD = 8.0
_MOST_SPIKES = 4  # in one pixel, where a cosmic ray may cover two or three bands
_LEAST_SHARE = 0.1  # of the squared misfit that the largest of so few spikes must hold
_SHOULDER = 0.25  # a real peak lifts the bands beside it by more than this share of its height
_FEWEST_SPARE = 12  # bands beyond the factors; with fewer, a spike looks like another material
_BEYOND = 3.0  # so it must then be this many times the largest value that the model holds


class Factors(NamedTuple):
    rows: Array  # (factor, band), whitened
    precision: Array  # (factor, factor) of the prior
    pull: Array  # (factor,): the prior's precision times its mean
    misfit: float  # the typical size of a whitened residual
    largest: Array  # (band,): the model's largest value, whitened; infinite to seek no spikes

    @classmethod
    def standard(cls, rows: Array) -> "Factors":
        """Independent factors of unit variance, with no search for spikes."""
        return cls(
            rows, np.eye(len(rows)), np.zeros(len(rows)), 1.0, np.full(rows.shape[1], np.inf)
        )


class Fit(NamedTuple):
    mean: Array  # (pixel, factor)
    cov: Array  # (pixel, factor, factor)
    values: Array  # (pixel, band): working values
    variance: Array  # (pixel,): of the measured values about the fit
    weights: Array  # (pixel, band): 1 if measured, 0 if missing or a spike, between at a bound

    def completed(self, predicted: Array) -> Array:
        """Values whose plain fit is the weighted one, given that fit's (pixel, band) values."""
        return self.weights * self.values + (1 - self.weights) * predicted


def fit_present(factors: Factors, values: Array, sides: Array | int = 0) -> Fit:
    """For whitened (pixel, band) values, NaN if missing. ``sides`` are as ``Marks.read`` gives."""
    rows, values = np.ascontiguousarray(factors.rows), np.array(values, float, order="C")
    gram = np.einsum("im,jm->ij", rows, rows) + factors.precision
    model = (rows, rows.T.copy(), gram, factors.pull)
    sides, misfit = np.full(values.shape, sides, np.int8), float(factors.misfit)
    mean, cov, variance, weights = _fit_all(model, misfit, factors.largest, values, sides)
    return Fit(mean, cov, values, variance, weights)


def least_spike(n_factors: int, n_bands: int) -> float:
    """The rmse that the least spike that can be found gives a pixel, over ``Factors.misfit``."""
    return _WILD / math.sqrt(n_bands) if n_bands - n_factors < _FEWEST_SPARE else 0.0


@kernel
def given_zeros(mean: Array, cov: Array, is_zero: Array) -> Array:
    """The (pixel, factor) means, given that the first factors are zero where ``is_zero``."""
    size, pinned = is_zero.shape[1], mean.copy()
    zeros, factor, pull = np.empty(size + 1, np.int64), np.empty((size, size)), np.empty(size)
    for n in range(len(mean)):
        count = factor_zeros(cov[n], is_zero[n], zeros, factor)
        pin_zeros(pinned[n], cov[n], zeros, count, factor, pull)
    return pinned


@kernel
def _fit_all(
    model: tuple, misfit: float, largest: Array, values: Array, sides: Array
) -> tuple[Array, Array, Array, Array]:
    """The other fields of a ``Fit``. ``values`` become the working values."""
    (n_pixels, n_bands), size = values.shape, len(model[0])
    means, covs = np.empty((n_pixels, size)), np.empty((n_pixels, size, size))
    weights, variance = np.empty((n_pixels, n_bands)), np.empty(n_pixels)
    factor, fit, spare = np.empty((size, size)), np.empty(n_bands), np.empty(n_bands)
    for n in range(n_pixels):
        value, weight, cov = values[n], weights[n], covs[n]
        work, n_bounds = (factor, means[n], fit), 0
        for m in range(n_bands):
            weight[m] = _FAINT if sides[n, m] else 1.0
            n_bounds += sides[n, m] != 0
            if np.isnan(value[m]):
                value[m] = weight[m] = 0.0
        _solve(model, value, weight, work)
        if largest[0] < np.inf:
            _drop_spikes(model, misfit, largest, value, weight, spare, work)
        total, count, _ = _survey(value, weight, fit)
        variance[n] = (total + misfit**2) / (max(count - size, 0) + 1)
        if n_bounds:
            _weigh_bounds(model, math.sqrt(variance[n]), sides[n], value, weight, spare, work)
        for i in range(size):
            for j in range(size):
                cov[i, j] = i == j
            _substitute(factor, cov[i])
    return means, covs, variance, weights


@inner
def _solve(model: tuple, value: Array, weight: Array, work: tuple) -> None:
    """Weighted least squares. ``work`` gets the Cholesky factor, the mean and the fitted values."""
    rows, columns, gram, pull = model
    factor, mean, fit = work
    size, n_bands = rows.shape
    for i in range(size):
        total = pull[i]
        for m in range(n_bands):
            total += rows[i, m] * weight[m] * value[m]
        mean[i] = total
        for j in range(i + 1):
            factor[i, j] = gram[i, j]
    for m in range(n_bands):
        fit[m] = 0.0
        if weight[m] < 1:
            for i in range(size):
                lost = (1 - weight[m]) * columns[m, i]
                for j in range(i + 1):
                    factor[i, j] -= lost * columns[m, j]
    cholesky_rows(factor, None, 0, size, factor)
    _substitute(factor, mean)
    for i in range(size):
        amount = mean[i]
        for m in range(n_bands):
            fit[m] += amount * rows[i, m]


@inner
def _substitute(factor: Array, vector: Array) -> float:
    """Multiply by the factored matrix' inverse in place, and give the quadratic form."""
    size, length = len(vector), 0.0
    for i in range(size):
        total = vector[i]
        for p in range(i):
            total -= factor[i, p] * vector[p]
        vector[i] = total * factor[i, i]
        length += vector[i] * vector[i]
    for i in range(size - 1, -1, -1):
        total = vector[i]
        for p in range(i + 1, size):
            total -= factor[p, i] * vector[p]
        vector[i] = total * factor[i, i]
    return length


@inner
def _survey(value: Array, weight: Array, fit: Array) -> tuple[float, int, int]:
    """The measured values' squared misfit, their number, and the band that is missed most."""
    total, count, worst, most = 0.0, 0, 0, -1.0
    for m in range(len(value)):
        if weight[m] == 1:
            square = (value[m] - fit[m]) ** 2
            total, count = total + square, count + 1
            if square > most:
                worst, most = m, square
    return total, count, worst


@inner
def _deviation(model: tuple, value: Array, m: int, work: tuple) -> float:
    """How far a band that was left out lies above the fit, allowing for the fit's own error."""
    return (value[m] - work[2][m]) / math.sqrt(1 + _substitute(work[0], model[1][m].copy()))


@inner
def _drop_spikes(
    model: tuple,
    misfit: float,
    largest: Array,
    value: Array,
    weight: Array,
    trial: Array,
    work: tuple,
) -> None:
    """Take the weight from fills that no sample showed, and from lone spikes."""
    n_bands, fit = len(value), work[2]
    # Such a fill, or a ceiling, is the pixel's highest or lowest value, in several bands.
    for sign in (1.0, -1.0):
        extreme, n_tied = -np.inf, 0
        for m in range(n_bands):
            level = sign * value[m] / largest[m]
            if weight[m] == 1 and level > extreme + 1e-12 * abs(level):
                extreme, n_tied = level, 0
            n_tied += weight[m] == 1 and level >= extreme - 1e-12 * abs(level)
        if n_tied > 1 or extreme > _BEYOND:
            for m in range(n_bands):
                is_tied = sign * value[m] / largest[m] >= extreme - 1e-12 * abs(extreme)
                trial[m] = 0.0 if is_tied and weight[m] == 1 else weight[m]
            if not _accept(model, misfit, extreme > _BEYOND, False, value, weight, trial, work):
                _solve(model, value, weight, work)
    total, _, worst = _survey(value, weight, fit)
    if (value[worst] - fit[worst]) ** 2 < _LEAST_SHARE * total:
        return
    for m in range(n_bands):
        trial[m] = weight[m]
    for _ in range(_MOST_SPIKES):
        trial[worst] = 0.0
        _accept(model, misfit, False, True, value, weight, trial, work)
        worst = _survey(value, trial, fit)[2]
    _solve(model, value, weight, work)


@inner
def _accept(
    model: tuple,
    misfit: float,
    is_beyond: bool,
    must_be_lone: bool,
    value: Array,
    weight: Array,
    trial: Array,
    work: tuple,
) -> bool:
    """Fit with the ``trial`` weights, and adopt them if the values that they drop are wild."""
    _solve(model, value, trial, work)
    n_bands, fit = len(value), work[2]
    total, count, _ = _survey(value, trial, fit)
    spare = count - len(model[0])
    if spare < _FEWEST_SPARE and not is_beyond:
        return False
    limit = _WILD * max(math.sqrt(total / max(spare, 1)), misfit * (1 if is_beyond else 0.5))
    least, most = np.inf, 0.0
    for m in range(n_bands):
        if trial[m] < weight[m]:
            size = abs(_deviation(model, value, m, work))
            least, most = min(least, size), max(most, size)
            for beside in (max(m - 1, 0), min(m + 1, n_bands - 1)):
                share = (value[beside] - fit[beside]) / (value[m] - fit[m])
                if must_be_lone and trial[beside] == 1 and share > _SHOULDER:
                    return False
    if not (least if must_be_lone else most) > limit:
        return False
    for m in range(n_bands):
        weight[m] = trial[m]
    return True


@inner
def _weigh_bounds(
    model: tuple, sd: float, side: Array, value: Array, weight: Array, bound: Array, work: tuple
) -> None:
    """Newton's method on the log of the chance that each value lies beyond its bound."""
    fit = work[2]
    for m in range(len(value)):
        bound[m] = value[m]
        # A bound that the other bands contradict is a fill that lies at the end of the range.
        is_short = side[m] * (value[m] - fit[m]) > _WILD * sd
        if is_short and side[m] * _deviation(model, value, m, work) > _WILD * sd:
            weight[m] = 0.0
    for _ in range(_NEWTON_STEPS):
        for m in range(len(value)):
            if side[m] and weight[m]:
                z = side[m] * (fit[m] - bound[m]) / sd
                if z < -20:  # The normal's tail is lost in rounding, and the limit is exact.
                    value[m], weight[m] = bound[m], 1 - _FAINT
                    continue
                hazard = math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / 2**0.5)
                value[m] = fit[m] + side[m] * sd / (z + hazard) * (z < 5)
                weight[m] = max(hazard * (z + hazard), _FAINT)
        _solve(model, value, weight, work)

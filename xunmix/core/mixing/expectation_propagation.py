"""Each pixel's posterior over its scaled abundances, by expectation propagation.

The pixel's Gaussian (see ``linear``) is multiplied, for each endmember k, by the prior
``face_weight[k] * delta(a_k) + [a_k > 0]``. Each such factor is replaced in turn by a site: the
Gaussian factor that gives the same mean and variance. A site is held as its ``precision`` and its
``pull``, the precision times the mean. The result is exact where only one factor matters.
"""

import math
from typing import NamedTuple

import numpy as np

from xunmix.core.numerics.jit import Array, helper, kernel
from xunmix.core.numerics.truncated_normal import FAR, positive_part, scaled_mass

_LANES = 48
_MOST_SWEEPS = 8
_SETTLED = 1e-3  # squared change of a mean, in variances
# Least ratio of variances after and before a site. Dividing out a narrower site would lose every
# digit.
_NARROWEST = 1e-4


class Posterior(NamedTuple):
    """Each pixel's moments and marginals. A marginal is an atom at zero and a truncated normal."""

    mean: Array  # (pixel, endmember)
    cov: Array  # (pixel, endmember, endmember)
    presence: Array  # (pixel, endmember): the mass that is not in the atom
    location: Array  # (pixel, endmember): the normal's mean over its width
    width: Array  # (pixel, endmember): its standard deviation before truncation
    log_mass: Array  # (pixel,): log of the integral of the Gaussian times the factors


@kernel
def condition_on_sum(
    means: Array, covs: Array, precision: Array, anchor: float, brightness_sd: float
) -> tuple[Array, Array, Array]:
    """Replace the anchor (see ``LeastSquares``) by the prior on the sum, for each pixel.

    ``means`` are (pixel, k), ``covs`` are (1, k, k) or (pixel, k, k) at unit precision, and
    ``precision`` is (pixel,). Returns the means, the covariances, and the log likelihood of each
    sum.
    """
    n_pixels, size = means.shape
    mean, cov = np.empty((n_pixels, size)), np.empty((n_pixels, size, size))
    log_weight, with_sum = np.empty(n_pixels), np.empty(size)
    variance = min(brightness_sd, 1e3) ** 2
    for n in range(n_pixels):
        source, scale = min(n, len(covs) - 1), 1 / precision[n]
        shortfall, of_sum = 1.0, 0.0
        for i in range(size):
            total = 0.0
            for j in range(size):
                total += covs[source, i, j]
            with_sum[i] = total * scale
            of_sum += with_sum[i]
            shortfall -= means[n, i]
        remaining = 1 - anchor * precision[n] * variance
        divisor = max(variance + remaining * of_sum, 1e-300)
        gain = remaining / divisor
        for i in range(size):
            mean[n, i] = means[n, i] + with_sum[i] * gain * shortfall
            for j in range(size):
                cov[n, i, j] = covs[source, i, j] * scale - with_sum[i] * with_sum[j] * gain
        log_weight[n] = -0.5 * (
            (gain + anchor * precision[n]) * shortfall**2 + math.log(2 * math.pi * divisor)
        )
    return mean, cov, log_weight


@helper
def _shift(mean: Array, cov: Array, k: int, by: Array, widen: Array, column: Array) -> None:
    """Add ``by`` to the mean of abundance k and ``widen`` to its variance, in every lane.

    The other abundances follow by their regression on it. ``mean`` is (k, lane), and ``cov`` is (k,
    k, lane), of which only the lower triangle is kept.
    """
    size, lanes = mean.shape
    for p in range(lanes):
        column[size, p] = 1 / max(cov[k, k, p], 1e-300)
    for i in range(size):
        row, col = max(i, k), min(i, k)
        for p in range(lanes):
            column[i, p] = cov[row, col, p] * column[size, p]
    for i in range(size):
        for p in range(lanes):
            mean[i, p] += by[p] * column[i, p]
        for j in range(i + 1):
            for p in range(lanes):
                cov[i, j, p] += widen[p] * column[i, p] * column[j, p]


@helper
def _tilt(
    now: float, variance: float, precision: float, pull: float, face_weight: float
) -> tuple[float, float, float, float, float]:
    """Divide a site out of a marginal, and multiply the true factor in.

    Returns the mean and standard deviation of the cavity, which is the marginal without the site.
    Then, for the tilted distribution: the presence, the mean, and the variance over the cavity's.
    """
    growth = 1 / max(1 - precision * variance, 1e-14)
    free_mean, sd = growth * (now - pull * variance), math.sqrt(variance * growth)
    at_zero, slab_mean, slab_variance = positive_part(free_mean / sd)
    present = sd / (sd + face_weight * at_zero)
    ratio = present * (slab_variance + (1 - present) * slab_mean**2)
    return free_mean, sd, present, present * slab_mean * sd, ratio


@helper
def _safe_ratio(ratio: float, new_mean: float, free_mean: float) -> float:
    """Limit a ratio of variances, so that the site has neither negative precision nor mean.

    Either would make the updates oscillate between two similar materials. The variance that this
    withholds is added back after the last sweep.
    """
    if new_mean < ratio * free_mean:
        ratio = new_mean / free_mean
    return min(max(ratio, _NARROWEST), 1.0)


@helper
def _is_idle(now: float, variance: float, precision: float) -> bool:
    """Whether an abundance has no site yet, and lies too far above zero to need one."""
    return precision == 0 and not (now < 0 or now * now < FAR * FAR * variance)


@kernel
def _propagate(
    means: Array, covs: Array, face_weight: Array, presence: Array, location: Array, width: Array
) -> Array:
    """Overwrite ``means`` and ``covs``, fill the marginals' arrays, and return ``log_mass``.

    Pixels go in batches along the last axis, so that the updates run in SIMD lanes.
    """
    n_pixels, size = means.shape
    log_mass = np.empty(n_pixels)
    mean, cov = np.empty((size, _LANES)), np.empty((size, size, _LANES))
    precision, pull = np.empty((size, _LANES)), np.empty((size, _LANES))
    column, excess = np.empty((size + 1, _LANES)), np.empty((size, _LANES))
    by, widen, narrowing = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    change, unsettled = np.empty(_LANES), np.empty(_LANES, np.bool_)
    for first in range(0, n_pixels, _LANES):
        count = min(_LANES, n_pixels - first)
        for p in range(_LANES):
            n = first + min(p, count - 1)
            narrowing[p], unsettled[p], change[p] = 1.0, p < count, 0.0
            for i in range(size):
                mean[i, p], precision[i, p], pull[i, p], excess[i, p] = means[n, i], 0.0, 0.0, 0.0
                for j in range(i + 1):
                    cov[i, j, p] = covs[n, i, j]
        for _ in range(_MOST_SWEEPS):
            for k in range(size):
                for p in range(_LANES):
                    by[p] = widen[p] = 0.0
                    now, variance = mean[k, p], max(cov[k, k, p], 1e-300)
                    if not unsettled[p] or _is_idle(now, variance, precision[k, p]):
                        continue
                    free_mean, sd, present, new_mean, ratio = _tilt(
                        now, variance, precision[k, p], pull[k, p], face_weight[k]
                    )
                    ratio = _safe_ratio(ratio, new_mean, free_mean)
                    new_precision = 1 / (ratio * sd * sd)
                    precision[k, p] = new_precision * (1 - ratio)
                    pull[k, p] = new_precision * (new_mean - ratio * free_mean)
                    by[p], widen[p] = new_mean - now, ratio * sd * sd - variance
                    change[p] = max(change[p], by[p] ** 2 * new_precision * ratio)
                    narrowing[p] /= new_precision * variance
                _shift(mean, cov, k, by, widen, column)
            remaining = 0
            for p in range(_LANES):
                unsettled[p], change[p] = change[p] > _SETTLED, 0.0
                remaining += unsettled[p]
            if not remaining:
                break
        for p in range(count):
            n, product, exponent = first + p, math.sqrt(narrowing[p]), 0.0
            for k in range(size):
                now, variance = mean[k, p], max(cov[k, k, p], 1e-300)
                if _is_idle(now, variance, precision[k, p]):
                    presence[n, k], width[n, k] = 1.0, math.sqrt(variance)
                    location[n, k] = now / width[n, k]
                    continue
                free_mean, sd, present, new_mean, ratio = _tilt(
                    now, variance, precision[k, p], pull[k, p], face_weight[k]
                )
                presence[n, k], location[n, k], width[n, k] = present, free_mean / sd, sd
                excess[k, p] = max(ratio - _safe_ratio(ratio, new_mean, free_mean), 0.0) * sd * sd
                mass, fall = scaled_mass(-free_mean / sd, math.inf)
                product *= mass * sd / (present * math.sqrt(variance))
                exponent += 0.5 * (pull[k, p] - precision[k, p] * now) * (means[n, k] - free_mean)
                # The second term is zero at convergence, and otherwise offsets the site's error.
                exponent -= fall + 0.5 * (new_mean - now) ** 2 / max(variance, ratio * sd * sd)
            log_mass[n] = exponent + math.log(max(product, 1e-300))
        by[:] = 0.0
        for k in range(size):
            _shift(mean, cov, k, by, excess[k], column)
        for p in range(count):
            for i in range(size):
                means[first + p, i] = mean[i, p]
                for j in range(i + 1):
                    covs[first + p, i, j] = covs[first + p, j, i] = cov[i, j, p]
    return log_mass


def propagate(mean: Array, cov: Array, face_weight: Array) -> Posterior:
    """The posterior for Gaussians (pixel, k) and (pixel, k, k), which it overwrites."""
    shapes = np.empty_like(mean), np.empty_like(mean), np.empty_like(mean)
    return Posterior(mean, cov, *shapes, _propagate(mean, cov, face_weight, *shapes))

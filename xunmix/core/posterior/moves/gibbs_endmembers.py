"""Moves of the endmembers given the abundances."""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, kernel
from xunmix.core.numerics.linalg import factorise, multiply_into, products_into, solve_lower
from xunmix.core.numerics.truncated_normal import draw_between
from xunmix.core.posterior.moves.penalties import (
    RANK,
    RIDGE,
    SHAPE,
    VOLUME,
    fill_grams,
    log_prior,
    penalty,
    shrink_limits,
)
from xunmix.core.posterior.moves.workspace import Priors

_RESCALE_SCANS = 3


@kernel
def redraw_endmembers(
    priors: Priors,
    old: Array,
    n_fixed: int,
    held: Array,
    cross: Array,
    tilt: Array,
    bounded: Array,
    basis: Array,
    first_band: Array,
    rng: np.random.Generator,
) -> Array:
    """New (endmember, score) values, from a Gibbs scan of truncated normals.

    ``held`` (k, k) and ``cross`` (k, score) are the weighted sums of a a' and a z' over the pixels.
    The normals include the volume penalty to first order, as ``tilt``. A Metropolis step corrects
    for the rest, and nearly always accepts.
    """
    k, size = old.shape
    grams, precision, root = np.empty((2, k, k)), np.empty((k, k)), np.empty((k, k))
    whitened, new = np.empty((k, size)), np.empty((k, size))
    fill_grams(old, priors.right, grams)
    surplus = -penalty(priors.lefts[VOLUME], grams[VOLUME], priors.penalties[VOLUME])
    # The shape prior is a mixture of normals over a Wishart precision. Draw that.
    left, rank, start = priors.lefts[SHAPE], int(priors.penalties[SHAPE, RANK]), np.int64(0)
    multiply_into(left, grams[SHAPE], root)
    products_into(root, left, precision)
    factorise(precision, start, rank, priors.penalties[SHAPE, RIDGE])
    for i in range(k):
        for j in range(k):
            root[i, j] = left[i, j]
        for d in range(size):
            whitened[i, d] = 0.0
    solve_lower(precision, start, rank, root)
    for d in range(size):
        for i in range(rank):
            normal = rng.standard_normal()
            for j in range(k):
                whitened[j, d] += normal * root[i, j]
    products_into(whitened, whitened, precision)
    for i in range(k):
        for j in range(k):
            precision[i, j] += held[i, j] + (i == j) / priors.width**2
            root[i, j] = i == j
    # Each column of whitened is standard normal, were it not for the bounds.
    multiply_into(precision, old, whitened)
    for i in range(k):
        for d in range(size):
            whitened[i, d] += tilt[i, d] - cross[i, d]
            new[i, d] = old[i, d]
    factorise(precision, n_fixed, k, 0.0)
    solve_lower(precision, n_fixed, k, whitened)
    solve_lower(precision, n_fixed, k, root)
    backwards, free = rng.random() < 0.5, k - n_fixed  # which makes the scan reversible
    for count in range(free * size):
        d, i = divmod(free * size - 1 - count if backwards else count, free)
        i += n_fixed
        lower, upper, first = -50.0, 50.0, first_band[d]
        for j in range(n_fixed, i + 1):
            for m in range(basis.shape[1]):
                rate = root[i, j] * basis[d, m]
                space = max(bounded[j, first + m] + priors.offset[j, first + m], 0.0)
                if space < 50 * abs(rate):
                    lower = max(lower, -space / rate) if rate > 0 else lower
                    upper = min(upper, -space / rate) if rate < 0 else upper
        now = whitened[i, d]
        step = draw_between(rng, now + lower, now + upper) - now
        for j in range(n_fixed, i + 1):
            new[j, d] += step * root[i, j]
            surplus -= step * root[i, j] * tilt[j, d]
            for m in range(basis.shape[1]):
                bounded[j, first + m] += step * root[i, j] * basis[d, m]
    fill_grams(new, priors.right, grams)
    surplus += penalty(priors.lefts[VOLUME], grams[VOLUME], priors.penalties[VOLUME])
    return new if rng.standard_exponential() >= surplus else old


@kernel
def rescale_endmembers(
    priors: Priors,
    endmembers: Array,
    n_fixed: int,
    bounded: Array,
    scaled_abundances: Array,
    sum_precision: float,
    rng: np.random.Generator,
) -> None:
    """Divide each endmember by a factor c and multiply its scaled abundances by c, in place.

    The likelihood is unchanged, so only the priors bear on c. Those of the pixels give it the
    density c^count exp(linear c - square c^2 / 2), and the normal at that mode is an independence
    proposal.
    """
    k, n_pixels = scaled_abundances.shape
    grams, moments, move = np.empty((2, k, k)), np.empty((k, k)), np.empty((k, k))
    limits, sums, counts = np.empty((k, 2)), np.empty(k), np.empty(k)
    origin = np.empty(bounded.shape[1])
    for m in range(len(origin)):
        origin[m] = 0.0
    shrink_limits(origin, bounded, priors.offset, limits)
    fill_grams(endmembers, priors.right, grams)
    products_into(scaled_abundances, scaled_abundances, moments)
    for i in range(k):
        total, count = 0.0, 0
        for n in range(n_pixels):
            total, count = total + scaled_abundances[i, n], count + (scaled_abundances[i, n] > 0)
        sums[i], counts[i] = total, count
        for j in range(k):
            move[i, j] = i == j
    current = log_prior(move, grams, priors.lefts, priors.penalties, priors.width)
    for turn in range(_RESCALE_SCANS * k):
        i = turn % k
        if i < n_fixed or counts[i] < 2:
            continue
        linear, square = sums[i] * sum_precision, moments[i, i] * sum_precision
        for j in range(k):
            linear -= (j != i) * moments[i, j] * sum_precision / move[j, j]
        mode = (linear + math.sqrt(linear**2 + 4 * square * (counts[i] - 1))) / (2 * square)
        root = math.sqrt(square + (counts[i] - 1) / mode**2)
        old, new = 1 / move[i, i], mode + rng.standard_normal() / root
        if not (new > 0 and limits[i, 0] <= 1 / new <= limits[i, 1]):
            continue
        move[i, i] = 1 / new
        trial = log_prior(move, grams, priors.lefts, priors.penalties, priors.width)
        gain = (counts[i] - priors.jacobian_bands - 1) * math.log(new / old) + trial - current
        gain += (new - old) * (linear - square * (new + old) / 2)
        gain += root**2 * ((new - mode) ** 2 - (old - mode) ** 2) / 2
        if rng.standard_exponential() > -gain:
            current = trial
        else:
            move[i, i] = 1 / old
    for i in range(k):
        for d in range(endmembers.shape[1]):
            endmembers[i, d] *= move[i, i]
        for n in range(n_pixels):
            scaled_abundances[i, n] /= move[i, i]

"""Metropolis-Langevin steps on one facet's log r, for the move that ``facets`` describes."""

import math

import numpy as np

from xunmix.core.jit import Array, helper, kernel
from xunmix.core.sampler.facets import line_likelihood

# Columns of ``penalties``: the two rows are the shape prior and the volume penalty.
LOG_GAMMA, RIDGE, LOGARITHMIC, RANK = range(4)


@kernel
def pool_pixels(
    k: int,
    amounts: Array,
    pulls: Array,
    gram: Array,
    weights: Array,
    faces: Array,
    counts: Array,
    linear: Array,
    quadratic: Array,
) -> None:
    """Count the pixels that hold both k and j, and sum up those that lack k.

    With e = 1 / r - 1, the latter's log likelihood changes by e . linear - e . quadratic . e / 2.
    """
    size, n_pixels = amounts.shape
    riding, n_riding = np.empty(n_pixels), 0
    for i in range(size):
        both, count = 1 << k | 1 << i, 0
        for n in range(n_pixels):
            count += faces[n] & both == both
        counts[i], linear[i] = count, 0.0
        n_riding = n_pixels - count if i == k else n_riding
        for j in range(size):
            quadratic[i, j] = 0.0
    for i in range(size if n_riding else 0):
        total = 0.0
        for n in range(n_pixels):
            riding[n] = weights[n] * amounts[i, n] * (1 - (faces[n] >> k & 1))
            total += riding[n] * (pulls[i, n] - pulls[k, n])
        for j in range(size):
            moment = 0.0
            for n in range(n_pixels):
                moment += riding[n] * amounts[j, n]
            total -= moment * (gram[i, j] - gram[k, j])
            quadratic[i, j] = moment * (gram[i, j] - gram[i, k] - gram[k, j] + gram[k, k])
        linear[i] = total


@kernel
def log_prior(move: Array, grams: Array, lefts: Array, penalties: Array, width: float) -> float:
    """The endmembers' log prior once ``move`` has mixed them, from their Gram matrices."""
    size, total = len(move), 0.0
    mixed, half, matrix = np.empty((size, size)), np.empty((size, size)), np.empty((size, size))
    _multiply(move, grams[0], half, size, size)
    for i in range(size):
        for j in range(size):
            total -= 0.5 * half[i, j] * move[i, j] / width**2
    for which in range(2):
        if penalties[which, LOG_GAMMA] == -math.inf:
            continue
        rank, log_det = int(penalties[which, RANK]), 0.0
        _multiply(lefts[which], move, mixed, rank, size)
        _multiply(mixed, grams[which], half, rank, size)
        for i in range(rank):
            for j in range(i + 1):
                value = penalties[which, RIDGE] * (i == j)
                for p in range(size):
                    value += half[i, p] * mixed[j, p]
                for p in range(j):
                    value -= matrix[i, p] * matrix[j, p]
                matrix[i, j] = math.sqrt(max(value, 1e-300)) if i == j else value / matrix[j, j]
            log_det += 2 * math.log(matrix[i, i])
        if penalties[which, LOGARITHMIC]:
            total -= math.exp(penalties[which, LOG_GAMMA]) * log_det
        else:
            total -= math.exp(penalties[which, LOG_GAMMA] + log_det)
    return total


@helper
def _multiply(left: Array, right: Array, out: Array, rows: int, size: int) -> None:
    for i in range(rows):
        for j in range(size):
            value = 0.0
            for p in range(size):
                value += left[i, p] * right[p, j]
            out[i, j] = value


@kernel
def shrink_limits(k: int, spectra: Array, offset: Array, limits: Array) -> None:
    """The least and the greatest 1 / r_j that keep ``spectra + offset`` non-negative."""
    for j in range(len(spectra)):
        least, most = 0.0, math.inf
        for m in range(spectra.shape[1]):
            edge = spectra[j, m] - spectra[k, m]
            limit = -(spectra[k, m] + offset[j, m]) / edge
            least = limit if edge > 0 and limit > least else least
            most = limit if edge < 0 and limit < most else most
        limits[j, 0], limits[j, 1] = min(least, 1.0), max(most, 1.0)


@kernel
def slide(
    k: int,
    exponents: Array,
    pull: Array,
    linear: Array,
    quadratic: Array,
    limits: Array,
    grams: Array,
    lefts: Array,
    penalties: Array,
    width: float,
    root: Array,
    step: float,
    n_steps: int,
    centre: Array,
    reach: Array,
    lines: Array,
    near: Array,
    curvature: Array,
    ratios: Array,
    rng: np.random.Generator,
) -> float:
    """Leave the new r in ``ratios``, and return the mean acceptance probability.

    ``exponents`` are the Jacobians' powers of r, and ``pull`` is about the priors' slope. Steps
    are taken in y, where log r = root @ y, and would be independent draws at ``step`` = 1.
    """
    size = len(ratios)
    trial, slope, move = np.empty(size), np.empty(size), np.zeros((size, size))
    place, drift = np.zeros((2, size)), np.zeros((2, size))  # the state, then the proposal
    rate, current, accepted = 1 - math.sqrt(1 - step * step), 0.0, 0.0
    for attempt in range(n_steps + 1):
        log_ratio = 0.0
        for i in range(size if attempt else 0):
            noise = rng.standard_normal() * (root[i, i] != 0)
            place[1, i] = place[0, i] + drift[0, i] + step * noise
            log_ratio += 0.5 * noise * noise
        value, allowed = 0.0, True
        for j in range(size):
            log_r = 0.0
            for i in range(size):
                log_r += root[j, i] * place[1, i]
            trial[j], move[j, j] = math.exp(log_r) * (j != k), math.exp(-log_r)
            move[j, k] = 1 - move[j, j] if j != k else 1.0
            allowed &= limits[j, 0] <= move[j, j] <= limits[j, 1]
            value += exponents[j] * log_r
        if not allowed:
            continue
        value += line_likelihood(
            trial, centre, reach, lines, near, slope, curvature[: size * (attempt == 0)]
        )
        value += log_prior(move, grams, lefts, penalties, width)
        for j in range(size):
            held = 0.0
            for i in range(size):
                held += quadratic[j, i] * (move[i, i] - 1)
            value += (move[j, j] - 1) * (linear[j] - 0.5 * held)
            slope[j] += exponents[j] + pull[j] - move[j, j] * (linear[j] - held)
        length = 0.0
        for i in range(size):
            drift[1, i] = 0.0
            for j in range(size):
                drift[1, i] += rate * root[j, i] * slope[j]
            length += drift[1, i] ** 2
        # Against a steep wall the full drift would overshoot for ever.
        cut = min(1.0, step * (3 + math.sqrt(size)) / math.sqrt(length))
        for i in range(size):
            drift[1, i] *= cut
            log_ratio -= 0.5 * ((place[0, i] - place[1, i] - drift[1, i]) / step) ** 2
        chance = math.exp(min(value - current + log_ratio, 0.0)) if attempt else 1.0
        if attempt and not (math.isfinite(value + length) and math.isfinite(chance)):
            continue
        accepted += chance * (attempt > 0)
        if rng.random() < chance:
            current = value
            for i in range(size):
                place[0, i], drift[0, i], ratios[i] = place[1, i], drift[1, i], trial[i]
    return accepted / n_steps

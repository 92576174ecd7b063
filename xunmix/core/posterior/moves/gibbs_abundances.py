"""Gibbs moves of the abundances along lines, given the endmembers."""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, helper, inner, kernel
from xunmix.core.numerics.pivoting import factor_zeros, pin_zeros
from xunmix.core.numerics.truncated_normal import ROOT_TWO_PI, draw_between, scaled_mass


@inner
def work_out_direction(cov: Array, face: int, k: int, direction: Array) -> None:
    """Write the regression of a face's abundances on abundance k to the (k,) ``direction``.

    Among whitened spectra, this direction is normal to the facet where k is zero.
    """
    size = len(cov)
    is_zero, zeros = np.empty(size, np.bool_), np.empty(size + 1, np.int64)
    factor = np.empty((size, size))
    for j in range(size):
        is_zero[j], direction[j] = not face >> j & 1, cov[k, j]
    pin_zeros(
        direction, cov, zeros, factor_zeros(cov, is_zero, zeros, factor), factor, np.empty(size)
    )
    own = direction[k] if face != 1 << k else 1.0
    for j in range(size):
        direction[j] = 1.0 if j == k else direction[j] / own


@helper
def direction_slot(cov: Array, keys: Array, table: Array, face: int, k: int) -> int:
    """The slot of ``table`` with the direction for this face and k, which is computed if new."""
    slot = face if face < len(keys) else face % len(keys)
    if keys[slot, k] != face:
        keys[slot, k] = face
        work_out_direction(cov, face, k, table[slot, k])
    return slot


@kernel
def trade_pairs(
    scaled_abundances: Array, pulls: Array, gram: Array, weights: Array, rng: np.random.Generator
) -> None:
    """Redraw how pairs of present materials divide their sum, in place.

    ``scaled_abundances`` and ``pulls``, which is B @ scores.T, are (endmember, pixel). ``gram`` is
    B @ B.T, and ``weights`` are the pixels' inverse noise variances.
    """
    size, n_pixels = scaled_abundances.shape
    shift = 1 + int(rng.random() * (size - 1))
    centre, sd = np.empty(n_pixels), np.empty(n_pixels)
    for k in range(size if size > 2 else size - 1):
        j = (k + shift) % size
        length = gram[k, k] + gram[j, j] - 2 * gram[k, j]
        for n in range(n_pixels):
            centre[n] = (pulls[k, n] - pulls[j, n]) / length
            sd[n] = 1 / math.sqrt(weights[n] * length)
        for i in range(size):
            factor = (gram[k, i] - gram[j, i]) / length
            for n in range(n_pixels):
                centre[n] -= factor * scaled_abundances[i, n]
        for n in range(n_pixels):
            gaining, losing, inverse = scaled_abundances[k, n], scaled_abundances[j, n], 1 / sd[n]
            if gaining > 0 and losing > 0:
                lower, upper = (-gaining - centre[n]) * inverse, (losing - centre[n]) * inverse
                step = centre[n] + sd[n] * draw_between(rng, lower, upper)
                if -gaining < step < losing:
                    scaled_abundances[k, n], scaled_abundances[j, n] = gaining + step, losing - step


@kernel
def cross_faces(
    scaled_abundances: Array,
    pulls: Array,
    gram: Array,
    weights: Array,
    sum_precision: float,
    face_weight: Array,
    cov: Array,
    keys: Array,
    table: Array,
    rng: np.random.Generator,
) -> None:
    """Redraw each abundance in turn, which may set it to zero or lift it from there.

    The pixel's other abundances follow along ``work_out_direction``. The arrays are as for
    ``trade_pairs``, and ``cov``, ``keys`` and ``table`` are those of ``Lines``.
    """
    size, n_pixels = scaled_abundances.shape
    point, slope, turned = np.empty(size), np.empty(size), np.empty(size)
    for n in range(n_pixels):
        face, shortfall = 0, 1.0
        for k in range(size):
            point[k] = scaled_abundances[k, n]
            face |= (point[k] > 0) << k
            shortfall -= point[k]
        for k in range(size):
            value = pulls[k, n]
            for j in range(size):
                value -= gram[k, j] * point[j]
            slope[k] = value
        for k in range(size):
            alone = face | 1 << k == 1 << k
            if alone and sum_precision == 0:
                continue
            slot = direction_slot(cov, keys, table, face | 1 << k, k)
            along = curve = total = 0.0
            lower, upper = -math.inf, math.inf  # of the step, as the other abundances allow
            for i in range(size):
                part, value = table[slot, k, i], 0.0
                for j in range(size):
                    value += gram[i, j] * table[slot, k, j]
                turned[i] = value
                along, curve, total = along + part * slope[i], curve + part * value, total + part
                limit = -point[i] / part
                lower = limit if part > 0 and i != k and limit > lower else lower
                upper = limit if part < 0 and limit < upper else upper
            root = math.sqrt(weights[n] * curve + sum_precision * total * total)
            centre = (weights[n] * along + sum_precision * total * shortfall) / root
            to_zero = -point[k]
            start, end = max(lower, to_zero) * root - centre, upper * root - centre
            vanishes = False
            if face_weight[k] > 0 and to_zero > lower and not alone and start > -8:
                mass, fall = scaled_mass(start, end)
                atom = face_weight[k] * root * math.exp(fall - 0.5 * start * start) / ROOT_TWO_PI
                vanishes = rng.random() * (atom + mass) < atom
            step = to_zero if vanishes else (centre + draw_between(rng, start, end)) / root
            if step == 0 or not (vanishes or max(lower, to_zero) < step < upper):
                continue
            for i in range(size):
                point[i] += step * table[slot, k, i]
                slope[i] -= step * turned[i]
            shortfall -= step * total
            face = face & ~(1 << k) if vanishes else face | 1 << k
        for k in range(size):
            scaled_abundances[k, n] = max(point[k], 1e-300) if face >> k & 1 else 0.0

"""The endmembers' priors and bounds, as the compiled moves see them."""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, inner
from xunmix.core.numerics.linalg import factorise, multiply_into, products_into

# Rows of ``penalties``, ``lefts`` and ``grams``; and columns of ``penalties``.
SHAPE, VOLUME = range(2)
LOG_GAMMA, RIDGE, LOGARITHMIC, RANK = range(4)


@inner
def fill_grams(endmembers: Array, right: Array, grams: Array) -> None:
    """Write the endmembers' (2, k, k) Gram matrices, as each penalty sees them.

    ``right`` is the volume measure's projection as rows, or has no rows if there is none.
    """
    products_into(endmembers, endmembers, grams[SHAPE])
    seen = np.empty((len(endmembers), len(right)))
    products_into(endmembers, right, seen)
    seen = seen if len(right) else endmembers
    products_into(seen, seen, grams[VOLUME])


@inner
def penalty(left: Array, gram: Array, terms: Array) -> float:
    """``VolumePenalty`` from a Gram matrix. ``terms`` is one row of ``penalties``."""
    if terms[LOG_GAMMA] == -math.inf:
        return 0.0
    half, matrix = np.empty(gram.shape), np.empty(gram.shape)
    multiply_into(left, gram, half)
    products_into(half, left, matrix)
    log_det = factorise(matrix, np.int64(0), int(terms[RANK]), terms[RIDGE])
    if terms[LOGARITHMIC]:
        return math.exp(terms[LOG_GAMMA]) * log_det
    return math.exp(terms[LOG_GAMMA] + log_det)


@inner
def log_prior(move: Array, grams: Array, lefts: Array, penalties: Array, width: float) -> float:
    """The log prior of ``move @ endmembers``, from their ``grams``. ``move`` is (k, k)."""
    mixed, total = np.empty(move.shape), 0.0
    multiply_into(move, grams[SHAPE], mixed)
    for i in range(len(move)):
        for j in range(len(move)):
            total -= 0.5 * mixed[i, j] * move[i, j] / width**2
    for which in range(2):
        multiply_into(lefts[which], move, mixed)
        total -= penalty(mixed, grams[which], penalties[which])
    return total


@inner
def shrink_limits(towards: Array, spectra: Array, offset: Array, limits: Array) -> None:
    """The least and greatest s_j for which ``towards + s_j (spectra - towards) + offset`` >= 0."""
    for j in range(len(spectra)):
        least, most = 0.0, math.inf
        for m in range(spectra.shape[1]):
            edge = spectra[j, m] - towards[m]
            limit = -(towards[m] + offset[j, m]) / edge
            least = limit if edge > 0 and limit > least else least
            most = limit if edge < 0 and limit < most else most
        limits[j, 0], limits[j, 1] = min(least, 1.0), max(most, 1.0)

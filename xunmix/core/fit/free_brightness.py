"""Whether pixels call for a free brightness, given their endmembers.

A free brightness always fits better, because it is one more direction in which a pixel may move.
So is any other error of the spectra. It is therefore taken only if it explains far more than the
strongest direction of what then remains.
"""

import math

import numpy as np
from scipy.special import fdtri

from xunmix.core.mixing.linear import Estimator
from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import squared_lengths

# Measured spectra of evenly lit ground gain up to twice that direction's variance.
_STANDS_OUT = 2.5
_BY_CHANCE = 1e-4
_SLIGHT = 0.005  # a brightness this near to one moves no fraction by more than about a hundredth
_UNSEEN_ERROR = 0.02  # of a pixel's length, where no band is left to measure the error by
_EXPLAINED = 0.8  # share of the pixels that have a say; the rest may be of other materials
_MOST_PIXELS = 1024


@one_blas_thread()
def calls_for_free_brightness(
    endmembers: Array, pixels: Array, allowed_sd: float = 0.0, caution: float = 1.0
) -> bool:
    """For independent (endmember, band) spectra and (pixel, band) values, both weighted alike.

    ``allowed_sd`` is the spread of brightness that the present model already has. ``caution``
    multiplies the evidence that is needed.
    """
    pixels = pixels[:: -(-len(pixels) // _MOST_PIXELS)].astype(float)
    amounts = Estimator.of(endmembers, math.inf).solve(pixels)
    left = pixels - amounts @ endmembers
    misfit = squared_lengths(left) / np.maximum(squared_lengths(pixels), 1e-300)
    kept = misfit <= max(np.quantile(misfit, _EXPLAINED, method="higher"), _SLIGHT**2)
    pixels, left, brightness = pixels[kept], left[kept], amounts[kept].sum(axis=1)
    if np.mean((brightness - 1) ** 2) < (caution * max(_SLIGHT, allowed_sd)) ** 2:
        return False
    held = pixels - Estimator.of(endmembers, 0).solve(pixels) @ endmembers
    gain, spare = np.square(held).sum() - np.square(left).sum(), len(left.T) - len(endmembers)
    if not spare:
        return bool(gain > caution * _STANDS_OUT * _UNSEEN_ERROR**2 * np.square(pixels).sum())
    by_chance = fdtri(len(left), len(left) * spare, 1 - _BY_CHANCE) * np.square(left).sum() / spare
    return bool(gain > caution * max(_STANDS_OUT * np.linalg.norm(left, 2) ** 2, by_chance))

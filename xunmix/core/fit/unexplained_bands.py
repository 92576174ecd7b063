"""Bands that no mix of known spectra explains, such as an unflagged water vapour trough."""

import math

import numpy as np

from xunmix.core.constants import CONSTANTS
from xunmix.core.mixing.linear import Estimator
from xunmix.core.noise.bands import FEWEST_BANDS
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import rms

_PIXELS, _ROUNDS = 48, 6
_PLAINLY_WRONG = 0.25  # of the band's value: a smaller misfit cannot move fractions far
_FINEST = 1e-3  # of the pixels' size: a typical misfit below this is as good as none
_LEAST_KEPT = 0.5  # of each spectrum's energy; where it lies in a few peaks, they must stay


def unexplained_bands(endmembers: Array, pixels: Array) -> Array:
    """Whether each band of (pixel, band) values is missed, in most pixels, by far more than others.

    Least squares would bend the mix towards such bands and spread their misfit over the rest, so
    each round weighs the bands by how well the last one fitted them.
    """
    k, n_bands = endmembers.shape
    if n_bands < max(FEWEST_BANDS, 4 * k):
        return np.zeros(n_bands, bool)
    pixels = pixels[:: -(-len(pixels) // _PIXELS)].astype(float)
    weight, finest = np.ones(n_bands), _FINEST * rms(pixels) + 1e-300
    for _ in range(_ROUNDS):
        mixes = Estimator.of(endmembers * weight, math.inf).solve(pixels * weight) @ endmembers
        misfit = np.median(np.abs(pixels - mixes), axis=0)
        excess = misfit / max(np.median(misfit), finest)
        if excess.max() < CONSTANTS.unexplained_band / 2 and weight.min() == 1:
            break
        weight = 1 / np.hypot(1, excess)
    size = np.median(np.maximum(np.abs(pixels), np.abs(mixes)), axis=0)
    found = (excess > CONSTANTS.unexplained_band) & (misfit > _PLAINLY_WRONG * size)
    energy = np.square(endmembers)
    return found & (energy @ ~found >= _LEAST_KEPT * energy.sum(axis=1)).all()

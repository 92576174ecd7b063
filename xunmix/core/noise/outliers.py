"""Pixels that are unlike all others, such as hot pixels, which no fit should follow."""

import numpy as np

from xunmix.core.noise.variance import ridged_precision
from xunmix.core.numerics.jit import Array

_OUTLYING = 5.0  # times the median leave-one-out distance
_ALIKE, _FEWEST_ALIKE = 0.8, 3
_MOST_COMPARED = 2000


def lone_outliers(pixels: Array) -> Array:
    """Pixels that the others cannot predict, and that are unlike one another too."""
    n_pixels, n_bands = pixels.shape
    outlying = np.zeros(n_pixels, bool)
    if n_pixels < 48 or n_bands < 8:
        return outlying
    values = np.add.reduceat(pixels, np.arange(0, n_bands, -(-n_bands * 4 // n_pixels)), axis=1)
    for _ in range(4):
        whitened = values @ ridged_precision(values[~outlying])
        distance = np.einsum("nm,nm->n", whitened, values)
        distance = np.where(outlying, distance, distance / np.maximum(1 - distance, 1e-9))
        # Noise-free pixels span few directions, and a pure one among them is no outlier.
        usual = max(np.median(distance), 0.5 * values.shape[1] / n_pixels)
        limit = max(_OUTLYING * usual, 2 * np.quantile(distance, 0.9))
        found = distance > limit * (1 + 30 / values.shape[1])
        if (found == outlying).all():
            break
        outlying = found
    suspects = np.flatnonzero(outlying)[:_MOST_COMPARED]
    outlying[suspects[_has_company(whitened[suspects] @ values[suspects].T)]] = False
    return outlying


def _has_company(products: Array, fewest: int = _FEWEST_ALIKE) -> Array:
    """From inner products of departures: which have several others of like size and direction."""
    squares = np.diag(products)
    alike = products > _ALIKE * np.maximum.outer(squares, squares)
    return alike.sum(axis=1) > fewest

"""The noise's variance, where more is known of the signal than ``bands`` takes for granted.

- Its rank: ``residual_variance`` averages the trailing eigenvalues. ``white_variance``,
  ``plane_noise_variance`` and ``fit_noise_variance`` choose the rank for it.
- Its span: ``off_span_variance`` for all bands, and ``band_variance_of_differences`` for each.
- Only that it is smooth: ``band_to_band_variance``.
"""

import math
from collections.abc import Callable

import numpy as np

from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import off_span, rms, squared_lengths

QUIETEST = 1e-6  # of the data's root mean square: noise-free data still need a scale
CLEAR = 1.15  # times the noise's edge, which was drawn with an estimated variance
_FLAT_FLOOR = 8  # equal directions, which materials would not give
_WILD = 4.0  # times the median squared difference, past which a pair is left out


def noise_edge(n_pixels: int, n_bands: int) -> float:
    """The largest variance that unit white noise shows in any direction, nearly always.

    This is the Marchenko-Pastur edge plus three Tracy-Widom scales (Johnstone, 2001).
    """
    a, b = math.sqrt(n_pixels), math.sqrt(max(n_bands, 1))
    return ((a + b) ** 2 + 3 * (a + b) * (1 / a + 1 / b) ** (1 / 3)) / n_pixels


def residual_variance(eigenvalues: Array, n_pixels: int, rank: int) -> float:
    """The variance of white noise, from the mean squares past the first ``rank``."""
    dof = (len(eigenvalues) - rank) * (n_pixels - rank)
    return float(eigenvalues[rank:].sum() * n_pixels / dof) if dof > 0 else 0.0


def ridged_precision(values: Array) -> Array:
    gram = values.T @ values
    ridge = QUIETEST**2 * (np.diag(gram) + np.diag(gram).mean())
    return np.linalg.inv(gram + np.diag(ridge))


def is_signed(pixels: Array, noise_sd: Array | float) -> bool:
    """Whether values are negative far more often than noise can make them."""
    margin = 4 * noise_sd + 0.03 * rms(pixels)
    return bool((pixels < -margin).mean() > 0.002)


def fit_noise_variance(
    eigenvalues: Array, centred_eigenvalues: Array, n_pixels: int, k: int
) -> float:
    if 2 * k > len(eigenvalues):  # few directions are left over, but k may reach far into the noise
        floor = white_variance(eigenvalues, n_pixels, 1, len(eigenvalues) - 1)
        clear = int((eigenvalues > CLEAR * floor * noise_edge(n_pixels, len(eigenvalues))).sum())
        if clear < k and len(eigenvalues) - clear >= _FLAT_FLOOR:
            return floor
    if len(eigenvalues) > k:
        return white_variance(eigenvalues, n_pixels, k, min(len(eigenvalues), n_pixels) // 4)
    return max(
        plane_noise_variance(centred_eigenvalues, n_pixels, k), QUIETEST**2 * eigenvalues.mean()
    )


def white_variance(eigenvalues: Array, n_pixels: int, rank: int, most: int) -> float:
    """Of the white part alone: past ``rank``, directions clear of the noise are set aside."""
    variance = residual_variance(eigenvalues, n_pixels, rank)
    while rank < most and eigenvalues[rank] > CLEAR * variance * noise_edge(
        n_pixels, len(eigenvalues)
    ):
        rank += 1
        variance = residual_variance(eigenvalues, n_pixels, rank)
    return max(variance, QUIETEST**2 * eigenvalues.mean())


def plane_noise_variance(centred_eigenvalues: Array, n_pixels: int, k: int) -> float:
    """What is left off the plane of k endmembers. If nothing can be, a small part of the spread."""
    if len(centred_eigenvalues) < k:
        return 1e-3 * float(centred_eigenvalues[-1])
    return residual_variance(centred_eigenvalues, max(n_pixels - 1, 1), k - 1)


def off_span_variance(
    values: Array, span: Array, average: Callable[[Array], float] = np.mean
) -> float:
    """Of white noise, from (pixel, band) values whose signal lies in the orthonormal rows ``span``.

    Zero if the span leaves no band over. ``average`` is taken over the pixels.
    """
    dof = values.shape[1] - len(span)
    return float(average(squared_lengths(off_span(values, span))) / dof) if dof > 0 else 0.0


def band_variance_of_differences(differences: Array, span: Array) -> Array:
    """Of each band's noise, from (pair, band) differences of pixels with a signal in ``span``."""
    squares = np.square(off_span(differences, span))
    energy = squares.sum(axis=1)
    variance = squares[energy <= _WILD * np.median(energy)].mean(axis=0) / 2
    return variance / np.maximum(1 - np.square(span).sum(axis=0), 1e-3)


def band_to_band_variance(residuals: Array, n_fitted: Array) -> float:
    """Of white noise, from (pixel, band) residuals that also hold a smooth misfit.

    ``n_fitted`` is the number of spectra that were fitted to each pixel.
    """
    dof = np.maximum(residuals.shape[1] - n_fitted, 1)
    return float(np.median(np.square(np.diff(residuals, axis=1)).sum(axis=1) / (2 * dof)))

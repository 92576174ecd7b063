"""A sample of pixels, condensed to prototypes: means of similar pixels, each with a variance.

A mean of mixes is a mix, so this loses no material, and it averages the noise away. A background
that fills the scene ends up in a few prototypes, and a rare material gets one of its own.
"""

from typing import NamedTuple

import numpy as np

from xunmix.core.library.problem import Library
from xunmix.core.noise.variance import band_to_band_variance, noise_edge
from xunmix.core.numerics.clustering import group_means, k_means, seed_farthest_first, without_gaps
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes, rms

_GROUPS = 128
_LONERS = 16
_MOST_DIRECTIONS = 40
_FITTED_FOR_NOISE = 48
_MISFIT_DOF = 8  # a smooth misfit counts as this many independent bands
_QUIETEST = 1e-4  # of the pixels' root mean square: finer than this, the solver's rounding shows


class Prototypes(NamedTuple):
    means: Array  # (prototype, band)
    counts: Array  # (prototype,): of pixels
    variance: Array  # (prototype,): of the mean, in a weighted band
    pixel_variance: float  # the same for one typical pixel


def prototypes(library: Library, pixels: Array, noise_variance: float | None) -> Prototypes:
    """From (pixel, band) values. A prototype's variance includes what the library cannot fit."""
    whitened = pixels * library.weight
    eigenvalues, axes = principal_axes(whitened - whitened.mean(axis=0))
    if noise_variance is None:
        seen = eigenvalues[-1] if len(pixels) > 2 * len(eigenvalues) else 0.0
        noise_variance = max(_roughness(library, pixels), seen)
    floor = (_QUIETEST * rms(whitened)) ** 2
    rank = (eigenvalues > max(noise_variance, floor) * noise_edge(*pixels.shape)).sum()
    groups = _group(whitened, axes[: min(rank, _MOST_DIRECTIONS)])
    counts = np.bincount(groups)
    means = group_means(pixels, groups)
    n_bands = pixels.shape[1]
    energy = np.square(library.residuals(means, library.solve(means))).sum(axis=1)
    by_chance = (n_bands + 2 * np.sqrt(2 * n_bands)) * noise_variance / counts
    misfit = np.maximum(energy - by_chance, 0) / _MISFIT_DOF + floor
    typical = noise_variance + float(np.median(misfit[groups]))
    return Prototypes(means, counts, noise_variance / counts + misfit, typical)


def _roughness(library: Library, pixels: Array) -> float:
    """The variance of the part of the residuals that differs from one band to the next."""
    some = pixels[-_FITTED_FOR_NOISE:]
    scaled_abundances = library.solve(some)
    return band_to_band_variance(
        library.residuals(some, scaled_abundances), np.count_nonzero(scaled_abundances, axis=1)
    )


def _group(pixels: Array, directions: Array) -> Array:
    """Each pixel's label, by k-means on the (direction, band) axes.

    The pixels farthest from the span of those axes each get a label of their own.
    """
    centred = pixels - pixels.mean(axis=0)
    scores = centred @ directions.T
    labels = k_means(scores, seed_farthest_first(scores, _GROUPS))
    beyond = np.square(centred).sum(axis=1) - np.square(scores).sum(axis=1)
    loners = np.argsort(-beyond, kind="stable")[: min(_LONERS, len(pixels) // 8)]
    labels[loners] = _GROUPS + np.arange(len(loners))
    return without_gaps(labels)

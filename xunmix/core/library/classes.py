"""Class unmixing: a pixel is a mix of all the library's spectra, which are then summed by class.

Two penalties, on large classes and on great brightness, scale with the scene's misfit beyond its
noise. A library that holds the scene's own spectra therefore gets plain least squares.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.fft import idct

from xunmix.core.library.problem import Library, normalised
from xunmix.core.noise.variance import QUIETEST, off_span_variance
from xunmix.core.numerics.active_set import BARRED, solve_few
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import products, sparse_product, squared_lengths

_PROBES = 24
_FEWEST_FOR_NOISE = 32  # bands; with fewer, noise cannot be told from misfit
# A class of many spectra can imitate the others, so its abundance is penalised: by this many
# typical misfits, times the square root of its size.
_SIZE_COST = 0.25
# Shade darkens a pixel, but little brightens one. Without a ceiling on the brightness, large
# multiples of the darkest spectra would absorb the misfit. Exceeding it by one costs this many
# typical misfits.
_CEILING_COST = 30.0


class Fit(NamedTuple):
    abundances: Array  # (pixel, class)
    brightness: Array  # (pixel,)
    misfit: Array  # (pixel,): log of the residual's length over the pixel's, both on the probes


@dataclass(frozen=True)
class Classes:
    """A library with its classes. A last, black spectrum of no class may stand for shade."""

    library: Library
    membership: Array  # (spectrum, class), one or zero
    # Orthonormal (probe, band) rows that hold most of a wrong spectrum's error and little noise.
    probes: Array
    noise_sd: float  # of the weighted bands
    cost: Array  # (spectrum,): penalty on its abundance, in a pixel of unit squared length

    def solve(self, pixels: Array, barred: Array | bool = False) -> tuple[Array, Fit]:
        """(pixel, spectrum) scaled abundances, and their sums by class.

        ``barred`` marks the (pixel, spectrum) pairs that must stay at zero.
        """
        library, probes = self.library, self.probes * self.library.weight
        probed = products(pixels, probes)
        whole = np.maximum(squared_lengths(probed), 1e-300)
        pulls = library.pulls(pixels) - whole[:, None] * self.cost
        scaled_abundances = solve_few(np.where(barred, BARRED, pulls), library.gram)
        lost = squared_lengths(
            probed - sparse_product(scaled_abundances, products(library.spectra, probes))
        )
        misfit = 0.5 * np.log(np.maximum(np.minimum(lost, whole) / whole, QUIETEST**2))
        return scaled_abundances, Fit(
            *normalised(sparse_product(scaled_abundances, self.membership)), misfit
        )

    def typical_spectra(self, pixels: Array) -> Array:
        """Each class's spectra, averaged as the pixels use them; evenly where they do not."""
        shares = self.membership.T * (self.solve(pixels)[0].mean(axis=0) + 1e-9)
        return shares @ self.library.spectra / shares.sum(axis=1, keepdims=True)


def make_classes(
    library: Library, labels: Array, pixels: Array, shaded: bool, noise_sd: float | None
) -> Classes:
    """Set the problem up for a scene, from a sample of its pixels. ``labels`` count from zero."""
    membership = np.eye(labels.max() + 1)[labels]
    probes = _probes(library.whitened)
    scaled_abundances = library.solve(pixels)
    residuals = library.residuals(pixels, scaled_abundances)
    level = (
        math.sqrt(off_span_variance(residuals, probes, np.median)) if noise_sd is None else noise_sd
    )
    excess = max(
        float(np.median(squared_lengths(residuals @ probes.T))) - len(probes) * level**2, 0.0
    )
    relative = excess / (np.median(squared_lengths(pixels * library.weight)) or 1.0)
    cost = _SIZE_COST * relative * np.sqrt(np.bincount(labels))[labels]
    if not shaded:
        return Classes(library.summing_to_one(), membership, probes, level, cost)
    ceiling = max(_usual_brightness(library, scaled_abundances), 1.0)
    spectra, membership = (np.pad(rows, ((0, 1), (0, 0))) for rows in (library.spectra, membership))
    library = replace(library, spectra=spectra, firmness=_CEILING_COST * excess, total=ceiling)
    return Classes(library, membership, probes, level, np.pad(cost / ceiling, (0, 1)))


def _usual_brightness(library: Library, scaled_abundances: Array) -> float:
    """The median sum of scaled abundances, with dark spectra weighted down by their length."""
    lengths = np.sqrt(squared_lengths(library.whitened))
    return float(np.median(scaled_abundances @ np.minimum(lengths / np.median(lengths), 1)))


def _probes(spectra: Array) -> Array:
    """An orthonormal basis of the library's leading singular vectors and the slowest cosines."""
    n_bands = spectra.shape[1]
    if n_bands < _FEWEST_FOR_NOISE:
        return np.eye(n_bands)
    size = min(_PROBES, n_bands // 2)
    main = np.linalg.svd(spectra, full_matrices=False)[2][: size * 2 // 3]
    curves = idct(np.eye(size - len(main), n_bands), norm="ortho")
    return np.linalg.qr(np.concatenate([main, curves]).T)[0].T.copy()

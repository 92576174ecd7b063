"""Linear mixing: the Gaussian that a pixel gives its abundances before they are bounded at zero.

For whitened endmembers B and a pixel z, the scaled abundances a have the density exp(-u |z - aB|^2
/ 2) N(sum(a); 1, s^2). Here u is the pixel's precision and s is ``brightness_sd``: zero holds the
sum at one, and infinity leaves it free.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.pivoting import solve_nonnegative


class Estimator(NamedTuple):
    """The Gaussian at u = 1, as a function of the pixel: its mean is ``z @ matrix + offset``."""

    matrix: Array  # (band, endmember)
    offset: Array  # (endmember,)
    cov: Array  # (endmember, endmember)

    @classmethod
    def of(cls, endmembers: Array, brightness_sd: float) -> "Estimator":
        """For whitened (endmember, band) spectra."""
        return LeastSquares.of(endmembers).given_sum(brightness_sd)

    def mean(self, pixels: Array) -> Array:
        """The (..., endmember) scaled abundances of (..., band) pixels, with no bound at zero."""
        return pixels @ self.matrix + self.offset

    def solve(self, pixels: Array) -> Array:
        """The best non-negative (pixel, endmember) scaled abundances of (pixel, band) values."""
        return solve_nonnegative(self.mean(pixels), self.cov[None])

    @property
    def abundance_noise_sd(self) -> Array:
        """The standard deviation that unit noise gives each abundance."""
        return np.sqrt(np.diag(self.cov).clip(0))


def residuals(pixels: Array, endmembers: Array, brightness_sd: float) -> Array:
    """What the best non-negative mixes leave of (pixel, band) values."""
    return pixels - Estimator.of(endmembers, brightness_sd).solve(pixels) @ endmembers


@dataclass(frozen=True)
class LeastSquares:
    """The part of the Gaussian that all pixels share, before the prior on the sum.

    B B' is singular for a black endmember or for centred spectra. It is therefore inverted with an
    anchor: a made-up observation that the sum is one, which ``given_sum`` removes again.
    """

    endmembers: Array  # (endmember, band), whitened
    anchor: float  # the precision of that observation; zero where B B' is regular
    cov: Array  # (endmember, endmember), with the anchor

    @classmethod
    def of(cls, endmembers: Array) -> "LeastSquares":
        gram = endmembers @ endmembers.T
        eigenvalues = np.linalg.eigvalsh(gram)
        anchor = (
            0.0
            if eigenvalues[0] > 1e-10 * eigenvalues[-1]
            else float(eigenvalues.mean() / len(gram)) or 1.0
        )
        # Inverting through the SVD keeps the digits that squaring into the Gram matrix loses.
        extended = np.column_stack([endmembers, np.full(len(gram), np.sqrt(anchor))])
        left, singular, _ = np.linalg.svd(extended)
        singular = np.pad(singular, (0, len(gram) - len(singular)))
        root = left / np.maximum(singular, 1e-7 * singular[0])
        return cls(endmembers, anchor, root @ root.T)

    @property
    def anchored(self) -> tuple[Array, Array]:
        """(A, b) such that the anchored mean is ``z @ A + b``."""
        return self.endmembers.T @ self.cov, self.anchor * self.cov.sum(axis=0)

    def given_sum(self, brightness_sd: float) -> Estimator:
        """The estimator once the prior on the sum has taken the place of the anchor."""
        matrix, offset = self.anchored
        if np.isinf(brightness_sd) and not self.anchor:
            return Estimator(matrix, offset, self.cov)
        variance = min(brightness_sd, 1e3) ** 2
        with_sum = self.cov.sum(axis=0)
        remaining = 1 - self.anchor * variance
        gain = with_sum * remaining / (variance + remaining * with_sum.sum())
        return Estimator(
            matrix - np.outer(matrix.sum(axis=1), gain),
            offset + (1 - offset.sum()) * gain,
            self.cov - np.outer(with_sum, gain),
        )

"""A library as a least-squares problem."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xunmix.core.noise.variance import relative_band_noise
from xunmix.core.numerics.active_set import solve_few
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import products, squared_lengths

# Relative to a spectrum's energy. It holds a sum to 1e-6 and leaves ten digits for the rest.
_FIRM = 1e5


@dataclass(frozen=True)
class Library:
    """Amounts a minimise ``|weight (x - a @ spectra)|^2 + firmness (sum(a) - total)^2``."""

    spectra: Array
    weight: Array  # of each band
    firmness: float = 0.0
    total: float = 1.0

    @cached_property
    def whitened(self) -> Array:
        return self.spectra * self.weight

    @cached_property
    def gram(self) -> Array:
        return self.whitened @ self.whitened.T + self.firmness

    def summing_to_one(self) -> "Library":
        return replace(
            self, firmness=_FIRM * float(squared_lengths(self.whitened).mean()), total=1.0
        )

    def pulls(self, pixels: Array) -> Array:
        return products(pixels, self.whitened * self.weight) + self.firmness * self.total

    def solve(self, pixels: Array) -> Array:
        return solve_few(self.pulls(pixels), self.gram)

    def residuals(self, pixels: Array, scaled_abundances: Array) -> Array:
        """Weighted, as the misfit counts them."""
        return (pixels - scaled_abundances @ self.spectra) * self.weight


def band_weights(pixels: Array) -> Array:
    """Noisy bands count less. Quiet ones do not count more: there a library's own error rules."""
    relative = relative_band_noise(pixels)
    return 1 / np.maximum(relative / np.median(relative), 1)


def normalised(scaled_abundances: Array) -> tuple[Array, Array]:
    """Fractions and their total. A pixel that no mix approaches is of no material in particular."""
    total = scaled_abundances.sum(axis=1, keepdims=True)
    even = np.full_like(scaled_abundances, 1 / scaled_abundances.shape[1])
    return np.divide(scaled_abundances, total, out=even, where=total > 0), total[:, 0]

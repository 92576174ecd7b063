"""A library as a least-squares problem."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from xunmix.core.noise.variance import relative_band_noise
from xunmix.core.numerics.active_set import solve_few
from xunmix.core.numerics.jit import Array, kernel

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
        return replace(self, firmness=_FIRM * float(energy(self.whitened).mean()), total=1.0)

    def pulls(self, pixels: Array) -> Array:
        return products(pixels, self.whitened * self.weight) + self.firmness * self.total

    def solve(self, pixels: Array) -> Array:
        return solve_few(self.pulls(pixels), self.gram)

    def residuals(self, pixels: Array, amounts: Array) -> Array:
        """Weighted, as the misfit counts them."""
        return (pixels - amounts @ self.spectra) * self.weight


def band_weights(pixels: Array) -> Array:
    """Noisy bands count less. Quiet ones do not count more: there a library's own error rules."""
    relative = relative_band_noise(pixels)
    return 1 / np.maximum(relative / np.median(relative), 1)


@kernel
def products(rows: Array, others: Array) -> Array:
    """``rows @ others.T`` without BLAS, four at a time so that each row is loaded less often."""
    last = len(others) - 1
    result = np.empty((len(rows), len(others)))
    for n in range(len(rows)):
        for i in range(0, len(others), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = 0.0
            for band in range(rows.shape[1]):
                value = rows[n, band]
                a += value * others[i, band]
                b += value * others[j, band]
                c += value * others[k, band]
                d += value * others[m, band]
            result[n, i], result[n, j], result[n, k], result[n, m] = a, b, c, d
    return result


def energy(rows: Array) -> Array:
    return np.einsum("nd,nd->n", rows, rows)


def as_fractions(amounts: Array) -> tuple[Array, Array]:
    """Fractions and their total. A pixel that no mix approaches is of no material in particular."""
    total = amounts.sum(axis=1, keepdims=True)
    even = np.full_like(amounts, 1 / amounts.shape[1])
    return np.divide(amounts, total, out=even, where=total > 0), total[:, 0]

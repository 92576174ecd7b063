"""The measures of a simplex's volume. Each is a function of det(Y Y' + ridge I), Y = L W R."""

import math
from dataclasses import dataclass, replace

import numpy as np

from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes


@dataclass(frozen=True)
class VolumePenalty:
    """gamma J, where J is the determinant or, if ``logarithmic``, its logarithm."""

    left: Array  # L, (row, endmember): the identity, or differences of endmembers
    right: Array | None  # R, (band, column): a projection, or None for the identity
    ridge: float
    logarithmic: bool
    log_gamma: float = -math.inf  # J spans too many orders of magnitude to keep gamma itself

    @classmethod
    def named(cls, name: str, k: int, pixels: Array) -> "VolumePenalty":
        """The measure of that name, for (pixel, band) values in units of the noise.

        In those units log-det's ridge, which is the noise's variance, is one.
        """
        if name in ("parallelepiped", "logdet"):
            return cls(np.eye(k), None, float(name == "logdet"), name == "logdet")
        # det([1; U'(W - mean)]) is the determinant of the edges, projected on U.
        right = principal_axes(pixels - pixels.mean(axis=0))[1][: k - 1].T
        return cls(edges(k), right if name == "subspace" else None, 0.0, False)

    def weighted(self, gamma: float, at: Array | None = None) -> "VolumePenalty":
        """With this gamma; or, for a determinant, with gamma J equal to it ``at`` these spectra."""
        log_gamma = math.log(gamma) if gamma else -math.inf
        if at is not None and not self.logarithmic:
            log_gamma -= self.log_det(at)
        return replace(self, log_gamma=log_gamma)

    def _matrix(self, endmembers: Array) -> tuple[Array, Array]:
        rows = self.left @ endmembers
        rows = rows if self.right is None else rows @ self.right
        squares = rows @ rows.T
        return rows, squares + (self.ridge + 1e-15 * np.trace(squares)) * np.eye(len(rows))

    def log_det(self, endmembers: Array) -> float:
        return float(np.linalg.slogdet(self._matrix(endmembers)[1])[1])

    def __call__(self, endmembers: Array) -> float:
        if self.log_gamma == -math.inf:
            return 0.0
        if self.logarithmic:
            return math.exp(self.log_gamma) * self.log_det(endmembers)
        return math.exp(min(self.log_gamma + self.log_det(endmembers), 700))

    def gradient(self, endmembers: Array) -> Array:
        rows, matrix = self._matrix(endmembers)
        slope = 2 * self.left.T @ np.linalg.solve(matrix, rows)
        slope = slope if self.right is None else slope @ self.right.T
        return slope * (math.exp(self.log_gamma) if self.logarithmic else self(endmembers))


def edges(k: int) -> Array:
    """The (k - 1, k) matrix that takes vertices to the edges from the first."""
    return np.eye(k)[1:] - np.eye(k)[0]

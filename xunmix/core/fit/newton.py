"""A damped Gauss-Newton step for endmembers, with the abundances profiled or integrated out.

Holding the abundances fixed, as alternating methods do, overstates the curvature within the
endmembers' span by the ratio of signal to noise: most pixels simply follow such a move. With C_n
the covariance of pixel n's abundances, the curvature is sum_n u a a' (x) (I - u B' C_n B).
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from xunmix.core.numerics.jit import Array

_MOST_BOUNDS = 400


@dataclass(frozen=True)
class Curvature:
    root: Array  # of the inverse of the curvature at fixed abundances
    span: Array  # orthonormal rows
    eigenvalues: Array  # within the span, as shares of the curvature at fixed abundances
    axes: Array

    @classmethod
    def of(
        cls, endmembers: Array, mean: Array, cov: Array, precision: Array, n_fixed: int
    ) -> "Curvature":
        """The first ``n_fixed`` endmembers do not move."""
        k = len(endmembers)
        held = (mean.T * precision) @ mean
        held += 1e-9 * np.trace(held) * np.eye(k)
        root = np.zeros((k - n_fixed, k))
        root[:, n_fixed:] = np.linalg.inv(np.linalg.cholesky(held[n_fixed:, n_fixed:]))
        span = np.linalg.qr(endmembers.T)[0].T
        within = endmembers @ span.T
        rows, columns = np.triu_indices(k)
        place = np.empty((k, k), int)
        place[rows, columns] = place[columns, rows] = np.arange(len(rows))
        weighted = (mean * precision[:, None]).T
        followed = ((weighted[rows] * weighted[columns]) @ cov.reshape(len(cov), -1))[place]
        followed = within.T @ followed.reshape(k, k, k, k) @ within
        followed = root @ followed.transpose(2, 3, 0, 1) @ root.T
        size = len(root) * len(span)
        followed = followed.transpose(2, 0, 3, 1).reshape(size, size)
        eigenvalues, axes = np.linalg.eigh(np.eye(size) - followed)
        return cls(root, span, np.abs(eigenvalues), axes)

    def solve(self, gradients: Array, damping: float) -> Array:
        """The step for each (..., endmember, direction) gradient."""
        scaled = self.root @ gradients
        within = scaled @ self.span.T
        flat = within.reshape(*within.shape[:-2], len(self.axes)) @ self.axes
        boosted = (flat * (1 / (self.eigenvalues + damping) - 1 / (1 + damping))) @ self.axes.T
        return self.root.T @ (scaled / (1 + damping) + boosted.reshape(within.shape) @ self.span)

    def bounded_step(
        self, gradient: Array, damping: float, room: Array | None, decoder: Array | None = None
    ) -> Array:
        """The best step with ``step @ decoder >= -room``, by non-negative multipliers."""
        step = free = self.solve(gradient, damping)
        if room is None:
            return step
        watched, movable = np.zeros(room.shape, bool), np.asarray(self.root.any(axis=0))[:, None]
        for _ in range(6):
            slack = room + (step if decoder is None else step @ decoder)
            broken = (slack < -1e-9 * np.abs(room).max()) & ~watched & movable
            if not broken.any() or watched.sum() >= _MOST_BOUNDS:
                break
            worst = np.argsort(np.where(broken, slack, 0), axis=None)[: min(broken.sum(), 150)]
            watched.flat[worst] = True
            which, band = np.argwhere(watched).T
            normals = np.zeros((len(which), *gradient.shape))
            if decoder is None:
                normals[np.arange(len(which)), which, band] = 1
            else:
                normals[np.arange(len(which)), which] = decoder.T[band]
            moves = self.solve(normals, damping)
            shortfall = -room[watched] - np.tensordot(normals, free, 2)
            pushes = _multipliers(np.tensordot(normals, moves, ((1, 2), (1, 2))), shortfall)
            step = free + np.tensordot(pushes, moves, 1)
        return step


def _multipliers(response: Array, shortfall: Array) -> Array:
    scale = np.sqrt(np.diag(response))
    lower = np.linalg.cholesky(response / np.outer(scale, scale) + 1e-9 * np.eye(len(scale)))
    target = np.linalg.solve(lower, shortfall / scale)
    return nnls(lower.T, target, maxiter=30 * len(scale))[0] / scale

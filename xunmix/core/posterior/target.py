"""The distribution that a chain samples, its unknowns, and the tuning of its moves.

With B the (endmember, score) endmembers and a_n the scaled abundances of pixel n, scores[n] ~ N(a_n
@ B, variance / precision[n]) and precision[n] ~ Gamma(nu / 2, nu / 2), where nu is ``tail_dof``.
The prior of a_n is that of ``mixing.prior``. The prior of B is the product of a volume penalty, a
base prior and the bounds ``B @ basis + offset >= 0``.
"""

import math
from dataclasses import dataclass

import numpy as np

from xunmix.core.mixing.volume import VolumePenalty
from xunmix.core.numerics.jit import Array

_ACCEPTANCE = 0.6


@dataclass(frozen=True)
class Bounds:
    """The linear bounds that keep the endmembers' bands non-negative.

    Row i of ``basis`` covers the bands from ``first_band[i]`` on, so the identity takes one column.
    """

    basis: Array  # (score, width)
    first_band: Array  # (score,)
    offset: Array  # (endmember, band)

    @classmethod
    def on_scores(cls, k: int, size: int) -> "Bounds":
        return cls(np.ones((size, 1)), np.arange(size), np.zeros((k, size)))

    @classmethod
    def through(cls, decoder: Array, offset: Array) -> "Bounds":
        return cls(np.ascontiguousarray(decoder), np.zeros(len(decoder), np.int64), offset)

    @classmethod
    def none(cls, k: int, size: int) -> "Bounds":
        return cls.through(np.empty((size, 0)), np.empty((k, 0)))

    def decode(self, endmembers: Array) -> Array:
        """The (endmember, band) values that are bounded, before the offset is added."""
        return endmembers * self.basis.T if self.first_band.any() else endmembers @ self.basis


@dataclass(frozen=True)
class Target:
    scores: Array  # (pixel, score), with noise of about one
    # (endmember, score), near the mode. It shapes the proposals, not the target.
    reference: Array
    bounds: Bounds
    volume: VolumePenalty
    # The base prior is N(0, width^2) on each value times det(shape)^(-size / 2). The determinant
    # cancels the volume that so many bands would otherwise lend to a large simplex.
    shape: VolumePenalty
    width: float
    face_weight: Array
    learn_face_weight: bool = False  # under unit exponential priors
    brightness_sd: float = 0.0
    tail_dof: float = math.inf
    noise_prior: tuple[float, float] | None = (1e-3, 1e-3)  # inverse gamma; None holds it at one
    n_fixed: int = 0

    @property
    def sum_precision(self) -> float:
        """Zero where the sum is exactly one, since no move then changes it."""
        return self.brightness_sd**-2 if self.brightness_sd else 0.0


def shape_prior(k: int, size: int, shaded: bool, ridge: float = 1.0) -> VolumePenalty:
    """The determinant of the base prior: of the cone if ``shaded``, else of the centred simplex."""
    left = np.eye(k) if shaded else np.linalg.svd(np.ones((1, k)))[2][1:]
    return VolumePenalty(np.ascontiguousarray(left), None, ridge, True).weighted(size / 2)


@dataclass
class Unknowns:
    """All that one chain samples, with its random generator."""

    endmembers: Array  # (endmember, score)
    scaled_abundances: Array  # (endmember, pixel)
    precision: Array  # (pixel,): the weights that make the noise a Student's t
    variance: float
    face_weight: Array  # (endmember,)
    rng: np.random.Generator


@dataclass
class Tuning:
    """What warm-up adapts. Any values give a valid chain."""

    curvature: Array  # (facet, k, k)
    roots: Array  # (facet, k, k): Cholesky factors of the proposals' covariances
    steps: Array  # (facet,): step sizes, below one
    tilt: Array  # (endmember, score): the volume penalty's gradient near the mode
    moving: Array  # (facet, k): the edges that slide, and the facet's own weight if it is learned
    count: int = 0

    @classmethod
    def blank(cls, target: Target) -> "Tuning":
        k = len(target.reference)
        moving = np.where(
            np.eye(k, dtype=bool), target.learn_face_weight, np.arange(k) >= target.n_fixed
        )
        tilt = np.zeros(target.reference.shape)
        return cls(np.zeros((k, k, k)), np.zeros((k, k, k)), np.full(k, 0.9), tilt, moving)

    def adapt(
        self, curvatures: Array, accepted: Array, scaled_abundances: Array, rate: float
    ) -> None:
        """Update the proposals from one sweep's (facet, k, k) curvatures and acceptance rates."""
        counts = np.count_nonzero(scaled_abundances, axis=1)
        self.curvature += rate * (curvatures - self.curvature)
        eye, both = np.eye(len(counts)), self.moving[:, :, None] & self.moving[:, None]
        held = np.where(both, self.curvature, 0) + eye
        scale = np.sqrt(np.abs(np.einsum("fii->fi", held)))
        scale = scale[:, :, None] * scale[:, None]
        eigenvalues, axes = np.linalg.eigh(held / scale)
        cov = axes / np.abs(eigenvalues).clip(0.02)[:, None] @ axes.transpose(0, 2, 1) / scale
        # With no pixel near it, only the volume places a facet, to about 1 / count. Pixels that
        # lie on it place it far more tightly, and so wide a step would always be rejected.
        lying_on = scaled_abundances.shape[1] - counts[:, None, None]
        cov += np.diag((counts + 3.0) ** -2) / (1.0 + lying_on) ** 4
        self.roots = np.linalg.cholesky(np.where(both, cov, eye)) * both
        self.steps = np.minimum(
            self.steps * np.exp(math.sqrt(rate) * (accepted - _ACCEPTANCE)), 0.999
        )

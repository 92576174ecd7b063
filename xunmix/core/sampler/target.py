"""The distribution that the chain samples, and the chain's state.

scores[n] ~ N(amounts[:, n] @ B, variance / precision[n]); precision[n] ~ Gamma(nu / 2, nu / 2);
amounts as in ``core.prior``; and B under the product of a volume penalty, a base prior and the
bounds ``B @ basis + offset >= 0``.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from xunmix.core.jit import Array
from xunmix.core.volume import VolumePenalty

_DIRECTION_SLOTS = 4093


@dataclass(frozen=True)
class Bounds:
    """``basis`` is stored by each row's span of bands, so that the identity costs one column."""

    basis: Array  # (score, width)
    first_band: Array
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
        return endmembers * self.basis.T if self.first_band.any() else endmembers @ self.basis


@dataclass(frozen=True)
class Target:
    scores: Array  # (pixel, score), with noise of about one
    reference: Array  # endmembers near the mode; they steer the moves, and nothing else
    bounds: Bounds
    volume: VolumePenalty
    # The base prior is N(0, width^2) on each value times det(shape)^(-size / 2). The determinant
    # cancels the volume that so many bands would otherwise lend to a large simplex.
    shape: VolumePenalty
    width: float
    absence: Array
    learn_absence: bool = False  # under unit exponential priors
    spread: float = 0.0
    freedom: float = math.inf
    noise_prior: tuple[float, float] | None = (1e-3, 1e-3)  # inverse gamma; None holds it at one
    n_fixed: int = 0

    @property
    def sum_precision(self) -> float:
        """Zero where the sum is exactly one, since no move then changes it."""
        return self.spread**-2 if self.spread else 0.0


def shape_prior(k: int, size: int, shaded: bool, ridge: float = 1.0) -> VolumePenalty:
    """On the cone if brightness is free, else on the simplex about its centre."""
    left = np.eye(k) if shaded else np.linalg.svd(np.ones((1, k)))[2][1:]
    return VolumePenalty(np.ascontiguousarray(left), None, ridge, True).weighted(size / 2)


@dataclass
class State:
    endmembers: Array
    amounts: Array  # (endmember, pixel)
    precision: Array
    variance: float
    absence: Array
    rng: np.random.Generator


@dataclass
class Tuning:
    """What warm-up adapts. Any values give a valid chain."""

    curvature: Array  # (facet, k, k)
    roots: Array  # of each facet's proposal covariance
    steps: Array
    tilt: Array  # the volume penalty's gradient near the mode
    count: int = 0


@dataclass
class Directions:
    """The way in which a pixel on a face best trades one abundance for the rest, once worked out."""

    cov: Array
    keys: Array = field(init=False)
    table: Array = field(init=False)

    def __post_init__(self) -> None:
        k = len(self.cov)
        slots = min(2**k, _DIRECTION_SLOTS)
        self.keys, self.table = np.full((slots, k), -1, np.int64), np.empty((slots, k, k))

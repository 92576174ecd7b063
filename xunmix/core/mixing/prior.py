"""The prior on a pixel's scaled abundances a = brightness * abundances.

It is ``N(sum(a); 1, brightness_sd^2)`` times ``face_weight[k] delta(a_k) + [a_k > 0]`` for each
endmember k: uniform within each face of the simplex, with a learned weight on each face. Results
give endmembers times the mean of sum(a), and brightness over it, so that brightness averages one.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import gamma

from xunmix.core.numerics.jit import Array

LARGEST_BRIGHTNESS_SD = 1.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


@dataclass(frozen=True)
class AbundancePrior:
    face_weight: Array  # (endmember,): the weight of being absent from a pixel
    brightness_sd: float

    @cached_property
    def _counts(self) -> Array:
        """The total weight of the faces that lack 0, 1, ... k endmembers."""
        return _symmetric_sums(self.face_weight)

    def log_normaliser(self) -> float:
        return math.log(self._counts @ self.face_volumes(0))

    def absent_share(self) -> Array:
        """The (endmember,) chance that a pixel lacks each endmember."""
        volumes = self.face_volumes(0)
        others = np.where(np.eye(len(self.face_weight), dtype=bool), 0.0, self.face_weight)
        lacking = _symmetric_sums(others)[:, :-1] @ volumes[1:]
        return self.face_weight * lacking / (self._counts @ volumes)

    def mean_square_shade(self) -> float:
        """The expected (sum(a) - 1)^2."""
        return float(self._counts @ self.face_volumes(2) / (self._counts @ self.face_volumes(0)))

    def mean_sum(self) -> float:
        """The expected sum(a), or one if the sum is fixed or free.

        It exceeds one, because a face's volume grows with the sum.
        """
        if not 0 < self.brightness_sd < math.inf:
            return 1.0
        return 1 + float(
            self._counts @ self.face_volumes(1) / (self._counts @ self.face_volumes(0))
        )

    def face_volumes(self, power: int) -> Array:
        """The integral of (sum(a) - 1)^power over a face that lacks 0, 1, ... k endmembers."""
        return _face_volumes(len(self.face_weight), float(self.brightness_sd))[power]

    def matching(self, absent: Array | None, shade: float | None) -> "AbundancePrior":
        """A few damped steps toward a target ``absent_share`` and ``mean_square_shade``.

        A target of None leaves its parameter as it is.
        """
        prior = self
        if absent is None and shade is None:
            return prior
        for _ in range(3):
            face_weight, brightness_sd = prior.face_weight, prior.brightness_sd
            if absent is not None:
                wanted, now = np.clip(absent, 1e-5, 0.999), prior.absent_share()
                face_weight = face_weight * (wanted / (1 - wanted) * (1 - now) / now) ** 0.7
            if shade is not None:
                brightness_sd *= (max(shade, 1e-12) / prior.mean_square_shade()) ** 0.4
            prior = AbundancePrior(
                face_weight.clip(max=1e4), min(brightness_sd, LARGEST_BRIGHTNESS_SD)
            )
        return prior


@lru_cache(maxsize=64)
def _face_volumes(k: int, brightness_sd: float) -> Array:
    """(power, number absent): ``face_volumes`` for the powers 0, 1 and 2, by quadrature."""
    orders, brightness_sd = np.arange(k - 1, -1, -1), max(brightness_sd, 1e-12)
    low, high = max(-1 / brightness_sd, -7), 7 + math.sqrt(k)
    z = low + (high - low) * (_NODES + 1) / 2
    weights = (
        _WEIGHTS * (high - low) / 2 * np.exp(-z * z / 2) * np.vander(brightness_sd * z, 3, True).T
    )
    volumes = np.empty((3, k + 1))
    volumes[:, :k] = weights @ np.vander(1 + brightness_sd * z, k) / gamma(orders + 1)
    volumes[:, k] = np.array([1, -1, 1]) * math.exp(-0.5 / brightness_sd**2) / brightness_sd
    return volumes / math.sqrt(2 * math.pi)


def _symmetric_sums(values: Array) -> Array:
    """The elementary symmetric polynomials of degree 0 to k of (..., k) values."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    sums[..., 0] = 1
    for k in range(values.shape[-1]):
        sums[..., 1:] += values[..., k, None] * sums[..., :-1]
    return sums

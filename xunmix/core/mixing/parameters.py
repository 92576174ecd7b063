"""All that a fit learned, over the used bands: what a result stores, and maps are made from."""

import math
from dataclasses import dataclass, replace

import numpy as np

from xunmix.core.fit.likelihood import Mixture
from xunmix.core.maps import PixelModel
from xunmix.core.mixing.prior import AbundancePrior
from xunmix.core.noise.subspace import Subspace
from xunmix.core.numerics.jit import Array


@dataclass(frozen=True)
class Learned:
    endmembers: Array
    noise_sd: Array
    prior: AbundancePrior
    constraint: str
    freedom: float = math.inf
    scatter: float = 0.0
    patterns: Array | None = None  # (pattern, band): noise and scatter are standard mixes of these
    draws: Array | None = None  # (chain, draw, endmember, band)

    @classmethod
    def plain(cls, endmembers: Array, constraint: str, noise_sd: Array | float) -> "Learned":
        """Independent normal noise, and a flat prior within the constraint."""
        spread = 0.0 if constraint == "full" else math.inf
        prior = AbundancePrior(np.zeros(len(endmembers)), spread)
        return cls(endmembers, np.full(endmembers.shape[1], noise_sd), prior, constraint)

    @classmethod
    def general(cls, endmembers: Array, mixture: Mixture, subspace: Subspace) -> "Learned":
        return cls(
            endmembers,
            subspace.noise_sd,
            mixture.prior,
            "scaled" if mixture.prior.spread else "full",
            subspace.freedom,
            subspace.scatter,
            np.linalg.cholesky(mixture.scale).T @ subspace.decoder if subspace.departs else None,
        )

    def reordered(self, order: Array) -> "Learned":
        return replace(
            self,
            endmembers=self.endmembers[order],
            prior=replace(self.prior, absence=self.prior.absence[order]),
            draws=None if self.draws is None else self.draws[:, :, order],
        )

    def pixel_model(self) -> PixelModel:
        metric = np.hypot(self.noise_sd, self.scatter)
        if self.patterns is None:
            encoder = np.linalg.qr((self.endmembers / metric).T)[0].T / metric
        else:
            encoder = np.linalg.pinv(self.patterns / metric).T / metric
        shape, length = self.endmembers.shape, self.prior.mean_sum()
        draws = None if self.draws is None else self.draws.reshape(-1, *shape) / length
        return PixelModel(
            self.endmembers / length, encoder, self.prior, self.constraint, self.freedom, draws
        )

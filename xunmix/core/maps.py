"""What is done to each strip of pixels once the endmembers are known.

A map kernel is a picklable callable. It takes a (..., band) strip, and gives float32
(layer, pixel) values whose rows its ``layers`` name. No kernel calls threaded BLAS.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import chdtrc, ndtri, stdtrit

from xunmix.core.fit_check import FitCheck, verdicts
from xunmix.core.gaussian import LeastSquares
from xunmix.core.jit import Array, kernel
from xunmix.core.marginals import summarise
from xunmix.core.prior import AbundancePrior
from xunmix.core.projection import Projector
from xunmix.core.propagation import condition_on_sum, propagate
from xunmix.core.solver import affine, solve_nonnegative

CONSTRAINTS = ("full", "scaled", "nonnegative", "none")
_COVARIANCE_BYTES = 2**20  # of one strip's covariances, which should stay in cache


class MapKernel(Protocol):
    strip_pixels: int
    layers: dict[str, int | None]  # rows of each variable; None for a map with no such dimension

    def __call__(self, strip: Array, *others: Array) -> Array: ...


@dataclass(frozen=True)
class PixelModel:
    """How pixels arise. Arrays cover the used bands only."""

    endmembers: Array
    encoder: Array  # rows that take a pixel to scores with unit noise
    prior: AbundancePrior
    constraint: str
    freedom: float = math.inf
    draws: Array | None = None  # (draw, endmember, band)

    @property
    def whitened(self) -> Array:
        return self.endmembers @ self.encoder.T


class PointMaps:
    """The best abundances under the constraint, with the residual."""

    strip_pixels = 8192
    check: FitCheck | None = None

    def __init__(self, model: PixelModel, used: Array, nodata: tuple[float, ...]) -> None:
        self.model, endmembers = model, model.endmembers
        centre = endmembers.mean(axis=0)
        rows = np.concatenate([endmembers, model.encoder])
        self.projector = Projector.spanning(rows, centre, used, nodata)
        self.squares = LeastSquares.of(model.whitened)
        matrix, offset, self.cov = self.squares.given_sum(model.prior.spread)
        self.to_mean = self._from_scores(matrix, offset)
        basis, centre = self.projector.basis[:, used], self.projector.centre[used]
        self.mix_scores = endmembers @ basis.T / self.projector.unit
        self.centre_scores = basis @ centre / self.projector.unit
        self.layers: dict[str, int | None] = {"abundances": len(endmembers), "rmse": None}
        if model.constraint == "scaled":
            self.layers["brightness"] = None

    def _from_scores(self, matrix: Array, offset: Array) -> tuple[Array, Array]:
        """Restate a linear function of the whitened pixel as one of the projector's scores."""
        on_scores, constant = self.projector.linear(matrix.T @ self.model.encoder)
        return on_scores, constant + offset

    def solve(self, scores: Array) -> Array:
        mean = affine(scores, *self.to_mean)
        return mean if self.model.constraint == "none" else solve_nonnegative(mean, self.cov[None])

    def project(self, strip: Array) -> tuple[Array, Array]:
        """Scores and leftovers. Invalid pixels get the scores of the centre, and a NaN leftover."""
        scores, left = self.projector(strip)
        invalid = np.isnan(left)
        if invalid.any():
            scores[invalid] = 0
        return scores, left

    def finish(self, amounts: Array, scores: Array, left: Array) -> Array:
        """The layers abundances, rmse and, if it is free, brightness."""
        scaled = self.model.constraint == "scaled"
        out = np.empty((amounts.shape[1] + 1 + scaled, len(amounts)), np.float32)
        per_band = self.projector.unit / math.sqrt(self.model.endmembers.shape[1])
        _write(amounts, scores, left, self.mix_scores, self.centre_scores, per_band, scaled, out)
        return out

    def __call__(self, strip: Array, *others: Array) -> Array:
        scores, left = self.project(strip)
        return self.finish(self.solve(scores), scores, left)


class PosteriorMaps(PointMaps):
    """Each pixel's posterior mean, spread and interval. A second strip gives each value's noise."""

    def __init__(
        self,
        model: PixelModel,
        used: Array,
        nodata: tuple[float, ...],
        level: float,
        check: FitCheck | None = None,
    ) -> None:
        super().__init__(model, used, nodata)
        k, size = model.whitened.shape
        self.level, self.check = level, check
        self.strip_pixels = max(_COVARIANCE_BYTES // (8 * k * k), 256)
        self.to_free = self._from_scores(*self.squares.estimator)
        self.to_whitened = self._from_scores(np.eye(size), np.zeros(size))
        self.doubt = None if model.draws is None else self._endmember_doubt(model.draws)
        names = ["abundances_sd", "abundances_lower", "abundances_upper"]
        self.layers |= dict.fromkeys([*names, "presence"], k)
        self.layers |= {} if check is None else check.layers

    def _endmember_doubt(self, draws: Array) -> Array:
        """The covariance that uncertain endmembers add, as a linear function of a_i a_j, i <= j."""
        k = draws.shape[1]
        shifts = (draws - draws.mean(axis=0)) @ self.model.encoder.T @ self.squares.estimator[0]
        flat = shifts.reshape(len(draws), -1)
        products = (flat.T @ flat / len(draws)).reshape(k, k, k, k).transpose(0, 2, 1, 3)
        rows, columns = np.triu_indices(k)
        both = products[rows, columns] + products[columns, rows] * (rows != columns)[:, None, None]
        return both.reshape(len(rows), -1)

    def gaussians(self, scores: Array) -> tuple[Array, Array, Array]:
        """Each pixel's anchored mean, its covariance at unit precision, and its precision."""
        covs, precision = self.squares.cov[None], np.ones(len(scores))
        if self.doubt is not None or self.model.freedom < math.inf:
            amounts = self.solve(scores)
        if self.model.freedom < math.inf:
            precision = self._t_precision(scores, amounts)
        if self.doubt is not None:
            rows, columns = np.triu_indices(amounts.shape[1])
            pairs = np.ascontiguousarray(
                amounts[:, rows] * amounts[:, columns] * precision[:, None]
            )
            covs = affine(pairs, self.doubt, covs.ravel()).reshape(-1, *covs.shape[1:])
        return affine(scores, *self.to_free), covs, precision

    def _t_precision(self, scores: Array, amounts: Array) -> Array:
        """The precision of the normal that has the same 90% interval as the pixel's t."""
        whitened, freedom = self.model.whitened, self.model.freedom
        k, size = whitened.shape
        residual = affine(scores, *self.to_whitened) - affine(amounts, whitened, np.zeros(size))
        remaining = freedom + np.maximum(
            size - np.arange(k + 1) + (self.model.prior.spread == 0), 0
        )
        shrunk = remaining * (ndtri(0.95) / stdtrit(remaining, 0.95)) ** 2
        misfit = np.einsum("nd,nd->n", residual, residual)
        return shrunk[np.count_nonzero(amounts, axis=1)] / (freedom + misfit)

    def _weighted_values(self, strip: Array, noise: Array, left: Array) -> tuple[Array, Array]:
        """Values and their inverse variances over the used bands; zeros where there are none."""
        used = self.projector.used
        sd = noise.reshape(len(left), -1)[:, used].astype(float)
        known = (sd > 0) & ~np.isnan(left)[:, None]
        weights = np.ascontiguousarray(np.where(known, sd, np.inf) ** -2.0)
        return np.where(known, strip.reshape(len(left), -1)[:, used], 0), weights

    def _weighted_gaussians(self, values: Array, weights: Array, left: Array) -> tuple[Array, ...]:
        """As ``gaussians``, for noise that is known value by value. Marks pixels that lack it."""
        endmembers = self.model.endmembers
        k, anchor = len(endmembers), self.squares.anchor
        left[np.count_nonzero(weights, axis=1) < min(endmembers.shape)] = np.nan
        products = (endmembers[:, None] * endmembers).reshape(k * k, -1).T.copy()
        grams = affine(weights, products, np.full(k * k, anchor)).reshape(-1, k, k)
        grams[np.isnan(left)] = np.eye(k)
        grams += 1e-13 * np.einsum("nkk->n", grams)[:, None, None] * np.eye(k)
        covs = np.linalg.inv(grams)
        pulls = affine(
            np.ascontiguousarray(values * weights), endmembers.T.copy(), np.full(k, anchor)
        )
        return np.einsum("nij,nj->ni", covs, pulls), covs, np.ones(len(left))

    def _weighted_pvalue(self, values: Array, weights: Array, mean: Array, cov: Array) -> Array:
        """Under such noise the best mix leaves a chi-squared."""
        constraint, endmembers = self.model.constraint, self.model.endmembers
        amounts = mean if constraint == "none" else solve_nonnegative(mean, cov)
        residual = values - affine(amounts, endmembers, np.zeros(endmembers.shape[1]))
        fitted = np.count_nonzero(amounts, axis=1) - (constraint == "full")
        freedom = np.count_nonzero(weights, axis=1) - fitted
        misfit = np.einsum("nm,nm,nm->n", residual, residual, weights)
        return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), misfit), 1.0)

    def given_sum(self, gaussians: tuple[Array, ...]) -> tuple[Array, Array]:
        """Each pixel's mean and covariance once the prior on the sum has acted."""
        means, covs, precision = gaussians
        anchor, spread = self.squares.anchor, self.model.prior.spread
        return condition_on_sum(means, covs, precision, anchor, spread)[:2]

    def __call__(self, strip: Array, *others: Array) -> Array:
        scores, left = self.project(strip)
        if others:
            weighted = self._weighted_values(strip, others[0], left)
            mean, cov = self.given_sum(self._weighted_gaussians(*weighted, left))
        else:
            mean, cov = self.given_sum(self.gaussians(scores))
        if self.check is None:
            return self.summary(mean, cov, scores, left)
        if others:
            checked = verdicts(self._weighted_pvalue(*weighted, mean, cov), np.isnan(left))
        else:
            checked = self.check(strip, np.isnan(left))
        return np.concatenate([self.summary(mean, cov, scores, left), checked])

    def summary(self, mean: Array, cov: Array, scores: Array, left: Array) -> Array:
        """All layers but the check's, from Gaussians that it overwrites."""
        prior, constraint = self.model.prior, self.model.constraint
        if constraint == "none":
            sd = np.sqrt(np.einsum("nkk->kn", cov))
            reach = ndtri(0.5 + self.level / 2) * sd
            spreads = np.concatenate([sd, mean.T - reach, mean.T + reach, np.ones_like(sd)])
        else:
            posterior = propagate(mean, cov, prior.absence)
            spreads = summarise(*posterior[:5], self.level, constraint != "nonnegative")
        spreads[:, np.isnan(left)] = np.nan
        return np.concatenate([self.finish(mean, scores, left), spreads], dtype=np.float32)


@kernel
def _write(
    amounts: Array,
    scores: Array,
    left: Array,
    mix_scores: Array,
    centre_scores: Array,
    per_band: float,
    scaled: bool,
    out: Array,
) -> None:
    k = amounts.shape[1]
    columns = mix_scores.T.copy()
    for n in range(len(amounts)):
        energy, total = left[n], 0.0
        for r in range(len(columns)):
            residual = scores[n, r] + centre_scores[r]
            for j in range(k):
                residual -= amounts[n, j] * columns[r, j]
            energy += residual * residual
        for j in range(k):
            total += amounts[n, j]
        blank = 0 * left[n]
        factor, even = 1.0, 0.0
        if scaled:  # a pixel that no mix can approach is black, and of no material in particular
            factor, even = (1 / total, 0.0) if total > 0 else (0.0, 1 / k)
            out[k + 1, n] = total + blank
        for j in range(k):
            out[j, n] = amounts[n, j] * factor + even + blank
        out[k, n] = math.sqrt(energy) * per_band

"""Posterior maps: summaries of each pixel's posterior."""

import math

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from xunmix.core.fit_check.pvalues import CHECK_LAYERS, FitCheck
from xunmix.core.maps.kernel import Gaps
from xunmix.core.maps.point import PointMaps
from xunmix.core.mixing.expectation_propagation import condition_on_sum, propagate
from xunmix.core.mixing.marginals import summarise
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import affine
from xunmix.core.numerics.pivoting import solve_nonnegative

_COVARIANCE_BYTES = 2**20  # of one strip's covariances, which should stay in cache
_FARTHEST = 8.0  # standard deviations, past which a level rounds to one


class PosteriorMaps(PointMaps):
    """Each pixel's posterior mean, standard deviation, interval and presence."""

    def __init__(
        self,
        model: FittedModel,
        used: Array,
        nodata: tuple[float, ...],
        level: float,
        check: FitCheck | None = None,
    ) -> None:
        super().__init__(model, used, nodata)
        k = len(model.endmembers)
        self.level, self.check = self._normal_level(level), check
        self.strip_pixels = max(_COVARIANCE_BYTES // (8 * k * k), 256)
        self.to_free = self.from_scores(*self.squares.anchored)
        self.endmember_cov = (
            None if model.draws is None else self._endmember_cov(model.vertex_draws)
        )
        names = ["abundances_sd", "abundances_lower", "abundances_upper"]
        self.layers |= dict.fromkeys([*names, "presence"], k)
        self.layers |= {} if check is None else CHECK_LAYERS

    def _normal_level(self, level: float) -> float:
        """The level at which the normal of ``_t_precision`` has the interval of the pixel's t."""
        if self.model.tail_dof == math.inf:
            return level
        dof = self._remaining_dof()[-1]
        reach = stdtrit(dof, 0.5 + level / 2) / stdtrit(dof, 0.95) * ndtri(0.95)
        return float(2 * ndtr(min(reach, _FARTHEST)) - 1)

    def _remaining_dof(self) -> Array:
        """Of the t of a pixel's abundances, if it holds 0, 1, ... k materials."""
        k, size = self.model.whitened.shape
        spare = size - np.arange(k + 1) + (self.model.prior.brightness_sd == 0)
        return self.model.tail_dof + np.maximum(spare, 0)

    def _endmember_cov(self, draws: Array) -> Array:
        """The covariance that uncertain endmembers add to a pixel's abundances a.

        It is linear in the products a_i a_j with i <= j, so this gives a (pair, k * k) matrix.
        ``draws`` are (draw, endmember, band).
        """
        k = draws.shape[1]
        shifts = (draws - draws.mean(axis=0)) @ self.model.encoder.T @ self.squares.anchored[0]
        flat = shifts.reshape(len(draws), -1)
        products = (flat.T @ flat / len(draws)).reshape(k, k, k, k).transpose(0, 2, 1, 3)
        rows, columns = np.triu_indices(k)
        both = products[rows, columns] + products[columns, rows] * (rows != columns)[:, None, None]
        return both.reshape(len(rows), -1)

    def gaussians(self, scores: Array) -> tuple[Array, Array, Array]:
        """The ``means``, ``covs`` and ``precision`` that ``condition_on_sum`` takes."""
        covs = self.squares.cov[None]
        precision = self.light(scores) ** -2 if self.model.light_scaling else np.ones(len(scores))
        if self.endmember_cov is not None or self.model.tail_dof < math.inf:
            scaled_abundances = self.solve(scores)
        if self.model.tail_dof < math.inf:
            precision *= self._t_precision(scores, scaled_abundances, precision)
        if self.endmember_cov is not None:
            rows, columns = np.triu_indices(scaled_abundances.shape[1])
            pairs = np.ascontiguousarray(
                scaled_abundances[:, rows] * scaled_abundances[:, columns] * precision[:, None]
            )
            covs = affine(pairs, self.endmember_cov, covs.ravel()).reshape(-1, *covs.shape[1:])
        return affine(scores, *self.to_free), covs, precision

    def _t_precision(self, scores: Array, scaled_abundances: Array, weight: Array) -> Array:
        """The precision of the normal that has the same 90% interval as the pixel's t."""
        whitened, tail_dof = self.model.whitened, self.model.tail_dof
        size = whitened.shape[1]
        residual = affine(scores, *self.to_whitened) - affine(
            scaled_abundances, whitened, np.zeros(size)
        )
        remaining = self._remaining_dof()
        shrunk = remaining * (ndtri(0.95) / stdtrit(remaining, 0.95)) ** 2
        misfit = weight * np.einsum("nd,nd->n", residual, residual)
        return shrunk[np.count_nonzero(scaled_abundances, axis=1)] / (tail_dof + misfit)

    def given_sum(self, gaussians: tuple[Array, ...]) -> tuple[Array, Array]:
        """Each pixel's mean and covariance once the prior on the sum has acted."""
        means, covs, precision = gaussians
        anchor, brightness_sd = self.squares.anchor, self.model.prior.brightness_sd
        return condition_on_sum(means, covs, precision, anchor, brightness_sd)[:2]

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        scores, left = self.project(strip)
        gaussians = self.gaussians(scores)
        mean, cov = self.given_sum(gaussians)
        if gaps is not None:
            # Maps that are the best fit, and no mean, are already right for the filled pixel.
            mean += 0 if self.model.light_scaling else gaps.shift
            cov += gaps.cov / gaussians[2][:, None, None]
        layers = self.summary(mean, cov, scores, left)
        if self.model.scatter and self.model.light_scaling is None and self.model.draws is None:
            # Around known spectra, scatter within the span is a guess, and a mean would lean on it.
            best = self.finish(self.solve(scores), scores, left)
            layers = _around(best, layers[len(best) :])
        if self.check is None:
            return layers
        measured = None if gaps is None else gaps.measured
        return np.concatenate([layers, self.check(strip, np.isnan(left), measured)])

    def summary(self, mean: Array, cov: Array, scores: Array, left: Array) -> Array:
        """All layers but the check's. Overwrites the (pixel, k) and (pixel, k, k) moments."""
        if self.model.light_scaling is not None:
            return self._about_best(mean, cov, scores, left)
        if not self.model.constraint.nonnegative:
            sd = np.sqrt(np.einsum("nkk->kn", cov))
            reach = ndtri(0.5 + self.level / 2) * sd
            spreads = np.concatenate([sd, mean.T - reach, mean.T + reach, np.ones_like(sd)])
        else:
            spreads = self._spreads(mean, cov)
        spreads[:, np.isnan(left)] = np.nan
        return np.concatenate([self.finish(mean, scores, left), spreads], dtype=np.float32)

    def _spreads(self, mean: Array, cov: Array) -> Array:
        """The layers of ``summarise``. It leaves the posterior's means in ``mean``."""
        posterior = propagate(mean, cov, self.model.prior.face_weight)
        return summarise(*posterior[:5], self.level, self.model.constraint.normalised)

    def _about_best(self, mean: Array, cov: Array, scores: Array, left: Array) -> Array:
        """All layers where errors grow with the light: the point maps, within their intervals.

        The spread is then mostly the endmembers' own variation, which lies within the pure
        pixels. A posterior mean would take it for room beyond them, and make pure ground mixed.
        """
        scaling, light = self.model.light_scaling, self.light(scores)
        assert scaling is not None
        best = solve_nonnegative(mean - scaling.shift(light, self.cov), self.cov[None])
        layers = self.finish(best, scores, left)
        cov /= light[:, None, None] ** 2  # the prior is on abundances over the pixel's light
        spreads = self._spreads(mean / light[:, None] - scaling.rates(light) * cov.sum(axis=1), cov)
        spreads[:, np.isnan(left)] = np.nan
        return _around(layers, spreads)


def _around(best: Array, spreads: Array) -> Array:
    """The layers of point maps, then those of ``summarise`` with intervals that hold them."""
    k = len(spreads) // 4
    spreads[k : 2 * k] = np.minimum(spreads[k : 2 * k], best[:k])
    spreads[2 * k : 3 * k] = np.maximum(spreads[2 * k : 3 * k], best[:k])
    return np.concatenate([best, spreads], dtype=np.float32)

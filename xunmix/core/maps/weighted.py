"""Posterior maps for noise that is known value by value."""

import numpy as np
from scipy.special import chdtrc

from xunmix.core.fit_check.pvalues import CHECK_LAYERS, verdicts
from xunmix.core.maps.kernel import Gaps
from xunmix.core.maps.posterior import PosteriorMaps
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import affine
from xunmix.core.numerics.pivoting import solve_nonnegative


class WeightedMaps(PosteriorMaps):
    """Takes a second strip with each value's noise. The check of fit allows no other error."""

    def __init__(
        self, model: FittedModel, used: Array, nodata: tuple[float, ...], level: float
    ) -> None:
        super().__init__(model, used, nodata, level)
        self.layers |= CHECK_LAYERS

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        scores, left = self.project(strip)
        values, weights = self._values(strip, others[0], left)
        mean, cov = self.given_sum(self._gaussians(values, weights, left))
        checked = verdicts(self._pvalue(values, weights, mean, cov), np.isnan(left))
        return np.concatenate([self.summary(mean, cov, scores, left), checked])

    def _values(self, strip: Array, noise: Array, left: Array) -> tuple[Array, Array]:
        """(pixel, used band) values and inverse variances, both zero where either is missing."""
        used = self.projector.used
        sd = noise.reshape(len(left), -1)[:, used].astype(float)
        known = (sd > 0) & ~np.isnan(left)[:, None]
        weights = np.ascontiguousarray(np.where(known, sd, np.inf) ** -2.0)
        return np.where(known, strip.reshape(len(left), -1)[:, used], 0), weights

    def _gaussians(self, values: Array, weights: Array, left: Array) -> tuple[Array, ...]:
        """As ``gaussians``, by weighted least squares.

        A pixel with too few weighted bands is marked as invalid in ``left``.
        """
        endmembers = self.model.vertices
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

    def _pvalue(self, values: Array, weights: Array, mean: Array, cov: Array) -> Array:
        """The chance of a larger weighted misfit, which is chi-squared for a true mix."""
        constraint, endmembers = self.model.constraint, self.model.vertices
        scaled_abundances = solve_nonnegative(mean, cov) if constraint.nonnegative else mean
        residual = values - affine(scaled_abundances, endmembers, np.zeros(endmembers.shape[1]))
        fitted = np.count_nonzero(scaled_abundances, axis=1) - constraint.fixed_sum
        dof = np.count_nonzero(weights, axis=1) - fitted
        misfit = np.einsum("nm,nm,nm->n", residual, residual, weights)
        return np.where(dof > 0, chdtrc(np.maximum(dof, 1), misfit), 1.0)

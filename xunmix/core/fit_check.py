"""The check of each pixel's fit: how often a true mix would leave as large a misfit.

In units of the band noise a pixel's misfit has three parts: its distance from the allowed mixes
within the endmembers' span, its size along the scene's patterns of scatter, and all the rest.
Under normal noise each is chi-squared. With scatter and heavy tails each is a scaled F.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtrc, fdtrc

from xunmix.core.gaussian import LeastSquares
from xunmix.core.jit import Array
from xunmix.core.projection import Projector
from xunmix.core.solver import affine, solve_nonnegative

FALSE_ALARM_RATE = 0.01
CHI_SQUARED = (1.0, 1.0, math.inf)
_GRID = np.linspace(-10, 30, 641)  # of a log misfit, in its standard deviations


@dataclass(frozen=True)
class Reference:
    """The misfits that true mixes leave."""

    patterns: Array  # (pattern, band): scatter off the span is a standard mix of these
    shade: float  # standard deviation of the abundances' sum, where that should be one
    # For each part (scale, share, freedom): with d dimensions it is scale d F(share d, freedom).
    tails: Array

    @classmethod
    def of_noise(cls, n_bands: int) -> "Reference":
        return cls(np.empty((0, n_bands)), 0.0, np.tile(CHI_SQUARED, (3, 1)))


class Misfits:
    """Measures the three parts of each pixel's misfit, and the dimensions that each has."""

    def __init__(
        self, endmembers: Array, noise_sd: Array, constraint: str, reference: Reference, used: Array
    ) -> None:
        spectra, patterns = endmembers / noise_sd, reference.patterns / noise_sd
        span = orth(spectra.T).T
        _, sizes, axes = np.linalg.svd(patterns - patterns @ span.T @ span, full_matrices=False)
        kept = np.flatnonzero(sizes > 1e-3)[: len(noise_sd) - len(span)]
        # Within the span scatter cannot be measured, so it is taken to be the largest seen off it.
        pattern_sd = np.hypot(1, sizes[kept])
        sd = np.concatenate([np.full(len(span), pattern_sd.max(initial=1.0)), pattern_sd])
        basis, level = np.concatenate([span, axes[kept]]), noise_sd.min()
        self.weights = np.zeros(len(used), np.float32)
        self.weights[used] = level / noise_sd
        self.projector = Projector.on(
            basis, spectra.mean(axis=0) * level, used, (), spectra * level
        )
        self.to_standard = self.projector.linear(basis / sd[:, None] / level)
        self.per_left = (self.projector.unit / level) ** 2
        self.mixes, self.constraint = spectra @ span.T / sd[: len(span)], constraint
        self.spread = reference.shade if constraint == "full" else math.inf
        self.to_mean = LeastSquares.of(self.mixes).given_sum(self.spread)
        self.most_dimensions = len(span) + 1, len(kept), len(noise_sd) - len(basis)

    def standard_scores(self, strip: Array) -> tuple[Array, Array, Array]:
        """Scores in the span and along the patterns, and the energy that is left."""
        with np.errstate(over="ignore", invalid="ignore"):
            scores, left = self.projector(strip * self.weights)
        scores[np.isnan(left)] = 0
        scores, rank = affine(scores, *self.to_standard), self.mixes.shape[1]
        return scores[:, :rank].copy(), scores[:, rank:], left * self.per_left

    def __call__(self, strip: Array) -> list[tuple[Array, Array | int]]:
        within, along, left = self.standard_scores(strip)
        matrix, offset, cov = self.to_mean
        amounts = affine(within, matrix, offset)
        if self.constraint != "none":
            amounts = solve_nonnegative(amounts, cov[None])
        within -= affine(amounts, self.mixes, np.zeros(within.shape[1]))
        outside = np.einsum("nd,nd->n", within, within)
        if 0 < self.spread < math.inf:
            outside += np.square((amounts.sum(axis=1) - 1) / self.spread)
        fitted = np.count_nonzero(amounts, axis=1) - (self.spread < math.inf)
        return [
            (outside, np.maximum(within.shape[1] - fitted, 0)),
            (np.einsum("nd,nd->n", along, along), self.most_dimensions[1]),
            (left, self.most_dimensions[2]),
        ]


class Tail:
    """The chance of a larger misfit, from a table: the F distribution itself is slow."""

    def __init__(self, dimensions: Array, scale: float, share: float, freedom: float) -> None:
        self.first = dimensions[0]
        dimensions = np.maximum(dimensions, 1)
        self.centre, shape = scale * dimensions, share * dimensions[:, None]
        self.width = np.sqrt(2 / shape[:, 0] + 2 / freedom)
        ratio = np.exp(self.width[:, None] * _GRID)
        chance = (
            fdtrc(shape, freedom, ratio) if freedom < math.inf else chdtrc(shape, shape * ratio)
        )
        self.table = np.log(np.maximum(chance, 1e-100))

    def log_chance(self, misfit: Array, dimensions: Array | int) -> Array:
        row = dimensions - self.first
        place = np.log(np.fmax(misfit / self.centre[row], 1e-300)) / self.width[row]
        place = ((place - _GRID[0]) / (_GRID[1] - _GRID[0])).clip(0, len(_GRID) - 1.001)
        below = place.astype(np.intp)
        flat, index = self.table.ravel(), below + row * len(_GRID)
        return (flat[index] + (flat[index + 1] - flat[index]) * (place - below)) * (dimensions > 0)


class FitCheck:
    """Gives the layers ``fit_pvalue`` and ``unexplained`` of a strip."""

    def __init__(self, misfits: Misfits, reference: Reference) -> None:
        self.misfits = misfits
        self.layers: dict[str, int | None] = {"fit_pvalue": None, "unexplained": None}
        outside, *others = misfits.most_dimensions
        dimensions = [np.arange(outside + 1), *(np.array([each]) for each in others)]
        self.tails = [Tail(d, *row) for d, row in zip(dimensions, reference.tails, strict=True)]

    def __call__(self, strip: Array, invalid: Array) -> Array:
        """The least of the parts' chances, corrected for their number (Sidak, 1967)."""
        parts = self.misfits(strip)
        logs = [tail.log_chance(*part) for tail, part in zip(self.tails, parts, strict=True)]
        n_tests = sum(dimensions > 0 for _, dimensions in parts)
        least = np.exp(np.minimum.reduce(logs)).clip(max=1 - 1e-12)
        return verdicts(-np.expm1(np.maximum(n_tests, 1) * np.log1p(-least)), invalid)


def verdicts(pvalue: Array, invalid: Array) -> Array:
    pvalue = pvalue.astype(np.float32)
    return np.where(invalid, np.float32(np.nan), [pvalue, pvalue < FALSE_ALARM_RATE])

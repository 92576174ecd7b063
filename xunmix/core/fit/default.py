"""The general model's point fit: which pixels inform it, and the spectra that it reports."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xunmix.core.fit import thinning
from xunmix.core.fit.crowding import unbiasing
from xunmix.core.fit.likelihood import (
    Evaluation,
    Problem,
    reported_spectra,
)
from xunmix.core.fit.search import pose, search
from xunmix.core.mixing.least_squares import LeastSquares
from xunmix.core.noise import variance as noise
from xunmix.core.noise.subspace import Subspace, find_subspace
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.pivoting import solve_nonnegative
from xunmix.model import Model

_BETTER_WHEN_EVEN = 0.9
_RARE, _FEWEST_COPIES, _NEARLY_PURE = 0.02, 4, 0.97


@dataclass(frozen=True)
class GeneralFit:
    problem: Problem
    best: Evaluation
    rows: Array  # of the given pixels, those that informed the fit
    n_outliers: int
    others: list[Evaluation]  # where the other starts ended, on the first pixels

    @cached_property
    def endmembers(self) -> Array:
        endmembers = self.unbiasing @ reported_spectra(self.problem, self.best)
        for k, spectrum in self.pure_spectra.items():
            endmembers[k] = spectrum
        return self.clipped(endmembers)

    @cached_property
    def unbiasing(self) -> Array:
        posterior, mixture, held = self.best.posterior, self.best.mixture, len(self.problem.fixed)
        matrix = np.eye(len(mixture.endmembers))
        if self.problem.learn_faces:
            matrix[held:] = unbiasing(posterior.mean, posterior.presence, mixture.blur)[held:]
        return matrix

    @cached_property
    def pure_spectra(self) -> dict[int, Array]:
        """Of rare materials whose purest pixels are copies of one spectrum.

        Among well-mixed materials the prior gives a pure pixel no chance, so the likelihood takes
        such copies for mixes, and puts the vertex far beyond them.
        """
        amounts, mixture = self.best.posterior.mean, self.best.mixture
        brightness = amounts.sum(axis=1, keepdims=True).clip(1e-300) / mixture.prior.mean_sum()
        fractions = amounts / amounts.sum(axis=1, keepdims=True).clip(1e-300)
        found = {}
        for k in range(len(self.problem.fixed), amounts.shape[1]):
            rows = np.flatnonzero(fractions[:, k] > fractions[:, k].max() / 3)
            if len(rows) < _RARE * len(amounts):
                scores = self.problem.scores[rows] @ mixture.whitener / brightness[rows]
                rows = rows[thinning.copies_of(scores, fractions[rows, k].argmax())]
                if len(rows) >= _FEWEST_COPIES and fractions[rows, k].mean() < _NEARLY_PURE:
                    found[k] = self.problem.pixels[rows].sum(axis=0) / brightness[rows].sum()
        return found

    def thinned_rows(self, most: int) -> Array:
        """At most so many of the pixels: common materials give up theirs, rare ones keep them."""
        main = self.best.posterior.mean.argmax(axis=1)
        rank = thinning.ranks_within(main)
        return np.sort(np.argsort(rank, kind="stable")[:most])

    def clipped(self, endmembers: Array) -> Array:
        free = np.arange(len(endmembers))[:, None] >= len(self.problem.fixed)
        return np.where(free & self.problem.subspace.nonnegative, endmembers.clip(0), endmembers)


def fit_general(
    pixels: Array,
    k: int,
    model: Model,
    rng: np.random.Generator,
    fixed: Array,
    start: Array | None = None,
) -> GeneralFit:
    """Fit k endmembers, the ``fixed`` ones first, to (pixel, band) values in random order."""
    outlying = noise.lone_outliers(pixels) & (model.tails != math.inf)
    rows = np.flatnonzero(~outlying)

    def fit_on(rows: Array, subspace: Subspace) -> GeneralFit:
        problem, best, others = search(
            pose(pixels[rows], subspace, model, fixed), k, model, rng, start
        )
        return GeneralFit(problem, best, rows, int(outlying.sum()), others)

    subspace = find_subspace(pixels[rows], k, model, fixed)
    scores = subspace.scores(pixels[rows])
    if not subspace.scatter:
        return fit_on(rows[thinning.without_backgrounds(scores, k)], subspace)
    fit, even = fit_on(rows, subspace), rows[thinning.evened(scores, k)]
    if len(even) > len(rows) / 2:
        return fit
    # Likelihood would rather spend a vertex on a common material's variation than on a rare one.
    rival = fit_on(even, find_subspace(pixels[even], k, model, fixed))
    errors = [_worst_misfit(pixels[rows], each.endmembers) for each in (fit, rival)]
    return rival if errors[1] < _BETTER_WHEN_EVEN * errors[0] else fit


def _worst_misfit(pixels: Array, endmembers: Array) -> float:
    """A mean of the pixels' squared errors in which the worst few count the most."""
    matrix, offset, cov = LeastSquares.of(endmembers).given_sum(math.inf)
    residual = solve_nonnegative(pixels @ matrix + offset, cov[None]) @ endmembers - pixels
    return noise.rms(np.einsum("nm,nm->n", residual, residual))

"""The default model's point fit: which pixels inform it, and the spectra that it reports."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from xunmix.core.fit import thinning
from xunmix.core.fit.crowding import unbiasing
from xunmix.core.fit.likelihood import (
    FitProblem,
    FitState,
    reported_spectra,
)
from xunmix.core.fit.search import make_problem, search
from xunmix.core.mixing.linear import residuals
from xunmix.core.noise.outliers import lone_outliers
from xunmix.core.noise.subspace import Subspace, find_subspace
from xunmix.core.numerics.clustering import ranks_within
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import rms, squared_lengths
from xunmix.model import Model

_BETTER_WHEN_EVEN = 0.9
_RARE, _FEWEST_COPIES, _NEARLY_PURE = 0.02, 4, 0.97


@dataclass(frozen=True)
class DefaultFit:
    problem: FitProblem
    best: FitState
    rows: Array  # of the given pixels, those that informed the fit
    n_outliers: int
    others: list[FitState]  # where the other starts ended, on the first pixels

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
            matrix[held:] = unbiasing(
                posterior.mean, posterior.presence, mixture.estimator.abundance_noise_sd
            )[held:]
        return matrix

    @cached_property
    def pure_spectra(self) -> dict[int, Array]:
        """Of rare materials whose purest pixels are copies of one spectrum.

        Among well-mixed materials the prior gives a pure pixel no chance, so the likelihood takes
        such copies for mixes, and puts the vertex far beyond them.
        """
        scaled_abundances, mixture = self.best.posterior.mean, self.best.mixture
        brightness = (
            scaled_abundances.sum(axis=1, keepdims=True).clip(1e-300) / mixture.prior.mean_sum()
        )
        abundances = scaled_abundances / scaled_abundances.sum(axis=1, keepdims=True).clip(1e-300)
        found = {}
        for k in range(len(self.problem.fixed), scaled_abundances.shape[1]):
            rows = np.flatnonzero(abundances[:, k] > abundances[:, k].max() / 3)
            if len(rows) < _RARE * len(scaled_abundances):
                scores = self.problem.scores[rows] @ mixture.whitener / brightness[rows]
                rows = rows[thinning.copies_of(scores, abundances[rows, k].argmax())]
                if len(rows) >= _FEWEST_COPIES and abundances[rows, k].mean() < _NEARLY_PURE:
                    found[k] = self.problem.pixels[rows].sum(axis=0) / brightness[rows].sum()
        return found

    def thinned_rows(self, most: int) -> Array:
        """At most so many of the pixels: common materials give up theirs, rare ones keep them."""
        main = self.best.posterior.mean.argmax(axis=1)
        rank = ranks_within(main)
        return np.sort(np.argsort(rank, kind="stable")[:most])

    def clipped(self, endmembers: Array) -> Array:
        free = np.arange(len(endmembers))[:, None] >= len(self.problem.fixed)
        return np.where(free & self.problem.subspace.nonnegative, endmembers.clip(0), endmembers)


def fit_default(
    pixels: Array,
    k: int,
    model: Model,
    rng: np.random.Generator,
    fixed: Array,
    start: Array | None = None,
) -> DefaultFit:
    """Fit k endmembers, the ``fixed`` ones first, to (pixel, band) values in random order."""
    outlying = lone_outliers(pixels) & (model.tails != math.inf)
    rows = np.flatnonzero(~outlying)

    def fit_on(rows: Array, subspace: Subspace) -> DefaultFit:
        problem, best, others = search(
            make_problem(pixels[rows], subspace, model, fixed), k, model, rng, start
        )
        return DefaultFit(problem, best, rows, int(outlying.sum()), others)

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
    return rms(squared_lengths(residuals(pixels, endmembers, math.inf)))

"""Which endmembers the data show that they do not settle."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xunmix.core.fit.likelihood import Evaluation, Problem, vertex_distances
from xunmix.core.fit.search import SEARCH_PIXELS, fit_from, refine
from xunmix.core.mixing.least_squares import LeastSquares
from xunmix.core.numerics.jit import Array
from xunmix.model import Model

_DIFFERENT = 0.25  # how far a rival's vertex lies from any of the fit's, in abundance
_PURE = 0.85
_NOISE_LIKE = 1.3  # variance of a fraction over what noise alone gives


class Doubts(NamedTuple):
    """One flag for each endmember."""

    rivalled: Array  # another simplex fits as well
    surplus: Array  # it stands out from the mixes of the others no more than noise would


def find_doubts(
    problem: Problem, best: Evaluation, others: list[Evaluation], model: Model
) -> Doubts:
    """``others`` are fits from other starts, on the first pixels of the problem."""
    free = np.arange(len(best.mixture.endmembers)) >= len(problem.fixed)
    surplus = _surplus(problem, best) & free
    rivalled = np.zeros(len(free), bool)
    if not surplus.any():
        small = problem.among(slice(SEARCH_PIXELS))
        rivals = [other for other in others if _moved(best, other).any()]
        rivals += _mirrored(small, best, model) if free.all() else []
        rivals = [rival for rival in rivals if _moved(best, rival).any()]
        own = refine(small, best.mixture, 5) if rivals else best
        for rival in rivals:
            rivalled |= _moved(best, rival) & _fits_as_well(rival, own)
    return Doubts(rivalled & free, surplus)


def _fractions(problem: Problem, best: Evaluation) -> tuple[Array, Array]:
    """Unbounded abundances of the pixels, and the covariance that noise gives them."""
    mixture = best.mixture
    squares = LeastSquares.of(mixture.endmembers @ mixture.whitener)
    matrix, offset, cov = squares.given_sum(mixture.prior.spread)
    return problem.scores @ mixture.whitener @ matrix + offset, cov


def _surplus(problem: Problem, best: Evaluation) -> Array:
    """Those that take part in a direction along which the pixels vary hardly more than noise."""
    amounts, cov = _fractions(problem, best)
    sizes, axes = np.linalg.eigh(cov)
    kept = sizes > 1e-12 * sizes[-1]
    root = axes[:, kept] / np.sqrt(sizes[kept])
    whitened = (amounts if best.mixture.prior.spread else amounts - amounts.mean(axis=0)) @ root
    spreads, turns = np.linalg.eigh(whitened.T @ whitened / len(amounts))
    chance = (1 + math.sqrt(problem.pixels.shape[1] / len(amounts))) ** 2
    weak = np.abs(cov @ root @ turns[:, spreads < max(_NOISE_LIKE, 1.15 * chance)])
    return (weak > 0.5 * weak.max(axis=0, initial=0)).any(axis=1)


def _mirrored(problem: Problem, best: Evaluation, model: Model) -> list[Evaluation]:
    """With every corner cut off, the simplex turned about its centre may hold the pixels too."""
    amounts, endmembers = best.posterior.mean, best.mixture.endmembers
    purest = (amounts / amounts.sum(axis=1, keepdims=True).clip(1e-300)).max(axis=0)
    k = len(endmembers)
    growth = k * purest.mean() - 1
    if k < 3 or purest.max() > _PURE or growth > 1.6:
        return []
    centre = endmembers.mean(axis=0)
    start = centre - growth * (endmembers - centre)
    faces = model.faces if best.mixture.prior.absence.any() else 0
    return [fit_from(problem, start, replace(model, faces=faces))[1]]


def _moved(best: Evaluation, rival: Evaluation) -> Array:
    """Which of the fit's vertices the rival lacks."""
    return vertex_distances(best.mixture, rival.mixture) > _DIFFERENT


def _fits_as_well(rival: Evaluation, own: Evaluation) -> bool:
    """Within what other pixels of the same scene could turn round (Vuong, 1989)."""
    lead = own.each - rival.each
    return bool(lead.sum() < 2.5 * lead.std() * math.sqrt(len(lead)) + 2)

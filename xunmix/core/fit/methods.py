"""A point fit of either model, in one form."""

from dataclasses import dataclass

import numpy as np

from xunmix.core.fit.classic import ClassicFit, fit_classic
from xunmix.core.fit.default import GeneralFit, fit_general
from xunmix.core.fit.identifiability import Doubts, find_doubts
from xunmix.core.fit.projected_gradient import projected_gradient
from xunmix.core.fit.pure_pixels import pure_pixels
from xunmix.core.fit.search import (
    SEARCH_PIXELS,
    fit_from,
    pose,
    put_fixed_first,
)
from xunmix.core.mixing.parameters import Learned
from xunmix.core.noise import variance as noise
from xunmix.core.noise.subspace import find_subspace
from xunmix.core.numerics.jit import Array
from xunmix.model import Model


@dataclass(frozen=True)
class PointFit:
    detail: ClassicFit | GeneralFit
    learned: Learned
    rows: Array  # of the given pixels, those that informed the fit
    n_fixed: int
    n_outliers: int
    nonnegative: bool
    converged: bool
    doubts: Doubts


def fit_point(
    pixels: Array,
    k: int,
    model: Model,
    rng: np.random.Generator,
    fixed: Array,
    start: Array | None = None,
    solver: str = "newton",
) -> PointFit:
    """Fit k endmembers, the ``fixed`` ones first, to (pixel, band) values in random order."""
    if model.is_classic:
        return _classic(pixels, k, model, rng, fixed, start, solver)
    fit = fit_general(pixels, k, model, rng, fixed, start)
    subspace = fit.problem.subspace
    learned = Learned.general(_with_exact(fixed, fit.endmembers), fit.best.mixture, subspace)
    doubts = find_doubts(fit.problem, fit.best, fit.others, model)
    return PointFit(
        fit,
        learned,
        fit.rows,
        len(fixed),
        fit.n_outliers,
        subspace.nonnegative,
        fit.best.settled,
        doubts,
    )


def _classic(
    pixels: Array,
    k: int,
    model: Model,
    rng: np.random.Generator,
    fixed: Array,
    start: Array | None,
    solver: str,
) -> PointFit:
    if start is None:
        start = pixels[pure_pixels(pixels, k, "nfindr", rng)]
    start = put_fixed_first(start, fixed)
    by = projected_gradient if solver == "projected-gradient" else None
    fit = fit_classic(pixels, start, model, len(fixed), by)
    # Rivals are compared by marginal likelihood, for which the general model has the means.
    few = pixels[:SEARCH_PIXELS]
    problem = pose(few, find_subspace(few, k, model, fixed), model, fixed)
    problem, best = fit_from(problem, problem.subspace.scores(fit.balanced * fit.noise_sd), model)
    return PointFit(
        fit,
        Learned.plain(_with_exact(fixed, fit.endmembers), "full", fit.noise_sd),
        np.arange(len(pixels)),
        len(fixed),
        0,
        fit.objective.nonnegative,
        fit.path.converged,
        find_doubts(problem, best, [], model),
    )


def _with_exact(fixed: Array, endmembers: Array) -> Array:
    return np.concatenate([fixed, endmembers[len(fixed) :]])


def purest_pixels(pixels: Array, k: int, method: str, rng: np.random.Generator) -> Array:
    """The rows that a pure-pixel search picks, once lone outliers are set aside."""
    rows = np.flatnonzero(~noise.lone_outliers(pixels))
    return rows[pure_pixels(pixels[rows], k, method, rng)]


def most_endmembers(pixels: Array, fixed: Array) -> int:
    """The vertices that the pixels could tell apart if they had no noise."""
    both = np.concatenate([pixels, fixed])
    sizes, _ = noise.principal_axes(both - both.mean(axis=0))
    rounding = (3e-7 * noise.rms(both)) ** 2 + 1e-14 * sizes[0]
    return int((sizes > rounding).sum()) + 1

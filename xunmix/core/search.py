"""The general model's point fit: several starts, compared by likelihood, and the best refined."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import linear_sum_assignment

from xunmix.core import clumps, noise
from xunmix.core.gaussian import LeastSquares
from xunmix.core.jit import Array
from xunmix.core.mixture import (
    Evaluation,
    Mixture,
    Problem,
    capped_scale,
    maximise,
    reported_spectra,
)
from xunmix.core.prior import AbundancePrior
from xunmix.core.solver import solve_nonnegative
from xunmix.core.starts import pure_pixels
from xunmix.core.subspace import Subspace, find_subspace
from xunmix.model import Model

SEARCH_PIXELS = 2000
_FIRST_STEPS, _LATER_STEPS, _LAST_STEPS = 10, 25, 100
_FINALISTS = 3
_SHARPEST_START = 0.01  # noise, as a share of the simplex, below which a fit begins blurred
_PLAINLY_ABSENT = 0.2  # mean share of pixels that lack a material
_SCATTER_SLACK = 0.035  # log likelihood for each pixel
_SHADE_EVIDENCE = 20.0
_BETTER_WHEN_EVEN = 0.9
_RARE, _FEWEST_COPIES, _NEARLY_PURE = 0.02, 4, 0.97
_SETTLED = 2e-4  # gain in log likelihood for each pixel and step


@dataclass(frozen=True)
class GeneralFit:
    problem: Problem
    best: Evaluation
    rows: Array  # of the given pixels, those that informed the fit
    n_outliers: int
    others: list[Evaluation]  # where the other starts ended, on the first pixels

    @cached_property
    def endmembers(self) -> Array:
        endmembers = reported_spectra(self.problem, self.best)
        for k, spectrum in self.pure_spectra.items():
            endmembers[k] = spectrum
        return self.clipped(endmembers)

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
                rows = rows[clumps.copies_of(scores, fractions[rows, k].argmax())]
                if len(rows) >= _FEWEST_COPIES and fractions[rows, k].mean() < _NEARLY_PURE:
                    found[k] = self.problem.pixels[rows].sum(axis=0) / brightness[rows].sum()
        return found

    def thinned_rows(self, most: int) -> Array:
        """At most so many of the pixels: common materials give up theirs, rare ones keep them."""
        main = self.best.posterior.mean.argmax(axis=1)
        rank = clumps.ranks_within(main)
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
        problem, best, others = _fit(
            pose(pixels[rows], subspace, model, fixed), k, model, rng, start
        )
        return GeneralFit(problem, best, rows, int(outlying.sum()), others)

    subspace = find_subspace(pixels[rows], k, model, fixed)
    scores = subspace.scores(pixels[rows])
    if not subspace.scatter:
        return fit_on(rows[clumps.without_backgrounds(scores, k)], subspace)
    fit, even = fit_on(rows, subspace), rows[clumps.evened(scores, k)]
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


def _fit(
    problem: Problem, k: int, model: Model, rng: np.random.Generator, start: Array | None
) -> tuple[Problem, Evaluation, list[Evaluation]]:
    subspace = problem.subspace
    best, *others = _search(problem, k, model, rng, start)
    if subspace.may_be_shaded and not subspace.shaded and model.brightness == "auto":
        shaded = pose(problem.pixels, replace(subspace, shaded=True), model, problem.fixed)
        rivals = _search(shaded, k, model, rng, start)
        if rivals[0].total > best.total + _SHADE_EVIDENCE:
            problem, (best, *others) = shaded, rivals
    problem, mixture = _at_unit_brightness(problem, best.mixture)
    return *_drop_unneeded_faces(problem, refine(problem, mixture)), others


def _search(
    problem: Problem, k: int, model: Model, rng: np.random.Generator, start: Array | None
) -> list[Evaluation]:
    small = problem.among(slice(SEARCH_PIXELS))
    starts = list(_starts(small, k, rng)) if start is None else [problem.subspace.scores(start)]
    return _race(small, [_with_fixed(each, problem) for each in starts], model)


def with_less_scatter(
    problem: Problem, best: Evaluation, share: float
) -> tuple[Problem, Evaluation]:
    """The fit under this share of the cap on the scatter within the span."""
    cap, mixture = share * problem.subspace.cap, best.mixture
    problem = replace(problem, subspace=replace(problem.subspace, cap=cap))
    mixture = replace(mixture, scale=capped_scale(mixture.endmembers, mixture.scale, cap))
    return problem, maximise(problem, mixture, _LATER_STEPS, _tolerance(problem))


def fit_from(problem: Problem, start: Array, model: Model) -> tuple[Problem, Evaluation]:
    """The fit from one start, and the problem less any term that the pixels do not call for."""
    mixture = _first_mixture(problem, start, model)
    return _drop_unneeded_faces(
        problem, maximise(problem, mixture, _LATER_STEPS, _tolerance(problem))
    )


def pose(pixels: Array, subspace: Subspace, model: Model, fixed: Array) -> Problem:
    return Problem(
        pixels,
        subspace.scores(pixels),
        subspace,
        learn_faces=model.faces == "auto",
        learn_spread=model.brightness == "auto" and subspace.shaded,
        learn_scatter=subspace.departs and model.scatter == "auto",
        fixed=fixed,
    )


def refine(problem: Problem, mixture: Mixture, steps: int = _LAST_STEPS) -> Evaluation:
    """Carry a fit over to other pixels."""
    mixture = replace(mixture, precision=_first_precision(problem, mixture))
    return maximise(problem, mixture, steps, _tolerance(problem))


def _at_unit_brightness(problem: Problem, mixture: Mixture) -> tuple[Problem, Mixture]:
    """Shorten the fixed spectra by what reporting will lengthen them."""
    held, factor = len(problem.fixed), mixture.prior.mean_sum()
    endmembers = np.concatenate([mixture.endmembers[:held] / factor, mixture.endmembers[held:]])
    return replace(problem, fixed=problem.fixed / factor), replace(mixture, endmembers=endmembers)


def _tolerance(problem: Problem) -> float:
    # With scatter, what a long crawl could still gain is less than the model's own error.
    return _SETTLED * len(problem.scores) if problem.learn_scatter else 0.05


def _starts(problem: Problem, k: int, rng: np.random.Generator) -> Iterator[Array]:
    """Extreme pixels suit clean scenes and rare materials; extreme groups suit ragged scenes."""
    scores = problem.scores
    yield scores[pure_pixels(scores, k, "nfindr", rng)]
    shapes = scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-300)
    views = [scores, shapes] if problem.learn_spread else [scores]
    for view in views:
        groups = clumps.cluster(view, 6 * k + 10, rng)
        centres, sizes = clumps.group_means(scores, groups), np.bincount(groups)
        if len(centres) >= k:
            chosen = pure_pixels(clumps.group_means(view, groups), k, "nfindr", rng)
            yield centres[chosen]
            yield centres[_archetypes(centres, sizes, chosen, problem.learn_spread)]
    if problem.learn_spread:
        yield scores[pure_pixels(shapes, k, "nfindr", rng)]
    yield scores[pure_pixels(views[-1], k, "vca", rng)]


def _archetypes(centres: Array, sizes: Array, chosen: Array, shaded: bool) -> Array:
    """Swap the chosen centres for badly explained ones while the mixes then explain more."""

    def misfits(rows: Array) -> Array:
        matrix, offset, cov = LeastSquares.of(centres[rows]).given_sum(math.inf if shaded else 0)
        mixes = solve_nonnegative(centres @ matrix + offset, cov[None]) @ centres[rows]
        return sizes * np.linalg.norm(centres - mixes, axis=1)

    best = misfits(chosen)
    for _ in range(2 * len(chosen)):
        swaps = [
            np.where(np.arange(len(chosen)) == place, candidate, chosen)
            for candidate in np.setdiff1d(np.argsort(-best)[:4], chosen)
            for place in range(len(chosen))
        ]
        tried = [misfits(rows) for rows in swaps]
        winner = np.argmin([each.sum() for each in tried]) if swaps else None
        if winner is None or tried[winner].sum() > 0.98 * best.sum():
            break
        chosen, best = swaps[winner], tried[winner]
    return chosen


def _with_fixed(start: Array, problem: Problem) -> Array:
    return put_fixed_first(start, problem.subspace.scores(problem.fixed))


def put_fixed_first(start: Array, fixed: Array) -> Array:
    """Give each fixed spectrum the place of the vertex that it holds most of."""
    _, taken = linear_sum_assignment(-fixed @ np.linalg.pinv(start))
    return np.concatenate([fixed, np.delete(start, taken, axis=0)])


def _race(problem: Problem, starts: list[Array], model: Model) -> list[Evaluation]:
    """Run every start a little and the best few further. The best comes first."""
    distinct = {np.sort(start[:, 0]).tobytes(): start for start in starts}.values()
    mixtures = [_first_mixture(problem, start, model) for start in distinct]
    runs = [_sharpen(problem, mixture) for mixture in mixtures]
    if problem.learn_faces:
        runs.append(_from_smallest_simplex(problem, mixtures[0]))
    runs.sort(key=lambda run: -run.total)
    tolerance = _tolerance(problem)
    runs = [maximise(problem, run.mixture, _LATER_STEPS, tolerance) for run in runs[:_FINALISTS]]
    return sorted(runs, key=lambda run: -run.total)


def _from_smallest_simplex(problem: Problem, mixture: Mixture) -> Evaluation:
    """Without faces the simplex must first enclose the pixels, so it cannot stick inside them."""
    prior = replace(mixture.prior, absence=0 * mixture.prior.absence)
    enclosing = _sharpen(
        replace(problem, learn_faces=False), replace(mixture, prior=prior), 2
    ).mixture
    prior = replace(enclosing.prior, absence=mixture.prior.absence / 10)
    return maximise(problem, replace(enclosing, prior=prior), _FIRST_STEPS, _tolerance(problem))


def _first_mixture(problem: Problem, start: Array, model: Model) -> Mixture:
    k, subspace = len(start), problem.subspace
    within = np.eye(min(k, start.shape[1])) * subspace.cap
    absence = 0.3 / k if model.faces == "auto" else model.faces
    spread = 0.15 * subspace.shaded if model.brightness == "auto" else model.brightness
    prior = AbundancePrior(np.full(k, float(absence)), spread)
    mixture = Mixture(start, block_diag(within, subspace.off_span), prior, np.empty(0))
    return replace(mixture, precision=_first_precision(problem, mixture))


def _first_precision(problem: Problem, mixture: Mixture) -> Array:
    freedom = problem.subspace.freedom
    if freedom == math.inf:
        return np.ones(len(problem.scores))
    scores, endmembers = problem.scores @ mixture.whitener, mixture.endmembers @ mixture.whitener
    matrix, offset, cov = LeastSquares.of(endmembers).given_sum(mixture.prior.spread)
    fractions = solve_nonnegative(scores @ matrix + offset, cov[None])
    misfit = np.square(scores - fractions @ endmembers).sum(axis=1)
    return (freedom + scores.shape[1] - np.count_nonzero(fractions, axis=1)) / (freedom + misfit)


def _sharpen(problem: Problem, mixture: Mixture, effort: int = 1) -> Evaluation:
    """On clean data the likelihood's walls are too steep to follow, so approach them blurred."""
    cov = LeastSquares.of(mixture.endmembers @ mixture.whitener).given_sum(0)[2]
    blur = _SHARPEST_START / math.sqrt(max(np.diag(cov).max(), 1e-30))
    held, steps = replace(problem, learn_scatter=False), effort * _FIRST_STEPS
    scale = mixture.scale
    while blur > 2 and len(cov) > 1:
        mixture = maximise(held, replace(mixture, scale=scale * blur**2), steps, 0.5).mixture
        blur /= 4
    return maximise(problem, replace(mixture, scale=scale), steps, _tolerance(problem))


def _drop_unneeded_faces(problem: Problem, best: Evaluation) -> tuple[Problem, Evaluation]:
    """Keep the faces only if they earn their parameters, by the Bayesian information criterion.

    With scatter they must earn more, since they can also mend a little of its wrong shape.
    """
    prior, n_pixels = best.mixture.prior, len(problem.scores)
    if not problem.learn_faces or prior.absent_share().mean() > _PLAINLY_ABSENT:
        return problem, best
    plain = replace(problem, learn_faces=False)
    mixture = replace(best.mixture, prior=replace(prior, absence=0 * prior.absence))
    simpler = maximise(plain, mixture, _LATER_STEPS, _tolerance(problem))
    price = len(prior.absence) / 2 * math.log(n_pixels)
    price += _SCATTER_SLACK * n_pixels * bool(problem.subspace.scatter)
    return (plain, simpler) if simpler.total > best.total - price else (problem, best)

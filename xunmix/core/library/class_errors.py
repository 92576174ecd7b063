"""The error of class abundances, learned by unmixing simulated pixels whose truth is known.

These trials are mixed from the library at several levels of difficulty, the rungs of a ladder: from
the library's own spectra, up to spectra that are withheld from the solver and distorted. Each rung
is weighted by how much its misfits resemble the scene's. The squared errors below and above the fit
are then regressed on what a real pixel shows too: its fitted abundances, its shade and its misfit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xunmix.core.library.classes import Classes, Fit
from xunmix.core.numerics.active_set import solve_few
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import sparse_product, squared_lengths

# Whether the true spectrum is withheld, and the relative size of its smooth distortion.
_LADDER = ((False, 0), (False, 0.004), (False, 0.012), (True, 0.012), (True, 0.05), (True, 0.2))
_TRIALS_PER_CLASS, _FEWEST_TRIALS = 100, 500  # on each rung
_MOST_MIXED = 4  # classes in a trial
_CURVES = 16
_KNOTS = 7
_BINS = 16
_LEAST_WEIGHT = 1e-3  # keeps every rung, for the odd pixel that is unlike its scene
_FLOOR = 0.05  # of a class's mean squared error: a regression alone leaves some pixels with none
_SIDES = np.array([-1, 1])[:, None, None]  # the truth lies below the fit, or above it


class _Trials(NamedTuple):
    truth: Array  # (trial, class)
    fit: Fit
    weights: Array  # (trial,)


@dataclass(frozen=True)
class ClassErrors:
    knots: Array  # misfits, between which the table is interpolated
    table: Array  # (side, knot, term, class): the variance that each term adds
    ceiling: float  # of the brightness
    reach: float = 1.0  # from the fit to a bound, in standard deviations of that side

    def sides(self, fit: Fit) -> Array:
        """(side, pixel, class) roots of the mean squared error to either side."""
        shared, own = _terms(fit, self.ceiling)
        variance = np.zeros((2, *fit.abundances.shape))
        for knot, share in enumerate(_knot_shares(fit.misfit, self.knots)):
            near = np.flatnonzero(share)
            for side, table in enumerate(self.table[:, knot]):
                of_own = (own[:, near] * table[-len(own) :, None]).sum(axis=0)
                variance[side, near] += share[near, None] * (
                    sparse_product(shared[near], table[: -len(own)]) + of_own
                )
        # No abundance can be further off than the end of its range.
        return np.minimum(np.sqrt(variance), [fit.abundances, 1 - fit.abundances])

    def spreads(self, fit: Fit) -> tuple[Array, Array, Array]:
        """(pixel, class) standard deviations, lower bounds and upper bounds."""
        sides = self.sides(fit)
        lower, upper = (fit.abundances + self.reach * _SIDES * sides).clip(0, 1)
        return np.hypot(*sides), lower, upper


def _terms(fit: Fit, ceiling: float) -> tuple[Array, Array]:
    """The regressors: (pixel, term) that all classes share, and (term, pixel, class) of each."""
    abundances, shade = fit.abundances, (1 - fit.brightness / ceiling).clip(0)
    own = np.array([abundances * (1 - abundances), abundances**2, abundances > 0])
    return np.column_stack([abundances, shade**2]), own


def learn_errors(classes: Classes, pixels: Array, level: float, seed: int) -> ClassErrors:
    trials, ceiling = _trials(classes, pixels, np.random.default_rng(seed)), classes.library.total
    knots = np.unique(np.quantile(trials.fit.misfit, np.linspace(0.02, 0.98, _KNOTS)))
    shared, own = _terms(trials.fit, ceiling)
    squares = (_SIDES * (trials.truth - trials.fit.abundances)).clip(0) ** 2
    table = [
        _regress(shared, own, squares, trials.weights * share)
        for share in _knot_shares(trials.fit.misfit, knots)
    ]
    errors = ClassErrors(knots, np.stack(table, axis=1), ceiling)
    return replace(errors, reach=_reach(errors, trials, level))


def _trials(classes: Classes, pixels: Array, rng: np.random.Generator) -> _Trials:
    scene = classes.solve(pixels)[1]
    brightness = scene.brightness.clip(0.01, classes.library.total)
    tried = [_try(classes, brightness, withheld, bend, rng) for withheld, bend in _LADDER]
    truths, fits = zip(*tried, strict=True)
    shares = _rung_shares([fit.misfit for fit in fits], scene.misfit)
    joined = Fit(*map(np.concatenate, zip(*fits, strict=True)))
    return _Trials(np.concatenate(truths), joined, np.repeat(shares, len(truths[0])))


def _try(
    classes: Classes, brightness: Array, withheld: bool, distortion: float, rng: np.random.Generator
) -> tuple[Array, Fit]:
    """One rung's (trial, class) true abundances, and their fit."""
    library, k = classes.library, classes.membership.shape[1]
    n_trials, n_bands = max(_TRIALS_PER_CLASS * k, _FEWEST_TRIALS), len(library.weight)
    truth = _random_abundances(n_trials, k, rng)
    pixels = np.zeros((n_trials, n_bands))
    barred = np.zeros((n_trials, len(library.spectra)), bool)
    gain_sd = withheld * _brightness_gap(classes)
    for abundances, belongs in zip(truth.T, classes.membership.T, strict=True):
        rows, members = np.flatnonzero(abundances), np.flatnonzero(belongs)
        chosen = rng.choice(members, len(rows))
        # A small class does not show how its brightness varies, so it borrows from the others.
        scaled_abundances = abundances[rows] * rng.lognormal(0, gain_sd / len(members), len(rows))
        bent = 1 + distortion * _smooth_curves(len(rows), n_bands, rng)
        pixels[rows] += scaled_abundances[:, None] * library.spectra[chosen] * bent
        barred[rows, chosen] = withheld and len(members) > 1
    pixels *= rng.choice(brightness, (n_trials, 1))
    pixels += classes.noise_sd / library.weight * rng.standard_normal(pixels.shape)
    return truth, classes.solve(pixels, barred)[1]


def _brightness_gap(classes: Classes) -> float:
    """The root mean square log ratio of the lengths of two spectra of one class."""
    squares = squared_lengths(classes.library.whitened)
    logs, membership = np.log(squares[squares > 0]) / 2, classes.membership[squares > 0]
    pairs = membership @ membership.T - np.eye(len(logs))
    return float(np.sqrt((pairs * np.subtract.outer(logs, logs) ** 2).sum() / (pairs.sum() or 1)))


def _random_abundances(n_trials: int, k: int, rng: np.random.Generator) -> Array:
    counts = rng.integers(1, min(k, _MOST_MIXED), (n_trials, 1), endpoint=True)
    scaled_abundances = rng.exponential(size=(n_trials, k)) * (
        rng.random((n_trials, k)).argsort() < counts
    )
    return scaled_abundances / scaled_abundances.sum(axis=1, keepdims=True)


def _smooth_curves(count: int, n_bands: int, rng: np.random.Generator) -> Array:
    """Random curves of unit mean square, with a random walk's mix of broad and narrow features."""
    orders = np.arange(_CURVES)[:, None]
    curves = np.cos(np.pi * orders * (np.arange(n_bands) + 0.5) / n_bands) / (1 + orders)
    return rng.standard_normal((count, _CURVES)) @ curves / np.sqrt(_CURVES * np.mean(curves**2))


def _rung_shares(rungs: list[Array], scene: Array) -> Array:
    """The blend of the rungs' misfits that is most like the scene's, by EM on histograms."""
    edges = np.quantile(np.concatenate(rungs), np.linspace(0, 1, _BINS + 1)[1:-1])
    seen, *counts = (np.bincount(edges.searchsorted(m), minlength=_BINS) for m in (scene, *rungs))
    chances = np.array(counts) + 0.5
    shares = np.ones(len(rungs))
    for _ in range(100):
        shares *= chances @ (seen / (shares @ chances)) / seen.sum()
    return np.maximum(shares, _LEAST_WEIGHT)


def _knot_shares(misfit: Array, knots: Array) -> Array:
    """(knot, pixel) weights of linear interpolation."""
    return np.array([np.interp(misfit, knots, peak) for peak in np.eye(len(knots))])


def _regress(shared: Array, own: Array, squares: Array, weights: Array) -> Array:
    """(side, term, class) coefficients, by weighted non-negative least squares."""
    near, columns = np.flatnonzero(weights), []
    for place in range(squares.shape[2]):
        terms = np.column_stack([shared[near], *own[:, near, place]])
        weighted = terms * weights[near, None]
        columns.append(solve_few(squares[:, near, place] @ weighted, weighted.T @ terms))
    table = np.stack(columns, axis=2)
    # The first terms are the abundances, which sum to one.
    table[:, : len(columns)] += _FLOOR * np.average(squares, 1, weights + 1e-300)[:, None]
    return table


def _reach(errors: ClassErrors, trials: _Trials, level: float) -> float:
    """The multiple of the standard deviation that covers ``level`` of the trials.

    Only classes that are present count, since a lower bound of zero always covers an absent one.
    """
    wrong = trials.truth - trials.fit.abundances
    below, above = errors.sides(trials.fit)
    side_sd = np.where(wrong < 0, below, above)
    counted = trials.truth > 0
    ratios = np.abs(wrong[counted]) / np.maximum(side_sd[counted], 1e-12)
    counts = np.broadcast_to(trials.weights[:, None], counted.shape)[counted]
    return float(np.quantile(ratios, level, weights=counts, method="inverted_cdf"))

"""How far class fractions are off, learned by unmixing trial pixels whose fractions are known.

Trials are mixed from the library on a ladder of novelty: from its own spectra, to spectra that the
solver is not given, and that are distorted as well. Each rung counts as much as its misfits
resemble the scene's. The squared errors are then regressed on what a real pixel also shows: its
fitted fractions and its misfit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from xunmix.core.jit import Array
from xunmix.core.library.classes import Classes, relative_misfit
from xunmix.core.library.few import BARRED, mix, solve_few

# Whether the true spectrum is withheld, and the relative size of its smooth distortion.
_LADDER = ((False, 0), (False, 0.004), (False, 0.012), (True, 0.012), (True, 0.05), (True, 0.2))
_TRIALS_PER_CLASS, _FEWEST_TRIALS = 100, 600  # on each rung
_MOST_MIXED = 4  # classes in a trial
_CURVES = 16
_KNOTS = 7
_BINS = 16
_LEAST_WEIGHT = 1e-3  # keeps every rung, for the odd pixel that is unlike its scene


class _Trials(NamedTuple):
    truth: Array
    fitted: Array
    misfit: Array


@dataclass(frozen=True)
class ClassErrors:
    knots: Array  # of the misfit
    table: Array  # (knot, term, class): the variance that each term adds
    reach: float = 1.0  # standard deviations to either bound of the interval

    def sd(self, fractions: Array, misfit: Array) -> Array:
        k = fractions.shape[1]
        variance = np.zeros_like(fractions)
        for share, table in zip(_knot_shares(misfit, self.knots), self.table, strict=True):
            own = fractions * (1 - fractions) * table[k] + (fractions > 0) * table[k + 1]
            variance += share[:, None] * (mix(fractions, table[:k]) + own)
        # No fraction can be further off than the far end of its range.
        return np.minimum(np.sqrt(variance), np.maximum(fractions, 1 - fractions))

    def spreads(self, fractions: Array, misfit: Array) -> tuple[Array, Array, Array]:
        """Standard deviations, lower bounds and upper bounds."""
        sd = self.sd(fractions, misfit)
        return sd, (fractions - self.reach * sd).clip(0), (fractions + self.reach * sd).clip(0, 1)


def learn_errors(classes: Classes, pixels: Array, level: float, seed: int) -> ClassErrors:
    rng = np.random.default_rng(seed)
    _, brightness, misfit = _unmix(classes, pixels)
    brightness = brightness.clip(0.01, classes.library.total)
    rungs = [_try(classes, brightness, *rung, rng) for rung in _LADDER]
    shares = _rung_shares([rung.misfit for rung in rungs], misfit)
    weights = np.repeat(shares, len(rungs[0].misfit))
    trials = _Trials(*map(np.concatenate, zip(*rungs, strict=True)))
    knots = np.unique(np.quantile(trials.misfit, np.linspace(0.02, 0.98, _KNOTS)))
    table = np.array([_regress(trials, weights * s) for s in _knot_shares(trials.misfit, knots)])
    return ClassErrors(knots, table, _reach(ClassErrors(knots, table), trials, weights, level))


def _try(
    classes: Classes, brightness: Array, withheld: bool, distortion: float, rng: np.random.Generator
) -> _Trials:
    library, k = classes.library, classes.membership.shape[1]
    n_trials, n_bands = max(_TRIALS_PER_CLASS * k, _FEWEST_TRIALS), len(library.weight)
    truth = _random_fractions(n_trials, k, rng)
    pixels = np.zeros((n_trials, n_bands))
    barred = np.zeros((n_trials, len(library.spectra)), bool)
    for fractions, belongs in zip(truth.T, classes.membership.T, strict=True):
        rows = np.flatnonzero(fractions)
        chosen = rng.choice(np.flatnonzero(belongs), len(rows))
        bent = 1 + distortion * _smooth_curves(len(rows), n_bands, rng)
        pixels[rows] += fractions[rows, None] * library.spectra[chosen] * bent
        barred[rows, chosen] = withheld and belongs.sum() > 1
    pixels *= rng.choice(brightness, (n_trials, 1))
    pixels += classes.noise_sd / library.weight * rng.standard_normal(pixels.shape)
    fitted, _, misfit = _unmix(classes, pixels, barred)
    return _Trials(truth, fitted, misfit)


def _unmix(classes: Classes, pixels: Array, barred: Array | bool = False) -> tuple[Array, ...]:
    """Fractions, brightness and misfit, without the spectra that are barred from each pixel."""
    library, probed = classes.library, classes.probe(pixels)
    amounts = classes.solve(np.where(barred, BARRED, library.pulls(pixels)), probed)
    misfit = relative_misfit(probed, amounts, classes.probe(library.spectra))
    return *classes.fractions(amounts), misfit


def _random_fractions(n_trials: int, k: int, rng: np.random.Generator) -> Array:
    counts = rng.integers(1, min(k, _MOST_MIXED), (n_trials, 1), endpoint=True)
    amounts = rng.exponential(size=(n_trials, k)) * (rng.random((n_trials, k)).argsort() < counts)
    return amounts / amounts.sum(axis=1, keepdims=True)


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


def _regress(trials: _Trials, weights: Array) -> Array:
    """(term, class) coefficients, none negative, of the terms in ``ClassErrors.sd``."""
    truth, fitted = trials.truth[weights > 0], trials.fitted[weights > 0]
    weights, columns = weights[weights > 0], []
    for true, own in zip(truth.T, fitted.T, strict=True):
        terms = np.column_stack([fitted, own * (1 - own), own > 0])
        weighted = terms.T * weights
        columns.append(solve_few((weighted @ (own - true) ** 2)[None], weighted @ terms)[0])
    return np.column_stack(columns)


def _reach(errors: ClassErrors, trials: _Trials, weights: Array, level: float) -> float:
    """Set on the classes that were found, since the many that are rightly absent come free."""
    sd = errors.sd(trials.fitted, trials.misfit)
    found = (trials.fitted > 0) & (sd > 0)
    if not found.any():
        return 0.0
    ratios = np.abs(trials.fitted - trials.truth)[found] / sd[found]
    counts = np.broadcast_to(weights[:, None], found.shape)[found]
    return float(np.quantile(ratios, level, weights=counts, method="inverted_cdf"))

"""What the model's own posterior leaves out of the endmembers' uncertainty."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from xunmix.core.jit import Array
from xunmix.core.mixture import Evaluation, Problem, maximise, spectra
from xunmix.core.search import GeneralFit

_HALVES = 12
_MOST_PIXELS = 4096
_STEPS = 8
_BLOCKS = 32
_CHANCE = 3.0  # the halves' variance over the posterior's, which a true model stays under
_AMBIGUITY = 0.5  # of the scatter: how far a material's centre may lie from its vertex


class Errors(NamedTuple):
    """Patterns (pattern, endmember, band) whose standard normal mixes are errors of the fit."""

    sampling: Array
    systematic: Array


def fit_errors(fit: GeneralFit, places: Array, rng: np.random.Generator) -> Errors:
    """``places`` are the (pixel, axis) coordinates of the fit's pixels."""
    problem, best = fit.problem, fit.best
    if len(places) > _MOST_PIXELS:
        problem, best = _refit(problem, best, np.arange(_MOST_PIXELS))
    centre = spectra(problem, best)
    blocks = block_labels(places[:_MOST_PIXELS], _BLOCKS)
    shifts = []
    for _ in range(_HALVES // 2):
        half = rng.permutation(blocks.max() + 1)[blocks] % 2 == 0
        shifts += [
            spectra(*_refit(problem, best, np.flatnonzero(each))) - centre for each in (half, ~half)
        ]
    return Errors(np.array(shifts) / math.sqrt(len(shifts)), _ambiguity(fit))


def _refit(problem: Problem, best: Evaluation, rows: Array) -> tuple[Problem, Evaluation]:
    part, mixture = (
        problem.among(rows),
        replace(best.mixture, precision=best.mixture.precision[rows]),
    )
    return part, maximise(part, mixture, _STEPS, 0.05, damping=1e-3)


def block_labels(places: Array, count: int) -> Array:
    """Compact blocks of equally many pixels, by halving the longest side again and again."""
    blocks = [np.arange(len(places))]
    while len(blocks) < min(count, len(places) // 2):
        rows = blocks.pop(0)
        side = np.ptp(places[rows], axis=0).argmax()
        blocks += np.array_split(rows[np.argsort(places[rows, side], kind="stable")], 2)
    labels = np.empty(len(places), int)
    for label, rows in enumerate(blocks):
        labels[rows] = label
    return labels


def _ambiguity(fit: GeneralFit) -> Array:
    """A material that varies has no one spectrum, and the fit cannot see where its centre is."""
    subspace, k = fit.problem.subspace, len(fit.best.mixture.endmembers)
    if not subspace.scatter:
        return np.empty((0, k, len(subspace.noise_sd)))
    patterns = _AMBIGUITY * math.sqrt(subspace.cap) * subspace.decoder
    free = np.eye(k)[len(fit.problem.fixed) :]
    return np.einsum("fk,pm->fpkm", free, patterns).reshape(-1, k, patterns.shape[1])


def widened(draws: Array, errors: Errors, departs: bool, rng: np.random.Generator) -> Array:
    """(chain, draw, endmember, band) draws with the errors that they lack added."""
    own = draws.var(axis=(0, 1)).sum(axis=1)
    seen = np.square(errors.sampling).sum(axis=(0, 2))
    ratio = seen / np.maximum(own, 1e-300)
    share = 1 - 1 / np.maximum(ratio, 1)
    if not departs:
        share *= np.clip(2 * ratio / _CHANCE - 1, 0, 1)
    patterns = np.concatenate([errors.sampling * np.sqrt(share)[:, None], errors.systematic])
    mixes = rng.standard_normal((*draws.shape[:2], len(patterns)))
    return draws + np.tensordot(mixes - mixes.mean(axis=(0, 1)), patterns, 1)

"""What the model's own posterior leaves out of the endmembers' uncertainty.

Errors are added to the draws for: what refits on halves of the scene show beyond the posterior's
spread; the place of a facet that the pixels do not approach as the prior has them; and, where the
materials vary, each one's centre and the size of that variation.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from xunmix.core.fit.crowding import facet_sd
from xunmix.core.fit.likelihood import (
    FitProblem,
    FitState,
    capped_scale,
    maximise,
    reported_spectra,
)
from xunmix.core.fit.likelihood_fit import LikelihoodFit
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import rms

_HALVES, BLOCKS, _STEPS = 12, 32, 8
_MOST_PIXELS = 3072
_HELD = 0.15  # of what the pixels tell of an endmember, for a half to have a say on it
_CHANCE = 3.0  # the halves' variance over the posterior's, which a true model stays under
# Shares of the scatter and of the shade, set by the coverage on scenes whose materials vary.
_AMBIGUITY, _OWN_BRIGHTNESS = 0.6, 0.17


@dataclass(frozen=True)
class Widening:
    fit: LikelihoodFit
    halves: Array  # (half, endmember, band): standard normal mixes of these are sampling errors
    sharper: Array  # how the endmembers move if there is less scatter within their span

    @classmethod
    def of(
        cls, fit: LikelihoodFit, places: Array, correlated: bool, rng: np.random.Generator
    ) -> "Widening":
        """``places`` are the (pixel, axis) coordinates of the fit's pixels."""
        problem, best, still = fit.problem, fit.best, 0 * fit.endmembers
        # With nothing that neighbours could share, refits would show only their own chance.
        if not (correlated or problem.subspace.has_model_error or best.mixture.prior.brightness_sd):
            return cls(fit, still[None], still)
        rows = fit.thinned_rows(_MOST_PIXELS)
        if len(rows) < len(places):
            problem, best = _refit(problem, best, rows, 3 * _STEPS)
        centre, blocks = reported_spectra(problem, best), block_labels(places[rows], BLOCKS)
        splits = [rng.permutation(blocks.max() + 1)[blocks] % 2 for _ in range(_HALVES // 2)]
        halves = [np.flatnonzero(split == side) for split in splits for side in (0, 1)]
        refits = np.array(
            [reported_spectra(*_refit(problem, best, half, _STEPS)) for half in halves]
        )
        sharper = (
            reported_spectra(*_with_less_scatter(problem, best))
            if problem.learn_scatter
            else centre
        )
        errors = (refits - centre) * _say_of_halves(best, halves)[..., None]
        return cls(fit, errors, sharper - centre)

    def errors(self, draws: Array, scaled_abundances: Array, rng: np.random.Generator) -> Array:
        """What to add to (chain, draw, endmember, band) draws, given one of the abundances."""
        subspace, endmembers = self.fit.problem.subspace, self.fit.endmembers
        size, k = draws.shape[:2], len(endmembers)
        own = np.maximum(draws.var(axis=(0, 1)).sum(axis=1), 1e-300)
        ratio = np.square(self.halves).sum(axis=(0, 2)) / own
        share = 1 - 1 / np.maximum(ratio, 1)
        if not subspace.has_model_error:
            share *= np.clip(ratio / _CHANCE - 1, 0, 1)
        mixes = rng.standard_normal((*size, len(self.halves)))
        errors = np.tensordot(mixes, self.halves * np.sqrt(share)[:, None], 1)
        slides = rng.standard_normal((*size, k, k)) * facet_sd(
            scaled_abundances.T, self.fit.best.mixture.estimator.abundance_noise_sd
        )
        errors += slides @ endmembers - slides.sum(axis=3, keepdims=True) * endmembers
        if subspace.scatter:
            errors += self._centres(size, rng)
        errors += rng.standard_normal((*size, k, 1)) * self.sharper
        errors[:, :, : len(self.fit.problem.fixed)] = 0
        return errors - errors.mean(axis=(0, 1))

    def _centres(self, size: tuple[int, ...], rng: np.random.Generator) -> Array:
        """A material that varies has no one spectrum, and its own brightness passes for shade."""
        subspace, endmembers = self.fit.problem.subspace, self.fit.endmembers
        lengths = np.linalg.norm(endmembers, axis=1, keepdims=True)
        offsets = rng.standard_normal((*size, len(lengths), len(subspace.decoder)))
        offsets *= _AMBIGUITY * math.sqrt(subspace.cap) * lengths / rms(lengths)
        stretches = (
            rng.standard_normal((*size, len(lengths), 1))
            * self.fit.best.mixture.prior.brightness_sd
        )
        return offsets @ subspace.decoder + _OWN_BRIGHTNESS * stretches * endmembers


def _say_of_halves(best: FitState, halves: list[Array]) -> Array:
    """(half, endmember) weights of unit length. A vertex drifts in a half that lacks its pixels."""
    holds = np.array([best.information(half) for half in halves]) >= _HELD * best.information()
    return holds / np.sqrt(holds.sum(axis=0))


def _refit(
    problem: FitProblem, best: FitState, rows: Array, steps: int
) -> tuple[FitProblem, FitState]:
    part = problem.among(rows)
    mixture = replace(best.mixture, precision=best.mixture.precision[rows])
    return part, maximise(part, mixture, steps, 0.05, damping=1e-3)


def _with_less_scatter(problem: FitProblem, best: FitState) -> tuple[FitProblem, FitState]:
    cap, mixture = problem.subspace.cap / 4, best.mixture
    problem = replace(problem, subspace=replace(problem.subspace, cap=cap))
    mixture = replace(mixture, scale=capped_scale(mixture.endmembers, mixture.scale, cap))
    return problem, maximise(problem, mixture, 3 * _STEPS, 0.5)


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

"""What the model's own posterior leaves out of the endmembers' uncertainty.

Errors are added to the draws for: what refits on halves of the scene show beyond the posterior's
spread; the place of a facet that the pixels do not approach as the prior has them; and, where the
materials vary, each one's centre and the size of that variation.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from xunmix.core.gaussian import LeastSquares
from xunmix.core.jit import Array
from xunmix.core.mixture import Evaluation, Problem, maximise, reported_spectra
from xunmix.core.search import GeneralFit, with_less_scatter

_HALVES, _BLOCKS, _STEPS = 12, 32, 8
_MOST_PIXELS = 3072
_CHANCE = 3.0  # the halves' variance over the posterior's, which a true model stays under
_FEWEST_TO_TELL, _CLEAR = 100, 2.7  # pixels, and standard errors
# These are fitted to the true errors on Dirichlet scenes of concentration 0.3 to 4 at 25 to 45 dB,
# and on scenes whose materials vary.
_PILED, _THINNED = 0.7, 20.0
_AMBIGUITY = 0.5  # of the scatter


@dataclass(frozen=True)
class Widening:
    fit: GeneralFit
    halves: Array  # (half, endmember, band): standard normal mixes of these are sampling errors
    sharper: Array  # how the endmembers move if there is less scatter within their span

    @classmethod
    def of(cls, fit: GeneralFit, places: Array, rng: np.random.Generator) -> "Widening":
        """``places`` are the (pixel, axis) coordinates of the fit's pixels."""
        problem, best = fit.problem, fit.best
        rows = fit.thinned_rows(_MOST_PIXELS)
        if len(rows) < len(places):
            problem, best = _refit(problem, best, rows, 3 * _STEPS)
        centre, blocks = reported_spectra(problem, best), block_labels(places[rows], _BLOCKS)
        shifts = []
        for _ in range(_HALVES // 2):
            half = rng.permutation(blocks.max() + 1)[blocks] % 2 == 0
            for part in (half, ~half):
                shifts.append(
                    reported_spectra(*_refit(problem, best, np.flatnonzero(part), _STEPS)) - centre
                )
        sharper = 0 * centre
        if problem.learn_scatter:
            sharper = reported_spectra(*with_less_scatter(problem, best, 1 / 4)) - centre
        return cls(fit, np.array(shifts) / math.sqrt(len(shifts)), sharper)

    def errors(self, draws: Array, amounts: Array, rng: np.random.Generator) -> Array:
        """What to add to (chain, draw, endmember, band) draws, given one draw of the amounts."""
        subspace, endmembers = self.fit.problem.subspace, self.fit.endmembers
        size, k = draws.shape[:2], len(endmembers)
        own = np.maximum(draws.var(axis=(0, 1)).sum(axis=1), 1e-300)
        ratio = np.square(self.halves).sum(axis=(0, 2)) / own
        share = 1 - 1 / np.maximum(ratio, 1)
        if not subspace.departs:
            share *= np.clip(ratio / _CHANCE - 1, 0, 1)
        mixes = rng.standard_normal((*size, len(self.halves)))
        errors = np.tensordot(mixes, self.halves * np.sqrt(share)[:, None], 1)
        slides = rng.standard_normal((*size, k, k)) * self._facet_doubts(amounts)
        errors += slides @ endmembers - slides.sum(axis=3, keepdims=True) * endmembers
        if subspace.scatter:
            offsets = rng.standard_normal((*size, k, len(subspace.decoder)))
            errors += _AMBIGUITY * math.sqrt(subspace.cap) * offsets @ subspace.decoder
        errors += rng.standard_normal((*size, k, 1)) * self.sharper
        errors[:, :, : len(self.fit.problem.fixed)] = 0
        return errors - errors.mean(axis=(0, 1))

    def _facet_doubts(self, amounts: Array) -> Array:
        mixture = self.fit.best.mixture
        squares = LeastSquares.of(mixture.endmembers @ mixture.whitener)
        blur = np.sqrt(np.diag(squares.given_sum(mixture.prior.spread)[2]).clip(0))
        return facet_doubts(amounts / amounts.sum(axis=0), blur)


def facet_doubts(fractions: Array, blur: Array) -> Array:
    """How far each facet may be off, from one (endmember, pixel) draw and the noise in fractions.

    Under the prior, u = 1 - (1 - f)^(m - 1) is uniform in a pixel of m materials, so that
    24 max(1/2 - u, 0)^2 averages one. Where pixels pile up against a facet it is more, and the facet
    is off by less than the noise. Where they thin out it is less, and the facet may lie far beyond.
    """
    held = np.count_nonzero(fractions, axis=0)
    doubts = np.zeros(len(fractions))
    for k, row in enumerate(fractions):
        mixed = (row > 0) & (held > 1)
        if mixed.sum() < _FEWEST_TO_TELL:
            continue
        nearness = np.maximum((1 - row[mixed]) ** (held[mixed] - 1) - 0.5, 0)
        crowding = math.log(24 * np.square(nearness).mean() + 1 / mixed.sum())
        size = math.sqrt(max(crowding**2 - 2.6 * _CLEAR**2 / mixed.sum(), 0))
        if crowding > 0:
            doubts[k] = blur[k] * min(_PILED * size / 0.1, _PILED)
        else:
            doubts[k] = max(blur[k], np.partition(row[mixed], 4)[4] / 5) * _THINNED * size**1.5
    return doubts.clip(max=0.25)


def _refit(
    problem: Problem, best: Evaluation, rows: Array, steps: int
) -> tuple[Problem, Evaluation]:
    part = problem.among(rows)
    mixture = replace(best.mixture, precision=best.mixture.precision[rows])
    return part, maximise(part, mixture, steps, 0.05, damping=1e-3)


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

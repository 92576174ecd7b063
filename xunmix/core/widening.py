"""What the model's own posterior leaves out of the endmembers' uncertainty.

Three errors are added to the draws: what refits on halves of the scene show beyond the posterior's
spread; the place of a facet where pixels do not thin out towards it as the prior has them; and the
centre of a material that varies.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from xunmix.core.gaussian import LeastSquares
from xunmix.core.jit import Array
from xunmix.core.mixture import Evaluation, Problem, maximise, spectra
from xunmix.core.search import GeneralFit

_HALVES, _BLOCKS, _STEPS = 12, 32, 8
_MOST_PIXELS = 3072
_CHANCE = 3.0  # the halves' variance over the posterior's, which a true model stays under
# These two are set so that 90% intervals cover about that much of the wide suite's truth.
_AMBIGUITY = 0.5  # of the scatter
_EDGE_DOUBT = 0.5  # of the edge's width, for each e-fold by which the density departs


@dataclass(frozen=True)
class Widening:
    fit: GeneralFit
    halves: Array  # (half, endmember, band): standard normal mixes of these are sampling errors

    @classmethod
    def of(cls, fit: GeneralFit, places: Array, rng: np.random.Generator) -> "Widening":
        """``places`` are the (pixel, axis) coordinates of the fit's pixels."""
        problem, best = fit.problem, fit.best
        rows = fit.thinned_rows(_MOST_PIXELS)
        if len(rows) < len(places):
            problem, best = _refit(problem, best, rows, 3 * _STEPS)
        centre, blocks = spectra(problem, best), block_labels(places[rows], _BLOCKS)
        shifts = []
        for _ in range(_HALVES // 2):
            half = rng.permutation(blocks.max() + 1)[blocks] % 2 == 0
            for part in (half, ~half):
                shifts.append(
                    spectra(*_refit(problem, best, np.flatnonzero(part), _STEPS)) - centre
                )
        return cls(fit, np.array(shifts) / math.sqrt(len(shifts)))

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
        errors[:, :, : len(self.fit.problem.fixed)] = 0
        return errors - errors.mean(axis=(0, 1))

    def _facet_doubts(self, amounts: Array) -> Array:
        mixture = self.fit.best.mixture
        squares = LeastSquares.of(mixture.endmembers @ mixture.whitener)
        blur = np.sqrt(np.diag(squares.given_sum(mixture.prior.spread)[2]).clip(0))
        return _EDGE_DOUBT * edge_misfits(amounts / amounts.sum(axis=0), blur)


def edge_misfits(fractions: Array, blur: Array) -> Array:
    """For each facet, how unevenly (endmember, pixel) draws lie near it, times that zone's width.

    Under the prior, 1 - (1 - f)^(m - 1) is uniform for a pixel of m materials. Its density is
    compared between neighbouring zones, less what chance gives.
    """
    held = np.count_nonzero(fractions, axis=0)
    misfits = np.zeros(len(fractions))
    for k, row in enumerate(fractions):
        mixed = (row > 0) & (held > 1)
        if mixed.sum() < 100:
            continue
        uniform = 1 - (1 - row[mixed]) ** (held[mixed] - 1)
        stretch = held[mixed].mean() - 1
        first = min(max(2 * blur[k] * stretch, np.quantile(uniform, 0.02)), 1 / 8)
        edges = np.minimum(first * np.array([0, 1, 3, 9]), 1)
        counts = np.histogram(uniform, edges)[0] + 0.5
        for (near, far), (a, b) in zip(pairwise(counts), pairwise(np.diff(edges)), strict=True):
            step, chance = math.log(near / a * b / far) ** 2, 3.0**2 * (1 / near + 1 / far)
            misfit = math.sqrt(max(step - chance, 0)) * max(first / stretch, blur[k])
            misfits[k] = max(misfits[k], min(misfit, 0.2))
    return misfits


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

"""One chain: its dispersed start, its sweep, and its warm-up."""

import math
from typing import NamedTuple

import numpy as np

from xunmix.core.mixing.linear import Estimator
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.moves.facets import move_facets, redraw_face_weight
from xunmix.core.posterior.moves.gibbs_abundances import cross_faces, trade_pairs
from xunmix.core.posterior.moves.gibbs_endmembers import redraw_endmembers, rescale_endmembers
from xunmix.core.posterior.moves.workspace import lines_of, priors_of
from xunmix.core.posterior.target import Target, Tuning, Unknowns

MOVES = ("fast", "gibbs")
_FACE_WEIGHT_SCANS = 20  # the weights are correlated, and a scan is cheap


class Trace(NamedTuple):
    """Draws along the first axis, or along the second where chains are stacked."""

    endmembers: Array  # (draw, endmember, score)
    variance: Array  # (draw,)
    face_weight: Array  # (draw, endmember)


def dispersed_state(target: Target, rng: np.random.Generator) -> Unknowns:
    """The reference, with its vertices moved by some two posterior standard deviations."""
    reference, bounds = target.reference, target.bounds
    k, n_pixels = len(reference), len(target.scores)
    abundance_noise_sd = math.sqrt(np.diag(Estimator.of(reference, 0).cov).mean().clip(0))
    scale = min(2 * (math.sqrt(abundance_noise_sd * k / n_pixels) + k / n_pixels), 0.1)
    if target.face_weight.any():  # Pixels left far from their facet would never return to it.
        scale = min(scale, abundance_noise_sd / 2)
    shift = rng.normal(0, scale / math.sqrt(k), (k, k)) @ (reference - reference.mean(axis=0))
    shift[: target.n_fixed] = 0
    for row in range(k):
        room, fall = (bounds.decode(reference) + bounds.offset)[row], -bounds.decode(shift)[row]
        shift[row] *= 0.9 * np.min(room[fall > 0].clip(0) / fall[fall > 0], initial=1.0)
    endmembers = reference + shift
    return state_at(target, endmembers, rng)


def state_at(target: Target, endmembers: Array, rng: np.random.Generator) -> Unknowns:
    """A valid state with these endmembers, and each pixel at its best abundances."""
    estimator = Estimator.of(endmembers, target.brightness_sd)
    scaled_abundances = estimator.solve(target.scores).T.copy()
    nudge = 1e-3 * np.sqrt(np.diag(estimator.cov).clip(1e-24, 1))[:, None]
    scaled_abundances += nudge * (
        (target.face_weight == 0)[:, None] | ~scaled_abundances.any(axis=0)
    )
    if not target.brightness_sd:
        scaled_abundances /= scaled_abundances.sum(axis=0)
    return Unknowns(
        np.array(endmembers, order="C"),
        scaled_abundances,
        np.ones(len(target.scores)),
        1.0,
        target.face_weight.copy(),
        rng,
    )


class Chain:
    """Sweeps a state in place. With ``fast`` off, only the plain Gibbs moves are made."""

    def __init__(self, target: Target, state: Unknowns, tuning: Tuning | None, fast: bool) -> None:
        self.target, self.state, self.fast = target, state, fast
        self.tuning = tuning or Tuning.blank(target)
        self.priors, self.lines = priors_of(target), lines_of(target)
        self.energy = np.einsum("nd,nd->n", target.scores, target.scores)

    def run(self, n_draws: int, sweeps_each: int = 1) -> Trace:
        draws, state = [], self.state
        for _ in range(n_draws):
            for _ in range(sweeps_each):
                self.sweep()
            draws.append((state.endmembers.copy(), state.variance, state.face_weight.copy()))
        return Trace(*map(np.array, zip(*draws, strict=True)))

    def warm_up(self, n_sweeps: int) -> None:
        tuning = self.tuning
        for _ in range(n_sweeps):
            tuning.count += 1
            rate = max(1 / tuning.count, 0.05)
            tuning.tilt += rate * (self.target.volume.gradient(self.state.endmembers) - tuning.tilt)
            self.sweep(rate)

    def sweep(self, adaptation: float = 0.0) -> None:
        """Make each move once. ``adaptation`` is the rate at which the tuning learns."""
        target, state = self.target, self.state
        pulls = state.endmembers @ target.scores.T
        gram = state.endmembers @ state.endmembers.T
        self._redraw_noise(pulls, gram)
        weights = state.precision / state.variance
        self._move_pixels(pulls, gram, weights)
        if target.n_fixed == len(gram) and not target.learn_face_weight:
            return
        if self.fast:
            self._move_facets(pulls, weights, adaptation)
        if target.learn_face_weight:
            self._redraw_face_weight()
        if target.n_fixed < len(gram):
            self._move_endmembers(weights)

    def _move_endmembers(self, weights: Array) -> None:
        target, state, bounds = self.target, self.state, self.target.bounds
        endmembers = self.priors, state.endmembers, target.n_fixed
        if self.fast and target.brightness_sd:
            bounded = bounds.decode(state.endmembers)
            rescale_endmembers(
                *endmembers, bounded, state.scaled_abundances, target.sum_precision, state.rng
            )
        weighted = state.scaled_abundances * weights
        sums = weighted @ state.scaled_abundances.T, weighted @ target.scores
        limits = bounds.decode(state.endmembers), bounds.basis, bounds.first_band
        state.endmembers = redraw_endmembers(
            *endmembers, *sums, self.tuning.tilt, *limits, state.rng
        )

    def _move_pixels(self, pulls: Array, gram: Array, weights: Array) -> None:
        state, lines = self.state, self.lines
        pixels = state.scaled_abundances, pulls, gram, weights
        # The fast moves already take pixels on and off each facet, but leave their sums alone.
        crossing = self.target.brightness_sd or (state.face_weight.any() and not self.fast)
        if crossing:
            lookup = lines.cov, lines.keys, lines.table
            cross_faces(*pixels, lines.sum_precision, state.face_weight, *lookup, state.rng)
        if not (crossing and self.fast and state.face_weight.all()):
            trade_pairs(*pixels, state.rng)

    def _redraw_noise(self, pulls: Array, gram: Array) -> None:
        target, state = self.target, self.state
        if target.tail_dof == math.inf and target.noise_prior is None:
            return
        fitted = gram @ state.scaled_abundances - 2 * pulls
        misfit = np.maximum(self.energy + np.einsum("kn,kn->n", state.scaled_abundances, fitted), 0)
        if target.tail_dof < math.inf:
            shape = (target.tail_dof + target.scores.shape[1]) / 2
            rates = (target.tail_dof + misfit / state.variance) / 2
            state.precision = state.rng.standard_gamma(shape, len(misfit)) / rates
        if target.noise_prior is not None:
            shape, scale = target.noise_prior
            scale += state.precision @ misfit / 2
            state.variance = scale / state.rng.standard_gamma(shape + target.scores.size / 2)

    def _redraw_face_weight(self) -> None:
        state = self.state
        lacking = state.scaled_abundances.shape[1] - np.count_nonzero(
            state.scaled_abundances, axis=1
        )
        totals = state.rng.standard_gamma(
            state.scaled_abundances.shape[1], (_FACE_WEIGHT_SCANS, len(lacking))
        )
        draws = state.rng.standard_gamma(lacking + 1.0, totals.shape)
        redraw_face_weight(state.face_weight, self.lines.face_volumes, totals, draws)

    def _move_facets(self, pulls: Array, weights: Array, rate: float) -> None:
        target, state, tuning, k = self.target, self.state, self.tuning, len(pulls)
        endmembers = state.endmembers
        curvatures, accepted = np.zeros((k, k if rate else 0, k)), np.empty(k)
        move_facets(
            self.priors, self.lines, endmembers,
            target.bounds.decode(endmembers), state.scaled_abundances, pulls, weights,
            state.face_weight, tuning.tilt, tuning.roots, tuning.steps, curvatures, accepted,
            state.rng,
        )  # fmt: skip
        if rate:
            tuning.adapt(curvatures, accepted, state.scaled_abundances, rate)

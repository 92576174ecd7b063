"""One chain: its dispersed start, its sweep, and its warm-up."""

import math
from typing import NamedTuple

import numpy as np

from xunmix.core.gaussian import LeastSquares
from xunmix.core.jit import Array, kernel
from xunmix.core.prior import AbundancePrior
from xunmix.core.sampler import facets, slide
from xunmix.core.sampler.pixels import cross_faces, trade_pairs
from xunmix.core.sampler.spectra import redraw_endmembers, rescale_endmembers
from xunmix.core.sampler.target import Directions, State, Target, Tuning
from xunmix.core.solver import solve_nonnegative

MOVES = ("fast", "gibbs")
_ACCEPTANCE = 0.65
_FEWEST_STEPS, _MOST_STEPS = 2, 16


class Trace(NamedTuple):
    """Draws along the first axis, or along the second where chains are stacked."""

    endmembers: Array
    variance: Array
    absence: Array


def dispersed_state(target: Target, rng: np.random.Generator) -> State:
    """The reference, with its vertices moved by some two posterior standard deviations."""
    reference, bounds = target.reference, target.bounds
    k, n_pixels = len(reference), len(target.scores)
    blur = math.sqrt(np.diag(LeastSquares.of(reference).given_sum(0)[2]).mean().clip(0))
    scale = min(2 * (math.sqrt(blur * k / n_pixels) + k / n_pixels), 0.1) / math.sqrt(k)
    shift = rng.normal(0, scale, (k, k)) @ (reference - reference.mean(axis=0))
    shift[: target.n_fixed] = 0
    for row in range(k):
        room, fall = (bounds.decode(reference) + bounds.offset)[row], -bounds.decode(shift)[row]
        shift[row] *= 0.9 * np.min(room[fall > 0].clip(0) / fall[fall > 0], initial=1.0)
    endmembers = reference + shift
    return state_at(target, endmembers, rng)


def state_at(target: Target, endmembers: Array, rng: np.random.Generator) -> State:
    """A valid state with these endmembers, and each pixel at its best abundances."""
    matrix, offset, cov = LeastSquares.of(endmembers).given_sum(target.spread)
    amounts = solve_nonnegative(target.scores @ matrix + offset, cov[None]).T.copy()
    nudge = 1e-3 * np.sqrt(np.diag(cov).clip(1e-24, 1))[:, None]
    amounts += nudge * ((target.absence == 0)[:, None] | ~amounts.any(axis=0))
    if not target.spread:
        amounts /= amounts.sum(axis=0)
    return State(endmembers, amounts, np.ones(len(target.scores)), 1.0, target.absence.copy(), rng)


class Chain:
    """Sweeps a state in place. With ``fast`` off, only the plain Gibbs moves are made."""

    def __init__(self, target: Target, state: State, tuning: Tuning | None, fast: bool) -> None:
        self.target, self.state, self.fast = target, state, fast
        k, n_pixels = state.amounts.shape
        self.tuning = tuning or Tuning(
            np.zeros((k, k, k)), np.zeros((k, k, k)), np.full(k, 0.9), 0 * target.reference
        )
        self.directions = Directions(LeastSquares.of(target.reference).given_sum(target.spread)[2])
        self.reference_edges = _edge_lengths(target.reference @ target.reference.T)
        self.energy = np.einsum("nd,nd->n", target.scores, target.scores)
        self.face_volumes = AbundancePrior(state.absence, target.spread).face_volumes(0)[:-1]
        self.centre, self.reach = np.empty((k, n_pixels)), np.empty((k, n_pixels))
        self.lines = np.empty((facets.LINE_ROWS, n_pixels))
        self.near = np.empty(n_pixels + 1, np.int64)
        both = (target.shape, target.volume)
        self.lefts = np.stack([np.pad(p.left, ((0, k - len(p.left)), (0, 0))) for p in both])
        self.penalties = np.array(
            [[p.log_gamma, p.ridge, p.logarithmic, len(p.left)] for p in both]
        )

    def run(self, n_draws: int, sweeps_each: int = 1) -> Trace:
        draws = []
        for _ in range(n_draws):
            for _ in range(sweeps_each):
                self.sweep()
            draws.append((self.state.endmembers, self.state.variance, self.state.absence))
        return Trace(*map(np.array, zip(*draws, strict=True)))

    def warm_up(self, n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            self.tuning.count += 1
            rate = max(1 / self.tuning.count, 0.05)
            self.tuning.tilt += rate * (
                self.target.volume.gradient(self.state.endmembers) - self.tuning.tilt
            )
            self.sweep(rate)

    def sweep(self, adaptation: float = 0.0) -> None:
        target, state = self.target, self.state
        pulls = state.endmembers @ target.scores.T
        self._redraw_noise(pulls)
        weights = state.precision / state.variance
        self.move_pixels(pulls, weights)
        if target.learn_absence:
            self._redraw_absence()
        if target.n_fixed == len(state.endmembers):
            return
        if self.fast:
            faces = _faces(state.amounts)
            for k in range(len(pulls)):
                self._move_facet(k, pulls, weights, faces, adaptation)
            if target.spread:
                rescale_endmembers(target, state)
        weighted = state.amounts * weights
        held, cross = weighted @ state.amounts.T, weighted @ target.scores
        redraw_endmembers(target, state, held, cross, self.tuning.tilt)

    def move_pixels(self, pulls: Array, weights: Array) -> None:
        state, memo = self.state, self.directions
        gram = state.endmembers @ state.endmembers.T
        trade_pairs(state.amounts, pulls, gram, weights, state.rng)
        if self.target.spread or state.absence.any():
            precision, lookup = self.target.sum_precision, (memo.cov, memo.keys, memo.table)
            cross_faces(
                state.amounts, pulls, gram, weights, precision, state.absence, *lookup, state.rng
            )

    def _redraw_noise(self, pulls: Array) -> None:
        target, state = self.target, self.state
        if target.freedom == math.inf and target.noise_prior is None:
            return
        fitted = state.endmembers @ state.endmembers.T @ state.amounts - 2 * pulls
        misfit = np.maximum(self.energy + np.einsum("kn,kn->n", state.amounts, fitted), 0)
        if target.freedom < math.inf:
            shape = (target.freedom + target.scores.shape[1]) / 2
            rates = (target.freedom + misfit / state.variance) / 2
            state.precision = state.rng.standard_gamma(shape, len(misfit)) / rates
        if target.noise_prior is not None:
            shape, scale = target.noise_prior
            scale += state.precision @ misfit / 2
            state.variance = scale / state.rng.standard_gamma(shape + target.scores.size / 2)

    def _redraw_absence(self) -> None:
        state = self.state
        lacking = state.amounts.shape[1] - np.count_nonzero(state.amounts, axis=1)
        totals = state.rng.standard_gamma(state.amounts.shape[1], len(lacking))
        draws = state.rng.standard_gamma(lacking + 1.0)
        state.absence = _absence_given(state.absence, self.face_volumes, totals, draws)

    def _move_facet(self, k: int, pulls: Array, weights: Array, faces: Array, rate: float) -> None:
        target, state, tuning, memo = self.target, self.state, self.tuning, self.directions
        endmembers, size = state.endmembers, len(pulls)
        gram = endmembers @ endmembers.T
        stretch = self.reference_edges[k] / _edge_lengths(gram)[k]
        pixels, lines = (state.amounts, pulls, gram, weights), (self.centre, self.reach, self.lines)
        lookup = (memo.cov, memo.keys, memo.table)
        facets.lay_lines(k, *pixels, target.sum_precision, stretch, faces, *lookup, *lines)
        counts, linear, ratios = np.empty(size), np.empty(size), np.empty(size)
        quadratic, limits = np.empty((size, size)), np.empty((size, 2))
        slide.pool_pixels(k, *pixels, faces, counts, linear, quadratic)
        slide.shrink_limits(k, target.bounds.decode(endmembers), target.bounds.offset, limits)
        grams = np.array(
            [gram, gram if target.volume.right is None else target.volume.gram(endmembers)]
        )
        pull = endmembers.shape[1] + (tuning.tilt * (endmembers - endmembers[k])).sum(axis=1)
        curvature = np.zeros((size if rate else 0, size))
        step = tuning.steps[k]
        n_steps = min(max(round(_FEWEST_STEPS / step**2), _FEWEST_STEPS), _MOST_STEPS)
        accepted = slide.slide(
            k, self.jacobian_powers(counts), pull, linear, quadratic, limits,
            grams, self.lefts, self.penalties, target.width, tuning.roots[k], step, n_steps,
            *lines, self.near, curvature, ratios, state.rng,
        )  # fmt: skip
        facets.settle_pixels(k, ratios, state.amounts, pulls, *lines, self.near, state.rng)
        ratios[k] = 1
        state.endmembers = endmembers + (endmembers - endmembers[k]) * (1 / ratios - 1)[:, None]
        if rate:
            self._adapt(k, curvature + quadratic, counts, accepted, rate)

    def jacobian_powers(self, counts: Array) -> Array:
        """Of each r_j: one for each pixel that it rescales, less one for each band of the edge."""
        return counts - self.target.scores.shape[1]

    def _adapt(self, k: int, curvature: Array, counts: Array, accepted: float, rate: float) -> None:
        tuning = self.tuning
        tuning.curvature[k] += rate * (curvature + np.diag(counts + 1) - tuning.curvature[k])
        moving = [j for j in range(self.target.n_fixed, len(counts)) if j != k]
        block = np.ix_(moving, moving)
        # With no pixel near it, a facet is held by the volume alone, to about 1 / count.
        cov = np.linalg.inv(tuning.curvature[k][block]) + np.diag((counts[moving] + 3) ** -2.0)
        tuning.roots[k][block] = np.linalg.cholesky(cov)
        change = math.exp(math.sqrt(rate) * (accepted - _ACCEPTANCE))
        tuning.steps[k] = min(tuning.steps[k] * change, 0.999)


def _edge_lengths(gram: Array) -> Array:
    """With ones on the diagonal."""
    squares = gram.diagonal()
    return np.sqrt(np.abs(squares[:, None] + squares - 2 * gram)) + np.eye(len(gram))


def _faces(amounts: Array) -> Array:
    """Each pixel's face, as a bit for each material that it holds."""
    return (2.0 ** np.arange(len(amounts)) @ (amounts > 0)).astype(np.int64)


@kernel
def _absence_given(absence: Array, face_volumes: Array, totals: Array, draws: Array) -> Array:
    """The prior's normaliser Z is linear in each weight, so given v ~ Gamma(N, Z) that is a gamma."""
    size = len(absence)
    new, sums = absence.copy(), np.empty(size + 1)
    for k in range(size):
        for order in range(size + 1):
            sums[order] = order == 0
        for j in range(size):
            for order in range(size, 0, -1):
                sums[order] += (j != k) * new[j] * sums[order - 1]
        holding = lacking = 0.0
        for order in range(size):
            holding += sums[order] * face_volumes[order]
            lacking += sums[order - 1] * face_volumes[order] if order else 0.0
        new[k] = draws[k] / (1 + totals[k] * lacking / (holding + new[k] * lacking))
    return new

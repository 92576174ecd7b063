"""The default model's marginal likelihood, and its maximisation from one start."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from xunmix.core.fit.newton import Curvature
from xunmix.core.mixing.constraints import FULL, SCALED
from xunmix.core.mixing.expectation_propagation import Posterior, condition_on_sum, propagate
from xunmix.core.mixing.linear import Estimator, LeastSquares
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.mixing.prior import AbundancePrior
from xunmix.core.noise.subspace import Subspace
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import squared_lengths

COSTLY = 12  # endmembers, beyond which the curvature costs more than the rest of a step
_LEAST_SCATTER = 1e-2  # of the cap


@dataclass(frozen=True)
class Mixture:
    """The parameters, in a subspace's scores."""

    endmembers: Array
    scale: Array  # the t's scale matrix
    prior: AbundancePrior
    precision: Array  # each pixel's expected t weight

    @cached_property
    def whitener(self) -> Array:
        """Scores times this have unit noise."""
        return np.linalg.inv(np.linalg.cholesky(self.scale)).T

    @property
    def estimator(self) -> Estimator:
        """Of the scaled abundances, from whitened scores."""
        return Estimator.of(self.endmembers @ self.whitener, self.prior.brightness_sd)


@dataclass(frozen=True)
class FitProblem:
    """The pixels, and which parameters are free."""

    pixels: Array
    scores: Array
    subspace: Subspace
    learn_faces: bool
    learn_brightness_sd: bool
    learn_scatter: bool
    fixed: Array  # (held, band): the first endmembers keep these spectra

    def among(self, rows: Array | slice) -> "FitProblem":
        return replace(self, pixels=self.pixels[rows], scores=self.scores[rows])


class FitState(NamedTuple):
    mixture: Mixture
    posterior: Posterior
    each: Array  # each pixel's log likelihood
    total: float
    settled: bool = False  # whether a maximisation ended here for want of gain

    @property
    def moments(self) -> Array:
        """The weighted sum of a a' over the pixels."""
        mean, weight = self.posterior.mean, self.mixture.precision
        held = (mean.T * weight) @ mean + np.tensordot(weight, self.posterior.cov, 1)
        return held + 1e-9 * np.trace(held) * np.eye(len(held))

    def information(self, rows: Array | slice = slice(None)) -> Array:
        """How much these pixels tell of each endmember: their sum of squared scaled abundances."""
        return np.square(self.posterior.mean[rows]).sum(axis=0)


def evaluate(problem: FitProblem, mixture: Mixture) -> FitState:
    """The likelihood, as its variational bound where the tails are heavy."""
    whitener, weight = mixture.whitener, mixture.precision
    scores, endmembers = problem.scores @ whitener, mixture.endmembers @ whitener
    squares = LeastSquares.of(endmembers)
    matrix, offset = squares.anchored
    free = scores @ matrix + offset
    misfit = squared_lengths(scores - free @ endmembers)
    mean, cov, log_weight = condition_on_sum(
        free, squares.cov[None], weight, squares.anchor, mixture.prior.brightness_sd
    )
    posterior = propagate(mean, cov, mixture.prior.face_weight)
    each = posterior.log_mass + log_weight - 0.5 * weight * misfit
    each += np.linalg.slogdet(squares.cov)[1] / 2 + np.log(np.diag(whitener)).sum()
    each -= mixture.prior.log_normaliser()
    tail_dof = problem.subspace.tail_dof
    if tail_dof < math.inf:
        spare = scores.shape[1] - len(endmembers)
        each += (tail_dof + spare) / 2 * np.log(weight) - tail_dof / 2 * (weight - 1)
    return FitState(mixture, posterior, each, float(each.sum()))


def maximise(
    problem: FitProblem, mixture: Mixture, steps: int, tolerance: float, damping: float = 0.1
) -> FitState:
    """Newton steps for the endmembers, side by side with lengthened EM steps for the rest."""
    best = evaluate(problem, mixture)
    stride, small_gains = 1.0, 0
    proposal = _Proposal(problem, best)
    lifetime = max(round((len(mixture.endmembers) / COSTLY) ** 2), 1)  # of one curvature, in steps
    tolerance *= lifetime**2  # what is left to gain counts against the k² unknowns
    for step in range(1, steps + 1):
        trial = evaluate(problem, proposal.at(damping, stride))
        gain = trial.total - best.total
        if gain > 0:
            kept = proposal.curvature if step % lifetime else None
            best, proposal = trial, _Proposal(problem, trial, kept)
            damping, stride = max(damping / 3, 1e-12), min(stride * 1.3, 4.0)
        else:
            damping, stride = min(max(damping * 6, proposal.softest / 3), 3.0), 1.0
        small_gains = 0 if gain > tolerance else small_gains + 1
        if small_gains >= 4:
            return best._replace(settled=True)
    return best


class _Proposal:
    """All that the next step needs of an evaluation, kept for a retry with more damping."""

    def __init__(self, problem: FitProblem, now: FitState, kept: Curvature | None = None) -> None:
        self.problem, self.mixture = problem, now.mixture
        mean, cov = now.posterior.mean, now.posterior.cov
        whitener, weight = now.mixture.whitener, now.mixture.precision
        endmembers = now.mixture.endmembers @ whitener
        self.unwhiten = np.linalg.inv(whitener)
        residual = problem.scores @ whitener - mean @ endmembers
        flat_cov = cov.reshape(len(cov), -1)
        summed_cov = (weight @ flat_cov).reshape(cov.shape[1:])
        self.gradient = (mean.T * weight) @ residual - summed_cov @ endmembers
        self.curvature = kept or Curvature.of(endmembers, mean, cov, weight, len(problem.fixed))
        self.softest = float(self.curvature.eigenvalues.min(initial=1.0))
        self.room = _room_to_zero(problem, now)
        self.precision = weight
        tail_dof = problem.subspace.tail_dof
        if tail_dof < math.inf:
            misfit = squared_lengths(residual) + flat_cov @ (endmembers @ endmembers.T).ravel()
            self.precision = (tail_dof + residual.shape[1]) / (tail_dof + misfit)
        scatter = (residual.T * weight) @ residual + endmembers.T @ summed_cov @ endmembers
        self.scatter = self.unwhiten.T @ scatter @ self.unwhiten / weight.sum()
        shade = np.square(mean.sum(axis=1) - 1).mean() + cov.sum() / len(cov)
        self.prior = now.mixture.prior.matching(
            1 - now.posterior.presence.mean(axis=0) if problem.learn_faces else None,
            shade if problem.learn_brightness_sd else None,
        )

    def at(self, damping: float, stride: float) -> Mixture:
        old, subspace = self.mixture, self.problem.subspace
        decoder = self.unwhiten @ subspace.decoder
        step = self.curvature.bounded_step(self.gradient, damping, self.room, decoder)
        endmembers = old.endmembers + step @ self.unwhiten
        scale = old.scale
        if self.problem.learn_scatter:
            scale = capped_scale(endmembers, self.scatter, subspace.cap)
        face_weight, brightness_sd = self.prior.face_weight, self.prior.brightness_sd
        if self.problem.learn_faces:
            face_weight = face_weight * np.clip(face_weight / old.prior.face_weight, 0.5, 2) ** (
                stride - 1
            )
        return Mixture(
            endmembers, scale, AbundancePrior(face_weight, brightness_sd), self.precision
        )


def capped_scale(endmembers: Array, scatter: Array, cap: float) -> Array:
    """``scatter`` with no variance above the cap within the span, and none shared across it."""
    k = len(endmembers)
    frame = np.linalg.svd(endmembers)[2]
    scale = frame @ scatter @ frame.T
    eigenvalues, axes = np.linalg.eigh(scale[:k, :k])
    scale[:k], scale[:, :k] = 0, 0
    scale[:k, :k] = axes * np.clip(eigenvalues, _LEAST_SCATTER * cap, cap) @ axes.T
    scale[k:, k:] += 1e-6 * cap * np.eye(len(scale) - min(k, len(scale)))
    return frame.T @ scale @ frame


def spectra(problem: FitProblem, now: FitState) -> Array:
    """The endmembers over all bands: off the subspace, the pixels' regression on abundances."""
    mean, weight, subspace = now.posterior.mean, now.mixture.precision, problem.subspace
    regressed = np.linalg.solve(now.moments, (mean.T * weight) @ problem.pixels)
    full = regressed + (now.mixture.endmembers - subspace.scores(regressed)) @ subspace.decoder
    full[: len(problem.fixed)] = problem.fixed
    return full


def reported_spectra(problem: FitProblem, now: FitState) -> Array:
    """The endmembers at the length that makes brightness average one."""
    return spectra(problem, now) * now.mixture.prior.mean_sum()


def fitted_model(endmembers: Array, mixture: Mixture, subspace: Subspace) -> FittedModel:
    """The mixture's terms over all bands, with these (endmember, band) spectra."""
    return FittedModel(
        endmembers,
        subspace.noise_sd,
        mixture.prior,
        SCALED if mixture.prior.brightness_sd else FULL,
        subspace.tail_dof,
        subspace.scatter,
        np.linalg.cholesky(mixture.scale).T @ subspace.decoder
        if subspace.has_model_error
        else None,
        band_weight=subspace.band_weight,
    )


def vertex_distances(mixture: Mixture, other: Mixture) -> Array:
    """How far each vertex lies from its partner in the other simplex, in abundance."""
    estimator = Estimator.of(
        mixture.endmembers @ mixture.whitener, math.inf if mixture.prior.brightness_sd else 0
    )
    mixes = estimator.mean(other.endmembers @ mixture.whitener)
    mixes /= np.abs(mixes.sum(axis=1, keepdims=True)).clip(1e-300)
    distances = np.abs(np.eye(len(mixes))[:, None] - mixes).max(axis=2)
    return distances[linear_sum_assignment(distances)]


def zero_margin(subspace: Subspace) -> Array:
    """How far below zero a band may go before clipping, since the subspace leaves bands out."""
    return 2 * subspace.noise_sd + subspace.scatter / math.sqrt(len(subspace.noise_sd))


def _room_to_zero(problem: FitProblem, now: FitState) -> Array | None:
    if not problem.subspace.nonnegative:
        return None
    margin = zero_margin(problem.subspace)
    if (now.mixture.endmembers @ problem.subspace.decoder > 3 * margin).all():
        return now.mixture.endmembers @ problem.subspace.decoder + margin
    # An endmember that is already too low comes back by halves, which no step can fail to allow.
    room = spectra(problem, now) + margin
    return np.where(room < 0, room / 2, room)

"""Volume NMF: minimise |X - HW|^2 / (2 sigma^2) + gamma J(W), with each row of H on the simplex."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xunmix.core.fit.annealing import noise_inflations
from xunmix.core.fit.newton import Curvature
from xunmix.core.mixing.linear import Estimator
from xunmix.core.mixing.volume import VolumePenalty
from xunmix.core.noise.variance import QUIETEST, is_signed, plane_noise_variance
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes, rms
from xunmix.core.numerics.pivoting import face_covariances
from xunmix.model import Model

# Pixels that noise carries over a face pull it outward as (N / 4) log(volume) pulls it inward,
# since u Phi(-u) integrates to 1/4; and J is a squared volume.
BALANCE = 1 / 8
_MOST_STEPS = 300
_SETTLED = 1e-6
_CRAWL_STEPS, _CRAWL_GAIN = 20, 0.5  # a direction that the data leave open gains no faster
_FLATTEST = 0.01  # a ridge, in noise variances, that keeps log J bounded below


@dataclass(frozen=True)
class Objective:
    """Everything is in units of the noise's standard deviation."""

    pixels: Array
    penalty: VolumePenalty
    nonnegative: bool
    n_fixed: int

    def at(self, endmembers: Array) -> "Point":
        estimator = Estimator.of(endmembers, 0)
        abundances = estimator.solve(self.pixels)
        residual = abundances @ endmembers
        residual -= self.pixels
        value = np.vdot(residual, residual) / 2 + self.penalty(endmembers)
        return Point(endmembers, abundances, estimator.cov, -abundances.T @ residual, float(value))


class Point(NamedTuple):
    endmembers: Array
    abundances: Array
    cov: Array
    downhill: Array  # of the squared error
    value: float


class Path(NamedTuple):
    endmembers: Array
    values: list[float]  # the objective at the start and after each step
    converged: bool


@dataclass(frozen=True)
class ClassicFit:
    objective: Objective
    noise_sd: float
    balanced: Array  # the solution at weight 1, which gives every other weight its meaning
    path: Path

    @property
    def endmembers(self) -> Array:
        return self.path.endmembers * self.noise_sd

    def penalty_at(self, weight: float) -> VolumePenalty:
        gamma = weight * BALANCE * len(self.objective.pixels)
        return self.objective.penalty.weighted(gamma, self.balanced)


def fit_classic(
    pixels: Array,
    start: Array,
    model: Model,
    n_fixed: int,
    solver: Callable[[Objective, Array], Path] | None = None,
) -> ClassicFit:
    """Fit by Newton steps, or by another ``solver`` of the same objective from the same start."""
    k = len(start)
    eigenvalues, _ = principal_axes(pixels - pixels.mean(axis=0))
    least = (QUIETEST * rms(pixels)) ** 2
    sd = math.sqrt(max(plane_noise_variance(eigenvalues, len(pixels), k), least))
    signed = is_signed(pixels, sd)
    nonnegative = not signed if model.nonnegative == "auto" else bool(model.nonnegative)
    pixels, start = pixels / sd, start / sd
    penalty = VolumePenalty.named(str(model.volume), k, pixels)
    objective = Objective(pixels, penalty, nonnegative, n_fixed)
    start = feasible(objective, start)
    path = _balance(objective, start)
    fit = ClassicFit(objective, sd, path.endmembers, path)
    weight = 1.0 if model.weight == "auto" else model.weight
    objective = replace(objective, penalty=fit.penalty_at(weight))
    if solver is not None:
        path = solver(objective, start)
    else:
        path = minimise(objective, path.endmembers if weight == 1 else start)
    return replace(fit, objective=objective, path=path)


def _balance(objective: Objective, start: Array) -> Path:
    """Minimise with (N / 8) log J. The result is also the minimum for gamma = N / (8 J)."""
    penalty = objective.penalty
    penalty = replace(penalty, logarithmic=True, ridge=max(penalty.ridge, _FLATTEST))
    gamma = BALANCE * len(objective.pixels)
    for inflation in noise_inflations(start):
        noisier = replace(objective, penalty=penalty.weighted(gamma * inflation**2))
        start = minimise(noisier, start, 1e-2 * inflation**2).endmembers
    return minimise(replace(objective, penalty=penalty.weighted(gamma)), start)


def minimise(objective: Objective, start: Array, tolerance: float = _SETTLED) -> Path:
    """Damped Newton steps on the endmembers, with the abundances solved exactly at each."""
    point, damping = objective.at(start), 1e-2
    values = [point.value]
    for _ in range(_MOST_STEPS):
        gradient = point.downhill - objective.penalty.gradient(point.endmembers)
        covs = face_covariances(point.cov, point.abundances == 0)
        ones = np.ones(len(covs))
        curvature = Curvature.of(point.endmembers, point.abundances, covs, ones, objective.n_fixed)
        while True:
            room = point.endmembers if objective.nonnegative else None
            step = curvature.bounded_step(gradient, damping, room)
            if np.vdot(step, gradient) < max(tolerance, 1e-14 * abs(point.value)):
                return Path(point.endmembers, values, True)
            trial = objective.at(feasible(objective, point.endmembers + step))
            if trial.value < point.value:
                break
            damping = max(damping * 6, curvature.eigenvalues.min(initial=1) / 3)
        point, damping = trial, max(damping / 4, 1e-14)
        values.append(point.value)
        if len(values) > _CRAWL_STEPS and values[-_CRAWL_STEPS] - values[-1] < _CRAWL_GAIN:
            return Path(point.endmembers, values, True)
    return Path(point.endmembers, values, False)


def feasible(objective: Objective, endmembers: Array) -> Array:
    if objective.nonnegative:
        endmembers[objective.n_fixed :] = endmembers[objective.n_fixed :].clip(0)
    return endmembers

"""Volume NMF: minimise |X - HW|^2 / (2 sigma^2) + gamma J(W), with each row of H on the simplex."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from xunmix.core.fit.newton import Curvature
from xunmix.core.mixing.least_squares import LeastSquares
from xunmix.core.mixing.volume import VolumePenalty
from xunmix.core.noise import variance as noise
from xunmix.core.noise.subspace import plane_noise_variance
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.pivoting import face_covariances, solve_nonnegative
from xunmix.model import Model

# Pixels that noise carries over a face pull it outward as (N / 4) log(volume) pulls it inward,
# since u Phi(-u) integrates to 1/4; and J is a squared volume.
BALANCE = 1 / 8
_MOST_STEPS = 300
_SETTLED = 1e-6
_CRAWL_STEPS, _CRAWL_GAIN = 20, 0.5  # a direction that the data leave open gains no faster
_FLATTEST = 0.01  # a ridge, in noise variances, that keeps log J bounded below
_SHARPEST_START = 0.01


@dataclass(frozen=True)
class Objective:
    """Everything is in units of the noise's standard deviation."""

    pixels: Array
    penalty: VolumePenalty
    nonnegative: bool
    n_fixed: int

    def at(self, endmembers: Array) -> "Point":
        matrix, offset, cov = LeastSquares.of(endmembers).given_sum(0)
        fractions = solve_nonnegative(self.pixels @ matrix + offset, cov[None])
        residual = fractions @ endmembers
        residual -= self.pixels
        value = np.vdot(residual, residual) / 2 + self.penalty(endmembers)
        return Point(endmembers, fractions, cov, -fractions.T @ residual, float(value))


class Point(NamedTuple):
    endmembers: Array
    fractions: Array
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
    sizes, _ = noise.principal_axes(pixels - pixels.mean(axis=0))
    least = (noise.QUIETEST * noise.rms(pixels)) ** 2
    sd = math.sqrt(max(plane_noise_variance(sizes, len(pixels), k), least))
    signed = noise.is_signed(pixels, sd)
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
    # Clean data have walls too steep to follow, so come to them as if through more noise.
    blur = _SHARPEST_START / math.sqrt(np.diag(LeastSquares.of(start).given_sum(0)[2]).max())
    while blur > 2:
        blurred = replace(objective, penalty=penalty.weighted(gamma * blur**2))
        start = minimise(blurred, start, 1e-2 * blur**2).endmembers
        blur /= 4
    return minimise(replace(objective, penalty=penalty.weighted(gamma)), start)


def minimise(objective: Objective, start: Array, tolerance: float = _SETTLED) -> Path:
    """Damped Newton steps on the endmembers, with the abundances solved exactly at each."""
    point, damping = objective.at(start), 1e-2
    values = [point.value]
    for _ in range(_MOST_STEPS):
        gradient = point.downhill - objective.penalty.gradient(point.endmembers)
        covs = face_covariances(point.cov, point.fractions == 0)
        ones = np.ones(len(covs))
        curvature = Curvature.of(point.endmembers, point.fractions, covs, ones, objective.n_fixed)
        while True:
            room = point.endmembers if objective.nonnegative else None
            step = curvature.bounded_step(gradient, damping, room)
            if np.vdot(step, gradient) < max(tolerance, 1e-14 * abs(point.value)):
                return Path(point.endmembers, values, True)
            trial = objective.at(feasible(objective, point.endmembers + step))
            if trial.value < point.value:
                break
            damping = max(damping * 6, curvature.sizes.min(initial=1) / 3)
        point, damping = trial, max(damping / 4, 1e-14)
        values.append(point.value)
        if len(values) > _CRAWL_STEPS and values[-_CRAWL_STEPS] - values[-1] < _CRAWL_GAIN:
            return Path(point.endmembers, values, True)
    return Path(point.endmembers, values, False)


def feasible(objective: Objective, endmembers: Array) -> Array:
    if objective.nonnegative:
        endmembers[objective.n_fixed :] = endmembers[objective.n_fixed :].clip(0)
    return endmembers

"""The solver of Arngren, Schmidt and Larsen (2009): alternating projected gradient steps.

The cost is taken at H / sum(H), so it does not change when a pixel's abundances are rescaled. Its
gradient then needs only a projection on H >= 0, and normalising afterwards costs nothing.
"""

from collections.abc import Callable

import numpy as np

from xunmix.core.fit.classic import Objective, Path, feasible
from xunmix.core.numerics.jit import Array

MOST_STEPS = 20_000
_SETTLED, _WINDOW = 1e-3, 100  # fall of the objective over that many steps


def projected_gradient(objective: Objective, start: Array, most_steps: int = MOST_STEPS) -> Path:
    first = objective.at(start)
    # Centring changes no residual, and keeps the digits that expanding the square would lose.
    centre = objective.pixels.mean(axis=0)
    pixels = objective.pixels - centre
    energy = np.vdot(pixels, pixels) / 2
    endmembers, abundances, values = start, first.abundances, [first.value]
    spectra_rate, abundances_rate = 1 / len(pixels), 1 / np.square(start - centre).sum()
    for _ in range(most_steps):
        endmembers, spectra_rate = _step_spectra(
            objective,
            endmembers,
            centre,
            abundances.T @ abundances,
            abundances.T @ pixels,
            spectra_rate,
        )
        centred = endmembers - centre
        abundances, abundances_rate, cost = _step_abundances(
            abundances, centred @ centred.T, pixels @ centred.T, abundances_rate
        )
        values.append(energy + cost + objective.penalty(endmembers))
        if len(values) > _WINDOW and values[-_WINDOW] - values[-1] < _SETTLED:
            return Path(endmembers, values, True)
    return Path(endmembers, values, False)


def _step_spectra(
    objective: Objective, endmembers: Array, centre: Array, gram: Array, cross: Array, rate: float
) -> tuple[Array, float]:
    def cost(trial: Array) -> float:
        centred = trial - centre
        return float(np.vdot(centred, gram @ centred / 2 - cross)) + objective.penalty(trial)

    slope = gram @ (endmembers - centre) - cross + objective.penalty.gradient(endmembers)
    slope[: objective.n_fixed] = 0
    return _descend(cost, lambda trial: feasible(objective, trial), endmembers, slope, rate)[:2]


def _step_abundances(
    abundances: Array, gram: Array, cross: Array, rate: float
) -> tuple[Array, float, float]:
    def cost(trial: Array) -> float:
        return float(np.vdot(trial, trial @ gram / 2 - cross))

    def normalised(trial: Array) -> Array:
        trial = trial.clip(0)
        return trial / trial.sum(axis=1, keepdims=True)

    slope = abundances @ gram - cross
    slope -= np.einsum("nk,nk->n", slope, abundances)[:, None]
    return _descend(cost, normalised, abundances, slope, rate)


def _descend(
    cost: Callable[[Array], float],
    project: Callable[[Array], Array],
    point: Array,
    slope: Array,
    rate: float,
) -> tuple[Array, float, float]:
    """One step, at a rate that is halved until the cost falls and grows a little when it does."""
    before = cost(point)
    for halvings in range(30):
        trial = project(point - rate / 2**halvings * slope)
        after = cost(trial)
        if after < before:
            return trial, 1.2 * rate / 2**halvings, after
    return point, rate, before

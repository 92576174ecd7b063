"""Moves of the endmembers given the abundances."""

import math

import numpy as np

from xunmix.core.jit import Array, kernel
from xunmix.core.normal import draw_between
from xunmix.core.sampler.target import State, Target


def redraw_endmembers(target: Target, state: State, held: Array, cross: Array, tilt: Array) -> None:
    """A Gibbs scan of truncated normals, with a Metropolis correction for the volume penalty.

    ``held`` and ``cross`` are the weighted sums of a a' and a z'. The scan's own normals include
    the penalty to first order, as ``tilt``, so the correction nearly always accepts.
    """
    rng, old, free = state.rng, state.endmembers, slice(target.n_fixed, None)
    precision = held + _shape_precision(target, old, rng) + np.eye(len(old)) / target.width**2
    root = np.linalg.inv(np.linalg.cholesky(precision[free, free]))
    # Each column of whitened is standard normal, were it not for the bounds.
    whitened = root @ (precision @ old - cross + tilt)[free]
    new, bounds = old.copy(), target.bounds
    room = (bounds.decode(old) + bounds.offset)[free]
    _scan(new[free], whitened, root, room, bounds.basis, bounds.first_band, rng)
    surplus = target.volume(new) - target.volume(old) - np.vdot(tilt, new - old)
    if rng.standard_exponential() >= surplus:
        state.endmembers = new


def _shape_precision(target: Target, endmembers: Array, rng: np.random.Generator) -> Array:
    """The shape prior is a mixture of normals over a Wishart precision. Draw that."""
    left, size = target.shape.left, endmembers.shape[1]
    rows = left @ endmembers
    lower = np.linalg.cholesky(rows @ rows.T + target.shape.ridge * np.eye(len(rows)))
    mixed = rng.standard_normal((size, len(rows))) @ np.linalg.solve(lower, left)
    return mixed.T @ mixed


@kernel
def _scan(
    endmembers: Array,
    whitened: Array,
    root: Array,
    room: Array,
    basis: Array,
    first_band: Array,
    rng: np.random.Generator,
) -> None:
    """Forwards or backwards at random, which makes the scan reversible."""
    k, size = endmembers.shape
    backwards = rng.random() < 0.5
    for count in range(k * size):
        d, i = divmod(k * size - 1 - count if backwards else count, k)
        lower, upper, first = -math.inf, math.inf, first_band[d]
        for j in range(i + 1):
            for m in range(basis.shape[1]):
                rate, space = root[i, j] * basis[d, m], max(room[j, first + m], 0.0)
                if space < 50 * abs(rate):
                    lower = max(lower, -space / rate) if rate > 0 else lower
                    upper = min(upper, -space / rate) if rate < 0 else upper
        lower, upper = max(lower, -50.0), min(upper, 50.0)
        now = whitened[i, d]
        step = draw_between(rng, now + lower, now + upper) - now
        for j in range(i + 1):
            endmembers[j, d] += step * root[i, j]
            for m in range(basis.shape[1]):
                room[j, first + m] += step * root[i, j] * basis[d, m]


def rescale_endmembers(target: Target, state: State) -> Array:
    """Lengthen endmembers and shrink their amounts to match, which only the priors can tell.

    Independent proposals for c, where a_k' = c_k a_k, come from the brightness prior's normal.
    """
    amounts, old, free = state.amounts, state.endmembers, slice(target.n_fixed, None)
    k, size = old.shape
    powers = (np.count_nonzero(amounts, axis=1) - size - 1)[free]
    moments = amounts @ amounts.T * target.sum_precision
    pull = (amounts.sum(axis=1) * target.sum_precision - moments.sum(axis=1))[free]
    moments = moments[free, free]

    def proposal(c: Array) -> tuple[Array, Array]:
        """One Newton step from c. It depends on the state that c leads to, not on the present one."""
        precision = moments + np.diag((np.maximum(powers, 0) + 1) / c**2)
        slope = pull - moments @ (c - 1) + (powers + size) / c
        return c + np.linalg.solve(precision, slope), np.linalg.cholesky(precision)

    def log_density(c: Array, mean: Array, lower: Array) -> float:
        return np.log(np.diag(lower)).sum() - np.square((c - mean) @ lower).sum() / 2

    ones = np.ones(k - target.n_fixed)
    mean, lower = proposal(ones)
    c = mean + np.linalg.solve(lower.T, state.rng.standard_normal(len(ones)))
    factors = np.concatenate([np.ones(target.n_fixed), c])
    new = old / factors[:, None]
    if (c <= 0).any() or (target.bounds.decode(new) + target.bounds.offset)[free].min(
        initial=0
    ) < 0:
        return np.ones(k)
    gain = pull @ (c - 1) - (c - 1) @ moments @ (c - 1) / 2 + powers @ np.log(c)
    gain += _log_prior(target, new) - _log_prior(target, old)
    gain += log_density(ones, *proposal(c)) - log_density(c, mean, lower)
    if not state.rng.standard_exponential() > -gain:
        return np.ones(k)
    state.endmembers = new
    amounts *= factors[:, None]
    return factors


def _log_prior(target: Target, endmembers: Array) -> float:
    wide = np.vdot(endmembers, endmembers) / (2 * target.width**2)
    return float(-wide - target.shape(endmembers) - target.volume(endmembers))

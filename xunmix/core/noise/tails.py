"""Student's t for residuals with heavy tails: its degrees of freedom and its scale matrix."""

import math

import numpy as np
from scipy.special import gammaln

from xunmix.core.numerics.jit import Array

_EVIDENCE = 8.0  # nats that heavy tails must gain


def fit_tail_dof(residuals: Array, most: float = math.inf) -> float:
    """Degrees of freedom, up to ``most``, of the t that best fits (pixel, direction) residuals."""
    n_pixels, size = residuals.shape
    if not size or n_pixels < 30 or not residuals.any():
        return most
    best = most
    best_score = _t_log_likelihood(residuals, min(most, 1e6)) + _EVIDENCE * math.isinf(most)
    for tail_dof in (each for each in (32, 16, 11, 8, 5.7, 4, 2.8, 2, 1.4) if each < most):
        score = _t_log_likelihood(residuals, tail_dof)
        if score > best_score:
            best, best_score = tail_dof, score
    return best


def t_scale(residuals: Array, tail_dof: float) -> tuple[Array, Array]:
    """The scale matrix of a centred t, and each pixel's squared distance under it."""
    weights, size = np.ones(len(residuals)), residuals.shape[1]
    for _ in range(1 if tail_dof > 1e3 else 10):
        scale = (residuals.T * weights) @ residuals / weights.sum()
        scale += 1e-9 * np.trace(scale) * np.eye(size)
        distance = np.einsum("nd,nd->n", residuals @ np.linalg.inv(scale), residuals)
        weights = (1 + size / tail_dof) / (1 + distance / tail_dof)
    return scale, distance


def _t_log_likelihood(residuals: Array, tail_dof: float) -> float:
    scale, distance = t_scale(residuals, tail_dof)
    size = len(scale)
    constant = (
        gammaln((tail_dof + size) / 2) - gammaln(tail_dof / 2) - size / 2 * math.log(tail_dof)
    )
    each = constant - np.linalg.slogdet(scale)[1] / 2
    return float((each - (tail_dof + size) / 2 * np.log1p(distance / tail_dof)).sum())

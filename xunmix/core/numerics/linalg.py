"""Linear algebra on k x k matrices, as loops: LAPACK's call costs more than the work."""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, inner

# Callers pass np.int64(0), since numba would compile a second copy for a literal 0.
Index = int | np.int64


@inner
def multiply(left: Array, right: Array, out: Array) -> None:
    """``left @ right`` into ``out``."""
    for i in range(len(left)):
        for j in range(right.shape[1]):
            out[i, j] = 0.0
        for p in range(len(right)):
            for j in range(right.shape[1]):
                out[i, j] += left[i, p] * right[p, j]


@inner
def products(left: Array, right: Array, out: Array) -> None:
    """``left @ right.T`` into ``out``."""
    for i in range(len(left)):
        for j in range(len(right)):
            value = 0.0
            for m in range(left.shape[1]):
                value += left[i, m] * right[j, m]
            out[i, j] = value


@inner
def factorise(matrix: Array, first: Index, stop: int, ridge: float) -> float:
    """Put the Cholesky factor of a diagonal block plus a ridge in its place. Gives the log det."""
    log_det = 0.0
    for i in range(first, stop):
        for j in range(first, i + 1):
            value = matrix[i, j] + ridge * (i == j)
            for p in range(first, j):
                value -= matrix[i, p] * matrix[j, p]
            matrix[i, j] = math.sqrt(max(value, 1e-300)) if i == j else value / matrix[j, j]
        log_det += 2 * math.log(matrix[i, i])
    return log_det


@inner
def solve_lower(lower: Array, first: Index, stop: int, rows: Array) -> None:
    """Multiply those rows in place by the inverse of that block."""
    for i in range(first, stop):
        for m in range(rows.shape[1]):
            for p in range(first, i):
                rows[i, m] -= lower[i, p] * rows[p, m]
            rows[i, m] /= lower[i, i]

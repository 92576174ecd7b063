"""Linear algebra: a few NumPy helpers, and compiled loops that stand in for BLAS and LAPACK.

Map kernels use the loops because BLAS's threads would compete with dask's. The sampler uses them
because, on k x k matrices, a call to LAPACK costs more than the work.
"""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, helper, inner, kernel

# Callers pass np.int64(0), since numba would compile a second copy for a literal 0.
Index = int | np.int64


def rms(values: Array) -> float:
    return float(np.linalg.norm(values) / math.sqrt(values.size))


def principal_axes(values: Array) -> tuple[Array, Array]:
    """The eigenvalues (m,) and eigenvectors (rows) of the second moments of (n, m) values.

    The largest comes first, and each axis has its largest entry positive. With n < m only n axes
    are given, since the other eigenvalues are zero.
    """
    n, m = values.shape
    span = np.linalg.qr(values.T)[0] if n < m else None
    rows = values if span is None else values @ span
    eigenvalues, axes = np.linalg.eigh(rows.T @ rows / n)
    axes = axes[:, ::-1].T if span is None else (span @ axes[:, ::-1]).T
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return np.pad(np.maximum(eigenvalues[::-1], 0), (0, m - len(axes))), axes * signs[:, None]


def principal_variances(values: Array) -> Array:
    """The eigenvalues of ``principal_axes``, which cost less without the axes."""
    n, m = values.shape
    eigenvalues = np.linalg.eigvalsh((values @ values.T if n < m else values.T @ values) / n)
    return np.pad(np.maximum(eigenvalues[::-1], 0), (0, m - len(eigenvalues)))


def squared_lengths(rows: Array) -> Array:
    """The squared length of each row of an (n, m) array."""
    return np.einsum("nd,nd->n", rows, rows)


def off_span(rows: Array, span: Array) -> Array:
    """What is left of (n, m) rows once the orthonormal rows of ``span`` are projected out."""
    return rows - rows @ span.T @ span


@kernel
def affine(rows: Array, matrix: Array, offset: Array) -> Array:
    """``rows @ matrix + offset`` without BLAS, whose threads would fight dask's."""
    result = np.empty((len(rows), len(offset)))
    columns = matrix.T.copy()
    for n in range(len(rows)):
        for j in range(len(offset)):
            total = offset[j]
            for i in range(rows.shape[1]):
                total += rows[n, i] * columns[j, i]
            result[n, j] = total
    return result


@kernel
def products(rows: Array, others: Array) -> Array:
    """``rows @ others.T`` without BLAS, four at a time so that each row is loaded less often."""
    last = len(others) - 1
    result = np.empty((len(rows), len(others)))
    for n in range(len(rows)):
        for i in range(0, len(others), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = 0.0
            for band in range(rows.shape[1]):
                value = rows[n, band]
                a += value * others[i, band]
                b += value * others[j, band]
                c += value * others[k, band]
                d += value * others[m, band]
            result[n, i], result[n, j], result[n, k], result[n, m] = a, b, c, d
    return result


@kernel
def sparse_product(weights: Array, rows: Array) -> Array:
    """``weights @ rows`` without BLAS, skipping the zeros."""
    mixed = np.zeros((len(weights), rows.shape[1]))
    for n in range(len(weights)):
        for j in range(len(rows)):
            weight = weights[n, j]
            if weight != 0:
                for m in range(rows.shape[1]):
                    mixed[n, m] += weight * rows[j, m]
    return mixed


@inner
def multiply_into(left: Array, right: Array, out: Array) -> None:
    """``left @ right`` into ``out``."""
    for i in range(len(left)):
        for j in range(right.shape[1]):
            out[i, j] = 0.0
        for p in range(len(right)):
            for j in range(right.shape[1]):
                out[i, j] += left[i, p] * right[p, j]


@inner
def products_into(left: Array, right: Array, out: Array) -> None:
    """``left @ right.T`` into ``out``."""
    for i in range(len(left)):
        for j in range(len(right)):
            value = 0.0
            for m in range(left.shape[1]):
                value += left[i, m] * right[j, m]
            out[i, j] = value


@helper
def cholesky_rows(
    matrix: Array, members: Array | None, first: int, stop: int, factor: Array
) -> None:
    """Fill rows ``first`` to ``stop`` of the Cholesky factor of ``matrix[members][:, members]``.

    The earlier rows must be in place. The diagonal holds reciprocals, so that solving needs no
    division. Without ``members`` the whole matrix is meant, and ``factor`` may be that matrix.
    """
    for i in range(first, stop):
        row = i if members is None else members[i]
        own = rest = matrix[row, row]
        for j in range(i):
            value = matrix[row, j if members is None else members[j]]
            for p in range(j):
                value -= factor[i, p] * factor[j, p]
            factor[i, j] = value = value * factor[j, j]
            rest -= value * value
        factor[i, i] = 1 / math.sqrt(max(rest, 1e-15 * own, 1e-300))


@inner
def factorise(matrix: Array, first: Index, stop: int, ridge: float) -> float:
    """Replace a diagonal block, plus a ridge, by its ``cholesky_rows``. Gives the log det."""
    block, log_det = matrix[first:stop, first:stop], 0.0
    for i in range(len(block)):
        block[i, i] += ridge
    cholesky_rows(block, None, 0, len(block), block)
    for i in range(len(block)):
        log_det -= 2 * math.log(block[i, i])
    return log_det


@inner
def solve_lower(factor: Array, first: Index, stop: int, rows: Array) -> None:
    """Multiply ``rows[first:stop]`` in place by the inverse of the block from ``factorise``."""
    for i in range(first, stop):
        for m in range(rows.shape[1]):
            for p in range(first, i):
                rows[i, m] -= factor[i, p] * rows[p, m]
            rows[i, m] *= factor[i, i]


def spread_rows(rows: Array, most: int) -> Array:
    """At most so many of the rows, evenly spaced."""
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]


def leading_rows(matrix: Array, count: int) -> tuple[Array, Array]:
    """All singular values, and the first right singular vectors as rows, by the smaller Gram."""
    is_wide = len(matrix) < matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    first = vectors[:, ::-1][:, :count]
    axes = np.linalg.qr(matrix.T @ first)[0] if is_wide else first
    return np.sqrt(np.maximum(squares[::-1], 0)), axes.T

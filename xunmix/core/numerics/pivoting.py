"""Non-negative least squares for a few endmembers, of which a pixel holds most.

The task is posed as the non-negative point nearest to a Gaussian's mean, in its own metric. A sum
to one, or a prior on the sum, is already in that mean and covariance. With Z the abundances held at
zero, a = mean - cov[:, Z] cov[Z, Z]^-1 mean[Z], and block principal pivoting (Judice and Pires,
1994) finds Z.
"""

import numpy as np

from xunmix.core.numerics.jit import Array, helper, kernel
from xunmix.core.numerics.linalg import cholesky_rows

_ROUNDING = 1e-12


@helper
def factor_zeros(cov: Array, is_zero: Array, zeros: Array, factor: Array) -> int:
    """Write the indices where ``is_zero`` to ``zeros``, and return how many there are.

    ``factor`` gets the ``cholesky_rows`` of their covariance. ``zeros`` needs one spare entry.
    """
    count = 0
    for k in range(len(is_zero)):
        zeros[count] = k
        count += is_zero[k]
    cholesky_rows(cov, zeros, 0, count, factor)
    return count


@helper
def pin_zeros(
    values: Array, cov: Array, zeros: Array, count: int, factor: Array, pull: Array
) -> None:
    """Condition the (k,) ``values`` in place on being zero at the first ``count`` of ``zeros``.

    ``pull`` gets the Lagrange multipliers. A negative one means that its abundance should be freed.
    """
    for i in range(count):
        value = -values[zeros[i]]
        for p in range(i):
            value -= factor[i, p] * pull[p]
        pull[i] = value * factor[i, i]
    for i in range(count - 1, -1, -1):
        value = pull[i]
        for p in range(i + 1, count):
            value -= factor[p, i] * pull[p]
        pull[i] = value * factor[i, i]
    for i in range(count):
        for k in range(len(values)):
            values[k] += pull[i] * cov[zeros[i], k]
    for i in range(count):
        values[zeros[i]] = 0.0


@kernel
def solve_nonnegative(means: Array, covs: Array) -> Array:
    """The (pixel, k) solutions for (pixel, k) means. ``covs`` is (1, k, k) or (pixel, k, k)."""
    n_pixels, size = means.shape
    solved = np.empty((n_pixels, size))
    is_zero, zeros = np.empty(size, np.bool_), np.empty(size + 1, np.int64)
    wrong = np.empty(size, np.bool_)
    factor, pull, point = np.empty((size, size)), np.empty(size), np.empty(size)
    cov = covs[0].copy()
    for n in range(n_pixels):
        n_wrong = 0
        for k in range(size):
            point[k] = means[n, k]
            is_zero[k] = point[k] < 0
            n_wrong += is_zero[k]
        if len(covs) > 1:
            for i in range(size):
                for j in range(size):
                    cov[i, j] = covs[n, i, j]
        fewest, patience, steps = size + 1, 3, 0
        while n_wrong and steps < 100 * size:
            steps += 1
            count = factor_zeros(cov, is_zero, zeros, factor)
            for k in range(size):
                point[k] = means[n, k]
            pin_zeros(point, cov, zeros, count, factor, pull)
            for k in range(size):
                wrong[k] = point[k] < -_ROUNDING
            for i in range(count):
                wrong[zeros[i]] = pull[i] * cov[zeros[i], zeros[i]] < -_ROUNDING
            n_wrong = last = 0
            for k in range(size):
                n_wrong += wrong[k]
                last = k if wrong[k] else last
            patience = 3 if n_wrong < fewest else patience - 1
            fewest = min(fewest, n_wrong)
            if patience >= 0:
                for k in range(size):
                    is_zero[k] ^= wrong[k]
            else:  # Swapping one at a time is slower, but cannot cycle.
                is_zero[last] ^= wrong[last]
        for k in range(size):
            solved[n, k] = 0.0 if point[k] < 0 else point[k]
    return solved


@kernel
def face_covariances(cov: Array, is_zero: Array) -> Array:
    """(pixel, k, k): the (k, k) ``cov``, given that the (pixel, k) ``is_zero`` are held at zero."""
    n_faces, size = is_zero.shape
    result = np.empty((n_faces, size, size))
    zeros, factor, pull = np.empty(size + 1, np.int64), np.empty((size, size)), np.empty(size)
    for n in range(n_faces):
        count = factor_zeros(cov, is_zero[n], zeros, factor)
        for k in range(size):
            for j in range(size):
                result[n, k, j] = 0.0 if is_zero[n, k] else cov[k, j]
            if count and not is_zero[n, k]:
                pin_zeros(result[n, k], cov, zeros, count, factor, pull)
    return result

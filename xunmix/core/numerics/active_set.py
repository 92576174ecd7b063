"""Non-negative least squares for many spectra, of which a pixel holds few.

``pivoting`` factors the set of zeros, which is small when most endmembers are present. Here the set
of spectra in use, the members, is factored instead. It grows by one at a time (Lawson and Hanson,
1974), so the spectra need not be independent, and each step adds one row to the factor.

Throughout, a pixel's solution a >= 0 minimises ``a @ gram @ a - 2 a @ pulls``. ``gram`` holds the
(spectrum, spectrum) inner products, and ``pulls`` the (pixel, spectrum) ones.
"""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, helper, kernel
from xunmix.core.numerics.linalg import cholesky_rows

BARRED = -1e100  # a pull that keeps a spectrum out of a pixel
_ROUNDING = 1e-13


@kernel
def solve_few(pulls: Array, gram: Array) -> Array:
    """The (pixel, spectrum) solutions."""
    size = len(gram)
    solved = np.zeros((len(pulls), size))
    members, factor = np.empty(size, np.int64), np.empty((size, size))
    solution, halfway, target = np.empty(size), np.empty(size), np.empty(size)  # by member
    pull, fall, least, per_length = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        per_length[j] = 1 / math.sqrt(max(gram[j, j], 1e-300))
    for n in range(len(pulls)):
        for j in range(size):
            pull[j] = fall[j] = pulls[n, j]
            least[j] = _ROUNDING * abs(pull[j])
        count = 0
        for _ in range(8 * size):
            new = _steepest(fall, least, per_length)
            if new < 0:
                break
            members[count], solution[count] = new, 0.0
            changed, count = count, count + 1
            while changed >= 0:
                cholesky_rows(gram, members, changed, count, factor)
                _solve_from(changed, count, pull, members, factor, halfway, target)
                changed = _advance(solution, target, count)
                if changed >= 0:
                    if members[changed] == new:  # It left at once, which is rounding: do not retry.
                        least[new] = np.inf
                    count -= 1
                    for i in range(changed, count):
                        members[i], solution[i] = members[i + 1], solution[i + 1]
            _falls(pull, gram, members, solution, count, fall)
        for i in range(count):
            solved[n, members[i]] = solution[i]
    return solved


@helper
def _steepest(fall: Array, least: Array, per_length: Array) -> int:
    """The spectrum along which the misfit falls fastest, or -1 if no fall exceeds ``least``."""
    best, steepest = -1, 0.0
    for j in range(len(fall)):
        slope = (fall[j] - least[j]) * per_length[j]
        if slope > steepest:
            best, steepest = j, slope
    return best


@helper
def _solve_from(
    first: int, count: int, pull: Array, members: Array, factor: Array, halfway: Array, out: Array
) -> None:
    """Write the members' unconstrained solution to ``out``.

    ``halfway`` holds the forward substitution, of which the entries before ``first`` are reused.
    """
    for i in range(first, count):
        value = pull[members[i]]
        for p in range(i):
            value -= factor[i, p] * halfway[p]
        halfway[i] = value * factor[i, i]
    for i in range(count):
        out[i] = halfway[i]
    for i in range(count - 1, -1, -1):
        out[i] = value = out[i] * factor[i, i]
        for p in range(i):
            out[p] -= factor[i, p] * value


@helper
def _advance(solution: Array, target: Array, count: int) -> int:
    """Move toward ``target`` until a member reaches zero. Returns its place, or -1 if none does."""
    step, leaving = 1.0, -1
    for i in range(count):
        if target[i] <= 0 and solution[i] <= step * (solution[i] - target[i]):
            step, leaving = solution[i] / (solution[i] - target[i] + 1e-300), i
    for i in range(count):
        solution[i] = max(solution[i] + step * (target[i] - solution[i]), 0.0)
    return leaving


@helper
def _falls(
    pull: Array, gram: Array, members: Array, solution: Array, count: int, fall: Array
) -> None:
    """Write the negative gradient, ``pull - gram @ a``, to ``fall``. It is zero for the members."""
    for j in range(len(pull)):
        fall[j] = pull[j]
    for i in range(count):
        member, value = members[i], solution[i]
        for j in range(len(pull)):
            fall[j] -= value * gram[member, j]
    for i in range(count):
        fall[members[i]] = 0.0


@helper
def _factor_members(gram: Array, solution: Array, members: Array, factor: Array) -> int:
    """List the spectra that one pixel's solution uses, factor them, and return their count."""
    count = 0
    for j in range(len(gram)):
        if solution[j] > 0:
            members[count] = j
            count += 1
    cholesky_rows(gram, members, 0, count, factor)
    return count


@kernel
def exit_losses(solution: Array, gram: Array) -> Array:
    """(pixel, spectrum): the misfit's growth without each member; infinity for other spectra."""
    size = len(gram)
    losses = np.empty((len(solution), size))
    members = np.empty(size, np.int64)
    factor, column = np.empty((size, size)), np.empty(size)
    for n in range(len(solution)):
        count = _factor_members(gram, solution[n], members, factor)
        for j in range(size):
            losses[n, j] = np.inf
        for first in range(count):
            variance = 0.0
            for i in range(first, count):
                value = 1.0 if i == first else 0.0
                for p in range(first, i):
                    value -= factor[i, p] * column[p]
                column[i] = value * factor[i, i]
                variance += column[i] ** 2
            losses[n, members[first]] = solution[n, members[first]] ** 2 / variance
    return losses


@kernel
def entry_gains(solution: Array, pulls: Array, gram: Array, deepest: int) -> Array:
    """(pixel, spectrum): the most that adding each spectrum could lower the misfit.

    ``deepest`` is an upper bound on the number of members in any pixel.
    """
    size = len(gram)
    gains = np.empty((len(solution), size))
    members = np.empty(size, np.int64)
    factor, rows = np.empty((deepest, deepest)), np.empty((deepest, size))
    fall, own = np.empty(size), np.empty(size)
    for n in range(len(solution)):
        count = _factor_members(gram, solution[n], members, factor)
        for j in range(size):
            fall[j], own[j] = pulls[n, j], gram[j, j]
        for i in range(count):
            member = members[i]
            value, inverse = solution[n, member], factor[i, i]
            for j in range(size):
                rows[i, j] = gram[member, j] * inverse
                fall[j] -= value * gram[member, j]
            for p in range(i):
                share = factor[i, p] * inverse
                for j in range(size):
                    rows[i, j] -= share * rows[p, j]
            for j in range(size):
                own[j] -= rows[i, j] ** 2
        for j in range(size):
            useful = fall[j] > 0 and own[j] > _ROUNDING * gram[j, j]
            gains[n, j] = fall[j] ** 2 / own[j] if useful else 0.0
    return gains


def solve_sparse(pulls: Array, gram: Array, price: Array | float) -> Array:
    """As ``solve_few``, less the spectra that do not lower the misfit by their ``price``.

    The weakest goes first, and a pixel keeps at least one. ``price`` broadcasts against ``pulls``.
    """
    solution = solve_few(pulls, gram)
    price = np.broadcast_to(price, pulls.shape)
    rows = np.arange(len(pulls))
    while len(rows) and len(gram) > 1:
        margins = exit_losses(solution[rows], gram) - price[rows]
        crowded = (margins.min(axis=1) < 0) & (np.count_nonzero(solution[rows], axis=1) > 1)
        rows, weakest = rows[crowded], margins[crowded].argmin(axis=1)
        solution[rows, weakest] = 0
        solution[rows] = solve_few(np.where(solution[rows] > 0, pulls[rows], BARRED), gram)
    return solution

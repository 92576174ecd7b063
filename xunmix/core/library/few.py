"""The solver for many spectra of which each pixel holds few.

``solver`` factors the set of zeros, which is small when most endmembers are present. Here its two
steps are applied to the dual problem, so that they factor the set of spectra in use instead. That
set grows by one at a time (Lawson and Hanson, 1974), so the spectra need not be independent.

Throughout, a pixel's amounts a >= 0 minimise ``a @ gram @ a - 2 a @ pulls``.
"""

import math

import numpy as np

from xunmix.core.jit import Array, helper, kernel
from xunmix.core.solver import factor_zeros, pin_zeros

BARRED = -1e100  # a pull that keeps a spectrum out of a pixel
_ROUNDING = 1e-13


@kernel
def solve_few(pulls: Array, gram: Array) -> Array:
    """The best amounts for each row of ``pulls``."""
    size = len(gram)
    solved = np.zeros((len(pulls), size))
    in_use, members = np.empty(size, np.bool_), np.empty(size + 1, np.int64)
    factor, target, slope = np.empty((size, size)), np.empty(size), np.empty(size)
    amounts, least = np.empty(size), np.empty(size)
    per_length = np.empty(size)
    for j in range(size):
        per_length[j] = 1 / math.sqrt(max(gram[j, j], 1e-300))
    for n in range(len(pulls)):
        for j in range(size):
            in_use[j], amounts[j], slope[j] = False, 0.0, -pulls[n, j]
            least[j] = _ROUNDING * abs(pulls[n, j])
        for _ in range(8 * size):
            new, steepest = -1, 0.0
            for j in range(size):
                fall = (-slope[j] - least[j]) * per_length[j]
                if fall > steepest:
                    new, steepest = j, fall
            if new < 0:
                break
            in_use[new] = True
            while True:
                count = factor_zeros(gram, in_use, members, factor)
                for j in range(size):
                    slope[j] = -pulls[n, j]
                pin_zeros(slope, gram, members, count, factor, target)
                leaving = _advance(amounts, target, members, count)
                if leaving < 0:
                    break
                in_use[leaving] = False
                if leaving == new:  # only rounding turns a spectrum away as soon as it enters
                    least[new] = np.inf
        for j in range(size):
            solved[n, j] = amounts[j]
    return solved


@helper
def _advance(amounts: Array, target: Array, members: Array, count: int) -> int:
    """Move toward the target until an amount reaches zero, and name it; -1 on arrival."""
    step, leaving = 1.0, -1
    for i in range(count):
        now = amounts[members[i]]
        if target[i] <= 0 and now <= step * (now - target[i]):
            step, leaving = now / (now - target[i] + 1e-300), members[i]
    for i in range(count):
        moved = amounts[members[i]] + step * (target[i] - amounts[members[i]])
        amounts[members[i]] = 0.0 if members[i] == leaving else max(moved, 0.0)
    return leaving


@helper
def _factor_members(gram: Array, amounts: Array, in_use: Array, members: Array, out: Array) -> int:
    for j in range(len(gram)):
        in_use[j] = amounts[j] > 0
    return factor_zeros(gram, in_use, members, out)


@kernel
def exit_losses(amounts: Array, gram: Array) -> Array:
    """How much the misfit would grow without each spectrum in use; infinity for the others."""
    size = len(gram)
    losses = np.empty((len(amounts), size))
    in_use, members = np.empty(size, np.bool_), np.empty(size + 1, np.int64)
    factor, column = np.empty((size, size)), np.empty(size)
    for n in range(len(amounts)):
        count = _factor_members(gram, amounts[n], in_use, members, factor)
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
            losses[n, members[first]] = amounts[n, members[first]] ** 2 / variance
    return losses


@kernel
def entry_gains(amounts: Array, pulls: Array, gram: Array, deepest: int) -> Array:
    """The most that each spectrum could lower the misfit. At most ``deepest`` are in use."""
    size = len(gram)
    gains = np.empty((len(amounts), size))
    in_use, members = np.empty(size, np.bool_), np.empty(size + 1, np.int64)
    factor, rows = np.empty((deepest, deepest)), np.empty((deepest, size))
    fall, own = np.empty(size), np.empty(size)
    for n in range(len(amounts)):
        count = _factor_members(gram, amounts[n], in_use, members, factor)
        for j in range(size):
            fall[j], own[j] = pulls[n, j], gram[j, j]
        for i in range(count):
            member = members[i]
            amount, inverse = amounts[n, member], factor[i, i]
            for j in range(size):
                rows[i, j] = gram[member, j] * inverse
                fall[j] -= amount * gram[member, j]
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


@kernel
def mix(amounts: Array, rows: Array) -> Array:
    """``amounts @ rows`` without BLAS, skipping the zeros."""
    mixed = np.zeros((len(amounts), rows.shape[1]))
    for n in range(len(amounts)):
        for j in range(len(rows)):
            amount = amounts[n, j]
            if amount != 0:
                for m in range(rows.shape[1]):
                    mixed[n, m] += amount * rows[j, m]
    return mixed


def solve_sparse(pulls: Array, gram: Array, price: Array | float) -> Array:
    """As ``solve_few``, less the spectra that do not lower the misfit by their ``price``.

    The weakest goes first, and a pixel keeps at least one. ``price`` broadcasts against ``pulls``.
    """
    amounts = solve_few(pulls, gram)
    price = np.broadcast_to(price, pulls.shape)
    rows = np.arange(len(pulls))
    while len(rows) and len(gram) > 1:
        margins = exit_losses(amounts[rows], gram) - price[rows]
        crowded = (margins.min(axis=1) < 0) & (np.count_nonzero(amounts[rows], axis=1) > 1)
        rows, weakest = rows[crowded], margins[crowded].argmin(axis=1)
        amounts[rows, weakest] = 0
        amounts[rows] = solve_few(np.where(amounts[rows] > 0, pulls[rows], BARRED), gram)
    return amounts

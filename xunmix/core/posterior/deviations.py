"""Errors of the endmembers as (deviation, endmember, band) arrays, one row for each source.

A draw of the error is a standard normal mix of the rows, so their squares sum to its variance.
"""

from collections.abc import Sequence

import numpy as np

from xunmix.core.fit.identifiability import DIFFERENT
from xunmix.core.mixing.linear import Estimator
from xunmix.core.numerics.jit import Array

BLOCKS = 32
_PATTERNS = 8  # of each material's variation; weaker ones add little


def normal_mixes(deviations: Array, size: tuple[int, ...], rng: np.random.Generator) -> Array:
    """(chain, draw, endmember, band) errors whose mean is exactly zero."""
    mixes = rng.standard_normal((*size, len(deviations)))
    return np.tensordot(mixes - mixes.mean(axis=(0, 1)), deviations, 1)


def of_rivals(rivals: Sequence[Array], endmembers: Array) -> Array:
    """The error of the (endmember, band) fit, if it and its rivals are as likely."""
    rows = [
        each for rival in rivals for each in (rival - endmembers, relabelling(endmembers, rival))
    ]
    return np.reshape(rows, (-1, *endmembers.shape)) / np.sqrt(len(rivals) + 1)


def relabelling(endmembers: Array, rival: Array) -> Array:
    """The deviation that changes abundances as a distant rival does.

    Maps take an endmember's error to first order. That misses what happens if the rival gives its
    place to another material: its pixels then pass to the rival's other endmembers.
    """
    mixes = Estimator.of(rival, np.inf).solve(endmembers)
    mixes /= mixes.sum(axis=1, keepdims=True).clip(1e-300)
    is_lost = np.diag(mixes) < 1 - DIFFERENT
    return is_lost[:, None] * (endmembers - mixes @ endmembers)


def each_alone(own: list[Array]) -> Array:
    """From each endmember's own (deviation, band) rows, which leave the others as they are."""
    places = np.eye(len(own))[:, :, None]
    return np.concatenate([at * rows[:, None] for at, rows in zip(places, own, strict=True)])


def leading_patterns(departures: Array, weights: Array) -> Array:
    """The few (pattern, band) rows that hold most of the weighted (row, band) mean squares."""
    held = weights > 1e-4 * weights.max()
    rows = departures[held] * np.sqrt(weights[held, None] / weights.sum())
    _, sizes, axes = np.linalg.svd(rows, full_matrices=False)
    return sizes[:_PATTERNS, None] * axes[:_PATTERNS]


def block_labels(places: Array, count: int = BLOCKS) -> Array:
    """Compact blocks of equally many pixels, by halving the longest side again and again."""
    blocks = [np.arange(len(places))]
    while len(blocks) < min(count, len(places) // 2):
        rows = blocks.pop(0)
        side = np.ptp(places[rows], axis=0).argmax()
        blocks += np.array_split(rows[np.argsort(places[rows, side], kind="stable")], 2)
    labels = np.empty(len(places), int)
    for label, rows in enumerate(blocks):
        labels[rows] = label
    return labels

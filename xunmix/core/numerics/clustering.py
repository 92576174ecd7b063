"""k-means, with two ways to seed it. Points are (point, dimension), and labels count from zero."""

import numpy as np
from scipy import sparse

from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import squared_lengths

_ROUNDS = 3  # groups only need to be compact, so k-means is not run to convergence


def k_means(points: Array, labels: Array) -> Array:
    """Improve the seeded labels by a few of Lloyd's rounds. Empty groups are dropped."""
    for _ in range(_ROUNDS):
        labels = _nearest(points, group_means(points, without_gaps(labels)))
    return without_gaps(labels)


def seed_at_random(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Labels around centres drawn by k-means++, which favours dense regions."""
    chosen, nearest, squares = [], np.ones(len(points)), squared_lengths(points)
    for i in range(min(count, len(points))):
        chosen.append(np.searchsorted(np.cumsum(nearest), rng.random() * nearest.sum()))
        distance = np.maximum(squares + squares[chosen[-1]] - points @ (2 * points[chosen[-1]]), 0)
        nearest = np.minimum(nearest, distance) if i else distance
    return _nearest(points, points[chosen])


def seed_farthest_first(points: Array, count: int) -> Array:
    """Labels of groups of like extent, however few points they hold (Gonzalez, 1985)."""
    labels = np.zeros(len(points), int)
    nearest = np.square(points - points[0]).sum(axis=1)
    for label in range(1, count):
        distance = squared_lengths(points - points[nearest.argmax()])
        labels[distance < nearest] = label
        nearest = np.minimum(nearest, distance)
    return labels


def group_means(points: Array, labels: Array, weights: Array | None = None) -> Array:
    """The (group, dimension) means, weighted if the points have weights. No group may be empty."""
    weights = np.ones(len(labels)) if weights is None else weights
    membership = sparse.csr_array((weights, (labels, np.arange(len(labels)))))
    return membership @ points / np.bincount(labels, weights)[:, None]


def without_gaps(labels: Array) -> Array:
    """The labels renumbered in order, so that no group is empty."""
    return np.unique(labels, return_inverse=True)[1]


def ranks_within(groups: Array) -> Array:
    """How many earlier points are in the same group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


def squared_distances(points: Array, centres: Array) -> Array:
    squares = np.einsum("nd,nd->n", points, points)[:, None] + np.square(centres).sum(axis=1)
    return np.maximum(squares - 2 * points @ centres.T, 0)


def _nearest(points: Array, centres: Array) -> Array:
    return (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)

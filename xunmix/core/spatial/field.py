"""An edge-preserving Gaussian Markov random field on an image, solved by belief propagation.

Each pixel observes its own values with independent noise. Two pixels that share a side differ, in
each plane, by a normal of variance ``1 / strength^2 + edge``. The ``edge`` is estimated for each
pair and is common to the planes, so an edge that shows in a quiet plane is kept in the noisy ones.
A Gaussian is held as its precision and its pull, the precision times the mean.
"""

from typing import NamedTuple

import numpy as np

from xunmix.core.numerics.jit import Array, kernel

# Rounds of messages. Each moves them one pixel along each axis, so no pixel depends on any that is
# further away than this.
REACH = 12
_CHANCE = 1.5  # times its variance, which a squared difference must exceed to count as an edge
_EDGE_WIDTH = 5.0  # times the excess: less smooths texture better, but shrinks lone targets
# Messages that go round loops count the same pixels many times. The gain in precision is therefore
# capped at that of this many pixels.
_MOST_POOLED = 50.0
_PRECISIONS = (1e-6, 1e10)  # products of two must fit in float32
_RUN = 512  # pixels at a time, which stay in cache


class Field(NamedTuple):
    mean: Array  # (plane, y, x)
    narrowing: Array  # its variance over that of the pixel's own observation


def smooth(values: Array, weight: Array, noise: Array, strength: float) -> Field:
    """The field behind (plane, y, x) values whose variance is ``noise[plane] / weight[y, x]``.

    A pixel of weight zero is a hole, which nothing crosses.
    """
    planes, width = len(values), values.shape[2]
    own = np.empty((2, planes, weight.size), np.float32)  # precisions, and pulls
    own[0] = np.clip(weight.ravel() / noise[:, None], *_PRECISIONS)
    own[1] = own[0] * values.reshape(planes, -1)
    links, edges = _links(weight > 0), np.zeros((2, weight.size), np.float32)
    inboxes = list(np.zeros((2, 2, *own.shape), np.float32))
    spare, floor = np.empty_like(inboxes[0]), np.float32(np.clip(strength, 1e-5, 1e4) ** -2)
    for _ in range(REACH):
        for axis, step in enumerate((width, 1)):
            along, across = inboxes[axis], inboxes[1 - axis]
            _exchange(own, along, across, links[axis], edges[axis], step, floor, spare)
            inboxes[axis], spare = spare, along
    precision, pull = inboxes[0][0] + inboxes[0][1] + inboxes[1][0] + inboxes[1][1]
    mean = (own[1] + pull) / (own[0] + precision)
    pooled = precision / (own[0] + precision / np.float32(_MOST_POOLED))
    return Field(mean.reshape(values.shape), (1 / (1 + pooled)).reshape(values.shape))


def _links(valid: Array) -> Array:
    """1 where a pixel is joined to the next one down, and to the next one across."""
    links = np.zeros((2, *valid.shape), np.float32)
    links[0, :-1] = valid[:-1] & valid[1:]
    links[1, :, :-1] = valid[:, :-1] & valid[:, 1:]
    return links.reshape(2, -1)


@kernel
def _exchange(
    own: Array,
    along: Array,
    across: Array,
    links: Array,
    edges: Array,
    step: int,
    floor: np.float32,
    out: Array,
) -> None:
    """Renew the edges and messages between each pixel and the one ``step`` further on.

    Messages are (from before or after, precision or pull, plane, pixel).
    """
    planes, n_pixels = own.shape[1:]
    sides = np.empty((2, 2, planes, _RUN), np.float32)
    sums = np.empty((2, _RUN), np.float32)
    out[0, :, :, :step] = 0
    out[1, :, :, n_pixels - step :] = 0
    for first in range(0, n_pixels - step, _RUN):
        count = min(_RUN, n_pixels - step - first)
        _gather(own, along[0], across, first, count, sides[0])
        _gather(own, along[1], across, first + step, count, sides[1])
        edge, link = edges[first : first + count], links[first : first + count]
        _renew_edges(sides, floor, sums, edge)
        _send(sides[0], edge, link, floor, first + step, out[0])
        _send(sides[1], edge, link, floor, first, out[1])


@kernel
def _gather(own: Array, behind: Array, across: Array, first: int, count: int, side: Array) -> None:
    """Write to ``side`` each pixel's belief without the message of the neighbour it sends to."""
    for part in range(2):
        for j in range(own.shape[1]):
            a, b = own[part, j, first:], behind[part, j, first:]
            c, d, total = across[0, part, j, first:], across[1, part, j, first:], side[part, j]
            for p in range(count):
                total[p] = a[p] + b[p] + c[p] + d[p]


@kernel
def _renew_edges(sides: Array, floor: np.float32, sums: Array, edge: Array) -> None:
    """One Fisher scoring step for ``edge``, the variance of a difference beyond its noise.

    With d the difference between the two sides and v its variance, this is the mean of d^2 - v over
    the planes, weighted by 1 / (v + floor + edge)^2.
    """
    sums[:] = 0
    excess, total = sums[0], sums[1]
    for j in range(sides.shape[2]):
        here, here_pull = sides[0, 0, j], sides[0, 1, j]
        there, there_pull = sides[1, 0, j], sides[1, 1, j]
        for p in range(len(edge)):
            both, either = here[p] * there[p], here[p] + there[p]
            scale = np.float32(1) / (either + (floor + edge[p]) * both)
            root, gap = both * scale, (here_pull[p] * there[p] - there_pull[p] * here[p]) * scale
            excess[p] += gap * gap - np.float32(_CHANCE) * root * (either * scale)
            total[p] += root * root
    for p in range(len(edge)):
        edge[p] = np.float32(_EDGE_WIDTH) * max(excess[p] / total[p], np.float32(0))


@kernel
def _send(side: Array, edge: Array, link: Array, floor: np.float32, first: int, out: Array) -> None:
    """Write the messages: each belief in ``side``, widened by the variance of the link."""
    for j in range(side.shape[1]):
        precision, pull = side[0, j], side[1, j]
        sent_precision, sent_pull = out[0, j, first:], out[1, j, first:]
        for p in range(len(edge)):
            kept = link[p] / (np.float32(1) + (floor + edge[p]) * precision[p])
            sent_precision[p], sent_pull[p] = kept * precision[p], kept * pull[p]

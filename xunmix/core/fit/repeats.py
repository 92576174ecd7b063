"""Pixels that repeat one spectrum, which a prior that spreads them evenly does not expect."""

import numpy as np
from scipy.special import chdtri

from xunmix.core.constants import CONSTANTS
from xunmix.core.fit.pure_pixels import largest_simplex, plane_points, successive_projection
from xunmix.core.numerics.clustering import squared_distances
from xunmix.core.numerics.jit import Array

_PROBES = 64
_POINT_LIKE = 0.75  # its pixels within the noise's reach, over those within twice that
_PURE = 0.85
_LEAST_COPIES = 0.2


def copies_of(scores: Array, row: int) -> Array:
    """Which unit-noise scores differ from that one by noise alone, if a fair share of them do."""
    alike = np.square(scores - scores[row]).sum(axis=1) < 2 * chdtri(scores.shape[1], 0.01)
    return alike & (alike.mean() > _LEAST_COPIES)


def _corners(points: Array) -> Array:
    return largest_simplex(points, successive_projection(points))


def without_backgrounds(scores: Array, k: int) -> Array:
    """Which pixels to keep, so that one much-repeated mix counts little more than any other.

    The prior spreads pixels evenly over each face. Thousands of copies of one mix would pull a
    face onto themselves. ``scores`` have unit noise, and are in random order.
    """
    keep = np.ones(len(scores), bool)
    if len(scores) < 200 or k < 2:
        return keep
    reach, far = chdtri(scores.shape[1], 0.1), chdtri(scores.shape[1], 1e-4)
    points = plane_points(scores, k)
    corners = points[_corners(points)]
    for _ in range(5):
        kept = scores[keep][:2000]
        near = squared_distances(kept, kept[:_PROBES]) < 2 * reach
        centre = kept[near[:, near.sum(axis=0).argmax()]].mean(axis=0)
        distance = np.where(keep, np.square(scores - centre).sum(axis=1), np.inf)
        inner = distance < reach
        if inner.sum() < max(
            CONSTANTS.background_share * keep.sum(), _POINT_LIKE * (distance < 4 * reach).sum()
        ):
            break
        members = np.flatnonzero(distance < far)
        rest = keep.sum() - len(members)
        if rest < 10 * k or (points[inner].mean(axis=0) @ np.linalg.pinv(corners)).max() > _PURE:
            break
        keep[members[max(rest // 30, 10) :]] = False
    return keep

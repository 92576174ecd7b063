"""A target as the compiled moves take it: plain arrays, with their work space."""

from typing import NamedTuple

import numpy as np

from xunmix.core.mixing.linear import Estimator
from xunmix.core.mixing.prior import AbundancePrior
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.moves.lines import LINE_ROWS
from xunmix.core.posterior.target import Target

_DIRECTION_SLOTS = 4093  # faces whose directions are remembered
_SOLID = 1.5  # standard deviations above zero


class Priors(NamedTuple):
    """On the endmembers."""

    width: float
    jacobian_bands: float  # the power of a vertex's stretch in the Jacobian
    lefts: Array
    right: Array
    penalties: Array
    offset: Array


class Lines(NamedTuple):
    sum_precision: float
    reference_edges: Array
    face_volumes: Array
    solid: Array  # for each pixel, a bit for each material that it plainly holds
    cov: Array
    keys: Array
    table: Array
    centre: Array
    reach: Array
    rows: Array
    near: Array


def priors_of(target: Target) -> Priors:
    (k, size), both = target.reference.shape, (target.shape, target.volume)
    right = np.empty((0, size)) if target.volume.right is None else target.volume.right.T
    return Priors(
        float(target.width),
        float(size),
        np.stack([np.pad(each.left, ((0, k - len(each.left)), (0, 0))) for each in both]),
        np.array(right, order="C"),
        np.array([[each.log_gamma, each.ridge, each.logarithmic, len(each.left)] for each in both]),
        np.ascontiguousarray(target.bounds.offset),
    )


def lines_of(target: Target) -> Lines:
    k, n_pixels = len(target.reference), len(target.scores)
    estimator = Estimator.of(target.reference, target.brightness_sd)
    best = estimator.solve(target.scores)
    least = np.minimum(_SOLID * estimator.abundance_noise_sd, best.max(axis=1, keepdims=True) / 4)
    # Without faces few pixels lie in a corner, and one direction for all is quicker.
    solid = (best > least) | (not target.face_weight.any())
    slots = min(2**k, _DIRECTION_SLOTS)
    return Lines(
        float(target.sum_precision),
        np.linalg.norm(target.reference[:, None] - target.reference, axis=2),
        AbundancePrior(target.face_weight, target.brightness_sd).face_volumes(0)[:-1],
        solid @ (1 << np.arange(k)),
        estimator.cov,
        np.full((slots, k), -1, np.int64),
        np.empty((slots, k, k)),
        np.empty((k, n_pixels)),
        np.empty((k, n_pixels)),
        np.empty((LINE_ROWS, n_pixels)),
        np.empty(n_pixels + 1, np.int64),
    )

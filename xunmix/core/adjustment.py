"""Adjust abundances to reference values: a linear map, brought back to the simplex.

The map is a ridge regression that shrinks towards no change. Its offset makes the mean error on
the references zero, so that totals are the model-assisted estimator of survey sampling (Sarndal,
Swensson and Wretman, 1992). Errors come from cross-validating the whole of that.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from xunmix.core.numerics.jit import Array

FEWEST_REFERENCES = 3
_RIDGES = np.array([1e-4, 1e-3, 1e-2, 0.1, 0.3, 1, 3, 10, 100])
_FOLDS = 10
_OFFSET_STEPS = 40
# A fraction a errs with a variance proportional to a (1 - a) plus this, as a proportion does.
_ERROR_AT_ZERO = 0.04
# A rare material may be in none of the references. Its error is therefore pooled with that of all
# materials, which counts as this many references.
_POOLED = 3


class Adjustment(NamedTuple):
    """Other steps, such as a factor for each material, belong in ``apply`` and ``_fit``."""

    matrix: Array  # (endmember, endmember): row i is what a pure pixel of endmember i becomes
    error: Array  # (endmember,): the standard deviation, over ``_error_shape``
    references: Array  # (endmember,): how many; zero for a material that only follows

    def apply(self, abundances: Array) -> Array:
        """(..., endmember) values that are non-negative and sum to one."""
        return _adjusted(_shares(abundances), self.matrix, self.references > 0)

    def sd(self, adjusted: Array) -> Array:
        return self.error * _error_shape(adjusted)


def learn_adjustment(found: Array, known: Array) -> tuple[Adjustment, Array]:
    """From (reference, endmember) values, with NaN in ``known`` where it was not measured.

    Also gives the standard error of each material's mean, over the mean sd of a pixel.
    """
    found, measured = _shares(found), ~np.isnan(known)
    count = measured.sum(axis=0)
    matrix, held_out = _fit(found, known), np.empty_like(found)
    folds = np.arange(len(found)) % _FOLDS
    for fold in np.unique(folds):
        out = folds == fold
        held_out[out] = _adjusted(found[out], _fit(found[~out], known[~out]), count > 0)
    squares = np.square(np.nan_to_num(held_out - known))
    shapes = _error_shape(held_out)
    scaled = (squares / shapes**2).sum(axis=0)
    error = np.sqrt((scaled + _POOLED * scaled.sum() / count.sum()) / (count + _POOLED))
    # Nothing checks how the others share the rest, so they are as unsure as any fraction can be.
    error = np.where(count > 0, error, error.max() if (count == 0).sum() == 1 else 1.0)
    # The errors of a rare material are few and large, and a sample often has none of them. So each
    # material's largest squared error is moved halfway to the largest of any.
    unseen = (squares.max() - squares.max(axis=0)) / 2
    variance = (squares.sum(axis=0) + unseen) / np.maximum(count, 1)
    variance = np.where(count > 0, variance, np.square(error * shapes).mean(axis=0))
    worth = np.where(count > 0, count, count[count > 0].min() if (count == 0).sum() == 1 else 1)
    shared = np.sqrt(variance / worth) / np.maximum(error * shapes.mean(axis=0), 1e-12)
    return Adjustment(matrix, error, count), shared


def reach_of(level: float, count: Array | None) -> Array:
    """Standard deviations to the end of an interval: Student's, if few references set them."""
    if count is None:
        return ndtri(0.5 + level / 2)
    return stdtrit(np.where(count > 0, count, max(count.max(), 2)) - 1, 0.5 + level / 2)


def _fit(found: Array, known: Array) -> Array:
    """The matrix, with the ridge that has the least leave-one-out error."""
    k, measured = found.shape[1], ~np.isnan(known)
    changes, losses = np.zeros((len(_RIDGES), k, k)), np.zeros(len(_RIDGES))
    counts = measured.sum(axis=0)
    for j in np.flatnonzero(counts):
        rows, errors = found[measured[:, j]], (known - found)[measured[:, j], j]
        centre, bias = rows.mean(axis=0), errors.mean()
        left, values, right = np.linalg.svd(rows - centre, full_matrices=False)
        gains = values / (values**2 + _RIDGES[:, None])
        slopes = gains * (left.T @ (errors - bias)) @ right
        leverage = 1 / len(rows) + gains * values @ np.square(left).T
        residuals = errors - bias - slopes @ (rows - centre).T
        losses += np.square(residuals / np.maximum(1 - leverage, 1e-9)).sum(axis=1)
        # Abundances sum to one, so a constant in every row is an offset.
        changes[:, :, j] = slopes + (bias - slopes @ centre)[:, None]
    matrix = np.eye(k) + changes[losses.argmin()]
    # Cutting at zero adds a bias of its own, which the offset takes out again.
    for _ in range(_OFFSET_STEPS):
        errors = np.nan_to_num(known - _adjusted(found, matrix, counts > 0))
        matrix += errors.sum(axis=0) / np.maximum(counts, 1)
    return matrix


def _adjusted(shares: Array, matrix: Array, measured: Array) -> Array:
    """Materials that were not measured divide what is left as they divided their own sum."""
    linear = np.einsum("...i,ij->...j", shares, matrix[:, measured])
    if measured.all():
        return _onto_simplex(linear)
    rest = 1 - np.sum(linear, axis=-1, keepdims=True)
    both = _onto_simplex(np.concatenate([linear, rest], axis=-1))
    adjusted = np.empty_like(shares)
    adjusted[..., measured] = both[..., :-1]
    adjusted[..., ~measured] = both[..., -1:] * _shares(shares[..., ~measured])
    return adjusted


def _onto_simplex(values: Array) -> Array:
    """The nearest (..., k) values that are non-negative and sum to one (Held et al., 1974)."""
    sums = np.cumsum(-np.sort(-values, axis=-1), axis=-1)
    cut = ((sums - 1) / np.arange(1, values.shape[-1] + 1)).max(axis=-1, keepdims=True)
    return np.maximum(values - cut, 0)


def _shares(abundances: Array) -> Array:
    positive = np.maximum(abundances, 1e-12, dtype=float)
    return positive / positive.sum(axis=-1, keepdims=True)


def _error_shape(adjusted: Array) -> Array:
    return np.sqrt(np.maximum(adjusted * (1 - adjusted), 0) + _ERROR_AT_ZERO)

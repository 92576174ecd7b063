"""A sample of pixels as a few clusters of like shape, on which archetypes are quick to fit."""

from dataclasses import dataclass, replace

import numpy as np

from xunmix.core.constants import CONSTANTS
from xunmix.core.numerics.clustering import group_means, k_means, seed_at_random
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes, rms, squared_lengths

_CLUSTERS, _CLUSTERS_EACH = 160, 12  # at least; and for each endmember
_SPARE_AXES = 12  # beyond the endmembers' own: the residual and the lack of fit lie along them
_AXES_PIXELS = 4096
# Pixels of one shape but very different brightness may be different materials. A factor of e in
# length counts as much as this angle, in radians.
_LENGTH_WEIGHT = 0.2
_NOISY_ANGLE = 0.1  # radians; a pixel whose direction has more noise than this is dark


@dataclass(frozen=True)
class ShapeSpace:
    """Scores in which the direction of a spectrum stands for its mix of materials.

    They are the leading principal components, and one more score that lifts spectra off the
    origin. Where brightness is free it lifts only the dark ones, which then share one direction
    instead of following their errors. Otherwise it lifts all alike, which ties their sum.
    """

    basis: Array  # (component, band)
    dark: float  # the length under which a spectrum is dark
    lift: float | None  # of all spectra, unless brightness is free

    @classmethod
    def of(cls, pixels: Array, weight: Array, noise_sd: Array, k: int, free: bool) -> "ShapeSpace":
        """For k endmembers and (pixel, band) values, whose bands count by their ``weight``."""
        pixels, n_axes = pixels * weight, min(k + _SPARE_AXES, *pixels.shape)
        dark = dark_length(pixels, noise_sd * weight, n_axes)
        basis = principal_axes(softened(pixels, dark))[1][:n_axes] * weight
        return cls(basis, dark, None if free else _typical_length(pixels))

    def scores(self, spectra: Array) -> Array:
        """The (spectrum, score) coordinates of (spectrum, band) values."""
        scores = spectra @ self.basis.T
        if self.lift is None:
            return with_darkness(scores, self.dark)
        return np.column_stack([scores, np.full(len(scores), self.lift)])

    def linear(self, scores: Array) -> Array:
        """The scores that mix linearly: all but one that only marks a spectrum as dark."""
        return scores[:, :-1] if self.lift is None else scores


@dataclass(frozen=True)
class Clusters:
    space: ShapeSpace
    scores: Array  # (pixel, score)
    order: Array  # (pixel,): from dark to bright, whatever order the sample has
    labels: Array  # (pixel,)
    counts: Array  # (cluster,)
    means: Array  # (cluster, score)

    @classmethod
    def of(cls, pixels: Array, weight: Array, noise_sd: Array, k: int, free: bool) -> "Clusters":
        """As for ``ShapeSpace.of``. A scene that is sampled whole gives one answer for any seed."""
        order = np.argsort(pixels @ weight, kind="stable")
        space = ShapeSpace.of(pixels[evenly(order, _AXES_PIXELS)], weight, noise_sd, k, free)
        scores = space.scores(pixels)
        lengths = np.sqrt(squared_lengths(scores))
        points = np.column_stack([scores / lengths[:, None], _LENGTH_WEIGHT * np.log(lengths)])
        labels = np.empty(len(pixels), int)
        labels[order] = grouped(points[order], max(_CLUSTERS, _CLUSTERS_EACH * k))
        counts = np.bincount(labels).astype(float)
        return cls(space, scores, order, labels, counts, group_means(scores, labels))

    def resampled(self, repeats: Array) -> "Clusters":
        """The same clusters, had each pixel been seen so many times."""
        means = group_means(self.scores, self.labels, repeats)
        return replace(self, counts=np.bincount(self.labels, repeats), means=means)


def dark_length(pixels: Array, noise_sd: Array, n_axes: int) -> float:
    """The length under which noise along so many axes, or stray light, decides a pixel's shape."""
    typical, noisy = _typical_length(pixels), rms(noise_sd) * np.sqrt(n_axes) / _NOISY_ANGLE
    # However noisy a scene is, its typical pixel is not dark.
    return min(float(np.hypot(noisy, CONSTANTS.darkness * typical)), typical / 4)


def with_darkness(rows: Array, dark: float) -> Array:
    """The rows with one more column, which fades from ``dark`` to nothing as they grow longer."""
    return np.column_stack([rows, dark * np.exp(-squared_lengths(rows) / (2 * dark**2))])


def _typical_length(pixels: Array) -> float:
    return rms(pixels) * pixels.shape[1] ** 0.5


def grouped(points: Array, count: int) -> Array:
    """Labels by k-means. Its draws are part of the method, and take no seed from the user."""
    points = points - points.mean(axis=0)
    return k_means(points, seed_at_random(points, count, np.random.default_rng(0)))


def evenly(rows: Array, most: int) -> Array:
    return rows[:: -(-len(rows) // most)]


def unit_length(rows: Array) -> Array:
    return softened(rows, 1e-150)


def softened(rows: Array, dark: float) -> Array:
    """The rows at unit length, or shorter where they are dark."""
    return rows / np.sqrt(squared_lengths(rows) + dark**2)[:, None]

"""Maps under the spatial prior: from scores to a field of abundances, and back to each pixel.

Each pixel's Gaussian (see ``gaussian``) is restated on its own principal axes, where it falls apart
into planes that ``field`` smooths. The constraints then act on each pixel's narrowed Gaussian.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from xunmix.core.field import REACH, Field, smooth
from xunmix.core.jit import Array
from xunmix.core.maps import PointMaps, PosteriorMaps
from xunmix.core.solver import affine, solve_nonnegative

_DIMMEST = 1e-3  # brightness
_SOLVED_VALUES = 2**17  # of covariances at a time, which should stay in cache


class Observed(NamedTuple):
    """What pixels say by themselves, as (pixel, ...) arrays."""

    values: Array  # on the axes
    brightness: Array  # 1 unless it is free


class Axes:
    """Orthonormal directions of abundance in which a pixel's errors are uncorrelated.

    With a free brightness they are directions of the fractions, so that shade is not smoothed.
    """

    def __init__(self, maps: PointMaps) -> None:
        self.maps, k = maps, len(maps.cov)
        self.scaled = maps.model.constraint == "scaled"
        closed = maps.model.constraint in ("full", "scaled")
        free = null_space(np.ones((1, k))) if closed else np.eye(k)
        cov = maps.squares.given_sum(0)[2] if closed else maps.cov
        variances, turn = np.linalg.eigh(free.T @ cov @ free)
        self.directions, self.origin = free @ turn, np.full(k, closed / k)
        self.covs = np.einsum("d,id,jd->dij", variances, self.directions, self.directions)
        self.covs = self.covs.reshape(len(variances), k * k)
        if self.scaled:
            self.with_sum = maps.cov.sum(axis=0) / maps.cov.sum()
            self.metric = np.linalg.inv(maps.cov)

    def observe(self, scores: Array) -> Observed:
        mean, brightness = affine(scores, *self.maps.to_mean), np.ones(len(scores))
        if self.scaled:
            brightness = np.maximum(self.maps.solve(scores).sum(axis=1), _DIMMEST)
            mean += (brightness - mean.sum(axis=1))[:, None] * self.with_sum
            mean /= brightness[:, None]
        return Observed(_times(mean, self.directions), brightness)

    def noise(self, band_sd: Array, typical: Array) -> Array:
        """The variance that independent band noise gives each axis, near these fractions."""
        projector = self.maps.projector
        gains = projector.basis[:, projector.used].T @ self.maps.to_mean[0] / projector.unit
        if self.scaled:
            gains = gains - np.outer(gains.sum(axis=1), typical)
        return band_sd**2 @ np.square(gains @ self.directions)

    def lift(self, values: Array) -> Array:
        return affine(values, self.directions.T.copy(), self.origin)

    def constrained(self, values: Array, narrowing: Array) -> Array:
        """The abundances within the constraint that are nearest to narrowed Gaussians."""
        points, k = self.lift(values), len(self.origin)
        if self.maps.model.constraint == "none":
            return points
        outside, step = np.flatnonzero((points < 0).any(axis=1)), max(_SOLVED_VALUES // k**2, 1)
        for first in range(0, len(outside), step):
            rows = outside[first : first + step]
            covs = _times(narrowing[rows], self.covs).reshape(-1, k, k)
            points[rows] = solve_nonnegative(points[rows], covs)
        return points

    def with_brightness(self, fractions: Array, scores: Array) -> Array:
        """The multiple of these fractions that fits each pixel best."""
        weighted = _times(fractions, self.metric)
        along = np.einsum("nk,nk->n", weighted, affine(scores, *self.maps.to_mean))
        brightness = along / np.einsum("nk,nk->n", weighted, fractions)
        return fractions * np.maximum(brightness, 0)[:, None]


class Scores:
    """The map kernel that reads the cube: scores, the leftover, and any check of fit."""

    def __init__(self, maps: PointMaps) -> None:
        self.maps, self.strip_pixels = maps, PointMaps.strip_pixels
        self.layers: dict[str, int | None] = {"scores": len(maps.projector.basis), "left": None}
        self.layers |= {} if maps.check is None else maps.check.layers

    def __call__(self, strip: Array, *others: Array) -> Array:
        scores, left = self.maps.project(strip)
        checked = [] if self.maps.check is None else [self.maps.check(strip, np.isnan(left))]
        return np.concatenate([scores.T, left[None], *checked], dtype=np.float32)


@dataclass(frozen=True)
class SpatialMaps:
    """Takes an image of the layers of ``Scores``, and gives the maps' layers within a box of it."""

    axes: Axes
    noise: Array  # variance along each axis that is independent from pixel to pixel
    strength: float
    halo = REACH

    @property
    def layers(self) -> dict[str, int | None]:
        return self.axes.maps.layers

    def __call__(self, image: Array, box: tuple[slice, slice]) -> Array:
        n_scores, shape = len(self.axes.maps.projector.basis), image.shape[1:]
        scores, left = as_rows(image[:n_scores]), image[n_scores].ravel().astype(float)
        observed = self.axes.observe(scores)
        field = smooth(*as_planes(observed, left, shape), self.noise, self.strength)
        inner = np.arange(len(left)).reshape(shape)[box]
        rows, field = inner.ravel(), Field(*(as_rows(each[:, *box]) for each in field))
        finish = self._posterior if isinstance(self.axes.maps, PosteriorMaps) else self._point
        out = finish(scores[rows], left[rows], field).reshape(-1, *inner.shape)
        return np.concatenate([out, image[n_scores + 1 :, *box]])

    def _point(self, scores: Array, left: Array, field: Field) -> Array:
        amounts = self.axes.constrained(*field)
        if self.axes.scaled:
            amounts = self.axes.with_brightness(amounts, scores)
        return self.axes.maps.finish(amounts, scores, left)

    def _posterior(self, scores: Array, left: Array, field: Field) -> Array:
        maps: PosteriorMaps = self.axes.maps  # type: ignore[assignment]
        parts = []
        for first in range(0, len(scores), maps.strip_pixels):
            rows = slice(first, first + maps.strip_pixels)
            alone = maps.given_sum(maps.gaussians(scores[rows]))
            pooled = self._pooled(*alone, scores[rows], Field(*(each[rows] for each in field)))
            parts.append(maps.summary(*pooled, scores[rows], left[rows]))
        return np.concatenate(parts, axis=1)

    def _pooled(self, mean: Array, cov: Array, scores: Array, field: Field) -> tuple[Array, Array]:
        """Move each Gaussian to the field, and take from it only the noise that was averaged.

        Scatter and doubt of the endmembers are common to neighbours, so they stay.
        """
        directions, (values, brightness) = self.axes.directions, self.axes.observe(scores)
        centre = self.axes.lift(field.mean)
        readout = np.broadcast_to(directions.T, (len(mean), *directions.T.shape))
        if self.axes.scaled:
            readout = readout - field.mean[:, :, None]
        variance = np.einsum("ndi,ndi->nd", np.einsum("ndi,nij->ndj", readout, cov), readout)
        averaged = np.minimum(self.noise / variance, 1) * (1 - field.narrowing)
        taken = (1 - np.sqrt(1 - averaged))[:, :, None] * readout
        shrink = np.eye(len(directions)) - np.einsum("id,ndj->nij", directions, taken)
        rest = mean - brightness[:, None] * self.axes.lift(values)
        mean = brightness[:, None] * centre + np.einsum("nij,nj->ni", shrink, rest)
        cov = np.einsum("nil,njl->nij", np.einsum("nij,njl->nil", shrink, cov), shrink)
        return np.ascontiguousarray(mean), np.ascontiguousarray(cov)


def as_planes(observed: Observed, left: Array, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The values and weights that ``smooth`` takes."""
    weight = np.where(np.isnan(left), 0, observed.brightness**2)
    return observed.values.T.reshape(-1, *shape), weight.reshape(shape)


def as_rows(planes: Array) -> Array:
    return np.ascontiguousarray(planes.reshape(len(planes), -1).T, float)


def _times(rows: Array, matrix: Array) -> Array:
    return affine(rows, np.ascontiguousarray(matrix), np.zeros(matrix.shape[1]))

"""Maps under the spatial prior: from scores to a field of abundances, and back to each pixel.

The field moves and narrows each pixel's Gaussian. The constraints then act on it as they would
without neighbours.
"""

from dataclasses import dataclass

import numpy as np

from xunmix.core.fit_check.pvalues import CHECK_LAYERS
from xunmix.core.maps import PointMaps, PosteriorMaps
from xunmix.core.maps.kernel import Gaps
from xunmix.core.mixing.expectation_propagation import condition_on_sum
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.pivoting import solve_nonnegative
from xunmix.core.spatial.axes import Axes, Observed, as_rows
from xunmix.core.spatial.field import REACH, Field, smooth


class Scores:
    """The map kernel that reads the cube: scores, the rmse off them, ``Gaps.inflation``, and any
    check of fit."""

    def __init__(self, maps: PointMaps) -> None:
        self.maps, self.strip_pixels = maps, PointMaps.strip_pixels
        self.layers: dict[str, int | None] = {"scores": len(maps.projector.basis), "rmse": None}
        self.layers["inflation"] = None
        self.layers |= {} if maps.check is None else CHECK_LAYERS

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        scores, left = self.maps.project(strip)
        check, measured = self.maps.check, None if gaps is None else gaps.measured
        checked = [] if check is None else [check(strip, np.isnan(left), measured)]
        inflation = np.ones(len(left)) if gaps is None else gaps.inflation
        own = [np.sqrt(left) * self.maps.per_band, inflation]
        return np.concatenate([scores.T, own, *checked], dtype=np.float32)


@dataclass(frozen=True)
class SpatialMaps:
    """Takes an image of mended ``Scores``, and gives the maps' layers within a box of it."""

    axes: Axes
    noise: Array  # variance along each axis that is independent from pixel to pixel
    strength: float
    halo = REACH

    @property
    def layers(self) -> dict[str, int | None]:
        return self.axes.maps.layers | {"n_bands_used": None}

    def __call__(self, image: Array, box: tuple[slice, slice]) -> Array:
        n_scores, shape = len(self.axes.maps.projector.basis), image.shape[1:]
        rmse, inflation = image[n_scores], np.nan_to_num(image[n_scores + 1], nan=1.0)
        scores = np.nan_to_num(as_rows(image[:n_scores]), copy=False)
        left = np.square(rmse.ravel().astype(float) / self.axes.maps.per_band)
        values, weight = self.axes.observe(scores).as_planes(left, shape)
        smoothed = smooth(values, weight / inflation, self.noise, self.strength)
        field = [as_rows(each[:, *box]) for each in smoothed]
        inner = np.arange(len(left)).reshape(shape)[box]
        scores, left = scores[inner.ravel()], left[inner.ravel()]
        inflation = inflation[box].ravel()
        parts = [
            self._finish(
                scores[rows], left[rows], inflation[rows], Field(*(each[rows] for each in field))
            )
            for rows in self.axes.batches(inner.size)
        ]
        out = np.concatenate(parts, axis=1).reshape(-1, *inner.shape)
        return np.concatenate([out, image[n_scores + 2 :, *box]])

    def _finish(self, scores: Array, left: Array, inflation: Array, field: Field) -> Array:
        axes, maps = self.axes, self.axes.maps
        if isinstance(maps, PosteriorMaps):
            alone = condition_on_sum(
                *maps.gaussians(scores), maps.squares.anchor, axes.brightness_sd
            )
            mean, cov = self._pooled(*alone[:2], axes.observe(scores), field)
            cov *= inflation[:, None, None]
            return maps.summary(*self._given_brightness(mean, cov), scores, left)
        if not axes.scaled:
            return maps.finish(axes.constrained(*field), scores, left)
        abundances, cov = axes.lift(field.mean), axes.narrowed(field.narrowing)
        cov += axes.light_variance * abundances[:, :, None] * abundances[:, None]
        mean = axes.observe(scores).light[:, None] * abundances
        return maps.finish(solve_nonnegative(*self._given_brightness(mean, cov)), scores, left)

    def _given_brightness(self, mean: Array, cov: Array) -> tuple[Array, Array]:
        """Apply any prior on the sum that the axes left for later."""
        brightness_sd = self.axes.maps.model.prior.brightness_sd
        if brightness_sd == self.axes.brightness_sd:
            return mean, cov
        return condition_on_sum(mean, cov, np.ones(len(mean)), 0.0, brightness_sd)[:2]

    def _pooled(self, mean: Array, cov: Array, own: Observed, field: Field) -> tuple[Array, Array]:
        """Move each pixel's Gaussian to the field, and remove the noise that was averaged out.

        Neighbours share the scatter and the endmembers' error, so those parts of the variance stay.
        ``mean`` is (pixel, k), and ``cov`` is (pixel, k, k).
        """
        axes, directions = self.axes, self.axes.directions
        readout = np.broadcast_to(directions.T, (len(mean), *directions.T.shape))
        if axes.scaled:
            readout = readout - field.mean[:, :, None] * axes.lights
        variance = np.einsum("ndi,ndi->nd", readout @ cov, readout)
        averaged = np.minimum(self.noise / variance, 1) * (1 - field.narrowing)
        taken = (1 - np.sqrt(1 - averaged))[:, :, None] * readout
        shrink = np.eye(len(directions)) - directions @ taken
        rest = mean - own.light[:, None] * axes.lift(own.values)
        mean = own.light[:, None] * axes.lift(field.mean) + np.einsum("nij,nj->ni", shrink, rest)
        return mean, shrink @ cov @ shrink.transpose(0, 2, 1)

"""What a few windows of a scene say about its spatial prior: the noise, and the best strength."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from xunmix.core.noise.variance import QUIETEST, band_variance_of_differences
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import rms
from xunmix.core.spatial.axes import Axes, as_rows
from xunmix.core.spatial.field import smooth

FEWEST_PAIRS = 16
_MOST_PAIRS = 2048
_RUNGS = range(-2, 6)  # strengths tried: these powers of two, over the largest noise
_NUDGE = 0.3  # of the noise's standard deviation
_EVIDENCE = 2.0  # standard errors by which a strength must beat none
_LOUDEST = 30.0  # cap on one pixel's gain or loss, in units of the noise's variance
_WORTHWHILE = 0.02  # share of the squared error that a stronger prior must remove


class Windows(NamedTuple):
    """Windows stacked into one (y, x) image, with a row of holes below each."""

    values: Array  # (y, x, band)
    scores: Array  # (pixel, score)
    left: Array  # (pixel,): NaN at holes and invalid pixels

    @classmethod
    def of(cls, windows: list[Array], axes: Axes) -> "Windows":
        values = np.concatenate([np.concatenate([each, each[:1]]) for each in windows])
        scores, left = axes.maps.project(values)
        left.reshape(len(windows), -1, values.shape[1])[:, -1] = np.nan
        return cls(values, scores, left)

    def pairs(self) -> Array:
        """Flat positions (2, pair) of valid pixels that share a side."""
        place = np.arange(len(self.left)).reshape(self.values.shape[:2])
        sides = (place[:-1], place[1:]), (place[:, :-1], place[:, 1:])
        pairs = np.concatenate([np.reshape(each, (2, -1)) for each in sides], axis=1)
        return pairs[:, ~np.isnan(self.left[pairs]).any(axis=0)]


def band_noise(windows: Windows, axes: Axes, guess: Array) -> Array | None:
    """The (band,) noise that neighbours do not share, from their differences off the span.

    ``guess`` is a first estimate, which weights the bands. Returns None if the endmembers leave no
    residual.
    """
    model, pairs = axes.maps.model, windows.pairs()
    spectra = model.vertices / guess
    if model.constraint.fixed_sum and len(spectra) >= len(guess):
        spectra = spectra - spectra[0]
    span = orth(spectra.T)
    if span.shape[1] == len(guess):
        return None
    places = np.unravel_index(
        pairs[:, :: -(-pairs.shape[1] // _MOST_PAIRS)], windows.values.shape[:2]
    )
    here, there = windows.values[places][..., axes.maps.projector.used] / guess
    return guess * np.sqrt(band_variance_of_differences(here - there, span.T))


def axis_noise(axes: Axes, band_sd: Array) -> Array:
    return axes.noise(np.maximum(band_sd, QUIETEST * rms(axes.maps.model.vertices)))


def best_strength(windows: Windows, axes: Axes, noise: Array) -> float:
    """The strength of least squared error in the abundances, or 0 if none clearly helps."""
    risk = _Risk(windows, axes, noise)
    base, limit = risk(0.0), _LOUDEST * noise.sum()
    # A constraint can only lower the error below the noise, so any excess is model error.
    unsmoothed = min(base.mean() - noise.sum(), noise.sum())
    best, best_gain = 0.0, 0.0
    for rung in _RUNGS:
        strength = 2.0 ** (rung - round(math.log2(noise.max()) / 2))
        gains = (base - risk(strength)).clip(-limit, limit)
        if gains.mean() < best_gain and best:
            break
        error = max(unsmoothed - best_gain, 0)
        is_clear = gains.mean() > _EVIDENCE * gains.std() / math.sqrt(len(gains))
        if is_clear and gains.mean() > best_gain + _WORTHWHILE * error:
            best, best_gain = strength, gains.mean()
    return best


class _Risk:
    """Stein's unbiased estimate of each pixel's squared error, plus the noise's variance.

    It is |estimate - observation|^2 plus twice their covariance, which is measured by nudging the
    observations at random.
    """

    def __init__(self, windows: Windows, axes: Axes, noise: Array) -> None:
        observed = axes.observe(windows.scores)
        self.axes, self.noise = axes, noise
        self.values, self.weight = observed.as_planes(windows.left, windows.values.shape[:2])
        signs = np.random.default_rng(0).choice([-1.0, 1.0], self.values.shape)
        self.probe = (
            signs * np.sqrt(noise[:, None, None]) / observed.light.reshape(self.weight.shape)
        )

    def __call__(self, strength: float) -> Array:
        estimate = self._estimate(self.values, strength)
        nudged = self._estimate(self.values + _NUDGE * self.probe, strength)
        following = as_rows(self.probe) * (nudged - estimate) / _NUDGE
        each = (np.square(estimate - as_rows(self.values)) + 2 * following).sum(axis=1)
        return (each * self.weight.ravel())[self.weight.ravel() > 0]

    def _estimate(self, values: Array, strength: float) -> Array:
        field = (values, np.ones_like(values))
        if strength:
            field = smooth(values, self.weight, self.noise, strength)
        return self.axes.constrained(*map(as_rows, field)) @ self.axes.directions

"""What ``count`` and the fit both start from: the usual pixels, their noise, and the bad bands."""

import math
from dataclasses import dataclass, replace

import numpy as np

from xunmix.core.constants import CONSTANTS
from xunmix.core.noise.bands import BandNoise, band_noise
from xunmix.core.noise.outliers import lone_outliers
from xunmix.core.numerics.jit import Array
from xunmix.model import Model


@dataclass(frozen=True)
class Screened:
    pixels: Array  # (pixel, band), without lone outliers
    rows: Array  # (pixel,): their places among the given pixels
    n_outliers: int
    noise: BandNoise
    band_weight: Array  # (band,): 1, or less for a bad band

    def with_pixels(self, pixels: Array) -> "Screened":
        return replace(self, pixels=pixels)


def screen(pixels: Array, model: Model) -> Screened:
    """For (pixel, band) values. Normal tails leave no room for outliers, so they keep them all."""
    outlying = lone_outliers(pixels) & (model.tails != math.inf)
    usual = pixels[~outlying] if outlying.any() else pixels
    noise = band_noise(usual, model.band_noise)
    weight = _band_weight(usual, noise.shape)
    return Screened(usual, np.flatnonzero(~outlying), int(outlying.sum()), noise, weight)


def _band_weight(pixels: Array, noise_sd: Array) -> Array:
    """Bad bands are weighed down until their noise counts as a typical band's.

    Noise that is large only because the signal is, as at a Raman peak, does not make a band bad.
    """
    relative = noise_sd / np.sqrt(np.einsum("nm,nm->m", pixels, pixels)).clip(1e-300)
    excess = noise_sd / np.median(noise_sd)
    is_bad = np.minimum(excess, relative / np.median(relative)) > CONSTANTS.noisy_band
    return np.where(is_bad, 1 / excess, 1.0)

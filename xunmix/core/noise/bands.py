"""Each band's noise, before any endmember is known. The bands may share their noise.

Smoothing or resampling lets a band's neighbours predict its noise, so a plain regression on the
other bands finds almost none. But noise that is shared among neighbours spreads over many principal
directions, while a material fills one. So only the strong directions are used to predict a band.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter

from xunmix.core.noise.variance import CLEAR, QUIETEST, noise_edge, residual_variance
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes, rms

# A direction is signal if it holds this share of what the noise holds in all bands. That admits
# noise that is smooth over a twentieth of the spectrum, and about twenty equally strong materials.
_SIGNAL_SHARE = 1 / 6
FEWEST_BANDS, _FEWEST_PIXELS = 24, 20  # with fewer, the bands cannot predict one another
_FEWEST_BANDS_IF_ASKED = 8
_MOST_ROUNDS, _SETTLED = 8, 0.1  # change in the log of a band's variance
_MOST_LEVERAGE = 0.8  # a band that forms a direction by itself is noisy, not a material
_DEEPEST_DIP = 0.1  # of the neighbours' variance; filters make a few bands exactly predictable
_ALIKE = 0.03  # scatter of the log variances that this estimator leaves when all bands are alike


@dataclass(frozen=True)
class BandNoise:
    shape: Array  # (band,) sd over the typical band's; ones if the bands differ only by chance
    variance: float  # of the pixels over ``shape``
    correlated_bands: float  # how many bands share one error; 1 for white noise

    @property
    def sd(self) -> Array:
        return self.shape * math.sqrt(self.variance)

    @property
    def is_white(self) -> bool:
        return self.correlated_bands == 1

    def edge(self, n_pixels: int) -> float:
        """The largest variance that this noise shows in any direction, in units of ``variance``."""
        return _edge(n_pixels, len(self.shape), self.correlated_bands)


def band_noise(pixels: Array, by_band: bool | str = "auto") -> BandNoise:
    """The noise of (pixel, band) values. ``by_band`` is as ``Model.band_noise``."""
    n_pixels, n_bands = pixels.shape
    eigenvalues, axes = principal_axes(pixels)
    least = (QUIETEST * rms(pixels)) ** 2 or 1.0
    first = max(residual_variance(eigenvalues, n_pixels, min(pixels.shape) // 16 + 1), least)
    fewest_bands = _FEWEST_BANDS_IF_ASKED if by_band is True else FEWEST_BANDS
    if n_pixels < _FEWEST_PIXELS or n_bands < fewest_bands:
        return BandNoise(np.ones(n_bands), first, 1.0)
    # These few rows have the pixels' second moments, so each round costs no pass over the pixels.
    root = axes * np.sqrt(len(axes) * eigenvalues[: len(axes), None])
    white = 2 * noise_edge(n_pixels, n_bands)
    threshold = max(_SIGNAL_SHARE * n_bands, white)
    variance, eigenvalues = _settled(root, np.full(n_bands, first), threshold, n_pixels)
    correlated_bands = _correlated_bands(eigenvalues, n_pixels)
    if correlated_bands == 1 and ((eigenvalues > white) & (eigenvalues < threshold)).any():
        variance = _settled(root, variance, white, n_pixels)[0]  # weak directions are signal too
    logs = np.log(variance) - np.log(variance).mean()
    chance = 2 / (n_pixels - 1)
    if by_band is False or (by_band is not True and logs.var() < 2 * chance + _ALIKE**2):
        return BandNoise(np.ones(n_bands), float(variance.mean()), correlated_bands)
    shape = np.exp(0.5 * logs * max(1 - chance / (logs.var() or 1.0), 0))
    return BandNoise(shape, float(np.mean(variance / shape**2)), correlated_bands)


def _settled(root: Array, variance: Array, threshold: float, n_pixels: int) -> tuple[Array, Array]:
    """Each band's variance, by whitening and predicting in turn; and the whitened eigenvalues."""
    least = (QUIETEST * rms(root)) ** 2 or 1.0
    for _ in range(_MOST_ROUNDS):
        eigenvalues, axes = principal_axes(root / np.sqrt(variance))
        before, variance = variance, variance * _unpredicted(eigenvalues, axes, threshold, n_pixels)
        around = median_filter(variance, len(variance) // 6, mode="mirror")
        variance = np.maximum(variance, np.maximum(_DEEPEST_DIP * around, least))
        if np.abs(np.log(variance / before)).max() < _SETTLED:
            break
    return variance, eigenvalues


def _unpredicted(eigenvalues: Array, axes: Array, threshold: float, n_pixels: int) -> Array:
    """The variance of each band that the strong directions, as other bands show them, leave."""
    eigenvalues = eigenvalues[: len(axes)]
    # A soft step, so that the rounds do not swing about a direction that is near the threshold.
    signal = 1 - 1 / (1 + (eigenvalues / threshold) ** 4)
    signal[len(signal) // 2 :] = 0
    own = np.maximum(1 - signal @ axes**2, 1e-12)
    left_out = (eigenvalues * (1 - signal) ** 2) @ axes**2 / own**2
    # The prediction carries the other bands' noise too, and it used up degrees of freedom.
    dof = 1 - (signal * (2 - signal)).sum() / n_pixels
    return left_out * np.maximum(own, 1 - _MOST_LEVERAGE) / dof


def _correlated_bands(eigenvalues: Array, n_pixels: int) -> float:
    """From the spread of the whitened noise's eigenvalues, beyond what sampling gives them."""
    n_bands = len(eigenvalues)
    last = min(n_pixels, n_bands) // 2
    for rank in range(min(int((eigenvalues > _SIGNAL_SHARE * n_bands).sum()), last), last + 1):
        rest = eigenvalues[rank:] / (eigenvalues[rank:].mean() or 1.0)
        shared = max(float(np.mean(rest**2)) - len(rest) / (n_pixels - rank), 1.0)
        if rest[0] < _edge(n_pixels - rank, len(rest), shared):
            break
    # Chance alone adds a share of the sampling spread when there are few pixels.
    return shared if shared > CLEAR + n_bands / n_pixels**1.5 else 1.0


def _edge(n_pixels: int, n_bands: int, correlated_bands: float) -> float:
    """A smoothing or differencing filter peaks at up to 2 f - 1, if its mean square gain is f."""
    return (2 * correlated_bands - 1) * noise_edge(n_pixels, round(n_bands / correlated_bands))

"""How many materials a scene holds.

Each material adds one direction that stands clear of the noise. In a real scene the materials also
vary, which adds dozens more, ever weaker, until they sink into the noise. Those are not counted.
"""

from typing import NamedTuple

import numpy as np

from xunmix.core.noise.outliers import lone_outliers
from xunmix.core.noise.variance import CLEAR, noise_edge, relative_band_noise, white_variance
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes, rms

_NOISY = 5.0  # times the typical band's noise
_STANDS_OUT, _MOST_AMONG_SCATTER = 1.2, 12
_CLIFF = 5.0  # the weakest direction over the least that shows, if nothing follows it
_EVEN = 1 / 25**2  # the weakest direction over the strongest contrast, among like materials


class Count(NamedTuple):
    """The arrays have one entry for each count from one up."""

    n_endmembers: int
    n_directions: int
    over_noise: Array  # variance of the direction that the count adds, over the noise's edge
    over_rest: Array  # its signal over that of all weaker directions together
    residual: Array  # root mean square of what the count leaves, in the pixels' units


def count_materials(pixels: Array, most: int) -> Count:
    pixels = pixels[~lone_outliers(pixels)]
    n_pixels, n_bands = pixels.shape
    if rms(pixels.mean(axis=0)) < 0.3 * rms(pixels):  # centred: the origin is a mix
        pixels = pixels + rms(pixels)
    shape = relative_band_noise(pixels)
    whitened = principal_axes(pixels / shape)[0]
    variance = white_variance(whitened, n_pixels, 1, min(n_bands, n_pixels) * 2 // 3)
    edge = variance * noise_edge(n_pixels, n_bands) * (1 + (CLEAR - 1) / 3)
    n_directions = max(int((whitened > edge).sum()), 1)
    # Whitening would let quiet bands decide what matters, so only the noisiest are turned down.
    damping = np.maximum(shape / (_NOISY * np.median(shape)), 1)
    eigenvalues, shape = principal_axes(pixels / damping)[0], shape / damping
    signal = np.maximum(eigenvalues - variance * np.mean(shape**2), 0) * (
        np.arange(n_bands) < n_directions
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        over_rest = np.nan_to_num(signal / _sums_after(signal), posinf=np.inf)
    weakest = whitened[n_directions - 1] - variance
    ends_cleanly = weakest > _CLIFF * (edge - variance) / 2 or weakest > _EVEN * whitened[1:2].sum()
    count = n_directions
    if not (ends_cleanly and n_directions <= most) and n_directions > 3:
        candidates = over_rest[: min(max(n_directions // 2, 3), _MOST_AMONG_SCATTER)]
        count = max(
            int(np.flatnonzero(candidates >= min(_STANDS_OUT, candidates.max()))[-1]) + 1, 2
        )
    shown = slice(min(max(2 * count, 12), most))
    residual = np.sqrt(_sums_after(eigenvalues) / n_bands)
    return Count(count, n_directions, whitened[shown] / edge, over_rest[shown], residual[shown])


def _sums_after(values: Array) -> Array:
    return np.append(np.cumsum(values[:0:-1])[::-1], 0)


def most_endmembers(pixels: Array, fixed: Array) -> int:
    """The vertices that the pixels could tell apart if they had no noise."""
    both = np.concatenate([pixels, fixed])
    eigenvalues, _ = principal_axes(both - both.mean(axis=0))
    rounding = (3e-7 * rms(both)) ** 2 + 1e-14 * eigenvalues[0]
    return int((eigenvalues > rounding).sum()) + 1

"""What can be told of the noise before any endmember is known."""

import math

import numpy as np
from scipy.special import gammaln

from xunmix.core.numerics.jit import Array

QUIETEST = 1e-6  # of the data's root mean square: noise-free data still need a scale
_OUTLYING = 5.0  # times the median leave-one-out distance
_ALIKE, _FEWEST_ALIKE = 0.8, 3
_MOST_COMPARED = 2000
_EVIDENCE = 8.0  # nats that heavy tails must gain


def rms(values: Array) -> float:
    return float(np.linalg.norm(values) / math.sqrt(values.size))


def noise_edge(n_pixels: int, n_bands: int) -> float:
    """The largest variance that unit white noise shows in any direction, nearly always.

    This is the Marchenko-Pastur edge plus three Tracy-Widom scales (Johnstone, 2001).
    """
    a, b = math.sqrt(n_pixels), math.sqrt(max(n_bands, 1))
    return ((a + b) ** 2 + 3 * (a + b) * (1 / a + 1 / b) ** (1 / 3)) / n_pixels


def principal_axes(values: Array) -> tuple[Array, Array]:
    """Mean squares and directions (rows) about the origin, largest first."""
    sizes, axes = np.linalg.eigh(values.T @ values / len(values))
    axes = axes[:, ::-1].T
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return np.maximum(sizes[::-1], 0), axes * signs[:, None]


def residual_variance(sizes: Array, n_pixels: int, rank: int) -> float:
    """The variance of white noise, from the mean squares past the first ``rank``."""
    freedom = (len(sizes) - rank) * (n_pixels - rank)
    return float(sizes[rank:].sum() * n_pixels / freedom) if freedom > 0 else 0.0


def _precision(values: Array) -> Array:
    gram = values.T @ values
    ridge = QUIETEST**2 * (np.diag(gram) + np.diag(gram).mean())
    return np.linalg.inv(gram + np.diag(ridge))


def relative_band_noise(pixels: Array, forced: bool = False) -> Array:
    """Each band's noise over the typical band's, from its regression on all the others.

    Ones, if there are too few pixels or bands to tell, or if the bands differ only by chance.
    """
    n_pixels, n_bands = pixels.shape
    if n_pixels < n_bands + 30 or n_bands < (8 if forced else 24):
        return np.ones(n_bands)
    precision = _precision(pixels)
    variance = 1 / np.diag(precision)
    # The regression also carries the other bands' noise, in the share that the signal leans on it.
    _, axes = principal_axes(pixels / np.sqrt(variance))
    sizes = np.square(pixels / np.sqrt(variance) @ axes[: n_bands // 4].T).sum(axis=0)
    noise = (1 + math.sqrt(n_bands / n_pixels)) ** 2 * n_pixels / (n_pixels - n_bands)
    leverage = np.maximum(1 - noise / np.maximum(sizes, noise), 0) @ axes[: n_bands // 4] ** 2
    logs = np.log(variance * np.maximum(1 - leverage, 0.2))
    logs -= logs.mean()
    chance = 2 / (n_pixels - n_bands)
    if not forced and logs.var() < 2 * chance + 0.03**2:
        return np.ones(n_bands)
    return np.exp(0.5 * logs * max(1 - chance / logs.var(), 0))


def lone_outliers(pixels: Array) -> Array:
    """Pixels that the others cannot predict, and that are unlike one another too."""
    n_pixels, n_bands = pixels.shape
    outlying = np.zeros(n_pixels, bool)
    if n_pixels < 48 or n_bands < 8:
        return outlying
    values = np.add.reduceat(pixels, np.arange(0, n_bands, -(-n_bands * 4 // n_pixels)), axis=1)
    for _ in range(4):
        whitened = values @ _precision(values[~outlying])
        distance = np.einsum("nm,nm->n", whitened, values)
        distance = np.where(outlying, distance, distance / np.maximum(1 - distance, 1e-9))
        # Noise-free pixels span few directions, and a pure one among them is no outlier.
        usual = max(np.median(distance), 0.5 * values.shape[1] / n_pixels)
        limit = max(_OUTLYING * usual, 2 * np.quantile(distance, 0.9))
        found = distance > limit * (1 + 30 / values.shape[1])
        if (found == outlying).all():
            break
        outlying = found
    suspects = np.flatnonzero(outlying)[:_MOST_COMPARED]
    outlying[suspects[has_company(whitened[suspects] @ values[suspects].T)]] = False
    return outlying


def has_company(products: Array, fewest: int = _FEWEST_ALIKE) -> Array:
    """From inner products of departures: which have several others of like size and direction."""
    squares = np.diag(products)
    alike = products > _ALIKE * np.maximum.outer(squares, squares)
    return alike.sum(axis=1) > fewest


def tail_freedom(residuals: Array) -> float:
    """Degrees of freedom of the t that best fits (pixel, direction) residuals, or infinity."""
    n_pixels, size = residuals.shape
    if not size or n_pixels < 30 or not residuals.any():
        return math.inf
    best, best_score = math.inf, _t_log_likelihood(residuals, 1e6) + _EVIDENCE
    for freedom in (32, 16, 11, 8, 5.7, 4, 2.8, 2, 1.4):
        score = _t_log_likelihood(residuals, freedom)
        if score > best_score:
            best, best_score = freedom, score
    return best


def t_scale(residuals: Array, freedom: float) -> tuple[Array, Array]:
    """The scale matrix of a centred t, and each pixel's squared distance under it."""
    weights, size = np.ones(len(residuals)), residuals.shape[1]
    for _ in range(1 if freedom > 1e3 else 10):
        scale = (residuals.T * weights) @ residuals / weights.sum()
        scale += 1e-9 * np.trace(scale) * np.eye(size)
        distance = np.einsum("nd,nd->n", residuals @ np.linalg.inv(scale), residuals)
        weights = (1 + size / freedom) / (1 + distance / freedom)
    return scale, distance


def _t_log_likelihood(residuals: Array, freedom: float) -> float:
    scale, distance = t_scale(residuals, freedom)
    size = len(scale)
    constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2) - size / 2 * math.log(freedom)
    each = constant - np.linalg.slogdet(scale)[1] / 2
    return float((each - (freedom + size) / 2 * np.log1p(distance / freedom)).sum())


def is_signed(pixels: Array, noise_sd: Array | float) -> bool:
    """Whether values are negative far more often than noise can make them."""
    margin = 4 * noise_sd + 0.03 * rms(pixels)
    return bool((pixels < -margin).mean() > 0.002)

"""The misfits that true mixes leave in a scene, learned from pixels of which some are not mixes.

A fit's own scatter and tails will not do: they stretch to hold a material that the library lacks.
So the same terms are learned again here, from the bulk of the pixels alone.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import orth
from scipy.optimize import minimize
from scipy.special import betaln, chdtri

from xunmix.core import noise
from xunmix.core.fit_check import CHI_SQUARED, Misfits, Reference
from xunmix.core.gaussian import LeastSquares
from xunmix.core.jit import Array

MOST_PIXELS = 4096
_FEWEST_PIXELS = 100
_MOST_PATTERNS = 12
_BULK = 0.8  # share of the pixels, the best explained, that shape the patterns
_MOST_FOREIGN = 0.25
_FOREIGN_WIDTH = 3.0  # of their log misfits about the median, as the scale of a Cauchy
_CLEAR = 1.15  # times the noise's edge, which was drawn with an estimated variance
_SHADED = 1.5  # times the variance that noise and scatter give the sum


def learn_reference(
    endmembers: Array, noise_sd: Array, constraint: str, pixels: Array
) -> Reference:
    """From valid (pixel, band) values in random order. Too few leave the noise as it is."""
    pixels, reference = pixels[:MOST_PIXELS], Reference.of_noise(len(noise_sd))
    if len(pixels) < _FEWEST_PIXELS:
        return reference
    used = np.ones(len(noise_sd), bool)
    patterns = _patterns(pixels / noise_sd, orth((endmembers / noise_sd).T)) * noise_sd
    reference = replace(reference, patterns=patterns)
    if constraint == "full":
        misfits = Misfits(endmembers, noise_sd, constraint, reference, used)
        reference = replace(reference, shade=_shade(misfits, pixels))
    outside, along, rest = Misfits(endmembers, noise_sd, constraint, reference, used)(pixels)
    tails = [_fit_tail(*rest) or CHI_SQUARED]
    tails.insert(0, _fit_tail(*along) or tails[0])
    tails.insert(0, _fit_tail(*outside) or (max(tails[0][0], 1.0), 1.0, tails[0][2]))
    return replace(reference, tails=np.array(tails))


def _patterns(pixels: Array, span: Array) -> Array:
    """Directions off the span in which the bulk varies by more than unit noise, and how much."""
    residual = pixels - pixels @ span @ span.T
    energy, room = np.einsum("nm,nm->n", residual, residual), len(span) - span.shape[1]
    distance, patterns = energy, np.empty((0, len(span)))
    for _ in range(3):
        bulk = residual[distance <= np.quantile(distance, _BULK)]
        sizes, axes = noise.principal_axes(bulk)
        clear = (sizes > _CLEAR * noise.noise_edge(len(bulk), room)).sum()
        count = min(clear, _MOST_PATTERNS, room // 2)
        patterns = axes[:count] * np.sqrt(sizes[:count, None] - 1)
        if not count:
            break
        along = np.square(residual @ axes[:count].T)
        rest = max(sizes[count:].sum() / (room - count), 1.0)
        distance = along @ (1 / sizes[:count]) + (energy - along.sum(axis=1)) / rest
    return patterns


def _shade(misfits: Misfits, pixels: Array) -> float:
    matrix, offset, cov = LeastSquares.of(misfits.mixes).given_sum(math.inf)
    sums = (misfits.standard_scores(pixels)[0] @ matrix + offset).sum(axis=1)
    variance = np.median(np.square(sums - 1)) / chdtri(1, 0.5)
    return math.sqrt(variance - cov.sum()) if variance > _SHADED * cov.sum() else 0.0


def _fit_tail(misfit: Array, dimensions: Array | int) -> tuple[float, float, float] | None:
    """The scaled F of the bulk, fitted beside a share of foreign pixels that may lie anywhere.

    None if so few pixels have this part that the foreign ones could be most of them.
    """
    dimensions = np.broadcast_to(dimensions, misfit.shape)
    held = (dimensions > 0) & (misfit > 0)
    if held.mean() < _MOST_FOREIGN:
        return None
    logs = np.log(misfit[held] / dimensions[held])
    middle, quartiles = np.median(logs), np.quantile(logs, [0.25, 0.75])
    width = max((quartiles[1] - quartiles[0]) / 1.35, 1e-2)
    kinds, kind = np.unique(dimensions[held], return_inverse=True)
    foreign = 1 / (math.pi * _FOREIGN_WIDTH * (1 + np.square((logs - middle) / _FOREIGN_WIDTH)))

    def terms(point: Array) -> tuple[float, float, float]:
        # Steps of like effect: the scale in widths, and both freedoms by the variance they add.
        share = 2 / (width**2 * math.exp(point[1]) * np.median(dimensions[held]))
        return math.exp(middle + width * point[0]), share, 2 / (width**2 * point[2])

    def cost(point: Array) -> float:
        scale, share, freedom = terms(point)
        half = share * kinds / 2
        odds = logs + np.log(2 * half / (freedom * scale))[kind]
        own = half[kind] * odds - (half[kind] + freedom / 2) * np.logaddexp(0, odds)
        own = np.exp(own - betaln(half, freedom / 2)[kind])
        return -np.log((1 - point[3] ** 2) * own + point[3] ** 2 * foreign).mean()

    heaviest = min(1 / width**2, 4.0)  # at least two degrees of freedom
    bounds = [(-5, 5), (-4, 3), (1e-3, heaviest), (1e-3, math.sqrt(_MOST_FOREIGN))]
    start = [0, -0.3, min(0.2, heaviest / 2), 0.15]
    scale, share, freedom = terms(minimize(cost, start, bounds=bounds, tol=1e-7).x)
    return scale, share, freedom

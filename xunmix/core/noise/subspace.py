"""The few directions in which the general model is fitted, and the noise that they hold.

Whatever describes the noise is measured off the endmembers' span, where no mix can explain it.
Measured inside, blur and heavy tails could stand in for any missing corner of the simplex.
"""

import math
from dataclasses import dataclass

import numpy as np

from xunmix.core.noise import variance as noise
from xunmix.core.numerics.jit import Array
from xunmix.model import Model

# Directions kept beyond the endmembers' own. More would let sensor noise, which is normal, outvote
# the materials' scatter, which is not, on how far to trust a pixel.
SPARE = 3
# Within the span, where it cannot be measured apart, scatter has heavier tails than off it: a
# material's variants differ mostly as other materials do.
_HEAVIER, _HEAVIEST, _LIGHTEST = 0.6, 1.8, 4.0
_FLAT_FLOOR = 8  # equal directions, which materials would not give
_PLAIN = 3.0  # times the noise's edge, for shade along a direction to show too
CLEAR = 1.15  # times the noise's edge, which was drawn with an estimated variance


@dataclass(frozen=True)
class Subspace:
    """Scores are ``pixels @ encoder.T``, and ``scores @ decoder`` is their part of a spectrum."""

    encoder: Array
    decoder: Array
    noise_sd: Array  # the sensor's, for each band
    scatter: float  # largest standard deviation beyond the noise's, in the cube's units
    cap: float  # of the variance of a score inside the span
    off_span: Array  # scale matrix of the spare scores
    freedom: float
    shaded: bool  # whether the pixels leave the plane of sums to one
    nonnegative: bool
    # Unless k directions show plainly, shade cannot be told here from a dark endmember.
    may_be_shaded: bool = False

    @property
    def departs(self) -> bool:
        """Whether what no mix explains is more than the sensor's normal noise."""
        return bool(self.scatter) or self.freedom < math.inf

    def scores(self, pixels: Array) -> Array:
        return pixels @ self.encoder.T


def find_subspace(pixels: Array, k: int, model: Model, fixed: Array) -> Subspace:
    """The subspace for k endmembers. It holds the ``fixed`` spectra exactly."""
    n_pixels, n_bands = len(pixels) + len(fixed), pixels.shape[1]
    shape = np.ones(n_bands)
    if model.band_noise is not False:
        shape = noise.relative_band_noise(pixels, forced=model.band_noise is True)
    sizes, axes = _axes(pixels / shape, fixed / shape)
    both = np.concatenate([pixels, fixed]) / shape
    centred_sizes, _ = noise.principal_axes(both - both.mean(axis=0))
    variance = _noise_variance(sizes, centred_sizes, n_pixels, k)
    edge = CLEAR * variance * noise.noise_edge(n_pixels, n_bands - k)
    noise_sd = shape * math.sqrt(variance)
    scatter = 0.0
    if model.scatter != "auto":
        scatter = model.scatter * noise.rms(noise_sd)
    elif n_bands > k + 1 and sizes[k] > edge:
        scatter = math.sqrt(sizes[k] - edge) * float(np.linalg.norm(axes[k] * shape))
    # Scatter is taken to be as likely in a quiet band as in a noisy one.
    metric = np.hypot(noise_sd, scatter)
    if scatter:
        _, axes = _axes(pixels / metric, fixed / metric)
    axes = axes[: min(k + SPARE, n_pixels)]
    spare = (pixels / metric) @ axes[k:].T
    freedom = noise.tail_freedom(spare) if model.tails == "auto" else model.tails
    if model.tails == "auto" and scatter:
        freedom = round(min(max(_HEAVIER * freedom, _HEAVIEST), _LIGHTEST), 1)
    off_span, cap = np.eye(spare.shape[1]), 1.0
    if spare.size and (scatter or freedom < math.inf):
        off_span = noise.t_scale(spare, freedom)[0]
        inflation = edge / CLEAR / variance - 1  # what picking the top directions adds by chance
        chance = inflation * np.square(axes[k] * noise_sd / metric).sum()
        largest = np.linalg.eigvalsh(off_span)[-1]
        cap = largest * max(1 - chance / np.square(spare[:, 0]).mean(), 0.1)
    signed = noise.is_signed(pixels, noise_sd)
    showing = max(int((sizes > _PLAIN * edge).sum()), 1)
    return Subspace(
        encoder=axes / metric,
        decoder=axes * metric,
        noise_sd=noise_sd,
        scatter=scatter,
        cap=cap if model.scatter == "auto" else 1.0,
        off_span=off_span,
        freedom=freedom,
        shaded=bool(n_bands > k and centred_sizes[k - 1] > edge),
        may_be_shaded=bool(
            showing < k <= n_bands and not signed and centred_sizes[showing - 1] > edge
        ),
        nonnegative=not signed if model.nonnegative == "auto" else model.nonnegative,
    )


def _axes(values: Array, fixed: Array) -> tuple[Array, Array]:
    """The fixed spectra's span, then the principal axes of what that leaves."""
    if not len(fixed):
        return noise.principal_axes(values)
    frame, held = np.linalg.svd(fixed)[2], min(fixed.shape)
    sizes = np.square(values @ frame[:held].T).mean(axis=0)
    if held == len(frame):
        return sizes, frame
    rest, axes = noise.principal_axes(values @ frame[held:].T)
    rest *= len(values) / (len(values) + held)  # the fixed spectra are counted as pixels
    return np.concatenate([sizes, rest]), np.concatenate([frame[:held], axes @ frame[held:]])


def _noise_variance(sizes: Array, centred_sizes: Array, n_pixels: int, k: int) -> float:
    if 2 * k > len(sizes):  # few directions are left over, but k may reach far into the noise
        floor = white_variance(sizes, n_pixels, 1, len(sizes) - 1)
        clear = int((sizes > CLEAR * floor * noise.noise_edge(n_pixels, len(sizes))).sum())
        if clear < k and len(sizes) - clear >= _FLAT_FLOOR:
            return floor
    if len(sizes) > k:
        return white_variance(sizes, n_pixels, k, min(len(sizes), n_pixels) // 4)
    return max(plane_noise_variance(centred_sizes, n_pixels, k), noise.QUIETEST**2 * sizes.mean())


def white_variance(sizes: Array, n_pixels: int, rank: int, most: int) -> float:
    """Of the white part alone: past ``rank``, directions clear of the noise are set aside."""
    variance = noise.residual_variance(sizes, n_pixels, rank)
    while rank < most and sizes[rank] > CLEAR * variance * noise.noise_edge(n_pixels, len(sizes)):
        rank += 1
        variance = noise.residual_variance(sizes, n_pixels, rank)
    return max(variance, noise.QUIETEST**2 * sizes.mean())


def plane_noise_variance(centred_sizes: Array, n_pixels: int, k: int) -> float:
    """What is left off the plane of k endmembers. If nothing can be, a small part of the spread."""
    if len(centred_sizes) < k:
        return 1e-3 * float(centred_sizes[-1])
    return noise.residual_variance(centred_sizes, max(n_pixels - 1, 1), k - 1)

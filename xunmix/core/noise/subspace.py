"""The few directions in which the default model is fitted, and the noise that they hold.

Whatever describes the noise is measured off the endmembers' span, where no mix can explain it.
Measured inside, more noise and heavy tails could stand in for any missing corner of the simplex.
"""

import math
from dataclasses import dataclass

import numpy as np

from xunmix.core.constants import CONSTANTS
from xunmix.core.noise.screening import Screened
from xunmix.core.noise.tails import fit_tail_dof, t_scale
from xunmix.core.noise.variance import (
    CLEAR,
    fit_noise_variance,
    is_signed,
    noise_edge,
)
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes, principal_variances, rms
from xunmix.model import Model

# Directions kept beyond the endmembers' own. More would let sensor noise, which is normal, outvote
# the materials' scatter, which is not, on how far to trust a pixel.
SPARE = 3
_PLAIN = 3.0  # times the noise's edge, for shade along a direction to show too


@dataclass(frozen=True)
class Subspace:
    """Scores are ``pixels @ encoder.T``, and ``scores @ decoder`` is their part of a spectrum."""

    encoder: Array
    decoder: Array
    noise_sd: Array  # the sensor's, for each band
    scatter: float  # largest standard deviation beyond the noise's, in the cube's units
    cap: float  # of the variance of a score inside the span
    off_span: Array  # scale matrix of the spare scores
    tail_dof: float
    shaded: bool  # whether the pixels leave the plane of sums to one
    nonnegative: bool
    # Unless k directions show plainly, shade cannot be told here from a dark endmember.
    may_be_shaded: bool = False
    band_weight: Array | None = None  # (band,), if any band is bad

    @property
    def has_model_error(self) -> bool:
        """Whether what no mix explains is more than the sensor's normal noise."""
        return bool(self.scatter) or self.tail_dof < math.inf

    def scores(self, pixels: Array) -> Array:
        return pixels @ self.encoder.T


def find_subspace(screened: Screened, k: int, model: Model, fixed: Array) -> Subspace:
    """The subspace for k endmembers. It holds the ``fixed`` spectra exactly."""
    pixels, noise, shape = screened.pixels, screened.noise, screened.noise.shape
    n_pixels, n_bands = len(pixels) + len(fixed), pixels.shape[1]
    eigenvalues, axes = _axes(pixels / shape, fixed / shape)
    both = np.concatenate([pixels, fixed]) / shape
    centred_eigenvalues = principal_variances(both - both.mean(axis=0))
    variance = noise.variance
    if noise.is_white:  # k gives white noise more exactly, and in few bands too
        variance = fit_noise_variance(eigenvalues, centred_eigenvalues, n_pixels, k)
    # Noise that bands share passes this edge, and is then modelled as scatter.
    edge = CLEAR * variance * noise_edge(n_pixels, n_bands - k)
    noise_sd = shape * math.sqrt(variance)
    scatter = 0.0
    if model.scatter != "auto":
        scatter = model.scatter * rms(noise_sd)
    elif n_bands > k + 1 and eigenvalues[k] > edge:
        scatter = math.sqrt(eigenvalues[k] - edge) * float(np.linalg.norm(axes[k] * shape))
    # Scatter is taken to be as likely in a quiet band as in a noisy one, unless that one is bad.
    metric = np.hypot(noise_sd, scatter / screened.band_weight)
    if scatter:
        _, axes = _axes(pixels / metric, fixed / metric)
    axes = axes[: min(k + SPARE, n_pixels)]
    spare = pixels @ (axes[k:] / metric).T
    most_dof = CONSTANTS.scatter_dof if scatter else math.inf
    tail_dof = fit_tail_dof(spare, most_dof) if model.tails == "auto" else model.tails
    off_span, cap = np.eye(spare.shape[1]), 1.0
    if spare.size and (scatter or tail_dof < math.inf):
        off_span = t_scale(spare, tail_dof)[0]
        inflation = edge / CLEAR / variance - 1  # what picking the top directions adds by chance
        chance = inflation * np.square(axes[k] * noise_sd / metric).sum()
        largest = np.linalg.eigvalsh(off_span)[-1]
        cap = largest * max(1 - chance / np.square(spare[:, 0]).mean(), 0.1)
    signed = is_signed(pixels, noise_sd)
    showing = max(int((eigenvalues > _PLAIN * edge).sum()), 1)
    return Subspace(
        encoder=axes / metric,
        decoder=axes * metric,
        noise_sd=noise_sd,
        scatter=scatter,
        cap=cap if model.scatter == "auto" else 1.0,
        off_span=off_span,
        tail_dof=tail_dof,
        shaded=bool(n_bands > k and centred_eigenvalues[k - 1] > edge),
        may_be_shaded=bool(
            showing < k <= n_bands and not signed and centred_eigenvalues[showing - 1] > edge
        ),
        nonnegative=not signed if model.nonnegative == "auto" else model.nonnegative,
        band_weight=screened.band_weight if (screened.band_weight < 1).any() else None,
    )


def _axes(values: Array, fixed: Array) -> tuple[Array, Array]:
    """The fixed spectra's span, then the principal axes of what that leaves."""
    if not len(fixed):
        return principal_axes(values)
    frame, held = np.linalg.svd(fixed)[2], min(fixed.shape)
    eigenvalues = np.square(values @ frame[:held].T).mean(axis=0)
    if held == len(frame):
        return eigenvalues, frame
    rest, axes = principal_axes(values @ frame[held:].T)
    rest *= len(values) / (len(values) + held)  # the fixed spectra are counted as pixels
    return np.concatenate([eigenvalues, rest]), np.concatenate([frame[:held], axes @ frame[held:]])

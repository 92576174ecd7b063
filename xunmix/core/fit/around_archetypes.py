"""The rest of the model, once archetypes have given the endmembers' shapes."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from xunmix.core.constants import CONSTANTS
from xunmix.core.fit.clusters import evenly
from xunmix.core.fit.known_endmembers import mixture_around
from xunmix.core.fit.likelihood import fitted_model
from xunmix.core.fit.pure_means import ArchetypeFit
from xunmix.core.fit.search import SEARCH_PIXELS
from xunmix.core.mixing.constraints import SCALED
from xunmix.core.mixing.expectation_propagation import propagate
from xunmix.core.mixing.light import LightScaling
from xunmix.core.mixing.linear import Estimator
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.mixing.prior import AbundancePrior
from xunmix.core.noise.screening import Screened
from xunmix.core.noise.subspace import Subspace, find_subspace
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.pivoting import solve_nonnegative
from xunmix.model import Model

_FACE_ROUNDS = 6
_FULLY_LIT = 0.95  # quantile of the brightness
_FEWEST_PRESENT = 0.01  # a face weight is infinite for a material that is never present


def model_around(
    fit: ArchetypeFit, rows: Array, subspace: Subspace, model: Model, k: int
) -> tuple[FittedModel, float]:
    """The model whose endmembers are the fit's in these ``rows``, and black in any other.

    Also gives the factor by which the means of pure pixels were lengthened.
    """
    screened = fit.screened.with_pixels(
        fit.screened.pixels[evenly(fit.clusters.order, SEARCH_PIXELS)]
    )
    means, held = fit.endmembers(fit.directions), len(fit.fixed)
    means[held:] = means[held:].clip(0 if subspace.nonnegative else -np.inf)
    factor, endmembers = 1.0, np.zeros((k, means.shape[1]))
    if fit.clusters.space.lift is None:
        fitted = _with_free_brightness(screened, means, subspace, model)
        brightness = _brightness(fitted, screened.pixels)
        if not held:  # Shade can only darken, so beside it the endmembers are fully lit.
            factor = float(
                np.quantile(brightness, _FULLY_LIT) if len(rows) < k else brightness.mean()
            )
        if model.brightness == "auto":
            return replace(fitted, endmembers=factor * means), factor
    endmembers[rows] = factor * means
    return _with_given_brightness(screened, endmembers, model), factor


def _with_free_brightness(
    screened: Screened, endmembers: Array, found: Subspace, model: Model
) -> FittedModel:
    """With errors that grow with the light, down to the sensor's noise."""
    pixels, weight, noise_sd = screened.pixels, screened.band_weight, found.noise_sd
    typical = float(np.median(noise_sd))
    noise_share = typical / math.hypot(typical, found.scatter) if found.scatter else 0.0
    scaling = LightScaling(CONSTANTS.abundance_rate, math.hypot(CONSTANTS.darkness, noise_share))
    pixels = pixels / scaling.light(pixels * weight, endmembers * weight)[:, None]
    subspace = find_subspace(screened.with_pixels(pixels), len(endmembers), model, endmembers)
    scale = block_diag(subspace.cap * np.eye(len(endmembers)), subspace.off_span)
    fitted = FittedModel(
        endmembers,
        noise_sd,
        SCALED.flat_prior(len(endmembers)),
        SCALED,
        subspace.tail_dof,
        subspace.scatter,
        np.linalg.cholesky(scale).T @ subspace.decoder,
        band_weight=subspace.band_weight,
        light_scaling=scaling,
    )
    face_weight = _face_weight(fitted, pixels) if model.faces == "auto" else model.faces
    return replace(fitted, prior=AbundancePrior(np.full(len(endmembers), face_weight), math.inf))


def _with_given_brightness(screened: Screened, endmembers: Array, model: Model) -> FittedModel:
    model = replace(model, brightness=0 if model.brightness == "auto" else model.brightness)
    subspace = find_subspace(screened, len(endmembers), model, endmembers)
    mixture = mixture_around(endmembers, screened.pixels, subspace, model)
    return fitted_model(endmembers, mixture, subspace)


def _brightness(fitted: FittedModel, pixels: Array) -> Array:
    mean, cov = _gaussians(fitted, pixels)
    return solve_nonnegative(mean, cov[None]).sum(axis=1)


def _gaussians(fitted: FittedModel, pixels: Array) -> tuple[Array, Array]:
    """The (pixel, endmember) means under the exponential prior, and their covariance."""
    estimator, scores = Estimator.of(fitted.whitened, math.inf), pixels @ fitted.encoder.T
    return estimator.mean(scores) - fitted.prior_shift(scores, estimator.cov), estimator.cov


def _face_weight(fitted: FittedModel, pixels: Array) -> Array:
    """By expectation maximisation. Under the exponential prior it is the odds of absence / rate."""
    mean, cov = _gaussians(fitted, pixels)
    rate = CONSTANTS.abundance_rate
    face_weight = np.full(len(cov), 1 / rate)
    for _ in range(_FACE_ROUNDS):
        presence = propagate(mean.copy(), np.tile(cov, (len(mean), 1, 1)), face_weight).presence
        present = presence.mean(axis=0).clip(_FEWEST_PRESENT, 1)
        face_weight = (1 - present) / present / rate
    return face_weight

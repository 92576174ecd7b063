"""Draws of each pixel's abundances, given draws of the endmembers."""

import numpy as np

from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.chain import Chain, state_at
from xunmix.core.posterior.target import Bounds, Target, shape_prior

_SWEEPS = 3


def draw_abundances(model: FittedModel, scores: Array, rng: np.random.Generator) -> Array:
    """(draw, endmember, pixel) abundances of whitened (pixel, score) values.

    One chain runs a few sweeps under each of the model's draws of the endmembers.
    """
    k, size = model.whitened.shape
    shape = shape_prior(k, size, shaded=True)
    prior, draws = model.prior, model.vertex_draws
    if model.light_scaling is not None:
        # At a light of one the errors are alike, and the exponential prior is a shift of the pixel.
        light, along = model.light(scores), np.linalg.pinv(model.whitened).sum(axis=1)
        scores = scores / light[:, None] - model.light_scaling.rates(light) * along
    target = Target(
        scores, model.whitened, Bounds.none(k, size), shape, shape, np.inf, prior.face_weight,
        brightness_sd=prior.brightness_sd, tail_dof=model.tail_dof, noise_prior=None, n_fixed=k,
    )  # fmt: skip
    chain = Chain(target, state_at(target, model.whitened, rng), None, fast=False)
    chain.run(1, 10 * _SWEEPS)
    abundances = np.empty((len(draws), k, len(scores)), np.float32)
    for place, spectra in enumerate(draws):
        chain.state.endmembers = spectra.astype(float) @ model.encoder.T
        chain.run(1, _SWEEPS)
        abundances[place] = chain.state.scaled_abundances / chain.state.scaled_abundances.sum(
            axis=0
        )
    return abundances

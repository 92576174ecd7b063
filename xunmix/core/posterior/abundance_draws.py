"""Draws of each pixel's abundances, given draws of the endmembers."""

import numpy as np

from xunmix.core.maps import PixelModel
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.chain import Chain, state_at
from xunmix.core.posterior.target import Bounds, Target, shape_prior

_SWEEPS = 3


def draw_fractions(model: PixelModel, scores: Array, rng: np.random.Generator) -> Array:
    """(draw, endmember, pixel) fractions, for whitened scores and each of the model's draws."""
    k, size = model.whitened.shape
    shape = shape_prior(k, size, shaded=True)
    prior, draws = model.prior, np.asarray(model.draws)
    target = Target(
        scores, model.whitened, Bounds.none(k, size), shape, shape, np.inf, prior.absence,
        spread=prior.spread, freedom=model.freedom, noise_prior=None, n_fixed=k,
    )  # fmt: skip
    chain = Chain(target, state_at(target, model.whitened, rng), None, fast=False)
    chain.run(1, 10 * _SWEEPS)
    fractions = np.empty((len(draws), k, len(scores)), np.float32)
    for place, spectra in enumerate(draws):
        chain.state.endmembers = spectra.astype(float) @ model.encoder.T
        chain.run(1, _SWEEPS)
        fractions[place] = chain.state.amounts / chain.state.amounts.sum(axis=0)
    return fractions

"""The uncertainty of endmembers that are means of pure pixels. It needs no Markov chain.

Sampling error comes from the Bayesian bootstrap (Rubin, 1981) over compact blocks of the scene,
since neighbouring pixels are not independent. Model error has three sources: each material's own
variation, how far into the mixes its mean should reach, and rival archetypes. Each source gives
some (endmember, band) deviations, and a draw is the estimate plus a standard normal mix of them.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from xunmix.core.constants import CONSTANTS
from xunmix.core.fit.point_fit import DrawRequest, EndmemberPosterior, PointFit
from xunmix.core.fit.pure_means import ArchetypeFit
from xunmix.core.noise.correlation import correlated_pixels
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.draws import worst_diagnostics
from xunmix.core.posterior.frames import noise_ratios_off_span
from xunmix.core.posterior.model_error import BLOCKS, block_labels

_REFITS, _STEPS = 24, 12
_DRAWS = 300  # of each chain, unless the user asks for another number
_VARIATIONS = 8  # leading patterns of each material's variation
_RIVAL_AT = ndtri(0.95)  # standard deviations, so that a 90% interval just holds a rival


def draw_archetypes(
    fit: ArchetypeFit, rows: Array, lengthened: float, point: PointFit, request: DrawRequest
) -> EndmemberPosterior:
    """The archetypes are these ``rows`` of the point fit's endmembers, and so many times longer."""
    fitted, size = point.fitted, (request.chains, request.draws or _DRAWS)
    refitting, drawing = (np.random.default_rng(seed) for seed in request.seeds.spawn(2))
    centre = fit.endmembers(fit.directions)

    def drawn(deviations: Array) -> tuple[Array, Array]:
        """Errors of all endmembers as (chain, draw, endmember, band), and their exact variance."""
        placed = np.zeros((len(deviations), *fitted.endmembers.shape))
        placed[:, rows] = lengthened * deviations
        placed[:, : point.n_fixed] = 0
        mixes = drawing.standard_normal((*size, len(placed)))
        return np.tensordot(mixes - mixes.mean(axis=(0, 1)), placed, 1), np.square(placed).sum(0)

    sampling, variance = drawn(_sampling_deviations(fit, centre, request.places, refitting))
    errors, variables = sampling, {}
    if request.widen:
        model, model_variance = drawn(_model_deviations(fit, centre))
        own, both = (each.sum(axis=1) + 1e-300 for each in (variance, variance + model_variance))
        alike = correlated_pixels(fit.screened.pixels, centre, request.places)
        errors, variables = sampling + model, {"widening": np.sqrt(both / own)}
        variables["correlated_pixels"] = alike
    return EndmemberPosterior(
        replace(fitted, draws=point.allowed(fitted.endmembers + errors)),
        fitted.endmembers,
        noise_ratios_off_span(len(point.rows), len(rows), centre.shape[1], size, drawing),
        worst_diagnostics(sampling @ np.linalg.pinv(centre)),
        True,
        "independent draws",
        variables,
        {},
    )


def _sampling_deviations(
    fit: ArchetypeFit, centre: Array, places: Array, rng: np.random.Generator
) -> Array:
    blocks, refits = block_labels(places, BLOCKS), []
    for _ in range(_REFITS):
        refit = fit.resampled(rng.exponential(size=blocks.max() + 1)[blocks])
        refits.append(refit.endmembers(refit.problem.descend(fit.directions, _STEPS).directions))
    return (np.array(refits) - centre) / math.sqrt(_REFITS)


def _model_deviations(fit: ArchetypeFit, centre: Array) -> Array:
    rivals = [(fit.endmembers(rival) - centre) / _RIVAL_AT for rival in fit.rivals]
    purer = fit.endmembers(fit.directions, CONSTANTS.purity_width / 2) - centre
    deviations = [each / math.sqrt(len(rivals)) for each in rivals]
    for k, weights in enumerate(fit.purity_weights(fit.directions)):
        own = np.vstack([_variation(fit.cluster_spectra, weights), purer[k]])
        deviations.extend(np.eye(len(centre))[k, :, None] * own[:, None])
    return np.array(deviations)


def _variation(spectra: Array, weights: Array) -> Array:
    """The leading (pattern, band) deviations of weighted spectra about their mean."""
    held = weights > 1e-4 * weights.max()
    departures = (spectra[held] - weights @ spectra) * np.sqrt(weights[held, None])
    _, sizes, axes = np.linalg.svd(departures, full_matrices=False)
    return sizes[:_VARIATIONS, None] * axes[:_VARIATIONS]

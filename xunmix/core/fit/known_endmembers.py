"""What a sample of pixels says about the noise and the prior, when the endmembers are known."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from xunmix.core.fit.likelihood import Mixture, fitted_model
from xunmix.core.fit.search import SEARCH_PIXELS, fit_from, make_problem
from xunmix.core.mixing.constraints import Constraint
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.noise.screening import screen
from xunmix.core.noise.subspace import Subspace, find_subspace
from xunmix.core.noise.variance import QUIETEST, off_span_variance
from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import off_span, rms
from xunmix.errors import UnmixError
from xunmix.model import Model

_FEWEST_FOR_FACES = 8  # pixels; fewer would each be their own prior
_LEAST_INDEPENDENCE = 1e-6


@one_blas_thread()
def learn_around(
    endmembers: Array, pixels: Array, constraint: Constraint, noise_sd: Array | None
) -> FittedModel:
    """The default model with every endmember fixed. A given ``noise_sd`` is all the noise."""
    k, n_bands = endmembers.shape
    if noise_sd is None and (n_bands <= k or len(pixels) < 2):
        noise_sd = np.full(n_bands, _white_noise(endmembers, pixels, constraint))
    plain = FittedModel.plain(endmembers, constraint, 1.0 if noise_sd is None else noise_sd)
    learn_faces = constraint.nonnegative and k > 1 and len(pixels) >= _FEWEST_FOR_FACES
    if noise_sd is not None and not learn_faces:
        return plain
    model = Model(brightness=0, faces="auto" if learn_faces else 0)
    if noise_sd is None:
        screened = screen(pixels, model)
        pixels, subspace = screened.pixels, find_subspace(screened, k, model, endmembers)
        # A variance that few pixels gave is itself in doubt, which widens errors as in a t.
        subspace = replace(subspace, cap=subspace.cap * len(pixels) / max(len(pixels) - 2, 1))
    else:
        encoder = plain.encoder
        subspace = Subspace(
            encoder, encoder * noise_sd**2, noise_sd, 0.0, 1.0, np.eye(0), math.inf, False, False
        )
    if not constraint.fixed_sum:
        model = Model(subspace.shaded * 0.3 + 0.01, model.faces)
    mixture = mixture_around(endmembers, pixels, subspace, model, not constraint.fixed_sum)
    fitted = fitted_model(endmembers, mixture, subspace)
    # So many pixels cannot show that the odds against a material are longer than their number.
    face_weight = fitted.prior.face_weight.clip(max=len(pixels) / k)
    prior = replace(plain.prior, face_weight=face_weight)
    return replace(fitted, prior=prior, constraint=constraint)


def shared_error(fitted: FittedModel, pixels: Array) -> float:
    """The part of a pixel's error that all pixels share, because the spectra are not the scene's.

    Off their span, that is the part of the residual that follows the abundances. It is taken to be
    the same part within the span, where it cannot be seen.
    """
    scores = pixels[:SEARCH_PIXELS] @ fitted.encoder.T
    span = orth(fitted.whitened.T).T
    residuals = off_span(scores, span) @ np.asarray(fitted.patterns)
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
    weights = 1 / np.maximum(lengths, np.median(lengths)).clip(1e-300)  # no few pixels decide
    mixes = orth(scores @ span.T * weights)
    followed = np.square(mixes.T @ (residuals * weights)).sum()
    return math.sqrt(followed / max(np.square(residuals * weights).sum(), 1e-300))


def mixture_around(
    endmembers: Array, pixels: Array, subspace: Subspace, model: Model, learn_shade: bool = False
) -> Mixture:
    """The prior that best explains the pixels, for endmembers that stay as they are."""
    problem = make_problem(pixels[:SEARCH_PIXELS], subspace, model, endmembers)
    # Such spectra may be off in ways that no pixel shows, so their scatter stays at its cap.
    problem = replace(problem, learn_scatter=False, learn_brightness_sd=learn_shade)
    return fit_from(problem, subspace.scores(endmembers), model)[1].mixture


def _white_noise(endmembers: Array, pixels: Array, constraint: Constraint) -> float:
    origin = endmembers[0] if constraint.fixed_sum else 0
    directions = (endmembers - origin)[constraint.fixed_sum :]
    if len(directions) >= pixels.shape[1]:
        raise UnmixError(
            f"{len(endmembers)} endmembers fit {pixels.shape[1]} bands exactly, which leaves "
            "nothing to estimate the noise from. Give its standard deviation with noise=."
        )
    estimate = math.sqrt(off_span_variance(pixels - origin, np.linalg.qr(directions.T)[0].T))
    return max(estimate, QUIETEST * rms(endmembers))


def dependent_spectra(endmembers: Array, constraint: Constraint) -> Array:
    """The rows that some mix of the others reproduces, so that abundances are not unique."""
    rows = endmembers / (np.abs(endmembers).max() or 1.0)
    if constraint.fixed_sum:
        rows = np.column_stack([rows, np.ones(len(rows))])
    left, singular_values, _ = np.linalg.svd(rows)
    singular_values = np.pad(singular_values, (0, len(rows) - len(singular_values)))
    null = left[:, singular_values <= _LEAST_INDEPENDENCE * singular_values[0]]
    return np.flatnonzero(np.abs(null).max(axis=1, initial=0) > 1e-3)

"""The coordinates in which the chains of a fit run, and the way back to spectra."""

import math
from dataclasses import dataclass

import numpy as np

from xunmix.core.fit.classic import BALANCE, ClassicFit
from xunmix.core.fit.likelihood import FitProblem, spectra, zero_margin
from xunmix.core.fit.likelihood_fit import LikelihoodFit
from xunmix.core.fit.pure_pixels import pure_pixels
from xunmix.core.fit.search import refine
from xunmix.core.mixing.volume import VolumePenalty
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes
from xunmix.core.posterior.target import Bounds, Target, shape_prior
from xunmix.model import Model

_WIDTH = 10.0  # of the base prior, over the largest score
_CHAIN_WORK = 12288  # pixels times endmembers
_FEWEST_EACH = 200  # pixels for each material; no more where the model's own error outweighs theirs
_AXES_ERROR = 0.5  # bias that estimated principal axes may bring, in posterior standard deviations
_CLEAR_OF_ZERO = 0.2  # of an endmember's distance from the centre, band by band


@dataclass(frozen=True)
class Frame:
    """With every band as a score, in units of its noise."""

    target: Target
    noise_sd: Array
    # Where the chains see a part of the fit's pixels that stands for all, the factor that takes
    # each endmember's spread to that of the whole.
    narrowing: Array | None = None
    reporting: Array | None = None  # takes the chains' endmembers to those of a result

    def spectra(self, endmembers: Array, rng: np.random.Generator) -> Array:
        return endmembers * self.noise_sd

    def scores(self, spectra: Array) -> Array:
        return spectra / self.noise_sd


@dataclass(frozen=True, kw_only=True)
class ReducedFrame(Frame):
    """In a subspace. Off it, the endmembers are a plain regression, which needs no chain."""

    encoder: Array
    decoder: Array
    rest: Array
    rest_root: Array  # of the covariance between endmembers, in a band of unit noise

    def spectra(self, endmembers: Array, rng: np.random.Generator) -> Array:
        shape = (*endmembers.shape[:-1], len(self.noise_sd))
        errors = self.rest_root @ rng.standard_normal(shape, np.float32) * self.noise_sd
        return (endmembers - errors @ self.encoder.T) @ self.decoder + self.rest + errors

    def scores(self, spectra: Array) -> Array:
        return spectra @ self.encoder.T


def sampling_weight(model: Model, fit: ClassicFit) -> float:
    """The marginal likelihood already holds the volume, so "auto" adds one pixel's pull.

    In strong noise the point fit is flat, and a determinant scaled there would hold the chains flat
    too. The pull is then taken at the purest pixels.
    """
    if model.weight != "auto":
        return float(model.weight)
    pixels, penalty = fit.objective.pixels, fit.objective.penalty
    purest = pixels[pure_pixels(pixels, len(fit.balanced), "nfindr", np.random.default_rng(0))]
    gap = 0 if penalty.logarithmic else penalty.log_det(purest) - penalty.log_det(fit.balanced)
    return math.exp(-max(gap, 0)) / (BALANCE * len(pixels))


def classic_frame(fit: ClassicFit, model: Model) -> Frame:
    scores, reference = fit.objective.pixels, fit.path.endmembers
    k, size = reference.shape
    target = Target(
        scores,
        reference,
        Bounds.on_scores(k, size) if fit.objective.nonnegative else Bounds.none(k, size),
        fit.penalty_at(sampling_weight(model, fit)),
        shape_prior(k, size, shaded=False),
        _WIDTH * np.abs(scores).max(),
        np.zeros(k),
        n_fixed=fit.objective.n_fixed,
    )
    return Frame(target, np.full(size, fit.noise_sd))


def default_frame(fit: LikelihoodFit) -> Frame:
    problem, best, subspace = fit.problem, fit.best, fit.problem.subspace
    k, n_bands = len(best.mixture.endmembers), problem.pixels.shape[1]
    rows, narrowing = _chain_pixels(fit)
    if len(rows) < len(problem.pixels):
        problem = problem.among(rows)
        best = refine(problem, best.mixture)
    full, noise_sd = spectra(problem, best), subspace.noise_sd
    reporting = fit.unbiasing * best.mixture.prior.mean_sum()

    def target(scores: Array, reference: Array, bounds: Bounds, learn_noise: bool) -> Target:
        prior = best.mixture.prior
        return Target(
            scores,
            reference,
            bounds,
            VolumePenalty(np.eye(k), None, 1.0, True),
            shape_prior(k, scores.shape[1], shaded=bool(prior.brightness_sd)),
            _WIDTH * np.abs(scores).max(),
            prior.face_weight,
            problem.learn_faces,
            prior.brightness_sd,
            subspace.tail_dof,
            (1e-3, 1e-3) if learn_noise else None,
            len(problem.fixed),
        )

    if not subspace.has_model_error and not _axes_are_firm(fit.problem, k):
        bounds = (Bounds.on_scores if subspace.nonnegative else Bounds.none)(k, n_bands)
        reference = fit.clipped(full) / noise_sd
        return Frame(
            target(problem.pixels / noise_sd, reference, bounds, True),
            noise_sd,
            narrowing,
            reporting,
        )
    whitener = best.mixture.whitener
    reference, decoder = (
        best.mixture.endmembers @ whitener,
        np.linalg.solve(whitener, subspace.decoder),
    )
    rest = full - reference @ decoder
    bounds = Bounds.none(*reference.shape)
    near_zero = (full < _CLEAR_OF_ZERO * np.abs(full - full.mean(axis=0))).any(axis=0)
    if subspace.nonnegative and near_zero.any():
        offset = rest + np.maximum(zero_margin(subspace), -full * (1 + 1e-9))
        bounds = Bounds.through(decoder[:, near_zero], offset[:, near_zero])
    free, rest_root = slice(len(problem.fixed), None), np.zeros((k, k))
    rest_root[free, free] = np.linalg.inv(np.linalg.cholesky(best.moments[free, free])).T
    return ReducedFrame(
        target(problem.scores @ whitener, reference, bounds, False),
        noise_sd,
        narrowing,
        reporting,
        encoder=whitener.T @ subspace.encoder,
        decoder=decoder,
        rest=rest,
        rest_root=rest_root,
    )


def _chain_pixels(fit: LikelihoodFit) -> tuple[Array, Array | None]:
    n_pixels, k = fit.best.posterior.mean.shape
    affordable = 0 if fit.problem.subspace.has_model_error else _CHAIN_WORK // k
    most = max(_FEWEST_EACH * k, affordable)
    # Thinning common materials would change the prior that the chains learn, which matters only
    # where that prior is taken to be true.
    rows = np.arange(min(most, n_pixels)) if affordable else fit.thinned_rows(most)
    if len(rows) == n_pixels and not fit.pure_spectra:
        return rows, None
    return rows, np.sqrt(fit.best.information(rows) / fit.best.information())


def _axes_are_firm(problem: FitProblem, k: int) -> bool:
    """Noise stretches a principal axis by bands / (pixels x its variance over the noise's)."""
    n_pixels, n_bands = problem.pixels.shape
    eigenvalues = principal_axes(problem.scores - problem.scores.mean(axis=0))[0]
    return n_pixels > n_bands and n_bands / math.sqrt(n_pixels) < _AXES_ERROR * eigenvalues[k - 2]


def noise_ratios(frame: Frame, variances: Array, rng: np.random.Generator) -> Array:
    """Draws of the noise over its estimate. In a subspace they come from the bands left out."""
    if frame.target.noise_prior is not None:
        return np.sqrt(variances)
    n_pixels, k = len(frame.target.scores), len(frame.target.reference)
    return noise_ratios_off_span(n_pixels, k, len(frame.noise_sd), variances.shape, rng)


def noise_ratios_off_span(
    n_pixels: int, k: int, n_bands: int, size: tuple[int, ...], rng: np.random.Generator
) -> Array:
    dof = n_pixels * max(n_bands - k, 1)
    return math.sqrt(dof) / np.sqrt(rng.chisquare(dof, size))

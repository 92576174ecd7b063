"""Learn from a scene how its pixels differ from mixtures of the library's spectra.

A pixel is a mixture plus an error, which has Student's t distribution. The error's covariance, a
shift of each class's spectra, how common each class is and how many a pixel holds are learned by
expectation maximisation.
"""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from xunmix.core.library.mixture_posterior import GROUP, grouped_order, tail_terms, weigh
from xunmix.core.library.mixtures import MixturePrior, Mixtures
from xunmix.core.library.problem import Library
from xunmix.core.numerics.clustering import group_means
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import off_span, principal_axes, squared_lengths

_MIXTURES, _LEARNING_MIXTURES = 512 * GROUP, 2048
_ROUNDS = 8
_SCORES = 14  # or two more than the classes. Further directions hold more mismatch than signal.
# The error's covariance is the sum of these multiples: of the library's covariance within classes,
# of the residuals' covariance, and of the residuals' mean variance in every direction. The last
# stands for error that looks like a change of abundances, and so leaves no residual.
_WITHIN, _RESIDUAL, _UNSEEN = 0.06, 0.5, 0.02
# A few spectra understate the weak directions of a class, so eigenvalues are raised to this power.
_FLATTENING = 0.6
_SHIFT_RIDGE = 3.0  # times the pixels of an average class
# The scene's weight in how common each class is; the rest is the library's. With none, a library
# of even classes turns shadow into water. With all, one of two like classes swallows the other.
_SCENE_SAY = 0.65
_PRIOR_PIXELS = 20  # the weight of the starting values, which a lone spectrum must not move
_USUAL_LIGHT = 0.2  # a log brightness that a choice of darker or brighter spectra can explain
_QUIETEST = 1e-3  # of the spectra's size: finer than the mixtures lie in any case
# The libraries that might have been collected instead: each class is moved by this share of its
# spread and by as much as the scene moved the classes, and its weight is changed by a factor with
# this log standard deviation.
_RIVALS, _RIVAL_SHIFT, _RIVAL_WEIGHT_SD, _RIVAL_PIXELS = 24, 0.3, 1.0, 256


class MixtureModel(NamedTuple):
    axes: Array  # (score, band): a spectrum is ``scores @ axes``, and the error has unit scale
    scores: Array  # (mixture, score), in grouped order
    abundances: Array  # (mixture, class)
    brightness: Array  # (mixture,)


Model = TypeVar("Model", covariant=True)


class ClassFit(NamedTuple, Generic[Model]):
    model: Model
    usage: Array  # (spectrum,): its mean abundance in the scene
    shared_error: Array  # (class,): the part of a pixel's sd that all pixels have in common
    shared_floor: float  # the sd of a further common error, whatever the pixels' own


@dataclass(frozen=True)
class _State:
    prior: MixturePrior
    spectra: Array  # (spectrum, score), with their classes' shifts
    covariance: Array  # (score, score), of the error

    @property
    def whitening(self) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self.covariance)).T

    def weigh(self, pixels: Array, mixtures: Mixtures) -> tuple[Array, float]:
        return weigh(pixels @ self.whitening, mixtures.of(self.spectra @ self.whitening))


def learn_mixtures(
    library: Library, labels: Array, pixels: Array, shaded: bool, rng: np.random.Generator
) -> ClassFit[MixtureModel]:
    """From a (pixel, band) sample of the scene. ``shaded`` frees the brightness."""
    sizes = np.bincount(labels)
    basis = _basis(library.whitened, pixels * library.weight, max(_SCORES, len(sizes) + 2))
    spectra, pixels = library.whitened @ basis.T, pixels * library.weight @ basis.T
    deviations = spectra - group_means(spectra, labels)[labels]
    floor = _QUIETEST**2 * np.square(spectra).mean() * np.eye(len(basis))
    least = _WITHIN * _within_classes(deviations, len(sizes), floor) + floor
    state = _State(MixturePrior.of(labels), spectra, least)
    if shaded:
        state = _lit(state, pixels, rng)
    start = state
    for _ in range(_ROUNDS):
        state = _improved(state, start, pixels, rng)

    mixtures = state.prior.draw(_MIXTURES, rng)
    scores = mixtures.of(state.spectra @ state.whitening)
    order = grouped_order(scores, mixtures.abundances)
    kept = (each[order].astype(np.float32) for each in (scores, *mixtures[1:]))
    axes = np.linalg.cholesky(state.covariance).T @ basis / library.weight
    few = state.prior.draw(2 * _LEARNING_MIXTURES, rng)
    usage = state.weigh(pixels, few)[0].mean(axis=0) @ few.amounts
    shared = _shared_error(state, deviations, spectra, pixels[:_RIVAL_PIXELS], rng)
    return ClassFit(MixtureModel(axes, *kept), usage, *shared)


def _basis(spectra: Array, pixels: Array, size: int) -> Array:
    """Orthonormal rows: the library's main directions, then the scene's if those are too few."""
    eigenvalues, axes = principal_axes(spectra)
    own = axes[: min(size, np.count_nonzero(eigenvalues > 1e-12 * eigenvalues[0]))]
    if len(own) == min(size, len(axes)):
        return own
    rest = axes[len(own) :]
    return np.vstack([own, principal_axes(off_span(pixels, own) @ rest.T)[1] @ rest])[:size]


def _within_classes(deviations: Array, n_classes: int, floor: Array) -> Array:
    """The pooled covariance of (spectrum, score) deviations, with odd spectra weighted down."""
    dof = len(deviations) - n_classes
    if not dof:
        return floor
    plain = deviations.T @ deviations / dof
    ridged = plain + floor + 1e-3 * np.trace(plain) / len(plain) * np.eye(len(plain))
    distances = np.sum(deviations @ np.linalg.inv(ridged) * deviations, axis=1)
    weights = (distances + 0.3 * distances.mean()) ** -0.5
    eigenvalues, axes = principal_axes(deviations * np.sqrt(weights / weights.mean())[:, None])
    typical = eigenvalues.mean() * len(deviations) / dof
    return axes.T * typical * (eigenvalues / eigenvalues.mean()) ** _FLATTENING @ axes


def _lit(state: _State, pixels: Array, rng: np.random.Generator) -> _State:
    """With the scene's overall brightness: the pixels' over that of the mixtures most like them."""
    mixtures = state.prior.draw(_LEARNING_MIXTURES, rng).of(state.spectra)
    seen, known = (each @ state.whitening for each in (pixels, mixtures))
    alike = (seen @ known.T / np.sqrt(squared_lengths(known))).argmax(axis=1)
    ratio = np.median(squared_lengths(pixels) / squared_lengths(mixtures[alike]))
    level = 0.5 * np.log(max(ratio, _QUIETEST**2))
    level = np.exp(level * level**2 / (level**2 + _USUAL_LIGHT**2))
    prior = replace(state.prior, brightness=float(level))
    return _State(prior, state.spectra, state.covariance * level**2)


def _improved(state: _State, start: _State, pixels: Array, rng: np.random.Generator) -> _State:
    """One round of expectation maximisation, on fresh mixtures."""
    mixtures, labels = state.prior.draw(_LEARNING_MIXTURES, rng), state.prior.labels
    weights, (n_pixels, n_scores) = state.weigh(pixels, mixtures)[0], pixels.shape
    lit = mixtures.abundances * mixtures.brightness[:, None]
    means = weights @ np.hstack([mixtures.of(state.spectra), lit]).astype(np.float32)
    residuals, amounts = pixels - means[:, :n_scores], means[:, n_scores:].astype(float)
    trust = 1 / (tail_terms(n_scores)[0] + squared_lengths(residuals @ state.whitening))
    trust /= trust.mean()

    seen = residuals.T * trust @ residuals / n_pixels
    unseen = np.trace(seen) / n_scores * np.eye(n_scores)
    evidence = n_pixels / (n_pixels + _PRIOR_PIXELS)
    covariance = start.covariance + evidence * _RESIDUAL * seen + _UNSEEN * unseen

    n_classes = amounts.shape[1]
    shifts = group_means(state.spectra - start.spectra, labels)
    ridge = (_SHIFT_RIDGE * n_pixels / n_classes + _PRIOR_PIXELS) * (
        state.prior.brightness or 1
    ) ** 2
    shifts = np.linalg.solve(
        amounts.T * trust @ amounts + ridge * np.eye(n_classes),
        amounts.T * trust @ (residuals + amounts @ shifts),
    )

    prior = _improved_prior(state.prior, start.prior, mixtures.abundances, weights.sum(axis=0))
    return _State(prior, start.spectra + shifts[labels], covariance)


def _improved_prior(
    prior: MixturePrior, start: MixturePrior, abundances: Array, taken: Array
) -> MixturePrior:
    """From (mixture, class) abundances drawn from ``prior``, and how many pixels each has taken."""
    counts = np.bincount(np.count_nonzero(abundances, axis=1) - 1, taken, len(start.class_counts))
    counts = counts + _PRIOR_PIXELS * start.class_counts
    usual = start.class_weights / start.class_weights.sum()
    seen = taken @ abundances + _PRIOR_PIXELS * usual
    wanted = _SCENE_SAY * seen / seen.sum() + (1 - _SCENE_SAY) * usual
    drawn = abundances.mean(axis=0) + 1 / len(abundances)
    weights = prior.class_weights * wanted / drawn
    return replace(prior, class_weights=weights, class_counts=counts / counts.sum())


def _shared_error(
    state: _State, deviations: Array, unshifted: Array, pixels: Array, rng: np.random.Generator
) -> tuple[Array, float]:
    """The error of the classes' mean abundances, from how far rival libraries move them.

    Half its variance is a class's own, and is given as a part of the pixels' sd. Half is the mean
    of all classes', since a kind of ground that the library lacks can be taken for any, and surely.
    """
    labels, weights = state.prior.labels, state.prior.class_weights
    missed = group_means(state.spectra - unshifted, labels)
    totals, spreads = [], []
    for _ in range(_RIVALS):
        signs = rng.standard_normal((len(labels), 1)) * np.sqrt(np.bincount(labels)[labels, None])
        shifts = _RIVAL_SHIFT * group_means(signs * deviations, labels)
        shifts += rng.standard_normal((len(missed),) * 2) @ missed / np.sqrt(len(missed))
        factors = np.exp(_RIVAL_WEIGHT_SD * rng.standard_normal(len(weights)))
        mixtures = replace(state.prior, class_weights=weights * factors).draw(1024, rng)
        posterior = replace(state, spectra=state.spectra + shifts[labels]).weigh(pixels, mixtures)[
            0
        ]
        mean, square = (posterior @ mixtures.abundances**power for power in (1, 2))
        totals.append(mean.mean(axis=0))
        spreads.append(np.sqrt(np.maximum(square - mean**2, 0)).mean(axis=0))
    half = np.var(totals, axis=0, ddof=1) / 2
    variance, n_scores = np.square(np.mean(spreads, axis=0)), pixels.shape[1]
    # A covariance from few spectra makes the posterior too sure, by its size over their count.
    own = half + variance * n_scores / max(len(labels) - len(weights), n_scores)
    return np.sqrt(own / (own + variance + 1e-12)), float(np.sqrt(half.mean()))

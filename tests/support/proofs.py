"""Proofs that the sampler is exact.

Each gives z-scores: differences that should be zero, in Monte Carlo standard errors.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from tests.support.generative import draw_endmembers, draw_scores, draw_state, penalty
from xunmix.core.mixing.volume import VolumePenalty
from xunmix.core.posterior.chain import Chain, dispersed_state
from xunmix.core.posterior.run import WARM_UP, in_plane
from xunmix.core.posterior.target import Bounds, Target, Tuning, shape_prior

REFERENCE = np.array([[1.2, 0.3, 0.2, 0.5], [0.3, 1.1, 0.4, 0.2], [0.2, 0.4, 1.0, 0.8]])
# Each is strong: `volume_shrinkage` says by how much it shrinks the prior's simplex.
GAMMAS = {"simplex": 3.0, "subspace": 12.0, "parallelepiped": 3.0, "logdet": 3.0}
BATCHES = 50


def classic_target(volume):
    """Six pixels, under a prior whose mode lies on the bounds."""
    k, size = REFERENCE.shape
    return Target(
        np.zeros((6, size)),
        REFERENCE,
        Bounds.on_scores(k, size),
        VolumePenalty.named(volume, k, REFERENCE).weighted(GAMMAS[volume]),
        shape_prior(k, size, shaded=False),
        width=0.6 if volume == "logdet" else 1.0,  # so that enough exact draws are accepted
        face_weight=np.zeros(k),
        noise_prior=(4.0, 0.08),
    )


def default_target(brightness_sd, n_fixed, tail_dof):
    """Faces with learned weights, and bounds that act through a decoder."""
    k, size = REFERENCE.shape
    decoder = np.array([[1, 0.3, -0.4], [0.2, 1, 0.5], [-0.5, 0.2, 1], [0.4, -0.3, 0.3]])
    return replace(
        classic_target("logdet"),
        bounds=Bounds.through(decoder, np.linspace(0.3, -0.1, k * 3).reshape(k, 3)),
        volume=VolumePenalty(np.eye(k), None, 1.0, True),
        shape=shape_prior(k, size, shaded=bool(brightness_sd)),
        width=0.5,
        face_weight=np.ones(k),
        learn_face_weight=True,
        brightness_sd=brightness_sd,
        tail_dof=tail_dof,
        n_fixed=n_fixed,
    )


TARGETS = {name: classic_target(name) for name in GAMMAS} | {
    "faces": default_target(0.0, 0, math.inf),
    "faces, brightness, tails": default_target(0.25, 0, 4.0),
    "faces, brightness, tails, fixed": default_target(0.25, 1, 4.0),
}


def _summaries(target, states, scores):
    """Light-tailed functions of the unknowns and the data, by name, for a list of states."""
    spectra, scaled_abundances, precision, variance, face_weight = map(
        np.array, zip(*states, strict=True)
    )
    free, held = spectra[:, target.n_fixed :], scaled_abundances > 0
    edges = spectra[:, 1:] - spectra[:, :1]
    misfit = np.square(np.array(scores) - scaled_abundances.swapaxes(1, 2) @ spectra).sum(axis=2)
    room = target.bounds.decode(spectra) + target.bounds.offset
    values = {
        "log volume": np.linalg.slogdet(edges @ edges.swapaxes(1, 2))[1],
        "mean value": free.mean(axis=(1, 2)),
        "mean square": np.square(free).mean(axis=(1, 2)),
        "last edge": np.linalg.norm(edges[:, -1], axis=1),
        "near a bound": (room < 0.1).mean(axis=(1, 2)),
        "log variance": np.log(variance),
        "misfit": (misfit * precision).mean(axis=1) / variance,
        "first amount": scaled_abundances[:, 0].mean(axis=1),
        "square amount": np.square(scaled_abundances).mean(axis=(1, 2)),
        "near a facet": (held & (scaled_abundances < 0.05)).mean(axis=(1, 2)),
    }
    if target.learn_face_weight:
        values["log weight"] = np.log(face_weight).mean(axis=1)
        values["first weight"] = face_weight[:, 0]
        values["held"] = held.mean(axis=(1, 2))
        values["pure"] = (held.sum(axis=1) == 1).mean(axis=1)
        values["weight where held"] = (face_weight * held.mean(axis=2)).mean(axis=1)
    if target.brightness_sd:
        values["brightness"] = scaled_abundances.sum(axis=1).mean(axis=1)
        values["square shade"] = np.square(scaled_abundances.sum(axis=1) - 1).mean(axis=1)
    if target.tail_dof < math.inf:
        values["log precision"] = np.log(precision).mean(axis=1)
    return values


def _snapshot(state):
    parts = (
        state.endmembers,
        state.scaled_abundances,
        state.precision,
        state.variance,
        state.face_weight,
    )
    return [np.copy(part) for part in parts]


def _mean_and_error(values):
    """From the means of consecutive batches, each much longer than the chain's memory."""
    means = values.reshape(BATCHES, -1).mean(axis=1)
    return means.mean(), means.std(ddof=1) / math.sqrt(BATCHES)


def _z_scores(first, second):
    scores = {}
    for name in first:
        (one, error), (other, other_error) = map(_mean_and_error, (first[name], second[name]))
        scores[name] = (one - other) / math.hypot(error, other_error)
    return scores


def joint_test(target, cycles, seed=0, jacobian=True):
    """Geweke's test: to redraw the data and then sweep must leave the joint prior as it is.

    Each batch is a chain of its own, started from an exact draw, so that the standard errors hold
    however slowly it mixes.
    """
    rng, tuning = np.random.default_rng(seed), Tuning.blank(target)

    def chain_on_new_data(state):
        chain = Chain(replace(target, scores=draw_scores(state)), state, tuning, fast=True)
        if not jacobian:
            chain.priors = chain.priors._replace(jacobian_bands=0.0)
        return chain

    exact = [draw_state(target, each, rng) for each in draw_endmembers(target, cycles, rng)]
    prior = _summaries(target, map(_snapshot, exact), [draw_scores(state) for state in exact])
    first, *starts = draw_endmembers(target, 1 + BATCHES, rng)
    state, states, scores = draw_state(target, first, rng), [], []
    for _ in range(WARM_UP):
        chain_on_new_data(state).warm_up(1)
    for start in starts:
        state = draw_state(target, start, rng)
        for _ in range(cycles // BATCHES):
            chain = chain_on_new_data(state)
            chain.run(1, 2)
            states.append(_snapshot(state))
            scores.append(chain.target.scores)
    return _z_scores(_summaries(target, states, scores), prior)


def volume_shrinkage(target, seed=0):
    """The prior's median of the volume penalty, without that penalty over with it."""
    rng, flat = np.random.default_rng(seed), replace(target, volume=target.volume.weighted(0))
    loose, tight = (
        np.median(penalty(target.volume, draw_endmembers(each, 2000, rng)))
        for each in (flat, target)
    )
    return loose / tight


def _trace(target, sweeps, fast, seed):
    chain = Chain(target, dispersed_state(target, np.random.default_rng(seed)), None, fast)
    chain.warm_up(WARM_UP)
    chain.run(1, sweeps // BATCHES)
    return chain.run(sweeps)


def segment_target(face_weight):
    """Two endmembers in two bands, and five pixels, some of them below zero."""
    reference = np.array([[0.5, 4.0], [4.0, 1.0]])
    return Target(
        np.array([[-0.6, 4.4], [0.9, 2.6], [2.2, 2.9], [3.1, 0.4], [4.6, -0.3]]),
        reference,
        Bounds.on_scores(2, 2),
        VolumePenalty.named("parallelepiped", 2, reference).weighted(0.004),
        shape_prior(2, 2, shaded=False),
        width=3.0,
        face_weight=np.full(2, face_weight),
        noise_prior=None,
    )


def _segment_summaries(spectra):
    """These are the same under either labelling."""
    return {
        "first band": spectra[..., 0].mean(axis=-1),
        "second band": spectra[..., 1].mean(axis=-1),
        "mean square": np.square(spectra).mean(axis=(-1, -2)),
        "square length": np.square(spectra[..., 0, :] - spectra[..., 1, :]).sum(axis=-1),
        "near zero": np.exp(-2 * spectra).mean(axis=(-1, -2)),
    }


def segment_means(target, n_nodes):
    """Posterior means by Gauss-Legendre in four dimensions, with the abundances in closed form."""
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    index = np.indices((n_nodes,) * 4).reshape(4, -1).T
    spectra = (6.0 * (nodes + 1))[index].reshape(-1, 2, 2)
    cost = penalty(target.shape, spectra) + penalty(target.volume, spectra)
    cost += np.square(spectra).sum(axis=(1, 2)) / (2 * target.width**2)
    mass = weights[index].prod(axis=1) * np.exp(-cost)
    edge = spectra[:, 1] - spectra[:, 0] + 1e-6  # the grid holds segments of no length
    length = np.linalg.norm(edge, axis=1)
    for pixel in target.scores:
        distances = np.square(pixel - spectra).sum(axis=2)
        along = ((pixel - spectra[:, 0]) * edge).sum(axis=1) / length
        inside = math.sqrt(2 * math.pi) * (ndtr(length - along) - ndtr(-along)) / length
        inside *= np.exp((along**2 - distances[:, 0]) / 2)
        mass *= inside + np.exp(-distances / 2) @ target.face_weight[::-1]
    return {name: mass @ each / mass.sum() for name, each in _segment_summaries(spectra).items()}


def quadrature_test(face_weight, sweeps, n_nodes, seed=0):
    target, scores = segment_target(face_weight), {}
    drawn = _segment_summaries(_trace(target, sweeps, True, seed).endmembers)
    for name, exact in segment_means(target, n_nodes).items():
        mean, error = _mean_and_error(drawn[name])
        scores[name] = (mean - exact) / error
    return scores


def gibbs_test(name, sweeps, seed=0):
    """The fast chain against plain Gibbs, which runs five times as long, on one set of data."""
    rng = np.random.default_rng(seed)
    target = replace(TARGETS[name], scores=np.zeros((40, REFERENCE.shape[1])))
    state = replace(draw_state(target, REFERENCE, rng), variance=0.1**2)
    target = replace(target, scores=draw_scores(state))

    def summaries(trace):
        mixes = in_plane(trace.endmembers, target)[:, target.n_fixed :]
        mixes = mixes.max(axis=1)[:, target.n_fixed :]  # whatever the labels
        values = {"log variance": np.log(trace.variance)}
        for k, reach in enumerate(mixes.T):
            values |= {f"reach {k}": reach, f"spread {k}": np.abs(reach - reach.mean())}
        if target.learn_face_weight:
            values["log weight"] = np.log(trace.face_weight).mean(axis=1)
        return values

    fast, plain = _trace(target, sweeps, True, seed), _trace(target, 5 * sweeps, False, seed + 1)
    return _z_scores(summaries(fast), summaries(plain))


def worst(scores):
    return float(np.abs(list(scores.values())).max())

"""Effective sample sizes (ESS) of the sampler and of plain Gibbs sampling."""

import time

import numpy as np

import xunmix
from xunmix.core.fit.methods import ClassicMethod
from xunmix.core.fit.point_fit import FitInput
from xunmix.core.numerics.mcmc_diagnostics import diagnose
from xunmix.core.posterior.chain import Chain, dispersed_state
from xunmix.core.posterior.frames import classic_frame

MODEL = xunmix.Model.classic()
GIBBS_ESS = 100  # a Gibbs run stops at this effective sample size
THINNING = 20


def fast_run(scene, seed):
    """In-plane (chain, draw, endmember, coordinate) draws, and the whole call's CPU seconds."""
    start = time.process_time()
    result = scene.cube.unmix(len(scene.endmembers), model=MODEL, seed=seed)
    seconds = time.process_time() - start
    return result.endmembers_draws.values @ np.linalg.pinv(scene.endmembers.values), seconds


def gibbs_run(scene, seed, most_seconds):
    """The same for one thinned chain, which is charged for its sweeps alone."""
    rng, pixels = np.random.default_rng(seed), scene.cube.values.astype(float)
    given = FitInput(pixels, len(scene.endmembers), MODEL, rng, pixels[:0])
    frame = classic_frame(ClassicMethod().solve(given), MODEL)
    chain = Chain(frame.target, dispersed_state(frame.target, rng), None, fast=True)
    chain.warm_up(100)  # a free start within the posterior
    chain.fast, parts, seconds = False, [], 0.0
    to_plane = np.linalg.pinv(frame.scores(scene.endmembers.values))
    while True:
        start = time.process_time()
        parts.append(chain.run(25, THINNING).endmembers @ to_plane)
        seconds += time.process_time() - start
        draws = np.concatenate(parts)[None]
        if seconds > most_seconds or worst_ess(draws) > GIBBS_ESS:
            return draws, seconds


def worst_ess(draws):
    return float(diagnose(draws).bulk.min())


def most_ess(slow, posterior):
    """The most that a chain with such short jumps can hold, given draws that span the posterior.

    A reversible chain with lag-one correlation r has an autocorrelation time of at least
    (1 + r) / (1 - r), and its mean square jump is 2 (1 - r) times the variance. Jumps are well
    measured in a run far too short for its own ESS to mean anything.
    """
    by_label = [
        each[:, :, np.argsort(each.mean(axis=(0, 1)).argmax(axis=1))] for each in (slow, posterior)
    ]
    gap = np.square(np.diff(by_label[0], axis=1)).mean(axis=(0, 1)) / 2
    gap /= by_label[1].var(axis=(0, 1))
    return float((slow.shape[1] * gap / (2 - gap)).min())

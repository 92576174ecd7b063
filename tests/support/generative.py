"""Exact draws from the model, written from its definition and without the sampler's code."""

import itertools
import math
from functools import cache

import numpy as np

from xunmix.core.posterior.target import Unknowns


def penalty(measure, endmembers):
    """gamma J of (..., endmember, score) spectra."""
    rows = measure.left @ endmembers
    rows = rows if measure.right is None else rows @ measure.right
    det = np.linalg.det(rows @ rows.swapaxes(-1, -2) + measure.ridge * np.eye(len(measure.left)))
    return math.exp(measure.log_gamma) * (np.log(det) if measure.logarithmic else det)


def draw_endmembers(target, count, rng):
    """By rejection from the normal base prior, since neither penalty is ever negative."""
    bounds, held, kept = target.bounds, target.n_fixed, []
    while sum(map(len, kept)) < count:
        drawn = rng.normal(0, target.width, (20000, *target.reference.shape))
        drawn = np.abs(drawn) if bounds.first_band.any() else drawn
        drawn[:, :held] = target.reference[:held]
        drawn = drawn[(bounds.decode(drawn) + bounds.offset >= 0).all(axis=(1, 2))]
        cost = penalty(target.shape, drawn) + penalty(target.volume, drawn)
        kept.append(drawn[rng.standard_exponential(len(drawn)) > cost])
    return np.concatenate(kept)[:count]


@cache
def _faces(k, brightness_sd):
    """Each face's materials and volume, and a table of quantiles of the sum for each face size."""
    faces = np.array(list(itertools.product([False, True], repeat=k))[1:])
    sums, levels = np.linspace(max(1 - 8 * brightness_sd, 0), 1 + 9 * brightness_sd, 4001), []
    for order in range(k):
        density = sums**order * np.exp(-0.5 * np.square((sums - 1) / (brightness_sd or 1)))
        levels.append(np.append(0, np.cumsum(density[1:] + density[:-1])) / math.factorial(order))
    levels = np.array(levels)
    return faces, levels[faces.sum(axis=1) - 1, -1], sums, levels / levels[:, -1:]


def draw_amounts(face_weight, brightness_sd, n_pixels, rng):
    """(endmember, pixel) amounts: a face, a uniform point on it, and a brightness."""
    faces, volumes, sums, levels = _faces(len(face_weight), brightness_sd)
    chances = np.where(faces, 1, face_weight).prod(axis=1) * volumes
    held = faces[rng.choice(len(faces), n_pixels, p=chances / chances.sum())].T
    scaled_abundances = rng.standard_exponential(held.shape) * held
    level = rng.random(n_pixels)
    by_size = np.array([np.interp(level, each, sums) for each in levels])
    return (
        scaled_abundances
        / scaled_abundances.sum(axis=0)
        * by_size[held.sum(axis=0) - 1, np.arange(n_pixels)]
    )


def draw_state(target, endmembers, rng):
    """All other unknowns from their priors."""
    n_pixels, tail_dof = len(target.scores), target.tail_dof
    face_weight = target.face_weight.copy()
    if target.learn_face_weight:
        face_weight = rng.standard_exponential(len(face_weight))
    precision = np.ones(n_pixels)
    if tail_dof < math.inf:
        precision = rng.chisquare(tail_dof, n_pixels) / tail_dof
    variance = 1.0
    if target.noise_prior is not None:
        variance = target.noise_prior[1] / rng.standard_gamma(target.noise_prior[0])
    scaled_abundances = np.ascontiguousarray(
        draw_amounts(face_weight, target.brightness_sd, n_pixels, rng)
    )
    return Unknowns(endmembers.copy(), scaled_abundances, precision, variance, face_weight, rng)


def draw_scores(state):
    signal = state.scaled_abundances.T @ state.endmembers
    sd = np.sqrt(state.variance / state.precision)[:, None]
    return signal + sd * state.rng.standard_normal(signal.shape)

"""Rank-normalised split R-hat and effective sample sizes, for many quantities at once.

After Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), doi:10.1214/20-BA1221. Draws are
(chain, draw, ...), and each result has the trailing shape.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.special import ndtri

from xunmix.core.numerics.jit import Array

FEWEST_DRAWS = 4


class Diagnostics(NamedTuple):
    rhat: Array
    bulk: Array
    tail: Array


def diagnose(draws: Array) -> Diagnostics:
    """R-hat and both sample sizes. A constant, as in a fixed endmember, counts as converged."""
    n_chains, n_draws, *shape = draws.shape
    half = n_draws // 2
    halves = np.concatenate([draws[:, :half], draws[:, n_draws - half :]])
    series = np.ascontiguousarray(halves.reshape(2 * n_chains * half, -1).T)
    constant = series.min(axis=1) == series.max(axis=1)
    ranks = _ranks(series)
    middle = np.median(series, axis=1, keepdims=True)
    count = series.shape[1]
    scores = ndtri((np.arange(count) + 0.625) / (count + 0.25)).astype(np.float32)

    def split(values: Array) -> Array:
        return values.reshape(len(series), 2 * n_chains, half).astype(np.float32, copy=False)

    with np.errstate(all="ignore"):
        normal, folded = split(scores[ranks]), split(scores[_ranks(np.abs(series - middle))])
        rhat = np.maximum(_rhat(normal), _rhat(folded))
        tails = [_ess(split(ranks <= share * (count - 1))) for share in (0.05, 0.95)]
        values = rhat, _ess(normal), np.minimum(*tails)
    ideal = 1.0, count, count
    return Diagnostics(
        *(
            np.where(constant, best, each).reshape(shape)
            for each, best in zip(values, ideal, strict=True)
        )
    )


def _ranks(series: Array) -> Array:
    """Ties, as at a bound of zero, are broken in a fixed order that favours no chain."""
    shuffle = np.random.default_rng(0).permutation(series.shape[1])
    ranks = np.empty(series.shape, np.int32)
    order = shuffle[np.argsort(series[:, shuffle], axis=1)]
    np.put_along_axis(ranks, order, np.arange(series.shape[1], dtype=np.int32), axis=1)
    return ranks


def _variances(chains: Array) -> tuple[Array, Array]:
    """The within-chain and the pooled variance of (quantity, chain, draw) values."""
    length = chains.shape[2]
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (length - 1) / length + chains.mean(axis=2).var(axis=1, ddof=1)


def _rhat(chains: Array) -> Array:
    within, overall = _variances(chains)
    return np.sqrt(overall / within)


def _ess(chains: Array) -> Array:
    """The effective sample size of (quantity, chain, draw) values, by Geyer's monotone sequence."""
    _, n_chains, length = chains.shape
    within, overall = _variances(chains)
    size = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(chains - chains.mean(axis=2, keepdims=True), size)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    lags = length // 2 * 2
    correlation = (
        1 - (within[:, None] - fft.irfft(power, size)[:, :lags] / length) / overall[:, None]
    )
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation.reshape(len(chains), -1, 2).sum(axis=2), axis=1)
    count = n_chains * length
    return count / np.maximum(2 * pairs.clip(0).sum(axis=1) - 1, 1 / np.log10(count))

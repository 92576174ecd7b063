"""Draws of the endmembers and the noise, from a point fit."""

from dataclasses import dataclass

import numpy as np

from xunmix.core.diagnostics import FEWEST_DRAWS, Diagnostics, diagnose
from xunmix.core.frames import Frame, noise_ratios
from xunmix.core.jit import Array
from xunmix.core.sampler.chain import Trace
from xunmix.core.sampler.run import MOST_SWEEPS, Run, Runner, in_plane, passes

_MOST_WORK = 6e7  # pixels times endmembers times sweeps of one chain, for a run of its own length
_FEWEST_SWEEPS = 1200


@dataclass(frozen=True)
class Draws:
    """Arrays are (chain, draw, ...), and diagnostics the worst of each endmember."""

    endmembers: Array
    noise_ratio: Array
    absence: Array
    mode_shift: Array  # (endmember, band): the mode less the mean
    diagnostics: Diagnostics
    n_sweeps: int
    n_pixels: int


def draw_posterior(
    frame: Frame,
    runner: Runner,
    n_chains: int,
    n_draws: int | None,
    fast: bool,
    seeds: np.random.SeedSequence,
) -> Draws:
    """``n_draws`` of each chain; or, if None, as many as convergence takes."""
    target, (decoding, *chain_seeds) = frame.target, seeds.spawn(n_chains + 1)
    run = Run.warmed_up(target, runner, fast, [np.random.default_rng(s) for s in chain_seeds])
    checked: dict[int, tuple[Trace, Array, Diagnostics]] = {}

    def check(trace: Trace) -> tuple[Array, Diagnostics]:
        if id(trace) not in checked:
            spectra = frame.spectra(trace.endmembers, np.random.default_rng(decoding))
            both = np.concatenate([in_plane(trace.endmembers, target), spectra], axis=3)
            checked.clear()
            checked[id(trace)] = trace, spectra, _worst(both)
        return checked[id(trace)][1:]

    def has_converged(trace: Trace) -> bool:
        return passes(_worst(in_plane(trace.endmembers, target))) and passes(check(trace)[1])

    affordable = int(_MOST_WORK / (len(target.scores) * len(target.reference)))
    most_sweeps = min(max(affordable, _FEWEST_SWEEPS), MOST_SWEEPS)
    trace = run.extend(n_draws) if n_draws else run.until(has_converged, most_sweeps)
    spectra, diagnostics = check(trace)
    return Draws(
        spectra,
        noise_ratios(frame, trace.variance, np.random.default_rng(decoding)),
        trace.absence,
        mode_shift(in_plane(trace.endmembers, target), spectra),
        diagnostics,
        trace.variance.shape[1] * run.sweeps_each,
        len(target.scores),
    )


def _worst(draws: Array) -> Diagnostics:
    if draws.shape[1] < FEWEST_DRAWS:
        return Diagnostics(*np.full((3, draws.shape[2]), np.nan))
    each = [diagnose(draws[:, :, k]) for k in range(draws.shape[2])]
    rhat, bulk, tail = np.moveaxis(np.array(each), 1, 0)
    return Diagnostics(rhat.max(axis=1), bulk.min(axis=1), tail.min(axis=1))


def mode_shift(skewed: Array, values: Array) -> Array:
    """The mode of ``values`` less their mean, where only the ``skewed`` coordinates are not normal.

    By the Edgeworth expansion, the mode of a whitened z lies at -E[z |z|^2] / 2. That is shrunk by
    the share of it that so few draws would show by chance.
    """
    count = skewed.shape[0] * skewed.shape[1]
    rows, flat = skewed.reshape(count, -1), values.reshape(count, -1)
    axes, sizes, _ = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    z = axes[:, sizes > 1e-6 * sizes[0]] * np.sqrt(count)
    terms = z * (np.square(z).sum(axis=1) - z.shape[1] - 2)[:, None]
    skew = terms.mean(axis=0)
    skew *= max(1 - 2 * terms.var(axis=0).sum() / count / max(skew @ skew, 1e-300), 0)
    shift = -skew / 2 / max(np.linalg.norm(skew) / 2, 1)  # the expansion fails past one sd
    return ((z @ shift) @ (flat - flat.mean(axis=0)) / count).reshape(values.shape[2:])

"""Several chains, run in rounds until they agree."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from xunmix.core.mixing.linear import Estimator
from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.mcmc_diagnostics import Diagnostics
from xunmix.core.posterior.chain import Chain, Trace, dispersed_state
from xunmix.core.posterior.target import Target, Tuning, Unknowns

MOST_RHAT, LEAST_ESS = 1.01, 400
# Chains that fall short of that may still be precise enough. Their Monte Carlo error, over the
# reported standard deviation, must then be slight; or small, once they have cost much.
SLIGHT_ERROR, SMALL_ERROR = 0.025, 0.1
PRECISE, LOOSE_RHAT = "precise enough", 1.1  # past this R-hat they still do not count as converged
_COSTLY = 3.5e6  # pixels times endmembers times sweeps of one chain: about a second
MOST_SWEEPS = 4800  # of each chain, when the run decides its own length
WARM_UP = 60
_FIRST_DRAWS, _MORE_DRAWS, _MOST_DRAWS = 300, 100, 600
# Pixels times endmembers times sweeps in one task: about a second, so that Ctrl-C is prompt.
_TASK_WORK = 3e6


class ChainState(NamedTuple):
    """A chain between two tasks, with the draws of the last one."""

    state: Unknowns
    tuning: Tuning | None
    trace: Trace | None = None


# Calls ``advance`` for each chain, perhaps side by side.
Runner = Callable[[Target, Sequence[ChainState], bool, int, int], Sequence[ChainState]]


def advance(
    target: Target, chain_state: ChainState, fast: bool, n_draws: int, sweeps_each: int
) -> ChainState:
    """Run one chain for ``n_draws``, or warm it up if ``sweeps_each`` is zero.

    The state is copied first, so that a scheduler can run a lost task again.
    """
    chain = Chain(target, *copy.deepcopy(chain_state[:2]), fast)
    with one_blas_thread():
        if not sweeps_each:
            chain.warm_up(n_draws)
        trace = chain.run(n_draws, sweeps_each) if sweeps_each else None
    return ChainState(chain.state, chain.tuning, trace)


@dataclass
class Run:
    target: Target
    runner: Runner
    fast: bool
    chain_states: Sequence[ChainState]
    trace: Trace | None = None  # (chain, draw, ...)
    sweeps_each: int = 1

    @classmethod
    def warmed_up(
        cls, target: Target, runner: Runner, fast: bool, rngs: Sequence[np.random.Generator]
    ) -> "Run":
        run = cls(
            target, runner, fast, [ChainState(dispersed_state(target, rng), None) for rng in rngs]
        )
        for count in run._portions(WARM_UP):
            run.chain_states = runner(target, run.chain_states, fast, count, 0)
        return run

    def extend(self, n_draws: int) -> Trace:
        """All the draws so far, after this many more."""
        traces = [] if self.trace is None else [self.trace]
        for count in self._portions(n_draws):
            self.chain_states = self.runner(
                self.target, self.chain_states, self.fast, count, self.sweeps_each
            )
            each = [
                aligned(chain_state.trace, self.target)
                for chain_state in self.chain_states
                if chain_state.trace
            ]
            traces.append(Trace(*map(np.stack, zip(*each, strict=True))))
        self.trace = Trace(*(np.concatenate(parts, axis=1) for parts in zip(*traces, strict=True)))
        return self.trace

    def rounds(self, most_sweeps: int) -> Iterator[Trace]:
        """Ever longer traces, thinned so that the number of draws stays bounded."""
        trace = self.extend(_FIRST_DRAWS)
        yield trace
        while self.n_sweeps + _MORE_DRAWS * self.sweeps_each <= most_sweeps:
            if trace.variance.shape[1] >= _MOST_DRAWS:
                self.trace = Trace(*(part[:, 1::2] for part in trace))
                self.sweeps_each *= 2
            trace = self.extend(_MORE_DRAWS)
            yield trace

    @property
    def n_sweeps(self) -> int:
        """Of each chain, since the warm-up."""
        return 0 if self.trace is None else self.trace.variance.shape[1] * self.sweeps_each

    @property
    def is_costly(self) -> bool:
        return self.n_sweeps * len(self.target.scores) * len(self.target.reference) > _COSTLY

    def _portions(self, count: int) -> list[int]:
        """Split a number of draws into tasks of bounded work."""
        work = len(self.target.scores) * len(self.target.reference) * self.sweeps_each
        most = max(int(_TASK_WORK / work), 1)
        return [min(most, count - done) for done in range(0, count, most)]


def in_plane(endmembers: Array, target: Target) -> Array:
    """(..., k, k): drawn endmembers as mixes of the reference's, where chains are slowest."""
    return Estimator.of(target.reference, np.inf if target.brightness_sd else 0).mean(endmembers)


def aligned(trace: Trace, target: Target) -> Trace:
    """Relabel any draw whose vertices have changed places."""
    mixes, free = in_plane(trace.endmembers, target), slice(target.n_fixed, None)
    swapped = (mixes.argmax(axis=2) != np.arange(mixes.shape[1])).any(axis=1)
    for draw in np.flatnonzero(swapped):
        order = linear_sum_assignment(-mixes[draw, free, free].T)[1] + target.n_fixed
        trace.endmembers[draw, free] = trace.endmembers[draw, order]
        trace.face_weight[draw, free] = trace.face_weight[draw, order]
    return trace


def passes(diagnostics: Diagnostics) -> bool:
    rhat, bulk, tail = diagnostics
    return bool(rhat.max() < MOST_RHAT and min(bulk.min(), tail.min()) > LEAST_ESS)


def is_precise(diagnostics: Diagnostics, share: Array, is_costly: bool) -> bool:
    """``share`` is the chains' part of each endmember's reported variance."""
    _, bulk, tail = diagnostics  # chains that disagree have small sample sizes too
    error = np.sqrt(share / np.minimum(bulk, tail)).max()
    return bool(error < (SMALL_ERROR if is_costly else SLIGHT_ERROR))

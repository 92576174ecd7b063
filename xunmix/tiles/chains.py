"""Run Markov chains side by side, on whichever dask scheduler is in use."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import dask

from xunmix.core.posterior.run import ChainState, Runner, advance
from xunmix.core.posterior.target import Target
from xunmix.tiles.progress import bar


@contextmanager
def chain_runner() -> Iterator[Runner]:
    """A runner that counts its sweeps on a progress bar."""
    with bar(None, "Sampling", unit="sweeps") as meter:

        def run(
            target: Target,
            chain_states: Sequence[ChainState],
            fast: bool,
            n_draws: int,
            sweeps_each: int,
        ) -> Sequence[ChainState]:
            shared = _opaque(target)
            tasks = [
                dask.delayed(advance)(shared, _opaque(chain_state), fast, n_draws, sweeps_each)
                for chain_state in chain_states
            ]
            done = dask.compute(*tasks)
            meter.update(n_draws * max(sweeps_each, 1))
            return done

        yield run


def _opaque(value: object) -> object:
    """Wrap a value so that dask neither hashes it nor searches it for tasks."""
    return dask.delayed(value, name=f"chain-{uuid.uuid4().hex}", traverse=False)

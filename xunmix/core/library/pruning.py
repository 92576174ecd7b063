"""Which spectra of a large library a scene holds.

The cost of a set of spectra is the misfit of the scene's prototypes in units of their variance,
plus a price for each spectrum that a prototype uses, and a higher one for each in the set. A local
search adds, drops and swaps spectra until no move lowers it.
"""

import math
from typing import NamedTuple

import numpy as np

from xunmix.core.library.problem import Library
from xunmix.core.library.prototypes import Prototypes, prototypes
from xunmix.core.numerics.active_set import entry_gains, exit_losses, solve_sparse
from xunmix.core.numerics.jit import Array

_USE_PRICE = 4.0  # two standard deviations
_PIXEL_PRICE = 2.0  # Akaike's; a higher one drops true spectra from noisy pixels
_TRIED = 4  # of the most promising spectra, in each move
_MOST_SWEEPS = 8


class Choice(NamedTuple):
    """A set of spectra, with its fit to the prototypes."""

    kept: tuple[int, ...]  # in library order
    scaled_abundances: Array  # (prototype, kept)
    cost: float


class _Search:
    def __init__(self, library: Library, scene: Prototypes, most: int) -> None:
        self.library, self.scene, self.most = library, scene, most
        self.pulls = library.pulls(scene.means)
        self.whitened = scene.means * library.weight
        # The best of many useless spectra gains about this much by chance.
        self.set_price = 4 * math.log(len(library.spectra)) + 2 * math.sqrt(len(scene.means))
        self.tried: dict[tuple[int, ...], Choice] = {}

    def fit(self, spectra: set[int]) -> Choice:
        kept = tuple(sorted(spectra))
        if kept not in self.tried:
            self.tried[kept] = self._fit(kept)
        return self.tried[kept]

    def _fit(self, kept: tuple[int, ...]) -> Choice:
        rows, variance = list(kept), self.scene.variance
        gram = self.library.gram[np.ix_(rows, rows)]
        scaled_abundances = solve_sparse(
            self.pulls.take(rows, 1), gram, _USE_PRICE * variance[:, None]
        )
        misfit = np.square(self.whitened - scaled_abundances @ self.library.whitened[rows]).sum(
            axis=1
        )
        prices = _USE_PRICE * np.count_nonzero(scaled_abundances) + self.set_price * len(kept)
        return Choice(kept, scaled_abundances, float((misfit / variance).sum() + prices))

    def promising(self, choice: Choice) -> Array:
        """The spectra outside the set whose addition could lower the cost most."""
        scaled_abundances = np.zeros_like(self.pulls)
        scaled_abundances[:, choice.kept] = choice.scaled_abundances
        gains = entry_gains(scaled_abundances, self.pulls, self.library.gram, len(choice.kept))
        worth = np.maximum(gains / self.scene.variance[:, None] - _USE_PRICE, 0).sum(axis=0)
        worth[list(choice.kept)] = -1
        return np.argsort(-worth, kind="stable")[:_TRIED]

    def grown(self, choice: Choice) -> Choice:
        """The best set with one more spectrum."""
        return _best(*(self.fit({*choice.kept, int(new)}) for new in self.promising(choice)))

    def shrunk(self, choice: Choice) -> Choice:
        """The set after dropping spectra, one at a time, for as long as that lowers the cost."""
        while len(choice.kept) > 1:
            gram = self.library.gram[np.ix_(choice.kept, choice.kept)]
            losses = exit_losses(choice.scaled_abundances, gram) / self.scene.variance[:, None]
            worth = np.where(choice.scaled_abundances > 0, losses - _USE_PRICE, 0).sum(axis=0)
            weakest = np.argsort(worth, kind="stable")[:_TRIED]
            smaller = _best(*(self.fit({*choice.kept} - {choice.kept[i]}) for i in weakest))
            if smaller.cost >= choice.cost:
                break
            choice = smaller
        return choice

    def improved(self, choice: Choice) -> Choice:
        """One sweep: add spectra while the cost falls, and then try to replace each."""
        while len(choice.kept) < self.most:
            larger = self.shrunk(self.grown(choice))
            if larger.cost >= choice.cost:
                break
            choice = larger
        for old in choice.kept:
            if old in choice.kept:
                swapped = self.grown(self.fit({*choice.kept} - {old}))
                choice = self.shrunk(swapped) if swapped.cost < choice.cost else choice
        return choice


def _best(*choices: Choice) -> Choice:
    return min(choices, key=lambda choice: choice.cost)


def choose_spectra(
    library: Library, pixels: Array, noise_sd: float | None, most: int
) -> tuple[list[int], float]:
    """The indices of at most ``most`` spectra, and the ``price`` that ``solve_sparse`` takes."""
    scene = prototypes(library, pixels, None if noise_sd is None else noise_sd**2)
    search = _Search(library, scene, most)
    choice = search.grown(search.fit(set()))
    for _ in range(_MOST_SWEEPS):
        before, choice = choice, search.improved(search.shrunk(choice))
        if choice.kept == before.kept:
            break
    return list(choice.kept), _PIXEL_PRICE * scene.pixel_variance

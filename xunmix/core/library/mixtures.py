"""The prior of class unmixing: random mixtures of a library's spectra.

A mixture holds a few classes, a few spectra of each, and a brightness.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xunmix.core.numerics.jit import Array

# The shares of pixels with one to four classes, before the scene has had its say.
_CLASS_COUNTS = (0.35, 0.35, 0.2, 0.1)
_EVENNESS = 2.0  # the Dirichlet concentration among the spectra of a class
# Log brightness is normal: narrowly for slope and sunlit texture, and now and then for shadow.
_LIGHT_SD, _SHADOW_SD, _SHADOW_SHARE = 0.12, 0.5, 0.1


class Mixtures(NamedTuple):
    amounts: sparse.csr_array  # (mixture, spectrum), with rows that sum to one
    abundances: Array  # (mixture, class)
    brightness: Array  # (mixture,)

    def of(self, spectra: Array) -> Array:
        """The (mixture, ...) values that (spectrum, ...) values mix to."""
        return self.amounts @ spectra * self.brightness[:, None]


@dataclass(frozen=True)
class MixturePrior:
    labels: Array  # (spectrum,): its class, counted from zero
    class_weights: Array  # (class,): how often each is drawn, up to a factor
    class_counts: Array  # the probability of one class, of two, and so on
    brightness: float | None = None  # the median; None holds it at one
    # A pixel is larger than the samples of a library, so it averages two of each class.
    spectra_of_a_class: int = 2

    @classmethod
    def of(cls, labels: Array) -> "MixturePrior":
        """With classes as common as they are in the library."""
        sizes = np.bincount(labels)
        counts = np.array(_CLASS_COUNTS[: len(sizes)])
        return cls(labels, sizes, counts / counts.sum())

    def draw(self, count: int, rng: np.random.Generator) -> Mixtures:
        sizes, most = np.bincount(self.labels), len(self.class_counts)
        # The first to arrive in an exponential race are a weighted draw without replacement.
        arrivals = rng.exponential(size=(count, len(sizes))) / self.class_weights
        classes = arrivals.argsort(axis=1)[:, :most]
        last = np.searchsorted(np.cumsum(self.class_counts)[:-1], rng.random((count, 1)))
        shares = rng.exponential(size=classes.shape) * (np.arange(most) <= last)
        shares /= shares.sum(axis=1, keepdims=True)
        abundances = np.zeros((count, len(sizes)))
        np.put_along_axis(abundances, classes, shares, axis=1)

        within = rng.gamma(_EVENNESS, size=(count, most, self.spectra_of_a_class))
        within *= (shares / within.sum(axis=2))[..., None]
        places = (rng.random(within.shape) * sizes[classes, None]).astype(int)
        places += (np.cumsum(sizes) - sizes)[classes, None]
        members = np.argsort(self.labels, kind="stable")[places]
        rows = np.arange(count + 1) * within[0].size
        amounts = sparse.csr_array(
            (within.ravel(), members.ravel(), rows), (count, len(self.labels))
        )
        return Mixtures(amounts, abundances, self._light(count, rng))

    def _light(self, count: int, rng: np.random.Generator) -> Array:
        if self.brightness is None:
            return np.ones(count)
        spread = np.where(rng.random(count) < _SHADOW_SHARE, _SHADOW_SD, _LIGHT_SD)
        return self.brightness * np.exp(spread * rng.standard_normal(count))

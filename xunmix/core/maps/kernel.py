"""What a map kernel must offer."""

from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple, Protocol

from xunmix.core.numerics.jit import Array


class Gaps(NamedTuple):
    """For pixels whose gaps were filled: how their Gaussians differ from those of whole pixels."""

    measured: Array  # (pixel, used band) booleans
    shift: Array  # (pixel, endmember), of the scaled abundances' mean
    cov: Array  # (pixel, endmember, endmember), added to their covariance
    inflation: Array  # (pixel,): the most that any one variance is multiplied by


class MapKernel(Protocol):
    strip_pixels: int
    layers: dict[str, int | None]  # rows of each variable; None for a map with no such dimension

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array: ...


def layer_rows(layers: Mapping[str, int | None]) -> dict[str, slice]:
    """Where each variable lies in a kernel's output."""
    ends = list(accumulate((rows or 1 for rows in layers.values()), initial=0))
    return {name: slice(*ends[i : i + 2]) for i, name in enumerate(layers)}

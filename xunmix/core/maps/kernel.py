"""What a map kernel is given, and what it must offer."""

import math
from dataclasses import dataclass
from typing import Protocol

from xunmix.core.mixing.prior import AbundancePrior
from xunmix.core.numerics.jit import Array

CONSTRAINTS = ("full", "scaled", "nonnegative", "none")


class MapKernel(Protocol):
    strip_pixels: int
    layers: dict[str, int | None]  # rows of each variable; None for a map with no such dimension

    def __call__(self, strip: Array, *others: Array) -> Array: ...


@dataclass(frozen=True)
class PixelModel:
    """How pixels arise. Arrays cover the used bands only."""

    endmembers: Array
    encoder: Array  # rows that take a pixel to scores with unit noise
    prior: AbundancePrior
    constraint: str
    freedom: float = math.inf
    draws: Array | None = None  # (draw, endmember, band)

    @property
    def whitened(self) -> Array:
        return self.endmembers @ self.encoder.T

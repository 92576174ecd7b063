"""What a map kernel must offer."""

from typing import Protocol

from xunmix.core.numerics.jit import Array


class MapKernel(Protocol):
    strip_pixels: int
    layers: dict[str, int | None]  # rows of each variable; None for a map with no such dimension

    def __call__(self, strip: Array, *others: Array) -> Array: ...

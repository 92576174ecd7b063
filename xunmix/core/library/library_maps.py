"""The map kernels that solve for each pixel's best mix of a library's spectra.

They work on whole spectra in float64: among near-equal spectra, the rounding of a projection would
let the memory layout decide which is chosen.
"""

import numpy as np

from xunmix.core.library.problem import Library, normalised
from xunmix.core.maps.kernel import Gaps
from xunmix.core.mixing.constraints import Constraint
from xunmix.core.numerics.active_set import solve_sparse
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import sparse_product, squared_lengths
from xunmix.core.pixels.projection import Projector


class LibraryMaps:
    strip_pixels = 1024

    def __init__(
        self,
        library: Library,
        k: int,
        constraint: Constraint,
        used: Array,
        nodata: tuple[float, ...],
    ) -> None:
        self.library, self.constraint, self.bands = library, constraint, np.flatnonzero(used)
        centre = np.abs(library.spectra).mean(axis=0)
        self.validator = Projector.spanning(centre[None], centre, used, nodata)
        self.layers: dict[str, int | None] = {"abundances": k, "rmse": None}
        if constraint.has_brightness:
            self.layers["brightness"] = None

    def solve(self, pixels: Array) -> tuple[Array, dict[str, Array]]:
        """(pixel, spectrum) scaled abundances, and the (pixel, ...) maps other than ``rmse``."""
        raise NotImplementedError

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        valid = ~np.isnan(self.validator(strip)[1])
        pixels = strip.reshape(len(valid), -1)[valid].take(self.bands, axis=1).astype(np.float64)
        scaled_abundances, maps = self.solve(pixels)
        pixels -= sparse_product(scaled_abundances, self.library.spectra)
        maps["rmse"] = np.sqrt(squared_lengths(pixels) / len(self.bands))
        return stacked(maps, self.layers, valid)


def stacked(maps: dict[str, Array], layers: dict[str, int | None], valid: Array) -> Array:
    """A kernel's (layer, pixel) output, from (valid pixel, ...) maps."""
    rows = np.concatenate([np.atleast_2d(maps[name].T) for name in layers], dtype=np.float32)
    if valid.all():
        return rows
    out = np.full((len(rows), len(valid)), np.nan, np.float32)
    out[:, valid] = rows
    return out


class SparseMaps(LibraryMaps):
    """The best mix of those spectra that lower a pixel's misfit by ``price``."""

    def __init__(
        self,
        library: Library,
        price: float,
        constraint: Constraint,
        used: Array,
        nodata: tuple[float, ...],
    ) -> None:
        super().__init__(library, len(library.spectra), constraint, used, nodata)
        self.price = price

    def solve(self, pixels: Array) -> tuple[Array, dict[str, Array]]:
        scaled_abundances = solve_sparse(self.library.pulls(pixels), self.library.gram, self.price)
        abundances, brightness = normalised(scaled_abundances)
        shown = abundances if self.constraint.normalised else scaled_abundances
        return scaled_abundances, {"abundances": shown, "brightness": brightness}

"""The map kernels of class unmixing and of sparse unmixing."""

from collections.abc import Iterable

import numpy as np

from xunmix.core.jit import Array
from xunmix.core.library.class_errors import ClassErrors
from xunmix.core.library.classes import Classes, relative_misfit
from xunmix.core.library.few import mix, solve_sparse
from xunmix.core.library.problem import Library, as_fractions, energy
from xunmix.core.projection import Projector
from xunmix.core.solver import affine

_STRIP_VALUES = 2**16
_SPREADS = ("abundances_sd", "abundances_lower", "abundances_upper")


class LibraryMaps:
    """From a strip to its pulls, and from its amounts to its residuals, without BLAS."""

    def __init__(
        self, library: Library, used: Array, nodata: tuple[float, ...], probes: Array | None = None
    ) -> None:
        spectra, pullers = library.spectra, library.whitened * library.weight
        rows = np.concatenate([spectra, pullers, *([] if probes is None else [probes])])
        self.projector = Projector.spanning(rows, spectra.mean(axis=0), used, nodata)
        self.strip_pixels = max(_STRIP_VALUES // len(spectra), 256)
        matrix, offset = self.projector.linear(pullers)
        self.to_pulls = matrix, offset + library.firmness * library.total
        basis = self.projector.basis[:, used] / self.projector.unit
        self.spectra_scores = spectra @ basis.T
        self.centre_scores = basis @ self.projector.centre[used]

    def project(self, strip: Array) -> tuple[Array, Array, Array]:
        """Scores, leftovers and pulls. Invalid pixels have a NaN leftover, and pull on nothing."""
        scores, left = self.projector(strip)
        invalid = np.isnan(left)
        scores[invalid] = 0
        pulls = affine(scores, *self.to_pulls)
        pulls[invalid] = 0
        return scores, left, pulls

    def rmse(self, scores: Array, left: Array, amounts: Array) -> Array:
        residuals = scores + self.centre_scores - mix(amounts, self.spectra_scores)
        return np.sqrt((energy(residuals) + left) / self.projector.used.sum()) * self.projector.unit


class ClassMaps(LibraryMaps):
    """Class fractions and brightness; with ``errors``, their spread and interval too."""

    def __init__(
        self,
        classes: Classes,
        errors: ClassErrors | None,
        constraint: str,
        used: Array,
        nodata: tuple[float, ...],
    ) -> None:
        probes = classes.probes * classes.library.weight
        super().__init__(classes.library, used, nodata, probes)
        self.classes, self.errors = classes, errors
        self.to_probes = self.projector.linear(probes)
        self.probed_spectra = classes.probe(classes.library.spectra)
        k = classes.membership.shape[1]
        self.layers = _point_layers(k, constraint)
        self.layers |= {} if errors is None else dict.fromkeys(_SPREADS, k)

    def __call__(self, strip: Array, *others: Array) -> Array:
        scores, left, pulls = self.project(strip)
        probed = affine(scores, *self.to_probes)
        amounts = self.classes.solve(pulls, probed)
        fractions, brightness = self.classes.fractions(amounts)
        maps = {"abundances": fractions, "brightness": brightness}
        if self.errors is not None:
            misfit = relative_misfit(probed, amounts, self.probed_spectra)
            maps |= zip(_SPREADS, self.errors.spreads(fractions, misfit), strict=True)
        return _stacked(self.layers, maps | {"rmse": self.rmse(scores, left, amounts)})


class SparseMaps(LibraryMaps):
    """The best mix of those spectra that lower a pixel's misfit by ``price``."""

    def __init__(
        self,
        library: Library,
        price: float,
        constraint: str,
        used: Array,
        nodata: tuple[float, ...],
    ) -> None:
        super().__init__(library, used, nodata)
        self.gram, self.price, self.constraint = library.gram, price, constraint
        self.layers = _point_layers(len(self.gram), constraint)

    def __call__(self, strip: Array, *others: Array) -> Array:
        scores, left, pulls = self.project(strip)
        amounts = solve_sparse(pulls, self.gram, self.price)
        fractions, brightness = as_fractions(amounts)
        maps = {"abundances": amounts if self.constraint == "nonnegative" else fractions}
        maps |= {"brightness": brightness, "rmse": self.rmse(scores, left, amounts)}
        return _stacked(self.layers, maps)


def _point_layers(k: int, constraint: str) -> dict[str, int | None]:
    layers: dict[str, int | None] = {"abundances": k, "rmse": None}
    return layers | {"brightness": None} if constraint == "scaled" else layers


def _stacked(names: Iterable[str], maps: dict[str, Array]) -> Array:
    """The named (pixel, ...) maps as a kernel's output, blank where ``rmse`` is NaN."""
    stack = np.concatenate([np.atleast_2d(maps[name].T) for name in names], dtype=np.float32)
    stack[:, np.isnan(maps["rmse"])] = np.nan
    return stack

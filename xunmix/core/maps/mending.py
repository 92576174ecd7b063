"""Pixels with missing, clipped or spiked values, made whole so that any map kernel can take them.

Each gap is filled from the best fit to the pixel's other values, so the best fit to the whole
pixel is that same one. ``Gaps`` tells a kernel how much less sure it is.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from xunmix.core.maps.kernel import Gaps
from xunmix.core.mixing.laws import LINEAR, MixingLaw
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import products, sparse_product, squared_lengths
from xunmix.core.numerics.pivoting import solve_nonnegative
from xunmix.core.pixels.completion import Factors, Fit, fit_present, given_zeros, least_spike
from xunmix.core.pixels.marks import Marks
from xunmix.core.pixels.validity import blank_fills

_FIRM = 1e5  # a fixed sum's precision, over the precision that the bands give an abundance
_MOST_LIBRARY_AXES = 32
# Bands are too few if they leave a fraction as open as a uniform guess, and far less sure than
# all bands would.
_UNIFORM_VARIANCE, _FAR_LESS_SURE = 1 / 12, 4.0
_DRAWS = 8


@dataclass(frozen=True)
class PixelModel:
    """Where mixing is linear, a pixel is free amounts of some rows, random ones of the rest, and
    independent noise."""

    rows: Array  # (factor, band): k endmembers, then any nuisance terms, then the random rows
    weight: Array  # (band,): the inverse of the noise
    largest: float  # the largest value of any endmember or library spectrum
    k: int = 0
    n_free: int = 0
    brightness_sd: float = math.inf
    nonnegative: bool = False
    law: MixingLaw = LINEAR
    mean_sum: float = 1.0  # of the amounts, at a brightness of one

    @classmethod
    def of(cls, fitted: FittedModel) -> "PixelModel":
        """The same estimates of the abundances as the model's encoder gives for whole pixels."""
        space, at = fitted.space, fitted.typical_spectrum
        slope = np.abs(space.law.slope(at))
        vertices = space.law.to_linear(fitted.endmembers) / fitted.prior.mean_sum()
        free = np.vstack([vertices, *space.basis])
        weight, random = 1 / (fitted.metric * slope), free[:0]
        if fitted.patterns is not None:
            # The weakest pattern stands for the noise, and the others keep what they have beyond.
            _, sd, axes = np.linalg.svd(fitted.patterns / fitted.metric, full_matrices=False)
            random = (np.sqrt((sd - sd[-1]) * (sd + sd[-1]))[:, None] * axes)[:-1] / weight
            weight = weight / sd[-1]
        return cls(
            np.vstack([free, random]),
            weight,
            float(np.abs(vertices).max()),
            len(vertices),
            len(free),
            fitted.prior.brightness_sd,
            fitted.constraint.nonnegative,
            space.law,
            fitted.prior.mean_sum(),
        )

    @classmethod
    def of_library(cls, spectra: Array, weight: Array) -> "PixelModel":
        """For more spectra than the bands can tell apart: pixels vary as the spectra do.

        ``weight`` is relative. The noise is then set by the scene's misfit.
        """
        _, sd, axes = np.linalg.svd(spectra * weight, full_matrices=False)
        rows = (sd[:, None] * axes)[:_MOST_LIBRARY_AXES] / weight / math.sqrt(len(spectra))
        return cls(rows, weight, float(np.abs(spectra).max()))


class Mended(NamedTuple):
    """The pixels that had a gap and enough other values."""

    rows: Array  # (pixel,): their places among the pixels given
    lost: Array  # the places of those with too few values
    values: Array  # (pixel, used band), whole
    gaps: Gaps
    fit: Fit


@dataclass(frozen=True)
class Mender:
    model: PixelModel
    used: Array  # (band,) booleans
    nodata: tuple[float, ...]
    marks: Marks = field(repr=False)  # on the used bands
    usual_rmse: float  # that few whole pixels exceed

    def __call__(self, pixels: Array) -> Mended | None:
        """For (pixel, band) values as the cube holds them. None if all of them are whole."""
        model, k = self.model, self.model.k
        values, sides = self.marks.read(blank_fills(pixels[:, self.used], self.nodata))
        with np.errstate(all="ignore"):
            linear = model.law.to_linear(values)
            if model.law != LINEAR:
                sides = np.where(model.law.slope(values) < 0, -sides, sides)
                linear[~np.isfinite(linear)] = np.nan
        fit = fit_present(self._factors, linear * self._weight, sides)
        measured = fit.weights == 1
        if measured.all():
            return None
        flawed, enough = ~measured.all(axis=1), self._is_enough(fit, measured, sides)
        rows = np.flatnonzero(flawed & enough)
        if len(rows) < len(pixels):
            fit = Fit(*(each[rows] for each in fit))
            measured, values = measured[rows], values[rows]
        whole = fit.completed(sparse_product(self._best(fit), self._factors.rows))
        with np.errstate(all="ignore"):
            filled = model.law.from_linear(whole / self._weight)
        filled = np.where(np.isin(filled, self.nodata), np.nextafter(filled, np.inf), filled)
        gaps = Gaps(
            measured,
            fit.mean[:, :k] - products(whole, self._estimator[0]) - self._estimator[1],
            fit.cov[:, :k, :k] - self._cov[:k, :k],
            self._inflation(fit.cov),
        )
        lost = np.flatnonzero(flawed & ~enough)
        return Mended(rows, lost, np.where(measured, values, filled), gaps, fit)

    @property
    def least_spiked_rmse(self) -> float:
        """A pixel that fits better than this is not searched for spikes."""
        return self.usual_rmse * max(least_spike(*self.model.rows.shape), 1)

    def rmse(self, mended: Mended, maps: dict[str, Array]) -> Array:
        """Over each pixel's measured values, from a kernel's (row, pixel) maps."""
        model = self.model
        amounts = maps["abundances"] * maps.get("brightness", 1) * model.mean_sum
        amounts = np.ascontiguousarray(np.vstack([amounts, *maps.get("nuisance", [])]).T, float)
        with np.errstate(all="ignore"):
            mixes = model.law.from_linear(sparse_product(amounts, model.rows[: model.n_free]))
        residual = np.where(mended.gaps.measured, mended.values - mixes, 0)
        return np.sqrt(squared_lengths(residual) / mended.gaps.measured.sum(axis=1))

    def on_all_bands(self, values: Array) -> Array:
        """From (pixel, used band) to (pixel, band), as kernels take them."""
        if self.used.all():
            return values
        pixels = np.zeros((len(values), len(self.used)), values.dtype)
        pixels[:, self.used] = values
        return pixels

    def drawn(self, mended: Mended, rows: Array) -> list[Array]:
        """Other plausible (pixel, used band) values of these mended pixels, under the linear law.

        All pixels take the same random numbers, so that chunks do not matter.
        """
        factors, rng = self._factors, np.random.default_rng(0)
        size, n_bands = factors.rows.shape
        root = np.linalg.cholesky(mended.fit.cov[rows] + 1e-12 * np.eye(size))
        shifts = (
            sparse_product(root @ rng.normal(size=size), factors.rows) + rng.normal(size=n_bands)
            for _ in range(_DRAWS)
        )
        values, unknown = mended.values[rows], ~mended.gaps.measured[rows]
        return [values + unknown * shift / self._weight for shift in shifts]

    @cached_property
    def _weight(self) -> Array:
        weight = self.model.weight
        return weight if self.model.k else weight / (self.usual_rmse * np.median(weight))

    @cached_property
    def _factors(self) -> Factors:
        model, k, rows = self.model, self.model.k, self.model.rows * self._weight
        precision, pull = np.diag(np.arange(len(rows)) >= model.n_free) * 1.0, np.zeros(len(rows))
        if k:
            firmest = _FIRM * np.square(rows[:k]).sum() / k
            on_sum = 1 / max(model.brightness_sd**2, 1 / firmest)
            precision[:k, :k], pull[:k] = on_sum, on_sum
        with np.errstate(all="ignore"):
            slope = np.abs(model.law.slope(model.law.from_linear(model.rows[: k or 1].mean(0))))
        misfit = self.usual_rmse * float(np.median(self._weight * slope))
        return Factors(rows, precision, pull, misfit, model.largest * self._weight)

    @cached_property
    def _cov(self) -> Array:
        """Of the factors of a whole pixel."""
        return fit_present(self._factors, np.zeros((1, len(self._weight)))).cov[0]

    @cached_property
    def _estimator(self) -> tuple[Array, Array]:
        """(k, band) rows and (k,) offsets that give a whole pixel's unbounded abundances."""
        cov = self._cov[: self.model.k]
        return sparse_product(cov, self._factors.rows), cov @ self._factors.pull

    def _best(self, fit: Fit) -> Array:
        k = self.model.k
        if not self.model.nonnegative or not len(fit.mean):
            return fit.mean
        solved = solve_nonnegative(fit.mean[:, :k].copy(), fit.cov[:, :k, :k].copy())
        return given_zeros(fit.mean, fit.cov, solved == 0)

    def _inflation(self, cov: Array) -> Array:
        k = self.model.k
        return (np.einsum("nkk->nk", cov)[:, :k] / np.diag(self._cov)[:k]).max(axis=1, initial=1)

    def _is_enough(self, fit: Fit, measured: Array, sides: Array) -> Array:
        """A value at a floor counts, since abundances bound it from below."""
        model, k = self.model, self.model.k
        count = (measured | (sides < 0)).sum(axis=1) * measured.any(axis=1)
        if not k:
            return count >= min(len(model.rows), measured.shape[1] / 2)
        variance = np.einsum("nkk->nk", fit.cov)[:, :k].max(axis=1) * fit.variance
        is_sure = variance < _UNIFORM_VARIANCE * np.maximum(fit.mean[:, :k].sum(axis=1), 1) ** 2
        is_sure |= self._inflation(fit.cov) < _FAR_LESS_SURE
        return is_sure & (count >= max(model.n_free - (model.brightness_sd == 0), 1))

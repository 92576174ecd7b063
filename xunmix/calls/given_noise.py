"""A user's noise: one standard deviation, one for each band, or one for each value of the cube."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Source, bands_last
from xunmix.errors import UnmixError
from xunmix.tiles.apply import Pixels
from xunmix.tiles.scan import glance, scan


class GivenNoise(NamedTuple):
    by_band: Array | None  # (band,); the median over the pixels if by_value is given
    by_value: Pixels | None  # (..., band), like the cube
    covered: Array | bool  # (band,): where the noise is known


def given_noise(noise: Any, source: Source) -> GivenNoise:
    if noise is None:
        return GivenNoise(None, None, True)
    if isinstance(noise, xr.Dataset) or _dtype(noise).kind not in "iuf":
        raise UnmixError(
            f"Cannot take a {type(noise).__name__} for noise. Give standard deviations in the "
            "cube's units, such as result.noise_sd, or leave it out to have them estimated."
        )
    n_bands, by_value = len(source.good), None
    if np.ndim(noise) > 1:
        by_value = _like_cube(noise, source)
        by_band = _typical(glance(by_value))
        if np.isnan(by_band).all():
            by_band = _typical(scan(by_value, (), source.good, 2048, 0).uniform.values)
    elif np.size(noise) in (1, n_bands):
        if isinstance(noise, xr.DataArray) and noise.size > 1:
            _require_along_bands(noise, source)
        by_band = np.full(n_bands, np.asarray(noise, float))
    else:
        raise UnmixError(f"noise has {np.size(noise)} values, but the cube has {n_bands} bands.")
    covered = np.isfinite(by_band) & (by_band > 0)
    if not covered.any():
        raise UnmixError("noise holds no positive value. Give standard deviations, in cube units.")
    return GivenNoise(by_band, by_value, covered)


def _dtype(noise: Any) -> np.dtype:
    """Without computing a lazy array."""
    return noise.dtype if hasattr(noise, "dtype") else np.asarray(noise).dtype


def _require_along_bands(noise: xr.DataArray, source: Source) -> None:
    if noise.dims[0] in source.layout.pixel_dims:
        raise UnmixError(
            f"noise runs along {noise.dims[0]!r}. Give one value for each band, or one for each "
            "value of the cube: noise.broadcast_like(cube)."
        )
    _require_same_labels(noise, source.cube)


def _require_same_labels(noise: xr.DataArray, cube: xr.DataArray) -> None:
    for dim in set(cube.indexes) & set(noise.indexes):
        if not cube.indexes[dim].equals(noise.indexes[dim]):
            raise UnmixError(f"noise and the cube differ along {dim!r}. Use noise.sel to match it.")


def _like_cube(noise: Any, source: Source) -> Pixels:
    cube = source.cube
    if not isinstance(noise, xr.DataArray) and np.shape(noise) == cube.shape:
        noise = xr.DataArray(noise, dims=cube.dims)
    if not isinstance(noise, xr.DataArray) or dict(noise.sizes) != dict(cube.sizes):
        raise UnmixError(
            f"noise must be a number, one value for each band, or of the cube's sizes "
            f"{dict(cube.sizes)}, not {dict(getattr(noise, 'sizes', {})) or np.shape(noise)}."
        )
    _require_same_labels(noise, cube)
    return bands_last(noise, source.layout)


def _typical(values: Array) -> Array:
    """The (band,) median of the positive, finite (pixel, band) values."""
    positive = np.ma.masked_where(~(values > 0) | np.isinf(values), values.astype(float))
    return np.ma.median(positive, axis=0).filled(np.nan)

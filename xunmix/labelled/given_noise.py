"""A user's noise: one standard deviation, one for each band, or one for each value of the cube."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xunmix.core.jit import Array
from xunmix.errors import UnmixError
from xunmix.labelled.source import Source, bands_last
from xunmix.tiles.apply import Pixels
from xunmix.tiles.scan import glance, scan


class GivenNoise(NamedTuple):
    by_band: Array | None  # typical, where it varies by pixel too
    by_value: Pixels | None
    covered: Array | bool


def given_noise(noise: Any, source: Source) -> GivenNoise:
    if noise is None:
        return GivenNoise(None, None, True)
    n_bands, by_value = len(source.good), None
    if np.ndim(noise) > 1:
        by_value = _like_cube(noise, source)
        by_band = _typical(glance(by_value))
        if np.isnan(by_band).all():
            by_band = _typical(scan(by_value, (), source.good, 2048, 0).uniform.values)
    elif np.size(noise) in (1, n_bands):
        by_band = np.full(n_bands, np.asarray(noise, float))
    else:
        raise UnmixError(f"noise has {np.size(noise)} values, but the cube has {n_bands} bands.")
    covered = np.isfinite(by_band) & (by_band > 0)
    if not covered.any():
        raise UnmixError("noise holds no positive value. Give standard deviations, in cube units.")
    return GivenNoise(by_band, by_value, covered)


def _like_cube(noise: Any, source: Source) -> Pixels:
    cube = source.cube
    if not isinstance(noise, xr.DataArray) and np.shape(noise) == cube.shape:
        noise = xr.DataArray(noise, dims=cube.dims)
    if not isinstance(noise, xr.DataArray) or dict(noise.sizes) != dict(cube.sizes):
        raise UnmixError(
            f"noise must be a number, one value for each band, or of the cube's sizes "
            f"{dict(cube.sizes)}, not {dict(getattr(noise, 'sizes', {})) or np.shape(noise)}."
        )
    for dim in set(cube.indexes) & set(noise.indexes):
        if not cube.indexes[dim].equals(noise.indexes[dim]):
            raise UnmixError(f"noise and the cube differ along {dim!r}. Use noise.sel to match it.")
    return bands_last(noise, source.layout)


def _typical(values: Array) -> Array:
    positive = np.ma.masked_where(~(values > 0) | np.isinf(values), values.astype(float))
    return np.ma.median(positive, axis=0).filled(np.nan)

"""Small images with known abundances."""

import numpy as np
import xarray as xr

BANDS = np.linspace(0, 1, 40)
SPECTRA = np.array([0.2 + 0.5 * np.exp(-(((BANDS - at) / 0.3) ** 2)) for at in (0.1, 0.5, 0.9)])
NOISE = 0.05


def blocks(height=48, width=48, side=12, seed=0):
    """(y, x, endmember) fractions that are constant on squares."""
    rng = np.random.default_rng(seed)
    squares = rng.dirichlet(np.ones(3), (-(-height // side), -(-width // side)))
    return squares.repeat(side, axis=0).repeat(side, axis=1)[:height, :width]


def cube_of(amounts, seed=0, spectra=SPECTRA):
    values = amounts @ spectra
    values = values + NOISE * np.random.default_rng(seed).standard_normal(values.shape)
    return xr.DataArray(values, dims=("time", "y", "x", "band")[-values.ndim :])


def fractions(result, name="abundances"):
    return result[name].transpose(..., "endmember").values


def error(result, truth):
    return np.sqrt(np.nanmean((fractions(result) - truth) ** 2))

"""How often intervals hold the truth, on scenes drawn from the model."""

import warnings

import dask
import numpy as np
import pandas as pd
import xarray as xr

import xunmix
from tests.support.generative import draw_amounts
from tests.support.scenes import with_noise
from xunmix.errors import UnmixWarning
from xunmix.metrics import coverage, matched

MODELS = {"classic": xunmix.Model.classic(), "default": xunmix.Model()}


def unmixed(cube, spectra, model, **options):
    """Short chains will do, since their own error averages out over the scenes."""
    with warnings.catch_warnings(), dask.config.set(scheduler="sync"):
        warnings.simplefilter("ignore", UnmixWarning)
        result = cube.unmix(len(spectra), model=model, **{"chains": 2, "draws": 200} | options)
    return matched(result, spectra)


def score_scene(model, seed, **sizes):
    """The shares of true values within 90% intervals, on a scene of uniform abundances."""
    cube, spectra, abundances = xunmix.datasets.mixtures(seed=seed, **sizes)
    result = unmixed(cube, spectra, model, seed=seed)
    signal = abundances.values.T @ spectra.values
    noise_sd = np.sqrt(np.mean(signal**2)) * 10 ** (-sizes["snr"] / 20)
    totals, shares = result.unmix.totals(), abundances.values.mean(axis=1)
    return {
        "abundances": coverage(result, "abundances", abundances),
        "endmembers": coverage(result, "endmembers", spectra),
        "noise_sd": coverage(result, "noise_sd", xr.full_like(result.noise_sd, noise_sd)),
        "totals": np.mean((totals.share_lower <= shares) & (shares <= totals.share_upper)),
        "widening": float(result.get("widening", np.array(1.0)).max()),
    }


def score_scenes(model, sizes, first_seed):
    rows = [each | score_scene(model, seed, **each) for seed, each in enumerate(sizes, first_seed)]
    return pd.DataFrame(rows)


def score_faces(k, snr, n_pixels, seed):
    """Each abundance of a scene from the face prior: its rank among the draws, and its presence.

    Ties, at zero and one, are broken at random, so that true ranks are uniform on (0, 1).
    """
    rng = np.random.default_rng(seed)
    spectra = xunmix.datasets.mixtures(k, n_pixels=1, n_bands=80, seed=seed).endmembers
    truth = draw_amounts(rng.uniform(0.1, 0.6, k), 0.0, n_pixels, rng)
    cube = xr.DataArray(with_noise(truth.T @ spectra.values, snr, rng), dims=("pixel", "band"))
    result = unmixed(cube, spectra, xunmix.Model(), seed=seed, pixel_draws=True)
    draws = result.abundances_draws.values.reshape(-1, *truth.shape)
    below, tied = (draws < truth).sum(axis=0), (draws == truth).sum(axis=0)
    ranks = (below + rng.random(truth.shape) * (tied + 1)) / (len(draws) + 1)
    columns = {"rank": ranks, "presence": result.presence.values, "present": truth > 0}
    return pd.DataFrame({name: each.ravel() for name, each in columns.items()}).assign(scene=seed)


def score_face_scenes(sizes, first_seed):
    return pd.concat([score_faces(*each, seed) for seed, each in enumerate(sizes, first_seed)])


def streamed_errors(model, draws, **sizes):
    """Root mean square gaps from the streamed maps to those of pixel draws, in posterior sds."""
    cube, spectra, _ = xunmix.datasets.mixtures(**sizes)
    result = unmixed(cube, spectra, model, draws=draws, pixel_draws=True)
    drawn = result.abundances_draws.values.reshape(-1, *result.abundances.shape)
    sd, (lower, upper) = drawn.std(axis=0), np.quantile(drawn, [0.05, 0.95], axis=0)
    gaps = {
        "mean": result.abundances - drawn.mean(axis=0),
        "sd": result.abundances_sd - sd,
        "lower": result.abundances_lower - lower,
        "upper": result.abundances_upper - upper,
    }
    return {name: float(np.sqrt(np.square(gap / sd).mean())) for name, gap in gaps.items()}

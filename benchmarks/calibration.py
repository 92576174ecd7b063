"""Do intervals hold the truth as often as they say? ``python benchmarks/calibration.py [name]``."""

import itertools
import sys
import warnings
from functools import partial

import dask
import numpy as np
import pandas as pd
import xarray as xr
from generative import draw_amounts
from scenes import with_noise

import xunmix
from xunmix.errors import UnmixWarning
from xunmix.metrics import coverage, matched

MODELS = {"classic": xunmix.Model.classic(), "default": xunmix.Model()}
PRESENCE_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def scene_sizes():
    """56 scenes. A quarter have fewer pixels than bands."""
    for index, (k, snr, _) in enumerate(itertools.product(range(2, 9), (20, 30, 40, 50), "ab")):
        wide = (index + index // 8) % 4 == 0
        yield {"k": k, "snr": snr, "n_pixels": 120 if wide else 500, "n_bands": 145 if wide else 80}


def unmixed(cube, spectra, model, **options):
    """Short chains will do, since their own error averages out over the scenes."""
    with warnings.catch_warnings(), dask.config.set(scheduler="sync"):
        warnings.simplefilter("ignore", UnmixWarning)
        result = cube.unmix(len(spectra), model=model, **{"chains": 2, "draws": 200} | options)
    return matched(result, spectra)


def score_scene(model, seed, **sizes):
    """The shares of true values within 90% intervals, on a scene of uniform abundances."""
    cube, spectra, fractions = xunmix.datasets.mixtures(seed=seed, **sizes)
    result = unmixed(cube, spectra, model, seed=seed)
    signal = fractions.values.T @ spectra.values
    noise_sd = np.sqrt(np.mean(signal**2)) * 10 ** (-sizes["snr"] / 20)
    totals, shares = result.unmix.totals(), fractions.values.mean(axis=1)
    return {
        "abundances": coverage(result, "abundances", fractions),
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


def intervals(name):
    table = score_scenes(MODELS[name], scene_sizes(), first_seed=1000)
    scores = ["abundances", "endmembers", "noise_sd", "totals", "widening"]
    print(name, table[scores].agg(["mean", "sem", "median", "max"]).round(3), sep="\n")
    for group in ("snr", "k", "n_pixels"):
        print(table.groupby(group)[scores].mean().round(3))
    print(f"widening is over 1.25 in {(table.widening > 1.25).sum()} of {len(table)} scenes")
    print(table.nsmallest(5, "abundances").round(2), flush=True)


def faces():
    table = score_face_scenes(itertools.product((2, 3, 4, 6), (25, 35, 45), [600]), 2000)
    print("tenths of ranks", np.histogram(table["rank"], 10, (0, 1))[0] / len(table))
    print("ranks within the central 90%", table["rank"].between(0.05, 0.95).mean())
    bins = pd.cut(table.presence, PRESENCE_BINS, include_lowest=True)
    print(table.groupby(bins, observed=True)[["presence", "present"]].agg(["mean", "size"]))


def streamed():
    for snr in (25, 35):
        print(snr, "dB", streamed_errors(MODELS["classic"], 2000, k=8, snr=snr, n_pixels=500))


if __name__ == "__main__":
    tables = {name: partial(intervals, name) for name in MODELS}
    tables |= {"faces": faces, "streamed": streamed}
    for name in sys.argv[1:] or tables:
        tables[name]()

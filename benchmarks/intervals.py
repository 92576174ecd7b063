"""Do default intervals hold where the model does not? The classic model's stand beside them.

python benchmarks/intervals.py checkerboard   two halves of Samson and of Jasper Ridge, apart
python benchmarks/intervals.py varied         shade, variation and spatially correlated noise
python benchmarks/intervals.py uneven         abundances that are not uniform
"""

import argparse
import warnings

import dask
import numpy as np
import xarray as xr
from scenes import hard_scene, simulated, stored
from scipy.special import ndtri

import xunmix
from xunmix.metrics import matched

MODELS = {"default": {}, "classic": {"model": xunmix.Model.classic(), "draws": 60, "chains": 2}}


def agreement(case, side, **options):
    """The share of endmember values on which the two colours agree, and the intervals' width."""
    y, x = np.indices(case.cube.shape[:2]) // side
    black = xr.DataArray((y + x) % 2 == 0, dims=("y", "x"))
    one, other = (
        matched(case.cube.where(mask).unmix(len(case.spectra), **options), case.spectra)
        for mask in (black, ~black)
    )
    joint = ndtri(0.95) * np.hypot(one.endmembers_sd.values, other.endmembers_sd.values)
    agree = (abs(one.endmembers.values - other.endmembers.values) <= joint).mean()
    return float(agree), relative_width(one)


def relative_width(result):
    width = result.endmembers_upper - result.endmembers_lower
    return float(width.mean() / result.endmembers.mean())


def coverages(case, **options):
    """Of endmember values, abundances and totals; then the widths of the first two."""
    result = matched(case.cube.unmix(len(case.spectra), **options), case.spectra)
    totals, fractions = result.unmix.totals(), case.fractions.T.reshape(result.abundances.shape)
    bounds = [
        (result.endmembers_lower, case.spectra, result.endmembers_upper),
        (result.abundances_lower, fractions, result.abundances_upper + 1e-7),
        (totals.share_lower, case.fractions.mean(axis=0), totals.share_upper),
    ]
    held = [float(((lower <= true) & (true <= upper)).mean()) for lower, true, upper in bounds]
    width = float((result.abundances_upper - result.abundances_lower).mean())
    return [*held, relative_width(result), width]


def report(label, row):
    print(f"| {label} |", " | ".join(f"{value:.3f}" for value in row), "|", flush=True)


def checkerboard(seed):
    print("| Scene, block side, model | Values that agree | Width over the mean value |")
    for name in ("samson", "jasper"):
        for side in (8, 16, 25):
            for model, options in MODELS.items():
                if model == "default" or side == 16:
                    found = agreement(stored(name), side, seed=seed, **options)
                    report(f"{name}, {side}, {model}", found)


def over(cases):
    print("| Scene | Endmembers | Abundances | Totals | Endmember width | Abundance width |")
    for model, options in MODELS.items():
        rows = [coverages(case, **options) for case in cases.values()]
        for name, row in zip(cases, rows if model == "default" else [], strict=False):
            report(name, row)
        report(f"Mean, {model}", np.mean(rows, axis=0))


def varied(seed):
    effects, rng = ("shade", "variation", "streaks"), np.random.default_rng(seed)
    over(
        {
            f"{source} K={k} {maps}": hard_scene(source, k, maps, effects, rng.integers(2**31))
            for maps in ("patches", "sparse", "mixed")
            for source in ("usgs", "berlin")
            for k in (3, 4, 5)
        }
    )


def uneven(seed):
    over(
        {
            f"Dirichlet {alpha}, {snr} dB": simulated(
                4, concentration=alpha, snr=snr, seed=seed + snr
            )
            for alpha in (0.3, 0.6, 1.5, 3)
            for snr in (25, 35, 45)
        }
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (checkerboard, varied, uneven)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=100)
    chosen = parser.parse_args()
    warnings.simplefilter("ignore", xunmix.UnmixWarning)
    with dask.config.set({"scheduler": "sync", "xunmix.progress": False}):
        parts[chosen.part](chosen.seed)

"""Do default intervals hold where the model does not? The classic model's stand beside them.

python -m benchmarks.intervals checkerboard   two halves of Samson and of Jasper Ridge, apart
python -m benchmarks.intervals varied         shade, variation and spatially correlated noise
python -m benchmarks.intervals uneven         abundances that are not uniform
"""

import argparse
import warnings

import dask
import numpy as np

import xunmix
from tests.support.scenes import hard_scene, simulated, stored
from tests.support.scores import agreement, coverages

MODELS = {"default": {}, "classic": {"model": xunmix.Model.classic(), "draws": 60, "chains": 2}}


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

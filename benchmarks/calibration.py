"""Do intervals hold the truth as often as they say? ``python -m benchmarks.calibration [name]``."""

import itertools
import sys
from functools import partial

import numpy as np
import pandas as pd

from tests.support.calibration import MODELS, score_face_scenes, score_scenes, streamed_errors

PRESENCE_BINS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def scene_sizes():
    """56 scenes. A quarter have fewer pixels than bands."""
    for index, (k, snr, _) in enumerate(itertools.product(range(2, 9), (20, 30, 40, 50), "ab")):
        wide = (index + index // 8) % 4 == 0
        yield {"k": k, "snr": snr, "n_pixels": 120 if wide else 500, "n_bands": 145 if wide else 80}


def intervals(name):
    table = score_scenes(MODELS[name], scene_sizes(), first_seed=1000)
    scores = ["abundances", "endmembers", "noise_sd", "totals", "widening"]
    print(name, table[scores].agg(["mean", "sem", "median", "max"]).round(3), sep="\n")
    for group in ("snr", "k", "n_pixels"):
        print(table.groupby(group)[scores].mean().round(3))
    print(f"widening is over 1.25 in {(table.widening > 1.25).sum()} of {len(table)} scenes")
    print(table.nsmallest(5, "abundances").round(2), flush=True)


def large():
    """Scenes of which the chains see only a part."""
    sizes = itertools.product((3, 5, 8), (25, 30, 40, 50))
    sizes = [{"k": k, "snr": snr, "n_pixels": 10000, "n_bands": 80} for k, snr in sizes]
    table = score_scenes(MODELS["default"], sizes, first_seed=500)
    print(table.round(2), table.mean(), sep="\n")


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
    tables |= {"large": large, "faces": faces, "streamed": streamed}
    for name in sys.argv[1:] or tables:
        tables[name]()

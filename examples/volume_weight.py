"""No, good and too much volume regularisation, and how the best weight depends on the mixing.

After Arngren, Schmidt and Larsen (2009), on simulated scenes of 145 bands and 2000 pixels.
"""

from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from common import options, save_figure, save_table

import xunmix

CASES = {"none": 0, "good": 1, "too much": 100}


def fit(scene: xunmix.datasets.Scene, weight: float):
    """The fit with the simplex volume, and its mean angle to the true spectra in degrees."""
    result = scene.cube.unmix.nmf(3, model=xunmix.Model.classic("simplex", weight))
    return result, float(xunmix.metrics.spectral_angles(result, scene.endmembers).mean())


def three_weights(output: Path, n_pixels: int) -> None:
    scene = xunmix.datasets.mixtures(n_pixels=n_pixels)
    figure, axes = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")
    rows = {}
    for ax, (name, weight) in zip(axes, CASES.items(), strict=True):
        result, angle = fit(scene, weight)
        result.unmix.plot.simplex(ax=ax)
        ax.set_title(f"{name}: weight {weight}, error {angle:.2f}°")
        outside = float((result.pixel_sample < 0).any("endmember").mean())
        rows[name] = {"weight": weight, "angle": angle, "pixels_outside": outside}
    save_table(pd.DataFrame(rows).T, output / "three_weights.csv")
    save_figure(figure, output / "three_weights.png")


def by_mixing(output: Path, n_pixels: int, weights: list[float], seeds: range) -> None:
    """A Dirichlet concentration of 0.3 gives many nearly pure pixels, and one of 3 gives none."""
    rows = []
    for concentration, seed in product([0.3, 1, 3], seeds):
        scene = xunmix.datasets.mixtures(n_pixels=n_pixels, concentration=concentration, seed=seed)
        rows += [(concentration, weight, fit(scene, weight)[1]) for weight in weights]
    runs = pd.DataFrame(rows, columns=["concentration", "weight", "angle"])
    table = runs.pivot_table("angle", "weight", "concentration")
    save_table(table, output / "weight_by_mixing.csv")
    figure, ax = plt.subplots(layout="constrained")
    table.plot(ax=ax, logx=True, marker="o", ylabel="mean angle to the truth (degrees)")
    save_figure(figure, output / "weight_by_mixing.png")


if __name__ == "__main__":
    chosen = options(__doc__)
    if chosen.quick:
        three_weights(chosen.output, 500)
        by_mixing(chosen.output, 500, [0.03, 1, 3], range(1))
    else:
        three_weights(chosen.output, 2000)
        by_mixing(chosen.output, 2000, [0.001, 0.01, 0.1, 0.3, 1, 3, 10, 30], range(5))

"""Volume NMF against the posterior, on three bands and 3000 pixels.

After Arngren, Schmidt and Larsen (2009), who ask whether the two agree, and whether the posterior
is symmetric.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from common import options, save_figure, save_table
from scipy.stats import skew

import xunmix
from xunmix.metrics import coverage, matched, spectral_angles


def compare(scene: xunmix.datasets.Scene) -> tuple[xr.Dataset, dict[str, float]]:
    truth, classic = scene.endmembers, xunmix.Model.classic
    points = {
        measure: matched(scene.cube.unmix.nmf(3, model=classic(measure)), truth)
        for measure in ("subspace", "parallelepiped")
    }
    posterior = matched(scene.cube.unmix.sample(3, model=classic()), truth)
    estimates = {f"angle, nmf {measure}": fit.endmembers for measure, fit in points.items()}
    estimates["angle, posterior mean"] = posterior.endmembers
    estimates["angle, posterior mode"] = posterior.endmembers_mode
    scores = {name: spectral_angles(each, truth).mean() for name, each in estimates.items()}
    gap = (
        posterior.endmembers_mode - points["parallelepiped"].endmembers
    ) / posterior.endmembers_sd
    scores["mode from nmf, in sd"] = np.sqrt((gap**2).mean())
    scores["truth in 90% interval"] = coverage(posterior, "endmembers", truth)
    scores["outward skewness"] = outward_skewness(posterior)
    return posterior, {name: float(score) for name, score in scores.items()}


def outward_skewness(posterior: xr.Dataset) -> float:
    """Of the vertices' draws along the line from the centre. A long tail outward is positive."""
    outward = posterior.endmembers - posterior.endmembers.mean("endmember")
    reach = xr.dot(posterior.endmembers_draws, outward, dim="band")
    return skew(reach.stack(both=("chain", "draw")), axis=1).mean()


def draw(posterior: xr.Dataset) -> plt.Figure:
    figure, axes = plt.subplots(1, 4, figsize=(15, 3.8), layout="constrained")
    posterior.unmix.plot.simplex(ax=axes[0])
    for ax, name in zip(axes[1:], posterior.endmember.values, strict=True):
        posterior.unmix.plot.simplex(ax=ax, zoom=name)
        ax.set_title(f"Draws of {name}")
    return figure


if __name__ == "__main__":
    chosen = options(__doc__)
    size, n_scenes = (300, 1) if chosen.quick else (3000, 10)
    runs = [compare(xunmix.datasets.three_bands(n_pixels=size, seed=s)) for s in range(n_scenes)]
    scores = pd.DataFrame(score for _, score in runs)
    save_table(scores.agg(["mean", "sem"]).T, chosen.output / "nmf_and_posterior.csv")
    save_figure(draw(runs[0][0]), chosen.output / "nmf_and_posterior.png")

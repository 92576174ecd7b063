"""The three volume measures across noise levels: their error, and how fast they converge.

After Arngren, Schmidt and Larsen (2009), with their projected gradient solver and with Newton's.
"""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import options, save_figure, save_table

import xunmix
from xunmix.metrics import spectral_angles

MEASURES = ("simplex", "subspace", "parallelepiped")


def run(n_pixels: int, snr: float, seed: int, measure: str) -> dict:
    """One fit by each solver, from the same pure pixels."""
    scene = xunmix.datasets.mixtures(n_pixels=n_pixels, snr=snr, seed=seed)
    problem = {"model": xunmix.Model.classic(measure), "init": scene.cube.unmix.extract(3)}
    slow = scene.cube.unmix.nmf(**problem, solver="projected-gradient")
    fast = scene.cube.unmix.nmf(**problem)
    excess = (slow.objective - slow.objective[-1]).values
    return {
        **{"snr": snr, "seed": seed, "measure": measure, "excess": excess},
        "steps": int(np.argmax(excess < 0.1)),  # the objective is in nats
        "angle": float(spectral_angles(slow, scene.endmembers).mean()),
        "newton_angle": float(spectral_angles(fast, scene.endmembers).mean()),
    }


def draw(runs: pd.DataFrame) -> plt.Figure:
    levels = runs.query("seed == 0").groupby("snr")
    figure, axes = plt.subplots(1, len(levels), figsize=(12, 3.6), layout="constrained")
    for ax, (snr, fits) in zip(np.atleast_1d(axes), levels, strict=True):
        for fit, dashes in zip(fits.itertuples(), ("-", "--", ":"), strict=True):
            ax.semilogy(fit.excess[:-1], dashes, label=fit.measure)
        ax.set(title=f"{snr} dB", xlabel="projected gradient step", ylim=(1e-2, None))
    figure.axes[0].set_ylabel("objective above its last value")
    figure.axes[0].legend()
    return figure


if __name__ == "__main__":
    chosen = options(__doc__)
    size, levels, seeds = (400, [20], [0]) if chosen.quick else (2000, [20, 30, 40], range(5))
    runs = pd.DataFrame(run(size, *case) for case in product(levels, seeds, MEASURES))
    table = runs.groupby(["snr", "measure"])[["steps", "angle", "newton_angle"]].median()
    save_table(table, chosen.output / "volume_measures.csv")
    save_figure(draw(runs), chosen.output / "volume_measures.png")

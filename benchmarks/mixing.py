"""Effective draws per CPU second, against plain Gibbs: ``python -m benchmarks.mixing``."""

import dask

import xunmix
from tests.support.efficiency import fast_run, gibbs_run, most_ess, worst_ess

# Endmembers, pixels and dB.
SCENES = ((3, 2000, 40), (3, 2000, 30), (3, 20000, 40), (6, 5000, 40))
GIBBS_SECONDS = 60


def compare(k, n_pixels, snr, seed, gibbs_seconds=GIBBS_SECONDS):
    scene = xunmix.datasets.mixtures(k, n_pixels=n_pixels, snr=snr, seed=seed)
    (fast, fast_seconds), (slow, seconds) = (
        fast_run(scene, seed),
        gibbs_run(scene, seed, gibbs_seconds),
    )
    rate = worst_ess(fast) / fast_seconds
    return {
        "fast ESS": worst_ess(fast),
        "fast ESS/s": rate,
        "Gibbs ESS": worst_ess(slow),
        "Gibbs seconds": seconds,
        "ratio": rate * seconds / worst_ess(slow),
        "least ratio, by jumps": rate * seconds / most_ess(slow, fast),
    }


if __name__ == "__main__":
    with dask.config.set(scheduler="sync"):
        compare(3, 300, 30, seed=0, gibbs_seconds=0)  # compiles
        for sizes in SCENES:
            figures = ", ".join(f"{name} {x:.1f}" for name, x in compare(*sizes, seed=11).items())
            print("K={}, N={}, {} dB:".format(*sizes), figures, flush=True)

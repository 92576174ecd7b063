"""Blind unmixing with default settings, beside the peers.

python -m benchmarks.blind named     two scenes with no pure pixel, five seeds, with times
python -m benchmarks.blind suite     the wide suite; the peers are slow, so see --cache
python -m benchmarks.blind count     count() on synthetic scenes
python -m benchmarks.blind classic   the four volume measures, and the two solvers
python -m benchmarks.blind hysu      DLR HySU, with its target areas
"""

import argparse
import json
import warnings
from pathlib import Path

import dask
import numpy as np
from threadpoolctl import threadpool_limits

import xunmix
from benchmarks.peers import ARCHETYPE_STARTS, LOGDET_WEIGHTS, archetypes, logdet_nmf, unit_length
from benchmarks.timing import timed
from tests.support.scenes import DATA, simulated, stored, wide_suite
from tests.support.scores import angle, rmse
from xunmix.metrics import spectral_angles
from xunmix.model import VOLUMES


def named(options):
    scenes = {
        "No pure pixel": lambda seed: simulated(max_abundance=0.8, seed=seed),
        "misicnet_sim1": lambda seed: stored("misicnet_sim1", 30, seed),
    }
    simulated().cube.unmix(3)  # compiles
    print("| Scene | Method | Angle, worst of five | RMSE, worst | CPU seconds, median |")
    for name, make in scenes.items():
        rows = {"nmf": [], "sample": []}
        for seed in range(options.seed, options.seed + 5):
            case = make(seed)
            for method, row in rows.items():
                fit = getattr(case.cube.unmix, method)
                result, seconds = timed(fit, len(case.spectra), seed=seed)
                row.append((angle(result, case), rmse(result, case, by_peak=False), seconds))
        for method, row in rows.items():
            (worst, error, _), seconds = np.max(row, axis=0), np.median(row, axis=0)[2]
            print(f"| {name} | {method} | {worst:.2f} | {error:.3f} | {seconds:.2f} |")
        pixels = case.pixels
        runs = [timed(archetypes, pixels, len(case.spectra), start) for start in ARCHETYPE_STARTS]
        best, seconds = min((angle(found, case), seconds) for found, seconds in runs)
        print(f"| {name} | SPAMS archetypes | {best:.2f} | | {seconds:.2f} |")


def peer_angles(case):
    """Each peer's best, by the truth, over its starts or weights and raw or unit-length pixels."""
    k, views = len(case.spectra), (case.pixels, unit_length(case.pixels))
    return [
        min(angle(archetypes(view, k, s), case) for view in views for s in ARCHETYPE_STARTS),
        min(angle(logdet_nmf(view, k, w), case) for view in views for w in LOGDET_WEIGHTS),
    ]


def suite(options):
    cache, rows = options.cache, []
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    print("| Case | xunmix | Archetypes | Log-det |")
    for name, case in wide_suite(options.seed):
        key = f"{options.seed} {name}"
        known[key] = known.get(key) or peer_angles(case)
        if cache:
            cache.write_text(json.dumps(known))
        rows.append([angle(case.cube.unmix.nmf(len(case.spectra)), case), *known[key]])
        print(f"| {name} |", " | ".join(f"{value:.2f}" for value in rows[-1]), "|", flush=True)
    ours, peers = np.array(rows)[:, 0], np.array(rows)[:, 1:]
    print("Median angles:", np.median(rows, axis=0).round(2))
    print(f"No worse than the better peer in {(ours <= peers.min(axis=1)).sum()} of {len(rows)}")


def count(options):
    def found(case):
        return int(case.cube.unmix.count().n_endmembers)

    trials = [(k, options.seed + 100 * k + i) for k in range(2, 11) for i in range(10)]
    exact = sum(found(simulated(k, seed=seed)) == k for k, seed in trials)
    print(f"Synthetic, K from 2 to 10 at 30 dB: {exact} of {len(trials)} exact")
    hits = [found(case) == len(case.spectra) for _, case in wide_suite(options.seed)]
    print(f"Wide suite: {sum(hits)} of {len(hits)} exact")


def classic(options):
    cases = [simulated(max_abundance=0.8, seed=options.seed + i) for i in range(5)]
    cases[0].cube.unmix.nmf(3, model=xunmix.Model.classic())  # compiles
    print(
        "| Measure | Angle, worst of five | Newton s | Projected gradient s | Objective lower by |"
    )
    for volume in VOLUMES:
        model = xunmix.Model.classic(volume)
        worst = max(angle(case.cube.unmix.nmf(3, model=model), case) for case in cases)
        (newton, quick), (gradient, slow) = (
            timed(cases[0].cube.unmix.nmf, 3, model=model, solver=solver)
            for solver in ("newton", "projected-gradient")
        )
        gain = float(gradient.objective[-1] - newton.objective[-1])
        print(f"| {volume} | {worst:.2f} | {quick:.2f} | {slow:.2f} | {gain:.3g} |")


def hysu(options):
    folder = DATA / "files" / "dlr_hysu"
    library = xunmix.open_library(folder / "DLR_HySU_HS_library_ASCII.txt")
    large = xunmix.open_cube(folder / "Large.tif").load()
    truth = large.unmix.abundances(library).endmembers
    for name, k in (("Large", 6), ("All", 6), ("All", 7)):
        result = xunmix.open_cube(folder / f"{name}.tif").load().unmix(k, seed=options.seed)
        angles = spectral_angles(result, truth)
        areas = large.unmix.abundances(result).unmix.totals().iloc[angles.partner.values]
        table = areas[["area_m2", "area_m2_sd"]].set_index(truth.endmember.values)
        print(f"{name}.tif, k={k}; areas in Large.tif", table.assign(angle=angles.values), sep="\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (named, suite, count, classic, hysu)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the suite's peer angles")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore", xunmix.UnmixWarning)
    with threadpool_limits(1), dask.config.set({"scheduler": "sync", "xunmix.progress": False}):
        parts[chosen.part](chosen)

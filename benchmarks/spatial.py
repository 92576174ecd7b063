"""The spatial prior and the check of fit: ``python benchmarks/spatial.py [table ...]``."""

import sys
import time

import dask
import numpy as np
import scenes
from scenes import Case, image
from scipy.ndimage import gaussian_filter

BLURS = (0.3, 0.4, 0.5, 0.7, 1.0, 1.5, 2.0)


def remixed(name, snr, shade=0.0):
    """A stored scene's reference maps and spectra, mixed afresh with white noise."""
    case, rng = scenes.stored(name), np.random.default_rng(1)
    values = (case.fractions @ case.spectra).reshape(case.cube.shape)
    values = values * np.exp(shade * rng.standard_normal((*values.shape[:2], 1)))
    return Case(image(scenes.with_noise(values, snr, rng)), case.spectra, case.fractions)


def shuffled(case):
    order = np.random.default_rng(2).permutation(len(case.fractions))
    values = case.pixels[order].reshape(case.cube.shape)
    return Case(image(values), case.spectra, case.fractions[order])


def map_cases():
    for name, snr in (("dc1", 20), ("misicnet_sim1", 20), ("jasper", 20), ("samson", 15)):
        yield f"{name}, {snr} dB", remixed(name, snr), "full"
        yield f"{name}, shuffled", shuffled(remixed(name, snr)), "full"
    yield "jasper, 10 dB", remixed("jasper", 10), "full"
    for constraint in ("scaled", "nonnegative", "none"):
        shade = 0.2 * (constraint == "scaled")
        yield f"misicnet_sim1, {constraint}", remixed("misicnet_sim1", 20, shade), constraint
    yield "jasper, 20 dB, scaled", remixed("jasper", 20, 0.2), "scaled"
    for effects in ((), ("coloured",), ("streaks",), ("variation",), ("outliers",), ("shade",)):
        case = scenes.hard_scene("usgs", 5, "patches", effects, 3, snr=20)
        yield f"patches {'+'.join(effects)}", case, "scaled" if "shade" in effects else "full"
    for maps in ("sparse", "mixed"):
        yield f"rough, {maps}", scenes.hard_scene("usgs", 5, maps, (), 3, snr=20), "full"


def rows_of(maps):
    return maps.values.reshape(len(maps), -1).T


def error(maps, case):
    return np.sqrt(np.mean((rows_of(maps) - case.fractions) ** 2))


def best_blur(case, constraint, plain):
    """Gaussian smoothing of the maps or of the cube, with the width that the truth favours."""
    errors = []
    for width in BLURS:
        cube = image(gaussian_filter(case.cube.values, (width, width, 0)))
        errors.append(
            error(cube.unmix.abundances(case.spectra, constraint=constraint).abundances, case)
        )
        errors.append(
            error(plain.copy(data=gaussian_filter(plain.values, (0, width, width))), case)
        )
    return min(errors)


def accuracy():
    print("| Scene | RMSE per pixel | Spatial | Ratio | Best Gaussian, ratio | Strength |")
    for name, case, constraint in map_cases():
        plain = case.cube.unmix.abundances(case.spectra, constraint=constraint).abundances
        result = case.cube.unmix.abundances(case.spectra, constraint=constraint, spatial="auto")
        before, after = error(plain, case), error(result.abundances, case)
        print(
            f"| {name} | {before:.4f} | {after:.4f} | {after / before:.3f} | "
            f"{best_blur(case, constraint, plain) / before:.2f} | {result.spatial_strength:g} |"
        )


def coverage():
    print("| Scene | Per pixel: RMSE, 90% coverage, width | Spatial: the same |")
    for name, case, constraint in map_cases():
        cells = []
        for spatial in (0, "auto"):
            result = case.cube.unmix.abundances(
                case.spectra, constraint=constraint, spatial=spatial, uncertainty=True
            )
            lower, upper = rows_of(result.abundances_lower), rows_of(result.abundances_upper)
            covered = (lower - 1e-6 <= case.fractions) & (case.fractions <= upper + 1e-6)
            width = (upper - lower).mean()
            cells.append(f"{error(result.abundances, case):.4f}, {covered.mean():.0%}, {width:.3f}")
        print(f"| {name} | {' | '.join(cells)} |")


def cpu_seconds(call, repeats=3):
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times[1:])


def cost():
    print("| 768 x 768 x 224 float32 | Per pixel, s | Strength given | Auto |")
    for k in (4, 8):
        case = scenes.hard_scene("usgs", k, "patches", (), 3, snr=20)
        cube = image(np.tile(case.cube.values.astype(np.float32), (12, 12, 1)))
        for uncertainty in (False, True):
            base, *others = (
                cpu_seconds(
                    lambda c=cube, e=case.spectra, s=spatial, u=uncertainty: c.unmix.abundances(
                        e, spatial=s, uncertainty=u
                    ),
                    1 if uncertainty else 3,
                )
                for spatial in (0, 16, "auto")
            )
            ratios = " | ".join(f"{each / base:.1f} times" for each in others)
            print(f"| K={k}, {'posterior' if uncertainty else 'point'} | {base:.2f} | {ratios} |")


def planted(effects, maps, share, seed):
    """A scene whose library lacks a material that makes up 30 to 100% of some pixels."""
    rng = np.random.default_rng([seed, 1])
    case = scenes.hard_scene("usgs", 4, maps, effects, seed)
    foreign = scenes.distinct_spectra(scenes.library("usgs"), 1, rng)[0]
    values, hit = case.pixels, rng.random(len(case.fractions)) < share
    values[hit] += rng.uniform(0.3, 1, (hit.sum(), 1)) * (
        foreign - case.fractions[hit] @ case.spectra
    )
    return image(values.reshape(case.cube.shape)), case.spectra, hit


def marks(effects, constraint, share):
    """Each of three scenes' share of marks among true mixes, and among planted pixels."""
    for seed, maps in enumerate(("patches", "sparse", "mixed")):
        cube, spectra, hit = planted(effects, maps, share, seed + 10)
        result = cube.unmix.abundances(spectra, constraint=constraint, uncertainty=True)
        marked = result.unexplained.values.ravel()
        yield marked[~hit].mean(), marked[hit].mean() if share else np.nan


def check():
    print("| Scene | False alarms, % | 1% planted: false alarms; found | 5% planted |")
    everything = ("shade", "variation", "coloured")
    for effects, constraint in (
        *(((each,) if each else (), "full") for each in ("", "coloured", "streaks", "variation")),
        *((each, c) for each in (("shade",), everything) for c in ("full", "scaled")),
    ):
        cells = []
        for share in (0, 0.01, 0.05):
            false, found = 100 * np.array(list(marks(effects, constraint, share))).T
            cell = f"{false.min():.1f} to {false.max():.1f}"
            cells.append(cell + (f"; {found.min():.0f} to {found.max():.0f}" if share else ""))
        print(f"| {'+'.join(effects) or 'white noise'}, {constraint} | {' | '.join(cells)} |")


TABLES = {"accuracy": accuracy, "coverage": coverage, "cost": cost, "check": check}

if __name__ == "__main__":
    with dask.config.set(scheduler="synchronous"):
        for table in sys.argv[1:] or TABLES:
            TABLES[table]()
            print()

"""Class and sparse unmixing of scenes that are mixed from the Berlin and USGS libraries.

Run as ``python -m benchmarks.libraries [coverage] [sparse]``.
"""

import argparse

import dask
import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

import xunmix
from benchmarks.timing import timed
from tests.support.scenes import DATA, image, stored, with_noise
from tests.support.scores import by_pixel


def header(*cells):
    print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")


def berlin():
    return xunmix.open_library(DATA / "files" / "libraries" / "library_berlin.sli") / 1e4


def usgs():
    file = np.load(DATA / "scenes" / "usgs_1995.npz")
    coords = {"endmember": file["names"], "wavelength": ("band", file["wavelength"])}
    library = xr.DataArray(file["spectra"].astype(float), coords, ("endmember", "band"))
    return library.sortby("wavelength")


def minerals():
    """The USGS minerals that have at least eight samples, with the mineral as class."""
    library = usgs()
    kinds = np.array([name.split()[0] for name in library.endmember.values])
    common = [np.count_nonzero(kinds == kind) >= 8 for kind in kinds]
    return library.assign_coords(mineral=("endmember", kinds))[common]


def class_scene(library, by, seed, side=100, snr=40, held_out=True):
    """Shaded mixes of one to three classes, their abundances, and the half to unmix them with."""
    rng = np.random.default_rng(seed)
    labels, n = library[by].values, side * side
    groups = [rng.permutation(np.flatnonzero(labels == name)) for name in dict.fromkeys(labels)]
    present = rng.random((n, len(groups))).argsort() < rng.integers(1, 4, (n, 1))
    truth = rng.exponential(size=present.shape) * present
    truth /= truth.sum(axis=1, keepdims=True)
    pixels = sum(
        share[:, None] * library.values[rng.choice(group[int(held_out) :: 2], n)]
        for share, group in zip(truth.T, groups, strict=True)
    )
    pixels = with_noise(pixels * rng.uniform(0.6, 1, (n, 1)), snr, rng)
    given = library[np.concatenate([group[::2] for group in groups])]
    return image(pixels.reshape(side, side, -1).astype(np.float32)), truth, given


def coverage(seeds):
    header(
        "Library, classes",
        "Scene's spectra",
        "dB",
        "Mean error",
        "RMSE over RMS sd",
        "90% interval holds: all (worst split), classes present",
        "Mean width",
    )
    for name, library, by, snr, held_out in (
        ("Berlin", berlin(), "level_1", 40, True),
        ("Berlin", berlin(), "level_1", 25, True),
        ("Berlin less water", berlin()[:-2], "level_1", 40, True),
        ("Berlin", berlin(), "level_3", 40, True),
        ("Berlin", berlin(), "level_1", 40, False),
        ("Berlin, 10 bands", berlin()[:, 4::18], "level_1", 40, True),
        ("USGS", minerals(), "mineral", 40, True),
    ):
        scenes = (class_scene(library, by, seed, 50, snr, held_out) for seed in seeds)
        runs = np.array([_intervals(*scene, by) for scene in scenes])
        error, ratio, held, present, width = runs.mean(axis=0)
        print(
            f"| {name}, {by} | {'held out' if held_out else 'in the library'} | {snr} | "
            f"{error:.3f} | {ratio:.2f} | {held:.0%} ({runs[:, 2].min():.0%}), {present:.0%} | "
            f"{width:.2f} |"
        )


def _intervals(cube, truth, library, by):
    result = cube.unmix.abundances(library, by=by)
    mean, sd, lower, upper = (
        by_pixel(result[f"abundances{part}"]) for part in ("", "_sd", "_lower", "_upper")
    )
    held = (lower - 1e-6 <= truth) & (truth <= upper + 1e-6)
    ratio = np.linalg.norm(mean - truth) / np.linalg.norm(sd)
    error, width = np.abs(mean - truth).mean(), (upper - lower).mean()
    return error, ratio, held.mean(), held[truth > 0].mean(), width


def stored_scene(name, snr, seed):
    case = stored(name, snr, seed)
    file = np.load(DATA / "scenes" / f"{name}.npz")
    cube = case.cube.isel(band=np.argsort(file["wavelength"]))
    return cube, list(file["names"]), case.abundances


def random_scene(k, side, snr, seed, bent=0.0, step=1):
    """Up to four of k random USGS spectra in each pixel. ``bent`` tilts them off the library."""
    rng = np.random.default_rng(seed)
    chosen = usgs()[rng.choice(498, k, replace=False), ::step]
    truth = rng.exponential(size=(side**2, k)) * (rng.random((side**2, k)).argsort() < 4)
    truth /= truth.sum(axis=1, keepdims=True)
    tilt = 1 + bent * rng.standard_normal((k, 1)) * np.linspace(-1, 1, chosen.shape[1])
    pixels = with_noise(truth @ (chosen.values * tilt), snr, rng)
    cube = image(pixels.reshape(side, side, -1)).assign_coords(wavelength=chosen.wavelength)
    return cube, list(chosen.endmember.values), truth


SPARSE_SCENES = {
    "dc1, 40 dB": lambda seed: stored_scene("dc1", 40, seed),
    "dc1, 30 dB": lambda seed: stored_scene("dc1", 30, seed),
    "dc1, 20 dB": lambda seed: stored_scene("dc1", 20, seed),
    "misicnet_sim1, 30 dB": lambda seed: stored_scene("misicnet_sim1", 30, seed),
    "5 random, 64 x 64, 30 dB": lambda seed: random_scene(5, 64, 30, seed),
    "5 random, 10 x 10, 30 dB": lambda seed: random_scene(5, 10, 30, seed),
    "12 random, 64 x 64, 30 dB": lambda seed: random_scene(12, 64, 30, seed),
    "25 random, 64 x 64, 30 dB": lambda seed: random_scene(25, 64, 30, seed),
    "5 random, 10 bands, 30 dB": lambda seed: random_scene(5, 64, 30, seed, step=23),
    "5 random, tilted by 2%, 30 dB": lambda seed: random_scene(5, 64, 30, seed, 0.02),
}


def sparse(seeds):
    header("Scene", "Abundance on the true spectra (worst seed)", "Kept", "RMSE", "CPU s")
    library = usgs()
    random_scene(3, 10, 30, 0)[0].unmix.abundances(library)  # compiles
    for name, make in SPARSE_SCENES.items():
        runs = np.array([_found(*make(seed), library) for seed in seeds])
        share, kept, rmse, seconds = runs.mean(axis=0)
        print(
            f"| {name} | {share:.1%} ({runs[:, 0].min():.1%}) | {kept:.1f} | {rmse:.3f} | "
            f"{seconds:.1f} |"
        )


def _found(cube, names, truth, library):
    result, seconds = timed(cube.unmix.abundances, library, sparse=True)
    found = by_pixel(result.abundances.reindex(endmember=names, fill_value=0))
    rmse = np.sqrt(np.mean((found - truth) ** 2))
    return found.sum(axis=1).mean(), result.sizes["endmember"], rmse, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["coverage", "sparse"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    tables = {
        "coverage": lambda: coverage(seeds),
        "sparse": lambda: sparse(seeds),
    }
    with threadpool_limits(1), dask.config.set(scheduler="sync"):
        for name in options.tables:
            tables[name]()
            print()


if __name__ == "__main__":
    main()

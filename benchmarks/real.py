"""The default fit on real scenes, beside SPAMS archetypal analysis.

python -m benchmarks.real suite      six fits with a reference, with times
python -m benchmarks.real cuts       other cuts of the scenes, on which no constant was set
python -m benchmarks.real materials  dark, rare and small materials, and the counts
"""

import argparse
import warnings

import dask
import numpy as np
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

import xunmix
from benchmarks.peers import archetypes_and_shares, unit_length
from benchmarks.timing import timed
from tests.support.real_scenes import REAL_SUITE, labelled, lake_and_land, real_case, scored
from tests.support.scenes import DATA, Case, image, stored
from tests.support.scores import by_pixel
from xunmix.metrics import spectral_angles


def peer_fit(case, k):
    """SPAMS on the valid pixels at unit length, with NaN shares for the others."""
    pixels = case.pixels
    valid, shares = np.isfinite(pixels).all(axis=1), np.full((len(pixels), k), np.nan)
    spectra, shares[valid] = archetypes_and_shares(unit_length(pixels[valid]), k)
    return spectra, shares


def compare(cases):
    real_case("Samson").cube.unmix.nmf(3)  # compiles
    print("| Scene | Angle | SPAMS | RMSE | SPAMS | CPU seconds | SPAMS | Fit |")
    ratios = []
    for name, case in cases:
        result, seconds = timed(case.cube.unmix.nmf, len(case.spectra))
        ours = *scored(result.endmembers.values, by_pixel(result.abundances), case), seconds
        found, seconds = timed(peer_fit, case, len(case.spectra))
        theirs = *scored(*found, case), seconds
        pairs = zip(ours, theirs, (2, 3, 2), strict=True)
        cells = " | ".join(f"{a:.{digits}f} | {b:.{digits}f}" for a, b, digits in pairs)
        print(f"| {name} | {cells} | {result.attrs['fit']} |", flush=True)
        ratios.append(np.divide(ours, theirs))
    print("Geometric means over SPAMS's:", np.exp(np.log(ratios).mean(axis=0)).round(3))
    print("Largest:", np.max(ratios, axis=0).round(3))


def suite():
    compare((name, real_case(name)) for name in REAL_SUITE)


def cut(name, rows=slice(None), columns=slice(None), bands=slice(None)):
    cube, spectra, abundances = real_case(name)
    abundances = abundances.reshape(*cube.shape[:2], -1)[rows, columns]
    return Case(cube[rows, columns, bands], spectra[:, bands], abundances.reshape(-1, len(spectra)))


def cuts():
    compare(
        {
            "Samson, top": cut("Samson", slice(50)),
            "Samson, 20 bands": cut("Samson", bands=slice(None, None, 8)),
            "Jasper Ridge, right": cut("Jasper Ridge", columns=slice(40, None)),
            "Jasper Ridge, to 1300 nm": cut("Jasper Ridge", slice(None, None, 2), bands=slice(95)),
            "Urban, 5, top": cut("Urban, 5", slice(45)),
            "Urban, 4, bottom": cut("Urban, 4", slice(30, None)),
            "Salinas A, three crops": labelled("salinas_a", [10, 12, 13]),
            "Indian Pines, five classes": labelled("indian_pines", [2, 5, 8, 12, 14]),
            "Indian Pines, four others": labelled("indian_pines", [3, 6, 13, 15]),
        }.items()
    )


def materials():
    mosaic = xunmix.open_cube(DATA / "files" / "enmap_mosaic.tif").load()
    for k in range(4, 8):
        shares = np.array([lake_and_land(mosaic, mosaic.unmix.nmf(k, seed=s)) for s in range(10)])
        print(
            f"Mosaic, k={k}: lake {shares[:, 0].min():.3f}, land {shares[:, 1].max():.3f} at worst"
        )
    cubes = {name: real_case(name).cube for name in REAL_SUITE[:3] + REAL_SUITE[5:]}
    for name, cube in (cubes | {"Mosaic": mosaic}).items():
        count = cube.unmix.count()
        found = [int(count[f"n_endmembers{end}"]) for end in ("", "_lower", "_upper")]
        print("{}: count {}, from {} to {}".format(name, *found))
    droplets()
    aircraft()
    full = stored("dlr_hysu").cube
    targets = np.load(DATA / "scenes" / "dlr_hysu.npz")["endmembers_image"][:5]
    for k in range(8, 15):
        print(f"HySU Full, k={k}:", spectral_angles(full.unmix.nmf(k), targets).values.round(1))


def droplets():
    file = np.load(DATA / "lab" / "raman_emulsion.npz")
    peak = file["cube"][..., np.abs(file["axis"] - 1619).argmin()]
    spectrum = file["cube"][peak > np.quantile(peak, 0.99)].mean(axis=0)
    found = spectral_angles(image(file["cube"]).unmix.nmf(4), spectrum[None])
    print(f"Droplets: {float(found[0]):.1f} degrees")


def aircraft():
    file = np.load(DATA / "scenes" / "san_diego.npz")
    case, truth = Case(image(file["cube"] * 1.0), None, None), file["labels"].ravel() > 0
    maps = by_pixel(case.cube.unmix.nmf(6).abundances), peer_fit(case, 6)[1]
    best = [max(average_precision_score(truth, each) for each in found.T) for found in maps]
    print("Aircraft: average precision {:.2f}; SPAMS {:.2f}".format(*best))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (suite, cuts, materials)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    warnings.simplefilter("ignore", xunmix.UnmixWarning)
    with threadpool_limits(1), dask.config.set({"scheduler": "sync", "xunmix.progress": False}):
        parts[parser.parse_args().part]()

"""Fifty pixels of a rare material, and fifty hot ones, in ten million."""

import warnings

import numpy as np

from benchmarks.granule_scenes import Scene, simulated_spectra
from benchmarks.timing import print_table
from tests.support.scenes import rare_spectrum

BANDS, PLANTED, DEGREES = 100, 50, 10
# Common materials, what sets the rare one apart, and whether each region holds only three.
CASES = (
    (3, "broad", False),
    (4, "narrow", True),
    (6, "broad", True),
    (8, "narrow", False),
    (8, "broad", True),
    (12, "narrow", True),
)


def random_rare_spectrum(spectra, feature, rng):
    """A spectrum whose nearest mix is ``DEGREES`` away."""
    width = {"broad": 0.08, "narrow": 0.02}[feature]
    bump = np.exp(-0.5 * ((np.linspace(0, 1, BANDS) - rng.uniform(0.1, 0.9)) / width) ** 2)
    mix = rng.dirichlet(np.ones(len(spectra))) @ spectra
    return rare_spectrum(spectra, mix, bump, DEGREES)


def hot_spectra(spectra, rng):
    """Half have a spike in one band, and half are wild in all."""
    hot = rng.dirichlet(np.ones(len(spectra)), PLANTED) @ spectra
    half = PLANTED // 2
    hot[np.arange(half), rng.choice(BANDS, half, replace=False)] += rng.uniform(1, 20, half)
    hot[half:] *= rng.uniform(0, 3, hot[half:].shape)
    return hot


def degrees(found, truth):
    """From each true spectrum to the nearest one found."""
    a, b = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (found, truth))
    return np.degrees(np.arccos((a @ b.T).max(axis=0).clip(max=1)))


def row_for(k, feature, patchy, seed, shape):
    rng = np.random.default_rng(seed)
    spectra = simulated_spectra(k, BANDS, seed)
    rare, hot = random_rare_spectrum(spectra, feature, rng)[None], hot_spectra(spectra, rng)
    places = rng.choice(np.prod(shape), 2 * PLANTED, replace=False)
    planted = np.concatenate([hot, rare.repeat(PLANTED, axis=0)])
    both = Scene(spectra, *shape, seed, patchy, (places, planted)).cube()
    only_hot = Scene(spectra, *shape, seed, patchy, (places[:PLANTED], hot)).cube()
    fitted = degrees(both.unmix.nmf(k + 1).endmembers.values, np.concatenate([spectra, rare]))
    picked = both.unmix.extract(k + 1, "nfindr")
    picked = np.ravel_multi_index((picked.pixel_y, picked.pixel_x), shape)
    return (
        f"{k}, {'patchy' if patchy else 'mixed'}",
        feature,
        f"{fitted[-1]:.1f} / {fitted[:-1].max():.1f}",
        " / ".join(str(np.isin(picked, each).sum()) for each in np.split(places, 2)[::-1]),
        " / ".join(str(int(cube.unmix.count().n_endmembers)) for cube in (both, only_hot)),
        f"{degrees(only_hot.unmix.nmf(k).endmembers.values, spectra).max():.1f}",
    )


def rare(options):
    shape = (options.rows * 25 // 8, 2500)
    print(f"{PLANTED} rare and {PLANTED} hot pixels in {np.prod(shape):,}, {BANDS} bands, 30 dB")
    headings = (
        "Common materials",
        "Feature",
        "`nmf` degrees: rare / worst other",
        "`extract` picks: rare / hot",
        "`count`: with / without rare",
        "`nmf` degrees, hot only",
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        seeded = enumerate(CASES, options.seed)
        print_table(headings, (row_for(*case, seed, shape) for seed, case in seeded))

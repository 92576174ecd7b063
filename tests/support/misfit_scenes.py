"""Suites of scenes that break the default model, on which intervals are measured."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tests.support.scenes import (
    Case,
    abundance_maps,
    distinct_spectra,
    hard_scene,
    image,
    library,
    simulated,
    smooth_field,
    with_noise,
)


def scene_of_kinds(source, k, maps, seed, difference=0.1):
    """Each material comes in three kinds, in regions of their own, under smooth shade.

    The kinds depart smoothly from one spectrum by ``difference``. The truth is their mean.
    """
    rng = np.random.default_rng(seed)
    spectra, abundances = distinct_spectra(library(source), k, rng), abundance_maps(maps, k, rng)
    values, means, n_bands = 0, [], spectra.shape[1]
    for share, spectrum in zip(np.moveaxis(abundances, -1, 0), spectra, strict=True):
        modes = gaussian_filter1d(rng.standard_normal((3, n_bands)), n_bands / 15, axis=1)
        kinds = spectrum * np.exp(difference * modes / modes.std())
        own = share[..., None] * kinds[smooth_field(rng, 3, 5).argmax(axis=-1)]
        values = values + own
        means.append(own.sum(axis=(0, 1)) / share.sum())
    values = values * np.exp(0.15 * smooth_field(rng, 1, 2) - 0.15**2 / 2)
    return Case(image(with_noise(values, 35, rng)), np.array(means), abundances.reshape(-1, k))


def _grid(maps, seed):
    rng = np.random.default_rng(seed)
    for kind in maps:
        for source in ("usgs", "berlin"):
            for k in (3, 4, 5):
                yield f"{source} K={k} {kind}", (source, k, kind), rng.integers(2**31)


def varied(seed):
    """Shade, materials that vary at random, and spatially correlated noise."""
    for name, scene, own in _grid(("patches", "sparse", "mixed"), seed):
        yield name, hard_scene(*scene, ("shade", "variation", "streaks"), own)


def kinds(seed):
    """Materials that come in several kinds."""
    for name, scene, own in _grid(("patches", "sparse"), seed):
        yield name, scene_of_kinds(*scene, own)


def uneven(seed):
    """Abundances that are not uniform."""
    rng = np.random.default_rng(seed)
    for alpha in (0.3, 0.6, 1.5, 3):
        for snr in (25, 35, 45):
            case = simulated(4, concentration=alpha, snr=snr, seed=int(rng.integers(2**31)))
            yield f"Dirichlet {alpha}, {snr} dB", case


SUITES = {suite.__name__: suite for suite in (varied, kinds, uneven)}

"""Simulated scenes that depart from linear mixing as real ones do. They need no real data."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

import xunmix.datasets
from tests.support.scenes import SIDE, Case, abundance_maps, image, smooth_field, with_noise

BANDS = 60


def some_spectra(k, rng, n_bands=BANDS):
    """Smooth spectra that are some 15 to 25 degrees apart."""
    seed = int(rng.integers(2**31))
    spectra = xunmix.datasets.mixtures(k, n_pixels=1, n_bands=n_bands, seed=seed).endmembers.values
    return spectra - 0.8 * spectra.min()


def _smooth_patterns(count, size, rng):
    patterns = gaussian_filter1d(rng.standard_normal((count, BANDS)), BANDS / 12, axis=1)
    return patterns * size / np.sqrt(np.mean(patterns**2))


def landscape(k=4, seed=0, kinds=0.05, dark=1.0, rare=0.0, snr=40):
    """Fields of pure ground with mixed borders, under shade.

    Each material comes in five kinds, field by field, which differ by ``kinds`` of its spectrum;
    the true endmember is their mean. The first material is ``dark`` times as bright as the others,
    and stray light is added to all. With ``rare``, the last covers only that share of the scene.
    """
    rng = np.random.default_rng(seed)
    spectra = some_spectra(k, rng)
    spectra[0] *= dark
    abundances = abundance_maps("patches", k - bool(rare), rng)
    if rare:
        field = smooth_field(rng, 1, 2)
        cover = ((field - np.quantile(field, 1 - 2 * rare)) * 4).clip(0, 1)
        abundances = np.concatenate([abundances * (1 - cover), cover], axis=-1)
    values = np.zeros((SIDE, SIDE, BANDS))
    for share, spectrum in zip(np.moveaxis(abundances, -1, 0), spectra, strict=True):
        changes = _smooth_patterns(5, kinds, rng)[smooth_field(rng, 5, 5).argmax(axis=-1)]
        changes -= np.average(changes.reshape(-1, BANDS), axis=0, weights=share.ravel())
        values += share[..., None] * spectrum * (1 + changes)
    values *= np.exp(0.2 * smooth_field(rng, 1, 2) - 0.02)
    values += smooth_field(rng, 3, 3) @ _smooth_patterns(3, 0.004 * values.mean(), rng)
    return Case(image(with_noise(values, snr, rng)), spectra, abundances.reshape(-1, k))


def varied_mixes(k=4, seed=0, variation=0.04, bend=0.0, shade=0.0, contrast=1.0, snr=40):
    """No pixel is purer than 0.8, and spectra vary at random.

    Products of the spectra ``bend`` the mixes. The first spectrum keeps only ``contrast`` of its
    difference from the mean of the others.
    """
    rng = np.random.default_rng(seed)
    spectra, abundances = some_spectra(k, rng), abundance_maps("mixed", k, rng)
    spectra[0] += (1 - contrast) * (spectra[1:].mean(axis=0) - spectra[0])
    values = abundances @ spectra
    values += bend * (values**2 - abundances @ spectra**2)
    for share, spectrum in zip(np.moveaxis(abundances, -1, 0), spectra, strict=True):
        changes = smooth_field(rng, 5, 1.5) @ _smooth_patterns(5, variation / 5**0.5, rng)
        values += share[..., None] * spectrum * changes
    values *= np.exp(shade * smooth_field(rng, 1, 2))
    return Case(image(with_noise(values, snr, rng)), spectra, abundances.reshape(-1, k))


def targets_on_meadow(k=5, seed=0, patterns=8, snr=40):
    """One material that varies at random, and a few nine-pixel targets of each other one."""
    rng = np.random.default_rng(seed)
    spectra, abundances = some_spectra(k, rng), np.zeros((SIDE, SIDE, k))
    for target in range(1, k):
        abundances[8 * target : 8 * target + 4, 8:12, target] = np.outer(*[[0.6, 1, 1, 1]] * 2)
    abundances[..., 0] = 1 - abundances.sum(axis=-1)
    changes = rng.standard_normal((SIDE, SIDE, patterns)) @ _smooth_patterns(patterns, 0.01, rng)
    values = abundances @ spectra + abundances[..., :1] * spectra[0] * changes
    return Case(image(with_noise(values, snr, rng)), spectra, abundances.reshape(-1, k))


def town(seed=0, n_kinds=20, kinds=0.15):
    """A table of pixels in which each material is any of many kinds, and the last is scarce."""
    rng = np.random.default_rng(seed)
    spectra, abundances = some_spectra(4, rng), rng.dirichlet([0.5, 0.5, 0.5, 0.03], 1500)
    spectra[3] *= 0.2
    values = np.zeros((1500, BANDS))
    for share, spectrum in zip(abundances.T, spectra, strict=True):
        changes = (1 + _smooth_patterns(n_kinds, kinds, rng)) * rng.lognormal(0, 0.3, (n_kinds, 1))
        values += share[:, None] * spectrum * rng.choice(changes / changes.mean(axis=0), 1500)
    return Case(image(with_noise(values, 35, rng)[None]), spectra, abundances)


def with_bad_band(case, band=30, seed=0):
    """One band gets a spike that is large in a third of the pixels, as at a water vapour edge."""
    rng, values = np.random.default_rng(seed), case.cube.values.copy()
    values[..., band] += (
        values.mean() * rng.exponential(3, (SIDE, SIDE)) * (rng.random((SIDE, SIDE)) < 0.3)
    )
    return case._replace(cube=image(values))

"""Scenes whose true endmembers and abundances are known: stored ones, and ones mixed here."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d

import xunmix.datasets

DATA = Path(os.environ.get("XUNMIX_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))
SIDE = 64


class Case(NamedTuple):
    cube: xr.DataArray
    spectra: np.ndarray  # (endmember, band)
    abundances: np.ndarray | None  # (pixel, endmember)

    @property
    def pixels(self):
        return self.cube.values.reshape(-1, self.cube.shape[-1]).astype(float)


def image(values):
    return xr.DataArray(values, dims=("y", "x", "band"))


def with_noise(values, snr, rng):
    sd = np.sqrt(np.mean(values**2)) * 10 ** (-snr / 20)
    return values + sd * rng.standard_normal(values.shape)


def stored(name, snr=None, seed=0):
    """A scene from the data folder; the noise-free ones take an ``snr``."""
    file = np.load(DATA / "scenes" / f"{name}.npz")
    values = file["cube"] * file.get("scale", 1.0)
    if snr is not None:
        values = with_noise(values, snr, np.random.default_rng(seed))
    abundances = (
        file["abundances"].reshape(-1, len(file["endmembers"])) if "abundances" in file else None
    )
    return Case(image(values), file["endmembers"], abundances)


def simulated(k=3, **options):
    scene = xunmix.datasets.mixtures(k, **options)
    return Case(scene.cube, scene.endmembers.values, scene.abundances.values.T)


def library(name):
    if name == "simulated":
        return xunmix.datasets.mixtures(40, n_pixels=1, n_bands=60).endmembers.values - 0.25
    if name == "usgs":
        file = np.load(DATA / "scenes" / "usgs_1995.npz")
        return file["spectra"][:, np.argsort(file["wavelength"])].astype(float)
    path = DATA / "files" / "libraries" / "library_berlin.sli"
    return np.fromfile(path, "<f8").reshape(75, 177) / 1e4


def distinct_spectra(spectra, k, rng):
    """k spectra, each at least 2.5 degrees from the span of the others and none very dark."""
    spectra = spectra[spectra.mean(axis=1) > 0.06]
    for least in np.repeat([2.5, 2, 1.5, 1, 0.5], 40):
        chosen = []
        for candidate in spectra[rng.permutation(len(spectra))]:
            trial = np.array([*chosen, candidate])
            unit = trial / np.linalg.norm(trial, axis=1, keepdims=True)
            if np.diag(np.linalg.inv(unit @ unit.T)).max() < np.sin(np.radians(least)) ** -2:
                chosen.append(candidate)
            if len(chosen) == k:
                return np.array(chosen)
    raise ValueError(f"the library has no {k} distinct spectra")


def rare_spectrum(spectra, mix, bump, degrees):
    """A mix of the spectra plus the part of ``bump`` that no mix has, to lie ``degrees`` away."""
    bump = bump - bump @ np.linalg.pinv(spectra) @ spectra
    return mix + bump * np.tan(np.radians(degrees)) * np.linalg.norm(mix) / np.linalg.norm(bump)


def smooth_field(rng, depth, length):
    field = gaussian_filter(
        rng.standard_normal((SIDE, SIDE, depth)), (length, length, 0), mode="wrap"
    )
    return field / field.std(axis=(0, 1))


def abundance_maps(kind, k, rng):
    if kind == "patches":  # regions of one material, with mixed borders
        weights = np.maximum(smooth_field(rng, k, 3) * 1.0, -9)
        weights = np.maximum(weights - weights.max(axis=-1, keepdims=True) + 1, 0)
    elif kind == "sparse":
        weights = rng.gamma(0.3, size=(SIDE, SIDE, k))
    else:  # "mixed": nothing purer than 0.8
        drawn = rng.dirichlet(np.ones(k), 4 * SIDE**2)
        weights = drawn[drawn.max(axis=1) <= 0.8][: SIDE**2].reshape(SIDE, SIDE, k)
    return weights / weights.sum(axis=-1, keepdims=True)


def hard_scene(source, k, maps, effects, seed, snr=35):
    """A scene mixed from a library, with any of the named departures from the classic model."""
    rng = np.random.default_rng(seed)
    spectra = distinct_spectra(library(source), k, rng)
    n_bands = spectra.shape[1]
    if "dark" in effects:
        spectra[0] *= 0.15
    abundances = abundance_maps(maps, k - ("rare" in effects), rng)
    if "rare" in effects:
        rare = np.where(
            rng.random((SIDE, SIDE, 1)) < 0.005, rng.uniform(0.5, 1.3, (SIDE, SIDE, 1)), 0
        )
        abundances = np.concatenate(
            [abundances * (1 - rare.clip(max=1)), rare.clip(max=1)], axis=-1
        )
    values = abundances @ spectra
    if "variation" in effects:  # each material's spectrum varies smoothly by 4% from place to place
        for share, spectrum in zip(np.moveaxis(abundances, -1, 0), spectra, strict=True):
            modes = gaussian_filter1d(rng.standard_normal((5, n_bands)), n_bands / 15, axis=1)
            modes *= 0.04 / np.sqrt(np.mean(modes**2) * 5)
            values += share[..., None] * (smooth_field(rng, 5, 1.5) @ modes) * spectrum
    if "shade" in effects:
        values *= np.exp(0.2 * smooth_field(rng, 1, 2) - 0.02)
    level = np.sqrt(np.mean(values**2))
    noise = smooth_field(rng, n_bands, 1.2 if "streaks" in effects else 0)
    if "coloured" in effects:
        profile = gaussian_filter1d(rng.standard_normal(n_bands), 8)
        noise *= np.exp(0.7 * profile / profile.std())
        noise /= noise.std()
    values += noise * level * 10 ** (-snr / 20)
    if "outliers" in effects:
        hit = rng.random((SIDE, SIDE)) < 0.01
        wild = gaussian_filter1d(rng.standard_normal((hit.sum(), n_bands)), 2, axis=1)
        values[hit] = np.abs(values[hit] * rng.uniform(0.5, 2.5, (hit.sum(), 1)) + level * wild)
    return Case(image(values), spectra, abundances.reshape(-1, k))


EFFECTS = (
    (),
    ("shade",),
    ("variation",),
    ("coloured",),
    ("outliers",),
    ("dark", "shade"),
    ("rare",),
    ("shade", "variation", "coloured", "outliers"),
)


def wide_suite(seed):
    """48 cases: each set of effects on each kind of map and each library, with K from 3 to 12."""
    rng = np.random.default_rng(seed)
    for effects in EFFECTS:
        for maps in ("patches", "sparse", "mixed"):
            for source, sizes in (("usgs", (3, 4, 6, 8, 12)), ("berlin", (3, 4, 5, 6))):
                k = max(rng.choice(sizes), 4 if "rare" in effects else 0)
                name = f"{source} K={k} {maps} {'+'.join(effects) or 'clean'}"
                yield name, hard_scene(source, k, maps, effects, rng.integers(2**31))

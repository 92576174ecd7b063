"""Powders and Raman maps that are mixed here, and the weighed mixtures of the data folder."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from tests.support.scenes import DATA, Case

POSITION = np.linspace(0, 1, 300)


def table(values):
    return xr.DataArray(values, dims=("pixel", "band"))


def weighed(name):
    file = np.load(DATA / "lab" / f"{name}.npz")
    truth = file["abundances" if "abundances" in file else "concentrations"]
    values = file["cube"].reshape(-1, len(file["axis"])).astype(float)
    return Case(table(values), file.get("endmembers"), truth.reshape(len(values), -1))


def hapke(albedo, incidence=30, emission=0):
    """Hapke's bidirectional reflectance, over that of grains which absorb nothing."""
    cosines = np.cos(np.radians([incidence, emission]))

    def reflectance(w):
        first, second = ((1 + 2 * mu) / (1 + 2 * mu * np.sqrt(1 - w)) for mu in cosines)
        return w / (4 * np.pi) * cosines[0] / cosines.sum() * first * second

    return reflectance(albedo) / reflectance(1.0)


def powders(seed=0, n=600, noise=1e-3, geometry=(30, 0)):
    """A bright, a middling and a dark powder, each with absorption bands of its own."""
    rng = np.random.default_rng(seed)
    dips = np.exp(-np.square((POSITION[::3] - rng.random((3, 4, 1))) / 0.06)).sum(axis=1)
    albedo = np.array([[0.98], [0.9], [0.6]]) * np.exp(-0.25 * dips)
    truth = rng.dirichlet(np.full(3, 0.7), n)
    values = hapke(truth @ albedo, *geometry) + rng.normal(0, noise, (n, albedo.shape[1]))
    return Case(table(values), hapke(albedo, *geometry), truth)


def raman(seed=0, k=3, n=1500, baseline="quadratic", height=3.0, spikes=0.02, shade=0.0):
    """Narrow peaks on a baseline. With ``"material"``, a smooth spectrum is one of the k."""
    rng = np.random.default_rng(seed)
    centres, heights = rng.uniform(0.05, 0.95, (k, 6, 1)), rng.uniform(0.3, 1, (k, 6, 1))
    spectra = (heights / (1 + np.square((POSITION - centres) / 0.008))).sum(axis=1)
    if baseline == "material":
        spectra[-1] = 1 - np.square(POSITION - 0.4)
    truth = rng.dirichlet(np.full(k, 0.5), n)
    a, b, c = rng.random((3, n, 1))
    curves = {
        "offset": a + 0 * POSITION,
        "quadratic": a + b * POSITION + 2 * c * POSITION * (1 - POSITION),
        "hump": (0.3 + a) * np.exp(-np.square((POSITION - 0.3 - 0.4 * b) / (0.5 + 0.2 * c))),
        "decay": (0.3 + a) * np.exp(-POSITION * (1 + 2 * b)),
    }
    values = truth @ spectra * np.exp(rng.normal(0, shade, (n, 1)))
    values = values + height * curves.get(baseline, 0) + rng.normal(0, 0.01, values.shape)
    hit = np.flatnonzero(rng.random(n) < spikes)
    values[hit, rng.integers(len(POSITION), size=len(hit))] += rng.uniform(1, 5, len(hit))
    return Case(table(values), spectra, truth)


def rmse(abundances, truth):
    """Of (endmember, pixel) maps against (pixel, endmember) values."""
    return float(np.sqrt(np.mean(np.square(np.asarray(abundances).T - truth))))


def in_order_of(result, truth):
    """A blind result with its endmembers paired to the truth's by their maps."""
    k = truth.shape[1]
    agreement = np.nan_to_num(np.corrcoef(truth.T, result.abundances.values)[:k, k:])
    return result.isel(endmember=linear_sum_assignment(-agreement)[1])


def adjusted_scores(result, truth, repeats):
    """The median RMSE and mean coverage on true mixtures, adjusted to five others at random."""
    rng, mixed, scores = np.random.default_rng(0), np.flatnonzero(truth.max(axis=1) < 1), []
    for _ in range(repeats):
        given, rest = np.split(rng.permutation(mixed), [5])
        reference = pd.DataFrame(truth[given], given, result.endmember.values)
        found, known = result.unmix.adjust(reference).isel(pixel=rest), truth[rest]
        held = (found.abundances_lower <= known.T) & (found.abundances_upper >= known.T)
        scores.append([rmse(found.abundances, known), held.mean()])
    return np.median(scores, axis=0)[0], np.mean(scores, axis=0)[1]

"""Intervals for known spectra, and what a result says of its fit."""

import numpy as np
import pytest
import xarray as xr

import xunmix
from tests.support.scenes import simulated


def table(values):
    return xr.DataArray(values, dims=("pixel", "band"))


def held(result, truth):
    inside = (result.abundances_lower <= truth.T + 1e-6) & (
        result.abundances_upper + 1e-6 >= truth.T
    )
    return float(inside.mean())


@pytest.mark.parametrize("count", [10, 30, 99, 100])
def test_few_real_spectra_are_covered_and_not_marked(real_data, count):
    file = np.load(real_data / "lab" / "nir_ternary.npz")
    values, truth = file["cube"].reshape(408, -1), file["volume_fractions"].reshape(408, 3)
    scores = []
    for seed in range(5):
        rows = np.random.default_rng(seed).permutation(408)[:count]
        cube = table(values[rows])
        point, result = (
            cube.unmix.abundances(file["endmembers"], uncertainty=on) for on in (False, True)
        )
        errors = [
            float(np.square(each.abundances - truth[rows].T).mean()) for each in (result, point)
        ]
        scores.append([held(result, truth[rows]), result.unexplained.mean(), np.divide(*errors)])
    coverage, marked, worsening = np.mean(scores, axis=0)
    assert coverage > 0.75
    assert marked < 0.04
    assert worsening < 1.05


@pytest.mark.parametrize("count", [10, 40])
def test_few_true_mixes_keep_the_rates_and_show_a_stranger(count):
    case = simulated(4, n_pixels=600, n_bands=60, concentration=1)
    spectra, truth = case.spectra[:3], np.random.default_rng(0).dirichlet(np.ones(3), 600)
    values = np.random.default_rng(1).normal(truth @ spectra, 0.005)
    values[::count] = case.spectra[3] + values[::count] - truth[::count] @ spectra
    results = [
        table(part).unmix.abundances(spectra, uncertainty=True)
        for part in np.split(values, 600 // count)
    ]
    true = np.arange(600) % count > 0
    names = ["abundances_lower", "abundances_upper", "unexplained"]
    joined = xr.concat([each[names] for each in results], "pixel")
    assert held(joined.isel(pixel=true), truth[true]) > 0.85
    assert joined.unexplained[true].mean() < 0.03
    assert joined.unexplained[~true].mean() > 0.8


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_every_level_is_calibrated_under_heavy_tails(level):
    rng, spectra = np.random.default_rng(0), simulated(3, n_bands=40).spectra
    truth = rng.dirichlet(np.ones(3), 20000)
    noise = 0.002 * rng.standard_normal((20000, 40)) / np.sqrt(rng.chisquare(3, (20000, 1)) / 3)
    cube = table(truth @ spectra + noise)
    result = cube.unmix.abundances(spectra, uncertainty=True, interval=level)
    assert np.isfinite(result.tail_freedom)
    assert 1 - held(result, truth) == pytest.approx(1 - level, abs=min(0.02, (1 - level) / 3))


def test_an_error_of_the_spectra_does_not_average_away():
    case = simulated(3, n_pixels=4000, n_bands=60, snr=40)
    bent = case.spectra * (1 + 0.03 * np.sin(np.outer([5, 9, 14], np.linspace(0, 3, 60))))
    totals = case.cube.unmix.abundances(bent, uncertainty=True).unmix.totals()
    errors = abs(totals.share - case.abundances.mean(axis=0))
    assert errors.max() > 0.003
    assert (errors < 3 * totals.share_sd).all()


def test_the_share_explained_is_that_of_the_maps_and_a_poor_one_is_said_first():
    case = simulated(3, n_pixels=500)
    good = case.cube.unmix.nmf(3)
    left = float(np.square(good.rmse).mean() / np.square(case.cube).mean())
    assert 1 - float(good.explained_signal) == pytest.approx(left, rel=1e-3)
    assert good.unmix.summary().facts["explained"] == f"{1 - left:.2%} of the signal"
    with pytest.warns(xunmix.UnmixWarning, match="of the signal"):
        poor = case.cube.unmix.abundances(case.spectra * (np.arange(145) % 3 + 0.1), scale=1)
    assert str(poor.unmix.summary()).startswith("Warning: The fit is poor")

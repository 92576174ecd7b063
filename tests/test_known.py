"""``abundances`` for a few known spectra."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from xunmix import UnmixError, metrics
from xunmix.datasets import mixtures

CLEAN, SPECTRA, FRACTIONS = mixtures(3, n_pixels=600, n_bands=30, snr=np.inf)


def noisy(sd):
    return CLEAN + np.random.default_rng(0).normal(0, sd, CLEAN.shape)


def exact(spectra, pixel, constraint):
    if constraint == "none":
        return np.linalg.lstsq(spectra.T, pixel)[0]
    k, sums = len(spectra), int(constraint == "full")
    rows = np.vstack([np.ones((sums, k)), np.eye(k)])
    bounds = np.concatenate([np.ones(sums), np.zeros(k)])
    solve = pytest.importorskip("quadprog").solve_qp
    return solve(spectra @ spectra.T, spectra @ pixel, rows.T, bounds, sums)[0]


@pytest.mark.parametrize("k", [2, 5, 16])
@pytest.mark.parametrize("constraint", ["full", "scaled", "nonnegative", "none"])
def test_float32_pixels_agree_with_an_exact_solver(k, constraint):
    cube, spectra, _ = mixtures(k, n_pixels=150, concentration=0.3)
    result = cube.unmix.abundances(spectra, constraint=constraint)
    pixels = cube.values.astype(float)
    amounts = np.array([exact(spectra.values, pixel, constraint) for pixel in pixels])
    residual = pixels - amounts @ spectra.values
    assert_allclose(result.rmse, np.sqrt((residual**2).mean(axis=1)), rtol=1e-3)
    if constraint == "scaled":
        assert_allclose(result.brightness, amounts.sum(axis=1), atol=2e-5, rtol=0)
        amounts /= amounts.sum(axis=1, keepdims=True)
    assert_allclose(result.abundances.T, amounts, atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    ("spectra", "names"),
    [
        (SPECTRA.T, SPECTRA.endmember),
        (SPECTRA[:, ::-1] * 100, SPECTRA.endmember),
        (SPECTRA.to_dataset(), SPECTRA.endmember),
        (SPECTRA.rename(endmember="row").assign_coords(endmember="one"), SPECTRA.endmember),
        (SPECTRA.values.tolist(), ["spectrum 1", "spectrum 2", "spectrum 3"]),
        (pd.DataFrame(SPECTRA.values, list("abc")), list("abc")),
    ],
    ids=["transposed", "reversed percent", "Dataset", "scalar endmember", "lists", "DataFrame"],
)
def test_spectra_in_any_form(spectra, names):
    result = CLEAN.unmix.abundances(spectra)
    assert_array_equal(result.endmember, names)
    assert_allclose(result.abundances, FRACTIONS, atol=2e-5)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_any_scale(scale):
    result = (CLEAN * scale).unmix.abundances(SPECTRA * scale)
    assert_allclose(result.abundances, FRACTIONS, atol=2e-5)


def test_one_spectrum_and_two_bands():
    result = CLEAN[7, [1, 20]].unmix.abundances(SPECTRA)
    assert_allclose(result.abundances, FRACTIONS[:, 7], atol=1e-4)


def test_invalid_pixels_are_nan_and_the_input_is_untouched():
    cube, spectra = CLEAN.copy(), SPECTRA * 1e4
    cube[0, 3], cube[1, 4], cube[2] = np.nan, -np.inf, -9999
    before = cube.copy(), spectra.copy()
    result = cube.unmix.abundances(spectra)
    assert_allclose(result.abundances, FRACTIONS.where(FRACTIONS.pixel != 2), atol=2e-5)
    xr.testing.assert_identical(cube, before[0])
    xr.testing.assert_identical(spectra, before[1])


BY_BAND = np.geomspace(0.002, 0.02, 30)
BY_VALUE = np.outer(np.geomspace(0.2, 2, 600), BY_BAND)


@pytest.mark.parametrize(
    ("sd", "noise"),
    [
        (0.005, None),
        (BY_BAND, None),
        (0.005, 0.005),
        (BY_BAND, xr.DataArray(BY_BAND, dims="band")),
        (BY_VALUE, BY_VALUE),
        (BY_VALUE, CLEAN.copy(data=BY_VALUE).T.chunk(pixel=250)),
    ],
    ids=["estimated", "estimated by band", "number", "by band", "by value", "lazy by value"],
)
def test_intervals_cover_the_truth_with_each_kind_of_noise(sd, noise):
    result = noisy(sd).unmix.abundances(SPECTRA, uncertainty=True, noise=noise, interval=0.8)
    assert 0.75 < metrics.coverage(result, "abundances", FRACTIONS) < 0.85


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"constraint": "fcls"}, "'full'"),
        ({"uncertainty": "yes"}, "True or False"),
        ({"interval": 0}, "interval=0"),
        ({"scale": -1}, "scale=-1"),
        ({"noise": "auto"}, "Cannot take a str for noise"),
        ({"noise": True}, "Cannot take a bool for noise"),
        ({"noise": -1}, "no positive value"),
        ({"noise": [1, 2]}, "2 values"),
        ({"noise": np.ones((2, 30))}, "cube's sizes"),
        ({"noise": xr.DataArray(BY_BAND, dims="pixel")}, "runs along 'pixel'"),
        ({"noise": 0.1, "uncertainty": False}, "for the posterior"),
        ({"endmembers": "library.csv"}, "open_library"),
        ({"endmembers": SPECTRA.values.T}, "Transpose"),
        ({"endmembers": SPECTRA * 37}, "Pass scale="),
        ({"endmembers": [*SPECTRA.values, SPECTRA.values.mean(axis=0)]}, "not unique"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(UnmixError, match=message):
        CLEAN.unmix.abundances(**{"endmembers": SPECTRA} | arguments)

"""Fractions of mass, and concentrations."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import xunmix
from tests.support.laboratory import adjusted_scores, powders, raman, rmse, table, weighed
from xunmix import UnmixError

CUBE, SPECTRA, SHARES = powders()
DENSITY, SIZE = np.array([2.0, 3.0, 5.0]), np.array([1.0, 1.0, 2.0])
MASS = SHARES * DENSITY * SIZE / (SHARES @ (DENSITY * SIZE))[:, None]


@pytest.fixture(scope="module")
def result():
    return CUBE.unmix.abundances(SPECTRA, uncertainty=True)


@pytest.mark.parametrize("n_references", [4, 40])
def test_weighed_samples_give_the_factors(result, n_references):
    reference = pd.DataFrame(MASS[:n_references], columns=result.endmember.values)
    adjusted = result.unmix.adjust(reference, kind="mass")
    assert rmse(adjusted.abundances, MASS) < 0.005
    assert (adjusted.adjust_factor / adjusted.adjust_factor[0]).values == pytest.approx(
        [1, 1.5, 5], rel=0.05
    )
    assert adjusted.unmix.totals().share.values == pytest.approx(MASS.mean(axis=0), abs=0.005)
    again = CUBE.unmix.abundances(adjusted)
    xr.testing.assert_allclose(again.abundances, adjusted.abundances, atol=1e-5)
    assert again.unmix.summary().facts["fractions"] == "of mass"


def test_densities_and_grain_sizes(result):
    density = dict(zip(result.endmember.values[::-1], DENSITY[::-1], strict=True))
    adjusted = result.chunk(pixel=200).unmix.adjust(density=density, grain_size=SIZE)
    assert adjusted.abundances.chunks
    assert rmse(adjusted.abundances, MASS) < 0.005
    inside = (adjusted.abundances_lower <= MASS.T) & (adjusted.abundances_upper >= MASS.T)
    assert 0.8 < inside.values.mean() < 0.98
    assert 0.7 < float(((adjusted.abundances - MASS.T) / adjusted.abundances_sd).std()) < 1.4
    again = CUBE.unmix.abundances(adjusted)
    xr.testing.assert_allclose(again.abundances, adjusted.abundances, atol=1e-5)
    assert again.attrs["fraction_kind"] == "mass"


def test_concentrations(tmp_path):
    rng, spectra = np.random.default_rng(0), raman(n=1).spectra
    grams = rng.uniform(0, 50, (200, 3))
    cube = table(grams / [20, 40, 80] @ spectra + rng.normal(0, 0.01, (200, 300)))
    found = cube.unmix.abundances(spectra, constraint="scaled")
    reference = pd.DataFrame(grams[:12, :2], columns=found.endmember.values[:2])
    found.unmix.adjust(reference, units="g/L").unmix.to_zarr(tmp_path / "result.zarr")
    result = cube.unmix.abundances(xunmix.open_result(tmp_path / "result.zarr"))
    assert result.concentrations.attrs["units"] == "g/L"
    assert rmse(result.concentrations[:2], grams[:, :2]) < 0.3
    assert result.concentrations[2].isnull().all()
    signal = (found.abundances * found.brightness).values[0].astype(float)
    line = stats.linregress(signal[:12], grams[:12, 0])
    expected = np.maximum(line.intercept + line.slope * signal, 0)
    assert result.concentrations.values[0] == pytest.approx(expected, abs=1e-3)
    inside = (result.concentrations_lower <= grams.T) & (result.concentrations_upper >= grams.T)
    assert 0.75 < inside[:2].mean() < 0.99


def test_refusals(result):
    grams = pd.DataFrame(50 * MASS[:5], columns=result.endmember.values)
    for arguments, message in (
        ({}, "either a reference"),
        ({"reference": grams}, "units="),
        ({"reference": grams[:2], "units": "g"}, "needs 3 references"),
        ({"reference": grams / 50, "kind": "weight"}, "mass"),
        ({"density": [1, 2]}, "for each of"),
        ({"density": {"quartz": 2.6}}, "for each of"),
    ):
        with pytest.raises(UnmixError, match=message):
            result.unmix.adjust(**arguments)
    with pytest.raises(UnmixError, match="not yet adjusted"):
        result.unmix.adjust(density=DENSITY).unmix.adjust(density=DENSITY)


def test_weighed_clays(real_data):
    cube, spectra, truth = weighed("clay_mixtures")
    error, coverage = adjusted_scores(cube.unmix.abundances(spectra, mixing="intimate"), truth, 20)
    assert error < 0.05
    assert 0.8 < coverage < 0.97

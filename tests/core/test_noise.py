"""The noise of each band, and the count, on spectra that were smoothed, resampled or derived."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d
from scipy.signal import savgol_filter

from xunmix.core.noise.bands import band_noise
from xunmix.metrics import spectral_angles

AXIS = np.arange(200)


def regridded(values, n_bands):
    return np.array([np.interp(np.linspace(0, 199, n_bands), AXIS, row) for row in values])


STEPS = {
    "raw": lambda values: values,
    "smoothed": lambda values: savgol_filter(values, 9, 2, mode="mirror"),
    "blurred": lambda values: gaussian_filter1d(values, 1.5, mode="wrap"),
    "regridded": lambda values: regridded(values, 211),
    "oversampled": lambda values: regridded(values, 450),
    "differenced": np.diff,
    "derivative": lambda values: savgol_filter(values, 11, 2, deriv=1, mode="wrap"),
    "centred": lambda values: values - values.mean(axis=1, keepdims=True),
}


def peaked_mixes(n_pixels, k=4):
    rng = np.random.default_rng(1)
    heights, places = rng.uniform(0.2, 1, (k, 10, 1)), rng.uniform(0, 200, (k, 10, 1))
    spectra = (heights / (1 + ((AXIS - places) / 3) ** 2)).sum(axis=1)
    return spectra, rng.dirichlet(np.full(k, 0.5), n_pixels), rng.normal(0, 0.02, (n_pixels, 200))


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
@pytest.mark.filterwarnings("ignore:The fit is poor")
def test_noise_count_and_endmembers_survive_processing(step):
    spectra, abundances, noise = peaked_mixes(1500)
    cube = xr.DataArray(step(abundances @ spectra + noise), dims=("pixel", "band"))
    result = cube.unmix.nmf()
    assert result.sizes["endmember"] == 4
    assert result.noise_sd.values == pytest.approx(step(noise).std(axis=0), rel=0.25)
    assert spectral_angles(result, step(spectra)).max() < 3


@pytest.mark.parametrize("name", ["raw", "smoothed", "regridded"])
def test_fewer_spectra_than_bands(name):
    spectra, abundances, noise = peaked_mixes(40)
    found = band_noise(STEPS[name](abundances @ spectra + noise))
    assert np.median(found.sd / STEPS[name](noise).std(axis=0)) == pytest.approx(1, abs=0.1)
    assert found.is_white or name != "raw"


def test_one_very_noisy_band_is_noise_and_no_material():
    spectra, abundances, noise = peaked_mixes(1500)
    noise[:, 70] *= 100
    cube = xr.DataArray(abundances @ spectra + noise + 1, dims=("pixel", "band"))
    result = cube.unmix.nmf()
    assert result.sizes["endmember"] == 4
    assert result.noise_sd.values == pytest.approx(noise.std(axis=0), rel=0.15)
    assert np.flatnonzero(result.band_weight < 1).tolist() == [70]
    assert "weighed down: index 70." in result.attrs["notes"]


def test_counting_noise_at_a_peak_is_no_bad_band():
    spectra, abundances, _ = peaked_mixes(1500)
    counts = np.random.default_rng(0).poisson(1e4 * abundances @ spectra**4 + 3)
    assert "band_weight" not in xr.DataArray(counts, dims=("pixel", "band")).unmix.nmf(4)


@pytest.mark.parametrize("uncertainty", [False, True])
def test_a_trough_is_left_out_and_named_for_known_spectra(uncertainty):
    spectra, abundances, noise = peaked_mixes(300)
    values = abundances @ (spectra + 1) + noise
    values[:, 100:112] = noise[:, 100:112]
    cube = xr.DataArray(values, {"wavelength": 400.0 + 10 * AXIS}, ("pixel", "wavelength"))
    result = cube.unmix.abundances(spectra + 1, uncertainty=uncertainty)
    assert np.flatnonzero(~result.band_used).tolist() == list(range(100, 112))
    assert "left out: 1400 to 1510 nm." in result.attrs["notes"]
    assert abs(result.abundances.values.T - abundances).max() < 0.04

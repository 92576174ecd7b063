"""Few samples, and objects on a background."""

import numpy as np
import pytest
import xarray as xr

from tests.support.laboratory import powders


def test_a_short_table_loses_its_gappy_bands_and_not_its_samples():
    cube = powders(n=20).cube
    for row in range(18):
        cube[row, row % 6] = np.nan
    result = cube.unmix.nmf(2)
    assert result.attrs["n_fit_pixels"] >= 18
    assert np.flatnonzero(~result.band_used.values).tolist() == list(range(6))


def test_each_kernel_gets_its_composition_with_an_interval():
    cube, spectra, truth = powders(n=128)
    image = np.random.default_rng(0).normal(0.003, 1e-3, (14, 26, 100))
    image[3:11, 3:11], image[3:11, 15:23] = cube.values.reshape(2, 8, 8, -1)
    kernels = xr.DataArray(image, dims=("y", "x", "band")).unmix.remove_background(threshold=0.02)
    totals = kernels.unmix.abundances(spectra, uncertainty=True).unmix.totals("object").loc[[1, 2]]
    shares = truth.reshape(2, 64, 3).mean(axis=1).ravel()
    assert totals.share.values == pytest.approx(shares, abs=0.002)
    assert ((totals.share_lower <= shares) & (shares <= totals.share_upper)).mean() > 0.6
    assert (totals.share_upper - totals.share_lower).max() < 0.02

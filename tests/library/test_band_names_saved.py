"""Bands that have only names keep them in a saved library."""

import numpy as np
import pytest
import xarray as xr

import xunmix


@pytest.mark.parametrize("suffix", ["csv", "sli"])
@pytest.mark.parametrize(
    "names", [["B2", "B8A", "B11"], ["red", "nir", "=Fe, total"], ["Si", "Al", "Ca"]]
)
def test_the_names_survive(tmp_path, suffix, names):
    values = np.array([[0.1, 0.5, 0.3], [0.6, 0.2, 0.4]])
    spectra = xr.DataArray(values, {"endmember": ["soil", "grass"], "band": names})
    getattr(spectra.unmix, f"to_{suffix}")(tmp_path / f"saved.{suffix}")
    library = xunmix.open_library(tmp_path / f"saved.{suffix}")
    assert library.band.values.tolist() == names
    pixel = (0.25 * spectra[0] + 0.75 * spectra[1]).isel(band=[2, 0, 1])
    assert pixel.unmix.abundances(library).abundances.values == pytest.approx([0.25, 0.75])

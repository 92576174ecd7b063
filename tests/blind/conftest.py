import numpy as np
import pytest
import xarray as xr

from xunmix.datasets import mixtures


@pytest.fixture(scope="session")
def scene():
    return mixtures(3, n_pixels=600, n_bands=30, snr=40)


@pytest.fixture(scope="session")
def fit(scene):
    return scene.cube.unmix.nmf(3)


@pytest.fixture(scope="session")
def shaded(scene):
    """The scene's cube under uneven light, and that light."""
    light = xr.DataArray(np.random.default_rng(0).uniform(0.6, 1.4, 600), dims="pixel")
    return scene.cube * light, light

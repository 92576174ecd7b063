import warnings

import matplotlib
import numpy as np
import pytest
import xarray as xr

import xunmix

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def scene():
    """A 20 x 30 image of three materials in 40 bands, with one invalid pixel and no coordinates."""
    table = xunmix.datasets.mixtures(3, n_pixels=600, n_bands=40)
    values = table.cube.values.reshape(20, 30, 40).copy()
    values[0, 0] = np.nan
    cube = xr.DataArray(values, table.cube.coords, ("y", "x", "band"))
    return table._replace(cube=cube, abundances=None)


@pytest.fixture(scope="session")
def cube(scene):
    """The scene on a map, in pixels of 10 m, with bands 10 to 14 marked as bad."""
    placed = scene.cube.assign_coords(
        y=6_000_195.0 - 10 * np.arange(20),
        x=500_005.0 + 10 * np.arange(30),
        good_band=("band", ~np.isin(np.arange(40), range(10, 15))),
    )
    return placed.assign_attrs(crs="EPSG:32632", units="reflectance")


@pytest.fixture(scope="session")
def posterior(cube):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The chains did not converge")
        return cube.unmix(3, chains=2, draws=20)


@pytest.fixture(scope="session")
def classic(cube):
    return cube.unmix.nmf(3, model=xunmix.Model.classic(weight=2))


@pytest.fixture(scope="session")
def known(cube, scene):
    return cube.unmix.abundances(scene.endmembers)


@pytest.fixture(scope="session")
def awkward_names():
    return [r"$\nosuch{$ 5", "_hidden", "<script>document.title='ran'</script> & co"]

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr

import xunmix
from xunmix.datasets import Scene, mixtures


@pytest.fixture(scope="session")
def field():
    """20 x 30 pixels of 2 m on a map grid. The first is invalid, and band 4 is dead."""
    table, spectra, fractions = mixtures(3, n_pixels=600, n_bands=24, snr=40)
    grid = {"y": 5e6 - 2.0 * np.arange(20), "x": 5e5 + 2.0 * np.arange(30)}
    values = table.values.reshape(20, 30, 24)
    values[..., 4], values[0, 0] = 0, np.nan
    cube = xr.DataArray(values, grid | {"wavelength": table.wavelength}, ("y", "x", "band"))
    maps = xr.DataArray(fractions.values.reshape(3, 20, 30), grid, ("endmember", "y", "x"))
    return Scene(cube.rio.write_crs(32633), spectra, maps.where(cube[..., 0].notnull().values))


@pytest.fixture(scope="session")
def posterior(field):
    with pytest.warns(xunmix.UnmixWarning, match="did not converge"):
        result = field.cube.unmix(3, draws=20, chains=2, pixel_draws=True)
    return xunmix.metrics.matched(result, field.endmembers)


@pytest.fixture(scope="session")
def kinds(field, posterior, tmp_path_factory):
    """A result of each kind, by name."""
    store = tmp_path_factory.mktemp("results") / "posterior.zarr"
    posterior.unmix.to_zarr(store)
    library = field.endmembers.assign_coords(kind=("endmember", ["a", "b", "c"]))
    return {
        "posterior": posterior,
        "reloaded": xunmix.open_result(store),
        "plain zarr": xr.open_zarr(store),
        "matched": posterior.unmix.match(library),
        "reordered": posterior.isel(endmember=[2, 0, 1]),
        "nmf": field.cube.unmix.nmf(3),
        "known": field.cube.unmix.abundances(library, uncertainty=True),
        "scaled": field.cube.unmix.abundances(library, constraint="scaled"),
        "class": field.cube.unmix.abundances(library, by="kind"),
        "sparse": field.cube.unmix.abundances(library, sparse=True),
    }


@pytest.fixture(
    params=[
        *("posterior", "reloaded", "plain zarr", "matched", "reordered"),
        *("nmf", "known", "scaled", "class", "sparse"),
    ]
)
def result(request, kinds):
    return kinds[request.param]

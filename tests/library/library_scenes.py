"""What the tests of class and of sparse unmixing share."""

import dask
import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter1d

N_BANDS = 60


def curves(count, rng, n_bands=N_BANDS):
    """Smooth random curves of unit spread."""
    values = gaussian_filter1d(rng.standard_normal((count, n_bands)), 2.5, axis=1)
    return values / values.std()


def as_library(values, **columns):
    coords = {name: ("endmember", cells) for name, cells in columns.items()}
    coords["endmember"] = [f"s{place}" for place in range(len(values))]
    return xr.DataArray(values, coords, ("endmember", "band"))


def as_cube(pixels, noise, rng):
    values = pixels + noise * rng.standard_normal(pixels.shape)
    return xr.DataArray(values.reshape(-1, 20, pixels.shape[1]), dims=("y", "x", "band"))


def assert_chunking_changes_nothing(cube, library, **options):
    cube = cube.astype(np.float32)
    cube[0, 0, 3] = cube[5] = np.nan
    eager = cube.unmix.abundances(library, **options)
    planes = cube.copy(data=np.asfortranarray(cube)).chunk(y=1, x=17, band=25)
    with dask.config.set(scheduler="sync"):
        lazy = planes.unmix.abundances(library, **options)
        maps = [name for name in lazy if "y" in lazy[name].dims]
        assert all(lazy[name].chunks for name in maps)
        xr.testing.assert_equal(lazy.compute(), eager)
    assert eager.n_invalid_pixels == 20
    assert all(eager[name].isel(y=5).isnull().all() for name in maps)

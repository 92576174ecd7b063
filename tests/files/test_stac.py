"""What odc-stac and stackstac load from local STAC items, under their defaults."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from affine import Affine
from sample_files import create_tiff

import xunmix

pystac = pytest.importorskip("pystac")

GRID = Affine(20, 0, 500_000, 0, -20, 5_300_000)
BANDS = {
    "B02": ("blue", 0.49),
    "B04": ("red", 0.665),
    "B08": ("nir", 0.842),
    "B11": ("swir16", 1.61),
}
RNG = np.random.default_rng(0)
SPECTRA = pd.DataFrame(RNG.uniform(500, 6000, (3, 4)), ["soil", "grass", "roof"], list(BANDS))
TRUTH = RNG.dirichlet(np.ones(3), (2, 6, 8)).transpose(3, 0, 1, 2)


@pytest.fixture
def items(tmp_path):
    """Two dates. The second has a cloud on its first row, and a pixel without data."""
    made = []
    for day in range(2):
        layers = dict(zip(BANDS, np.einsum("kyx,kb->byx", TRUTH[:, day], SPECTRA), strict=True))
        layers["SCL"] = np.full((6, 8), 4.0)
        for name, layer in layers.items() if day else ():
            layer[3, 3], layer[0] = 0, 9 if name == "SCL" else 9000
        place = {"proj:epsg": 32632, "proj:shape": [6, 8], "proj:transform": list(GRID)[:6]}
        item = pystac.Item(
            f"scene-{day}",
            None,
            None,
            datetime(2024, 6, day + 1, tzinfo=UTC),
            place | {"instruments": ["msi"], "eo:cloud_cover": 12.5 * day},
            stac_extensions=["https://stac-extensions.github.io/projection/v1.1.0/schema.json"],
        )
        for name, layer in layers.items():
            path = tmp_path / f"{day}_{name}.tif"
            create_tiff(path, layer[None].round().astype("u2"), GRID, nodata=0).close()
            fields = place | {"raster:bands": [{"nodata": 0, "data_type": "uint16"}]}
            if name in BANDS:
                common, centre = BANDS[name]
                band = {"name": name, "common_name": common, "center_wavelength": centre}
                fields["eo:bands"] = [band | {"full_width_half_max": 0.03}]
            item.add_asset(
                name, pystac.Asset(str(path), None, None, "image/tiff", ["data"], fields)
            )
        made.append(item)
    return made


@pytest.fixture(params=["odc-stac", "stackstac", "stackstac at centres"])
def loaded(request, items):
    if request.param == "odc-stac":
        return pytest.importorskip("odc.stac").load(items, chunks={})
    options = {"xy_coords": "center"} if "centres" in request.param else {}
    return pytest.importorskip("stackstac").stack(items, **options)


def test_fractions_are_right_stored_and_in_place(loaded, tmp_path):
    result = loaded.unmix.mask("SCL").unmix.abundances(SPECTRA.iloc[:, ::-1], constraint="full")
    result.unmix.to_zarr(tmp_path / "out.zarr")
    stored = xunmix.open_result(tmp_path / "out.zarr")
    expected = TRUTH.copy()
    expected[:, 1, 0] = expected[:, 1, 3, 3] = np.nan
    np.testing.assert_allclose(stored.abundances, expected, atol=2e-3)
    stored.isel(time=0).unmix.to_geotiff(tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as file:
        assert (file.transform, file.crs.to_epsg()) == (GRID, 32632)


def test_a_mask_made_from_the_stack_fits_it(loaded):
    classes = loaded["SCL"] if isinstance(loaded, xr.Dataset) else loaded.sel(band="SCL")
    masked = loaded.unmix.label(sensor="sentinel-2").unmix.mask(classes == 4)
    assert masked.isnull().any("band").sum() == 9


def test_stackstacs_wavelengths_and_corners_outlast_a_composite(items, tmp_path):
    stack = pytest.importorskip("stackstac").stack(items)
    composite = stack.isel(time=[0], x=slice(2, None)).median("time", keep_attrs=False)
    library = SPECTRA.set_axis([490, 665, 842, 1610], axis=1).iloc[:, [2, 0, 3, 1]]
    result = composite.unmix.abundances(library, constraint="full")
    np.testing.assert_allclose(result.abundances, TRUTH[:, 0, :, 2:], atol=2e-3)
    np.testing.assert_allclose(result.fwhm, 30)
    for name, maps in {"result": result, "band": composite.sel(band="B04")}.items():
        with rasterio.open(maps.unmix.to_geotiff(tmp_path / f"{name}.tif")) as file:
            assert (file.transform, file.crs.to_epsg()) == (GRID @ Affine.translation(2, 0), 32632)

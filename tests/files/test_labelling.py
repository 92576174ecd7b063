import itertools

import dask
import numpy as np
import pyproj
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import (
    ROTATED,
    WAVELENGTHS,
    counts,
    placed_cube,
    refuse_to_compute,
    result_for,
    write_envi,
)

from xunmix.cube.bands import band_widths_nm, good_bands, spectral_axis, wavelengths_nm
from xunmix.cube.describe import describe_cube
from xunmix.cube.dims import Layout, find_layout, find_map_dims
from xunmix.cube.georef import find_crs, pixel_area
from xunmix.cube.nodata import usable_values
from xunmix.cube.pick import pick_cube
from xunmix.errors import UnmixError, UnmixWarning


def blank(*dims, **coords):
    return xr.DataArray(np.ones((4,) * len(dims)), coords, dims)


@pytest.mark.parametrize(
    ("band", "pixel_dims", "y", "x"),
    [
        ("band", ("y", "x"), "y", "x"),
        ("Wavelength", ("kernel", "time", "Y", "X"), "Y", "X"),
        ("bands", ("downtrack", "crosstrack"), "downtrack", "crosstrack"),
        ("wavelength", ("sample", "point"), "sample", "point"),
        ("channel", ("line", "sample"), "line", "sample"),
        ("wavenumber", ("sample",), None, None),
        ("dim_0", (), None, None),
    ],
)
def test_the_layout_does_not_depend_on_the_order(band, pixel_dims, y, x):
    for dims in itertools.permutations((band, *pixel_dims)):
        assert find_layout(blank(*dims)) == Layout(band, pixel_dims, x, y)


def test_coordinates_and_cf_attributes_tell_unnamed_dimensions():
    cube = blank("a", "b", "c", wavelength=("b", WAVELENGTHS), a=("a", range(4), {"axis": "X"}))
    cube["c"] = ("c", np.arange(4), {"standard_name": "latitude"})
    assert find_layout(cube) == Layout("b", ("c", "a"), "a", "c")


@pytest.mark.parametrize("dims", [("dim_0", "dim_1", "dim_2"), ("time", "y", "x"), ("y", "x")])
def test_an_unclear_band_dimension_names_the_fix(dims):
    with pytest.raises(UnmixError, match=r"cube\.unmix\.label\(band="):
        find_layout(blank(*dims))


def test_marks_outrank_names_last_through_work_and_leave_the_input_alone():
    cube = blank("band", "b", "c", b=[1, 2, 3, 4])
    before = cube.copy(deep=True)
    marked = cube.unmix.label(band="b", x="band", y="c", wavelength=WAVELENGTHS / 1000)
    worked = (marked * 2).isel(c=slice(1, 3)).rename(c="d").T
    assert find_layout(worked) == Layout("b", ("d", "band"), "band", "d")
    assert find_map_dims(result_for(worked)) == ("d", "band")
    assert_array_equal(wavelengths_nm(worked, "b"), WAVELENGTHS)
    assert find_layout(marked.unmix.label(band="c")).band == "c"
    assert find_layout(marked).band == "b"
    xr.testing.assert_identical(cube, before)


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"band": "z"}, "not a dimension"),
        ({"x": "y", "y": "y"}, "different dimensions"),
        ({"wavelength": [400, 500]}, "each of the 4 bands"),
        ({"wavelength": [1, 2, 3, 4]}, "not band numbers"),
        ({"exclude": [400, 500, 600]}, "pairs"),
        ({"exclude": (0, 3000)}, "leaves no band"),
    ],
)
def test_bad_marks(marks, message):
    with pytest.raises(UnmixError, match=message):
        placed_cube().unmix.label(**marks)


def test_a_dataset_gives_its_cube_with_its_metadata():
    cube = blank("y", "x", "bands")
    dataset = xr.Dataset(
        {
            "reflectance": cube,
            "reflectance_uncertainty": cube,
            "elevation": blank("y", "x"),
            "wavelengths": ("bands", WAVELENGTHS),
            "good_wavelengths": ("bands", [1, 0, np.nan, 1]),
        },
        attrs={"crs": "EPSG:32632"},
    )
    picked = pick_cube(dataset, None)
    assert (picked.name, find_crs(picked).to_epsg()) == ("reflectance", 32632)
    assert_array_equal(wavelengths_nm(picked, "bands"), WAVELENGTHS)
    assert_array_equal(good_bands(picked, "bands"), [True, False, False, True])
    with pytest.raises(UnmixError, match="Several variables"):
        pick_cube(dataset.assign(radiance=cube), None)
    with pytest.raises(UnmixError, match="a list of names"):
        pick_cube(dataset[["elevation"]], None)


@pytest.mark.parametrize(
    ("name", "values", "units", "expected"),
    [
        ("wavelength", [0.9, 0.4, 0.4, 2.5], None, [900, 400, 400, 2500]),
        ("wavelength", [4e-7, 5e-7, 6e-7, 7e-7], "m", [400, 500, 600, 700]),
        ("wavelength", [0, 500, 600, 700], None, [np.nan, 500, 600, 700]),
        ("wavenumber", [10000, 5000, 4000, 1000], None, [1000, 2000, 2500, 10000]),
        ("band", [400, 500, 600, 700], None, [400, 500, 600, 700]),
        ("band", [8, 9, 10, 11], "µm", [8000, 9000, 10000, 11000]),
        ("band", [1, 2, 3, 4], None, None),
        ("band", [310, 320, 330, 340], None, None),
        ("band", [400.5, 500, 600, 700], "eV", None),
        ("wavelength", [0, 50, 100, 150], None, None),
    ],
)
def test_wavelengths_in_any_unit(name, values, units, expected):
    found = wavelengths_nm(blank("band", **{name: ("band", values, {"units": units})}), "band")
    assert found is None if expected is None else np.allclose(found, expected, equal_nan=True)


def test_wavenumbers_keep_their_axis_and_give_widths_in_nm():
    spectrum = blank("wavenumber", wavenumber=[1e4, 5e3, 2e3, 1e3], fwhm=("wavenumber", [10] * 4))
    assert_allclose(band_widths_nm(spectrum, "wavenumber"), [1, 4, 25, 100])
    values, label = spectral_axis(spectrum, "wavenumber")
    assert (values[0], label) == (1e4, "Wavenumber (cm⁻¹)")


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_attributes_from_rioxarray_follow_a_selection(tmp_path):
    extra = "Wavelength = {.4505, .5505, .6505, .8505}\nbbl = {1, 0, 1, 1}\ndata ignore value = 7"
    write_envi(tmp_path, counts("i2"), extra=extra)
    with rioxarray.open_rasterio(tmp_path / "scene.img") as opened:
        cube = opened.isel(band=[3, 1, 0]).load()
    assert_array_equal(wavelengths_nm(cube, "band"), WAVELENGTHS[[3, 1, 0]])
    assert_array_equal(good_bands(cube, "band"), [True, False, True])
    assert usable_values(cube)[1] == (7,)
    with pytest.warns(UnmixWarning, match="bbl"):
        assert good_bands(cube.drop_vars("band"), "band").all()


def test_nodata_is_what_the_cube_holds_and_nothing_is_copied():
    cube = xr.DataArray(counts(), attrs={"missing_value": -0.01, "nodatavals": (np.nan, 0)})
    cube.encoding["_FillValue"] = 5
    same, nodata = usable_values(cube)
    assert same is cube
    assert nodata == (float(np.float32(-0.01)), 0, 5)
    cube.encoding["scale_factor"] = 0.1
    assert 5 not in usable_values(cube)[1]
    assert usable_values(cube.astype("u1").assign_attrs(nodatavals=-9999))[1] == ()


def test_mask_coordinates_apply_lazily():
    cloud, edge = counts()[0] == 8, counts()[0] == 1
    masks = {
        "beta_cloud_mask": (("y", "x"), cloud.astype("u1")),
        "nodata_pixels": (("y", "x"), edge),
    }
    with dask.config.set(scheduler=refuse_to_compute):
        masked, _ = usable_values(placed_cube().chunk(y=2).assign_coords(masks))
    assert_array_equal(masked.isnull().all("band"), cloud | edge)


def test_pixel_area_on_projected_grids():
    assert pixel_area(result_for(placed_cube())) == (900, "m2")
    assert pixel_area(result_for(placed_cube()).isel(x=slice(None, None, 2), y=[1]))[0] == 1800
    assert pixel_area(result_for(placed_cube(ROTATED)))[0] == pytest.approx(5.2**2)
    in_feet = placed_cube(Affine(10, 0, 1e6, 0, -10, 2e5), "EPSG:2263")
    assert pixel_area(in_feet)[0] == pytest.approx(9.2903, abs=1e-3)
    assert pixel_area(placed_cube(crs=None)) is None


@pytest.mark.parametrize(
    ("epsg", "transform"),
    [(4326, Affine(0.1, 0, 10, 0, -0.1, 60)), (3857, Affine(1e4, 0, 0, 0, -1e4, 8e6))],
)
def test_pixel_area_by_row_agrees_with_geodesic_polygons(epsg, transform):
    area, _ = pixel_area(result_for(placed_cube(transform, epsg)))
    to_degrees = pyproj.Transformer.from_crs(epsg, 4326, always_xy=True).transform
    for row in (0, 4):
        corners = transform @ (np.array([0, 0, 1, 1]), row + np.array([0, 1, 1, 0]))
        expected, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*to_degrees(*corners))
        assert area.isel(y=row) == pytest.approx(expected, rel=1e-5 if epsg == 4326 else 5e-3)


def test_a_stacked_cube_gives_coordinates_that_can_be_saved(tmp_path):
    result = result_for(placed_cube().stack(pixel=("y", "x")))
    result.to_netcdf(tmp_path / "a.nc")
    assert_array_equal(result.set_index(pixel=["y", "x"]).rmse.unstack()[::-1], counts()[2])


def test_describe_says_what_was_understood_without_reading():
    with dask.config.set(scheduler=refuse_to_compute):
        text = describe_cube(placed_cube(ROTATED).chunk(y=2).unmix.exclude(500, 700))
    for fact in (
        "5 (y) x 6 (x)",
        "450.5 to 850.5 nm",
        "2: 550.5 to 650.5",
        "EPSG:32632",
        "rotated 42",
    ):
        assert fact in text
    assert "no wavelengths" in describe_cube(blank("sample", "band"))

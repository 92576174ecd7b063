"""Each product is written here in its producer's layout, and read back."""

import pickle

import dask
import h5py
import numpy as np
import pyproj
import pytest
import rasterio
import rioxarray  # noqa: F401 (registers .rio)
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import (
    ROTATED,
    UPRIGHT,
    WAVELENGTHS,
    counts,
    placed_cube,
    refuse_to_compute,
    result_for,
)

from xunmix.cube.georef import find_crs, find_transform
from xunmix.cube.nodata import usable_values
from xunmix.errors import UnmixError
from xunmix.io.cube import open_cube, open_emit_mask

SWATH = ("downtrack", "crosstrack")
LATITUDE, LONGITUDE = 40 + counts("f8")[0] / 100, counts("f8")[1] / 100
ORTHO = Affine(0.001, 0, 10, 0, -0.001, 40)


def write_groups(path, groups):
    for at, (name, dataset) in enumerate(groups.items()):
        dataset.to_netcdf(path, mode="a" if at else "w", group=name, engine="h5netcdf")
    return path


def write_emit(path, name="reflectance", values=None, bands=None):
    """The lookup table transposes the swath, and leaves a first row empty."""
    values = counts() if values is None else values
    rows, columns = np.pad(1 + np.indices((5, 6)).transpose(0, 2, 1), ((0, 0), (1, 0), (0, 0)))
    attrs = {"geotransform": ORTHO.to_gdal(), "spatial_ref": pyproj.CRS(4326).to_wkt()}
    root = xr.Dataset({name: ((*SWATH, "bands"), values.transpose(1, 2, 0))}, attrs=attrs)
    root[name].encoding["_FillValue"] = -9999
    bands = bands or {
        "wavelengths": WAVELENGTHS,
        "fwhm": [8.0] * 4,
        "good_wavelengths": [1, 1, 0, 1],
    }
    location = {"lat": (SWATH, LATITUDE), "lon": (SWATH, LONGITUDE)}
    location |= {
        "glt_x": (("ortho_y", "ortho_x"), columns),
        "glt_y": (("ortho_y", "ortho_x"), rows),
    }
    parameters = xr.Dataset({key: ("bands", value) for key, value in bands.items()})
    return write_groups(
        path, {"/": root, "sensor_band_parameters": parameters, "location": xr.Dataset(location)}
    )


@pytest.fixture(scope="module")
def emit(tmp_path_factory):
    return write_emit(tmp_path_factory.mktemp("emit") / "rfl.nc")


def test_emit_reflectance_and_uncertainty(tmp_path, emit):
    values = counts()
    values[:, 0, 0] = np.nan
    with dask.config.set(scheduler=refuse_to_compute):
        cube = open_cube(emit)
    noise = open_cube(write_emit(tmp_path / "unc.nc", "reflectance_uncertainty", values))
    assert cube.dims == noise.dims == ("band", *SWATH)
    assert_array_equal(pickle.loads(pickle.dumps(cube)), counts())
    assert_array_equal(noise, values)
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    assert_array_equal(cube.good_band, [True, True, False, True])
    assert_array_equal(result_for(cube).lat, LATITUDE)
    assert cube.data.name == open_cube(emit).data.name != noise.data.name


def test_emit_mask(tmp_path, emit):
    flags = np.zeros((4, 5, 6), "f4")
    flags[0, 1, 1] = flags[2, 3, 3] = 1
    names = {"mask_bands": ["Cloud flag", "Cirrus flag", "Water flag", "Dilated Cloud Flag"]}
    path = write_emit(tmp_path / "mask.nc", "mask", flags, names)
    masked = open_cube(emit).isel(downtrack=slice(1, None)).unmix.mask(open_emit_mask(path))
    assert_array_equal(masked.isnull().any("band"), flags[0, 1:])
    assert_array_equal(~open_emit_mask(path, "Water"), flags[2])
    with pytest.raises(UnmixError, match="Choose flags"):
        open_emit_mask(path, ["snow"])
    with pytest.raises(UnmixError, match="open_emit_mask"):
        open_cube(path)


def test_emit_maps_go_on_the_ortho_grid(tmp_path, emit):
    with dask.config.set(scheduler=refuse_to_compute):
        ortho = result_for(open_cube(emit)).unmix.orthorectify(emit)
    assert "band_used" in ortho
    with rasterio.open(ortho.unmix.to_geotiff(tmp_path / "a.tif")) as file:
        assert file.crs.to_epsg() == 4326
        assert file.transform.almost_equals(ORTHO, 1e-12)
        assert np.isnan(file.read()[:, 0]).all()
        assert_array_equal(file.read()[:, 1:], counts()[:2].transpose(0, 2, 1))


def test_a_crop_of_emit_lands_where_it_does_in_the_whole(emit):
    maps = result_for(open_cube(emit)).rmse.compute()
    crop = maps.isel(downtrack=slice(2, 4), crosstrack=slice(1, 4))
    ortho = crop.unmix.orthorectify(emit)
    xr.testing.assert_allclose(ortho, maps.unmix.orthorectify(emit)[2:5, 2:4])
    with pytest.raises(UnmixError, match="before cropping"):
        crop.drop_vars("downtrack").unmix.orthorectify(emit)


def test_a_swath_geotiff_has_control_points(tmp_path, emit):
    with rasterio.open(result_for(open_cube(emit)).unmix.to_geotiff(tmp_path / "a.tif")) as file:
        points, crs = file.gcps
    assert (len(points), crs.to_epsg()) == (30, 4326)
    assert (points[8].row, points[8].col) == (1.5, 2.5)
    assert (points[8].x, points[8].y) == (LONGITUDE[1, 2], LATITUDE[1, 2])


def test_aviris_netcdf(tmp_path):
    grid = placed_cube()
    root = xr.Dataset(
        {"transverse_mercator": grid.spatial_ref.variable},
        {"easting": grid.x.values, "northing": grid.y.values},
    )
    cube = (
        ("wavelength", "northing", "easting"),
        counts(),
        {"grid_mapping": "transverse_mercator"},
    )
    group = xr.Dataset({"reflectance": cube, "fwhm": ("wavelength", [7.0] * 4)})
    water = xr.Dataset({"water_vapor": (("northing", "easting"), counts()[0])})
    groups = {"/": root, "reflectance": group.assign_coords(wavelength=WAVELENGTHS), "water": water}
    opened = open_cube(write_groups(tmp_path / "a.nc", groups))
    assert opened.dims == ("band", "y", "x")
    assert (opened.rio.crs.to_epsg(), opened.rio.transform()) == (32632, UPRIGHT)
    assert_array_equal(opened.fwhm, 7)
    assert_array_equal(opened, counts())


@pytest.mark.parametrize("band", ["wavelength_3d", "wavelength"])
def test_pace(tmp_path, band):
    stored = counts("i2").transpose(1, 2, 0)
    packing = {"scale_factor": 2e-6, "add_offset": 0.05, "_FillValue": 1, "units": "sr^-1"}
    rrs = (("number_of_lines", "pixels_per_line", band), stored, packing)
    place = ("number_of_lines", "pixel_control_points")
    groups = {
        "/": xr.Dataset(attrs={"instrument": "OCI"}),
        "sensor_band_parameters": xr.Dataset(
            {"all_wavelengths": ("number_of_bands", np.arange(300, 309))}, {band: WAVELENGTHS}
        ),
        "geophysical_data": xr.Dataset({"Rrs": rrs, "Rrs_unc": rrs}),
        "navigation_data": xr.Dataset(
            {"latitude": (place, LATITUDE), "longitude": (place, LONGITUDE)}
        ),
    }
    cube = open_cube(write_groups(tmp_path / "a.nc", groups))
    assert (cube.name, cube.attrs["units"], cube.attrs["sensor"]) == ("Rrs", "sr^-1", "OCI")
    assert_allclose(cube, np.where(counts() == 1, np.nan, counts() * 2e-6 + 0.05), rtol=1e-6)
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    assert_array_equal(cube.longitude, LONGITUDE)
    assert open_cube(tmp_path / "a.nc", variable="geophysical_data/Rrs_unc").name == "Rrs_unc"
    with pytest.raises(UnmixError, match="Choose from"):
        open_cube(tmp_path / "a.nc", variable="rhos")


def test_neon(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("SITE/Reflectance")
        group.attrs["Band_Window_1_Nanometers"] = [600, 700]
        group["Reflectance_Data"] = counts("i2").transpose(1, 2, 0)
        group["Reflectance_Data"].attrs.update(Scale_Factor=1e4, Data_Ignore_Value=1.0)
        group["Metadata/Spectral_Data/Wavelength"] = WAVELENGTHS
        group["Metadata/Coordinate_System/EPSG Code"] = "32632"
        info = "UTM,  1.0,  1.0, 500000.0, 5300000.0, 30, 30, 32, North, WGS-84, units=Meters, 0"
        group["Metadata/Coordinate_System/Map_Info"] = info
    cube = open_cube(tmp_path / "a.h5")
    assert_allclose(cube, np.where(counts() == 1, np.nan, counts() / 1e4), rtol=1e-6)
    assert_array_equal(cube.good_band, [True, True, False, True])
    assert (cube.rio.crs.to_epsg(), cube.rio.transform()) == (32632, UPRIGHT)


@pytest.mark.parametrize("level", ["L2D", "L2C"])
def test_prisma(tmp_path, level):
    values = counts("u2")
    values[:, 0, 0] = values[1, 2, 2] = 0
    with h5py.File(tmp_path / "a.he5", "w") as file:
        swath = file.create_group(f"HDFEOS/SWATHS/PRS_{level}_HCO")
        swath["Data Fields/VNIR_Cube"] = values[[3, 1, 0]].transpose(1, 0, 2)
        swath["Data Fields/SWIR_Cube"] = values[[3, 2]].transpose(1, 0, 2)
        swath["Geolocation Fields/Latitude"] = LATITUDE
        swath["Geolocation Fields/Longitude"] = LONGITUDE
        file.attrs.update(List_Cw_Vnir=[0, 550.5, 450.5], List_Cw_Swir=[850.5, 650.5])
        file.attrs.update(List_Fwhm_Vnir=[0, 2, 1], List_Fwhm_Swir=[4, 3], Epsg_Code=32632)
        file.attrs.update(
            L2ScaleVnirMin=0, L2ScaleVnirMax=1, L2ScaleSwirMin=0.1, L2ScaleSwirMax=0.6
        )
        file.attrs.update(Product_ULcorner_easting=500_015, Product_ULcorner_northing=5_299_985)
        file.attrs.update(Product_LRcorner_easting=500_165, Product_LRcorner_northing=5_299_865)
    cube = open_cube(tmp_path / "a.he5")
    expected = np.concatenate([values[:2] / 65535, 0.1 + 0.5 * values[2:] / 65535])
    expected[:, 0, 0] = np.nan
    assert_allclose(cube, expected, rtol=1e-6)
    assert_array_equal([cube.wavelength, cube.fwhm], [WAVELENGTHS, [1, 2, 3, 4]])
    if level == "L2D":
        assert cube.rio.transform() == UPRIGHT
    else:
        assert_array_equal(cube.latitude, LATITUDE)


@pytest.mark.parametrize("geometry", ["GRIDS", "SWATHS"])
def test_tanager(tmp_path, geometry):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        home = file.create_group(f"HDFEOS/{geometry}/HYP")
        home.attrs["epsg_code"] = 32632
        home["Geolocation Fields/Latitude"] = LATITUDE
        home["Geolocation Fields/Longitude"] = LONGITUDE
        home["Data Fields/beta_cloud_mask"] = (counts()[0] < 3).astype("u1")
        home["Data Fields/surface_reflectance_uncertainty"] = counts() / 2
        cube = home.create_dataset("Data Fields/surface_reflectance", data=counts())
        cube.attrs.update(wavelengths=WAVELENGTHS, good_wavelengths=[1, 0, 1, 1])
        corners = "UpperLeftPointMtrs=(500000.0,5300000.0)\n\tLowerRightMtrs=(500180.0,5299850.0)"
        file["HDFEOS INFORMATION/StructMetadata.0"] = corners
    cube = open_cube(tmp_path / "a.h5")
    assert_array_equal(usable_values(cube)[0], np.where(counts()[0] < 3, np.nan, counts()))
    assert_array_equal([cube.wavelength, cube.good_band], [WAVELENGTHS, [1, 0, 1, 1]])
    noise = open_cube(tmp_path / "a.h5", variable="surface_reflectance_uncertainty")
    assert_array_equal(noise, cube / 2)
    if geometry == "GRIDS":
        assert cube.rio.transform() == UPRIGHT
    else:
        assert_array_equal(cube.latitude, LATITUDE)


@pytest.mark.parametrize("kind", ["h5netcdf", "scipy", "zarr", "url"])
@pytest.mark.parametrize("transform", [UPRIGHT, ROTATED], ids=["upright", "rotated"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_saved_stack_of_cubes_opens_again(tmp_path, kind, transform):
    times = np.array(["2024-01-01", "2024-06-01"], "M8[ns]")
    stack = placed_cube(transform).unmix.exclude(500, 600).expand_dims(time=times).rename("cube")
    path = f"memory://{tmp_path.name}.zarr" if kind == "url" else tmp_path / "saved"
    if kind in ("zarr", "url"):
        stack.to_zarr(path)
    else:
        stack.to_netcdf(path, engine=kind)
    cube = open_cube(path)
    assert cube.dims == ("band", "time", "y", "x")
    assert_array_equal(cube[:, 1], counts())
    assert_array_equal(cube.time, times)
    assert_array_equal(cube.good_band, [True, False, True, True])
    assert find_crs(cube).to_epsg() == 32632
    assert find_transform(cube, "y", "x").almost_equals(transform, 1e-9)


def test_plain_hdf5_needs_wavelengths_or_a_band_axis(tmp_path):
    with h5py.File(tmp_path / "bare.h5", "w") as file:
        file["data"] = counts()
    with pytest.raises(UnmixError, match="axis number as band="):
        open_cube(tmp_path / "bare.h5")
    assert_array_equal(open_cube(tmp_path / "bare.h5", band=0), counts())
    with h5py.File(tmp_path / "labelled.h5", "w") as file:
        file["data"], file["wavelengths"] = counts().transpose(1, 2, 0), WAVELENGTHS
    assert_array_equal(open_cube(tmp_path / "labelled.h5"), counts())


def test_a_truncated_netcdf_is_an_error(tmp_path, emit):
    (tmp_path / "cut.nc").write_bytes(emit.read_bytes()[:-500])
    with pytest.raises(UnmixError, match=r"cut\.nc.*complete"):
        open_cube(tmp_path / "cut.nc")

"""Files in the layouts that their makers specify, and files that GDAL opens."""

import gzip
import os

import h5py
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import scipy.io
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import UPRIGHT, WAVELENGTHS, counts, create_tiff, result_for, write_envi
from test_products import LATITUDE, LONGITUDE, write_emit, write_groups

from xunmix import UnmixError, UnmixWarning, open_cube, open_emit_mask
from xunmix.cube.georef import find_crs, find_transform, pixel_area

LISTED = "{450.5, 550.5, 650.5, 850.5}"


def test_an_aviris_swath_is_placed_only_by_its_lookup_table(tmp_path):
    plane, grid = ("lines", "samples"), ("northing", "easting")
    mapping = {"spatial_ref": pyproj.CRS(32632).to_wkt(), "GeoTransform": "5e5 30 0 5.3e6 0 -30"}
    root = {"lat": (plane, LATITUDE), "lon": (plane, LONGITUDE)}
    line, sample = 1 + np.indices((5, 6)).transpose(0, 2, 1)
    line[0, 0], sample[0, 0], line[0, 1], sample[0, 1] = 0, 0, -9999, -9999
    line[2, 2], sample[2, 2] = -line[2, 2], -sample[2, 2]
    groups = {
        "/": xr.Dataset(root | {"transverse_mercator": ((), 0, mapping)}),
        "geolocation_lookup_table": xr.Dataset({"line": (grid, line), "sample": (grid, sample)}),
        "radiance": xr.Dataset(
            {"radiance": (("wavelength", *plane), counts())}, {"wavelength": WAVELENGTHS}
        ),
    }
    cube = open_cube(path := write_groups(tmp_path / "a.nc", groups))
    assert find_crs(cube) is None and find_transform(cube, *plane) is None
    ortho, expected = result_for(cube).rmse.unmix.orthorectify(path), counts()[2].T
    expected[0, :2] = np.nan
    assert_array_equal(ortho, expected)
    assert (find_crs(ortho).to_epsg(), find_transform(ortho, "y", "x")) == (32632, UPRIGHT)


def test_emits_newer_cloud_flag_applies(tmp_path):
    flags = np.zeros((4, 5, 6), "f4")
    flags[2], flags[3, 1, 1] = 0.3, 1
    names = ["Cloud Flag", "Cirrus Flag", "SpecTf-Cloud Probability", "SpecTf-Cloud Flag"]
    path = write_emit(tmp_path / "mask.nc", "mask", flags, {"mask_bands": names})
    assert_array_equal(~open_emit_mask(path), flags[3])


def test_prismas_error_matrices_apply(tmp_path):
    errors = np.zeros((4, 5, 6), "u1")
    errors[0, 1, 1], errors[1, 2, 2], errors[3, 3, 3] = 1, 2, 3
    with h5py.File(tmp_path / "a.he5", "w") as file:
        swath = file.create_group("HDFEOS/SWATHS/PRS_L2C_HCO")
        swath["Geolocation Fields/Latitude"] = swath["Geolocation Fields/Longitude"] = LATITUDE
        for name, bands in {"Vnir": [1, 0], "Swir": [3, 2]}.items():
            for kind, values in {"Cube": counts("u2"), "PIXEL_L2_ERR_MATRIX": errors}.items():
                swath[f"Data Fields/{name.upper()}_{kind}"] = values[bands].transpose(1, 0, 2)
            file.attrs[f"List_Cw_{name}"] = file.attrs[f"List_Fwhm_{name}"] = WAVELENGTHS[bands]
            file.attrs.update({f"L2Scale{name}Min": 0, f"L2Scale{name}Max": 1})
    assert_array_equal(open_cube(tmp_path / "a.he5").isnull(), errors > 0)
    assert open_cube(tmp_path / "a.he5", quality_flags=False).notnull().all()


def test_paces_flags_and_the_valid_range_apply(tmp_path):
    plane, flags = ("number_of_lines", "pixels_per_line"), np.full((5, 6), 2, "i4")
    flags[1, 1], flags[2, 2] = 512 + 2, 1
    meanings = {"flag_meanings": "ATMFAIL LAND CLDICE", "flag_masks": [1, 2, 512]}
    packing = {"scale_factor": 2e-6, "add_offset": 0.05, "valid_min": 3, "valid_max": 118}
    rhos = ((*plane, "wavelength"), counts("i2").transpose(1, 2, 0), packing)
    data = xr.Dataset({"rhos": rhos, "l2_flags": (plane, flags, meanings)})
    path = write_groups(tmp_path / "a.nc", {"/": xr.Dataset(), "geophysical_data": data})
    assert_array_equal(open_cube(path).isnull(), (flags != 2) | (counts() < 3) | (counts() > 118))
    assert open_cube(path, quality_flags=False).notnull().all()


@pytest.mark.parametrize(("bounds", "n_invalid"), [([0.1, 1.1], 19), ([10, 110], 0)])
def test_a_valid_range_of_floats_applies_unless_it_is_left_from_packing(
    tmp_path, bounds, n_invalid
):
    attrs = {"valid_range": np.array(bounds, "f4" if n_invalid else "i2")}
    xr.DataArray(counts() / 100, dims=("band", "y", "x"), attrs=attrs).to_netcdf(tmp_path / "a.nc")
    assert open_cube(tmp_path / "a.nc").isnull().sum() == n_invalid


def write_enmap_xml(folder, level):
    bands = "".join(
        f"<bandID><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand><FWHMOfBand>7"
        f"</FWHMOfBand><GainOfBand>{gain}</GainOfBand><OffsetOfBand>1</OffsetOfBand></bandID>"
        for gain, centre in enumerate(WAVELENGTHS, 1)
    )
    (folder / f"ENMAP01-{level}-METADATA.XML").write_text(
        f"<a><backgroundValue>0</backgroundValue><bandCharacterisation>{bands}"
        "</bandCharacterisation></a>"
    )
    return folder / f"ENMAP01-{level}-SPECTRAL_IMAGE", counts("u2") - 1


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize("level", ["L1C", "L2A"])
def test_enmap_as_a_flat_file_takes_its_xml(tmp_path, level, interleave):
    image, stored = write_enmap_xml(tmp_path, level)
    header = write_envi(
        tmp_path, stored, interleave, data_name=f"{image.name}.{interleave.upper()}"
    )
    cube = open_cube(header.rename(image.with_suffix(".HDR")))
    expected = stored * np.arange(1.0, 5)[:, None, None] + 1
    expected[0, 0, 0] = np.nan if level == "L1C" else 1
    assert_array_equal(cube, expected)
    assert_array_equal(cube.wavelength, WAVELENGTHS)


def test_a_vrt_of_some_enmap_bands_takes_their_gains(tmp_path):
    image, stored = write_enmap_xml(tmp_path, "L2A")
    create_tiff(image.with_suffix(".TIF"), stored).close()
    with rasterio.open(f"vrt://{image}.TIF?bands=4,2") as subset:
        rasterio.shutil.copy(subset, image.with_suffix(".vrt"), driver="VRT")
    cube = open_cube(image.with_suffix(".vrt"))
    assert_array_equal(cube, [stored[3] * 4 + 1, stored[1] * 2 + 1])
    assert_array_equal(cube.wavelength, WAVELENGTHS[[3, 1]])


def test_early_neon_is_scaled_and_placed(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["Reflectance"], file["wavelength"] = counts("i2"), WAVELENGTHS[None] / 1000
        file["Reflectance"].attrs.update({"Scale Factor": 1e4, "data ignore value": "1.0"})
        file["map info"] = "UTM,1.000,1.000,500000.0,5300000.0,30,30,32,North,WGS-84,units=Meters"
    cube = open_cube(tmp_path / "a.h5")
    assert_allclose(cube, np.where(counts() == 1, np.nan, counts() / 1e4), rtol=1e-6)
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    assert (find_crs(cube).to_epsg(), find_transform(cube, "y", "x")) == (32632, UPRIGHT)


def test_a_grid_of_degrees_gets_a_crs_and_wavelengths_from_the_files_attributes(tmp_path):
    axes = {"lat": np.arange(2, -3, -1) / 100, "lon": np.arange(6) / 100}
    data = {"cube": (("band", "lat", "lon"), counts())}
    xr.Dataset(data, axes, {"Wavelengths": WAVELENGTHS}).to_netcdf(tmp_path / "a.nc")
    cube = open_cube(tmp_path / "a.nc")
    assert (cube.dims, find_crs(cube).to_epsg()) == (("band", "lat", "lon"), 4326)
    assert_allclose(pixel_area(result_for(cube))[0], 1113.2 * 1105.7, rtol=1e-3)
    assert_array_equal(cube.wavelength, WAVELENGTHS)


def test_unit_gains_do_not_hide_reflectance_gains(tmp_path):
    lists = {"gain": 1, "offset": 0, "reflectance gain": 0.5, "reflectance offset": 2}
    extra = "\n".join(f"data {key} values = {{{f'{n},' * 4}}}" for key, n in lists.items())
    assert_array_equal(open_cube(write_envi(tmp_path, counts(), extra=extra)), counts() / 2 + 2)


def test_matlab_text_is_no_cube(tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["notes"], file["cube"] = np.full((900, 2), 65, "u2"), counts().transpose(0, 2, 1)
        file["notes"].attrs["MATLAB_class"], file["cube"].attrs["MATLAB_class"] = "char", "single"
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_array_equal(open_cube(tmp_path / "a.mat"), counts())


def test_the_smooth_axis_of_a_matlab_matrix_holds_its_bands(tmp_path):
    def opened(matrix):
        scipy.io.savemat(tmp_path / "a.mat", {"X": matrix})
        return open_cube(tmp_path / "a.mat")

    random = np.random.default_rng(0)
    spectra = np.sin(np.arange(1500)[:, None] / random.uniform(50, 200, 9))
    assert opened(spectra).shape == opened(spectra.T).shape == (1500, 9)
    assert opened(random.random((1500, 9))).shape == (9, 1500)
    with pytest.raises(UnmixError, match="band=0 or band=1"):
        opened(spectra + random.normal(0, 0.2, spectra.shape))


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_gzipped_envi_opens_unless_it_is_cut_short(tmp_path, interleave):
    header = write_envi(tmp_path, counts(), interleave, "file compression = 1")
    data = tmp_path / "scene.img"
    data.write_bytes(gzip.compress(data.read_bytes()))
    assert_array_equal(open_cube(header), counts())
    os.truncate(data, data.stat().st_size // 2)
    with pytest.raises(UnmixError, match="complete"):
        open_cube(header)


def test_envi_with_frame_offsets_and_any_suffix(tmp_path):
    header = write_envi(
        tmp_path, counts(), extra="major frame offsets = {8, 4}", data_name="scene.x"
    )
    lines = (bytes(8) + line.tobytes() + bytes(4) for line in counts().transpose(1, 0, 2))
    (tmp_path / "scene.x").write_bytes(b"".join(lines))
    (tmp_path / "scene.png").touch()
    assert_array_equal(open_cube(header), counts())


@pytest.mark.parametrize(
    ("driver", "name"), [("EHdr", "a.bil"), ("HFA", "a.img"), ("ERS", "a.ers")]
)
def test_what_gdal_opens_opens(tmp_path, driver, name):
    create_tiff(tmp_path / "source.tif", counts("i2")).close()
    rasterio.shutil.copy(tmp_path / "source.tif", tmp_path / name, driver=driver)
    cube = open_cube(tmp_path / name)
    assert_array_equal(cube, counts())
    assert find_transform(cube, "y", "x") == UPRIGHT


def test_an_esri_header_may_list_wavelengths_and_a_short_file_is_an_error(tmp_path):
    counts("<u2").transpose(1, 0, 2).tofile(tmp_path / "a.bil")
    fields = "BYTEORDER I\nLAYOUT BIL\nNROWS 5\nNCOLS 6\nNBANDS 4\nNBITS 16\nWAVELENGTHS\n"
    (tmp_path / "a.hdr").write_text(fields + "450.5\n550.5\n650.5\n850.5\nWAVELENGTHS_END\n")
    cube = open_cube(tmp_path / "a.hdr")
    assert_array_equal(cube, counts())
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    os.truncate(tmp_path / "a.bil", 200)
    with pytest.raises(UnmixError, match="complete"):
        open_cube(tmp_path / "a.hdr").compute()


def test_aux_xml_adds_to_an_envi_header_which_wins(tmp_path):
    header = write_envi(tmp_path, counts(), extra="fwhm = {5, 5, 5, 5}")
    bands = "".join(
        f'<PAMRasterBand band="{n}"><Scale>2</Scale><NoDataValue>1</NoDataValue><Metadata>'
        f'<MDI key="wavelength">{centre}</MDI><MDI key="fwhm">9</MDI><MDI key="bbl">{n % 4}</MDI>'
        "</Metadata></PAMRasterBand>"
        for n, centre in enumerate(WAVELENGTHS, 1)
    )
    (tmp_path / "scene.img.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")
    cube = open_cube(header)
    assert_array_equal(cube, np.where(counts() == 1, np.nan, counts() * 2))
    assert_array_equal([cube.wavelength, cube.fwhm], [WAVELENGTHS, [5] * 4])
    assert_array_equal(cube.good_band, [True, True, True, False])


def test_a_list_of_the_wrong_length_is_ignored_with_a_warning(tmp_path):
    with pytest.warns(UnmixWarning, match="3 values for 4 bands"):
        cube = open_cube(write_envi(tmp_path, counts(), extra="wavelength = {400, 500, 600}"))
    assert "wavelength" not in cube.coords
    assert_array_equal(cube, counts())


@pytest.mark.parametrize(
    "extra",
    [
        f"Wavelengths = {LISTED}",
        "band names = {450.5nm blue, 550.5nm green, 650.5nm red, 850.5nm nir}",
        "band names = {wl_450.5, wl_550.5, wl_650.5, wl_850.5}",
        "band names = {B1 (0.4505 um), B2 (0.5505 um), B3 (0.6505 um), B4 (0.8505 um)}",
    ],
)
def test_wavelengths_are_found_in_other_places(tmp_path, extra):
    assert_array_equal(
        open_cube(write_envi(tmp_path, counts(), extra=extra)).wavelength, WAVELENGTHS
    )


def test_band_tags_with_units_and_band_names(tmp_path):
    names = ["B02_10m", "B03_10m", "B04_10m", "B08_10m"]
    with create_tiff(tmp_path / "a.tif", counts()) as file:
        file.descriptions = names
        for number, centre in enumerate(WAVELENGTHS, 1):
            file.update_tags(number, CENTRAL_WAVELENGTH=f"{centre} nm")
    cube = open_cube(tmp_path / "a.tif")
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    assert list(cube.band_name) == names

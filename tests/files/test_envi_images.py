import os
import pickle
import subprocess
import sys

import dask
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import AXES, ENVI_TYPES, WAVELENGTHS, counts, refuse_to_compute, write_envi

from xunmix.cube.georef import find_crs, find_transform
from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.cube import blocks, decoding, open_cube
from xunmix.io.envi_header import parse_header, read_header
from xunmix.io.gdal import open_raster

IN_NM = "wavelength = {450.5, 550.5, 650.5, 850.5}"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2 * 4 * 6 * 4)


@pytest.mark.parametrize("interleave", AXES)
@pytest.mark.parametrize("order", "<>")
def test_every_data_type_agrees_with_gdal(tmp_path, small_blocks, interleave, order):
    for code in ENVI_TYPES:
        cube = open_cube(write_envi(tmp_path, counts(order + code), interleave, offset=7))
        assert (cube.dims, cube.dtype, cube.name) == (("band", "y", "x"), np.float32, None)
        assert cube.chunks == ((4,), (2, 2, 1), (6,))
        assert_array_equal(cube, counts())
        with open_raster(tmp_path / "scene.img") as raster:
            assert_array_equal(cube, raster.read())


@pytest.mark.parametrize("interleave", AXES)
def test_gains_offsets_and_ignore_value_agree_with_gdal(tmp_path, small_blocks, interleave):
    extra = "data gain values = {1, 2, 3, .5}\ndata offset values = {0, 1, 2, 3}\n"
    cube = open_cube(
        write_envi(tmp_path, counts("i2"), interleave, extra + "data ignore value = 44")
    )
    with open_raster(tmp_path / "scene.img") as raster:
        gain, offset = np.reshape([raster.scales, raster.offsets], (2, 4, 1, 1))
        expected = (raster.read(masked=True) * gain + offset).filled(np.nan)
    assert np.isnan(expected).sum() == 1
    assert_allclose(cube, expected)


@pytest.mark.parametrize("interleave", AXES)
@pytest.mark.parametrize(
    "scaling", ["reflectance scale factor = 7", "data gain values = {1,2,3,.1}"]
)
def test_the_compiled_loop_gives_the_same_bits(
    tmp_path, small_blocks, monkeypatch, interleave, scaling
):
    extra = f"{scaling}\ndata offset values = {{.1, .2, .3, .4}}\ndata ignore value = 44"
    cube = open_cube(write_envi(tmp_path, counts("i2"), interleave, extra))
    with_numpy = cube.values
    monkeypatch.setattr(decoding, "COMPILE_FROM_SIZE", 0)
    monkeypatch.delattr(decoding, "_decode_with_numpy")
    assert_array_equal(cube, with_numpy)


@pytest.mark.parametrize("extra", ["", "data gain values = {1e-4, 1e-4, 1e-4, 1e-4}"])
def test_the_scale_factor_divides_once(tmp_path, extra):
    header = write_envi(tmp_path, counts("i2"), extra=f"reflectance scale factor = 10000\n{extra}")
    assert_allclose(open_cube(header), counts() / 1e4, rtol=1e-6)


def test_scaling_does_not_disguise_an_undeclared_fill(tmp_path):
    values = counts("i2")
    values[:, 0, 0], values[:, 1, 1] = -9999, -32768
    cube = open_cube(write_envi(tmp_path, values, extra="reflectance scale factor = 10000"))
    assert_array_equal(cube.isnull(), values < 0)


@pytest.mark.parametrize(("dtype", "fill"), [("f4", -0.01), ("f4", -3.4e38), ("f8", -1.7e308)])
def test_an_ignore_value_is_compared_in_the_stored_type(tmp_path, dtype, fill):
    values = counts(dtype)
    values[:, 1, 2] = fill
    cube = open_cube(write_envi(tmp_path, values, extra=f"data ignore value = {fill}"))
    assert_array_equal(cube.isnull(), values < 0)


@pytest.mark.parametrize(
    ("info", "epsg"),
    [
        ("UTM, 1, 1, 581226.5, 7916192.5, 5.2, 5.2, 4, North,WGS-84, rotation=42", 32604),
        ("UTM, 2.5, 3.5, 581226.5, 7916192.5, 30, 20, 33, South, WGS-84, units=Meters", 32733),
        ("Geographic Lat/Lon, 1, 1, -120.5, 35.5, 0.001, 0.001, WGS-84", 4326),
        ("Arbitrary, 1, 1, 10, 20, 0.5, 0.5, 0, North", None),
    ],
)
def test_map_info_agrees_with_gdal(tmp_path, info, epsg):
    cube = open_cube(write_envi(tmp_path, counts(), extra=f"map info = {{{info}}}"))
    with open_raster(tmp_path / "scene.img") as raster:
        assert find_transform(cube, "y", "x").almost_equals(raster.transform, 1e-9)
    crs = find_crs(cube)
    assert (crs and crs.to_epsg()) == epsg


@pytest.mark.parametrize(
    "extra",
    [
        IN_NM,
        "wavelength units = Nanometers (nm)\n" + IN_NM,
        "Wavelength  Units = Unknown\nWAVELENGTH = {\n .4505,\n; note\n .5505, .6505,\n .8505,\n}",
        "wavelength units = µm\nwavelength =\n{0.4505 0.5505 0.6505 0.8505}",
        "band names = {450.5 Nanometers, 550.5 Nanometers, 650.5 Nanometers, 850.5 Nanometers}",
        "description = {a {nested} note\nwavelength = 3}\n" + IN_NM,
    ],
)
def test_wavelengths_as_cameras_write_them(tmp_path, extra):
    assert_array_equal(
        open_cube(write_envi(tmp_path, counts(), extra=extra)).wavelength, WAVELENGTHS
    )


@pytest.mark.parametrize(
    "extra",
    [
        "wavelength = {1, 2, 3, 4}",
        "wavelength units = GHz\n" + IN_NM,
        "band names = {Band 1, Band 2, Band 3, Band 4}",
    ],
)
def test_band_numbers_and_frequencies_are_not_wavelengths(tmp_path, extra):
    assert "wavelength" not in open_cube(write_envi(tmp_path, counts(), extra=extra)).coords


@pytest.mark.parametrize("unit", ["wavelength units = Wavenumber", "z plot titles = {cm-1, A}"])
def test_wavenumbers(tmp_path, unit):
    extra = f"{unit}\nwavelength = {{1800, 1500, 1200, 900}}\nfwhm = {{4, 4, 4, 4}}"
    cube = open_cube(write_envi(tmp_path, counts(), extra=extra))
    assert_array_equal(cube.wavenumber, [1800, 1500, 1200, 900])
    assert "wavelength" not in cube.coords
    assert cube.fwhm.attrs["units"] == "cm-1"


def test_widths_and_bad_bands_follow_a_selection(tmp_path):
    extra = "wavelength = {.4, .5, .6, .7}\nfwhm = {.01, .02, .03, .04}\nbbl = {1, 0.0, 1, 1}"
    cube = open_cube(write_envi(tmp_path, counts(), extra=extra)).isel(band=[3, 1])
    assert_array_equal(cube.fwhm, [40, 20])
    assert_array_equal(cube.good_band, [True, False])


def test_a_header_saved_on_windows_without_a_byte_order(tmp_path):
    header = write_envi(tmp_path, counts("u2"), extra="description = {café}\n" + IN_NM)
    text = header.read_text("utf-8").replace("byte order = 0", "").replace("bil", "BIL ; by line")
    for encoding in ("utf-8-sig", "cp1252"):
        header.write_text(text, encoding, newline="\r\n")
        assert_array_equal(open_cube(header), counts())


@pytest.mark.parametrize("name", ["scene", "scene.RAW", "scene.bil"])
def test_header_and_data_paths_give_the_same_cube(tmp_path, name):
    header = write_envi(tmp_path, counts(), data_name=name)
    (tmp_path / "scene.png").touch()
    assert open_cube(header).data.name == open_cube(tmp_path / name).data.name


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ENVI", "", "starts with the word ENVI"),
        ("lines = 5", "lines = 6", "truncated"),
        ("lines = 5", "lines = 999999999999", "truncated"),
        ("lines = 5", "lines = 0", "at least 1"),
        ("lines = 5", "lines = 4.5", "whole number"),
        ("lines = 5", "", "no 'lines'"),
        ("lines = 5", "lines = 5\nlines = 4", "twice"),
        ("interleave = bil", "", "bsq, bil or bip"),
        ("data type = 4", "data type = 6", "real types"),
        ("byte order = 0", "byte order = 2", "0 or 1"),
        ("450.5", "blue", "must be numbers"),
        ("}", "", "never closed"),
        ("wavelength", "\u200bwavelength", "invisible"),
        ("}", "}\nfile compression = 1", "Not a gzipped file"),
        ("}", "}\nfile type = ENVI Spectral Library", "open_library"),
        ("}", "}\nminor frame offsets = {8, 0}", "not supported"),
        ("}", "}\nreflectance scale factor = 0", "scale factor"),
        ("}", "}\nmap info = {UTM, 1, 1, east, 0, 1, 1}", "map info"),
        ("}", "}\nmap info = {UTM}", "pixel size"),
    ],
)
def test_a_bad_header_names_its_fault(tmp_path, old, new, message):
    header = write_envi(tmp_path, counts(), extra=IN_NM)
    header.write_text(header.read_text().replace(old, new))
    with pytest.raises(UnmixError, match=message):
        open_cube(header)


def test_more_data_than_the_header_describes_is_flagged(tmp_path):
    header = write_envi(tmp_path, counts())
    header.write_text(header.read_text().replace("data type = 4", "data type = 2"))
    with pytest.warns(UnmixWarning, match="The rest is ignored"):
        open_cube(header)


def test_missing_and_ambiguous_files(tmp_path):
    header = write_envi(tmp_path, counts())
    (tmp_path / "scene.dat").touch()
    (tmp_path / "lone.img").touch()
    for path, message in [
        (header, "could describe"),
        (tmp_path / "lone.img", "no ENVI header"),
        (tmp_path / "absent.hdr", "no file"),
        (tmp_path, "folder"),
    ]:
        with pytest.raises(UnmixError, match=message):
            open_cube(path)


def test_a_file_cut_after_opening_is_an_error(tmp_path):
    cube = open_cube(write_envi(tmp_path, counts()))
    os.truncate(tmp_path / "scene.img", 100)
    with pytest.raises(UnmixError, match="is complete"):
        cube.compute()


def test_opening_is_lazy_and_the_graph_holds_no_data(tmp_path):
    values = counts(shape=(50, 100, 100))
    rotated = "map info = {UTM, 1, 1, 5e5, 5e6, 5, 5, 4, North, WGS-84, rotation=42}"
    with dask.config.set(scheduler=refuse_to_compute):
        cube = open_cube(write_envi(tmp_path, values, extra=rotated))
    pickled = pickle.dumps(cube.data)
    assert len(pickled) < values.nbytes / 100
    assert_array_equal(pickle.loads(pickled), values)


def test_dask_names_last_across_processes_until_the_file_changes(tmp_path):
    header = write_envi(tmp_path, counts())
    code = "import sys, xunmix.io.cube as c; print(c.open_cube(sys.argv[1]).data.name)"
    name = subprocess.check_output([sys.executable, "-c", code, header], text=True).strip()
    assert open_cube(header).data.name == name
    os.utime(tmp_path / "scene.img", (0, 0))
    assert open_cube(header).data.name != name


@pytest.mark.parametrize(
    ("shape", "band_axis", "stored", "expected"),
    [
        ((2000, 1242, 285), 2, (1, 1, 1), (35, 1242, 285)),
        ((284, 5000, 1500), 0, (10, 256, 256), (284, 256, 256)),
        ((224, 1200, 1200), 0, (1, 128, 128), (224, 128, 384)),
        ((224, 1200, 1200), 0, (1, 1200, 1200), (224, 240, 1200)),
    ],
)
def test_blocks_hold_whole_spectra_and_whole_stored_chunks(shape, band_axis, stored, expected):
    assert blocks.block_shape(shape, band_axis, stored) == expected


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text(st.sampled_from("ab ={},;\n\r1.-\0é"), max_size=60))
def test_any_text_parses_or_is_refused(text):
    try:
        header = parse_header("ENVI\n" + text)
    except UnmixError as error:
        assert "never closed" in str(error) or "invisible" in str(error)
    else:
        assert all(key == key.lower().strip() for key in header)


@pytest.mark.filterwarnings("ignore:.*is ignored")
def test_a_damaged_header_gives_the_right_values_or_an_error(tmp_path):
    extra = f"{IN_NM}\nbbl = {{1, 1, 0, 1}}\nmap info = {{Arbitrary, 1, 1, 10, 20, 2, 2}}"
    header = write_envi(tmp_path, counts("i2"), extra=extra)
    text, random, opened = header.read_text(), np.random.default_rng(0), 0
    insertions = ["{", "}", "=", ",", ";", "\n", "-", "e99", "9" * 30, "nan", "\0"]
    for at, insertion in zip(random.integers(len(text), size=200), insertions * 20, strict=False):
        header.write_text(text[:at] + insertion + text[at:])
        try:
            cube = open_cube(header)
        except UnmixError as error:
            assert "Cannot read" not in str(error)
        else:
            assert_array_equal(cube, counts())
            opened += 1
    assert 20 < opened < 180


def test_read_header_gives_lists_for_braces_and_text_for_prose(tmp_path):
    extra = "Description = {one, two}\nBand Names = {a b,\n c}"
    header = read_header(write_envi(tmp_path, counts(), extra=extra))
    assert (header["description"], header["band names"]) == ("one, two", ["a b", "c"])

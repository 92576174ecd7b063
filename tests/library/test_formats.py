"""ENVI and ECOSTRESS libraries, several files as one, and what xunmix writes."""

import csv

import numpy as np
import pytest
import xarray as xr

from xunmix import UnmixError, UnmixWarning
from xunmix.errors import OutputExistsError
from xunmix.io.library import open_library

HEADER = """ENVI
samples = 3
lines = 3
bands = 1
header offset = 2
file type = ENVI Spectral Library
data type = 2
byte order = 1
wavelength units = Micrometers
reflectance scale factor = 10000
data ignore value = -1
spectra names = {tile, oak,
 tile}
wavelength = {0.4, 0.5, 0.6}
fwhm = {0.01, 0.01, 0.02}
"""


@pytest.fixture
def sli(tmp_path):
    stored = np.array([[1000, 2000, -1], [10, 20, 30], [5, 6, 7]], ">i2")
    (tmp_path / "urban.sli").write_bytes(b"\0\0" + stored.tobytes())
    (tmp_path / "urban.HDR").write_text(HEADER)
    (tmp_path / "urban.csv").write_text(
        "Classes\nSpectra names;Level_1;Level_2\nOak;plant;tree\ntile;roof;clay\ntile;roof;slate\n"
    )
    return tmp_path / "urban.sli"


def ecostress(path, name, kind, rows, stated=None):
    header = (
        f"Name: {name}\nType: vegetation\nClass: {kind}\nDescription: Leaves of\n30 \xb5m\n"
        "X Units: Wavelength (micrometers)\nY Units:Reflectance (percent)\n"
        f"Number of X Values: {stated or len(rows)}\nAdditional Information: \n\n"
    )
    path.write_bytes((header + "".join(f" {x}\t {y}\r\n" for x, y in rows)).encode("latin-1"))
    return path


def test_sli_with_its_classes(sli):
    library = open_library(sli)
    np.testing.assert_array_equal(library[0], [0.1, 0.2, np.nan])
    assert library["endmember"].values.tolist() == ["tile", "oak", "tile (2)"]
    assert library["class"].values.tolist() == ["roof", "plant", "roof"]
    assert library["level_2"].values.tolist() == ["clay", "tree", "slate"]
    assert library["wavelength"].values.tolist() == [400, 500, 600]
    assert library["fwhm"].values.tolist() == [10, 10, 20]
    for other in (sli.with_suffix(".HDR"), sli.parent):
        xr.testing.assert_identical(open_library(other), library)


def test_the_separator_applies_to_the_classes(sli):
    sli.with_suffix(".csv").write_text("name:class\ntile:roof\ntile:roof\noak:plant")
    assert open_library(sli, separator=":")["class"].values.tolist() == ["roof", "plant", "roof"]


def test_a_spectrum_without_a_class_is_named(sli):
    sli.with_suffix(".csv").write_text("name,class\ntile,roof\ntile,roof\nelm,plant")
    with pytest.warns(UnmixWarning, match="no row for 1 of the 3 spectra, such as 'oak'"):
        assert open_library(sli)["class"].values.tolist() == ["roof", "", "roof"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("data type = 2", "data type = 4", "has 20 bytes, but its header describes 38"),
        ("data type = 2", "data type = 1", "has 20 bytes, but its header describes 11"),
        ("bands = 1", "bands = 3", "open_cube"),
        ("lines = 3", "lines = 99999999", "the limit"),
        ("oak", "oak, old", "4 names for 3 spectra"),
    ],
)
def test_a_header_that_does_not_fit_is_refused(sli, old, new, message):
    sli.with_suffix(".HDR").write_text(HEADER.replace(old, new))
    with pytest.raises(UnmixError, match=message):
        open_library(sli)


def test_envi_ascii(tmp_path):
    text = (
        "ENVI ASCII Plot File [Mon Jun 07]\nColumn 1: Wavelength\nColumn 2: X:3 Y:4~~1\n"
        "Column 3: Grass~~255,0,0\n  0.417  644.0  NaN\n  0.421  687.0  3.2e2\n"
    )
    (tmp_path / "plot.txt").write_text(text)
    library = open_library(tmp_path / "plot.txt")
    assert library["endmember"].values.tolist() == ["X:3 Y:4", "Grass"]
    assert library["wavelength"].values.tolist() == [417, 421]
    np.testing.assert_array_equal(library, [[644, 687], [np.nan, 320]])
    (tmp_path / "plot.txt").write_text(text + "  0.425  690.0\n")
    with pytest.raises(UnmixError, match="Line 7 has 2 values where 3 belong"):
        open_library(tmp_path / "plot.txt")


def test_a_folder_of_ecostress_spectra_on_different_wavelengths(tmp_path):
    files = [
        ecostress(tmp_path / "a.spectrum.txt", "Acer", "Tree", [(0.52, 30), (0.5, 10)]),
        ecostress(tmp_path / "b.spectrum.txt", "Acer", "Shrub", [(0.51, 5), (0.52, 6), (0.53, 7)]),
    ]
    (tmp_path / "a.ancillary.txt").write_text("Chemistry")
    library = open_library(tmp_path)
    assert library["wavelength"].values.tolist() == [500, 510, 520, 530]
    np.testing.assert_allclose(library, [[0.1, 0.2, 0.3, np.nan], [np.nan, 0.05, 0.06, 0.07]])
    assert library["endmember"].values.tolist() == ["Acer", "Acer (2)"]
    assert library["class"].values.tolist() == ["Tree", "Shrub"]
    xr.testing.assert_identical(open_library(files), library)
    resampled = open_library(files, wavelengths=[515, 525])
    np.testing.assert_allclose(resampled, [[0.25, np.nan], [0.055, 0.065]])
    assert resampled["type"].values.tolist() == ["vegetation"] * 2


def test_doubtful_files_are_flagged(tmp_path):
    short = ecostress(tmp_path / "a.txt", "Acer", "Tree", [(0.5, 10), (0.6, 20)], stated=9)
    with pytest.warns(UnmixWarning, match="states 9 values but has 2"):
        open_library(short)
    (tmp_path / "oak.csv").write_text("Wavelength,Reflectance\n500,0.1\n600,0.2")
    (tmp_path / "elm.csv").write_text("Wavelength,Reflectance\n500,1000\n600,2000")
    with pytest.warns(UnmixWarning, match="units differ"):
        both = open_library([tmp_path / "oak.csv", tmp_path / "elm.csv"])
    assert both["endmember"].values.tolist() == ["oak", "elm"]


@pytest.mark.parametrize(
    ("path", "message"), [("absent.csv", "no file or folder"), ([], "needs a path"), (3, "needs a")]
)
def test_bad_paths(path, message):
    with pytest.raises(UnmixError, match=message):
        open_library(path)


NAMES = ["=1+1", "001", "1-2", "MARCH1", "'a'", 'Löss, "wet" {2}', "fwhm", "wavelength", "Total"]


@pytest.mark.parametrize("file", ["out.csv", "out.tsv", "out.sli"])
@pytest.mark.parametrize(
    "axis",
    [
        {"wavelength": ("band", [700.25, 500, 500], {"units": "nm"})},
        {"wavenumber": ("band", [-20.5, 0, 1000], {"units": "cm-1"})},
        {},
    ],
)
def test_written_spectra_come_back(tmp_path, file, axis):
    values = np.random.default_rng(0).normal(size=(len(NAMES), 3))
    values[0, 2] = np.nan
    coords = {"endmember": NAMES, "class": ("endmember", [*"aabb-cc", "x, y", ""]), **axis}
    library = xr.DataArray(values, coords, ("endmember", "band"))
    write = getattr(xr.Dataset({"endmembers": library}).unmix, f"to_{file[-3:].replace('t', 'c')}")
    write(tmp_path / file)
    with pytest.raises(OutputExistsError):
        write(tmp_path / file)
    xr.testing.assert_equal(open_library(tmp_path / file), library)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    names = ["=1+1", "@x", "-a", "1e5", "SEPT2", "TRUE", "marble 2"]
    xr.DataArray(np.eye(7), {"endmember": names}, ("endmember", "band")).unmix.to_csv(
        tmp_path / "a"
    )
    rows = list(csv.reader((tmp_path / "a").read_text("utf-8-sig").splitlines()))
    assert [row[0] for row in rows[1:]] == [f"'{name}" for name in names[:-1]] + ["marble 2"]


def test_a_header_in_the_way_is_kept_and_a_csv_twin_does_no_harm(sli, tmp_path):
    library = open_library(sli)
    (tmp_path / "cube.hdr").write_text("ENVI")
    with pytest.raises(OutputExistsError, match=r"cube\.hdr exists"):
        library.unmix.to_sli(tmp_path / "cube.sli")
    assert not (tmp_path / "cube.sli").exists()
    library.unmix.to_csv(tmp_path / "twin.csv")
    library.unmix.to_sli(tmp_path / "twin.sli")
    xr.testing.assert_equal(open_library(tmp_path / "twin.sli"), library)


def test_real_libraries(real_data):
    files = real_data / "files"
    emit = open_library(files / "emit/basic_endmember_library.csv")
    assert emit["class"].values.tolist() == ["SOIL", "SOIL", "SOIL", "PV", "NPV"]
    assert emit.min() > 0
    berlin = open_library(files / "libraries/library_berlin.sli")
    assert (berlin.shape, berlin["wavelength"][0]) == ((75, 177), 460)
    assert set(berlin["class"].values) == {"impervious", "vegetation", "soil", "water"}
    hysu = open_library(files / "dlr_hysu/DLR_HySU_HS_library_ASCII.txt")
    assert (hysu.shape, hysu["wavelength"][0], hysu[0, 0]) == ((7, 135), 417.4, 644)
    joined = open_library(sorted(files.glob("libraries/*.spectrum.txt")))
    at_350 = joined.swap_dims(band="wavelength").sel(wavelength=350)
    np.testing.assert_allclose(at_350[1:], [0.01471, 0.10988])

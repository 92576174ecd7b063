"""Libraries from field spectrometers, USGS, EnMAP-Box, workbooks, images and named bands."""

import json
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from xunmix import UnmixError, open_library

CENTRES, SOIL, WHITE = np.arange(500.0, 900, 100), np.array([0.1, 0.2, 0.25, 0.4]), 4000.0


def rows(*columns, separator="\t"):
    table = np.column_stack(np.broadcast_arrays(*columns))
    return "".join(separator.join(f"{cell:g}" for cell in row) + "\r\n" for row in table)


def asd(version=b"as7", has_reference=True):
    header = bytearray(version.ljust(484, b"\0"))
    struct.pack_into("<B4xffB4xH", header, 186, 1, 500, 100, 2, 4)
    flag = struct.pack("<HddH", 0xFFFF * has_reference, 45000, 45000, 5) + b"panel"
    return header + (SOIL * WHITE).tobytes() + flag + np.full(4, WHITE).tobytes()


SED = "Comment: \r\nTemperature (C): 37.09,8.94\r\nChannels: 4\r\nData:\r\nWvl\t"
SINGLE = {
    "soil.sed": f"{SED}Rad. (Ref.)\tRad. (Target)\tReflect. %\r\n"
    + rows(CENTRES, WHITE, 1, 100 * SOIL),
    "ratio.sed": f"{SED}Reflect. [1.0]\r\n" + rows(CENTRES, SOIL),
    "counts.sed": f"{SED}DN (Ref.)\tDN (Target)\r\n" + rows(CENTRES, WHITE, SOIL * WHITE),
    "plot 1.sig": "/*** Spectra Vista SIG Data ***/\r\nintegration= 50, 20, 10\r\ndata= \r\n"
    + rows(CENTRES, WHITE, 1, 100 * SOIL, separator="  "),
    "leaf.asd": asd(),
    "ocean.txt": "Integration Time (sec):\t0.1\nPixels:\t4\n>>>>>Begin Spectral Data<<<<<\n"
    + rows(CENTRES, SOIL).replace(".", ",")
    + ">>>>>End Spectral Data<<<<<\n",
    "jasco.txt": "TITLE\t\nXUNITS\tNANOMETERS\nYUNITS\t%R\nFIRSTX\t500\nNPOINTS\t4\nXYDATA\n"
    + rows(CENTRES, 100 * SOIL)
    + "\n##### Extended Information\nScan speed\t400\n",
}


def write(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize("name", SINGLE)
def test_an_instruments_file_is_one_spectrum_named_after_it(tmp_path, name):
    library = open_library(write(tmp_path, name, SINGLE[name]))
    assert library.endmember.values.tolist() == [name[:-4]]
    assert_allclose(library, [SOIL])
    assert_array_equal(library.wavelength, CENTRES)


def test_a_folder_of_scans_is_a_library(tmp_path):
    for name in ("soil.sed", "plot 1.sig", "leaf.asd"):
        write(tmp_path, name, SINGLE[name])
    write(tmp_path, "old.001", asd()), write(tmp_path, "field notes.txt", "Sunny, 3 plots")
    library = open_library(tmp_path)
    assert library.endmember.values.tolist() == ["leaf", "old.001", "plot 1", "soil"]
    assert_allclose(library, [SOIL] * 4)


def test_usgs_spectra_find_the_wavelengths_of_their_spectrometer(tmp_path):
    def column(name, title, values):
        write(tmp_path, f"{name}.txt", f" splib07a Record=1: {title}\n" + rows(values))

    (tmp_path / "ChapterM_Minerals").mkdir()
    column("splib07a_Wavelengths_ASD_0.35-2.5_microns_2151_ch", "Wavelengths", CENTRES / 1000)
    column("splib07a_Wavelengths_BECK_Beckman_0.2-3.0_microns", "Wavelengths", CENTRES / 500)
    column("splib07a_Bandpass_(FWHM)_ASDFR_StandardResolution", "Bandpass", [0.003] * 4)
    column("splib07a_Bandpass_(FWHM)_ASDNG_High-Res_NextGen", "Bandpass", [0.001] * 4)
    column("ChapterM_Minerals/splib07a_Sand_X1_ASDFRa_AREF", "Sand X1     ASDFRa AREF", SOIL)
    column("ChapterM_Minerals/splib07a_Talc_BECKb_AREF", "Talc   BECKb AREF", [-1.23e34, 1, 1, 1])
    sand = open_library(tmp_path / "ChapterM_Minerals/splib07a_Sand_X1_ASDFRa_AREF.txt")
    assert_allclose([sand[0], sand.wavelength, sand.fwhm], [SOIL, CENTRES, [3] * 4])
    both = open_library(tmp_path)
    assert both.endmember.values.tolist() == ["Sand X1", "Talc"]
    assert both["class"].values.tolist() == ["Minerals"] * 2
    assert both.sel(endmember="Talc").dropna("band").wavelength.values.tolist() == [
        1200,
        1400,
        1600,
    ]


PROFILE = {"y": [0.1, None, 0.25, 0.4], "x": list(CENTRES), "xUnit": "nm", "bbl": [1, 1, 1, 0]}
OTHER = {"y": [1, 2], "x": [0.5, 0.6], "xUnit": "μm"}


def geojson(*profiles):
    records = ({"name": f"s{n}", "level_1": "soil", "profiles": p} for n, p in enumerate(profiles))
    return json.dumps({"features": [{"properties": record} for record in records]})


def test_enmap_box_libraries(tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.gpkg")) as database, database:
        database.execute("CREATE TABLE gpkg_contents AS SELECT 'my plots' AS table_name")
        database.execute('CREATE TABLE "my plots" (fid, geom, name, level_1, profiles)')
        for n, profile in enumerate((PROFILE, OTHER)):
            row = (n, b"GP", f"s{n}", "soil", json.dumps(profile))
            database.execute('INSERT INTO "my plots" VALUES (?, ?, ?, ?, ?)', row)
    for path in (tmp_path / "a.gpkg", write(tmp_path, "a.geojson", geojson(PROFILE, OTHER))):
        library = open_library(path)
        assert_array_equal(library, [[0.1, np.nan, 0.25, np.nan], [1, 2, np.nan, np.nan]])
        assert_array_equal(library.wavelength, CENTRES)
        assert_array_equal([library.endmember, library["class"]], [["s0", "s1"], ["soil"] * 2])


def test_a_workbook_gives_its_one_sheet_of_spectra(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Measured in June"])
    sheet = book.create_sheet("dry")
    for row in (["Field spectra"], [], ["name", *CENTRES], ['sand, "fine"', *SOIL]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    library = open_library(tmp_path / "a.xlsx")
    assert library.endmember.values.tolist() == ['sand, "fine"']
    assert_array_equal([library[0], library.wavelength], [SOIL, CENTRES])
    book.copy_worksheet(sheet).cell(4, 2, 0.05)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(UnmixError, match="Choose sheet="):
        open_library(tmp_path / "a.xlsx")
    assert open_library(tmp_path / "a.xlsx", sheet="dry Copy")[0, 0] == 0.05


@pytest.mark.parametrize(("lines", "samples"), [(3, 1), (1, 3), (3, 3)])
def test_an_image_of_one_row_or_column_is_a_library(tmp_path, lines, samples):
    spectra = np.outer(1 + np.arange(lines * samples), SOIL)
    spectra.T.astype("<f4").tofile(tmp_path / "a.img")
    fields = "bands = 4\ndata type = 4\ninterleave = bsq\nwavelength = {500, 600, 700, 800}"
    header = write(tmp_path, "a.hdr", f"ENVI\nlines = {lines}\nsamples = {samples}\n{fields}")
    if lines == samples:
        with pytest.raises(UnmixError, match=r"3 x 3 pixels.*open_cube"):
            open_library(header)
    else:
        assert_allclose(open_library(header), spectra, rtol=1e-6)
        assert_array_equal(open_library(header).wavelength, CENTRES)


@pytest.mark.parametrize(
    ("text", "bands"),
    [
        ("name,d13C,B02,B11,B8A\nsand,-27,1,2,3\nclay,-12,4,5,6", ["B02", "B11", "B8A"]),
        ("name;red;NDVI;nir;swir1\nsand;1;0,5;2;3\nclay;4;0,1;5;6", ["red", "nir", "swir1"]),
        ("name,B2,B4,B8\n,[-],[-],[-]\nsand,1,2,3\nclay,4,5,6", ["B2", "B4", "B8"]),
        ("band,sand,clay\nB8A,1,4\nB02,2,5\nB11,3,6", ["B8A", "B02", "B11"]),
        (",sand,clay\nblue,1,4\nred,2,5\nnir,3,6", ["blue", "red", "nir"]),
    ],
)
def test_named_bands_are_bands(tmp_path, text, bands):
    library = open_library(write(tmp_path, "a.csv", text))
    assert library.band.values.tolist() == bands
    assert library.endmember.values.tolist() == ["sand", "clay"]
    assert_array_equal(library, [[1, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize(
    "text",
    [
        ",400,500,600,d13C\nred,1,2,3,-27\nB2,4,5,6,-12",
        "name,X400,X500,X600\nred,1,2,3\nB2,4,5,6",
        "x,red,B2\n400,1,4\n500,2,5\n600,3,6",
    ],
)
def test_spectra_may_be_named_like_bands(tmp_path, text):
    library = open_library(write(tmp_path, "a.csv", text))
    assert library.endmember.values.tolist() == ["red", "B2"]
    assert_array_equal([library.wavelength, *library], [[400, 500, 600], [1, 2, 3], [4, 5, 6]])


REFUSED = [
    ("a.asd", asd(has_reference=False), "no white reference"),
    ("a.asd", asd()[:500], "ASD file that is cut short"),
    ("a.sed", f"{SED}Irrad. (Target)\n" + rows(CENTRES, SOIL), "no white reference"),
    ("a.sig", "name= a", "line 'data='"),
    ("s.txt", " splib07a Record=1: Sand ASDFRa AREF\n0.1\n0.2", "2 wavelengths is missing"),
    ("a.jdx", "##TITLE=a\n##XYDATA=(X++(Y..Y))\n500 1 2\n700 3 4", "JCAMP-DX with packed"),
    ("a.json", '{"x": [500, 600], "y": [1, 2]}', "not a complete GeoJSON"),
    ("a.geojson", geojson(None), "0 fields of spectral profiles"),
    ("a.geojson", geojson(PROFILE | {"x": [1]}), "one length"),
    ("a.gpkg", b"\0" * 99, "GeoPackage"),
    ("a.xlsx", b"PK", "not a whole .xlsx"),
    ("a.spc", b"\x80K\0\0", "binary file"),
    ("a.csv", "name,B02,B3x,B04\nsand,1,2,3", "'B3x' heads numbers"),
    ("a.csv", "name,B02,B04,B04\nsand,1,2,3", "same name"),
]


@pytest.mark.parametrize(("name", "content", "cause"), REFUSED, ids=[each[2] for each in REFUSED])
def test_what_is_not_understood_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(UnmixError, match=cause):
        open_library(write(tmp_path, name, content))

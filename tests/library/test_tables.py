"""A table of spectra reads the same however it was saved, or is refused with the reason."""

import numpy as np
import pytest

from xunmix import UnmixError
from xunmix.io.library import open_library

VALUES = [[0.1, 0.25, 0.3], [0.5, 0.4, 0.75]]
COLUMNS = "wavelength,sand,oak 1\n400,0.1,0.5\n500,0.25,0.4\n1000,0.3,0.75\n"
ROWS = "name,400,500,1000\nsand,0.1,0.25,0.3\noak 1,0.5,0.4,0.75\n"


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "library.csv").write_bytes(text.encode(saved_as))
        return open_library(tmp_path / "library.csv", **options)

    return read


def assert_expected(library):
    library = library.sortby("wavelength")
    assert library.dims == ("endmember", "band")
    assert library["endmember"].values.tolist() == ["sand", "oak 1"]
    np.testing.assert_allclose(library["wavelength"], [400, 500, 1000])
    np.testing.assert_allclose(library, VALUES)


SAVED = {
    "plain": lambda text: text,
    "excel": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal comma": lambda text: text.replace(",", ";").replace(".", ","),
    "thousands": lambda text: text.replace(",", ";").replace(".", ",").replace("1000", "1.000"),
    "quoted": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "padded": lambda text: text.replace(",", " , "),
    "blanks": lambda text: text.replace("oak 1", '"oak 1"').replace(",", "   "),
    "title": lambda text: "Field day 3,,,\nsep=,\n\n" + text,
    "remarks": lambda text: "# ASD, 2021\n" + text + ",,\n\nMeasured at noon\n",
    "margins": lambda text: "".join(f",{line},\n\n" for line in text.splitlines()),
    "header again": lambda text: text.replace("\n", "\n" + text.split("\n")[0] + "\n", 2),
    "pandas index": lambda text: "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(text.splitlines())
    ),
    "R row names": lambda text: "".join(
        f"{n},{line}\n" if n else f"{line}\n" for n, line in enumerate(text.splitlines())
    ),
    "percent cells": lambda text: text.replace("0.25", "25%"),
    "total": lambda text: text + "Total" + ",1" * text.split("\n")[0].count(",") + "\n",
}


@pytest.mark.parametrize("text", [COLUMNS, ROWS], ids=["columns", "rows"])
@pytest.mark.parametrize("way", SAVED)
def test_ways_of_saving(read, text, way):
    library = read(SAVED[way](text))
    assert_expected(library)
    assert set(library.coords) == {"endmember", "wavelength"}


@pytest.mark.parametrize(
    "text",
    [
        "Wavelength (µm),sand,oak 1\n1,0.3,0.75\n0.5,0.25,0.4\n0.4,0.1,0.5",
        "sand,oak 1,Band,WVL\n0.1,0.5,1,400\n0.25,0.4,2,500\n0.3,0.75,3,1000",
        "wavelength,sand,oak 1,note\nnm,-,-,\n400,0.1,0.5,ok\n500,0.25,0.4,\n1000,0.3,0.75,",
        "wl,sand,wl,oak 1\n400,0.1,400,0.5\n500,0.25,500,0.4\n1000,0.3,1000,0.75",
        COLUMNS.replace("wavelength", ""),
        COLUMNS.replace("wavelength", "x"),
        COLUMNS.replace("wavelength", "band"),
        COLUMNS.replace("wavelength", "# wavelength [um]"),
        COLUMNS.replace("00,", "00 nm,").replace("wavelength", "at"),
        ROWS.replace("name", "wavelength"),
        ROWS.replace("name", ""),
        ROWS.replace("name,400,500,1000", "Sample,X400,X500,X1000"),
        ROWS.replace("400,500,1000", "0.4 um,0.5 um,1 um"),
        ROWS.replace("400,500,1000", "wavelength_400,wavelength_500,wavelength_1000"),
        "400,500,1000,name\n0.1,0.25,0.3,sand\n0.5,0.4,0.75,oak 1",
    ],
)
def test_ways_of_heading(read, text):
    assert_expected(read(text))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (COLUMNS.split("\n", 1)[1], ["spectrum 1", "spectrum 2"]),
        ("400,500,1000\n0.1,0.25,0.3\n0.5,0.4,0.75", ["spectrum 1", "spectrum 2"]),
        (COLUMNS.replace("sand,oak 1", "701,702"), ["701", "702"]),
        ("id,400,500,1000\n701,0.1,0.25,0.3\n702,0.5,0.4,0.75", ["701", "702"]),
        (COLUMNS.replace("oak 1", "sand"), ["sand", "sand (2)"]),
    ],
)
def test_absent_numeric_and_repeated_names(read, text, names):
    library = read(text)
    assert library["endmember"].values.tolist() == names
    assert_expected(library.assign_coords(endmember=["sand", "oak 1"]))


@pytest.mark.parametrize(
    "text",
    [
        "sand,oak 1\n0.1,0.5\n0.25,0.4\n0.3,0.75",
        COLUMNS.replace("wavelength", "band")
        .replace("1000", "3")
        .replace("400", "1")
        .replace("500", "2"),
        "x,sand,oak 1\nBand 1,0.1,0.5\nBand 2,0.25,0.4\nBand 3,0.3,0.75",
        ROWS.replace("400,500,1000", "B1,B2,B3"),
        ROWS.replace("400,500,1000", "0,1,2"),
    ],
)
def test_band_numbers_are_not_wavelengths(read, text):
    library = read(text)
    assert "wavelength" not in library.coords
    assert_expected(library.assign_coords(wavelength=("band", [400, 500, 1000])))


def test_widths_wavenumbers_and_bad_bands(read):
    library = read("Wavenumber,FWHM,bbl,a\n1200,4,1,3\n1100,4,0,2\n1000,5,1,1")
    assert library["wavenumber"].values.tolist() == [1200, 1100, 1000]
    assert library["fwhm"].values.tolist() == [4, 4, 5]
    np.testing.assert_array_equal(library, [[3, np.nan, 1]])


def test_classes_in_columns_and_in_header_rows(read):
    by_row = read("Level 2,Level 1,Name,400,500\na,Soil,x,1,2\nb,soil.,y,3,4\nc,Tree,z,5,6")
    by_column = read("nm,x,y,z\nClass,Soil,Soil,Tree\n400,1,3,5\n500,2,4,6")
    for library in (by_row, by_column):
        assert library["endmember"].values.tolist() == ["x", "y", "z"]
        assert library["class"].values.tolist() == ["Soil", "Soil", "Tree"]
    assert by_row["level_2"].values.tolist() == ["a", "b", "c"]
    unnamed = read("Class,400,500\nPV,1,2\nPV,3,4")
    assert unnamed["endmember"].values.tolist() == ["PV", "PV (2)"]
    assert unnamed["class"].values.tolist() == ["PV", "PV"]


def test_codes_for_missing_bands(read):
    library = read("nm,a,b\n400,,-9999\n500,n/a,1\n600,-1.23e34,0")
    np.testing.assert_array_equal(library, [[np.nan] * 3, [np.nan, 1, 0]])
    assert read("nm,a\n400,-9999\n500,1", missing=None)[0, 0] == -9999
    assert np.isnan(read("nm,a\n400,2\n500,1", missing=2)[0, 0])


def test_zeros_are_missing_only_where_they_cut_into_a_spectrum(read):
    bands = np.arange(40)

    def table(*spectra):
        return "\n".join(",".join(map(str, row)) for row in [400 + 10 * bands, *spectra])

    water_bands = np.where(abs(bands - 20) < 3, 0, 3000 + bands % 3)
    library = read(table(water_bands, 0 * bands))
    assert np.isnan(library).sum("band").values.tolist() == [5, 0]
    assert "read as missing" in library.attrs["notes"]
    peak = np.round(np.exp(-(((bands - 20) / 6) ** 2)), 3)
    assert not np.isnan(read(table(peak, (bands > 30) * 1.0))).any()


@pytest.mark.parametrize("text", [COLUMNS, ROWS], ids=["columns", "rows"])
def test_another_separator_can_be_named(read, text):
    with pytest.raises(UnmixError, match="separator="):
        read(text.replace(",", ":"))
    assert_expected(read(text.replace(",", ":"), separator=":"))
    assert_expected(read(SAVED["blanks"](text).replace("   ", " \t"), separator=" "))


@pytest.mark.parametrize("separator", ["", "::", "\n", '"', ".", "1", 3])
def test_a_separator_that_cannot_work_is_refused(read, separator):
    with pytest.raises(UnmixError, match="separator must be one character"):
        read(ROWS, separator=separator)


def test_options_settle_what_a_file_leaves_open(read):
    thousands = "nm;a\n400;950\n500;1.234"
    with pytest.raises(UnmixError, match=r"Line 3, column 2: '1\.234'.*decimal="):
        read(thousands)
    assert read(thousands, decimal=",").values.tolist() == [[950, 1234]]
    assert read("101.5,7\n102.5,3\n103.5,4", units="cm-1")["wavenumber"][0] == 101.5
    square = "400,410,420\n500,1,2\n600,4,3"
    with pytest.raises(UnmixError, match="spectra_in="):
        read(square)
    assert read(square, spectra_in="columns").values.tolist() == [[410, 1, 4], [420, 2, 3]]
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(UnmixError, match="encoding="):
            read(ROWS.replace("sand", "Löss"), encoding)
        assert "Löss" in read(ROWS.replace("sand", "Löss"), encoding, encoding=encoding).endmember


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        ("name,400,500", "only one row"),
        (COLUMNS.replace("0.25", "#DIV/0!"), "Line 3, column 2: '#DIV/0!' is not a number"),
        (COLUMNS.replace("0.25", "0,25"), "Line 3 has 4 cells"),
        (COLUMNS[:-6], "Line 4 has 2 cells"),
        (ROWS[:-6], "Line 3 has 3 cells"),
        (COLUMNS.replace("500", "5OO"), "Line 3, column 1: '5OO' is not a wavelength"),
        (COLUMNS.replace("400", ""), "Line 2, column 1: '' is not a wavelength"),
        (ROWS.replace("400", "#REF!"), "column 2: '#REF!' heads numbers"),
        ("id,wavelength,value\n1,400,1\n1,500,2\n2,400,3\n2,500,4\n3,400,5\n3,500,6", "Pivot"),
        ("wl,a,wl,b\n400,1,405,2\n500,3,505,4", "second column of wavelengths"),
        ("name,iron,clay\nsand,1,2", "wavelengths or band numbers"),
    ],
)
def test_refusals_name_the_file_and_the_place(read, text, message):
    with pytest.raises(UnmixError, match=rf"library\.csv.*{message}"):
        read(text)

"""Known spectra meet a cube's bands by wavelength, and are never made up where they are unknown."""

import numpy as np
import pytest
import xarray as xr

from xunmix import UnmixError
from xunmix.core.pixels.resample import resample
from xunmix.spectra.align import align_spectra

FINE = np.arange(400.0, 1001.0)


def cube_at(wavelength, fwhm=None, units="nm", name="wavelength"):
    coords = {name: ("band", np.asarray(wavelength, float), {"units": units})}
    if fwhm is not None:
        coords["fwhm"] = ("band", np.full(len(wavelength), float(fwhm)), {"units": units})
    return xr.DataArray(np.zeros((2, len(wavelength))), dims=("pixel", "band"), coords=coords)


def library(values, wavelength, **options):
    coords = cube_at(wavelength, **options).coords
    return xr.DataArray(np.atleast_2d(values), dims=("endmember", "band"), coords=coords)


def peak(wavelength, fwhm):
    """A Gaussian of unit area; blurring it adds the squares of the widths."""
    return np.exp(-4 * np.log(2) * ((wavelength - 700) / fwhm) ** 2) / fwhm


@pytest.mark.parametrize("own_width", [None, 12.0])
def test_a_peak_broadens_as_the_band_widths_say(own_width):
    target = np.arange(600.3, 800, 7)
    spectra = library(peak(FINE, np.hypot(15, own_width or 0)), FINE, fwhm=own_width)
    aligned = align_spectra(spectra, cube_at(target, fwhm=20), "band")
    np.testing.assert_allclose(aligned.values[0], peak(target, 25), atol=1e-4)


@pytest.mark.parametrize("fwhm", [None, 9])
def test_straight_lines_stay_straight_on_uneven_descending_micrometres(fwhm):
    source = np.concatenate([np.arange(400, 700, 1.0), np.arange(700, 1000, 5.0)])[::-1]
    target = np.array([701.3, 450.2, 880.1, 699.0, 462.0, 690.0])
    spectra = library(3 + source / 100, source / 1000, units="um")
    aligned = align_spectra(spectra, cube_at(target, fwhm), "band")
    np.testing.assert_allclose(aligned.values[0], 3 + target / 100, rtol=1e-5)


@pytest.mark.parametrize("fwhm", [None, 25])
def test_identical_grids_pass_exactly_however_odd(fwhm):
    grid = np.array([500, 510, 520, 510, 505, 0, 900, 2000.0])
    values = np.random.default_rng(0).random((3, grid.size))
    for order in (slice(None), slice(None, None, -1)):
        aligned = align_spectra(library(values, grid)[:, order], cube_at(grid, fwhm), "band")
        np.testing.assert_array_equal(aligned.values, values)
        assert aligned.covered.all()


@pytest.mark.parametrize("fwhm", [None, 18])
def test_a_selection_of_the_same_bands_passes_exactly(fwhm):
    grid = np.linspace(400, 1000, 61)
    values = np.random.default_rng(0).random((2, 61))
    aligned = align_spectra(library(values, grid), cube_at(grid[::3] + 0.004, fwhm), "band")
    np.testing.assert_array_equal(aligned.values, values[:, ::3])


@pytest.mark.parametrize("fwhm", [None, 8])
def test_ends_gaps_and_missing_bands_are_left_out(fwhm):
    source = FINE[(FINE < 600) | (FINE > 640)]
    values = np.array([source * 0 + 1, np.where(abs(source - 800) < 15, np.nan, 2)])
    target = np.array([390.5, 420.5, 601.5, 620.5, 660.5, 800.5, 830.5, 1000.5])
    aligned = align_spectra(library(values, source), cube_at(target, fwhm), "band")
    assert target[aligned.covered].tolist() == [420.5, 660.5, 830.5]
    np.testing.assert_allclose(aligned.values[:, aligned.covered], [[1] * 3, [2] * 3])
    assert "The spectra cover 3 of the cube's 8 bands." in aligned.notes


def test_a_wide_band_that_hangs_over_the_end_is_left_out():
    values = resample(np.ones((1, FINE.size)), FINE, np.array([410.0, 460]), None, np.full(2, 80))
    np.testing.assert_allclose(values, [[np.nan, 1]])


def test_a_few_broad_bands_are_not_joined_up():
    values = resample(np.ones((1, 4)), np.array([480.0, 560, 865, 1610]), np.array([500.0, 1200]))
    np.testing.assert_array_equal(values, [[1, np.nan]])


def test_raman_shifts_align_through_zero():
    axis = {"units": "cm-1", "name": "wavenumber"}
    shifts, target = np.arange(-50.0, 50), np.array([20.5, 0.5, -0.5, -20.5])
    aligned = align_spectra(library(shifts, shifts, **axis), cube_at(target, **axis), "band")
    np.testing.assert_allclose(aligned.values[0], target, atol=1e-6)


def test_every_form_of_spectra_gives_the_same_values():
    grid = [500, 510, 520]
    spectra = library([[1, 2, 3], [4, 5, 7]], grid).assign_coords(endmember=["a", "b"])
    renamed = spectra.rename(endmember="mineral").swap_dims(band="wavelength")
    for form in (spectra.T, renamed, renamed.T, spectra.to_dataset(name="endmembers").chunk()):
        aligned = align_spectra(form, cube_at(grid), "band")
        assert (aligned.values.tolist(), aligned.names) == ([[1, 2, 3], [4, 5, 7]], ["a", "b"])
    assert align_spectra(spectra[1], cube_at(grid), "band").names == ["b"]
    plain = align_spectra(spectra.values, cube_at(grid), "band")
    assert (plain.names, plain.values.dtype) == (["spectrum 1", "spectrum 2"], np.float64)
    assert plain.notes == ["The spectra were matched to the bands by position."]


def test_duplicates_merge_and_repeated_names_stay_apart():
    spectra = library([[1, 2], [3, 4], [1, 2], [5, 6]], [500, 510]).assign_coords(
        endmember=["a", "a", "b", "a (2)"], kind=("endmember", list("wxyz"))
    )
    aligned = align_spectra(spectra, cube_at([500, 510]), "band")
    assert aligned.names == ["a", "a (3)", "a (2)"]
    assert aligned.coords["kind"].values.tolist() == ["w", "x", "z"]
    assert aligned.notes == ["Exact duplicates were merged: 'b' into 'a'."]


@pytest.mark.parametrize(
    ("spectra", "message"),
    [
        (np.ones((2, 4)), "4 bands and the cube has 3"),
        (np.eye(3, 2), "Transpose"),
        (library([1, 2], [2000, 2010]), r"2000 to 2010 nm\) do not overlap .*500 to 520"),
        (library([[1, 2, 3], [np.nan] * 3], [500, 510, 520]), "'spectrum 2' cover none"),
        (np.ones((2, 2, 3)), "not spectra"),
        ("library.csv", "open_library"),
        (xr.Dataset(), "no variable 'endmembers'"),
    ],
)
def test_errors_name_the_cause(spectra, message):
    with pytest.raises(UnmixError, match=message):
        align_spectra(spectra, cube_at([500, 510, 520]), "band")

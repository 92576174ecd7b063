"""A few spectra for each pixel, from a library of more spectra than bands."""

import numpy as np
import pytest
import xarray as xr
from library_scenes import as_cube, as_library, assert_chunking_changes_nothing, curves

import xunmix
from tests.support.scores import by_pixel

PRESENT = [3, 40, 41, 97]
NAMES = [f"s{place}" for place in PRESENT]


def scene(seed=0, noise=0.005, n_pixels=400):
    """Two of four spectra in each pixel."""
    rng = np.random.default_rng(seed)
    library = as_library(0.3 * np.exp(0.3 * curves(120, rng)), shelf=np.arange(120) // 10)
    truth = rng.uniform(0.2, 1, (n_pixels, 4)) * (rng.random((n_pixels, 4)).argsort() < 2)
    truth /= truth.sum(axis=1, keepdims=True)
    return as_cube(truth @ library.values[PRESENT], noise, rng), library, truth


@pytest.mark.parametrize(("seed", "noise"), [(0, 0), (1, 0.005), (2, 0.01)])
def test_a_large_library_is_pruned_to_the_scene_by_default(seed, noise):
    cube, library, truth = scene(seed, noise)
    result = cube.unmix.abundances(library)
    assert list(result.endmember.values) == NAMES
    assert list(result.shelf.values) == [0, 4, 4, 9]
    assert "kept 4 of 120 spectra: s3; s40; s41; s97." in result.attrs["notes"]
    np.testing.assert_array_equal(result.endmembers, library[PRESENT])
    fractions = by_pixel(result.abundances)
    np.testing.assert_allclose(fractions, truth, atol=1e-4 + 10 * noise)
    assert np.mean(fractions[truth == 0] == 0) > 0.85
    assert float(result.rmse.mean()) == pytest.approx(noise, rel=0.05, abs=1e-5)


def test_the_default_turns_where_the_plain_solver_stops():
    cube, library, _ = scene()
    cube, library = cube[..., ::3], library[:, ::3]
    order = [*PRESENT, *range(50, 90)]
    sizes = [cube.unmix.abundances(library[order[:k]]).sizes["endmember"] for k in (21, 22)]
    assert sizes == [21, 4]
    assert cube.unmix.abundances(library[order[:9]], sparse=True).sizes["endmember"] == 4


def test_shade_goes_to_the_brightness_or_stays_in_the_amounts():
    cube, library, truth = scene(noise=0.001)
    light = xr.DataArray(np.linspace(0.4, 1.2, 20), dims="x")
    scaled = (cube * light).unmix.abundances(library, constraint="scaled")
    np.testing.assert_allclose(by_pixel(scaled.abundances), truth, atol=0.02)
    np.testing.assert_allclose(scaled.brightness, np.tile(light, (20, 1)), atol=0.01)
    amounts = (cube * light).unmix.abundances(library, constraint="nonnegative").abundances
    np.testing.assert_allclose(amounts, scaled.abundances * scaled.brightness, atol=1e-5)


def test_a_material_in_a_few_pixels_of_many_is_kept():
    cube, library, _ = scene(n_pixels=20_000)
    cube[500, :6] = 0.5 * cube[500, :6] + 0.5 * library.values[60]
    found = cube.unmix.abundances(library).abundances.sel(endmember="s60")
    np.testing.assert_allclose(found[500, :6], 0.5, atol=0.05)


def test_a_larger_given_noise_leaves_fewer_spectra_in_a_pixel():
    cube, library, _ = scene()
    held = [(cube.unmix.abundances(library, noise=sd).abundances > 0).sum() for sd in (0.005, 0.2)]
    assert held[1] < 0.9 * held[0]


def test_a_scene_with_more_spectra_than_can_be_kept_is_warned_of(monkeypatch):
    monkeypatch.setattr("xunmix.calls.large_library.MOST_KNOWN", 3)
    cube, library, _ = scene()
    with pytest.warns(xunmix.UnmixWarning, match="limit of 3 spectra"):
        assert cube.unmix.abundances(library).sizes["endmember"] == 3


def test_chunking_changes_nothing():
    assert_chunking_changes_nothing(*scene()[:2], sparse=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"uncertainty": True}, r"takes no uncertainty=.*\.endmembers"),
        ({"spatial": 2}, "takes no spatial="),
        ({"constraint": "none"}, "cannot work with constraint='none'"),
        ({"sparse": 0.1}, "must be True or False"),
        ({"sparse": False}, "pass sparse=True"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    cube, library, _ = scene()
    with pytest.raises(xunmix.UnmixError, match=message):
        cube.unmix.abundances(library, **options)


def test_the_five_minerals_of_dc1_are_found_in_the_usgs_library(real_data):
    dc1, usgs = (np.load(real_data / "scenes" / f"{name}.npz") for name in ("dc1", "usgs_1995"))
    clean = dc1["cube"]
    noise = np.sqrt(np.mean(clean**2) / 1e3) * np.random.default_rng(7).standard_normal(clean.shape)
    cube = xr.DataArray(clean + noise, dims=("y", "x", "band"))
    library = as_library(usgs["spectra"][:, np.argsort(usgs["wavelength"])])
    result = cube.unmix.abundances(library.assign_coords(endmember=usgs["names"]))
    assert result.abundances.sel(endmember=dc1["names"]).sum("endmember").mean() > 0.9

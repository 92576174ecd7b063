"""One fraction for each class of a library."""

import numpy as np
import pytest
from library_scenes import as_cube, as_library, assert_chunking_changes_nothing, curves
from scipy.optimize import nnls

import xunmix
from tests.support.scores import by_pixel

NAMES = ["soil", "leaf", "roof"]


def scene(seed=0, n_pixels=400, held_out=True, noise=0.003, darkest=0.6):
    """Twelve spectra of each class, and shaded mixes of those or of others like them."""
    rng = np.random.default_rng(seed)
    centres = 0.3 * np.exp(0.3 * curves(3, rng))
    spectra = centres[:, None] * np.exp(0.12 * curves(3 * 112, rng).reshape(3, 112, -1))
    library = as_library(
        spectra[:, :12].reshape(36, -1),
        **{"class": np.repeat(NAMES, 12), "alive": np.repeat([0, 1, 0], 12), "site": range(36)},
    )
    truth, brightness = rng.dirichlet(np.ones(3), n_pixels), rng.uniform(darkest, 1, n_pixels)
    picks = rng.integers(*((12, 112) if held_out else (0, 12)), (n_pixels, 3))
    pixels = np.einsum("n,nk,nkm->nm", brightness, truth, spectra[np.arange(3), picks])
    return as_cube(pixels, noise, rng), library, truth, brightness


def test_exact_mixes_give_their_fractions_and_brightness():
    cube, library, truth, brightness = scene(held_out=False, noise=0)
    result = cube.unmix.abundances(library, by="class")
    np.testing.assert_allclose(by_pixel(result.abundances), truth, atol=1e-4)
    np.testing.assert_allclose(result.brightness.values.ravel(), brightness, atol=1e-4)
    assert result.rmse.max() < 1e-5
    assert result.abundances_sd.mean() < 0.005


def test_full_constraint_has_no_brightness_and_takes_a_black_class():
    cube, library, truth, brightness = scene(held_out=False, noise=0)
    values = np.pad(library.values, ((0, 1), (0, 0)))
    library = as_library(values, kind=[*library["class"].values, "shade"])
    result = cube.unmix.abundances(library, by="kind", constraint="full", uncertainty=False)
    expected = np.column_stack([truth * brightness[:, None], 1 - brightness])
    np.testing.assert_allclose(by_pixel(result.abundances), expected, atol=1e-3)
    assert not {"brightness", "abundances_sd"} & {*result}
    with pytest.raises(xunmix.UnmixError, match=r"\['s36'\] are zero.*constraint="):
        cube.unmix.abundances(library, by="kind")


@pytest.mark.parametrize("held_out", [True, False])
@pytest.mark.parametrize(("level", "least", "most"), [(0.9, 0.8, 0.98), (0.5, 0.35, 0.7)])
def test_intervals_hold_the_truth_about_as_often_as_they_say(held_out, level, least, most):
    held, ratios = [], []
    for seed in range(3):
        cube, library, truth, _ = scene(seed, held_out=held_out)
        result = cube.unmix.abundances(library, by="class", interval=level)
        lower, upper = by_pixel(result.abundances_lower), by_pixel(result.abundances_upper)
        held.append((lower <= truth) & (truth <= upper))
        error = np.linalg.norm(by_pixel(result.abundances) - truth)
        ratios.append(error / np.linalg.norm(result.abundances_sd.values))
    assert least < np.mean(held) < most
    assert 0.6 < np.mean(ratios) < 1.4


def test_a_spectrum_that_two_classes_share_goes_to_the_smaller():
    cube, library, truth, _ = scene()
    leaves = library.values[12:15]
    values = np.concatenate([library.values[:12], library.values[24:], leaves * 1.001, leaves])
    library = as_library(values, kind=["large"] * 27 + ["small"] * 3)
    small = cube.unmix.abundances(library, by="kind").abundances.sel(endmember="small")
    assert float(small.mean()) == pytest.approx(truth[:, 1].mean(), abs=0.05)


def test_chunking_changes_nothing():
    assert_chunking_changes_nothing(*scene()[:2], by="class")


def test_units_change_only_the_spectra_and_the_residual():
    cube, library, *_ = scene()
    plain, large = (each.unmix.abundances(library, by="class") for each in (cube, cube * 1e4))
    np.testing.assert_allclose(large.abundances_upper, plain.abundances_upper, atol=1e-4)
    np.testing.assert_allclose(large.endmembers, plain.endmembers * 1e4, rtol=1e-4)
    np.testing.assert_allclose(large.rmse, plain.rmse * 1e4, rtol=1e-4)


def test_given_noise_discounts_a_ruined_band():
    cube, library, truth, _ = scene(held_out=False, noise=1e-5)
    cube[..., 7] += 0.2 * np.random.default_rng(1).standard_normal(cube.shape[:2])
    noise = np.where(np.arange(cube.shape[-1]) == 7, 0.2, 1e-5)
    result = cube[:2].unmix.abundances(library, by="class", noise=noise)
    np.testing.assert_allclose(by_pixel(result.abundances), truth[:40], atol=2e-3)


def test_a_lone_spectrum_and_the_labels_of_its_classes():
    library = scene()[1]
    result = (0.5 * library[13]).reset_coords(drop=True).unmix.abundances(library, by=" CLASS")
    assert list(result.endmember.values) == NAMES
    np.testing.assert_allclose(result.abundances, [0, 1, 0], atol=1e-6)
    assert list(result.n_spectra.values) == [12] * 3
    assert list(result.alive.values) == [0, 1, 0]
    assert "site" not in result.coords


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "kind"}, r"'kind'.*\['class', 'alive', 'site', 'same', 'gappy'\]"),
        ({"by": True}, "not the name of a column"),
        ({"by": "same"}, "that column has 1"),
        ({"by": "gappy"}, r"empty for 2 of the spectra, such as \['s0', 's1'\]"),
        ({"sparse": True}, "Leave one out"),
        ({"spatial": "auto"}, "no spatial prior"),
        ({"constraint": "none"}, "cannot work with constraint='none'"),
        ({"noise": np.ones((20, 20, 60))}, "one noise for each band"),
        ({"interval": 90}, "between 0 and 1"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    cube, library, *_ = scene()
    gappy = np.array([None, " ", *"ab" * 17], object)
    library = library.assign_coords(same=("endmember", ["x"] * 36), gappy=("endmember", gappy))
    with pytest.raises(xunmix.UnmixError, match=message):
        cube.unmix.abundances(library, **{"by": "class", **options})


def test_a_library_without_columns_is_told_how_to_get_one():
    cube, library, *_ = scene()
    with pytest.raises(xunmix.UnmixError, match=r"has none.*assign_coords"):
        cube.unmix.abundances(library.values, by="class")


def test_emit_green_cover_follows_its_vegetation_index(real_data):
    folder = real_data / "files" / "emit"
    cube = xunmix.open_cube(next(folder.glob("*.hdr")))
    library = xunmix.open_library(folder / "basic_endmember_library.csv")
    result = cube.unmix.abundances(library, by="Class").compute()
    assert list(result.endmember.values) == ["SOIL", "PV", "NPV"]
    assert "cannot show how ['PV', 'NPV'] vary" in result.attrs["notes"]
    red, near = (cube.isel(band=abs(cube.wavelength - nm).argmin("band")) for nm in (660, 860))
    index = ((near - red) / (near + red)).values.ravel()
    assert np.corrcoef(index, by_pixel(result.abundances)[:, 1])[0, 1] > 0.8
    assert 0.02 < result.abundances_sd.mean() < 0.3


def test_held_out_berlin_spectra_come_out_better_than_by_least_squares(real_data):
    berlin = xunmix.open_library(real_data / "files" / "libraries" / "library_berlin.sli")
    rng, labels = np.random.default_rng(0), berlin["class"].values
    member = labels[:, None] == np.array(list(dict.fromkeys(labels)))
    truth = rng.dirichlet(np.full(4, 0.3), 400)
    picks = np.array([rng.choice(berlin.values[1::2][own], 400) for own in member[1::2].T])
    cube = as_cube(np.einsum("nk,knm->nm", 0.8 * truth, picks), 20, rng)
    found = by_pixel(cube.unmix.abundances(berlin[::2], by="class").abundances)
    plain = [nnls(berlin.values[::2].T, x)[0] @ member[::2] for x in cube.values.reshape(400, -1)]
    plain /= np.sum(plain, axis=1, keepdims=True)
    assert np.abs(found - truth).mean() < 0.95 * np.abs(plain - truth).mean()

"""Intervals where the model does not hold."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

import xunmix
from tests.support.misfit_scenes import scene_of_kinds
from tests.support.scenes import Case, image, simulated, stored, with_noise
from tests.support.scores import agreement, coverages, disjoint_share
from xunmix import Model
from xunmix.core.fit.crowding import crowding
from xunmix.core.noise.correlation import correlated_pixels
from xunmix.core.posterior.deviations import block_labels, of_rivals
from xunmix.core.posterior.facet_places import facet_place
from xunmix.metrics import matched

QUICK = {"draws": 60, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore:The chains did not converge")


def test_a_true_model_is_not_widened():
    assert simulated(3, n_pixels=1000, seed=4).cube.unmix(3, **QUICK).widening.max() < 1.25


def test_crowded_mixes_are_covered_only_with_widening():
    case = simulated(3, concentration=2, snr=35, seed=8)
    wide, pure = (coverages(case, model=Model(widen=on), **QUICK) for on in (True, False))
    assert min(wide[:2]) > 0.8
    assert pure[0] < 0.5


@pytest.mark.parametrize("concentration", [10, 30])
def test_a_mixed_background_casts_little_doubt_on_facets_that_pixels_line(concentration):
    rng, spectra = np.random.default_rng(0), simulated(3).spectra
    abundances = rng.dirichlet(np.full(3, concentration), 1600)
    abundances[:300] = rng.permuted(np.pad(rng.dirichlet([2, 2], 300), ((0, 0), (0, 1))), axis=1)
    cube = image(with_noise(abundances @ spectra, 35, rng).reshape(40, 40, -1))
    held, _, _, width, _ = coverages(Case(cube, spectra, abundances), **QUICK)
    assert held > 0.7
    assert width < 0.04


def test_a_material_in_one_corner_is_not_judged_by_halves_that_lack_it():
    rng, spectra = np.random.default_rng(0), simulated(3).spectra
    abundances = np.pad(rng.dirichlet([0.5, 0.5], (40, 40)), ((0, 0), (0, 0), (0, 1)))
    abundances[:5, :5] = rng.dirichlet([0.1, 0.1, 2], (5, 5))
    shaded = abundances @ spectra * rng.normal(1, 0.1, (40, 40, 1))
    assert image(with_noise(shaded, 35, rng)).unmix(3, **QUICK).widening.max() < 1.25


@pytest.mark.filterwarnings("ignore:The data do not settle")
def test_two_halves_of_a_real_scene_agree(real_data):
    assert agreement(stored("jasper"), 20, **QUICK)[0] > 0.8


@pytest.mark.parametrize(("concentration", "sign"), [(0.5, 1), (1, 0), (2, -1)])
def test_crowding_follows_the_concentration(concentration, sign):
    abundances = np.random.default_rng(0).dirichlet(np.full(4, concentration), 3000)
    assert (np.sign(crowding(abundances, np.ones_like(abundances))) == sign).all()


@pytest.mark.parametrize("side", [1, 3])
def test_correlated_pixels_is_the_area_of_a_box_filter(side):
    rng = np.random.default_rng(0)
    noise = uniform_filter(rng.standard_normal((80, 80, 12)), (side, side, 1), mode="wrap")
    order = rng.permutation(6400)
    places = np.column_stack(np.divmod(order, 80))
    found = correlated_pixels(noise.reshape(-1, 12)[order], rng.random((2, 12)), places)
    assert found == pytest.approx(side**2, rel=0.25)


def test_blocks_are_compact_and_equal():
    places = np.argwhere(np.ones((32, 64)))
    labels = block_labels(places, 32)
    assert (np.bincount(labels) == 64).all()
    assert all(np.ptp(places[labels == label], axis=0).max() == 7 for label in range(32))


@pytest.mark.parametrize(("power", "place"), [(0.4, 0.0), (1, 0.02), (2.5, -0.04)])
def test_a_facet_is_found_however_pixels_approach_it(power, place):
    rng = np.random.default_rng(0)
    abundances = place + rng.beta(power, 3 * power, 4000) + 0.005 * rng.standard_normal(4000)
    mean, sd = facet_place(abundances, np.array([0.005]))
    assert abs(mean - place) < 3 * sd
    assert sd < 0.02


def test_a_rival_that_drops_a_material_hands_its_pixels_to_another():
    endmembers = np.array([[1.0, 0, 0], [1, 0.2, 0], [0, 0, 1]])
    rival = np.array([[1.0, 0.1, 0], [0, -1, 1], [0, 0, 1]])
    moved, handed = of_rivals([rival], endmembers) * np.sqrt(2)
    np.testing.assert_allclose(moved, rival - endmembers)
    np.testing.assert_allclose((endmembers - handed)[1:], endmembers[[0, 2]], atol=1e-6)


def test_the_chains_are_judged_without_the_model_error():
    cube = simulated(3, concentration=3, snr=35, n_bands=40).cube
    wide, pure = (cube.unmix(3, model=Model(widen=on), **QUICK) for on in (True, False))
    assert wide.widening.min() > 2
    for name in ("rhat", "ess", "endmembers_sampling_sd"):
        np.testing.assert_array_equal(wide[name], pure[name])
    assert "endmembers_model_sd" not in pure
    both = np.hypot(wide.endmembers_sampling_sd, wide.endmembers_model_sd)
    np.testing.assert_allclose(wide.endmembers_sd, both, rtol=0.15)


def test_chains_stop_once_their_error_is_slight_beside_the_interval():
    cube = simulated(4, concentration=3, snr=25, n_bands=40).cube
    result = cube.unmix(4)
    assert (result.attrs["stopped"], result.attrs["converged"]) == ("precise enough", 1)
    assert result.rhat.max() > 1.01
    assert (result.widening * np.sqrt(result.ess)).min() > 10
    assert "precise enough" in result.unmix.summary().facts["stopped"]


@pytest.mark.filterwarnings("ignore:The data do not settle")
def test_materials_of_several_kinds_are_covered_without_chains(real_data):
    case = scene_of_kinds("usgs", 4, "patches", seed=0)
    result = case.cube.unmix(4)
    assert result.attrs["stopped"] == "independent draws"
    assert not {"rhat", "ess", "endmembers_mode"} & {*result}
    np.testing.assert_allclose(result.abundances, case.cube.unmix.nmf(4).abundances, atol=1e-4)
    assert min(coverages(case)[:2]) > 0.85
    totals = matched(result, case.spectra).unmix.totals()  # four values, which err together
    assert (abs(totals.share - case.abundances.mean(axis=0)) / totals.share_sd).max() < 4


@pytest.mark.filterwarnings("ignore:The data do not settle")
def test_two_seeds_agree_on_a_scene_that_is_sampled_in_part(real_data):
    cube = xunmix.open_cube(real_data / "files" / "enmap_mosaic.tif").load()
    assert disjoint_share(*(cube.unmix(6, seed=seed, **QUICK) for seed in (0, 1))) < 0.05

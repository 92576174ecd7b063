"""The default model, with no tuning, on scenes of every kind."""

import numpy as np
import pytest

import xunmix
from tests.support import scenes
from tests.support.scenes import hard_scene, simulated, stored
from tests.support.scores import angle, rmse
from xunmix.metrics import matched, spectral_angles


@pytest.mark.parametrize(
    ("name", "snr", "most_angle", "most_rmse"),
    [("samson", None, 1.5, 0.035), ("jasper", None, 3.0, 0.06), ("misicnet_sim1", 30, 0.7, 0.02)],
)
def test_standard_scenes(real_data, name, snr, most_angle, most_rmse):
    case = stored(name, snr)
    result = case.cube.unmix.nmf(len(case.spectra), seed=3)
    assert angle(result, case) < most_angle
    assert rmse(result, case, by_peak=snr is None) < most_rmse
    assert abs(case.cube.unmix.count().n_endmembers - len(case.spectra)) <= 1


def test_small_targets_on_a_varied_meadow(real_data):
    folder = real_data / "files" / "dlr_hysu"
    cube = xunmix.open_cube(folder / "All.tif").load()
    known = cube.unmix.abundances(xunmix.open_library(folder / "DLR_HySU_HS_library_ASCII.txt"))
    assert spectral_angles(cube.unmix.nmf(7), known.endmembers).max() < 3


def test_clean_mixes_drop_every_term():
    case = simulated(max_abundance=0.8, seed=5)
    result = case.cube.unmix.nmf(3)
    assert angle(result, case) < 0.35
    assert not (result.face_weight.any() or result.brightness_sd or result.scatter_sd)
    assert result.tail_freedom == np.inf
    assert np.ptp(result.noise_sd.values) == 0


@pytest.mark.parametrize(
    ("effects", "most_angle", "term"),
    [
        (("shade",), 0.3, "brightness_sd"),
        (("variation",), 1.2, "scatter_sd"),
        (("coloured", "outliers"), 0.3, "face_weight"),
        (("rare",), 0.6, "face_weight"),
    ],
)
def test_each_departure_is_learned(effects, most_angle, term):
    case = hard_scene("simulated", 4, "patches", effects, seed=1)
    result = case.cube.unmix.nmf(4)
    assert angle(result, case) < most_angle
    assert (result[term] > 0.005).all()
    assert (np.ptp(result.noise_sd.values) > 0) == ("coloured" in effects)


def test_shade_leaves_the_endmembers_at_their_true_length():
    scene = xunmix.datasets.mixtures(4, n_pixels=3000, snr=40)
    shade = np.random.default_rng(0).normal(1, 0.2, (3000, 1))
    result = matched((scene.cube * shade).unmix.nmf(4), scene.endmembers)
    assert result.brightness.mean() == pytest.approx(1, abs=0.01)
    assert np.allclose(result.endmembers.mean("band"), scene.endmembers.mean("band"), rtol=0.05)


def test_shade_is_not_taken_for_a_dark_material_that_barely_shows():
    rng, spectra = np.random.default_rng(3), simulated(3, n_bands=60).spectra
    spectra[0] = 0.15 * spectra[1:].mean(axis=0) + 0.0036 * rng.standard_normal(60)
    values = scenes.abundance_maps("patches", 3, rng) @ spectra * rng.lognormal(0, 0.2, (64, 64, 1))
    result = scenes.image(scenes.with_noise(values, 30, rng)).unmix.nmf(3)
    assert result.brightness_sd == pytest.approx(0.2, abs=0.03)
    assert spectral_angles(result, spectra).mean() < 0.3


@pytest.mark.parametrize("k", range(2, 11))
def test_count_of_synthetic_scenes(k):
    assert simulated(k, seed=50 + k).cube.unmix.count().n_endmembers == k

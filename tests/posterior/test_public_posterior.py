"""The posterior as a user gets it."""

import numpy as np
import pytest

import xunmix
from tests.support.calibration import (
    MODELS,
    score_face_scenes,
    score_scenes,
    streamed_errors,
    unmixed,
)
from tests.support.efficiency import THINNING, fast_run, gibbs_run, most_ess, worst_ess
from tests.support.scenes import abundance_maps, image, simulated, with_noise
from xunmix.metrics import spectral_angles


def standard_errors_off(by_scene, expected):
    """Values within a scene share its errors, so the scenes are what is counted."""
    return abs(by_scene.mean() - expected) / by_scene.sem()


@pytest.mark.parametrize("name", MODELS)
def test_intervals_cover_nine_tenths(name):
    sizes = [
        {"k": k, "snr": snr, "n_pixels": 200, "n_bands": 40} for k in (2, 3, 4) for snr in (25, 40)
    ]
    table = score_scenes(MODELS[name], sizes, first_seed=0)
    for scores in (table.abundances, table.endmembers):
        assert scores.sem() < 0.03
        assert standard_errors_off(scores, 0.9) < 4


def test_ranks_and_presence_are_calibrated_on_faces():
    table = score_face_scenes([(3, 30, 200)] * 5, first_seed=0)
    table = table.assign(
        central=table["rank"].between(0.05, 0.95), surplus=table.presence - table.present
    )
    by_scene = table.groupby("scene").mean()
    for name, expected in (("rank", 0.5), ("central", 0.9), ("surplus", 0)):
        assert by_scene[name].sem() < 0.02
        assert standard_errors_off(by_scene[name], expected) < 4


def test_streamed_summaries_agree_with_pixel_draws():
    errors = streamed_errors(MODELS["classic"], k=8, snr=35, n_pixels=300, draws=300)
    assert errors["mean"] < 0.1
    assert errors["sd"] < 0.1
    assert max(errors["lower"], errors["upper"]) < 0.2


@pytest.mark.parametrize("name", MODELS)
def test_noise_free_data_give_the_truth(name):
    cube, spectra, _ = xunmix.datasets.mixtures(3, n_pixels=400, n_bands=30, snr=np.inf)
    result = unmixed(cube, spectra, MODELS[name], draws=50)
    assert spectral_angles(result, spectra).max() < 0.5
    assert np.isfinite(result.abundances_sd).all()
    assert np.isfinite(result.endmembers_draws).all()


@pytest.mark.parametrize("snr", [60, 300])
def test_clean_pixels_stay_on_their_faces(snr):
    rng = np.random.default_rng(0)
    abundances = abundance_maps("patches", 4, rng)[::2, ::2]
    cube = image(with_noise(abundances @ simulated(4, n_bands=40).spectra, snr, rng))
    result = cube.unmix(4)
    assert result.attrs["n_sweeps"] < 1000
    assert float(result.presence.mean()) == pytest.approx((abundances > 0).mean(), abs=0.005)


def test_draws_go_into_arviz():
    arviz = pytest.importorskip("arviz")
    result = xunmix.datasets.mixtures(3, n_pixels=300, n_bands=20).cube.unmix(3)
    draws = result.unmix.draws()
    assert len(arviz.summary(draws)) == 3 * 20 + 1
    # The result's own figures are the worst over the bands and the in-plane coordinates too.
    assert (arviz.rhat(draws)["endmembers"].max("band") <= result.rhat + 1e-4).all()
    assert (arviz.ess(draws)["endmembers"].min("band") >= 0.97 * result.ess_bulk).all()


def test_a_fast_sweep_is_worth_a_hundred_gibbs_sweeps():
    scene = xunmix.datasets.mixtures(3, n_pixels=1000, n_bands=60, snr=45)
    fast, slow = fast_run(scene, 0)[0], gibbs_run(scene, 0, most_seconds=0)[0]
    fast_share = worst_ess(fast) / (fast.shape[0] * fast.shape[1])
    assert fast_share > 100 * most_ess(slow, fast) / (slow.shape[1] * THINNING)

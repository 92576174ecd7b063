"""Volume NMF under the classic model."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from xunmix import Model, datasets
from xunmix.core.mixing.volume import VolumePenalty
from xunmix.metrics import spectral_angles
from xunmix.model import VOLUMES


@pytest.fixture(scope="module")
def scene():
    return datasets.mixtures(max_abundance=0.8, seed=11)


@pytest.mark.parametrize("volume", VOLUMES)
def test_each_measure_finds_corners_that_no_pixel_reaches(scene, volume):
    result = scene.cube.unmix.nmf(3, model=Model.classic(volume))
    pure = scene.cube.unmix.extract(3)
    assert spectral_angles(result, scene.endmembers).mean() < 0.35
    assert spectral_angles(pure, scene.endmembers).mean() > 1


def test_measures_are_the_determinants_that_they_are_named_for():
    rng = np.random.default_rng(0)
    spectra, pixels = rng.random((3, 7)), rng.random((50, 7))
    edges = spectra[1:] - spectra[0]
    axes = np.linalg.svd(pixels - pixels.mean(axis=0))[2][:2]
    lifted = np.column_stack([np.ones(3), (spectra - pixels.mean(axis=0)) @ axes.T])
    expected = {
        "simplex": np.linalg.det(edges @ edges.T),
        "subspace": np.linalg.det(lifted) ** 2,
        "parallelepiped": np.linalg.det(spectra @ spectra.T),
        "logdet": np.log(np.linalg.det(spectra @ spectra.T + np.eye(3))),
    }
    for name, value in expected.items():
        penalty = VolumePenalty.named(name, 3, pixels).weighted(2.0)
        slope = approx_fprime(spectra.ravel(), lambda flat, at=penalty: at(flat.reshape(3, 7)))
        assert penalty(spectra) == pytest.approx(2 * value)
        assert penalty.gradient(spectra).ravel() == pytest.approx(slope, abs=1e-5)


def test_newton_ends_no_higher_than_projected_gradient():
    cube, model = datasets.mixtures(n_pixels=300, n_bands=30).cube, Model.classic(weight=2)
    newton, gradient = (
        cube.unmix.nmf(3, model=model, solver=name) for name in ("newton", "projected-gradient")
    )
    assert newton.objective[-1] <= gradient.objective[-1] < gradient.objective[0]
    assert spectral_angles(newton, gradient.endmembers).max() < 0.05


def test_more_weight_gives_a_smaller_simplex(scene):
    def volume(weight):
        spectra = scene.cube.unmix.nmf(3, model=Model.classic(weight=weight)).endmembers.values
        return np.linalg.det(spectra @ spectra.T)

    assert volume(0.2) > volume(1) > volume(20)

"""The abundance prior and each pixel's posterior, against quadrature and analytic limits."""

import math

import numpy as np
import pytest
from scipy.integrate import dblquad, quad
from scipy.stats import multivariate_normal

from xunmix.core.mixing.expectation_propagation import propagate
from xunmix.core.mixing.prior import AbundancePrior


def test_the_uniform_prior_has_the_volume_of_the_simplex():
    for k in (2, 5, 9):
        assert AbundancePrior(np.zeros(k), 0).log_normaliser() == pytest.approx(
            -math.lgamma(k), abs=1e-9
        )


def test_moments_with_faces_and_shade_agree_with_quadrature():
    face_weight, brightness_sd = np.array([0.3, 1.5]), 0.2
    prior = AbundancePrior(face_weight, brightness_sd)

    def integrals(power):
        """Over the interior, and over one axis."""

        def density(total):
            return (
                total**power
                * math.exp(-(((total - 1) / brightness_sd) ** 2) / 2)
                / brightness_sd
                / math.sqrt(2 * math.pi)
            )

        return dblquad(lambda a, b: density(a + b), 0, 3, 0, 3)[0], quad(density, 0, 3)[0]

    masses = [inside + face_weight.sum() * axis for inside, axis in map(integrals, (0, 1))]
    assert prior.log_normaliser() == pytest.approx(math.log(masses[0]), abs=1e-4)
    assert prior.mean_sum() == pytest.approx(masses[1] / masses[0], abs=1e-4)
    assert prior.absent_share() == pytest.approx(
        face_weight * integrals(0)[1] / masses[0], abs=1e-4
    )


def test_matching_recovers_a_prior_from_its_moments():
    true, found = AbundancePrior(np.array([0.1, 0.6, 2.0]), 0.15), AbundancePrior(np.ones(3), 0.4)
    for _ in range(40):
        found = found.matching(true.absent_share(), true.mean_square_shade())
    assert [*found.face_weight, found.brightness_sd] == pytest.approx(
        [*true.face_weight, true.brightness_sd], rel=1e-3
    )


@pytest.mark.parametrize("face_weight", [0.0, 0.4])
@pytest.mark.parametrize("mean", [(0.02, 0.9), (-0.15, 0.6), (0.1, 0.12)])
def test_propagation_agrees_with_quadrature(mean, face_weight):
    cov = np.array([[0.01, -0.004], [-0.004, 0.008]])
    step = 0.002
    grid = np.append(0, np.arange(step / 2, 1.6, step))
    weights = np.append(face_weight, np.full(len(grid) - 1, step))
    mass = multivariate_normal(mean, cov).pdf(np.dstack(np.meshgrid(grid, grid, indexing="ij")))
    mass *= np.outer(weights, weights)
    marginals = np.array([mass.sum(axis=1), mass.sum(axis=0)]) / mass.sum()
    found = propagate(np.array([mean]), cov[None].copy(), np.full(2, face_weight))
    assert found.log_mass[0] == pytest.approx(math.log(mass.sum()), abs=0.05)
    assert found.mean[0] == pytest.approx(marginals @ grid, abs=0.01)
    assert found.presence[0] == pytest.approx(1 - marginals[:, 0], abs=0.05)

"""Short runs of the proofs in tests/support/proofs.py. Tolerances are in standard errors."""

import pytest

from tests.support.proofs import TARGETS, gibbs_test, joint_test, quadrature_test, worst

# Some 130 statistics, each with a t distribution of at least 49 degrees of freedom.
LIMIT = 4.0
ENDS = ["parallelepiped", "faces, brightness, tails, fixed"]


@pytest.mark.parametrize("name", TARGETS)
def test_sweeps_keep_the_joint_distribution(name):
    scores = joint_test(TARGETS[name], 500)
    assert worst(scores) < LIMIT, scores


@pytest.mark.parametrize("name", ENDS)
def test_the_joint_test_sees_a_missing_jacobian(name):
    assert worst(joint_test(TARGETS[name], 500, jacobian=False)) > LIMIT


@pytest.mark.parametrize("absence", [0.0, 0.5])
def test_means_agree_with_quadrature(absence):
    scores = quadrature_test(absence, sweeps=3000, n_nodes=20)
    assert worst(scores) < LIMIT, scores


def test_fast_moves_agree_with_plain_gibbs():
    scores = gibbs_test("parallelepiped", 1500)
    assert worst(scores) < LIMIT, scores

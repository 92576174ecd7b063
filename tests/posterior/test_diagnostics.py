import numpy as np
import pytest
from scipy.signal import lfilter

from xunmix.core.numerics.mcmc_diagnostics import diagnose
from xunmix.core.posterior.draws import mode_shift


def autoregressive(memory):
    return lfilter([1], [1, -memory], np.random.default_rng(0).standard_normal((4, 1000)))


CHAINS = {
    "independent": autoregressive(0),
    "slow": autoregressive(0.9),
    "antithetic": autoregressive(-0.3),
    "heavy tails": np.sinh(2 * autoregressive(0.5)),
    "one chain apart": autoregressive(0.5) + np.array([[0], [0], [0], [1]]),
    "one chain wider": autoregressive(0.5) * np.array([[1], [1], [1], [3]]),
}


@pytest.mark.parametrize("name", CHAINS)
def test_diagnostics_agree_with_arviz(name):
    arviz, draws = pytest.importorskip("arviz"), CHAINS[name]
    rhat, bulk, tail = diagnose(draws)
    assert rhat == pytest.approx(arviz.rhat(draws), abs=1e-4)
    assert bulk == pytest.approx(arviz.ess(draws, method="bulk"), rel=0.03)
    assert tail == pytest.approx(arviz.ess(draws, method="tail", prob=(0.05, 0.95)), rel=0.03)


def test_a_constant_counts_as_converged():
    assert tuple(diagnose(np.ones((4, 100)))) == (1, 400, 400)


def test_mode_shift_finds_the_mode_of_mixed_gammas():
    """A gamma's mode lies one scale below its mean, and a linear map carries the mode along."""
    rng = np.random.default_rng(0)
    skewed = rng.standard_gamma([10, 20], (4, 50000, 2)) @ np.array([[1, 0.5], [-0.3, 2]])
    into = rng.standard_normal((2, 5))
    values = skewed @ into + rng.standard_normal((4, 50000, 5))
    expected = -np.array([0.7, 2.5]) @ into
    assert np.linalg.norm(mode_shift(skewed, values) - expected) < 0.1 * np.linalg.norm(expected)


def test_mode_shift_leaves_a_normal_within_the_error_of_its_mean():
    draws = np.random.default_rng(0).standard_normal((4, 300, 6))
    assert np.abs(mode_shift(draws, draws)).max() < 1 / np.sqrt(1200)

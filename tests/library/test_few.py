"""The solver for many spectra, against SciPy's."""

import numpy as np
import pytest
from scipy.optimize import nnls

from xunmix.core.numerics.active_set import entry_gains, exit_losses, solve_few, solve_sparse


def problem(n_spectra, n_bands):
    rng = np.random.default_rng(n_spectra)
    spectra = rng.random((n_spectra, n_bands))
    pixels = rng.dirichlet(np.full(n_spectra, 0.2), 20) @ spectra
    return spectra, pixels + 0.1 * rng.standard_normal(pixels.shape)


def misfit(spectra, pixel):
    return np.square(pixel - np.linalg.lstsq(spectra.T, pixel)[0] @ spectra).sum()


@pytest.mark.parametrize("shape", [(1, 5), (12, 40), (90, 15)])
def test_the_misfit_is_the_least_even_with_dependent_spectra(shape):
    spectra, pixels = problem(*shape)
    spectra = np.concatenate([spectra, 2 * spectra[:1], 0 * spectra[:1]])
    amounts = solve_few(pixels @ spectra.T, spectra @ spectra.T)
    least = [nnls(spectra.T, pixel)[1] for pixel in pixels]
    assert amounts.min() >= 0
    np.testing.assert_allclose(np.linalg.norm(pixels - amounts @ spectra, axis=1), least, atol=1e-7)


def test_losses_and_gains_are_those_of_fitting_again():
    spectra, pixels = problem(12, 40)
    pulls, gram = pixels[:1] @ spectra.T, spectra @ spectra.T
    amounts = solve_few(pulls, gram)
    used = np.flatnonzero(amounts)
    whole = misfit(spectra[used], pixels[0])
    losses = [misfit(spectra[used[used != j]], pixels[0]) - whole for j in used]
    np.testing.assert_allclose(exit_losses(amounts, gram)[0, used], losses, rtol=1e-6)
    fewer = np.zeros_like(amounts)
    fewer[0, used[1:]] = np.linalg.lstsq(spectra[used[1:]].T, pixels[0])[0]
    assert entry_gains(fewer, pulls, gram, len(used))[0, used[0]] == pytest.approx(losses[0])


@pytest.mark.parametrize(
    ("price", "expected"), [(0.0, [3, 2, 1]), (2.0, [3, 2, 0]), (99.0, [3, 0, 0])]
)
def test_a_spectrum_must_earn_its_price_but_one_stays(price, expected):
    np.testing.assert_allclose(solve_sparse(np.array([[3.0, 2, 1]]), np.eye(3), price), [expected])

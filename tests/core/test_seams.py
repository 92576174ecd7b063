"""Each seam takes a toy that is defined here, with no change to the package."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr
from scipy.signal import detrend

import xunmix
from xunmix import Model, UnmixError
from xunmix.calls.abundances import abundances
from xunmix.calls.nmf import nmf
from xunmix.calls.options import AbundanceOptions, NmfOptions, SampleOptions
from xunmix.calls.sample import sample
from xunmix.core.fit import methods
from xunmix.core.mixing.constraints import CONSTRAINTS, Constraint
from xunmix.core.mixing.laws import LAWS
from xunmix.core.mixing.space import Mixing
from xunmix.cube.source import Source

N_PIXELS, N_BANDS, NOISE = 1200, 40, 1e-3
POSITION = np.linspace(-1, 1, N_BANDS)
SPECTRA = 0.15 + 0.7 * np.exp(-np.square((POSITION - np.array([[-0.6], [0.0], [0.5]])) / 0.25))
TRUTH = np.random.default_rng(0).dirichlet(np.ones(3), N_PIXELS)
WEIGHTS = np.random.default_rng(1).normal(0, 0.03, (N_PIXELS, 2))


@dataclass(frozen=True)
class LogLaw:
    name: ClassVar[str] = "log"
    floor: float = 0.0

    def to_linear(self, values):
        return np.log(values - self.floor)

    def from_linear(self, linear):
        return np.exp(linear) + self.floor

    def slope(self, values):
        return 1 / (values - self.floor)


def straight_baseline(positions):
    return np.vander(np.interp(positions, positions[[0, -1]], [-1, 1]), 2, increasing=True).T


BASELINES = WEIGHTS[:, :1] + WEIGHTS[:, 1:] * POSITION
GEOMETRIC = np.prod((SPECTRA + 0.05) ** TRUTH[:, :, None], axis=1)
CASES = {
    "law": (Mixing(LogLaw(-0.05)), GEOMETRIC - 0.05),
    "nuisance": (Mixing(nuisance=straight_baseline), TRUTH @ SPECTRA + BASELINES),
    "both": (Mixing(LogLaw(-0.05), straight_baseline), GEOMETRIC * np.exp(BASELINES) - 0.05),
}
EACH_CASE = pytest.mark.parametrize(("mixing", "clean"), CASES.values(), ids=CASES)


@pytest.fixture(autouse=True)
def _register_the_law(monkeypatch):
    monkeypatch.setitem(LAWS, LogLaw.name, LogLaw)


def noisy(clean):
    values = clean + NOISE * np.random.default_rng(2).standard_normal(clean.shape)
    return xr.DataArray(values, dims=("pixel", "band"))


def known(cube, mixing, **options):
    return abundances(Source.of(cube), SPECTRA, AbundanceOptions(mixing=mixing, **options))


def in_true_order(result):
    return result.isel(endmember=np.argsort(result.endmembers.argmax("band").values))


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def spectral_error(spectra, mixing):
    """Where a baseline is free, a blind fit can give the spectra only up to one."""
    errors = (mixing.law.to_linear(spectra) - mixing.law.to_linear(SPECTRA)).reshape(-1, N_BANDS)
    return rms(detrend(errors) if mixing.nuisance else errors)


def check_fit(result, cube, clean, tolerance):
    assert rms(in_true_order(result).abundances.values.T - TRUTH) < tolerance
    modelled = result.unmix.reconstruct().transpose("pixel", "band").values
    assert rms(modelled - clean) < 0.7 * NOISE
    left = np.sqrt(np.mean((cube.values - modelled) ** 2, axis=1))
    assert result.rmse.values == pytest.approx(left, rel=1e-3)


@EACH_CASE
@pytest.mark.parametrize("constraint", ["full", "scaled"])
def test_known_spectra(mixing, clean, constraint):
    cube = noisy(clean)
    result = known(cube, mixing, constraint=constraint)
    check_fit(result, cube, clean, 0.002)
    assert np.array_equal(result.endmembers, SPECTRA)
    plain = cube.unmix.abundances(SPECTRA, mixing="linear", baseline=None)
    assert rms(plain.rmse) > 10 * NOISE  # plain mixing does not fit
    if mixing.nuisance:
        assert rms(result.nuisance.values.T - WEIGHTS) < 0.005


@EACH_CASE
@pytest.mark.parametrize("noise", [None, NOISE, np.full((N_PIXELS, N_BANDS), NOISE)])
def test_noise_is_carried_into_the_intervals(mixing, clean, noise):
    result = known(noisy(clean), mixing, uncertainty=True, noise=noise)
    assert float(result.noise_sd.median()) == pytest.approx(NOISE, rel=0.25)
    inside = (result.abundances_lower <= TRUTH.T) & (result.abundances_upper >= TRUTH.T)
    assert 0.8 < inside.mean() < 0.98


@EACH_CASE
@pytest.mark.parametrize("model", [Model(), Model.classic()], ids=["default", "classic"])
def test_a_blind_fit_and_its_result_applied_again(mixing, clean, model):
    cube = noisy(clean)
    result = nmf(Source.of(cube), NmfOptions(3, model, mixing=mixing))
    check_fit(result, cube, clean, 0.01)
    assert spectral_error(in_true_order(result).endmembers.values, mixing) < 0.02
    again = cube.chunk(pixel=500).unmix.abundances(result).compute()
    xr.testing.assert_allclose(again[["abundances", "rmse"]], result[["abundances", "rmse"]])


@pytest.mark.filterwarnings("ignore:The chains did not converge")
def test_a_posterior_is_in_the_units_of_the_cube():
    mixing, clean = CASES["both"]
    cube, options = noisy(clean), NmfOptions(3, Model(), fixed=SPECTRA[:1], mixing=mixing)
    result = sample(Source.of(cube), options, SampleOptions(1, 10, 0.9, "fast", True))
    check_fit(result, cube, clean, 0.01)
    result = in_true_order(result)
    assert np.array_equal(result.endmembers[0], SPECTRA[0])
    assert spectral_error(result.endmembers_draws.values, mixing) < 0.02
    assert rms(result.abundances_draws - TRUTH.T) < 0.015
    totals = result.unmix.totals()
    assert (np.abs(totals.share - TRUTH.mean(axis=0)) < 4 * totals.share_sd).all()
    assert totals.share_sd.max() < 0.01


def test_values_that_a_law_cannot_hold():
    mixing, clean = CASES["law"]
    cube = noisy(clean)
    cube[3, 7], cube[5, 0] = -0.2, -9999
    for result in (
        known(cube, mixing),
        nmf(Source.of(cube), NmfOptions(3, Model(), mixing=mixing)),
    ):
        assert np.flatnonzero(result.n_bands_used < cube.shape[1]).tolist() == [3, 5]
        assert result.rmse[[3, 5]].max() < 2 * result.rmse.median()
    with pytest.raises(UnmixError, match="log mixing cannot hold"):
        known(cube, Mixing(LogLaw(0.2)))


def test_calls_that_know_only_linear_mixing_refuse_another():
    mixing, clean = CASES["law"]
    image = xr.DataArray(clean.reshape(30, 40, -1), dims=("y", "x", "band"))
    with pytest.raises(UnmixError, match="only with linear mixing"):
        known(image, mixing, spatial="auto")
    with pytest.raises(UnmixError, match="only with linear mixing"):
        abundances(Source.of(image), SPECTRA, AbundanceOptions(mixing=mixing), sparse=True)


@pytest.mark.parametrize("uncertainty", [False, True])
def test_a_constraint(monkeypatch, uncertainty):
    affine = Constraint("affine", nonnegative=False, normalised=True, brightness_sd=0.0)
    monkeypatch.setitem(CONSTRAINTS, affine.name, affine)
    truth = 1.5 * TRUTH - 0.5 / 3
    cube = noisy(truth @ SPECTRA)
    result = cube.unmix.abundances(SPECTRA, constraint="affine", uncertainty=uncertainty)
    assert result.abundances.sum("endmember").values == pytest.approx(1, abs=1e-5)
    assert rms(result.abundances.values.T - truth) < 0.001
    assert result.unmix.totals().share.values == pytest.approx(truth.mean(axis=0), abs=1e-3)


def test_a_way_to_fit(monkeypatch):
    class FirstPixels(methods.ClassicMethod):
        n_pixels = 300

        def label(self, model):
            return "a few pixels"

        def fit(self, given):
            return replace(super().fit(given), attrs={"toy": 1})

    monkeypatch.setattr(methods, "FIT_METHODS", [FirstPixels(), *methods.FIT_METHODS])
    scene = xunmix.datasets.mixtures(3, snr=50)
    result = scene.cube.unmix.nmf(3, model=Model.classic())
    assert (result.attrs["toy"], result.attrs["n_fit_pixels"]) == (1, 300)
    assert result.unmix.summary().facts["model"] == "a few pixels"

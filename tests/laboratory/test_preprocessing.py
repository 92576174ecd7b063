"""Derivatives, continuum removal and scatter correction, against SciPy and closed forms."""

import numpy as np
import pytest
import xarray as xr
from scipy import signal, stats

import xunmix
from tests.support.laboratory import rmse
from xunmix import UnmixError

NM = np.arange(500.0, 620, 2)
VALUES = np.random.default_rng(0).uniform(0.2, 0.8, (7, len(NM)))


def spectra(values, nm=NM, dim="pixel"):
    return xr.DataArray(values, {"wavelength": ("band", nm)}, (dim, "band"))


@pytest.mark.parametrize("order", [0, 1, 2])
def test_derivatives_are_scipys(order):
    found = spectra(VALUES).chunk(pixel=3, band=20).unmix.derivative(order, window=9, degree=3)
    assert found.chunks
    assert found.values == pytest.approx(signal.savgol_filter(VALUES, 9, 3, order, 2.0), abs=1e-9)


def test_uneven_unsorted_and_bad_bands():
    nm = np.random.default_rng(1).uniform(500, 600, 40)
    values = np.square(nm - 550)[None]
    values[0, 7] = 1e6
    cube = spectra(values, nm).assign_coords(good_band=("band", np.arange(40) != 7))
    expected = np.where(np.arange(40) == 7, np.nan, 2 * (nm - 550))
    assert cube.unmix.derivative().values[0] == pytest.approx(expected, nan_ok=True)


def test_the_continuum_is_the_upper_hull():
    dip = 1 - 0.3 * np.clip(1 - np.abs(NM - 560) / 10, 0, 1)
    roof = np.minimum(0.2 + (NM - 500) / 100, 0.5 - (NM - 530) / 1000)
    values = np.array([dip * roof, np.full(len(NM), np.nan)])
    values[0, 3] = dip[3] = np.nan
    found = spectra(values[:, ::-1], NM[::-1]).unmix.remove_continuum().values[:, ::-1]
    assert found[0] == pytest.approx(dip, nan_ok=True)
    assert np.isnan(found[1]).all()


def test_scatter_correction():
    snv = spectra(VALUES).unmix.correct_scatter()
    assert snv.values == pytest.approx(stats.zscore(VALUES, axis=1, ddof=1))
    scattered = spectra(VALUES[0] * [[0.5], [2]] + [[0.1], [-0.3]])
    assert scattered.unmix.correct_scatter(VALUES[0]).values == pytest.approx(VALUES[[0, 0]])


def test_a_library_on_other_bands_is_treated_alike():
    fine = np.arange(490.0, 630, 0.5)
    shapes = [np.exp(-np.square((nm - np.array([[530], [560], [590]])) / 15)) for nm in (fine, NM)]
    truth = np.random.default_rng(0).dirichlet(np.ones(3), 7)
    cube = spectra(truth @ shapes[1] + VALUES[:, :1]).unmix.exclude([(540, 550)])
    library = spectra(shapes[0], fine, "endmember").unmix.derivative(like=cube)
    assert rmse(cube.unmix.derivative().unmix.abundances(library).abundances, truth) < 0.005


def test_refusals():
    cube = xunmix.datasets.mixtures(3, n_pixels=5).cube
    for wrong in ({"window": 10}, {"window": 9999}, {"order": 3}):
        with pytest.raises(UnmixError, match=r"window|degree"):
            cube.unmix.derivative(**wrong)
    with pytest.raises(UnmixError, match="one spectrum"):
        cube.unmix.correct_scatter(cube.values[:2])

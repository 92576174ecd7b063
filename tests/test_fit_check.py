import dask
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from scipy.ndimage import gaussian_filter1d

import xunmix
from xunmix.calls.maps import maps_of
from xunmix.core.fit_check.misfits import MisfitLaw, Part
from xunmix.core.fit_check.pvalues import Tail
from xunmix.core.mixing.constraints import FULL
from xunmix.core.mixing.parameters import FittedModel
from xunmix.cube.source import Source

BANDS = np.linspace(0, 1, 60)
*KNOWN, FOREIGN = (
    0.1 + 0.5 * np.exp(-(((BANDS - at) / 0.15) ** 2)) for at in (0.1, 0.4, 0.9, 0.65)
)
SPECTRA = np.array(KNOWN) * [[1], [0.4], [1.3]]
NOISE, N_PIXELS = 0.004, 6000


def scene(effects=(), planted=0, seed=0):
    """Mixes, of which the first ``planted`` are one third a material that the library lacks."""
    rng = np.random.default_rng(seed)
    fractions = rng.dirichlet(np.full(3, 0.5), N_PIXELS)
    values = fractions @ SPECTRA
    if "variation" in effects:
        modes = 0.06 * gaussian_filter1d(rng.standard_normal((3, 3, 60)), 4) * SPECTRA[:, None]
        values += np.einsum("nk,nkj,kjm->nm", fractions, rng.normal(size=(N_PIXELS, 3, 3)), modes)
    values[:planted] += (FOREIGN - values[:planted]) / 3
    if "shade" in effects:
        values *= rng.lognormal(0, 0.2, (N_PIXELS, 1))
    sd = NOISE * np.exp(np.sin(6 * BANDS) * ("coloured" in effects))
    return xr.DataArray(values + sd * rng.standard_normal(values.shape), dims=("pixel", "band"))


@pytest.mark.parametrize("law", [MisfitLaw(), MisfitLaw(0.5, 2.0, 3.0, 0.7, 12.0)])
def test_the_table_is_the_f_distribution(law):
    rng = np.random.default_rng(0)
    dimensions, signal = rng.integers(1, 9, 200), rng.uniform(0, 2, 200)
    ratio = rng.uniform(0.1, 8, 200)
    scale = np.minimum(law.least + law.growth * signal, law.most)
    found = Tail(law, np.arange(9)).log_chance(Part(ratio * scale * dimensions, dimensions), signal)
    expected = stats.f.logsf(ratio, law.share * dimensions, min(law.dof, 1e7))
    np.testing.assert_allclose(found, expected, rtol=5e-3, atol=2e-3)


@pytest.mark.parametrize("noise", [None, NOISE, "by value"])
def test_pvalues_of_true_mixes_are_uniform(noise):
    cube = scene()
    noise = xr.full_like(cube, NOISE) if noise == "by value" else noise
    result = cube.unmix.abundances(SPECTRA, uncertainty=True, noise=noise)
    assert stats.kstest(result.fit_pvalue, "uniform").statistic < 0.04
    assert result.unexplained.mean() == pytest.approx(result.false_alarm_rate, abs=0.005)
    np.testing.assert_array_equal(result.unexplained, result.fit_pvalue < 0.01)


@pytest.mark.parametrize(
    ("effects", "constraint"),
    [
        ((), "full"),
        ((), "none"),
        (("shade",), "full"),
        (("coloured",), "nonnegative"),
        (("variation",), "full"),
        (("shade", "variation", "coloured"), "full"),
        (("shade", "variation", "coloured"), "scaled"),
    ],
)
def test_a_missing_material_is_marked_and_little_else(effects, constraint):
    result = scene(effects, 300).unmix.abundances(SPECTRA, constraint=constraint, uncertainty=True)
    assert result.unexplained[:300].mean() > 0.98
    assert 0.003 < result.unexplained[300:].mean() < 0.02


def test_a_pixel_in_the_span_is_judged_by_the_constraint():
    cube = scene()
    cube[0] += [1.3, -0.3, 0] @ SPECTRA - cube[0].values @ np.linalg.pinv(SPECTRA) @ SPECTRA
    cube[1] += 0.5 * cube[1].values @ np.linalg.pinv(SPECTRA) @ SPECTRA
    for constraint, expected in (("full", [1, 1]), ("scaled", [1, 0]), ("none", [0, 0])):
        result = cube.unmix.abundances(SPECTRA, constraint=constraint, uncertainty=True)
        assert result.unexplained.values[:2].tolist() == expected


def test_a_result_judges_another_cube_by_its_own_scene():
    result = scene(("variation",)).unmix.abundances(SPECTRA, uncertainty=True)
    other = scene(("variation",), planted=N_PIXELS - 1000)
    with pytest.warns(xunmix.UnmixWarning, match=r"^The fit is poor.* only \d+% of the pixels"):
        marked = (1000 * other).unmix.abundances(result, scale=1000).unexplained
    assert marked[:-1000].mean() > 0.98
    assert marked[-1000:].mean() < 0.025


def test_invalid_pixels_and_bands_are_left_out():
    cube = scene(planted=50)
    cube[60], cube[:, 7] = np.nan, np.nan
    result = cube.unmix.abundances(SPECTRA, uncertainty=True)
    for name in ("fit_pvalue", "unexplained"):
        assert np.flatnonzero(result[name].isnull()).tolist() == [60]
    assert result.unexplained[:50].all()
    assert result.unexplained[61:].mean() < 0.02


def test_a_given_sample_spares_the_scan():
    def refuse(*args, **kwargs):
        raise AssertionError("the cube was read")

    cube = scene(planted=50)
    sample = Source.of(cube).glance(3)
    source, fitted = Source.of(cube.chunk(pixel=2000)), FittedModel.plain(SPECTRA, FULL, NOISE)
    with dask.config.set(scheduler=refuse):
        given = maps_of(source, fitted, sample, 0.9, pixels=cube.values[::-1])
    for maps in (given, maps_of(source, fitted, sample, 0.9)):
        assert maps["unexplained"][:50].all()
        assert maps["unexplained"][50:].mean() < 0.02


def test_the_road_of_dlr_hysu_is_marked_and_its_meadow_is_not(real_data):
    cube = xunmix.open_cube(real_data / "files" / "dlr_hysu" / "Full.tif").load()
    spectra = np.load(real_data / "scenes" / "dlr_hysu.npz")["endmembers_image"]
    marked = cube.unmix.abundances(spectra, uncertainty=True).unexplained.values
    rows = np.arange(5, 45)
    assert marked[rows, np.round(49 + 1.45 * rows).astype(int)].mean() > 0.8
    assert marked[46:70, 67:95].mean() < 0.01

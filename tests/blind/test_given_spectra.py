"""``fixed=`` and ``init=``."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from xunmix import Model, UnmixError, UnmixWarning, metrics


@pytest.mark.parametrize("n_fixed", [1, 2, 3])
@pytest.mark.parametrize("under_shade", [False, True])
def test_fixed_spectra_come_first_and_exact(scene, shaded, n_fixed, under_shade):
    fixed = scene.endmembers[::-1][:n_fixed]
    result = (shaded[0] if under_shade else scene.cube).unmix.nmf(3, fixed=fixed)
    assert_array_equal(result.endmembers[:n_fixed], fixed)
    assert_array_equal(result.endmember[:n_fixed], fixed.endmember)
    assert metrics.spectral_angles(result, scene.endmembers).max() < 0.3


def test_fixed_spectra_do_not_vary_in_a_posterior(scene):
    with pytest.warns(UnmixWarning, match="did not converge"):
        result = scene.cube.unmix(3, fixed=scene.endmembers[0], draws=20, chains=2)
    assert_array_equal(result.endmembers[0], scene.endmembers[0])
    assert not result.endmembers_sd[0].any()
    assert result.endmembers_sd[1:].all()


@pytest.mark.parametrize("model", [Model(), Model.classic()], ids=["general", "classic"])
def test_a_library_in_other_units_is_brought_to_the_cubes(scene, model):
    result = scene.cube.unmix.nmf(3, model=model, fixed=scene.endmembers[:2] * 1e4)
    assert_allclose(result.endmembers[:2], scene.endmembers[:2], rtol=1e-12)
    assert "multiplied by 0.0001" in result.attrs["notes"]


def test_a_fixed_black_spectrum_is_shade_and_is_not_counted_as_a_material(scene, shaded):
    result = shaded[0].unmix.nmf(fixed=np.zeros(30), model=Model(brightness=0))
    assert result.sizes["endmember"] == 4
    assert metrics.spectral_angles(result, scene.endmembers).max() < 0.5
    assert np.corrcoef(result.abundances[0], shaded[1])[0, 1] < -0.95


def test_a_dark_fixed_spectrum_is_taken_as_it_is(scene):
    spectra = scene.endmembers * xr.DataArray([1 / 20, 1, 1], dims="endmember")
    noise = np.random.default_rng(0).normal(0, 0.002, scene.cube.shape)
    cube = xr.dot(scene.abundances, spectra, dim="endmember") + noise
    result = cube.unmix.nmf(3, fixed=spectra[0])
    assert "taken for a dark material" in result.attrs["notes"]
    assert_allclose(metrics.matched(result, spectra).endmembers, spectra, atol=0.02)


def test_reflectance_is_no_dark_material_in_radiance(scene):
    with pytest.raises(UnmixError, match="First multiply the spectra"):
        (scene.cube * 30).unmix.nmf(3, fixed=scene.endmembers[0])


def test_learned_names_avoid_the_fixed_ones(scene, fit):
    result = scene.cube.unmix.nmf(3, fixed=fit.isel(endmember=[1]))
    assert result.endmember.values.tolist() == ["em2", "em1", "em3"]


def test_the_fixed_spectras_coordinates_are_kept_and_can_be_saved(scene, tmp_path):
    fixed = scene.endmembers[:1].assign_coords(kind=("endmember", ["soil"]), lot=("endmember", [7]))
    scene.cube.unmix.nmf(3, fixed=fixed).to_netcdf(tmp_path / "result.nc")
    saved = xr.load_dataset(tmp_path / "result.nc")
    assert saved.kind.values.tolist() == ["soil", "", ""]
    assert_array_equal(saved.lot, [7, np.nan, np.nan])


def test_a_start_gives_k_the_order_and_the_names(scene):
    truth = scene.endmembers[[1, 2, 0]]
    result = scene.cube.unmix.nmf(init=0.7 * truth + 0.3 * truth.mean("endmember"))
    assert_array_equal(result.endmember, truth.endmember)
    assert_allclose(result.endmembers, truth, atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda e: {"k": 2, "fixed": e}, "Raise k"),
        (lambda e: {"k": 4, "init": e}, "3 distinct spectra, but k=4"),
        (lambda e: {"init": e[0]}, "init= needs a spectrum for each"),
        (lambda e: {"k": 4, "fixed": [e[0], e[1], e.values[:2].mean(0)]}, "mix of the others"),
        (lambda e: {"k": 3, "fixed": e[0] * 37}, "First multiply the spectra"),
        (lambda e: {"k": 3, "fixed": e.values[:, :9]}, "9 bands and the cube has 30"),
        (lambda e: {"fixed": e[0, :9], "init": e[:, 20:]}, "leave no band"),
        (lambda e: {"k": e}, r"abundances\(spectra\)"),
    ],
)
def test_spectra_that_cannot_serve(scene, arguments, message):
    with pytest.raises(UnmixError, match=message):
        scene.cube.unmix.nmf(**arguments(scene.endmembers))

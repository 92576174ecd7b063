"""``summary``, ``draws``, ``reconstruct`` and ``to_netcdf``, on results as users have them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from xunmix import UnmixError, metrics


def test_a_summary_counts_bands_and_lists_endmembers(result):
    summary = result.unmix.summary()
    assert summary.facts["bands"] == "23 of 24 used"
    assert_array_equal(summary.table.index, result.endmember)
    assert_allclose(summary.table.mean_value, np.nanmean(result.endmembers, axis=1))


def test_a_summary_says_that_chains_did_not_converge(posterior):
    summary = posterior.unmix.summary()
    assert summary.facts["draws"] == "2 chains of 20"
    assert summary.facts["pixels"].startswith("600, 1 invalid")
    for text in (repr(summary), summary._repr_html_()):
        assert "NOT converged" in text
        assert "Warning: The chains did not converge" in text


def test_the_modelled_cube_is_lazy_and_nearer_the_truth_than_the_data(field, result):
    modelled = result.unmix.reconstruct()
    truth = xr.dot(field.abundances, field.endmembers, dim="endmember")
    assert modelled.chunks is not None
    assert modelled.rio.crs == field.cube.rio.crs
    assert_array_equal(modelled.isnull(), field.cube.isnull() | (field.cube == 0))
    noise = abs(field.cube - truth).where(result.band_used).mean()
    assert abs(modelled - truth).mean() < 0.6 * noise


def test_netcdf_holds_the_whole_result(result, tmp_path):
    result.to_netcdf(tmp_path / "result.nc")
    saved = xr.load_dataset(tmp_path / "result.nc", decode_coords="all")
    xr.testing.assert_equal(saved, result.compute())
    pd.testing.assert_frame_equal(saved.unmix.totals(), result.unmix.totals())


@pytest.mark.parametrize("kind", ["posterior", "reloaded"])
def test_draws_are_in_memory_over_the_used_bands(kinds, posterior, kind):
    draws = kinds[kind].unmix.draws()
    assert not draws.chunks
    assert draws.endmembers.shape == (2, 20, 3, 23)
    means = draws.mean(("chain", "draw"))
    assert_allclose(means.endmembers, posterior.endmembers.dropna("band"), atol=1e-3)
    assert_allclose(means.abundances, posterior.abundances, atol=0.03)


def test_intervals_hold_most_of_the_truth(field, posterior):
    assert 0.8 < metrics.coverage(posterior, "abundances", field.abundances) < 0.97


@pytest.mark.parametrize(
    "part", [{"endmember": 1}, {"band": 2}, {"chain": 0}, {"y": 3, "x": 4}, {"x": slice(5, 9)}]
)
@pytest.mark.parametrize("kind", ["posterior", "plain zarr"])
def test_a_selection_reads_as_that_part_of_the_whole(kinds, kind, part):
    whole = kinds[kind]
    result = whole.isel(part)
    draws = whole.unmix.draws().isel(part)
    assert_array_equal(result.unmix.draws().abundances.squeeze(), draws.abundances)
    assert_array_equal(result.unmix.summary().table.rhat, np.ravel(result.rhat))
    terms = result.abundances * result.endmembers
    expected = terms.sum("endmember", skipna=False) if "endmember" in terms.dims else terms
    assert_allclose(result.unmix.reconstruct().squeeze(), expected, rtol=1e-5)


@pytest.mark.parametrize("names", [{"band": "channel", "x": "east"}, {"endmember": "material"}])
def test_renaming_changes_no_number(field, posterior, names):
    renamed = posterior.rename(names)
    assert repr(renamed.unmix.summary()) == repr(posterior.unmix.summary())
    assert_array_equal(renamed.unmix.totals().share_sd, posterior.unmix.totals().share_sd)
    assert_array_equal(renamed.unmix.reconstruct(), posterior.unmix.reconstruct())
    assert_array_equal(renamed.unmix.draws().endmembers, posterior.unmix.draws().endmembers)
    applied = field.cube.unmix.abundances(renamed)
    assert_allclose(applied.abundances, posterior.abundances, atol=1e-3)


@pytest.mark.parametrize("call", ["summary", "totals", "draws", "reconstruct"])
def test_what_is_no_result(field, kinds, call):
    with pytest.raises(UnmixError, match="needs a result"):
        getattr(field.cube.unmix, call)()
    with pytest.raises(UnmixError, match="Mask only the maps"):
        getattr(kinds["nmf"].where(field.cube.x > 5e5).unmix, call)()


def test_a_point_fit_has_no_draws(kinds):
    with pytest.raises(UnmixError, match="no draws"):
        kinds["nmf"].unmix.draws()

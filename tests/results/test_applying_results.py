"""``abundances(result)``: a fit's model on another scene."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from xunmix import UnmixError, metrics


@pytest.mark.parametrize(
    "kind", ["nmf", "reordered", "reloaded", "plain zarr", "known", "scaled", "class", "sparse"]
)
def test_a_result_gives_its_own_maps_again(field, kinds, kind):
    result = kinds[kind]
    again = field.cube[5:9].unmix.abundances(result)
    for name in {"abundances", "abundances_sd", "presence", "brightness", "rmse"} & {*result}:
        assert_allclose(again[name], result[name].isel(y=slice(5, 9)), atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [lambda cube: cube, lambda cube: cube * 1e4, lambda cube: cube[:, 20:2:-1]],
    ids=["alike", "other units", "other bands"],
)
def test_another_scene(field, kinds, change):
    rng = np.random.default_rng(1)
    fractions = xr.DataArray(rng.dirichlet(np.ones(3), 300), dims=("spot", "endmember"))
    cube = xr.dot(fractions, field.endmembers, dim="endmember") + rng.normal(0, 0.005, (300, 24))
    result = change(cube).unmix.abundances(kinds["reloaded"])
    assert abs(result.abundances - fractions).mean() < 0.02
    assert metrics.coverage(result, "abundances", fractions) > 0.8


def test_a_constraint_sets_the_model_aside(field, posterior):
    result = field.cube.unmix.abundances(posterior, constraint="none")
    expected = field.cube.unmix.abundances(posterior.endmembers, constraint="none")
    xr.testing.assert_identical(result, expected)


@pytest.mark.parametrize("kept", [0, [0, 1]])
def test_a_result_that_lost_endmembers_says_so(field, posterior, kept):
    with pytest.raises(UnmixError, match="lost some of its 3 endmembers"):
        field.cube.unmix.abundances(posterior.isel(endmember=kept))

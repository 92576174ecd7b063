"""``count``, ``extract``, and what a result says when the data do not settle it."""

import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from xunmix import UnmixWarning, metrics
from xunmix.datasets import mixtures


@pytest.mark.parametrize("k", [2, 4, 7])
def test_count(k):
    assert mixtures(k, n_pixels=1000, n_bands=60, snr=40).cube.unmix.count().n_endmembers == k


def test_k_may_be_left_out_or_be_what_count_gave(scene, fit):
    result = scene.cube.unmix.nmf()
    xr.testing.assert_equal(result, fit)
    assert "count() chose 3" in result.attrs["notes"]
    xr.testing.assert_identical(scene.cube.unmix.nmf(scene.cube.unmix.count().n_endmembers), fit)


@pytest.mark.parametrize("method", ["vca", "nfindr", "spa"])
def test_extract_finds_planted_pure_pixels(method):
    table, truth, _ = mixtures(3, n_pixels=600, n_bands=30, snr=50, max_abundance=0.8)
    values = table.values.reshape(20, 30, 30)
    values[[2, 11, 19], [5, 0, 17]] = truth
    cube = xr.DataArray(values, {"x": range(100, 130)}, ("y", "x", "band"))
    found = metrics.matched(cube.unmix.extract(3, method), truth)
    assert_array_equal([found.pixel_y, found.pixel_x], [[2, 11, 19], [105, 100, 117]])
    assert_array_equal(found.endmembers, truth.astype("float32"))


def test_too_large_a_k_is_stated(scene):
    with pytest.warns(UnmixWarning, match="fewer than 4 materials") as caught:
        result = scene.cube.unmix.nmf(4)
    assert not result.settled.all()
    assert result.attrs["warnings"] == str(caught[0].message)
    assert caught[0].filename == __file__


def test_a_hexagon_has_a_rival_triangle():
    cube = mixtures(3, n_bands=30, snr=40, max_abundance=2 / 3).cube
    with pytest.warns(UnmixWarning, match="another set of endmembers fits as well"):
        result = cube.unmix.nmf(3)
    assert not result.settled.any()

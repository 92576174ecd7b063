import subprocess
import sys

import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import xunmix
from xunmix.errors import MissingExtraError


def titles(figure):
    return [ax.get_title() for ax in figure.axes]


@pytest.mark.parametrize("kind", ["posterior", "extract", "by class", "stored", "some", "one"])
def test_every_kind_of_result_has_an_overview(kind, posterior, cube, scene, tmp_path):
    if kind == "extract":
        result = cube.unmix.extract(3)
    elif kind == "by class":
        library = scene.endmembers.assign_coords({"class": ("endmember", ["a", "b", "a"])})
        result = cube.unmix.abundances(library, by="class", uncertainty=False)
    elif kind == "stored":
        posterior.unmix.to_zarr(tmp_path / "result.zarr")
        result = xr.open_zarr(tmp_path / "result.zarr")
    else:
        result = posterior.isel(endmember={"some": [2, 0], "one": 1}.get(kind, slice(None)))
    figure = result.unmix.plot()
    images = [image.get_array().filled(np.nan) for ax in figure.axes for image in ax.images]
    assert_array_equal(images, [*result.abundances.values.reshape(-1, 20, 30), result.rmse])
    lines = [line.get_ydata() for line in figure.axes[0].lines]
    assert_array_equal(lines, np.atleast_2d(result.endmembers))
    assert ("simplex" in titles(figure)[1]) == (kind not in ("some", "one"))


def test_of_many_materials_the_commonest_are_mapped():
    scene = xunmix.datasets.mixtures(17, n_pixels=50)
    result = scene.cube.unmix.abundances(scene.endmembers)
    result.abundances[[0, 5]] = 0
    figure = Figure()
    assert result.unmix.plot(figure) is figure
    assert titles(figure)[2:-1] == np.delete(result.endmember.values, [0, 5]).tolist()
    assert "15 commonest of 17" in figure.subfigs[1].get_suptitle()


def test_a_cube_and_a_library_have_overviews_too(cube, scene):
    assert cube.to_dataset(name="light").unmix.plot().axes[0].images[0].get_shape() == (20, 30, 4)
    assert len(scene.endmembers.unmix.plot().axes[0].lines) == 3


def test_drawing_changes_no_setting(known):
    before = dict(matplotlib.rcParams)
    known.unmix.plot()
    assert dict(matplotlib.rcParams) == before


def test_importing_xunmix_leaves_the_extras_alone():
    code = "import sys, xunmix; print({'matplotlib', 'pooch', 'xunmix.plot'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("module", ["matplotlib", "jinja2"])
def test_a_missing_extra_is_named(known, module, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=rf"{module}.*\[plot\]"):
        known.unmix.report(tmp_path / "page.html")

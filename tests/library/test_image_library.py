"""``library``: a cube's own pixels as a library."""

import geopandas
import numpy as np
import pytest
import shapely
import xarray as xr

import xunmix


@pytest.fixture(scope="module")
def cube():
    """Each pixel's first two bands are its row and column. Pixel (1, 1) is invalid."""
    rows, columns = np.indices((8, 10), float)
    values = np.dstack([rows + 1, columns + 1, rows * columns + 1])
    values[1, 1] = np.nan
    coords = {"y": 5e6 - 0.5 - np.arange(8), "x": 5e5 + 0.5 + np.arange(10)}
    coords["wavelength"] = ("band", [500.0, 600.0, 700.0])
    return xr.DataArray(values, coords, ("y", "x", "band")).rio.write_crs(32633)


def places(library, name):
    return {tuple(row) for row in library.values[library["class"] == name, :2] - 1}


@pytest.mark.parametrize("form", [lambda c: c, lambda c: c.transpose("band", "x", "y").chunk(x=3)])
def test_polygons_give_their_whole_valid_pixels_and_points_theirs(cube, form):
    shapes = [shapely.box(5e5, 5e6 - 2, 5e5 + 2.7, 5e6), shapely.Point(5e5 + 7.9, 5e6 - 5.1)]
    zones = geopandas.GeoDataFrame({"Class": ["wood", "lake"]}, geometry=shapes, crs=32633)
    library = form(cube).unmix.library(zones.to_crs(4326))
    assert places(library, "wood") == {(0, 0), (0, 1), (1, 0)}
    assert places(library, "lake") == {(5, 7)}
    assert list(library.wavelength) == [500, 600, 700]


def test_a_map_of_labels_gives_a_sample_of_each_but_zero(cube):
    labels = np.zeros((8, 10), int)
    labels[4:, :5], labels[0, 8:] = 3, 7
    library = cube.unmix.library(labels, size=6)
    assert places(library, "7") == {(0, 8), (0, 9)}
    assert len(places(library, "3")) == 6 == len(library) - 2
    assert all(row >= 4 and column < 5 for row, column in places(library, "3"))
    assert list(cube.unmix.abundances(library, by="class").endmember.values) == ["3", "7"]


def test_a_class_with_no_valid_pixel_is_named(cube):
    labels = np.ones((8, 10), int)
    labels[1, 1] = 2
    with pytest.raises(xunmix.UnmixError, match=r"\['2'\] have no valid pixel"):
        cube.unmix.library(labels)

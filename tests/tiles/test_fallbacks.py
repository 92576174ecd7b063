"""When a private part of xarray, dask or distributed changes, results stay and no data are lost."""

import logging

import dask
import numpy as np
import pytest
import rioxarray
import xarray as xr
from counted_cubes import Counted, scene

import xunmix
from xunmix.errors import OutputExistsError
from xunmix.tiles import dask_internals

CUBE, SPECTRA = scene()
SMALL_TILES = {"array.chunk-size": CUBE.nbytes // 8}


class Changed:
    """Stands in for a library's object after a release took one of its attributes away."""

    def __init__(self, original, gone):
        self.original, self.gone = original, gone

    def __getattr__(self, name):
        if name == self.gone:
            raise AttributeError(name)
        return getattr(self.original, name)


@pytest.fixture
def without(monkeypatch, caplog):
    """Hide an attribute from one function, where a module calls it, and expect that to be met."""

    def hide(attribute, function, module):
        original = getattr(dask_internals, function)
        monkeypatch.setattr(f"{module}.{function}", lambda it: original(Changed(it, attribute)))

    caplog.set_level(logging.DEBUG, dask_internals.__name__)
    yield hide
    assert any(record.name == dask_internals.__name__ for record in caplog.get_records("call"))


def assert_same_maps(result):
    np.testing.assert_array_equal(result.abundances, CUBE.unmix.abundances(SPECTRA).abundances)


def test_a_cube_that_may_be_in_a_file_is_mapped_in_tiles(without):
    without("_in_memory", "is_loaded", "xunmix.cube.source")
    with dask.config.set(SMALL_TILES):
        result = CUBE.unmix.abundances(SPECTRA)
    assert result.abundances.data.npartitions > 1
    assert_same_maps(result)


def test_a_file_that_cannot_be_reopened_is_read_in_its_own_chunks(without, tmp_path):
    raster = CUBE.transpose("band", ...).assign_coords(y=-np.arange(128.0), x=np.arange(96.0))
    raster.rio.write_crs(32633).rio.to_raster(tmp_path / "cube.tif")
    without("dask", "file_behind", "xunmix.tiles.chunks")
    cube = rioxarray.open_rasterio(tmp_path / "cube.tif", chunks=True)
    assert_same_maps(cube.unmix.abundances(SPECTRA))


def test_planes_of_unknown_origin_are_rechunked(without):
    without("dask", "is_read_on_demand", "xunmix.tiles.chunks")
    source = Counted(CUBE, (-1, -1, 1))
    with dask.config.set(SMALL_TILES):
        result = source.cube.unmix.abundances(SPECTRA)
    source.take()
    assert_same_maps(result)
    assert source.take() == (1, 1)


@pytest.fixture
def stored(tmp_path):
    CUBE.unmix.abundances(SPECTRA).unmix.to_zarr(tmp_path / "out.zarr")
    dask_internals._search_works.cache_clear()
    yield tmp_path / "out.zarr"
    dask_internals._search_works.cache_clear()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gc", None),
        ("_WRAPPING_PACKAGES", ("xarray",)),
        ("_WRAPPING_PACKAGES", ("dask",)),
    ],
    ids=["the search raises", "dask hides the store", "xarray hides the store"],
)
def test_no_store_is_replaced_unless_it_is_known_to_be_unread(stored, monkeypatch, name, value):
    monkeypatch.setattr(dask_internals, name, value)
    result = xunmix.open_result(stored)
    with pytest.raises(OutputExistsError, match="cannot tell whether"):
        result.unmix.to_zarr(stored, overwrite=True)
    result.unmix.to_zarr(stored.with_name("copy.zarr"))
    result.load().unmix.to_zarr(stored, overwrite=True)
    for path in (stored, stored.with_name("copy.zarr")):
        assert_same_maps(xunmix.open_result(path))


def test_values_that_may_be_in_a_file_are_searched_for_the_store(stored, without):
    without("_in_memory", "is_loaded", "xunmix.io.store.still_read")
    result = xr.open_zarr(stored, chunks=None)
    with pytest.raises(OutputExistsError, match="This result still reads from"):
        result.unmix.to_zarr(stored, overwrite=True)
    result.load().unmix.to_zarr(stored, overwrite=True)
    assert_same_maps(xunmix.open_result(stored))

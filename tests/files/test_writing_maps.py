import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import ROTATED, UPRIGHT, counts, create_tiff, placed_cube, result_for

from xunmix.errors import OutputExistsError, StorageError, UnmixError
from xunmix.io import to_geotiff
from xunmix.io.cube import open_cube
from xunmix.io.gdal import open_raster

SELECTIONS = [
    {},
    {"y": slice(1, 4), "x": slice(2, None)},
    {"y": slice(None, None, -2), "x": slice(1, None, 3)},
    {"y": [3]},
]


@pytest.mark.parametrize("transform", [UPRIGHT, ROTATED], ids=["upright", "rotated"])
@pytest.mark.parametrize("opener", [open_cube, rioxarray.open_rasterio])
def test_every_pixel_lands_where_it_was(tmp_path, transform, opener):
    create_tiff(tmp_path / "cube.tif", counts(), transform).close()
    cube = opener(tmp_path / "cube.tif")
    before = [result_for(cube.isel(selection)) for selection in SELECTIONS]
    after = [result_for(cube).isel(selection).transpose("x", ...) for selection in SELECTIONS]
    for result in before + after:
        with rasterio.open(result.unmix.to_geotiff(tmp_path / "a.tif", overwrite=True)) as file:
            assert (file.crs.to_epsg(), file.descriptions) == (32632, ("soil", "grass"))
            assert np.isnan(file.nodata)
            # A value of the first band gives away the pixel that it came from.
            rows, columns = np.divmod(file.read(1) - 1.0, 6)
            written = file.transform @ (np.indices(file.shape)[::-1] + 0.5)
            expected = transform @ (columns.astype(float) + 0.5, rows.astype(float) + 0.5)
            assert_allclose(written, expected, rtol=0, atol=1e-6)


def test_a_cog_with_several_variables_and_an_extra_dimension(tmp_path):
    cube = placed_cube(shape=(4, 600, 20)).expand_dims(year=[2023, 2024])
    path = result_for(cube).unmix.to_geotiff(tmp_path / "a.tif", ["rmse", "abundances"], cog=True)
    with rasterio.open(path) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.overviews(1), file.transform) == ([2], UPRIGHT)
        assert file.descriptions[1:4] == (
            "rmse: year=2024",
            "abundances: soil, year=2023",
            "abundances: soil, year=2024",
        )
        assert_array_equal(file.read(), cube.values[0, [2, 2, 0, 0, 1, 1]])
    assert list(tmp_path.iterdir()) == [path]


def test_lazy_maps_are_streamed_and_each_block_runs_once(tmp_path, monkeypatch):
    monkeypatch.setattr(to_geotiff, "STRIP_BYTES", 4 * 6 * 3)
    cube, runs = placed_cube().chunk(y=2, x=3), []

    def kernel(block):
        runs.append(block.shape)
        return block

    lazy = cube.copy(data=cube.data.map_blocks(kernel, meta=cube.data._meta))
    path = result_for(lazy).unmix.to_geotiff(tmp_path / "a.tif", ["abundances", "rmse"])
    assert len(runs) == 6
    with rasterio.open(path) as file:
        assert_array_equal(file.read(), counts()[:3])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def kernel(block):
        raise OSError("the disk is gone")

    cube, path = placed_cube().chunk(), tmp_path / "a.tif"
    broken = result_for(cube.copy(data=cube.data.map_blocks(kernel, meta=cube.data._meta)))
    path.write_text("old")
    with pytest.raises(OutputExistsError, match="overwrite=True"):
        broken.unmix.to_geotiff(path)
    with pytest.raises(OSError, match="disk is gone"):
        broken.unmix.to_geotiff(path, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_one_laboratory_map_is_written_without_a_place(tmp_path):
    result = result_for(xr.DataArray(counts(), dims=("band", "a", "b")))
    path = result.abundances.sel(endmember="grass").unmix.to_geotiff(tmp_path / "a.tif")
    with open_raster(path) as file:
        assert (file.crs, file.descriptions) == (None, ("grass",))
        assert_array_equal(file.read(1), counts()[1])


def test_what_cannot_be_a_geotiff(tmp_path):
    result = result_for(placed_cube())
    for maps, variables, message in [
        (result.isel(x=[0, 1, 5]), None, "evenly spaced"),
        (result.isel(x=0), None, "rows and columns"),
        (result, "presence", "Choose variables"),
        (result, ["rmse", "band_used"], "not a map"),
    ]:
        with pytest.raises(UnmixError, match=message):
            maps.unmix.to_geotiff(tmp_path / "a.tif", variables)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_plain_netcdf_keeps_the_place(tmp_path, engine):
    pytest.importorskip({"netcdf4": "netCDF4"}.get(engine, engine))
    create_tiff(tmp_path / "cube.tif", counts()).close()
    result_for(open_cube(tmp_path / "cube.tif")).to_netcdf(tmp_path / "a.nc", engine=engine)
    with xr.open_dataset(tmp_path / "a.nc", engine=engine, decode_coords="all") as saved:
        assert (saved.rmse.rio.crs.to_epsg(), saved.rmse.rio.transform()) == (32632, UPRIGHT)


def test_importing_xunmix_is_enough_for_rio():
    script = """
import numpy as np, xarray as xr, xunmix
coords = {"y": [45.0, 15.0], "x": [15.0, 45.0]}
cube = xr.DataArray(np.ones((2, 2, 3)), coords, ("y", "x", "band"), attrs={"crs": "EPSG:32632"})
result = cube.unmix.abundances(np.eye(3) + 2 / 3)
print(result.rio.crs.to_epsg(), *result.rio.bounds())
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["32632", "0.0", "0.0", "60.0", "60.0"]


@pytest.mark.parametrize("epsg", [4326, 4979])
def test_a_crs_with_or_without_heights_is_kept(tmp_path, epsg):
    path = result_for(placed_cube(crs=epsg)).unmix.to_geotiff(tmp_path / "a.tif")
    assert open_cube(path).rio.crs.to_epsg() == epsg


@contextmanager
def room_for(size):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("cog", [False, True])
@pytest.mark.parametrize("share", [0, 0.3, 0.95, 0.9999])
def test_a_full_disk_is_an_error_and_spares_the_old_file(tmp_path, cog, share):
    cube = placed_cube(shape=(4, 600, 40))
    result = result_for(cube.copy(data=np.random.default_rng(0).random(cube.shape)))
    path = result.unmix.to_geotiff(tmp_path / "a.tif", cog=cog)
    old = path.read_bytes()
    with pytest.raises(StorageError, match="free space"), room_for(int(share * len(old))):
        result.unmix.to_geotiff(path, cog=cog, overwrite=True)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], old)
    result.unmix.to_geotiff(path, cog=cog, overwrite=True)


@pytest.mark.parametrize(("method", "name"), [("to_csv", "a.csv"), ("to_sli", "a.sli")])
def test_libraries_fail_as_clearly(tmp_path, monkeypatch, method, name):
    monkeypatch.chdir(tmp_path)
    write = getattr(xr.DataArray(np.eye(2, 9), dims=("endmember", "band")).unmix, method)
    with pytest.raises(StorageError, match="free space"), room_for(150 if "sli" in name else 9):
        write(name)
    with pytest.raises(UnmixError, match="local file"):
        write(f"memory://bucket/{name}")
    assert not list(tmp_path.iterdir())


def test_the_cube_and_other_files_are_never_replaced(tmp_path):
    create_tiff(tmp_path / "cube.tif", counts()).close()
    (tmp_path / "notes.txt").write_text("thesis")
    result = result_for(open_cube(tmp_path / "cube.tif").load())
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(OutputExistsError, match="never replaced"):
            result.unmix.to_geotiff(path, overwrite=True)
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    "opener", [open_cube, rioxarray.open_rasterio, partial(rioxarray.open_rasterio, chunks=True)]
)
def test_a_file_that_is_being_read_is_not_replaced(tmp_path, opener):
    path = result_for(placed_cube()).unmix.to_geotiff(tmp_path / "a.tif")
    link = tmp_path / "link.tif"
    link.symlink_to(path)
    first = opener(path).isel(band=0, drop=True).rename("first")
    with pytest.raises(OutputExistsError, match="still read from"):
        first.unmix.to_geotiff(link, overwrite=True)
    first.load().unmix.to_geotiff(link, overwrite=True)
    with rasterio.open(path) as file:
        assert link.is_symlink() and file.descriptions == ("first",)


def test_an_empty_block_is_written_whatever_its_kind_of_nan(tmp_path):
    blank = xr.DataArray(-np.full((300, 300), np.nan, "f4"), dims=("y", "x"))
    with open_raster(blank.unmix.to_geotiff(tmp_path / "a.tif")) as file:
        assert np.isnan(file.read()).all()

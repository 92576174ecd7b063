"""Only a xunmix result is ever replaced, and only when asked."""

import pytest
import xarray as xr
from tiled_result import assert_same, tiled_result

from xunmix.errors import OutputExistsError, UnmixError
from xunmix.io.store import check_output, open_result


@pytest.fixture
def path(tmp_path):
    tiled_result().unmix.to_zarr(tmp_path / "out [1].zarr")
    return tmp_path / "out [1].zarr"


def test_a_result_goes_only_with_overwrite(path):
    new = tiled_result(fit=2).drop_vars("rmse")
    for options in ({}, {"resume": True}):
        with pytest.raises(OutputExistsError, match="overwrite=True"):
            new.unmix.to_zarr(path, **options)
    with pytest.raises(OutputExistsError, match="overwrite=True"):
        check_output(path)
    check_output(path, overwrite=True)
    assert_same(open_result(path), tiled_result())
    new.unmix.to_zarr(path, overwrite=True, zarr_format=3)
    assert_same(open_result(path), new)
    assert list(path.parent.iterdir()) == [path]


def test_other_things_are_never_replaced(path, tmp_path):
    (tmp_path / "file").write_text("thesis")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("thesis")
    (path / "notes.txt").write_text("thesis")
    xr.Dataset({"a": ("x", [1])}).to_zarr(tmp_path / "cube.zarr", zarr_format=2)
    before = sorted(tmp_path.rglob("*"))
    for taken in ("file", "folder", "cube.zarr", path.name):
        with pytest.raises(OutputExistsError, match=r"not a xunmix result|holds notes\.txt"):
            tiled_result().unmix.to_zarr(tmp_path / taken, overwrite=True, resume=True)
    with pytest.raises(UnmixError, match="no writable folder"):
        check_output(tmp_path / "file/out.zarr")
    assert sorted(tmp_path.rglob("*")) == before


def test_an_empty_folder_is_free_unless_we_stand_in_it(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(OutputExistsError, match="working dir"):
        patch.chdir(tmp_path)
        check_output(".")
    tiled_result().unmix.to_zarr(tmp_path)
    assert_same(open_result(tmp_path), tiled_result())


@pytest.mark.parametrize(
    "read",
    [
        open_result,
        lambda path: open_result(path)[["rmse"]].isel(y=slice(3)) * 2,
        lambda path: xr.open_zarr(path, chunks=None),
        lambda path: xr.open_dataset(path, engine="zarr", chunks={}, inline_array=True),
    ],
)
def test_the_store_being_read_is_never_replaced(path, read):
    link = path.with_name("link.zarr")
    link.symlink_to(path)
    result = read(path)
    with pytest.raises(OutputExistsError, match="still reads from"):
        result.unmix.to_zarr(link, overwrite=True)
    result.load().unmix.to_zarr(link, overwrite=True)
    assert link.is_symlink()
    xr.testing.assert_equal(open_result(path), result)


def test_a_reopened_result_can_be_copied(path):
    open_result(path).unmix.to_zarr(path.with_name("copy.zarr"))
    assert_same(open_result(path.with_name("copy.zarr")), tiled_result())

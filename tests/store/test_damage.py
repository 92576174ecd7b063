"""A store that no longer holds what was written gives an error, never other numbers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from tiled_result import assert_same, tiled_result

from xunmix.cli import main
from xunmix.errors import OutputExistsError, UnmixError
from xunmix.io.store import open_result, verify_store

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata is currently not part")


@pytest.fixture(params=[2, 3])
def path(tmp_path, request):
    tiled_result(chunks=(12, 7)).unmix.to_zarr(tmp_path / "out.zarr", zarr_format=request.param)
    return tmp_path / "out.zarr"


@pytest.fixture(params=["zarr2.zarr", "zarr3.zarr"])
def format_1(tmp_path, request):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path)
    return tmp_path / request.param


def chunk_files(path, name):
    files = sorted(file for file in (path / name).rglob("*") if file.is_file())
    return [file for file in files if file.name[0].isdigit() or file.name == "c"]


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 + 8] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    "spoil", [Path.unlink, flip_a_bit, lambda file: file.write_bytes(file.read_bytes()[:-3])]
)
def test_a_spoilt_chunk_of_any_kind_of_variable_is_an_error(path, spoil):
    for name in ("abundances", "endmembers", "n_invalid", "endmember", "x"):
        file = chunk_files(path, name)[0]
        whole = file.read_bytes()
        spoil(file)
        with pytest.raises(UnmixError, match="is damaged"):
            open_result(path).load()
        assert main(["verify", str(path)]) == 1
        file.write_bytes(whole)
    assert main(["verify", str(path)]) == 0


def test_verify_names_each_fault_and_the_rest_still_reads(path):
    first, second, *_ = chunk_files(path, "rmse")
    shutil.copy(second, first)
    second.unlink()
    keys = [file.relative_to(path).as_posix() for file in (first, second)]
    expected = [f"the chunk {keys[0]} is altered", f"the chunk {keys[1]} is missing"]
    assert verify_store(path).problems == expected
    xr.testing.assert_equal(open_result(path).rmse[12:], tiled_result().rmse[12:])


@pytest.mark.parametrize("lost", ["xunmix_manifest", "rmse"])
def test_a_lost_folder_is_noticed_and_the_store_can_be_written_again(path, lost):
    shutil.rmtree(path / lost)
    with pytest.raises(UnmixError, match="is damaged"):
        open_result(path).load()
    tiled_result().unmix.to_zarr(path, overwrite=True)
    assert not verify_store(path).problems


def test_an_open_result_never_reads_the_store_that_replaced_it(path, format_1):
    for store in (path, format_1):
        old = open_result(store)
        new = old.compute().assign(abundances=old.abundances.compute() / 2).chunk(old.chunksizes)
        version = 3 if (store / "zarr.json").exists() else 2
        new.unmix.to_zarr(store, overwrite=True, zarr_format=version)
        with pytest.raises(UnmixError, match="after this result was opened"):
            old.abundances.compute()
        assert open_result(store).abundances.data.name != old.abundances.data.name


def test_an_array_added_with_xarray_is_shown_and_never_deleted(path):
    truth = open_result(path).rmse.compute().rename("truth") + 1
    truth.to_zarr(path, mode="a")
    opened = open_result(path)
    xr.testing.assert_equal(opened.truth, truth)
    assert_same(opened.drop_vars("truth"), tiled_result())
    assert verify_store(path)[1:] == ([], ["truth"])
    with pytest.raises(OutputExistsError, match="holds truth"):
        tiled_result().unmix.to_zarr(path, overwrite=True)


def test_an_array_added_with_zarr_is_never_deleted(path, format_1):
    for store in (path, format_1):
        zarr.open_group(store, use_consolidated=False).create_array("truth", data=np.ones(3))
        with pytest.raises(OutputExistsError, match="holds truth beside"):
            tiled_result().unmix.to_zarr(store, overwrite=True)


def test_format_1_that_lost_its_attributes_to_xarray_says_so(format_1):
    xr.Dataset({"truth": ("plot", [1.0])}).to_zarr(format_1, mode="a")
    with pytest.raises(UnmixError, match="lost the attributes"):
        open_result(format_1)


def test_a_copy_made_by_xarray_opens_unchecked(path):
    xr.open_zarr(path).drop_encoding().to_zarr(path.with_name("copy.zarr"), zarr_format=2)
    xr.testing.assert_equal(open_result(path.with_name("copy.zarr")), tiled_result())
    assert "rmse" in verify_store(path.with_name("copy.zarr")).without_checksums


@pytest.mark.parametrize("name", ["abundances", "abundances_sd", "rmse", "endmembers", "x"])
def test_format_1_is_checked_as_far_as_it_allows(format_1, name, capsys):
    assert main(["verify", str(format_1)]) == 0
    assert "no checksums" in capsys.readouterr().out
    chunk_files(format_1, name)[0].unlink()
    with pytest.raises(UnmixError, match=f"chunk {name}/.* is missing"):
        open_result(format_1).load()
    assert len(verify_store(format_1).problems) == 1


def test_format_1_has_every_chunk_of_a_lazy_map(tmp_path):
    path = tmp_path / "out.zarr"
    tiled_result().drop_vars("abundances").unmix.to_zarr(path)
    shutil.rmtree(path / "xunmix_manifest")
    attrs = json.loads((path / ".zattrs").read_text())
    (path / ".zattrs").write_text(json.dumps(attrs | {"xunmix_format": 1}))
    zarr.consolidate_metadata(path)
    (path / "rmse/2.0").unlink()
    assert verify_store(path).problems == ["the chunk rmse/2.0 is missing"]

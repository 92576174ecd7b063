"""A write that stops at any moment leaves a whole result or none, and can be finished."""

import os
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from tiled_result import assert_same, kernel, runs, tiled_result

from xunmix.errors import OutputExistsError, UnmixError, UnmixWarning
from xunmix.io.store import StorageError, draft, folders, open_result

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(autouse=True)
def one_task_at_a_time():
    with dask.config.set(scheduler="sync"):
        yield


def assert_nothing_opens(folder):
    """Not the output, and not any folder of the draft either."""
    for each in [folder / "out.zarr", *folder.glob("**/store"), *folder.glob("*partial")]:
        with pytest.raises((FileNotFoundError, ValueError)):
            xr.open_zarr(each)
    with pytest.raises(UnmixError, match="incomplete"):
        open_result(folder / "out.zarr")


def fail_at_run(folder, run, result, **options):
    (folder / "fail").write_text(str(run))
    with pytest.raises(RuntimeError, match="source is gone") as caught:
        result.unmix.to_zarr(folder / "out.zarr", **options)
    return caught.value


@posix_only
def test_sigkill_spares_the_old_result_and_another_process_resumes(tmp_path):
    path, log = tmp_path / "out.zarr", tmp_path / "log"
    tiled_result(fit=2).unmix.to_zarr(path)
    (tmp_path / "kill").write_text("5")
    script = (
        "import sys, dask, tiled_result as t; dask.config.set(scheduler='sync');"
        "t.tiled_result(sys.argv[1]).unmix.to_zarr(sys.argv[2], overwrite=True)"
    )
    child = subprocess.run([sys.executable, "-c", script, log, path], cwd=Path(__file__).parent)
    assert child.returncode == -signal.SIGKILL
    assert_same(open_result(path), tiled_result(fit=2))
    tiled_result(log).unmix.to_zarr(path, resume=True)
    assert len(runs(log)) <= 6 + 2  # the tile that was killed, and one that was under way
    assert_same(open_result(path), tiled_result())


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_resume_keeps_finished_tiles_and_their_partial_sums(tmp_path, zarr_format):
    result = tiled_result(tmp_path / "log", chunks=(2, 5))
    result["mean"] = result["abundances"].mean(["y", "x"])
    error = fail_at_run(tmp_path, 18, result, zarr_format=zarr_format)
    assert "resume=True" in error.__notes__[-1]
    assert_nothing_opens(tmp_path)
    for _ in range(2):  # the second time, there is nothing left to do
        result.unmix.to_zarr(tmp_path / "out.zarr", resume=True, zarr_format=zarr_format)
        assert len(runs(tmp_path / "log")) <= 24 + 2
    assert_same(open_result(tmp_path / "out.zarr"), result)


def test_resume_runs_no_finished_tile_for_a_total_whose_map_is_not_stored(tmp_path):
    result = tiled_result(tmp_path / "log", chunks=(2, 5)).drop_vars("rmse")
    fail_at_run(tmp_path, 18, result)
    result.unmix.to_zarr(tmp_path / "out.zarr", resume=True)
    assert len(runs(tmp_path / "log")) <= 24 + 2
    assert_same(open_result(tmp_path / "out.zarr"), result)


def test_resume_refuses_another_result_and_keeps_the_tiles(tmp_path):
    path, log = tmp_path / "out.zarr", tmp_path / "log"
    fail_at_run(tmp_path, 3, tiled_result(log))
    before = sorted(tmp_path.rglob("*"))
    for other, named in [
        (tiled_result(log, fit=2), "variable endmembers"),
        (tiled_result(log, cube_seed=1), "the input of abundances"),
        (tiled_result(log).assign_attrs(seed=1), "attribute seed"),
        (tiled_result(log, chunks=(6, 10)), "variable abundances"),
    ]:
        with pytest.raises(UnmixError, match=f"Cannot resume.*{named}"):
            other.unmix.to_zarr(path, resume=True, overwrite=True)
    with pytest.raises(OutputExistsError, match=r"resume=True.*overwrite=True"):
        tiled_result(log).unmix.to_zarr(path)
    assert sorted(tmp_path.rglob("*")) == before
    tiled_result(cube_seed=1).unmix.to_zarr(path, overwrite=True)
    assert_same(open_result(path), tiled_result(cube_seed=1))


def test_a_write_that_finished_no_tile_leaves_nothing(tmp_path):
    fail_at_run(tmp_path, 1, tiled_result(tmp_path / "log"))
    assert [entry.name for entry in tmp_path.iterdir()] == ["log"]


@posix_only
def test_a_full_disk_spares_the_old_result(tmp_path):
    import resource

    path, large = tmp_path / "out.zarr", tiled_result(columns=2000, chunks=(12, 2000))
    tiled_result().unmix.to_zarr(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(StorageError, match="free space"):
            large.unmix.to_zarr(path, overwrite=True, progress=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same(open_result(path), tiled_result())
    large.unmix.to_zarr(path, overwrite=True, resume=True)
    assert_same(open_result(path), large)


def test_a_chunk_that_never_arrives_is_noticed(tmp_path, monkeypatch):
    write = folders.LocalFolder.write
    monkeypatch.setattr(
        folders.LocalFolder,
        "write",
        lambda self, key, content: key.endswith("rmse/1.0") or write(self, key, content),
    )
    with pytest.raises(StorageError, match="same storage"):
        tiled_result().unmix.to_zarr(tmp_path / "out.zarr")
    assert_nothing_opens(tmp_path)


@pytest.mark.parametrize("can_exchange", [True, False])
def test_every_moment_of_the_swap_is_safe(tmp_path, monkeypatch, can_exchange):
    """Copy the disk as a kill would leave it, around each step after the last tile."""
    old, new = (tiled_result(cube_seed=seed)[["rmse"]].reset_coords(drop=True) for seed in (0, 1))
    live, moments = tmp_path / "live", []
    old.unmix.to_zarr(live / "out.zarr")

    def recorded(step, matters=lambda *arguments: True):
        def run(*arguments):
            outcome = step(*arguments)
            if matters(*arguments):
                moments.append(shutil.copytree(live, tmp_path / str(len(moments))))
            return outcome

        return run

    with monkeypatch.context() as patch:
        local = folders.LocalFolder
        exchange = recorded(draft._exchange) if can_exchange else lambda *_: False
        patch.setattr(draft, "_exchange", exchange)
        patch.setattr(Path, "rename", recorded(Path.rename))
        patch.setattr(local, "remove", recorded(local.remove))
        patch.setattr(local, "write", recorded(local.write, lambda _, key, __: "store/." in key))
        new.unmix.to_zarr(live / "out.zarr", overwrite=True)
    seen = []
    for moment in moments:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnmixWarning)
            opened = open_result(moment / "out.zarr")
        seen.append(opened["rmse"].equals(new["rmse"]))
        assert_same(opened, new if seen[-1] else old)
        new.unmix.to_zarr(moment / "out.zarr", overwrite=True, resume=True)
        assert_same(open_result(moment / "out.zarr"), new)
        assert [entry.name for entry in moment.iterdir()] == ["out.zarr"]
    assert seen == sorted(seen) and set(seen) == {False, True}


@pytest.mark.parametrize("finished", [False, True])
@pytest.mark.parametrize("read", [xr.open_zarr, lambda path: xr.open_zarr(path).isel(y=slice(22))])
def test_resume_notices_a_source_that_changed_in_place(tmp_path, finished, read):
    source, path, log = tmp_path / "cube.zarr", tmp_path / "out.zarr", tmp_path / "log"
    values = np.random.default_rng(0).random((1, 24, 10))
    xr.Dataset({"a": (("band", "y", "x"), values)}).chunk(y=4).to_zarr(source, zarr_format=2)

    def result():
        tiles = read(source)["a"].data
        planes = tiles.map_blocks(kernel, str(log), chunks=(3, *tiles.chunks[1:]), meta=tiles._meta)
        maps = {"abundances": (("endmember", "y", "x"), planes.astype("f4"))}
        return xr.Dataset(maps, attrs={"xunmix_format": 1})

    if finished:
        result().unmix.to_zarr(path)
        result().unmix.to_zarr(path, resume=True)
        assert len(runs(log)) == 6
    else:
        fail_at_run(tmp_path, 5, result())
    zarr.open_array(source / "a")[:, ::4] = 0.5
    with pytest.raises(UnmixError, match=r"values in its source changed|another fit or input"):
        result().unmix.to_zarr(path, resume=True)
    result().unmix.to_zarr(path, overwrite=True, resume=finished)
    assert (open_result(path).abundances[0, ::4] == 0.5).all()


def test_resume_notices_a_changed_file_behind_a_table_of_paths(tmp_path):
    """That is how stackstac reads."""
    paths = da.from_array(np.array([[str(tmp_path / "a.npy")]], object), chunks=1)
    values = paths.map_blocks(lambda path: np.load(path.item()), chunks=(2, 2), meta=np.eye(0))
    result = xr.Dataset({"rmse": (("y", "x"), values)})
    np.save(tmp_path / "a.npy", np.eye(2))
    for _ in range(2):
        result.unmix.to_zarr(tmp_path / "out.zarr", resume=True)
    np.save(tmp_path / "a.npy", 2 * np.eye(2))
    with pytest.raises(OutputExistsError, match="another fit or input"):
        result.unmix.to_zarr(tmp_path / "out.zarr", resume=True)


def test_a_crop_still_reads_only_its_part_of_the_source(tmp_path):
    windows = []

    class Source:
        shape, ndim, dtype = (50, 50), 2, np.dtype("f4")

        def __getitem__(self, window):
            windows.append(window)
            return np.ones(self.shape, self.dtype)[window]

    crop = da.from_array(Source(), chunks=-1, name="source", meta=np.empty((0, 0)))[:5, :5]
    xr.Dataset({"rmse": (("y", "x"), crop + 1)}).unmix.to_zarr(tmp_path / "out.zarr")
    assert windows == [(slice(0, 5), slice(0, 5))]


def test_resume_writes_again_a_chunk_that_a_power_cut_spoilt(tmp_path):
    fail_at_run(tmp_path, 5, tiled_result(tmp_path / "log"))
    chunk = next(tmp_path.glob("*partial/*/store/rmse/[0-9]*"))
    chunk.write_bytes(bytes(chunk.stat().st_size))
    tiled_result(tmp_path / "log").unmix.to_zarr(tmp_path / "out.zarr", resume=True)
    assert_same(open_result(tmp_path / "out.zarr"), tiled_result())

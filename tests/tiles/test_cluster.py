"""Worker processes give the threaded result, even if one dies, and take the command line's work."""

import os
import signal

import dask
import dask.array as da
import pytest
import xarray as xr
from counted_cubes import scene, short_sample

import xunmix
from xunmix.cli import main

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
CUBE, SPECTRA = scene()


@pytest.fixture(scope="module")
def cluster():
    short_sample(CUBE[:20])  # the workers then find the kernels in the cache
    # By default, whoever needs a dead worker's data keeps calling it for 30 seconds.
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "4s"}),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
    ):
        yield cluster


def die_once(block, trigger, block_id=None):
    """Kill the worker that reads a late tile while the trigger file is there."""
    if block_id[0] == 14 and trigger.exists():
        trigger.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


def test_worker_killed_in_each_pass_changes_nothing(cluster, tmp_path):
    trigger, tiles = tmp_path / "kill", CUBE.chunk(y=8)
    cube = tiles.copy(data=da.map_blocks(die_once, tiles.data, trigger, meta=CUBE.values[:0]))
    threaded = short_sample(cube).compute()
    with distributed.Client(cluster):
        trigger.touch()
        result = short_sample(cube)
        assert not trigger.exists()
        trigger.touch()
        result.unmix.to_zarr(tmp_path / "out.zarr")
        assert not trigger.exists()
    xr.testing.assert_equal(xunmix.open_result(tmp_path / "out.zarr").compute(), threaded)


@pytest.mark.parametrize("persisted", [False, True])
def test_planes_too_large_to_join(cluster, tmp_path, persisted):
    CUBE.chunk(band=1).to_dataset(name="cube").to_zarr(tmp_path / "cube.zarr", zarr_format=2)
    with distributed.Client(cluster), dask.config.set({"array.chunk-size": "300KiB"}):
        cube = xr.open_zarr(tmp_path / "cube.zarr").cube
        result = (cube.persist() if persisted else cube).unmix.nmf(3).compute()
    xr.testing.assert_equal(result, CUBE.unmix.nmf(3))


def test_command_line_runs_on_the_scheduler(cluster, tmp_path):
    CUBE.to_dataset(name="cube").to_zarr(tmp_path / "cube.zarr", zarr_format=2)
    run = ["run", str(tmp_path / "cube.zarr"), "-k", "3", "--no-uncertainty", "-q", "-o"]
    before = cluster.scheduler.n_tasks
    assert main([*run, str(tmp_path / "here.zarr")]) == 0
    assert cluster.scheduler.n_tasks == before
    assert main([*run, str(tmp_path / "there.zarr"), "--scheduler", cluster.scheduler_address]) == 0
    assert cluster.scheduler.n_tasks > before
    xr.testing.assert_equal(
        *(xunmix.open_result(tmp_path / f"{n}.zarr") for n in ("here", "there"))
    )

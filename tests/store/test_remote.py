"""Object stores and worker processes, all on this machine's loopback."""

import itertools
import os
import shutil
import threading
import uuid
import warnings
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dask
import fsspec
import pytest
import xarray as xr
from fsspec.implementations.memory import MemoryFileSystem
from tiled_result import assert_same, runs, tiled_result

from xunmix.errors import OutputExistsError, UnmixError, UnmixWarning
from xunmix.io.store import StorageError, open_result


@pytest.fixture(scope="module")
def s3():
    """The storage options of a local server that has a bucket named ``results``."""
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("no_proxy", "127.0.0.1")
        server.start()
        options = {
            "key": "dummy",
            "secret": "dummy",
            "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "client_kwargs": {"region_name": "us-east-1"},
        }
        fsspec.filesystem("s3", **options).call_s3("create_bucket", Bucket="results")
        yield options
        server.stop()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_s3_interrupted_resumed_and_replaced(s3, tmp_path, zarr_format):
    url, log = f"s3://results/{zarr_format}/out.zarr", tmp_path / "log"
    options = {"storage_options": s3, "zarr_format": zarr_format}
    (tmp_path / "fail").write_text("5")
    with dask.config.set(scheduler="sync"), pytest.raises(RuntimeError, match="source is gone"):
        tiled_result(log).unmix.to_zarr(url, **options)
    with pytest.raises((FileNotFoundError, ValueError)):
        xr.open_zarr(url, storage_options=s3)
    tiled_result(log).unmix.to_zarr(url, resume=True, **options)
    assert len(runs(log)) <= 6 + 2  # the tile that failed, and one that was under way
    opened = open_result(url, s3)
    assert_same(opened, tiled_result())
    with pytest.raises(OutputExistsError, match="still reads from"):
        opened.unmix.to_zarr(url, overwrite=True, **options)
    new = tiled_result(cube_seed=1, chunks=(24, 10))[["rmse"]]
    new.unmix.to_zarr(url, overwrite=True, **options)
    xr.testing.assert_equal(xr.open_zarr(url, storage_options=s3), new)
    left = fsspec.filesystem("s3", **s3).find(f"results/{zarr_format}")
    assert left and not [key for key in left if "partial" in key or "abundances" in key]


def test_s3_refusals(s3):
    fsspec.filesystem("s3", **s3).pipe_file("results/papers/thesis.txt", b"thesis")
    for url, message in [
        ("s3://results/papers", "not a xunmix result"),
        ("s3://results/papers/thesis.txt", "not a xunmix result"),
        ("s3://results", "whole bucket"),
        ("s3://absent/out.zarr", "bucket does not exist"),
    ]:
        with pytest.raises(UnmixError, match=message):
            tiled_result().unmix.to_zarr(url, overwrite=True, storage_options=s3)


def test_every_moment_of_the_copy_is_safe(monkeypatch):
    """Cut the connection after one more request each time."""
    bare = [tiled_result(cube_seed=seed, chunks=(12, 10))[["rmse"]] for seed in (0, 1)]
    old, new = (each.drop_vars(each.coords) for each in bare)
    seen = []
    for allowed in itertools.count():
        url, requests = f"memory://{uuid.uuid4().hex}/out.zarr", itertools.count()
        old.unmix.to_zarr(url)

        def cut(step, requests=requests, allowed=allowed):
            def run(*arguments):
                if next(requests) >= allowed:
                    raise ConnectionError
                return step(*arguments)

            return run

        with monkeypatch.context() as patch:
            for name in ("cp_file", "rm_file"):
                patch.setattr(MemoryFileSystem, name, cut(getattr(MemoryFileSystem, name)))
            try:
                new.unmix.to_zarr(url, overwrite=True)
                break
            except StorageError:
                pass
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UnmixWarning)
            opened = open_result(url)
        seen.append(opened["rmse"].equals(new["rmse"]))
        assert_same(opened, new if seen[-1] else old)
        new.unmix.to_zarr(url, overwrite=True, resume=True)
        assert_same(open_result(url), new)
        if allowed > 12:  # from here on, only the draft is being deleted
            break
    assert seen == sorted(seen) and set(seen) == {False, True}


@pytest.mark.skipif(os.name != "posix", reason="sends SIGKILL")
def test_worker_processes_write_the_same_though_one_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "kill").write_text("6")
    with distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ):
        tiled_result(tmp_path / "log", chunks=(2, 10)).unmix.to_zarr(tmp_path / "out.zarr")
        assert not (tmp_path / "kill").exists()
        tiled_result(tmp_path / "again", chunks=(2, 10)).unmix.to_zarr(tmp_path / "again.zarr")
        assert_same(open_result(tmp_path / "again.zarr").compute(), tiled_result())
    assert len(runs(tmp_path / "again")) == 12
    assert_same(open_result(tmp_path / "out.zarr"), tiled_result())


class Unlisted(SimpleHTTPRequestHandler):
    """Like a public bucket, it gives out files and refuses all else, absent files included."""

    def send_head(self):
        if not Path(self.translate_path(self.path)).is_file():
            return self.send_error(403)
        return super().send_head()

    def log_message(self, *arguments):
        pass


@pytest.mark.parametrize("protocol", ["http", "s3"])
def test_a_public_bucket_that_forbids_listing(tmp_path, monkeypatch, protocol):
    pytest.importorskip("s3fs")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), tmp_path / "public")
    tiled_result().unmix.to_zarr(tmp_path / "public/new.zarr")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Unlisted, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"http://127.0.0.1:{server.server_address[1]}"
        options = {"anon": True, "endpoint_url": host} if protocol == "s3" else None
        bucket = "s3://public" if protocol == "s3" else f"{host}/public"
        try:
            for name in ("new.zarr", "zarr2.zarr", "zarr3.zarr"):
                opened = open_result(f"{bucket}/{name}", options)
                xr.testing.assert_identical(opened, open_result(tmp_path / "public" / name))
            (tmp_path / "public/new.zarr/rmse/0.0").unlink()
            with pytest.raises(UnmixError, match=r"rmse/0\.0 is missing"):
                open_result(f"{bucket}/new.zarr", options).load()
            with pytest.raises(StorageError, match="credentials"):
                open_result(f"{bucket}/absent.zarr", options)
        finally:
            server.shutdown()

"""Progress is shown for long work only, can be silenced, and Ctrl-C stops the work."""

import os
import signal
import sys
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest

from xunmix.tiles import progress


@pytest.fixture
def impatient(monkeypatch):
    """Count any work as long."""
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e-6)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    monkeypatch.setattr(progress, "_POLL_SECONDS", 0.02)


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(
        processes=False,
        n_workers=1,
        threads_per_worker=1,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as client:
        yield client


def slow(block):
    time.sleep(0.02)
    return block


def slow_sum(n=10):
    return da.arange(n, chunks=1).map_blocks(slow, dtype=int).sum()


def test_short_work_prints_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 3600)
    assert progress.compute(slow_sum(), {"a": 1}, description="Sum") == (45, {"a": 1})
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("setting", "argument", "shown"),
    [({}, None, True), ({}, False, False), (False, None, False), (False, True, True)],
)
def test_argument_and_setting_decide(impatient, capsys, setting, argument, shown):
    with dask.config.set({} if setting == {} else {"xunmix.progress": setting}):
        assert progress.compute(slow_sum(3), description="Sum", progress=argument) == (3,)
        with progress.bar(2, "Loop", argument) as meter:
            meter.update(2)
    printed = capsys.readouterr().err
    assert ("Sum: 100%" in printed, "Loop: 100%" in printed) == (shown, shown)


def test_only_a_running_notebook_gets_frequent_redraws(capsys, monkeypatch):
    iostream = pytest.importorskip("ipykernel.iostream")
    with progress.bar(2, "Log") as meter:
        assert meter.mininterval == progress._LOG_SECONDS
    monkeypatch.setattr(type(sys.stderr), "__module__", iostream.OutStream.__module__)
    with progress.bar(2, "Notebook") as meter:
        assert meter.mininterval == progress._POLL_SECONDS


def test_cluster_shows_steps_on_the_way(impatient, capsys, client):
    assert progress.compute(slow_sum(40), description="Sum") == (780,)
    shares = {line[5:8] for line in capsys.readouterr().err.split("\r") if line.startswith("Sum")}
    assert "100" in shares
    assert shares - {"  0", "100"}


def test_bar_still_ends_if_the_cluster_cannot_be_watched(impatient, capsys, client, monkeypatch):
    monkeypatch.delattr("distributed.diagnostics.progressbar.ProgressBar")
    assert progress.compute(slow_sum(), description="Sum") == (45,)
    assert "Sum: 100%" in capsys.readouterr().err


def test_work_goes_on_if_local_tasks_cannot_be_counted(impatient, capsys, monkeypatch):
    count = progress.local_task_count
    monkeypatch.setattr(progress, "local_task_count", lambda state: count({}))
    assert progress.compute(slow_sum(), description="Sum") == (45,)
    assert "Sum: " in capsys.readouterr().err


def test_cluster_raises_the_error_of_a_task(impatient, client):
    with pytest.raises(ZeroDivisionError):
        progress.compute(dask.delayed(divmod)(1, 0), description="Divide")


STARTED = []
LOCK = threading.Lock()


def interrupt_at_third(block):
    with LOCK:
        STARTED.append(block)
        if len(STARTED) == 3:
            os.kill(os.getpid(), signal.SIGINT)
    return slow(block)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize("on_cluster", [False, True])
def test_ctrl_c_abandons_the_remaining_tasks(impatient, request, on_cluster):
    client = request.getfixturevalue("client") if on_cluster else None
    STARTED.clear()
    blocks = da.arange(500, chunks=1)
    work = blocks.map_blocks(interrupt_at_third, meta=np.empty(0, int)).sum()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            progress.compute(work, description="Sum")
    finally:
        signal.signal(signal.SIGINT, before)
    while client is not None and client.cluster.scheduler.tasks:
        time.sleep(0.01)
    assert 3 <= len(STARTED) < 500

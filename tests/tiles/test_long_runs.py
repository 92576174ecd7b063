"""Long passes show progress and stop on Ctrl-C, for cubes in dask and in memory."""

import itertools
import os
import signal
import time

import dask
import numpy as np
import pytest
from counted_cubes import Counted, scene

import xunmix
from xunmix.errors import UnmixError
from xunmix.tiles import progress
from xunmix.tiles.apply import map_pixels

CUBE, SPECTRA = scene()


@pytest.fixture
def ctrl_c():
    """A step of slow work. The tenth that is taken presses Ctrl-C."""
    if os.name != "posix":
        pytest.skip("sends SIGINT")
    steps = itertools.count(1)

    def step(values):
        if next(steps) == 10:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.02)
        return values

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with dask.config.set(num_workers=2):
        yield step
    signal.signal(signal.SIGINT, before)


def slowed(source, step):
    data = source.cube.data
    return source.cube.copy(data=data.map_blocks(step, meta=data._meta, name="slowed"))


def test_ctrl_c_stops_a_scan(ctrl_c):
    source = Counted(CUBE, (2, -1, -1))
    with pytest.raises(KeyboardInterrupt):
        slowed(source, ctrl_c).unmix.nmf(3)
    assert source.reads.mean() < 0.5


def test_ctrl_c_stops_a_write_and_leaves_no_result(ctrl_c, tmp_path):
    source = Counted(CUBE, (2, -1, -1))
    result = slowed(source, ctrl_c).unmix.abundances(SPECTRA)
    with pytest.raises(KeyboardInterrupt):
        result.unmix.to_zarr(tmp_path / "out.zarr")
    assert source.reads.mean() < 0.5
    with pytest.raises(UnmixError):
        xunmix.open_result(tmp_path / "out.zarr")


def test_ctrl_c_stops_maps_in_memory(ctrl_c):
    seen = []

    def kernel(strip):
        seen.append(ctrl_c(strip))
        return strip.T

    kernel.strip_pixels, kernel.layers = 1, {"value": None}
    with pytest.raises(KeyboardInterrupt):
        map_pixels(kernel, np.zeros((500, 1)))
    assert len(seen) < 250


@pytest.mark.parametrize("lazy", [False, True])
def test_both_passes_show_progress_unless_silenced(lazy, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e-6)
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
    cube = CUBE.chunk(y=8) if lazy else CUBE
    cube.unmix.extract(3).unmix.totals()
    printed = capsys.readouterr().err
    assert "Scanning: 100%" in printed
    assert ("Adding up: 100%" if lazy else "Mapping: 100%") in printed
    with dask.config.set({"xunmix.progress": False}):
        cube.unmix.extract(3).unmix.totals()
    assert capsys.readouterr().err == ""

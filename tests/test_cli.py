"""The ``xunmix`` command."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import xunmix
from xunmix import metrics
from xunmix.cli import main

SCENE = xunmix.datasets.mixtures(3, n_pixels=400, n_bands=24, snr=40)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    """A working folder that holds the scene as cube.nc, and its spectra as library.csv."""
    monkeypatch.chdir(tmp_path)
    SCENE.cube.to_netcdf("cube.nc")
    names = pd.MultiIndex.from_arrays([list("abc"), ["x", "y", "y"]], names=["name", "class"])
    columns = SCENE.cube.wavelength.values
    pd.DataFrame(SCENE.endmembers.values, names, columns).to_csv("library.csv")


@pytest.fixture
def command(capsys):
    """Run a command line, check its status, and give all that it printed."""

    def run(line, status=0):
        assert main(shlex.split(line)) == status, capsys.readouterr()
        return "".join(capsys.readouterr())

    return run


@pytest.fixture
def quick_demo(monkeypatch):
    """For tests of the demo's files, which need no posterior."""
    monkeypatch.setattr(xunmix.UnmixAccessor, "__call__", xunmix.UnmixAccessor.nmf)


def test_the_demo_prints_the_error_of_what_it_wrote(command):
    printed = command("demo --no-report")
    result = xunmix.open_result("xunmix-demo.zarr")
    angles = metrics.spectral_angles(result, xunmix.datasets.kernels(2).endmembers)
    assert angles.max() < 1
    assert all(f"{angle:.2f} degrees" in printed for angle in angles.values)
    assert not Path("xunmix-demo.html").exists()


@pytest.mark.usefixtures("quick_demo")
def test_the_demo_runs_twice(command):
    command("demo")
    assert "Wrote xunmix-demo.html" in command("demo")


@pytest.mark.usefixtures("quick_demo")
def test_the_demo_replaces_nothing_of_the_users(command):
    command("run cube.nc -k 3 --no-uncertainty -o mine.zarr")
    command("report mine.zarr -o xunmix-demo.html")
    page = Path("xunmix-demo.html").read_bytes()
    assert "--overwrite" in command("demo -o mine.zarr", status=1)
    assert xunmix.open_result("mine.zarr").sizes["pixel"] == 400
    command("demo --no-report")
    assert "No report was written" in command("demo")
    assert Path("xunmix-demo.html").read_bytes() == page
    Path("notes").write_text("mine")
    command("demo -o notes --overwrite", status=1)
    assert Path("notes").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "method", "volume"),
    [("-k 3", "sample", None), ("--no-uncertainty --classic", "nmf", "parallelepiped")],
)
def test_run_unmixes_blind(command, flags, method, volume):
    printed = command(f"run cube.nc {flags} --seed 5 -o out.zarr")
    result = xunmix.open_result("out.zarr")
    assert metrics.spectral_angles(result, SCENE.endmembers).max() < 0.5
    assert (result.attrs["method"], result.attrs["seed"]) == (method, 5)
    assert xunmix.Model.from_json(result.attrs["model"]).volume == volume
    assert f"{float(result.abundances[0].mean()):.4g}" in printed


def test_run_maps_a_library_and_replaces_only_when_told(command):
    line = "run cube.nc --library library.csv -o out.zarr -q"
    assert "share" not in command(line)
    assert_allclose(xunmix.open_result("out.zarr").abundances, SCENE.abundances, atol=0.08)
    assert "--overwrite" in command(f"{line} --by class", status=1)
    command(f"{line} --by class --overwrite")
    result = xunmix.open_result("out.zarr")
    assert result.endmember.values.tolist() == ["x", "y"]
    assert abs(result.abundances.values[0] - SCENE.abundances[0]).mean() < 0.02


@pytest.mark.parametrize(("character", "typed"), [(":", ":"), ("\t", r"'\t'")])
def test_the_separator_of_a_library_can_be_named(command, character, typed):
    Path("other.csv").write_text(Path("library.csv").read_text().replace(",", character))
    line = "run cube.nc --library other.csv -o out.zarr -q --separator"
    assert "pass --separator" in command(f"{line} ,", status=1)
    command(f"{line} {typed}")
    assert xunmix.open_result("out.zarr").endmember.values.tolist() == ["a", "b", "c"]


def test_a_quiet_run_still_warns(command):
    assert "do not settle" in command("run cube.nc -k 4 --no-uncertainty -q -o out.zarr")


def test_info(command):
    assert "24, from 950 to 1650 nm" in command("info cube.nc")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info none.tif", "There is no file"),
        ("report none.zarr", "no whole zarr store"),
        ("run cube.nc -k 1 -o out.zarr", "from 2 to 32"),
        ("run cube.nc -k 3 -o out.tif", "End it in .zarr"),
        ("run cube.nc --by class -o out.zarr", "Add --library"),
        ("run cube.nc --library library.csv -k 3 -o out.zarr", "do not apply"),
        ("run cube.nc --library library.csv --by kind -o out.zarr", "--by 'kind' does not"),
        ("run cube.nc --library library.csv --by class --sparse -o out.zarr", "--by sums"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(command, line, message):
    (printed,) = command(line, status=1).splitlines()
    assert message in printed
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    "name",
    [
        "aviris/ang20170323t202244_rdn_7000-7010.hdr",
        "dlr_hysu/All.tif",
        "emit/emit20250324t221005_jpl_unmix_ex",
        "enmap/enmap_potsdam_tile_96_96.tif",
        "maize_kernel/corn-kernel-hyperspectral.hdr",
        "neon/ex.h5",
        "specim/capture.nc",
    ],
)
def test_real_cubes_are_explained_better_than_by_their_mean(command, real_data, name):
    path = real_data / "files" / name
    command(f"run {shlex.quote(str(path))} -k 3 --no-uncertainty -o out.zarr")
    result, cube = xunmix.open_result("out.zarr").compute(), xunmix.open_cube(path).compute()
    residual = (cube - result.unmix.reconstruct().compute()).where(result.band_used)
    for name in {"band_fill", "band_floor", "band_ceiling"} & {*result}:
        residual = residual.where(cube != result[name])
    rmse = np.sqrt((residual**2).mean(result.band_used.dims))
    no_spike = result.n_bands_used == residual.count(result.band_used.dims)
    assert no_spike.mean() > 0.95
    assert_allclose(result.rmse.where(no_spike), rmse.where(no_spike), rtol=0.01)
    assert rmse.median() ** 2 < cube.var(rmse.dims).where(result.band_used).mean()

"""Run every example at its small size, and check what it found."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import nbformat
import pandas as pd
import pytest
import rasterio
from nbclient import NotebookClient

import xunmix

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a script in this process, which saves importing xunmix for each."""
    matplotlib.use("Agg")
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(script, *flags):
        monkeypatch.setattr(sys, "argv", [script, "--quick", f"--output={tmp_path}", *flags])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")
        return {path.stem: pd.read_csv(path, index_col=0) for path in tmp_path.glob("*.csv")}

    return run


def test_each_example_is_tested_and_documented():
    names = {path.name for path in EXAMPLES.glob("*.*")} - {"common.py", "landscape.py"}
    for text in (Path(__file__), ROOT / "docs" / "examples.md"):
        assert {name for name in names if name not in text.read_text("utf-8")} == set()


def test_volume_weight(run):
    tables = run("volume_weight.py")
    angle, best = tables["three_weights"].angle, tables["weight_by_mixing"].idxmin()
    assert 1.5 * angle["good"] < min(angle["none"], angle["too much"])
    assert best["0.3"] > best["3.0"]


def test_volume_measures(run):
    table = run("volume_measures.py")["volume_measures"]
    assert len(table) == 3
    assert (table.steps > 0).all()
    assert (abs(table.angle - table.newton_angle) < 0.05).all()


def test_nmf_and_posterior(run):
    scores = run("nmf_and_posterior.py")["nmf_and_posterior"]["mean"]
    assert scores.filter(like="angle").max() < 1.5
    assert 0 < scores["mode from nmf, in sd"] < 3


def test_kernels(run, tmp_path):
    tables = run("kernels.py")
    totals, scores = tables["kernel_totals"], tables["kernel_scores"].value
    assert (abs(totals.share - totals.truth) < 0.02).all()
    assert scores["fractions in 90% interval"] > 0.8
    assert (tmp_path / "overview.png").stat().st_size < 200_000


def test_to_geotiff(run, tmp_path):
    areas = run("to_geotiff.py")["areas"]
    with rasterio.open(tmp_path / "fractions.tif") as file:
        assert (file.crs.to_epsg(), file.bounds.top, file.res) == (32632, 6_200_000, (10, 10))
        mapped = pd.Series(100 * file.read().sum(axis=(1, 2)), file.descriptions)
    assert (abs(mapped / areas.true_area_m2 - 1) < 0.05).all()


def test_larger_than_memory(run, tmp_path):
    shares = run("larger_than_memory.py", "--workers=1")["large_shares"]
    assert (abs(shares.share - shares.truth) < 0.02).all()
    assert xunmix.open_result(tmp_path / "landscape.zarr").abundances.shape == (3, 48, 48)


def test_library_notebook():
    notebook = nbformat.read(EXAMPLES / "library.ipynb", 4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": EXAMPLES}})
    client.extra_arguments = ["--matplotlib=inline"]
    outputs = [each for cell in client.execute().cells for each in cell.get("outputs", [])]
    printed = "".join(each.get("text", "") for each in outputs)
    assert "Found grass 1, roof 1, soil 1" in printed
    assert float(re.search(r"error of a share: (\S+)", printed)[1]) < 0.03
    assert "Warning" not in printed
    assert sum("image/png" in each.get("data", {}) for each in outputs) == 6

import base64
import html
import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from xunmix.errors import OutputExistsError, UnmixError
from xunmix.plot import report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture(scope="module")
def named(posterior, scene, awkward_names):
    matched = posterior.unmix.match(scene.endmembers.assign_coords(endmember=awkward_names))
    return matched.assign_attrs(title="<b>Field</b> {{ 7 * 7 }}")


@pytest.fixture(scope="module")
def page(named, tmp_path_factory):
    path = named.unmix.report(tmp_path_factory.mktemp("report") / "new folder" / "page.html")
    assert not plt.get_fignums()
    return path


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(report, "_pictures", lambda result: [])


def section(page, name):
    found = re.search(f'<section id="{name}">(.*?)</section>', page.read_text("utf-8"), re.S)
    return html.unescape(re.sub(r"<[^>]*>", " ", found[1]))


def test_the_page_has_totals_diagnostics_warnings_and_provenance(page, named):
    first = named.unmix.totals().iloc[0]
    assert f"{first.share_lower:.2%} to {first.share_upper:.2%}" in section(page, "totals")
    assert f"{first.area_m2:,.0f}" in section(page, "totals")
    assert f"{float(named.rhat[0]):.3f}" in section(page, "diagnostics")
    assert "The chains did not converge" in section(page, "warnings")
    assert named.attrs["input_fingerprint"] in section(page, "provenance")
    assert "UTM zone 32N" in section(page, "provenance")
    assert f"({float(named.candidate_angle[0, 1]):.1f}°)" in section(page, "matches")


def test_the_page_holds_its_pictures_and_links_to_nothing(page):
    text = page.read_text("utf-8")
    pictures = dict(re.findall(r'<img alt="(\w+)"[^>]*src="data:image/png;base64,([^"]+)"', text))
    assert list(pictures) == ["Endmembers", "Abundances", "Uncertainty", "Fit", "Convergence"]
    assert all(plt.imread(io.BytesIO(base64.b64decode(each))).std() for each in pictures.values())
    assert len(re.findall(r"\b(src|href)=|url\(|@import", text)) == len(pictures)


def test_names_stay_text(page, awkward_names):
    assert all(name in section(page, "totals") for name in awkward_names)
    assert "<script" not in page.read_text("utf-8")
    assert "<h1>&lt;b&gt;Field&lt;/b&gt; {{ 7 * 7 }}</h1>" in page.read_text("utf-8")


@pytest.mark.skipif(CHROMIUM is None, reason="no Chromium")
def test_chromium_shows_the_page(page, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom window-size=1000,1400"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--screenshot={tmp_path}/shot.png"]
    run = subprocess.run([*command, page.as_uri()], capture_output=True, timeout=120, check=True)
    assert b"&lt;script&gt;document.title" in run.stdout
    assert b"<script" not in run.stdout
    pixels = plt.imread(tmp_path / "shot.png")[..., :3]
    assert (pixels.max(axis=2) - pixels.min(axis=2) > 0.3).mean() > 0.02  # the maps are in colour


def test_a_part_of_a_posterior_says_why_it_has_no_totals(posterior, tmp_path):
    page = posterior.isel(endmember=0, y=3).chunk().unmix.report(tmp_path / "page.html")
    assert "needs all 3 endmembers" in section(page, "totals")
    assert "em1" in section(page, "diagnostics")


@pytest.mark.usefixtures("no_pictures")
def test_only_a_report_is_replaced_and_only_on_request(known, page, tmp_path):
    earlier, other = Path(shutil.copy(page, tmp_path)), tmp_path / "notes.html"
    other.write_text("<!DOCTYPE html>\n<p>xunmix report</p>")
    with pytest.raises(OutputExistsError, match="overwrite=True"):
        known.unmix.report(earlier)
    for taken in (other, tmp_path):
        with pytest.raises(OutputExistsError, match="never replaced"):
            known.unmix.report(taken, overwrite=True)
    assert earlier.read_bytes() == page.read_bytes()
    assert other.read_text().endswith("</p>")
    known.unmix.report(earlier, overwrite=True)
    assert "no warning" in section(earlier, "warnings")


@pytest.mark.usefixtures("no_pictures")
def test_a_failed_write_loses_nothing(known, page, tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError("No space left on device")

    earlier = Path(shutil.copy(page, tmp_path))
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(UnmixError, match="No space left"):
        known.unmix.report(earlier, overwrite=True)
    assert earlier.read_bytes() == page.read_bytes()
    assert list(tmp_path.iterdir()) == [earlier]


def test_a_file_that_appears_while_drawing_is_kept(known, tmp_path, monkeypatch):
    path = tmp_path / "page.html"
    monkeypatch.setattr(report, "_pictures", lambda result: [] * path.write_text("mine"))
    with pytest.raises(OutputExistsError):
        known.unmix.report(path)
    assert path.read_text() == "mine"


def test_a_cube_and_a_url_are_refused(known, cube, tmp_path):
    with pytest.raises(UnmixError, match="needs a result"):
        cube.unmix.report(tmp_path / "page.html")
    with pytest.raises(UnmixError, match="local file"):
        known.unmix.report("memory://bucket/page.html")

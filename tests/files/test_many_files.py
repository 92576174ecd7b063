"""Lists and patterns of files, Landsat scenes, and a COG on a server."""

import pickle
import subprocess
import sys
import traceback

import dask
import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import (
    ROTATED,
    UPRIGHT,
    WAVELENGTHS,
    counts,
    create_tiff,
    refuse_to_compute,
    result_for,
    write_envi,
)

from xunmix import UnmixError, open_cube
from xunmix.cube.georef import find_crs, find_transform
from xunmix.io.cube import blocks
from xunmix.tiles.dask_internals import texts_behind

VALUES = counts("u2", (4, 20, 30))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4 * 4 * 7 * 30)


def write(path, values=VALUES[:1], transform=UPRIGHT, **profile):
    path.parent.mkdir(exist_ok=True)
    create_tiff(path, values, transform, blockysize=1, **profile).close()
    return path


def test_a_pattern_gives_bands_and_dates_with_their_quality_layer(tmp_path):
    classes = np.full((1, 20, 30), 4, "u1")
    classes[0, 2, 3] = 9
    for day, stamp in enumerate(["20240601T101559", "20231224T102000"]):
        for place, name in enumerate(["B02", "B08", "B8A", "B11"]):
            write(tmp_path / f"T32UNU_{stamp}_{name}_20m.tif", VALUES[[place]] + day)
        write(tmp_path / f"T32UNU_{stamp}_SCL_20m.tif", classes if day else classes * 0 + 4)
        write(tmp_path / f"T32UNU_{stamp}_AOT_20m.tif")
    (tmp_path / "T32UNU_20240601T101559_B02_20m.tif.aux.xml").write_text("<PAMDataset/>")
    with dask.config.set(scheduler=refuse_to_compute):
        cube = open_cube(tmp_path / "T32*")
        masked = cube.unmix.label(sensor="sentinel-2").unmix.mask("SCL")
    assert cube.dims == ("band", "time", "y", "x") and len(cube.chunks[2]) > 1
    assert list(cube.band) == ["B02", "B08", "B8A", "B11"]
    assert_array_equal(cube.time, np.array(["2023-12-24", "2024-06-01"], "M8[ns]"))
    assert_array_equal(pickle.loads(pickle.dumps(cube)), np.stack([VALUES + 1, VALUES], axis=1))
    assert np.argwhere(masked.isnull().all("band").values).tolist() == [[0, 2, 3]]
    assert "SCL" not in result_for(masked).coords
    assert (find_crs(cube).to_epsg(), find_transform(cube, "y", "x")) == (32632, UPRIGHT)


def test_a_list_keeps_its_order_and_shows_its_files_to_the_writers(tmp_path):
    names = ["nir", "blue", "filter 7"]
    paths = [write(tmp_path / f"plot_{name}.tif", VALUES[[n]]) for n, name in enumerate(names)]
    cube = open_cube(paths)
    assert list(cube.band) == ["nir", "blue", "filter_7"]
    assert_array_equal(cube, VALUES[:3])
    assert set(map(str, paths)) <= texts_behind(cube.to_dataset(name="cube"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("a_2024-02-01.tif", "a_2024-03-01.tif"),
        ("MOD09GA.A2024032.h18v04.tif", "MOD09GA.A2024061.h18v04.tif"),
        ("HLS.S30.T32UNU.2024032T101559.v2.0.tif", "HLS.S30.T32UNU.2024061T101559.v2.0.tif"),
        ("LC08_194027_20240201_20240909.tif", "LC08_194027_20240301_20240909.tif"),
        ("2024-02-01/scene.tif", "2024-03-01/scene.tif"),
    ],
)
def test_dates_come_from_the_names(tmp_path, first, second):
    cube = open_cube([write(tmp_path / second, VALUES + 1), write(tmp_path / first, VALUES)])
    assert_array_equal(cube.time, np.array(["2024-02-01", "2024-03-01"], "M8[ns]"))
    assert_array_equal(cube[:, 0], VALUES)


@pytest.mark.parametrize("grid", [UPRIGHT, ROTATED], ids=["upright", "rotated"])
def test_tiles_make_a_mosaic_with_gaps_and_overlaps(tmp_path, grid):
    for name, (top, bottom, left, right) in {
        "a": (8, 20, 10, 30),
        "b": (0, 10, 0, 15),
        "c": (10, 20, 0, 10),
    }.items():
        tile = VALUES[:, top:bottom, left:right].copy()
        if name == "a":
            tile[:, 0, 0] = 0
        write(tmp_path / f"{name}.tif", tile, grid @ Affine.translation(left, top), nodata=0)
    cube, expected = open_cube(tmp_path / "*.tif"), VALUES.astype(float)
    expected[:, :8, 15:] = np.nan
    assert_array_equal(cube, expected)
    assert find_transform(cube, "y", "x").almost_equals(grid, 1e-6)


def test_detectors_join_by_band_and_repeated_scans_by_file(tmp_path):
    def scan(folder, bands, interleave):
        (tmp_path / folder).mkdir()
        listed = f"wavelength = {{{', '.join(map(str, WAVELENGTHS[bands]))}}}"
        return write_envi(tmp_path / folder, VALUES[bands], interleave, listed)

    cube = open_cube([scan("vnir", [0, 1], "bip"), scan("swir", [2, 3], "bil")])
    assert_array_equal(cube, VALUES)
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    scan("vnir_again", [0, 1], "bsq")
    scans = open_cube(tmp_path / "vnir*" / "scene.*")
    assert scans.dims == ("band", "file", "y", "x")
    assert_array_equal(scans, np.stack([VALUES[:2]] * 2, axis=1))


@pytest.mark.parametrize(
    ("transform", "values", "message"),
    [
        (UPRIGHT @ Affine.scale(2), VALUES[:1], r"another pixel size.*60 by -60.*30 by -30"),
        (UPRIGHT @ Affine.translation(0.5, 0), VALUES[:1], "shifted.*0.50 columns"),
        (UPRIGHT, VALUES[:1, :10], "(10|20) x 30 pixels.*(10|20) x 30 pixels"),
    ],
)
def test_grids_that_do_not_match_say_how(tmp_path, transform, values, message):
    with pytest.raises(UnmixError, match=message):
        open_cube([write(tmp_path / "B2.tif"), write(tmp_path / "B3.tif", values, transform)])


def test_other_faults_of_a_set_of_files(tmp_path):
    paths = [write(tmp_path / f"{day}_{band}.tif") for day in (20240101, 20240201) for band in "ab"]
    with create_tiff(tmp_path / "zone.tif", VALUES[:1]) as file:
        file.crs = "EPSG:32633"
    for given, message in [
        ([paths[0], tmp_path / "zone.tif"], "another CRS.*33N.*32N"),
        (paths[:3], "20240201_a.tif has"),
        ([*paths, write(tmp_path / "extra.tif")], "extra.tif has no date"),
        ([paths[0], tmp_path / "absent.tif"], "no file"),
        ([*paths[:2], write(tmp_path / "20240101_b.tiff")], "same bands of the same pixels"),
        (tmp_path / "*.jp2", "No file matches"),
        ([], "list of paths"),
    ]:
        with pytest.raises(UnmixError, match=message):
            open_cube(given)


def write_scene(folder, level, date="2024-06-01", craft="LANDSAT_8"):
    """The keys of a Collection 2 file, in its order: those of level 2 hide those of level 1."""
    names = {n: f"{level}_{date}_B{n}.TIF" for n in (2, 3, 4, 5, 8, 10)}
    lines = [f'PROCESSING_LEVEL = "{level}"', f'SPACECRAFT_ID = "{craft}"', "SUN_ELEVATION = 30.0"]
    lines += [f"DATE_ACQUIRED = {date}", 'FILE_NAME_QUALITY_L1_PIXEL = "QA_PIXEL.TIF"']
    lines += [f'FILE_NAME_BAND_{n} = "{name}"' for n, name in names.items()]
    for gain, offset in [(2.75e-5, -0.2), (2e-5, -0.1)][level == "L1TP" :]:
        lines += [f"REFLECTANCE_MULT_BAND_{n} = {gain}" for n in names]
        lines += [f"REFLECTANCE_ADD_BAND_{n} = {offset}" for n in names]
    for place, name in enumerate(names.values()):
        write(folder / name, (VALUES[[place % 4]] - 1) * 20)
    write(folder / "QA_PIXEL.TIF", np.where(VALUES[:1] == 5, 22280, 21824).astype("u2"))
    (folder / "scene_MTL.txt").write_text("\r\n    ".join([*lines, 'PROCESSING_LEVEL = "L1TP"']))
    return folder / "scene_MTL.txt"


@pytest.mark.parametrize(("level", "gain"), [("L2SP", 2.75e-5), ("L1TP", 4e-5)])
def test_a_landsat_scene_is_reflectance_with_wavelengths(tmp_path, level, gain):
    cube = open_cube(write_scene(tmp_path, level))
    expected = (VALUES - 1.0) * 20 * gain - 0.2
    expected[0, 0, 0] = np.nan
    assert_allclose(cube, expected, atol=1e-6)
    assert_array_equal(cube.wavelength, [482, 561.5, 654.5, 865])
    assert cube.time == np.datetime64("2024-06-01")
    assert np.argwhere(cube.unmix.mask("QA_PIXEL")[1].isnull().values).tolist() == [[0, 4]]


def test_landsat_scenes_make_a_series_only_if_they_are_alike(tmp_path):
    first = write_scene(tmp_path / "a", "L2SP")
    write_scene(tmp_path / "b", "L2SP", "2024-06-09", "LANDSAT_9")
    assert open_cube(tmp_path / "*" / "*").shape == (4, 2, 20, 30)
    with pytest.raises(UnmixError, match="top-of-atmosphere"):
        open_cube([first, write_scene(tmp_path / "c", "L1TP", "2024-07-01")])
    with pytest.raises(UnmixError, match="bands differ"):
        open_cube([first, write_scene(tmp_path / "d", "L2SP", "2024-07-01", "LANDSAT_7")])
    with pytest.raises(UnmixError, match="not beside it"):
        open_cube(first.rename(tmp_path / first.name))


# In a process of its own, since GDAL may hold the GIL while it waits for an answer.
_SERVER = """
import http.server, pathlib, re

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/a.tif?key=secret":
            return self.send_error(404)
        whole = pathlib.Path("a.tif").read_bytes()
        span = re.findall(r"\\d+", self.headers.get("Range", ""))
        first, last = map(int, span or (0, len(whole)))
        part = whole[first : last + 1]
        self.send_response(206 if span else 200)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(whole)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part if self.command == "GET" else b"")

    do_HEAD = do_GET

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    command = [sys.executable, "-c", _SERVER]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        yield f"http://127.0.0.1:{server.stdout.readline().strip()}"
        server.kill()


def test_a_cog_opens_at_a_url_and_its_signature_stays_private(tmp_path, served):
    with create_tiff(tmp_path / "a.tif", VALUES, tiled=True, blockxsize=16, blockysize=16) as file:
        file.scales, file.descriptions = [0.5] * 4, [f"{centre} nm" for centre in WAVELENGTHS]
    key = "?key=" + "secret"
    cube = open_cube(f"{served}/a.tif{key}")
    assert_array_equal(cube, VALUES / 2)
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    assert cube.attrs["source"] == f"{served}/a.tif"
    with pytest.raises(UnmixError, match=r"b\.tif.*404") as caught:
        open_cube(f"{served}/b.tif{key}")
    assert "secret" not in "".join(traceback.format_exception(caught.value))

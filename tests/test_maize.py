"""The download of the maize kernel, against a server on loopback."""

import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from xunmix import UnmixError
from xunmix.datasets import maize, maize_kernel

VALUES = np.arange(24, dtype="<u2").reshape(2, 4, 3)
HEADER = "ENVI\ninterleave = bil\nsamples = 3\nlines = 2\nbands = 4\ndata type = 12\n"


@pytest.fixture
def served(tmp_path):
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / maize.HEADER).write_text(HEADER)
    VALUES.tofile(folder / maize.DATA)
    return folder


@pytest.fixture
def fetch(served, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield partial(
            maize_kernel, tmp_path / "cache", url=f"http://127.0.0.1:{server.server_port}"
        )
        server.shutdown()


@pytest.fixture
def stand_in(served, monkeypatch):
    """Pin the checksums of the small files that are served."""
    sums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in served.iterdir()}
    monkeypatch.setattr(maize, "CHECKSUMS", sums)


@pytest.mark.usefixtures("stand_in")
def test_the_files_are_fetched_once(fetch, served):
    np.testing.assert_array_equal(fetch().transpose("y", "band", "x"), VALUES)
    shutil.rmtree(served)
    assert "PlantCV" in fetch().attrs["credit"]


@pytest.mark.usefixtures("stand_in")
def test_a_damaged_copy_is_fetched_again(fetch, tmp_path):
    fetch()
    (tmp_path / "cache" / maize.DATA).write_bytes(bytes(VALUES.nbytes))
    assert fetch().max() == VALUES.max()


def test_other_content_is_refused_and_not_kept(fetch, tmp_path):
    with pytest.raises(UnmixError, match="SHA256"):
        fetch()
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.usefixtures("stand_in")
def test_a_missing_file_names_the_ways_out(fetch, served):
    (served / maize.DATA).unlink()
    with pytest.raises(UnmixError, match=r"(?s)404.*url=, or put"):
        fetch()


def test_the_pinned_checksums_are_those_of_the_real_files(fetch, served, real_data):
    for name in maize.CHECKSUMS:
        shutil.copyfile(real_data / "files" / "maize_kernel" / name, served / name)
    cube = fetch()
    assert (cube.shape, float(cube.max())) == ((580, 31, 43), 2887)

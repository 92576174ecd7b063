"""A real scene: one maize kernel, fetched from its makers' repository."""

from os import PathLike
from pathlib import Path

import xarray as xr

from xunmix.errors import UnmixError, require
from xunmix.io.cube import open_cube

COMMIT = "3ffe3d81e1a08fef82091422ea9a3a5ec6fc0838"
URL = f"https://raw.githubusercontent.com/danforthcenter/plantcv/{COMMIT}/tests/testdata/"
HEADER, DATA = "corn-kernel-hyperspectral.hdr", "corn-kernel-hyperspectral.raw"
CHECKSUMS = {
    HEADER: "sha256:a2601d42ee03e71b8426ee8d11596af85c0f4504373640bc51ecac03ae98497b",
    DATA: "sha256:5b674ce27d97eef9c3a0e3957a1c39d84ec40d90a9e7c521dade50e089dfa860",
}
CREDIT = "PlantCV, Donald Danforth Plant Science Center; MPL-2.0"


def maize_kernel(cache: str | PathLike[str] | None = None, *, url: str = URL) -> xr.DataArray:
    """A real image of a maize kernel: 31 x 43 pixels of raw counts in 580 bands, 367 to 1048 nm.

    The first call downloads 1.5 MB from the test data of PlantCV (Donald Danforth Plant Science
    Center, MPL-2.0). Every call checks both files against their SHA-256.

    Parameters
    ----------
    cache : str or path, optional
        The folder that keeps the files. By default ``xunmix`` in the user's cache folder.
    url : str
        The folder to download from, for a mirror.

    Returns
    -------
    DataArray
        A lazy cube, as from :func:`xunmix.open_cube`.
    """
    pooch = require("pooch", "all")
    folder = Path(pooch.os_cache("xunmix") if cache is None else cache).expanduser()
    files = pooch.create(folder, url.rstrip("/") + "/", registry=CHECKSUMS)
    try:
        paths = {name: files.fetch(name) for name in CHECKSUMS}
    except (OSError, ValueError) as error:  # of the network, and of a checksum
        raise UnmixError(
            f"Cannot fetch the maize kernel from {url}: {error}\n"
            f"Pass a mirror as url=, or put {HEADER} and {DATA} in {folder}."
        ) from error
    return open_cube(paths[DATA]).assign_attrs(credit=CREDIT)

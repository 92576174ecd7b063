"""Opening a raster with GDAL, and reading its georeferencing."""

import contextlib
import threading
import warnings
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import rasterio
import xarray as xr

from xunmix.cube.georef import grid_coords

# Overlapping `catch_warnings` blocks in dask's threads would leave the user's filters changed.
_WARNINGS_LOCK = threading.Lock()
_SETTINGS = {
    # GDAL would leave an index beside a large gzipped file.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",
    # In one big read, the missing end of a flat file comes as zeros and not as an error.
    "GDAL_ONE_BIG_READ": "NO",
}


@contextlib.contextmanager
def open_raster(path: Path | str, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """``rasterio.open`` without its warning on laboratory images, which are not georeferenced."""
    # On a server, GDAL would list the folder and ask for each sidecar file, for every block.
    remote = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"} if "://" in str(path) else {}
    with rasterio.Env(**_SETTINGS, **remote):
        with _WARNINGS_LOCK, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            raster = rasterio.open(path, mode, **profile)
        with raster:
            yield raster


def raster_coords(raster: Any, shape: tuple[int, int]) -> dict[Hashable, xr.Variable]:
    """The coordinates of a grid with an open raster's transform and CRS, if it has any."""
    on_earth = raster.crs is not None and (raster.crs.is_projected or raster.crs.is_geographic)
    if raster.transform.is_identity:
        return {}
    return grid_coords(raster.transform, raster.crs.to_wkt() if on_earth else None, shape)

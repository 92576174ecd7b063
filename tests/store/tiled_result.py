"""A result as the fitting calls build it: maps and a count that share one kernel for each tile."""

import os
import signal
from pathlib import Path

import dask.array as da
import numpy as np
import rioxarray  # noqa: F401
import xarray as xr

from xunmix.schema import FORMAT_VERSION

ROWS, COLUMNS = 24, 10


def kernel(block, log, block_id):
    """Logs each run as a line. A file ``kill`` or ``fail`` beside the log names a run to end at."""
    if log is not None:
        with Path(log).open("a") as lines:
            lines.write(f"{block_id}\n")
        kill, fail = Path(log).with_name("kill"), Path(log).with_name("fail")
        if _claims(kill, log):
            os.kill(os.getpid(), signal.SIGKILL)
        if _claims(fail, log):
            raise RuntimeError("the source is gone")
    return np.concatenate([block, 1 - block, block**2]).astype("f4")


def _claims(order, log):
    try:
        if len(runs(log)) < int(order.read_text()):
            return False
        order.unlink()
    except FileNotFoundError:
        return False
    return True


def runs(log):
    return Path(log).read_text().splitlines() if Path(log).exists() else []


def tiled_result(log=None, chunks=(4, COLUMNS), cube_seed=0, fit=1.0, columns=COLUMNS):
    cube = np.random.default_rng(cube_seed).random((1, ROWS, columns))
    cube[0, ::5, 3] = np.nan
    tiles = da.from_array(cube, chunks=(1, *chunks))
    planes = tiles.map_blocks(
        kernel, log and str(log), chunks=(3, *tiles.chunks[1:]), meta=np.empty((0, 0, 0), "f4")
    )
    result = xr.Dataset(
        {
            "endmembers": (("endmember", "band"), fit * np.array([[0.123456, 2, np.nan]] * 2)),
            "band_used": ("band", [True, True, False]),
            "abundances": (("endmember", "y", "x"), planes[:2]),
            "rmse": (("y", "x"), planes[2], {"units": "1"}),
            "n_invalid": ((), da.isnan(planes[2]).sum()),
        },
        {
            "endmember": ["soil", "Grün/grass"],
            "wavelength": ("band", [500.0, 600, 700]),
            "y": 5000.0 - 30 * np.arange(ROWS),
            "x": 300.0 + 30 * np.arange(columns),
        },
        {"xunmix_format": FORMAT_VERSION, "seed": 0},
    )
    return result.rio.write_crs(32632).rio.write_transform()


def assert_same(stored, result):
    """Equal in values, labels and attributes. The grid mapping moves from encoding to attribute."""
    stored, result = stored.compute(scheduler="sync"), result.compute(scheduler="sync")
    for variable in stored.variables.values():
        variable.attrs.pop("grid_mapping", None)
    xr.testing.assert_identical(stored, result)

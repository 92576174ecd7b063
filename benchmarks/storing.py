"""Seconds to write and to read a large result: ``python -m benchmarks.storing``.

The maps come from a zarr source through one multiplication, so that storage is nearly all the work.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

import xunmix

SHAPE = (8, 3000, 2000)  # 192 MB of float32
REPEATS = 3


def best(action):
    seconds = []
    for run in range(REPEATS):
        start = time.perf_counter()
        action(run)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, dims = Path(name), ("endmember", "y", "x")
        loaded = xr.Dataset({"abundances": (dims, np.random.default_rng(0).random(SHAPE, "f4"))})
        loaded.chunk(y=100).to_zarr(folder / "source", zarr_format=2)
        lazy = 0.5 * xr.open_zarr(folder / "source")
        strip = loaded.isel(y=slice(750))
        actions = {
            "to_zarr, lazy": lambda run: lazy.unmix.to_zarr(folder / f"a{run}", progress=False),
            "to_zarr, in memory": lambda run: loaded.unmix.to_zarr(folder / f"b{run}"),
            "open_result and load": lambda run: xunmix.open_result(folder / f"a{run}").load(),
            "to_geotiff, a quarter": lambda run: strip.unmix.to_geotiff(folder / f"{run}.tif"),
        }
        for label, action in actions.items():
            print(f"{label:<24}{best(action):.2f} s")


if __name__ == "__main__":
    main()

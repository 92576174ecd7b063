"""Small scenes, and cubes that count how often they are read."""

import threading
import uuid
import warnings

import dask.array as da
import numpy as np
import xarray as xr

import xunmix
from xunmix.errors import UnmixWarning

DIMS = ("y", "x", "band")


def scene(rows=128, columns=96, k=3, n_bands=24, seed=0):
    """An image at 30 dB and its spectra. The default has more pixels than a fit samples."""
    made = xunmix.datasets.mixtures(k, n_pixels=rows * columns, n_bands=n_bands, seed=seed)
    values = made.cube.values.reshape(rows, columns, n_bands)
    return xr.DataArray(values, dims=DIMS), made.endmembers.values


def short_sample(cube, k=3):
    """A posterior from chains too short to converge."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnmixWarning)
        return cube.unmix.sample(k, draws=20, chains=2)


class Counted:
    """Stands in for a file: ``reads`` has how often each value was read."""

    def __init__(self, cube, chunks):
        self.values, self.lock = cube.values, threading.Lock()
        self.reads = np.zeros(cube.shape, int)
        chunks = da.core.normalize_chunks(chunks, cube.shape)
        data = da.map_blocks(
            self.read, chunks=chunks, meta=self.values[:0, :0, :0], name=uuid.uuid4().hex
        )
        self.cube = cube.copy(data=data)

    def read(self, block_info=None):
        window = tuple(slice(*span) for span in block_info[None]["array-location"])
        with self.lock:
            self.reads[window] += 1
        return self.values[window].copy()

    def take(self):
        """The fewest and the most reads of any value since the last call."""
        counts = int(self.reads.min()), int(self.reads.max())
        self.reads[:] = 0
        return counts

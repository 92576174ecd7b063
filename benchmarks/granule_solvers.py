"""``abundances`` on a cube in memory, beside SPAMS and one matrix product, on one thread."""

from functools import partial

import dask
import numpy as np
import quadprog
import spams
import xarray as xr

from benchmarks.granule_scenes import Scene, simulated_spectra
from benchmarks.timing import best_of, print_table

ROWS, COLUMNS, BANDS = 800, 640, 200
PEER_PIXELS, EXACT_PIXELS = 40_000, 3_000


def exact(pixels, spectra):
    """Fully constrained abundances from a float64 quadratic programme for each pixel."""
    k, gram = len(spectra), spectra @ spectra.T
    constraints, bounds = np.column_stack([np.ones(k), np.eye(k)]), np.eye(k + 1)[0]
    return np.array(
        [quadprog.solve_qp(gram, spectra @ pixel, constraints, bounds, 1)[0] for pixel in pixels]
    )


def rows_for(k, options):
    spectra = simulated_spectra(k, BANDS, seed=k)
    last = Scene(spectra, ROWS, COLUMNS, seed=k).cube().compute().drop_vars("wavelength")
    first = xr.DataArray(np.moveaxis(last.values, -1, 0).copy(), dims=("band", "y", "x"))
    pixels, single = last.values.reshape(-1, BANDS), spectra.astype(np.float32)
    truth = exact(pixels[:EXACT_PIXELS].astype(float), spectra)
    columns = (np.asfortranarray(each.T, float) for each in (pixels[:PEER_PIXELS], spectra))
    peer = partial(spams.decompSimplex, *columns, computeXtX=True, numThreads=1)
    peer_rate = PEER_PIXELS / best_of(peer, options)
    peer_error = np.abs(peer().toarray().T[:EXACT_PIXELS] - truth).max()
    products = {
        "band last": (last, lambda: pixels @ single.T),
        "band first": (first, lambda: single @ first.values.reshape(BANDS, -1)),
    }
    for layout, (cube, product) in products.items():
        call = partial(cube.unmix.abundances, spectra)
        error = np.abs(call().abundances.values.reshape(k, -1).T[:EXACT_PIXELS] - truth).max()
        rate, floor = (len(pixels) / best_of(job, options) for job in (call, product))
        yield (
            k,
            layout,
            f"{rate / 1e3:.0f} ({error:.0e})",
            f"{peer_rate / 1e3:.0f} ({peer_error:.0e})",
            f"{floor / 1e3:.0f}",
            f"{rate / peer_rate:.1f}",
            f"{floor / rate:.1f}",
        )


def abundances(options):
    print(f"{ROWS} x {COLUMNS} x {BANDS} in memory: thousand pixels a second (largest error)")
    headings = ("K", "Layout", "xunmix", "SPAMS", "Floor", "Times SPAMS", "Time over floor")
    with dask.config.set(scheduler="synchronous"):
        print_table(headings, (row for k in (4, 8, 16) for row in rows_for(k, options)))

"""Map speed on whole and on dirty pixels, on one thread: ``python -m benchmarks.values``."""

import time

import dask
import numpy as np
import xarray as xr

import xunmix  # noqa: F401

SIZES = {(6, 3): 1000, (200, 5): 700}  # (bands, spectra): the side of the image


def rate(cube: xr.DataArray, known: object) -> float:
    """Millions of pixels a second, at best of three."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        cube.unmix.abundances(known)
        seconds.append(time.perf_counter() - start)
    return cube[0].size / min(seconds) / 1e6


def main() -> None:
    rng = np.random.default_rng(0)
    for (n_bands, k), side in SIZES.items():
        spectra = rng.uniform(0.1, 0.6, (k, n_bands))
        clean = rng.dirichlet(np.ones(k), (side, side)) @ spectra
        values = rng.normal(clean, 0.003).astype("float32").transpose(2, 0, 1).copy()
        whole = xr.DataArray(values, dims=("band", "y", "x"))
        cubes = {
            "whole": whole,
            "half empty": whole.where(whole.y < side // 2),
            "1% missing": whole.where(rng.random(values.shape) > 0.01),
            "0.1% saturated": whole.clip(max=np.quantile(values, 0.999)),
        }
        posterior = whole[:, :64].unmix.abundances(spectra, uncertainty=True)
        for name, cube in cubes.items():
            rates = rate(cube, spectra), rate(cube[:, ::4], posterior)
            print(f"{n_bands} bands, {name}: {rates[0]:.2f}, with intervals {rates[1]:.2f}")


if __name__ == "__main__":
    with dask.config.set(scheduler="sync"):
        main()

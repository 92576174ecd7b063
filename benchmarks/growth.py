"""How the time of `nmf` grows with bands and endmembers: python -m benchmarks.growth"""

import warnings

import dask
from threadpoolctl import threadpool_limits

import xunmix
from benchmarks.timing import timed
from tests.support.scenes import simulated
from tests.support.scores import angle

SERIES = ([(4, 400, 400), (4, 400, 4000)], [(8, 3600, 224), (24, 3600, 224), (32, 3600, 224)])

if __name__ == "__main__":
    warnings.simplefilter("ignore", xunmix.UnmixWarning)
    with threadpool_limits(1), dask.config.set({"scheduler": "sync", "xunmix.progress": False}):
        simulated().cube.unmix.nmf(3)  # compiles
        print("| k | Pixels | Bands | CPU seconds | Over the first | Angle |")
        for series in SERIES:
            times = []
            for k, n_pixels, n_bands in series:
                case = simulated(k, n_pixels=n_pixels, n_bands=n_bands, snr=40, seed=11)
                result, seconds = timed(case.cube.unmix.nmf, k)
                times.append(seconds)
                cells = f"{seconds:.2f} | {seconds / times[0]:.1f} | {angle(result, case):.2f}"
                print(f"| {k} | {n_pixels} | {n_bands} | {cells} |", flush=True)

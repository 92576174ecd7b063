"""Time ``open_cube`` on ENVI files against the same blocks read through a raw memmap.

Both sides produce float32 blocks on one thread, from a file in the page cache. "memmap" only
converts; ``open_cube`` also parses the header, scales the integers and puts NaN for no data.

    python -m benchmarks.reading [--rows 1000] [--repeats 5]
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from xunmix.io.cube import open_cube

BANDS, COLUMNS = 224, 600
AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}
FIELDS = {
    "float32": "data type = 4\ndata ignore value = -9999",
    "int16": "data type = 2\ndata ignore value = -9999\nreflectance scale factor = 10000",
}


def write_scene(path: Path, rows: int, interleave: str, dtype: str) -> tuple[int, ...]:
    """Write noise with a margin of no data, and return the stored shape."""
    values = np.random.default_rng(0).integers(10_000, size=(BANDS, rows, COLUMNS), dtype="int16")
    values[:, :, : COLUMNS // 10] = -9999
    stored = values.transpose(AXES[interleave]).astype(dtype, order="C")
    stored.tofile(path)
    path.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = {COLUMNS}\nlines = {rows}\nbands = {BANDS}\n"
        f"interleave = {interleave}\n{FIELDS[dtype]}\n"
    )
    return stored.shape


def read_with_memmap(path: Path, dtype: str, shape: tuple, row_axis: int, heights: tuple) -> None:
    stored = np.memmap(path, dtype, "r", shape=shape)
    for top, bottom in itertools.pairwise([0, *itertools.accumulate(heights)]):
        np.array(stored[(slice(None),) * row_axis + (slice(top, bottom),)], np.float32)


def read_with_open_cube(path: Path) -> None:
    blocks = open_cube(path).data
    corners = blocks.map_blocks(lambda block: block[:1, :1, :1].copy(), chunks=(1, 1, 1))
    corners.compute(scheduler="synchronous")


def seconds(job: Callable[[], None]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print(f"{options.rows} x {COLUMNS} pixels, {BANDS} bands, best of {options.repeats}\n")
    print("| Stored as | memmap (s) | open_cube (s) | Ratio |\n|---|---|---|---|")
    for dtype, interleave in itertools.product(FIELDS, AXES):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "scene.img")
            shape = write_scene(path, options.rows, interleave, dtype)
            heights, row_axis = open_cube(path).chunksizes["y"], AXES[interleave].index(1)
            jobs = (
                partial(read_with_memmap, path, dtype, shape, row_axis, heights),
                partial(read_with_open_cube, path),
            )
            # In turns, so that a change in the machine's load meets both alike.
            raw, ours = np.min([[seconds(job) for job in jobs] for _ in range(options.repeats)], 0)
        print(f"| {dtype} {interleave.upper()} | {raw:.3f} | {ours:.3f} | {ours / raw:.2f} |")


if __name__ == "__main__":
    main()

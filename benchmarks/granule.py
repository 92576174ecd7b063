"""Speed and memory on whole granules, as Markdown tables.

    python -m benchmarks.granule [PART ...] [--folder DIR] [--cpu]

It needs the ``bench`` extra, Linux for peak memory, and about 7 GB of disk. Compilation is left
out, and files are read from the page cache.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before NumPy loads

import dask

from benchmarks.granule_calls import calls
from benchmarks.granule_passes import memory, passes
from benchmarks.granule_rare import rare
from benchmarks.granule_scenes import GRANULE, TILE_ROWS
from benchmarks.granule_solvers import abundances

PARTS = {part.__name__: part for part in (abundances, passes, memory, rare, calls)}


def parse():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    add("--folder", type=Path, help="keep the scenes here for the next run")
    add("--rows", type=int, default=GRANULE[0], help="fewer make a quick trial")
    add("--repeats", type=int, default=3, help="short timings are the best of this many")
    add("--cpu", action="store_true", help="report CPU time, for a machine that is busy")
    add("--draws", type=int, help="of each chain; by default sampling runs until converged")
    add("--seed", type=int, default=0, help="of the rare materials")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    if options.rows % TILE_ROWS:
        parser.error(f"--rows must be a multiple of {TILE_ROWS}")
    return options


def main():
    options = parse()
    with tempfile.TemporaryDirectory() as scratch, dask.config.set({"xunmix.progress": False}):
        options.scratch, options.folder = Path(scratch), options.folder or Path(scratch)
        options.folder.mkdir(parents=True, exist_ok=True)
        for name in options.parts or PARTS:
            start = time.perf_counter()
            PARTS[name](options)
            print(f"({name} took {time.perf_counter() - start:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()

"""Wall time of ``xunmix demo`` in new processes: the first call ever, and later ones."""

import os
import subprocess
import sys
import tempfile
import time


def seconds(*arguments, folder):
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": folder}
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as folder:
    demo = ("-m", "xunmix", "demo")
    print(f"First demo, which compiles: {seconds(*demo, '--no-report', folder=folder):.1f} s")
    for name, arguments in {
        "Imports": ("-c", "import xunmix.cli, zarr"),
        "Demo": (*demo, "--no-report"),
        "Demo with its report": demo,
    }.items():
        print(f"{name}: {min(seconds(*arguments, folder=folder) for _ in range(3)):.1f} s")

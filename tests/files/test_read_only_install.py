"""The package works where numba can keep no cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import xunmix

SCRIPT = """
import xunmix, double
from xunmix.core.numerics.jit import compilation_notice
with compilation_notice():
    print(double.double(21))
"""
MODULE = "from xunmix.core.numerics.jit import kernel\n@kernel\ndef double(x): return 2 * x\n"


def test_kernels_compile_without_a_cache(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(xunmix.__file__).parent, tmp_path / "xunmix", ignore=ignored)
    (tmp_path / "double.py").write_text(MODULE)
    # Permissions do not bind root, but a file in the place of a folder does.
    for folder in {module.parent for module in tmp_path.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home = str(tmp_path / "double.py")
    env = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout == "42\n", run.stderr
    assert "set NUMBA_CACHE_DIR" in run.stderr

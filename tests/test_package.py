"""The package's layers, and what importing it leaves alone."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import xunmix

PACKAGE = Path(xunmix.__file__).parent
# From the bottom up. A module imports from its own part and from lower rows only.
LAYERS = [
    {"errors", "version"},
    {"files", "model"},
    {"core"},
    {"tiles"},
    {"arguments", "schema"},
    {"cube"},
    {"spectra"},
    {"result"},
    {"calls"},
    {"io", "metrics"},
    {"datasets", "plot"},
    {"accessor"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}

_IMPORT = """
import json, os, sys, warnings
import dask.array, numba, numpy, pandas, rioxarray, scipy.optimize, scipy.special, threadpoolctl
import xarray, zarr
from numba.core import event

def settings():
    threads = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
    return {
        "dask": repr(dask.config.config),
        "environment": dict(os.environ),
        "numpy": repr((numpy.geterr(), numpy.get_printoptions())),
        "threads": threads,
        "warnings": repr(warnings.filters),
        "xarray": repr(dict(xarray.get_options())),
        "zarr": repr(zarr.config.config),
    }

before = settings()
with event.install_recorder("numba:compile") as compiled:
    import xunmix
print(json.dumps({
    "changed": [name for name, value in settings().items() if value != before[name]],
    "compiled": len(compiled.buffer),
    "matplotlib": "matplotlib" in sys.modules,
}))
"""


@pytest.fixture(scope="module")
def imports():
    return list(_imports())


def _imports():
    """(part, path, dotted name) for every import in the package, those in functions too."""
    for path in sorted(PACKAGE.rglob("*.py")):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"a relative import in {path}"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, path, prefix + alias.name) for alias in node.names)


def test_imports_point_downward(imports):
    upward = []
    for part, path, name in imports:
        package, target, *_ = [*name.split("."), "__init__"]
        target = target if target in LEVEL else "__init__"
        if package == "xunmix" and target != part and LEVEL[target] >= LEVEL[part]:
            upward.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert not upward


def test_the_core_knows_neither_xarray_nor_dask(imports):
    used = {name.split(".")[0] for part, _, name in imports if LEVEL[part] <= LEVEL["core"]}
    assert "numba" in used
    assert not used & {"xarray", "dask", "distributed", "rioxarray"}


def test_importing_compiles_nothing_and_changes_no_setting():
    run = subprocess.run(
        [sys.executable, "-c", _IMPORT], capture_output=True, check=True, cwd=PACKAGE.parent
    )
    assert json.loads(run.stdout) == {"changed": [], "compiled": 0, "matplotlib": False}

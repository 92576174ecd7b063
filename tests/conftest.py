import hashlib
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# numba's cache misses a change to a callee in another file, so key it on all the kernels.
_KERNELS = b"".join(path.read_bytes() for path in sorted(ROOT.glob("xunmix/core/**/*.py")))
_CACHE = ROOT / ".numba_cache" / hashlib.sha256(_KERNELS).hexdigest()[:12]
os.environ.setdefault("NUMBA_CACHE_DIR", str(_CACHE))


def pytest_configure(config):
    # In pyproject.toml, this filter would import the kernels before their cache is chosen.
    config.addinivalue_line("filterwarnings", "error::xunmix.errors.UnmixWarning")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scenes and files, which is no part of the repository."""
    from tests.support.scenes import DATA  # imports numba, so only once its cache is chosen

    if not DATA.is_dir():
        pytest.skip("no real data: set XUNMIX_TEST_DATA")
    return DATA


@pytest.fixture(autouse=True)
def _figures_are_closed():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")

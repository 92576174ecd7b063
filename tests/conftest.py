import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scenes and files, which is no part of the repository."""
    folder = Path(os.environ.get("XUNMIX_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set XUNMIX_TEST_DATA")
    return folder

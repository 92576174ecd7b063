"""Hyperspectral unmixing with honest uncertainty. Importing it registers ``.unmix``."""

from xunmix import datasets, metrics
from xunmix.accessor import UnmixAccessor
from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.cube import open_cube, open_emit_mask
from xunmix.io.library import open_library
from xunmix.io.store import open_result
from xunmix.model import Model
from xunmix.result.summary import Summary
from xunmix.version import __version__

__all__ = [
    "Model",
    "Summary",
    "UnmixAccessor",
    "UnmixError",
    "UnmixWarning",
    "__version__",
    "datasets",
    "metrics",
    "open_cube",
    "open_emit_mask",
    "open_library",
    "open_result",
]

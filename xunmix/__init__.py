"""Hyperspectral unmixing with honest uncertainty. Importing it registers ``.unmix``."""

from xunmix.accessor import UnmixAccessor
from xunmix.errors import UnmixError, UnmixWarning
from xunmix.version import __version__

__all__ = ["UnmixAccessor", "UnmixError", "UnmixWarning", "__version__"]

"""Open a hyperspectral file as a lazy cube. Each format or sensor has one module."""

from xunmix.io.cube.emit import open_emit_mask
from xunmix.io.cube.open import open_cube

__all__ = ["open_cube", "open_emit_mask"]

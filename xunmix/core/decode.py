"""Stored numbers to float32 in a single pass over memory."""

import numpy as np

from xunmix.core.jit import Array, kernel


@kernel
def scale_and_blank(stored: Array, gain: float, fill: float, other_fill: float, out: Array) -> None:
    """``out = stored * gain``, or NaN where ``stored`` equals either fill, on flat arrays."""
    for i in range(stored.size):
        is_fill = (stored[i] == fill) | (stored[i] == other_fill)
        out[i] = np.float32(np.nan) if is_fill else np.float32(stored[i]) * gain

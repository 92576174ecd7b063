"""Stored numbers to float32 in a single pass over memory."""

import numpy as np

from xunmix.core.numerics.jit import Array, kernel


@kernel
def scale_and_blank(stored: Array, stride: int, gain: float, fills: tuple, out: Array) -> None:
    """``out = stored * gain``, or NaN where ``stored`` equals either of two fills.

    ``stored`` is flat, and holds the run for each row of ``out`` every ``stride`` values.
    """
    for row in range(out.shape[0]):
        source, target = stored[row * stride : row * stride + out.shape[1]], out[row]
        for i in range(target.size):
            is_fill = (source[i] == fills[0]) | (source[i] == fills[1])
            target[i] = np.float32(np.nan) if is_fill else np.float32(source[i]) * gain

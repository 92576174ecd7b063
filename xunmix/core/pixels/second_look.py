"""Which pixels of a strip are worth mending, at the speed of reading them."""

import numpy as np

from xunmix.core.numerics.jit import Array, helper, kernel
from xunmix.core.pixels.projection import as_compiled, as_runs

_AT_ONCE = 256  # pixels, whose values in one band are compared together


def worth_mending(strip: Array, used: Array, levels: Array | None, is_bad: Array) -> Array:
    """The flat places of the bad pixels that are not empty, and of those that hold a mark.

    ``levels`` are the (3, band) marks, if any was found. ``is_bad`` is (pixel,).
    """
    strip, has_marks = as_compiled(strip), levels is not None
    with np.errstate(over="ignore"):
        levels = np.full((3, len(used)), np.nan if levels is None else levels, strip.dtype)
    return np.flatnonzero(_search(*as_runs(strip), used, levels, has_marks, is_bad))


@helper
def _tells(value: float, first: float, is_bad: bool, a: float, b: float, c: float) -> bool:
    """An empty pixel has only NaN and its first value."""
    return is_bad & (value == value) & (value != first) | (value == a) | (value == b) | (value == c)


@kernel
def _search(
    flat: Array,
    shape: tuple,
    steps: tuple,
    used: Array,
    levels: Array,
    has_marks: bool,
    is_bad: Array,
) -> Array:
    """The inner loop runs along memory: over bands within a pixel, or else over pixels."""
    n_runs, length, n_bands = shape
    found, lead = np.zeros(len(is_bad), np.bool_), np.argmax(used) * steps[2]
    fill, floor, ceiling = levels[0], levels[1], levels[2]
    for run in range(n_runs):
        for start in range(0, length, _AT_ONCE):
            count, at = min(_AT_ONCE, length - start), run * steps[0] + start * steps[1]
            part, bad = (
                found[run * length + start :][:count],
                is_bad[run * length + start :][:count],
            )
            if steps[1] == 1 and (has_marks or bad.sum() > 8):
                firsts = flat[at + lead :]
                for m in range(n_bands):
                    row, a, b, c = flat[at + m * steps[2] :], fill[m], floor[m], ceiling[m]
                    for p in range(count * used[m]):
                        part[p] |= _tells(row[p], firsts[p], bad[p], a, b, c)
                continue
            for p in range(count):
                if not (has_marks or bad[p]):
                    continue
                pixel, is_told = flat[at + p * steps[1] :], False
                first, own = pixel[lead], bad[p]
                if steps[2] == 1:
                    for m in range(n_bands):
                        is_told |= used[m] & _tells(
                            pixel[m], first, own, fill[m], floor[m], ceiling[m]
                        )
                else:
                    for m in range(n_bands):
                        value = pixel[m * steps[2]]
                        is_told |= used[m] & _tells(
                            value, first, own, fill[m], floor[m], ceiling[m]
                        )
                part[p] = is_told
    return found

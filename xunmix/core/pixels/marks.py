"""Values that stand for something else than a measurement, though nobody declared them.

Noise spreads measurements over many values, so one that many different pixels share exactly was
put there. At an end of a band's range it is a bound, where the sensor saturated or the product was
clipped. Anywhere else it is a fill.
"""

from typing import NamedTuple

import numpy as np

from xunmix.core.numerics.jit import Array
from xunmix.core.pixels.validity import MOST_MISSING

_FEWEST_LEVELS = 32  # with fewer distinct values, measurements repeat and the range is unsure
_FEWEST_PILED, _FEWEST_APART = 8, 3  # pixels that share a value, beside the others or far from them
_NEIGHBOURS = 3  # distinct values on each side, whose counts show what chance gives
# A pile over its fullest neighbour. Within the range there are far more levels to pile by chance.
_PILED_AT_END, _PILED_WITHIN = 3, 10
_FAR_COPIES = 3  # ranges of the other pixels; copies that are nearer may be a planted material
_TESTED_PIXELS = 512
_EXACT = 1e-6  # a singular value this far under the largest is float32's rounding


class Marks(NamedTuple):
    """One value of each kind for each band, or NaN. All are (band,)."""

    fill: Array
    floor: Array
    ceiling: Array

    @classmethod
    def none(cls, n_bands: int) -> "Marks":
        return cls(*np.full((3, n_bands), np.nan))

    @property
    def found(self) -> bool:
        return not np.isnan(self).all()

    def on(self, bands: Array) -> "Marks":
        return Marks(*(each[bands] for each in self))

    def read(self, values: Array) -> tuple[Array, Array]:
        """(pixel, band) values with NaN for fills, and sides: 1 at a ceiling and -1 at a floor."""
        at_floor = values == self.floor
        # A pixel that is mostly at the floor is black there, as a lake is. The few other values
        # would put it far below, wherever their own errors lead.
        at_floor &= at_floor.mean(axis=1, keepdims=True) <= MOST_MISSING
        sides = (values == self.ceiling).astype(np.int8) - at_floor
        return np.where(values == self.fill, np.nan, values), sides


def find_marks(values: Array) -> Marks:
    """From (pixel, band) values that are NaN where they are known to be missing."""
    first, copies = _distinct(values)
    distinct = values[first]
    marks = np.column_stack([_band_marks(band) for band in np.sort(distinct.T)])
    if not np.isnan(marks).all():
        marks = _shared(marks, distinct)
        marks[1:] = np.nan if _are_exact_mixes(distinct) else marks[1:]
    if copies.max(initial=0) >= _FEWEST_APART and len(distinct) > _FEWEST_LEVELS:
        copied, others = distinct[copies.argmax()], np.delete(distinct, copies.argmax(), axis=0)
        # This is a flat border after each band was scaled by its own gain.
        if _is_apart(copied, *_ends(others), _FAR_COPIES).mean() > 0.9:
            marks[0] = copied
    return Marks(*marks)


def _distinct(values: Array) -> tuple[Array, Array]:
    """The first row of each distinct pixel, and how many rows hold it."""
    rows = np.ascontiguousarray(values)
    _, first, copies = np.unique(
        rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel(),
        return_index=True,
        return_counts=True,
    )
    return first, copies


def _band_marks(ordered: Array) -> Array:
    """The fill, floor and ceiling of one band's sorted values."""
    marks = np.full(3, np.nan)
    if not (ordered[_FEWEST_APART - 1 :] == ordered[: 1 - _FEWEST_APART]).any():
        return marks
    starts = np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1]))
    levels, counts = ordered[starts], np.diff(starts, append=(~np.isnan(ordered)).sum())
    if len(levels) < _FEWEST_LEVELS:
        return marks
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        if counts[end] >= _FEWEST_APART and _is_apart(levels[end], *levels[rest][[0, -1]]):
            marks[0], levels, counts = levels[end], levels[rest], counts[rest]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(counts, _NEIGHBOURS), len(counts))
    beside = np.delete(windows, _NEIGHBOURS, axis=0).max(axis=0)
    excess = np.where(counts >= _FEWEST_PILED, counts / beside, 0)
    # Rescaled whole numbers make a comb, whose teeth are no piles.
    excess /= max(np.sort(excess[1:-1])[-2], 1)
    marks[1:] = np.where(excess[[0, -1]] > _PILED_AT_END, levels[[0, -1]], np.nan)
    if np.isnan(marks[0]) and excess[1:-1].max() > _PILED_WITHIN:
        marks[0] = levels[1 + excess[1:-1].argmax()]
    return marks


def _shared(marks: Array, values: Array) -> Array:
    """Lend each kind's commonest value to the bands that reach it too seldom to show a pile."""
    for kind in (2, 1, 0):  # Bounds come first, since other bands can still show one to be a fill.
        levels, counts = np.unique(marks[kind][~np.isnan(marks[kind])], return_counts=True)
        if counts.max(initial=0) < 2:
            continue
        level = levels[counts.argmax()]
        low, high = _ends(np.where(values == level, np.nan, values))
        fits = (_is_apart(level, low, high), level < low, level > high)[kind] | np.isnan(low)
        marks[kind, fits & np.isnan(marks[kind]) & (marks != level).all(axis=0)] = level
    return marks


def _ends(values: Array) -> tuple[Array, Array]:
    return np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)


def _is_apart(value: Array, low: Array, high: Array, ranges: float = 1) -> Array:
    return np.maximum(value - high, low - value) > ranges * (high - low)


def _are_exact_mixes(values: Array) -> bool:
    """Whether the other bands predict each band exactly, as they do where there is no noise.

    Values then repeat only because the spectra do, as where peaks stand on a baseline of zero.
    """
    values = values[~np.isnan(values).any(axis=1)][:_TESTED_PIXELS]
    if min(values.shape) < 2:
        return False
    _, singular_values, axes = np.linalg.svd(values, full_matrices=False)
    span = axes[singular_values > _EXACT * singular_values[0]]
    # A mark that was put into a band gives that band a direction of its own.
    return len(span) < len(axes) and np.square(span).sum(axis=0).max() < 1 - _EXACT

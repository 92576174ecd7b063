"""Differences of abundances between two dates, with the errors that do not cancel.

A pixel's standard deviation includes errors that come back on every date: those of the endmembers,
and the ways in which its own ground differs from them. The part that does not is measured from
the differences themselves, by their median, so that it holds while most of the scene is unchanged.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from xunmix.core.numerics.jit import Array

FALSE_ALARM_RATE = 0.01
_CLEAR = 2.0  # standard deviations from 0 and 1, within which a bound shrinks the differences
_FEWEST = 100  # values for a median; with fewer, no error is taken to cancel
_LEAST_PART = 0.01  # so that identical images keep an interval


class ChangeModel(NamedTuple):
    gain_sd: Array  # (endmember, endmember): of the share of i's change that is taken for j's
    level: float

    def maps(
        self, before: Array, after: Array, sd_before: Array, sd_after: Array, part: Array
    ) -> tuple[Array, ...]:
        """The difference, its sd and bounds, and the flag, from (..., endmember) values.

        ``part`` is the share of a pixel's standard deviation that is new on each date.
        """
        difference, k = after - before, before.shape[-1]
        own = part * np.hypot(sd_before, sd_after)
        shared = np.einsum("...i,ij->...j", difference**2, self.gain_sd**2)
        sd, reach = np.sqrt(own**2 + shared), ndtri(0.5 + self.level / 2)
        # The false alarms are divided among the materials. Two that sum to one are a single test.
        threshold = ndtri(1 - FALSE_ALARM_RATE / 2 / (k if k > 2 else 1))
        changed = (np.abs(difference) > threshold * own).any(axis=-1)
        flag = np.where(np.isnan(difference).all(axis=-1), np.nan, changed)
        maps = difference, sd, difference - reach * sd, difference + reach * sd, flag
        return tuple(each.astype(np.float32) for each in maps)


def new_part(before: Array, after: Array, sd_before: Array, sd_after: Array) -> Array:
    """For each endmember, from a sample of (pixel, endmember) values. It is at most one."""
    sd, middle = np.hypot(sd_before, sd_after), (before + after) / 2
    clear = (np.minimum(middle, 1 - middle) > _CLEAR * sd / np.sqrt(2)) & (sd > 0)
    parts = np.ones(before.shape[1])
    for j in np.flatnonzero(clear.sum(axis=0) >= _FEWEST):
        scores = np.abs(after - before)[clear[:, j], j] / sd[clear[:, j], j]
        parts[j] = np.median(scores) / ndtri(0.75)
    return parts.clip(_LEAST_PART, 1)

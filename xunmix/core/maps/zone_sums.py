"""Sums of abundances over zones, and how an error in the endmembers changes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xunmix.core.mixing.linear import LeastSquares
from xunmix.core.numerics.jit import Array

_STRIP = 16384
_ZONES_AT_ONCE = 128
MERGED_AT_ONCE = 4  # partial sums, each of which may be as large as the whole


class Sums(NamedTuple):
    """Over the zones that hold a pixel. All but the count are weighted by the pixels' areas."""

    zones: Array  # (zone,): their codes, in rising order
    count: Array  # type: ignore[assignment]
    weight: Array  # (zone,): the area
    total: Array  # (zone, k): of the abundances a
    spread: Array  # (zone, k): of their standard deviations
    variance: Array  # (zone, k): of that total, if the pixels were independent
    held: Array  # (zone, i, j): of a_i p_j, where p is the presence
    lost: Array  # (zone, j, i, l): of a_j a_i p_l

    @classmethod
    def merged(cls, parts: Sequence["Sums"]) -> "Sums":
        zones = np.unique(np.concatenate([part.zones for part in parts]))
        sums = [np.zeros((len(zones), *each.shape[1:])) for each in parts[0][1:]]
        for part in parts:
            rows = np.searchsorted(zones, part.zones)
            for total, each in zip(sums, part[1:], strict=True):
                total[rows] += each
        return cls(zones, *sums)


class Members(NamedTuple):
    """Which pixel lies in which zone, with how much area. A pixel may lie in several."""

    zones: Array  # codes; -1 is no zone
    areas: Array
    pixels: Array | None = None  # flat indices; None stands for all pixels in order


def sum_zones(members: Members, respond: bool, *maps: Array) -> Sums:
    """The sums over one tile. ``held`` and ``lost`` are filled only if ``respond``.

    ``maps`` are the (..., k) abundances, and optionally their standard deviations and then their
    presences. A pixel counts if it has any abundance, and its masked ones count as zero.
    """
    flat = [each.reshape(-1, each.shape[-1]) for each in maps]
    parts: list[Sums] = []
    for first in range(0, max(len(members.zones), 1), _STRIP):
        strip = np.arange(first, min(first + _STRIP, len(members.zones)))
        strip = strip[members.zones[strip] >= 0]
        rows = strip if members.pixels is None else members.pixels[strip]
        masked = np.isnan(flat[0][rows])
        valid = ~masked.all(axis=1)
        strip, rows, masked = strip[valid], rows[valid], masked[valid]
        values = [np.where(masked, 0, np.nan_to_num(each[rows])).astype(float) for each in flat]
        parts.append(_sum(respond, members.zones[strip], members.areas[strip], *values))
        parts = [Sums.merged(parts)] if len(parts) == MERGED_AT_ONCE else parts
    return Sums.merged(parts)


def _sum(
    respond: bool,
    codes: Array,
    areas: Array,
    mean: Array,
    sd: Array | None = None,
    presence: Array | None = None,
) -> Sums:
    zones, rows, count = np.unique(codes, return_inverse=True, return_counts=True)
    (n_pixels, k), n_zones = mean.shape, len(zones)
    adding = sparse.csr_array((areas, (rows, np.arange(n_pixels))), (n_zones, n_pixels))
    sd = 0 * mean if sd is None else sd
    held, lost = np.zeros((n_zones, k * respond, k)), np.zeros((n_zones, k * respond, k, k))
    if respond:
        present = np.ones_like(mean) if presence is None else presence
        pairs = (mean[:, :, None] * present[:, None]).reshape(n_pixels, k * k)
        held = (adding @ pairs).reshape(held.shape)
        for j in range(k):
            lost[:, j] = (adding @ (pairs * mean[:, j, None])).reshape(held.shape)
    variance = adding @ (sd**2 * areas[:, None])
    return Sums(zones, count, adding.sum(axis=1), adding @ mean, adding @ sd, variance, held, lost)


def endmember_shifts(draws: Array) -> Array:
    """The (draw, k, k) S for which whitened (draw, k, band) spectra are (I + S) their mean."""
    mean = draws.mean(axis=0, dtype=float)
    return (draws - mean) @ LeastSquares.of(mean).anchored[0]


def shared_variance(sums: Sums, draws: Array) -> Array:
    """The (zone, endmember) variance of the totals over whitened (draw, k, band) spectra.

    If the endmembers become (I + S) W, a pixel's scaled abundances change by v = -a S where they
    are present, and its abundances by p_j v_j - a_j sum_l p_l v_l.
    """
    shifts = endmember_shifts(draws)
    variance = np.empty_like(sums.total)
    for first in range(0, len(variance), _ZONES_AT_ONCE):
        some = slice(first, first + _ZONES_AT_ONCE)
        lost = np.tensordot(shifts, sums.lost[some], ((1, 2), (2, 3)))
        held = np.einsum("dij,zij->dzj", shifts, sums.held[some], optimize=True)
        variance[some] = (lost - held).var(axis=0)
    return variance

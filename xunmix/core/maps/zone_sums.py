"""Sums of abundances over zones, and how an error in the endmembers changes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xunmix.core.mixing.linear import LeastSquares
from xunmix.core.numerics.jit import Array

_STRIP = 16384


class Sums(NamedTuple):
    """Zones run along the first axis. All but the count are weighted by the pixels' areas."""

    count: Array  # type: ignore[assignment]
    weight: Array  # (zone,): the area
    total: Array  # (zone, k): of the abundances a
    variance: Array  # (zone, k): of that total, if the pixels were independent
    held: Array  # (zone, i, j): of a_i p_j, where p is the presence
    lost: Array  # (zone, j, i, l): of a_j a_i p_l

    @classmethod
    def merged(cls, parts: Sequence["Sums"]) -> "Sums":
        return cls(*(sum(each[1:], each[0]) for each in zip(*parts, strict=True)))


def sum_zones(n_zones: int, respond: bool, *maps: Array) -> Sums:
    """The sums over one tile. ``held`` and ``lost`` are filled only if ``respond``.

    ``maps`` are the (..., 1) zone codes and areas, the (..., k) abundances, and optionally their
    standard deviations and then their presences.
    """
    codes, areas, *rest = (each.reshape(-1, each.shape[-1]) for each in maps)
    parts: list[Sums] = []
    for first in range(0, max(len(codes), 1), _STRIP):
        strip = slice(first, first + _STRIP)
        rows = first + np.flatnonzero(
            (codes[strip, 0] >= 0) & ~np.isnan(rest[0][strip]).any(axis=1)
        )
        values = [each[rows].astype(float) for each in rest]
        parts = [
            Sums.merged([*parts, _sum(n_zones, respond, codes[rows, 0], areas[rows, 0], *values)])
        ]
    return parts[0]


def _sum(
    n_zones: int,
    respond: bool,
    codes: Array,
    areas: Array,
    mean: Array,
    sd: Array | None = None,
    presence: Array | None = None,
) -> Sums:
    n_pixels, k = mean.shape
    adding = sparse.csr_array((areas, (codes, np.arange(n_pixels))), (n_zones, n_pixels))
    variance = adding @ (0 * mean if sd is None else sd**2 * areas[:, None])
    held, lost = np.zeros((n_zones, k * respond, k)), np.zeros((n_zones, k * respond, k, k))
    if respond:
        present = np.ones_like(mean) if presence is None else presence
        pairs = (mean[:, :, None] * present[:, None]).reshape(n_pixels, k * k)
        held = (adding @ pairs).reshape(held.shape)
        for j in range(k):
            lost[:, j] = (adding.multiply(mean[:, j]) @ pairs).reshape(held.shape)
    count = np.bincount(codes, minlength=n_zones)
    return Sums(count, adding.sum(axis=1), adding @ mean, variance, held, lost)


def shift_of_totals(sums: Sums, draws: Array) -> Array:
    """(draw, zone, endmember) changes of the totals, for whitened (draw, k, band) spectra.

    If the endmembers become (I + S) W, a pixel's scaled abundances change by v = -a S where they
    are present, and its abundances by p_j v_j - a_j sum_l p_l v_l.
    """
    mean = draws.mean(axis=0, dtype=float)
    shifts = (draws - mean) @ LeastSquares.of(mean).anchored[0]
    lost = np.tensordot(shifts, sums.lost, ((1, 2), (2, 3)))
    return lost - np.einsum("dij,zij->dzj", shifts, sums.held)

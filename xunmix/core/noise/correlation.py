"""How alike the errors of neighbouring pixels are."""

from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import off_span, principal_axes

_RINGS = (0.5, 1.5, 2.5, 4.5, 8.5)
_MOST_PIXELS, _DIRECTIONS = 16384, 4
_ASKED = 2000


def correlated_pixels(pixels: Array, endmembers: Array, places: Array) -> float:
    """The sum of the correlations between a pixel's error and all others, itself included.

    It is taken from the strongest patterns off the endmembers' span, ring by ring for as long as
    the correlation is clear. ``places`` are (pixel, 2) positions on the grid.
    """
    span = np.linalg.qr(endmembers.T)[0]
    left = off_span(pixels[:_MOST_PIXELS], span.T)
    left -= left.mean(axis=0)
    left = left @ principal_axes(left[:_ASKED])[1][:_DIRECTIONS].T
    lengths = np.linalg.norm(left, axis=1, keepdims=True)
    left /= np.maximum(lengths, np.median(lengths)).clip(1e-300)  # no few pixels decide
    places, energy = places[:_MOST_PIXELS], np.square(left).sum(axis=1).mean()
    pairs = KDTree(places[:_ASKED]).sparse_distance_matrix(
        KDTree(places), _RINGS[-1], output_type="ndarray"
    )
    products = np.einsum("nd,nd->n", left[pairs["i"]], left[pairs["j"]]) / max(energy, 1e-300)
    total = 1.0
    for inner, outer in pairwise(_RINGS):
        ring = products[(pairs["v"] > inner) & (pairs["v"] <= outer)]
        if len(ring) < 4 or ring.mean() < 4 * ring.std() / np.sqrt(len(ring)):
            break
        total += ring.mean() * np.pi * (outer**2 - inner**2)
    return float(total)

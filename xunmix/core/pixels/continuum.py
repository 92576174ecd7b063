"""Spectra over their upper convex hull (Clark and Roush, 1984)."""

import numpy as np

from xunmix.core.numerics.jit import Array, kernel


@kernel
def over_continuum(values: Array, positions: Array) -> Array:
    """(pixel, band) values at rising positions. NaN is passed over, and stays."""
    out = np.full(values.shape, np.nan)
    hull = np.empty(len(positions), np.int64)
    for n in range(len(values)):
        row, size = values[n], 0
        for m in range(len(row)):
            if not np.isfinite(row[m]):
                continue
            while size > 1:
                a, b = hull[size - 2], hull[size - 1]
                chord = (row[m] - row[a]) * (positions[b] - positions[a])
                if (row[b] - row[a]) * (positions[m] - positions[a]) > chord:
                    break
                size -= 1
            hull[size] = m
            size += 1
        for corner in range(size - 1):
            a, b = hull[corner], hull[corner + 1]
            width = positions[b] - positions[a]
            for m in range(a, b + 1):
                share = (positions[m] - positions[a]) / width if width else 1.0
                continuum = row[a] + share * (row[b] - row[a])
                if continuum > 0:
                    out[n, m] = row[m] / continuum
    return out

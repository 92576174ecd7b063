"""Which of a scan's standouts are a material that the uniform sample is too small to show."""

import numpy as np

from xunmix.core.noise.outliers import lone_outliers
from xunmix.core.noise.variance import QUIETEST
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes

_FEWEST, _MOST = 8, 48  # pixels of one rare material
_MOST_MATERIALS = 4
_NOVEL = 1.5  # times the 99th percentile of the sample's squared distance
_MIDDLE_PIXELS = 4096
_MOST_COMPARED, _COMPARED_AT_ONCE = 6144, 512
_ALIKE = 0.85  # cosine between departures


def rare_pixels(uniform: Array, standouts: Array) -> Array:
    """Rows of ``standouts`` far from ``uniform`` and like one another. Both are (pixel, band)."""
    if len(standouts) < _FEWEST or len(uniform) < 2 * uniform.shape[1]:
        return np.empty(0, int)
    usual = uniform[:_MIDDLE_PIXELS]
    usual = usual[~lone_outliers(usual)]
    centre = usual.mean(axis=0)
    eigenvalues, axes = principal_axes(usual - centre)
    whitener = axes.T / np.sqrt(eigenvalues + QUIETEST**2 * eigenvalues[0])
    reach = np.quantile(np.square((usual - centre) @ whitener).sum(axis=1), 0.99)
    departures = (standouts - centre) @ whitener
    energy = np.square(departures).sum(axis=1)
    novel = np.argsort(-energy, kind="stable")[:_MOST_COMPARED]
    novel = novel[energy[novel] > _NOVEL * reach]
    if len(novel) < _FEWEST:
        return np.empty(0, int)
    # Noise adds its energy to a pixel's own length, but not to its product with another.
    lengths = np.sqrt(np.maximum(energy[novel] - len(centre), 1.0))
    return novel[_in_groups(departures[novel] / lengths[:, None])]


def _in_groups(directions: Array) -> Array:
    """The first rows of each of the largest groups of like directions."""
    starts = range(0, len(directions), _COMPARED_AT_ONCE)
    alike = np.vstack(
        [directions[i : i + _COMPARED_AT_ONCE] @ directions.T > _ALIKE for i in starts]
    )
    chosen: list[int] = []
    while len(chosen) < _MOST * _MOST_MATERIALS:
        members = np.flatnonzero(alike[alike.sum(axis=1).argmax()])
        if len(members) < _FEWEST:
            break
        chosen.extend(members[:_MOST])
        alike[members], alike[:, members] = False, False
    return np.array(chosen, int)

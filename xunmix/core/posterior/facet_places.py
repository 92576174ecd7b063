"""Where a facet may lie, if pixels need not approach it as the prior has them.

Near a facet, a material's unbounded abundances are fitted by a wider law: a layer on the facet, and
beyond it a density that rises as any power of the distance, both blurred by the noise. A grid over
that law's terms gives the posterior of the facet's place.
"""

import numpy as np
from scipy.special import chdtri, ndtr, softmax

from xunmix.core.numerics.jit import Array

_BINS = 12
_NEAR_SHARES = (0.5, 0.2, 0.08)  # of the pixels that lie clear of the facet
_PLACES = np.linspace(-1, 1, 41)
_POWERS = np.geomspace(0.15, 6, 13)  # of the distribution function; 1 is the prior's
_BENDS = np.array([-0.3, 0.0, 0.25, 0.5, 0.75])  # how much the power falls across the near pixels
_NODES = np.linspace(-4, 4, 17)  # of the noise
_LAYER_ROUNDS = 20
_STRAY = 1e-3  # share of the pixels that may lie anywhere, so that no few decide


def facet_place(abundances: Array, noise_sds: Array) -> tuple[float, float]:
    """The mean and standard deviation of the facet's place among (pixel,) unbounded abundances.

    Their noise may be any of ``noise_sds``. The law gets as many pixels as it can describe.
    """
    noise_sd = float(np.median(noise_sds))
    clear = abundances[abundances > 3 * noise_sd]
    if len(clear) < 2 * _BINS:
        return 0.0, noise_sd
    for share in _NEAR_SHARES:
        end = float(np.quantile(clear, max(share, _BINS / len(clear))))
        near = np.sort(abundances[abundances <= end])
        # The nearest pixels tell most, so the bins grow away from the facet.
        ends = np.unique(np.geomspace(2, len(near), _BINS).round().astype(int))
        edges, counts = np.append(near[ends[:-1]], end), np.diff(ends, prepend=0)
        # Places lie close within the noise, and reach as far out as the near pixels reach in.
        places = noise_sd * np.sinh(_PLACES * np.arcsinh(end / noise_sd))
        places = places[places < end / 2]
        logs = np.array(
            [_log_likelihood((edges - places[:, None]) / sd, counts) for sd in noise_sds]
        )
        if 2 * (counts @ np.log(counts / len(near)) - logs.max()) < chdtri(_BINS, 0.01):
            break
    steps = np.gradient(places)
    weights = softmax(logs).sum(axis=(0, 1, 2)) * steps
    mean = float(np.average(places, weights=weights))
    return mean, float(np.sqrt(np.average((places - mean) ** 2 + steps**2 / 12, weights=weights)))


def _log_likelihood(gaps: Array, counts: Array) -> Array:
    """As (power, bend, place). ``gaps`` are the bins' (place, bin) ends, in units of the noise."""
    distances = ((gaps[..., None] - _NODES) / gaps[:, -1:, None]).clip(0, 1 / _BENDS.max())
    bent = distances * np.exp(_BENDS[:, None, None, None] * (1 - distances))
    spread = bent ** _POWERS[:, None, None, None, None] @ softmax(-(_NODES**2) / 2)
    shares = counts / counts.sum()
    off, on = (
        (1 - _STRAY) * np.diff(below, prepend=0).clip(0) / below[..., -1:] + _STRAY * shares
        for below in (spread, ndtr(gaps))
    )
    layer = np.full((*off.shape[:-1], 1), 0.5)
    for _ in range(_LAYER_ROUNDS):  # expectation maximisation
        layer = (layer * on / (layer * on + (1 - layer) * off)) @ shares[:, None]
    # The layer must earn its parameter, by the Bayesian information criterion.
    layered = np.log(layer * on + (1 - layer) * off) @ counts - np.log(counts.sum()) / 2
    return np.logaddexp(np.log(off) @ counts, layered)

"""Whether pixels approach each facet as the prior has them, and what follows if they do not.

Where they pile up against a facet, the fit takes the nearest for being on it, and puts it a little
too far in.
"""

import numpy as np

from xunmix.core.constants import CONSTANTS
from xunmix.core.numerics.jit import Array

_FEWEST_TO_TELL, _CLEAR = 100, 2.7  # pixels, and standard errors
_PLAINLY_PILED = 0.1
_NOISIEST = 0.06  # noise in an abundance, past which the bias no longer follows it


def crowding(scaled_abundances: Array, presence: Array) -> Array:
    """For each facet, the log of the (pixel, endmember) abundances' nearness over the prior's.

    Under the prior, u = 1 - (1 - f)^(m - 1) is uniform in a pixel of m materials, so that
    24 max(1/2 - u, 0)^2 averages one, with a variance of 2.6. What chance gives is taken off.
    """
    abundances = scaled_abundances / (scaled_abundances.sum(axis=1, keepdims=True) * presence).clip(
        1e-300
    )
    others = presence.sum(axis=1, keepdims=True) - presence
    weights = presence * others.clip(0, 1)
    nearness = np.maximum((1 - abundances.clip(0, 1)) ** others.clip(1) - 0.5, 0)
    counts = weights.sum(axis=0).clip(1)
    logs = np.log((24 * (weights * nearness**2).sum(axis=0) + 1) / counts)
    excess = np.sqrt(np.maximum(logs**2 - 2.6 * _CLEAR**2 / counts, 0))
    return np.copysign(excess, logs) * (counts >= _FEWEST_TO_TELL)


def unbiasing(scaled_abundances: Array, presence: Array, abundance_noise_sd: Array) -> Array:
    """The matrix that takes endmembers outward by the bias of piled-up pixels."""
    piled = np.clip(crowding(scaled_abundances, presence) / _PLAINLY_PILED, 0, 1)
    shifts = (
        CONSTANTS.piled_bias
        * piled
        * np.minimum(abundance_noise_sd, _NOISIEST**2 / abundance_noise_sd.clip(1e-300))
    )
    return (1 + shifts.sum()) * np.eye(len(abundance_noise_sd)) - shifts

"""Whether pixels approach each facet as the prior has them, and what follows if they do not.

Where they pile up against a facet, the fit takes the nearest for being on it, and puts it a little
too far in. Where they thin out, the facet may lie far beyond, unless a layer of them lies on it.
"""

import numpy as np

from xunmix.core.constants import CONSTANTS
from xunmix.core.numerics.jit import Array

_FEWEST_TO_TELL, _CLEAR = 100, 2.7  # pixels, and standard errors
_PLAINLY_PILED = 0.1
_FEWEST_IN_LAYER = 15
# In units of the noise in an abundance. They are fitted to the true errors on Dirichlet scenes
# of concentration 0.1 to 4, at 25 to 45 dB.
_PILED_SD, _THINNED_SD = 0.6, 20.0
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


def facet_sd(drawn: Array, abundance_noise_sd: Array) -> Array:
    """The standard deviation of each facet's place, from one (pixel, endmember) draw."""
    crowded = crowding(drawn, (drawn > 0) * 1.0)
    gaps = np.sort(np.where(drawn > 0, drawn, 1), axis=0)[:5].max(axis=0) / 5
    piled = _PILED_SD * abundance_noise_sd * np.minimum(crowded / _PLAINLY_PILED, 1)
    thinned = _THINNED_SD * np.maximum(abundance_noise_sd, gaps) * np.abs(crowded) ** 1.5
    # A prior without faces puts the facet just outside a layer, rather than through it.
    lined = abundance_noise_sd * drawn.all(axis=0)
    thinned = np.where(_is_lined(drawn, abundance_noise_sd), np.minimum(lined, thinned), thinned)
    return np.where(crowded > 0, piled, thinned).clip(max=0.25)


def _is_lined(drawn: Array, abundance_noise_sd: Array) -> Array:
    """Far more pixels lie at the facet than just inside, as they never do in a thinning tail."""
    depth = np.minimum(3 * abundance_noise_sd, 0.25 / len(abundance_noise_sd))
    layer, both = ((drawn < reach).sum(axis=0) for reach in (depth, 2 * depth))
    return layer > 2 * (both - layer) + _FEWEST_IN_LAYER

"""Whether pixels approach each facet as the prior has them, and what follows if they do not.

Where they pile up against a facet, the fit takes the nearest for being on it, and puts it a little
too far in. Where they thin out, the facet may lie far beyond, unless a layer of them lies on it.
"""

import numpy as np

from xunmix.core.numerics.jit import Array

_FEWEST_TO_TELL, _CLEAR = 100, 2.7  # pixels, and standard errors
_PLAINLY_PILED = 0.1
_FEWEST_IN_LAYER = 15
# In units of the noise in a fraction. They are fitted to the true errors on Dirichlet scenes of
# concentration 0.1 to 4, at 25 to 45 dB.
_PILED_BIAS, _PILED_DOUBT, _THINNED_DOUBT = 0.17, 0.6, 20.0
_BLURRED = 0.06  # noise in a fraction, past which the bias no longer follows it


def crowding(amounts: Array, presence: Array) -> Array:
    """For each facet, the log of the (pixel, endmember) amounts' nearness over the prior's.

    Under the prior, u = 1 - (1 - f)^(m - 1) is uniform in a pixel of m materials, so that
    24 max(1/2 - u, 0)^2 averages one, with a variance of 2.6. What chance gives is taken off.
    """
    fractions = amounts / (amounts.sum(axis=1, keepdims=True) * presence).clip(1e-300)
    others = presence.sum(axis=1, keepdims=True) - presence
    weights = presence * others.clip(0, 1)
    nearness = np.maximum((1 - fractions.clip(0, 1)) ** others.clip(1) - 0.5, 0)
    counts = weights.sum(axis=0).clip(1)
    logs = np.log((24 * (weights * nearness**2).sum(axis=0) + 1) / counts)
    sizes = np.sqrt(np.maximum(logs**2 - 2.6 * _CLEAR**2 / counts, 0))
    return np.copysign(sizes, logs) * (counts >= _FEWEST_TO_TELL)


def unbiasing(amounts: Array, presence: Array, blur: Array) -> Array:
    """The matrix that takes endmembers outward by the bias of piled-up pixels."""
    piled = np.clip(crowding(amounts, presence) / _PLAINLY_PILED, 0, 1)
    shifts = _PILED_BIAS * piled * np.minimum(blur, _BLURRED**2 / blur.clip(1e-300))
    return (1 + shifts.sum()) * np.eye(len(blur)) - shifts


def facet_doubts(drawn: Array, blur: Array) -> Array:
    """How far each facet may be off, from one (pixel, endmember) draw of the amounts."""
    crowded = crowding(drawn, (drawn > 0) * 1.0)
    gaps = np.sort(np.where(drawn > 0, drawn, 1), axis=0)[:5].max(axis=0) / 5
    piled = _PILED_DOUBT * blur * np.minimum(crowded / _PLAINLY_PILED, 1)
    thinned = _THINNED_DOUBT * np.maximum(blur, gaps) * np.abs(crowded) ** 1.5
    # A prior without faces puts the facet just outside a layer, rather than through it.
    lined = blur * drawn.all(axis=0)
    thinned = np.where(_is_lined(drawn, blur), np.minimum(lined, thinned), thinned)
    return np.where(crowded > 0, piled, thinned).clip(max=0.25)


def _is_lined(drawn: Array, blur: Array) -> Array:
    """Far more pixels lie at the facet than just inside, as they never do in a thinning tail."""
    depth = np.minimum(3 * blur, 0.25 / len(blur))
    layer, both = ((drawn < reach).sum(axis=0) for reach in (depth, 2 * depth))
    return layer > 2 * (both - layer) + _FEWEST_IN_LAYER

"""The schedule by which a fit of clean data approaches the true noise from above."""

from collections.abc import Iterator

from xunmix.core.mixing.linear import Estimator
from xunmix.core.numerics.jit import Array

_SHARPEST_START = 0.01  # noise in an abundance, below which the optimiser stalls at the facets


def noise_inflations(endmembers: Array) -> Iterator[float]:
    """Falling factors on the noise's standard deviation, for whitened (endmember, band) spectra.

    With little noise the objective rises too steeply at the facets for Newton steps to follow.
    The fit is then run at each factor in turn. Data that are noisy enough get none.
    """
    noise_sd = Estimator.of(endmembers, 0).abundance_noise_sd.max()
    inflation = _SHARPEST_START / max(noise_sd, 1e-15)
    while inflation > 2 and len(endmembers) > 1:
        yield inflation
        inflation /= 4

"""Errors that grow with a pixel's light, and the prior that tells a dark material from shade.

With free brightness, much of a dark endmember adds little light, so in a bright pixel it would
soak up errors and take a large fraction. Here a pixel whose whitened length is t times a typical
endmember's has errors t times as large, and each scaled abundance has an exponential prior with a
mean of t / rate. A bright pixel then holds a dark material only on good evidence.
"""

from typing import NamedTuple

import numpy as np

from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import squared_lengths


class LightScaling(NamedTuple):
    rate: float  # of the exponential prior, at t = 1
    floor: float  # the least t: errors that do not fade with the light

    def light(self, scores: Array, endmembers: Array) -> Array:
        """Each pixel's t, from whitened (pixel, score) and (endmember, score) values."""
        return np.sqrt(squared_lengths(scores) / squared_lengths(endmembers).mean() + self.floor**2)

    def rates(self, light: Array) -> Array:
        """The prior's rate for each pixel, as (pixel, 1). It fades where there is no light."""
        return self.rate * (1 - (self.floor / light[:, None]) ** 2)

    def shift(self, light: Array, cov: Array) -> Array:
        """How far the prior lowers (pixel, endmember) means whose covariance at t = 1 is this."""
        return self.rates(light) * light[:, None] * cov.sum(axis=0)

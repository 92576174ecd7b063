"""Maps with a sum of one, but for the pixels that only a free brightness explains."""

import numpy as np

from xunmix.core.maps.kernel import Gaps, MapKernel, layer_rows
from xunmix.core.numerics.jit import Array

_PLAINLY_WORSE = 2.0  # times the usual rmse


class ShadowMaps:
    """For a shadow or a dark date that the sample missed. It has the layers of the held kernel."""

    def __init__(self, held: MapKernel, free: MapKernel, usual_rmse: float) -> None:
        self.held, self.free, self.usual_rmse = held, free, usual_rmse
        self.strip_pixels, self.layers = held.strip_pixels, held.layers
        rows = layer_rows(free.layers)
        self.shared = np.r_[*(rows[name] for name in held.layers)]
        self.rmse = layer_rows(held.layers)["rmse"].start

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        layers = self.held(strip, *others, gaps=gaps)
        places = np.flatnonzero(layers[self.rmse] > _PLAINLY_WORSE * self.usual_rmse)
        if len(places):
            index = np.unravel_index(places, strip.shape[:-1])
            gaps = None if gaps is None else Gaps(*(each[places] for each in gaps))
            free = self.free(strip[index], *(each[index] for each in others), gaps=gaps)[
                self.shared
            ]
            is_explained = free[self.rmse] <= self.usual_rmse
            layers[:, places[is_explained]] = free[:, is_explained]
        return layers

"""What is done to each strip of pixels once the endmembers are known.

A map kernel is a picklable callable. It takes a (..., band) strip, and gives float32
(layer, pixel) values whose rows its ``layers`` name. No kernel calls threaded BLAS.
"""

from xunmix.core.maps.kernel import MapKernel
from xunmix.core.maps.point import PointMaps
from xunmix.core.maps.posterior import PosteriorMaps
from xunmix.core.maps.weighted import WeightedMaps

__all__ = ["MapKernel", "PointMaps", "PosteriorMaps", "WeightedMaps"]

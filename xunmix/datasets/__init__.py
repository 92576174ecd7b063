"""Example scenes: simulated ones with known truth, and a real one to download."""

from xunmix.datasets.maize import maize_kernel
from xunmix.datasets.simulated import Scene, kernels, mixtures, three_bands

__all__ = ["Scene", "kernels", "maize_kernel", "mixtures", "three_bands"]

"""Example scenes: simulated ones with known truth."""

from xunmix.datasets.simulated import Scene, kernels, mixtures, three_bands

__all__ = ["Scene", "kernels", "mixtures", "three_bands"]

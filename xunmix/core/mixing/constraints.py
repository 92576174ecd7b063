"""What a pixel's abundances must satisfy. A new constraint is one more row of ``CONSTRAINTS``."""

import math
from dataclasses import dataclass

import numpy as np

from xunmix.core.mixing.prior import AbundancePrior


@dataclass(frozen=True)
class Constraint:
    """Code asks for these properties, and never compares the name."""

    name: str  # as users pass it, and as results store it
    nonnegative: bool
    normalised: bool  # whether the maps sum to one
    brightness_sd: float  # of the prior on the scaled abundances' sum, unless a fit learns that

    @property
    def fixed_sum(self) -> bool:
        """Whether the sum is exactly one, which leaves one unknown fewer in each pixel."""
        return self.brightness_sd == 0

    @property
    def has_brightness(self) -> bool:
        """Whether the sum is divided out of the abundances, and mapped as brightness."""
        return self.normalised and not self.fixed_sum

    def flat_prior(self, k: int) -> AbundancePrior:
        """The prior for k endmembers where none was learned: no weight on any face."""
        return AbundancePrior(np.zeros(k), self.brightness_sd)


FULL = Constraint("full", nonnegative=True, normalised=True, brightness_sd=0.0)
SCALED = Constraint("scaled", nonnegative=True, normalised=True, brightness_sd=math.inf)
NONNEGATIVE = Constraint("nonnegative", nonnegative=True, normalised=False, brightness_sd=math.inf)
UNCONSTRAINED = Constraint("none", nonnegative=False, normalised=False, brightness_sd=math.inf)

AUTO = "auto"  # asks for FULL or SCALED, by the data
CONSTRAINTS = {each.name: each for each in (FULL, SCALED, NONNEGATIVE, UNCONSTRAINED)}

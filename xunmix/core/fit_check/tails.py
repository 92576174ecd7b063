"""The distribution of one part of the misfit, fitted as a mixture.

One component is the ``MisfitLaw`` of true mixes. The other is a broad one for foreign pixels, which
no mix explains.
"""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import betaln, ndtri, stdtrit

from xunmix.core.fit_check.misfits import MisfitLaw, Part
from xunmix.core.fit_check.pvalues import FALSE_ALARM_RATE
from xunmix.core.numerics.jit import Array

FEWEST_PIXELS = 5  # one for each term of a law
_MOST_FOREIGN = 0.3  # share of the pixels
_FOREIGN_WIDTH = 3.0  # of their log misfits about the median, as the scale of a Cauchy
_FOREIGN_ABOVE = 0.75  # share of them above the median
_TRUSTED = 30  # made-up true mixes in the prior on that share, or few pixels would excuse a tail
_LEAST_DOF = 12.0  # a heavier tail would stretch to hold the foreign pixels
# The scale stops growing at this quantile of the signal, since brighter pixels may be foreign.
BRIGHT = 0.85


def fit_law(part: Part, signal: Array) -> MisfitLaw | None:
    """The most likely law, or None if so few pixels have the part that most may be foreign."""
    dimensions = np.broadcast_to(part.dimensions, part.misfit.shape)
    held = (dimensions > 0) & (part.misfit > 0)
    if held.mean() < _MOST_FOREIGN or held.sum() < FEWEST_PIXELS:
        return None
    brightest = float(np.quantile(signal, BRIGHT))
    fit = _Likelihood(part.misfit[held], dimensions[held], signal[held], brightest)
    heaviest = min(max(2 / (fit.width**2 * _LEAST_DOF), 2e-3), 4.0)
    bounds = [(-5, 5), (0, 0.95 / min(fit.width, 1)), (-4, 3), (1e-3, heaviest)]
    bounds.append((1e-3, math.sqrt(_MOST_FOREIGN)))
    start = [0, 0.2, -0.3, min(0.2, heaviest / 2), 0.15]
    law = fit.law(minimize(fit.cost, start, bounds=bounds, tol=1e-6).x)
    # A law that is fitted to few pixels is itself in doubt. As for a normal of unknown mean and
    # variance, the log misfit of a new pixel is then wider: a t where the marks begin.
    count, level = held.sum(), 1 - FALSE_ALARM_RATE / 3
    wider = (stdtrit(count - 1, level) / ndtri(level)) ** 2 * (count + 1) / (count - 1)
    return law._replace(share=law.share / wider, dof=law.dof / wider)


class _Likelihood:
    """The mixture's likelihood of the log misfits.

    A point of the search stands for the scale, its growth, ``share``, ``dof``, and the square root
    of the share of foreign pixels.
    """

    def __init__(self, misfit: Array, dimensions: Array, signal: Array, brightest: float) -> None:
        self.logs, self.signal, self.brightest = np.log(misfit / dimensions), signal, brightest
        low, self.middle, high = np.quantile(self.logs, [0.25, 0.5, 0.75])
        self.width = max((high - low) / 1.35, 1e-2)
        self.kinds, self.kind = np.unique(dimensions, return_inverse=True)
        self.usual_dimensions, self.usual_signal = np.median(dimensions), np.median(signal) or 1.0
        away = (self.logs - self.middle) / _FOREIGN_WIDTH
        side = np.where(away > 0, _FOREIGN_ABOVE, 1 - _FOREIGN_ABOVE)
        self.foreign = 2 * side / (math.pi * _FOREIGN_WIDTH * (1 + away**2))

    def law(self, point: Array) -> MisfitLaw:
        # So that all coordinates have a like effect, the scale is counted in widths of the log
        # misfit, and both degrees of freedom by the variance that they add to it.
        scale, slope = math.exp(self.middle + self.width * point[0]), point[1] * min(self.width, 1)
        least, growth = scale * (1 - slope), scale * slope / self.usual_signal
        share = 2 / (self.width**2 * math.exp(point[2]) * self.usual_dimensions)
        dof = 2 / (self.width**2 * point[3])
        return MisfitLaw(least, growth, least + growth * self.brightest, share, dof)

    def cost(self, point: Array) -> float:
        law, kind = self.law(point), self.kind
        half, other = law.share * self.kinds / 2, law.dof / 2
        odds = self.logs + np.log((half / other)[kind] / law.scale(self.signal))
        own = half[kind] * odds - (half[kind] + other) * np.logaddexp(0, odds)
        own = np.exp(own - betaln(half, other)[kind])
        each = np.log((1 - point[4] ** 2) * own + point[4] ** 2 * self.foreign)
        return -(each.sum() + _TRUSTED * math.log1p(-(point[4] ** 2))) / len(each)

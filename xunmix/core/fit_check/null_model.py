"""The null model of the check of fit, learned from pixels of which some are not mixes.

The fit's own scatter and tails cannot serve, since they widen to cover any material that the
endmembers lack. The same terms are therefore learned again, from the best-explained pixels alone.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import orth
from scipy.special import chdtri

from xunmix.core.fit_check.misfits import Measured, MisfitLaw, Misfits, Reference
from xunmix.core.fit_check.tails import BRIGHT, FEWEST_PIXELS, fit_law
from xunmix.core.mixing.constraints import SCALED, Constraint
from xunmix.core.noise.variance import CLEAR, noise_edge
from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import off_span, principal_axes

MOST_PIXELS = 3072
_MOST_PATTERNS = 12
_PIXELS_EACH = 10  # for each pattern; from fewer it would fit the bulk and no other pixel
_BULK = 0.6  # share of the pixels, the best explained, that shape the patterns
_ROUNDS = 3
_DIMMEST = 0.1  # of the median signal
_SHADED = 1.5  # times the variance that noise gives the sum


@one_blas_thread()
def learn_reference(
    endmembers: Array, noise_sd: Array, constraint: Constraint, pixels: Array
) -> Reference:
    """From valid (pixel, band) values in random order. With too few, it is the noise alone."""
    pixels, reference = pixels[:MOST_PIXELS], Reference.of_noise(len(noise_sd))
    if len(pixels) < FEWEST_PIXELS:
        return reference
    misfits = partial(Misfits, endmembers, noise_sd, used=np.ones(len(noise_sd), bool))
    free = misfits(SCALED, reference)
    measured, span = free(pixels), orth((endmembers / noise_sd).T)
    patterns = _patterns(pixels / noise_sd, span, measured.signal) * noise_sd
    reference = replace(reference, patterns=patterns)
    if constraint.fixed_sum and (len(patterns) or _is_shaded(free, pixels)):
        shade = math.sqrt(_variance_about_one(measured.scaled_abundances.sum(axis=1)))
        reference = replace(reference, shade=shade)
    return replace(reference, laws=_laws(misfits(constraint, reference)(pixels)))


def _patterns(pixels: Array, span: Array, signal: Array) -> Array:
    """(pattern, band) directions off the span, each scaled to its sd beyond the unit noise.

    ``pixels`` are whitened, and ``span`` has orthonormal columns. The bulk is chosen again in each
    round, by the distance under the patterns found so far.
    """
    residual = off_span(pixels, span.T)
    energy, room = np.einsum("nm,nm->n", residual, residual), len(span) - span.shape[1]
    # Scatter is judged against each pixel's signal, or the bulk would be the dark materials.
    signal = signal.clip(max=np.quantile(signal, BRIGHT)) / (np.median(signal) or 1.0)
    signal = np.maximum(signal, _DIMMEST)
    distance = (energy - room) / signal
    for _ in range(_ROUNDS):
        bulk = residual[distance <= np.quantile(distance, _BULK)]
        eigenvalues, axes = principal_axes(bulk)
        clear = (eigenvalues > CLEAR * noise_edge(len(bulk), room)).sum()
        count = min(clear, _MOST_PATTERNS, room // 2, len(bulk) // _PIXELS_EACH)
        if not count:
            break
        along = np.square(residual @ axes[:count].T)
        rest = max(eigenvalues[count:].sum() / (room - count), 1.0)
        distance = (along / (1 + signal[:, None] * (eigenvalues[:count] - 1))).sum(axis=1)
        distance += (energy - along.sum(axis=1)) / rest
    return axes[:count] * np.sqrt(eigenvalues[:count, None] - 1)


def _is_shaded(free: Misfits, pixels: Array) -> bool:
    """Whether the unconstrained abundances' sums vary by more than noise explains."""
    sums = free.estimator.mean(free.standard_scores(pixels)[0]).sum(axis=1)
    return bool(_variance_about_one(sums) > _SHADED * free.estimator.cov.sum())


def _variance_about_one(sums: Array) -> float:
    """A robust estimate, from the median squared deviation."""
    return float(np.median(np.square(sums - 1)) / chdtri(1, 0.5))


def _laws(measured: Measured) -> tuple[MisfitLaw, MisfitLaw, MisfitLaw]:
    """The law of each part. A part that too few pixels have takes the law of the next."""
    outside, along, rest = (fit_law(part, measured.signal) for part in measured.parts)
    rest = rest or MisfitLaw()
    along = along or rest
    # A band noise that was overestimated off the span says nothing of the noise within it.
    borrowed = along._replace(share=1.0) if along.most >= 1 else MisfitLaw(dof=along.dof)
    return outside or borrowed, along, rest

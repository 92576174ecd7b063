"""Blind peers. Each takes (pixel, band) values and gives (endmember, band) spectra."""

import numpy as np

from xunmix.core.fit.pure_pixels import pure_pixels
from xunmix.core.mixing.linear import Estimator
from xunmix.core.numerics.pivoting import solve_nonnegative

LOGDET_WEIGHTS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
ARCHETYPE_STARTS = (False, True)  # neither its own start nor a random one is always the better


def unit_length(pixels):
    return pixels / np.linalg.norm(pixels, axis=1, keepdims=True)


def archetypes(pixels, k, random_start):
    """SPAMS archetypal analysis with its default steps, on one thread."""
    import spams

    columns = np.asfortranarray(pixels.T, dtype=np.float64)
    return spams.archetypalAnalysis(columns, p=k, randominit=random_start, numThreads=1).T


def archetypes_and_shares(pixels, k):
    """The same from its own start, in 3 FISTA and 100 active-set steps; and (pixel, k) shares."""
    import spams

    columns = np.asfortranarray(pixels.T, dtype=np.float64)
    spectra, shares, _ = spams.archetypalAnalysis(
        columns, p=k, returnAB=True, stepsFISTA=3, stepsAS=100, numThreads=1
    )
    return spectra.T, shares.toarray().T


def logdet_nmf(pixels, k, weight, steps=300):
    """Minimum-volume NMF after Leplat, Ang and Gillis (2019), by alternating majorisation.

    ``weight`` is that of log det(W W' + 0.1 I), relative to the start's error. Written here on
    xunmix's exact solver, since the authors' code is MATLAB.
    """
    pixels = pixels / np.sqrt(np.mean(pixels**2))
    spectra = pixels[pure_pixels(pixels, k, "spa", None)].clip(0)
    strength = None
    for _ in range(steps):
        fractions = Estimator.of(spectra, 0).solve(pixels)
        gram = spectra @ spectra.T + 0.1 * np.eye(k)
        if strength is None:
            error = np.square(pixels - fractions @ spectra).sum()
            strength = weight * error / abs(np.linalg.slogdet(gram)[1])
        cov = np.linalg.inv(fractions.T @ fractions + strength * np.linalg.inv(gram))
        spectra = solve_nonnegative(pixels.T @ fractions @ cov, cov[None]).T
    return spectra

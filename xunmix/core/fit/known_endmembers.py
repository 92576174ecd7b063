"""What a sample of pixels says about the noise and the prior, when the endmembers are known."""

import math
from dataclasses import replace

import numpy as np

from xunmix.core.fit.search import SEARCH_PIXELS, fit_from, pose
from xunmix.core.mixing.parameters import Learned
from xunmix.core.noise import variance as noise
from xunmix.core.noise.subspace import Subspace, find_subspace
from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import Array
from xunmix.errors import UnmixError
from xunmix.model import Model

_FEWEST_TO_LEARN = 100  # pixels; fewer get the flat prior
_LEAST_INDEPENDENCE = 1e-6


@one_blas_thread()
def learn_around(
    endmembers: Array, pixels: Array, constraint: str, noise_sd: Array | None
) -> Learned:
    """The general model with every endmember fixed. A given ``noise_sd`` is all the noise."""
    k, n_bands = endmembers.shape
    if noise_sd is None and (n_bands <= k or len(pixels) < _FEWEST_TO_LEARN):
        noise_sd = np.full(n_bands, _white_noise(endmembers, pixels, constraint))
    plain = Learned.plain(endmembers, constraint, 1.0 if noise_sd is None else noise_sd)
    if len(pixels) < _FEWEST_TO_LEARN:
        return plain
    model = Model(brightness=0, faces="auto" if constraint == "full" and k > 1 else 0)
    if noise_sd is None:
        pixels = pixels[~noise.lone_outliers(pixels)]
        subspace = find_subspace(pixels, k, model, endmembers)
    else:
        encoder = plain.pixel_model().encoder
        subspace = Subspace(
            encoder, encoder * noise_sd**2, noise_sd, 0.0, 1.0, np.eye(0), math.inf, False, False
        )
    # Known spectra may be off in ways that no pixel shows, so their scatter stays at its cap.
    problem = pose(pixels[:SEARCH_PIXELS], subspace, model, endmembers)
    problem = replace(problem, learn_scatter=False)
    if constraint != "full":
        problem = replace(problem, learn_faces=constraint != "none" and k > 1, learn_spread=True)
        model = Model(subspace.shaded * 0.3 + 0.01, "auto" if problem.learn_faces else 0)
    mixture = fit_from(problem, subspace.scores(endmembers), model)[1].mixture
    learned = Learned.general(endmembers, mixture, subspace)
    prior = replace(learned.prior, spread=plain.prior.spread)
    return replace(learned, prior=prior, constraint=constraint)


def _white_noise(endmembers: Array, pixels: Array, constraint: str) -> float:
    origin = endmembers[0] if constraint == "full" else 0
    directions = (endmembers - origin)[constraint == "full" :]
    freedom = pixels.shape[1] - len(directions)
    if freedom < 1:
        raise UnmixError(
            f"{len(endmembers)} endmembers fit {pixels.shape[1]} bands exactly, which leaves "
            "nothing to estimate the noise from. Give its standard deviation with noise=."
        )
    span = np.linalg.qr(directions.T)[0]
    residual = (pixels - origin) - (pixels - origin) @ span @ span.T
    estimate = noise.rms(residual) * math.sqrt(pixels.shape[1] / freedom)
    return max(estimate, noise.QUIETEST * noise.rms(endmembers))


def dependent_spectra(endmembers: Array, constraint: str) -> Array:
    """The rows that some mix of the others reproduces, so that fractions are not unique."""
    rows = endmembers / (np.abs(endmembers).max() or 1.0)
    if constraint == "full":
        rows = np.column_stack([rows, np.ones(len(rows))])
    left, sizes, _ = np.linalg.svd(rows)
    sizes = np.pad(sizes, (0, len(rows) - len(sizes)))
    null = left[:, sizes <= _LEAST_INDEPENDENCE * sizes[0]]
    return np.flatnonzero(np.abs(null).max(axis=1, initial=0) > 1e-3)

"""Polynomial baselines, and whether pixels plainly have one.

A baseline adds directions to the pixels that vanish, to within the noise, once polynomials are
projected out. So does a smooth material, but it takes its share from the others: without it they
no longer sum to one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import leading_rows, spread_rows

_PIXELS = (160, 2048)  # for a first look, and then to settle the degree
_FEWEST_PIXELS, _FEWEST_BANDS = 16, 32
_DIRECTIONS = 20  # a scene with more has no abrupt end to them, and shows nothing plainly
_UNSPIKED = 0.75  # share of the pixels that is used: those least like a cosmic ray's
_MARGIN = 1.3  # on the threshold for white noise, since pixels differ in their noise
# Spectra of peaks keep such shares of their square beside a polynomial of a high degree. Smooth
# spectra are much like polynomials, so they get a low degree and need stronger evidence.
_PEAKED, _INTACT = 0.2, 0.5
_HIGHEST, _HIGHEST_IF_SMOOTH = 8, 2
_CLEAR_IF_SMOOTH = 10.0  # strength of a direction that vanishes, over the threshold
_CLEAR = 3.0  # times the threshold, beyond which a direction is not there by chance
_GAIN = 2.0  # by which a baseline must lower the misfit of known spectra


@dataclass(frozen=True)
class Polynomial:
    """A nuisance term: Legendre's polynomials over the range of the bands."""

    degree: int

    def __call__(self, positions: Array) -> Array:
        scaled = 2 * (positions - positions.min()) / (np.ptp(positions) or 1) - 1
        return np.polynomial.legendre.legvander(scaled, self.degree).T.copy()


class _Trial(NamedTuple):
    """What is left of the pixels' directions beside a polynomial."""

    degree: int
    rank: int
    sums_to_one: bool
    peaked: bool


@one_blas_thread()
def find_baseline(pixels: Array, positions: Array, spectra: Array | None) -> Polynomial | None:
    """The baseline that (pixel, band) values show, unless known ``spectra`` account for it."""
    if len(pixels) < _FEWEST_PIXELS or pixels.shape[1] < _FEWEST_BANDS:
        return None
    first = _unspiked(spread_rows(pixels, _PIXELS[0]))
    degree = _degree(first, positions)
    if degree is None:
        return None
    second = _unspiked(spread_rows(pixels, _PIXELS[1]))
    degree = max(degree, _degree(second, positions) or 0)
    # A curve that needs so many terms is no polynomial, and more pixels would show its rest.
    baseline = Polynomial(degree + (degree > _HIGHEST_IF_SMOOTH))
    if spectra is None:
        return baseline
    both = np.concatenate([spectra / (np.abs(spectra).max() or 1), baseline(positions)])
    return baseline if _left(first, spectra) > _GAIN * _left(first, both) else None


def _left(pixels: Array, rows: Array) -> float:
    """The strongest direction of what no combination of the rows explains."""
    return float(leading_rows(pixels - pixels @ np.linalg.pinv(rows, 1e-9) @ rows, 1)[0][0])


def _unspiked(pixels: Array) -> Array:
    bends = np.diff(pixels, 2)
    bends = np.abs(bends - bends.mean(axis=0))
    spikes = (bends / (bends.mean(axis=0) + 1e-300)).max(axis=1)
    return pixels[spikes <= np.quantile(spikes, _UNSPIKED)]


def _degree(pixels: Array, positions: Array) -> int | None:
    most = min(_DIRECTIONS, min(pixels.shape) // 2)
    axes = leading_rows(pixels, most)[1]
    variance = uniform_filter1d(np.square(pixels - pixels @ axes.T @ axes).mean(axis=0), 9)
    noise_sd = np.sqrt(np.maximum(variance, 1e-12 * np.square(pixels).mean()) + 1e-300)
    whitened = pixels / noise_sd
    strengths, axes = leading_rows(whitened, most)
    threshold = _threshold(strengths, whitened.shape)
    rank = int((strengths > threshold).sum())
    if not 3 <= rank < most:
        return None
    axes = axes[:rank]
    scores = whitened @ axes.T / threshold
    terms = np.linalg.qr((Polynomial(_HIGHEST)(positions) / noise_sd).T)[0]
    trials = [_trial(scores, axes @ terms[:, : degree + 1]) for degree in range(_HIGHEST + 1)]
    plain = [each for each in trials if _is_plain(each, strengths / threshold, rank)]
    if not plain:
        return None
    return min(plain, key=lambda each: (not each.sums_to_one, each.rank, each.degree)).degree


def _threshold(strengths: Array, shape: tuple[int, ...]) -> float:
    """The singular value that noise stays below (Gavish and Donoho, 2014, equation 5)."""
    ratio = min(shape) / max(shape)
    factor = 0.56 * ratio**3 - 0.95 * ratio**2 + 1.82 * ratio + 1.43
    return max(_MARGIN * factor * float(np.median(strengths)), 1e-6 * strengths[0])


def _trial(scores: Array, overlap: Array) -> _Trial:
    """``overlap`` holds the cosines between the pixels' axes and the orthonormal polynomials."""
    kept, turn = np.linalg.eigh(np.eye(len(overlap)) - overlap @ overlap.T)
    left = scores @ turn * np.sqrt(np.maximum(kept, 0))
    whole, about_mean = (
        np.linalg.svd(each, compute_uv=False) for each in (left, left - left.mean(axis=0))
    )
    rank = int((whole > 1).sum())
    sums_to_one = about_mean[rank - 1] < 1 and whole[rank - 1] > _CLEAR
    # A weak direction of the baseline is measured badly, and takes in a little of the peaks.
    allowed = np.maximum(_CLEAR, np.sqrt(np.abs(kept)) * whole[0] / 2)
    peaked = np.linalg.norm((left / allowed)[:, kept < _PEAKED]) < 1
    # Broad peaks only fade into the noise beside a polynomial, and what remains has faded too.
    peaked &= kept[-max(rank, 1)] > _INTACT
    return _Trial(overlap.shape[1] - 1, rank, sums_to_one, bool(peaked))


def _is_plain(trial: _Trial, strengths: Array, rank: int) -> bool:
    if not 2 <= trial.rank < rank:
        return False
    is_strong = strengths[trial.rank] > _CLEAR_IF_SMOOTH
    if trial.peaked and trial.sums_to_one:
        return strengths[trial.rank] > _CLEAR
    if trial.peaked:  # Under a free brightness, one smooth direction may as well be a material.
        return is_strong and rank - trial.rank > 1
    return is_strong and trial.sums_to_one and trial.degree <= _HIGHEST_IF_SMOOTH

"""Whether pixels show intimate mixing. Both laws are judged by their misfit in the cube's units."""

from typing import NamedTuple

import numpy as np

from xunmix.core.mixing.laws import LINEAR, IntimateLaw, MixingLaw
from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import leading_rows, spread_rows
from xunmix.core.numerics.pivoting import solve_nonnegative

_PIXELS = 128
_BANDS_FOR_EACH = 8  # endmember; with fewer, either law can bend to fit
_COUNTS = range(2, 7)  # of endmembers that are tried where none is given
_KEPT = 0.9  # share of the pixels; the rest are those that neither law explains
_NOISE_LEFT = 0.1  # share of the noise's variance that its estimate may miss
# Ratios of misfit. Airborne scenes reach one, and a tenth of the variance leaves no doubt.
_BETTER = 1.25
_DECISIVE = 3.0


class Evidence(NamedTuple):
    """The linear law's misfit over the intimate one's."""

    alike: float  # where both have the same freedom of brightness
    against_shade: float  # where only the linear law has a free brightness

    @property
    def bends(self) -> bool:
        return self.alike > _BETTER

    @property
    def is_decisive(self) -> bool:
        return self.bends and self.against_shade > _DECISIVE


NO_EVIDENCE = Evidence(1.0, 1.0)


@one_blas_thread()
def known_evidence(law: IntimateLaw, pixels: Array, spectra: Array) -> Evidence:
    """From (pixel, band) values and the (endmember, band) spectra that they are mixes of."""
    if not 2 <= len(spectra) <= pixels.shape[1] / _BANDS_FOR_EACH:
        return NO_EVIDENCE
    pixels = spread_rows(pixels, _PIXELS)
    fits = [_best_mix(each, pixels, spectra, fixed) for each in (LINEAR, law) for fixed in (1, 0)]
    return _compare(pixels, fits)


@one_blas_thread()
def blind_evidence(law: IntimateLaw, pixels: Array, k: int | None) -> Evidence:
    """From how near the pixels lie to the flat of k endmembers. Without k, it must be decisive."""
    pixels = spread_rows(pixels, _PIXELS)
    # A flat through few pixels fits them under any law.
    most = min(len(pixels) // 3, pixels.shape[1] // _BANDS_FOR_EACH)
    counts = [each for each in (_COUNTS if k is None else [k]) if each <= most]
    if not counts:
        return NO_EVIDENCE
    flats = [_flats(each, pixels, counts, fixed) for each in (LINEAR, law) for fixed in (1, 0)]
    found = [_compare(pixels, list(fits)) for fits in zip(*flats, strict=True)]
    return found[0] if k else next((each for each in found if each.is_decisive), NO_EVIDENCE)


def _best_mix(law: MixingLaw, pixels: Array, spectra: Array, fixed_sum: int) -> Array:
    rows, values = law.to_linear(spectra), law.to_linear(pixels)
    gram = rows @ rows.T
    size = np.trace(gram) or 1.0
    pull = 1e3 * size * fixed_sum
    cov = np.linalg.inv(gram + pull + 1e-10 * size * np.eye(len(rows)))
    return law.from_linear(solve_nonnegative((values @ rows.T + pull) @ cov, cov[None]) @ rows)


def _flats(law: MixingLaw, pixels: Array, counts: list[int], fixed_sum: int) -> list[Array]:
    """For each count of endmembers, the nearest (pixel, band) values that so many can mix."""
    values = law.to_linear(pixels)
    # A weight for each pixel and one for each band bring errors near to the cube's units.
    weights = 1 / law.slope(pixels)
    by_pixel, by_band = weights.mean(axis=1), weights.mean(axis=0)
    centre = np.average(values, axis=0, weights=by_pixel**2) * fixed_sum
    centred = (values - centre) * by_band
    axes = leading_rows(centred * by_pixel[:, None], max(counts))[1]
    spans = (axes[: k - fixed_sum] for k in counts)
    return [law.from_linear(centre + centred @ span.T @ span / by_band) for span in spans]


def _compare(pixels: Array, fits: list[Array]) -> Evidence:
    """``fits`` are linear with a fixed and a free sum, then intimate likewise."""
    residuals = pixels - np.array(fits)
    squares = np.square(residuals).mean(axis=2)
    least = squares.min(axis=0)
    kept = least <= np.quantile(least, _KEPT, method="higher")
    # White noise is the same under each law, and would hide the difference between them.
    noise = np.square(np.diff(residuals[:, kept])).mean(axis=(1, 2)).min() / 2
    floor = _NOISE_LEFT * noise + 1e-12 * np.square(pixels).mean() + 1e-300
    fixed, free, own_fixed, own_free = np.sqrt(
        np.maximum(squares[:, kept].mean(axis=1) - noise, 0) + floor
    )
    return Evidence(min(fixed / own_fixed, free / own_free), free / own_fixed)

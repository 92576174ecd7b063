"""Whether known spectra are in a cube's units, and the power of ten that puts them there.

Brightness alone cannot tell: a lake is fifty times darker than a library of minerals. So three
things are weighed: the ratio of brightness, how well the spectra explain the pixels' shapes, and
the ranges in which reflectance is usually stored (0..1, percent, 0..10000).
"""

from numbers import Real
from typing import NamedTuple

import numpy as np

from xunmix.core.numerics.linalg import spread_rows
from xunmix.errors import UnmixError

# The most pixels and spectra that are compared; each pixel costs one non-negative fit.
_PIXELS = 64
_SPECTRA = 600
_USUAL_FACTORS = (1e2, 1e4, 1e-2, 1e-4)

# Ranges of the ratio of pixel to spectrum brightness that each cause can explain, narrowest first.
_EXACT = (0.85, 1.18)
_NEAR = (0.6, 1.7)
_ALIKE = (0.4, 2.5)
_FIELD_AGAINST_LAB = (0.15, 3.5)
_LIGHT_AND_SHADE = (1 / 20, 4.0)
_WATER_AGAINST_LAND = (1 / 300, 4.0)
_DIM = 1 / 6  # Below this ratio, the result notes that shade was assumed.

# Spectral angles, in degrees, between pixels and their best mixture of the spectra, noise aside.
_SAME_MATERIALS = 2.0
_SIMILAR_MATERIALS = 6.0
_OTHER_MATERIALS = 10.0

# The largest reflectance that is taken for a fraction; glint and snow exceed 1.
_WHITE = 1.5

_MULTIPLIED = "The spectra were multiplied by {:g} to match the units of the cube."
_RADIANCE = (
    "Radiance and raw counts need converting to reflectance before a reflectance library fits them."
)


class _Evidence(NamedTuple):
    """How a sample of pixels compares with the spectra. Brightness is the Euclidean norm."""

    typical: float  # brightness of the median pixel over that of the median spectrum
    bright: float  # the same for the pixel at the 90th percentile
    fitted: float  # sum of the scaled abundances, in the third of the pixels that fit best
    misfit: float  # spectral angle of those pixels to their fits, in degrees
    few_spectra: bool  # a large library fits anything, so its fit proves little
    spectra_top: float  # 99th percentile of the absolute values
    pixels_top: float

    @property
    def conclusive(self) -> bool:
        """Whether the pixels are plainly made of these very spectra."""
        return self.few_spectra and self.misfit < _SAME_MATERIALS

    @property
    def ratios(self) -> list[float]:
        """The estimates of the brightness ratio that can be trusted."""
        return [self.typical, self.fitted] if self.misfit < _SIMILAR_MATERIALS else [self.typical]


def library_scale(
    values: np.ndarray, pixels: np.ndarray, scale: float | None = None
) -> tuple[float, str | None]:
    """Find what to multiply known spectra by, to have them in a cube's units.

    Parameters
    ----------
    values : (K, m) ndarray
        The spectra, on the bands that are used.
    pixels : (n, m) ndarray
        A sample of valid pixels.
    scale
        The factor, where the user gave one.

    Returns
    -------
    factor : float
        The spectra times this are in the cube's units.
    note : str or None
        A sentence to record with the result.

    Raises
    ------
    UnmixError
        If the units seem to differ, but not plainly by a power of ten.
    """
    if scale is not None:
        return _given(scale)
    evidence = _weigh(values, pixels)
    if evidence is None:
        return 1.0, None
    if _same_units(evidence):
        return 1.0, _dim_note(evidence)
    factor = _plain_factor(evidence)
    if factor is None:
        raise UnmixError(
            f"{_mismatch(evidence)} Pass scale= with the factor that puts the spectra in the "
            f"cube's units, or scale=1 if the units are the same. {_RADIANCE}"
        )
    return factor, _MULTIPLIED.format(factor)


def partial_scale(values: np.ndarray, pixels: np.ndarray) -> tuple[float, str | None]:
    """As :func:`library_scale`, for spectra that may be only some of a scene's materials.

    These may well be far darker than its pixels, as water is, so that is no error.
    """
    evidence = _weigh(values, pixels)
    if evidence is None or _same_units(evidence):
        return 1.0, None
    if factor := _plain_factor(evidence):
        return factor, _MULTIPLIED.format(factor)
    fix = "multiply the spectra by the factor that puts them in the cube's units"
    only_spectra_are_fractions = evidence.spectra_top <= _WHITE < evidence.pixels_top / 2
    if only_spectra_are_fractions or not 1 < evidence.typical < 1 / _WATER_AGAINST_LAND[0]:
        raise UnmixError(f"{_mismatch(evidence)} First {fix}. {_RADIANCE}")
    return 1.0, f"{_mismatch(evidence)} They were taken for a dark material. If not, {fix}."


def white_level(*arrays: np.ndarray) -> float | None:
    """The value of a reflectance of one in these (n, m) arrays; None if they are no reflectance."""
    ends = np.array([np.quantile(spread_rows(each, _PIXELS), [0.05, 0.95]) for each in arrays])
    low, high = ends[:, 0].min(), ends[:, 1].max()
    white = next((unit for unit in (1.0, 1e2, 1e4) if high <= unit * _WHITE), None)
    return white if high > 0 and low > -high / 10 else None


def _given(scale: float) -> tuple[float, str | None]:
    if isinstance(scale, bool) or not isinstance(scale, Real) or not 0 < scale < np.inf:
        raise UnmixError(
            f"scale={scale!r} is not a positive number. Give the factor that puts the spectra "
            "in the cube's units, such as scale=10000."
        )
    note = f"The spectra were multiplied by {scale:g}, as scale= asked."
    return float(scale), None if scale == 1 else note


def _with_signal(rows: np.ndarray, most: int) -> np.ndarray:
    """Up to ``most`` of the ``(n, m)`` rows, spread evenly over brightness, and none all zero."""
    rows = np.asarray(rows, np.float64)
    norms = np.linalg.norm(rows, axis=1)
    order = np.argsort(norms, kind="stable")
    order = order[np.isfinite(norms[order]) & (norms[order] > 0)]
    if order.size > most:
        order = order[((np.arange(most) + 0.5) * order.size / most).astype(int)]
    return rows[order]


def _weigh(values: np.ndarray, pixels: np.ndarray) -> _Evidence | None:
    """Compare ``(K, m)`` spectra with ``(n, m)`` pixels; None if either side is all zero."""
    values, pixels = _with_signal(values, _SPECTRA), _with_signal(pixels, _PIXELS)
    if not len(values) or not len(pixels):
        return None
    norms, brightness = np.linalg.norm(values, axis=1), np.linalg.norm(pixels, axis=1)
    # Nearly black spectra stand for shade, and are no measure of the library's brightness.
    lit = norms > np.quantile(norms, 0.9) / 100
    shapes, norms = values[lit] / norms[lit, None], norms[lit]
    misfits, ratios = np.array([_fit(shapes, norms, pixel) for pixel in pixels]).T
    # Pixels of materials that the library lacks say little about its units.
    best = np.argsort(misfits, kind="stable")[: max(len(pixels) // 3, 1)]
    usual = np.median(norms)
    return _Evidence(
        typical=float(np.median(brightness) / usual),
        bright=float(np.quantile(brightness, 0.9) / usual),
        fitted=float(np.median(ratios[best])),
        misfit=float(np.median(misfits[best])),
        few_spectra=len(values) <= min(values.shape[1] / 4, 20),
        spectra_top=float(np.quantile(abs(values), 0.99)),
        pixels_top=float(np.quantile(abs(pixels), 0.99)),
    )


def _fit(shapes: np.ndarray, norms: np.ndarray, pixel: np.ndarray) -> tuple[float, float]:
    """The angle from an ``(m,)`` pixel to its best mixture, and the sum of its scaled abundances.

    ``shapes`` are the ``(K, m)`` spectra at unit length, and ``norms`` their ``(K,)`` lengths.
    """
    from scipy.optimize import nnls

    length = np.linalg.norm(pixel)
    weights = nnls(shapes.T, pixel / length, maxiter=100 * max(shapes.shape))[0]
    if not weights.any():
        return 90.0, 0.0
    residual = pixel / length - weights @ shapes
    noise = np.sum(np.diff(residual) ** 2) / 2  # white noise, from neighbouring bands
    angle = np.degrees(np.arcsin(np.sqrt(np.clip(residual @ residual - noise, 0, 1))))
    # A trace of a very dark spectrum has a huge scaled abundance, so the sum is capped at three
    # times what a single spectrum of the mixture's mean brightness would give.
    total = min(np.sum(weights / norms), 3 * weights.sum() ** 2 / (weights @ norms))
    return float(angle), float(length * total)


def _same_units(evidence: _Evidence) -> bool:
    if _ranges_differ(evidence):
        return _any_within(evidence.ratios, _ALIKE)
    if _ranges_agree(evidence) and evidence.misfit > _OTHER_MATERIALS:
        return _any_within([evidence.typical, evidence.bright], _WATER_AGAINST_LAND)
    return _any_within([*evidence.ratios, evidence.bright], _LIGHT_AND_SHADE)


def _ranges_differ(evidence: _Evidence) -> bool:
    """Whether one side looks like fractions or percent, and the other clearly does not."""
    low, high = sorted([evidence.spectra_top, evidence.pixels_top])
    percent_spectra = evidence.spectra_top <= 100 * _WHITE < evidence.pixels_top / 2
    percent_pixels = evidence.pixels_top <= 100 * _WHITE < evidence.spectra_top / 20
    return low <= _WHITE < high / 2 or percent_spectra or percent_pixels


def _ranges_agree(evidence: _Evidence) -> bool:
    """Whether both sides are in the range of one usual unit of reflectance."""
    tops = evidence.spectra_top, evidence.pixels_top
    return any(
        all(floor < top <= unit * _WHITE for top in tops)
        for floor, unit in ((0, 1), (_WHITE, 100), (100 * _WHITE, 10_000))
    )


def _plain_factor(evidence: _Evidence) -> float | None:
    """The power of ten between the units, if the evidence leaves only one."""
    for factor in _USUAL_FACTORS:
        if _fits_usual_factor(evidence, factor):
            return factor
    if not evidence.conclusive:
        return None
    # Any other power of ten needs the very same materials at the very same brightness.
    factor = 10.0 ** round(np.log10(evidence.fitted))
    exact = _any_within([evidence.fitted / factor], _EXACT)
    return factor if exact and _any_within([evidence.typical / factor], (0.5, 2)) else None


def _fits_usual_factor(evidence: _Evidence, factor: float) -> bool:
    ratios = [ratio / factor for ratio in evidence.ratios]
    if evidence.conclusive:
        return _any_within([evidence.fitted / factor], _NEAR)
    if _ranges_agree(evidence):
        return _any_within(ratios, _NEAR)
    low, high = sorted([evidence.spectra_top, evidence.pixels_top])
    # No other usual pair of units fits these ranges, so a wider ratio is accepted.
    only_choice = factor in (1e4, 1e-4) and low <= _WHITE and 1000 * _WHITE < high <= 1e4 * _WHITE
    return _any_within(ratios, _FIELD_AGAINST_LAB if only_choice else _ALIKE)


def _any_within(ratios: list[float], limits: tuple[float, float]) -> bool:
    return any(limits[0] <= ratio <= limits[1] for ratio in ratios)


def _dim_note(evidence: _Evidence) -> str | None:
    """A note that shade was assumed, since deep shade and a factor of ten look the same."""
    ratio = max(evidence.fitted, evidence.bright)
    if evidence.misfit > _SIMILAR_MATERIALS or ratio > _DIM:
        return None
    return (
        f"The pixels are about {1 / ratio:.0f} times darker than the spectra, which was taken "
        "for shade; if the units differ, pass scale=."
    )


def _mismatch(evidence: _Evidence) -> str:
    ratio = evidence.fitted if evidence.conclusive else evidence.typical
    return (
        f"The cube's values reach {evidence.pixels_top:.3g} and the spectra's "
        f"{evidence.spectra_top:.3g}: the pixels are about {ratio:.3g} times as bright, which is "
        "not plainly a power of ten."
    )

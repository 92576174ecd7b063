"""Spectra on other bands: Gaussian responses over straight lines between the samples."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FWHM_PER_SD = 2.0 * np.sqrt(2.0 * np.log(2.0))
_SAME_BAND = 0.02  # of a step: wavelengths that were rounded in a text file still coincide
_LEAST_RESPONSE = 0.85  # about the share of a response that lies within its half maximum
_GAP_STEPS = 3.0  # a step this much longer than those around it is a gap,
_GAP_SHARE = 0.25  # and so is any step of this share of its wavelength
_ASSUMED_WIDTH_SHARE = 0.025  # bands further apart than this are a selection, not wide bands


def resample(
    values: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    source_widths: np.ndarray | None = None,
    target_widths: np.ndarray | None = None,
) -> np.ndarray:
    """Put spectra on other bands, never beyond their ends or across their gaps.

    Parameters
    ----------
    values : (K, N) ndarray
        The spectra, with NaN on missing bands.
    source : (N,) ndarray
        Their wavelengths, in any order. Repeated ones are averaged.
    target : (M,) ndarray
        The wavelengths wanted, in any order.
    source_widths, target_widths : ndarray, optional
        Full widths at half maximum. The spacing of the bands stands in for unknown ones.

    Returns
    -------
    (K, M) ndarray
        NaN where a spectrum does not cover a band.
    """
    values = np.where(np.isfinite(values), values, np.nan).astype(np.float64)
    for order in (slice(None), slice(None, None, -1)):
        if same_grid(source[order], target):
            return values[:, order]
    values, source, source_widths = _ascending(values, source, source_widths)
    if source.size == 0:
        return np.full((len(values), target.size), np.nan)
    target, coincides = _snap(target, source)
    lines = _interpolate(values, source, target, target_widths)
    spread = _extra_spread(source, target, source_widths, target_widths, coincides)
    wide = np.flatnonzero(spread > 0)
    if wide.size:
        averages = _average(values, source, target[wide], spread[wide])
        # A width that was only assumed is no reason to lose a band at an edge.
        short = lines[:, wide] if target_widths is None else np.nan
        averages = np.where(np.isnan(averages), short, averages)
        lines[:, wide] = np.where(np.isnan(lines[:, wide]), np.nan, averages)
    return lines


def interpolate(values: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Like :func:`resample`, for bands of no width."""
    values, source, _ = _ascending(values, source, None)
    return _interpolate(values, source, _snap(target, source)[0], None)


def same_grid(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two lists of wavelengths are the same bands in the same order."""
    return first.shape == second.shape and np.allclose(
        first, second, rtol=1e-6, atol=_SAME_BAND * _usual_step(second), equal_nan=True
    )


def _usual_step(grid: np.ndarray) -> float:
    steps = np.diff(np.unique(grid[np.isfinite(grid)]))
    # A few far-apart bands say nothing about how precisely they are placed.
    return min(np.median(steps), _ASSUMED_WIDTH_SHARE * np.nanmax(abs(grid))) if steps.size else 0.0


def _ascending(
    values: np.ndarray, grid: np.ndarray, widths: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Sort the samples, drop those without a wavelength and average repeated ones."""
    order = np.argsort(grid, kind="stable")[: np.isfinite(grid).sum()]
    grid, starts = np.unique(grid[order], return_index=True)
    values = values[:, order]
    if starts.size < order.size:
        known = np.isfinite(values)
        counts = np.add.reduceat(known.astype(float), starts, axis=1)
        sums = np.add.reduceat(np.where(known, values, 0.0), starts, axis=1)
        values = sums / np.where(counts > 0, counts, np.nan)
    return values, grid, None if widths is None else widths[order][starts]


def _snap(target: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move target bands that lie on a sample, but for rounding, exactly onto it."""
    nearest = source[np.searchsorted((source[:-1] + source[1:]) / 2, target)]
    close = abs(nearest - target) <= _SAME_BAND * _usual_step(source) + 1e-7 * abs(nearest)
    return np.where(close, nearest, target), close


def _gaps(source: np.ndarray) -> np.ndarray:
    """Which steps between ascending samples are too long to bridge."""
    steps = np.diff(source)
    # The median keeps this meaningful where an axis of Raman shifts passes through zero.
    size = np.maximum(abs(source[:-1] + steps / 2), np.median(abs(source)))
    too_long = steps > _GAP_SHARE * size
    if steps.size < 3:
        return too_long
    # A step is usual if it matches those on either side: laboratory spectra change their spacing.
    reach = 8
    padded = np.pad(steps, reach, mode="reflect")
    usual = np.median(sliding_window_view(padded, reach), axis=1)
    return too_long | (steps > _GAP_STEPS * np.maximum(usual[: steps.size], usual[reach + 1 :]))


def _interpolate(
    values: np.ndarray, source: np.ndarray, target: np.ndarray, widths: np.ndarray | None
) -> np.ndarray:
    right = np.minimum(np.searchsorted(source, target), source.size - 1)
    left = np.where(source[right] == target, right, np.maximum(right - 1, 0))
    step = source[right] - source[left]
    share = (target - source[left]) / np.where(step > 0, step, 1.0)
    lines = values[:, left] + share * (values[:, right] - values[:, left])
    across_gap = np.append(_gaps(source), False)[left] & (step > 0)
    if widths is not None:
        across_gap &= ~(step <= widths)
    lines[:, across_gap | ~((target >= source[0]) & (target <= source[-1]))] = np.nan
    return lines


def _spacing(grid: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The distance from one band to the next near ``at``, taking no gap for a step."""
    grid = np.unique(grid[np.isfinite(grid)])
    if grid.size < 2:
        return np.zeros(at.size)
    steps = np.median(sliding_window_view(np.pad(np.diff(grid), 2, mode="reflect"), 5), axis=1)
    return np.interp(at, (grid[:-1] + grid[1:]) / 2, steps)


def _extra_spread(
    source: np.ndarray,
    target: np.ndarray,
    source_widths: np.ndarray | None,
    target_widths: np.ndarray | None,
    coincides: np.ndarray,
) -> np.ndarray:
    """For each target band, the standard deviation of the smoothing that the samples lack."""
    inside = (target >= source[0]) & (target <= source[-1])
    step = _spacing(source, target)
    has = step if source_widths is None else np.interp(target, source, source_widths)
    if target_widths is None:
        wanted = np.minimum(_spacing(target, target), _ASSUMED_WIDTH_SHARE * abs(target))
    else:
        wanted = target_widths
    # Other bands of the same instrument, which may well be wider than their spacing, need none.
    unproven = target_widths is None or (
        source_widths is None and (wanted < 3 * step)[inside].all()
    )
    if unproven and coincides[inside].all():
        return np.zeros(target.size)
    variance = (wanted**2 - has**2) / _FWHM_PER_SD**2 - step**2 / 6  # Interpolation smooths too.
    return np.sqrt(np.where(inside & (variance > 0), variance, 0.0))


def _average(
    values: np.ndarray, source: np.ndarray, centres: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """Average under each response; NaN where too much of it falls on missing samples."""
    weights = _responses(source, centres, spread)
    known = np.isfinite(values).T
    seen = weights @ known.astype(float)
    sums = weights @ np.where(known, values.T, 0.0)
    return (sums / np.where(seen >= _LEAST_RESPONSE, seen, np.nan)).T


def _responses(source: np.ndarray, centres: np.ndarray, spread: np.ndarray) -> Any:
    """The sparse (M, N) weights that integrate each Gaussian over the lines between samples."""
    from scipy import sparse
    from scipy.special import ndtr

    first = np.maximum(np.searchsorted(source, centres - 5 * spread) - 1, 0)
    last = np.minimum(np.searchsorted(source, centres + 5 * spread), source.size - 1)
    band = np.repeat(np.arange(centres.size), last - first)
    left = np.concatenate([np.arange(*ends) for ends in zip(first, last, strict=True)])
    low, high = ((source[left + side] - centres[band]) / spread[band] for side in (0, 1))
    mass = ndtr(high) - ndtr(low)
    moment = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / np.sqrt(2 * np.pi)
    to_right = np.clip((moment - low * mass) / (high - low), 0.0, mass)
    bridged = ~_gaps(source)[left] | (high - low <= _FWHM_PER_SD)
    weights = np.concatenate([(mass - to_right) * bridged, to_right * bridged])
    places = np.tile(band, 2), np.concatenate([left, left + 1])
    return sparse.csr_array((weights, places), shape=(centres.size, source.size))

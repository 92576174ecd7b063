"""One pass over pixels in any memory layout: validity, scores on a basis, and what is left."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xunmix.core.jit import Array, helper, kernel
from xunmix.core.validity import COMMON_FILLS, FEWEST_FLAT_BANDS, is_flat_fill, stored_as

STRIP_PIXELS = 8192  # a strip's scores stay in cache until the next stage has used them
_RUN = 1024
_LARGEST_ENERGY = 1e24
# Below this share of a pixel's energy, the remainder would drown in float32 rounding.
_CANCELLATION = 1e-4
_FILL_A, _FILL_B = COMMON_FILLS


@dataclass(frozen=True)
class Projector:
    """Maps a pixel x to ``basis @ ((x - centre) / unit)`` over the used bands."""

    basis: Array  # (score, band) orthonormal rows, zero on unused bands
    centre: Array
    unit: float
    used: Array
    nodata: tuple[float, ...]

    @classmethod
    def spanning(
        cls, rows: Array, centre: Array, used: Array, nodata: tuple[float, ...]
    ) -> "Projector":
        """A projector whose basis spans ``rows``. Both arrays cover the used bands only."""
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        _, sizes, directions = np.linalg.svd(rows / np.where(lengths > 0, lengths, 1), False)
        return cls.on(directions[sizes >= 1e-12 * sizes[0]], centre, used, nodata, rows[0])

    @classmethod
    def on(
        cls,
        directions: Array,
        centre: Array,
        used: Array,
        nodata: tuple[float, ...],
        typical: Array | float = 0.0,
    ) -> "Projector":
        """A projector on orthonormal rows. ``typical`` values set the unit if the centre is zero."""
        basis = np.zeros((len(directions), len(used)))
        basis[:, used] = directions
        full_centre = np.zeros(len(used))
        full_centre[used] = centre
        unit = 2.0 ** np.round(np.log2(max(np.abs(typical).max(), np.abs(centre).max()) or 1.0))
        # Held as float32 holds it, so that both precisions subtract the same centre.
        full_centre = (full_centre / unit).astype(np.float32).astype(np.float64) * unit
        return cls(basis, full_centre, float(unit), used, nodata)

    def linear(self, rows: Array) -> tuple[Array, Array]:
        """(A, b) with ``rows @ x == scores @ A + b``, for rows within the basis' span."""
        return self.unit * self.basis[:, self.used] @ rows.T, rows @ self.centre[self.used]

    def __call__(self, strip: Array) -> tuple[Array, Array]:
        """Scores (pixel, score), and squared lengths off the basis, NaN at invalid pixels."""
        pixels = _as_runs(self._as_float(strip))
        dtype = pixels.dtype
        n_scores = len(self.basis)
        basis = np.zeros((-(-n_scores // 4) * 4, len(self.used)), dtype)
        basis[:n_scores] = self.basis
        bands = np.flatnonzero(self.used)
        scaling = np.where(self.used, 1 / self.unit, 0).astype(dtype)
        fill = dtype.type(stored_as(self.nodata[0], dtype) if self.nodata else np.nan)
        scores = np.empty((len(pixels) * pixels.shape[2], n_scores))
        left = np.empty(len(scores))
        project = _project_spectra if pixels.shape[2] == 1 else _project_planes
        project(pixels, bands, self.centre.astype(dtype), scaling, fill, basis, scores, left)
        _finish(pixels, bands, self.centre, 1 / self.unit, self.basis, scores, left)
        return scores, left

    def _as_float(self, strip: Array) -> Array:
        exact_in_float32 = strip.dtype.itemsize <= (4 if strip.dtype.kind == "f" else 2)
        values = strip.astype(np.float32 if exact_in_float32 else np.float64, copy=False)
        for fill in self.nodata[1:]:
            values = np.where(values == stored_as(fill, values.dtype), np.nan, values)
        return values


def strips(block: Array, size: int = STRIP_PIXELS) -> Iterator[tuple[slice, tuple]]:
    """Cut a (..., band) block into runs of pixels: their flat range, and their index."""
    shape = block.shape[:-1]
    axis = 0
    while axis < len(shape) - 1 and np.prod(shape[axis + 1 :]) > size:
        axis += 1
    inner = int(np.prod(shape[axis + 1 :]))
    step = max(size // max(inner, 1), 1)
    start = 0
    for outer in np.ndindex(shape[:axis]):
        for first in range(0, shape[axis], step):
            count = min(step, shape[axis] - first) * inner
            yield slice(start, start + count), (*outer, slice(first, first + step))
            start += count


def _as_runs(strip: Array) -> Array:
    """View a strip as (run, band, pixel in run), with its last long axis dense in memory."""
    n_bands, size = strip.shape[-1], strip.itemsize
    if strip.strides[-2] == size and strip.shape[-2] >= 16:
        runs = strip.reshape(-1, strip.shape[-2], n_bands)
        if runs.strides[0] == runs.shape[1] * size:
            runs = runs.reshape(1, -1, n_bands)
        if runs.strides[1] == size:
            return _any_layout(runs.transpose(0, 2, 1))
    view = np.ascontiguousarray(strip).reshape(-1, n_bands, 1)
    return _any_layout(view)


def _any_layout(runs: Array) -> Array:
    view = runs.view()
    view.flags.writeable = False  # one compiled signature, for memory maps and arrays alike
    return view


@helper
def _is_fill(value: float, fill: float) -> bool:
    return (value == fill) | (value == np.float32(_FILL_A)) | (value == np.float32(_FILL_B))


@kernel
def _project_spectra(
    pixels: Array,
    bands: Array,
    centre: Array,
    scaling: Array,
    fill: float,
    basis: Array,
    scores: Array,
    energy: Array,
) -> None:
    """For memory in which each spectrum is contiguous."""
    n_bands, n_scores = len(centre), scores.shape[1]
    centred = np.empty(n_bands, pixels.dtype)
    sums = np.empty(len(basis), pixels.dtype)
    zero, blank = pixels.dtype.type(0), pixels.dtype.type(np.nan)
    spectra = pixels.reshape(len(pixels), n_bands)
    for n in range(len(spectra)):
        total = zero
        for m in range(n_bands):
            value = spectra[n, m]
            value = blank if _is_fill(value, fill) else (value - centre[m]) * scaling[m]
            value = value if scaling[m] != zero else zero
            centred[m] = value
            total += value * value
        energy[n] = total
        for r in range(0, len(basis), 4):
            a = b = c = d = zero
            for m in range(n_bands):
                a += basis[r, m] * centred[m]
                b += basis[r + 1, m] * centred[m]
                c += basis[r + 2, m] * centred[m]
                d += basis[r + 3, m] * centred[m]
            sums[r], sums[r + 1], sums[r + 2], sums[r + 3] = a, b, c, d
        for r in range(n_scores):
            scores[n, r] = sums[r]


@kernel
def _project_planes(
    pixels: Array,
    bands: Array,
    centre: Array,
    scaling: Array,
    fill: float,
    basis: Array,
    scores: Array,
    energy: Array,
) -> None:
    """For memory in which neighbouring pixels of one band are contiguous."""
    n_scores, length = scores.shape[1], pixels.shape[2]
    centred = np.zeros((4, _RUN), pixels.dtype)
    sums = np.empty((n_scores + 1, _RUN), pixels.dtype)
    weights = np.zeros((n_scores, 4), pixels.dtype)
    blank = pixels.dtype.type(np.nan)
    for run in range(len(pixels)):
        for first in range(0, length, _RUN):
            count = min(_RUN, length - first)
            sums[:] = 0
            for group in range(0, len(bands), 4):
                for i in range(4):
                    m = bands[min(group + i, len(bands) - 1)]
                    factor = scaling[m] * pixels.dtype.type(group + i < len(bands))
                    middle = centre[m]
                    row = _dense(pixels[run, m, first : first + count])
                    for p in range(count):
                        value = row[p]
                        centred[i, p] = (
                            blank if _is_fill(value, fill) else (value - middle) * factor
                        )
                    for r in range(n_scores):
                        weights[r, i] = basis[r, m]
                a, b, c, d = centred[0], centred[1], centred[2], centred[3]
                for p in range(count):
                    sums[n_scores, p] += a[p] * a[p] + b[p] * b[p] + c[p] * c[p] + d[p] * d[p]
                for r in range(n_scores):
                    wa, wb, wc, wd = weights[r, 0], weights[r, 1], weights[r, 2], weights[r, 3]
                    for p in range(count):
                        sums[r, p] += wa * a[p] + wb * b[p] + wc * c[p] + wd * d[p]
            for p in range(count):
                n = run * length + first + p
                energy[n] = sums[n_scores, p]
                for r in range(n_scores):
                    scores[n, r] = sums[r, p]


@helper
def _dense(row: Array) -> Array:
    """A no-op on a dense row, which tells the compiler that it may use SIMD loads."""
    return np.ascontiguousarray(row)


@kernel
def _finish(
    pixels: Array,
    bands: Array,
    centre: Array,
    scaling: float,
    basis: Array,
    scores: Array,
    energy: Array,
) -> None:
    """Turn each pixel's energy into its part off the basis, or NaN if the pixel is invalid."""
    n = -1
    for run in range(len(pixels)):
        for p in range(pixels.shape[2]):
            n += 1
            value = pixels[run, bands[0], p]
            flat = len(bands) >= FEWEST_FLAT_BANDS and is_flat_fill(np.float64(value))
            i = 1
            while flat and i < len(bands):
                flat = pixels[run, bands[i], p] == value
                i += 1
            if flat or not energy[n] < _LARGEST_ENERGY:
                energy[n] = np.nan
                continue
            left = energy[n]
            for r in range(len(basis)):
                left -= scores[n, r] * scores[n, r]
            if left < _CANCELLATION * energy[n]:
                left = 0.0
                for m in bands:
                    residual = (pixels[run, m, p] - centre[m]) * scaling
                    for r in range(len(basis)):
                        residual -= scores[n, r] * basis[r, m]
                    left += residual * residual
            energy[n] = left

"""Intimate maps in single precision, for the pixels whose values are all ordinary reflectance.

The general path of ``LinearisedMaps`` makes a dozen passes over a strip, and this one makes three.
"""

import numpy as np

from xunmix.core.maps.kernel import Gaps
from xunmix.core.maps.linearised import LinearisedMaps
from xunmix.core.mixing.hapke import BRIGHTEST
from xunmix.core.mixing.laws import IntimateLaw
from xunmix.core.numerics.jit import Array, kernel

_ONE, _TINY, _BRIGHTEST = np.float32(1), np.float32(1e-30), np.float32(BRIGHTEST)


class IntimateMaps(LinearisedMaps):
    """For an ``IntimateLaw`` with no nuisance term."""

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        law = self.space.law
        assert isinstance(law, IntimateLaw)
        if others or gaps is not None or any(0 < fill < law.white for fill in self.nodata):
            return super().__call__(strip, *others, gaps=gaps)
        rows = strip.reshape(-1, len(self.used))
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(rows if self.used.all() else rows[:, self.used], "f4")
        terms = np.array([*law.doubled_cosines, 1 / law.white], np.float32)
        albedos, ordinary = _albedos(values, terms)
        layers, k = self.inner(albedos), len(self.endmembers)
        scaled = layers[:k] * (layers[k + 1] if "brightness" in self.layers else 1)
        spectra = law.to_linear(self.endmembers).astype(np.float32)
        layers[k] = law.white * _misfits(values, scaled, spectra, terms, ordinary)
        if not ordinary.all():
            layers[:, ~ordinary] = super().__call__(rows[~ordinary])
        return layers


@kernel
def _albedos(values: Array, terms: Array) -> tuple[Array, Array]:
    """As ``hapke.albedo``, and which pixels are neither flat nor beyond the ends of its curve."""
    half_sum, product, scale = (terms[0] + terms[1]) / (_ONE + _ONE), terms[0] * terms[1], terms[2]
    out, ordinary = np.empty_like(values), np.empty(len(values), np.bool_)
    for n in range(len(values)):
        row, into, inside = values[n], out[n], np.int32(0)
        for m in range(len(row)):
            value = row[m] * scale
            inside = np.int32(inside + np.int32((value > _TINY) & (value < _BRIGHTEST)))
            half, square = value * half_sum, _ONE + product * value
            g = (np.sqrt(half * half + square * (_ONE - value)) - half) / square
            into[m] = _ONE - g * g
        is_flat = row[0] == row[len(row) // 2] == row[-1]
        ordinary[n] = inside == len(row) and not is_flat
    return out, ordinary


@kernel
def _misfits(values: Array, scaled: Array, spectra: Array, terms: Array, ordinary: Array) -> Array:
    """Each pixel's rmse over white. A mix beyond the ends of the curve clears ``ordinary``."""
    i, e, scale = terms[0], terms[1], terms[2]
    top = _albedos(np.full((1, 1), _BRIGHTEST / scale, np.float32), terms)[0][0, 0]
    out, mix = np.empty(len(values), np.float32), np.empty(values.shape[1], np.float32)
    for n in range(len(values)):
        mix[:] = 0
        for j in range(len(spectra)):
            share, spectrum = scaled[j, n], spectra[j]
            for m in range(len(mix)):
                mix[m] += share * spectrum[m]
        row, total, inside = values[n], np.float32(0), np.int32(0)
        for m in range(len(mix)):
            inside = np.int32(inside + np.int32((mix[m] > _TINY) & (mix[m] < top)))
            g = np.sqrt(_ONE - mix[m])
            left = row[m] * scale - mix[m] / ((_ONE + i * g) * (_ONE + e * g))
            total += left * left
        out[n] = np.sqrt(total / len(mix))
        ordinary[n] &= inside == len(mix)
    return out

"""Reflectance to single-scattering albedo and back, for grains that scatter evenly.

Relative to a white standard, a powder of albedo w reflects w / ((1 + i g) (1 + e g)), where
g = sqrt(1 - w), and i and e are twice the cosines of incidence and emission (Hapke, 1981,
doi:10.1029/JB086iB04p03039). Kernels take flat arrays, and reflectance from 0 to ``white``.
"""

import numpy as np

from xunmix.core.numerics.jit import Array, helper, kernel

# Albedo stops changing as reflectance nears one, so noise there could not be carried. Above this
# reflectance, and below zero, the curve goes on along its tangent.
BRIGHTEST = 0.98


@helper
def _root(reflectance: float, i: float, e: float) -> float:
    """g, which solves a quadratic."""
    half, square = reflectance * (i + e) / 2, 1 + i * e * reflectance
    return (np.sqrt(half * half + square * (1 - reflectance)) - half) / square


@helper
def _slope(g: float, i: float, e: float) -> float:
    """Of albedo against reflectance."""
    product = (1 + i * g) * (1 + e * g)
    return 2 * g * product**2 / (2 * g * product + (1 - g * g) * (i + e + 2 * i * e * g))


@kernel
def albedo(values: Array, i: float, e: float, white: float) -> Array:
    out = np.empty_like(values)
    low, high = _slope(1.0, i, e), _slope(_root(BRIGHTEST, i, e), i, e)
    scale = 1 / white
    for n in range(len(values)):
        value = values[n] * scale
        held = min(max(value, 0.0), BRIGHTEST)
        g = _root(held, i, e)
        out[n] = 1 - g * g + (value - held) * (low if value < 0 else high)
    return out


@kernel
def reflectance(albedos: Array, i: float, e: float, white: float) -> Array:
    out = np.empty_like(albedos)
    last = _root(BRIGHTEST, i, e)
    low, high = 1 / _slope(1.0, i, e), 1 / _slope(last, i, e)
    for n in range(len(albedos)):
        value = albedos[n]
        held = min(max(value, 0.0), 1 - last * last)
        g = np.sqrt(1 - held)
        beyond = (value - held) * (low if value < 0 else high)
        out[n] = white * (held / ((1 + i * g) * (1 + e * g)) + beyond)
    return out


@kernel
def albedo_slope(values: Array, i: float, e: float, white: float) -> Array:
    out = np.empty_like(values)
    for n in range(len(values)):
        held = min(max(values[n] / white, 0.0), BRIGHTEST)
        out[n] = _slope(_root(held, i, e), i, e) / white + 0 * values[n]
    return out

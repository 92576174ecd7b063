"""``constraint="auto"``: a free brightness where the pixels call for it, and else a sum of one."""

import math
import re
from dataclasses import replace

import numpy as np
import xarray as xr

from xunmix.core.fit.free_brightness import calls_for_free_brightness
from xunmix.core.fit.known_endmembers import dependent_spectra
from xunmix.core.mixing.constraints import SCALED
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.model import Model

AUTO_ATTRS = {"constraint_choice": "auto"}
FREED = 'The pixels are brighter or darker than any mix, so brightness is free, as for "scaled".'
_BLACK = 0.01  # of the longest spectrum; deep water has several times this
# A result's own scene must keep the result's model, though it is now judged by other pixels.
CAUTION = 2.0


def has_shade(names: list[str], spectra: Array) -> bool:
    """Whether one of the (endmember, band) spectra stands for shade, by its name or its length."""
    lengths = np.linalg.norm(spectra, axis=1)
    is_named = any(re.fullmatch(r"\W*shad(e|ow)s?\W*", name, re.IGNORECASE) for name in names)
    return is_named or bool(lengths.min() <= _BLACK * lengths.max())


def may_be_freed(names: list[str], spectra: Array) -> bool:
    """Whether a free brightness would leave the fractions of these spectra unique."""
    return not has_shade(names, spectra) and not len(dependent_spectra(spectra, SCALED))


def freed(fitted: FittedModel) -> FittedModel:
    return replace(fitted, prior=replace(fitted.prior, brightness_sd=math.inf), constraint=SCALED)


def needs_free_brightness(
    names: list[str], spectra: Array, pixels: Array, allowed_sd: float = 0.0, caution: float = 1.0
) -> bool:
    """For spectra and pixels in coordinates where mixing is linear."""
    return may_be_freed(names, spectra) and calls_for_free_brightness(
        spectra, pixels, allowed_sd, caution
    )


def was_chosen(result: xr.Dataset) -> bool:
    """Whether the data settled the result's brightness, and not the user."""
    if "model" in result.attrs:
        return Model.from_json(result.attrs["model"]).brightness == "auto"
    return AUTO_ATTRS.items() <= result.attrs.items()


def for_other_light(fitted: FittedModel, names: list[str], pixels: Array) -> FittedModel:
    """An earlier model, with its brightness freed if these (pixel, band) values call for it."""
    allowed, space = fitted.prior.brightness_sd, fitted.space
    if allowed == math.inf:
        return fitted
    weight, pixels = 1 / fitted.linearised().metric, space.coordinates(pixels)
    pixels = pixels[np.isfinite(pixels).all(axis=1)] * weight
    spectra = space.coordinates(fitted.endmembers) * weight
    if not len(pixels) or not needs_free_brightness(names, spectra, pixels, allowed, CAUTION):
        return fitted
    return freed(fitted)

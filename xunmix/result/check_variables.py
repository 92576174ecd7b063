"""The null model of the check of fit: learned from a cube, and as a result's variables and back."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xunmix.core.fit_check.misfits import MisfitLaw, Reference
from xunmix.core.fit_check.null_model import MOST_PIXELS, learn_reference
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Source
from xunmix.tiles.scan import scan


def scene_reference(
    source: Source, fitted: FittedModel, used: Array, pixels: Array | None
) -> Reference:
    """Learn it from (pixel, used band) values, or else from a scan. It is in the cube's units."""
    if pixels is None:
        summary = scan(source.pixels, source.nodata, used, MOST_PIXELS, 0)
        pixels = source.cleaned(summary.uniform.values, used, None)[0].values
    space, model = fitted.space, fitted.linearised()
    pixels = space.coordinates(pixels)
    pixels = pixels if space.is_plain else pixels[np.isfinite(pixels).all(axis=1)]
    if space.is_plain:  # In the cube's own precision, one compiled projection serves both.
        pixels = pixels.astype(np.result_type(source.pixels.dtype, np.float32))
    reference = learn_reference(model.endmembers, model.noise_sd, model.constraint, pixels)
    patterns = space.cube_shifts(reference.patterns, fitted.typical_spectrum)
    return replace(reference, patterns=patterns)


def reference_variables(reference: Reference) -> dict[str, Any]:
    values = {"fit_tails": np.array(reference.laws), "fit_shade_sd": float(reference.shade)}
    return values | ({"fit_patterns": reference.patterns} if len(reference.patterns) else {})


def stored_reference(
    result: xr.Dataset, spectral: dict[str, Array], used: Array, factor: float
) -> Reference | None:
    """The result's reference, if any, on the used bands in units ``factor`` times its own."""
    if not {"fit_tails", "fit_shade_sd"} <= {*result}:
        return None
    patterns = spectral.get("fit_patterns", np.empty((0, len(used))))[:, used] * factor
    tails = result["fit_tails"].transpose("fit_part", "fit_term").values
    return Reference(
        patterns, float(result["fit_shade_sd"]), tuple(MisfitLaw(*row) for row in tails)
    )

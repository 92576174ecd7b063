"""What a fit learned, as a result's variables and back, and the maps that follow from it."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xunmix import schema
from xunmix.calls.spatial_prior import check_spatial, spatial_maps
from xunmix.core.fit_check.misfits import Misfits, Reference
from xunmix.core.fit_check.pvalues import FitCheck
from xunmix.core.maps import PointMaps, PosteriorMaps, WeightedMaps
from xunmix.core.mixing.parameters import Learned
from xunmix.core.mixing.prior import AbundancePrior
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.build import make_maps
from xunmix.result.check_variables import reference_variables, scene_reference
from xunmix.spectra.align import on_bands
from xunmix.tiles.apply import Pixels

_SHOWN_PIXELS = 2000
_APPLIED_DRAWS = 200  # of each chain


def learned_variables(learned: Learned, pixels: Array) -> dict[str, Any]:
    """Terms that the model dropped are stored at their classic limit."""
    values = {
        "endmembers": learned.endmembers,
        "noise_sd": learned.noise_sd,
        "face_weight": learned.prior.absence,
        "brightness_sd": float(learned.prior.spread),
        "tail_freedom": float(learned.freedom),
        "scatter_sd": float(learned.scatter),
        "pixel_sample": pixel_sample(learned, pixels),
    }
    return values | ({} if learned.patterns is None else {"noise_patterns": learned.patterns})


def pixel_sample(learned: Learned, pixels: Array) -> Array:
    """Fractions of a few pixels with no bound at zero, to show how they lie about the simplex."""
    shown, spectra = pixels[:_SHOWN_PIXELS], learned.endmembers
    if learned.constraint == "full":
        rest = (shown - spectra[0]) @ np.linalg.pinv(spectra[1:] - spectra[0])
        return np.column_stack([1 - rest.sum(axis=1), rest]).astype(np.float32)
    amounts = shown @ np.linalg.pinv(spectra)
    amounts = amounts[amounts.sum(axis=1) > 0.05 * np.abs(amounts).sum(axis=1)]
    return (amounts / amounts.sum(axis=1, keepdims=True)).astype(np.float32)


def maps_of(
    source: Source,
    learned: Learned,
    used: Array,
    interval: float | None,
    noise: Pixels | None = None,
    with_presence: bool = True,
    spatial: float | str = 0,
    *,
    pixels: Array | None = None,
    reference: Reference | None = None,
) -> dict[str, Any]:
    """Point maps, or posterior maps with a check of fit if an ``interval`` level is given.

    The check takes its ``reference`` as given, or learns it from ``pixels``, a uniform sample over
    the used bands. With neither, it scans the cube for one.
    """
    spatial, model = check_spatial(spatial, source), learned.pixel_model()
    if spatial and noise is not None:
        raise UnmixError(
            "The spatial prior takes one noise for each band, not one for each value. Pass "
            "the noise's median over the pixels, or spatial=0."
        )
    values: dict[str, Any] = {}
    if interval is None:
        kernel = PointMaps(model, used, source.nodata)
    elif noise is not None:
        kernel = WeightedMaps(model, used, source.nodata, interval)
    else:
        reference = reference or scene_reference(source, learned, used, pixels)
        misfits = Misfits(learned.endmembers, learned.noise_sd, learned.constraint, reference, used)
        kernel = PosteriorMaps(model, used, source.nodata, interval, FitCheck(misfits, reference))
        values = reference_variables(reference)
    if spatial:
        values |= spatial_maps(source, kernel, learned.noise_sd, spatial)
    else:
        values |= make_maps(source, kernel, *([] if noise is None else [noise]))
    return {name: each for name, each in values.items() if with_presence or name != "presence"}


def is_fit(spectra: object) -> bool:
    return isinstance(spectra, xr.Dataset) and {"endmembers", "face_weight"} <= {*spectra}


def spectral_variables(result: xr.Dataset, source: Source) -> dict[str, Array]:
    """The spectra that a result's model is made of, on the cube's bands; NaN where they end."""
    whole = result.attrs.get("n_endmembers", result.sizes["endmember"])
    if result.sizes["endmember"] != whole:
        raise UnmixError(
            f"This result has lost some of its {whole} endmembers, so its model no longer holds. "
            "Apply the whole result, or pass result.endmembers to use them as known spectra."
        )
    band = schema.band_dim(result)
    if "draw" in result.dims:
        result = result.isel(draw=slice(None, None, -(-result.sizes["draw"] // _APPLIED_DRAWS)))
    names = ("endmembers", "noise_sd", "noise_patterns", "fit_patterns", "endmembers_draws")
    ordered = ("chain", "draw", "endmember", ..., band)
    arrays = {n: result[n].transpose(*ordered, missing_dims="ignore") for n in names if n in result}
    return {name: _resampled(array, band, source) for name, array in arrays.items()}


def _resampled(array: xr.DataArray, band: Hashable, source: Source) -> Array:
    rows = array.values.reshape(-1, array.sizes[band]).astype(float)
    coords = {name: coord.variable for name, coord in array.coords.items() if coord.dims == (band,)}
    spectra = xr.DataArray(rows, coords, ("endmember", band))
    return on_bands(spectra, source.cube, source.layout.band)[0].reshape(*array.shape[:-1], -1)


def restore(result: xr.Dataset, spectral: dict[str, Array], used: Array, factor: float) -> Learned:
    """The result's model on the used bands, in units ``factor`` times its own."""
    held = {name: values[..., used] * factor for name, values in spectral.items()}
    draws = held.get("endmembers_draws")
    return Learned(
        held["endmembers"],
        held["noise_sd"],
        AbundancePrior(result["face_weight"].values.copy(), float(result["brightness_sd"])),
        result.attrs.get("constraint", "scaled" if result["brightness_sd"] else "full"),
        float(result.get("tail_freedom", math.inf)),
        float(result["scatter_sd"]) * factor,
        held.get("noise_patterns"),
        None if draws is None else draws.reshape(1, -1, *held["endmembers"].shape),
    )

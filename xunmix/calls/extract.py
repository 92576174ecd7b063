"""The steps of ``extract``."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xunmix import arguments
from xunmix.calls.count import require_room
from xunmix.calls.maps import maps_of
from xunmix.core.fit.pure_pixels import METHODS, purest_pixels
from xunmix.core.mixing.constraints import FULL
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Source
from xunmix.result.build import assemble
from xunmix.result.parameters import model_attrs, pixel_sample

_SEARCHED_PIXELS = 65536


def extract(source: Source, k: int, method: str, seed: int) -> xr.Dataset:
    k = arguments.n_endmembers(k)
    arguments.one_of("method", method, METHODS)
    sample = source.sample(_SEARCHED_PIXELS, arguments.whole_number("seed", seed, 0), k)
    require_room(sample, k, sample.values[:0])
    rows = purest_pixels(sample.values, k, method, np.random.default_rng(seed))
    rows = rows[np.argsort(-sample.values[rows].mean(axis=1))]
    fitted = FittedModel.plain(sample.values[rows], FULL, 1.0)
    values = {"endmembers": fitted.endmembers}
    values["pixel_sample"] = pixel_sample(fitted, sample.values[sample.n_rare :])
    values |= maps_of(source, fitted, sample, None)
    attrs = {"method": f"extract ({method})", **model_attrs(fitted), "seed": int(seed)}
    attrs |= {"n_fit_pixels": len(sample.values), "input_fingerprint": sample.fingerprint}
    names = [f"em{i + 1}" for i in range(k)]
    coords = _whereabouts(source, sample.position[rows])
    return assemble(source, sample.used, names, values, attrs, endmember_coords=coords)


def _whereabouts(source: Source, position: Array) -> dict[Hashable, xr.Variable]:
    """Where each chosen pixel lies: ``pixel_<name>`` for each pixel dimension and coordinate."""
    dims = source.layout.pixel_dims
    indices = np.unravel_index(position, source.pixels.shape[:-1])
    picked = source.cube.isel(
        {dim: xr.Variable("endmember", at) for dim, at in zip(dims, indices, strict=True)}
    )
    found = dict(zip(dims, indices, strict=True))
    found |= {name: c.values for name, c in picked.coords.items() if c.dims == ("endmember",)}
    return {f"pixel_{name}": xr.Variable("endmember", values) for name, values in found.items()}

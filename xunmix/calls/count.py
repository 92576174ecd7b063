"""The steps of ``count`` and ``extract``, which need no fit."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xunmix import arguments
from xunmix.calls.maps import maps_of, pixel_sample
from xunmix.calls.nmf import FIT_PIXELS, count_in, require_room
from xunmix.core.fit.methods import purest_pixels
from xunmix.core.fit.pure_pixels import METHODS
from xunmix.core.mixing.parameters import Learned
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Source
from xunmix.result.build import assemble

_SEARCHED_PIXELS = 65536


def count(source: Source, seed: int) -> xr.Dataset:
    sample = source.sample(FIT_PIXELS, arguments.whole_number("seed", seed, 0), 2)
    found = count_in(sample)
    rows = {
        "n_endmembers": ((), found.n_endmembers, "number of materials"),
        "n_directions": ((), found.n_directions, "directions that stand clear of the noise"),
        "over_noise": (
            "k",
            found.over_noise,
            "variance of direction k over the most that noise gives",
        ),
        "over_rest": ("k", found.over_rest, "signal of direction k over that of all weaker ones"),
        "residual": ("k", found.residual, "root mean square of what k directions leave"),
    }
    return xr.Dataset(
        {name: (dims, data, {"long_name": text}) for name, (dims, data, text) in rows.items()},
        {"k": np.arange(len(found.residual)) + 1},
        {"method": "count", "seed": int(seed), "n_fit_pixels": len(sample.values)},
    )


def extract(source: Source, k: int, method: str, seed: int) -> xr.Dataset:
    k = arguments.n_endmembers(k)
    arguments.one_of("method", method, METHODS)
    sample = source.sample(_SEARCHED_PIXELS, arguments.whole_number("seed", seed, 0), k)
    require_room(sample, k, sample.values[:0])
    rows = purest_pixels(sample.values, k, method, np.random.default_rng(seed))
    rows = rows[np.argsort(-sample.values[rows].mean(axis=1))]
    learned = Learned.plain(sample.values[rows], "full", 1.0)
    values = {"endmembers": learned.endmembers}
    values["pixel_sample"] = pixel_sample(learned, sample.values[sample.n_rare :])
    values |= maps_of(source, learned, sample.used, None)
    attrs = {"method": f"extract ({method})", "constraint": "full", "seed": int(seed)}
    attrs |= {"n_fit_pixels": len(sample.values), "input_fingerprint": sample.fingerprint}
    names = [f"em{i + 1}" for i in range(k)]
    coords = _whereabouts(source, sample.position[rows])
    return assemble(source, sample.used, names, values, attrs, endmember_coords=coords)


def _whereabouts(source: Source, position: Array) -> dict[Hashable, xr.Variable]:
    """``pixel_<name>`` for each pixel dimension, and for each coordinate along them."""
    dims = source.layout.pixel_dims
    indices = np.unravel_index(position, source.pixels.shape[:-1])
    picked = source.cube.isel(
        {dim: xr.Variable("endmember", at) for dim, at in zip(dims, indices, strict=True)}
    )
    found = dict(zip(dims, indices, strict=True))
    found |= {name: c.values for name, c in picked.coords.items() if c.dims == ("endmember",)}
    return {f"pixel_{name}": xr.Variable("endmember", values) for name, values in found.items()}

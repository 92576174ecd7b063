"""The steps of ``count``, and the check that the pixels have room for k endmembers."""

import numpy as np
import xarray as xr

from xunmix import arguments
from xunmix.calls.mixing import choose_baseline, choose_law, linear_space, mixing_of
from xunmix.core.fit.methods import DefaultMethod
from xunmix.core.fit.model_order import Count, count_materials, most_endmembers
from xunmix.core.noise.screening import screen
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Sample, Source
from xunmix.errors import UnmixError
from xunmix.model import Model


def count(source: Source, seed: int) -> xr.Dataset:
    sample = source.sample(DefaultMethod.n_pixels, arguments.whole_number("seed", seed, 0), 2)
    mixing = choose_law(choose_baseline(source, mixing_of(Model()), sample, None), sample, None)
    space, sample = linear_space(source, mixing, sample)
    found = count_in(sample._replace(values=space.coordinates(sample.values)), Model())
    rows = {
        "n_endmembers": ((), found.n_endmembers, "number of materials"),
        "n_endmembers_lower": ((), found.fewest, "fewest materials that are plausible"),
        "n_endmembers_upper": ((), found.most, "most materials that are plausible"),
        "n_directions": ((), found.n_directions, "directions that stand clear of the noise"),
        "over_noise": (
            "k",
            found.over_noise,
            "variance of direction k over the most that noise gives",
        ),
        "over_rest": ("k", found.over_rest, "variance of direction k over that of all weaker ones"),
        "residual": ("k", found.residual, "root mean square of what k directions leave"),
    }
    return xr.Dataset(
        {name: (dims, data, {"long_name": text}) for name, (dims, data, text) in rows.items()},
        {"k": np.arange(len(found.residual)) + 1},
        {"method": "count", "seed": int(seed), "n_fit_pixels": len(sample.values)}
        | ({"notes": "\n".join(mixing.notes)} if mixing.notes else {}),
    )


def count_in(sample: Sample, model: Model) -> Count:
    require_room(sample, 2, sample.values[:0])
    return count_materials(screen(sample.values, model))


def require_room(sample: Sample, k: int, fixed: Array) -> None:
    """Refuse more endmembers than the pixels could hold even without noise."""
    n_pixels, n_bands = sample.values.shape
    if n_pixels < k:
        raise UnmixError(
            f"{k} endmembers need at least {k} valid pixels, and the cube has {n_pixels}. "
            "Use more of the scene, or map known spectra with abundances()."
        )
    most = most_endmembers(sample.values, fixed)
    if most == 1:
        raise UnmixError(
            "The cube is constant: all its valid pixels are the same, so there is nothing to "
            "unmix. Check the selection, and how the file was read."
        )
    if k > most:
        raise UnmixError(
            f"k={k} is more endmembers than the data can hold: over {n_bands} used bands, the "
            f"pixels are exact mixes of {most}. Use k={most} or fewer, or leave k out."
        )

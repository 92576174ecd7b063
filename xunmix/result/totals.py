"""Each material's share and area, with an interval."""

from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from xunmix import arguments, schema
from xunmix.core.maps.zone_sums import Sums, shift_of_totals, sum_zones
from xunmix.core.mixing.constraints import NONNEGATIVE
from xunmix.core.numerics.jit import Array
from xunmix.cube.georef import pixel_area
from xunmix.errors import UnmixError
from xunmix.result.intact import intact
from xunmix.result.parameters import stored_constraint, stored_space
from xunmix.result.zones import zone_codes
from xunmix.tiles.progress import compute


def totals(result: xr.Dataset, zones: Any, interval: float | None) -> pd.DataFrame:
    result = intact(result, "abundances")
    if not result["abundances"].size:
        raise UnmixError(f"The result is empty: {dict(result.sizes)}. Check the selection.")
    level = arguments.interval_level(
        result.attrs.get("interval", 0.9) if interval is None else interval
    )
    abundances = result["abundances"].transpose(..., "endmember")
    pixel = abundances.isel(endmember=0, drop=True)
    codes, labels = zone_codes(zones, pixel)
    area = pixel_area(result) if pixel.ndim > 1 else None
    sums = _sums(result, abundances, codes, xr.DataArray(area[0] if area else 1.0), len(labels))
    if not sums.weight.any():
        raise UnmixError("No valid pixel lies in these zones. Check the mask and its coordinates.")
    columns = {"share": sums.total}
    if "abundances_sd" in result:
        columns |= _spread(result, sums, level)
    weight = np.where(sums.weight > 0, sums.weight, np.nan)[:, None]
    table = {name: values / weight for name, values in columns.items()}
    if area:
        table |= {name.replace("share", "area_m2"): values for name, values in columns.items()}
    table["pixels"] = np.broadcast_to(sums.count[:, None], sums.total.shape).astype(int)
    index = pd.MultiIndex.from_product(
        [labels, result["endmember"].values], names=["zone", "endmember"]
    )
    frame = pd.DataFrame({name: values.ravel() for name, values in table.items()}, index)
    return frame.droplevel("zone") if zones is None else frame


def _sums(
    result: xr.Dataset,
    abundances: xr.DataArray,
    codes: xr.DataArray,
    area: xr.DataArray,
    count: int,
) -> Sums:
    """The zones' sums over all pixels: at once in memory, or tile by tile in dask."""
    names = [name for name in ("abundances_sd", "presence") if name in result]
    maps = [
        result[name].variable.transpose(*abundances.dims).data for name in ["abundances", *names]
    ]
    # Codes and areas keep their own small shapes until a tile is added up.
    small = [each.variable.set_dims(abundances.dims).data for each in (codes, area)]
    respond = "endmembers_draws" in result and "abundances_sd" in result
    if abundances.chunks is None:
        return _sum_tile(count, respond, *map(np.asarray, [*small, *maps]))
    chunks = maps[0].chunks[:-1]
    blocks = np.broadcast_arrays(*(_tiles(each, chunks) for each in [*small, *maps]))
    parts = [
        dask.delayed(_sum_tile)(count, respond, *each)
        for each in zip(*(each.flat for each in blocks), strict=True)
    ]
    return compute(dask.delayed(Sums.merged)(parts), description="Adding up")[0]


def _tiles(values: Any, chunks: tuple[tuple[int, ...], ...]) -> Array:
    """An array of delayed blocks on the maps' tiles. An axis of size one has one shared block."""
    own = [sizes if n > 1 else -1 for n, sizes in zip(values.shape[:-1], chunks, strict=True)]
    tiled = values.rechunk if isinstance(values, da.Array) else partial(da.from_array, values)
    return tiled((*own, -1)).to_delayed(optimize_graph=False)


def _sum_tile(count: int, respond: bool, codes: Array, area: Array, *maps: Array) -> Sums:
    shape = (*maps[0].shape[:-1], 1)
    return sum_zones(count, respond, *(np.broadcast_to(a, shape) for a in (codes, area)), *maps)


def _spread(result: xr.Dataset, sums: Sums, level: float) -> dict[str, Array]:
    """(zone, endmember) standard deviations and bounds of the totals.

    The pixels' own errors partly cancel in a sum. The endmembers' error is shared, and does not.
    """
    alike = np.minimum(float(result.get("correlated_pixels", 1.0)), np.maximum(sums.count, 1))
    variance = sums.variance * alike[:, None]
    if "endmembers_draws" in result or result.attrs.get("method") == "sample":
        variance += shift_of_totals(sums, _whitened_draws(result)).var(axis=0)
    sd, reach = np.sqrt(variance), ndtri(0.5 + level / 2)
    constraint = stored_constraint(result, NONNEGATIVE)
    bounded = constraint.nonnegative
    most = sums.weight[:, None] if bounded and constraint.normalised else np.inf
    return {
        "share_sd": sd,
        "share_lower": np.maximum(sums.total - reach * sd, 0 if bounded else -np.inf),
        "share_upper": np.minimum(sums.total + reach * sd, most),
    }


def _whitened_draws(result: xr.Dataset) -> Array:
    """The endmembers' draws in units of the noise, as (draw, endmember, used band).

    A result that lost some is refused, since its interval would be too narrow.
    """
    k = result.attrs.get("n_endmembers", result.sizes["endmember"])
    kept = {"endmembers_draws", "band_used", "noise_sd", "scatter_sd"} <= {*result}
    if not (
        kept
        and result.sizes["endmember"] == k
        and result.sizes["draw"] > 1
        and result["band_used"].sum() >= k - 1
    ):
        raise UnmixError(
            f"An interval needs all {k} endmembers of the posterior, with their draws and bands. "
            "Call totals() on the whole result, and select from the table."
        )
    used = result["band_used"].values
    draws = result["endmembers_draws"].transpose(..., "endmember", schema.band_dim(result)).values
    draws = draws[..., used].reshape(-1, k, used.sum())
    metric = np.hypot(result["noise_sd"].values, float(result["scatter_sd"]))[used]
    terms = result.get("nuisance_basis")
    basis = None if terms is None else terms.transpose("nuisance_term", ...).values
    space = stored_space(result, basis, used)
    return space.coordinates(draws) / space.linear_noise(metric, space.even_mix(draws.mean(axis=0)))

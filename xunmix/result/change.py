"""The change of a result's abundances from each date to the next."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xunmix import arguments
from xunmix.core.change import FALSE_ALARM_RATE, ChangeModel, new_part
from xunmix.core.maps.zone_sums import endmember_shifts
from xunmix.core.numerics.jit import Array
from xunmix.errors import UnmixError
from xunmix.result.intact import intact
from xunmix.result.totals import has_shared_endmembers, whitened_draws
from xunmix.tiles.windows import read_windows

_TITLES = {
    "difference": "fraction less that of the step before",
    "difference_sd": "standard deviation of the difference",
    "difference_lower": "lower interval bound of the difference",
    "difference_upper": "upper interval bound of the difference",
    "changed": "1 where some fraction changed, at 1% false alarms",
}


def change(result: xr.Dataset, dim: Hashable, interval: float | None) -> xr.Dataset:
    result = intact(result, "abundances")
    _check(result, dim)
    level = arguments.interval_level(
        result.attrs.get("interval", 0.9) if interval is None else interval
    )
    mean, sd = (result[name].variable for name in ("abundances", "abundances_sd"))
    steps = [each.isel({dim: part}) for each in (mean, sd) for part in (slice(-1), slice(1, None))]
    if mean.chunks is not None:
        steps = [each.chunk({**steps[1].chunksizes, "endmember": -1}) for each in steps]
    maps = xr.apply_ufunc(
        ChangeModel(_gain_sd(result), level).maps,
        *steps,
        xr.Variable((dim, "endmember"), _new_parts(steps, dim)),
        input_core_dims=[["endmember"]] * 5,
        output_core_dims=[["endmember"]] * 4 + [[]],
        dask="parallelized",
        output_dtypes=[np.float32] * 5,
    )
    variables = {}
    for (name, title), each in zip(_TITLES.items(), maps, strict=True):
        variables[name] = each.transpose(*mean.dims, missing_dims="ignore")
        variables[name].attrs = mean.attrs | {"long_name": title}
    coords = result["abundances"].isel({dim: slice(1, None)}).coords
    return xr.Dataset(variables, coords, {"interval": level, "false_alarm_rate": FALSE_ALARM_RATE})


def _check(result: xr.Dataset, dim: Hashable) -> None:
    sizes = {name: n for name, n in result["abundances"].sizes.items() if name != "endmember"}
    if sizes.get(dim, 0) < 2:
        raise UnmixError(f"change needs two or more steps along {dim!r}. The maps have {sizes}.")
    if "abundances_sd" not in result:
        raise UnmixError(
            "change needs the maps' standard deviations. Unmix with cube.unmix(k), or with "
            "abundances(..., uncertainty=True)."
        )
    index = result.get_index(dim)
    if index.dtype.kind == "M" and not index.is_monotonic_increasing:
        raise UnmixError(f"The dates are not in order. Sort them with .sortby({dim!r}).")


def _new_parts(steps: list[xr.Variable], dim: Hashable) -> Array:
    """(pair of dates, endmember) values of ``new_part``, from a few windows through all dates."""
    values = xr.Variable.concat(steps, "kind").transpose(..., dim, "kind", "endmember")
    inner = values.shape[-3:]
    flat = values.stack(layer=values.dims[-3:]).data
    windows = read_windows(flat[(None,) * max(3 - flat.ndim, 0)])
    sample = np.concatenate([each.reshape(-1, *inner) for each in windows])
    return np.array([new_part(*pair) for pair in sample.transpose(1, 2, 0, 3)])


def _gain_sd(result: xr.Dataset) -> Array:
    """An error in the endmembers leaves no change as none, but scales one that is there."""
    k = result.sizes["endmember"]
    if has_shared_endmembers(result):
        return endmember_shifts(whitened_draws(result)).std(axis=0)
    # A mean fraction of 1 / k that is off by the shared floor has this relative error.
    return np.eye(k) * k * float(result.get("shared_floor", 0.0))

"""Concentrations with units, by a calibration line for each material."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xunmix import arguments, schema
from xunmix.core.adjustment import FEWEST_REFERENCES, reach_of
from xunmix.core.numerics.jit import Array
from xunmix.errors import UnmixError
from xunmix.result.adjusted import title
from xunmix.result.intact import intact
from xunmix.result.reference import pair_with

_LINE = "concentration_line"
_TERMS = ("slope", "mean signal", "mean", "residual sd", "sd of the slope", "references")


def calibrated(
    result: xr.Dataset, reference: Any, units: str, interval: float | None
) -> xr.Dataset:
    result = intact(result, "abundances")
    if not isinstance(units, str) or not units:
        raise UnmixError(f'units={units!r}: name the unit of the reference, such as "g/L".')
    level = arguments.interval_level(
        result.attrs.get("interval", 0.9) if interval is None else interval
    )
    pairs = pair_with(result.assign(signal=_signal(result)), reference, ["signal"], False)
    sides = pairs.names, pairs.maps["signal"].T, pairs.known.T
    lines = np.array([_line(*each) for each in zip(*sides, strict=True)])
    notes = [*result.attrs.get("notes", "").splitlines(), *pairs.notes]
    notes.append(f"Concentrations in {units} were calibrated to {len(pairs.known)} references.")
    result = result.assign_coords(endmember=np.array(pairs.names, object))
    return _with_lines(result, lines, units, level).assign_attrs(notes="\n".join(notes))


def calibrated_like(result: xr.Dataset, earlier: xr.Dataset, level: float) -> xr.Dataset:
    """A fresh result of an ``earlier`` one's model, with that one's lines if it has any."""
    if _LINE not in earlier:
        return result
    lines = earlier[_LINE].transpose("endmember", ...).values
    return _with_lines(result, lines, earlier.attrs["concentration_units"], level)


def _signal(result: xr.Dataset) -> xr.Variable:
    """The scaled abundances, which follow concentration by Beer's law."""
    found = result.get("abundances_unadjusted", result["abundances"]).variable
    return found * result["brightness"].variable if "brightness" in result else found


def _line(name: str, signal: Array, known: Array) -> list[float]:
    """The ``_TERMS`` of a least-squares line; NaN for a material that was not measured."""
    signal, known = signal[~np.isnan(known)], known[~np.isnan(known)]
    if not len(known):
        return [np.nan] * len(_TERMS)
    if len(known) < FEWEST_REFERENCES or not np.ptp(signal):
        raise UnmixError(
            f"A line for {name!r} needs {FEWEST_REFERENCES} references on valid pixels that differ "
            f"in its signal, and it has {len(known)}. Add some, or leave the material out."
        )
    centred = signal - signal.mean()
    slope = centred @ known / (centred @ centred)
    sd = np.linalg.norm(known - known.mean() - slope * centred) / np.sqrt(len(known) - 2)
    return [float(slope), signal.mean(), known.mean(), sd, sd / np.linalg.norm(centred), len(known)]


def _with_lines(result: xr.Dataset, lines: Array, units: str, level: float) -> xr.Dataset:
    slope, centre, mean, sd, slope_sd, count = (xr.Variable("endmember", each) for each in lines.T)
    found, away = result["abundances"], _signal(result) - centre
    best = away * slope + mean
    spread = ((away * slope_sd) ** 2 + sd**2 * (1 + 1 / count)) ** 0.5
    # A line leaves one degree of freedom fewer than a mean does.
    reach = spread * xr.Variable("endmember", reach_of(level, np.nan_to_num(count.values) - 1))
    maps = {"": best, "_sd": spread, "_lower": best - reach, "_upper": best + reach}
    line_dims: tuple[Hashable, ...] = schema.VARIABLES[_LINE].dims
    variables = {_LINE: xr.Variable(line_dims, lines, title(_LINE))}
    for suffix, each in maps.items():
        name, data = f"concentrations{suffix}", each.clip(min=0).transpose(*found.dims).data
        attrs = found.attrs | title(name) | {"units": units}
        variables[name] = xr.Variable(found.dims, data.astype(np.float32), attrs)
    return result.assign(variables).assign_attrs(concentration_units=units, interval=level)

"""How well a result agrees with reference fractions."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xunmix.core.adjustment import reach_of
from xunmix.result.intact import intact
from xunmix.result.reference import Pairs, pair_with

BOUNDS = ("abundances_lower", "abundances_upper")
_ROUNDING = 1e-6  # of float32 bounds


def compared(result: xr.Dataset, reference: Any) -> Pairs:
    result = intact(result, "abundances")
    spreads = [name for name in (*BOUNDS, "abundances_sd") if name in result]
    pairs = pair_with(result, reference, ["abundances", *spreads])
    if len(spreads) == 3:
        # A mean of bounds would miss a true zero if one pixel's did. A polygon gets a normal
        # interval instead, as if its pixels erred alike.
        reach = reach_of(result.attrs.get("interval", 0.9), None) * pairs.maps["abundances_sd"]
        for name, sign in zip(BOUNDS, (-1, 1), strict=True):
            pairs.maps[name][pairs.averaged] = (pairs.maps["abundances"] + sign * reach)[
                pairs.averaged
            ]
    return pairs


def scores(pairs: Pairs) -> pd.DataFrame:
    """A row for each endmember. One that was not measured has ``n`` of zero."""
    known = pd.DataFrame(pairs.known, columns=pd.Index(pairs.names, name="endmember"))
    errors, variance = pairs.maps["abundances"] - known, known.var(ddof=0)
    columns = {"n": known.count(), "bias": errors.mean(), "mae": errors.abs().mean()}
    columns["rmse"] = np.sqrt((errors**2).mean())
    columns["r2"] = 1 - (errors**2).mean() / variance.where(variance > 0)
    if set(BOUNDS) <= set(pairs.maps):
        lower, upper = (pairs.maps[name] for name in BOUNDS)
        held = (known >= lower - _ROUNDING) & (known <= upper + _ROUNDING)
        columns["coverage"] = held.astype(float).where(known.notna()).mean()
    table = pd.DataFrame(columns)
    table.attrs["notes"] = pairs.notes
    return table


def validate(result: xr.Dataset, reference: Any) -> pd.DataFrame:
    table = scores(compared(result, reference))
    return table[table["n"] > 0]

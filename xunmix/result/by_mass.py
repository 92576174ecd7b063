"""Mass fractions from the materials' densities and grain sizes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xunmix.core.mixing.constraints import FULL
from xunmix.core.numerics.jit import Array
from xunmix.errors import UnmixError
from xunmix.result.adjusted import MAPS, require_whole, title
from xunmix.result.intact import intact
from xunmix.result.parameters import stored_constraint


def by_mass(result: xr.Dataset, density: Any, grain_size: Any) -> xr.Dataset:
    """A grain's mass over its cross-section is proportional to its density times its size."""
    result = intact(result, "abundances")
    require_whole(result)
    if "abundances_unadjusted" in result or not stored_constraint(result, FULL).normalised:
        raise UnmixError(
            "density= and grain_size= need fractions that sum to one and are not yet adjusted. "
            "Start from the result of unmixing, with the default constraint."
        )
    names = [str(name) for name in result["endmember"].values]
    factors = _for_each("density", density, names) * _for_each("grain_size", grain_size, names)
    return _with_factors(result, factors)


def by_mass_like(result: xr.Dataset, earlier: xr.Dataset) -> xr.Dataset:
    """A fresh result of an ``earlier`` one's model, with that one's factors if it has any."""
    if "mass_factor" not in earlier:
        return result
    return _with_factors(result, earlier["mass_factor"].values)


def _for_each(name: str, given: Any, names: list[str]) -> Array:
    if given is None:
        return np.ones(len(names))
    if isinstance(given, xr.DataArray) and "endmember" in given.coords:
        given = given.to_series()
    named = isinstance(given, Mapping | pd.Series)
    listed = [given.get(each) for each in names] if named else np.ravel(given)
    values = pd.to_numeric(pd.Series(listed), errors="coerce").to_numpy(float)
    if len(values) != len(names) or not (np.isfinite(values) & (values > 0)).all():
        raise UnmixError(
            f"{name}={given!r}: give a positive number for each of {names}, in that order or by "
            "name."
        )
    return values


def _with_factors(result: xr.Dataset, factors: Array) -> xr.Dataset:
    own = xr.Variable("endmember", factors, title("mass_factor"))
    found, factor = result["abundances"].variable, (own / own.mean()).astype("float32")
    total = (found * factor).sum("endmember", skipna=False)
    # Along a material's interval, the others keep their ratio and so their mean factor.
    rest = found.clip(min=1e-6) * (1 - xr.Variable(("other", "endmember"), np.eye(own.size))).T
    others = (rest * factor).sum("endmember", skipna=False)
    others = others / rest.sum("endmember", skipna=False)
    others = xr.Variable(
        ["endmember" if dim == "other" else dim for dim in others.dims], others.data
    )
    maps = {"abundances": found * factor / total}
    if "abundances_sd" in result:
        maps[MAPS[1]] = result[MAPS[1]].variable * factor * others / total**2
        for name in MAPS[2:]:
            bound = result[name].variable
            maps[name] = bound * factor / (bound * factor + (1 - bound) * others)
    if "abundances_rival" in result:
        rival = result["abundances_rival"].variable * factor
        maps["abundances_rival"] = rival / rival.sum("endmember", skipna=False)
    variables = {
        name: xr.Variable(
            found.dims, each.transpose(*found.dims).astype("float32").data, result[name].attrs
        )
        for name, each in maps.items()
    }
    before = xr.Variable(found.dims, found.data, found.attrs | title("abundances_unadjusted"))
    result = result.drop_vars("abundances_draws", errors="ignore").assign(variables)
    return result.assign(abundances_unadjusted=before, mass_factor=own).assign_attrs(
        fraction_kind="mass"
    )

"""Joining new dates to an archive's, provided that they have its model and its grid."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from xunmix.cube.dims import map_dims
from xunmix.cube.georef import find_crs
from xunmix.errors import UnmixError
from xunmix.schema import VARIABLES

# The attributes that change what the maps mean. The others tell how the model was found.
_MODEL_ATTRIBUTES = ("constraint", "mixing_law", "rival_law", "interval", "by", "false_alarm_rate")
# These describe the pixels of a scene, and the archive keeps those of its first write.
_OF_THE_SCENE: tuple[str, ...] = ("pixel_sample", "usual_rmse", "flat_fill")
_OF_THE_SCENE += ("band_fill", "band_floor", "band_ceiling")
_OF_THE_SCENE += ("explained_signal", "explained_pixels")
_REMARKS = ("notes", "warnings")
_SAME_MODEL = "Map the new dates with cube.unmix.abundances(xunmix.open_result(archive))"


def with_dimension(result: xr.Dataset, dim: Hashable) -> xr.Dataset:
    """The result with ``dim`` on its maps, also where it is one date with a scalar label."""
    if dim not in result.coords:
        raise UnmixError(
            f"append_dim={dim!r} needs a coordinate of that name, so that a repeated date is "
            f"noticed. Add one, as in result.assign_coords({dim}=date)."
        )
    pixel_dims = map_dims(result)
    if not result[dim].ndim:
        maps = [name for name, each in result.items() if set(pixel_dims) & set(each.dims)]
        label = result[dim].variable.set_dims([dim])
        expanded = {name: _expanded(result[name].variable, dim, pixel_dims) for name in maps}
        return result.drop_vars([dim]).assign(expanded).assign_coords({dim: label})
    if dim not in pixel_dims:
        raise UnmixError(f"append_dim={dim!r} is none of the maps' dimensions, {pixel_dims}.")
    _refuse_repeats(result.get_index(dim))
    return result


def joined(old: xr.Dataset, new: xr.Dataset, dim: Hashable) -> tuple[xr.Dataset, set[Hashable]]:
    """The archive with the new dates, and the names of its variables that this changes."""
    if dim not in old.indexes or dim not in map_dims(old):
        raise UnmixError(
            f"The archive has no labelled dimension {dim!r} to append along. Write its first "
            f"date with append_dim={dim!r} too."
        )
    _require_same_grid(old, new, dim)
    _require_same_model(old, new, dim)
    _require_same_variables(old, new, dim)
    _refuse_repeats(old.get_index(dim).append(new.get_index(dim)))
    changed = {}
    for name, variable in old.variables.items():
        if dim in variable.dims:
            changed[name] = _concatenated(name, variable, new.variables[name], dim)
        elif _is_count(name) and name in new:
            changed[name] = variable.copy(data=new[name].data + variable.values)
    variables = dict(old.variables) | changed
    coords = {name: variables.pop(name) for name in old.coords}
    return xr.Dataset(variables, coords, old.attrs | _remarks(old, new)), set(changed)


def _expanded(variable: xr.Variable, dim: Hashable, pixel_dims: list[Hashable]) -> xr.Variable:
    at = min(variable.dims.index(each) for each in pixel_dims if each in variable.dims)
    return variable.set_dims((*variable.dims[:at], dim, *variable.dims[at:]))


def _refuse_repeats(labels: pd.Index) -> None:
    if labels.has_duplicates:
        raise UnmixError(
            f"The archive would hold {labels.name}={labels[labels.duplicated()][0]} twice. Leave "
            "it out, or write the whole archive again."
        )


def _require_same_grid(old: xr.Dataset, new: xr.Dataset, dim: Hashable) -> None:
    stored, given = ({d: r.sizes[d] for d in map_dims(r) if d != dim} for r in (old, new))
    places = [name for name, each in old.coords.items() if {*each.dims} <= {*stored} and each.ndim]
    if stored != given:
        fault = f"its sizes are {given}, not {stored}"
    elif find_crs(old) != find_crs(new):
        fault = "its CRS differs"
    elif moved := [name for name in places if not _is_equal(old, new, name)]:
        fault = f"its coordinate {moved[0]!r} differs"
    else:
        return
    raise UnmixError(
        f"This result is on another grid than the archive: {fault}. Bring the cube onto the "
        "archive's grid first, as with cube.rio.reproject_match(archive)."
    )


def _require_same_model(old: xr.Dataset, new: xr.Dataset, dim: Hashable) -> None:
    """What only the archive has, such as the diagnostics of its fit, is no obstacle."""
    fixed = [name for name, each in new.variables.items() if dim not in each.dims]
    fixed = [name for name in fixed if name not in (*_OF_THE_SCENE, "chain", "draw")]
    fixed = [name for name in fixed if not _is_count(name) and not _is_grid(new, name)]
    differing = [name for name in fixed if not _is_equal(old, new, name)]
    dated = [name for name in differing if name in new.coords and not new[name].ndim]
    differing += [key for key in _MODEL_ATTRIBUTES if old.attrs.get(key) != new.attrs.get(key)]
    # A darker date frees its own brightness, and its fractions still mean the same.
    if (new.attrs.get("constraint_choice"), new.attrs.get("constraint")) == ("auto", "scaled"):
        differing = [name for name in differing if name not in ("constraint", "brightness_sd")]
    if dated and dated == differing:
        raise UnmixError(
            f"The coordinate {dated[0]!r} differs from the archive's, which has one for all "
            f"dates. Drop it, or keep it along {dim!r}, as in cube.isel({dim}=[0])."
        )
    if differing:
        raise UnmixError(
            f"This result has another model than the archive: {', '.join(map(str, differing[:4]))} "
            f"changed. {_SAME_MODEL}, or choose another path."
        )


def _require_same_variables(old: xr.Dataset, new: xr.Dataset, dim: Hashable) -> None:
    stored, given = (
        {name for name, each in result.variables.items() if dim in each.dims}
        for result in (old, new)
    )
    if stored - given:
        raise UnmixError(
            f"The archive has {sorted(map(str, stored - given))} for each date, and this result "
            f"does not. {_SAME_MODEL}, and add what you added to the earlier ones."
        )
    if given - stored:
        raise UnmixError(
            f"The archive has no {sorted(map(str, given - stored))} for its earlier dates. "
            "Leave that out with .drop_vars()."
        )


def _concatenated(name: Hashable, old: xr.Variable, new: xr.Variable, dim: Hashable) -> xr.Variable:
    """A lazy variable keeps its stored type and chunks, since its old chunks stay as they are."""
    kinds = {old.dtype.kind, new.dtype.kind}
    is_alike = len(kinds) == 1 or kinds <= set("biuf")
    fits = is_alike and (old.chunks is None or np.can_cast(new.dtype, old.dtype))
    if not fits or {**old.sizes, dim: 0} != {**new.sizes, dim: 0}:
        raise UnmixError(
            f"{name!r} is {new.dtype} with sizes {dict(new.sizes)}, and the archive's is "
            f"{old.dtype} with {dict(old.sizes)}. Convert it to match."
        )
    new, axis = new.transpose(*old.dims), old.get_axis_num(dim)
    if old.chunks is None:
        return xr.Variable(old.dims, np.concatenate([old.values, new.values], axis), old.attrs)
    import dask.array as da

    chunks = old.encoding["chunks"]
    added = da.asarray(new.data).astype(old.dtype).rechunk(chunks, method="tasks")
    return xr.Variable(old.dims, da.concatenate([old.data, added], axis), old.attrs)


def _is_equal(old: xr.Dataset, new: xr.Dataset, name: Hashable) -> bool:
    if name not in old.variables or name not in new.variables:
        return False
    stored, given = old.variables[name], new.variables[name]
    if {"chain", "draw"} <= {*stored.dims} & {*given.dims}:  # applying a result joins its chains
        stored, given = (each.stack(sample=["chain", "draw"]) for each in (stored, given))
    return {*stored.dims} == {*given.dims} and stored.equals(given.transpose(*stored.dims))


def _is_grid(result: xr.Dataset, name: Hashable) -> bool:
    coord = result.coords.get(name)
    return coord is not None and bool({*coord.dims} & {*map_dims(result)})


def _is_count(name: Hashable) -> bool:
    """Whether this counts pixels or values, and so adds up over the dates."""
    is_scalar = name in VARIABLES and not VARIABLES[str(name)].dims
    return is_scalar and str(name).startswith("n_") and not str(name).endswith("_bands")


def _remarks(old: xr.Dataset, new: xr.Dataset) -> dict[str, str]:
    """The notes and warnings of both, with no line twice."""
    texts = {key: f"{old.attrs.get(key, '')}\n{new.attrs.get(key, '')}" for key in _REMARKS}
    lines = {key: dict.fromkeys(filter(None, text.splitlines())) for key, text in texts.items()}
    return {key: "\n".join(each) for key, each in lines.items() if each}

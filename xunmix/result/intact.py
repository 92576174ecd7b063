"""A result that was sliced or renamed, with the dimensions that the schema gives it."""

from collections.abc import Hashable

import xarray as xr

from xunmix import schema
from xunmix.errors import UnmixError


def intact(result: xr.Dataset | xr.DataArray, *names: str) -> xr.Dataset:
    """The result, checked to hold the named variables, with dropped dimensions restored.

    Selecting one endmember, draw, chain or band drops its dimension. It comes back with size one.
    """
    result = schema.require_result(result, *names)
    _refuse_broadcast(result)
    result = _with_endmember_dim(result)
    for dim in ("endmember", "draw", "chain"):
        if dim not in result.dims:
            result = _expanded(result, dim, dim)
    if "band_used" in result and not result["band_used"].ndim:
        result = _expanded(result, schema.BAND, "band")
    return result


def _refuse_broadcast(result: xr.Dataset) -> None:
    if "band_used" in result and result["band_used"].ndim > 1:
        raise UnmixError(
            "This result's spectra have the maps' dimensions, as after .where() on the whole "
            "Dataset. Mask only the maps, result.assign(abundances=result.abundances.where(mask)), "
            "or pass the mask to totals()."
        )


def _with_endmember_dim(result: xr.Dataset) -> xr.Dataset:
    """Give the endmember dimension its name back after a ``rename`` or ``swap_dims``."""
    if "endmember" in result.dims or not {"endmembers", "band_used"} <= {*result}:
        return result
    others = [dim for dim in result["endmembers"].dims if dim not in result["band_used"].dims]
    if len(others) != 1:
        return result
    return result.drop_vars("endmember", errors="ignore").rename({others[0]: "endmember"})


def _expanded(result: xr.Dataset, role: str, dim: Hashable) -> xr.Dataset:
    """With ``dim``, of size one, on the variables whose row in the schema has ``role``."""
    names = [name for name, row in schema.VARIABLES.items() if role in row.dims and name in result]
    if not names:
        return result
    label = {dim: [result[dim].item()]} if dim in result.coords else {}
    variables = {name: result[name].variable.set_dims((dim, *result[name].dims)) for name in names}
    return result.drop_vars(label).assign(variables).assign_coords(label)

"""A result as it is stored: plain types, no inherited encoding, and a transform that is current."""

import json
from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from xunmix.cube.dims import find_axes, map_dims
from xunmix.cube.georef import find_transform, grid_mapping
from xunmix.errors import UnmixError
from xunmix.io.store.metadata import DIGEST_ATTRIBUTE, require_known_format
from xunmix.schema import FORMAT_ATTRIBUTE, FORMAT_VERSION


def tidy(result: xr.Dataset) -> xr.Dataset:
    """A copy that zarr can hold. Variables that are still lazy in it are numbers."""
    require_known_format(result.attrs, "This result")
    stacked = [dim for dim in result.dims if getattr(result.indexes.get(dim), "nlevels", 1) > 1]
    result = result.reset_index(stacked) if stacked else result
    for name in (*result.variables, *result.dims):
        _require_storable_name(name)
    variables = {name: _tidy_variable(name, each) for name, each in result.variables.items()}
    attrs = _json_attrs(result.attrs, "the result") | {FORMAT_ATTRIBUTE: FORMAT_VERSION}
    attrs.pop(DIGEST_ATTRIBUTE, None)
    coords = {name: variables.pop(name) for name in result.coords}
    return _with_current_transform(xr.Dataset(variables, coords, attrs))


def _require_storable_name(name: Hashable) -> None:
    is_text = isinstance(name, str) and name not in ("", "zarr.json")
    if not is_text or str(name).startswith(".") or {"/", "\\"} & set(str(name)):
        raise UnmixError(
            f"{name!r} cannot name a variable or a dimension in zarr, which takes text with no "
            "slash or leading dot. Change it with .rename()."
        )


def _tidy_variable(name: Hashable, variable: xr.Variable) -> xr.Variable:
    is_numeric = isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biufc"
    data = variable.data if is_numeric and variable.size else variable.to_numpy()
    if is_numeric:
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
    elif data.dtype.kind in "UT":
        data = data.astype(object)  # the one form of text that both zarr formats specify
    attrs = _json_attrs(variable.attrs, repr(name))
    attrs.pop("coordinates", None)
    # Plain xarray finds the CRS only through the attribute.
    if "grid_mapping" in variable.encoding:
        attrs.setdefault("grid_mapping", variable.encoding["grid_mapping"])
    return xr.Variable(variable.dims, data, attrs)


def _json_attrs(attrs: Mapping, owner: str) -> dict:
    plain = {}
    for key, value in attrs.items():
        try:
            plain[str(key)] = json.loads(json.dumps(value, default=lambda array: array.tolist()))
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            raise UnmixError(
                f"The attribute {key!r} of {owner} is a {type(value).__name__}, which zarr cannot "
                "store. Turn it into text or numbers, or delete it."
            ) from error
    return plain


def _with_current_transform(result: xr.Dataset) -> xr.Dataset:
    """After a crop or a stride, the stated transform is still that of the whole scene."""
    mappings = [each for each in result.variables.values() if "GeoTransform" in each.attrs]
    transform = find_transform(result, *find_axes(result, map_dims(result))) if mappings else None
    if transform is not None:
        for mapping in mappings:
            mapping.attrs.update(grid_mapping(None, transform).attrs)
    return result

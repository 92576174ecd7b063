"""Plain arrays into a result Dataset, by the schema."""

import sys
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from xunmix import schema
from xunmix.core.maps import MapKernel
from xunmix.core.maps.kernel import layer_rows
from xunmix.core.numerics.jit import Array
from xunmix.cube.bands import standard_band_coords
from xunmix.cube.georef import grid_mapping_attrs, pixel_coords
from xunmix.cube.source import Source
from xunmix.errors import UnmixWarning
from xunmix.result.remarks import poor_fit_cautions, value_notes
from xunmix.tiles.apply import Pixels, map_pixels
from xunmix.version import __version__


def make_maps(source: Source, kernel: MapKernel, *others: Pixels) -> dict[str, Any]:
    """The kernel's maps by name, and the count of invalid pixels. Lazy if the cube is."""
    return split_layers(source, kernel.layers, map_pixels(kernel, source.pixels, *others))


def split_layers(source: Source, layers: Mapping[str, int | None], stack: Pixels) -> dict[str, Any]:
    """The (layer, ...) output of a kernel as named maps, with the count of invalid pixels."""
    if not source.layout.pixel_dims:
        stack = stack[:, 0]
    maps = named_layers(layers, stack)
    return maps | {"n_invalid_pixels": np.isnan(maps["rmse"]).sum()}


def named_layers(layers: Mapping[str, int | None], stack: Pixels) -> dict[str, Any]:
    return {
        name: stack[rows.start if layers[name] is None else rows]
        for name, rows in layer_rows(layers).items()
    }


def assemble(
    source: Source,
    used: Array,
    names: Sequence[str],
    values: Mapping[str, Any],
    attrs: Mapping[str, Any],
    *,
    notes: Sequence[str] = (),
    cautions: Sequence[str] = (),
    endmember_coords: Mapping[Hashable, xr.Variable] | None = None,
) -> xr.Dataset:
    """Build a result. Spectral ``values`` cover the used bands only. Cautions are also warned."""
    coords = pixel_coords(source.cube, source.layout)
    cautions = [*poor_fit_cautions(values), *cautions]
    values = {**values, "band_used": used, "n_unused_bands": np.int64((~used).sum())}
    variables = {
        name: _variable(name, values[name], source, used, grid_mapping_attrs(coords))
        for name in schema.VARIABLES
        if name in values
    }
    coords |= band_coords(source) | dict(endmember_coords or {})
    # A coordinate called "brightness", say, would later be taken for the result's own.
    coords = {name: coord for name, coord in coords.items() if name not in schema.OWN_NAMES}
    coords["endmember"] = xr.Variable("endmember", np.array(names, dtype=object))
    header = {schema.FORMAT_ATTRIBUTE: schema.FORMAT_VERSION, "xunmix_version": __version__}
    header |= {"n_endmembers": len(names), **attrs}
    header["fraction_kind"] = "cross-section" if "mixing_law" in attrs else "signal"
    header |= {
        "notes": "\n".join([*notes, *value_notes(values)]),
        "warnings": "\n".join(cautions),
    }
    for caution in cautions:
        warnings.warn(caution, UnmixWarning, stacklevel=_depth_of_caller())
    return xr.Dataset(variables, coords, header)


def band_coords(source: Source) -> dict[Hashable, xr.Variable]:
    band = source.layout.band
    own = {
        name: xr.Variable((band,), coord.values, _plain(coord.attrs))
        for name, coord in source.cube.coords.items()
        if coord.dims == (band,)
    }
    return dict([*standard_band_coords(source.cube, band).items(), *own.items()])


def _plain(attrs: Mapping) -> dict:
    return {key: value for key, value in attrs.items() if key not in ("_FillValue", "bounds")}


def _variable(name: str, data: Any, source: Source, used: Array, on_maps: dict) -> xr.Variable:
    """One variable with its dimensions and attributes, and with NaN on the unused bands."""
    row = schema.VARIABLES[name]
    roles = {schema.BAND: (source.layout.band,), schema.PIXELS: source.layout.pixel_dims}
    dims = [each for dim in row.dims for each in roles.get(dim, (dim,))]
    if schema.BAND in row.dims and name != "band_used":
        data, on_used = np.full((*data.shape[:-1], len(used)), np.nan, data.dtype), data
        data[..., used] = on_used
    attrs = {"long_name": row.description}
    if row.in_cube_units and isinstance(source.cube.attrs.get("units"), str):
        attrs["units"] = source.cube.attrs["units"]
    return xr.Variable(dims, data, attrs | (on_maps if schema.PIXELS in row.dims else {}))


def _depth_of_caller() -> int:
    """The stack level that makes a warning point at the user's own line."""
    depth, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals["__name__"].startswith("xunmix."):
        depth, frame = depth + 1, frame.f_back
    return depth

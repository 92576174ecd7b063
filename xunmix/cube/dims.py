"""Which dimension of a cube is spectral, and which are its rows and columns."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import xarray as xr

from xunmix.cube.band_names import BAND_DIMENSION, plain_name
from xunmix.cube.bands import is_spectral_coordinate, unit_of
from xunmix.errors import UnmixError

# `label` writes this on a dimension's coordinate, where it survives slicing and renaming.
ROLE_ATTRIBUTE = "unmix_role"

_AXIS_NAME = {
    "x": re.compile(
        r"x|x_?dim|x_?pos(ition)?|ortho_x|lon|longitude|easting|col(umn)?s?|width"
        r"|a?cross_?track|pixels_per_line|ccd_pixels"
    ),
    "y": re.compile(
        r"y|y_?dim|y_?pos(ition)?|ortho_y|lat|latitude|northing|rows?|lines?|height"
        r"|(down|along)_?track|number_of_lines|(number_of_)?scans"
    ),
}
_AXIS_STANDARD_NAMES = {
    "x": ("projection_x_coordinate", "longitude", "grid_longitude"),
    "y": ("projection_y_coordinate", "latitude", "grid_latitude"),
}
_RESULT_DIMS = ("endmember", "chain", "draw")


@dataclass(frozen=True)
class Layout:
    """The roles of a cube's dimensions. ``pixel_dims`` ends with ``y`` and ``x``, if any."""

    band: Hashable
    pixel_dims: tuple[Hashable, ...]
    x: Hashable | None
    y: Hashable | None


def find_layout(cube: xr.DataArray) -> Layout:
    """Tell the dimensions of a cube apart by marks, names, CF attributes and coordinates."""
    band = _find_band(cube)
    others = [dim for dim in cube.dims if dim != band]
    y, x = find_axes(cube, others)
    extra = [dim for dim in others if dim not in (y, x)]
    # Without known axes, the cube's own order is the only hint of what its rows are.
    if y is not None or x is not None:
        extra.sort(key=str)
    return Layout(band, (*extra, *(dim for dim in (y, x) if dim is not None)), x, y)


def find_map_dims(obj: xr.DataArray | xr.Dataset) -> tuple[Hashable, Hashable]:
    """The ``(y, x)`` of a result or a map; the last two pixel dimensions if names do not tell."""
    dims = map_dims(obj)
    y, x = find_axes(obj, dims)
    spare = [dim for dim in dims if dim not in (y, x)]
    if x is None and spare:
        x = spare.pop()
    if y is None and spare:
        y = spare.pop()
    if y is None or x is None:
        raise UnmixError(
            f"A map needs rows and columns, but the pixels here have dimensions {tuple(dims)}. "
            "Use the values as a table, with .to_dataframe(), or unstack them to two dimensions."
        )
    return y, x


def map_dims(obj: xr.DataArray | xr.Dataset) -> list[Hashable]:
    """The pixel dimensions of a result, a map or a cube."""
    if isinstance(obj, xr.Dataset):
        maps = [obj[name] for name in ("abundances", "rmse") if name in obj] or obj.values()
        return max((map_dims(variable) for variable in maps), key=len, default=[])
    spectral = band_candidates(obj)
    return [dim for dim in obj.dims if dim not in (*_RESULT_DIMS, *spectral)]


def find_axes(
    obj: xr.DataArray | xr.Dataset, dims: Sequence[Hashable]
) -> tuple[Hashable | None, Hashable | None]:
    """Those of ``dims`` that are known to be ``(y, x)``."""
    y, x = _find_axis(obj, dims, "y"), _find_axis(obj, dims, "x")
    spare = {plain_name(dim): dim for dim in dims if dim not in (y, x)}
    sample = spare.get("sample", spare.get("samples"))
    # "sample" is a column beside ENVI's "line", a row beside specarray's "point", and else no axis.
    if x is None and y is not None:
        return y, sample
    if x is None and sample is not None and "point" in spare:
        return sample, spare["point"]
    return y, x


def _find_band(cube: xr.DataArray) -> Hashable:
    candidates = band_candidates(cube) or (list(cube.dims) if cube.ndim == 1 else [])
    if len(candidates) != 1:
        raise UnmixError(
            f"Cannot tell which of the dimensions {cube.dims} is the band dimension. "
            "Name it with cube.unmix.label(band=...)."
        )
    return candidates[0]


def band_candidates(cube: xr.DataArray) -> list[Hashable]:
    """The dimensions with the strongest evidence of being spectral."""
    free = [dim for dim in cube.dims if _role(cube, dim) is None and dim not in _RESULT_DIMS]
    described = {
        coord.dims[0]
        for name, coord in cube.coords.items()
        if coord.ndim == 1 and is_spectral_coordinate(name, coord.attrs)
    }
    named = [dim for dim in free if BAND_DIMENSION.fullmatch(plain_name(dim))]
    return (
        [dim for dim in cube.dims if _role(cube, dim) == "band"]
        or [dim for dim in named if dim in described]
        or [dim for dim in free if dim in described]
        or named
        # A microscope's stage is in micrometres too, so length units alone are weak evidence.
        or [
            dim
            for dim in free
            if unit_of(_attrs(cube, dim).get("units")) in ("nm", "cm-1")
            and dim not in (*find_axes(cube, free), "z")
        ]
    )


def _find_axis(
    obj: xr.DataArray | xr.Dataset, dims: Sequence[Hashable], axis: str
) -> Hashable | None:
    free = [dim for dim in dims if _role(obj, dim) is None]
    found = (
        [dim for dim in dims if _role(obj, dim) == axis]
        or [dim for dim in free if plain_name(dim) == axis]
        or [dim for dim in free if _has_cf_axis(_attrs(obj, dim), axis)]
        or [dim for dim in free if _AXIS_NAME[axis].fullmatch(plain_name(dim))]
    )
    return found[0] if len(found) == 1 else None


def _has_cf_axis(attrs: dict, axis: str) -> bool:
    return (
        str(attrs.get("axis")).lower() == axis
        or attrs.get("standard_name") in _AXIS_STANDARD_NAMES[axis]
    )


def _attrs(obj: xr.DataArray | xr.Dataset, dim: Hashable) -> dict:
    return obj.coords[dim].attrs if dim in obj.coords else {}


def _role(obj: xr.DataArray | xr.Dataset, dim: Hashable) -> str | None:
    return _attrs(obj, dim).get(ROLE_ATTRIBUTE)

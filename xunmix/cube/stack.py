"""One cube from a Dataset that has a variable for each band, as odc-stac gives."""

import warnings
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xunmix.cube.band_names import WAVELENGTH_NAMES, WIDTH_NAMES, plain_name
from xunmix.cube.bands import BAND_NAME, centres_in_names
from xunmix.cube.dims import find_axes
from xunmix.cube.named_bands import (
    are_names,
    is_ancillary_layer,
    is_band_name,
    is_quality_layer,
)
from xunmix.cube.nodata import declared_nodata, with_nan_for_nodata
from xunmix.cube.quality import as_quality_coordinate
from xunmix.errors import UnmixError, UnmixWarning
from xunmix.tiles.chunks import largest_tile
from xunmix.tiles.dask_internals import is_loaded

_PACKING = ("scale_factor", "add_offset")
_SHARED_ATTRS = ("units", "crs", "transform", "grid_mapping", "sensor")


def band_variables(dataset: xr.Dataset) -> list[Hashable]:
    """The variables that are one band each; none if the Dataset is not of that kind."""
    layers = [
        name
        for name, array in dataset.items()
        if array.ndim
        and array.dtype.kind in "iuf"
        and not (_is_quality(array) or is_ancillary_layer(name))
    ]
    named = [name for name in layers if is_band_name(name)]
    if len(named) > 1:
        others = [n for n in layers if n not in named and dataset[n].dims == dataset[named[0]].dims]
        if others:
            warnings.warn(
                f"The variables {others} are not named like bands, so they are left out. "
                "To choose the bands, pass variable= a list of them.",
                UnmixWarning,
                stacklevel=2,
            )
        return named
    most = max((dataset[name].ndim for name in layers), default=0)
    layers = [name for name in layers if dataset[name].ndim == most]
    is_stack = len(layers) > 1 and (centres_in_names(layers) or _is_image(dataset[layers[0]]))
    return layers if is_stack else []


def stack_bands(dataset: xr.Dataset, names: Sequence[Hashable]) -> xr.DataArray:
    """The variables along a new dimension ``band``. Quality layers become coordinates."""
    bands = [dataset[name] for name in names]
    _check(bands)
    first, sources = bands[0], {**dataset.attrs, **_shared(bands)}
    attrs = {key: sources[key] for key in _SHARED_ATTRS if key in sources}
    if sum(band.nbytes for band in bands) > largest_tile():
        bands = [b if b.chunks or is_loaded(b.variable) else b.chunk("auto") for b in bands]
    codings = {(band.dtype, declared_nodata(band), _packing(band)) for band in bands}
    if codings == {(first.dtype, declared_nodata(first), (1, 0))}:
        planes = [band.variable for band in bands]
        if nodata := declared_nodata(first):
            attrs["nodata"] = nodata[0] if len(nodata) == 1 else nodata
    else:
        planes = [_unpacked(band) for band in bands]
    values = xr.Variable.concat([plane.transpose(*first.dims) for plane in planes], "band")
    quality = {
        name: as_quality_coordinate(array.variable)
        for name, array in dataset.items()
        if name not in names and _is_quality(array) and set(array.dims) <= set(first.dims)
    }
    cube = xr.DataArray(values.data, first.coords, values.dims, attrs=attrs)
    return cube.assign_coords({"band": list(map(str, names)), **_band_coords(bands), **quality})


def _check(bands: list[xr.DataArray]) -> None:
    names = [band.name for band in bands]
    if not bands or len(set(names)) < len(names):
        raise UnmixError(f"variable={names} must list each band once.")
    for band in bands:
        if set(band.dims) != set(bands[0].dims) or "band" in band.dims:
            raise UnmixError(
                f"Each band must be one plane with the same dimensions, but {names[0]!r} has "
                f"{bands[0].dims} and {band.name!r} has {band.dims}. Resample them to one grid, "
                "or choose among them with variable=."
            )


def _is_quality(array: xr.DataArray) -> bool:
    has_flags = bool({"flag_meanings", "flags_definition"} & set(array.attrs))
    return has_flags or is_quality_layer(array.name)


def _is_image(array: xr.DataArray) -> bool:
    """Whether these are rows and columns, or a series of them, and so cannot be a whole cube."""
    axes = find_axes(array, array.dims)
    others = (dim for dim in array.dims if dim not in axes)
    return None not in axes and all(
        plain_name(dim) in ("time", "date", "year", "month") or array[dim].dtype.kind == "M"
        for dim in others
    )


def _packing(band: xr.DataArray) -> tuple[float, float]:
    """The scale and the offset that are still to be applied.

    The attributes survive arithmetic, so they count only for values that are as they were stored.
    """
    if band.dtype.kind == "f" and "dtype" not in band.encoding:
        return 1, 0
    return float(band.attrs.get(_PACKING[0], 1)), float(band.attrs.get(_PACKING[1], 0))


def _unpacked(band: xr.DataArray) -> xr.Variable:
    values, (scale, offset) = with_nan_for_nodata(band).variable, _packing(band)
    return values if (scale, offset) == (1, 0) else values * scale + offset


def _shared(bands: list[xr.DataArray]) -> dict:
    """The attributes on which all bands agree."""
    return {
        key: value
        for key, value in bands[0].attrs.items()
        if all(np.array_equal(band.attrs.get(key, ()), value) for band in bands)
    }


def _band_coords(bands: list[xr.DataArray]) -> dict[Hashable, xr.Variable]:
    """The wavelengths, widths and names that the variables carry as attributes."""
    coords: dict[Hashable, xr.Variable] = {}
    units = {"units": _shared(bands).get("wavelength_units", "")}
    for name, known in (("wavelength", WAVELENGTH_NAMES), ("fwhm", WIDTH_NAMES)):
        found = [v for band in bands for k, v in band.attrs.items() if known.is_coordinate(k)]
        if len(found) == len(bands) and all(np.ndim(value) == 0 for value in found):
            coords[name] = xr.Variable("band", np.array(found, float), units)
    # rioxarray calls its variables band_1, band_2, ..., and keeps the file's names here.
    described = [str(band.attrs.get("long_name", "")) for band in bands]
    if not are_names([band.name for band in bands]) and all(described):
        coords[BAND_NAME] = xr.Variable("band", described)
    return coords

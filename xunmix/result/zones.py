"""A user's mask or map of zones, as a code for each pixel."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xunmix.cube.align_pixels import on_pixels_of
from xunmix.errors import UnmixError

MOST_ZONES = 10_000


def zone_codes(zones: Any, pixel: xr.DataArray) -> tuple[xr.DataArray, list]:
    """Codes that broadcast against the map ``pixel``, -1 outside all zones, and their labels."""
    if zones is None:
        return xr.DataArray(0), ["all"]
    zones = _named(zones, pixel) if isinstance(zones, str) else _on_grid(zones, pixel)
    values = zones.values
    if values.dtype == bool:
        return zones.copy(data=values.astype(np.int8) - 1), ["inside"]
    nodata = zones.attrs.get("_FillValue", zones.attrs.get("nodata"))
    series = pd.Series(values.ravel())
    codes, labels = pd.factorize(
        series if nodata is None else series.mask(series == nodata), sort=True
    )
    if len(labels) > MOST_ZONES:
        raise UnmixError(
            f"The zones hold {len(labels)} different values, and the limit is {MOST_ZONES}. "
            "Pass whole-number labels, or a mask such as values > 0.5."
        )
    codes = codes.astype(np.int16)  # a lazy sum carries them in its graph
    return zones.copy(data=codes.reshape(values.shape)), list(labels.astype(values.dtype))


def _named(name: str, pixel: xr.DataArray) -> xr.DataArray:
    if name not in pixel.dims and name not in pixel.coords:
        choices = sorted({*map(str, pixel.dims), *(str(c) for c in pixel.coords if pixel[c].ndim)})
        raise UnmixError(f"The maps have no dimension or coordinate {name!r}. They have {choices}.")
    return xr.DataArray(pixel[name].values, dims=pixel[name].dims)


def _on_grid(zones: Any, pixel: xr.DataArray) -> xr.DataArray:
    if not isinstance(zones, xr.DataArray | xr.Dataset) and np.shape(zones) == pixel.shape:
        return xr.DataArray(zones, dims=pixel.dims)
    if isinstance(zones, xr.DataArray):
        lone = [dim for dim, size in zones.sizes.items() if dim not in pixel.dims and size == 1]
        zones = zones.squeeze(lone)
    if not isinstance(zones, xr.DataArray) or not {*zones.dims} <= {*pixel.dims}:
        raise UnmixError(
            f"The zones must lie on the result's pixels, {dict(pixel.sizes)}. Pass a DataArray of "
            "labels or of true and false with those dimensions, or the name of one of them."
        )
    return on_pixels_of(pixel, zones, "The map of zones", zones.dims)

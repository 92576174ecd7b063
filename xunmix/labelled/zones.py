"""A user's mask or map of zones, as a code for each pixel."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xunmix.errors import UnmixError

MOST_ZONES = 10_000


def zone_codes(zones: Any, pixel: xr.DataArray) -> tuple[xr.DataArray, list]:
    """Codes that broadcast against the map ``pixel``, -1 outside all zones, and their labels."""
    if zones is None:
        return xr.DataArray(0), ["all"]
    if isinstance(zones, str) and zones in pixel.dims:
        zones = pixel[zones].reset_coords(drop=True)
    zones = _on_grid(zones, pixel)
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


def _on_grid(zones: Any, pixel: xr.DataArray) -> xr.DataArray:
    if not isinstance(zones, xr.DataArray) and np.shape(zones) == pixel.shape:
        return xr.DataArray(zones, dims=pixel.dims)
    if isinstance(zones, xr.DataArray):
        zones = zones.squeeze(
            [dim for dim in zones.dims if dim not in pixel.dims and zones.sizes[dim] == 1]
        )
    if not isinstance(zones, xr.DataArray) or any(
        pixel.sizes.get(d) != n for d, n in zones.sizes.items()
    ):
        raise UnmixError(
            f"The zones must lie on the result's pixels, {dict(pixel.sizes)}. Pass a DataArray of "
            "labels or of true and false with those dimensions, or the name of one of them."
        )
    for dim in set(zones.indexes) & set(pixel.indexes):
        ours, theirs = pixel[dim].values, zones[dim].values
        step = np.abs(np.diff(ours)).min(initial=np.inf) if ours.dtype.kind == "f" else 0
        options = {"method": "nearest", "tolerance": step / 10} if 0 < step < np.inf else {}
        try:
            zones = zones if np.array_equal(ours, theirs) else zones.sel({dim: ours}, **options)
        except KeyError:
            raise UnmixError(
                f"The zones have other {dim} coordinates than the result. Put them on its grid, "
                "as with zones.rio.reproject_match(result)."
            ) from None
    return zones

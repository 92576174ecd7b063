"""From raw counts to reflectance, and from reflectance to absorbance."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from xunmix.cube.align_bands import in_band_order
from xunmix.cube.align_pixels import on_pixels_of
from xunmix.cube.bands import good_bands, wavelengths_nm
from xunmix.cube.dims import Layout, find_layout
from xunmix.cube.nodata import with_nan_for_nodata
from xunmix.cube.pick import pick_cube
from xunmix.errors import UnmixError

# These describe the numbers before the conversion, so they are dropped.
_STALE_ATTRS = (
    "scale_factor",
    "add_offset",
    "reflectance_scale_factor",
    "standard_name",
    "decoding",
)


def calibrate_cube(
    cube: xr.DataArray,
    white: Any,
    dark: Any = None,
    white_reflectance: ArrayLike = 1.0,
    per_pixel: bool = False,
) -> xr.DataArray:
    """``white_reflectance * (cube - dark) / (white - dark)``, lazy if the cube is."""
    layout = find_layout(cube)
    counts = with_nan_for_nodata(cube)
    floor = xr.Variable((), 0.0)
    if dark is not None:
        floor = _reference(dark, "The dark reference", cube, layout, per_pixel)
    span = _reference(white, "The white reference", cube, layout, per_pixel) - floor
    if (span > 0).sum() <= (span <= 0).sum():
        raise UnmixError(
            "The white reference is no brighter than the dark one. "
            "Check that they are in the order calibrate(white, dark)."
        )
    gain = _panel(white_reflectance, layout.band, cube.sizes[layout.band]) / span.where(span > 0)
    values = (counts.variable - floor.astype(counts.dtype)) * gain.astype(counts.dtype)
    return converted(counts, values, "reflectance")


def to_absorbance(cube: xr.DataArray, floor: float | None = None) -> xr.DataArray:
    """``-log10(cube)``, lazy if the cube is."""
    if cube.dtype.kind != "f":
        raise UnmixError(
            f"Absorbance needs reflectance between 0 and 1, but the cube holds {cube.dtype}. "
            "Divide it by its scale factor, or call cube.unmix.calibrate(white, dark)."
        )
    if floor is not None and not 0 < floor < 1:
        raise UnmixError(f"floor is a reflectance between 0 and 1, such as 1e-3, not {floor}.")
    reflectance = with_nan_for_nodata(cube)
    values = reflectance.variable
    positive = values.where(values > 0) if floor is None else values.clip(min=floor)
    return converted(reflectance, -xr.apply_ufunc(np.log10, positive, dask="allowed"), "absorbance")


def _reference(
    given: Any, what: str, cube: xr.DataArray, layout: Layout, per_pixel: bool
) -> xr.Variable:
    """A reference in memory, averaged to one value for each element of the detector."""
    if not isinstance(given, xr.DataArray | xr.Dataset):
        return _per_band(given, layout.band, cube.sizes[layout.band], what)
    reference = pick_cube(given)
    own_band = layout.band if layout.band in reference.dims else find_layout(reference).band
    reference = in_band_order(reference, own_band, cube, layout.band, what)
    _check_bands(reference, own_band, cube, layout.band, what)
    kept = (own_band, *_sensor_dims(layout, per_pixel))
    averaged = [dim for dim in reference.dims if dim not in kept]
    mean = with_nan_for_nodata(reference).astype(float).mean(averaged).compute()
    pixel_dims = [dim for dim in mean.dims if dim != own_band]
    matched = on_pixels_of(cube, mean, what, pixel_dims).transpose(own_band, *pixel_dims)
    return xr.Variable((layout.band, *pixel_dims), matched.values)


def _sensor_dims(layout: Layout, per_pixel: bool) -> tuple[Hashable, ...]:
    """The pixel dimensions of the detector: columns in a line scanner, all in a frame camera."""
    if per_pixel:
        return layout.pixel_dims
    if layout.x is None and len(layout.pixel_dims) > 1:
        raise UnmixError(
            f"Cannot tell which of {layout.pixel_dims} runs across the scan line. "
            "Name it with cube.unmix.label(x=...)."
        )
    return () if layout.x is None else (layout.x,)


def _check_bands(
    reference: xr.DataArray, own_band: Hashable, cube: xr.DataArray, band: Hashable, what: str
) -> None:
    theirs, ours = wavelengths_nm(reference, own_band), wavelengths_nm(cube, band)
    same = reference.sizes[own_band] == cube.sizes[band]
    if same and theirs is not None and ours is not None:
        good = good_bands(cube, band)
        same = np.allclose(theirs[good], ours[good], rtol=0, atol=0.5, equal_nan=True)
    if not same:
        raise UnmixError(
            f"{what} has other bands ({reference.sizes[own_band]}) than the cube "
            f"({cube.sizes[band]}), or other wavelengths. Calibrate before selecting bands, "
            "with references taken at the same camera settings."
        )


def _panel(reflectance: ArrayLike, band: Hashable, n_bands: int) -> xr.Variable:
    panel = _per_band(reflectance, band, n_bands, "white_reflectance")
    if not ((panel.values > 0) & (panel.values <= 1.5)).all():
        raise UnmixError("white_reflectance is a fraction above 0, such as 0.99 for a 99 % panel.")
    return panel


def _per_band(given: Any, band: Hashable, n_bands: int, what: str) -> xr.Variable:
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or values.shape not in ((), (n_bands,)):
        raise UnmixError(
            f"{what} must be a number or one for each of the {n_bands} bands. "
            "A reference may also be a DataArray, such as xunmix.open_cube(path) gives."
        )
    return xr.Variable((band,), np.broadcast_to(values, n_bands).astype(float))


def converted(cube: xr.DataArray, values: xr.Variable, name: str) -> xr.DataArray:
    attrs = {key: value for key, value in cube.attrs.items() if key not in _STALE_ATTRS}
    attrs["units"] = "1"
    if isinstance(attrs.get("long_name"), str):
        attrs["long_name"] = name
    return xr.DataArray(values.transpose(*cube.dims).data, cube.coords, cube.dims, name, attrs)

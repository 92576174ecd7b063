"""Three bands of a cube as red, green and blue."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.artist import Artist

from xunmix.cube.bands import spectral_axis, wavelengths_nm
from xunmix.cube.nodata import with_nan_for_nodata
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.plot.labels import plain
from xunmix.plot.maps import note_thinning
from xunmix.plot.panels import Panels, Target, axes_for
from xunmix.plot.view import view_of

_INFRARED_RED_GREEN = (860.0, 650.0, 550.0)
_NEAR_ENOUGH = 50.0  # nm
_STRETCH = (2, 98)  # percentiles


def rgb(
    cube: xr.DataArray | xr.Dataset,
    bands: Sequence[float] | None = None,
    ax: Target = None,
    variable: str | None = None,
) -> Artist:
    if isinstance(cube, xr.Dataset) and variable is None and "band_used" in cube:
        raise UnmixError("rgb() shows a cube. For a result, use plot.maps() or reconstruct() it.")
    source = Source.of(cube, variable)
    band, dims = source.layout.band, source.layout.pixel_dims
    if len(dims) < 2:
        raise UnmixError(
            f"A picture needs rows and columns, and these pixels have dimensions {dims}. Draw "
            f"the spectra with xarray: .plot.line(x={band!r})."
        )
    centres, label = spectral_axis(source.cube, band)
    chosen = _chosen(source, centres, bands)
    values = with_nan_for_nodata(source.cube.isel({band: chosen}))
    channels = xr.Dataset({f"channel {at}": values.isel({band: at}, drop=True) for at in range(3)})
    view = view_of(channels.assign_attrs(values.attrs), list(channels))
    (ax,) = axes_for(ax, Panels.of(1, view.aspect))
    image = view.geometry.draw(ax, _stretched(np.stack(list(view.layers.values()), axis=-1)))
    listed = ", ".join(f"{centre:.4g}" for centre in centres[chosen])
    ax.set_title(plain(f"{label} {listed} as red, green, blue", 90), fontsize="medium")
    note_thinning(ax, view)
    return image


def _chosen(source: Source, centres: np.ndarray, bands: Sequence[float] | None) -> np.ndarray:
    usable = np.flatnonzero(source.glance(2).used & np.isfinite(centres))
    if bands is not None:
        return usable[_nearest(centres[usable], _checked(bands, centres))]
    nm = wavelengths_nm(source.cube, source.layout.band)
    if nm is not None:
        chosen = usable[_nearest(nm[usable], np.array(_INFRARED_RED_GREEN))]
        if (np.abs(nm[chosen] - _INFRARED_RED_GREEN) < _NEAR_ENOUGH).all():
            return chosen
    return usable[np.argsort(centres[usable])][np.array([5, 3, 1]) * len(usable) // 6]


def _nearest(centres: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(centres - wanted[:, None]), nan=np.inf).argmin(axis=1)


def _checked(bands: Sequence[float], centres: np.ndarray) -> np.ndarray:
    wanted, low, high = np.asarray(bands), np.nanmin(centres), np.nanmax(centres)
    is_three = wanted.shape == (3,) and wanted.dtype.kind in "iuf"
    if not is_three or not (np.abs(wanted - (low + high) / 2) <= 0.55 * (high - low)).all():
        raise UnmixError(f"bands={bands!r} must be three numbers from {low:g} to {high:g}.")
    return wanted.astype(float)


def _stretched(values: np.ndarray) -> np.ndarray:
    """(y, x, 4) RGBA from (y, x, 3) values. Pixels with no data are transparent."""
    valid = np.isfinite(values).all(axis=-1)
    low, high = np.percentile(values[valid], _STRETCH, axis=0) if valid.any() else (0.0, 1.0)
    scaled = (values - low) / np.where(high > low, np.subtract(high, low), 1)
    return np.dstack([np.nan_to_num(scaled).clip(0, 1), valid])

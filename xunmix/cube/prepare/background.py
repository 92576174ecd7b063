"""Objects on a plain background, such as kernels on a tray, told apart by brightness."""

import numpy as np
import xarray as xr

from xunmix.cube.bands import good_bands
from xunmix.cube.dims import find_layout, find_map_dims
from xunmix.cube.nodata import blank_outside, with_nan_for_nodata
from xunmix.cube.prepare.touching import split_touching
from xunmix.errors import UnmixError

OBJECT = "object"

_BACKGROUNDS = ("auto", "dark", "bright")
_HISTOGRAM_BINS = 256


def remove_background(
    cube: xr.DataArray,
    threshold: float | None = None,
    background: str = "auto",
    min_pixels: int = 10,
    fill_holes: bool = False,
    split: bool = True,
) -> xr.DataArray:
    """The cube with NaN for the background, and a coordinate that numbers the objects from 1."""
    if background not in _BACKGROUNDS:
        raise UnmixError(f"background must be one of {_BACKGROUNDS}, not {background!r}.")
    brightness = _brightness(cube).transpose(..., *find_map_dims(cube))
    level = otsu_threshold(brightness.values) if threshold is None else threshold
    on_object = _object_side(brightness.values, level, background)
    numbers = _numbered(on_object, min_pixels, fill_holes, split)
    if not numbers.any():
        raise UnmixError(
            f"No object of {min_pixels} or more pixels stands out at a mean brightness of "
            f"{level:g}. Set threshold=, background= or a smaller min_pixels=."
        )
    attrs = {"long_name": "object number, 0 for background", "threshold": float(level)}
    objects = xr.Variable(brightness.dims, numbers, attrs)
    return blank_outside(cube, objects > 0).assign_coords({OBJECT: objects})


def otsu_threshold(brightness: np.ndarray) -> float:
    """The level that maximises the variance between the darker and the brighter pixels."""
    values = brightness[np.isfinite(brightness)].astype(float)
    if values.size == 0 or values.min() == values.max():
        raise UnmixError("The cube has no pixels that differ in brightness, so it has no objects.")
    # A few glints would otherwise stretch the histogram, or form a class of their own.
    clipped = values.clip(*np.quantile(values, [0.001, 0.999]))
    counts, edges = np.histogram(clipped if np.ptp(clipped) else values, _HISTOGRAM_BINS)
    share = np.cumsum(counts)[:-1] / values.size
    moments = np.cumsum(counts * (edges[:-1] + edges[1:]) / 2) / values.size
    between = (moments[-1] * share - moments[:-1]) ** 2 / (share * (1 - share))
    # All levels in an empty stretch of the histogram score alike, so take the middle one.
    return float(np.median(edges[1:-1][between >= between.max() * (1 - 1e-9)]))


def _brightness(cube: xr.DataArray) -> xr.Variable:
    """Each pixel's mean over the good bands, in memory."""
    band = find_layout(cube).band
    values = with_nan_for_nodata(cube).variable.isel({band: good_bands(cube, band)})
    count = values.count([band])
    return (values.sum([band]) / count.where(count > 0)).compute()


def _object_side(brightness: np.ndarray, level: float, background: str) -> np.ndarray:
    """True for the ``(..., y, x)`` pixels on the objects' side of the threshold."""
    dark, bright = brightness <= level, brightness > level
    if background == "auto":
        border = np.ones(brightness.shape[-2:], bool)
        border[1:-1, 1:-1] = False
        background = "dark" if dark[..., border].sum() >= bright[..., border].sum() else "bright"
    return bright if background == "dark" else dark


def _numbered(on_object: np.ndarray, min_pixels: int, fill_holes: bool, split: bool) -> np.ndarray:
    """The objects of a ``(..., y, x)`` mask, numbered from 1; 0 for all else."""
    from scipy import ndimage

    # Pixels touch along rows and columns only, never from one image of a stack to the next.
    touching = np.zeros((3,) * on_object.ndim, bool)
    touching[(1,) * (on_object.ndim - 2)] = ndimage.generate_binary_structure(2, 1)
    if fill_holes:
        on_object = ndimage.binary_fill_holes(on_object, touching)
    numbers = ndimage.label(on_object, touching)[0]
    large = np.bincount(numbers.ravel()) >= min_pixels
    large[0] = False
    numbers = (np.cumsum(large) * large).astype(np.int32)[numbers]
    return split_touching(numbers, min_pixels) if split else numbers

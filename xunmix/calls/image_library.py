"""The steps of ``library``: a cube's own pixels as a library of classes."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xunmix import arguments
from xunmix.calls.class_labels import find_column
from xunmix.core.pixels.validity import blank_fills, complete_pixels
from xunmix.cube.footprints import footprints, is_vector, map_axes, read_vector
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.build import band_coords
from xunmix.result.zones import zone_codes
from xunmix.tiles.progress import compute

_WHOLE = 0.999
_SPARE = 4  # times as many pixels are read as are kept, since some may be invalid


def image_library(source: Source, zones: Any, by: str, size: int, seed: int) -> xr.DataArray:
    arguments.whole_number("size", size, 1)
    rng = np.random.default_rng(arguments.whole_number("seed", seed, 0))
    band, dims = source.layout.band, source.layout.pixel_dims
    pixel = source.cube.isel({band: 0}, drop=True).transpose(*dims)
    vector = is_vector(zones) or (isinstance(zones, str) and zones not in pixel.coords)
    classes = _in_features(read_vector(zones), by, pixel) if vector else _in_labels(zones, pixel)
    classes = {name: rng.permutation(places)[: _SPARE * size] for name, places in classes.items()}
    places = np.concatenate(list(classes.values()))
    values = _read(source, places)
    used = source.glance(2).used
    valid = complete_pixels(values[:, used])
    labels = np.repeat(np.array(list(classes), object), [len(each) for each in classes.values()])
    if empty := [name for name in classes if not valid[labels == name].any()]:
        raise UnmixError(f"The classes {empty} have no valid pixel. Check where they lie.")
    kept = np.concatenate([np.flatnonzero(valid & (labels == name))[:size] for name in classes])
    index = np.column_stack(np.unravel_index(places[kept], pixel.shape))
    names = [f"{name} {tuple(at)}" for name, at in zip(labels[kept], index.tolist(), strict=True)]
    coords = band_coords(source) | {"endmember": names, by: ("endmember", labels[kept])}
    attrs = {name: value for name, value in source.cube.attrs.items() if name == "units"}
    spectra = np.where(used, values[kept], np.nan)
    return xr.DataArray(spectra, coords, ("endmember", band), "library", attrs)


def _in_labels(zones: Any, pixel: xr.DataArray) -> dict[str, np.ndarray]:
    """The flat indices of each class's pixels. Among whole numbers, 0 is unlabelled."""
    codes, labels = zone_codes(zones, pixel)
    flat = codes.variable.set_dims(dict(pixel.sizes)).values.ravel()
    classes = {
        f"{label:g}" if isinstance(label, float) else str(label): np.flatnonzero(flat == code)
        for code, label in enumerate(labels)
        if label not in (0, "")
    }
    if not classes:
        raise UnmixError("The map has no label other than 0 and NaN, which mark no class.")
    return classes


def _in_features(frame: Any, by: str, pixel: xr.DataArray) -> dict[str, np.ndarray]:
    """The same for points and polygons. A polygon gives the pixels that it covers whole, or if
    there are none, the one that it covers most."""
    labels = frame[find_column([n for n in frame if n != frame.geometry.name], by, "table")]
    found = footprints(frame, pixel)
    most = pd.Series(found.cover).groupby(found.features).transform("max").to_numpy()
    pure = found.cover >= _WHOLE * most
    y, x = map_axes(pixel)
    steps = dict(zip(pixel.dims, np.cumprod((1, *pixel.shape[:0:-1]))[::-1], strict=True))
    places = found.rows * steps[y] + found.columns * steps[x]
    images = np.zeros(1, int)  # where each image of a stack starts
    for dim in (dim for dim in pixel.dims if dim not in (y, x)):
        images = np.add.outer(images, np.arange(pixel.sizes[dim]) * steps[dim]).ravel()
    own = labels.to_numpy()[found.features]
    return {
        str(name): np.add.outer(images, np.unique(places[pure & (own == name)])).ravel()
        for name in labels.dropna().unique()
    }


def _read(source: Source, places: np.ndarray) -> np.ndarray:
    """The (pixel, band) values at flat indices, with NaN for fills."""
    dims = source.layout.pixel_dims
    indices = np.unravel_index(places, source.pixels.shape[:-1])
    at = {dim: xr.Variable("place", index) for dim, index in zip(dims, indices, strict=True)}
    picked = xr.Variable((*dims, source.layout.band), source.pixels).isel(at)
    values = compute(picked.transpose("place", ...), description="Reading the library")[0].values
    return blank_fills(values, source.nodata).astype(float)

"""What was understood about a cube, in words. No pixel is read."""

import math
import textwrap
from collections.abc import Hashable

import numpy as np
import xarray as xr

from xunmix.cube.bands import band_centres, band_widths_nm, good_bands, spectral_axis
from xunmix.cube.dims import Layout, find_layout
from xunmix.cube.georef import find_crs, find_transform
from xunmix.cube.named_bands import band_names
from xunmix.cube.nodata import declared_nodata

_MOST_RUNS_SHOWN = 8


def describe_cube(cube: xr.DataArray) -> str:
    """A few aligned lines on the cube's source, sizes, bands, values and place."""
    layout = find_layout(cube)
    rows = {
        "Source": cube.attrs.get("source") or cube.encoding.get("source"),
        "Format": cube.attrs.get("format"),
        "Sensor": cube.attrs.get("sensor"),
        "Variable": cube.name,
        "Pixels": " x ".join(f"{cube.sizes[dim]} ({dim})" for dim in layout.pixel_dims) or "1",
        "Bands": _bands(cube, layout.band),
        "Bad bands": _bad_bands(cube, layout.band),
        "Values": _values(cube),
        "Decoding": cube.attrs.get("decoding"),
        "CRS": _crs(cube),
        "Grid": _grid(cube, layout),
        "Blocks": _blocks(cube),
    }
    return "\n".join(f"{name:<10} {text}" for name, text in rows.items() if text is not None)


def _bands(cube: xr.DataArray, band: Hashable) -> str:
    if band_centres(cube, band) is None:
        names = band_names(cube, band)
        listed = "" if names is None else f": {textwrap.shorten(', '.join(names), 70)}"
        return f"{cube.sizes[band]}, with no wavelengths{listed}"
    values, label = spectral_axis(cube, band)
    unit = label.partition("(")[2].rstrip(")").replace("⁻¹", "-1")
    widths = band_widths_nm(cube, band)
    text = f"{values.size}, from {values[0]:g} to {values[-1]:g} {unit}"
    steps = np.diff(values)
    if not ((steps > 0).all() or (steps < 0).all()):
        text += " (not in order)"
    if widths is not None and unit == "nm":
        text += f", FWHM {widths.min():.3g} to {widths.max():.3g} nm"
    return text


def _bad_bands(cube: xr.DataArray, band: Hashable) -> str:
    bad = np.flatnonzero(~good_bands(cube, band))
    if not bad.size:
        return "none marked"
    values = spectral_axis(cube, band)[0]
    runs = [values[run] for run in np.split(bad, np.flatnonzero(np.diff(bad) > 1) + 1)]
    spans = [f"{run[0]:g}" if run.size == 1 else f"{run[0]:g} to {run[-1]:g}" for run in runs]
    more = ", ..." if len(spans) > _MOST_RUNS_SHOWN else ""
    return f"{bad.size}: {', '.join(spans[:_MOST_RUNS_SHOWN])}{more}"


def _values(cube: xr.DataArray) -> str:
    parts = [f"{cube.dtype}, {_size(cube.nbytes)}"]
    if "units" in cube.attrs:
        parts.append(f"units {cube.attrs['units']}")
    parts += [f"nodata {number:g}" for number in declared_nodata(cube)]
    return ", ".join(parts)


def _crs(cube: xr.DataArray) -> str:
    crs = find_crs(cube)
    if crs is None:
        return "none"
    authority = crs.to_authority()
    return crs.name if authority is None else f"{':'.join(authority)} ({crs.name})"


def _grid(cube: xr.DataArray, layout: Layout) -> str | None:
    grid = find_transform(cube, layout.y, layout.x)
    if grid is None:
        swath = any(name in cube.coords and cube[name].ndim == 2 for name in ("lat", "latitude"))
        return "swath, with latitude and longitude for each pixel" if swath else None
    width, height = math.hypot(grid.a, grid.d), math.hypot(grid.b, grid.e)
    text = f"pixels of {width:g} x {height:g}, first corner at ({grid.c:.10g}, {grid.f:.10g})"
    return text + (
        f", rotated {math.degrees(math.atan2(grid.d, grid.a)):g} degrees" if grid.d else ""
    )


def _blocks(cube: xr.DataArray) -> str | None:
    if cube.chunks is None:
        return None
    largest = math.prod(map(max, cube.chunks)) * cube.dtype.itemsize
    return f"{math.prod(map(len, cube.chunks))} of up to {_size(largest)}"


def _size(n_bytes: int) -> str:
    power = min(4, (len(str(n_bytes)) - 1) // 3)
    return f"{n_bytes / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"

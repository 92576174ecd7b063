"""Spectra on a cube's good bands, so that both can be preprocessed alike."""

from typing import Any

import numpy as np
import xarray as xr

from xunmix.core.numerics.jit import Array
from xunmix.cube.bands import GOOD_BAND, good_bands
from xunmix.cube.dims import find_layout
from xunmix.cube.pick import Variables, pick_cube
from xunmix.errors import UnmixError
from xunmix.spectra.align import endmember_coords, on_bands
from xunmix.spectra.table import as_spectra


def cube_or_spectra(obj: Any, like: Any, variable: Variables) -> xr.DataArray:
    """The cube in ``obj``; or with ``like``, its spectra on the bands of that cube."""
    if like is None:
        return pick_cube(obj, variable)
    cube = pick_cube(like)
    band = find_layout(cube).band
    spectra = as_spectra(obj, band)
    coords = {name: each.variable for name, each in cube.coords.items() if each.dims == (band,)}
    coords |= endmember_coords(spectra) | {"endmember": spectra["endmember"].variable}
    coords[GOOD_BAND] = xr.Variable((band,), good_bands(cube, band))
    return xr.DataArray(on_bands(spectra, cube, band)[0], coords, ("endmember", band))


def one_spectrum(reference: Any, cube: xr.DataArray) -> Array:
    """The (band,) values of a single spectrum, on the cube's bands."""
    band = find_layout(cube).band
    values = on_bands(as_spectra(reference, band), cube, band)[0]
    if len(values) != 1 or np.unique(values[np.isfinite(values)]).size < 2:
        raise UnmixError(
            "The reference must be one spectrum that varies over the cube's bands, such as the "
            "cube's mean."
        )
    return values[0]

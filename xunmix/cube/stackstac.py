"""The labels of stackstac's arrays, put in the form that rioxarray and the file formats expect."""

from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from xunmix.cube.align_pixels import SHIFT_ATTRIBUTE

# In pixels. Rounding moves a corner by far less, and a centre is half a pixel away.
_ON_CORNER = 0.01


def with_plain_labels(obj: Any) -> Any:
    """The object with ``x`` and ``y`` at pixel centres, and coordinates that a file can hold."""
    boxed = [
        name for name, c in obj.coords.items() if c.dtype == object and name not in obj.indexes
    ]
    plain = {name: _unboxed(obj.coords[name].variable) for name in boxed}
    if plain:
        obj = obj.drop_vars(boxed).assign_coords({n: c for n, c in plain.items() if c is not None})
    # Only stackstac writes this coordinate, and it alone labels pixels by their corners.
    if "epsg" not in obj.coords or obj["epsg"].ndim or not {"x", "y"} <= set(obj.indexes):
        return obj
    shifts = {dim: _corner_to_centre(obj, dim) for dim in ("x", "y")}
    if not all(shifts.values()):
        return obj
    return obj.assign_coords(
        {
            dim: (dim, obj[dim].values + shift, obj[dim].attrs | {SHIFT_ATTRIBUTE: shift})
            for dim, shift in shifts.items()
        }
    )


def _unboxed(coord: xr.Variable) -> xr.Variable | None:
    """A coordinate of objects, with NaN or "" for None; None if it holds nested STAC fields."""
    items = coord.values.ravel().tolist()
    given = [item for item in items if item is not None]
    if not given or any(isinstance(item, set | dict | list | tuple) for item in given):
        return None
    if all(isinstance(item, Real) for item in given):
        values = np.array([np.nan if item is None else item for item in items])
    elif all(isinstance(item, str) for item in given):
        values = np.array([item or "" for item in items], object)
    else:
        return coord
    return xr.Variable(coord.dims, values.reshape(coord.shape), coord.attrs)


def _corner_to_centre(obj: xr.DataArray | xr.Dataset, dim: str) -> float:
    """Half a pixel if the coordinates along ``dim`` lie on the corners of the grid, else zero."""
    values, transform = obj[dim].values, obj.attrs.get("transform")
    if SHIFT_ATTRIBUTE in obj[dim].attrs or values.size < (1 if transform is not None else 2):
        return 0.0
    if transform is None:
        # stackstac snaps its bounds to multiples of the resolution.
        step, origin = values[1] - values[0], 0.0
    else:
        step, origin = (transform[0], transform[2]) if dim == "x" else (transform[4], transform[5])
    position = (values - origin) / step
    return float(step / 2) if np.abs(position - position.round()).max() < _ON_CORNER else 0.0

"""The files of microscopes and spectrometers, through RosettaSciIO."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from xunmix.cube.band_names import heading_words
from xunmix.cube.dims import ROLE_ATTRIBUTE
from xunmix.errors import UnmixError, require
from xunmix.io.cube.blocks import Blocks, RawCube, file_stamp
from xunmix.io.cube.request import Request

# The module of RosettaSciIO that reads each suffix.
READERS = {".wdf": "renishaw", ".hspy": "hspy"}

_ATTRS = {"long_name": "name", "units": "units"}


def read_signal(request: Request) -> RawCube:
    """Read the file's largest signal that is a spectrum at each point. It is held in memory."""
    request.refuse_choices("An instrument's file")
    kind = READERS[request.path.suffix.lower()]
    signals = require(f"rsciio.{kind}", "lab").file_reader(str(request.path))
    spectral = [each for each in signals if _is_spectral(each)]
    if not spectral:
        raise UnmixError(
            f"{request.path} holds no spectra, only images or other signals. In HyperSpy, make the "
            "spectral axis the one signal axis with as_signal1D, and save it again."
        )
    signal = max(spectral, key=lambda each: each["data"].size)
    values = np.asarray(signal["data"], np.float32)
    coords: dict[Hashable, xr.Variable] = {}
    for place, (axis, size) in enumerate(zip(signal["axes"], values.shape, strict=True)):
        attrs = {key: axis[own] for key, own in _ATTRS.items() if isinstance(axis.get(own), str)}
        dim = (
            "band" if not axis["navigate"] else "_".join(heading_words(attrs.get("long_name", "")))
        )
        dim = dim if dim and dim not in coords else f"axis_{place}"
        attrs |= {ROLE_ATTRIBUTE: "band"} if dim == "band" else {}
        coords[dim] = xr.Variable(dim, _positions(axis, size), attrs)
    sizes = dict(zip(coords, values.shape, strict=True))
    quantity = signal["metadata"].get("Signal", {}).get("quantity")
    blocks = Blocks(values.__getitem__, sizes, file_stamp(request.path))
    return RawCube(blocks, coords, attrs={"format": f"RosettaSciIO {kind}", "long_name": quantity})


def _is_spectral(signal: dict) -> bool:
    axes = [axis for axis in signal["axes"] if not axis.get("navigate")]
    return len(axes) == 1 and signal["data"].dtype.kind in "iuf"


def _positions(axis: dict, size: int) -> np.ndarray:
    if axis.get("axis") is not None:
        return np.asarray(axis["axis"], float)
    if "expression" in axis:
        raise UnmixError(
            f"The axis {axis.get('name')!r} is stored as a formula. In HyperSpy, call its "
            "convert_to_non_uniform_axis(), and save the signal again."
        )
    return float(axis.get("offset", 0)) + float(axis.get("scale", 1)) * np.arange(size)

"""EMIT's quality flags, which come in a file of their own."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError
from xunmix.io.cube import hdf5
from xunmix.io.cube.request import Request, reading

SWATH_DIMS = ("downtrack", "crosstrack")
_CLOUD_FLAGS = ("cloud", "cirrus", "dilated cloud", "spectf-cloud")
_FLAG_NAMES = "sensor_band_parameters/mask_bands"


def open_emit_mask(
    path: str | PathLike[str], flags: str | Sequence[str] | None = None
) -> xr.DataArray:
    """Read the clear pixels from an EMIT mask file, for ``cube.unmix.mask``.

    Parameters
    ----------
    path : str or path
        The ``EMIT_L2A_MASK_*.nc`` file of the scene.
    flags : str or sequence of str, optional
        The flags that rule a pixel out, in any case and without the word "flag". By default,
        those of ``"cloud"``, ``"cirrus"``, ``"dilated cloud"`` and ``"spectf-cloud"`` that the file
        has. Some versions also have ``"water"``, ``"spacecraft"`` and ``"aggregate"``.

    Returns
    -------
    xarray.DataArray
        True where none of the flags is raised, on ``(downtrack, crosstrack)``.
    """
    with reading(path), hdf5.open_file(Path(path).expanduser()) as file:
        if not is_emit_mask(file):
            raise UnmixError(f"{path} has no EMIT flags. Give the EMIT_L2A_MASK file.")
        names = [hdf5.as_text(name).lower() for name in file[_FLAG_NAMES][()]]
        layers = {_flag_name(name): at for at, name in enumerate(names) if name.endswith("flag")}
        chosen = [flag for flag in _CLOUD_FLAGS if flag in layers] if flags is None else flags
        wanted = [_flag_name(flag) for flag in ([chosen] if isinstance(chosen, str) else chosen)]
        if not set(wanted) <= set(layers):
            raise UnmixError(f"{path} lacks some of {wanted}. Choose flags= from {list(layers)}.")
        clear = (file["mask"][()][..., [layers[name] for name in wanted]] == 0).all(axis=-1)
    coords = {dim: np.arange(size) for dim, size in zip(SWATH_DIMS, clear.shape, strict=True)}
    return xr.DataArray(clear, coords, SWATH_DIMS, "clear")


def is_emit_mask(file: Any) -> bool:
    return "mask" in file and _FLAG_NAMES in file


def refuse_mask(request: Request) -> NoReturn:
    raise UnmixError(
        f"{request.path} holds EMIT's quality flags, not spectra. Open the RFL file, and apply "
        "these with cube.unmix.mask(xunmix.open_emit_mask(path))."
    )


def _flag_name(name: str) -> str:
    return name.lower().removesuffix("flag").strip()

"""The two things that EMIT keeps apart from its cubes: quality flags and the ortho lookup table."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import xarray as xr
from affine import Affine

from xunmix.cube.prepare.ortho import LookupTable
from xunmix.errors import UnmixError
from xunmix.io.cube import hdf5
from xunmix.io.cube.request import Request, reading

_SWATH_DIMS = ("downtrack", "crosstrack")
_FLAG_NAMES = "sensor_band_parameters/mask_bands"


def open_emit_mask(
    path: str | PathLike[str], flags: str | Sequence[str] = ("cloud", "cirrus", "dilated cloud")
) -> xr.DataArray:
    """Read the clear pixels from an EMIT mask file, for ``cube.unmix.mask``.

    Parameters
    ----------
    path : str or path
        The ``EMIT_L2A_MASK_*.nc`` file of the scene.
    flags : str or sequence of str
        The flags that rule a pixel out, in any case and without the word "flag". Others are
        ``"water"``, ``"spacecraft"`` and ``"aggregate"``, depending on the product's version.

    Returns
    -------
    xarray.DataArray
        True where none of the flags is raised, on ``(downtrack, crosstrack)``.
    """
    wanted = [_flag_name(flag) for flag in ([flags] if isinstance(flags, str) else flags)]
    with reading(path), hdf5.open_file(Path(path).expanduser()) as file:
        if not is_emit_mask(file):
            raise UnmixError(f"{path} has no EMIT flags. Give the EMIT_L2A_MASK file.")
        names = [hdf5.as_text(name).lower() for name in file[_FLAG_NAMES][()]]
        layers = {_flag_name(name): at for at, name in enumerate(names) if name.endswith("flag")}
        if not set(wanted) <= set(layers):
            raise UnmixError(f"{path} lacks some of {wanted}. Choose flags= from {list(layers)}.")
        clear = (file["mask"][()][..., [layers[name] for name in wanted]] == 0).all(axis=-1)
    coords = {dim: np.arange(size) for dim, size in zip(_SWATH_DIMS, clear.shape, strict=True)}
    return xr.DataArray(clear, coords, _SWATH_DIMS, "clear")


def read_lookup_table(path: str | PathLike[str]) -> LookupTable:
    """The table that every EMIT product of a scene holds, from ortho pixel to swath pixel."""
    with reading(path), hdf5.open_file(Path(path).expanduser()) as file:
        if "location/glt_x" not in file or "geotransform" not in file.attrs:
            raise UnmixError(f"{path} has no location/glt_x. Give the scene's EMIT netCDF file.")
        # The file counts from 1, and has 0 or its fill value where there is no pixel.
        rows, columns = (np.nan_to_num(file[f"location/glt_{axis}"][()]) - 1 for axis in "yx")
        return LookupTable(
            rows.astype(np.int32),
            columns.astype(np.int32),
            {dim: len(file[dim]) for dim in _SWATH_DIMS},
            Affine.from_gdal(*map(float, file.attrs["geotransform"])),
            hdf5.as_text(file.attrs["spatial_ref"]),
        )


def is_emit_mask(file: Any) -> bool:
    return "mask" in file and _FLAG_NAMES in file


def refuse_mask(request: Request) -> NoReturn:
    raise UnmixError(
        f"{request.path} holds EMIT's quality flags, not spectra. Open the RFL file, and apply "
        "these with cube.unmix.mask(xunmix.open_emit_mask(path))."
    )


def _flag_name(name: str) -> str:
    return name.lower().removesuffix("flag").strip()

"""One of several files that make up a cube."""

from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
import xarray as xr
from affine import Affine
from pyproj import CRS

from xunmix.cube.dims import find_layout
from xunmix.cube.georef import find_crs, find_transform
from xunmix.errors import UnmixError
from xunmix.io.cube.blocks import Blocks, RawCube


@dataclass(frozen=True, eq=False)
class Piece:
    """A file's image, with what is known of its place in the whole."""

    cube: xr.DataArray  # (band, y, x), for its labels
    blocks: Blocks
    axes: tuple[int, ...]  # where band, y and x are among the stored axes
    crs: CRS | None
    transform: Affine | None
    name: str | None = None  # of its band, if it has only one
    date: np.datetime64 | None = None
    sensor: str | None = None

    @classmethod
    def of(cls, raw: RawCube, cube: xr.DataArray) -> "Piece":
        planes = {name for name, coord in cube.coords.items() if coord.ndim > 1} - {"xc", "yc"}
        if cube.ndim != 3 or planes:
            raise UnmixError(
                f"Only plain images can be joined, and {cube.attrs['source']} has dimensions "
                f"{cube.dims}{f' and the planes {planes}' if planes else ''}. Open the files one "
                "by one, and join them with xarray.concat."
            )
        stored = raw.lazy()
        axes = stored.get_axis_num(("band", *find_layout(stored).pixel_dims))
        return cls(cube, raw.values, axes, find_crs(cube), find_transform(cube, *cube.dims[1:]))

    @property
    def path(self) -> PurePath:
        return PurePath(self.cube.attrs["source"])

    @property
    def extent(self) -> tuple:
        """Equal for files of the same pixels."""
        if self.transform is None:
            return self.cube.shape[1:]
        size = abs(self.transform.determinant) ** 0.5
        corner = (round(self.transform.c / size, 1), round(self.transform.f / size, 1))
        return (*corner, *self.cube.shape[1:])

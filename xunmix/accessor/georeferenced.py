"""Methods that give georeferenced maps: GeoTIFF output and orthorectification."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.cube.prepare.ortho import orthorectify
from xunmix.cube.stackstac import with_plain_labels
from xunmix.io.cube.lookup_table import read_lookup_table
from xunmix.io.to_geotiff import write_geotiff


class GeoreferencedMethods(Methods):
    def to_geotiff(
        self,
        path: str | PathLike[str],
        variables: str | Sequence[str] | None = None,
        *,
        cog: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Write maps as the named float32 bands of a GeoTIFF, with NaN for no data.

        Lazy maps are computed once, a strip at a time. The transform is rebuilt from the
        coordinates, so it is right after a crop or a stride. A swath gets ground control points.

        Parameters
        ----------
        path : str or path
            The file to write. It appears only once it is complete.
        variables : str or sequence of str, optional
            The maps to write; ``"abundances"`` by default. Bands are named after the endmembers,
            or like ``"abundances_sd: soil"`` if there are several variables.
        cog : bool
            Write a Cloud Optimized GeoTIFF, with overviews.
        overwrite : bool
            Replace a GeoTIFF that xunmix wrote, unless these maps still read from it.

        Returns
        -------
        pathlib.Path
            The path of the file.
        """
        return write_geotiff(
            with_plain_labels(self._obj), path, variables, cog=cog, overwrite=overwrite
        )

    def orthorectify(self, source: str | PathLike[str]) -> xr.DataArray | xr.Dataset:
        """Put the maps of an EMIT or AVIRIS swath on the scene's map grid.

        Unmix first: the grid repeats some pixels and skips others, which would bias a fit.

        Parameters
        ----------
        source : str or path
            A netCDF file of the scene, for its geometry lookup table.

        Returns
        -------
        xarray.Dataset or xarray.DataArray
            The same variables, with maps on ``(y, x)`` and NaN outside the swath. Lazy maps stay
            lazy. The maps of a crop cover only their part of the grid.
        """
        return orthorectify(self._obj, read_lookup_table(source))

"""Methods that label and prepare a cube."""

from collections.abc import Hashable

import xarray as xr
from numpy.typing import ArrayLike

from xunmix.accessor.base import Methods
from xunmix.labelled.dims import pick_cube
from xunmix.labelled.label import label_cube


class PrepareMethods(Methods):
    def label(
        self,
        *,
        band: Hashable | None = None,
        x: Hashable | None = None,
        y: Hashable | None = None,
        wavelength: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        variable: str | None = None,
    ) -> xr.DataArray:
        """Mark the dimensions, wavelengths and bad bands that detection cannot tell.

        Parameters
        ----------
        band, x, y : str, optional
            The dimensions that hold the bands, the columns and the rows.
        wavelength : array_like or str, optional
            The band centres, or the name of the coordinate that holds them. Without a ``units``
            attribute they are nm, or micrometres if all are below 100.
        exclude : array_like, optional
            Bands to leave out, as for :meth:`exclude`.
        variable : str, optional
            The cube to take from a Dataset that has several.

        Returns
        -------
        xarray.DataArray
            A cube that shares its data with the input, which is left as it was.
        """
        cube = pick_cube(self._obj, variable)
        return label_cube(cube, band=band, x=x, y=y, wavelength=wavelength, exclude=exclude)

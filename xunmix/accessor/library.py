"""Methods that relate spectra to a library."""

from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.calls.image_library import image_library
from xunmix.calls.match import match
from xunmix.cube.source import Source
from xunmix.io.library import open_library, write_csv, write_sli


class LibraryMethods(Methods):
    def match(
        self,
        library: xr.DataArray | xr.Dataset | np.ndarray | str | PathLike[str],
        candidates: int = 5,
        max_angle: float | None = None,
    ) -> xr.Dataset:
        """Name the endmembers after the library spectra that they resemble.

        Spectra are compared by their angle, so brightness and units do not matter. Each library
        spectrum names at most one endmember, in the pairing with the least total angle.

        Parameters
        ----------
        library
            Known spectra, another result, or a path for :func:`xunmix.open_library`.
        candidates
            How many of the closest spectra to list for each endmember.
        max_angle
            In degrees. An endmember with no spectrum this close keeps its name.

        Returns
        -------
        xarray.Dataset
            The result under its new names and with the library's classes. ``match_angle`` is the
            angle to the namesake, and ``candidate_name`` and ``candidate_angle`` rank the closest
            spectra. For a posterior, ``match_probability`` and ``candidate_probability`` give the
            share of draws in which a spectrum is the closest of the library.
        """
        spectra = open_library(library) if isinstance(library, str | PathLike) else library
        return match(self._obj, spectra, candidates, max_angle)

    def library(
        self,
        zones: Any,
        by: str = "class",
        *,
        size: int = 200,
        seed: int = 0,
        variable: str | None = None,
    ) -> xr.DataArray:
        """A library of this cube's own pixels, for ``abundances(library, by=)``.

        Parameters
        ----------
        zones
            A GeoDataFrame of polygons or points in any CRS, or its file. Or a map of labels on the
            cube's pixels, in which 0, NaN and nodata mark no class.
        by
            The column that holds the classes, and their coordinate in the library.
        size
            The most spectra of a class. They are drawn at random.
        seed
            Picks them.
        variable
            The cube's name in a Dataset that has several.

        Returns
        -------
        xarray.DataArray
            ``(endmember, band)`` spectra, named by their class and the indices of their pixel.

        Examples
        --------
        >>> scene = xunmix.datasets.mixtures(3)
        >>> purest = scene.abundances.idxmax("endmember")
        >>> labels = purest.where(scene.abundances.max("endmember") > 0.8)
        >>> scene.cube.unmix.library(labels, size=5).sizes["endmember"]
        15
        """
        return image_library(Source.of(self._obj, variable), zones, by, size, seed)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Write the endmembers of a result, or a library, with one spectrum in each row.

        A name that a spreadsheet would evaluate or convert, such as ``=A1`` or ``1-2``, gets a
        leading apostrophe, which :func:`xunmix.open_library` removes again.

        Parameters
        ----------
        path
            A file that does not exist yet. The suffix ``.tsv`` separates cells by tabs.
        """
        write_csv(self._obj, path)

    def to_sli(self, path: str | PathLike[str]) -> None:
        """Write the endmembers of a result, or a library, as an ENVI spectral library.

        Parameters
        ----------
        path
            A ``.sli`` file. Neither it nor the ``.hdr`` beside it may exist yet.
        """
        write_sli(self._obj, path)

"""Methods that relate spectra to a library."""

from os import PathLike

import numpy as np
import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.calls.match import match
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

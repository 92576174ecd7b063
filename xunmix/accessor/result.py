"""Methods that read a result."""

from typing import Any

import pandas as pd
import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.calls.abundances import abundances
from xunmix.calls.options import AbundanceOptions
from xunmix.cube.source import Source
from xunmix.result import derived
from xunmix.result.summary import Summary, summary
from xunmix.result.totals import totals
from xunmix.schema import require_result


class ResultMethods(Methods):
    def summary(self) -> Summary:
        """What was fitted and learned, the convergence, and any warnings. No map is computed.

        Examples
        --------
        >>> result = xunmix.datasets.mixtures(3).cube.unmix.nmf(3)
        >>> result.unmix.summary().facts["tails"]
        'normal'
        """
        return summary(require_result(self._obj))

    def totals(
        self,
        zones: Any = None,
        *,
        interval: float | None = None,
        cube: xr.DataArray | xr.Dataset | None = None,
    ) -> pd.DataFrame:
        """Each material's share of the valid pixels and, on a map grid, its area in m2.

        A posterior adds standard deviations and intervals. They include the error of the
        endmembers, which all pixels share, and the likeness of neighbours' errors.

        Parameters
        ----------
        zones : DataArray, array or str, optional
            A mask of true and false; labels, where NaN and nodata are in no zone; or the name of
            a dimension, such as ``"time"``, for one zone at each of its steps.
        interval : float, optional
            The probability within an interval. By default the result's.
        cube : DataArray or Dataset, optional
            Add up this cube under the result's model, in place of the result's own maps.

        Returns
        -------
        DataFrame
            One row for each endmember, or for each zone and endmember.

        Examples
        --------
        >>> result = xunmix.datasets.kernels(2).cube.unmix.nmf(3)
        >>> result.unmix.totals("kernel").shape
        (6, 2)
        """
        result = require_result(self._obj)
        if cube is not None:
            uncertain = "abundances_sd" in result or "endmembers_sd" in result
            options = AbundanceOptions(None, uncertain, result.attrs.get("interval", 0.9))
            result = abundances(Source.of(cube), result, options)
        return totals(result, zones, interval)

    def reconstruct(self) -> xr.DataArray:
        """The modelled cube, ``brightness * abundances @ endmembers``. It is always lazy."""
        return derived.reconstruct(require_result(self._obj))

    def draws(self) -> xr.Dataset:
        """The ``(chain, draw, ...)`` variables over the used bands, in memory, for ArviZ."""
        return derived.draws(require_result(self._obj))

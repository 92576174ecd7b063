"""Methods that read a result."""

from typing import Any

import pandas as pd
import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.calls.abundances import abundances
from xunmix.calls.options import AbundanceOptions
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result import derived
from xunmix.result.adjusted import adjust, unadjusted
from xunmix.result.by_mass import by_mass
from xunmix.result.change import change
from xunmix.result.concentrations import calibrated
from xunmix.result.summary import Summary, summary
from xunmix.result.totals import totals
from xunmix.result.validation import validate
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
        endmembers, library or adjustment, which all pixels share, and the likeness of
        neighbours' errors. The areas of a stack are means over its images.

        Parameters
        ----------
        zones : DataArray, array, str, GeoDataFrame or list, optional
            A mask of true and false; labels, where NaN and nodata are in no zone; the name of
            a dimension, such as ``"time"``, for one zone at each of its steps; or polygons in any
            CRS, which may overlap and count a pixel by the part that they cover. A list such as
            ``["time", fields]`` gives every combination.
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
            uncertain = "abundances_sd" in unadjusted(result) or "endmembers_draws" in result
            options = AbundanceOptions(None, uncertain, result.attrs.get("interval", 0.9))
            result = abundances(Source.of(cube), result, options)
        return totals(result, zones, interval)

    def validate(self, reference: Any) -> pd.DataFrame:
        """Compare the fractions with reference ones. ``plot.validation`` draws the same.

        Parameters
        ----------
        reference : DataArray, GeoDataFrame, DataFrame or path
            Fractions from 0 to 1. A DataArray is shaped like ``abundances``, with NaN where it is
            unknown. A table has a column for each material that was measured, and says where its
            rows lie by points, polygons, or columns named after the result's dimensions.

        Returns
        -------
        DataFrame
            For each measured material: ``n``, ``bias`` (map minus reference), ``mae``, ``rmse``,
            ``r2`` about the 1:1 line, and the ``coverage`` of any intervals.

        Examples
        --------
        >>> scene = xunmix.datasets.mixtures(3)
        >>> table = scene.cube.unmix.abundances(scene.endmembers).unmix.validate(scene.abundances)
        >>> list(table)
        ['n', 'bias', 'mae', 'rmse', 'r2']
        """
        return validate(require_result(self._obj), reference)

    def adjust(
        self,
        reference: Any = None,
        *,
        kind: str | None = None,
        units: str | None = None,
        density: Any = None,
        grain_size: Any = None,
        interval: float | None = None,
    ) -> xr.Dataset:
        """Calibrate the maps, their intervals and the totals to reference fractions.

        Fractions stay non-negative and sum to one, and materials that were not measured share
        what is left. A few weighed samples give one factor for each material. Totals of ground
        cover are unbiased if the references were placed at random.

        Parameters
        ----------
        reference : DataArray, GeoDataFrame, DataFrame or path
            As for :meth:`validate`, with at least three values of each measured material.
        kind : {"mass", "moles", "volume", "area"}, optional
            What the reference holds fractions of, for the result to record.
        units : str, optional
            The unit of a reference that holds concentrations. The result then gains
            ``concentrations`` with intervals, and keeps its ``abundances``.
        density, grain_size : dict or array_like, optional
            In place of a reference: a value for each material, in any unit, which turns the
            fractions into those of mass. Either may be left out if it is the same for all.
        interval : float, optional
            The probability within an interval. By default the result's.

        Returns
        -------
        Dataset
            A result, lazy if this one is. Applied to another cube, it carries the adjustment.

        Examples
        --------
        >>> scene = xunmix.datasets.mixtures(3)
        >>> result = scene.cube.unmix.abundances(scene.endmembers).unmix.adjust(scene.abundances)
        >>> bool(abs(result.unmix.validate(scene.abundances).bias).max() < 1e-4)
        True
        """
        result, has_grains = (
            require_result(self._obj),
            density is not None or grain_size is not None,
        )
        if has_grains == (reference is not None):
            raise UnmixError("adjust takes either a reference, or density= and grain_size=.")
        if has_grains:
            return by_mass(result, density, grain_size)
        if units is not None:
            return calibrated(result, reference, units, interval)
        return adjust(result, reference, interval, kind)

    def change(self, dim: str = "time", *, interval: float | None = None) -> xr.Dataset:
        """The change of the fractions from each step of ``dim`` to the next.

        Errors that come back on every date, such as the endmembers', cancel in the differences.

        Parameters
        ----------
        dim : str
            The dimension of the dates.
        interval : float, optional
            The probability within an interval. By default the result's.

        Returns
        -------
        Dataset
            Labelled by the later date, and lazy if the result is: ``difference`` with its ``_sd``,
            ``_lower`` and ``_upper``, and ``changed``, which is 1 at 1% false alarms.
        """
        return change(require_result(self._obj), dim, interval)

    def reconstruct(self) -> xr.DataArray:
        """The modelled cube, ``brightness * abundances @ endmembers``. It is always lazy."""
        return derived.reconstruct(require_result(self._obj))

    def draws(self) -> xr.Dataset:
        """The ``(chain, draw, ...)`` variables over the used bands, in memory, for ArviZ."""
        return derived.draws(require_result(self._obj))

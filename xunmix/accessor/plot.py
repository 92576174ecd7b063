"""Methods that draw. matplotlib is imported when the first of them is called."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.errors import require
from xunmix.result.validation import compared
from xunmix.schema import require_result

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase
    from matplotlib.lines import Line2D

    from xunmix.plot.simplex import SimplexArtists

Colors = Mapping[str, Any] | None


def _drawing() -> ModuleType:
    require("matplotlib", "plot")
    from xunmix import plot

    return plot


class Plots(Methods):
    """The figures under ``.unmix.plot``.

    Each takes ``ax``: matplotlib Axes, one for each panel, or a Figure to add them to. By default
    it makes a new figure. ``colors`` maps names of endmembers to colours of your choice.
    """

    def __call__(
        self, figure: "FigureBase | None" = None, *, colors: Colors = None
    ) -> "FigureBase":
        """Draw an overview: of a result its spectra, simplex, abundances and residual.

        A cube gives :meth:`rgb`, a library :meth:`spectra`, and a count :meth:`count`.

        Parameters
        ----------
        figure : Figure, optional
            An empty figure to fill.
        colors : dict, optional
            Colours by the endmembers' names.

        Returns
        -------
        Figure

        Examples
        --------
        >>> result = xunmix.datasets.kernels(2).cube.unmix.nmf(3)
        >>> result.unmix.plot().savefig("overview.png")
        """
        return _drawing().overview(self._obj, figure, colors)

    def spectra(self, *, ax: Any = None, colors: Colors = None) -> "list[Line2D]":
        """Draw the endmembers or a library, with interval bands, and gaps at unused bands.

        Returns
        -------
        list of Line2D
            One for each endmember.

        Examples
        --------
        >>> lines = xunmix.datasets.kernels(1).endmembers.unmix.plot.spectra()
        >>> lines[2].get_label()
        'simulated oil'
        """
        return _drawing().spectra(self._obj, ax, colors)

    def maps(
        self,
        variables: str | Sequence[str] = "abundances",
        *,
        ax: Any = None,
        colors: Colors = None,
        **style: Any,
    ) -> "list[Artist]":
        """Draw maps on their coordinates. Large ones are thinned, and lazy ones take one pass.

        Up to eight steps of other dimensions, such as time, lie side by side. A table of spectra
        is drawn as points along its one dimension.

        Parameters
        ----------
        variables : str or sequence of str
            Such as "abundances", "abundances_sd", "presence", "rmse" or "brightness".
        ax, colors
            See :class:`Plots`.
        **style
            For matplotlib's ``imshow``, such as ``vmax`` or ``cmap``.

        Returns
        -------
        list of Artist
            One for each panel: each endmember of the first variable, and so on.

        Examples
        --------
        >>> result = xunmix.datasets.kernels(1).cube.unmix.nmf(3)
        >>> len(result.unmix.plot.maps(["abundances", "rmse"]))
        4
        """
        return _drawing().maps(self._obj, variables, ax, colors, **style)

    def simplex(
        self, *, zoom: str | None = None, ax: Any = None, colors: Colors = None
    ) -> "SimplexArtists":
        """Draw a sample of pixels with the endmembers' simplex, and the draws of its vertices.

        The plane is that of the endmembers' first two principal components, which is exact for
        three of them. Two give a histogram along their line.

        Parameters
        ----------
        zoom : str, optional
            The name of the endmember to show from close by.
        ax, colors
            See :class:`Plots`.

        Returns
        -------
        named tuple
            The artists ``pixels``, ``edges``, ``vertices`` and ``clouds``.
        """
        return _drawing().simplex(self._obj, ax, colors, zoom)

    def trace(self, *, ax: Any = None, colors: Colors = None) -> "list[Line2D]":
        """Draw the chains of a posterior, or the objective of a classic ``nmf`` step by step.

        Each endmember has a panel with its draws along their first principal component, and the
        noise has the last.

        Returns
        -------
        list of Line2D
            The chains of the first panel, and so on.
        """
        return _drawing().trace(self._obj, ax, colors)

    def pixel(
        self,
        cube: xr.DataArray | xr.Dataset | None = None,
        *,
        ax: Any = None,
        colors: Colors = None,
        **where: Any,
    ) -> "dict[str, Line2D]":
        """Draw one pixel's fit, and what each material adds to it.

        Parameters
        ----------
        cube : DataArray or Dataset, optional
            The cube that was unmixed, to add the measured spectrum and the residual.
        ax, colors
            See :class:`Plots`.
        **where
            A coordinate for each pixel dimension, of which the nearest is taken; or a position
            where there are no coordinates. By default the pixel with the largest ``rmse``.

        Returns
        -------
        dict of Line2D
            "model", "measured", "residual", and the names of the materials that the pixel holds.

        Examples
        --------
        >>> cube = xunmix.datasets.kernels(1).cube
        >>> lines = cube.unmix.nmf(3).unmix.plot.pixel(cube, y=30, x=12)
        >>> bool(abs(lines["residual"].get_ydata()).max() < 0.05)
        True
        """
        return _drawing().pixel(self._obj, cube, where, ax, colors)

    def rgb(
        self, bands: Sequence[float] | None = None, *, ax: Any = None, variable: str | None = None
    ) -> "Artist":
        """Draw three bands of a cube in false colour, each from its 2nd to its 98th percentile.

        Parameters
        ----------
        bands : three floats, optional
            For red, green and blue: in nm, or in the band coordinate's own values if it holds no
            wavelengths. The nearest usable bands are taken. By default 860, 650 and 550 nm, or
            three bands spread over the range if the cube lacks those.
        ax
            See :class:`Plots`.
        variable : str, optional
            The cube's name in a Dataset that has several.

        Returns
        -------
        Artist
            The image.
        """
        return _drawing().rgb(self._obj, bands, ax, variable)

    def count(self, *, ax: Any = None) -> "list[Line2D]":
        """Draw the evidence that ``cube.unmix.count()`` returned.

        Returns
        -------
        list of Line2D
            ``over_noise`` and ``over_rest``.
        """
        return _drawing().count(self._obj, ax)

    def validation(self, reference: Any, *, ax: Any = None, colors: Colors = None) -> "list[Axes]":
        """Draw the mapped against the reference fractions, with a panel for each material.

        Parameters
        ----------
        reference : DataArray, GeoDataFrame, DataFrame or path
            As for :meth:`~xunmix.UnmixAccessor.validate`.
        ax, colors
            See :class:`Plots`.

        Returns
        -------
        list of Axes
        """
        result = require_result(self._obj)
        return _drawing().agreement(result, compared(result, reference), ax, colors)

    def series(self, dim: str = "time", *, ax: Any = None, colors: Colors = None) -> "list[Line2D]":
        """Draw each material's share at each step of ``dim``, with any intervals as bands.

        Returns
        -------
        list of Line2D
            One for each endmember.
        """
        return _drawing().series(require_result(self._obj), dim, ax, colors)

    def change(self, dim: str = "time", *, ax: Any = None, **style: Any) -> "list[Artist]":
        """Map each material's gain and loss along ``dim``, in the pixels that changed.

        Returns
        -------
        list of Artist
            An image for each endmember. Further options, such as ``cmap``, go to matplotlib.
        """
        return _drawing().changes(require_result(self._obj), dim, ax, **style)

    def colors(self) -> dict[str, str]:
        """Each endmember's colour by its name: for your own figures, or to pass as ``colors``."""
        return _drawing().material_colors(self._obj)


class PlotMethods(Methods):
    @property
    def plot(self) -> Plots:
        """Figures. Call it for an overview, or call one of the methods of :class:`Plots`."""
        return Plots(self._obj)

    def report(
        self, path: str | PathLike[str], overwrite: bool = False, *, reference: Any = None
    ) -> Path:
        """Write one self-contained HTML page: warnings, totals, figures, diagnostics, provenance.

        Parameters
        ----------
        path : str or path
            The file to write. It appears only once it is complete.
        overwrite : bool
            Replace an earlier xunmix report. No other file is ever replaced.
        reference : DataArray, GeoDataFrame, DataFrame or path, optional
            Adds the table and figure of :meth:`validate`.

        Returns
        -------
        pathlib.Path
            The path of the page.

        Examples
        --------
        >>> result = xunmix.datasets.kernels(1).cube.unmix.nmf(3)
        >>> result.unmix.report("kernel.html", overwrite=True).name
        'kernel.html'
        """
        return _drawing().write_report(self._obj, path, overwrite, reference)

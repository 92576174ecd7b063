"""Methods that map known spectra."""

from typing import Any

import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.calls.abundances import abundances
from xunmix.calls.mixing import mixing_of
from xunmix.calls.options import AbundanceOptions
from xunmix.cube.pick import Variables
from xunmix.cube.source import Source
from xunmix.model import Auto, Model


class KnownMethods(Methods):
    def abundances(
        self,
        endmembers: Any,
        *,
        by: str | None = None,
        sparse: bool | None = None,
        constraint: str | None = "auto",
        mixing: str = "auto",
        geometry: tuple[float, float] = (30.0, 0.0),
        baseline: Auto | int | None = "auto",
        spatial: float | str | None = None,
        uncertainty: bool | None = None,
        shade: bool | None = None,
        interval: float | None = None,
        noise: Any = None,
        scale: float | None = None,
        seed: int = 0,
        variable: Variables = None,
    ) -> xr.Dataset:
        """Map known spectra, or apply an earlier result's model to this cube.

        Parameters
        ----------
        endmembers : DataArray, array or Dataset
            ``(endmember, band)`` spectra, which are aligned with the cube by wavelength, or by
            position where either has none. Or any result, whose model then gives the maps.
        by : str, optional
            The library's column of classes, such as "class", in any letter case. Gives one
            fraction for each class, by default with a free brightness and with intervals that
            include the choice of spectrum.
        sparse : bool, optional
            Prune the library to the spectra that this scene holds, and give each pixel a few of
            them. By default only for more spectra than bands, or than 64.
        constraint : {"auto", "full", "scaled", "nonnegative", "none"}
            "full" is non-negative with a sum of one, and "scaled" is the same with a free
            brightness. "auto" takes "scaled" where the pixels call for it and no spectrum is
            shade. Under "auto" a result keeps its own model, but for that.
        mixing : {"auto", "linear", "intimate"}
            "intimate" is for the reflectance of powders. "auto" takes it where it fits plainly
            better, and keeps an earlier result's law.
        geometry : (float, float)
            The angles of incidence and emission for intimate mixing, in degrees from the normal.
        baseline : "auto", int or None
            The degree of a polynomial that is free in each pixel. "auto" takes one where it is
            plain, and keeps an earlier result's.
        spatial : "auto" or float, optional
            Strength of the prior that neighbouring pixels have like abundances. By default it is
            off, or as an earlier result had it.
        uncertainty : bool, optional
            Give each pixel's posterior mean, standard deviation and interval in place of the best
            fit. By default only for a result that has them, with ``by``, or if ``noise`` is
            given. Sparse unmixing has none, and takes ``noise`` only to choose its spectra.
        shade : bool, optional
            Add the map ``shade``, which is one minus the brightness, and at least zero.
        interval : float, optional
            The probability within an interval: 0.9, or as an earlier result had it.
        noise : float, array or DataArray, optional
            The noise's standard deviation: one value, one for each band, or a cube like this one.
            By default it is estimated from the residuals.
        scale : float, optional
            What to multiply the spectra by to have the cube's units. By default a plain
            power-of-ten mismatch is corrected, and a doubtful one is an error.
        seed : int
            Picks the pixels that the noise is estimated from.
        variable : str or list of str, optional
            The cube's name in a Dataset that has several.

        Returns
        -------
        Dataset
            A result. Its maps are lazy if the cube is.

        Examples
        --------
        >>> scene = xunmix.datasets.kernels(1)
        >>> scene.cube.unmix.abundances(scene.endmembers).abundances.shape
        (3, 1, 44, 26)
        >>> library = scene.endmembers.assign_coords(kind=("endmember", ["bulk", "rich", "rich"]))
        >>> scene.cube.unmix.abundances(library, by="kind").endmember.values.tolist()
        ['bulk', 'rich']
        """
        if interval is None:
            earlier = endmembers.attrs if isinstance(endmembers, xr.Dataset) else {}
            interval = earlier.get("interval", 0.9)
        asked = mixing_of(Model(mixing=mixing, geometry=geometry, baseline=baseline))
        options = AbundanceOptions(
            constraint, uncertainty, interval, noise, scale, seed, spatial, asked
        )
        return abundances(Source.of(self._obj, variable), endmembers, options, by, sparse, shade)

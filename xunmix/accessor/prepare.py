"""Methods that label and prepare a cube."""

from collections.abc import Hashable
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from xunmix.accessor.base import Methods
from xunmix.cube.label import exclude_bands, label_cube
from xunmix.cube.pick import Variables, pick_cube
from xunmix.cube.prepare import spectral
from xunmix.cube.prepare.background import remove_background
from xunmix.cube.prepare.masks import clip_cube, mask_cube
from xunmix.cube.prepare.radiometry import calibrate_cube, to_absorbance
from xunmix.result.derived import clip_result
from xunmix.schema import require_result
from xunmix.spectra.like import cube_or_spectra, one_spectrum


class PrepareMethods(Methods):
    def label(
        self,
        *,
        band: Hashable | None = None,
        x: Hashable | None = None,
        y: Hashable | None = None,
        wavelength: ArrayLike | None = None,
        sensor: str | None = None,
        exclude: ArrayLike | None = None,
        variable: Variables = None,
    ) -> xr.DataArray:
        """Mark the dimensions, wavelengths and bad bands that detection cannot tell.

        Parameters
        ----------
        band, x, y : str, optional
            The dimensions that hold the bands, the columns and the rows.
        wavelength : array_like or str, optional
            The band centres, or the name of the coordinate that holds them. Without a ``units``
            attribute they are nm, or micrometres if all are below 100.
        sensor : str, optional
            The satellite whose wavelengths and widths the bands get, found by their names:
            ``"landsat-4"``, ``"landsat-5"``, ``"landsat-7"`` to ``"landsat-9"``, ``"sentinel-2"``,
            ``"hls-l30"``, ``"hls-s30"`` or ``"modis"``. Thermal bands are marked as bad.
        exclude : array_like, optional
            Bands to leave out, as for :meth:`exclude`.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.

        Returns
        -------
        xarray.DataArray
            A cube that shares its data with the input, which is left as it was.
        """
        cube = pick_cube(self._obj, variable)
        return label_cube(
            cube, band=band, x=x, y=y, wavelength=wavelength, sensor=sensor, exclude=exclude
        )

    def exclude(self, *ranges: ArrayLike, variable: Variables = None) -> xr.DataArray:
        """Mark bands as bad, on top of those that are already. Fits leave them out.

        Parameters
        ----------
        *ranges : array_like
            ``(low, high)`` pairs, ends included, one by one or in a list. They are in nm, in cm-1
            for a cube with wavenumbers, and in band numbers for a cube with neither. One boolean
            for each band works too, with True for a bad one.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.

        Returns
        -------
        xarray.DataArray
            The cube with all its bands, and an updated ``good_band`` coordinate.
        """
        chosen: Any = ranges[0] if len(ranges) == 1 else ranges
        return exclude_bands(pick_cube(self._obj, variable), chosen)

    def mask(self, keep: ArrayLike | str, *, variable: Variables = None) -> xr.DataArray:
        """Keep some pixels, and set the others to NaN so that fits leave them out.

        Parameters
        ----------
        keep : xarray.DataArray, array_like or str
            True for the pixels to keep; zero and NaN count as false. A DataArray is matched by
            its coordinates, so the mask of a whole scene serves a crop. A quality layer of
            Sentinel-2 (``SCL``), Landsat (``QA_PIXEL``), HLS (``Fmask``) or CBERS (``CMASK``), or
            its name, keeps the pixels that it does not call cloud, cloud shadow or missing.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.

        Returns
        -------
        xarray.DataArray
            The masked cube, lazy if the input is.
        """
        return mask_cube(pick_cube(self._obj, variable), keep)

    def clip(self, geometry: Any, crs: Any = None, *, variable: Variables = None) -> Any:
        """Crop to polygons, and set the pixels whose centres lie outside them to NaN.

        Parameters
        ----------
        geometry
            GeoJSON as a dict, shapely or geopandas objects, or a list of ``(x, y)`` corners.
        crs : optional
            The CRS of the polygons, such as ``"EPSG:4326"``. By default it is their own ``crs``
            attribute, else the cube's coordinates, which are degrees for a swath.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.

        Returns
        -------
        xarray.DataArray or xarray.Dataset
            The cropped cube or result, lazy if the input is.
        """
        if variable is None and {"abundances", "band_used"} <= {
            *getattr(self._obj, "data_vars", ())
        }:
            return clip_result(require_result(self._obj), geometry, crs)
        return clip_cube(pick_cube(self._obj, variable), geometry, crs)

    def calibrate(
        self,
        white: xr.DataArray | xr.Dataset | ArrayLike,
        dark: xr.DataArray | xr.Dataset | ArrayLike | None = None,
        *,
        white_reflectance: ArrayLike = 1.0,
        per_pixel: bool = False,
        variable: Variables = None,
    ) -> xr.DataArray:
        """Turn raw counts into reflectance, ``(counts - dark) / (white - dark)``.

        Parameters
        ----------
        white, dark : xarray.DataArray or array_like
            Scans of a white panel and with the shutter closed, or one spectrum of each. Scans are
            read at once and averaged over their lines, which leaves a value for each column and
            band. Without ``dark`` it is zero.
        white_reflectance : float or array_like
            The reflectance of the panel, as one number or one for each band.
        per_pixel : bool
            Do not average over lines, for a camera that takes whole frames.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.

        Returns
        -------
        xarray.DataArray
            Reflectance, lazy if the input is, and NaN where white is no brighter than dark.
        """
        cube = pick_cube(self._obj, variable)
        return calibrate_cube(cube, white, dark, white_reflectance, per_pixel)

    def absorbance(self, *, floor: float | None = None, variable: Variables = None) -> xr.DataArray:
        """Turn reflectance into absorbance, ``-log10(reflectance)``.

        Parameters
        ----------
        floor : float, optional
            Raise lower reflectances to this. By default, those of zero or less become NaN.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.

        Returns
        -------
        xarray.DataArray
            Absorbance, lazy if the input is.
        """
        return to_absorbance(pick_cube(self._obj, variable), floor)

    def derivative(
        self,
        order: int = 1,
        *,
        window: int = 11,
        degree: int = 2,
        like: Any = None,
        variable: Variables = None,
    ) -> xr.DataArray:
        """Savitzky and Golay's derivative of each spectrum, per nm or cm-1. Lazy if the cube is.

        Parameters
        ----------
        order : int
            Of the derivative. 0 only smooths.
        window : int
            The odd number of good bands that each polynomial is fitted to.
        degree : int
            Of that polynomial.
        like : DataArray, optional
            For a library: the cube to whose good bands it is resampled first.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.
        """
        return spectral.derivative(
            cube_or_spectra(self._obj, like, variable), order, window, degree
        )

    def remove_continuum(self, *, like: Any = None, variable: Variables = None) -> xr.DataArray:
        """Divide each spectrum by its upper convex hull. Lazy if the cube is.

        Parameters
        ----------
        like : DataArray, optional
            For a library: the cube to whose good bands it is resampled first.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.
        """
        return spectral.remove_continuum(cube_or_spectra(self._obj, like, variable))

    def correct_scatter(
        self, reference: Any = None, *, like: Any = None, variable: Variables = None
    ) -> xr.DataArray:
        """Take an offset and a gain out of each spectrum. Lazy if the cube is.

        Parameters
        ----------
        reference : DataArray or array_like, optional
            The spectrum that each is regressed on, for multiplicative scatter correction. Without
            one, each gets a mean of 0 and a standard deviation of 1: the standard normal variate.
        like : DataArray, optional
            For a library: the cube to whose good bands it is resampled first.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.
        """
        cube = cube_or_spectra(self._obj, like, variable)
        return spectral.correct_scatter(
            cube, None if reference is None else one_spectrum(reference, cube)
        )

    def remove_background(
        self,
        *,
        threshold: float | None = None,
        background: str = "auto",
        min_pixels: int = 10,
        fill_holes: bool = False,
        split: bool = True,
        variable: Variables = None,
    ) -> xr.DataArray:
        """Separate objects from a plain background by their mean over the good bands.

        This reads the cube once, and holds one value for each pixel in memory.

        Parameters
        ----------
        threshold : float, optional
            The level between background and objects, in the cube's units. Otsu's by default.
        background : {"auto", "dark", "bright"}
            Its side of the threshold. ``"auto"`` takes the side that most border pixels are on.
        min_pixels : int
            Smaller objects, such as dust, count as background.
        fill_holes : bool
            Count whatever an object encloses as part of it.
        split : bool
            Cut objects that touch apart, at the narrow neck between them.
        variable : str or list of str, optional
            The cube to take from a Dataset that has several, or the variables that are its bands.

        Returns
        -------
        xarray.DataArray
            The cube with NaN for the background. Its ``object`` coordinate numbers the objects
            from 1 and carries over to results, for ``result.abundances.groupby("object")``.
        """
        cube = pick_cube(self._obj, variable)
        return remove_background(cube, threshold, background, min_pixels, fill_holes, split)

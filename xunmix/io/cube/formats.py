"""The table of cube formats, and ``open_cube``.

A format is one module and one row of ``FORMATS``. Its reader returns a lazy DataArray, built with
``blocks.lazy_values``, whose spectral dimension is ``band``; ``standard_cube`` does the rest.
"""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import xarray as xr

from xunmix.errors import UnmixError
from xunmix.io.cube import arrays, emit, envi, geotiff, hdf5, neon, netcdf, prisma, tanager
from xunmix.io.cube.request import Request, reading
from xunmix.io.cube.standard import standard_cube

Recognises = Callable[[Path], bool]


def _has_suffix(*suffixes: str) -> Recognises:
    return lambda path: path.suffix.lower() in suffixes


# Pairs of (recognises, read). The first that recognises a path reads it, so a product comes before
# the container that it is stored in.
FORMATS: list[tuple[Recognises, Callable[[Request], xr.DataArray]]] = [
    (Path.is_dir, netcdf.read_zarr),
    (geotiff.is_tiff_header, geotiff.read_by_header),
    (_has_suffix(".hdr"), envi.read_envi),
    (_has_suffix(".npy"), arrays.read_npy),
    (_has_suffix(".npz"), arrays.read_npz),
    (_has_suffix(".mat"), arrays.read_mat),
    (_has_suffix(*geotiff.SUFFIXES), geotiff.read_geotiff),
    (hdf5.by_contents(neon.is_neon), neon.read_neon),
    (hdf5.by_contents(prisma.is_prisma), prisma.read_prisma),
    (hdf5.by_contents(tanager.is_tanager), tanager.read_tanager),
    (hdf5.by_contents(emit.is_emit_mask), emit.refuse_mask),
    (hdf5.is_hdf5, netcdf.read_netcdf4),
    (envi.has_header, envi.read_envi),
    (netcdf.is_netcdf3, netcdf.read_netcdf3),
]


def open_cube(
    path: str | PathLike[str],
    *,
    variable: str | None = None,
    band: str | int | None = None,
    storage_options: dict | None = None,
) -> xr.DataArray:
    """Open a hyperspectral file as a lazy float32 cube in physical units.

    Parameters
    ----------
    path : str or path
        An ENVI image or its header; a GeoTIFF; a netCDF or HDF5 file, such as the products of
        EMIT, AVIRIS, PACE, NEON, PRISMA and Tanager; a zarr store, which may be a URL; or a
        ``.mat``, ``.npy`` or ``.npz`` file. Nothing is ever unpickled.
    variable : str, optional
        The array to read from a file that has several, as ``"name"`` or ``"group/name"``.
    band : str or int, optional
        The name or the axis number of the spectral dimension, where the file does not tell.
    storage_options : dict, optional
        Passed to fsspec for a zarr store at a URL.

    Returns
    -------
    xarray.DataArray
        The values, scaled as the file prescribes and with NaN for no data, in dask blocks of
        whole spectra. An image has dimensions ``(band, y, x)`` however it is stored. The
        coordinates are ``good_band`` and, as far as known, ``wavelength`` in nm or
        ``wavenumber`` in cm-1, ``fwhm``, and the georeferencing.

    Raises
    ------
    UnmixError
        If the file is missing, cut short, of an unknown format or ambiguous.
    """
    if "://" in str(path):
        with reading(path):
            cube = netcdf.read_zarr_url(str(path), variable, band, storage_options)
            return standard_cube(cube, str(path))
    request = Request(Path(path).expanduser().absolute(), variable, band)
    if not request.path.exists():
        raise UnmixError(f"There is no file {request.path}. Check the path.")
    with reading(request.path):
        return standard_cube(_read(request), str(request.path))


def _read(request: Request) -> xr.DataArray:
    path = request.path
    for recognises, read in FORMATS:
        if recognises(path):
            return read(request)
    raise UnmixError(
        f"{path} is not GeoTIFF, netCDF, HDF5, zarr, .mat, .npy or .npz, and has no ENVI header "
        f"{path.stem}.hdr beside it. Add the header, or open the file with another library: "
        "any DataArray works as a cube."
    )

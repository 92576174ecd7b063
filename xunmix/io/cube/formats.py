"""Which reader a path goes to."""

from os import PathLike
from pathlib import Path

import xarray as xr

from xunmix.errors import UnmixError
from xunmix.io.cube import arrays, emit, envi, geotiff, hdf5, neon, netcdf, prisma, tanager
from xunmix.io.cube.request import Request, reading
from xunmix.io.cube.standard import standard_cube

_READER_FOR_SUFFIX = {
    ".hdr": envi.read_envi,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    ".mat": arrays.read_mat,
    **dict.fromkeys(geotiff.SUFFIXES, geotiff.read_geotiff),
}
_HDF5_PRODUCTS = (
    (neon.is_neon, neon.read_neon),
    (prisma.is_prisma, prisma.read_prisma),
    (tanager.is_tanager, tanager.read_tanager),
    (emit.is_emit_mask, emit.refuse_mask),
)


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
    if path.is_dir():
        return netcdf.read_zarr(request)
    if path.suffix.lower() == ".hdr" and geotiff.is_tiff_header(path):
        return geotiff.read_by_header(request)
    if path.suffix.lower() in _READER_FOR_SUFFIX:
        return _READER_FOR_SUFFIX[path.suffix.lower()](request)
    with path.open("rb") as file:
        magic = file.read(8)
    if magic == hdf5.MAGIC:
        with hdf5.open_file(path) as file:
            readers = [read for is_product, read in _HDF5_PRODUCTS if is_product(file)]
        return readers[0](request) if readers else netcdf.read_netcdf4(request)
    if envi.find_header(path) is not None:
        return envi.read_envi(request)
    if magic.startswith(b"CDF") or path.suffix.lower() == ".nc":
        return netcdf.read_netcdf3(request)
    raise UnmixError(
        f"{path} is not GeoTIFF, netCDF, HDF5, zarr, .mat, .npy or .npz, and has no ENVI header "
        f"{path.stem}.hdr beside it. Add the header, or open the file with another library: "
        "any DataArray works as a cube."
    )

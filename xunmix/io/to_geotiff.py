"""Maps written as GeoTIFF or COG, a strip at a time.

``rio.to_raster`` is not used: it takes no array with more than three dimensions, and writes the
parent's transform for a crop of a rotated grid.
"""

import itertools
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil
import xarray as xr
from rasterio.control import GroundControlPoint

from xunmix.cube.dims import find_map_dims
from xunmix.cube.georef import find_crs, find_transform, swath_degrees
from xunmix.errors import OutputExistsError, UnmixError
from xunmix.files import atomic_write
from xunmix.io.gdal import open_raster

STRIP_BYTES = 128 * 2**20

_COMPRESSION = {"compress": "deflate", "predictor": 3, "bigtiff": "if_safer"}
_LAYOUT = {"driver": "GTiff", "interleave": "band", "tiled": True, "dtype": "float32"}
_CONTROL_POINTS_PER_SIDE = 17
# GDAL lets these files override the TIFF beside them, so those of a replaced TIFF must go too.
_SIDECARS = (".aux.xml", ".ovr", ".msk")

Maps = xr.DataArray | xr.Dataset


def write_geotiff(
    maps: Maps,
    path: str | PathLike[str],
    variables: str | Sequence[str] | None = None,
    *,
    cog: bool = False,
    overwrite: bool = False,
) -> Path:
    """Write the maps as bands of one file, which appears at ``path`` only once it is complete."""
    path = _checked_path(path, overwrite)
    chosen = _chosen(maps, variables)
    y, x = find_map_dims(chosen[0])
    for array in chosen:
        if not {y, x} <= set(array.dims) or array.size == 0:
            raise UnmixError(f"{array.name!r} is not a map with pixels on {(y, x)}. Leave it out.")
    chosen = [array.transpose(..., y, x) for array in chosen]
    names = [name for array in chosen for name in _band_names(array, qualified=len(chosen) > 1)]
    georeferencing = _georeferencing(maps, y, x)
    # GDAL may write further files beside the one that it is given, so it gets a folder.
    with (
        tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder,
        atomic_write(path, drafts=Path(folder)) as draft,
    ):
        plain = Path(folder, "plain.tif") if cog else draft
        _write_strips(plain, chosen, names, georeferencing)
        if cog:
            _copy_as_cog(plain, draft)
        _replace_sidecars(draft, path)
    return path


def _checked_path(given: str | PathLike[str], overwrite: bool) -> Path:
    if "://" in str(given):
        raise UnmixError(f"A GeoTIFF is written to a local path, not to {given}. Upload it after.")
    path = Path(given).expanduser()
    if path.is_dir():
        raise OutputExistsError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists. Choose another path, or pass overwrite=True.")
    if not path.parent.is_dir():
        raise UnmixError(f"The folder {path.parent} does not exist. Create it first.")
    return path


def _chosen(maps: Maps, variables: str | Sequence[str] | None) -> list[xr.DataArray]:
    if isinstance(maps, xr.DataArray):
        if variables is not None:
            raise UnmixError("variables= is for a Dataset. Leave it out here.")
        return [maps]
    if variables is None:
        variables = "abundances" if "abundances" in maps else _map_names(maps)
    names = [variables] if isinstance(variables, str) else list(variables)
    if not names or not set(names) <= set(maps.data_vars):
        raise UnmixError(f"Cannot write {names}. Choose variables= from {_map_names(maps)}.")
    return [maps[name] for name in names]


def _map_names(maps: xr.Dataset) -> list[str]:
    dims = set(find_map_dims(maps))
    return [str(name) for name, array in maps.items() if dims <= set(array.dims)]


def _band_names(array: xr.DataArray, qualified: bool) -> list[str]:
    labels = [
        [f"{label}" if dim == "endmember" else f"{dim}={label}" for label in _labels(array, dim)]
        for dim in array.dims[:-2]
    ]
    if "endmember" in array.coords and "endmember" not in array.dims:
        labels.insert(0, [str(array["endmember"].values)])
    if not labels:
        return [str(array.name or "map")]
    prefix = f"{array.name}: " if qualified else ""
    return [prefix + ", ".join(parts) for parts in itertools.product(*labels)]


def _labels(array: xr.DataArray, dim: Hashable) -> list[str]:
    return list(array.get_index(dim).map(str))


def _georeferencing(maps: Maps, y: Hashable, x: Hashable) -> dict[str, Any]:
    """The georeferencing part of a rasterio profile."""
    crs, transform = find_crs(maps), find_transform(maps, y, x)
    if transform is not None:
        return {"transform": transform, "crs": None if crs is None else crs.to_wkt()}
    degrees = swath_degrees(maps, y, x)
    if degrees is not None:
        return {"gcps": _control_points(*degrees), "crs": "EPSG:4326"}
    if crs is not None:
        raise UnmixError(
            f"The coordinates {y!r} and {x!r} are not evenly spaced, so a GeoTIFF would lie in the "
            "wrong place. Select with slices, or write zarr or netCDF."
        )
    return {}


def _control_points(longitude: np.ndarray, latitude: np.ndarray) -> list[GroundControlPoint]:
    """Ground control points on a coarse grid, from a swath's ``(y, x)`` arrays of degrees."""
    rows, columns = (
        np.unique(np.linspace(0, size - 1, _CONTROL_POINTS_PER_SIDE).round().astype(int))
        for size in latitude.shape
    )
    return [
        GroundControlPoint(i + 0.5, j + 0.5, float(longitude[i, j]), float(latitude[i, j]))
        for i, j in itertools.product(rows, columns)
        if abs(latitude[i, j]) <= 90 and abs(longitude[i, j]) <= 360
    ]


def _write_strips(
    path: Path, arrays: list[xr.DataArray], names: list[str], place: dict[str, Any]
) -> None:
    import dask

    height, width = arrays[0].shape[-2:]
    size = {"height": height, "width": width, "count": len(names)}
    with open_raster(path, "w", nodata=np.nan, **size, **place, **_LAYOUT, **_COMPRESSION) as file:
        file.descriptions = names
        for top, bottom in _strips(arrays[0], STRIP_BYTES // (4 * width * len(names))):
            # One call for all variables, so that the kernel which they share runs once.
            parts = dask.compute(*(array.data[..., top:bottom, :] for array in arrays))
            planes = [part.reshape(-1, bottom - top, width) for part in parts]
            file.write(np.concatenate(planes, dtype=np.float32), window=((top, bottom), (0, width)))


def _strips(array: xr.DataArray, rows_per_strip: int) -> Iterator[tuple[int, int]]:
    """Row ranges made of whole chunks, since a chunk that was split would be computed twice."""
    height = array.shape[-2]
    ends = range(1, height + 1) if array.chunks is None else itertools.accumulate(array.chunks[-2])
    top = 0
    for end in ends:
        if end - top >= rows_per_strip or end == height:
            yield top, end
            top = end


def _copy_as_cog(plain: Path, cog: Path) -> None:
    options = {**_COMPRESSION, "predictor": "yes", "overview_resampling": "average"}
    with open_raster(plain) as source:
        rasterio.shutil.copy(source, cog, driver="COG", **options)


def _replace_sidecars(draft: Path, path: Path) -> None:
    for suffix in _SIDECARS:
        new, old = (each.with_name(each.name + suffix) for each in (draft, path))
        if new.exists():
            new.replace(old)
        else:
            old.unlink(missing_ok=True)

"""Maps written as GeoTIFF or COG, a strip at a time.

``rio.to_raster`` is not used: it takes no array with more than three dimensions, and writes the
parent's transform for a crop of a rotated grid.
"""

import itertools
import os
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import rasterio.shutil
import xarray as xr
from rasterio._err import CPLE_BaseError
from rasterio.control import GroundControlPoint
from rasterio.errors import RasterioError

from xunmix.cube.dims import find_map_dims
from xunmix.cube.georef import find_crs, find_transform, swath_degrees
from xunmix.errors import OutputExistsError, UnmixError
from xunmix.files import atomic_write, local_output, writing
from xunmix.io.checksum import checksum
from xunmix.io.gdal import open_raster
from xunmix.tiles.apply import thread_count
from xunmix.tiles.dask_internals import is_loaded, texts_behind

STRIP_BYTES = 128 * 2**20

_COMPRESSION = {"compress": "deflate", "predictor": 3, "bigtiff": "if_safer"}
_LAYOUT = {"driver": "GTiff", "interleave": "band", "tiled": True, "dtype": "float32"}
_CONTROL_POINTS_PER_SIDE = 17
# GDAL lets these files override the TIFF beside them, so those of a replaced TIFF must go too.
_SIDECARS = (".aux.xml", ".ovr", ".msk")
_FAILURES = (OSError, RasterioError, CPLE_BaseError)

Maps = xr.DataArray | xr.Dataset
Strips = dict[tuple[int, int], str]  # the checksum of each range of rows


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
    _require_unread(chosen, path)
    target = path.resolve()  # Writes through a symbolic link rather than over it.
    # GDAL may write further files beside the one that it is given, so it gets a folder.
    with writing(path):
        scratch = tempfile.TemporaryDirectory(prefix=".xunmix-", dir=target.parent)
    with scratch as folder:
        made = Path(folder, "plain.tif")
        strips = _write_strips(made, path, chosen, names, georeferencing)
        with writing(path, _FAILURES):
            made = _copy_as_cog(made) if cog else made
            _require_written(made, strips)
            _checked_path(path, overwrite)  # A file may have appeared during a long write.
            with atomic_write(target, replace=overwrite, drafts=made.parent) as draft:
                made.rename(draft)
            for each in {path.absolute(), target}:
                _remove_sidecars(each)
            _move_sidecars(made, target)
    return path


def _checked_path(given: str | PathLike[str], overwrite: bool) -> Path:
    path = local_output(given)
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists. Choose another path, or pass overwrite=True.")
    if path.exists() and not _is_replaceable(path):
        raise OutputExistsError(
            f"{path} exists and is not a GeoTIFF of xunmix, so it is never replaced. Choose "
            "another path, or remove it yourself."
        )
    if not path.parent.is_dir():
        raise UnmixError(f"The folder {path.parent} does not exist. Create it first.")
    return path


def _is_replaceable(path: Path) -> bool:
    """Whether a file has the layout that is written here, or is a TIFF that no longer opens."""
    if not path.is_file():
        return False
    try:
        with open_raster(path) as file:
            predictor = file.tags(ns="IMAGE_STRUCTURE").get("PREDICTOR")
            return predictor == "3" and all(file.descriptions) and str(file.nodata) == "nan"
    except _FAILURES:
        is_tiff = path.suffix.lower() in (".tif", ".tiff") and os.access(path, os.R_OK)
        return is_tiff or not path.stat().st_size


def _require_unread(arrays: list[xr.DataArray], path: Path) -> None:
    """Refuse to replace a file that the maps read from, or may read from."""
    if not path.exists():
        return
    lazy = {n: array.variable for n, array in enumerate(arrays) if not is_loaded(array.variable)}
    texts = texts_behind(xr.Dataset(lazy)) if lazy else set()
    # Unlike Path.is_file, os.path.isfile takes text of any length.
    if texts is None or any(os.path.isfile(t) and path.samefile(t) for t in texts):  # noqa: PTH113
        raise OutputExistsError(
            f"These maps may still read from {path}, which they cannot replace. "
            "Write to another path, or call .load() on them first."
        )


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
    draft: Path, path: Path, arrays: list[xr.DataArray], names: list[str], place: dict[str, Any]
) -> Strips:
    """Write the draft of ``path``. An error of the source is not blamed on the output."""
    import dask

    height, width = arrays[0].shape[-2:]
    size = {"height": height, "width": width, "count": len(names)}
    profile = {"nodata": np.nan, **size, **place, **_LAYOUT, **_COMPRESSION}
    profile["num_threads"] = thread_count()
    strips = {}
    with ExitStack() as stack:
        with writing(path, _FAILURES):
            file = stack.enter_context(open_raster(draft, "w", **profile))
            file.descriptions = names
        for top, bottom in _strips(arrays[0], STRIP_BYTES // (4 * width * len(names))):
            # One call for all variables, so that the kernel which they share runs once.
            parts = dask.compute(*(array.data[..., top:bottom, :] for array in arrays))
            planes = [part.reshape(-1, bottom - top, width) for part in parts]
            values = np.concatenate(planes, dtype=np.float32)
            with writing(path, _FAILURES):
                file.write(values, window=((top, bottom), (0, width)))
            strips[top, bottom] = _strip_checksum(values)
        with writing(path, _FAILURES):
            stack.close()
    return strips


def _strip_checksum(values: np.ndarray) -> str:
    """GDAL fills an empty block with its own NaN, whose bits may differ from those given."""
    values[np.isnan(values)] = np.nan
    return checksum(values)


def _require_written(draft: Path, strips: Strips) -> None:
    """Read the file back, since rasterio raises nothing if the disk fills up while it closes."""
    with open_raster(draft, num_threads=thread_count()) as file:
        for rows, expected in strips.items():
            values = file.read(window=(rows, (0, file.width)))
            if _strip_checksum(values) != expected or not all(file.descriptions):
                raise OSError("the file does not read back as it was written")


def _strips(array: xr.DataArray, rows_per_strip: int) -> Iterator[tuple[int, int]]:
    """Row ranges made of whole chunks, since a chunk that was split would be computed twice."""
    height = array.shape[-2]
    ends = range(1, height + 1) if array.chunks is None else itertools.accumulate(array.chunks[-2])
    top = 0
    for end in ends:
        if end - top >= rows_per_strip or end == height:
            yield top, end
            top = end


def _copy_as_cog(plain: Path) -> Path:
    cog = plain.with_name("cog.tif")
    options = {**_COMPRESSION, "predictor": "yes", "overview_resampling": "average"}
    with open_raster(plain) as source:
        rasterio.shutil.copy(source, cog, driver="COG", **options)
    return cog


def _remove_sidecars(path: Path) -> None:
    for suffix in _SIDECARS:
        path.with_name(path.name + suffix).unlink(missing_ok=True)


def _move_sidecars(draft: Path, path: Path) -> None:
    for sidecar in draft.parent.glob(f"{draft.name}.*"):
        sidecar.replace(path.with_name(path.name + sidecar.name.removeprefix(draft.name)))

"""Opening a stored result."""

import warnings
from collections.abc import Mapping

import xarray as xr

from xunmix.errors import UnmixError, UnmixWarning
from xunmix.io.store.draft import Draft
from xunmix.io.store.folders import Folder, Location, locate
from xunmix.io.store.metadata import DIGEST_ATTRIBUTE, Root, read_root, require_known_format
from xunmix.schema import PIXELS, VARIABLES

_LARGEST_LOADED_BYTES = 64 * 2**20


def open_result(path: Location, storage_options: Mapping | None = None) -> xr.Dataset:
    """Open a result that ``result.unmix.to_zarr`` wrote.

    Parameters
    ----------
    path
        The store: a local path, or a URL such as ``s3://bucket/scene.zarr``.
    storage_options
        Passed to fsspec for a URL.

    Returns
    -------
    xarray.Dataset
        With lazy maps. Spectra, counts and labels are in memory, as in a fresh result.

    Raises
    ------
    UnmixError
        If the store is incomplete, is no result, or is of a newer format.
    """
    folder, root = _whole_store(locate(path, storage_options))
    if not root.is_result:
        raise UnmixError(
            f"{folder} is a zarr store, but not a xunmix result. "
            "Open a cube with xunmix.open_cube, and anything else with xarray.open_zarr."
        )
    require_known_format(root.attrs, folder)
    store, options = folder.open_arguments()
    try:
        result = _with_small_loaded(xr.open_zarr(store, zarr_format=root.zarr_format, **options))
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise UnmixError(f"{folder} is damaged: {error}. Copy or write it again.") from error
    result.attrs.pop(DIGEST_ATTRIBUTE, None)
    return result


def _whole_store(target: Folder) -> tuple[Folder, Root]:
    """The store at ``target``, else a whole draft that has not yet taken its place."""
    if (root := read_root(target)) is not None:
        return target, root
    draft = Draft.find(target)
    if draft is None:
        raise UnmixError(f"There is no whole zarr store at {target}. Check the path.")
    if not draft.is_whole() or (root := read_root(draft.store)) is None:
        raise UnmixError(
            f"The result at {target} is incomplete: its write was interrupted or is still "
            "running. Finish it with to_zarr(..., resume=True)."
        )
    warnings.warn(
        f"The write to {target} was interrupted after its last tile. The whole result is read "
        f"from {draft.store}; to_zarr(..., resume=True) moves it into place.",
        UnmixWarning,
        stacklevel=3,
    )
    return draft.store, root


def _with_small_loaded(result: xr.Dataset) -> xr.Dataset:
    """The result with all but its maps in memory."""
    maps = [result[name] for name in result if name in VARIABLES and PIXELS in VARIABLES[name].dims]
    pixel_dims = {dim for each in maps for dim in each.dims} - {"endmember", "chain", "draw"}
    small = [
        name
        for name, variable in result.variables.items()
        if variable.chunks is not None
        and variable.nbytes <= _LARGEST_LOADED_BYTES
        and not pixel_dims & set(variable.dims)
    ]
    # Not on a cluster, which might be busy or might not see this disk.
    loaded = xr.Dataset({name: result.variables[name] for name in small})
    for name, variable in loaded.compute(scheduler="threads").variables.items():
        values = variable.values
        result.variables[name].data = values.astype(object) if values.dtype.kind == "T" else values
    return result

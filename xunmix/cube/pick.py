"""The cube in what the user holds: a DataArray, one variable of a Dataset, or one for each band."""

import re
from collections.abc import Hashable, Iterable

import xarray as xr

from xunmix.cube.band_names import plain_name
from xunmix.cube.dims import band_candidates
from xunmix.cube.groups import tree_dataset
from xunmix.cube.named_bands import is_ancillary_layer, is_band_name, is_quality_layer, text_along
from xunmix.cube.quality import as_quality_coordinate
from xunmix.cube.stack import band_variables, stack_bands
from xunmix.cube.stackstac import with_plain_labels
from xunmix.errors import UnmixError

# The name of a Dataset's cube, or the names of its bands.
Variables = str | list[str] | None

_COMPANION_NAME = re.compile(r"unc(ert.*)?$|_sd$|error|mask|flag|quality")
_PIXEL_METADATA = re.compile(r"lat|lon|latitude|longitude|nodata_pixels|beta_(cloud|cirrus)_mask")


def pick_cube(
    obj: xr.DataArray | xr.Dataset | xr.DataTree, variable: Variables = None
) -> xr.DataArray:
    """The cube itself, or a Dataset's cube with the Dataset's metadata as coordinates."""
    if isinstance(obj, xr.DataArray):
        if variable is not None and variable != obj.name:
            raise UnmixError(f"variable={variable!r} is for a Dataset. Leave it out here.")
        return with_plain_labels(_without_other_layers(obj))
    dataset = tree_dataset(obj) if isinstance(obj, xr.DataTree) else obj
    chosen = _find_variables(dataset) if variable is None else variable
    names = list(chosen) if isinstance(chosen, list | tuple) else [chosen]
    for name in names:
        if name not in dataset.data_vars:
            raise UnmixError(
                f"There is no variable {name!r}. Choose from {_listed(dataset.data_vars)}."
            )
    if isinstance(chosen, list | tuple):
        metadata = [name for name in dataset if name not in names and _is_metadata(dataset[name])]
        return with_plain_labels(stack_bands(dataset.set_coords(metadata), names))
    cube = _with_metadata(dataset, chosen)
    if "crs" in dataset.attrs and "crs" not in cube.attrs:
        cube = cube.assign_attrs(crs=dataset.attrs["crs"])
    return pick_cube(cube)


def _without_other_layers(cube: xr.DataArray) -> xr.DataArray:
    """A satellite stack with only its spectral bands, and its quality layers as coordinates."""
    names = text_along(cube, "band", "band") or []
    bands = [
        place
        for place, name in enumerate(names)
        if is_band_name(name) or not (is_quality_layer(name) or is_ancillary_layer(name))
    ]
    if len(bands) == len(names) or not any(map(is_band_name, names)):
        return cube
    quality = {
        name: as_quality_coordinate(cube.variable.isel(band=place))
        for place, name in enumerate(names)
        if is_quality_layer(name)
    }
    return cube.isel(band=bands).assign_coords(quality)


def _find_variables(dataset: xr.Dataset) -> Hashable | list[Hashable]:
    """The one variable that is a cube, leaving aside its uncertainties and masks, or the bands."""
    numeric = {name: array for name, array in dataset.items() if array.dtype.kind in "iuf"}
    spectral = [name for name in numeric if band_candidates(_with_metadata(dataset, name))]
    if not spectral and (bands := band_variables(dataset)):
        return bands
    names = spectral or [name for name, array in numeric.items() if array.ndim >= 3]
    most_dims = max((numeric[name].ndim for name in names), default=0)
    names = [name for name in names if numeric[name].ndim == most_dims]
    names = [name for name in names if not _COMPANION_NAME.search(plain_name(name))] or names
    if len(names) > 1:
        raise UnmixError(f"Several variables could be the cube: {_listed(names)}. Pass variable=.")
    if not names:
        raise UnmixError(
            f"None of the variables ({_listed(dataset.data_vars)}) has a band dimension. Pass "
            "variable= the cube's name, or a list of names if each variable is one band."
        )
    return names[0]


def _with_metadata(dataset: xr.Dataset, name: Hashable) -> xr.DataArray:
    cube = dataset[name]
    metadata = {
        other: array.variable
        for other, array in dataset.items()
        if other != name and set(array.dims) < set(cube.dims) and _is_metadata(array)
    }
    return cube.assign_coords(metadata)


def _is_metadata(array: xr.DataArray) -> bool:
    if array.ndim == 0:
        return bool({"crs_wkt", "spatial_ref", "grid_mapping_name"} & set(array.attrs))
    return array.ndim == 1 or bool(_PIXEL_METADATA.fullmatch(plain_name(array.name)))


def _listed(names: Iterable[Hashable]) -> str:
    return ", ".join(repr(name) for name in names)

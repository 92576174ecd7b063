"""A cube in a tree of groups, where its labels may lie in any group.

That covers EMIT, AVIRIS and PACE, which differ only in where they keep what.
"""

from collections.abc import Hashable

import xarray as xr

from xunmix.cube.bands import is_band_metadata
from xunmix.cube.georef import is_grid_mapping
from xunmix.errors import UnmixError

LOOKUP_GROUP = "geolocation_lookup_table"

_PLACE_NAMES = ("lat", "lon", "latitude", "longitude")
# PACE gives the columns of its geolocation a dimension of their own.
_SAME_DIMENSION = {"pixel_control_points": "pixels_per_line"}

Groups = dict[str, xr.Dataset]


def tree_dataset(tree: xr.DataTree) -> xr.Dataset:
    """The node's group with the largest cube, and with its labels from the whole tree."""
    groups = {node.path: node.to_dataset() for node in tree.root.subtree}
    homes = largest_groups({node.path: groups[node.path] for node in tree.subtree})
    if len(homes) > 1 and tree.path not in homes:
        raise UnmixError(
            f"Several groups could hold the cube: {homes}. Choose one, as in "
            f"tree[{homes[0]!r}].unmix, or join them with xarray.concat."
        )
    return with_labels(groups, homes[0])


def largest_groups(groups: Groups) -> list[str]:
    """The groups whose largest array has the most dimensions, up to three, and the most values."""
    ranks = {
        home: max(((min(array.ndim, 3), array.size) for array in group.values()), default=(0, 0))
        for home, group in groups.items()
    }
    return [home for home, rank in ranks.items() if rank == max(ranks.values())]


def with_labels(groups: Groups, home: str) -> xr.Dataset:
    """One group, with the wavelengths, axes, geolocation and grid mapping that the others hold."""
    dataset = groups[home]
    for other, group in groups.items():
        if other != home:
            dataset = dataset.assign(_labels_for(dataset, group))
    table = groups.get(f"/{LOOKUP_GROUP}")
    if table is not None and not set(table.dims) <= set(dataset.dims):
        # The grid mapping of an AVIRIS swath describes the grid of its lookup table.
        mappings = [name for name, each in dataset.variables.items() if is_grid_mapping(each)]
        dataset = dataset.drop_vars(mappings)
    return dataset


def _labels_for(dataset: xr.Dataset, group: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """The wavelengths, axes, geolocation and grid mapping that another group holds."""
    group = group.rename_dims(
        {
            old: new
            for old, new in _SAME_DIMENSION.items()
            if old in group.dims and new not in group.dims
        }
    )
    return {
        name: array
        for name, array in group.variables.items()
        if name not in dataset.variables
        and all(dataset.sizes.get(dim) == size for dim, size in array.sizes.items())
        and (
            array.ndim == 0
            or array.dims == (name,)
            or name in _PLACE_NAMES
            or (array.ndim == 1 and is_band_metadata(name, array.attrs))
        )
    }

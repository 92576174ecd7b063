"""What every group of accessor methods shares."""

import xarray as xr

from xunmix.cube.groups import tree_dataset


class Methods:
    """Holds the object and no other state, so sliced and reloaded results work as fresh ones."""

    def __init__(self, obj: xr.DataArray | xr.Dataset | xr.DataTree) -> None:
        self._held = obj

    @property
    def _obj(self) -> xr.DataArray | xr.Dataset:
        return tree_dataset(self._held) if isinstance(self._held, xr.DataTree) else self._held

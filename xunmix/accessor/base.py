"""What every group of accessor methods shares."""

import xarray as xr


class Methods:
    """Holds the object and no other state, so sliced and reloaded results work as fresh ones."""

    def __init__(self, obj: xr.DataArray | xr.Dataset) -> None:
        self._obj = obj

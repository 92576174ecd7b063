"""The ``.unmix`` accessor: signatures and docstrings, with the logic in the layers below."""

import xarray as xr

from xunmix.accessor.blind import BlindMethods
from xunmix.accessor.georeferenced import GeoreferencedMethods
from xunmix.accessor.known import KnownMethods
from xunmix.accessor.library import LibraryMethods
from xunmix.accessor.plot import PlotMethods
from xunmix.accessor.prepare import PrepareMethods
from xunmix.accessor.result import ResultMethods
from xunmix.accessor.store import StoreMethods


@xr.register_datatree_accessor("unmix")
@xr.register_dataset_accessor("unmix")
@xr.register_dataarray_accessor("unmix")
class UnmixAccessor(
    BlindMethods,
    KnownMethods,
    ResultMethods,
    PrepareMethods,
    GeoreferencedMethods,
    StoreMethods,
    LibraryMethods,
    PlotMethods,
):
    """Hyperspectral unmixing of a cube, and the tools for its result."""

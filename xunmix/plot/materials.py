"""The endmembers of a result as every figure shows them: name, colour and line style."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.colors import Colormap, LinearSegmentedColormap, is_color_like, to_hex, to_rgb

from xunmix import schema
from xunmix.errors import UnmixError
from xunmix.plot.labels import plain

Colors = Mapping[str, Any] | None

# Six of Okabe and Ito's colours for colour-blind readers, then six of Paul Tol's.
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#ddcc77", "#882255", "#44aa99", "#999933", "#aa4499"),
)
# Twelve colours are hard to tell apart, so each group of six also has its own line style.
_DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)))


class Material(NamedTuple):
    name: str
    color: str
    dashes: Any

    @property
    def label(self) -> str:
        return plain(self.name)

    @property
    def line(self) -> dict[str, Any]:
        return {"color": self.color, "linestyle": self.dashes}

    @property
    def ramp(self) -> Colormap:
        """From white through the colour to a dark shade, so that lightness tells the value."""
        color = np.array(to_rgb(self.color))
        return LinearSegmentedColormap.from_list(
            self.name, [(0, "white"), (0.6, tuple(color)), (1, tuple(0.4 * color))]
        )


def with_endmembers(result: xr.Dataset | xr.DataArray, *names: str) -> xr.Dataset:
    """The result, with ``endmember`` a dimension again if a selection left only one."""
    result = schema.require_result(result, *names)
    for empty in (dim for name in names for dim, size in result[name].sizes.items() if not size):
        raise UnmixError(f"There is nothing to draw: {empty!r} is empty. Check the selection.")
    if "endmember" in result.dims:
        return result
    if "endmember" not in result.coords:
        if {"endmembers", "abundances"} & set(result):
            raise UnmixError("Figures need the materials' names in 'endmember'. Restore it.")
        return result
    own = [
        name for name, row in schema.VARIABLES.items() if name in result and "endmember" in row.dims
    ]
    restored = {
        name: result[name].variable.set_dims(("endmember", *result[name].dims)) for name in own
    }
    return (
        result.drop_vars(own).assign_coords(endmember=[result["endmember"].item()]).assign(restored)
    )


def materials(result: xr.Dataset, colors: Colors = None) -> list[Material]:
    """One for each endmember, in the result's order."""
    if "endmember" not in result.dims:
        return []
    chosen = {} if colors is None else colors
    if not isinstance(chosen, Mapping) or not all(map(is_color_like, chosen.values())):
        raise UnmixError(f"colors={colors!r} must map names to colours, as in {{'soil': 'brown'}}.")
    return [
        Material(
            str(name),
            to_hex(chosen.get(name, _PALETTE[place % len(_PALETTE)])),
            _DASHES[place // 6 % len(_DASHES)],
        )
        for name, place in zip(result["endmember"].values.tolist(), _places(result), strict=True)
    ]


def material_colors(result: xr.Dataset | xr.DataArray) -> dict[str, str]:
    return {each.name: each.color for each in materials(with_endmembers(result))}


def _places(result: xr.Dataset) -> list[int]:
    """Each endmember's index in the fit, from names such as em3, so selections keep colours."""
    names = result.get("name_before_match", result["endmember"]).values
    numbers = [re.fullmatch(r"em([1-9]\d*)", str(name)) for name in names]
    places = [int(number[1]) - 1 for number in numbers if number]
    return places if len(set(places)) == len(names) else list(range(len(names)))

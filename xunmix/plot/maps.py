"""Maps of abundance, uncertainty and residual."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from xunmix.cube.dims import map_dims
from xunmix.errors import UnmixError
from xunmix.plot.geometry import Profile
from xunmix.plot.labels import with_units
from xunmix.plot.materials import Colors, Material, materials, with_endmembers
from xunmix.plot.panels import Panels, Target, axes_for, label_outer
from xunmix.plot.view import View, view_of
from xunmix.schema import PIXELS, VARIABLES

_UNIT_RANGE = ("abundances", "abundances_lower", "abundances_upper", "presence")
_FLAGS = ("fit_pvalue", "unexplained")
_CLIPPED = 0.5  # percent at either end, so that one glint does not flatten a map


class Layer(NamedTuple):
    """What one panel shows: (y, x) values, or (point,) values for a profile."""

    title: str
    values: np.ndarray
    limits: tuple[float, float]
    material: Material | None


def maps(
    result: xr.Dataset | xr.DataArray,
    variables: str | Sequence[str],
    ax: Target,
    colors: Colors,
    **style: Any,
) -> list[Artist]:
    names = [variables] if isinstance(variables, str) else list(variables)
    result = with_endmembers(result)
    if not names or not set(names) <= set(map_names(result)):
        raise UnmixError(
            f"Cannot map {names}. This result has the maps {map_names(result)}; those of "
            "uncertainty come from cube.unmix(k), or from abundances(..., uncertainty=True)."
        )
    result = with_endmembers(result, *names)
    shown = dict(enumerate(materials(result, colors)))
    view = view_of(result, names)
    return draw_layers(view, layers_of(result, view, names, shown), ax, **style)


def is_map(name: Hashable) -> bool:
    return name in VARIABLES and PIXELS in VARIABLES[str(name)].dims


def map_names(result: xr.Dataset) -> list[str]:
    """The variables that hold a number for each pixel, or for each pixel and endmember."""
    dims = set(map_dims(result))
    return [
        str(name)
        for name, array in result.items()
        if set(array.dims) - {"endmember"} == dims
        and array.dtype.kind in "biuf"
        and (is_map(name) if name in VARIABLES else bool(dims))
    ]


def largest(result: xr.Dataset, view: View, colors: Colors, most: int) -> dict[int, Material]:
    """The ``most`` materials of greatest total abundance, keyed by their index in the result."""
    shown = materials(result, colors)
    cover = np.nansum(np.abs(view.layers["abundances"]).reshape(len(shown), -1), axis=1)
    return {place: shown[place] for place in sorted(np.argsort(-cover, kind="stable")[:most])}


def layers_of(
    result: xr.Dataset, view: View, names: Sequence[str], shown: dict[int, Material]
) -> list[Layer]:
    layers = []
    for name in names:
        values = view.layers[name].astype(np.float32)
        limits, title = _limits(name, values), with_units(name, result[name])
        if "endmember" not in result[name].dims:
            layers.append(Layer(title, values, limits, None))
            continue
        kind = "" if name == "abundances" else f": {title.removeprefix('abundances_')}"
        layers += [Layer(each.label + kind, values[at], limits, each) for at, each in shown.items()]
    return layers


def draw_layers(view: View, layers: list[Layer], target: Target, **style: Any) -> list[Artist]:
    panels = Panels.of(len(layers), view.aspect)
    axes, is_profile = axes_for(target, panels), isinstance(view.geometry, Profile)
    draw = _draw_profile if is_profile else _draw_image
    artists = [draw(ax, view, layer, style) for ax, layer in zip(axes, layers, strict=True)]
    for ax, layer in zip(axes, layers, strict=True):
        ax.set_title(layer.title, fontsize="medium" if len(layer.title) < 24 else "small")
    label_outer(axes, panels, target, y=not is_profile)
    note_thinning(axes[-1], view)
    return artists


def note_thinning(ax: Axes, view: View) -> None:
    if view.remark:
        ax.set_xlabel(f"{ax.get_xlabel()}\nshowing {view.remark}", fontsize="small")


def _draw_profile(ax: Axes, view: View, layer: Layer, style: dict[str, Any]) -> Artist:
    color = layer.material.color if layer.material else "0.25"
    artist = view.geometry.draw(ax, layer.values, color=color)
    if layer.material:  # widen the y axis to the limits that all materials share
        ax.update_datalim([(0, limit) for limit in layer.limits], updatex=False)
    ax.set_ylim(style.get("vmin"), style.get("vmax"))
    return artist


def _draw_image(ax: Axes, view: View, layer: Layer, style: dict[str, Any]) -> Artist:
    own: dict[str, Any] = {"cmap": layer.material.ramp if layer.material else "magma"}
    if "norm" not in style:
        own["vmin"], own["vmax"] = layer.limits
    image: Any = view.geometry.draw(ax, layer.values, **own | style)
    # An inset keeps to the height of the map, whatever shape that has.
    width = 0.05 * min(max(view.aspect, 0.5), 3)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1 + width / 2, 0, width, 1)))
    if "norm" not in style:
        bar.set_ticks(MaxNLocator(2, steps=[1, 2, 5, 10]))
    bar.ax.tick_params(labelsize="x-small", length=2, pad=2)
    bar.ax.yaxis.get_offset_text().set(fontsize="x-small", horizontalalignment="left")
    return image


def _limits(name: str, values: np.ndarray) -> tuple[float, float]:
    """The colour limits of a variable, which all its endmembers share."""
    finite = values[np.isfinite(values)]
    if name in _FLAGS or not finite.size:
        return 0.0, 1.0
    low, high = map(float, np.percentile(finite, [_CLIPPED, 100 - _CLIPPED]))
    if name in _UNIT_RANGE:
        return min(low, 0.0), max(high, 1.0)
    if name == "abundances_sd":
        low = 0.0
    return (low, high) if high > low else (min(low, 0.0), max(float(finite.max()), 0.0) or 1.0)

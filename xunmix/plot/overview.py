"""The default figure of a result, a cube, a library or a count."""

import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import FigureBase

from xunmix.errors import UnmixError
from xunmix.plot.count import count, is_count
from xunmix.plot.maps import draw_layers, is_map, largest, layers_of, map_names
from xunmix.plot.materials import Colors, with_endmembers
from xunmix.plot.panels import WIDTH, Panels, figure_for
from xunmix.plot.rgb import rgb
from xunmix.plot.simplex import has_simplex, simplex
from xunmix.plot.spectra import spectra
from xunmix.plot.view import View, view_of

MOST_MAPS = 15
TOP_HEIGHT = 3.8


def overview(
    obj: xr.Dataset | xr.DataArray, figure: FigureBase | None, colors: Colors
) -> FigureBase:
    if figure is not None and not isinstance(figure, FigureBase):
        raise UnmixError("An overview fills a matplotlib Figure. For one Axes, use plot.spectra().")
    if isinstance(obj, xr.DataArray) and is_map(obj.name):
        raise UnmixError(f"Draw this map from its result: result.unmix.plot.maps({obj.name!r}).")
    artist: Artist
    if is_count(obj):
        artist = count(obj, figure)[0]
    elif isinstance(obj, xr.Dataset) and "abundances" in obj:
        return _of_result(with_endmembers(obj, "abundances", "endmembers"), figure, colors)
    elif "endmember" in obj.coords:
        artist = spectra(obj, figure, colors)[0]
    else:
        artist = rgb(obj, None, figure)
    assert artist.figure is not None, "it was just drawn"
    return artist.figure


def spectra_and_simplex(result: xr.Dataset, view: View, figure: FigureBase, colors: Colors) -> None:
    if has_simplex(result):
        left, right = figure.subplots(1, 2, width_ratios=(3, 2))
        spectra(result, left, colors)
        simplex(result, right, colors, view=view)
        if (repeated := right.get_legend()) is not None:
            repeated.remove()
    else:
        spectra(result, figure, colors)


def _of_result(result: xr.Dataset, figure: FigureBase | None, colors: Colors) -> FigureBase:
    names = ["abundances"] + ["rmse"] * ("rmse" in map_names(result))
    view = view_of(result, names)
    shown = largest(result, view, colors, MOST_MAPS)
    layers = layers_of(result, view, names, shown)
    height = Panels.of(len(layers), view.aspect).size[1] + 0.3
    figure = figure_for(figure, (WIDTH, TOP_HEIGHT + height))
    top, bottom = figure.subfigures(2, height_ratios=(TOP_HEIGHT, height))  # type: ignore[misc]
    spectra_and_simplex(result, view, top, colors)
    draw_layers(view, layers, bottom)
    k = result.sizes["endmember"]
    some = f" of the {len(shown)} commonest of {k} materials" * (len(shown) < k)
    bottom.suptitle(f"Abundances{some}" + ", and residual" * ("rmse" in names))
    return figure

"""Pixels around the simplex of the endmembers, and the posterior clouds of its vertices."""

import itertools
import math
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection

from xunmix import arguments
from xunmix.core.mixing.constraints import FULL
from xunmix.core.mixing.parameters import FittedModel
from xunmix.errors import UnmixError
from xunmix.plot.labels import legend
from xunmix.plot.materials import Colors, Material, materials, with_endmembers
from xunmix.plot.panels import Target, one_axes
from xunmix.plot.spectra import endmember_table
from xunmix.plot.view import View, view_of
from xunmix.result.parameters import pixel_sample

_MOST_PIXELS, _MOST_DRAWS = 2000, 600
_MOST_NAMED = 4  # the names of more vertices would overlap
_CLIPPED = 0.5  # percent of pixels at either end: dark ones can lie very far out


class SimplexArtists(NamedTuple):
    """``pixels`` is a histogram for two endmembers, and ``clouds`` is empty for a point fit."""

    pixels: Artist
    edges: LineCollection
    vertices: PathCollection
    clouds: list[PathCollection]


def has_simplex(result: xr.Dataset) -> bool:
    k = result.sizes["endmember"]
    n_bands = int(np.isfinite(endmember_table(result).values).all(axis=0).sum())
    return min(k, n_bands) > 1 and k == result.attrs.get("n_endmembers", k)


def simplex(
    result: xr.Dataset | xr.DataArray,
    ax: Target = None,
    colors: Colors = None,
    zoom: str | None = None,
    view: View | None = None,
) -> SimplexArtists:
    result = with_endmembers(result, "endmembers")
    if not has_simplex(result):
        raise UnmixError(
            "A simplex needs all the endmembers of the fit, at least two, and two bands. Call "
            "this on the whole result; zoom= shows one vertex."
        )
    shown, spectra = materials(result, colors), endmember_table(result)
    names = [each.name for each in shown]
    focus = None if zoom is None else names.index(arguments.one_of("zoom", zoom, names))
    used = np.isfinite(spectra.values).all(axis=0)
    corners = _corners(spectra.values[:, used])
    points = _pixel_abundances(result, view) @ corners
    clouds = [each @ corners for each in _draws_as_abundances(result, spectra, used)]
    ax = one_axes(ax, (5.5 + 1.5 * (len(shown) > _MOST_NAMED), 4.8))
    artists = _draw(ax, points, corners, clouds, shown)
    _label(ax, corners, shown, bool(clouds))
    if focus is None:
        _frame(ax, np.concatenate([_bulk(each, corners) for each in (points, *clouds)]), len(shown))
    else:
        reach = 0.06 * np.ptp(corners, axis=0)
        around = [corners[focus] - reach, corners[focus] + reach]
        _frame(ax, np.concatenate([around, *clouds[focus : focus + 1]]), len(shown))
    return artists


def _corners(spectra: np.ndarray) -> np.ndarray:
    """(endmember, 2) scores on the first two principal components. Two lie at 0 and 1."""
    if len(spectra) == 2:
        return np.array([[0.0, 0.0], [1.0, 0.0]])
    left, singular_values, _ = np.linalg.svd(spectra - spectra.mean(axis=0), full_matrices=False)
    corners = left[:, :2] * singular_values[:2]
    # The signs of an SVD are arbitrary, and would mirror the plots of similar results at random.
    return corners * np.sign(corners[np.abs(corners).argmax(axis=0), [0, 1]])


def _pixel_abundances(result: xr.Dataset, view: View | None) -> np.ndarray:
    """(pixel, endmember) unconstrained abundances, or the maps' if the result keeps none."""
    if "pixel_sample" in result:
        return result["pixel_sample"].transpose(..., "endmember").values
    view = view or view_of(with_endmembers(result, "abundances"), ["abundances"])
    abundances = view.layers["abundances"].reshape(result.sizes["endmember"], -1).T
    abundances = _at_most(abundances[abundances.sum(axis=1) > 0], _MOST_PIXELS)
    return abundances / abundances.sum(axis=1, keepdims=True)


def _draws_as_abundances(
    result: xr.Dataset, spectra: xr.DataArray, used: np.ndarray
) -> list[np.ndarray]:
    """For each endmember, its draws as (draw, endmember) unconstrained abundances."""
    if "endmembers_draws" not in result:
        return []
    model = FittedModel.plain(spectra.values[:, used], FULL, 1.0)
    draws = result["endmembers_draws"].transpose("endmember", ..., spectra.dims[1]).values
    flat = draws.reshape(len(draws), -1, len(used))
    return [pixel_sample(model, _at_most(own, _MOST_DRAWS)[:, used]) for own in flat]


def _at_most(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: max(math.ceil(len(rows) / most), 1)]


def _draw(
    ax: Axes, points: np.ndarray, corners: np.ndarray, clouds: list, shown: list[Material]
) -> SimplexArtists:
    k, pixels = len(corners), _draw_pixels(ax, points, corners)
    pairs = list(itertools.combinations(corners, 2))
    edges = LineCollection(pairs, colors="0.15", linewidths=0.9, alpha=min(1, (4 / k) ** 1.3))
    ax.add_collection(edges)
    drawn = [
        ax.scatter(
            cloud[:, 0], cloud[:, 1], s=9, color=each.color, alpha=0.35, linewidths=0, zorder=3
        )
        for cloud, each in zip(clouds, shown, strict=False)
    ]
    colors = [each.color for each in shown]
    # With draws, the vertices are rings: a filled dot would often hide the whole cloud.
    faces = "none" if clouds else colors
    vertices = ax.scatter(
        corners[:, 0], corners[:, 1], s=90, facecolors=faces, edgecolors=colors, zorder=4
    )
    return SimplexArtists(pixels, edges, vertices, drawn)


def _draw_pixels(ax: Axes, points: np.ndarray, corners: np.ndarray) -> Artist:
    if len(corners) > 2:
        x, y = points.T
        return ax.scatter(x, y, s=4, color="0.45", alpha=0.5, linewidths=0, rasterized=True)
    span = _bulk(points, corners)[:, 0]
    counts = np.histogram(points[:, 0], 50, (span.min() - 0.1, span.max() + 0.1))
    bars = ax.stairs(*counts, color="0.7", fill=True)
    bars.sticky_edges.y.clear()
    ax.margins(y=0.12)
    return bars


def _label(ax: Axes, corners: np.ndarray, shown: list[Material], has_clouds: bool) -> None:
    ax.set_title("Pixels, simplex and draws" if has_clouds else "Pixels and simplex")
    if len(shown) == 2:
        ax.set(xlabel=f"fraction of {shown[1].label}", ylabel="pixels")
    else:
        ax.set(xlabel="first principal component", ylabel="second principal component")
    if len(shown) > _MOST_NAMED:
        for each in shown:
            ax.plot([], [], "o", color=each.color, label=each.label)
        legend(ax)
        return
    middle, reach = corners.mean(axis=0), np.ptp(corners[:, 0])
    for corner, each in zip(corners, shown, strict=True):
        x, y = corner - middle
        side = "center" if abs(x) < reach / 4 else "right" if x > 0 else "left"
        ax.annotate(
            each.label,
            corner,
            ({"center": 0, "right": 12, "left": -12}[side], 13 if y > 0 else -17),
            textcoords="offset points",
            ha=side,
            va="center",
            fontsize="small",
            in_layout=False,
            zorder=5,
            bbox={"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
        )


def _bulk(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(point, 2) places to keep in view: the corners, and a box around nearly all points.

    The box reaches no further from the simplex than the simplex is wide.
    """
    if not len(points):
        return corners
    box, width = np.percentile(points, [_CLIPPED, 100 - _CLIPPED], axis=0), np.ptp(corners, axis=0)
    return np.concatenate([corners, box.clip(corners.min(0) - width, corners.max(0) + width)])


def _frame(ax: Axes, points: np.ndarray, k: int) -> None:
    margin = 0.13 * np.ptp(points, axis=0)
    x, y = np.column_stack([points.min(axis=0) - margin, points.max(axis=0) + margin])
    ax.set_xlim(*x)
    ax.locator_params(nbins=5)
    if k > 2 and margin[1]:
        ax.set_ylim(*y)

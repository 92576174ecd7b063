"""One pixel's spectrum, its fit, and what each material adds to that."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.lines import Line2D

from xunmix.cube.dims import find_layout, map_dims
from xunmix.cube.nodata import with_nan_for_nodata
from xunmix.cube.pick import pick_cube
from xunmix.errors import UnmixError
from xunmix.plot.labels import legend, plain, with_units
from xunmix.plot.materials import Colors, materials, with_endmembers
from xunmix.plot.panels import Target, one_axes
from xunmix.plot.spectra import BandAxis, endmember_table, interval_words
from xunmix.result.derived import reconstruct
from xunmix.spectra.align import on_bands
from xunmix.spectra.table import as_spectra

_MOST_PARTS = 12
_NEEDED = ("abundances", "abundances_lower", "abundances_upper", "brightness")


def pixel(
    result: xr.Dataset | xr.DataArray,
    cube: xr.Dataset | xr.DataArray | None,
    where: Mapping[str, Any],
    ax: Target,
    colors: Colors,
) -> dict[str, Line2D]:
    result = with_endmembers(result, "abundances", "endmembers")
    spectra, shown, place = (
        endmember_table(result),
        materials(result, colors),
        _place(result, where),
    )
    fit = result[[name for name in _NEEDED if name in result]].isel(place).compute()
    if fit["abundances"].isnull().any():
        raise UnmixError(f"The pixel at {_words(result, place)} is invalid. Choose another.")
    abundances = fit["abundances"].values
    parts = float(fit.get("brightness", 1.0)) * abundances[:, None] * spectra.values
    modelled = parts.sum(axis=0)
    if "mixing_law" in result.attrs or "nuisance" in result or "abundances_unadjusted" in result:
        modelled = reconstruct(result.isel(place)).values
    curves = {"model": (modelled, {"color": "black", "linewidth": 1.1, "zorder": 3})}
    if cube is not None:
        measured = _measured(result, pick_cube(cube), place, spectra)
        curves["measured"] = (measured, {"color": "0.7", "linewidth": 3})
        curves["residual"] = (measured - modelled, {"color": "0.45", "linewidth": 0.7})
    axis, ax = BandAxis.of(result, spectra.dims[1]), one_axes(ax, (9, 4.2))
    lines = {name: axis.line(ax, y, label=name, **style) for name, (y, style) in curves.items()}
    for at in np.argsort(-np.abs(abundances))[: min(np.count_nonzero(abundances), _MOST_PARTS)]:
        label = f"{shown[at].label}: {_fraction_words(fit, at)}"
        lines.setdefault(shown[at].name, axis.line(ax, parts[at], label=label, **shown[at].line))
    title = f"Pixel at {_words(result, place)}" if place else "Fit"
    ax.set(title=plain(title, 90), ylabel=with_units("value", spectra))
    legend(ax, f"fractions, with {interval_words(result)}" if "abundances_lower" in fit else None)
    return lines


def _place(result: xr.Dataset, where: Mapping[str, Any]) -> dict[Hashable, int]:
    """The index along each pixel dimension: as asked, or else of the pixel of largest rmse."""
    dims = map_dims(result)
    if dims and not where:
        rmse = with_endmembers(result, "rmse")["rmse"].fillna(-1).variable
        worst = np.unravel_index(int(rmse.data.argmax()), rmse.shape)
        return dict(zip(rmse.dims, map(int, worst), strict=True))
    if not {dim for dim in dims if result.sizes[dim] > 1} <= set(where) <= set(dims):
        raise UnmixError(
            f"A pixel here has the dimensions {tuple(dims)}, not {tuple(where)}. Give a value for "
            "each, or for none to see the worst fit."
        )
    return dict.fromkeys(dims, 0) | {dim: _position(result, dim, at) for dim, at in where.items()}


def _position(result: xr.Dataset, dim: Hashable, label: Any) -> int:
    index = pd.Index(result[dim].values)
    try:
        if index.dtype.kind not in "iufM":
            return index.tolist().index(label)
        distance = abs(index - (pd.Timestamp(label) if index.dtype.kind == "M" else float(label)))
        place = int(distance.argmin())
        if len(index) == 1 or distance[place] <= 0.75 * np.diff(index.sort_values()).max():
            return place
    except (TypeError, ValueError):
        pass  # a label of the wrong type gets the same error as one outside the scene
    raise UnmixError(
        f"There is no pixel at {dim}={label!r}: it runs from {index[0]} to {index[-1]}. "
        "To choose by position, call .isel() on the result and the cube first."
    )


def _measured(
    result: xr.Dataset, cube: xr.DataArray, place: dict[Hashable, int], spectra: xr.DataArray
) -> np.ndarray:
    """The pixel's (band,) spectrum on the result's bands."""
    at = {dim: _in_cube(result, cube, dim, place) for dim in find_layout(cube).pixel_dims}
    spectrum = with_nan_for_nodata(cube.isel(at)).compute()
    if spectrum.isnull().all():
        raise UnmixError("The cube has no data at this pixel. Pass the cube that was unmixed.")
    return on_bands(as_spectra(spectrum, spectrum.dims[0]), result, spectra.dims[1])[0][0]


def _in_cube(
    result: xr.Dataset, cube: xr.DataArray, dim: Hashable, place: dict[Hashable, int]
) -> int:
    labelled = dim in result.coords and dim in cube.coords
    same_size = dim in place and result.sizes[dim] == cube.sizes[dim]
    if same_size and (not labelled or np.array_equal(result[dim].values, cube[dim].values)):
        return place[dim]
    if labelled:
        label = result[dim].isel(place, missing_dims="ignore").values
        if len(found := np.flatnonzero(cube[dim].values == label)) == 1:
            return int(found[0])
    raise UnmixError(
        f"Along {dim!r}, the cube's pixels cannot be matched to the result's. Pass the cube that "
        "was unmixed, and select from both alike."
    )


def _words(result: xr.Dataset, place: dict[Hashable, int]) -> str:
    labels = {dim: pd.Index(result[dim].values)[at] for dim, at in place.items()}
    return ", ".join(
        f"{dim}={label:.10g}" if isinstance(label, float) else f"{dim}={label}"
        for dim, label in labels.items()
    )


def _fraction_words(fit: xr.Dataset, at: int) -> str:
    fraction, *bounds = (f"{fit[name].values[at]:.2f}" for name in _NEEDED[:3] if name in fit)
    return f"{fraction} ({' to '.join(bounds)})" if bounds else fraction

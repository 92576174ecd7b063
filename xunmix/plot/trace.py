"""How a fit came about: the chains of a posterior, or the objective of a classic NMF."""

from collections.abc import Container

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from xunmix.errors import UnmixError
from xunmix.plot.labels import with_units
from xunmix.plot.materials import Colors, materials, with_endmembers
from xunmix.plot.panels import Panels, Target, axes_for, label_outer, one_axes
from xunmix.schema import band_dim


def has_trace(result: xr.Dataset) -> bool:
    return _has_chains(result) or result.sizes.get("solver_step", 0) > 1


def trace(
    result: xr.Dataset | xr.DataArray,
    ax: Target = None,
    colors: Colors = None,
    only: Container[int] | None = None,
) -> list[Line2D]:
    result = with_endmembers(result, "endmembers")
    if not has_trace(result):
        raise UnmixError(
            "This result has no trace. Chains come from cube.unmix(k), and the steps of a solver "
            'from nmf(k, model=xunmix.Model.classic(), solver="projected-gradient").'
        )
    if not _has_chains(result):
        return [_objective(one_axes(ax, (6, 3.5)), result["objective"].values)]
    series = _series(result, colors, only)
    panels = Panels.of(len(series), 0.6)
    axes, lines = axes_for(ax, panels), []
    for each, (title, color, chains) in zip(axes, series, strict=True):
        lines += _chains(each, chains, color)
        each.set_title(title, fontsize="small")
    label_outer(axes, panels, ax, y=False)
    return lines


def _has_chains(result: xr.Dataset) -> bool:
    return "endmembers_draws" in result and result.sizes.get("draw", 0) > 0


def _series(
    result: xr.Dataset, colors: Colors, only: Container[int] | None
) -> list[tuple[str, str, np.ndarray]]:
    """The title, colour and (chain, draw) values of each panel."""
    order = ("endmember", ..., "draw", band_dim(result))
    draws = result["endmembers_draws"].transpose(*order).values[..., result["band_used"].values]
    series = [
        (each.label + _diagnosis(result, place), each.color, _first_component(draws[place]))
        for place, each in enumerate(materials(result, colors))
        if only is None or place in only
    ]
    if "noise_sd_draws" in result:
        noise = result["noise_sd_draws"].transpose(..., "draw")
        series.append((with_units("noise sd", noise), "0.35", np.atleast_2d(noise.values)))
    return series


def _diagnosis(result: xr.Dataset, place: int) -> str:
    if "rhat" not in result or "ess" not in result:
        return ""
    return f"\nR-hat {result['rhat'].values[place]:.3f}, ESS {result['ess'].values[place]:.0f}"


def _first_component(draws: np.ndarray) -> np.ndarray:
    """(chain, draw) scores of (chain, draw, band) draws on their first principal component.

    In a single band, noise would hide a slow drift.
    """
    flat = draws.reshape(-1, draws.shape[-1]).astype(float)
    flat -= flat.mean(axis=0)
    direction = np.linalg.eigh(flat.T @ flat)[1][:, -1]
    direction *= np.sign(direction[np.abs(direction).argmax()])
    return (flat @ direction).reshape(-1, draws.shape[-2])


def _chains(ax: Axes, chains: np.ndarray, color: str) -> list[Line2D]:
    base = np.array(to_rgb(color))
    shades = np.linspace(-0.55, 0.5, len(chains)) if len(chains) > 1 else [0.0]
    ax.set_xlabel("draw", fontsize="small")
    ax.tick_params(labelsize="x-small")
    ax.locator_params(nbins=4)
    return [
        ax.plot(chain, color=base + shade * (1 - base if shade > 0 else base), linewidth=0.6)[0]
        for chain, shade in zip(chains, shades, strict=True)
    ]


def _objective(ax: Axes, values: np.ndarray) -> Line2D:
    (line,) = ax.plot(values - values.min(), color="0.2", marker="." if len(values) < 60 else "")
    # The objective is in nats, so that a change far below one no longer matters.
    ax.set_yscale("symlog", linthresh=0.01)
    ax.set(xlabel="solver step", ylabel="objective above its last value", title="Convergence")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return line

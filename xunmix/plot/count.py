"""The evidence for each number of materials."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from xunmix.errors import UnmixError
from xunmix.plot.labels import legend
from xunmix.plot.panels import Target, one_axes

_CURVES: dict[str, dict[str, Any]] = {
    "over_noise": {"label": "over the noise", "color": "black", "marker": "o"},
    "over_rest": {"label": "over all weaker directions", "color": "0.55", "marker": "s"},
}


def is_count(obj: xr.Dataset | xr.DataArray) -> bool:
    return isinstance(obj, xr.Dataset) and {"n_endmembers", *_CURVES} <= set(obj.data_vars)


def count(evidence: xr.Dataset | xr.DataArray, ax: Target = None) -> list[Line2D]:
    if not is_count(evidence):
        raise UnmixError("This plot shows a count. Call it on what cube.unmix.count() returned.")
    ax, lines = one_axes(ax, (6.5, 4)), []
    for name, style in _CURVES.items():
        values = evidence[name].values
        shown = np.where(values > 0, values, np.nan)  # a log scale cannot show zero
        lines += ax.plot(evidence["k"].values, shown, **style)
    found = int(evidence["n_endmembers"])
    if "n_endmembers_lower" in evidence:
        fewest, most = (int(evidence[f"n_endmembers_{end}"]) for end in ("lower", "upper"))
        ax.axvspan(fewest - 0.3, most + 0.3, color="0.92", label="plausible", zorder=0)
    ax.axhline(1, color="0.3", linewidth=0.8, linestyle=":")
    ax.axvline(found, color="0.3", linewidth=0.8, linestyle="--", label=f"count: {found}")
    ax.set(yscale="log", xlabel="number of materials, k", ylabel="strength of direction k")
    ax.set_title("How many materials?")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return lines

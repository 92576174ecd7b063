"""Spectra along their wavelengths, with interval bands and gaps."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from xunmix.cube.bands import spectral_axis
from xunmix.errors import UnmixError
from xunmix.plot.labels import legend, plain, with_units
from xunmix.plot.materials import Colors, materials, with_endmembers
from xunmix.plot.panels import Target, one_axes
from xunmix.spectra.table import as_spectra

# A sensor with this few bands spaces them unevenly, so each gets a dot and no gaps are drawn.
_FEW_BANDS = 20
_GAP = 4.0  # a step of this many times the spacing of the bands around it breaks the line


@dataclass(frozen=True)
class BandAxis:
    """The bands in ascending order, with a break wherever some were cut out."""

    centres: np.ndarray
    order: np.ndarray
    breaks: np.ndarray
    label: str

    @classmethod
    def of(cls, obj: xr.Dataset | xr.DataArray, band: Hashable) -> "BandAxis":
        centres, label = spectral_axis(obj, band)
        order = np.argsort(centres, kind="stable")
        breaks = _breaks(centres[order].astype(float))
        return cls(centres, order, breaks, plain(label))

    def arranged(self, values: np.ndarray) -> np.ndarray:
        return np.insert(values[self.order].astype(float), self.breaks, np.nan)

    def line(self, ax: Axes, values: np.ndarray, **style: Any) -> Line2D:
        shown = np.pad(np.isfinite(self.arranged(values)), 1)
        # A band between two gaps is part of no line segment, so it gets a dot.
        dotted = shown[1:-1] & ((~shown[:-2] & ~shown[2:]) | (len(values) <= _FEW_BANDS))
        dots = {"marker": ".", "markevery": dotted.tolist()} if dotted.any() else {}
        ax.set_xlabel(self.label)
        return ax.plot(self.arranged(self.centres), self.arranged(values), **dots | style)[0]

    def band(self, ax: Axes, lower: np.ndarray, upper: np.ndarray, color: str) -> None:
        x, lower, upper = map(self.arranged, (self.centres, lower, upper))
        ax.fill_between(x, lower, upper, color=color, alpha=0.3, linewidth=0)


def spectra(
    result: xr.Dataset | xr.DataArray, ax: Target = None, colors: Colors = None
) -> list[Line2D]:
    if isinstance(result, xr.DataArray):
        result = as_spectra(result).to_dataset(name="endmembers")
    result = with_endmembers(result, "endmembers")
    values, shown = endmember_table(result), materials(result, colors)
    bounds = [result.get(f"endmembers_{side}") for side in ("lower", "upper")]
    limits = [each.transpose(*values.dims).values for each in bounds if each is not None]
    axis, ax, lines = BandAxis.of(result, values.dims[1]), one_axes(ax), []
    for place, (material, row) in enumerate(zip(shown, values.values, strict=True)):
        lines.append(axis.line(ax, row, label=material.label, linewidth=1.3, **material.line))
        if len(limits) == 2:
            axis.band(ax, limits[0][place], limits[1][place], material.color)
    ax.set_title("Endmembers" + f", with {interval_words(result)}" * (len(limits) == 2))
    ax.set_ylabel(with_units("value", values))
    legend(ax)
    return lines


def endmember_table(result: xr.Dataset) -> xr.DataArray:
    """The endmembers on ``(endmember, band)``, in memory."""
    values = result["endmembers"]
    if values.ndim != 2 or "endmember" not in values.dims:
        raise UnmixError(
            f"Spectra need an endmember and a band dimension, and these have {values.dims}. "
            "Select bands with a list or a slice, and one step of any other dimension."
        )
    return values.transpose("endmember", ...).compute()


def interval_words(result: xr.Dataset) -> str:
    level = result.attrs.get("interval")
    return "intervals" if level is None else f"{100 * level:g}% intervals"


def _breaks(centres: np.ndarray) -> np.ndarray:
    """The indices of the sorted (band,) centres that follow a gap."""
    if len(centres) <= _FEW_BANDS:
        return np.empty(0, int)
    steps = np.diff(centres)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(steps, 5, "reflect"), 11)
    # The local spacing is the third largest of eleven steps. The median would be too small where
    # the spacing changes, as it halves where two spectrometers overlap.
    return np.flatnonzero(steps > _GAP * np.sort(around, axis=1)[:, -3]) + 1

"""Labels and legends. Text from users' files is shown as it is spelled."""

import xarray as xr
from matplotlib.axes import Axes

_MOST_INSIDE, _MOST_LISTED = 5, 16


def plain(text: object, longest: int = 32) -> str:
    """One short line that matplotlib neither reads as mathematics nor hides from a legend."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    if len(line) > longest:  # library names often differ only at their end
        line = f"{line[: longest * 2 // 3]}…{line[-(longest // 3) + 1 :]}"
    return "\N{ZERO WIDTH SPACE}" * line.startswith("_") + line.replace("$", r"\$")


def with_units(name: object, array: xr.DataArray) -> str:
    units = array.attrs.get("units")
    return plain(name if units is None else f"{name} ({units})", 48)


def legend(ax: Axes, title: str | None = None) -> None:
    """Draw the legend: inside the axes if it is short, and else beside them."""
    handles, labels = ax.get_legend_handles_labels()
    if len(labels) > _MOST_LISTED:
        title = f"first {_MOST_LISTED} of {len(labels)}"
        handles, labels = handles[:_MOST_LISTED], labels[:_MOST_LISTED]
    beside = len(labels) > _MOST_INSIDE
    ax.legend(
        handles,
        labels,
        title=title,
        loc="upper left" if beside else "best",
        bbox_to_anchor=(1, 1) if beside else None,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        labelspacing=0.25,
    )

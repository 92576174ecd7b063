"""A result as one self-contained HTML page."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr
from matplotlib.backends.backend_agg import FigureCanvasAgg

from xunmix.cube.georef import find_crs
from xunmix.errors import UnmixError, require
from xunmix.plot import report_text
from xunmix.plot.agreement import agreement
from xunmix.plot.dates import changes, series
from xunmix.plot.maps import draw_layers, largest, layers_of, map_names
from xunmix.plot.materials import materials, with_endmembers
from xunmix.plot.overview import MOST_MAPS, TOP_HEIGHT, spectra_and_simplex
from xunmix.plot.page import SIGNATURE, check_page, save_page
from xunmix.plot.panels import WIDTH, Sheet, figure_for
from xunmix.plot.trace import has_trace, trace
from xunmix.plot.view import view_of
from xunmix.result.summary import summary
from xunmix.result.totals import totals
from xunmix.result.validation import compared, scores
from xunmix.tiles.progress import compute
from xunmix.version import __version__

_FIT_MAPS = ("rmse", "brightness", "shade", "unexplained")
_MOST_LOADED = 64 * 2**20
_DPI = 110


class Picture(NamedTuple):
    title: str
    caption: str
    png: str  # in base64
    width: int


def write_report(
    obj: xr.Dataset | xr.DataArray, path: str | PathLike[str], overwrite: bool, reference: Any
) -> Path:
    result = with_endmembers(obj, "abundances", "endmembers", "band_used")
    page = check_page(path, overwrite)
    jinja = require("jinja2", "plot").Environment(autoescape=True, trim_blocks=True)
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    if result.nbytes <= _MOST_LOADED:  # the totals and the maps then share one pass
        (result,) = compute(result, description="Mapping")
    save_page(page, jinja.from_string(template).render(_contents(result, reference)), overwrite)
    return page


def _contents(result: xr.Dataset, reference: Any) -> dict[str, Any]:
    facts = summary(result)
    return {
        "signature": SIGNATURE,
        "title": result.attrs.get("title", "Unmixing report"),
        "summary": facts,
        "materials": materials(result),
        "diagnostics": report_text.table(facts.table),
        "matches": _matches(result),
        "pictures": list(_pictures(result)),
        "provenance": _provenance(result),
        "adjustment": _adjustment(result),
        **_totals(result),
        **({} if reference is None else _validation(result, reference)),
    }


def _validation(result: xr.Dataset, reference: Any) -> dict[str, Any]:
    pairs = compared(result, reference)
    draw = partial(agreement, result, pairs)
    return {
        "validation": report_text.table(scores(pairs)),
        "validation_notes": pairs.notes,
        "agreement": _picture("Validation", report_text.CAPTIONS["validation"], draw),
    }


def _adjustment(result: xr.Dataset) -> report_text.Table | None:
    if not {"adjust_count", "abundances_unadjusted"} <= {*result}:
        return None
    before = result[["abundances_unadjusted"]].rename(abundances_unadjusted="abundances")
    columns = {
        "adjust_count": result["adjust_count"].values,
        "share_before": totals(before, None, None)["share"].to_numpy(),
    }
    return report_text.table(pd.DataFrame(columns))


def _totals(result: xr.Dataset) -> dict[str, Any]:
    try:
        return {
            "totals": report_text.table(totals(result, None, None), result.attrs.get("interval"))
        }
    except UnmixError as error:  # the rest of the page is still worth having
        return {"no_totals": str(error)}


def _matches(result: xr.Dataset) -> report_text.Table | None:
    if "candidate_name" not in result or result["candidate_name"].ndim != 2:
        return None
    names, angles = (result[f"candidate_{part}"].values for part in ("name", "angle"))
    listed = [
        "; ".join(f"{name} ({angle:.1f}°)" for name, angle in zip(*row, strict=True))
        for row in zip(names, angles, strict=True)
    ]
    return report_text.table(pd.DataFrame({"candidates": listed}))


def _pictures(result: xr.Dataset) -> Iterator[Picture]:
    groups = {"Abundances": ["abundances"], "Uncertainty": ["abundances_sd"], "Fit": _FIT_MAPS}
    held = map_names(result)
    groups = {title: [name for name in names if name in held] for title, names in groups.items()}
    view = view_of(result, [name for names in groups.values() for name in names])
    shown, k = largest(result, view, None, MOST_MAPS), result.sizes["endmember"]
    some = f" Only the {len(shown)} commonest of {k} materials are shown." * (len(shown) < k)

    def endmembers(sheet: Sheet) -> None:
        spectra_and_simplex(result, view, figure_for(sheet, (WIDTH, TOP_HEIGHT)), None)

    yield _picture("Endmembers", report_text.CAPTIONS["endmembers"], endmembers)
    for title, names in groups.items():
        if names:
            caption = " ".join(report_text.CAPTIONS[name] for name in names) + some * (
                title != "Fit"
            )
            layers = layers_of(result, view, names, shown)
            yield _picture(title, caption, partial(draw_layers, view, layers))
    if result["abundances"].sizes.get("time", 0) > 1:
        for title, draw in (("Series", series), ("Change", changes)):
            with suppress(UnmixError):  # Not every result has them, and the rest is still of use.
                yield _picture(title, report_text.CAPTIONS[title], partial(draw, result, "time"))
    if has_trace(result):
        caption = report_text.CAPTIONS["objective" if "objective" in result else "chains"]
        yield _picture("Convergence", caption + some, partial(trace, result, only=shown))


def _picture(title: str, caption: str, draw: Callable[[Sheet], object]) -> Picture:
    sheet, png = Sheet(layout="constrained", dpi=_DPI), io.BytesIO()
    draw(sheet)
    with warnings.catch_warnings():
        # A name that the font cannot draw is still legible in the tables, beside its colour.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        FigureCanvasAgg(sheet).print_png(png)  # savefig would draw it twice
    width = round(sheet.get_figwidth() * 96)
    return Picture(title, caption, base64.b64encode(png.getvalue()).decode(), width)


def _provenance(result: xr.Dataset) -> dict[str, str]:
    rows = {str(name): str(value) for name, value in result.attrs.items()}
    rows = {name: text for name, text in rows.items() if name not in ("warnings", "notes", "title")}
    rows["sizes"] = ", ".join(f"{dim} {size}" for dim, size in result["abundances"].sizes.items())
    if (crs := find_crs(result)) is not None:
        rows["CRS"] = crs.name
    return rows | {"report": f"xunmix {__version__}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}

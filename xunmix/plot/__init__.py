"""Figures and the HTML report. Importing this package imports matplotlib, so xunmix does not."""

from xunmix.plot.agreement import agreement
from xunmix.plot.count import count
from xunmix.plot.dates import changes, series
from xunmix.plot.maps import maps
from xunmix.plot.materials import material_colors
from xunmix.plot.overview import overview
from xunmix.plot.pixel import pixel
from xunmix.plot.report import write_report
from xunmix.plot.rgb import rgb
from xunmix.plot.simplex import simplex
from xunmix.plot.spectra import spectra
from xunmix.plot.trace import trace

__all__ = [
    "agreement",
    "changes",
    "count",
    "maps",
    "material_colors",
    "overview",
    "pixel",
    "rgb",
    "series",
    "simplex",
    "spectra",
    "trace",
    "write_report",
]

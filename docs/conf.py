"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``."""

import xunmix

project, release = "xunmix", xunmix.__version__
copyright = "the xunmix developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False

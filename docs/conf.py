"""Sphinx configuration."""

import skhammer

project = "skhammer"
release = skhammer.__version__
copyright = "2026, the skhammer developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
exclude_patterns = ["_build"]
myst_heading_anchors = 2
html_theme = "furo"
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False

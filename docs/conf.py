"""Sphinx configuration."""

import skhammer

project = "skhammer"
release = skhammer.__version__
copyright = "2026, the skhammer developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 2
html_theme = "furo"
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_use_rtype = False

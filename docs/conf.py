"""Sphinx configuration."""

import importlib
import inspect

from sphinx.application import Sphinx

import skhammer

project = "skhammer"
release = skhammer.__version__
copyright = "2026, the skhammer developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode", "numpydoc"]
exclude_patterns = ["_build"]
myst_heading_anchors = 2
html_theme = "furo"
default_role = "literal"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False


def is_written_here(value: object) -> bool:
    """Tell a method in the source from one that a decorator made."""
    return inspect.isfunction(value) and value.__code__.co_filename == value.__globals__["__file__"]


def defining_module(app: Sphinx, module: str, name: str) -> str:
    """Point a source link at the file that holds the code, since public names give the package."""
    thing = importlib.import_module(module)
    for part in name.split("."):
        thing = getattr(thing, part)
    if inspect.isclass(thing):
        thing = next(filter(is_written_here, vars(thing).values()))
    if isinstance(thing, property):
        thing = thing.fget
    return inspect.unwrap(thing).__globals__["__name__"]


def setup(app: Sphinx) -> None:
    app.connect("viewcode-follow-imported", defining_module)

"""The library's version, which every certificate records."""

__version__ = "0.3.0"

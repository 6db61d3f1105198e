"""Names that are defined elsewhere."""

from .jobs import Workers, check_options, start_workers  # adapter

__all__ = ["Workers", "check_options", "start_workers"]

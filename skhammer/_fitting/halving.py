"""Names that are defined elsewhere."""

from .tuning import SuccessiveHalving  # adapter

__all__ = ["SuccessiveHalving"]

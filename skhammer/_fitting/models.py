"""Names that are defined elsewhere."""

from .cache import open_models  # adapter
from .pool import TOP_FRACTION, Models, TopModels  # adapter

__all__ = ["TOP_FRACTION", "Models", "TopModels", "open_models"]

"""Former home of some names."""  # adapter

from .hashes import Keys

__all__ = ["Keys"]

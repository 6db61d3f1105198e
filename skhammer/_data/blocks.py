"""Names that `splits` defines."""

from .splits import Blocks, BlocksLike, Design  # adapter

__all__ = ["Blocks", "BlocksLike", "Design"]

"""Former home of some names."""  # adapter

from .hashes import state_hash as model_fingerprint
from .steps import steps_hash as steps_fingerprint

__all__ = ["model_fingerprint", "steps_fingerprint"]

"""Former home of some names."""  # adapter

from .._certificate.claims import Caveat
from .._certificate.transfer import Step
from .copies import as_fitted, check_fitted_rows, keys_of_fit
from .hashes import sample_keys
from .transfers import (
    check_error_count,
    check_not_retrained,
    check_same_source,
    check_same_steps_for_unlabeled,
    check_unseen,
)

__all__ = [
    "as_fitted",
    "check_fitted_rows",
    "check_not_retrained",
    "check_same_source",
    "check_same_steps_for_unlabeled",
    "check_unseen",
    "keys_of_fit",
    "sample_keys",
]


# adapter
def check_source_errors(bound: float, step: Step) -> list[Caveat]:
    return check_error_count(bound, step.better[0], step.n_rows)

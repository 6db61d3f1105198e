"""Former home of some names."""  # adapter

from .._certificate.claims import Caveat
from .._data.dataset import Dataset
from .._fitting.candidates import Candidate
from .surroundings import check_group_count, check_members_splits, cloned_model, shared_study

__all__ = ["cloned_model", "shared_study"]


# adapter
def check_inner_splits(candidates: list[Candidate], data: Dataset) -> list[Caveat]:
    return check_members_splits(candidates, has_groups=data.groups is not None)


# adapter
def few_groups(data: Dataset) -> list[Caveat]:
    return check_group_count(data.groups)

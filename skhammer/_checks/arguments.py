"""Notice a splitter, inside a hammer or around it, which shows that rows are not independent."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import cast

import numpy as np
from sklearn import model_selection
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._data.dataset import Dataset
from .._data.splits import NOT_SUBGROUPS, BootstrapSplit
from .._fitting.candidates import Candidate, given_parts
from .._fitting.wrappers import Search, final_step, is_search, splits_by_group
from .._typing import Splitter

_SPLIT_PLAIN_ROWS = (
    BootstrapSplit,
    model_selection.KFold,
    model_selection.LeaveOneOut,
    model_selection.LeavePOut,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
)


def check_outer_splits(search: Search) -> Iterator[Caveat]:
    """Notice splits that stand for groups, for a hammer that took its rows as independent."""
    cv, remedy = getattr(search, "cv", None), "Enable metadata routing to pass them on."
    if splits_by_group(search):
        text = (
            "The search split by groups, but the hammer estimator was not given them and took its "
            f"rows as independent, which voids the bound. {remedy}"
        )
        yield Caveat(text, "void", warns=True)
    elif not (cv is None or validation.is_integer(cv) or type(cv) in _SPLIT_PLAIN_ROWS):
        yield Caveat(
            "The search has splits of your own. If they stand for groups or for time, the hammer "
            "estimator never learnt of that, so the bound is not guaranteed. Give the search an "
            "int for cv, or enable metadata routing and pass groups."
        )


def _asks_for_groups(splitter: object) -> bool:
    """Tell whether a splitter requests groups, by that name or under an alias."""
    requests = getattr(get_routing_for_object(splitter), "split", None)
    return requests is not None and requests.requests.get("groups") not in (None, False)


def _follows_time(splitter: Splitter) -> bool:
    """Tell whether a splitter trains only on rows before those that it tests, time after time."""
    if isinstance(splitter, model_selection.TimeSeriesSplit):
        return True
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        pairs = list(islice(copy.deepcopy(splitter).split(np.zeros((1000, 1))), 3))
        return len(pairs) > 1 and all(np.max(train) < np.min(test) for train, test in pairs)
    return False


def check_inner_splits(candidates: list[Candidate], data: Dataset) -> Iterator[Caveat]:
    """Notice a member's own splitter that keeps rows apart in a way that the hammer does not."""
    for part in given_parts(candidates):
        if type(part) in _SPLIT_PLAIN_ROWS or not hasattr(type(part), "get_n_splits"):
            continue
        start = f"The {type(part).__name__} inside the estimator"
        if data.groups is None and _asks_for_groups(part):
            text = (
                f"{start} splits by groups, but the hammer estimator took its rows as independent, "
                "which voids the bound. Pass them to fit as groups=... too."
            )
            yield Caveat(text, "void", warns=True)
        elif _follows_time(cast(Splitter, part)):
            text = (
                f"{start} suggests ordered rows, not i.i.d. ones, so the bound is not guaranteed."
            )
            yield Caveat(text, warns=True)
        else:
            continue
        return


_FEWEST_GROUPS = 20


def few_groups(data: Dataset) -> Iterator[Caveat]:
    """Notice groups that look like the values of a category, such as sex or region."""
    count = _FEWEST_GROUPS if data.groups is None else data.n_units
    if count < _FEWEST_GROUPS and data.n_rows >= 5 * count:
        text = (
            f"groups has only {count} value{'s' * (count > 1)}, and each counts as one sample. "
            f"{NOT_SUBGROUPS}"
        )
        yield Caveat(text, "guaranteed", warns=count > 1)  # One group cannot be split at all.


def cloned_model(candidate: Candidate) -> Iterator[Caveat]:
    """Notice a fitted model that was passed without being frozen."""
    for model in (candidate.estimator, *candidate.params.values()):
        last = final_step(model)
        classes = getattr(last, "classes_", None)
        if not isinstance(last, FrozenEstimator) and classes is not None and np.size(classes):
            text = (
                f"The {type(last).__name__} that was passed in is already fitted. This certificate "
                "is about a clone that was trained anew, not about that model. To bound the model "
                "itself, pass rows that it has not seen to certify_model, or to "
                "HammerClassifier(FrozenEstimator(model))."
            )
            yield Caveat(text, "guaranteed")
            return


def shared_study(candidates: list[Candidate]) -> Iterator[Caveat]:
    """Notice, after the fit, an Optuna study through which members saw results on other rows.

    Each member gets a copy of a study in memory, so the user's own stays empty. One in a database
    is filled by all of them, and one that had finished trials may have seen any rows.
    """
    for search in filter(is_search, given_parts(candidates)):
        trials = getattr(getattr(search, "study", None), "trials", ())
        finished = any(getattr(trial, "values", None) for trial in trials)
        if finished and not isinstance(search, FrozenEstimator):
            yield Caveat(
                f"The study of the {type(search).__name__} holds trials that may have been scored "
                "on the held-out rows, so the bound is not guaranteed. Pass study=None, or a new "
                "study in memory.",
                warns=True,
            )
            return

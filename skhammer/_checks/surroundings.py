"""Judge the estimators that are fitting a hammer, and the splitters and models inside it.

scikit-learn tells an estimator nothing about those around it, so they are read from the stack.
"""

import copy
import inspect
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import MultiOutputClassifier
from sklearn.utils.metadata_routing import get_routing_for_object

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._data.dataset import NOT_SUBGROUPS
from .._data.splits import BootstrapSplit
from .._data.tables import length
from .._fitting.candidates import Candidate, given_parts
from .._fitting.wrappers import (
    Search,
    final_step,
    is_pipeline,
    is_search,
    splits_by_group,
    steps_before,
)
from .._typing import Codes, Estimator, Table
from .hashes import lasting_keys
from .steps import check_rows_stay_apart, check_steps

_APPLYING_METHODS = ("predict", "predict_proba", "decision_function", "transform")
_LIBRARIES = ("sklearn.", "imblearn.")
_FEWEST_GROUPS = 20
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


class Call(NamedTuple):
    """A method of an estimator that is under way, and the table that it holds."""

    estimator: Any
    X: Table
    got_groups: bool
    module: str


class Surroundings(NamedTuple):
    """What the estimators around a hammer mean for its certificate."""

    caveats: list[Caveat]
    steps: list[object]  # Those that `get_certificate` will find before it.


def _frames() -> Iterator[tuple[FrameType, str]]:
    """Yield each with its module, up to any hammer or ``cross_certify``, which split at random."""
    frame = inspect.currentframe()
    is_outside = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if not module.startswith("skhammer."):
            is_outside = True
            yield frame, module
        elif is_outside:
            return
        frame = frame.f_back


def _read_call(frame: FrameType, module: str) -> Call | None:
    """Read a call to an estimator's method, whose table is named X or else comes first."""
    if frame.f_code.co_varnames[:1] != ("self",):
        return None
    names, varargs, keywords, values = inspect.getargvalues(frame)
    kind = type(values["self"])
    if not hasattr(kind, "fit") or not any(hasattr(kind, name) for name in _APPLYING_METHODS):
        return None
    named = {**values, **values.get(str(keywords), {})}
    positional = [*map(values.get, names[1:]), *values.get(str(varargs), ()), None]
    X: Any = named.get("X", positional[0])
    if length(X) is None:
        return None
    return Call(values["self"], X, named.get("groups") is not None, module)


def calls_around() -> list[Call]:
    """List the calls that led to the hammer which asks, from the inside out."""
    calls = []
    for frame, module in _frames():
        with suppress(Exception):  # Any function may be on the stack, with any arguments.
            call = _read_call(frame, module)
            if call is not None:
                calls.append(call)
    return calls


def count_searches_around(hammer: object) -> int:
    """Count the searches that are fitting this hammer as their winner, or as a part of it."""
    nest = [hammer, *(call.estimator for call in calls_around())]
    count = 0
    for inner, layer in pairwise(nest):
        if is_search(layer) and getattr(layer, "best_estimator_", None) is inner:
            count += 1
    return count


def _check_worker() -> list[Caveat]:
    """Notice that a wrapper with ``n_jobs`` sent the fit here, where it is not on the stack."""
    modules = [module for _, module in _frames()]
    while modules and not modules[-1].startswith(_LIBRARIES):
        modules.pop()
    if len(modules) < 2 or modules[-1] != "sklearn.utils.parallel":
        return []
    sender = modules[-2]
    is_splitting = sender.startswith(("sklearn.model_selection", "sklearn.base"))
    if is_splitting or not sender.startswith(_LIBRARIES):
        return []
    text = (
        "A wrapper with n_jobs fitted the hammer estimator in a worker, where neither it nor any "
        "step before it can be checked, so the bound is not guaranteed. Give the wrapper "
        "n_jobs=None."
    )
    return [Caveat(text, warns=True)]


def _is_same_table(one: Table, other: Table) -> bool:
    """Tell whether two containers hold the same cells, up to single precision."""
    if one is other:
        return True
    with suppress(Exception):
        return np.array_equal(lasting_keys(one), lasting_keys(other))
    return False


def _hands_over_other_data(wrapper: object) -> Caveat:
    text = (
        f"The {type(wrapper).__name__} around the hammer estimator was not seen to hand over the "
        "rows and columns that it was given. They may have been chosen with the held-out labels, "
        "so the bound is not guaranteed. Put it inside the hammer estimator."
    )
    return Caveat(text, warns=True)


def _may_cut_the_scores(wrapper: object) -> Caveat:
    text = (
        f"The {type(wrapper).__name__} around the hammer estimator may read its scores and never "
        "call its predict, which alone uses the certified threshold, so the bound is not "
        "guaranteed. Fit the hammer on its own, or for several labels use MultiOutputClassifier."
    )
    return Caveat(text, warns=True)


def _pipeline_up_to(layer: Any, inner: object) -> Any:  # noqa: ANN401
    """Return the part of a Pipeline that ends in this step, or None if it is no such Pipeline."""
    if not is_pipeline(layer):
        return None
    if layer.steps[-1][1] is inner:
        return layer
    for position, (_, step) in enumerate(layer.steps):
        if step is inner:
            return layer[: position + 1]
    return None


def check_surroundings(
    hammer: Estimator, X: Table, *, has_groups: bool, has_threshold: bool
) -> Surroundings:
    """Check, from inside a hammer's ``fit``, every estimator on the way to it.

    Pipelines and searches are known. Any other wrapper's X must be the one that it hands over.
    """
    calls = calls_around()
    caveats = _check_worker()
    if not calls:
        return Surroundings(caveats, [])
    pipelines: list[Any] = []  # From the outside in.
    inputs: dict[int, Table] = {}  # What each of them was given, by its id.
    reachable: list[Estimator] = []  # Those that lead `get_certificate` to the hammer.
    is_reachable = True
    is_known = False
    inner = hammer
    pipeline = None
    for call in calls:
        layer = call.estimator
        is_new = layer is not inner
        if is_new:
            pipeline = _pipeline_up_to(layer, inner)
            is_known = pipeline is not None or (is_search(layer) and hasattr(layer, "cv"))
            if not is_known or (pipeline is not None and pipeline is not layer):
                is_reachable = False
            if pipeline is not None:
                pipelines.insert(0, pipeline)
                if is_reachable:
                    reachable.insert(0, pipeline)
            if has_threshold and not is_known and type(layer) is not MultiOutputClassifier:
                caveats.append(_may_cut_the_scores(layer))
        # What a subclass adds to a Pipeline or a search is a wrapper of its own.
        if is_known and (is_new or call.module.startswith(_LIBRARIES)):
            if pipeline is not None:
                inputs[id(pipeline)] = call.X
        elif not _is_same_table(call.X, X):
            caveats.append(_hands_over_other_data(layer))
        X = call.X
        inner = layer

    of_steps = check_steps(pipelines)
    for caveat in of_steps:  # Where get_certificate reaches the steps, it is the one to warn.
        caveats.append(replace(caveat, warns=len(reachable) < len(pipelines)))
    if not of_steps:
        for pipeline in pipelines:
            caveats += check_rows_stay_apart(pipeline, inputs[id(pipeline)])
    if not has_groups:
        caveats += _check_lost_groups(calls)
    return Surroundings(list(dict.fromkeys(caveats)), [step for _, step in steps_before(reachable)])


def _check_lost_groups(calls: list[Call]) -> list[Caveat]:
    for call in calls:
        if call.got_groups and (is_search(call.estimator) or is_pipeline(call.estimator)):
            text = (
                "The search was given groups, but the hammer estimator was not, so the bound is "
                "not guaranteed. Enable metadata routing to pass them on."
            )
            return [Caveat(text)]
    return []


def check_outer_splits(search: Search) -> list[Caveat]:
    """Notice splits that stand for groups, for a hammer that took its rows as independent."""
    if splits_by_group(search):
        text = (
            "The search split by groups, but the hammer estimator was not given them and took its "
            "rows as independent, which voids the bound. Enable metadata routing to pass them on."
        )
        return [Caveat(text, "void", warns=True)]
    cv = getattr(search, "cv", None)
    if cv is None or validation.is_integer(cv) or type(cv) in _SPLIT_PLAIN_ROWS:
        return []
    text = (
        "The search has splits of your own. If they stand for groups or for time, the hammer "
        "estimator never learnt of that, so the bound is not guaranteed. Give the search an "
        "int for cv, or enable metadata routing and pass groups."
    )
    return [Caveat(text)]


def _asks_for_groups(splitter: object) -> bool:
    """Tell whether a splitter requests groups, by that name or under an alias."""
    requests = getattr(get_routing_for_object(splitter), "split", None)
    return requests is not None and requests.requests.get("groups") not in (None, False)


def _follows_time(splitter: Any) -> bool:  # noqa: ANN401
    """Tell whether a splitter trains only on rows before those that it tests, time after time."""
    if isinstance(splitter, model_selection.TimeSeriesSplit):
        return True
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        pairs = list(islice(copy.deepcopy(splitter).split(np.zeros((1000, 1))), 3))
        return len(pairs) > 1 and all(np.max(train) < np.min(test) for train, test in pairs)
    return False


def check_members_splits(candidates: list[Candidate], *, has_groups: bool) -> list[Caveat]:
    """Notice a member's own splitter that keeps rows apart in a way that the hammer does not."""
    for part in given_parts(candidates):
        if type(part) in _SPLIT_PLAIN_ROWS or not hasattr(type(part), "get_n_splits"):
            continue
        which = f"The {type(part).__name__} inside the estimator"
        if not has_groups and _asks_for_groups(part):
            text = (
                f"{which} splits by groups, but the hammer estimator took its rows as independent, "
                "which voids the bound. Pass them to fit as groups=... too."
            )
            return [Caveat(text, "void", warns=True)]
        if _follows_time(part):
            text = (
                f"{which} suggests ordered rows, not i.i.d. ones, so the bound is not guaranteed. "
                "If their order means nothing, use an int in its place."
            )
            return [Caveat(text, warns=True)]
    return []


def check_group_count(groups: Codes | None) -> list[Caveat]:
    """Explain the wide bound of groups that look like a category, such as sex or region."""
    if groups is None:
        return []
    count = int(groups.max()) + 1
    if count >= _FEWEST_GROUPS or groups.size < 5 * count:
        return []
    values = "1 value" if count == 1 else f"{count} values"
    text = f"groups has only {values}, and each counts as one sample. {NOT_SUBGROUPS}"
    return [Caveat(text, "guaranteed")]


def cloned_model(candidate: Candidate) -> list[Caveat]:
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
            return [Caveat(text, "guaranteed")]
    return []


def shared_study(candidates: list[Candidate]) -> list[Caveat]:
    """Notice, after the fit, an Optuna study through which members saw results on other rows.

    Each member gets a copy of a study in memory, so the user's own stays empty. One in a database
    is filled by all of them, and one that had finished trials may have seen any rows.
    """
    for search in filter(is_search, given_parts(candidates)):
        trials = getattr(getattr(search, "study", None), "trials", ())
        has_results = any(getattr(trial, "values", None) for trial in trials)
        if has_results and not isinstance(search, FrozenEstimator):
            text = (
                f"The study of the {type(search).__name__} holds trials that may have been scored "
                "on the held-out rows, so the bound is not guaranteed. Pass study=None, or a new "
                "study in memory."
            )
            return [Caveat(text, warns=True)]
    return []

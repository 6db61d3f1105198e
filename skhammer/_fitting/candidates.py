"""Expand estimators and grids into candidates, and build seeded members from them."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any, TypeVar

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ParameterGrid, ParameterSampler
from sklearn.utils.validation import check_is_fitted

from .. import _validation as validation
from .._data.splits import is_unseeded_splitter, seeded_copy
from .._stats.seeds import Stream, integer_seeds
from .._typing import Classifier, ClassifiersLike, GridLike, Params
from .wrappers import SCALARS, describe, final_step, parts_of, tags_of, unwrap_frozen

Model = TypeVar("Model")


@dataclass(frozen=True)
class Candidate:
    """One of the user's estimators, and one point of the grid."""

    estimator: Classifier
    params: Params
    position: int = 0  # Of the estimator in the user's list.

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    @cached_property
    def template(self) -> Classifier:
        """The estimator with the grid's parameters set. It is never fitted."""
        if not self.params:
            return self.estimator
        _check_reach(self.estimator, self.params)
        return self._clone_and_set()

    @cached_property
    def _needs_deep_copy(self) -> bool:
        """Whether ``clone`` leaves the model holding an object that may learn."""
        parts = [self.estimator, *self.params.values()]
        return any(map(_is_shared_by_clones, parts_of(parts)))

    def _clone_and_set(self) -> Classifier:
        """Clone and then set, as GridSearchCV does: not every configured model can be cloned."""
        model = clone(self.estimator)
        params = {name: clone(value, safe=False) for name, value in self.params.items()}
        if self._needs_deep_copy:
            model, params = _deep_copy((model, params))
        if params:
            model.set_params(**params)
        return model

    def build(self, seed: int) -> Classifier:
        """Return a new model, seeded wherever the user set no seed. A frozen one stays itself."""
        model = self._clone_and_set()
        _seed(model, _seeds_from(seed))
        return model

    def describe(self) -> str:
        return describe(unwrap_frozen(self.template))


def _is_shared_by_clones(value: object) -> bool:
    """Tell whether ``clone`` returns this very object, though it is not frozen."""
    if isinstance(value, FrozenEstimator):
        return False
    method = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
    return method is not BaseEstimator.__sklearn_clone__ and clone(value) is value


def _deep_copy(model: Model) -> Model:
    """Return a deep copy that keeps the frozen parts themselves."""
    frozen = {id(part): part for part in parts_of(model) if isinstance(part, FrozenEstimator)}
    try:
        return copy.deepcopy(model, frozen)
    except Exception:  # It holds a lock or a device. The check of predictions sees any harm.
        return model


def _check_reach(model: Classifier, params: Params) -> None:
    """Refuse a parameter that would be set on an object which all candidates share."""
    for name in params:
        owner: Any = model
        path = name.split("__")
        for depth, part in enumerate(path):
            if isinstance(owner, FrozenEstimator):
                whole = "__".join(path[:depth])
                raise ValueError(
                    f"param_grid sets {name!r} inside a FrozenEstimator, which every candidate "
                    f"shares. List whole frozen models under {whole!r} instead."
                )
            if depth == len(path) - 1 or not hasattr(owner, "get_params"):
                break
            prefix = "__".join(path[: depth + 1])
            owner = params[prefix] if prefix in params else owner.get_params(deep=True).get(part)


def _seeds_from(seed: int) -> Iterator[int]:
    """Yield a seed for each part of one member."""
    for offset in count():
        yield (seed + 1_000_003 * offset) % (2**31 - 1)


def _lacks_seed(model: object, params: Params) -> bool:
    """Tell whether a model takes a random_state and has none. CatBoost lists only what is set."""
    if "random_state" in params:
        return params["random_state"] is None
    unset = params.get("random_seed") is None and params.get("seed") is None
    return unset and "random_state" in inspect.signature(type(model).__init__).parameters


def _seed(value: object, seeds: Iterator[int]) -> None:
    """Seed each estimator and shuffling splitter, at any depth, whose random_state is None."""
    if isinstance(value, (*SCALARS, type, FrozenEstimator)):
        return
    if isinstance(value, dict):
        _seed(list(value.values()), seeds)
    elif isinstance(value, (list, tuple)):
        for item in value:
            _seed(item, seeds)
    elif isinstance(value, BaseEstimator):
        if getattr(value, "random_state", 0) is None:
            value.random_state = next(seeds)
        # A fresh clone's attributes are its parameters, and far quicker to reach.
        for name, item in vars(value).items():
            if not isinstance(item, SCALARS) and not name.startswith("_"):
                _seed(item, seeds)
    elif hasattr(value, "get_params"):
        params = value.get_params(deep=False)
        if hasattr(value, "set_params") and _lacks_seed(value, params):
            value.set_params(random_state=next(seeds))
        _seed(params, seeds)
    elif is_unseeded_splitter(value):
        splitter: Any = value
        splitter.random_state = next(seeds)


def is_collection(estimator: object) -> bool:
    """Tell whether this holds several estimators in a fixed order. An ensemble is only one."""
    single = hasattr(estimator, "get_params") or isinstance(estimator, str | Mapping | Set)
    return isinstance(estimator, Iterable) and not single


def _listed(estimator: ClassifiersLike) -> list[Classifier]:
    """List one estimator or several, stopping just past the limit."""
    value: Any = estimator
    if is_collection(value):
        return list(islice(value, validation.MAX_MEMBERS + 1))
    return [value]


def peek_estimators(estimator: ClassifiersLike) -> list[Classifier]:
    """List the user's estimators outside `fit`, where a generator must not be used up."""
    if isinstance(estimator, Iterator):
        return []
    return _listed(estimator)


def list_estimators(estimator: ClassifiersLike) -> list[Classifier]:
    """List and check the user's estimators: one, or any iterable of them."""
    estimators = _listed(estimator)
    if not estimators:
        wanted = "a classifier, or a list of at least one (a generator can be used only once)"
        raise validation.invalid("estimator", estimator, wanted)
    check_pool_size(len(estimators), "or more candidates")
    wanted = "a classifier such as SVC(), or a list of them (wrap a fitted one in FrozenEstimator)"
    for model in estimators:
        if isinstance(model, type) or not hasattr(model, "get_params"):
            raise validation.invalid("estimator", model, wanted)
    return estimators


def _other_kind(estimator: object) -> str | None:
    """Return the kind of an estimator that says it is no classifier."""
    tags = tags_of(estimator)
    if tags is None or tags.estimator_type == "classifier":
        return None
    return tags.estimator_type


def _check_kinds(candidates: list[Candidate]) -> None:
    """Refuse a regressor that the grid does not replace."""
    for candidate in candidates:
        kind = _other_kind(candidate.template)
        if kind:
            error = validation.invalid(
                "estimator", candidate.template, f"a classifier, not a {kind}"
            )
            raise ValueError(
                f"{error} Fit it with scikit-learn alone, and pass its losses on fresh rows to "
                "certify(losses.reshape(-1, 1), max_loss=...)."
            )


def check_pool_size(size: int, what: str = "candidates times splits") -> None:
    """Refuse more members than the limit."""
    remedy = "Use a smaller grid or fewer splits."
    validation.check_limit(what, size, validation.MAX_MEMBERS, remedy)


def grid_points(param_grid: GridLike, seed: int) -> Iterable[Params]:
    """Return the points of a user's ``param_grid``, without listing them."""
    if param_grid is None:
        return ParameterGrid({})
    if isinstance(param_grid, ParameterSampler) and param_grid.random_state is None:
        return seeded_copy(param_grid, integer_seeds(seed, Stream.CANDIDATES, 1)[0])
    if isinstance(param_grid, ParameterGrid | ParameterSampler):
        return param_grid
    if isinstance(param_grid, Iterator):  # ParameterGrid would use it up in checking it.
        return ParameterGrid(list(islice(param_grid, validation.MAX_MEMBERS + 1)))
    return ParameterGrid(param_grid)


def expand(estimators: list[Classifier], points: Iterable[Params]) -> list[Candidate]:
    """List the candidates: each estimator at each point. Too many are refused at once."""
    if isinstance(points, Sized):  # len() overflows on the largest grids.
        check_pool_size(points.__len__() * len(estimators), "candidates")
    listed = list(islice(points, validation.MAX_MEMBERS // len(estimators) + 1))
    check_pool_size(len(listed) * len(estimators), "or more candidates")
    if not listed:
        raise ValueError(
            "param_grid must be None, or a grid with at least one point; got none. "
            "A generator can be used only once."
        )
    if any(listed) and any(isinstance(model, FrozenEstimator) for model in estimators):
        raise ValueError(
            "param_grid cannot change a FrozenEstimator, which is already fitted. "
            "Pass a list of frozen models with no grid, or an estimator that is not frozen."
        )
    first_with_names: dict[frozenset[str], int] = {}
    for index, point in enumerate(listed):
        first_with_names.setdefault(frozenset(point), index)
    candidates = []
    for position, estimator in enumerate(estimators):
        configured = [Candidate(estimator, point, position) for point in listed]
        for index in first_with_names.values():
            _ = configured[index].template  # A misspelt name fails here, and not in each member.
        if _other_kind(estimator):
            _check_kinds(configured)
        candidates += configured
    return candidates


def _given_values(candidates: list[Candidate]) -> list[object]:
    """List the user's estimators and grid values, each object once."""
    values = {}
    for candidate in candidates:
        for value in (candidate.estimator, *candidate.params.values()):
            values[id(value)] = value
    return list(values.values())


def given_parts(candidates: list[Candidate]) -> Iterator[object]:
    """Yield all that the user's estimators and grid values hold."""
    return parts_of(_given_values(candidates))


def frozen_classifiers(candidates: list[Candidate]) -> list[FrozenEstimator]:
    """Return the frozen classifiers among the candidates, their last steps and the grid."""
    classifiers = {}
    for value in _given_values(candidates):
        step = final_step(value)
        if not isinstance(step, FrozenEstimator):
            continue
        try:
            if tags_of(step) is not None:
                check_is_fitted(step)
        except NotFittedError:
            raise ValueError(
                f"{step!r} is not fitted. Fit it on other rows before freezing it, or pass it "
                "without FrozenEstimator."
            ) from None
        if hasattr(step, "predict") and getattr(step, "classes_", None) is not None:
            classifiers[id(step)] = step
    return list(classifiers.values())

"""Expand estimators and grids into candidates, and build seeded members from them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from .._theory import checks

_NO_SEED = (str, int, float, type, type(None), FrozenEstimator)


@dataclass(frozen=True)
class Candidate:
    """One of the user's estimators, and one point of the grid."""

    estimator: Any
    params: dict[str, Any]
    position: int = 0  # Of the estimator in the user's list.

    @property
    def frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    @cached_property
    def template(self) -> Any:
        """The estimator with the grid's parameters set. It is never fitted."""
        if not self.params:
            return self.estimator
        model = clone(self.estimator)
        model.set_params(**clone(self.params, safe=False))
        return model

    def build(self, seed: int) -> Any:
        """Return a new model, seeded wherever the user set no seed. A frozen one stays itself."""
        model = clone(self.template)
        _seed(model, ((seed + 1_000_003 * offset) % (2**31 - 1) for offset in count()))
        return model

    def describe(self) -> str:
        model = self.estimator.estimator if self.frozen else self.template
        return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(model)).split())


def _seed(value: Any, seeds: Iterator[int]) -> None:
    """Seed each estimator and shuffling splitter, at any depth, whose random_state is None."""
    if isinstance(value, _NO_SEED):
        return
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _seed(item, seeds)
    elif isinstance(value, BaseEstimator):
        # A fresh clone's attributes are its parameters, and far quicker to reach.
        if getattr(value, "random_state", 0) is None:
            value.random_state = next(seeds)
        _seed([item for name, item in vars(value).items() if not name.startswith("_")], seeds)
    elif hasattr(value, "get_params"):
        params = value.get_params(deep=False)
        if params.get("random_state", 0) is None:
            value.set_params(random_state=next(seeds))
        _seed(params, seeds)
    elif is_unseeded_splitter(value):
        value.random_state = next(seeds)


def is_unseeded_splitter(value: Any) -> bool:
    unseeded = hasattr(value, "split") and getattr(value, "random_state", 0) is None
    return unseeded and bool(getattr(value, "shuffle", True))


def as_list(estimator: Any) -> list[Any]:
    return list(estimator) if isinstance(estimator, list | tuple) else [estimator]


def tags_of(estimator: Any) -> Tags | None:
    """Return the tags, or None for a model that only behaves like a scikit-learn one."""
    inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    if isinstance(inner, type) or not hasattr(inner, "__sklearn_tags__"):
        return None
    try:
        return get_tags(inner)
    except AttributeError:  # A Pipeline whose last step the grid has yet to fill in.
        return None


def is_pairwise(estimator: Any) -> bool:
    """Tell whether the columns of X stand for the rows that this estimator will be fitted on."""
    tags = None if isinstance(final_step(estimator), FrozenEstimator) else tags_of(estimator)
    return tags is not None and tags.input_tags.pairwise


def final_step(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline) and estimator.steps:
        estimator = estimator.steps[-1][1]
    return estimator


def _check_estimator(estimator: Any) -> None:
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise checks.invalid(
            "estimator",
            estimator,
            "a classifier such as SVC(), or a list of them (wrap a fitted one in FrozenEstimator)",
        )
    tags = tags_of(estimator)
    if tags is not None and tags.estimator_type not in (None, "classifier"):
        raise checks.invalid("estimator", estimator, f"a classifier, not a {tags.estimator_type}")


def check_pool_size(size: int, what: str = "candidates times splits") -> None:
    checks.check_limit(what, size, checks.MAX_MEMBERS, "Use a smaller grid or fewer splits.")


def expand(estimator: Any, param_grid: Any) -> list[Candidate]:
    """List the candidates: each estimator at each point of the grid."""
    estimators = as_list(estimator)
    if not estimators:
        raise checks.invalid("estimator", estimator, "a classifier, or a list of at least one")
    grid = param_grid
    if not isinstance(grid, ParameterGrid):
        grid = ParameterGrid({} if grid is None else grid)
    size = grid.__len__()  # len() overflows on the largest grids.
    if not size:
        raise checks.invalid("param_grid", param_grid, "None, or a grid with at least one point")
    check_pool_size(size * len(estimators), "candidates")
    if any(grid.param_grid) and any(isinstance(each, FrozenEstimator) for each in estimators):
        raise ValueError(
            "param_grid cannot change a FrozenEstimator, which is already fitted. "
            "Pass a list of frozen models with no grid, or an estimator that is not frozen."
        )
    for each in estimators:
        _check_estimator(each)
        for part in filter(None, grid.param_grid):  # A misspelt name fails here, not per member.
            _ = Candidate(each, {name: values[0] for name, values in part.items()}).template
    return [Candidate(each, params, i) for i, each in enumerate(estimators) for params in grid]


def frozen_classifiers(candidates: list[Candidate]) -> list[Any]:
    """Return the frozen classifiers among the candidates, their last steps and the grid."""
    found = {}
    for candidate in candidates:
        for value in (candidate.estimator, *candidate.params.values()):
            if isinstance(step := final_step(value), FrozenEstimator):
                found[id(step)] = step
    for step in found.values():
        if tags_of(step) is not None and not step.__sklearn_is_fitted__():
            raise ValueError(
                f"{step!r} is not fitted. Fit it on other rows before freezing it, or pass it "
                "without FrozenEstimator."
            )
    classifiers = (step for step in found.values() if hasattr(step, "predict"))
    return [step for step in classifiers if getattr(step, "classes_", None) is not None]

"""Look inside Pipelines, searches and frozen wrappers, and describe what is there."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeGuard

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from .._typing import Classifier, ClassifiersLike, Columns, Estimator, Table

SCALARS = (str, int, float, type(None))


class Hammer:
    """Marks this library's classifiers, for the layers that come before them."""

    estimator: ClassifiersLike
    certificate_: Any
    _upstream: str | None  # The hash of the Pipeline steps that it was fitted behind.
    get_params: Callable[..., dict[str, Any]]


class Search(Estimator, Protocol):
    """What scikit-learn's searches, and those that imitate them, have in common."""

    estimator: Classifier
    refit: object
    best_estimator_: Estimator
    cv_results_: Columns


def is_search(estimator: object) -> TypeGuard[Search]:
    """Recognise a search by its attributes, since other libraries' have no common base."""
    if isinstance(estimator, Hammer):  # It pays for its own choices.
        return False
    marks = ("param_grid", "param_distributions", "best_estimator_")
    return hasattr(estimator, "refit") and any(hasattr(estimator, name) for name in marks)


def is_pipeline(estimator: object) -> TypeGuard[Pipeline]:
    return isinstance(estimator, Pipeline)


def is_wrapper(estimator: object) -> bool:
    """Tell whether this is a Pipeline, a search or a frozen wrapper."""
    return isinstance(estimator, Pipeline | FrozenEstimator) or is_search(estimator)


def layers(
    estimator: object,
    *,
    fitted: bool = True,
    through: Callable[[object], object] | None = is_wrapper,
    first_step: bool = False,
) -> list[Any]:
    """List an estimator and those that it passes a call on to, from the outside in.

    The list ends at a layer that `through` rejects, or else at one that wraps nothing. A Pipeline
    leads to its last step, or to the first that acts.
    """
    chain: list[Any] = [estimator]
    while through is None or through(chain[-1]):
        layer = chain[-1]
        if isinstance(layer, FrozenEstimator) or (not fitted and is_search(layer)):
            chain.append(layer.estimator)
        elif is_pipeline(layer) and layer.steps:
            chain.append(_first_acting(layer) if first_step else layer.steps[-1][1])
        elif fitted and hasattr(layer, "best_estimator_"):
            chain.append(layer.best_estimator_)
        else:
            break
    return chain


def _first_acting(pipeline: Pipeline) -> object:
    for _, step in pipeline.steps:
        if not isinstance(step, str | None):
            return step
    return None


def final_step(estimator: object) -> object:
    """Return the step that predicts, through any depth of Pipelines."""
    return layers(estimator, through=is_pipeline)[-1]


def unwrap_frozen(estimator: object) -> object:
    """Return the model inside a ``FrozenEstimator``, or the estimator itself."""
    if isinstance(estimator, FrozenEstimator):
        return estimator.estimator
    return estimator


def steps_before(outer: list[Estimator]) -> list[tuple[str, Any]]:
    """Return the steps that act on rows on their way down these layers, so no "passthrough"."""
    steps = []
    for pipeline in filter(is_pipeline, outer):
        steps += pipeline.steps[:-1]
    return [(name, step) for name, step in steps if not isinstance(step, str | None)]


def through_steps(outer: list[Estimator], X: Table) -> Table:
    """Transform rows on their way down these layers, for a method that no Pipeline passes on."""
    for _, step in steps_before(outer):
        if hasattr(step, "transform"):
            X = step.transform(X)
    return X


def steps_by_prefix(estimator: object, prefix: str = "") -> dict[str, object]:
    """Return every step that is no Pipeline, by the prefix that its fit parameters take."""
    if not is_pipeline(estimator):
        return {prefix: estimator}
    steps = {}
    for name, step in estimator.steps:
        steps.update(steps_by_prefix(step, f"{prefix}{name}__"))
    return steps


def parts_of(value: object) -> Iterator[object]:
    """Yield an estimator and all that its parameters hold, but nothing inside a frozen one."""
    yield value
    items: Iterable[object]
    if isinstance(value, dict):
        items = value.values()
    elif isinstance(value, list | tuple):
        items = value
    elif hasattr(value, "get_params") and not isinstance(value, type | FrozenEstimator):
        items = value.get_params(deep=False).values()
    else:
        return
    for item in items:
        if not isinstance(item, SCALARS):
            yield from parts_of(item)


def splits_by_group(estimator: object) -> bool:
    """Tell whether the estimator has a splitter of its own that needs groups."""
    cv = getattr(estimator, "cv", None)
    return hasattr(cv, "split") and bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def tags_of(estimator: object) -> Tags | None:
    """Return the tags, or None for a model that only behaves like a scikit-learn one."""
    inner = unwrap_frozen(estimator)
    if isinstance(inner, type) or not hasattr(inner, "__sklearn_tags__"):
        return None
    try:
        return get_tags(inner)
    except AttributeError:  # A Pipeline whose last step the grid has yet to fill in.
        return None


def is_pairwise(estimator: object) -> bool:
    """Tell whether the columns of X stand for the rows that this estimator will be fitted on."""
    if isinstance(final_step(estimator), FrozenEstimator):
        return False
    tags = tags_of(estimator)
    return tags is not None and tags.input_tags.pairwise


def describe(model: object) -> str:
    """Return a repr on one line, less the memory addresses that differ between runs."""
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(model)).split())


def describe_choices(model: object) -> str:
    """Complete a fitted member's description with the parameters that any search in it chose."""
    choices = []
    for layer in layers(model, through=None):
        if isinstance(layer, FrozenEstimator):
            continue
        params = getattr(layer, "best_params_", None)
        if isinstance(params, Mapping) and params:
            choices.append(", ".join(f"{name}={describe(value)}" for name, value in params.items()))
    if not choices:
        return ""
    return ", which chose " + ", and then ".join(choices)

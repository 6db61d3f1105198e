"""Decide which fit parameters go to which of the user's estimators."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from .._data.dataset import Dataset
from .._fitting.candidates import is_collection
from .._fitting.tuning import Scorer, weights_for
from .._fitting.wrappers import Hammer, is_pipeline, is_search, layers, steps_by_prefix
from .._typing import Classifier, Params
from .._validation import extend_message


def _trainable(hammer: Hammer, estimators: list[Classifier]) -> dict[int, str]:
    """Name each estimator that will be fitted, by its position."""
    several = is_collection(hammer.estimator)
    names = {}
    for position, estimator in enumerate(estimators):
        if not isinstance(estimator, FrozenEstimator):
            names[position] = f"estimator_{position}" if several else "estimator"
    return names


def _passes_score_on(estimator: object) -> bool:
    return is_pipeline(estimator) or is_search(estimator)


def _weights_request(estimator: object) -> object:
    """Return what the model behind a Pipeline or a search has asked of weights for ``score``."""
    estimator = layers(estimator, fitted=False, through=_passes_score_on)[-1]
    request = get_routing_for_object(estimator)
    if not hasattr(request, "score"):  # A router, which may have requests of its own too.
        if request.consumes("score", ["sample_weight"]):
            return True
        if not isinstance(estimator, BaseEstimator):
            return None
        request = BaseEstimator.get_metadata_routing(estimator)
    return request.score.requests.get("sample_weight")


def _self_request(hammer: Hammer, estimators: list[Classifier]) -> MetadataRequest:
    """Return the hammer's requests. Its ``score`` takes weights as the user's estimators do."""
    request = get_routing_for_object(BaseEstimator.get_metadata_routing(hammer))
    if request.score.requests.get("sample_weight", False) is None:
        asked = set(map(_weights_request, estimators)) - {None}
        if len(asked) == 1:
            request.score.add_request(param="sample_weight", alias=asked.pop())
    return request


def scorer_route(position: int) -> str:
    return f"scorer_{position}" if position else "scorer"


def router(
    hammer: Hammer, estimators: list[Classifier], scorers: Mapping[str, Scorer]
) -> MetadataRouter:
    """Route from the hammer's ``fit`` to itself, to each estimator's, and to any scorers."""
    routes = MetadataRouter(owner=type(hammer).__name__)
    routes.add_self_request(_self_request(hammer, estimators))
    for position, scorer in enumerate(scorers.values()):
        to_score = MethodMapping().add(caller="fit", callee="score")
        if position == 0:
            to_score.add(caller="score", callee="score")
        routes.add(method_mapping=to_score, **{scorer_route(position): scorer})
    to_fit = MethodMapping().add(caller="fit", callee="fit")
    for position, name in _trainable(hammer, estimators).items():
        routes.add(method_mapping=to_fit, **{name: estimators[position]})
    return routes


def explain_lost_groups(error: BaseException) -> None:
    """Name the way out, if this error says that groups went astray inside a member."""
    if isinstance(error, TypeError | ValueError) and "'groups'" in str(error):
        way = "Give it an int for cv: splits inside a member play no part in the bound."
        if not get_config()["enable_metadata_routing"]:
            way += " Or call sklearn.set_config(enable_metadata_routing=True) first."
        extend_message(error, f"The groups cannot reach a splitter inside the member. {way}")


def route(
    hammer: Hammer,
    estimators: list[Classifier],
    params: Params,
    groups: ArrayLike | None,
    scorers: Mapping[str, Scorer],
    data: Dataset,
) -> Dataset:
    """Add the parameters of ``fit`` to the data. One that nobody would get is an error."""
    passed = {name: value for name, value in params.items() if value is not None}
    trainable = _trainable(hammer, estimators)
    if passed and not trainable:
        raise ValueError(
            f"fit got {', '.join(passed)}, but frozen members are not fitted and the bound takes "
            "no weights. Leave it out."
        )
    for name in passed:
        if groups is None and name.endswith("__groups"):
            raise ValueError(
                f"fit got {name} but no groups, so its own splits would cut through the groups "
                "and void the bound. Pass groups=..., which also reaches the steps that need them."
            )

    fit_params: dict[int, Params] = {}
    score_params: dict[str, object] = {}
    if not get_config()["enable_metadata_routing"] or (groups is None and not passed):
        for position in trainable:
            fit_params[position] = _meant_nones(estimators[position], params) | passed
        for name, scorer in scorers.items():
            score_params |= _addressed(name, weights_for(scorer, passed.get("sample_weight")))
        data = replace(data, inner_groups=indexable(groups)[0])
        return data.with_params(fit_params, score_params)

    if groups is not None:
        passed["groups"] = groups
    source: object = hammer
    if isinstance(hammer.estimator, Iterator):  # It is used up, so the hammer's router is empty.
        source = router(hammer, estimators, scorers)
    routed = process_routing(source, "fit", **passed)
    for position, name in trainable.items():
        fit_params[position] = dict(routed[name].fit)
    for position, name in enumerate(scorers):
        score_params |= _addressed(name, routed[scorer_route(position)].score)
    return data.with_params(fit_params, score_params)


def _addressed(name: str, params: Params) -> Params:
    return {f"{name}__{keyword}": value for keyword, value in params.items()}


def _meant_nones(estimator: object, params: Params) -> dict[str, object]:
    """Return the parameters of None that an estimator's fit names. They may replace a default."""
    nones: dict[str, object] = {}
    for name, value in params.items():
        if value is None and _names_parameter(estimator, name):
            nones[name] = None
    return nones


def _names_parameter(estimator: object, name: str) -> bool:
    """Tell whether the fit that a parameter is addressed to has it in its signature."""
    keyword = name.split("__")[-1]
    step = steps_by_prefix(estimator).get(name.removesuffix(keyword))
    if step is None:
        return has_fit_parameter(estimator, name)
    return has_fit_parameter(step, keyword)

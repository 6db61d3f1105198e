"""Decide which fit parameters go to which of the user's estimators."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from .._fitting.candidates import is_collection
from .._fitting.scoring import Scorer, weights_for
from .._fitting.wrappers import is_pipeline, is_search, layers, steps_by_prefix
from .._typing import Classifier, ClassifiersLike, Params
from .._validation import extend_message


class MetaEstimator(Protocol):
    """A hammer estimator, as far as routing is concerned."""

    @property
    def estimator(self) -> ClassifiersLike: ...


def _trainable(hammer: MetaEstimator, estimators: list[Classifier]) -> dict[int, str]:
    """Name each estimator that will be fitted, by its position."""
    several = is_collection(hammer.estimator)
    return {
        i: f"estimator_{i}" if several else "estimator"
        for i, each in enumerate(estimators)
        if not isinstance(each, FrozenEstimator)
    }


def _weights_request(estimator: object) -> object:
    """Return what the model behind a Pipeline or a search has asked of weights for ``score``."""
    estimator = layers(estimator, fitted=False, through=lambda x: is_pipeline(x) or is_search(x))[
        -1
    ]
    request = get_routing_for_object(estimator)
    if not hasattr(request, "score"):  # A router, which may have requests of its own too.
        if request.consumes("score", ["sample_weight"]):
            return True
        if not isinstance(estimator, BaseEstimator):
            return None
        request = BaseEstimator.get_metadata_routing(estimator)
    return request.score.requests.get("sample_weight")


def _own(hammer: MetaEstimator, estimators: list[Classifier]) -> MetadataRequest:
    """Return the hammer's requests. Its ``score`` takes weights as the user's estimators do."""
    request = get_routing_for_object(BaseEstimator.get_metadata_routing(hammer))
    if request.score.requests.get("sample_weight", False) is None:
        asked = {_weights_request(each) for each in estimators} - {None}
        if len(asked) == 1:
            request.score.add_request(param="sample_weight", alias=asked.pop())
    return request


def router(
    hammer: MetaEstimator, estimators: list[Classifier], scorer: Scorer | None = None
) -> MetadataRouter:
    """Route from the hammer's ``fit`` to itself, to each estimator's, and to any scorer."""
    routes = {name: estimators[i] for i, name in _trainable(hammer, estimators).items()}
    mapping = MethodMapping().add(caller="fit", callee="fit")
    own = MetadataRouter(owner=type(hammer).__name__).add_self_request(_own(hammer, estimators))
    if scorer is not None:
        scoring = MethodMapping().add(caller="fit", callee="score")
        own.add(method_mapping=scoring.add(caller="score", callee="score"), scorer=scorer)
    return own.add(method_mapping=mapping, **routes)


def _names_parameter(estimator: object, name: str) -> bool:
    """Tell whether the fit that a parameter is addressed to has it in its signature."""
    keyword = name.split("__")[-1]
    step = steps_by_prefix(estimator).get(name.removesuffix(keyword))
    return has_fit_parameter(estimator, name) if step is None else has_fit_parameter(step, keyword)


@contextmanager
def explaining_lost_params(groups: ArrayLike | None, params: Params) -> Iterator[None]:
    """Name the way out where groups, or unlabelled rows, went astray inside a member."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if groups is not None and "'groups'" in str(error):
            way = "Give it an int for cv: splits inside a member play no part in the bound."
            if not get_config()["enable_metadata_routing"]:
                way += " Or call sklearn.set_config(enable_metadata_routing=True) first."
            extend_message(error, f"The groups cannot reach a splitter inside the member. {way}")
        elif "X_unlabeled" in params and "X_unlabeled" in str(error):
            extend_message(error, "Only a search with refit=True uses X_unlabeled itself.")
        raise


class Routed(NamedTuple):
    """The fit parameters of each estimator, and the scorer's parameters."""

    fit: list[Params]
    score: Params
    inner_groups: ArrayLike | None  # For the splitters inside members, where routing is off.


def route(
    hammer: MetaEstimator,
    estimators: list[Classifier],
    params: Params,
    groups: ArrayLike | None,
    scorer: Scorer | None,
) -> Routed:
    """Share out the parameters of ``fit``. One that nobody would get is an error."""
    nones = [name for name, value in params.items() if value is None and name != "sample_weight"]
    params = {name: value for name, value in params.items() if value is not None}
    trainable = _trainable(hammer, estimators)
    if params and not trainable:
        raise ValueError(
            f"fit got {', '.join(params)}, but frozen members are not fitted and the bound takes "
            "no weights. Leave it out."
        )
    if groups is None and (nested := [name for name in params if name.endswith("__groups")]):
        raise ValueError(
            f"fit got {nested[0]} but no groups, so its own splits would cut through the groups "
            "and void the bound. Pass groups=..., which also reaches the steps that need them."
        )
    with_groups = params if groups is None else {**params, "groups": groups}
    if get_config()["enable_metadata_routing"] and with_groups:
        # A generator has been used up by now, so the hammer's own router would be empty.
        used_up = isinstance(hammer.estimator, Iterator)
        source = router(hammer, estimators, scorer) if used_up else hammer
        routed = process_routing(source, "fit", **with_groups)
        chosen: dict[int, Params] = {i: dict(routed[name].fit) for i, name in trainable.items()}
        score: Params = {} if scorer is None else dict(routed["scorer"].score)
        groups = None  # They are among the routed parameters.
    else:
        chosen = dict.fromkeys(trainable, params)
        for i in trainable if nones else ():  # None may switch off a parameter's default.
            named = (name for name in nones if _names_parameter(estimators[i], name))
            chosen[i] = dict.fromkeys(named) | dict(chosen[i])
        score = {} if scorer is None else weights_for(scorer, params.get("sample_weight"))
    return Routed([chosen.get(i, {}) for i in range(len(estimators))], score, groups)

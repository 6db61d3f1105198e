"""Find the certificate inside Pipelines and searches, and make it pay for them."""

from collections.abc import Mapping
from itertools import chain
from typing import Any, TypeGuard

from sklearn import model_selection
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._certificate.claims import announce
from .._checks.hashes import is_current
from .._checks.steps import check_same_steps, check_steps
from .._checks.surroundings import check_outer_splits
from .._fitting.candidates import Candidate
from .._fitting.wrappers import Hammer, Search, is_search, layers
from .._typing import Estimator
from .certificate import Certificate, reissue


def _cannot_count(search: Search, reason: str, remedy: str) -> ValueError:
    """Build the error for a search that no bound can pay for."""
    return ValueError(
        f"Cannot count the choices of this {type(search).__name__}, so no bound can pay for "
        f"them: {reason}. {remedy}"
    )


def _may_differ(estimator: Estimator, delta: float) -> bool:
    """Tell whether the hammer in this unfitted nest has another delta, or a search sets its own."""
    for layer in layers(estimator, fitted=False):
        if isinstance(layer, Hammer) and layer.get_params(deep=False)["delta"] != delta:
            return True
        if _is_live_search(layer):
            space: Any = getattr(layer, "param_grid", getattr(layer, "param_distributions", {}))
            names = space if isinstance(space, Mapping) else chain(*space)
            if any(name.split("__")[-1] == "delta" for name in names):
                return True
    return False


def _behaves_as(kind: type) -> type:
    """Return scikit-learn's class behind a subclass that overrides none of its methods."""
    added: set[str] = set()
    for base in kind.__mro__:
        if base.__module__.startswith("sklearn."):
            return base if added.isdisjoint(dir(base)) else kind
        for name, value in vars(base).items():
            # scikit-learn itself gives every subclass its set_fit_request.
            if hasattr(value, "__get__") and not name.endswith(("__", "_request")):
                added.add(name)
    return kind


def _count_choices(search: Search, delta: float) -> int:
    """Count the models that the search could have returned, from a list fixed beforehand."""
    kind = _behaves_as(type(search))
    if kind in (model_selection.GridSearchCV, model_selection.RandomizedSearchCV):
        count = len(search.cv_results_["params"])
    elif kind.__module__.startswith("sklearn.") and hasattr(search, "n_candidates_"):
        # Successive halving only ever drops candidates, but may stop at any value of a parameter.
        halving: Any = search
        count = halving.n_candidates_[0]
        if halving.resource != "n_samples":
            count *= halving.n_iterations_
    else:
        raise _cannot_count(
            search,
            "it may be an adaptive search, which makes up its candidates as it sees the data",
            "Put the search inside HammerClassifier, or use GridSearchCV or RandomizedSearchCV.",
        )
    for params in search.cv_results_["params"]:
        if _may_differ(Candidate(search.estimator, params).template, delta):
            raise _cannot_count(
                search,
                "delta itself varies among its candidates",
                "Fix delta before seeing the data, and take it out of the grid.",
            )
    return int(count)


def find_hammer(fitted: Estimator) -> tuple[list[Estimator], Hammer]:
    """Return the layers around a fitted hammer estimator, from the outside in, and that itself."""
    nest = layers(fitted)
    *outer, hammer = nest
    for search in filter(_is_live_search, nest):
        if not search.refit:
            raise ValueError(
                "A search with refit=False keeps no model to certify. Pass refit=True."
            )
        check_is_fitted(search)
    if not isinstance(hammer, Hammer):
        raise ValueError(
            f"{type(hammer).__name__} has no certificate. Pass a HammerClassifier or another "
            "hammer estimator, or a Pipeline or search that ends in one. Any other wrapper changes "
            "the predictions, so it belongs inside the hammer estimator."
        )
    check_is_fitted(hammer)
    return outer, hammer


def _is_live_search(layer: object) -> TypeGuard[Search]:
    """A frozen search has the attributes of the search inside it, which is a layer of its own."""
    return is_search(layer) and not isinstance(layer, FrozenEstimator)


def get_certificate(fitted: Estimator) -> Certificate:
    """Return the certificate of a hammer estimator, as it stands inside Pipelines and searches.

    Through a search over G candidates, every bound is recomputed at ``delta / G`` and
    ``n_choices`` is G. By the union bound it then holds with probability ``1 - delta``, however
    the search chose.

    Behind a Pipeline step that learnt from the held-out rows, this warns and ``guaranteed`` is
    False. The figures are kept if the step is known to ignore the labels, and else are trivial.

    Parameters
    ----------
    fitted : estimator
        A fitted hammer estimator, such as :class:`HammerGridSearchCV`, or any nest of Pipelines
        and scikit-learn's searches that ends in one. Pass the outermost object.

    Returns
    -------
    certificate : Certificate

    Raises
    ------
    ValueError
        If there is no hammer estimator inside, or the choices cannot be counted: the search is
        not scikit-learn's own or a subclass that overrides nothing, or `delta` varies among its
        candidates.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> from sklearn.svm import SVC
    >>> from skhammer import HammerClassifier, get_certificate, neg_bound_scorer
    >>> hammer = HammerClassifier(SVC(), cv=0.4, random_state=0)
    >>> search = GridSearchCV(hammer, {"estimator__C": [1, 10]}, scoring=neg_bound_scorer)
    >>> get_certificate(search.fit(*load_iris(return_X_y=True))).n_choices
    2
    """
    outer, hammer = find_hammer(fitted)
    searches = list(filter(_is_live_search, outer))
    n_to_pay, certificate = getattr(hammer, "_unpaid", (0, hammer.certificate_))
    if len(searches) < n_to_pay:
        certificate = hammer.certificate_
    caveats = check_same_steps(outer, hammer._upstream)
    if not caveats:
        # The release that wrote a hash of another kind cleared the user's classes without a tag.
        is_older = hammer._upstream is not None and not is_current(hammer._upstream)
        caveats = check_steps(outer, trust_own_classes=is_older and certificate.guaranteed)
    n_choices = 1
    for search in searches:
        n_choices *= _count_choices(search, certificate.delta)
        if certificate.unit == "row" and not getattr(hammer, "_got_groups", False):
            caveats += check_outer_splits(search)
    announce(caveats)
    if n_choices == 1 and not caveats:
        return certificate
    return reissue(certificate, n_choices, caveats)


def neg_bound_scorer(estimator: Estimator, X: object, y: object) -> float:
    """Score a fitted estimator by minus the bound on its loss, for ``scoring=``.

    For a bound from below, as on an F1, that is the bound minus 1. X and y are not used.

    The best of several such scores is not a valid bound. Report ``get_certificate(search)``,
    which pays for the choice.

    Parameters
    ----------
    estimator : estimator
        A fitted hammer estimator, or a Pipeline or search that ends in one.
    X, y : object
        Ignored. The bound comes from the rows of the estimator's own fit.

    Returns
    -------
    score : float
    """
    evidence = get_certificate(estimator)._evidence
    return -evidence.upper(evidence.lead).item()

"""Repeat a certified fit over seeds, beside rows that it never sees."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import Pipeline

from .._certificates.certificate import Certificate
from .._estimators.base import BaseHammer
from .._estimators.nesting import get_certificate, layers
from .._pool import workers
from .._pool.candidates import Candidate, is_pairwise
from .._pool.dataset import Dataset, take, take_columns, take_params
from .._pool.labels import check_costs, encode
from .._pool.losses import score
from .._pool.splits import Split, Splits
from .._theory import checks
from .._theory.seeds import Stream, as_seed, integer_seeds

_FIELDS = ("bound", "average_bound", "sharp_average_bound", "empirical_risk", "n_samples")


def _groups_keyword(nest: list[Any]) -> str:
    """Return the fit parameter by which groups reach the hammer."""
    if get_config()["enable_metadata_routing"]:
        return "groups"
    if not all(isinstance(layer, Pipeline) for layer in nest[:-1]):
        raise ValueError(
            "groups cannot reach a hammer estimator through a search. Call "
            "sklearn.set_config(enable_metadata_routing=True) first, or use HammerSearchCV."
        )
    return "__".join([*(layer.steps[-1][0] for layer in nest[:-1]), "groups"])


def _test_risk(model: Any, data: Dataset, split: Split, columns: Any) -> float:
    """Measure the loss that the model's certificate is about."""
    *_, hammer = layers(model, fitted=True)
    classes = np.union1d(data.classes, hammer.classes_)
    costs = None if hammer.cost_matrix is None else check_costs(hammer.cost_matrix, classes)[0]
    data = replace(
        data, classes=classes, codes=encode(data.classes, classes)[data.codes], costs=costs
    )
    result = score(model, data, split[1], columns)
    return result.loss / result.samples


def _repeat(task: tuple[Any, int, Split], data: Dataset) -> tuple[Certificate, float, float]:
    estimator, seed, split = task
    model, train = Candidate(estimator, {}).build(seed), split[0]
    *_, hammer = layers(model, fitted=False)
    hammer.set_params(random_state=seed)
    columns = train if is_pairwise(model) else None
    X = take(data.X, train)
    params = take_params(data.params[0], train, data.n_rows)
    start = time.perf_counter()
    model.fit(X if columns is None else take_columns(X, train), data.labels(train), **params)
    elapsed = time.perf_counter() - start
    return get_certificate(model), _test_risk(model, data, split, columns), elapsed


def cross_certify(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    n_repeats: int = 10,
    test_size: float = 0.25,
    params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    random_state: Any = None,
) -> dict[str, Any]:
    """Fit and certify repeatedly, and measure each result on test rows that it never saw.

    Each repeat has its own label-blind test split and its own seed. Each bound holds on its
    own, as :func:`get_certificate` states. Report their mean and spread: the smallest of them is
    not a valid bound.

    Parameters
    ----------
    estimator : estimator
        A hammer estimator, or a Pipeline or search that ends in one. It is cloned, and the
        hammer's ``random_state`` is replaced in each repeat.
    X, y, groups
        As for :meth:`HammerClassifier.fit`.
    n_repeats : int, default=10
        The number of repeats.
    test_size : float, default=0.25
        The share of rows, or of groups, that each repeat keeps away from the estimator.
    params : dict, default=None
        Passed to ``fit``, and sliced where they have one entry per row.
    n_jobs : int, default=None
        The number of repeats to run at once.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds everything. The same integer gives different estimators the same test rows.

    Returns
    -------
    results : dict of columns
        One row per repeat, ready for a DataFrame: ``bound``, ``average_bound``,
        ``sharp_average_bound``, ``empirical_risk``, ``n_samples``, ``test_risk`` (the error rate
        or cost on the test rows), ``guaranteed``, ``fit_time`` and ``certificate``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skhammer import HammerClassifier, cross_certify
    >>> X, y = load_iris(return_X_y=True)
    >>> results = cross_certify(HammerClassifier(GaussianNB()), X, y, n_repeats=3, random_state=0)
    >>> results["bound"] > results["test_risk"]
    array([ True,  True,  True])
    """
    nest = list(layers(estimator, fitted=False))
    if not isinstance(nest[-1], BaseHammer) or any(isinstance(x, FrozenEstimator) for x in nest):
        wanted = "a hammer estimator such as HammerClassifier(model), or end in one, and not frozen"
        raise checks.invalid("estimator", estimator, wanted)
    n_repeats = checks.check_integer("n_repeats", n_repeats, 1)
    cv = ShuffleSplit(n_repeats, test_size=checks.check_share("test_size", test_size))
    workers.check_options(n_jobs, verbose)
    params = dict(params or {})
    if any(name.split("__")[-1] == "groups" for name in params):
        raise ValueError(
            "params holds groups. Pass groups=..., so that the test split has them too."
        )
    if groups is not None:
        params[_groups_keyword(nest)] = groups
    data = Dataset.check(X, y, groups, None, [params], [])
    seed = as_seed(random_state)
    splits = Splits(cv, data, seed)
    seeds = integer_seeds(seed, Stream.REPEATS, n_repeats)
    tasks = ((estimator, each, split) for each, split in zip(seeds, splits, strict=True))
    with workers.start(data, n_jobs, verbose, n_repeats) as team:
        done = dict(team.map(_repeat, enumerate(tasks)))
    certificates, risks, times = zip(*(done[i] for i in range(n_repeats)), strict=True)
    return {
        **{name: np.array([getattr(each, name) for each in certificates]) for name in _FIELDS},
        "test_risk": np.array(risks),
        "guaranteed": np.array([each.guaranteed for each in certificates]),
        "fit_time": np.array(times),
        "certificate": list(certificates),
    }

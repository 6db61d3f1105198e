"""Repeat a certified fit over seeds, beside rows that it never sees."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import Pipeline

from .. import _validation as validation
from .._certificate.claims import as_label
from .._data.dataset import Dataset, check_indexes
from .._data.labels import encode
from .._data.splits import Splits
from .._data.subgroups import Subgroups
from .._evaluation.nesting import find_hammer, get_certificate
from .._evaluation.verify_counts import metric_to_count
from .._fitting.candidates import Candidate
from .._fitting.jobs import (
    Evaluation,
    Failure,
    Job,
    Workers,
    check_options,
    evaluate_lead,
    run_job,
    start_workers,
)
from .._fitting.predictions import predict_rows, threshold_outcomes
from .._fitting.wrappers import layers
from .._metrics.base import Metric
from .._metrics.counts import Counts
from .._metrics.measurements import positive_position, requested_metrics
from .._metrics.targets import Confusion
from .._stats.seeds import Stream, as_seed, integer_seeds
from .._typing import Classifier, Columns, Params, RandomStateLike, Rows, SubgroupsLike, Table
from .base import BaseHammer
from .base_target import TargetClassifier
from .checkpoint import Checkpoint, Repeat
from .holdout import Holdout
from .targets import HammerThresholdClassifier

# The columns of the results, each with what a repeat that failed gets there.
_IF_FAILED = {
    "bound": np.nan,
    "average_bound": np.nan,
    "sharp_average_bound": np.nan,
    "empirical_risk": np.nan,
    "n_samples": 0,
    "test_risk": np.nan,
    "guaranteed": False,
    "fit_time": np.nan,
}


def cross_certify(
    estimator: Classifier,
    X: Table,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    n_repeats: int = 10,
    test_size: float = 0.25,
    holdout_size: float | None = None,
    metrics: str | Sequence[str] | None = None,
    pos_label: object = None,
    delta: float | None = None,
    params: Params | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    random_state: RandomStateLike = None,
) -> Columns:
    """Fit and certify repeatedly, and measure each result on test rows that it never saw.

    Each repeat has its own label-blind test split and its own seed. Each bound holds on its
    own, as :func:`get_certificate` states. Report their mean and spread: the smallest of them is
    not a valid bound.

    Parameters
    ----------
    estimator : estimator
        A hammer estimator, or a Pipeline or search that ends in one. It is cloned, and the
        hammer's ``random_state`` is replaced in each repeat. Any other classifier gets the usual
        practice, to compare with: one fit, and an exact bound on a holdout.
    X : array-like, sparse matrix, data frame or list, of length n_samples
        Anything that the model accepts.
    y : array-like of shape (n_samples,)
        The labels, of at least two classes.
    groups : array-like of shape (n_samples,), default=None
        The patient, document or other independent unit that each row belongs to. The test splits
        keep groups whole, and the estimator gets them too.
    n_repeats : int, default=10
        The number of repeats.
    test_size : float, default=0.25
        The share of rows, or of groups, that each repeat keeps away from the estimator.
    holdout_size : float, default=None
        For a plain classifier, the share of the other rows that it is certified on and not fitted
        on. None is 0.4, which the searches hold out too.
    metrics : str or list of str, default=None
        For a plain classifier, the metrics to claim, as :func:`certify_model` takes them. The first
        leads. They do not steer its fit. A hammer estimator has its own.
    pos_label : label, default=None
        For a plain classifier, the positive class of those metrics. It has a default only where
        the labels are 0 and 1, -1 and 1, or booleans.
    delta : float, default=None
        For a plain classifier, the probability that a bound is false. None is 0.05.
    params : dict, default=None
        Passed to ``fit``, and sliced where they have one entry per row.
    checkpoint : path, default=None
        A file to which each repeat is added as it finishes. The same call then runs those that
        are missing, after one stored repeat to confirm the file. A file from another call is
        refused, and left as it is.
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
        ``sharp_average_bound``, ``empirical_risk``, ``n_samples``, ``test_risk``, ``guaranteed``,
        ``fit_time`` and ``certificate``. ``bound`` is the printed figure. The two risks are losses,
        so beside a bound on an F1 or a recall they are 1 minus that metric. ``test_risk`` is NaN
        if a threshold let no test row through. A repeat that fails has NaN figures, no samples and
        the certificate None, and a ``FitFailedWarning`` gives its error. If all fail, it is raised.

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
    options = {
        "holdout_size": holdout_size,
        "metrics": metrics,
        "pos_label": pos_label,
        "delta": delta,
    }
    options = {name: value for name, value in options.items() if value is not None}
    model = _as_hammer(estimator, options)
    n_repeats = validation.check_integer("n_repeats", n_repeats, 1)
    validation.check_limit("repeats", n_repeats, validation.MAX_MEMBERS, "Use fewer.")
    test_size = validation.check_share("test_size", test_size)
    check_options(n_jobs, verbose)
    params = _fit_params(model, params, groups)
    check_indexes(X, y, groups, params)
    data = Dataset.check(X, y, groups).with_params({0: params}, {})
    _check_pos_label(layers(model, fitted=False)[-1], data)

    seed = as_seed(random_state)
    file = None
    to_do = set(range(n_repeats))
    n_runs = n_repeats
    if checkpoint is not None:
        settings = {"n_repeats": n_repeats, "test_size": test_size, **options}
        file = Checkpoint(
            checkpoint, estimator, data, settings, seed, seed_is_fixed=random_state is not None
        )
        seed = file.seed
        to_do -= file.repeats.keys()
        if file.repeats:
            n_runs = len(to_do) + 1  # One runs again, to confirm the file.

    splits = Splits(ShuffleSplit(n_repeats, test_size=test_size), data, seed)
    with start_workers(data, n_jobs, verbose, n_runs) as workers:
        if file is not None:
            model = file.confirm(model, partial(_run_again, workers, splits, seed))
        outcomes = workers.map(_repeat, _jobs(model, splits, seed, to_do))
        repeats = _gather(outcomes, file, n_repeats)
    return _as_columns(repeats)


def _as_hammer(estimator: Classifier, options: dict[str, Any]) -> Classifier:
    """Return a nest that ends in a hammer estimator: the user's, or a holdout for a plain one."""
    nest = layers(estimator, fitted=False)
    can_fit = hasattr(estimator, "fit") and hasattr(nest[-1], "predict")
    if not can_fit or any(isinstance(layer, FrozenEstimator) for layer in nest):
        wanted = "a hammer estimator or a plain classifier, and not frozen"
        raise validation.invalid("estimator", estimator, wanted)
    if not isinstance(nest[-1], BaseHammer):
        return Holdout(estimator, **options)
    if options:
        raise ValueError(
            f"{next(iter(options))} is for a plain classifier, and {type(nest[-1]).__name__} has "
            "its own parameters. Set it there."
        )
    return estimator


def _check_pos_label(hammer: BaseHammer, data: Dataset) -> None:
    """Refuse a missing positive class at once, and not in every repeat."""
    requested = requested_metrics(getattr(hammer, "metrics", None), data.unit, {})
    is_needed = any(metric.takes_class and not metric.needs_scores for metric in requested)
    has_target = isinstance(hammer, HammerThresholdClassifier)
    if (is_needed or has_target) and getattr(hammer, "pos_label", None) is None:
        positive_position(None, data.classes)


def _fit_params(model: Classifier, params: Params | None, groups: ArrayLike | None) -> Params:
    """Return the parameters of each repeat's fit, with the groups addressed to the hammer."""
    params = {} if params is None else dict(params)
    for name in params:
        if name.split("__")[-1] == "groups":
            raise ValueError(
                "params holds groups. Pass groups=..., so that the test split has them too."
            )
    if groups is None:
        return params
    prefix = ""
    if not get_config()["enable_metadata_routing"]:
        for layer in layers(model, fitted=False)[:-1]:
            if not isinstance(layer, Pipeline):
                raise ValueError(
                    "groups cannot reach a hammer estimator through a search. Call "
                    "sklearn.set_config(enable_metadata_routing=True) first, or use "
                    "HammerGridSearchCV."
                )
            prefix += f"{layer.steps[-1][0]}__"
    return {**params, f"{prefix}groups": groups}


class _Reseeded(Candidate):
    """A nest whose hammer gets the repeat's seed, even if it has one of its own."""

    def build(self, seed: int) -> Classifier:
        model = super().build(seed)
        *_, hammer = layers(model, fitted=False)
        hammer.set_params(random_state=seed)
        return model


def _jobs(
    model: Classifier, splits: Splits, seed: int, wanted: set[int]
) -> Iterator[tuple[int, Job]]:
    """Yield the job of each repeat that is wanted, with its number."""
    candidate = _Reseeded(model, {})
    seeds = integer_seeds(seed, Stream.REPEATS, splits.count)
    for number, (train, test) in enumerate(splits):
        if number in wanted:
            tests = [(test, _evaluate_as_certified)]
            yield number, Job(f"repeat {number}", candidate, seeds[number], train, tests)


def _repeat(job: Job, data: Dataset) -> Repeat | Failure:
    """Run one repeat, and leave its model behind."""
    try:
        (outcome,) = run_job(job, data)
        if isinstance(outcome, Failure):
            return outcome
        assert outcome.model is not None
        certificate = get_certificate(outcome.model)
    except Exception as error:
        return Failure.of(error, 0.0, was_fitted=True)
    return Repeat(certificate, outcome.evaluation.counts[0].mean, outcome.fit_time)


def _run_again(
    workers: Workers, splits: Splits, seed: int, model: Classifier, number: int
) -> Repeat:
    """Run a repeat that a checkpoint holds."""
    if number >= splits.count:
        raise ValueError(
            f"The checkpoint holds repeat {number}, so it is of another n_repeats than "
            f"{splits.count}. Pass another checkpoint, or delete this one to start again."
        )
    outcomes = dict(workers.map(_repeat, _jobs(model, splits, seed, {number})))
    outcome = outcomes[number]
    if isinstance(outcome, Failure):
        outcome.error.add_note(
            f"Repeat {number} was run again to confirm the checkpoint, which is left as it is, "
            f"and failed with:\n{outcome.frames}"
        )
        raise outcome.error
    return outcome


def _evaluate_as_certified(model: Classifier, data: Dataset, rows: Rows) -> Evaluation:
    """Count the metric that the model's certificate leads with, which only a fitted one knows."""
    hammer = cast(BaseHammer, find_hammer(model)[1])
    classes = np.union1d(data.classes, hammer.classes_)
    data = replace(data, classes=classes, codes=encode(data.classes, classes)[data.codes])
    metric = _leading_metric(hammer, data)
    if isinstance(hammer, TargetClassifier):
        positive = hammer._positive
        if positive is not None:
            positive = int(encode(hammer.classes_, classes)[positive])
        predictions = predict_rows(model, data, rows)
        outcomes = threshold_outcomes(model, data.X, predictions, positive)
        return Evaluation([Confusion.of(*outcomes).counts(metric)])
    data = replace(data, metrics=replace(data.metrics, requested=(metric,)))
    counts = evaluate_lead(model, data, rows).counts[0]
    return Evaluation([Counts.of(metric.observed_loss(counts).item(), 1)])


def _leading_metric(hammer: BaseHammer, data: Dataset) -> Metric:
    """Return the metric of a fitted hammer's first claim, for the classes and subgroups here."""
    evidence = hammer.certificate_._evidence
    if isinstance(hammer, TargetClassifier):
        return evidence.lead.metric
    subgroups = None
    for name, value in data.params[0].items():
        if name.split("__")[-1] == "subgroups":
            subgroups = Subgroups.check(cast(SubgroupsLike, value), data.n_rows)
    classes = list(map(as_label, data.classes.tolist()))
    costs = getattr(hammer, "cost_matrix", None)
    return metric_to_count(evidence, evidence.lead, classes, subgroups, costs)


def _gather(
    outcomes: Iterable[tuple[int, Repeat | Failure]], file: Checkpoint | None, n_repeats: int
) -> list[Repeat | None]:
    """Collect the repeats as they finish. No failure loses any, not even a worker's death."""
    done: dict[int, Repeat] = {}
    failures: dict[int, Failure] = {}
    if file is not None:
        done.update(file.repeats)
    try:
        for number, outcome in outcomes:
            if isinstance(outcome, Failure):
                failures[number] = outcome
                continue
            done[number] = outcome
            if file is not None:
                file.add(number, outcome)
    except Exception as error:
        if not done:
            raise
        failures[n_repeats] = Failure.of(error, 0.0, was_fitted=False)
    if failures:
        first = failures[min(failures)]
        if not done:
            first.error.add_note(f"Every repeat failed, the first with:\n{first.frames}")
            raise first.error
        missing = sorted(set(range(n_repeats)) - done.keys())
        validation.warn(
            f"{len(missing)} of {n_repeats} repeats failed or could not run, and have no "
            f"certificate: {validation.brief(missing)}. The first error was:\n{first.frames}",
            FitFailedWarning,
        )
    return [done.get(number) for number in range(n_repeats)]


def _as_columns(repeats: list[Repeat | None]) -> Columns:
    """Lay out the repeats, with a row for each one that failed too."""
    certificates = [None if repeat is None else repeat.certificate for repeat in repeats]
    columns: Columns = {}
    for name, if_failed in _IF_FAILED.items():
        rows = repeats if name in Repeat._fields else certificates
        values = []
        for row in rows:
            value = getattr(row, name, None)  # There may be no average over draws.
            values.append(if_failed if value is None else value)
        columns[name] = np.array(values)
    columns["certificate"] = certificates
    return columns

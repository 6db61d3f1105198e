"""Repeat a certified fit over seeds, beside rows that it never sees."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import get_config
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import Pipeline

from .. import _validation as validation
from .._certificate.claims import as_label
from .._certificate.io import provenance
from .._certificate.record import is_target, stored_fields
from .._certificate.selection import DrawRule
from .._data.columns import check_index
from .._data.dataset import Dataset
from .._data.labels import encode
from .._data.splits import Splits
from .._data.subgroups import Subgroups
from .._evaluation.nesting import find_hammer, get_certificate
from .._fitting.candidates import Candidate, expand
from .._fitting.jobs import Evaluation, Failure, Job, evaluate_lead, run_job
from .._fitting.models import Models
from .._fitting.parallel import check_options, start_workers
from .._fitting.pool import Pool, Tuner
from .._fitting.predictions import predict_rows, threshold_outcomes
from .._fitting.schedules import product_schedule
from .._fitting.wrappers import layers
from .._metrics import metric_named
from .._metrics.counts import Counts
from .._metrics.targets import Confusion
from .._stats.seeds import Stream, as_seed, integer_seeds
from .._typing import (
    Classifier,
    Columns,
    Estimator,
    Label,
    Params,
    RandomStateLike,
    Rows,
    SubgroupsLike,
    Table,
)
from .base import BaseHammer, FitCall, cost_matrix_of
from .checkpoint import Checkpoint, Repeat

_FIELDS = ("bound", "average_bound", "sharp_average_bound", "empirical_risk", "n_samples")


def _groups_keyword(nest: list[Estimator]) -> str:
    """Return the fit parameter by which groups reach the hammer."""
    if get_config()["enable_metadata_routing"]:
        return "groups"
    names = [layer.steps[-1][0] for layer in nest[:-1] if isinstance(layer, Pipeline)]
    if len(names) < len(nest) - 1:
        raise ValueError(
            "groups cannot reach a hammer estimator through a search. Call "
            "sklearn.set_config(enable_metadata_routing=True) first, or use HammerGridSearchCV."
        )
    return "__".join([*names, "groups"])


class _Reseeded(Candidate):
    """A nest whose hammer gets the repeat's seed, even if it has one of its own."""

    def build(self, seed: int) -> Classifier:
        model = super().build(seed)
        *_, hammer = layers(model, fitted=False)
        hammer.set_params(random_state=seed)
        return model


def _evaluate_as_certified(
    model: Classifier, data: Dataset, rows: Rows | None, columns: Rows | None
) -> Evaluation:
    """Count the metric that the model's certificate leads with, which only a fitted one knows."""
    _, hammer = find_hammer(model)
    claim, classes = hammer.certificate_.claims[0], np.union1d(data.classes, hammer.classes_)
    data = replace(data, classes=classes, codes=encode(data.classes, classes)[data.codes])
    metric = metric_named(claim.risk).with_settings(
        {"cost_matrix": cost_matrix_of(hammer)}, classes
    )
    if not is_target(hammer.certificate_):
        details = stored_fields(hammer.certificate_).details
        label = claim.on if metric.per_class else details.get(provenance.POSITIVE)
        labels = list(map(as_label, classes.tolist()))
        given = (x for name, x in data.params[0].items() if name.split("__")[-1] == "subgroups")
        parts = Subgroups.check(cast(SubgroupsLike, next(given, None)), data.n_rows)
        position = None if label is None else labels.index(cast(Label, label))
        metric = metric.given(position, parts.columns if parts else ())
        data = replace(data, metrics=replace(data.metrics, requested=(metric,)))
        loss = metric.observed_loss(evaluate_lead(model, data, rows, columns).counts[0])
        return Evaluation([Counts.of(loss.item(), 1)])
    positive = vars(hammer)["_fitted_for"][2]
    if positive is not None:
        positive = int(encode(hammer.classes_, classes)[positive])
    seen = predict_rows(model, data, rows, columns)
    confusion = Confusion.of(*threshold_outcomes(model, data.X, seen, positive, columns))
    return Evaluation([confusion.counts(metric)])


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


def _gather(
    outcomes: Iterable[tuple[int, Repeat | Failure]], file: Checkpoint | None, n_repeats: int
) -> list[Repeat | None]:
    """Collect the repeats as they finish. No failure loses any, not even a worker's death."""
    done, failures = dict(file.repeats if file else {}), []
    try:
        for index, outcome in outcomes:
            if isinstance(outcome, Failure):
                failures.append((index, outcome))
                continue
            done[index] = outcome
            if file:
                file.add(index, outcome)
    except Exception as error:
        if not done:
            raise
        failures.append((n_repeats, Failure.of(error, 0.0, was_fitted=False)))
    if failures:
        first = min(failures, key=lambda pair: pair[0])[1]
        if not done:
            first.error.add_note(f"Every repeat failed, the first with:\n{first.frames}")
            raise first.error
        missing = [i for i in range(n_repeats) if i not in done]
        validation.warn(
            f"{len(missing)} of {n_repeats} repeats failed or could not run, and have no "
            f"certificate: {validation.brief(missing)}. The first error was:\n{first.frames}",
            FitFailedWarning,
        )
    return [done.get(i) for i in range(n_repeats)]


def _as_columns(repeats: list[Repeat | None]) -> Columns:
    """Lay out the repeats, with a row for each one that failed too."""
    certificates = [each and each.certificate for each in repeats]

    def column(rows: Sequence[object], name: str) -> NDArray[Any]:
        missing = {"n_samples": 0, "guaranteed": False}.get(name, np.nan)
        return np.array([getattr(row, name, missing) for row in rows])

    return {
        **{name: column(certificates, name) for name in _FIELDS},
        "test_risk": column(repeats, "test_risk"),
        "guaranteed": column(certificates, "guaranteed"),
        "fit_time": column(repeats, "fit_time"),
        "certificate": certificates,
    }


def _as_hammer(estimator: Classifier, options: dict[str, Any]) -> Classifier:
    """Return a nest that ends in a hammer estimator: the user's, or a holdout for a plain one."""
    nest = layers(estimator, fitted=False)
    can_fit = hasattr(estimator, "fit") and hasattr(nest[-1], "predict")
    if not can_fit or any(isinstance(x, FrozenEstimator) for x in nest):
        wanted = "a hammer estimator or a plain classifier, and not frozen"
        raise validation.invalid("estimator", estimator, wanted)
    if not isinstance(nest[-1], BaseHammer):
        return Holdout(estimator, **options)
    for name in options:
        raise ValueError(
            f"{name} is for a plain classifier, and {type(nest[-1]).__name__} has its own "
            "parameters. Set it there."
        )
    return estimator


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
        For a plain classifier, the positive class of those metrics.
    delta : float, default=None
        For a plain classifier, the probability that a bound is false. None is 0.05.
    params : dict, default=None
        Passed to ``fit``, and sliced where they have one entry per row.
    checkpoint : path, default=None
        A file to which each repeat is added as it finishes. The same call then runs only those
        that are missing. A file from another call is refused, and left as it is.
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
        ``sharp_average_bound``, ``empirical_risk``, ``n_samples``, ``test_risk`` (on the test rows,
        the loss that ``bound`` is about, or NaN if a threshold let none through), ``guaranteed``,
        ``fit_time`` and ``certificate``. A repeat that fails has NaN figures, no samples and the
        certificate None, and a ``FitFailedWarning`` gives its error. If all fail, it is raised.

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
    given, estimator = estimator, _as_hammer(estimator, options)
    nest = layers(estimator, fitted=False)
    n_repeats = validation.check_integer("n_repeats", n_repeats, 1)
    validation.check_limit("repeats", n_repeats, validation.MAX_MEMBERS, "Use fewer.")
    cv = ShuffleSplit(n_repeats, test_size=validation.check_share("test_size", test_size))
    check_options(n_jobs, verbose)
    params = dict(params or {})
    if any(name.split("__")[-1] == "groups" for name in params):
        raise ValueError(
            "params holds groups. Pass groups=..., so that the test split has them too."
        )
    if groups is not None:
        params[_groups_keyword(nest)] = groups
    data = Dataset.check(X, y, groups, None, [params], [])
    check_index(X=X, y=y, groups=groups)
    seed, file = as_seed(random_state), None
    if checkpoint is not None:
        settings = {"n_repeats": n_repeats, "test_size": cv.test_size, **options}
        file = Checkpoint(
            checkpoint, given, data, settings, seed, seed_is_fixed=random_state is not None
        )
        seed = file.seed
    splits = Splits(cv, data, seed)
    seeds, candidate = integer_seeds(seed, Stream.REPEATS, n_repeats), _Reseeded(estimator, {})
    to_do = set(range(n_repeats)).difference(file.repeats if file else ())
    jobs = (
        (i, Job(f"repeat {i}", candidate, seeds[i], train, [(test, _evaluate_as_certified)]))
        for i, (train, test) in enumerate(splits)
        if i in to_do
    )
    with start_workers(data, n_jobs, verbose, len(to_do)) as workers:
        return _as_columns(_gather(workers.map(_repeat, jobs), file, n_repeats))


class Holdout(BaseHammer):
    """A pool of one member, whose level is delta itself. It is never stored."""

    n_jobs, verbose = None, 0

    def __init__(
        self,
        estimator: Classifier,
        *,
        holdout_size: float = 0.4,
        metrics: str | Sequence[str] | None = None,
        pos_label: object = None,
        delta: float = 0.05,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.holdout_size = holdout_size
        self.metrics = metrics
        self.pos_label = pos_label
        self.delta = delta
        self.random_state = random_state

    def _fit(self, call: FitCall) -> None:
        rule = DrawRule.check(self.delta, "razor", lambda risks: np.ones(1), "auto")
        share = validation.check_share("holdout_size", self.holdout_size)
        candidates = expand(call.estimators, [{}])
        data = self._check_data(call, candidates)
        requested = self._requested(self.metrics, data, candidates)
        data = data.asking(requested, self.pos_label, by_gaffke=True)
        schedule = product_schedule(
            candidates, np.ones(1), Splits(share, data, call.seed), call.seed
        )
        pool = Pool(candidates, schedule, Tuner(raises=True), Models()).fit(data, None, 0)
        self._draw(pool, data, rule, data.metrics.method(data.metrics.lead), call.seed)

"""Certify a model that was made elsewhere, or its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._certificate.evidence import Evidence
from .._certificate.io import provenance
from .._certificate.io.provenance import check_metadata
from .._certificate.selection import NoSelection
from .._checks.arguments import few_groups
from .._checks.copies import find_copies
from .._checks.fresh_rows import check_fitted_rows
from .._checks.labels import check_direction, misspelt_baseline, only_differing_rows, unknown_labels
from .._checks.recount import add_scores, check_batches, check_own_rows, only_about
from .._data.columns import (
    LabelColumn,
    PredictionColumns,
    baseline_errs,
    check_index,
    check_true_labels,
    read_score_column,
    read_truth,
)
from .._data.dataset import Dataset
from .._data.labels import check_predicted_labels, encode_groups, with_labels
from .._data.subgroups import Subgroups
from .._data.tables import count_rows
from .._fitting.predictions import call_in_batches, check_has_scores
from .._fitting.wrappers import describe, unwrap_frozen
from .._metrics.base import SCORES, Input, Metric
from .._metrics.counts import UNLABELLED, Predictions
from .._metrics.error_difference import ErrorDifference
from .._metrics.measurements import MetricSet, requested_metrics
from .._metrics.roc_auc import RocAuc
from .._typing import Json, Labels, Predictor, SubgroupsLike, Table
from .certificate import Certificate, conclude
from .verify import check_model

GIVEN_BY = "given by"  # Starts the description of a model that only its predictions show.


def _requested(
    metrics: object,
    truth: LabelColumn,
    lacking: Mapping[Input, str],
    *,
    groups: object,
    subgroups: object,
    baseline: object,
    cost_matrix: object,
    anytime: object,
) -> list[Metric]:
    """Check the user's ``metrics`` against the inputs. If labels lack, the difference leads."""
    if not isinstance(anytime, bool | np.bool_):
        raise validation.invalid("anytime", anytime, "True or False")
    lacking = dict(lacking)
    if not truth.is_complete:
        lacking["truth"] = "a label for every row. Label them all, or leave it out"
    if baseline is None:
        lacking["baseline"] = "another model to compare with. Pass baseline=..."
    if subgroups is None:
        lacking["subgroups"] = "subgroups. Pass subgroups=..."
    for name in lacking.keys() & {"truth", "predicted"} if cost_matrix is not None else ():
        raise ValueError(f"cost_matrix needs {lacking[name]}.")
    requested = requested_metrics(
        metrics, "row" if groups is None else "group", lacking, anytime=bool(anytime)
    )
    if truth.is_complete or (requested and baseline is None):
        return requested
    if baseline is None:
        raise ValueError("With no labels, pass a baseline or ask for metrics='selection_rate'.")
    return list(dict.fromkeys([ErrorDifference(), *requested]))


def _compare(
    metrics: MetricSet,
    seen: Predictions,
    truth: LabelColumn,
    known: Labels,
    predicted: LabelColumn,
    baseline: LabelColumn,
    doubts: list[Caveat],
) -> tuple[MetricSet, Predictions, list[Caveat]]:
    """Add where the baseline errs. A doubt about the baseline alone voids only the differences."""
    doubts = [*doubts, *misspelt_baseline(truth, known, predicted, baseline)]
    if doubts and "baseline" not in metrics.lead.needs:
        users = (each for each in metrics.requested if "baseline" in each.needs)
        metrics = replace(metrics, unproved=(*metrics.unproved, ErrorDifference(), *users))
        doubts = [only_about(each, "the difference") for each in doubts]
    caveats = [
        *unknown_labels(truth, known, predicted, baseline),
        *only_differing_rows(truth, predicted, baseline),
        *doubts,
    ]
    return metrics, replace(seen, baseline_wrong=baseline_errs(truth, predicted, baseline)), caveats


def _conclude(
    data: Dataset,
    seen: Predictions,
    delta: float,
    description: str,
    caveats: list[Caveat],
    facts: Mapping[str, Json],
    baseline: str | None,
) -> Certificate:
    """Count, bound and claim. Nothing was chosen on these rows, so nothing is paid."""
    selection, metrics = NoSelection(delta=delta), data.metrics
    details = provenance.of_predictions(metrics, seen, **({"metadata": facts} if facts else {}))
    if baseline is not None:
        metrics, details["baseline"] = replace(metrics, last=(ErrorDifference(),)), baseline
    measurements = list(metrics.measure(metrics.count([seen]), seen, selection.log_level))
    if parts := data.subgroups:
        measurements += metrics.measure_subgroups(parts.names, parts.columns, seen)
    caveats = [*caveats, *few_groups(data)]
    return conclude(Evidence(selection, measurements, data.unit), description, caveats, details)


def _in_sorted_order(cost_matrix: ArrayLike | None, labels: ArrayLike | None) -> ArrayLike | None:
    """Read a plain matrix in the order of `labels`, as a confusion matrix is."""
    if cost_matrix is None or labels is None or hasattr(cost_matrix, "reindex"):
        return cost_matrix
    order = np.argsort(LabelColumn.read("labels", labels).codes)
    costs = validation.as_floats("cost_matrix", cost_matrix)
    return costs[np.ix_(order, order)] if costs.shape == (order.size,) * 2 else costs


def _name_column(column: object) -> str:
    name = getattr(column, "name", None)
    return f"the column {name!r}" if isinstance(name, str) and name else "a column of predictions"


def certify_predictions(
    y_true: ArrayLike | None,
    y_pred: ArrayLike | None = None,
    *,
    y_score: ArrayLike | None = None,
    metrics: str | Sequence[str] | None = None,
    pos_label: object = None,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    subgroups: SubgroupsLike = None,
    baseline: ArrayLike | None = None,
    cost_matrix: ArrayLike | None = None,
    anytime: bool = False,
    delta: float = 0.05,
    metadata: Mapping[str, object] | None = None,
) -> Certificate:
    """Bound a model's error, F1, AUC or other metrics from its predictions on fresh rows.

    Each family of claims is true with probability ``1 - delta`` over the rows. They must be i.i.d.,
    though one call may list them in any order. **The model must not have seen them**: not in
    training, tuning or preprocessing, nor when it or its threshold was chosen. The predictions must
    all be one model's, so ``cross_val_predict`` will not do. The library cannot check this.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels: text, booleans or whole numbers. With a `baseline`, any or all may be
        missing. Each that is missing where the two models differ counts against this one, and only
        the difference and the selection rate can be claimed. For a selection rate alone, pass None.
    y_pred : array-like of shape (n_samples,), default=None
        The predicted labels. They bring claims on the error, and each class's recall and precision.
    y_score : array-like of shape (n_samples,) or (n_samples, 2), default=None
        The score of `pos_label`, or a column for each class, named by it or else in sorted order.
        "brier" needs probabilities. If `metrics` is None, the ROC AUC is claimed.
    metrics : str or list of str, default=None
        Metrics to claim beside the usual ones, on all rows and in each subgroup: "accuracy",
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "precision",
        "recall", "roc_auc" or "selection_rate"; with `subgroups`, "error_gap",
        "false_positive_rate_gap", "recall_gap" or "selection_rate_gap"; and with a `baseline`,
        "error_difference" or "recall_difference". The first leads the printout. Where it is bounded
        from below, ``certificate.bound`` is 1 minus its bound.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. With two classes the default is
        the second in sorted order; with more, it must be given.
    labels : array-like of shape (n_classes,), default=None
        Every class, if some may not occur in these rows.
    groups : array-like of shape (n_samples,), default=None
        The patient, document or other independent unit that each row belongs to. Each group counts
        once, by the mean over its rows, and the bounds are about a new group.
    subgroups : array-like of shape (n_samples,), data frame or dict of columns, default=None
        Each value of each column is a subgroup, and a missing value is one too. One metric's bounds
        hold in all of them together. Ask for one by ``claim("error", subgroup=value)``, or for a
        frame ``subgroup=(column, value)``. The limit is 1,000 in all.
    baseline : array-like of shape (n_samples,), default=None
        Another such model's predicted labels. ``claim("error_difference")`` then bounds this
        model's error rate minus the baseline's, so a bound below 0 proves this one better.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting class j for class i, in the order of
        `labels` or else sorted. A pandas DataFrame is read by its labels. The expected cost is then
        claimed in place of the error rate.
    anytime : bool, default=False
        True gives wider bounds, which hold at every number of rows at once. Add rows in a random
        order, pass all so far, and check as often as you like. `metrics` may then have only
        "error", "recall", "precision", "false_positive_rate", "f1" and the differences.
    delta : float, default=0.05
        The probability that a bound, or any of a family of them, is false.
    metadata : dict, default=None
        Names, versions and the like, in JSON's types. The certificate stores and seals them.

    Returns
    -------
    certificate : Certificate

    See Also
    --------
    certify_model : Takes the model and its rows, and so can check more.

    Examples
    --------
    >>> from skhammer import certify_predictions
    >>> y_true = ["spam"] * 200 + ["ham"] * 800
    >>> y_pred = ["spam"] * 180 + ["ham"] * 810 + ["spam"] * 10
    >>> claim = certify_predictions(y_true, y_pred, metrics="f1", pos_label="spam").claim("f1")
    >>> claim.observed, claim.bound
    (0.923..., 0.895...)
    """
    delta, facts = validation.check_delta(delta), check_metadata(metadata)
    columns = PredictionColumns.read(y_true, y_pred, y_score, baseline)
    truth = columns.truth
    classes = columns.classes(labels)
    rows = np.arange(columns.truth.codes.size)
    extras = {"groups": groups, "subgroups": subgroups, "baseline": baseline}
    check_index(y_true=y_true, y_pred=y_pred, y_score=y_score, **extras)

    lacking: dict[Input, str] = {}
    if y_pred is None:
        lacking["predicted"] = "predicted labels. Pass y_pred=..., such as y_score >= 0.5"
    if y_score is None:
        lacking |= dict.fromkeys(SCORES, "the model's scores. Pass y_score=...")
    elif y_pred is None and (metrics is None or not np.size(metrics)):
        metrics = RocAuc.name
    requested = _requested(
        metrics, truth, lacking, cost_matrix=cost_matrix, anytime=anytime, **extras
    )

    costs = _in_sorted_order(cost_matrix, labels)
    data = Dataset.of(rows, truth.among(classes), classes, groups, costs, [])
    data = replace(data, subgroups=Subgroups.check(subgroups, rows.size))
    has_auc = classes.size == 2 and groups is None and truth.is_complete and not anytime
    if y_score is not None and metrics is None and has_auc:
        requested = [data.metrics.overall, RocAuc()]
    has_usual = y_pred is not None and truth.is_complete
    data = data.asking(requested, pos_label, has_usual=has_usual, by_gaffke=True, anytime=anytime)

    seen = data.predictions(rows, columns.predicted.among(classes))
    if y_score is not None and any(metric.needs_scores for metric in requested):
        scores = read_score_column(y_score, classes, cast(int, data.metrics.positive), labels)
        seen = replace(seen, scores=scores, probabilities=scores)
        check_direction(seen, data)
    caveats: list[Caveat] = []
    if columns.baseline is not None:
        known = classes[:0] if labels is None else classes
        claimed, seen, caveats = _compare(
            data.metrics, seen, truth, known, columns.predicted, columns.baseline, []
        )
        data = replace(data, metrics=claimed)
    description = _name_column(y_score if y_pred is None else y_pred)
    other = None if baseline is None else _name_column(baseline)
    return _conclude(data, seen, delta, f"{GIVEN_BY} {description}", caveats, facts, other)


def predict_all(
    name: str, model: Predictor, X: Table, truth: LabelColumn, among: Labels | None = None
) -> tuple[LabelColumn, Labels, list[Caveat]]:
    """Return a model's predictions, the labels that it is known to have, and any caveat.

    Its labels must be spelt as those of `truth` are, or as those that it is `among`.
    """
    in_y = truth.labels if among is None else among
    predict = partial(call_in_batches, model.predict, X)
    predicted, known = check_predicted_labels(
        predict(np.arange(truth.codes.size)), model, in_y, name
    )
    caveats = [
        replace(x, text=f"In the {name}, {x.text}") for x in check_batches(predict, predicted)
    ]
    if truth.is_complete:
        caveats += check_own_rows(model, name, truth.labels[truth.codes], predicted)
    return LabelColumn.of(predicted), with_labels(in_y[:0], known), caveats


def certify_model(
    model: Predictor,
    X: Table,
    y: ArrayLike | None,
    *,
    metrics: str | Sequence[str] | None = None,
    pos_label: object = None,
    groups: ArrayLike | None = None,
    subgroups: SubgroupsLike = None,
    baseline: Predictor | None = None,
    cost_matrix: ArrayLike | None = None,
    anytime: bool = False,
    delta: float = 0.05,
    metadata: Mapping[str, object] | None = None,
) -> Certificate:
    """Bound a finished model's error, and each class's recall and precision, on fresh rows.

    Nothing is chosen, so nothing is paid: the error's bound is the exact binomial one at `delta`.
    The rows must be i.i.d., and **the model must not have seen them**: not in training, tuning or
    preprocessing, nor when it was chosen among others. The library cannot check that.

    Parameters
    ----------
    model : object
        Anything whose ``predict(X)`` returns one label per row. It is called in batches.
    X : array-like, sparse matrix, data frame or list, of length n_samples
        Anything that the model accepts.
    y : array-like of shape (n_samples,)
        The true labels. They may all be of one class. With a `baseline`, any or all may be missing.
        Each that is missing where the two models differ counts against `model`, and only the
        difference and the selection rate can be claimed.
    metrics : str or list of str, default=None
        Metrics to claim beside the usual ones, on all rows and in each subgroup: "accuracy",
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "precision",
        "recall", "roc_auc" or "selection_rate"; with `subgroups`, "error_gap",
        "false_positive_rate_gap", "recall_gap" or "selection_rate_gap"; and with a `baseline`,
        "error_difference" or "recall_difference". The first leads the printout. Where it is bounded
        from below, ``certificate.bound`` is 1 minus its bound.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. With two classes the default is
        the second in sorted order; with more, it must be given.
    groups : array-like of shape (n_samples,), default=None
        The patient, document or other independent unit that each row belongs to. Each group counts
        once, by the mean over its rows, and the bounds are about a new group.
    subgroups : array-like of shape (n_samples,), data frame or dict of columns, default=None
        Each value of each column is a subgroup, and a missing value is one too. One metric's bounds
        hold in all of them together. Ask for one by ``claim("error", subgroup=value)``, or for a
        frame ``subgroup=(column, value)``. The limit is 1,000 in all.
    baseline : object, default=None
        Another such model. ``claim("error_difference")`` then bounds the model's error rate minus
        the baseline's, so a bound below 0 proves the model better.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting class j for class i, among the sorted
        classes of `y` and of the model. A pandas DataFrame is read by its labels. The expected cost
        is then claimed in place of the error rate.
    anytime : bool, default=False
        True gives wider bounds, which hold at every number of rows at once. Add rows in a random
        order, pass all so far, and check as often as you like. `metrics` may then have only
        "error", "recall", "precision", "false_positive_rate", "f1" and the differences.
    delta : float, default=0.05
        The probability that a bound, or any of a family of them, is false.
    metadata : dict, default=None
        Names, versions and the like, in JSON's types. The certificate stores and seals them.

    Returns
    -------
    certificate : Certificate

    See Also
    --------
    certify_predictions : Takes its predictions in place of the model.
    HammerGridSearchCV : Tunes, fits and certifies a model on one set of rows.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.model_selection import train_test_split
    >>> from sklearn.svm import SVC
    >>> from skhammer import certify_model
    >>> X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
    >>> certify_model(SVC().fit(X, y), X_new, y_new).require("error", 0.03).bound
    0.0202...
    """
    check_model("model", model)
    if baseline is not None:
        check_model("baseline", baseline)
    delta, facts = validation.check_delta(delta), check_metadata(metadata)
    parts = Subgroups.check(subgroups, count_rows(X))
    truth = read_truth(X, y, may_be_missing=baseline is not None)
    check_index(X=X, y=y, groups=groups, subgroups=subgroups)
    X, rows = indexable(X)[0], np.arange(truth.codes.size)
    groups = None if groups is None else encode_groups(groups, rows.size)
    extras = {"groups": groups, "subgroups": subgroups, "baseline": baseline}
    requested = _requested(metrics, truth, {}, cost_matrix=cost_matrix, anytime=anytime, **extras)
    check_has_scores(model, requested)

    predicted, known, caveats = predict_all("model", model, X, truth)
    caveats = caveats or list(check_fitted_rows("model", model, X, rows))
    classes = with_labels(truth.labels, set(known.tolist()))
    data = Dataset.of(X, truth.among(classes), classes, groups, cost_matrix, [])
    data = replace(data, subgroups=parts)
    data = data.asking(
        requested, pos_label, has_usual=truth.is_complete, by_gaffke=True, anytime=anytime
    )
    seen = data.predictions(rows, predicted.among(classes))
    claimed, seen, doubts = add_scores(model, data, seen, raises=True)
    if baseline is not None:
        theirs, _, more = predict_all("baseline", baseline, X, truth)
        check_true_labels(truth, known, predicted, theirs)
        claimed, seen, more = _compare(claimed, seen, truth, known, predicted, theirs, more)
        doubts += more
    guessed = np.where(seen.truth == UNLABELLED, seen.predicted, seen.truth)
    copies = find_copies(replace(data, codes=guessed), replace(seen, truth=guessed))
    caveats += [*doubts, *copies.caveats]
    other = None if baseline is None else describe(unwrap_frozen(baseline))
    data, description = replace(data, metrics=claimed), describe(unwrap_frozen(model))
    return _conclude(data, seen, delta, description, caveats, facts, other)

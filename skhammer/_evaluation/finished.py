"""Certify a model that was made elsewhere, or its predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._certificate.storage import provenance
from .._checks.copies import check_copies, check_fitted_rows
from .._checks.recount import check_batches, check_scores
from .._data.agreement import LabelColumns, check_finished
from .._data.columns import CodedLabels, read_declared, read_labels, read_predictions, read_truth
from .._data.labels import LabelColumn, encode_groups, is_one_per_row
from .._data.scores import are_reversed, check_direction, has_two_columns, read_scores
from .._data.subgroups import Subgroups
from .._data.tables import check_index, check_lengths
from .._data.weights import MaxWeight, Weighting
from .._fitting.predictions import Response, check_has_scores
from .._fitting.wrappers import describe, unwrap_frozen
from .._metrics import ROC_AUC, ROC_AUC_DIFFERENCE
from .._metrics.base import SCORES, Input, Metric
from .._metrics.counts import Predictions
from .._metrics.measurements import MetricSet, cost_or_error, default_positive
from .._typing import Floats, Labels, Predictor, Rows, SubgroupsLike, Table
from .certificate import Certificate
from .outputs import check_model, predict_all
from .request import Request, count_and_claim, metric_set, metrics_asked

GIVEN_BY = "given by"  # Starts the description of a model that only its predictions show.
_NO_BASELINE = "another model to compare with. Pass baseline=..."


def _with_scores(
    predictions: Predictions,
    y_score: ArrayLike,
    request: Request,
    metrics: MetricSet,
    classes: Labels,
) -> Predictions:
    """Add the scores of the positive class."""
    positive = cast(int, metrics.positive)
    scores, probabilities = read_scores(y_score, classes, positive, request.declared)
    needs = {need for metric in metrics.requested for need in metric.needs}
    if "probabilities" in needs and probabilities is None:
        raise ValueError(
            "The two columns of y_score do not add up to 1, so they are no probabilities. For "
            "logits, pass scipy.special.softmax(y_score, axis=1)."
        )
    # Only the AUC has a convention. In a difference, the wrong class would turn a loss into a gain.
    needs_class = "probabilities" in needs or "baseline_scores" in needs
    if needs_class and request.pos_label is None and not has_two_columns(y_score):
        default_positive(classes.tolist(), "pos_label")
    check_direction(y_score, scores, predictions.truth == positive, classes[positive])
    return replace(predictions, scores=scores, probabilities=probabilities)


def _read_baseline_scores(
    baseline_score: ArrayLike, request: Request, metrics: MetricSet, coded: CodedLabels
) -> Floats:
    """Reversed scores would make the baseline look worse than it is, so they are refused."""
    positive = cast(int, metrics.positive)
    scores, _ = read_scores(
        baseline_score, coded.classes, positive, request.declared, name="baseline_score"
    )
    if are_reversed(scores, coded.truth == positive):
        label = validation.brief(coded.classes[positive])
        raise ValueError(
            f"baseline_score is lower on the positive class, {label}. Pass that class's scores for "
            "both models, and name it with pos_label."
        )
    return scores


def _lacking(
    y_pred: object, y_score: object, baseline: object, baseline_score: object
) -> dict[Input, str]:
    """Word each input that there is not, and how to pass it."""
    lacking: dict[Input, str] = {}
    if y_score is None:
        lacking |= dict.fromkeys(SCORES, "the model's scores. Pass y_score=...")
    if baseline is None:
        lacking["baseline"] = _NO_BASELINE
    if baseline_score is None:
        lacking["baseline_scores"] = "the baseline's scores. Pass baseline_score=..."
    if y_pred is None:
        lacking["predicted"] = "predicted labels. Pass y_pred=..., such as y_score >= 0.5"
    return lacking


def _metrics_of_columns(
    request: Request, truth: LabelColumn, classes: Labels, lacking: Mapping[Input, str]
) -> list[Metric]:
    """Return those that were asked for. Scores bring the AUC, and a baseline's the gain in it."""
    if "predicted" in lacking and (request.metrics is None or np.size(request.metrics) == 0):
        request = replace(request, metrics=ROC_AUC.name)
    requested = metrics_asked(request, truth, lacking)
    has_auc = classes.size == 2 and not request.anytime and request.weighting is None
    if "scores" not in lacking and request.metrics is None and has_auc and truth.is_complete:
        requested = [cost_or_error(request.sorted_costs, classes), ROC_AUC]
    if "baseline_scores" not in lacking and ROC_AUC_DIFFERENCE not in requested:
        if not requested:
            requested = [cost_or_error(request.sorted_costs, classes)]
        of_gain = replace(request, metrics=ROC_AUC_DIFFERENCE.name, reference=None)
        requested += metrics_asked(of_gain, truth, lacking)
    return requested


def _name_column(column: object) -> str:
    name = getattr(column, "name", None)
    if isinstance(name, str) and name:
        return f"the column {name!r}"
    return "a column of predictions"


def _name_baseline(baseline: object, baseline_score: object) -> str | None:
    if baseline is not None:
        return _name_column(baseline)
    return None if baseline_score is None else _name_column(baseline_score)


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
    reference: object = None,
    baseline: ArrayLike | None = None,
    baseline_score: ArrayLike | None = None,
    cost_matrix: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_weight: MaxWeight = None,
    strata: ArrayLike | None = None,
    strata_by_prediction: bool = False,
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
        Two columns that do not add up to 1, such as logits, count by their difference. "brier"
        needs probabilities. If `metrics` is None, the ROC AUC is claimed.
    metrics : str or list of str, default=None
        Metrics to claim beside the usual ones, on all rows and in each subgroup: "accuracy",
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "npv",
        "precision", "recall", "roc_auc", "selection_rate" or "specificity"; with `subgroups`,
        "error_gap", "false_positive_rate_gap", "recall_gap", "selection_rate_gap" or
        "selection_rate_ratio"; and with a baseline, "error_difference", "f1_difference",
        "precision_difference", "recall_difference" or "roc_auc_difference". The first leads the
        printout.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. It has a default only where the
        labels are 0 and 1, -1 and 1, or booleans. The AUC follows ``roc_auc_score``.
    labels : array-like of shape (n_classes,), default=None
        Every class, if some may not occur in these rows. They are taken as they are, even those
        that look like two spellings of one class, or like a mark for a missing label.
    groups : array-like of shape (n_samples,), default=None
        The patient, document or other independent unit that each row belongs to. Each row then
        weighs one over its group's size, and the bounds are about new groups. A group for each
        row declares the rows independent, and gives their own bounds.
    subgroups : array-like of shape (n_samples,), data frame or dict of columns, default=None
        Each value of each column is a subgroup, and a missing value is one too. One metric's bounds
        hold in all of them together. Ask for one by ``claim("error", subgroup=value)``, or for a
        frame ``subgroup=(column, value)``. The limit is 1,000 in all.
    reference : label or tuple, default=None
        One of the subgroups. A gap or a ratio is then also claimed between it and each other one of
        its column, as in ``claim("selection_rate_ratio", subgroup="F")``.
    baseline : array-like of shape (n_samples,), default=None
        Another such model's predicted labels. ``claim("error_difference")`` then bounds this
        model's error rate minus the baseline's, so a bound below 0 proves this one better.
    baseline_score : array-like of shape (n_samples,) or (n_samples, 2), default=None
        That model's scores, in the form of `y_score`. ``claim("roc_auc_difference")`` then bounds
        this model's AUC minus the baseline's, so a bound above 0 proves this one better.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting class j for class i, in the order of
        `labels` or else sorted. A pandas DataFrame is read by its labels. The expected cost is then
        claimed in place of the error rate.
    sample_weight : array-like of shape (n_samples,), default=None
        For rows that were not sampled alike: one over each one's chance of being labelled, on any
        scale. The bounds are then about the whole population. It needs `max_weight` or `strata`,
        and covers rates, costs and "brier". It is no cost, and no class weight.
    max_weight : float or dict, default=None
        For rows that were each taken by a chance of their own: the largest weight that any row
        could have had, or a dict of those by predicted class. Take it from the sampling plan, and
        **never from the sample**. If no row has some prediction, the dict is needed, even beside
        `strata`: infinity says that such rows had no chance.
    strata : array-like of shape (n_samples,), default=None
        For a fixed number of rows from each part of the population: each row's part. Every part
        must have rows here, and those of one part have one weight.
    strata_by_prediction : bool, default=False
        True declares that all rows of a stratum get one prediction, whether they were sampled or
        not. That gives tighter bounds.
    anytime : bool, default=False
        True gives wider bounds, which hold at every number of rows at once. Add rows in a random
        order, pass all so far, and check as often as you like. `metrics` may then have only
        rates, such as "error", "recall" or "f1", and the differences in error and recall.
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
    columns = read_predictions(y_true, y_pred, y_score, baseline, labels)
    coded = read_labels(columns, check_finished)
    check_index(
        y_true=y_true,
        y_pred=y_pred,
        y_score=y_score,
        groups=groups,
        subgroups=subgroups,
        baseline=baseline,
        baseline_score=baseline_score,
        sample_weight=sample_weight,
        strata=strata,
    )
    request = Request(
        metrics=metrics,
        pos_label=pos_label,
        declared=columns.declared,
        given_groups=encode_groups(groups, coded.truth.size),
        subgroups=Subgroups.check(subgroups, coded.truth.size),
        cost_matrix=cost_matrix,
        anytime=anytime,
        delta=validation.check_delta(delta),
        metadata=provenance.check_metadata(metadata),
        baseline=_name_baseline(baseline, baseline_score),
        reference=reference,
        weighting=Weighting.check(sample_weight, max_weight, strata, strata_by_prediction),
    )

    lacking = _lacking(y_pred, y_score, baseline, baseline_score)
    requested = _metrics_of_columns(request, columns.truth, coded.classes, lacking)
    claimed = metric_set(request, requested, coded)

    predictions = coded.predictions(groups=request.groups)
    if y_score is not None and any(metric.needs_scores for metric in requested):
        predictions = _with_scores(predictions, y_score, request, claimed, coded.classes)
    if baseline_score is not None:
        check_lengths(y_score=y_score, baseline_score=baseline_score)
        of_baseline = _read_baseline_scores(baseline_score, request, claimed, coded)
        predictions = replace(predictions, baseline_scores=of_baseline)
    description = _name_column(y_score if y_pred is None else y_pred)
    return count_and_claim(request, claimed, coded, predictions, f"{GIVEN_BY} {description}")


def certify_model(
    model: Predictor,
    X: Table,
    y: ArrayLike | None,
    *,
    metrics: str | Sequence[str] | None = None,
    pos_label: object = None,
    labels: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    subgroups: SubgroupsLike = None,
    reference: object = None,
    baseline: Predictor | None = None,
    cost_matrix: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    max_weight: MaxWeight = None,
    strata: ArrayLike | None = None,
    strata_by_prediction: bool = False,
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
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "npv",
        "precision", "recall", "roc_auc", "selection_rate" or "specificity"; with `subgroups`,
        "error_gap", "false_positive_rate_gap", "recall_gap", "selection_rate_gap" or
        "selection_rate_ratio"; and with a baseline, "error_difference", "f1_difference",
        "precision_difference", "recall_difference" or "roc_auc_difference". The first leads the
        printout.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. It has a default only where the
        labels are 0 and 1, -1 and 1, or booleans. The AUC follows ``roc_auc_score``.
    labels : array-like of shape (n_classes,), default=None
        Every class, if some may not occur in these rows. They are taken as they are, even those
        that look like two spellings of one class, or like a mark for a missing label.
    groups : array-like of shape (n_samples,), default=None
        The patient, document or other independent unit that each row belongs to. Each row then
        weighs one over its group's size, and the bounds are about new groups. A group for each
        row declares the rows independent, and gives their own bounds.
    subgroups : array-like of shape (n_samples,), data frame or dict of columns, default=None
        Each value of each column is a subgroup, and a missing value is one too. One metric's bounds
        hold in all of them together. Ask for one by ``claim("error", subgroup=value)``, or for a
        frame ``subgroup=(column, value)``. The limit is 1,000 in all.
    reference : label or tuple, default=None
        One of the subgroups. A gap or a ratio is then also claimed between it and each other one of
        its column, as in ``claim("selection_rate_ratio", subgroup="F")``.
    baseline : object, default=None
        Another such model. ``claim("error_difference")`` then bounds the model's error rate minus
        the baseline's, so a bound below 0 proves the model better.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting class j for class i, in the order of
        `labels`, or else among the sorted classes of `y` and of the model. A pandas DataFrame is
        read by its labels. The expected cost is then claimed in place of the error rate.
    sample_weight : array-like of shape (n_samples,), default=None
        For rows that were not sampled alike: one over each one's chance of being labelled, on any
        scale. The bounds are then about the whole population. It needs `max_weight` or `strata`,
        and covers rates, costs and "brier". It is no cost, and no class weight.
    max_weight : float or dict, default=None
        For rows that were each taken by a chance of their own: the largest weight that any row
        could have had, or a dict of those by predicted class. Take it from the sampling plan, and
        **never from the sample**. If no row has some prediction, the dict is needed, even beside
        `strata`: infinity says that such rows had no chance.
    strata : array-like of shape (n_samples,), default=None
        For a fixed number of rows from each part of the population: each row's part. Every part
        must have rows here, and those of one part have one weight.
    strata_by_prediction : bool, default=False
        True declares that all rows of a stratum get one prediction, whether they were sampled or
        not. That gives tighter bounds.
    anytime : bool, default=False
        True gives wider bounds, which hold at every number of rows at once. Add rows in a random
        order, pass all so far, and check as often as you like. `metrics` may then have only
        rates, such as "error", "recall" or "f1", and the differences in error and recall.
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
    declared = read_declared(labels)
    classes = getattr(model, "classes_", None) if declared is None else declared.labels
    truth = read_truth(X, y, may_be_missing=baseline is not None, classes=classes)
    check_index(
        X=X, y=y, groups=groups, subgroups=subgroups, sample_weight=sample_weight, strata=strata
    )
    X = indexable(X)[0]
    request = Request(
        metrics=metrics,
        pos_label=pos_label,
        declared=declared,
        given_groups=encode_groups(groups, truth.codes.size),
        subgroups=Subgroups.check(subgroups, truth.codes.size),
        cost_matrix=cost_matrix,
        anytime=anytime,
        delta=validation.check_delta(delta),
        metadata=provenance.check_metadata(metadata),
        baseline=None if baseline is None else describe(unwrap_frozen(baseline)),
        reference=reference,
        weighting=Weighting.check(sample_weight, max_weight, strata, strata_by_prediction),
    )
    lacking: dict[Input, str] = {}
    if baseline is None:
        lacking = {"baseline": _NO_BASELINE, "baseline_scores": _NO_BASELINE}
    requested = metrics_asked(request, truth, lacking)
    check_has_scores(model, requested)
    compares_scores = [metric for metric in requested if "baseline_scores" in metric.needs]
    check_has_scores(baseline, compares_scores)

    rows = np.arange(truth.codes.size)
    predicted, caveats = predict_all("model", model, X, rows)
    caveats += check_fitted_rows("model", model, X, rows)
    of_baseline = None
    baseline_doubts: list[Caveat] = []
    if baseline is not None:
        of_baseline, baseline_doubts = predict_all("baseline", baseline, X, rows)
        baseline_doubts += check_fitted_rows("baseline", baseline, X, rows)
    coded = read_labels(LabelColumns(truth, predicted, of_baseline, declared), check_finished)
    claimed = metric_set(request, requested, coded)
    positive = claimed.positive

    def score(name: Input, batch: Rows) -> Floats:
        return Response.for_metric(name, positive).of_rows(model, X, coded.classes, batch)

    predictions = coded.predictions(rows, request.groups)
    claimed, predictions, doubts = check_scores(score, claimed, predictions, raises=True)
    caveats += doubts
    if compares_scores:
        response = Response.for_metric("scores", positive)
        score_baseline = partial(response.of_rows, baseline, X, coded.classes)
        of_rows = score_baseline(rows)
        predictions = replace(predictions, baseline_scores=of_rows)
        for doubt in check_batches(score_baseline, of_rows, may_round=True):
            baseline_doubts.append(replace(doubt, text=f"In the baseline's scores, {doubt.text}"))
    if not is_one_per_row(request.given_groups):  # That declares the rows independent.
        caveats += check_copies(X, predictions, request.subgroups).caveats
    description = describe(unwrap_frozen(model))
    return count_and_claim(
        request, claimed, coded, predictions, description, caveats, baseline_doubts
    )

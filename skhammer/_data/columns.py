"""Read the columns of labels of one call, and code them alike. Past this, only codes travel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator

from .. import _validation as validation
from .._certificate.storage import provenance
from .._metrics.counts import Predictions
from .._typing import Codes, Label, Labels, Rows, Table
from .agreement import LabelColumns, check_labels
from .labels import BY_CATEGORIES, LabelColumn, has_blank, read_column, refuse_missing, with_labels
from .tables import check_lengths, count_rows

_IF_UNLABELLED = (
    "If flagged rows were labelled more often, certify the labelled ones with sample_weight. A "
    "certificate against a baseline takes missing labels as they are."
)


@dataclass(frozen=True)
class CodedLabels:
    """The columns of one call, as positions in one list of labels or UNLABELLED."""

    classes: Labels  # The declared ones, or else those of the truth and the model, sorted.
    labels: list[Label]  # Those classes, and then any others.
    n_classes: int  # The labels after these are the baseline's alone.
    truth: Codes
    predicted: Codes
    baseline: Codes | None

    @property
    def stored(self) -> list[Label]:
        """The classes of the truth and the model, as a certificate stores them."""
        return self.labels[: self.n_classes]

    def predictions(self, rows: Rows | None = None, groups: Codes | None = None) -> Predictions:
        """Return what metrics count."""
        if rows is None:
            rows = np.arange(self.truth.size)
        return Predictions(
            self.n_classes,
            rows,
            self.truth,
            self.predicted,
            groups,
            self.baseline,
            group_sizes=None if groups is None else np.bincount(groups),
        )


def read_labels(
    columns: LabelColumns, check: Callable[[LabelColumns], None] | None = None
) -> CodedLabels:
    """Check the columns against one another, and code them in one list of labels.

    To count again what has been certified needs no `check`.
    """
    if check is not None:
        check(columns)
    declared = columns.declared
    if declared is None:
        classes = with_labels(columns.truth.labels, columns.predicted.labels)
    else:
        classes = declared.labels
    positions: dict[Label, int] = {}

    def number(column: LabelColumn) -> list[int]:
        return [positions.setdefault(label, len(positions)) for label in column.stored]

    number(LabelColumn.listing("classes", classes.tolist()))
    truth = columns.truth.recoded(number(columns.truth))
    predicted = columns.predicted.recoded(number(columns.predicted))
    n_classes = len(positions)
    baseline = None
    if columns.baseline is not None:
        baseline = columns.baseline.recoded(number(columns.baseline))
    return CodedLabels(classes, list(positions), n_classes, truth, predicted, baseline)


def digest_of_columns(truth: LabelColumn, predicted: LabelColumn) -> str:
    """Return the digest that a certificate holds of these labels and predictions."""
    coded = read_labels(LabelColumns(truth, predicted, declared=truth))
    return provenance.digest(coded.labels, coded.predictions())


# Where columns come from.


def read_declared(labels: ArrayLike | None) -> LabelColumn | None:
    """Read the user's ``labels``."""
    if labels is None:
        return None
    declared = read_column("labels", labels, keeps_blank=True)
    refuse_missing(declared)
    if declared.labels.size < declared.codes.size:
        raise validation.invalid("labels", labels, "a list with each class once")
    return declared


def read_predictions(
    y_true: ArrayLike | None,
    y_pred: ArrayLike | None,
    y_score: ArrayLike | None = None,
    baseline: object = None,
    labels: ArrayLike | None = None,
) -> LabelColumns:
    """Read columns that the user gave. Of the scores, only the length is read."""
    if y_pred is None and y_score is None:
        raise ValueError("Pass the model's predicted labels as y_pred, or its scores as y_score.")
    if y_pred is None and baseline is not None:
        raise ValueError(
            "Pass the model's predicted labels as y_pred, to compare with the baseline's."
        )
    if validation.can_predict(baseline):
        raise ValueError("baseline must be the baseline's predictions here: baseline.predict(X).")

    declared = read_declared(labels)
    keeps_blank = declared is not None and has_blank(declared.labels)
    columns = {}
    for name, values in {"y_true": y_true, "y_pred": y_pred, "baseline": baseline}.items():
        if values is None:
            continue
        if_scores = "Pass scores as y_score, and several models to compare_predictions."
        columns[name] = read_column(name, values, keeps_blank=keeps_blank, if_scores=if_scores)
        if name != "y_true":
            refuse_missing(columns[name])
        elif baseline is None:
            refuse_missing(columns[name], _IF_UNLABELLED)

    n_rows = check_lengths(y_true=y_true, y_pred=y_pred, baseline=baseline, y_score=y_score)
    absent = LabelColumn.unlabelled(n_rows)
    truth = columns.get("y_true", absent)
    return LabelColumns(truth, columns.get("y_pred", absent), columns.get("baseline"), declared)


def read_truth(
    X: Table, y: ArrayLike | None, *, may_be_missing: bool, classes: object = None
) -> LabelColumn:
    """Read the labels that go with the rows of a model of these classes. None is no label."""
    n_rows = count_rows(X)
    if not n_rows:
        raise ValueError("X has no rows. Pass at least one.")
    if y is None and may_be_missing:
        return LabelColumn.unlabelled(n_rows)
    truth = read_column("y", y, keeps_blank=has_blank(classes))
    if may_be_missing:
        remedy = "Keep every row, and give None as the label of those that have none."
        check_lengths(remedy, X=X, y=y)
    else:
        refuse_missing(truth, _IF_UNLABELLED)
        check_lengths(X=X, y=y)
    return truth


def read_output(name: str, predicted: Labels, classes: object = None) -> LabelColumn:
    """Read what a model predicted. `classes` is its ``classes_``, if it has one."""
    remedy = (
        "Pass a classifier whose predict returns labels. For a regressor, pass its losses to "
        "certify."
    )
    column = read_column(f"The {name}'s output", predicted, keeps_blank=True, if_scores=remedy)
    refuse_missing(column)
    column = replace(column, name=f"the {name}")
    stated = np.asarray(classes, dtype=object)
    if stated.ndim != 1 or not set(column.labels.tolist()) <= set(stated.tolist()):
        return column
    labels = np.array(sorted(set(stated.tolist())))
    column = replace(column, labels=labels, codes=column.among(labels))
    return replace(column, declared=column.known)


def frozen_classes(model: FrozenEstimator, truth: LabelColumn) -> Labels:
    """Return the classes of a frozen member, checked against the y of a ``fit``."""
    name = f"the frozen {type(model.estimator).__name__}"
    member = LabelColumn.listing(name, np.asarray(model.classes_).tolist())
    declare = BY_CATEGORIES
    if member.stored == list(range(truth.labels.size)):
        declare += ". For the members of an ensemble, pass np.searchsorted(ensemble.classes_, y)"
    check_labels(LabelColumns(truth, replace(member, declared=member.known)), declare)
    return member.labels

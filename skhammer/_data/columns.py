"""The door for labels: check the columns of one call against one another, and code them alike.

Every rule on how two columns spell their labels is in this file. Past it, only codes travel.
"""

import reprlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu
from sklearn.frozen import FrozenEstimator

from .. import _validation as validation
from .._certificate.storage import provenance
from .._metrics.counts import UNLABELLED, Predictions
from .._typing import Bools, Codes, Floats, Label, Labels, Rows, Table
from .._validation import brief
from .labels import (
    LabelColumn,
    as_array,
    is_blank,
    read_column,
    refuse_missing,
    spelling,
    with_labels,
)
from .tables import check_index, check_lengths, count_rows

_MARKERS = {"nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-"}
_OWN_LABELS = "Pass y in that model's own labels."


@dataclass(frozen=True)
class Columns:
    """The columns of one call, each still in its own labels."""

    truth: LabelColumn
    predicted: LabelColumn  # With no label in any row, if there are only scores.
    baseline: LabelColumn | None = None
    declared: LabelColumn | None = None  # The classes that the user or a certificate lists.

    @property
    def labelled(self) -> list[LabelColumn]:
        """Those of the truth and the predictions that have any label."""
        columns = self.truth, self.predicted, self.baseline
        return [column for column in columns if column is not None and column.labels.size]


@dataclass(frozen=True)
class CodedLabels:
    """The columns of one call, as positions in one list of labels or UNLABELLED."""

    classes: Labels  # The declared ones, or else those of the truth and the model, sorted.
    labels: list[Label]  # Those classes, and then any others.
    n_classes: int  # The labels after these are the baseline's alone.
    known: Codes  # The labels that are declared, or that the model has.
    truth: Codes
    predicted: Codes
    baseline: Codes | None

    def predictions(self, rows: Rows | None = None, groups: Codes | None = None) -> Predictions:
        """Return what metrics count. With no label, the baseline is right unless both agree."""
        if rows is None:
            rows = np.arange(self.truth.size)
        baseline_wrong = None
        if self.baseline is not None:
            agree = self.baseline == self.predicted
            baseline_wrong = np.where(self.truth == UNLABELLED, agree, self.baseline != self.truth)
        return Predictions(
            self.n_classes,
            rows,
            self.truth,
            self.predicted,
            groups,
            baseline_wrong,
            group_sizes=None if groups is None else np.bincount(groups),
        )

    def digest(self) -> str:
        """Return the digest that a certificate holds of the labels and the predictions."""
        return provenance.digest(self.labels, self.predictions())


def read_labels(columns: Columns, check: Callable[[Columns], None] | None = None) -> CodedLabels:
    """Check the columns against one another, and code them in one list of labels.

    `check` is one of this file's, by where the columns come from. To count again what has been
    certified needs none.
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
    known = number(columns.predicted)
    predicted = columns.predicted.recoded(known)
    if declared is not None:
        known += number(declared)
    n_classes = len(positions)
    baseline = None
    if columns.baseline is not None:
        baseline = columns.baseline.recoded(number(columns.baseline))
    return CodedLabels(
        classes, list(positions), n_classes, np.array(known, np.int32), truth, predicted, baseline
    )


def digest_of_columns(truth: LabelColumn, predicted: LabelColumn) -> str:
    """Return the digest that a certificate holds of these labels and predictions."""
    return read_labels(Columns(truth, predicted, declared=truth)).digest()


# Where columns come from.


def read_predictions(
    y_true: ArrayLike | None,
    y_pred: ArrayLike | None,
    y_score: ArrayLike | None,
    baseline: object,
    labels: ArrayLike | None = None,
) -> Columns:
    """Read the arguments of ``certify_predictions``. Of the scores, only the length is read."""
    if y_pred is None and y_score is None:
        raise ValueError("Pass the model's predicted labels as y_pred, or its scores as y_score.")
    if y_pred is None and baseline is not None:
        raise ValueError(
            "Pass the model's predicted labels as y_pred, to compare with the baseline's."
        )
    if hasattr(baseline, "predict"):
        raise ValueError("baseline must be the baseline's predictions here: baseline.predict(X).")

    columns = {}
    arguments = {"y_true": y_true, "y_pred": y_pred, "baseline": baseline, "labels": labels}
    for name, values in arguments.items():
        if values is None:
            continue
        columns[name] = read_column(name, values, if_scores="Pass scores as y_score.")
        if name != "y_true":
            refuse_missing(columns[name])
        elif baseline is None:
            refuse_missing(columns[name], "Labels may be missing only with a baseline.")

    declared = columns.pop("labels", None)
    if declared is not None and declared.labels.size < declared.codes.size:
        raise validation.invalid("labels", labels, "a list with each class once")
    n_rows = check_lengths(y_true=y_true, y_pred=y_pred, baseline=baseline, y_score=y_score)
    absent = LabelColumn.unlabelled(n_rows)
    truth = columns.get("y_true", absent)
    return Columns(truth, columns.get("y_pred", absent), columns.get("baseline"), declared)


def read_batch(y_true: ArrayLike, y_pred: ArrayLike) -> Columns:
    """Read the next rows of a stream."""
    truth = read_column("y_true", y_true)
    refuse_missing(truth)
    predicted = read_column("y_pred", y_pred)
    refuse_missing(predicted)
    check_lengths(y_true=y_true, y_pred=y_pred)
    check_index(y_true=y_true, y_pred=y_pred)
    return Columns(truth, predicted)


def read_truth(X: Table, y: ArrayLike | None, *, may_be_missing: bool) -> LabelColumn:
    """Read the labels that go with a finished model's rows. None is no label at all."""
    n_rows = count_rows(X)
    if not n_rows:
        raise ValueError("X has no rows. Pass at least one.")
    if y is None and may_be_missing:
        return LabelColumn.unlabelled(n_rows)
    truth = read_column("y", y, keeps_blank=True)
    if may_be_missing:
        remedy = "Keep every row, and give None as the label of those that have none."
        check_lengths(remedy, X=X, y=y)
    else:
        refuse_missing(truth)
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
    labels = column.labels
    stated = np.asarray(classes, dtype=object)
    if stated.ndim == 1 and set(labels.tolist()) <= set(stated.tolist()):
        labels = np.array(sorted(set(stated.tolist())))
    return LabelColumn(labels, column.among(labels), f"the {name}")


# Scores.


def _positive_column(
    y_score: Any,  # noqa: ANN401
    classes: Labels,
    positive: int,
    declared: LabelColumn | None,
) -> Labels:
    """Pick the column by its name, or else by its place among the sorted classes."""
    table = as_array(y_score)
    if table.ndim == 1:
        return table
    if table.ndim != 2 or table.shape[1] not in (1, 2):
        raise ValueError(
            "y_score must hold the score of the positive class for each row, or a column for each "
            f"of two classes; got shape {table.shape}."
        )
    if table.shape[1] == 1:
        return table[:, 0]
    names = list(map(spelling, getattr(y_score, "columns", ())))
    if set(names) == set(map(spelling, classes)):
        return table[:, names.index(spelling(classes[positive]))]
    if declared is not None and declared.codes[0] != 0:
        raise ValueError(
            "y_score has two columns and labels is not sorted, so their order is unclear. "
            "Pass only the column of pos_label."
        )
    return table[:, min(positive, 1)]


def read_score_column(
    y_score: ArrayLike, classes: Labels, positive: int, declared: LabelColumn | None = None
) -> Floats:
    """Return the scores of the positive class, from one column or from a column for each class."""
    column = _positive_column(y_score, classes, positive, declared)
    if column.dtype.kind not in "biuf":
        column = column.astype(object)
        for row, value in enumerate(column):
            if is_blank(value):
                column[row] = np.nan
            elif isinstance(value, str | bytes):
                raise ValueError(
                    f"y_score has the text {reprlib.repr(value)}, at row {row}. Convert it to "
                    "numbers. If the file has decimal commas, read it with decimal=','."
                )
    scores = validation.as_floats("y_score", column)
    if np.isnan(scores).any():
        raise ValueError(
            f"y_score has a missing value, at row {np.isnan(scores).argmax()}. Fill it in, or "
            "remove that row from every column."
        )
    return scores


def check_direction(scores: Floats, is_positive: Bools, label: object) -> None:
    """Warn of a column of scores that is clearly that of the other class."""
    step = max(scores.size // 5000, 1)
    scores = scores[::step]
    is_positive = is_positive[::step]
    if is_positive.all() or not is_positive.any():
        return
    test = mannwhitneyu(
        scores[is_positive], scores[~is_positive], alternative="less", method="asymptotic"
    )
    if test.pvalue < 1e-6:
        validation.warn(
            f"The scores are lower on the positive class, {brief(label)}. If they are "
            "those of the other one, pass that as pos_label."
        )


# What the columns from each source are held to.


def check_predictions(columns: Columns) -> None:
    """Check columns that may come from a file. Declared classes are taken as they are."""
    labelled = columns.labelled
    if columns.declared is not None:
        for column in labelled:
            _refuse_undeclared(column, columns.declared)
        return
    if not labelled:
        return
    _refuse_markers(labelled)
    _refuse_spellings(
        labelled, "Spell them alike or, if they are two classes, list both in labels=."
    )
    if columns.baseline is not None:  # One that abstains may write it as the truth does.
        _refuse_markers(labelled[:-1])

    earlier = labelled[0]
    remedy = "Spell them alike or, if these are all classes, list them in labels=."
    for column in labelled[1:]:
        # A few rows may well have one label, and all be given another.
        has_several = column.labels.size > 1 or earlier.labels.size > 1
        if has_several or _is_text(column) != _is_text(earlier):
            _refuse_other_labels(column, earlier, remedy)
        if earlier.is_complete:
            _refuse_many_labels(column, earlier)
            _warn_of_other_labels(column, earlier)
        earlier = replace(earlier, labels=with_labels(earlier.labels, column.labels))


def check_batch(columns: Columns) -> None:
    """Check the next rows of a stream, which may be too few to show every class."""
    labelled = columns.labelled
    if columns.declared is not None:
        labelled.append(columns.declared)
    _refuse_spellings(labelled, "Spell them alike.")
    examples = {_is_text(column): column.stored[0] for column in labelled}
    if len(examples) > 1:
        names = ", ".join(column.name for column in labelled)
        raise ValueError(
            f"The labels mix text and numbers, such as {examples[True]!r} and {examples[False]!r}. "
            f"Give {names} one type."
        )
    truth = columns.truth
    predicted = columns.predicted
    if truth.codes.size >= 50 and truth.labels.size == predicted.labels.size == 2:
        overlap = max(_share_among(truth, predicted), _share_among(predicted, truth))
        if overlap < 0.75:
            _warn_of_other_labels(predicted, truth)


def check_models(columns: Columns) -> None:
    """Check what a finished model and any baseline predicted."""
    _compare_model(columns.predicted, columns.truth)
    if columns.baseline is not None:
        _compare_model(columns.baseline, columns.truth)
        _refuse_unknown_truth(columns.truth, columns.predicted, columns.baseline)


def check_transfer(columns: Columns) -> None:
    """Check a new model against its source, which is the baseline. There may be no truth."""
    source = cast(LabelColumn, columns.baseline)
    certified = cast(LabelColumn, columns.declared)
    _compare_model(source, columns.truth)
    if set(source.stored).isdisjoint(certified.stored):
        _refuse_other_labels(source, certified, "Spell them alike.")
    _compare_model(columns.predicted, source, "Make it predict the source's labels.")
    _refuse_unknown_truth(columns.truth, columns.predicted, source)


def frozen_classes(model: FrozenEstimator, truth: LabelColumn) -> Labels:
    """Return the classes of a frozen member, checked against the y of a ``fit``."""
    name = f"the frozen {type(model.estimator).__name__}"
    member = LabelColumn.listing(name, np.asarray(model.classes_).tolist())
    remedy = (
        f"{_OWN_LABELS} The members of an ensemble are coded from 0, so for them pass "
        "np.searchsorted(ensemble.classes_, y)."
    )
    _compare_model(member, truth, remedy)
    return member.labels


# The rules.


def _is_text(column: LabelColumn) -> bool:
    return isinstance(column.stored[0], str)


def _is_marker(label: object, n_classes: int) -> bool:
    """Tell whether this is a usual way to write a missing label. -1 may be one of two classes."""
    return str(label).casefold().strip() in _MARKERS or (spelling(label) == -1 and n_classes > 2)


def _only_in(column: LabelColumn, other: LabelColumn) -> list[Any]:
    return sorted(set(column.labels.tolist()).difference(other.labels.tolist()))


def _share_among(column: LabelColumn, other: LabelColumn) -> float:
    """Return the share of a column's rows whose label the other has too."""
    return float(np.isin(column.labels, other.labels)[column.codes].mean())


def _subject(column: LabelColumn) -> str:
    """Return a column's name for the start of a sentence. An argument's keeps its case."""
    return column.name.replace("the ", "The ", 1)


def _compare_model(model: LabelColumn, expected: LabelColumn, remedy: str = _OWN_LABELS) -> None:
    _refuse_other_labels(model, expected, remedy)
    _warn_of_other_labels(model, expected)


def _refuse_undeclared(column: LabelColumn, declared: LabelColumn) -> None:
    undeclared = _only_in(column, declared)
    if undeclared:
        raise ValueError(
            f"{column.name} has {reprlib.repr(undeclared)}, which labels lacks: it lists "
            f"{brief(declared.labels)}. List every class, in the same spelling."
        )


def _refuse_markers(columns: Sequence[LabelColumn]) -> None:
    """Refuse a label that only one column has, if it seems to stand for a missing one."""
    n_columns: Counter[object] = Counter()
    for column in columns:
        n_columns.update(map(spelling, column.stored))
    for column in columns:
        for label in column.stored:
            if n_columns[spelling(label)] == 1 and _is_marker(label, len(n_columns)):
                raise ValueError(
                    f"{column.name} has the label {label!r}, which seems to mark a missing value. "
                    "Write those as None or NaN or, if it is a class, list it in labels=."
                )


def _refuse_spellings(columns: Sequence[LabelColumn], if_text: str) -> None:
    """Refuse two labels that differ only in type, case, quotes, spaces or a full stop."""
    first: dict[object, tuple[str, Label]] = {}
    for column in columns:
        for label in column.stored:
            where, other = first.setdefault(spelling(label), (column.name, label))
            if other == label:
                continue
            remedy = "Convert both to one type."
            if isinstance(other, str) and isinstance(label, str):
                remedy = if_text
            raise ValueError(
                f"{where} has the label {other!r}, and {column.name} has {label!r}, which would "
                f"count as another class. {remedy}"
            )


def _refuse_other_labels(column: LabelColumn, expected: LabelColumn, remedy: str) -> None:
    """Refuse a column with none of the expected labels, or with codes from 0 in their place."""
    labels = set(column.labels.tolist())
    wanted = set(expected.labels.tolist())
    is_coded = labels == set(range(len(wanted))) and labels != wanted
    if wanted and (is_coded or labels.isdisjoint(wanted)):
        raise ValueError(
            f"{_subject(column)} has the labels {reprlib.repr(sorted(labels))}, which do not match "
            f"those of {expected.name}, {brief(expected.labels)}. {remedy}"
        )


def _refuse_many_labels(column: LabelColumn, expected: LabelColumn) -> None:
    """Refuse what seem to be scores in whole numbers."""
    n_others = len(_only_in(column, expected))
    if n_others > max(expected.labels.size, 2):
        raise ValueError(
            f"{column.name} has {n_others:,} labels that {expected.name} lacks. Pass scores as "
            "y_score or, if these are all classes, list them in labels=."
        )


def _warn_of_other_labels(column: LabelColumn, expected: LabelColumn) -> None:
    """Warn if a column has labels that are not expected, and lacks some that are."""
    unexpected = _only_in(column, expected)
    if unexpected and _only_in(expected, column):
        validation.warn(
            f"{_subject(column)} has {reprlib.repr(unexpected)}, which {expected.name} lacks, and "
            f"not all of {brief(expected.labels)}. Check that the labels are spelt the same way."
        )


def _refuse_unknown_truth(truth: LabelColumn, model: LabelColumn, other: LabelColumn) -> None:
    """Refuse a true label that two models lack only by its spelling, or that marks a missing one.

    Both would count as wrong on its rows, which would hide their difference.
    """
    known = {*model.stored, *other.stored}
    spellings = {spelling(label): label for label in known}
    for label in truth.stored:
        if label in known:
            continue
        if spelling(label) in spellings:
            alike = spellings[spelling(label)]
            raise ValueError(f"y has the label {label!r}, and a model {alike!r}. Spell them alike.")
        if _is_marker(label, len(known) + 1):
            raise ValueError(
                f"y has the label {label!r}, which neither model knows. If it marks a missing "
                "value, write those as None or NaN. If it is a class, give it another name."
            )

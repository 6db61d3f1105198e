"""Refuse columns of labels that do not agree on what the classes are.

Each rule is for labels that could mean two things. What ``labels``, a model's ``classes_`` or a
categorical type declares is taken as it is.
"""

import reprlib
from dataclasses import dataclass, replace
from itertools import permutations
from typing import cast

import numpy as np

from .._typing import Label
from .._validation import brief
from .labels import IN_LABELS, LabelColumn, is_marker, refuse_spellings, spelling, with_labels

COMMON = 10  # From so many rows on, chance does not keep a label out of another column.
_MARKS_IN_A_STREAM = 3  # The first row or two of a class may well be predicted wrongly.
_MARKER_WORDS = {"-", "--", -1, "missing", "na", "none", "unknown", "unlabeled", "unlabelled"}


@dataclass(frozen=True)
class LabelColumns:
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


def check_labels(
    columns: LabelColumns, declare: str = IN_LABELS, *, is_stream: bool = False
) -> None:
    """Hold the columns of any call to the rules. `declare` says how that call names its classes.

    The first rows of a stream may show any few of the classes.
    """
    if columns.declared is not None:
        _refuse_undeclared(columns.labelled, columns.declared)
        return
    _refuse_markers(columns, declare, _MARKS_IN_A_STREAM if is_stream else 1)
    refuse_spellings(columns.labelled, declare)
    refuse_mixed_types(columns.labelled)
    _refuse_other_labels(columns.predicted, columns.truth, declare, is_stream=is_stream)
    if columns.truth.is_complete and not is_stream:
        _refuse_many_labels(columns.predicted, columns.truth, declare)
    if columns.baseline is not None:
        _refuse_other_labels(columns.baseline, _joined(columns.truth, columns.predicted), declare)


def check_finished(columns: LabelColumns) -> None:
    """Check the labels of a finished model, or of its predictions, and of any baseline."""
    check_labels(columns)
    if columns.baseline is not None and columns.declared is None:
        _refuse_unknown_truth(columns.truth, columns.predicted, columns.baseline)


def refuse_renamed(batch: LabelColumns, earlier: frozenset[Label], declare: str) -> None:
    """Refuse a stream's batch in which a new label has taken the place of an earlier one."""
    for column, other in permutations(batch.labelled):
        other = replace(other, declared=other.declared | earlier)
        _refuse_other_labels(column, other, declare, is_stream=True)


def _joined(first: LabelColumn, second: LabelColumn) -> LabelColumn:
    """Put two columns end to end."""
    if not first.labels.size:
        return second
    labels = with_labels(first.labels, second.labels)
    codes = np.concatenate([first.among(labels), second.among(labels)])
    name = f"{first.name} and {second.name}"
    return LabelColumn(labels, codes, name, first.declared | second.declared)


def _only_in(column: LabelColumn, other: LabelColumn) -> list[Label]:
    known = other.known
    return [label for label in column.stored if label not in known]


def _refuse_undeclared(columns: list[LabelColumn], declared: LabelColumn) -> None:
    for column in columns:
        undeclared = _only_in(column, declared)
        if undeclared:
            raise ValueError(
                f"{column.subject} has {reprlib.repr(undeclared)}, which labels lacks: it lists "
                f"{brief(declared.labels)}. List every class, in the same spelling."
            )


def _may_mark(label: Label, column: LabelColumn) -> bool:
    """Tell whether this marks a missing label for some people, and is a class for others."""
    if isinstance(label, str):
        return spelling(label) in _MARKER_WORDS
    # It is the only number below 0, and not one of two classes.
    return label < 0 and column.labels.size > 2 and column.labels[1] >= 0


def _refuse_markers(columns: LabelColumns, declare: str, fewest_rows: int) -> None:
    """Refuse what seems to stand for a missing label. It would count as a class."""
    declared: set[Label] = set()
    confirmed: set[object] = set()  # The spellings of what the model and another column both have.
    predicted = set(map(spelling, columns.predicted.stored))
    for column in columns.labelled:
        declared |= column.declared
        if column is not columns.predicted:
            confirmed |= predicted.intersection(map(spelling, column.stored))
    for column in columns.labelled:
        for label, n_rows in column.counts.items():
            is_lone = n_rows >= fewest_rows and spelling(label) not in confirmed
            is_doubtful = is_lone and _may_mark(label, column)
            if label not in declared and (is_doubtful or is_marker(label, column)):
                raise ValueError(
                    f"{column.subject} has the label {label!r}, which seems to mark a missing "
                    f"value. Remove those rows or write None there. If it is a class, {declare}."
                )


def refuse_mixed_types(columns: list[LabelColumn]) -> None:
    """Refuse text in one column and numbers in another."""
    for column in columns[1:]:
        first = columns[0]
        if isinstance(column.stored[0], str) != isinstance(first.stored[0], str):
            raise ValueError(f"{_mismatch(column, first)} Make both text, or both numbers.")


def _mismatch(column: LabelColumn, expected: LabelColumn) -> str:
    return (
        f"{column.subject} has the labels {brief(column.labels)}, which do not match those of "
        f"{expected.name}, {brief(expected.labels)}."
    )


def _refuse_other_labels(
    column: LabelColumn, expected: LabelColumn, declare: str, *, is_stream: bool = False
) -> None:
    """Refuse two columns that each have a label which the other lacks, as -1, 1 and 0, 1 do.

    Of several classes, a rare one may be absent from either by chance.
    """
    foreign = _only_in(column, expected)
    lacking = _only_in(expected, column)
    n_labels = expected.labels.size + len(foreign)
    if not (foreign and lacking) or n_labels == 2:  # All rows of one class may be given the other.
        return
    n_rows = column.most_rows(foreign), expected.most_rows(lacking)
    is_coded = column.stored == list(range(expected.labels.size)) and max(n_rows) >= COMMON
    is_plain = n_labels == 3 or len(foreign) == column.labels.size or is_coded
    if min(n_rows) >= COMMON or (is_plain and not is_stream):
        raise ValueError(
            f"{_mismatch(column, expected)} It has {reprlib.repr(foreign)} and lacks "
            f"{reprlib.repr(lacking)}. Give both the same labels or, if these are all classes, "
            f"{declare}."
        )


def _refuse_many_labels(column: LabelColumn, expected: LabelColumn, declare: str) -> None:
    """Refuse what seem to be scores in whole numbers."""
    foreign = set(_only_in(column, expected)) - column.declared
    if len(foreign) > max(expected.labels.size, 2) and column.labels.dtype.kind in "iuf":
        raise ValueError(
            f"{column.subject} has {len(foreign):,} labels that {expected.name} lacks. Pass scores "
            f"as y_score or, if these are all classes, {declare}."
        )


def _refuse_unknown_truth(truth: LabelColumn, model: LabelColumn, baseline: LabelColumn) -> None:
    """Refuse a true label that neither model has, where they differ. It hides their difference."""
    differ = model.labels[model.codes] != baseline.labels[baseline.codes]
    known = model.known | baseline.known | truth.declared
    for label in truth.take(np.flatnonzero(differ)).stored:
        if label not in known:
            raise ValueError(
                f"{truth.subject} has the label {label!r}, which neither model has, on rows where "
                "they differ. If it marks a missing label, write None there. If it is a class, "
                f"{IN_LABELS}."
            )


def check_transfer(columns: LabelColumns) -> None:
    """Check a new model against its source, which is the baseline. There may be no truth."""
    source = cast(LabelColumn, columns.baseline)
    certified = cast(LabelColumn, columns.declared)
    if certified.labels.size and source.known.isdisjoint(certified.stored):
        raise ValueError(f"{_mismatch(source, certified)} Spell them alike.")
    source = replace(source, declared=source.declared.union(certified.stored))
    declare = "list them all in the models' classes_, or in a categorical y"
    check_labels(LabelColumns(columns.truth, columns.predicted, source), declare)

"""Read columns of labels, predictions and scores, as they come from a file."""

import reprlib
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.claims import as_label
from .._certificate.io import provenance
from .._metrics.counts import UNLABELLED, Predictions
from .._typing import Bools, Codes, Floats, Labels, Rows, Table
from .dataset import check_rows
from .labels import as_array, check_same_labels, encode, spelling, warn_of_other_labels, with_labels
from .tables import count_rows, length

_MARKERS = {"nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?", "-"}


def _vector(name: str, values: object) -> Labels:
    """Return a column as a vector, with each value of a list as it is."""
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim not in (1, 2) or array.size != len(array) or not array.size:
        way = " Pass scores as y_score." * (array.ndim == 2 and array.size > len(array))
        raise ValueError(
            f"{name} must be one column with a label in each row; got "
            f"{f'shape {array.shape}' if array.ndim else reprlib.repr(values)}.{way}"
        )
    validation.check_size(array.size, 1)
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), None, array).ravel()  # type: ignore[call-overload]
    return array.ravel()


def _is_blank(value: object) -> bool:
    return validation.is_missing(value) or (isinstance(value, str) and not value.strip())


class LabelColumn(NamedTuple):
    """The distinct labels of a column, sorted, and each row's position among them or UNLABELLED."""

    labels: Labels
    codes: Codes

    @classmethod
    def read(
        cls, name: str, values: object, *, may_be_missing: bool = False, hints: bool = True
    ) -> Self:
        """Read the user's argument. Blank text is a missing value too.

        `hints` lets an error name other arguments of ``certify_predictions``.
        """
        column = _vector(name, values)
        if column.dtype == object:  # Hashing takes linear time, and needs no order.
            numbers: dict[object, int] = {}
            try:
                found = [numbers.setdefault(each, len(numbers)) for each in column.tolist()]
            except TypeError:
                raise validation.invalid(name, values, "one label per row, not a list") from None
            distinct, codes = np.fromiter(numbers, object, len(numbers)), np.array(found)
        else:
            distinct = np.unique(column)
            codes = np.minimum(distinct.searchsorted(column), distinct.size - 1)
        if distinct.dtype.kind == "f":
            blank = np.isnan(distinct)
        else:
            blank = np.fromiter(map(_is_blank, distinct), bool, distinct.size)
        if blank.any() and not may_be_missing:
            raise ValueError(
                f"{name} has a missing value, at row {blank[codes].argmax()}. Fill it in, or "
                "remove that row from every column."
                + " Labels may be missing only with a baseline."
                * (hints and name in ("y", "y_true"))
            )
        labels = as_array(name, distinct[~blank])
        if (
            labels.dtype.kind == "f"
            and (odd := labels[np.isinf(labels) | (labels != np.floor(labels))]).size
        ):
            raise ValueError(
                f"{name} holds {odd[0]}, which is no class label. "
                + "Pass scores as y_score. " * hints
                + "To turn scores into labels, compare them: scores >= 0.5."
            )
        order, positions = np.argsort(labels), np.full(distinct.size, UNLABELLED, dtype=np.int32)
        positions[np.flatnonzero(~blank)[order]] = np.arange(order.size)
        return cls(labels[order], positions[codes])

    @classmethod
    def of(cls, labels: Labels) -> Self:
        """Build one from labels that have been checked."""
        return cls(distinct := np.unique(labels), encode(labels, distinct))

    @classmethod
    def unlabelled(cls, n_rows: int) -> Self:
        return cls(np.zeros(0), np.full(n_rows, UNLABELLED, dtype=np.int32))

    def take(self, rows: Rows) -> "LabelColumn":
        """Return some rows, and only their labels."""
        used = np.setdiff1d(self.codes[rows], UNLABELLED)
        places = np.searchsorted(used, np.arange(self.labels.size))
        return LabelColumn(self.labels[used], self._recoded(places)[rows])

    @property
    def is_complete(self) -> bool:
        return bool((self.codes != UNLABELLED).all())

    def among(self, classes: Labels) -> Codes:
        """Return each row's position in `classes`, or UNLABELLED."""
        return self._recoded(encode(self.labels, classes) if self.labels.size else [])

    def numbered(self, numbers: dict[Any, int]) -> Codes:
        """Return each row's number, or UNLABELLED. A new label is added to `numbers`."""
        labels = map(as_label, self.labels.tolist())
        return self._recoded([numbers.setdefault(each, len(numbers)) for each in labels])

    def _recoded(self, positions: ArrayLike) -> Codes:
        return np.append(positions, UNLABELLED).astype(np.int32)[self.codes]


def read_truth(X: Table, y: ArrayLike | None, *, may_be_missing: bool) -> LabelColumn:
    """Read the labels that go with a model's rows. None is no label at all."""
    if not (n_rows := count_rows(X)):
        raise ValueError("X has no rows. Pass at least one.")
    if y is None and may_be_missing:
        return LabelColumn.unlabelled(n_rows)
    if may_be_missing and (n_labels := length(y)) not in (n_rows, None):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {n_labels}. Keep every "
            "row, and give None as the label of those that have none."
        )
    try:
        return LabelColumn.of(check_rows(X, y))
    except ValueError:
        if (
            not may_be_missing
            or (truth := LabelColumn.read("y", y, may_be_missing=True)).is_complete
        ):
            raise
    return truth


def check_spelling(columns: Mapping[str, LabelColumn], if_text: str) -> None:
    """Refuse two labels that differ only in type, case, quotes, spaces or a full stop."""
    first: dict[object, tuple[str, object]] = {}
    for name, column in columns.items():
        for label in map(as_label, column.labels.tolist()):
            where, other = first.setdefault(spelling(label), (name, label))
            if other != label:
                way = "Convert both to one type."
                if isinstance(other, str) and isinstance(label, str):
                    way = if_text
                raise ValueError(
                    f"{where} has the label {other!r}, and {name} has {label!r}, which would count "
                    f"as another class. {way}"
                )


def _is_marker(label: object, n_classes: int) -> bool:
    """Tell whether this is a usual way to write a missing label. -1 may be one of two classes."""
    return str(label).casefold().strip() in _MARKERS or (spelling(label) == -1 and n_classes > 2)


def _check_markers(columns: Mapping[str, LabelColumn]) -> None:
    """Refuse a label that only one column has, if it seems to stand for a missing one."""
    every = Counter(spelling(x) for column in columns.values() for x in column.labels.tolist())
    for name, column in columns.items():
        for label in column.labels.tolist():
            if every[spelling(label)] == 1 and _is_marker(label, len(every)):
                raise ValueError(
                    f"{name} has the label {as_label(label)!r}, which seems to mark a missing "
                    "value. Write those as None or NaN or, if it is a class, list it in labels=."
                )


def check_true_labels(truth: LabelColumn, known: Labels, *predicted: LabelColumn) -> None:
    """Refuse a true label that two models lack only by its spelling, or that marks a missing one.

    Both would count as wrong on its rows, which would hide their difference.
    """
    labels = {
        as_label(x) for each in (known, *(x.labels for x in predicted)) for x in each.tolist()
    }
    spelt = {spelling(label): label for label in labels}
    for label in (x for x in map(as_label, truth.labels.tolist()) if x not in labels):
        if (other := spelt.get(spelling(label))) is not None:
            raise ValueError(f"y has the label {label!r}, and a model {other!r}. Spell them alike.")
        if _is_marker(label, len(labels) + 1):
            raise ValueError(
                f"y has the label {label!r}, which neither model knows. If it marks a missing "
                "value, write those as None or NaN. If it is a class, give it another name."
            )


def find_labels(columns: Mapping[str, LabelColumn], labels: ArrayLike | None) -> Labels:
    """Return the sorted classes: those that the user lists, or else all that occur."""
    columns = {name: column for name, column in columns.items() if column.labels.size}
    if labels is not None:
        listed = LabelColumn.read("labels", labels)
        if listed.labels.size < listed.codes.size:
            raise validation.invalid("labels", labels, "a list with each class once")
        for name, column in columns.items():
            if extra := set(column.labels.tolist()).difference(listed.labels.tolist()):
                raise ValueError(
                    f"{name} has {reprlib.repr(sorted(extra))}, which labels lacks: it lists "
                    f"{validation.brief(listed.labels)}. List every class, in the same spelling."
                )
        return listed.labels
    _check_markers(columns)
    check_spelling(columns, "Spell them alike or, if they are two classes, list both in labels=.")
    (source, classes), *others = ((name, column.labels) for name, column in columns.items())
    remedy = "Spell them alike or, if these are all classes, list them in labels=."
    for name, own in others:
        is_text = {isinstance(each.tolist()[0], str) for each in (own, classes)}
        if len(is_text) > 1 or classes.size > 1 or own.size > 1:
            check_same_labels(name, set(own.tolist()), classes, remedy, source)
        if columns[source].is_complete:
            if (n_others := len(set(own.tolist()) - set(classes.tolist()))) > max(classes.size, 2):
                raise ValueError(
                    f"{name} has {n_others:,} labels that {source} lacks. Pass scores as y_score "
                    "or, if these are all classes, list them in labels=."
                )
            warn_of_other_labels(name, [set(own.tolist())], classes, source)
        classes = with_labels(classes, set(own.tolist()))
    return classes


def read_score_column(
    y_score: ArrayLike, classes: Labels, positive: int, labels: ArrayLike | None = None
) -> Floats:
    """Return the scores of the positive class, from one column or from a column for each class."""
    given: Any = y_score
    table = np.asarray(given, dtype=object if isinstance(given, list | tuple) else None)
    if table.ndim == 2 and table.shape[1] in (1, 2):
        names, own = (list(map(spelling, x)) for x in (getattr(given, "columns", ()), classes))
        if set(names) == set(own):
            positive = names.index(own[positive])
        elif (
            table.shape[1] == 2
            and labels is not None
            and LabelColumn.read("labels", labels).codes[0]
        ):
            raise ValueError(
                "y_score has two columns and labels is not sorted, so their order is unclear. "
                "Pass only the column of pos_label."
            )
        table = table[:, min(positive, table.shape[1] - 1)]
    if table.ndim != 1:
        raise ValueError(
            "y_score must hold the score of the positive class for each row, or a column for each "
            f"of two classes; got shape {table.shape}."
        )
    if table.dtype.kind not in "biuf":
        for row, value in enumerate(table.tolist()):
            if _is_blank(value):
                table = np.where(np.arange(table.size) == row, np.nan, 0)
                break
            if isinstance(value, str | bytes):
                raise ValueError(
                    f"y_score has the text {reprlib.repr(value)}, at row {row}. Convert it to "
                    "numbers. If the file has decimal commas, read it with decimal=','."
                )
    scores = validation.as_floats("y_score", given if np.ma.is_masked(given) else table)
    if np.isnan(scores).any():
        raise ValueError(
            f"y_score has a missing value, at row {np.isnan(scores).argmax()}. Fill it in, or "
            "remove that row from every column."
        )
    return scores


def check_lengths(lengths: Mapping[str, int | None]) -> int:
    """Return the number of rows, which every column must have."""
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {size}" for name, size in lengths.items())
        raise ValueError(f"The columns have inconsistent numbers of samples: {listed}.")
    return next(iter(lengths.values())) or 0


@dataclass(frozen=True)
class PredictionColumns:
    """The user's columns of one set of rows, checked against one another."""

    truth: LabelColumn
    predicted: LabelColumn  # With no label in any row, if there are only scores.
    baseline: LabelColumn | None

    @classmethod
    def read(
        cls,
        y_true: ArrayLike | None,
        y_pred: ArrayLike | None,
        y_score: ArrayLike | None,
        baseline: object,
    ) -> Self:
        if y_pred is None and (y_score is None or baseline is not None):
            raise ValueError(
                "Pass the model's predicted labels as y_pred"
                + (
                    ", to compare with the baseline's."
                    if y_score is not None
                    else ", or its scores as y_score."
                )
            )
        if hasattr(baseline, "predict"):
            raise ValueError(
                "baseline must be the baseline's predictions here: baseline.predict(X)."
            )
        given = {"y_true": y_true, "y_pred": y_pred, "baseline": baseline}
        read = {
            name: LabelColumn.read(
                name, values, may_be_missing=name == "y_true" and baseline is not None
            )
            for name, values in given.items()
            if values is not None
        }
        lengths: dict[str, int | None] = {name: each.codes.size for name, each in read.items()}
        n_rows = check_lengths(
            lengths if y_score is None else lengths | {"y_score": length(y_score)}
        )
        none = LabelColumn.unlabelled(n_rows)
        return cls(read.get("y_true", none), read.get("y_pred", none), read.get("baseline"))

    def classes(self, labels: ArrayLike | None) -> Labels:
        """Return the sorted classes. One that only the baseline predicts is none of them."""
        own = {"y_true": self.truth, "y_pred": self.predicted}
        if self.baseline is not None:
            find_labels(own | {"baseline": self.baseline}, labels)
        with warnings.catch_warnings(action="ignore" if self.baseline else None):
            return find_labels(own, labels)


def baseline_errs(truth: LabelColumn, predicted: LabelColumn, baseline: LabelColumn) -> Bools:
    """Tell where the baseline is wrong. With no label, it counts as right unless both agree."""
    numbers: dict[object, int] = {}
    y, own, theirs = (each.numbered(numbers) for each in (truth, predicted, baseline))
    return np.where(y == UNLABELLED, theirs == own, theirs != y)


def digest_of_columns(truth: LabelColumn, predicted: LabelColumn) -> str:
    """Return the digest that a certificate holds of these labels and predictions."""
    numbers: dict[Any, int] = {}
    codes = [each.numbered(numbers) for each in (truth, predicted)]
    seen = Predictions(len(numbers), np.arange(codes[0].size), codes[0], codes[1])
    return provenance.digest(list(numbers), seen)


def check_index(**columns: object) -> None:
    """Warn of a pandas object with the first one's index in another order. Position counts."""
    indexes: list[tuple[str, Any]] = [
        (name, cast(Any, part).index)
        for name, given in columns.items()
        for part in (given.values() if isinstance(given, Mapping) else [given])
        if hasattr(part, "iloc")
    ]
    if not indexes:
        return
    (first, index), *others = indexes
    alike = ((name, x) for name, x in others if (len(x), x.nlevels) == (len(index), index.nlevels))
    moved = (name for name, x in alike if not x.equals(index) and x.isin(index).all())
    for name in dict.fromkeys(moved):
        validation.warn(
            f"{name} has the index of {first} in another order, but is read by position. To "
            f"match rows by the index, pass {name}.loc[{first}.index]. If the positions are "
            f"right, pass {name}.to_numpy()."
        )

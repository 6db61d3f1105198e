"""Read one column of labels or of groups, whatever holds it, into integer codes."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .. import _validation as validation
from .._certificate.claims import as_label, as_subject
from .._metrics.counts import UNLABELLED
from .._typing import Codes, Label, Labels, Rows
from .._validation import brief
from .tables import categories

# How a call can declare its classes.
IN_LABELS = "list every class in labels="
BY_CATEGORIES = "give the column a categorical type that lists them"

_MARKERS = {"?", "\\n", "#n/a", "<na>", "n/a", "nan", "null", -99, -100, -999, -9999}
_LARGE_MARKERS = {99, 255, 999, 9999}
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_INVISIBLE = re.compile("[\0\u00ad\u200b\ufeff]")
_BOOLEANS = {"false": 0, "true": 1}


@dataclass(frozen=True)
class LabelColumn:
    """The distinct labels of a column, and each row's position among them or UNLABELLED.

    A model's column also has the labels that it knows but did not predict.
    """

    labels: Labels
    codes: Codes
    name: str = "y"  # What messages call it.
    declared: frozenset[Label] = frozenset()  # By a categorical type, or a model's ``classes_``.

    @classmethod
    def unlabelled(cls, n_rows: int) -> Self:
        return cls(np.zeros(0), np.full(n_rows, UNLABELLED, dtype=np.int32))

    @classmethod
    def listing(cls, name: str, labels: Iterable[object]) -> Self:
        """Build one that has these labels, in this order, and no rows."""
        return cls(np.fromiter(labels, object), np.zeros(0, dtype=np.int32), name)

    @property
    def is_complete(self) -> bool:
        return UNLABELLED not in self.codes

    @property
    def stored(self) -> list[Label]:
        """The labels as a certificate stores them."""
        return list(map(as_label, self.labels.tolist()))

    @property
    def known(self) -> frozenset[Label]:
        return self.declared.union(self.stored)

    @property
    def subject(self) -> str:
        """Its name for the start of a sentence. An argument's keeps its case."""
        return re.sub("^the ", "The ", self.name)

    @property
    def counts(self) -> dict[Label, int]:
        """The number of rows with each label."""
        counts = np.bincount(self.codes[self.codes != UNLABELLED], minlength=self.labels.size)
        return dict(zip(self.stored, counts.tolist(), strict=True))

    def most_rows(self, labels: list[Label]) -> int:
        """Return the rows of the commonest of these labels."""
        return max(map(self.counts.__getitem__, labels))

    def take(self, rows: Rows) -> "LabelColumn":
        """Return some rows, and only their labels."""
        used = np.setdiff1d(self.codes[rows], UNLABELLED)
        positions = np.searchsorted(used, np.arange(self.labels.size))
        return LabelColumn(self.labels[used], self.recoded(positions)[rows], self.name)

    def among(self, classes: Labels) -> Codes:
        """Return each row's position in the sorted `classes`."""
        return self.recoded(encode(self.labels, classes))

    def recoded(self, positions: ArrayLike) -> Codes:
        """Return the rows' codes, given a new position for each label."""
        with_missing = np.concatenate([positions, [UNLABELLED]])
        return with_missing.astype(np.int32)[self.codes]


def as_array(values: object) -> Labels:
    """Convert without letting NumPy spell a missing value or a number as text."""
    if isinstance(values, list | tuple):
        return np.asarray(values, dtype=object)
    if hasattr(getattr(values, "type", None), "value_type"):  # Arrow loses a dictionary's nulls.
        return np.asarray(cast(Any, values).to_pylist(), dtype=object)
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), None, values)  # type: ignore[call-overload]
    return np.asarray(values)


def is_blank(value: object) -> bool:
    """Tell whether this is a missing value, or text with nothing in it."""
    return validation.is_missing(value) or (isinstance(value, str) and not value.strip())


def has_blank(classes: object) -> bool:
    """Tell whether some declared classes, if there are any, include blank text."""
    return isinstance(classes, Iterable) and any(map(is_blank, classes))


def number_values(name: str, values: list[Any]) -> tuple[list[Any], Codes]:
    """Return the distinct values as they first appear, and each row's position among them."""
    try:
        distinct = list(dict.fromkeys(values))
    except TypeError:
        raise validation.invalid(name, values, "one value per row, not a list") from None
    positions = dict(zip(distinct, range(len(distinct)), strict=True))
    return distinct, np.fromiter(map(positions.__getitem__, values), np.int32, len(values))


def _of_one_type(name: str, labels: Labels) -> Labels:
    """Return objects that are numbers as numbers, and refuse a mixture."""
    kinds = set(map(type, labels))
    if all(issubclass(kind, str) for kind in kinds):
        return labels
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return np.array(labels.tolist())
    if len(kinds) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"{name} mixes {names}. Convert it to all strings or all integers.")
    return labels


def _sort_out(name: str, container: object, vector: Labels, *, keeps_blank: bool) -> LabelColumn:
    """Sort the distinct values, and code the rows. All else then costs nothing for each row."""
    declared = frozenset(map(as_label, categories(container)))
    if vector.dtype == object:  # Hashing takes linear time, and needs no order.
        values, codes = number_values(name, vector.tolist())
        distinct = np.fromiter(values, object)
    else:
        distinct = np.unique(vector)
        codes = np.minimum(distinct.searchsorted(vector), distinct.size - 1)

    if distinct.dtype.kind not in "OU":
        missing = distinct != distinct
    elif keeps_blank or has_blank(declared):
        missing = np.fromiter(map(validation.is_missing, distinct), bool)
    else:
        missing = np.fromiter(map(is_blank, distinct), bool)

    labels = distinct[~missing]
    if labels.dtype == object:
        labels = _of_one_type(name, labels)
    order = np.argsort(labels)
    positions = np.full(distinct.size, UNLABELLED, dtype=np.int32)
    positions[np.flatnonzero(~missing)[order]] = np.arange(order.size)
    return LabelColumn(labels[order], positions[codes], name, declared)


def read_column(
    name: str, values: object, *, keeps_blank: bool = False, if_scores: str = ""
) -> LabelColumn:
    """Read a column of class labels, of which any may be missing.

    Blank text is missing too, unless it is declared as a class: then pass `keeps_blank`.
    `if_scores` is the way out, should the column hold scores.
    """
    array = as_array(values)
    if array.ndim not in (1, 2) or array.size != len(array) or not array.size:
        got = f"shape {array.shape}" if array.ndim else reprlib.repr(values)
        message = f"{name} must be one column with a label in each row; got {got}."
        if array.ndim == 2 and array.size > len(array):
            message += f" {if_scores}"
        raise ValueError(message.rstrip())
    validation.check_size(array.size, 1)

    column = _sort_out(name, values, array.ravel(), keeps_blank=keeps_blank)
    labels = column.labels
    if labels.dtype.kind == "f":
        scores = labels[np.isinf(labels) | (labels != np.floor(labels))]
        if scores.size:
            remedy = f"{if_scores} To turn scores into labels, compare them: scores >= 0.5."
            raise ValueError(
                f"{name} holds {scores[0]}, a continuous value, which is no class label. "
                f"{remedy.lstrip()}"
            )
    return column


def refuse_missing(column: LabelColumn, otherwise: str = "") -> None:
    """Refuse a column with a missing value. `otherwise` is another way out."""
    if not column.is_complete:
        message = (
            f"{column.name} has a missing value, at row {column.codes.argmin()}, such as None or "
            "NaN. Fill it in. Remove such rows from every column only if they are missing at "
            "random, whatever their label or prediction. The bound is about rows like those that "
            f"are left. {otherwise}"
        )
        raise ValueError(message.rstrip())


def read_target(y: ArrayLike | None) -> LabelColumn:
    """Read the y of a ``fit`` or a ``score``, and hold it to scikit-learn's rules too."""
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. It bounds a "
            "classifier's errors, so pass its labels. For another kind of model, pass its losses "
            "to certify."
        )
    with validation.explaining("For several labels in a row, fit one column at a time."):
        vector = column_or_1d(as_array(y), warn=True)
    if not vector.size:
        raise ValueError("Got 0 rows. Pass at least 2, from at least 2 classes.")
    column = read_column("y", vector, keeps_blank=True)
    refuse_missing(column)
    if isinstance(y, list | tuple) and isinstance(column.labels[0], str):
        column = LabelColumn(column.labels.astype(str), column.codes)
    # Twice each, since it would take labels that never repeat for a regressor's targets.
    check_classification_targets(column.labels.repeat(2))
    column = replace(column, declared=frozenset(map(as_label, categories(y))))
    try:
        refuse_spellings([column], BY_CATEGORIES)
    except ValueError as error:
        validation.warn(str(error))
    for label in column.stored:
        if label not in column.declared and is_marker(label, column):
            validation.warn(
                f"y has the label {label!r}, which will count as a class. If it marks a missing "
                f"value, remove those rows. Else {BY_CATEGORIES}."
            )
    return column


def as_learnable(y: ArrayLike) -> ArrayLike:
    """Return y as it is, but numbers of dtype object, which scikit-learn refuses, as numbers."""
    table: Any = y
    dtypes = [getattr(y, "dtype", None)]
    if hasattr(table, "iloc") and table.ndim == 2:
        dtypes = table.dtypes
    if not any(isinstance(dtype, np.dtype) and dtype.kind == "O" for dtype in dtypes):
        return y
    array = np.asarray(y)
    if not all(isinstance(label, Real | np.bool_) for label in array.flat):
        return y
    return table.astype(np.array(array.tolist()).dtype)


def spelling(label: object) -> object:
    """Return what the spellings of a label share, whatever their type, case, spaces or quotes."""
    if isinstance(label, tuple):
        return tuple(map(spelling, label))
    if isinstance(label, int):
        return label
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", str(label))).casefold()
    text = " ".join(text.split()).strip("\"' ").removesuffix(".")
    return Decimal(text) if _NUMBER.fullmatch(text) else _BOOLEANS.get(text, text)


def refuse_spellings(columns: list[LabelColumn], declare: str) -> None:
    """Refuse two values that differ only in their spelling, unless one column declares both."""
    first: dict[object, object] = {}
    for column in columns:
        for label in column.labels.tolist():
            alike = first.setdefault(spelling(label), label)
            if alike == label:
                continue
            other, value = as_subject(alike), as_subject(label)
            if any({other, value} <= known.declared for known in columns):
                continue
            earlier = next(known for known in columns if alike in known.labels.tolist())
            finding = f"{earlier.subject} has {other!r}, and {column.name} has {value!r}"
            if earlier is column:
                finding = f"{column.subject} has both {other!r} and {value!r}"
            if not finding.isascii():  # They may look the same.
                finding += f" ({other!a} and {value!a})"
            remedy = f"Spell them alike or, if they really differ, {declare}."
            if isinstance(other, str) != isinstance(value, str):
                remedy = "Convert both to one type."
            raise ValueError(f"{finding}, which would count as two. {remedy}")


def is_marker(label: Label, column: LabelColumn) -> bool:
    """Tell whether this is a usual way to write a missing label, and hardly ever a class."""
    meaning = spelling(label)
    if meaning in _LARGE_MARKERS:  # Not among the codes of many classes.
        others = set(map(spelling, column.stored)) - {meaning}
        return len(others) > 1 and others <= set(range(-1, 50))
    return meaning in _MARKERS


def with_labels(classes: Labels, more: Labels) -> Labels:
    """Return the sorted classes with any labels that they lack, in their dtype if that fits."""
    union = sorted({*classes.tolist(), *more.tolist()})
    if len(union) == classes.size:
        return classes
    if classes.dtype == object:
        return np.array(union, dtype=object)
    labels = np.array(union)
    if classes.size and classes.dtype.kind != "U":
        converted = labels.astype(classes.dtype)
        if np.array_equal(converted, labels):
            return converted
    return labels


def encode(labels: Labels, classes: Labels) -> Codes:
    """Return each label's position in the sorted `classes`."""
    try:
        codes = np.minimum(np.searchsorted(classes, labels), classes.size - 1).astype(np.int32)
        unknown = labels[np.not_equal(classes[codes], labels)]
    except TypeError:
        unknown = labels
    if unknown.size:
        raise ValueError(
            f"The label {brief(unknown[0])} is not among the classes {brief(classes)}. "
            "Pass a classifier that predicts the labels of y."
        )
    return codes


def read_groups(
    name: str, groups: ArrayLike, n_rows: int, *, as_given: bool = False, if_missing: str = ""
) -> LabelColumn:
    """Read a column that puts each row in one group or stratum."""
    if isinstance(groups, list) and all(isinstance(key, tuple) for key in groups):
        _, groups = number_values(name, groups)  # Compound keys, such as (site, patient).
    names = as_array(groups)
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must name one group per row, {n_rows} in all; got "
            f"{names.shape or validation.brief(groups)}. Pass a column's values, such as "
            "X['patient'], and not its name."
        )
    column = _sort_out(name, groups, names.ravel(), keeps_blank=as_given)
    refuse_missing(column, if_missing)
    if column.labels.dtype.kind in "OU" and not as_given:
        refuse_spellings([column], BY_CATEGORIES)
    return column


def encode_groups(groups: ArrayLike | None, n_rows: int, *, as_given: bool = False) -> Codes | None:
    """Number the groups by first appearance, so that no split depends on their names.

    To count again what has been certified, take them `as_given`.
    """
    if groups is None:
        return None
    way_out = "A row with no group may have one of its own."
    column = read_groups("groups", groups, n_rows, as_given=as_given, if_missing=way_out)
    _, first_rows = np.unique(column.codes, return_index=True)
    return column.recoded(np.argsort(np.argsort(first_rows)))


def is_one_per_row(groups: Codes | None) -> bool:
    """Tell whether each row has a group of its own, which declares the rows independent."""
    return groups is not None and int(groups.max()) + 1 == groups.size

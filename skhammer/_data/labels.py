"""Read one column of labels or of groups, whatever holds it, into integer codes."""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .. import _validation as validation
from .._certificate.claims import as_label
from .._metrics.counts import UNLABELLED
from .._typing import Codes, Label, Labels, Rows
from .._validation import brief


@dataclass(frozen=True)
class LabelColumn:
    """The distinct labels of a column, and each row's position among them or UNLABELLED.

    A model's column also has the labels that it knows but did not predict.
    """

    labels: Labels
    codes: Codes
    name: str = "y"  # What messages call it.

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
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), None, values)  # type: ignore[call-overload]
    return np.asarray(values)


def is_blank(value: object) -> bool:
    """Tell whether this is a missing value, or text with nothing in it."""
    return validation.is_missing(value) or (isinstance(value, str) and not value.strip())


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


def _sort_out(name: str, vector: Labels, *, keeps_blank: bool) -> LabelColumn:
    """Sort the distinct values, and code the rows. All else then costs nothing for each row."""
    if vector.dtype == object:  # Hashing takes linear time, and needs no order.
        values, codes = number_values(name, vector.tolist())
        distinct = np.fromiter(values, object)
    else:
        distinct = np.unique(vector)
        codes = np.minimum(distinct.searchsorted(vector), distinct.size - 1)

    if distinct.dtype.kind not in "OU":
        missing = distinct != distinct
    elif keeps_blank and all(isinstance(value, str) for value in distinct):
        missing = np.zeros(distinct.size, dtype=bool)
    else:
        missing = np.fromiter(map(is_blank, distinct), bool)

    labels = distinct[~missing]
    if labels.dtype == object:
        labels = _of_one_type(name, labels)
    order = np.argsort(labels)
    positions = np.full(distinct.size, UNLABELLED, dtype=np.int32)
    positions[np.flatnonzero(~missing)[order]] = np.arange(order.size)
    return LabelColumn(labels[order], positions[codes], name)


def read_column(
    name: str, values: object, *, keeps_blank: bool = False, if_scores: str = ""
) -> LabelColumn:
    """Read a column of class labels, of which any may be missing.

    Blank text is missing too. With `keeps_blank`, a column of nothing but text is taken as it is,
    as scikit-learn takes it. `if_scores` is the way out, should the column hold scores.
    """
    array = as_array(values)
    if array.ndim not in (1, 2) or array.size != len(array) or not array.size:
        got = f"shape {array.shape}" if array.ndim else reprlib.repr(values)
        message = f"{name} must be one column with a label in each row; got {got}."
        if array.ndim == 2 and array.size > len(array):
            message += f" {if_scores}"
        raise ValueError(message.rstrip())
    validation.check_size(array.size, 1)

    column = _sort_out(name, array.ravel(), keeps_blank=keeps_blank)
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
            f"NaN. Fill it in, or remove that row from every column. {otherwise}"
        )
        raise ValueError(message.rstrip())


def read_target(y: ArrayLike | None) -> LabelColumn:
    """Read the y of a ``fit`` or a ``score``, and hold it to scikit-learn's rules too."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    vector = column_or_1d(as_array(y), warn=True)
    if not vector.size:
        raise ValueError("Got 0 rows. Pass at least 2, from at least 2 classes.")
    column = read_column("y", vector, keeps_blank=True)
    refuse_missing(column)
    if isinstance(y, list | tuple) and isinstance(column.labels[0], str):
        column = LabelColumn(column.labels.astype(str), column.codes)
    # Twice each, since it would take labels that never repeat for a regressor's targets.
    check_classification_targets(column.labels.repeat(2))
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
    """Return what the spellings of one label share."""
    text = str(label).casefold().strip().strip("\"'").removesuffix(".")
    try:
        number = float({"false": "0", "true": "1"}.get(text, text))
    except ValueError:
        return text
    return text if math.isnan(number) else number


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
        unknown = labels[classes[codes] != labels]
    except TypeError:
        unknown = labels
    if unknown.size:
        raise ValueError(
            f"The label {brief(unknown[0])} is not among the classes {brief(classes)}. "
            "Pass a classifier that predicts the labels of y."
        )
    return codes


def encode_groups(groups: ArrayLike | None, n_rows: int) -> Codes | None:
    """Number the groups by first appearance, so that no split depends on their names."""
    if groups is None:
        return None
    if isinstance(groups, list) and all(isinstance(name, tuple) for name in groups):
        _, groups = number_values("groups", groups)  # Compound keys, such as (site, patient).
    names = as_array(groups)
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must name one group per row, {n_rows} in all; got {names.shape}.")
    column = _sort_out("groups", names.ravel(), keeps_blank=True)
    refuse_missing(column, "A row with no group may have one of its own.")
    _, first_rows = np.unique(column.codes, return_index=True)
    return column.recoded(np.argsort(np.argsort(first_rows)))


def is_one_per_row(groups: Codes | None) -> bool:
    """Tell whether each row has a group of its own, which declares the rows independent."""
    return groups is not None and int(groups.max()) + 1 == groups.size

"""The rows of one fit, and how they are cut. X reaches the members as the user gave it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing, indexable

from .._certificates.totals import check_size
from .._theory import checks
from .._theory.checks import Floats
from .labels import Codes, check_costs, check_labels, encode, encode_groups, find_classes

Rows = NDArray[np.integer[Any]]


def length(values: Any) -> int | None:
    """Return the number of rows, or None for something that has no rows."""
    if (shape := getattr(values, "shape", None)) is not None:
        return int(shape[0]) if len(shape) else None
    if isinstance(values, str | bytes | dict | set | type):
        return None
    if hasattr(values, "__len__"):
        return len(values)
    return length(np.asarray(values)) if hasattr(values, "__array__") else None


def width(X: Any) -> int | None:
    """Return the number of columns, or None if X is not a table."""
    if hasattr(X, "shape"):
        return int(X.shape[1]) if len(X.shape) == 2 else None
    return length(X[0]) if isinstance(X, list | tuple) and X else None


def take(values: Any, rows: Rows) -> Any:
    """Copy rows by position. A member that works in place can never touch another's data."""
    if isinstance(values, np.ndarray):
        return values.take(rows, axis=0) if values.flags.c_contiguous else values[rows]
    return _safe_indexing(values, rows)


def take_columns(X: Any, columns: Rows) -> Any:
    if issparse(X):
        return X.tocsr()[:, columns]
    return _safe_indexing(X if hasattr(X, "shape") else np.asarray(X), columns, axis=1)


def count_rows(X: Any) -> int:
    n_rows = length(X)
    if n_rows is None:
        raise checks.invalid("X", X, "an array, a data frame or a list, with one entry per row")
    check_size(n_rows, 1)
    return n_rows


def _check_params(params: dict[str, Any], n_rows: int) -> dict[str, Any]:
    checked = {}
    for name, value in params.items():
        per_row = length(value) == n_rows
        if name.endswith("sample_weight") and not (per_row or checks.is_number(value)):
            raise checks.invalid(name, value, f"one weight per row, {n_rows} in all")
        checked[name] = indexable(value)[0] if per_row else value
    return checked


def take_params(params: dict[str, Any], rows: Rows, n_rows: int) -> dict[str, Any]:
    """Slice the fit parameters that have one entry per row, and pass the others whole."""
    return {
        name: take(value, rows) if length(value) == n_rows else value
        for name, value in params.items()
    }


@dataclass(frozen=True)
class Dataset:
    X: Any
    codes: Codes
    classes: NDArray[Any]
    groups: Codes | None
    costs: Floats | None
    max_loss: float
    params: list[dict[str, Any]]  # The fit parameters of each estimator in the user's list.

    @classmethod
    def check(
        cls,
        X: Any,
        y: Any,
        groups: Any,
        cost_matrix: Any,
        params: list[dict[str, Any]],
        frozen: list[Any],
    ) -> Self:
        n_rows = count_rows(X)
        y = check_labels(y)
        if y.size != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows} and {y.size}. "
                "Pass one label per row."
            )
        classes = find_classes(y, frozen)
        costs, max_loss = (None, 1.0) if cost_matrix is None else check_costs(cost_matrix, classes)
        return cls(
            X=indexable(X)[0],
            codes=encode(y, classes),
            classes=classes,
            groups=None if groups is None else encode_groups(groups, n_rows),
            costs=costs,
            max_loss=max_loss,
            params=[_check_params(each, n_rows) for each in params],
        )

    @property
    def n_rows(self) -> int:
        return self.codes.size

    def labels(self, rows: Rows) -> NDArray[Any]:
        return self.classes[self.codes[rows]]

    def unit_codes(self) -> Codes:
        """Return a label for each independent unit: a row's own, or a group's first."""
        if self.groups is None:
            return self.codes
        return self.codes[np.unique(self.groups, return_index=True)[1]]

    def units_of(self, rows: Rows) -> Rows:
        return rows if self.groups is None else np.unique(self.groups[rows])

    def rows_of(self, units: Rows) -> Rows:
        """Return the rows of the units, as often as each unit is listed."""
        if self.groups is None:
            return units
        times = np.bincount(units, minlength=int(self.groups.max()) + 1)
        return np.repeat(np.arange(self.n_rows, dtype=np.int32), times[self.groups])

"""Read the user's ``subgroups``."""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import gen_batches

from .. import _validation as validation
from .._certificate.claims import MISSING, as_subject
from .._typing import Codes, SubgroupsLike, Subject, Table
from .._validation import MAX_SUBGROUPS
from .labels import number_values, spelling
from .tables import length, take


def _named_columns(table: Any) -> Iterable[tuple[object, Table]]:  # noqa: ANN401
    """Return each column with its name, which is None for a column on its own."""
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and table.ndim == 2):
        return table.items()
    if hasattr(table, "columns"):  # Polars or Arrow.
        return [(name, table[name]) for name in getattr(table, "column_names", table.columns)]
    if isinstance(table, list | tuple) and table and isinstance(table[0], list | np.ndarray):
        return enumerate(np.array(table, dtype=object).reshape(len(table), -1).T)
    if len(getattr(table, "shape", ())) != 2 or issparse(table):
        return [(None, table)]
    if table.shape[1] > 1:
        return enumerate(np.asarray(table).T)
    return [(None, table[:, 0])]


def _as_list(column: Table) -> list[object]:
    """Return a column's values as Python objects."""
    values: Any = column
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return list(values)  # tolist() would give nanoseconds.
    if str(getattr(values, "dtype", "")) == "category":
        values = values.astype(object)  # Else a missing value respells the other intervals.
    for name in "tolist", "to_list", "to_pylist":
        if hasattr(values, name):
            return getattr(values, name)()
    return list(values)


def _categories(column: Table) -> list[Subject]:
    """Return the values that a pandas Categorical or a Polars Enum declares, used or not."""
    categories: Any = getattr(getattr(column, "dtype", None), "categories", None)
    if length(categories) and hasattr(categories, "dtype"):
        return list(map(as_subject, _as_list(categories)))
    return []


def _in_order(value: Subject) -> tuple[int, float, str]:
    """Sort numbers, then texts, then the missing value."""
    if isinstance(value, int | float):
        return 0, value, ""
    if value == MISSING:
        return 2, 0, ""
    return 1, 0, str(value)


def _check_shape(what: str, column: Table, n_rows: int, *, is_named: bool) -> None:
    shape = getattr(column, "shape", ())
    if length(column) == n_rows and len(shape) <= 1:
        return
    got = f"shape {shape}" if shape else reprlib.repr(column)
    message = (
        f"{what} must have {n_rows:,} rows, like y; got {got}. Pass the values of one column, "
        "such as X['sex'], or a frame of several columns."
    )
    if is_named:
        message += " A search or cross_certify cuts a frame by rows, but not a dict."
    raise ValueError(message)


def _warn_of_spellings(what: str, subjects: list[Subject]) -> None:
    first: dict[object, str] = {}
    for subject in subjects:
        if isinstance(subject, str) and first.setdefault(spelling(subject), subject) != subject:
            validation.warn(
                f"{what} has both {first[spelling(subject)]!r} and {subject!r}, which count as two "
                "subgroups. If they are one, spell them alike."
            )
            return


def _code(what: str, column: Table, n_rows: int, room: int) -> tuple[list[Subject], Codes]:
    """Return a column's values and categories, sorted, and each row's position among them."""
    numbers: dict[Subject, int] = {}
    for category in _categories(column):
        numbers.setdefault(category, len(numbers))
    codes = np.empty(n_rows, dtype=np.int32)
    for batch in gen_batches(n_rows, 2**14):
        rows = np.arange(batch.start, batch.stop)
        values, positions = number_values(what, _as_list(take(column, rows)))
        numbered = []
        for value in values:
            subject = MISSING if value is None else as_subject(value)
            numbered.append(numbers.setdefault(subject, len(numbers)))
        if len(numbers) > room:
            raise ValueError(
                f"{what} makes more than the limit of {MAX_SUBGROUPS:,} subgroups, with values "
                f"such as {reprlib.repr(list(numbers)[:3])}. Is it an ID or a measurement? Bin "
                "it, or pass groups=... if it names independent units such as patients. Of a "
                "categorical column, remove the categories that cannot occur."
            )
        codes[batch] = np.take(numbered, positions)

    subjects = sorted(numbers, key=_in_order)
    _warn_of_spellings(what, subjects)
    ranks = dict(zip(subjects, range(len(subjects)), strict=True))
    return subjects, np.array([ranks[subject] for subject in numbers], dtype=np.int32)[codes]


@dataclass(frozen=True)
class Subgroups:
    """Each column parts the rows by its values. Columns overlap one another."""

    names: tuple[Subject, ...]
    columns: list[tuple[int, Codes]]  # The number of values, and each row's.

    @classmethod
    def check(cls, subgroups: SubgroupsLike, n_rows: int) -> Self | None:
        """Build them from the user's argument."""
        if subgroups is None:
            return None
        names: list[Subject] = []
        columns = []
        for key, column in _named_columns(subgroups):
            name = str(key) if isinstance(key, tuple) else as_subject(key)
            what = "subgroups" if name is None else f"The column {name!r} of subgroups"
            _check_shape(what, column, n_rows, is_named=name is not None)
            values, codes = _code(what, column, n_rows, MAX_SUBGROUPS - len(names))
            columns.append((len(values), codes))
            for value in values:
                if name is None:
                    names.append(value)
                elif isinstance(value, tuple):
                    names.append(as_subject((name, *value)))
                else:
                    names.append(as_subject((name, value)))
        if not names or len(set(names)) < len(names):
            raise ValueError("subgroups must have at least one column, and no two of one name.")
        return cls(tuple(names), columns)

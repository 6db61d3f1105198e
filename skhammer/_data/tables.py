"""Measure, line up and cut any container with one entry per row."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing  # It is in scikit-learn's documented API.

from .. import _validation as validation
from .._typing import Rows, Table

Column: TypeAlias = NDArray[Any] | list[object]

_IMMUTABLE = (str, bytes, int, float, type(None), np.number, np.bool_)


def length(values: object) -> int | None:
    """Return the number of rows, or None for something that has no rows."""
    shape = getattr(values, "shape", None)
    if shape is not None:
        return int(shape[0]) if len(shape) else None
    if isinstance(values, str | bytes | dict | set | type):
        return None
    if isinstance(values, Sized):
        return len(values)
    if hasattr(values, "__array__"):
        return length(np.asarray(values))
    return None


def count_rows(X: Table) -> int:
    """Return the number of rows of X, or refuse it."""
    n_rows = length(X)
    if n_rows is None:
        raise validation.invalid("X", X, "an array, a data frame or a list, with one entry per row")
    validation.check_size(n_rows, 1)
    return n_rows


def check_lengths(remedy: str = "Pass one entry per row.", **arguments: object) -> int:
    """Return the number of rows, which every argument that was passed must have."""
    lengths = {name: length(values) for name, values in arguments.items() if values is not None}
    n_rows, *others = set(lengths.values())
    if others or n_rows is None:
        listed = ", ".join(f"{name} has {size}" for name, size in lengths.items())
        raise ValueError(f"Got inconsistent numbers of samples: {listed}. {remedy}")
    return n_rows


def _is_reordered(index: Any, other: Any) -> bool:  # noqa: ANN401
    """Tell whether two pandas indexes, which are not equal, name the same rows."""
    if len(index) != len(other) or index.nlevels != other.nlevels:
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def check_index(**arguments: object) -> None:
    """Refuse pandas objects whose rows could be matched by position or by index, differently."""
    indexes: dict[str, Any] = {}  # The distinct ones.
    for argument, values in arguments.items():
        parts: Any = {argument: values}
        if isinstance(values, Mapping):
            parts = {f"{argument}[{key!r}]": part for key, part in values.items()}
        for name, part in parts.items():
            if not hasattr(part, "iloc") or any(map(part.index.equals, indexes.values())):
                continue
            for first, index in indexes.items():
                if _is_reordered(index, part.index):
                    raise ValueError(
                        f"{name} has the index of {first} in another order, so their rows could "
                        f"be matched in two ways. To match them by a unique index, pass "
                        f"{name}.loc[{first}.index]. To match them by position, pass "
                        f"{name}.set_axis({first}.index), or {name}.to_numpy()."
                    )
            indexes[name] = part.index


def column_names(table: object) -> list[Any]:
    """Return the names of the columns of a pandas, Polars or Arrow table, or else none."""
    return list(getattr(table, "column_names", getattr(table, "columns", ())))


def as_list(column: Any) -> list[Any]:  # noqa: ANN401
    """Return a column's values as Python objects."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        return list(column)  # tolist() would give nanoseconds.
    if str(getattr(column, "dtype", "")) == "category":
        column = column.astype(object)  # Else a missing value respells the other intervals.
    for name in "tolist", "to_list", "to_pylist":
        if hasattr(column, name):
            return getattr(column, name)()
    return list(column)


def categories(column: Any) -> list[Any]:  # noqa: ANN401
    """Return the values that a categorical type declares, used or not."""
    names = column_names(column)
    if len(names) == 1:
        column = column[names[0]]
    if _library(column) == "pyarrow" and hasattr(getattr(column, "type", None), "index_type"):
        return column.unique().dictionary.to_pylist()
    declared = getattr(getattr(column, "dtype", None), "categories", None)
    if not hasattr(declared, "dtype"):  # A Polars Enum has a list, but its Categorical has none.
        return []
    return as_list(declared)


def width(X: Table) -> int | None:
    """Return the number of columns, or None if X is not a table."""
    if hasattr(X, "shape") and len(X.shape) == 2:
        return int(X.shape[1])
    if isinstance(X, list | tuple) and X:
        return length(X[0])
    return None


def _library(values: object) -> str:
    """Name the package that an object comes from, without importing any."""
    return type(values).__module__.partition(".")[0]


def _are_immutable(cells: Iterable[object]) -> bool:
    return all(issubclass(kind, _IMMUTABLE) for kind in set(map(type, cells)))


def _copy_cell(cell: object) -> object:
    """Copy a cell that is a container, as deep as containers go. Other objects stay shared."""
    if isinstance(cell, dict):
        mapping = copy.copy(cell)
        if not _are_immutable(cell.values()):
            for key, value in cell.items():
                mapping[key] = _copy_cell(value)
        return mapping
    if isinstance(cell, list):
        items = copy.copy(cell)
        if not _are_immutable(cell):
            items[:] = map(_copy_cell, cell)
        return items
    if type(cell) is tuple and not _are_immutable(cell):
        return tuple(map(_copy_cell, cell))
    if isinstance(cell, np.ndarray | set) or hasattr(cell, "iloc") or issparse(cell):
        return copy.deepcopy(cell)
    return cell


def _copy_cells(array: NDArray[Any]) -> NDArray[Any]:
    """Return an array as it is or, if it holds containers, with each of them copied."""
    if array.dtype != object or _are_immutable(array.flat):
        return array
    return np.fromiter(map(_copy_cell, array.flat), object, array.size).reshape(array.shape)


def _copy_pandas_cells(part: Table) -> Table:
    """Copy the containers in a series or a frame that nobody else holds."""
    table: Any = part
    if table.ndim == 1:
        if table.dtype != object or _are_immutable(table.to_numpy()):
            return table
        cells = _copy_cells(table.to_numpy())
        return type(table)(cells, index=table.index, name=table.name, dtype=object)
    for position, dtype in enumerate(table.dtypes):
        if isinstance(dtype, np.dtype) and dtype.hasobject:
            cells = table.iloc[:, position].to_numpy()
            if not _are_immutable(cells):
                table.isetitem(position, _copy_cells(cells))
    return table


def take(values: Table, rows: Rows) -> Table:
    """Copy rows by position. A member that works in place can never touch another's data."""
    table: Any = values
    if isinstance(table, np.ndarray):  # Beside a small model, scikit-learn's dispatch is slow.
        return _copy_cells(table.take(rows, axis=0) if table.flags.c_contiguous else table[rows])
    if _library(table) == "pyarrow":  # scikit-learn 1.6 cannot cut it.
        return table.take(rows)
    if _library(table) == "polars":  # scikit-learn would first turn the rows into a list.
        return table[rows]
    part = _safe_indexing(table, rows)
    if hasattr(part, "iloc"):
        if rows.size == len(table):  # All rows in their order are a view.
            part = part.copy()
        return _copy_pandas_cells(part)
    if isinstance(part, list) and not _are_immutable(part):
        return list(map(_copy_cell, part))
    return part


def take_columns(X: Table, columns: Rows) -> Table:
    """Copy columns by position."""
    table: Any = X
    if _library(table) == "pyarrow":
        return table.select(columns.tolist())
    if issparse(table):
        table = table.tocsr()
    elif not hasattr(table, "shape"):
        table = np.asarray(table)
    return _safe_indexing(table, columns, axis=1)


def columns_of(X: Table, *, coded: bool = True) -> Iterator[Column]:
    """Yield each column as a vector, or all of X as one list. Codes of categories are unsigned."""
    table: Any = X
    if hasattr(table, "iloc") and table.ndim == 2:
        yield from _pandas_columns(table, coded=coded)
    elif issparse(table):
        table = table.tocsc()
        for position in np.flatnonzero(np.diff(table.indptr)):
            yield table[:, [position]].toarray().ravel()
    elif hasattr(table, "columns") and _library(table) in ("polars", "pyarrow"):
        yield from _arrow_columns(table)
    elif hasattr(table, "shape") or _is_rows_of_numbers(table):
        array = np.asarray(table)
        yield from array.reshape(len(array), -1).T
    else:
        yield [table[row] for row in range(len(table))]


def _pandas_columns(X: Table, *, coded: bool) -> Iterator[Column]:
    frame: Any = X
    for _, column in frame.items():
        is_numeric = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        try:
            if coded and not is_numeric:
                values = column.factorize()[0].astype(np.uint64)
            else:
                values = column.to_numpy()
        except (TypeError, NotImplementedError):  # Cells such as lists.
            values = column.tolist()
        yield values


def _arrow_columns(X: Table) -> Iterator[Column]:
    frame: Any = X
    is_polars = _library(frame) == "polars"
    for column in frame.get_columns() if is_polars else frame.columns:
        try:
            values = np.asarray(column)
        except Exception:  # A type that NumPy lacks. Each library has its own error for it.
            values = column.to_list() if is_polars else column.to_pylist()
        if np.ndim(values[:0]) == 1:
            yield values
        else:
            yield list(values)


def _is_rows_of_numbers(X: Table) -> bool:
    """Tell whether this is a matrix written as a list of lists."""
    if not (isinstance(X, list | tuple) and isinstance(X[0], list | tuple) and X[0]):
        return False
    for row in X:
        if not isinstance(row, list | tuple) or len(row) != len(X[0]):
            return False
        if not all(isinstance(cell, int | float) for cell in row):
            return False
    return True

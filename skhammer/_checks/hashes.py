"""Know rows and fitted objects again: a key for each row, and a hash of an object's state.

Pickles hold the lasting keys, so their recipe can never change. Another recipe for the state
needs another `_VERSION`, and a hash of an earlier one then counts as no record.
"""

import hashlib
import warnings
from collections import UserList, deque
from collections.abc import Hashable, Mapping, Set
from contextlib import suppress
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils import gen_batches

from .._data.tables import Column, columns_of, count_rows, take
from .._typing import Table
from .._validation import is_missing, is_number

Keys: TypeAlias = NDArray[np.uint64]

_BLOCK_CELLS = 2**16  # Small enough for the temporaries to stay in the cache.
_ODD = np.uint64(0x9E3779B97F4A7C15)

_VERSION = "3:"
_NO_EFFECT = {"copy", "memory", "n_jobs", "verbose", "_metadata_request", "_stop_words_id"}
_BOOSTERS = ("catboost.", "lightgbm.", "xgboost.")


def _scramble(words: Keys) -> Keys:
    """Spread every bit over the word, keeping 0 at 0. Whole floats differ only in high bits."""
    mixed = words >> np.uint64(32)
    mixed ^= words
    mixed *= _ODD
    mixed ^= mixed >> np.uint64(29)
    return mixed


def _column_weights(columns: NDArray[np.integer[Any]]) -> Keys:
    """Return an odd multiplier for each column, so that swapping two cells changes the key."""
    return _scramble(_scramble(columns.astype(np.uint64) + _ODD)) | np.uint64(1)


def _hashable(value: Any) -> Hashable:  # noqa: ANN401
    """Return something that equal values share. An object without equality equals only itself."""
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, hash(value.tobytes())
    if isinstance(value, Mapping):
        return frozenset(map(_hashable, value.items()))
    if isinstance(value, Set):
        return frozenset(value)
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_hashable, value))
    if issparse(value):
        return _hashable(value.toarray())
    if getattr(value, "shape", ()) or hasattr(value, "__array_interface__"):  # A tensor, an image.
        return _hashable(np.asarray(value))
    if is_missing(value):
        return None
    if isinstance(value, Hashable):
        return value
    return type(value).__name__, id(value)


def words_of(column: Column) -> Keys:
    """Return a word for each cell, equal where the cells are."""
    if isinstance(column, list):
        numbers: dict[Hashable, int] = {}
        words = [numbers.setdefault(_hashable(cell), len(numbers)) for cell in column]
        return np.array(words, dtype=np.uint64)
    if column.dtype.kind == "f":
        return np.add(column, 0.0, dtype=np.float64).view(np.uint64)  # Adding 0 makes -0.0 into 0.
    if column.dtype.kind in "biumM":
        return column.astype(np.int64).view(np.uint64)
    return words_of(column.tolist())


def _is_numeric(X: object) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.size > 0


def joined(left: Keys, right: Keys) -> Keys:
    """Return one key for each pair."""
    return _scramble(left + _ODD) * _ODD + _scramble(right)


def row_keys(X: Any) -> Keys:  # noqa: ANN401
    """Return one key per row. Two different rows share one about once in 2**64 pairs."""
    n_rows = count_rows(X)
    keys = np.zeros(n_rows, dtype=np.uint64)
    if issparse(X):
        for batch in gen_batches(n_rows, _BLOCK_CELLS):
            matrix = csr_array(take(X, np.arange(batch.start, batch.stop)))
            terms = _scramble(words_of(matrix.data)) * _column_weights(matrix.indices)
            totals = np.append(np.uint64(0), np.cumsum(terms))
            keys[batch] = np.diff(totals[matrix.indptr])
    elif _is_numeric(X):
        weights = _column_weights(np.arange(X[0].size))
        for batch in gen_batches(n_rows, max(_BLOCK_CELLS // weights.size, 1)):
            block = np.asarray(X[batch]).reshape(-1, weights.size)
            keys[batch] = _scramble(words_of(block)) @ weights
    else:
        for column in columns_of(X):
            keys = joined(keys, words_of(column))
    return keys


def _single_precision(numbers: NDArray[Any]) -> NDArray[np.float32]:
    """Round, and give every NaN the same bits."""
    with np.errstate(over="ignore"):
        return np.where(numbers == numbers, numbers, np.nan).astype(np.float32)


def _lasting_word(value: Any) -> int:  # noqa: ANN401
    if is_number(value) or isinstance(value, bool | np.bool_):
        return int(_lasting_words(np.array([value], dtype=np.float64))[0])
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple | Mapping) and np.ndim(value) == 0 and is_missing(value):
        return _lasting_word(np.nan)
    text = str(value)
    if " at 0x" in text:  # An address, which a later object may get too.
        text = joblib.hash(value)
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8])


def _lasting_words(column: Column) -> Keys:
    if _is_numeric(column):
        return words_of(_single_precision(np.asarray(column)))
    _, firsts, codes = np.unique(words_of(column), return_index=True, return_inverse=True)
    return np.array([_lasting_word(column[row]) for row in firsts], dtype=np.uint64)[codes]


def lasting_keys(X: Any) -> Keys:  # noqa: ANN401
    """Return keys that can be stored, and compared with those of another table.

    They depend neither on the container nor on the digits beyond single precision.
    """
    if issparse(X):
        return row_keys(csr_array(X).astype(np.float32))
    keys = np.zeros(count_rows(X), dtype=np.uint64)
    if _is_numeric(X):
        for batch in gen_batches(keys.size, _BLOCK_CELLS // 16):
            keys[batch] = row_keys(_single_precision(np.asarray(X[batch])))
        return keys
    for position, column in enumerate(columns_of(X, coded=False)):
        keys += _scramble(_lasting_words(column)) * _column_weights(np.array([position]))
    return keys


def sample_keys(X: Table, size: int | None = 2048) -> Keys | None:
    """Return the lasting keys of some rows or of all, or None if only a model can read this X."""
    n_rows = count_rows(X)
    with suppress(Exception):
        if size is not None and n_rows > size:
            X = take(X, np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False)))
        return lasting_keys(X)
    return None


def state_hash(value: object) -> str:
    """Hash all that an object holds, in a way that pickling keeps. A function counts by name."""
    with warnings.catch_warnings(action="ignore"):
        return _VERSION + _hash([value], {})


def is_current(stored_hash: str | None) -> bool:
    """Tell whether a hash from a pickle can be compared with those of `state_hash`."""
    return stored_hash is not None and stored_hash.startswith(_VERSION)


def _hash(value: object, visited: dict[int, tuple[object, str]]) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | bytes | int | float | None):
        return ascii(value)
    if id(value) not in visited:
        visited[id(value)] = value, "itself"  # Holding the object keeps its id from being reused.
        try:
            hashes = [_hash(part, visited) for part in _contents(value)]
        except Exception:  # A lock or a device, which no pickle could hold either.
            hashes = [type(value).__name__]
        if isinstance(value, Mapping | Set):
            hashes.sort()
        visited[id(value)] = value, hashlib.sha256(",".join(hashes).encode()).hexdigest()
    return visited[id(value)][1]


def _contents(value: Any) -> list[object]:  # noqa: ANN401
    """List what an object holds, less whatever mere use or copying changes."""
    kind = type(value)
    if isinstance(value, type | FunctionType | ModuleType | np.ufunc):
        return [value.__name__]
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return []
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple | Set | deque | UserList):
        return list(value)
    if issparse(value):
        return [value.shape, row_keys(csr_array(value))]
    if hasattr(kind, "__array__"):
        return [getattr(value, "axes", None), *_array_contents(np.asarray(value))]
    if kind.__module__.startswith(_BOOSTERS) and hasattr(kind, "feature_importances_"):
        # A copy rewrites the state of these trees, so they are known by what they give.
        importances = value.feature_importances_
        contents = [kind, importances]
        with suppress(Exception):  # It may take only categories.
            rows = np.random.default_rng(0).standard_cauchy((64, len(importances)))
            contents.append(np.round(value.predict_proba(rows), 4))
        return contents
    return _pickled_contents(value)


def _array_contents(array: NDArray[Any]) -> list[object]:
    if array.dtype.names:
        return [array[name] for name in array.dtype.names]
    if not _is_numeric(array):
        return [array.shape, array.tolist()]
    return [array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]


def _pickled_contents(value: object) -> list[object]:
    reduced = value.__reduce_ex__(2)
    if isinstance(reduced, str):
        return [reduced]
    arguments = reduced[1]
    state = reduced[2] if len(reduced) > 2 else None
    if isinstance(state, dict):
        state = dict(state)
        for name in list(state):
            is_cache = isinstance(getattr(type(value), name, None), cached_property)
            if is_cache or name in _NO_EFFECT or name.startswith(("_skl", "_schema")):
                del state[name]
    elif isinstance(state, tuple):  # Of compiled code. A search tree counts its queries there.
        state = [item for item in state if not isinstance(item, int)]
    return [type(value), arguments, state]

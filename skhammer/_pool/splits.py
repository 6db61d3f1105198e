"""Turn `cv` into label-blind splits of whole units, and refuse those that void the bound."""

import copy
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from sklearn import model_selection as selection

from .._theory import checks
from .._theory.seeds import Stream, generator, integer_seeds
from .bootstrap import BootstrapSplit
from .candidates import is_unseeded_splitter
from .dataset import Dataset, Rows
from .mixture import look_stratified, sorted_class

Split = tuple[Rows, Rows]

_REMEDY = "Pass cv=None, an int, a float, or a splitter such as ShuffleSplit."
_STRATIFIED = (
    selection.StratifiedKFold,
    selection.StratifiedShuffleSplit,
    selection.RepeatedStratifiedKFold,
    selection.StratifiedGroupKFold,
)
_ALWAYS_RANDOM = (selection.ShuffleSplit, selection.RepeatedKFold, BootstrapSplit)


def _as_splitter(cv: Any, seed: int) -> Any:
    """Return a splitter that gives the same splits for the same seed, or a list of pairs."""
    (seed,) = integer_seeds(seed, Stream.SPLITS, 1)
    if cv is None:
        return selection.ShuffleSplit(10, test_size=0.35, random_state=seed)
    if checks.is_integer(cv):
        return selection.KFold(checks.check_integer("cv", cv, 2), shuffle=True, random_state=seed)
    if checks.is_number(cv):
        return selection.ShuffleSplit(1, test_size=checks.check_share("cv", cv), random_state=seed)
    if isinstance(cv, _STRATIFIED):
        raise ValueError(
            f"cv={type(cv).__name__} chooses rows by their labels. The held-out rows are then "
            f"not an i.i.d. sample, which voids the bound. {_REMEDY}"
        )
    if isinstance(cv, selection.PredefinedSplit):
        return list(cv.split())
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise checks.invalid("cv", cv, "None, an int, a float, a splitter, or index pairs")
    if not hasattr(cv, "split"):
        return list(islice(cv, checks.MAX_MEMBERS + 1))
    if is_unseeded_splitter(cv):
        cv = copy.copy(cv)
        cv.random_state = seed
    return cv


def _as_rows(part: Any, n_rows: int, where: str) -> Rows:
    rows = np.asarray(part)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"{where} is empty. Give every split training and test rows. {_REMEDY}")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows:
        raise checks.invalid(where, part, f"a list of positions from 0 to {n_rows - 1}")
    return rows.astype(np.int32)


def _check_pair(pair: Any, n_rows: int, index: int) -> Split:
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise checks.invalid(f"Split {index} of cv", pair, "a (train, test) pair") from None
    train = _as_rows(train, n_rows, f"The training part of split {index}")
    test = _as_rows(test, n_rows, f"The test part of split {index}")
    times = np.bincount(test, minlength=n_rows)
    if times.max() > 1:
        raise ValueError(
            f"The test part of split {index} repeats row {times.argmax()}, which would count "
            "one observation twice. List each test row once."
        )
    if times[train].any():
        raise ValueError(
            f"The two parts of split {index} overlap at row {train[times[train].argmax()]}. A "
            "member scored on its training rows has no valid bound. Pass disjoint parts."
        )
    return train, test


class Splits:
    """The splits of one fit. A splitter's are made one at a time, so they take no memory.

    A splitter is shown only the number of units, never X or y.
    """

    def __init__(self, cv: Any, data: Dataset, seed: int) -> None:
        self._data, self._codes = data, data.unit_codes()
        self._source = _as_splitter(cv, seed)
        self.caveats: tuple[str, ...] = ()
        self._order: Rows | None = None
        self._given = isinstance(self._source, list)
        if self._given:
            self.count = len(self._source)
        else:
            if self._codes.size < 2:
                raise ValueError("Cannot hold out any of 1 group. Pass rows from more groups.")
            if not hasattr(self._source, "get_n_splits"):
                raise checks.invalid("cv", cv, "a splitter with both split and get_n_splits")
            self.count = int(self._ask("get_n_splits"))
        if self.count < 1:
            raise ValueError(f"cv gave no splits; a generator can be used only once. {_REMEDY}")
        checks.check_limit("splits", self.count, checks.MAX_MEMBERS, "Use fewer.")
        if self._given:
            self._source = [self._check_given(pair, i) for i, pair in enumerate(self._source)]
            if look_stratified(self._codes, (data.units_of(test) for _, test in self._source)):
                self.caveats = (
                    "The given splits look stratified. If the labels were used to make them, the "
                    "bound does not hold.",
                )
        elif isinstance(self._source, selection.TimeSeriesSplit):
            self.caveats = (
                "TimeSeriesSplit suggests ordered rows, but the bound needs i.i.d. ones.",
            )
        elif data.groups is not None:
            # Large groups tend to appear first, so no order that the data give is safe to cut.
            self._order = generator(seed, Stream.GROUPS).permutation(self._codes.size)

    def _ask(self, method: str) -> Any:
        """Call a method of the splitter on a placeholder with one row per unit."""
        n_units = self._codes.size
        groups = None if self._data.groups is None else np.arange(n_units)
        return self._blindly(getattr(self._source, method), np.zeros((n_units, 1)), None, groups)

    def _blindly(self, function: Any, *args: Any) -> Any:
        try:
            if self._data.groups is None:
                return function(*args)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                return function(*args)
        except Exception as error:
            unit = "rows" if self._data.groups is None else "groups"
            raise ValueError(
                f"cv={self._source!r} could not split {self._codes.size} {unit}: {error} "
                "A splitter is not shown X or the labels, since using them would void the "
                f"bound, and it gets groups only from fit(X, y, groups=...). {_REMEDY}"
            ) from error

    def _check_given(self, pair: Any, index: int) -> Split:
        train, test = _check_pair(pair, self._data.n_rows, index)
        units = self._data.units_of(test)
        if self._data.rows_of(units).size != test.size:
            raise ValueError(
                f"The test part of split {index} holds only some rows of a group. Pass pairs "
                "that keep each group whole, or cv=None."
            )
        self._check_mixture(units, index)
        return train, test

    def _check_mixture(self, units: Rows, index: int) -> None:
        if (code := sorted_class(self._codes, units, self.count)) is not None:
            raise ValueError(
                f"The rows look sorted by label: class {self._data.classes.tolist()[code]!r} is "
                f"not spread at random over the parts of split {index}. Its test part is then not "
                f"an i.i.d. sample, which voids the bound. Shuffle the splits. {_REMEDY}"
            )

    def __iter__(self) -> Iterator[Split]:
        if self._given:
            yield from self._source
            return
        kind = type(self._source)
        random = kind in _ALWAYS_RANDOM or (kind is selection.KFold and self._source.shuffle)
        pairs = iter(self._ask("split"))
        for index in range(self.count + 1):
            pair = self._blindly(next, pairs, None)
            if (pair is None) != (index == self.count):
                raise ValueError(
                    f"cv={self._source!r} did not give the {self.count} splits that its "
                    "get_n_splits promised. Make the two agree."
                )
            if pair is not None:
                train, test = _check_pair(pair, self._codes.size, index)
                if self._order is not None:
                    train, test = self._order[train], self._order[test]
                elif not random:
                    self._check_mixture(test, index)
                yield self._data.rows_of(train), self._data.rows_of(test)

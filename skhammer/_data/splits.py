"""Split whole units into training and held-out rows by a user's ``cv``, blind to the labels."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import length_hint
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import model_selection as selection

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._certificate.storage.migrations import VersionedPickle
from .._stats.seeds import Stream, as_seed, generator, integer_seeds
from .._typing import Bools, RandomStateLike, Rows, SplitsLike, Splitter, Table
from .dataset import Dataset
from .tables import count_rows

Split: TypeAlias = tuple[Rows, Rows]
Pair: TypeAlias = Iterable[ArrayLike]  # A split as the user gave it.
Result = TypeVar("Result")
Random = TypeVar("Random")
_REMEDY = "Pass cv=None, an int, a float, or a splitter such as ShuffleSplit."
_MANY_SPLITS = 1000
_MAX_POSITIONS = 10**8
_K_FOLDS = (selection.KFold, selection.GroupKFold)
_STRATIFIED = (
    selection.StratifiedKFold,
    selection.StratifiedShuffleSplit,
    selection.RepeatedStratifiedKFold,
    selection.StratifiedGroupKFold,
)
_STORED_PAIRS = (selection.PredefinedSplit, type(selection.check_cv([])))


class BootstrapSplit(VersionedPickle, selection.BaseCrossValidator):
    """Train on rows drawn with replacement, and hold out the rows that were not drawn.

    It never looks at the labels. A draw that leaves no row out is drawn again.

    Parameters
    ----------
    n_splits : int, default=100
        The number of bootstrap samples.
    max_samples : float or int, default=1.0
        The size of each sample: a share of the rows, or a count up to their number.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the samples.

    Examples
    --------
    >>> from skhammer import BootstrapSplit
    >>> train, test = next(BootstrapSplit(random_state=0).split(range(100)))
    >>> len(train), len(set(train)) + len(test)
    (100, 100)
    """

    def __init__(
        self, n_splits: int = 100, *, max_samples: float = 1.0, random_state: RandomStateLike = None
    ) -> None:
        self.n_splits = n_splits
        self.max_samples = max_samples
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Return the number of splits. The arguments are ignored."""
        return validation.check_integer("n_splits", self.n_splits, 1)

    def split(
        self, X: Table, y: object = None, groups: object = None
    ) -> Iterator[tuple[Rows, Rows]]:
        """Yield the training and held-out rows of each split. Only the length of X is used."""
        n_rows = count_rows(X)
        if n_rows < 2:
            raise ValueError(f"Cannot hold out any of {n_rows} sample. Pass at least 2.")
        size = self._sample_size(n_rows)
        rng = generator(as_seed(self.random_state), Stream.SPLITS)
        remaining = self.get_n_splits()
        while remaining:
            train = rng.integers(n_rows, size=size)
            test = np.flatnonzero(np.bincount(train, minlength=n_rows) == 0)
            if test.size:
                remaining -= 1
                yield train, test

    def _sample_size(self, n_rows: int) -> int:
        if not validation.is_integer(self.max_samples):
            share = validation.check_share("max_samples", self.max_samples, allow_one=True)
            return max(round(share * n_rows), 1)
        size = int(self.max_samples)
        if not 1 <= size <= n_rows:
            raise validation.invalid("max_samples", size, f"a share, or a count from 1 to {n_rows}")
        return size


_ALWAYS_RANDOM = (
    selection.ShuffleSplit,
    selection.GroupShuffleSplit,
    selection.RepeatedKFold,
    BootstrapSplit,
)


def is_unseeded_splitter(value: object) -> bool:
    """Tell whether this is a splitter that shuffles, and has no seed of its own."""
    unseeded = hasattr(value, "split") and getattr(value, "random_state", 0) is None
    return unseeded and bool(getattr(value, "shuffle", True))


def seeded_copy(original: Random, seed: int) -> Random:
    """Return a copy of a splitter or a sampler with its random_state set."""
    seeded: Any = copy.copy(original)
    seeded.random_state = seed
    return seeded


def listed_pairs(cv: SplitsLike) -> SplitsLike:
    """Return a ``cv`` that can be read twice. Refuse too many pairs before they fill the memory."""
    if hasattr(cv, "split") or isinstance(cv, list | tuple) or not isinstance(cv, Iterable):
        return cv
    listed = []
    n_positions = 0
    for pair in islice(cv, validation.MAX_MEMBERS + 1):
        listed.append(pair)
        if isinstance(pair, tuple | list):
            n_positions += sum(map(length_hint, pair))
        if len(listed) > _MANY_SPLITS:
            what = f"or more row numbers in over {_MANY_SPLITS:,} splits from an iterator"
            remedy = "Use fewer splits, or pass the splitter itself."
            validation.check_limit(what, n_positions, _MAX_POSITIONS, remedy)
    return listed


def _read_cv(cv: SplitsLike, seed: int) -> Splitter | list[Pair]:
    """Return a splitter that gives the same splits for the same seed, or a list of pairs."""
    (seed,) = integer_seeds(seed, Stream.SPLITS, 1)
    if cv is None:
        return selection.ShuffleSplit(10, test_size=0.35, random_state=seed)
    if validation.is_integer(cv):
        n_folds = validation.check_integer("cv", cv, 2)
        return selection.KFold(n_folds, shuffle=True, random_state=seed)
    if validation.is_number(cv):
        share = validation.check_share("cv", cv)
        return selection.ShuffleSplit(1, test_size=share, random_state=seed)
    if isinstance(cv, _STRATIFIED):
        raise ValueError(
            f"cv={type(cv).__name__} chooses rows by their labels. The held-out rows are then "
            f"not an i.i.d. sample, which voids the bound. {_REMEDY}"
        )
    if isinstance(cv, _STORED_PAIRS):
        return list(cv.split())
    if isinstance(cv, Iterable) and not hasattr(cv, "split"):
        return list(cast(Iterable[Pair], listed_pairs(cv)))
    if isinstance(cv, type) or not (hasattr(cv, "split") and hasattr(cv, "get_n_splits")):
        wanted = "None, an int, a float, index pairs, or a splitter with split and get_n_splits"
        raise validation.invalid("cv", cv, wanted)
    if is_unseeded_splitter(cv):
        cv = seeded_copy(cv, seed)
    return cast(Splitter, cv)


def _as_positions(part: ArrayLike, size: int, unit: str, where: str) -> Rows:
    """Return one part of a split as positions, from positions or from a mask."""
    rows = np.asarray(part)
    if rows.dtype == bool and rows.shape == (size,):
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"{where} is empty. Give every split training and test rows. {_REMEDY}")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= size:
        wanted = f"a list of positions from 0 to {size - 1}"
        if unit == "group":
            wanted += " (a splitter splits the groups; pass splits of rows as a list of pairs)"
        raise validation.invalid(where, part, wanted)
    return rows.astype(np.int32)


def _check_pair(pair: Pair, index: int, size: int, unit: str) -> Split:
    """Return a split of `size` units, whose test part is distinct, and apart from the other."""
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise validation.invalid(f"Split {index} of cv", pair, "a (train, test) pair") from None
    train = _as_positions(train, size, unit, f"The training part of split {index}")
    test = _as_positions(test, size, unit, f"The test part of split {index}")
    times_tested = np.bincount(test, minlength=size)
    if times_tested.max() > 1:
        raise ValueError(
            f"The test part of split {index} repeats {unit} {times_tested.argmax()}, which would "
            f"count one observation twice. List each test {unit} once."
        )
    overlap = times_tested.take(train)
    if overlap.any():
        raise ValueError(
            f"The two parts of split {index} overlap at {unit} {train[overlap.argmax()]}. A "
            "member scored on its training rows has no valid bound. Pass disjoint parts."
        )
    return train, test


class Splits:
    """The splits of a user's ``cv``. A splitter's are made one at a time, and kept only as bits.

    A splitter is shown only the number of units, never X or y.
    """

    def __init__(self, cv: SplitsLike, data: Dataset, seed: int) -> None:
        self._data = data
        self._seed = seed
        self._source = _read_cv(cv, seed)
        self._masks: list[NDArray[np.uint8]] = []  # Two bits a row, for each split made so far.
        self._pairs: list[Split] = []
        if isinstance(self._source, list):
            self.count = len(self._source)
        else:
            data.check_can_split()
            self.count = int(self._ask(self._source.get_n_splits))
        if self.count < 1:
            raise ValueError(f"cv gave no splits; a generator can be used only once. {_REMEDY}")
        validation.check_limit("splits", self.count, validation.MAX_MEMBERS, "Use fewer.")
        if isinstance(self._source, list):
            for index, pair in enumerate(self._source):
                self._pairs.append(self._check_pair_of_rows(pair, index))

    def masks(self, index: int) -> tuple[Bools, Bools]:
        """Return the training and the held-out rows of a split that has been made."""
        train, test = np.unpackbits(self._masks[index], axis=1, count=self._data.n_rows).view(bool)
        return train, test

    def caveats(self) -> Iterator[Caveat]:
        """Withhold the guarantee from all but the splitters that are known to be random."""
        kind = type(self._source)  # A subclass may split in any way.
        if kind in _ALWAYS_RANDOM:
            return
        if kind in _K_FOLDS:  # Groups reach a splitter in a random order.
            if self._data.groups is not None or vars(self._source)["shuffle"]:
                return
            cause = "Without shuffle=True, KFold follows the order of the rows"
        elif kind is list:
            cause = "Index pairs and predefined splits may follow the labels, groups or time"
        else:
            cause = f"{kind.__name__} is not known to split at random"
        yield Caveat(
            f"{cause}. The held-out rows may then be no i.i.d. sample, so the bound is not "
            f"guaranteed. {_REMEDY} If rows belong together, pass groups=... to fit.",
            warns=True,
        )

    def __iter__(self) -> Iterator[Split]:
        self._masks.clear()
        splits: Iterable[Split] = self._pairs
        if not isinstance(self._source, list):
            splits = self._run(self._source)
        for train, test in splits:
            masks = np.zeros((2, self._data.n_rows), dtype=bool)
            masks[0].put(train, True)
            masks[1].put(test, True)
            self._masks.append(np.packbits(masks, axis=1))
            yield train, test

    def _run(self, splitter: Splitter) -> Iterator[Split]:
        """Let the splitter split the units, and yield their rows."""
        data = self._data
        order = None
        if data.groups is not None and not isinstance(splitter, selection.TimeSeriesSplit):
            # Large groups tend to appear first, so no order that the data give is safe to cut.
            order = generator(self._seed, Stream.GROUPS).permutation(data.n_units)
        pairs = iter(self._ask(splitter.split))
        for index in range(self.count):
            pair: Pair | None = self._call_splitter(next, pairs, None)
            if pair is None:
                raise self._miscounted()
            train, test = _check_pair(pair, index, data.n_units, data.unit)
            if order is not None:
                train = order[train]
                test = order[test]
            yield data.rows_of(train), data.rows_of(test)
        if self._call_splitter(next, pairs, None) is not None:
            raise self._miscounted()

    def _miscounted(self) -> ValueError:
        return ValueError(
            f"cv={self._source!r} did not give the {self.count} splits that its "
            "get_n_splits promised. Make the two agree."
        )

    def _ask(self, method: Callable[..., Result]) -> Result:
        """Call a method of the splitter on a placeholder with one row per unit."""
        groups = None if self._data.groups is None else np.arange(self._data.n_units)
        return self._call_splitter(method, np.zeros((self._data.n_units, 1)), None, groups)

    def _call_splitter(self, function: Callable[..., Result], *args: object) -> Result:
        """Call into the splitter, and explain a failure by what it was not shown."""
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                return function(*args)
        except Exception as error:
            raise ValueError(
                f"cv={self._source!r} could not split {self._data.n_units} {self._data.unit}s: "
                f"{error} A splitter is not shown X or the labels, since using them would void the "
                f"bound, and it gets groups only from fit(X, y, groups=...). {_REMEDY}"
            ) from error

    def _check_pair_of_rows(self, pair: Pair, index: int) -> Split:
        train, test = _check_pair(pair, index, self._data.n_rows, "row")
        whole_units = self._data.rows_of(self._data.units_of(test))
        if whole_units.size != test.size:
            raise ValueError(
                f"The test part of split {index} holds only some rows of a group. Pass pairs "
                "that keep each group whole, or cv=None."
            )
        return train, test

"""Plan a pool's members, and the inner folds on which they tune, before any model is fitted."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._data.dataset import Dataset
from .._data.splits import Splits
from .._stats.seeds import Stream, generator, integer_seeds
from .._typing import Bools, Floats, Rows
from .candidates import Candidate, check_pool_size
from .wrappers import is_pipeline, parts_of


class Member(NamedTuple):
    """One member's place in the pool, and its rows. A frozen one has no split."""

    number: int
    seed: int
    split: int = -1
    train: Rows | None = None
    test: Rows | None = None
    candidate: int = 0  # Unless the tuning chooses another.


@dataclass(frozen=True, slots=True)
class Fold:
    """Rows to fit candidates on, and for each member that it serves, rows to score them on.

    None of the rows that a member gets from it are among that member's held-out rows.
    """

    seed: int
    members: tuple[int, ...]
    rows: Callable[[], tuple[Rows, list[Rows]]]  # Made only when they are needed.


class Wave(NamedTuple):
    """Some members that tune side by side, and their folds, round by round."""

    members: Iterable[Member]
    rounds: Sequence[list[Fold]] = ()


class Holdouts(Protocol):
    """The splits of a pool, which are `Splits` or `Blocks`."""

    count: int

    def masks(self, index: int) -> tuple[Bools, Bools]: ...

    def caveats(self) -> Iterator[Caveat]: ...


@dataclass(frozen=True)
class Schedule:
    """All the members of a pool."""

    prior: Floats
    splits: Holdouts | None
    waves: Callable[[int], Iterable[Wave]]  # For a given number of workers.
    folds_per_round: Sequence[int] = ()


def _seed_sources(candidates: list[Candidate], starts: list[int]) -> list[int]:
    """Return, for each candidate, the first member of the one whose seeds it takes.

    That is itself, but a Pipeline's cache is hit only if its grid points share a seed on a split.
    """
    sources = []
    shared: dict[int, int] = {}  # By the position of an estimator that has a cache.
    position = None
    for start, candidate in zip(starts, candidates, strict=True):
        if candidate.position != position:  # An estimator's grid points follow one another.
            position = candidate.position
            if any(is_pipeline(part) and part.memory for part in parts_of(candidate.estimator)):
                shared[position] = start
        sources.append(shared.get(position, start))
    return sources


def product_schedule(
    candidates: list[Candidate], weights: Floats, splits: Splits | None, seed: int
) -> Schedule:
    """Plan each candidate on each split, or once if it is frozen. Members go by candidate."""
    n_splits = 1 if splits is None else splits.count
    sizes = np.where([candidate.frozen for candidate in candidates], 1, n_splits)
    n_members = int(sizes.sum())
    check_pool_size(n_members)
    starts = (np.cumsum(sizes) - sizes).tolist()
    sources = _seed_sources(candidates, starts)
    seeds = integer_seeds(seed, Stream.MEMBERS, n_members)

    def members() -> Iterator[Member]:
        pairs = [(None, None)] if splits is None else splits
        for split, (train, test) in enumerate(pairs):
            for index, candidate in enumerate(candidates):
                number = starts[index] + split
                if not candidate.frozen:
                    yield Member(number, seeds[sources[index] + split], split, train, test, index)
                elif split == 0:
                    yield Member(number, seeds[sources[index]], candidate=index)

    def waves(n_workers: int) -> list[Wave]:
        return [Wave(members())]

    prior = validation.normalize(np.repeat(weights / sizes, sizes))
    return Schedule(prior, splits, waves)


def one_per_split(splits: Splits, seed: int) -> Iterator[Member]:
    seeds = integer_seeds(seed, Stream.MEMBERS, splits.count)
    for number, (train, test) in enumerate(splits):
        yield Member(number, seeds[number], number, train, test)


def _deal_folds(train: Rows, n_folds: int, seed: int, data: Dataset) -> list[Rows]:
    """Deal the training units into folds, class by class."""
    units = generator(seed, Stream.FOLDS).permutation(data.units_of(train))
    units = units[np.argsort(data.unit_codes()[units], kind="stable")]
    if units.size < 2:
        return []
    n_folds = min(n_folds, units.size)
    return [data.rows_of(units[fold::n_folds]) for fold in range(n_folds)]


def _leave_out(train: Rows, test: Rows) -> tuple[Rows, list[Rows]]:
    return train[~np.isin(train, test)], [test]


def own_folds_schedule(
    splits: Holdouts, members: Iterator[Member], data: Dataset, n_folds: int, n_rounds: int
) -> Schedule:
    """Give each member folds of its own training rows, one for each round."""

    def waves(n_workers: int) -> Iterator[Wave]:
        # Enough members at once to keep every worker busy, and few enough to hold their rows.
        at_once = 1 + 32 * (n_workers - 1)
        for first in members:
            wave = [first, *islice(members, at_once - 1)]
            rounds: defaultdict[int, list[Fold]] = defaultdict(list)
            for member in wave:
                assert member.train is not None
                tests = _deal_folds(member.train, n_folds, member.seed, data)
                for number, test in enumerate(tests[:n_rounds]):
                    rows = partial(_leave_out, member.train, test)
                    rounds[number].append(Fold(member.seed, (member.number,), rows))
            yield Wave(wave, list(rounds.values()))

    prior = np.full(splits.count, 1 / splits.count)
    return Schedule(prior, splits, waves, [splits.count] * n_rounds)

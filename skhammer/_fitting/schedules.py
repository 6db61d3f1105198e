"""Plan a pool's members, and the inner folds on which they tune, before any model is fitted."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from .. import _validation as validation
from .._data.dataset import Dataset
from .._data.splits import Blocks, BlockSet, Design, Splits
from .._stats.seeds import Stream, generator, integer_seeds
from .._typing import Floats, Rows
from .candidates import Candidate, check_pool_size
from .wrappers import is_pipeline, parts_of

_OWN_FOLDS = 3  # For a member with one training block, which has none to leave out.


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


class Plan(NamedTuple):
    """Some members that tune side by side, and their folds, round by round."""

    members: Iterable[Member]
    rounds: Sequence[list[Fold]] = ()


@dataclass(frozen=True)
class Schedule:
    """All the members of a pool."""

    prior: Floats
    splits: Splits | Blocks | None
    plans: Callable[[int], Iterable[Plan]]  # For a given number of workers.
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

    def plans(n_workers: int) -> list[Plan]:
        return [Plan(members())]

    prior = validation.normalize(np.repeat(weights / sizes, sizes))
    return Schedule(prior, splits, plans)


def _one_per_split(splits: Splits | Blocks, seeds: list[int]) -> Iterator[Member]:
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
    splits: Splits | Blocks, seeds: list[int], data: Dataset, n_folds: int, n_rounds: int
) -> Schedule:
    """Give each member folds of its own training rows, one for each round."""

    def plans(n_workers: int) -> Iterator[Plan]:
        # Enough members at once to keep every worker busy, and few enough to hold their rows.
        at_once = 1 + 32 * (n_workers - 1)
        remaining = _one_per_split(splits, seeds)
        for first in remaining:
            wave = [first, *islice(remaining, at_once - 1)]
            rounds: defaultdict[int, list[Fold]] = defaultdict(list)
            for member in wave:
                assert member.train is not None
                tests = _deal_folds(member.train, n_folds, member.seed, data)
                for number, test in enumerate(tests[:n_rounds]):
                    rows = partial(_leave_out, member.train, test)
                    rounds[number].append(Fold(member.seed, (member.number,), rows))
            yield Plan(wave, list(rounds.values()))

    prior = np.full(splits.count, 1 / splits.count)
    return Schedule(prior, splits, plans, [splits.count] * n_rounds)


def _served(left_out: BlockSet) -> list[BlockSet]:
    """Return the holdouts of the members that can tune on a model fitted without these blocks."""
    return list(combinations(left_out, len(left_out) - 1))


def _cover(design: Design, used: set[BlockSet]) -> Iterator[BlockSet]:
    """Choose, greedily, a few unused folds that between them serve every member."""
    waiting = set(design.holdouts)
    for holdout in design.holdouts:
        if holdout not in waiting:
            continue
        best = None
        most = 0
        for step in range(1, design.n_blocks):
            block = (holdout[-1] + step) % design.n_blocks
            left_out = tuple(sorted((*holdout, block)))
            if block in holdout or left_out in used:
                continue
            n_served = len(waiting.intersection(_served(left_out)))
            if n_served > most:
                best = left_out
                most = n_served
            if most == len(left_out):
                break
        if best is not None:
            used.add(best)
            waiting.difference_update(_served(best))
            yield best


def _count_rounds(design: Design) -> int:
    """Stop at two thirds of a member's blocks, or at four. Later rounds rarely change a winner."""
    return min(math.ceil(2 * (design.n_blocks - design.n_held_out) / 3), 4)


def _block_rows(blocks: Blocks, repeat: int, left_out: BlockSet) -> tuple[Rows, list[Rows]]:
    """Each member scores on the one block that is left out beside its holdout."""
    tests = []
    for holdout in _served(left_out):
        (block,) = set(left_out).difference(holdout)
        tests.append(blocks.rows_in(repeat, (block,)))
    return blocks.rows_outside(repeat, left_out), tests


def _shared_rounds(blocks: Blocks) -> list[list[Fold]]:
    """Plan rounds, in each of which a few folds serve all members."""
    design = blocks.design
    places = {holdout: place for place, holdout in enumerate(design.holdouts)}
    used: set[BlockSet] = set()
    rounds = []
    for _ in range(_count_rounds(design)):
        cover = list(_cover(design, used))
        folds = []
        for repeat, left_out in product(range(design.n_repeats), cover):
            first_member = repeat * len(places)
            members = tuple(first_member + places[holdout] for holdout in _served(left_out))
            rows = partial(_block_rows, blocks, repeat, left_out)
            folds.append(Fold(blocks.seed_without(repeat, left_out), members, rows))
        if folds:
            rounds.append(folds)
    return rounds


def block_schedule(blocks: Blocks, data: Dataset, *, tunes: bool) -> Schedule:
    """Let each member tune by leaving out one more of its blocks, sharing the fits with others."""
    n_training_blocks = blocks.design.n_blocks - blocks.design.n_held_out
    if tunes and n_training_blocks == 1:
        return own_folds_schedule(blocks, blocks.seeds(), data, _OWN_FOLDS, _OWN_FOLDS)
    rounds = _shared_rounds(blocks) if tunes else []

    def plans(n_workers: int) -> list[Plan]:
        return [Plan(_one_per_split(blocks, blocks.seeds()), rounds)]

    prior = np.full(blocks.count, 1 / blocks.count)
    return Schedule(prior, blocks, plans, list(map(len, rounds)))

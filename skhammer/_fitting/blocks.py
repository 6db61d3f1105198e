"""Shuffle the units into blocks, and let each member hold out one choice of a few blocks."""

import math
import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import combinations, product
from typing import Self, TypeAlias, cast

import numpy as np
from sklearn import model_selection as selection

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._data.dataset import Dataset
from .._stats.seeds import Stream, generator
from .._typing import Bools, Codes, Rows, Splitter
from .schedules import Fold, Member, Schedule, Wave, own_folds_schedule

BlocksLike: TypeAlias = str | int | Splitter | None
BlockSet: TypeAlias = tuple[int, ...]  # In ascending order.
_OWN_FOLDS = 3  # For a member with one training block, which has none to leave out.
_BY_GROUP = (selection.GroupKFold, selection.StratifiedGroupKFold)
_COUNTED = (selection.KFold, selection.StratifiedKFold, *_BY_GROUP)
_REPEATED = (selection.RepeatedKFold, selection.RepeatedStratifiedKFold)


def _count_blocks(cv: BlocksLike, data: Dataset) -> int:
    """Return the number of blocks that the user asked for. A splitter gives nothing else."""
    if type(cv) in _BY_GROUP and data.groups is None:
        raise ValueError(
            f"cv={type(cv).__name__} needs groups, and fit got none. Pass groups=... to fit; "
            "inside a Pipeline or another search, enable metadata routing."
        )
    count: object = cv
    if type(cv) in _COUNTED:
        count = vars(cv)["n_splits"]
    elif type(cv) in _REPEATED:
        count = cast(Splitter, cv).get_n_splits(None, None, None) // vars(cv)["n_repeats"]
    if not validation.is_integer(count):
        raise ValueError(
            f"cv must be 'auto', a number of blocks, or KFold or its Stratified, Group or Repeated "
            f"kind; got {reprlib.repr(cv)}. The blocks are dealt at random, so if the order "
            "of the rows means nothing, pass cv=5 to hold out a fifth. n_test_folds holds out "
            "more, n_repeats deals again, and HammerClassifier takes splits of your own that "
            "ignore the labels."
        )
    return validation.check_integer("cv", count, 2)


def _count_repeats(cv: BlocksLike, n_repeats: int) -> int:
    """Return how often the blocks are dealt."""
    n_repeats = validation.check_integer("n_repeats", n_repeats, 1)
    if type(cv) not in _REPEATED:
        return n_repeats
    of_splitter = int(vars(cv)["n_repeats"])
    if n_repeats not in (1, of_splitter):
        raise ValueError(
            f"n_repeats={n_repeats}, but cv={type(cv).__name__} has n_repeats={of_splitter}. Pass "
            "its number of splits as cv."
        )
    return of_splitter


@dataclass(frozen=True)
class Design:
    """How many blocks there are, how many each member holds out, and how often they are dealt."""

    n_blocks: int
    n_held_out: int
    n_repeats: int

    @classmethod
    def check(
        cls,
        cv: BlocksLike,
        n_test_folds: int | None,
        n_repeats: int,
        data: Dataset,
        automatic: tuple[int, int],
    ) -> Self:
        """Build one from the user's arguments. Of the data it knows only the number of units.

        `automatic` is what "auto" means: the blocks, and those to hold out.
        """
        data.check_can_split()
        n_units = data.n_units
        is_automatic = cv is None or (isinstance(cv, str) and cv == "auto")
        n_held_out = 1
        if not is_automatic:
            n_blocks = _count_blocks(cv, data)
        elif n_units < automatic[0]:
            n_blocks = n_units
        else:
            n_blocks, n_held_out = automatic
        if n_blocks > n_units:
            wanted = f"at most the number of {data.unit}s, {n_units}"
            raise validation.invalid("cv", n_blocks, wanted)
        if n_test_folds is not None:
            n_held_out = validation.check_integer("n_test_folds", n_test_folds, 1)
        if n_held_out >= n_blocks:
            wanted = f"below the number of blocks, {n_blocks}, so that some are left to train on"
            raise validation.invalid("n_test_folds", n_held_out, wanted)
        design = cls(n_blocks, n_held_out, _count_repeats(cv, n_repeats))
        remedy = "Lower cv, n_test_folds or n_repeats."
        validation.check_limit("or more members", design.n_members, validation.MAX_MEMBERS, remedy)
        return design

    @property
    def n_members(self) -> int:
        """Exact up to the limit on members. Far past it, counting in full could take hours."""
        chosen = min(self.n_held_out, self.n_blocks - self.n_held_out, 12)
        return math.comb(self.n_blocks, chosen) * self.n_repeats

    @cached_property
    def holdouts(self) -> list[BlockSet]:
        """The held-out blocks of each member of one repeat."""
        return list(combinations(range(self.n_blocks), self.n_held_out))


def _deal(data: Dataset, n_blocks: int, seed: int, repeat: int) -> Codes:
    """Return each row's block. Neither the labels nor the sizes of the groups play a part."""
    order = generator(seed, Stream.BLOCKS, repeat).permutation(data.n_units)
    blocks = (order % n_blocks).astype(np.int32)
    if data.groups is None:
        return blocks
    return blocks[data.groups]


class Blocks:
    """The splits of a design, repeat by repeat. Each is worked out from the seed when asked for."""

    def __init__(self, design: Design, data: Dataset, seed: int) -> None:
        self.design = design
        self._seed = seed
        self.count = design.n_members
        self._blocks = lru_cache(maxsize=1)(partial(_deal, data, design.n_blocks, seed))

    def _inside(self, repeat: int, blocks: Iterable[int]) -> Bools:
        chosen = np.zeros(self.design.n_blocks, dtype=bool)
        chosen[list(blocks)] = True
        return chosen[self._blocks(repeat)]

    def rows_in(self, repeat: int, blocks: BlockSet) -> Rows:
        return np.flatnonzero(self._inside(repeat, blocks)).astype(np.int32)

    def rows_outside(self, repeat: int, blocks: BlockSet) -> Rows:
        return np.flatnonzero(~self._inside(repeat, blocks)).astype(np.int32)

    def seed_without(self, repeat: int, blocks: BlockSet) -> int:
        """Return the seed of any model that is fitted on all other blocks."""
        return int(generator(self._seed, Stream.MEMBERS, repeat, *blocks).integers(2**31 - 1))

    def holdout(self, member: int) -> tuple[int, BlockSet]:
        """Return a member's repeat and its held-out blocks."""
        repeat, index = divmod(member, len(self.design.holdouts))
        return repeat, self.design.holdouts[index]

    def masks(self, index: int) -> tuple[Bools, Bools]:
        """Return a member's training and held-out rows."""
        held_out = self._inside(*self.holdout(index))
        return ~held_out, held_out

    def caveats(self) -> Iterator[Caveat]:
        """There are none, since the library drew these splits itself."""
        return iter(())

    def members(self) -> Iterator[Member]:
        for number in range(self.count):
            holdout = self.holdout(number)
            train = self.rows_outside(*holdout)
            yield Member(number, self.seed_without(*holdout), number, train, self.rows_in(*holdout))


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
        return own_folds_schedule(blocks, blocks.members(), data, _OWN_FOLDS, _OWN_FOLDS)
    rounds = _shared_rounds(blocks) if tunes else []

    def waves(n_workers: int) -> list[Wave]:
        return [Wave(blocks.members(), rounds)]

    prior = np.full(blocks.count, 1 / blocks.count)
    return Schedule(prior, blocks, waves, list(map(len, rounds)))

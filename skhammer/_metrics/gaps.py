"""The highest subgroup's rate minus the lowest's."""

import math
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from .._stats import combination
from .._typing import Floats, Ints, Rows
from .base import BINOMIAL, COMBINED, EVERY_SUBGROUP, CannotCount, Composite, Input, Level, Sampling
from .counts import Counts, Predictions, SubgroupColumns
from .rates import Comparison, Rate

COLUMNS = "columns"  # The argument of a part that says how many subgroups each column has.
_FEW = 8  # Of more subgroups, those of a similar size share their corners, to save time.


@dataclass(frozen=True, kw_only=True)
class Gap(Comparison, Composite):
    """Its part has each subgroup's counts of the rate, and then those from the other side.

    The gap is within the largest of the pairs' upper bounds if that of the truly extreme pair
    holds, so they need not share the level. The pairs' lower bounds must all hold. Where these rows
    set the threshold, they also decide which pair is extreme, so every subgroup's bounds must hold.
    """

    two_sided: bool = True
    subgroups: SubgroupColumns = field(default=(), compare=False)

    @property
    def needs(self) -> frozenset[Input]:
        return self.rate.needs | {"subgroups"}

    def bind(self, positive: int | None, subgroups: SubgroupColumns) -> Self:
        return replace(super().bind(positive, subgroups), subgroups=subgroups)

    def method(self, sampling: Sampling) -> str | None:
        if sampling.anytime:
            return None
        if sampling.has_threshold:
            return EVERY_SUBGROUP
        method = self.rate.method(replace(sampling, all_rows_count=False))
        return COMBINED if method == BINOMIAL else method

    def count_part(self, predictions: Predictions) -> Counts:
        if not self.subgroups:
            raise CannotCount("the subgroups, without subgroups=")
        rate = self.rate.bind(self.positive, ())
        losses = []
        rests = []
        for subgroup in predictions.by_subgroup(self.subgroups):
            counted, lost = rate.rows(subgroup)
            losses.append(subgroup.add_up(lost, counted))
            rests.append(subgroup.add_up(~lost, counted))
        columns = [n_values for n_values, _ in self.subgroups]
        return replace(Counts.join(losses + rests), extra={COLUMNS: columns})

    def loss_of(self, part: Counts) -> float:
        if not part.sizes.any():
            return math.nan
        rates = self.rate.observed_loss(_halves(part)[0])
        gap = float(np.nanmax(rates) - np.nanmin(rates))
        return gap if self.side == "upper" else 1 - gap

    def upper_of(self, part: Counts, level: Level) -> float:
        n_subgroups = len(part) // 2
        if n_subgroups == 1:  # One subgroup is never all that there are.
            return 1.0
        if level.method == EVERY_SUBGROUP:
            method = self.rate.method(Sampling(has_threshold=True))
            level = replace(level, method=method).shared(n_subgroups)
        elif self.side == "lower":
            level = level.shared(n_subgroups * (n_subgroups - 1))
        pairs = self._pairs(part, level)[~np.eye(n_subgroups, dtype=bool)]
        if self.side == "upper":
            return max(float(pairs.max()), 0) + 1e-15
        return 1 + float(pairs.min()) + 1e-15

    def lower_of(self, part: Counts, level: Level) -> float:
        other_side = replace(self, side="lower" if self.side == "upper" else "upper")
        return 1 - other_side.upper_of(part, level)

    def _pairs(self, part: Counts, level: Level) -> Floats:
        """Bound, for each ordered pair of subgroups, the first one's loss minus the second's."""
        losses, rests = _halves(part)
        are_independent = level.method == COMBINED
        if are_independent:
            level = replace(level, method=BINOMIAL)
        above = self.rate.upper(losses, level.shared(2))
        below = self.rate.reversed().upper(rests, level.shared(2))
        pairs = np.add.outer(above, below) - 1
        if are_independent:  # That holds within a column, whose subgroups share no row.
            ends = np.cumsum(np.array(part.extra[COLUMNS], dtype=np.int64))
            for column in np.split(np.arange(len(losses)), ends[:-1]):
                self._tighten(pairs, losses, rests, column, level)
        return pairs

    def _tighten(
        self, pairs: Floats, losses: Counts, rests: Counts, column: Rows, level: Level
    ) -> None:
        """Bound the pairs of one column by corners, in place."""
        by_size = _by_size(column, losses.sizes[column])
        for (size, highs), (other_size, lows) in product(by_size.items(), repeat=2):
            if size == other_size and highs.size == 1:
                continue
            first, second = combination.corners(math.sqrt(size / other_size), float(level.log))
            above = _at_each_level(self.rate, losses.take(highs), level, first)
            below = _at_each_level(self.rate.reversed(), rests.take(lows), level, second)
            for high, corners in zip(highs, above, strict=True):
                pairs[high, lows] = (corners + below).max(axis=1) - 1


def _halves(part: Counts) -> tuple[Counts, Counts]:
    first, second = np.split(np.arange(len(part)), 2)
    return part.take(first), part.take(second)


def _by_size(subgroups: Rows, sizes: Ints) -> dict[float, Rows]:
    """Sort subgroups by their size or, if there are many, by the nearest power of 2."""
    rounded = np.maximum(sizes, 1.0)
    if subgroups.size > _FEW:
        rounded = 2 ** np.log2(rounded).round()
    return {size: subgroups[rounded == size] for size in np.unique(rounded).tolist()}


def _at_each_level(rate: Rate, counts: Counts, level: Level, logs: Floats) -> Floats:
    """Bound each entry, in rows, at each of some levels, in columns."""
    repeated = counts.take(np.arange(len(counts)).repeat(logs.size))
    upper = rate.upper(repeated, replace(level, log=np.tile(logs, len(counts))))
    return upper.reshape(len(counts), logs.size)

"""How far a rate differs between subgroups: a gap, or a ratio."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from .._stats import combination
from .._typing import Floats, Ints, Json, Rows
from .base import CannotCount, Composite, Input, Level, Sampling
from .counts import Counts, Predictions, Reference, SubgroupColumns
from .methods import BINOMIAL, COMBINED, EVERY_SUBGROUP
from .rates import OfRate, Rate

COLUMNS = "columns"  # The argument of a part that says how many subgroups each column has.
AGAINST_LAST = "against_last"  # That which says that the second of two is a reference.
_FEW = 8  # Of more subgroups, those of a similar size share their corners, to save time.


@dataclass(frozen=True, kw_only=True)
class Gap(OfRate, Composite):
    """The highest rate minus the lowest.

    Its part has each subgroup's counts of the rate, and then those from the other side.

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
        columns = [n_values for n_values, _ in self.subgroups]
        return self._part(predictions.by_subgroup(self.subgroups), {COLUMNS: list(columns)})

    def _part(self, subgroups: Iterable[Predictions], arguments: dict[str, Json]) -> Counts:
        rate = self.rate.bind(self.positive, ())
        losses = []
        rests = []
        for subgroup in subgroups:
            counted, lost = rate.rows(subgroup)
            losses.append(subgroup.add_up(lost, counted))
            rests.append(subgroup.add_up(~lost, counted))
        return replace(Counts.join(losses + rests), extra=arguments)

    def count_subgroups(
        self, subgroups: Sequence[Predictions], reference: Reference | None
    ) -> dict[int, Counts]:
        """Count it between each subgroup and the reference. The size is the subgroup's own."""
        if reference is None:
            return {}
        counts = {}
        of_reference = self._part([subgroups[reference.place]], {})
        for place in reference.others:
            both = Counts.join([self._part([subgroups[place]], {}), of_reference])
            losses_then_rests = both.take([0, 2, 1, 3])
            part = replace(losses_then_rests, extra={COLUMNS: [2], AGAINST_LAST: 1})
            loss = self.loss_of(part)
            counts[place] = Counts.zeros(1)
            if part.sizes.all() and not math.isnan(loss):
                size = int(part.sizes[0])
                counts[place] = Counts.of(max(loss, 0) * size, size, part)
        return counts

    def loss_of(self, part: Counts) -> float:
        if not part.sizes.any():
            return math.nan
        rates = self.rate.observed_loss(_halves(part)[0])
        gap = float(np.nanmax(rates) - np.nanmin(rates))
        return gap if self.side == "upper" else 1 - gap

    def upper_of(self, part: Counts, level: Level) -> float:
        if self.side == "upper":
            return self._largest(part, level)
        return 1 + self._smallest(part, level)

    def lower_of(self, part: Counts, level: Level) -> float:
        if self.side == "upper":
            return -self._smallest(part, level)
        return 1 - self._largest(part, level)

    def _largest(self, part: Counts, level: Level) -> float:
        """Bound the largest contrast of two subgroups."""
        return max(float(self._contrasts(part, level).max()), 0) + 1e-15

    def _smallest(self, part: Counts, level: Level) -> float:
        """Bound the smallest contrast, which is that of the same two the other way round."""
        n_subgroups = len(part) // 2
        if level.method != EVERY_SUBGROUP:
            level = level.shared(max(n_subgroups * (n_subgroups - 1), 1))
        return float(self._contrasts(part, level).min()) + 1e-15

    def _contrasts(self, part: Counts, level: Level) -> Floats:
        """Bound the contrast of each ordered pair of subgroups."""
        n_subgroups = len(part) // 2
        if n_subgroups == 1:  # One subgroup is never all that there are.
            return np.ones(1)
        if level.method == EVERY_SUBGROUP:
            method = self.rate.method(Sampling(has_threshold=True))
            level = replace(level, method=method).shared(n_subgroups)
        return self._pairs(part, level)[~np.eye(n_subgroups, dtype=bool)]

    def _contrast(self, first: Floats, second: Floats) -> Floats:
        """Compare two losses. It must rise with the first, and fall with the second."""
        return first - second

    def _pairs(self, part: Counts, level: Level) -> Floats:
        """Bound, for each ordered pair of subgroups, the contrast of their losses."""
        losses, rests = _halves(part)
        are_independent = level.method == COMBINED
        if are_independent:
            level = replace(level, method=BINOMIAL)
        above = self.rate.upper(losses, level.shared(2))
        below = self.rate.reversed().upper(rests, level.shared(2))
        pairs = self._contrast(above[:, None], 1 - below)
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
                pairs[high, lows] = self._contrast(corners, 1 - below).max(axis=1)


@dataclass(frozen=True, kw_only=True)
class Ratio(Gap):
    """The lowest subgroup's rate over the highest's, or a subgroup's over a reference's.

    The second may be above 1. The rate must be its own loss, as a selection rate is.
    """

    two_sided: bool = False

    least_loss = -math.inf

    def _contrast(self, first: Floats, second: Floats) -> Floats:
        return 1 - second / first

    def loss_of(self, part: Counts) -> float:
        rates = _halves(part)[0].means
        if AGAINST_LAST not in part.extra:
            rates = np.sort(rates[~np.isnan(rates)])
        if not (rates.size and rates[-1] > 0):
            return math.nan
        return float(1 - rates[0] / rates[-1])

    def observed_loss(self, counts: Counts) -> Floats:
        """No total is below 0, so those of a ratio above 1 are in its part."""
        losses = counts.means
        for place, part in enumerate(counts.parts):
            if len(part):
                losses[place] = self.loss_of(part)
        return losses

    def upper_of(self, part: Counts, level: Level) -> float:
        if AGAINST_LAST in part.extra:
            return float(self._pairs(part, level)[1, 0]) + 1e-12
        return self._largest(part, level)

    def lower_of(self, part: Counts, level: Level) -> float:
        if AGAINST_LAST in part.extra:
            contrast = float(self._pairs(part, level)[0, 1]) + 1e-12
        else:
            contrast = min(self._smallest(part, level), 0)
        return 1 - 1 / (1 - contrast) if contrast < 1 else -math.inf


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

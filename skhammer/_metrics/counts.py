"""Predictions, and the counts that they reduce to."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

import numpy as np

from .._typing import Bools, Codes, Floats, Ints, Json, Numbers, Rows

if TYPE_CHECKING:
    from .weighted import Plan

# For each column of the user's subgroups: its number of values, and the value of every row of X.
SubgroupColumns: TypeAlias = Sequence[tuple[int, Codes]]


class Reference(NamedTuple):
    """The place of the subgroup that others are compared with, and the places of those."""

    place: int
    others: list[int]


UNLABELLED = -1  # In place of a class.
HITS = "hits"  # The argument of a histogram whose groups differ in mass.
LOSSES = "losses"  # Beside it, that of a part which counts by stratum.

# A histogram's cells are even in the square root of the loss, and one ends at a half.
_CELLS = 1500


def cell_of(shares: Floats) -> Ints:
    """Return which of 1,062 cells each number from 0 to 1 lies in."""
    return np.ceil(np.sqrt(shares / 2) * _CELLS).astype(np.int64)


def _edge_of(cells: Ints) -> Floats:
    """Return the largest number that each cell holds."""
    return np.minimum(2 * (np.maximum(cells, 0) / _CELLS) ** 2, 1)


@dataclass(frozen=True, slots=True)
class Counts:
    """All that a metric needs from the rows. A certificate stores it, so it must be small.

    It has an entry for each class, subgroup or member, or just one for all rows. An entry's total
    is its size times its observed loss.
    """

    totals: Floats
    sizes: Ints  # The rows, or groups, behind each total.
    extra: Mapping[str, Json] = field(default_factory=dict)  # Whatever else its bound needs.
    parts: tuple["Counts", ...] = ()  # Each entry in more detail, if its bound needs that.

    @classmethod
    def of(cls, total: float, size: int, part: "Counts | None" = None) -> Self:
        """Return counts with one entry."""
        parts = () if part is None else (part,)
        return cls(np.array([total], np.float64), np.array([size], np.int64), parts=parts)

    @classmethod
    def zeros(cls, n_entries: int) -> Self:
        return cls(np.zeros(n_entries), np.zeros(n_entries, dtype=np.int64))

    @classmethod
    def histogram(cls, losses: Numbers, max_loss: float = 1.0) -> Self:
        """Return distinct losses, in place of totals, and how often each occurs.

        Losses that share a cell are rounded up to the largest of them.
        """
        values, repeats = np.unique(losses.astype(np.float64), return_counts=True)
        last_of_cell = np.flatnonzero(np.diff(cell_of(values / max_loss), append=-1))
        repeats = np.diff(np.cumsum(repeats, dtype=np.int64)[last_of_cell], prepend=0)
        return cls(values[last_of_cell], repeats)

    @classmethod
    def paired_histogram(cls, losses: Floats, hits: Floats, max_loss: float) -> Self:
        """Return distinct pairs of a loss and a mass of hits, and how often each occurs.

        Pairs that share a cell take its largest loss and its fewest hits.
        """
        cells = cell_of(losses / max_loss) * _CELLS + cell_of(hits)
        order = np.argsort(cells)
        _, starts, repeats = np.unique(cells[order], return_index=True, return_counts=True)
        largest = np.maximum.reduceat(losses[order], starts)
        fewest = np.minimum.reduceat(hits[order], starts)
        return cls(largest, repeats.astype(np.int64), {HITS: fewest.tolist()})

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        """Put entries end to end."""
        if len(pieces) == 1:
            return pieces[0]
        totals = np.concatenate([piece.totals for piece in pieces])
        sizes = np.concatenate([piece.sizes for piece in pieces])
        if not any(piece.parts for piece in pieces):
            return cls(totals, sizes)
        parts: list[Counts] = []
        for piece in pieces:
            if piece.parts:
                parts += piece.parts
            else:
                parts += [cls.zeros(0)] * len(piece)
        return cls(totals, sizes, parts=tuple(parts))

    def __len__(self) -> int:
        return self.totals.size

    def take(self, entries: Rows | Bools | list[int]) -> Self:
        parts = self.parts
        if parts:
            parts = tuple(parts[i] for i in np.arange(len(self))[entries])
        return type(self)(self.totals[entries], self.sizes[entries], self.extra, parts)

    def complement(self, max_loss: float = 1.0) -> Self:
        """Return the counts of the largest loss minus the loss. Any parts are histograms."""
        parts = []
        for part, mean in zip(self.parts, self.means.tolist(), strict=False):
            parts.append(part.mirrored(mean, max_loss))
        totals = np.maximum(self.sizes * max_loss - self.totals, 0)
        return type(self)(totals, self.sizes, parts=tuple(parts))

    def mirrored(self, mean: float, max_loss: float = 1.0) -> Self:
        """Return a histogram's complement, given the mean of its losses before they were rounded.

        Rounding only raises that mean. If it may have, each loss takes the far edge of its cell.
        """
        if self.parts:  # Weighted rows were counted for each side.
            return replace(self, parts=self.parts[::-1])
        is_paired = HITS in self.extra
        losses = self.totals / max_loss
        hits = np.array(self.extra.get(HITS, 1 - losses), dtype=np.float64)
        total_hits = hits @ self.sizes
        unrounded_hits = (1 - mean / max_loss) * ((losses + hits) @ self.sizes)
        shows_rounding = unrounded_hits - total_hits > 1e-13 * self.sizes.sum()
        hides_rounding = is_paired and total_hits == 0  # The ratio is 1 either way.
        if shows_rounding or hides_rounding:
            losses = _edge_of(cell_of(losses) - 1)
            hits = np.minimum(_edge_of(cell_of(hits)), 1 - losses)
        if is_paired:  # The losses and the hits change places.
            return type(self)(max_loss * hits, self.sizes, {HITS: losses.tolist()})
        return type(self)(max_loss * (1 - losses[::-1]), self.sizes[::-1])  # Ascending.

    @property
    def means(self) -> Floats:
        """The mean losses, with NaN where nothing was counted."""
        return divide(self.totals, self.sizes)

    @property
    def total(self) -> float:
        """The total of the only entry."""
        return self.totals.item()

    @property
    def size(self) -> int:
        """The size of the only entry."""
        return self.sizes.item()

    @property
    def mean(self) -> float:
        """The mean loss of the only entry."""
        return self.total / self.size if self.size else math.nan


def are_given(predicted: Codes) -> bool:
    """Tell whether there are predicted labels. With scores alone, no row has one."""
    return UNLABELLED not in predicted[:1]


def divide(totals: Floats, sizes: Floats | Ints) -> Floats:
    """Divide, with NaN where the size is 0."""
    return np.divide(totals, sizes, out=np.full(totals.shape, np.nan), where=sizes != 0)


_ROW_FIELDS = (
    "rows",
    "truth",
    "predicted",
    "groups",
    "baseline",
    "scores",
    "probabilities",
    "baseline_scores",
)


@dataclass(frozen=True, slots=True)
class Predictions:
    """Some rows' true and predicted classes, as positions in the list of classes."""

    n_classes: int
    rows: Rows
    truth: Codes
    predicted: Codes
    groups: Codes | None = None
    baseline: Codes | None = None  # Another model's predicted classes.
    scores: Floats | None = None  # Of the positive class, on any scale.
    probabilities: Floats | None = None  # Of the positive class.
    baseline_scores: Floats | None = None
    # The rows of each group in the whole sample. Without them, a group counts by its mean over
    # the rows that count, as it does in a stored certificate whose method is not a ratio's.
    group_sizes: Ints | None = None
    plan: "Plan | None" = None  # How the whole sample was drawn, if its rows are weighted.

    def _columns(self) -> dict[str, Any]:
        """Return the fields that have an entry for each row."""
        columns = {}
        for name in _ROW_FIELDS:
            column = getattr(self, name)
            if column is not None:
                columns[name] = column
        return columns

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """Put batches end to end."""
        if len(batches) == 1:
            return batches[0]
        joined: dict[str, Any] = {}
        for name in batches[0]._columns():
            joined[name] = np.concatenate([getattr(batch, name) for batch in batches])
        return replace(batches[0], **joined)

    def take(self, which: Rows | Bools) -> Self:
        taken = {name: column[which] for name, column in self._columns().items()}
        return replace(self, **taken)

    @property
    def wrong(self) -> Bools:
        return self.truth != self.predicted

    @property
    def n_units(self) -> int:
        if self.groups is None:
            return self.rows.size
        return np.unique(self.groups).size

    def units(self) -> tuple[Rows, Ints]:
        """Number each row's unit from 0, and return the rows that each has in the whole sample."""
        if self.groups is None:
            return np.arange(self.rows.size), np.ones(self.rows.size, dtype=np.int64)
        present, units, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        return units, sizes if self.group_sizes is None else self.group_sizes[present]

    def by_subgroup(self, columns: SubgroupColumns) -> Iterator[Self]:
        """Yield the rows of each subgroup, column by column."""
        whole = self
        if self.plan is not None:  # A subgroup has no fixed number of rows in a stratum.
            whole = replace(self, plan=replace(self.plan, strata=None))
        for n_values, codes in columns:
            values = codes[self.rows].astype(np.int16)  # Which NumPy sorts in linear time.
            ends = np.cumsum(np.bincount(values, minlength=n_values))
            for positions in np.split(np.argsort(values, kind="stable"), ends[:-1]):
                yield whole.take(positions)

    def by_class(self) -> Iterator[Self]:
        """Yield, for each class, the rows that are of it or are predicted as it, in their order."""
        wrong = np.flatnonzero(self.wrong)
        positions = np.concatenate([np.arange(self.truth.size), wrong])
        classes = np.concatenate([self.truth, self.predicted[wrong]])
        ends = np.cumsum(np.bincount(classes, minlength=self.n_classes))
        n_rows = max(self.truth.size, 1)
        in_order = np.sort(classes.astype(np.int64) * n_rows + positions) % n_rows
        for of_class in np.split(in_order, ends[:-1]):
            yield self.take(of_class)

    def add_up(self, losses: Numbers, among: Bools | None = None, max_loss: float = 1.0) -> Counts:
        """Total a loss of each row, over all rows or `among` some. There is one entry.

        Unless each unit's loss is a boolean, the entry's part is their histogram.
        """
        if self.plan is not None:
            assert among is None  # A rate asks the plan itself.
            return self.plan.count_loss(self, losses, max_loss)
        groups = self.groups
        if among is not None:
            losses = losses.compress(among)
            if groups is not None:
                groups = groups.compress(among)
        if groups is not None:
            return self._add_up_groups(losses, groups, max_loss)
        if losses.dtype == bool:
            return Counts.of(int(np.count_nonzero(losses)), losses.size)
        return Counts.of(float(losses.sum()), losses.size, Counts.histogram(losses, max_loss))

    def _add_up_groups(self, losses: Numbers, groups: Codes, max_loss: float) -> Counts:
        """Each row weighs one over its group's size. A group with no row that counts drops out."""
        order = np.argsort(groups, kind="stable")
        present, starts, n_counted = np.unique(groups[order], return_index=True, return_counts=True)
        sums = np.add.reduceat(losses[order].astype(np.float64), starts)
        sizes = n_counted if self.group_sizes is None else self.group_sizes[present]
        weighted = sums / sizes
        if np.array_equal(n_counted, sizes):  # Every mass is 1, so the ratio is a plain mean.
            return Counts.of(weighted.sum(), present.size, Counts.histogram(weighted, max_loss))
        hits = np.maximum(n_counted - sums / max_loss, 0) / sizes
        ratio = weighted.sum() / np.sum(n_counted / sizes)
        part = Counts.paired_histogram(weighted, hits, max_loss)
        return Counts.of(ratio * present.size, present.size, part)

"""A rate is the share of some rows that have some property. It says no more than that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property
from typing import Self

import numpy as np

from .._stats.anytime import ANYTIME_BINOMIAL
from .._typing import Bools, Floats, Ints
from .base import CannotCount, Input, Level, Metric, Sampling
from .counts import Counts, Predictions, divide
from .methods import ALL_THRESHOLDS, ANY_THRESHOLD, BINOMIAL, UNIFORM


class Outcome(Flag):
    """What can happen on a row, as the positive class sees it. Combine them by |, & and ~."""

    TRUE_POSITIVE = auto()
    FALSE_NEGATIVE = auto()
    FALSE_POSITIVE = auto()
    TRUE_NEGATIVE = auto()
    OTHER_MISTAKE = auto()  # One other class is taken for a third.


POSITIVE = Outcome.TRUE_POSITIVE | Outcome.FALSE_NEGATIVE
FLAGGED = Outcome.TRUE_POSITIVE | Outcome.FALSE_POSITIVE
RIGHT = Outcome.TRUE_POSITIVE | Outcome.TRUE_NEGATIVE
ALL = RIGHT | ~RIGHT


def _outcomes(predictions: Predictions, positive: int | None) -> dict[Outcome, Bools]:
    """Tell which rows have each outcome."""
    wrong = predictions.wrong
    if positive is None:
        return {Outcome.TRUE_NEGATIVE: ~wrong, Outcome.OTHER_MISTAKE: wrong}
    is_positive = predictions.truth == positive
    is_flagged = predictions.predicted == positive
    return {
        Outcome.TRUE_POSITIVE: is_positive & is_flagged,
        Outcome.FALSE_NEGATIVE: is_positive & ~is_flagged,
        Outcome.FALSE_POSITIVE: ~is_positive & is_flagged,
        Outcome.TRUE_NEGATIVE: ~is_positive & ~wrong,
        Outcome.OTHER_MISTAKE: ~is_positive & ~is_flagged & wrong,
    }


def _class_table(predictions: Predictions) -> dict[Outcome, Ints]:
    """Count, for every class at once, the outcomes in which that class takes part."""
    n_classes = predictions.n_classes
    hits = np.bincount(predictions.truth[~predictions.wrong], minlength=n_classes)
    return {
        Outcome.TRUE_POSITIVE: hits,
        Outcome.FALSE_NEGATIVE: np.bincount(predictions.truth, minlength=n_classes) - hits,
        Outcome.FALSE_POSITIVE: np.bincount(predictions.predicted, minlength=n_classes) - hits,
    }


@dataclass(frozen=True, kw_only=True)
class Rate(Metric):
    """The share of the rows `among` some outcomes that are a `hit`.

    With groups, each row weighs one over its group's size. A `hit_weight` of 2 counts each hit
    twice in the figure, which turns a Jaccard index into an F1. The figure rises with the plain
    share, so a bound on one is a bound on the other.
    """

    among: Outcome
    hit: Outcome
    hit_weight: float = 1.0

    @cached_property
    def lost(self) -> Outcome:
        """The outcomes that count against it."""
        if self.side == "upper":
            return self.among & self.hit
        return self.among & ~self.hit

    @cached_property
    def needs(self) -> frozenset[Input]:
        if {self.among, self.hit} <= {ALL, FLAGGED, ~FLAGGED}:
            return frozenset({"predicted"})
        return frozenset({"truth", "predicted"})

    @cached_property
    def takes_class(self) -> bool:
        return not {self.among, self.hit} <= {ALL, RIGHT, ~RIGHT}

    @cached_property
    def per_class(self) -> bool:
        return Outcome.TRUE_NEGATIVE not in self.among

    @property
    def is_overall(self) -> bool:
        return self.among == ALL and self.side == "upper" and not self.takes_class

    @property
    def has_direction(self) -> bool:
        return not self.two_sided

    @property
    def labels_fix_rows(self) -> bool:
        """Whether the rows that count do not depend on the predictions."""
        return self.among in (ALL, POSITIVE, ~POSITIVE)

    def reversed(self) -> Self:
        """Return the same rate, claimed from the other side."""
        return replace(self, side="lower" if self.side == "upper" else "upper")

    def method(self, sampling: Sampling) -> str:
        if sampling.has_threshold:
            if not self.labels_fix_rows:
                return ALL_THRESHOLDS
            if self.lost in FLAGGED or self.lost in ~FLAGGED:
                return UNIFORM
            return ANY_THRESHOLD
        if sampling.unit == "group":
            return self.method_for_mean(sampling)
        return ANYTIME_BINOMIAL if sampling.anytime else BINOMIAL

    def method_for_mean(self, sampling: Sampling) -> str:
        """Return the method for any loss in a range, on the rows that count toward this rate."""
        if self.among != ALL:
            sampling = replace(sampling, all_rows_count=False)
        return sampling.method_for_mean()

    def rows(self, predictions: Predictions) -> tuple[Bools, Bools]:
        """Tell which rows count, and which of all the rows count against it."""
        counted = np.zeros(predictions.truth.size, dtype=bool)
        lost = counted.copy()
        for outcome, rows in _outcomes(predictions, self.positive).items():
            if outcome in self.among:
                counted |= rows
            if outcome in self.lost:
                lost |= rows
        return counted, lost

    def count(self, predictions: Predictions) -> Counts:
        """Return one entry or, for a rate of a class with no class named, one for each."""
        if self.positive is not None or not self.per_class:
            if predictions.plan is not None:
                return predictions.plan.count_rate(predictions, self)
            counted, lost = self.rows(predictions)
            return predictions.add_up(lost, counted)
        if predictions.groups is None and predictions.plan is None:
            return self.count_table(_class_table(predictions))
        counts = []
        for position, of_class in enumerate(predictions.by_class()):
            counts.append(replace(self, positive=position).count(of_class))
        return Counts.join(counts)

    def count_table(self, table: Mapping[Outcome, Ints]) -> Counts:
        """Count from the number of rows that have each outcome."""
        losses = sum(n_rows for outcome, n_rows in table.items() if outcome in self.lost)
        sizes = sum(n_rows for outcome, n_rows in table.items() if outcome in self.among)
        return Counts(np.asarray(losses, np.float64), np.asarray(sizes, np.int64))

    @property
    def loss_weight(self) -> float:
        """What a loss weighs in the figure, beside a row that is none."""
        return self.hit_weight if self.side == "upper" else 1 / self.hit_weight

    def _weighted_sizes(self, counts: Counts) -> Floats:
        return counts.sizes + (self.loss_weight - 1) * counts.totals

    def observed_loss(self, counts: Counts) -> Floats:
        return divide(self.loss_weight * counts.totals, self._weighted_sizes(counts))

    def observed(self, counts: Counts) -> Floats:
        if self.side == "upper":
            return self.observed_loss(counts)
        # Subtracting counts, not rates, keeps 3 of 10 at exactly 0.3.
        return divide(counts.sizes - counts.totals, self._weighted_sizes(counts))

    def _upper(self, counts: Counts, level: Level) -> Floats:
        return self._loss_at(super()._upper(counts, level))

    def _lower(self, counts: Counts, level: Level) -> Floats:
        return self._loss_at(super()._lower(counts, level))

    def _loss_at(self, share: Floats) -> Floats:
        """Return the loss where this share of the rows count against it."""
        return self.loss_weight * share / (1 + (self.loss_weight - 1) * share)

    def lost_share(self, figure: float) -> float:
        """Return the share of the rows that count against it, where it comes to this figure."""
        loss = figure if self.side == "upper" else 1 - figure
        return loss / (self.loss_weight + (1 - self.loss_weight) * loss)


@dataclass(frozen=True, kw_only=True)
class OfRate(Metric):
    """A metric that compares one rate between subgroups or models, for the same class."""

    rate: Rate

    @property
    def takes_class(self) -> bool:
        return self.rate.takes_class

    @property
    def per_class(self) -> bool:
        return self.rate.per_class


class AbstentionRate(Rate):
    """A rate of a model that abstains. A row is flagged if answered, and positive if right."""

    needs: frozenset[Input] = frozenset()
    takes_class = False
    per_class = False

    def count(self, predictions: Predictions) -> Counts:
        raise CannotCount(f"the {self.wording}, which predictions do not show")

"""The guarantees that a user can ask of a threshold, and how each is counted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._typing import Bools, Json, Subject
from . import ANSWERED_ERROR, COVERAGE, F1, FALSE_POSITIVE_RATE, PRECISION, RECALL
from .base import Metric, Sampling
from .counts import Counts
from .measurements import LEAD, Measurement
from .methods import BAYES, BINOMIAL, COMPLEMENT, FIXED_SEQUENCE, HARMONIC, ORDER_STATISTIC, UNIFORM
from .rates import Outcome, Rate


class Confusion(NamedTuple):
    """Rows by whether a threshold lets them through, and whether they should be.

    A good row is a positive one or, for a classifier that abstains, one that it gets right.
    """

    good_through: int
    bad_through: int
    good_stopped: int
    bad_stopped: int

    @classmethod
    def of(cls, through: Bools, good: Bools) -> Self:
        cells = through & good, through & ~good, ~through & good, ~through & ~good
        return cls(*(int(np.count_nonzero(cell)) for cell in cells))

    def counts(self, rate: Metric) -> Counts:
        """Return the losses of one rate, and the rows that count toward it."""
        assert isinstance(rate, Rate)
        table = {
            Outcome.TRUE_POSITIVE: np.array([self.good_through]),
            Outcome.FALSE_POSITIVE: np.array([self.bad_through]),
            Outcome.FALSE_NEGATIVE: np.array([self.good_stopped]),
            Outcome.TRUE_NEGATIVE: np.array([self.bad_stopped]),
        }
        return rate.count_table(table)


@dataclass(frozen=True)
class Target:
    """One kind of promise."""

    keyword: str
    claim: Rate
    method: str
    price: Rate  # What the promise costs. Members are ranked by it.
    safe_rule: str  # Completes "the classifier ...".

    @property
    def abstains(self) -> bool:
        """Whether the threshold decides which rows are answered, and leaves `predict` alone."""
        return self.price == COVERAGE

    @property
    def counts_negatives(self) -> bool:
        """Whether the claim is about the negative rows."""
        return self.claim == FALSE_POSITIVE_RATE

    @property
    def claims(self) -> dict[Rate, str]:
        """Its own claim and those beside it, each with the method that is valid there."""
        if self.method == FIXED_SEQUENCE:
            return {self.claim: self.method, self.price: UNIFORM}
        return {self.claim: self.method, self.price: BINOMIAL, PRECISION: BAYES}

    def complemented(self, metric: Metric) -> int | None:
        """Return the place in `claims` of a rate that has the same loss as this metric."""
        if isinstance(metric, Rate) and metric.hit_weight == 1:
            for place, rate in enumerate(self.claims):
                if (rate.among, rate.lost) == (metric.among, metric.lost):
                    return place
        return None

    def method_beside(self, metric: Metric) -> str | None:
        """Return the method for another metric of a classifier that this threshold decides for."""
        if metric.name == F1.name:
            return HARMONIC
        if self.complemented(metric) is not None:
            return COMPLEMENT
        return metric.method(Sampling(has_threshold=True))

    def measure(
        self, confusion: Confusion, positive: Subject, proof: Mapping[str, Json]
    ) -> tuple[Measurement, ...]:
        """Return the measurement behind each of `claims`. The first keeps the proof."""
        measurements = []
        for rate, method in self.claims.items():
            subject = positive if rate.per_class else None
            counts = confusion.counts(rate)
            family = rate.name
            if rate == self.claim:
                counts = replace(counts, extra=proof)
                family = LEAD
            measurements.append(Measurement(rate, (subject,), family, method, counts))
        return tuple(measurements)

    def loss_limit(self, value: float) -> float:
        """Return the limit on the loss that a user's figure stands for, rounded down."""
        if self.claim.side == "upper":
            return value
        loss = 1 - value
        return loss if 1 - loss >= value else float(np.nextafter(loss, 0))


_ALL = [
    Target("min_recall", RECALL, ORDER_STATISTIC, FALSE_POSITIVE_RATE, "flags every row"),
    Target("max_false_positive_rate", FALSE_POSITIVE_RATE, ORDER_STATISTIC, RECALL, "flags no row"),
    Target("min_precision", PRECISION, FIXED_SEQUENCE, RECALL, "flags no row"),
    Target("max_error", ANSWERED_ERROR, FIXED_SEQUENCE, COVERAGE, "answers no row"),
]
TARGETS = {target.keyword: target for target in _ALL}

"""What two models do on the same fresh rows, and how far that can move a rate."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._metrics import ERROR, F1, FALSE_POSITIVE_RATE, NPV, PRECISION, RECALL, SELECTION_RATE
from .._metrics.base import Metric
from .._metrics.counts import UNLABELLED
from .._metrics.methods import BINOMIAL
from .._metrics.rates import Outcome, Rate
from .._stats import gaffke, tails
from .._typing import Codes, Floats, Ints

# A mean over all rows of 1, -1 and 0: the rows that are 1, and those that are -1.
Change: TypeAlias = tuple[Ints, Ints]


@dataclass(frozen=True)
class Step:
    """A row with no label takes the old model's prediction, which counts against the new model."""

    source: str  # The description of the old model.
    drawn: bool  # Whether the old one was drawn by these counts, as it is for a refit.
    n_rows: int
    n_differ: int
    n_unlabelled: int  # Of those that differ.
    # The rows that only the new one gets wrong, and only the old: all, and then of each class.
    worse: list[int]
    better: list[int]
    # For each class. A stored step may lack these, and then carries only the error and recalls.
    new_alarms: list[int]  # The other classes' rows that only the new one takes for it.
    old_alarms: list[int]
    flagged: list[int]  # All rows that the new one takes for it.

    @classmethod
    def count(
        cls, source: str, truth: Codes, old: Codes, new: Codes, n_classes: int, *, drawn: bool
    ) -> Self:
        """Count codes of labels, of which the first `n_classes` have a rate to carry."""

        def by_class(labels: Codes) -> list[int]:
            return np.bincount(labels, minlength=n_classes)[:n_classes].tolist()

        differ = old != new
        unlabelled = differ & (truth == UNLABELLED)
        old_is_right = (differ & (truth == old)) | unlabelled
        new_is_right = differ & (truth == new)
        return cls(
            source=source,
            drawn=drawn,
            n_rows=differ.size,
            n_differ=int(differ.sum()),
            n_unlabelled=int(unlabelled.sum()),
            worse=[int(old_is_right.sum()), *by_class(old[old_is_right])],
            better=[int(new_is_right.sum()), *by_class(new[new_is_right])],
            new_alarms=by_class(new[differ & ~new_is_right]),
            old_alarms=by_class(old[differ & ~old_is_right]),
            flagged=by_class(new),
        )

    @property
    def counts_alarms(self) -> bool:
        return bool(self.flagged)

    def errors(self, places: object = None) -> Change:
        """The change in the errors, which are about no class."""
        return np.array(self.worse[:1]), np.array(self.better[:1])

    def misses(self, places: Ints) -> Change:
        """The change in some classes' false negatives."""
        return np.take(self.worse, 1 + places), np.take(self.better, 1 + places)

    def alarms(self, places: Ints) -> Change:
        """The change in their false positives."""
        return np.take(self.new_alarms, places), np.take(self.old_alarms, places)

    def flags(self, places: Ints) -> Change:
        """The change in the rows that are taken for them, which no label affects."""
        more_misses, fewer_misses = self.misses(places)
        more_alarms, fewer_alarms = self.alarms(places)
        return more_alarms + fewer_misses, fewer_alarms + more_misses

    def passes(self, places: Ints) -> Change:
        """The change in the other rows."""
        raised, cleared = self.flags(places)
        return cleared, raised

    def mean(self, change: Change) -> Floats:
        ups, downs = change
        return (ups - downs) / self.n_rows

    def upper(self, change: Change, log_level: ArrayLike) -> Floats:
        """Bound a change's true mean. Gaffke's bound is binomial inversion where no row is -1."""
        ups, downs, log_levels = np.broadcast_arrays(*change, log_level)
        upper = tails.upper(ups, self.n_rows, log_levels, BINOMIAL)
        for at in zip(*np.nonzero(downs), strict=True):
            repeats = np.array([downs[at], self.n_rows - ups[at] - downs[at], ups[at]], np.float64)
            upper[at] = 2 * gaffke.upper(np.array([0, 0.5, 1]), repeats, log_levels[at]) - 1 + 1e-15
        return upper

    def is_possible(self, n_classes: int) -> bool:
        """Tell whether counts from a file could have come from any rows."""
        n_alarms = n_classes if self.counts_alarms else 0
        lengths = list(map(len, [self.new_alarms, self.old_alarms, self.flagged]))
        if lengths != [n_alarms] * 3 or not len(self.worse) == len(self.better) == 1 + n_classes:
            return False
        n_changed = np.add(self.worse, self.better, dtype=np.float64)
        if self.counts_alarms:
            n_changed[1:] += np.add(self.new_alarms, self.old_alarms, dtype=np.float64)
        if n_changed.max() > self.n_differ or sum(self.flagged) > self.n_rows:
            return False
        return self.n_differ <= self.n_rows and 0 < self.n_rows <= validation.MAX_ROWS


@dataclass(frozen=True)
class Movement:
    """How a rate moves with a step. docs/theory.md has the proof, and this table.

    Its loss is a ratio of two means: a row's loss, and its mass. At any t from 0 to 1, the mean of
    loss - t * mass moves by a weighted sum of changes, and no weight is negative.
    """

    weights: Mapping[Callable[[Step, Ints], Change], Callable[[Floats], Floats | float]]
    base: float = 0.0  # The mean mass is this, plus multiples of two shares of the rows:
    per_positive: float = 0.0  # those that have the class,
    per_flag: float = 0.0  # and those that are taken for it.

    def mass(self, positives: Floats, flags: Floats) -> Floats:
        return self.base + self.per_positive * positives + self.per_flag * flags

    def observed(self, step: Step, places: Ints, t: Floats) -> Floats:
        """Return the observed change in the mean of loss - t * mass."""
        terms = []
        for change, weight in self.weights.items():
            terms.append(weight(t) * step.mean(change(step, places)))
        return np.sum(terms, axis=0)

    def upper(self, step: Step, places: Ints, t: Floats, log_level: ArrayLike) -> Floats:
        """Bound it. That holds at every t at once, so t may depend on any rows."""
        log_each = np.subtract(log_level, math.log(len(self.weights)))
        terms = []
        for change, weight in self.weights.items():
            terms.append(weight(t) * step.upper(change(step, places), log_each))
        return np.sum(terms, axis=0)


def _form(rate: Rate) -> tuple[Outcome, Outcome, float]:
    """Rates of one form have one loss, as the specificity and the false-positive rate do."""
    return rate.among, rate.lost, rate.loss_weight


_MOVEMENTS = {
    _form(ERROR): Movement({Step.errors: lambda t: 1}, base=1),
    _form(SELECTION_RATE): Movement({Step.flags: lambda t: 1}, base=1),
    _form(SELECTION_RATE.reversed()): Movement({Step.passes: lambda t: 1}, base=1),
    _form(RECALL): Movement({Step.misses: lambda t: 1}, per_positive=1),
    _form(FALSE_POSITIVE_RATE): Movement({Step.alarms: lambda t: 1}, base=1, per_positive=-1),
    _form(PRECISION): Movement(
        {Step.misses: lambda t: t, Step.alarms: lambda t: 1 - t}, per_flag=1
    ),
    _form(NPV): Movement(
        {Step.misses: lambda t: 1 - t, Step.alarms: lambda t: t}, base=1, per_flag=-1
    ),
    _form(F1): Movement(
        {Step.misses: lambda t: 1 + t, Step.alarms: lambda t: 1 - t}, per_positive=1, per_flag=1
    ),
}


def can_carry(metric: Metric) -> bool:
    """Tell whether a theorem carries this metric from one model's predictions to another's."""
    return isinstance(metric, Rate) and "predicted" in metric.needs and _form(metric) in _MOVEMENTS


def movement_of(metric: Metric) -> Movement:
    """Return that of a metric which can be carried."""
    return _MOVEMENTS[_form(cast(Rate, metric))]

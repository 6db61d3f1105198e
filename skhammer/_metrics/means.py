"""The mean of a rate over the classes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._stats import combination, convex_order, macro_f1
from .._typing import Floats
from .base import Composite, Input, Level, Sampling, planned_upper
from .counts import Counts, Predictions
from .methods import BINOMIAL, COMBINED, RATIO, UNEVEN
from .rates import Rate

DECLARED = "declared"  # The argument that says that a measurement's classes were fixed beforehand.


@dataclass(frozen=True, kw_only=True)
class ClassMean(Composite):
    """Its part has the rate's counts for each class.

    The bound gives the worst rate to a class with no row that counts. The totals leave that class
    out, as scikit-learn does unless it is given ``labels``.
    """

    rate: Rate
    # Bounds it on independent rows, where the classes can share the level for less than its split.
    combine: Callable[[Rate, Counts, Level], float]
    combined_as: str = COMBINED  # The name of that method.

    needs = frozenset[Input]({"truth", "predicted"})

    def method(self, sampling: Sampling) -> str | None:
        if sampling.anytime:
            return None
        method = self.rate.method(sampling)
        return self.combined_as if method == BINOMIAL else method

    def count_part(self, predictions: Predictions) -> Counts:
        return self.rate.count(predictions)

    def loss_of(self, part: Counts) -> float:
        if not part.sizes.any():
            return math.nan
        return float(np.nanmean(self.rate.observed_loss(part)))

    def over_every_class(self, counts: Counts) -> Counts:
        """Have the observed figure count every class, where a model could otherwise drop one."""
        if self.rate.labels_fix_rows:
            return counts
        return replace(counts, extra={DECLARED: True})

    def observed_loss(self, counts: Counts) -> Floats:
        losses = counts.means
        if DECLARED in counts.extra:
            for place, part in enumerate(counts.parts):
                if len(part):
                    losses[place] = np.nan_to_num(self.rate.observed_loss(part), nan=1).mean()
        return losses

    def upper_of(self, part: Counts, level: Level) -> float:
        if len(part) == 1:  # One class is never all that there are.
            return 1.0
        if level.method in (COMBINED, UNEVEN):
            return self.combine(self.rate, part, level)
        n_shares = len(part)
        if self.rate.labels_fix_rows and level.method != RATIO:
            n_shares = int(np.count_nonzero(part.sizes))  # The labels say which classes occur.
        return _mean_of_bounds(self.rate, part, level.shared(n_shares))

    def lower_of(self, part: Counts, level: Level) -> float:
        if len(part) == 1:
            return 0.0
        if level.method == UNEVEN:
            return 1 - self.combine(self.rate, part.complement(), level)
        if level.method == COMBINED:
            level = replace(level, method=BINOMIAL)
        return float(self.rate.lower(part, level.shared(len(part))).mean())


def _mean_of_bounds(rate: Rate, classes: Counts, level: Level) -> float:
    return float(rate.upper(classes, level).mean())


def combine_recalls(recall: Rate, classes: Counts, level: Level) -> float:
    """Bound the mean miss rate. Given the labels, the misses are independent binomial counts."""
    present = classes.take(classes.sizes > 0)
    if len(present) == 1:
        upper = _mean_of_bounds(recall, present, replace(level, method=BINOMIAL))
    elif len(present) == 2:
        upper = _by_corners(recall, present, replace(level, method=BINOMIAL))
    else:
        upper = _by_observed_mean(present, level)
    n_absent = len(classes) - len(present)
    return (len(present) * upper + n_absent) / len(classes)


def _by_observed_mean(classes: Counts, level: Level) -> float:
    """Each bound is false only where the observed mean is low, so the smaller one costs nothing."""
    # Each class's miss rate is an average over its subsets of the smallest class's size.
    size = len(classes) * int(classes.sizes.min()) * level.scale
    observed = float(classes.means.mean())
    upper = convex_order.upper(size * observed, size, float(level.log))
    if level.method == COMBINED:  # A stored certificate's.
        return upper
    squared_weights = float(np.mean(1 / classes.sizes)) / (len(classes) * level.scale)
    return min(upper, observed + math.sqrt(-float(level.log) * squared_weights / 2))


def _by_corners(rate: Rate, pair: Counts, level: Level) -> float:
    spread = math.sqrt(pair.sizes[0] / pair.sizes[1])
    uppers = []
    for i, logs in enumerate(combination.corners(spread, float(level.log))):
        uppers.append(rate.upper(pair.take([i] * logs.size), replace(level, log=logs)))
    return float(np.max(uppers[0] + uppers[1])) / 2


def combine_f1s(f1: Rate, classes: Counts, level: Level) -> float:
    """Take the mean of the classes' own bounds or, if that is smaller, one that pools them."""
    n_classes = len(classes)
    each_class = replace(level, method=BINOMIAL, times=None).shared(n_classes)
    if n_classes <= 3:  # Pooling gains too little.
        upper = _mean_of_bounds(f1, classes, each_class)
    else:
        log_rest = float(level.log) + math.log1p(-1 / n_classes)
        pooled = macro_f1.upper(classes.sizes - classes.totals, classes.totals, log_rest)
        upper = min(pooled, _mean_of_bounds(f1, classes, each_class.shared(n_classes)))
    observed = float(np.nanmean(f1.observed_loss(classes)))
    return float(planned_upper(observed, upper, level))

"""A draw among members that each chose a threshold on their own held-out rows.

The threshold has seen the rows that are counted, so a plain bound on those counts may be false.
docs/theory.md proves each method here.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import _validation as validation
from .._metrics import FALSE_POSITIVE_RATE, PRECISION, RECALL
from .._metrics.base import Level, Metric, Sampling, planned_upper
from .._metrics.measurements import Measurement
from .._metrics.methods import (
    BAYES,
    BINOMIAL,
    COMPLEMENT,
    FIXED_SEQUENCE,
    HARMONIC,
    ORDER_STATISTIC,
    UNDER_A_THRESHOLD,
    UNIFORM,
)
from .._metrics.targets import Target
from .._stats import tails, thresholds
from .._stats.size_priors import FractionPrior, SizePrior, log_levels
from .._stats.thresholds import Run
from .._typing import Floats, Subject
from .draw import PoolDraw


def planned_log_level(size_prior: SizePrior, delta: float) -> float:
    """Return the level at which members set their thresholds, before the draw."""
    if not isinstance(size_prior, FractionPrior):
        raise validation.invalid("size_prior", size_prior, "a FractionPrior for a target")
    (log_factor,) = size_prior._log_factors(np.ones(1), np.ones(1), 1)
    return float(log_levels(log_factor, math.log(delta)))


def _binomial(losses: float, size: int, log_level: float) -> float:
    return float(tails.binomial(losses, size, log_level)) if size else 1.0


@dataclass(frozen=True, kw_only=True)
class ThresholdDraw(PoolDraw):
    """Its pool has each member's counts of the target's claim."""

    kind = "target"

    target: Target
    promised: tuple[Measurement, ...]  # Those of `Target.measure`.

    @property
    def proof(self) -> Mapping[str, Any]:
        """The user's figure, whether it was proved, and by which tests."""
        return self.promised[0].counts.extra

    @property
    def loss_limit(self) -> float:
        """The limit on the leading loss that the user asked for."""
        return self.target.loss_limit(self.proof["target"])

    @property
    def positive(self) -> Subject:
        """The positive class, or None for a classifier that abstains."""
        return None if self.target.abstains else self.measured(RECALL).on[0]

    @property
    def has_threshold(self) -> bool:
        return not self.target.abstains

    @cached_property
    def planned_log_level(self) -> float:
        return planned_log_level(self.pool.size_prior, self.delta)

    def measured(self, rate: Metric) -> Measurement:
        """Return the measurement of one of the target's own rates."""
        return next(promise for promise in self.promised if promise.metric == rate)

    def upper(self, measurement: Measurement, level: Level) -> Floats:
        if measurement.method == COMPLEMENT:
            place = self.target.complemented(measurement.metric)
            if place is None:
                raise validation.cannot_check(f"{measurement.metric.name!r} beside this target")
            promise = self.promised[place]
            upper = self.upper(promise, replace(level, method=promise.method))
            # A target of 0.2 stands for the decimal, whose complement is 0.8 and no last bit less.
            return np.where(upper == self.loss_limit, 1 - round(1 - self.loss_limit, 15), upper)
        log_level = float(level.log)
        if measurement is self.promised[0]:
            upper = np.array([self._upper_of_lead(log_level)])
        elif measurement.method == BINOMIAL:  # The threshold did not depend on these rows.
            return super().upper(measurement, level)
        elif measurement in self.promised or measurement.method == HARMONIC:
            upper = np.array([self._upper_at(measurement, log_level)])
        elif measurement.method in UNDER_A_THRESHOLD:
            at_any = replace(level, times=None, log_thresholds=self._log_thresholds)
            upper = super().upper(measurement, at_any)
        else:
            return super().upper(measurement, level)
        return planned_upper(self.observed_loss(measurement), upper, level)

    def lower(self, measurement: Measurement, level: Level) -> Floats:
        """The target's tests have one side, so the other holds at every threshold at once."""
        if level.method in (ORDER_STATISTIC, FIXED_SEQUENCE, BAYES, HARMONIC, COMPLEMENT):
            method = measurement.metric.method(Sampling(has_threshold=True))
            level = replace(level, method=str(method))
        return super().lower(measurement, replace(level, log_thresholds=self._log_thresholds))

    def _upper_of_lead(self, log_level: float) -> float:
        """It is the target if that was proved at this level, and is never reported as better."""
        if self.proof["proved"] and log_level >= self.planned_log_level:
            return self.loss_limit
        if self.proof["proved"] and self.target.method == FIXED_SEQUENCE and self.n_choices == 1:
            # A transfer took some of the level. Each test that passed also passes at this rate.
            power = log_level / self.planned_log_level
            return min(-math.expm1(power * math.log1p(-self.loss_limit)) * (1 + 1e-12), 1.0)
        return max(self._upper_at(self.promised[0], log_level), self.loss_limit)

    def _upper_at(self, measurement: Measurement, log_level: float) -> float:
        """Bound one of the target's own measurements, or an F1, at any level."""
        method = measurement.method
        size = measurement.counts.size
        if log_level == -math.inf:
            return 1.0
        if method == ORDER_STATISTIC:
            return _binomial(self._allowed, size, log_level) if self._allowed >= 0 else 0.0
        if method == BAYES:
            return self._false_discovery_rate(log_level)
        if method == HARMONIC:
            return self._one_minus_f1(log_level)
        if method == FIXED_SEQUENCE:  # It holds at every threshold at once.
            log_level -= math.log(self.proof["n_thresholds"])
        if method == UNIFORM:  # The same, or else at every one of the rows that count.
            log_level -= math.log(min(self.proof["n_thresholds"], max(size, 1)))
        return _binomial(measurement.counts.total, size, log_level)

    def _false_discovery_rate(self, log_level: float) -> float:
        third = log_level - math.log(3)
        misses = self.measured(RECALL)
        alarms = self.measured(FALSE_POSITIVE_RATE)
        n_negative = alarms.counts.size
        return thresholds.false_discovery_upper(
            _binomial(n_negative, n_negative + misses.counts.size, third),
            self._upper_at(alarms, third),
            self._upper_at(misses, third),
        )

    def _one_minus_f1(self, log_level: float) -> float:
        half = log_level - math.log(2)
        recall = 1 - self._upper_at(self.measured(RECALL), half)
        precision = 1 - self._upper_at(self.measured(PRECISION), half)
        if not (recall and precision):
            return 1.0
        return min(1 - 2 * recall * precision / (recall + precision) + 1e-15, 1.0)

    @property
    def _log_thresholds(self) -> float:
        """Count those of a sequence, or else the pairs of rows that a threshold may lie between."""
        if self.target.method == FIXED_SEQUENCE:
            return math.log(self.proof["n_thresholds"])
        n_rows = self.measured(RECALL).counts.size + self.measured(FALSE_POSITIVE_RATE).counts.size
        return 2 * math.log1p(n_rows)

    @cached_property
    def _allowed(self) -> int:
        """The most losses that an order statistic can have, ties or not. -1 for the safe rule."""
        size = self.promised[0].counts.size
        return thresholds.allowed_losses(size, self.loss_limit, self.planned_log_level)

    def uppers_if_drawn(self) -> Floats:
        is_proved = log_levels(self._log_factors, self.log_delta) >= self.planned_log_level
        if self.target.method == FIXED_SEQUENCE:  # One that let no row through proved nothing.
            is_proved &= self.pool.counts.sizes > 0
        uppers = np.where(is_proved, self.loss_limit, 1.0)
        return np.where(self.posterior > 0, uppers, np.nan)

    def check(self) -> None:
        super().check()
        validation.check_share("target", self.proof["target"])
        methods = [(promise.metric, promise.method) for promise in self.promised]
        if methods != list(self.target.claims.items()):
            raise validation.cannot_check("this kind of target")
        if self._is_proved() != self.proof["proved"]:
            raise ValueError(f"proved is {self.proof['proved']}, but the counts say otherwise.")

    def _is_proved(self) -> bool:
        """Repeat the target's tests. Raise if the counts fit neither a pass nor the safe rule."""
        counts = self.promised[0].counts
        if self.target.method == ORDER_STATISTIC:
            if counts.total > max(self._allowed, 0):
                raise ValueError(
                    f"The target does not allow {counts.total:g} losses in {counts.size}."
                )
            return self._allowed >= 0
        run = Run(self.proof["losses"], self.proof["counts"], self.proof["shares"])
        validation.check_range("shares", run.shares, 0, 1, "between 0 and 1")
        validation.check_integer("n_thresholds", self.proof["n_thresholds"], 1)
        tests = [(0, 0), *zip(run.losses, run.counts, strict=True)]
        ends_here = tests[-1] == (counts.total, counts.size)
        if not (ends_here and run.passes(self.loss_limit, self.planned_log_level)):
            raise ValueError("The target's tests do not all pass, or do not end in its counts.")
        return bool(run.counts)

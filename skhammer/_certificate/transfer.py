"""A bound that is carried from one model to another, by the rows on which they differ.

The new model's loss is the old one's plus the mean change, which is 0 wherever the two agree.
docs/theory.md has the proof.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .. import _validation as validation
from .._metrics import ERROR, PRECISION, RECALL, metric_named
from .._metrics.base import ANY_THRESHOLD, BINOMIAL, Level
from .._metrics.counts import UNLABELLED, Counts, divide
from .._metrics.measurements import LEAD, Measurement
from .._stats import combination, gaffke, tails
from .._typing import Codes, Floats, Subject
from .claims import RECALLS, weakest
from .draw import PoolDraw
from .evidence import Evidence
from .selection import Selection
from .thresholds import ThresholdDraw

TRANSFER = "transfer"  # The kind of selection, and the method of its measurements.
CORNERS = "transfer_corners"  # That of its error, if the first step is joined by corners.
SOURCE = "source"  # The detail with the first model's certificate.
STEPS = "steps"
MAX_STEPS = 100

_KEPT = 0.9  # The share of the level that a step leaves for the model before it.


@dataclass(frozen=True)
class Step:
    """What two models did on the same fresh rows. A missing label counts against the new one."""

    source: str  # The description of the old one.
    drawn: bool  # Whether the old one was drawn by these counts, as it is for a refit.
    n_rows: int
    n_differ: int
    n_unlabelled: int  # Of those that differ.
    # The rows that only the new one gets wrong, and only the old: all, and then of each class.
    worse: list[int]
    better: list[int]

    @classmethod
    def count(
        cls, source: str, truth: Codes, old: Codes, new: Codes, n_classes: int, *, drawn: bool
    ) -> Self:
        """Count codes of labels, of which the first `n_classes` have a recall to carry."""
        differ = old != new
        unlabelled = differ & (truth == UNLABELLED)
        old_is_right = differ & (truth == old)
        new_is_right = differ & (truth == new)
        return cls(
            source=source,
            drawn=drawn,
            n_rows=differ.size,
            n_differ=int(differ.sum()),
            n_unlabelled=int(unlabelled.sum()),
            worse=_in_all_and_by_class(old[old_is_right | unlabelled], n_classes),
            better=_in_all_and_by_class(new[new_is_right], n_classes),
        )

    def change(self, place: int, log_level: float) -> float:
        """Bound the mean over all rows of the new model's loss minus the old one's."""
        worse = self.worse[place]
        better = self.better[place]
        if not better:  # Gaffke's bound then comes to this.
            return float(tails.binomial(worse, self.n_rows, log_level))
        repeats = np.array([better, self.n_rows - worse - better, worse], dtype=np.float64)
        return 2 * gaffke.upper(np.array([0, 0.5, 1]), repeats, log_level) - 1 + 1e-15

    def is_possible(self, n_classes: int) -> bool:
        if not len(self.worse) == len(self.better) == 1 + n_classes:
            return False
        n_changed = max(map(sum, zip(self.worse, self.better, strict=True)))
        return n_changed <= self.n_differ <= self.n_rows and 0 < self.n_rows <= validation.MAX_ROWS


def _in_all_and_by_class(labels: Codes, n_classes: int) -> list[int]:
    return [labels.size, *np.bincount(labels, minlength=n_classes)[:n_classes].tolist()]


def _worst_corner(errors: Floats, changes: Floats) -> tuple[float, float]:
    """Return the bounds on an error and a change at the worst corner. Only their sum is a bound."""
    worst = np.argmax(errors + changes)
    return float(errors[worst]), float(changes[worst])


def refit_parts(
    member: Counts, n_differ: int, n_rows: int, log_level: float, *, exact: bool = True
) -> tuple[float, float]:
    """Bound, or unless `exact` estimate, a member's error and its disagreement with the refit.

    They share the member's level, since the draw goes by both.
    """
    first, second = combination.corners(0.7 * math.sqrt(member.size / n_rows), log_level)
    invert = tails.upper if exact else tails.estimate_upper
    errors = invert(member.total, member.size, first, BINOMIAL)
    return _worst_corner(errors, invert(n_differ, n_rows, second, BINOMIAL))


def _is_error(measurement: Measurement) -> bool:
    return measurement.metric == ERROR and measurement.on == (None,)


def with_error(source: Evidence) -> Evidence:
    """Add a measurement of the error rate to evidence that has only the counts for one."""
    if any(map(_is_error, source.measurements)):
        return source
    draw = source.selection
    if isinstance(draw, ThresholdDraw):
        claim, price, *_ = draw.promised  # One counts the misses, and the other the false alarms.
        n_errors = claim.counts.total + price.counts.total
        method = ANY_THRESHOLD
    elif source.misses is not None:
        n_errors = float(source.misses.counts.totals.sum())
        method = source.misses.method
    else:
        raise ValueError(
            "The source's certificate bounds no error rate, so there is nothing to carry over. "
            "Certify the source's predicted labels on labelled rows first."
        )
    error = Measurement(ERROR, (None,), ERROR.name, method, Counts.of(n_errors, source.n_units))
    return replace(source, measurements=[*source.measurements, error])


@dataclass(frozen=True, kw_only=True)
class Transfer(Selection):
    """The first model was certified, and each step leads on to one that was fixed beforehand."""

    kind = TRANSFER

    source: Evidence  # The first model's, as `with_error` returns it.
    steps: Sequence[Step]
    may_use_corners: bool = True  # False for a stored certificate that split delta instead.

    @property
    def is_refit(self) -> bool:
        """Whether the first step leads from a drawn member to its search's refit."""
        return bool(self.steps) and self.steps[0].drawn

    @property
    def _has_corners(self) -> bool:
        """Corners are placed by the source's size, so that must not depend on its losses."""
        return self.may_use_corners and not (self.is_refit or self.source.is_anytime)

    @cached_property
    def _error(self) -> Measurement:
        return next(filter(_is_error, self.source.measurements))

    @cached_property
    def _carried(self) -> dict[tuple[str, str], Measurement]:
        """The source's measurements that are carried over, by their metric and their new family."""
        carried = [self._error]
        # A class's share is bounded at a fixed number of rows, which a stream does not have.
        if not (self.source.is_anytime or self.is_refit):
            for measurement in self.source.measurements:
                if measurement.metric.name == RECALL.name and not measurement.in_subgroups:
                    carried.append(measurement)
        carried.sort(key=lambda measurement: measurement.family != LEAD)
        by_family = {(carried[0].metric.name, LEAD): carried[0]}
        for measurement in carried[1:]:
            name = measurement.metric.name
            by_family[name, RECALLS if measurement.has_every_class else name] = measurement
        return by_family

    @cached_property
    def classes(self) -> dict[Subject, int]:
        """The place of each class whose recall is carried, among the classes of a step."""
        places: dict[Subject, int] = {}
        for measurement in self._carried.values():
            if measurement.metric.per_class:
                for label in measurement.on:
                    places.setdefault(label, len(places))
        return places

    @property
    def measurements(self) -> list[Measurement]:
        """They have the source's counts, to which `upper` adds the steps."""
        measurements = []
        for (name, family), first in self._carried.items():
            counts = Counts(first.counts.totals, first.counts.sizes)
            method = CORNERS if self._has_corners and first is self._error else TRANSFER
            measurements.append(Measurement(metric_named(name), first.on, family, method, counts))
        return measurements

    def _place(self, subject: Subject) -> int:
        """Return a subject's place in the counts of a step."""
        return 0 if subject is None else 1 + self.classes[subject]

    def _source_at(self, log_share: float) -> Evidence:
        """Return the source's evidence at a share of this certificate's delta."""
        selection = replace(
            self.source.selection, n_choices=self.n_choices, status=self.status, log_share=log_share
        )
        return replace(self.source, selection=selection)

    def _change(self, step: Step, subject: Subject, size: int, log_share: float) -> float:
        """Bound the change in the error, or in one class's miss rate, at a share of delta."""
        if subject is None:
            return step.change(0, self.log_level + log_share)
        change = step.change(self._place(subject), self.log_level + log_share - math.log(2))
        # The class's share was counted on the source's held-out rows, so it has their level.
        log_level = self._source_at(0).selection.log_level + log_share - math.log(4)
        n_rows = self._error.counts.size
        most, most_others = tails.binomial([size, n_rows - size], n_rows, log_level).tolist()
        if change <= 0:
            return change / most
        fewest = 1 - most_others - 2**-53
        return min(change / fewest, 1) if fewest > 0 else 1.0

    @cached_property
    def _first_step(self) -> tuple[float, float]:
        """The bounds on the source's error and on the first change, at the worst corner.

        No label has a say in the corners, so the bound holds however the labels were chosen.
        """
        step, *later = self.steps
        log_share = math.log(_KEPT ** len(later))
        counts = self._error.counts
        if self.is_refit:
            log_level = self._source_at(log_share).selection.log_level
            return refit_parts(counts, step.n_differ, step.n_rows, log_level)

        spread = math.sqrt(counts.size / step.n_rows)
        log_level = self.log_level + log_share
        draw = self.source.selection
        if isinstance(draw, PoolDraw) and draw.posterior.size > 1:
            # The draw chooses among the members' corners, so one share must cover the last of any.
            first, second = combination.corners(spread, log_level + math.log(_KEPT))
            log_last = min(second.min(), log_level + math.log(1 - _KEPT))
            second = np.where(second == second.min(), log_last, second)
        else:
            first, second = combination.corners(spread, log_level)
        errors = [self._source_at(log - self.log_level).upper(self._error) for log in first]
        changes = [step.change(0, log) for log in second]
        return _worst_corner(np.concatenate(errors), np.array(changes))

    def parts(self, measurement: Measurement) -> tuple[Floats, Floats]:
        """Return, for each subject, the bound on the first model's loss and that on all changes."""
        first = self._carried[measurement.metric.name, measurement.family]
        steps = self.steps
        if steps and (self.is_refit or measurement.method == CORNERS):
            steps = steps[1:]
            error, change = self._first_step
            before = np.array([error])
            changes = np.array([change])
        else:
            places = list(map(first.on.index, measurement.on))
            before = self._source_at(math.log(_KEPT ** len(steps))).upper(first)[places]
            changes = np.zeros(before.size)
        for n_later, step in enumerate(reversed(steps)):
            log_share = math.log(_KEPT**n_later * (1 - _KEPT) / len(first.on))
            for i, subject in enumerate(measurement.on):
                size = int(measurement.counts.sizes[i])
                changes[i] += self._change(step, subject, size, log_share)
        return before, changes

    def upper(self, measurement: Measurement, level: Level) -> Floats:
        if self.log_level == -math.inf:
            return np.ones(len(measurement.on))
        before, changes = self.parts(measurement)
        return np.clip((before + changes) * (1 + 1e-15), 0, 1)

    def observed_changes(self, measurement: Measurement) -> Floats:
        """Return the change in each subject's loss, were every missing label against it."""
        places = list(map(self._place, measurement.on))
        changes = np.zeros(len(places))
        for step in self.steps:
            changes += np.subtract(step.worse, step.better)[places] / step.n_rows
        return divide(changes * self._error.counts.size, measurement.counts.sizes)

    def observed_loss(self, measurement: Measurement) -> Floats:
        return np.clip(measurement.counts.means + self.observed_changes(measurement), 0, 1)

    def observed(self, measurement: Measurement) -> Floats:
        loss = self.observed_loss(measurement)
        return loss if measurement.metric.side == "upper" else 1 - loss

    def first_predictions(self) -> tuple[dict[Subject, int], int]:
        """Return how often the first model predicted some classes, and on how many rows."""
        predicted: dict[Subject, int] = {}
        for measurement in self.source.measurements:
            if measurement.metric.name == PRECISION.name and not measurement.in_subgroups:
                predicted.update(
                    zip(measurement.on, measurement.counts.sizes.tolist(), strict=True)
                )
        return predicted, self._error.counts.size

    def check(self) -> None:
        super().check()
        first = self.source.selection
        is_surer = weakest([self.status, first.status]) != self.status
        if self.delta != first.delta or self.n_choices < first.n_choices or is_surer:
            raise ValueError("delta, n_choices or guaranteed promises more than the source's.")
        if not 0 < len(self.steps) <= MAX_STEPS or self.source.unit != "row":
            raise validation.cannot_check("this form of a transfer")
        for i, step in enumerate(self.steps):
            if not step.is_possible(len(self.classes)):
                raise ValueError(f"The counts of step {i} of the transfer are not possible.")

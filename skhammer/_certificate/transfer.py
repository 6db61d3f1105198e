"""Bounds that are carried from one model to another, by the rows on which they differ.

The new model's loss is the old one's plus a change, which is 0 wherever the two agree.
docs/theory.md has the proof.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._metrics import ERROR, PRECISION, RECALL
from .._metrics.base import Level, Metric
from .._metrics.counts import Counts, divide
from .._metrics.measurements import CLASSES, COPIES, LEAD, Measurement
from .._metrics.methods import ANY_THRESHOLD, BINOMIAL, CORNERS, TRANSFER
from .._stats import combination, tails
from .._typing import Floats, Ints, Subject
from .changes import Step, can_carry, movement_of
from .claims import RECALLS, as_subject, weakest
from .draw import PoolDraw
from .evidence import Evidence
from .selection import Selection
from .storage.provenance import POSITIVE
from .threshold_draw import ThresholdDraw

SOURCE = "source"  # The detail with the first model's certificate.
STEPS = "steps"
MAX_STEPS = 100

_KEPT = 0.9  # The share of the level that a step leaves for the model before it.
# A step's own share goes first to the parts of a rate's mass, if it has them, and the rest to its
# changes. A refit's changes are joined with the member's bound, and share that one's level.
_FOR_POSITIVES = 1 / 2
_FOR_FLAGS = 1 / 20


def positive_of(evidence: Evidence) -> Subject:
    """Return the class of the claims that depend on one, but name none."""
    selection = evidence.selection
    if isinstance(selection, ThresholdDraw) and selection.has_threshold:
        return selection.positive
    return as_subject(evidence.details.get(POSITIVE))


def _worst_corner(before: Floats, changes: Floats) -> tuple[Floats, Floats]:
    """Given a row for each corner, return each subject's worst. Only the sum is a bound."""
    worst = np.argmax(before + changes, axis=0)
    subjects = np.arange(worst.size)
    return before[worst, subjects], changes[worst, subjects]


def _confine(counts: ArrayLike, n_rows: int, log_level: float) -> Floats:
    """Return the least and the most that some shares can be. Each side has half of the level."""
    both_ways = np.array([counts, np.subtract(n_rows, counts)])
    most, most_others = tails.binomial(both_ways, n_rows, log_level - math.log(2))
    least = np.maximum(1 - most_others - 2**-53, 0)  # Rounded down.
    return np.array([least, most])


def _over_mass(changes: Floats, least: Floats, most: Floats) -> Floats:
    """Divide by the mass that makes each change largest. No rate moves by more than 1."""
    masses = np.where(changes > 0, least, most)
    moves = np.divide(changes, masses, out=np.ones(masses.shape), where=masses > 0)
    return np.minimum(moves, 1)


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
    may_use_corners: bool = True  # False splits delta, which needs no independent samples.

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

    def _sizes_by_class(self, rate: Metric) -> dict[Subject, int]:
        """Return, for each class, the source's rows that count toward its rate."""
        sizes: dict[Subject, int] = {}
        for measurement in self.source.measurements:
            if measurement.metric.name == rate.name and not measurement.in_subgroups:
                sizes.update(zip(measurement.on, measurement.counts.sizes.tolist(), strict=True))
        return sizes

    def why_dropped(self, metric: Metric, *, in_subgroups: bool) -> str | None:
        """Say why a claim of the source's is not carried over, or return None if it is."""
        if in_subgroups:
            return "no theorem here carries a claim on a subgroup to another model"
        if not can_carry(metric):
            return "only a rate of predicted labels can be carried to another model"
        if metric == ERROR:
            return None
        if self.source.is_anytime and movement_of(metric).per_positive:
            return "it needs the class's share, which rows with anytime=True do not bound"
        is_recall = metric.name == RECALL.name and not self.is_refit
        if not (is_recall or all(step.counts_alarms for step in self.steps)):
            return "an earlier release stored a step of this transfer, and did not count it"
        return None

    @cached_property
    def dropped(self) -> list[Measurement]:
        """The source's measurements that are not carried over."""
        dropped = []
        for measurement in self.source.measurements:
            in_subgroups = measurement.in_subgroups or measurement.family == COPIES
            if self.why_dropped(measurement.metric, in_subgroups=in_subgroups):
                dropped.append(measurement)
        return dropped

    @cached_property
    def _carried(self) -> dict[str, Measurement]:
        """The source's other measurements, by their new family. If none of them led, the error."""
        carried = [self._error]
        for measurement in self.source.measurements:
            if measurement not in (self._error, *self.dropped):
                carried.append(measurement)
        lead, *others = sorted(carried, key=lambda measurement: measurement.family != LEAD)
        by_family = {LEAD: lead}
        for measurement in others:
            family = RECALLS if measurement.family == CLASSES else measurement.family
            by_family[family] = measurement
        return by_family

    def labels_of(self, measurement: Measurement) -> tuple[Subject, ...]:
        """Return the class that each of a measurement's entries is about, if any is."""
        if measurement.metric.per_class:
            return measurement.on
        return (positive_of(self.source),) if measurement.metric.takes_class else ()

    @cached_property
    def classes(self) -> dict[Subject, int]:
        """The place of each class that has a rate to carry, among the classes of a step."""
        places: dict[Subject, int] = {}
        for measurement in self._carried.values():
            for label in self.labels_of(measurement):
                places.setdefault(label, len(places))
        return places

    def _places(self, measurement: Measurement) -> Ints:
        return np.array([self.classes[label] for label in self.labels_of(measurement)], np.int64)

    def _n_positives(self, measurement: Measurement) -> Ints:
        sizes = self._sizes_by_class(RECALL)
        return np.array([sizes[label] for label in self.labels_of(measurement)])

    @property
    def measurements(self) -> list[Measurement]:
        """They have the source's counts, to which `upper` adds the steps."""
        measurements = []
        for family, first in self._carried.items():
            metric = replace(first.metric, positive=None)
            counts = Counts(first.counts.totals, first.counts.sizes)
            method = CORNERS if self._has_corners and not metric.takes_class else TRANSFER
            measurements.append(Measurement(metric, first.on, family, method, counts))
        return measurements

    def _source_at(self, log_share: float) -> Evidence:
        """Return the source's evidence at a share of this certificate's delta."""
        selection = replace(
            self.source.selection, n_choices=self.n_choices, status=self.status, log_share=log_share
        )
        return replace(self.source, selection=selection)

    def _masses(self, measurement: Measurement, step: Step, log_share: float) -> Floats:
        """Return the least and the most mass that a rate can have after this step."""
        movement = movement_of(measurement.metric)
        positives = flags = np.zeros((2, 1))
        if movement.per_positive:  # The source's rows show these, so they pay for its draw.
            log_level = self._source_at(log_share + math.log(_FOR_POSITIVES)).selection.log_level
            positives = _confine(self._n_positives(measurement), self._error.counts.size, log_level)
        if movement.per_flag:
            log_level = self.log_level + log_share + math.log(_FOR_FLAGS)
            n_flagged = np.take(step.flagged, self._places(measurement))
            flags = _confine(n_flagged, step.n_rows, log_level)
        ends = movement.mass(positives[:, None], flags[None, :])
        return np.array([ends.min(axis=(0, 1)), ends.max(axis=(0, 1))])

    def _change(
        self, measurement: Measurement, step: Step, before: Floats, log_share: float
    ) -> Floats:
        """Bound how far a step moves losses that were at most `before`, at a share of delta."""
        movement = movement_of(measurement.metric)
        for_changes = 1.0
        if movement.per_positive:
            for_changes -= _FOR_POSITIVES
        if movement.per_flag:
            for_changes -= _FOR_FLAGS
        log_level = self.log_level + log_share + math.log(for_changes)
        changes = movement.upper(step, self._places(measurement), before.clip(0, 1), log_level)
        return _over_mass(changes, *self._masses(measurement, step, log_share))

    def _refit(self, measurement: Measurement, log_share: float) -> tuple[Floats, Floats]:
        """Bound a member's loss and the change to the refit, at the worst corner.

        They share the member's level, since the draw goes by both.
        """
        step = self.steps[0]
        movement = movement_of(measurement.metric)
        masses = self._masses(measurement, step, log_share + math.log(1 - _KEPT))
        if movement.per_positive or movement.per_flag:
            log_share += math.log(_KEPT)
        spread = 0.7 * math.sqrt(self._error.counts.size / step.n_rows)
        first, second = combination.corners(spread, self._source_at(log_share).selection.log_level)

        n_subjects = len(measurement.on)
        at_every_corner = measurement.counts.take(np.tile(np.arange(n_subjects), first.size))
        level = Level(first.repeat(n_subjects), BINOMIAL)
        before = measurement.metric.upper(at_every_corner, level).reshape(first.size, n_subjects)
        changes = movement.upper(step, self._places(measurement), before, second[:, None])
        return _worst_corner(before, _over_mass(changes, *masses))

    @cached_property
    def _first_errors(self) -> tuple[Floats, Floats]:
        """The bounds on the source's error and on its first change, at the worst corner.

        No label has a say in the corners, so the bound holds however the labels were chosen.
        """
        step, *later = self.steps
        spread = math.sqrt(self._error.counts.size / step.n_rows)
        log_level = self.log_level + math.log(_KEPT ** len(later))
        draw = self.source.selection
        if isinstance(draw, PoolDraw) and draw.posterior.size > 1:
            # The draw chooses among the members' corners, so one share must cover the last of any.
            first, second = combination.corners(spread, log_level + math.log(_KEPT))
            log_last = min(second.min(), log_level + math.log(1 - _KEPT))
            second = np.where(second == second.min(), log_last, second)
        else:
            first, second = combination.corners(spread, log_level)
        errors = [self._source_at(log - self.log_level).upper(self._error) for log in first]
        return _worst_corner(np.array(errors), step.upper(step.errors(), second[:, None]))

    def parts(self, measurement: Measurement) -> tuple[Floats, Floats]:
        """Return, for each subject, the bound on the first model's loss and that on all changes."""
        first = self._carried[measurement.family]
        log_each = -math.log(len(first.on))
        steps = self.steps
        if self.is_refit:
            steps = steps[1:]
            before, changes = self._refit(measurement, log_each + math.log(_KEPT ** len(steps)))
        elif steps and measurement.method == CORNERS:
            steps = steps[1:]
            before, changes = self._first_errors
        else:
            places = list(map(first.on.index, measurement.on))
            before = self._source_at(math.log(_KEPT ** len(steps))).upper(first)[places]
            changes = np.zeros(before.size)
        for n_done, step in enumerate(steps, start=1):
            log_share = log_each + math.log(_KEPT ** (len(steps) - n_done) * (1 - _KEPT))
            changes = changes + self._change(measurement, step, before + changes, log_share)
        return before, changes

    def upper(self, measurement: Measurement, level: Level) -> Floats:
        """Each part has a share of delta of its own, so `level` is not used."""
        if self.log_level == -math.inf:
            return np.ones(len(measurement.on))
        before, changes = self.parts(measurement)
        return np.clip((before + changes) * (1 + 1e-15), 0, 1)

    def observed_changes(self, measurement: Measurement) -> Floats:
        """Return the change in each subject's loss, were every missing label against it."""
        movement = movement_of(measurement.metric)
        places = self._places(measurement)
        before = measurement.metric.observed_loss(measurement.counts)
        changes = np.zeros(before.size)
        positives = flags = np.zeros(before.size)
        if movement.per_positive:
            positives = self._n_positives(measurement) / self._error.counts.size
        for step in self.steps:
            if movement.per_flag:
                flags = np.take(step.flagged, places) / step.n_rows
            moved = movement.observed(step, places, np.clip(before + changes, 0, 1))
            changes += divide(moved, movement.mass(positives, flags))
        return changes

    def observed_loss(self, measurement: Measurement) -> Floats:
        before = measurement.metric.observed_loss(measurement.counts)
        return np.clip(before + self.observed_changes(measurement), 0, 1)

    def observed(self, measurement: Measurement) -> Floats:
        loss = self.observed_loss(measurement)
        return loss if measurement.metric.side == "upper" else 1 - loss

    def first_predictions(self) -> tuple[dict[Subject, int], int]:
        """Return how often the first model predicted some classes, and on how many rows."""
        return self._sizes_by_class(PRECISION), self._error.counts.size

    def check(self) -> None:
        super().check()
        first = self.source.selection
        is_surer = weakest([self.status, first.status]) != self.status
        if self.delta != first.delta or self.n_choices < first.n_choices or is_surer:
            raise ValueError("delta, n_choices or guaranteed promises more than the source's.")
        has_plain_rows = self.source.unit == "row" and not self.source.is_weighted
        if not (0 < len(self.steps) <= MAX_STEPS and has_plain_rows):
            raise validation.cannot_check("this form of a transfer")
        for i, step in enumerate(self.steps):
            if not step.is_possible(len(self.classes)):
                raise ValueError(f"The counts of step {i} of the transfer are not possible.")

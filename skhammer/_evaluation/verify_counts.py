"""Count a certificate's measurements again, from the rows as they are predicted now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.claims import as_subject
from .._certificate.evidence import Evidence
from .._certificate.lookup import spell_call
from .._certificate.selection import NoSelection
from .._certificate.storage import provenance
from .._certificate.storage.files import raise_if_any
from .._certificate.threshold_draw import ThresholdDraw
from .._checks.recount import last_bits
from .._data.subgroups import Subgroups
from .._fitting.predictions import threshold_outcomes
from .._fitting.wrappers import layers
from .._metrics import metric_named
from .._metrics.base import CannotCount, Level, Metric
from .._metrics.counts import UNLABELLED, Counts, Predictions, are_given
from .._metrics.differences import BASELINE_ONLY, argument_of
from .._metrics.losses import Cost
from .._metrics.measurements import COPIES, UNCOPIED, Measurement
from .._metrics.methods import BY_RATIO, DERIVED, HANDS, TRIVIAL
from .._metrics.targets import Confusion
from .._typing import Bools, Label, Predictor, Subject, Table

REMEDY = (
    " Pass every argument as it was first given, with the rows in the same order. If you did, the "
    "model is another one, was refitted, or is random at predict."
)


def class_of(evidence: Evidence, metric: Metric) -> Subject:
    """Return the class that a requested metric is about, which its first claim may name."""
    if not metric.per_class:
        return as_subject(evidence.details.get(provenance.POSITIVE))
    for measurement in evidence.measurements:
        if measurement.metric.name == metric.name:
            return measurement.on[0]
    return None


def metric_to_count(
    evidence: Evidence,
    measurement: Measurement,
    classes: Sequence[Label],
    subgroups: Subgroups | None,
    cost_matrix: ArrayLike | None,
) -> Metric:
    """Return a certified metric, ready to count predictions of these classes."""
    metric = measurement.metric
    if isinstance(metric, Cost) and cost_matrix is not None:
        return Cost.from_matrix(cost_matrix, np.array(classes, dtype=object))
    positive = None
    if metric.takes_class and not measurement.has_every_class:
        label = class_of(evidence, metric)
        if label not in classes:
            raise CannotCount(f"the {metric.wording} of a class that it does not list")
        positive = classes.index(label)
    return metric.bind(positive, () if subgroups is None else subgroups.columns)


@dataclass
class Recount:
    """The certified rows as they are predicted now."""

    evidence: Evidence
    model: Predictor | None  # None where its predictions were given.
    X: Table
    predictions: Predictions
    classes: list[Label]  # The certificate's, and then any others that occur.
    subgroups: Subgroups | None

    def compare(self) -> None:
        """Raise unless the digest and the counts are the certified ones. Warn of what is left."""
        faults = []
        unchecked = []
        try:
            if not self._digest_matches():
                faults.append("the labels and predictions do not match its digest")
        except CannotCount as reason:
            unchecked.append(str(reason))
        for measurement in self.evidence.measurements:
            try:
                faults += self._faults(measurement)
            except CannotCount as reason:
                unchecked.append(str(reason))
        raise_if_any(list(dict.fromkeys(faults))[:4], REMEDY)
        if unchecked:
            listed = "; nor ".join(dict.fromkeys(unchecked))
            validation.warn(f"The counts agree, but verify cannot check {listed}.")

    @property
    def _digest(self) -> object:
        return self.evidence.detail(provenance.KEY).get("digest")

    def _digest_matches(self) -> bool:
        if self._digest is None:
            raise CannotCount(
                "that these are the very predictions and rows, or the description, since it has no "
                "digest, like any certificate of format version 1"
            )
        predictions = self.predictions
        if not any("predicted" in item.metric.needs for item in self.evidence.measurements):
            nothing = np.full_like(predictions.predicted, UNLABELLED)
            predictions = replace(predictions, predicted=nothing)
        elif not are_given(self.predictions.predicted):
            raise CannotCount("its digest")
        return self._digest == provenance.digest(self.classes, predictions)

    @cached_property
    def _confusion(self) -> Confusion:
        draw = self.evidence.selection
        assert isinstance(draw, ThresholdDraw)
        positive = None
        if draw.has_threshold:
            positive = self.classes.index(draw.positive) if draw.positive in self.classes else -1
        return Confusion.of(*threshold_outcomes(self.model, self.X, self.predictions, positive))

    def _count(self, measurement: Measurement) -> tuple[Sequence[Subject], Counts]:
        """Return the subjects that there are now, and their counts."""
        draw = self.evidence.selection
        if isinstance(draw, ThresholdDraw) and measurement in draw.promised:
            return measurement.on, self._confusion.counts(measurement.metric)
        if measurement.family == COPIES:
            raise CannotCount(f"the claim on the {UNCOPIED}")
        costs: Any = getattr(layers(self.model)[-1], "cost_matrix", None)
        costs = self.evidence.details.get(provenance.COSTS, costs)
        metric = metric_to_count(self.evidence, measurement, self.classes, self.subgroups, costs)
        if "predicted" in metric.needs and not are_given(self.predictions.predicted):
            raise CannotCount("the claims on predicted labels, without y_pred=")
        predictions = self.predictions
        if measurement.method not in (*BY_RATIO, TRIVIAL):
            predictions = replace(predictions, group_sizes=None)
        if not measurement.in_subgroups:
            counts = metric.count(predictions)
            if len(counts) != len(measurement.on):
                raise CannotCount(f"the {metric.wording} on {validation.brief(measurement.on[0])}")
            return measurement.on, counts
        if self.subgroups is None:
            raise CannotCount("the subgroups, without subgroups=")
        name = self.evidence.details.get(provenance.REFERENCE)
        reference = None if name is None else self.subgroups.reference(name)
        subgroups = list(predictions.by_subgroup(self.subgroups.columns))
        counted = metric.count_subgroups(subgroups, reference)
        names = [self.subgroups.names[place] for place in counted]
        return names, Counts.join(list(counted.values()))

    def _slack(self, measurement: Measurement) -> int:
        """Return by how many rows the stored counts may differ.

        An estimator's were counted in another process and batch than its digest, and no digest
        holds the last bits of a model's scores.
        """
        is_finished = isinstance(self.evidence.selection, NoSelection)
        is_exact = self._digest is None or is_finished or measurement.in_subgroups
        if is_exact and not (measurement.metric.needs_scores and self.model is not None):
            return 0
        return last_bits(self.predictions.rows.size)

    def _faults(self, measurement: Measurement) -> Iterator[str]:
        """Describe the counts that differ."""
        if measurement.method == DERIVED:
            return
        subjects, counted = self._count(measurement)
        if measurement.method == TRIVIAL and not measurement.counts.sizes.any():
            return  # Nothing could be counted.
        every = list(dict.fromkeys([*measurement.on, *subjects]))
        stored = _for_subjects(measurement.counts, measurement.on, every)
        counted = _for_subjects(counted, subjects, every)
        slack = self._slack(measurement)
        # A fit certifies the worse of two counts, but for those of a target or of scores.
        is_target = isinstance(self.evidence.selection, ThresholdDraw)
        lowest = -slack if is_target or measurement.metric.needs_scores else 0
        excess = (stored.totals - counted.totals) / measurement.metric.max_loss
        agree = (lowest <= excess) & (excess <= slack)
        agree |= np.isclose(stored.totals, counted.totals, rtol=1e-9, atol=1e-6)
        agree &= np.abs(stored.sizes - counted.sizes) <= slack
        for i in np.flatnonzero(~agree).tolist():
            yield (
                f"{self._spell(measurement, every[i])} rests on a loss of {stored.totals[i]:.10g} "
                f"in {stored.sizes[i]:,}, but the recount gives {counted.totals[i]:.10g} in "
                f"{counted.sizes[i]:,}"
            )
        if agree.all() and stored.parts:
            for i in np.flatnonzero(self._other_parts(measurement, stored, counted)).tolist():
                name = self._spell(measurement, every[i])
                yield f"{name} rests on other parts than the recount gives"

    def _other_parts(self, measurement: Measurement, stored: Counts, counted: Counts) -> Bools:
        """Equal totals may hide other parts, such as a narrower histogram. Their bounds show it."""
        metric = measurement.metric
        level = Level(self.evidence.selection.log_level, measurement.method, log_thresholds=0)
        differ = ~np.isclose(
            argument_of(stored, BASELINE_ONLY), argument_of(counted, BASELINE_ONLY)
        )
        if measurement.method == TRIVIAL:
            return differ
        room = 1e-6 + 2 * self._slack(measurement) / np.maximum(stored.sizes, 1)
        if measurement.method == HANDS:
            counted = _as_many_deals(counted, stored)
            room += 1e-4  # Some stored hands were summed in another order, and fell in other cells.
        gain = metric.upper(counted, level) - metric.upper(stored, level)
        is_wider = gain > metric.max_loss * room
        if is_wider.any() and measurement.method == HANDS and self._slack(measurement):
            raise CannotCount("the hands of an AUC, which a score's last bit can deal anew")
        return differ | is_wider

    def _spell(self, measurement: Measurement, subject: Subject) -> str:
        """Spell the call that finds the claim on one subject."""
        metric = measurement.metric
        side = None if metric.side == metric_named(metric.name).side else metric.side
        if not metric.per_class:
            return spell_call(metric.name, None, subject, side)
        if measurement.in_subgroups:
            return spell_call(metric.name, class_of(self.evidence, metric), subject, side)
        return spell_call(metric.name, subject, None, side)


def _as_many_deals(counted: Counts, stored: Counts) -> Counts:
    """A stored certificate may hold only the first deals."""
    parts = []
    for deals, stored_deals in zip(counted.parts, stored.parts, strict=True):
        parts.append(deals.take(np.arange(len(deals)) < len(stored_deals)))
    return replace(counted, parts=tuple(parts))


def _for_subjects(counts: Counts, subjects: Sequence[Subject], wanted: list[Subject]) -> Counts:
    """Put counts in the order that is wanted, with an empty entry for a subject that they lack."""
    places = {subject: place for place, subject in enumerate(subjects)}
    padded = Counts.join([counts, Counts.zeros(1)])
    return padded.take([places.get(subject, -1) for subject in wanted])

"""Decide which metrics a certificate claims, and label their counts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._stats import tails
from .._stats.gaffke import GAFFKE
from .._typing import Label, Labels, Subject
from . import BALANCED_ERROR, ERROR, METRICS, PRECISION, RECALL
from .base import SCORES, Input, Metric, Sampling
from .counts import Counts, Predictions, Reference, SubgroupColumns
from .gaps import Gap
from .losses import Cost
from .means import DECLARED
from .methods import BINOMIAL, CHERNOFF, DERIVED, TRIVIAL

# A family's claims share one level. A metric that is in none of these has one of its own name.
LEAD = "overall"
CLASSES = "classes"
PRECISIONS = "precisions"
SUBGROUPS = "subgroups"
COPIES = "copies"
UNCOPIED = "uncopied rows"  # The one subgroup in the family COPIES.

# Every certificate of a classifier has these, beside its error rate or its cost.
_CLASS_FAMILIES = {RECALL: CLASSES, BALANCED_ERROR: CLASSES, PRECISION: PRECISIONS}

# What brings the claims that ``metrics`` cannot ask for.
COMES_WITH = {
    "cost": "a cost_matrix",
    "loss": "the losses that you pass to certify",
    "balanced_error": "every certificate of a classifier",
    "answered_error": "HammerSelectiveClassifier",
    "coverage": "HammerSelectiveClassifier",
}
_ONE_CLASS = "To name a class that these rows lack, list every class in labels=."


@dataclass(frozen=True, eq=False)
class Measurement:
    """One metric's counts for the certified model, with an entry for each subject in `on`."""

    metric: Metric
    on: tuple[Subject, ...]
    family: str
    method: str
    counts: Counts  # Empty if the metric is derived from another.

    def __post_init__(self) -> None:
        if self.method == CHERNOFF:  # It needs no histogram, so none is stored.
            object.__setattr__(self, "counts", replace(self.counts, parts=()))

    def entry(self, subject: Subject) -> Self:
        """Return the measurement of one subject alone."""
        if len(self.on) == 1:
            return self
        return replace(self, on=(subject,), counts=self.counts.take([self.on.index(subject)]))

    @property
    def in_subgroups(self) -> bool:
        """Whether its family is "subgroups", or "<metric>_subgroups"."""
        return self.family.endswith(SUBGROUPS)

    @property
    def has_every_class(self) -> bool:
        return self.family in (CLASSES, PRECISIONS)

    @property
    def may_lack_subjects(self) -> bool:
        """Whether the rows decided which classes or subgroups it lists."""
        return (self.in_subgroups or self.has_every_class) and DECLARED not in self.counts.extra


def _own_family(metric: Metric) -> str:
    if metric.two_sided and metric.side == "lower":
        return f"{metric.name}_lower"
    return metric.name


def _both_sides(metric: Metric) -> list[Metric]:
    if metric.two_sided:
        return [metric, replace(metric, side="lower")]
    return [metric]


def _offered(sampling: Sampling) -> list[str]:
    """Name the metrics that can be asked for on such rows."""
    return [name for name in METRICS if name not in COMES_WITH and METRICS[name].method(sampling)]


def _check_metric(name: object, sampling: Sampling, lacking: Mapping[Input, str]) -> Metric:
    if isinstance(name, str) and name in COMES_WITH:
        raise ValueError(
            f"metrics cannot ask for {name!r}, whose claim comes with {COMES_WITH[name]}. "
            "Leave it out."
        )
    options = _offered(Sampling())
    metric = METRICS[validation.check_option("metrics", name, options, ", or a list of them")]
    others = ", ".join(map(repr, _offered(sampling)))
    if metric.method(sampling) is None:
        raise ValueError(
            f"{metric.name!r} has no bound here that holds at every number of rows. Ask for "
            f"{others}, or pass anytime=False and certify once."
        )
    for needed, way_out in lacking.items():
        if needed in metric.needs:
            raise ValueError(f"metrics asks for {metric.name!r}, which needs {way_out}.")
    return metric


def requested_metrics(
    metrics: object, unit: str, lacking: Mapping[Input, str], *, anytime: bool = False
) -> list[Metric]:
    """Check the user's ``metrics``. One that cannot be bounded here is refused by name.

    `lacking` has, for each input that there is not, the words for it and for the way out.
    """
    if metrics is None:
        return []
    names = [metrics]
    if isinstance(metrics, list | tuple | np.ndarray) and np.iterable(metrics):
        names = list(metrics)
    named = []
    behind_gaps = []
    for name in names:
        metric = _check_metric(name, Sampling(unit, anytime), lacking)
        named += _both_sides(metric)
        if isinstance(metric, Gap):
            behind_gaps += _both_sides(metric.rate)
    return list(dict.fromkeys(named + behind_gaps))


def cost_or_error(cost_matrix: ArrayLike | None, classes: Labels) -> Metric:
    """Return the overall metric that a ``cost_matrix`` parameter asks for."""
    if cost_matrix is None:
        return ERROR
    return Cost.from_matrix(cost_matrix, classes)


def has_default_positive(labels: Collection[object]) -> bool:
    """Tell whether these labels leave no doubt that 1 is the positive one."""
    return set(labels) <= {0, 1} or set(labels) <= {-1, 1}


def default_positive(labels: Collection[object], argument: str) -> int:
    """Return 1, if these labels leave no doubt that it is the positive one. True equals it."""
    if not has_default_positive(labels):
        classes = validation.brief(sorted(labels, key=str))
        raise ValueError(
            f"The classes are {classes}, and any of them could be the positive one. Name it with "
            f"{argument}=. Only 0 and 1, -1 and 1, and booleans have a default."
        )
    return 1


def positive_position(pos_label: object, classes: Labels) -> int:
    """Return the position of the user's ``pos_label``."""
    labels = classes.tolist()
    if pos_label is None:
        pos_label = default_positive(labels, "pos_label")
    is_label = np.ndim(cast(ArrayLike, pos_label)) == 0 and not validation.is_missing(pos_label)
    if is_label and pos_label in labels:
        return int(labels.index(pos_label))
    error = validation.invalid("pos_label", pos_label, f"one of {validation.brief(classes)}")
    if len(labels) == 1:
        raise ValueError(f"{error} {_ONE_CLASS}")
    raise error


def check_method(method: object, metric: Metric, unit: str) -> str:
    """Check the user's ``method`` for an overall metric, and expand "auto"."""
    known = "auto", BINOMIAL, CHERNOFF, tails.FRACTIONAL, GAFFKE
    method = validation.check_option("method", method, known)
    if metric.method(Sampling(unit)) == BINOMIAL:
        return BINOMIAL if method in ("auto", GAFFKE) else method  # Gaffke's bound comes to it.
    if method == "auto":
        return CHERNOFF
    # Only a matrix of the user's own losses is checked to hold nothing but 0 and the largest.
    if tails.plain(method) == BINOMIAL and (unit == "group" or isinstance(metric, Cost)):
        wanted = f"'auto', {GAFFKE!r} or {CHERNOFF!r} for the {metric.wording} per {unit}"
        raise validation.invalid("method", method, f"{wanted}, whose loss is not 0 or 1")
    return method


@dataclass(frozen=True)
class MetricSet:
    """The metrics that one certificate claims."""

    overall: Metric  # The error rate, or the cost.
    classes: tuple[Label, ...]
    unit: str
    requested: tuple[Metric, ...] = ()  # They come first, and are claimed in subgroups too.
    last: tuple[Metric, ...] = ()
    unproved: tuple[Metric, ...] = ()  # A check has put these in doubt, and no others.
    has_usual: bool = True  # Whether each row has a label and a prediction, for the usual claims.
    leads: bool = True  # False where a target does.
    by_chernoff: bool = False  # Whether the overall metric gets his bound in place of Gaffke's.
    anytime: bool = False  # Whether each bound holds at every number of units at once.
    classes_are_declared: bool = False  # Whether ``labels`` fixed them before any row was seen.
    weighted_by: str | None = None  # The method of every claim, if the rows are weighted.

    def asking(
        self,
        requested: Sequence[Metric],
        pos_label: object,
        classes: Labels,
        subgroups: SubgroupColumns = (),
    ) -> Self:
        """Add the user's metrics, and tie them to the positive class and the subgroups."""
        for metric in requested:
            if metric.needs_scores and classes.size != 2:
                way_out = "For one against the rest, take y == label as the labels."
                if classes.size < 2:
                    way_out = _ONE_CLASS
                raise ValueError(
                    f"{metric.name!r} is bounded for two classes only, and the classes are "
                    f"{validation.brief(classes)}. {way_out}"
                )
        positive = None
        of_a_class = [metric for metric in requested if metric.takes_class]
        if of_a_class and pos_label is None and all(metric.needs_scores for metric in of_a_class):
            positive = 1  # Either class gives the same figure, with its own scores.
        elif of_a_class:
            positive = positive_position(pos_label, classes)
        elif pos_label is not None:
            raise ValueError(
                f"pos_label={pos_label!r} has no effect, since metrics asks for nothing that is "
                "about one class. Pass one such as metrics='recall', or leave pos_label out."
            )
        bound = tuple(metric.bind(positive, subgroups) for metric in requested)
        return replace(self, requested=bound)

    @property
    def _usual(self) -> list[Metric]:
        if not self.has_usual:
            return []
        return [self.overall, *_CLASS_FAMILIES]

    @cached_property
    def every(self) -> list[Metric]:
        """All of them in the order of their claims. The first leads."""
        return list(dict.fromkeys([*self.requested, *self._usual, *self.last]))

    @cached_property
    def of_members(self) -> list[Metric]:
        """Those that every member counts, the leading one first. The others wait for the draw."""
        if not self.leads:
            return self._usual
        return list(dict.fromkeys([self.every[0], *self._usual]))

    @property
    def lead(self) -> Metric:
        return self.of_members[0]

    @property
    def positive(self) -> int | None:
        """The position of the positive class, if a metric depends on it without naming it."""
        for metric in self.every:
            if metric.takes_class and not metric.per_class:
                return metric.positive
        return None

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.unit, self.anytime)

    def method(self, metric: Metric, sampling: Sampling | None = None) -> str:
        """Return the method that bounds a metric, by default on all rows."""
        method = metric.method(self.sampling if sampling is None else sampling)
        if method is None or metric in self.unproved:
            return TRIVIAL
        if self.weighted_by is not None and method != DERIVED:
            return self.weighted_by
        if method == GAFFKE and self.by_chernoff:
            return CHERNOFF
        return method

    def count(self, predictions: Predictions) -> list[Counts]:
        """Count the metrics that every member counts."""
        return [metric.count(predictions) for metric in self.of_members]

    def measurement(self, metric: Metric, counts: Counts, method: str) -> Measurement:
        """Label counts on all rows with their subjects and their family."""
        subjects: tuple[Subject, ...] = (None,)
        if metric.per_class and metric.positive is not None:
            subjects = (self.classes[metric.positive],)
        elif metric.per_class:
            subjects = self.classes
            are_plain_rows = self.unit == "row" and not (self.anytime or self.weighted_by)
            if self.classes_are_declared and not are_plain_rows:
                counts = replace(counts, extra={DECLARED: True})
        family = _CLASS_FAMILIES.get(metric, _own_family(metric))
        if self.leads and metric == self.lead:
            family = LEAD
        return Measurement(metric, subjects, family, method, counts)

    def measure(
        self, counts: Sequence[Counts], predictions: Predictions | None, log_level: float
    ) -> list[Measurement]:
        """Measure every metric on all rows, from what `count` gave or else from the predictions."""
        counted = dict(zip(self.of_members, counts, strict=True))
        measurements = []
        for metric in self.every:
            if metric not in counted:
                counted[metric] = count_if_possible(metric, predictions)
            n_units = int(counted[metric].sizes.sum())
            sampling = replace(self.sampling, n_units=n_units, log_level=log_level)
            method = self.method(metric, sampling)
            measurements.append(self.measurement(metric, counted[metric], method))
        return measurements

    def measure_subgroups(
        self,
        names: tuple[Subject, ...],
        columns: SubgroupColumns,
        predictions: Predictions | None,
        *,
        has_threshold: bool = False,
        reference: Reference | None = None,
    ) -> list[Measurement]:
        """Measure in each subgroup the overall metric, and those that were asked for."""
        families = {}
        if self.has_usual:
            families[self.overall] = SUBGROUPS
        for metric in self.requested:
            families.setdefault(metric, f"{_own_family(metric)}_{SUBGROUPS}")
        subgroups = [] if predictions is None else list(predictions.by_subgroup(columns))
        sampling = replace(self.sampling, has_threshold=has_threshold, all_rows_count=False)
        measurements = []
        for metric, family in families.items():
            if isinstance(metric, Gap) and reference is None:
                continue
            counts = dict.fromkeys(range(len(names)), Counts.zeros(1))
            if _can_count(predictions, metric):
                counts = metric.count_subgroups(subgroups, reference)
            subjects = tuple(names[place] for place in counts)
            method = self.method(metric, sampling)
            joined = Counts.join(list(counts.values()))
            measurements.append(Measurement(metric, subjects, family, method, joined))
        return measurements


def _can_count(predictions: Predictions | None, metric: Metric) -> TypeGuard[Predictions]:
    """A model may have failed to give its predictions, or its scores."""
    if predictions is None:
        return False
    return all(getattr(predictions, name) is not None for name in metric.needs & SCORES)


def count_if_possible(metric: Metric, predictions: Predictions | None) -> Counts:
    """Count a metric, or else nothing."""
    if not _can_count(predictions, metric):
        return Counts.zeros(1)
    return metric.count(predictions)

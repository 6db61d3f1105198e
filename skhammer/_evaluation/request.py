"""What was asked of a finished model's predictions: choose its metrics, count them, and claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._certificate.evidence import Evidence
from .._certificate.selection import NoSelection
from .._certificate.storage import provenance
from .._checks.recount import only_about
from .._checks.sampling import check_stream, only_differing_rows
from .._checks.surroundings import check_group_count
from .._data.columns import CodedLabels
from .._data.labels import LabelColumn, is_one_per_row
from .._data.subgroups import Subgroups
from .._data.weights import Weighting
from .._metrics import ERROR_DIFFERENCE
from .._metrics.base import BASELINES, Input, Metric
from .._metrics.counts import UNLABELLED, Predictions
from .._metrics.gaps import Gap
from .._metrics.means import ClassMean
from .._metrics.measurements import Measurement, MetricSet, cost_or_error, requested_metrics
from .._typing import Codes, Json
from .certificate import Certificate, conclude


def _no_theorem_for_weights(argument: str, way_out: str) -> ValueError:
    return ValueError(
        f"No theorem here covers sample_weight with {argument}. Pass no weights, and {way_out}."
    )


@dataclass(frozen=True)
class Request:
    """The arguments that `certify_model` and `certify_predictions` share."""

    metrics: str | Sequence[str] | None
    pos_label: object
    declared: LabelColumn | None
    given_groups: Codes | None
    subgroups: Subgroups | None
    cost_matrix: ArrayLike | None
    anytime: bool
    delta: float
    metadata: Mapping[str, Json]
    baseline: str | None  # Its description.
    reference: object
    weighting: Weighting | None

    def __post_init__(self) -> None:
        validation.check_flag("anytime", self.anytime)
        if self.weighting is None:
            return
        at_random = "label a sample that is drawn without regard to the predictions"
        if self.groups is not None:
            raise _no_theorem_for_weights("groups", at_random)
        if self.anytime:
            raise _no_theorem_for_weights("anytime=True", at_random)
        if self.baseline is not None:
            cheaper = "for the error, pass every row and label just those where the two disagree"
            raise _no_theorem_for_weights("a baseline", f"{at_random}. Or, {cheaper}")

    @cached_property
    def groups(self) -> Codes | None:
        """Groups of one row each are rows. In a stream, a later look may have larger ones."""
        if is_one_per_row(self.given_groups) and not self.anytime:
            return None
        return self.given_groups

    @property
    def sorted_costs(self) -> ArrayLike | None:
        """A plain matrix is in the order of ``labels``, as a confusion matrix is."""
        matrix = self.cost_matrix
        if matrix is None or self.declared is None or hasattr(matrix, "columns"):
            return matrix
        order = np.argsort(self.declared.codes)
        costs = validation.as_floats("cost_matrix", matrix)
        if costs.shape != (order.size, order.size):
            return costs  # It is refused with any other matrix of a wrong shape.
        return costs[np.ix_(order, order)]

    @property
    def unit(self) -> str:
        return "row" if self.groups is None else "group"


def metrics_asked(
    request: Request, truth: LabelColumn, lacking: Mapping[Input, str]
) -> list[Metric]:
    """Check the user's ``metrics`` against the inputs. If labels lack, the difference leads."""
    lacking = dict(lacking)
    if not truth.is_complete:
        lacking["truth"] = "a label for every row. Label them all, or leave it out"
    if request.subgroups is None:
        lacking["subgroups"] = "subgroups. Pass subgroups=..."
    for name, way_out in lacking.items():
        if request.cost_matrix is not None and name in ("truth", "predicted"):
            raise ValueError(f"cost_matrix needs {way_out}.")

    requested = requested_metrics(request.metrics, request.unit, lacking, anytime=request.anytime)
    if request.weighting is not None:
        request.weighting.check_metrics(requested)
    has_gap = any(isinstance(metric, Gap) for metric in requested)
    if request.reference is not None and not has_gap:
        raise ValueError(
            f"reference={request.reference!r} has no effect, since metrics asks for no gap or "
            "ratio. Pass one such as metrics='selection_rate_ratio', or leave reference out."
        )
    if truth.is_complete:
        return requested
    if "baseline" not in lacking:
        return list(dict.fromkeys([ERROR_DIFFERENCE, *requested]))
    if not requested:
        raise ValueError("With no labels, pass a baseline or ask for metrics='selection_rate'.")
    return requested


def metric_set(request: Request, requested: list[Metric], coded: CodedLabels) -> MetricSet:
    """Tie the metrics to the classes, and add the usual ones if every row has what they need."""
    metrics = MetricSet(
        cost_or_error(request.sorted_costs, coded.classes),
        tuple(coded.stored),
        request.unit,
        has_usual=UNLABELLED not in coded.truth and UNLABELLED not in coded.predicted,
        anytime=request.anytime,
        classes_are_declared=request.declared is not None,
    )
    subgroups = request.subgroups.columns if request.subgroups else ()
    return metrics.asking(requested, request.pos_label, coded.classes, subgroups)


def _add_difference(
    metrics: MetricSet, coded: CodedLabels, baseline: Codes, doubts: Sequence[Caveat]
) -> tuple[MetricSet, list[Caveat]]:
    """Claim the difference. A doubt about the baseline alone voids only the differences."""
    if doubts and not metrics.lead.needs & BASELINES:
        differences = [metric for metric in metrics.requested if metric.needs & BASELINES]
        metrics = replace(metrics, unproved=(*metrics.unproved, ERROR_DIFFERENCE, *differences))
        doubts = [only_about(doubt, "the difference") for doubt in doubts]
    caveats = [*only_differing_rows(coded, baseline), *doubts]
    return replace(metrics, last=(ERROR_DIFFERENCE,)), caveats


def _with_listed_classes(measurement: Measurement) -> Measurement:
    """Have a mean over the classes show all that ``labels`` lists, as its bound does."""
    metric = measurement.metric
    if not isinstance(metric, ClassMean):
        return measurement
    return replace(measurement, counts=metric.over_every_class(measurement.counts))


def count_and_claim(
    request: Request,
    metrics: MetricSet,
    coded: CodedLabels,
    predictions: Predictions,
    description: str,
    caveats: Sequence[Caveat] = (),
    baseline_doubts: Sequence[Caveat] = (),
) -> Certificate:
    """Count, bound and claim. Nothing was chosen on these rows, so nothing is paid."""
    if request.anytime:
        check_stream(coded, request.groups, request.subgroups)
    facts = {"metadata": request.metadata} if request.metadata else {}
    details = provenance.of_predictions(metrics, predictions, **facts)
    if request.weighting is not None:
        plan = request.weighting.plan(predictions.predicted, metrics.classes)
        request.weighting.check_declaration(predictions.predicted, metrics.classes)
        predictions = replace(predictions, plan=plan)
        metrics = replace(metrics, weighted_by=plan.method)
        details[provenance.SAMPLING] = request.weighting.describe(
            plan, predictions.predicted, metrics.classes
        )
    if coded.baseline is not None:
        metrics, on_difference = _add_difference(metrics, coded, coded.baseline, baseline_doubts)
        caveats = [*caveats, *on_difference]
    if request.baseline is not None:
        details["baseline"] = request.baseline
    caveats = [*caveats, *check_group_count(request.groups)]

    selection = NoSelection(delta=request.delta)
    counts = metrics.count(predictions)
    measurements = metrics.measure(counts, predictions, selection.log_level)
    subgroups = request.subgroups
    if subgroups is not None:
        reference = None
        if request.reference is not None:
            reference = subgroups.reference(request.reference)
            name = subgroups.names[reference.place]
            details[provenance.REFERENCE] = list(name) if isinstance(name, tuple) else name
        measurements += metrics.measure_subgroups(
            subgroups.names, subgroups.columns, predictions, reference=reference
        )
    if request.declared is not None:
        measurements = list(map(_with_listed_classes, measurements))
    return conclude(Evidence(selection, measurements, request.unit), description, caveats, details)

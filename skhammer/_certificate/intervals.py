"""A bound on each side of one claim, each at half of the level. docs/theory.md has the proofs."""

import math
from dataclasses import replace

from .._metrics.base import Level, one_minus
from .._metrics.differences import N_UNLABELLED, argument_of
from .._metrics.measurements import Measurement
from .._metrics.methods import BINOMIAL, DERIVED, TRIVIAL
from .._stats.tails import FRACTIONAL
from .claims import Claim, subject_of
from .evidence import Evidence
from .lookup import spell_claim
from .transfer import Transfer


def _entries(evidence: Evidence, claim: Claim) -> Measurement:
    """Return the claim's own entry or, for the balanced error, those that it is the mean of."""
    measurement = evidence.measurement_of(claim)
    if measurement.method == DERIVED:
        return evidence.misses_behind(measurement)
    if measurement.method == FRACTIONAL:  # Its gain is proved for one side.
        return replace(measurement, method=BINOMIAL)
    return measurement.entry(subject_of(claim))


def _refuse(claim: Claim, cause: str, way_out: str) -> ValueError:
    return ValueError(
        f"No theorem here bounds the other side of {spell_claim(claim)} {cause}. Report its "
        f"bound, as a table does with columns=['bound'], or {way_out}."
    )


def interval_of(evidence: Evidence, claim: Claim) -> tuple[float, float]:
    """Return two ends that hold the true figure, but for a chance of delta. Each holds alone."""
    selection = evidence.selection
    if isinstance(selection, Transfer):
        way_out = "pass this model and fresh labelled rows to certify_model"
        raise _refuse(claim, "after a transfer or a refit", way_out)
    entries = _entries(evidence, claim)
    if evidence.unit == "group" and argument_of(entries.counts, N_UNLABELLED).any():
        raise _refuse(claim, "with groups and missing labels", "label the rows where they differ")

    level = Level(selection.log_level, entries.method).shared(2 * len(entries.on))
    is_of_one_class = evidence.measurement_of(claim).method == DERIVED and len(entries.on) == 1
    if entries.method == TRIVIAL or is_of_one_class:
        level = Level(-math.inf, TRIVIAL)
    most = selection.upper(entries, level).mean(keepdims=True)
    least = selection.lower(entries, level).mean(keepdims=True)
    if claim.side == "upper":
        return least.item(), most.item()
    highest = math.nextafter(1 - least.item(), math.inf)
    if claim.subgroup is None:  # Only a subgroup's ratio to a reference can be above 1.
        highest = min(highest, 1.0)
    return one_minus(most).item(), min(highest, 1 - entries.metric.least_loss)

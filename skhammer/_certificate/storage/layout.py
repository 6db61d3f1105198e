"""Lay evidence out as a file has it, and read it back.

A file holds every figure beside the counts that it follows from. Its ``bound`` is always that on a
loss, and a model that was drawn from no pool is listed as a pool of one.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import _validation as validation
from ..._metrics import metric_named
from ..._metrics.auc import LOSS
from ..._metrics.base import Metric
from ..._metrics.counts import HITS, LOSSES, Counts
from ..._metrics.differences import BASELINE_ONLY, N_UNLABELLED
from ..._metrics.gaps import AGAINST_LAST, COLUMNS
from ..._metrics.means import DECLARED
from ..._metrics.measurements import LEAD, Measurement
from ..._metrics.methods import CORNERS, DERIVED, METHOD_NAMES
from ..._metrics.paired import BASELINE_HITS, BASELINE_LOSSES
from ..._metrics.targets import TARGETS
from ..._stats.size_priors import CountPrior, resolve_size_prior
from ..._stats.tails import FRACTIONAL
from ..._typing import Json
from ..changes import Step
from ..claims import Claim, GuaranteeStatus, claims_from
from ..draw import PoolDraw, ScoredPool
from ..evidence import Evidence
from ..lookup import spell_claim
from ..selection import Averages, DensityDraw, NoSelection, Selection
from ..threshold_draw import ThresholdDraw
from ..transfer import SOURCE, STEPS, Transfer, with_error
from . import files, provenance, schema
from .schema import State

_PART_ARGUMENTS = {
    HITS,
    LOSSES,
    COLUMNS,
    AGAINST_LAST,
    LOSS,
    BASELINE_ONLY,
    N_UNLABELLED,
    BASELINE_LOSSES,
    BASELINE_HITS,
}
_PARTS = "parts"
_SIDE = "side"


def method_of(evidence: Evidence) -> str:
    """Return the method that the members were compared by, or else the leading claim's."""
    if isinstance(evidence.selection, PoolDraw):
        return evidence.selection.pool.method
    return evidence.lead.method


def write(evidence: Evidence) -> State:
    """Return all that is stored, in the current version."""
    measurements = list(evidence.measurements)
    if evidence.lead.metric.is_overall and not evidence.lead.counts.parts:
        del measurements[0]  # The pool's fields hold all of it.
    state = {
        **_figures(evidence),
        "description": evidence.description,
        "guaranteed": evidence.selection.status == "guaranteed",
        "caveats": evidence.caveats,
        "delta": evidence.selection.delta,
        "n_choices": evidence.selection.n_choices,
        "unit": evidence.unit,
        "claims": tuple(evidence.rows()),
        "measurements": tuple(map(_write_measurement, measurements)),
        "evidence": evidence.selection.kind,
        "indicative": evidence.selection.status == "indicative",
        "details": evidence.details,
    }
    return {name: state[name] for name in schema.FIELDS["Certificate", schema.VERSION]}


def _figures(evidence: Evidence) -> State:
    """Return the fields that repeat the leading claim, the draw and the classes' claims."""
    lead = evidence.lead
    figures = {
        "bound": evidence.upper(lead).item(),
        "empirical_risk": evidence.selection.observed_loss(lead).item(),
        "n_samples": lead.counts.size,
        "loss": lead.metric.loss_name,
        "max_loss": lead.metric.max_loss,
        "method": method_of(evidence),
        "log_level": evidence.selection.log_level,
        **describe_classes(evidence),
    }
    if not isinstance(evidence.selection, PoolDraw):
        figures |= _listed_alone(evidence)
    return figures | evidence.selection.describe_draw(lead)


def describe_classes(evidence: Evidence) -> State:
    """Return the fields that repeat the claims on the classes' recalls, and on their mean."""
    figures: State = {
        "classes": (),
        "class_errors": np.zeros(0),
        "class_samples": np.zeros(0, dtype=np.int64),
        "class_bounds": np.zeros(0),
        "balanced_error_bound": None,
    }
    if evidence.misses is not None:
        figures["classes"] = evidence.misses.on
        figures["class_errors"] = evidence.misses.counts.totals
        figures["class_samples"] = evidence.misses.counts.sizes
        figures["class_bounds"] = evidence.upper(evidence.misses)
    for measurement in evidence.measurements:
        if measurement.method == DERIVED:
            figures["balanced_error_bound"] = evidence.upper(measurement).item()
    return figures


def _listed_alone(evidence: Evidence) -> State:
    lead = evidence.lead
    pool = ScoredPool.of(lead.metric, lead.method, CountPrior([1]), np.ones(1), [lead.counts])
    averages = Averages(math.nan, 0.0, 1.0, 1.0)
    is_plain = not (evidence.is_anytime or evidence.is_weighted)
    if isinstance(evidence.selection, NoSelection) and is_plain:
        averages = pool.averages(pool.prior, evidence.selection.log_delta)
    return {
        **pool.describe(),
        **vars(averages),
        "posterior": pool.prior,
        "member": 0,
        "member_risks": evidence.selection.observed_loss(lead),
        "temperature": None,
        "log_density": 0.0,
        "k": pool.size_prior._corollary_k(),
    }


def _write_arguments(counts: Counts) -> dict[str, Json]:
    arguments = dict(counts.extra)
    if counts.parts:
        arguments[_PARTS] = list(map(_write_part, counts.parts))
    return arguments


def _write_part(part: Counts) -> dict[str, Json]:
    return {
        "totals": part.totals.tolist(),
        "counts": part.sizes.tolist(),
        "arguments": _write_arguments(part),
    }


def _write_measurement(measurement: Measurement) -> State:
    metric = measurement.metric
    arguments = _write_arguments(measurement.counts)
    if metric.two_sided and metric.side == "lower":
        arguments[_SIDE] = "lower"
    return {
        "risk": metric.name,
        "max_loss": metric.max_loss,
        "on": measurement.on,
        "family": measurement.family,
        "method": measurement.method,
        "arguments": arguments,
        "totals": measurement.counts.totals,
        "counts": measurement.counts.sizes,
    }


def read(state: State) -> Evidence:
    """Gather the evidence in a stored state. Refuse what is unknown, or out of its range."""
    pool_fields = "posterior", "prior", "member_losses", "member_samples", "member_risks"
    schema.check_same_length(state, *pool_fields)
    if not state["member"] < state["prior"].size:
        raise validation.invalid("member", state["member"], f"an index below {state['prior'].size}")
    measurements = list(map(_read_measurement, state["measurements"]))
    if not measurements or measurements[0].family != LEAD:
        pool = read_pool(state, read_metric(state["loss"], state["max_loss"]))
        counts = pool.counts.take([state["member"]])
        measurements.insert(0, Measurement(pool.metric, (None,), LEAD, pool.method, counts))
    if any(measurement.method == FRACTIONAL for measurement in measurements[1:]):
        raise ValueError("The fractional bound holds only for the metric that a draw went by.")
    with files.recomputing():
        selection = _read_selection(state, measurements)
        selection.check()
    if isinstance(selection, Transfer):  # They only repeat the source's counts.
        measurements = selection.measurements
    unit = validation.check_option("unit", state["unit"], ("row", "group"))
    evidence = Evidence(
        selection, measurements, unit, state["description"], state["caveats"], state["details"]
    )
    stated = [(row["risk"], row["on"], row["family"]) for row in state["claims"]]
    if len(evidence.lead.on) != 1 or stated != provenance.subjects_of(evidence):
        raise ValueError("The claims are not those that the measurements are about.")
    return evidence


def read_metric(name: str, max_loss: float) -> Metric:
    metric = metric_named(name)
    if validation.check_positive("max_loss", max_loss) != 1 and metric.is_share:
        raise validation.invalid("max_loss", max_loss, "1 for a rate")
    return replace(metric, max_loss=max_loss)


def _read_method(method: str) -> str:
    if method not in METHOD_NAMES:
        raise validation.cannot_check(f"the method {validation.brief(method)}")
    return method


def _check_totals(name: str, counts: Counts, max_loss: float) -> None:
    validation.check_range(name, counts.sizes, 0, validation.MAX_ROWS, "a number of samples")
    most = counts.sizes * max_loss * (1 + 1e-12)
    is_possible = (counts.totals >= 0) & (counts.totals <= most)
    if not is_possible.all():
        place = int(is_possible.argmin())
        size = counts.sizes[place]
        raise ValueError(f"{name}[{place}] is not a possible total over {size} samples.")


def read_pool(state: State, metric: Metric) -> ScoredPool:
    counts = Counts(state["member_losses"], state["member_samples"])
    _check_totals("member_losses", counts, metric.max_loss)
    failed = (counts.sizes == 0) & metric.is_overall  # Only a failure counts no rows of those.
    size_prior = resolve_size_prior(state["size_prior"])
    method = _read_method(state["method"])
    return ScoredPool(metric, method, size_prior, state["prior"], counts, failed)


def _read_counts(stored: Mapping[str, Any], arguments: dict[str, Json]) -> Counts:
    schema.check_same_length(stored, "totals", "counts")
    parts = tuple(map(_read_part, schema.read_parts(_PARTS, arguments.pop(_PARTS, []))))
    if len(parts) not in (0, stored["totals"].size):
        raise ValueError("A measurement must have one part for each of its totals, or none.")
    return Counts(stored["totals"], stored["counts"], arguments, parts)


def _read_part(stored: Mapping[str, Any]) -> Counts:
    part = _read_counts(stored, dict(stored["arguments"]))
    if part.extra.keys() - _PART_ARGUMENTS:
        raise validation.cannot_check(f"the arguments {validation.brief(list(part.extra))}")
    for numbers in part.totals, part.sizes, *part.extra.values():
        validation.check_range("A part's numbers", numbers, 0, 1e100, "finite and not negative")
    return part


def _read_measurement(stored: State) -> Measurement:
    metric = read_metric(stored["risk"], stored["max_loss"])
    method = _read_method(stored["method"])
    arguments = dict(stored["arguments"])
    if metric.two_sided and arguments.pop(_SIDE, None) == "lower":
        metric = replace(metric, side="lower")
    if BASELINE_ONLY in arguments:  # Earlier releases kept a difference's arguments outside a part.
        arguments = {_PARTS: [{"totals": [], "counts": [], "arguments": arguments}]}
    counts = _read_counts(stored, arguments)
    if method in schema.PROOFS:
        proof = schema.read_fields(schema.PROOFS[method], counts.extra, "The target's measurement")
        counts = replace(counts, extra=proof)
    elif counts.extra not in ({}, {DECLARED: True}):
        raise validation.cannot_check(f"the arguments {validation.brief(list(counts.extra))}")
    _check_totals(f"The {metric.name} measurement's totals", counts, metric.max_loss)
    n_entries = 0 if method == DERIVED else len(stored["on"])
    if len(counts) != n_entries or not stored["on"]:
        raise ValueError(
            f"The measurement of {metric.name!r} does not have a total for each subject."
        )
    return Measurement(metric, stored["on"], stored["family"], method, counts)


def _read_status(state: State) -> GuaranteeStatus:
    if state["guaranteed"] and state["indicative"]:
        raise ValueError("A certificate cannot be both guaranteed and indicative.")
    if state["guaranteed"]:
        return "guaranteed"
    return "indicative" if state["indicative"] else "void"


def _read_selection(state: State, measurements: Sequence[Measurement]) -> Selection:
    kind = state["evidence"]
    common = {"delta": state["delta"], "n_choices": state["n_choices"]}
    common["status"] = _read_status(state)
    if kind == NoSelection.kind:
        return NoSelection(**common)
    if kind == DensityDraw.kind:
        return DensityDraw(
            **common,
            size_prior=state["size_prior"],
            log_density=state["log_density"],
            average_risk=state["average_empirical_risk"],
            kl=state["kl"],
        )
    if kind == Transfer.kind:
        source = files.load("Certificate", json.dumps(state["details"].get(SOURCE)))
        if source["evidence"] == Transfer.kind:
            raise validation.cannot_check("this form of a transfer")
        steps = [Step(**step) for step in schema.read_steps(STEPS, state["details"].get(STEPS))]
        common["may_use_corners"] = any(stored.method == CORNERS for stored in measurements)
        return Transfer(**common, source=with_error(read(source)), steps=steps)
    lead = measurements[0]
    common["pool"] = read_pool(state, lead.metric)
    common["posterior"] = state["posterior"]
    common["member"] = state["member"]
    if kind == PoolDraw.kind:
        return PoolDraw(**common, temperature=state["temperature"])
    for target in TARGETS.values():
        if kind == ThresholdDraw.kind and target.claim == lead.metric:
            promised = tuple(measurements[: len(target.claims)])
            return ThresholdDraw(**common, target=target, promised=promised)
    raise validation.cannot_check(f"evidence of the kind {validation.brief(kind)}")


def verify(state: State, evidence: Evidence, only: Claim | None = None) -> None:
    """Recompute a file's figures and check its seal. Of the claims, check all or `only` one."""
    with files.recomputing():
        differences = files.differences(state, _figures(evidence))
        faults = [f"{name} {how}" for name, how in differences.items()]
        if provenance.KEY in evidence.details and not provenance.is_intact(evidence):
            faults.append(
                "its description, caveats, names or details are not those that were sealed"
            )
        if only is None:
            pairs = list(zip(claims_from(state["claims"]), evidence.claims, strict=True))
        else:
            side = evidence.measurement_of(only).metric.side
            pairs = [(only, replace(only, bound=evidence.bound_alone(only), side=side))]
        for stated, claim in pairs:
            faults += _claim_faults(stated, claim, set(differences.values()))
    files.raise_if_any(faults)


def _claim_faults(stated: Claim, claim: Claim, named_already: set[str]) -> Iterator[str]:
    # A bound that is a difference of two numbers, as every lower one is, has an absolute accuracy.
    metric = metric_named(claim.risk)
    floor = 0.0
    if claim.side == "lower" or metric.two_sided:
        floor = 1e-10
    if metric.range[0] < 0:
        floor = 1e-9
    for name, how in files.differences(vars(stated), vars(claim), floor).items():
        if how not in named_already:
            yield f"{spell_claim(claim)}.{name} {how}"

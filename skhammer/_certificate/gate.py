"""Whether a claim meets a limit and, if not, whether more rows would help."""

import bisect
import math

import numpy as np

from .. import _validation as validation
from .._metrics import metric_named
from .._metrics.base import Sampling
from .._metrics.differences import N_UNLABELLED, argument_of
from .._metrics.measurements import LEAD
from .claims import Claim
from .evidence import Evidence
from .thresholds import ThresholdDraw
from .transfer import Transfer

_FACTORS = np.geomspace(1, validation.MAX_ROWS, 4000).tolist()


def check_limit(claim: Claim, limit: object) -> float:
    """Refuse a limit that no such claim can have, such as 5 for 5%, which every rate would pass."""
    metric = metric_named(claim.risk)
    lowest, highest = metric.range
    if validation.is_number(limit) and lowest <= limit <= highest and math.isfinite(limit):
        return float(limit)
    wanted = "a finite number from 0 up"
    if metric.is_rate:
        wanted = f"a rate from {lowest:g} to 1, such as 0.05 for 5%"
    raise validation.invalid("limit", limit, wanted)


def meets(claim: Claim, limit: float) -> bool:
    return _is_within(claim, claim.bound, limit)


def _is_within(claim: Claim, figure: float, limit: float) -> bool:
    return figure <= limit if claim.side == "upper" else figure >= limit


def advise(evidence: Evidence, claim: Claim, limit: float) -> str:
    """Say what might help. Whoever fails a gate is tempted to add rows and try again."""
    advice = _advise_on_rows(evidence, claim, limit)
    metric = metric_named(claim.risk)
    if evidence.is_anytime or not (metric.needs and metric.method(Sampling(anytime=True))):
        return advice
    return (
        f"{advice} To check after every batch, use anytime=True on fresh rows, in certify_model or "
        "certify_predictions."
    )


def _advise_on_rows(evidence: Evidence, claim: Claim, limit: float) -> str:
    """Say whether more rows could bring a claim within its limit."""
    unit = evidence.unit
    if isinstance(evidence.selection, ThresholdDraw) and claim.family == LEAD:
        return (
            "This bound follows the target that the estimator was given. More rows help only if "
            "that was not proved; else fit with a stricter target."
        )
    if isinstance(evidence.selection, Transfer):
        return (
            "This bound is the source's plus the change to this model. More rows for either would "
            "narrow it. So would labels where the two differ, given to transfer_certificate."
        )
    if argument_of(evidence.measurement_of(claim).counts, N_UNLABELLED).any():
        return "Label the rows where the two models differ: until then they count against this one."
    if math.isnan(claim.observed):
        return f"It cannot pass without {unit}s to observe it on."
    if claim.observed == limit or not _is_within(claim, claim.observed, limit):
        return f"More {unit}s are unlikely to help, since the observed figure leaves no margin."
    if evidence.selection.log_level == -math.inf:
        return f"More {unit}s cannot help, since the draw left the bound trivial."
    return _advise_how_many(evidence, claim, limit)


def _advise_how_many(evidence: Evidence, claim: Claim, limit: float) -> str:
    unit = evidence.unit

    def passes(times: float) -> bool:
        return _is_within(claim, evidence.bound_alone(claim, times), limit)

    end = max(bisect.bisect(_FACTORS, validation.MAX_ROWS / claim.n_samples), 1)
    first = bisect.bisect(_FACTORS, False, 1, end, key=passes)
    if first == end:
        measurement = evidence.measurement_of(claim)
        has_empty = any(0 in part.sizes for part in measurement.counts.parts)
        if has_empty and not measurement.metric.needs_scores:
            return f"It needs {unit}s that count in every class or subgroup, and one has none."
        return f"It would take more than {validation.MAX_ROWS:,} {unit}s to show so small a gap."
    needed = _roughly(_FACTORS[first] * claim.n_samples)
    if evidence.n_units > claim.n_samples:
        needed += f", out of {_roughly(_FACTORS[first] * evidence.n_units)} in all,"
    how = "Take fresh ones and test once: trying until it passes proves nothing."
    if evidence.is_anytime:
        how = "Add them to these, and check again as often as you like."
    return (
        f"More {unit}s could help: about {needed} would just pass at the same figure, so allow a "
        f"margin. {how}"
    )


def _roughly(count: float) -> str:
    """Round up to two digits."""
    step = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return f"{math.ceil(count / step) * step:,}"

"""Whether a claim meets a limit and, if not, what could help."""

import bisect
import math

import numpy as np

from .. import _validation as validation
from .._metrics import ERROR
from .._metrics.base import Sampling
from .._metrics.differences import N_UNLABELLED, argument_of
from .._metrics.measurements import LEAD, Measurement
from .._metrics.methods import COMPLEMENT
from .claims import Claim, subject_of
from .evidence import Evidence
from .selection import NoSelection, Selection
from .threshold_draw import ThresholdDraw
from .transfer import Transfer

_FACTORS = np.geomspace(1, validation.MAX_ROWS, 4000).tolist()
_LABEL = "Label the rows where the two models differ: until then they count against this one."
_STRICTER = "This bound is never better than the target. Fit with a stricter target"


def read_limit(evidence: Evidence, claim: Claim, limit: object) -> float:
    """Refuse a limit that every model meets, such as 1 or 5 meant as a percentage."""
    metric = evidence.measurement_of(claim).metric
    lowest = metric.range[0]
    highest = metric.max_loss
    worst = highest if claim.side == "upper" else lowest
    if validation.is_number(limit) and lowest <= limit <= highest and limit != worst:
        return float(limit)
    wanted = f"from {lowest:g} to {highest:g}"
    if validation.is_number(limit) and limit == worst:
        wanted += f", but not {worst:g}, which every model meets"
    if metric.is_share:
        wanted = f"a rate, such as 0.05 for 5%, {wanted}"
    raise validation.invalid("limit", limit, wanted)


def meets(claim: Claim, figure: float, limit: float) -> bool:
    """Tell whether a figure is within a limit, on the side of a claim."""
    return figure <= limit if claim.side == "upper" else figure >= limit


def advise(evidence: Evidence, claim: Claim, limit: float) -> str:
    """Name a step only if it could pass this gate, with the figures as they are."""
    units = f"{evidence.unit}s"
    selection = evidence.selection
    source = selection.source.selection if isinstance(selection, Transfer) else selection
    if source.log_level == -math.inf:  # The caveats say why, and what to do.
        return " ".join([f"More {units} cannot help.", *evidence.caveats])
    if math.isnan(claim.observed):
        return " ".join([f"It cannot pass without {units} to observe it on.", *evidence.caveats])

    has_margin = claim.observed != limit and meets(claim, claim.observed, limit)
    gain = _best_gain_from_labels(evidence, claim)
    if meets(claim, claim.bound + gain, limit):
        return _LABEL
    if gain and not has_margin and meets(claim, claim.observed + gain, limit):
        return f"{_LABEL} It will need more {units} as well."

    follows_target = _follows_target(source, evidence.measurement_of(claim)) and 0 < limit < 1
    if follows_target and not isinstance(selection, Transfer):
        return f"{_STRICTER}."
    if not has_margin:
        return f"More {units} are unlikely to help, since the observed figure leaves no margin."
    if follows_target:
        return f"{_STRICTER}, leaving a margin for the transfer, and make this model from that fit."
    if isinstance(selection, Transfer):
        return "More rows could help: both the source's, and fresh ones to compare the models on."
    return _advise_how_many(evidence, claim, limit)


def _best_gain_from_labels(evidence: Evidence, claim: Claim) -> float:
    """Estimate how far the figure would move, if every missing label favoured this model."""
    metric = evidence.measurement_of(claim).metric
    gain = _rows_to_win(evidence, claim) / claim.n_samples
    if not metric.takes_class:  # A loss of this model turns into one of the other.
        gain *= 2
    return gain if claim.side == "lower" else -gain


def _rows_to_win(evidence: Evidence, claim: Claim) -> float:
    """Estimate the rows with no label on which this model could be right, and the other wrong."""
    measurement = evidence.measurement_of(claim)
    if not isinstance(evidence.selection, Transfer):
        if "baseline" not in measurement.metric.needs:
            return 0.0
        entry = measurement.entry(subject_of(claim)).counts
        return min(argument_of(entry, N_UNLABELLED).item(), entry.total)
    if "truth" not in measurement.metric.needs:
        return 0.0
    errors = next(other for other in evidence.measurements if other.metric == ERROR).counts
    old_error = errors.mean
    n_rows = 0.0
    for step in evidence.selection.steps:
        old_error = max(old_error - step.better[0] / step.n_rows, 0)
        if not step.drawn:  # A refit takes no labels. Others can gain where the old one errs.
            n_rows += min(step.n_unlabelled / step.n_rows, old_error) * errors.size
        old_error += step.worse[0] / step.n_rows
    return n_rows


def _follows_target(draw: Selection, measurement: Measurement) -> bool:
    """Tell whether this is the figure that a threshold was set for, or its complement."""
    if measurement.family != LEAD and measurement.method != COMPLEMENT:
        return False
    return isinstance(draw, ThresholdDraw) and draw.target.complemented(measurement.metric) == 0


def _advise_how_many(evidence: Evidence, claim: Claim, limit: float) -> str:
    is_finished = isinstance(evidence.selection, NoSelection)
    units = f"{evidence.unit}s" if is_finished else f"held-out {evidence.unit}s"

    def passes(times: float) -> bool:
        return meets(claim, evidence.bound_alone(claim, times), limit)

    end = max(bisect.bisect(_FACTORS, validation.MAX_ROWS / claim.n_samples), 1)
    first = bisect.bisect(_FACTORS, False, 1, end, key=passes)
    if first == end and evidence.is_weighted:
        return "More rows by this plan cannot help. Give every row a fair chance of review."
    if first == end:
        measurement = evidence.measurement_of(claim)
        has_empty = any(0 in part.sizes for part in measurement.counts.parts)
        if claim.bound in (0, 1) or (has_empty and not measurement.metric.needs_scores):
            return f"It needs {units} that count in every class or subgroup, and in at least two."
        return f"It would take more than {validation.MAX_ROWS:,} {units} to show so small a gap."
    needed = _roughly(_FACTORS[first] * claim.n_samples)
    if evidence.n_units > claim.n_samples:
        needed += f", out of {_roughly(_FACTORS[first] * evidence.n_units)} in all,"
    how = "Take fresh ones and test once: trying until it passes proves nothing."
    stream = Sampling(evidence.unit, anytime=True)
    if evidence.is_weighted:
        how = f"That is by the same sampling plan, scaled up. {how}"
    elif evidence.is_anytime:
        how = "Add them to these, and check again as often as you like."
    elif is_finished and all(other.metric.method(stream) for other in evidence.measurements):
        how += " To check after every batch, which takes more, use anytime=True on fresh rows."
    return (
        f"More {units} could help: about {needed} would just pass at the same figure, so allow a "
        f"margin. {how}"
    )


def _roughly(count: float) -> str:
    """Round up to two digits."""
    step = 10 ** max(math.floor(math.log10(count)) - 1, 0)
    return f"{math.ceil(count / step) * step:,}"

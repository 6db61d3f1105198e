"""What a certificate says in words: its claims, its assumptions, and why it fails a gate."""

import math
from collections.abc import Sequence
from decimal import Decimal

from .._certificate.claims import Claim, as_subject, name_subject
from .._certificate.draw import PoolDraw
from .._certificate.evidence import Evidence
from .._certificate.selection import DensityDraw, NoSelection
from .._certificate.storage import provenance
from .._certificate.transfer import Transfer
from .._metrics import metric_named
from .._metrics.gaps import Gap, Ratio
from .._metrics.measurements import SUBGROUPS
from .._metrics.methods import BY_RATIO
from .text import counted, number, one_line

AT = {"upper": "at most", "lower": "at least"}


def loss_name_of(evidence: Evidence) -> str | None:
    """Return the user's own name for the loss, if they gave one."""
    name = evidence.details.get("loss_name")
    return name if isinstance(name, str) else None


def word_claim(claim: Claim, evidence: Evidence) -> str:
    """Name what a claim bounds, such as "recall on 'cat'"."""
    name = loss_name_of(evidence) or metric_named(claim.risk).wording
    if claim.on is not None:
        name += f" on {claim.on!r}"
    if is_of_subgroups(claim):
        name += f" in the subgroup {name_subject(claim.subgroup)}"
    elif claim.subgroup is not None:
        name += f" on {claim.subgroup!r}"
    return one_line(name)


def is_of_subgroups(claim: Claim) -> bool:
    """Tell whether a claim is about one of the user's own subgroups."""
    return claim.family.endswith(SUBGROUPS)


def reference_of(evidence: Evidence) -> str:
    """Name the reference subgroup of a certificate that has one."""
    return name_subject(as_subject(evidence.details[provenance.REFERENCE]))


def against_reference(claims: Sequence[Claim], overall: Claim) -> list[Claim]:
    """Return the subgroups' claims beside an overall gap or ratio. Only a reference gives any."""
    if is_of_subgroups(overall) or not isinstance(metric_named(overall.risk), Gap):
        return []
    alike = (claim for claim in claims if (claim.risk, claim.side) == (overall.risk, overall.side))
    return list(filter(is_of_subgroups, alike))


def word_undefined(claim: Claim) -> str | None:
    """Say why a gap or a ratio has no figure, if so. It then counts no rows, whatever there are."""
    metric = metric_named(claim.risk)
    if not (isinstance(metric, Gap) and math.isnan(claim.observed)):
        return None
    reason = "a subgroup that it compares has no row that counts"
    if isinstance(metric, Ratio):
        reason = "the rate that it divides by was 0, or a subgroup has no rows"
    return f"A {metric.wording} is n/a, and proves nothing, where {reason}."


def figures(claim: Claim) -> tuple[str, str]:
    """Format the observed figure, and the bound on its safe side."""
    percent = metric_named(claim.risk).is_share
    observed = number(claim.observed, percent=percent)
    return observed, number(claim.bound, percent=percent, side=claim.side)


def interval_ends(
    low: float, high: float, *, percent: bool, digits: int | None = None
) -> list[str]:
    """Format the ends of an interval, both rounded outward."""
    start = number(low, percent=percent, side="lower", digits=digits)
    return [start, number(high, percent=percent, side="upper", digits=digits)]


def word_interval(low: float, high: float, *, percent: bool) -> str:
    return " to ".join(interval_ends(low, high, percent=percent))


def too_small(claim: Claim, log_level: float, n_subgroups: int) -> bool:
    """Tell whether a subgroup's bound would exceed one half even with no error."""
    return claim.n_samples * math.log(2) < math.log(n_subgroups) - log_level


def _strength(claim: Claim) -> float:
    return claim.bound if claim.side == "lower" else -claim.bound


def weakest_few(claims: Sequence[Claim], count: int) -> list[Claim]:
    """Keep the order, but of many claims only the weakest."""
    kept = set(sorted(claims, key=_strength)[:count])
    return [claim for claim in claims if claim in kept]


def first_of_repeats(claims: Sequence[Claim]) -> list[Claim]:
    """Of a claim that is made twice, keep the one that ``claim`` finds, which is the tighter."""
    first: dict[object, Claim] = {}
    for claim in claims:
        first.setdefault((claim.risk, claim.on, claim.subgroup, claim.side), claim)
    return list(first.values())


def word_miss(claim: Claim, name: str, limit: float, unit: str) -> str:
    """State the bound beside the limit."""
    asked = repr(limit)
    if metric_named(claim.risk).is_share:
        asked = f"{Decimal(asked).scaleb(2).normalize():f}%"
    observed, bound = figures(claim)
    finding = word_undefined(claim) or f"It was {observed} on {counted(claim.n_samples, unit)}."
    return (
        f"The {name} is only shown to be {AT[claim.side]} {bound}, and the limit is {asked}. "
        f"{finding}"
    )


def word_origin(evidence: Evidence) -> str:
    """Complete the model's description with how it was chosen."""
    selection = evidence.selection
    if isinstance(selection, PoolDraw):
        chance = selection.posterior[selection.member]
        return f", drawn from {selection.posterior.size:,} with probability {chance:.2g}"
    if isinstance(selection, Transfer) and selection.steps[-1].drawn:
        return ", refitted on all rows"
    if isinstance(selection, DensityDraw):
        return ", drawn from a density"
    return ""


def word_independence(evidence: Evidence) -> str:
    """Say what the rows must have had no part in."""
    units = f"{evidence.unit}s"
    if isinstance(evidence.selection, DensityDraw):
        return f"The prior was fixed without these {units}, and there was one draw."
    if isinstance(evidence.selection, Transfer):
        return (
            "The first model's held-out rows, and the rows on which the models were compared, are "
            "separate samples from one population. No model has seen the rows that it was compared "
            "on, and no result decided their number."
        )
    if isinstance(evidence.selection, NoSelection) and evidence.selection.n_choices > 1:
        return f"No model must have seen these {units}: not in training, tuning or preprocessing."
    if isinstance(evidence.selection, NoSelection):
        return (
            f"The model must not have seen these {units}: not in training, tuning or "
            "preprocessing, nor when it was chosen among others."
        )
    return f"Nothing that was fitted or chosen beforehand has seen the held-out {units}."


def word_sampling(evidence: Evidence) -> str:
    """Say how weighted rows must have been drawn."""
    plan = evidence.detail(provenance.SAMPLING)
    texts = ["The figures are weighted, and so are about the whole population."]
    if "least_predicted" in plan:
        label, share = plan["least_predicted"]
        texts.append(
            f"By the weights, {number(share, percent=True)} of it is predicted as {label!r}."
        )
    if "n_strata" in plan:
        texts.append(
            f"Its strata, {plan['n_strata']} in all, each gave a fixed number of rows at random. "
            "Their shares are taken as exact."
        )
    else:
        texts.append(
            "Each row was taken on its own, by a chance in proportion to one over its weight."
        )
    if plan.get("strata_by_prediction"):
        texts.append("All rows of a stratum, sampled or not, get one prediction.")
    most = plan.get("max_weight")
    if isinstance(most, list):
        texts += [_word_max_weight(label, weight) for label, weight in most]
    elif most is not None:
        texts.append(f"No row could have weighed more than {most:g}.")
    return one_line(" ".join(texts))


def _word_max_weight(label: object, most: float | None) -> str:
    if most is None:
        return (
            f"Rows predicted as {label!r} had no chance of review, so bounds that need them are "
            "trivial, and those observed figures are not the population's."
        )
    return f"No row predicted as {label!r} could have weighed more than {most:g}."


def word_groups(evidence: Evidence) -> str:
    """Say how the rows of a group are weighed. A stored certificate may have the other way."""
    if any(measurement.method in BY_RATIO for measurement in evidence.measurements):
        return "Every group weighs the same: each of its rows counts as one over its size."
    return "Every group counts once, by the mean over its rows, whatever its size."

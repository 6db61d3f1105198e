"""Lay out a certificate's printout, for each way in which its model was chosen."""

import math
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter

import numpy as np

from .._certificate import gate
from .._certificate.claims import OF_EVERY_CLASS, Claim, name_subject
from .._certificate.evidence import Evidence
from .._certificate.record import CertificateRecord
from .._certificate.selection import NoSelection
from .._certificate.threshold_draw import ThresholdDraw
from .._certificate.transfer import Transfer
from .._metrics import BALANCED_ERROR, ERROR_DIFFERENCE, RECALL, metric_named
from .._metrics.differences import N_UNLABELLED, argument_of
from .._metrics.measurements import COPIES, SUBGROUPS, Measurement
from .._metrics.methods import BINOMIAL, BY_RATIO, METHOD_NAMES
from .._stats.size_priors import resolve_size_prior
from .._typing import Floats
from .grids import class_claims, class_grids, figure_row, short, subgroup_grids, with_remark
from .notes import explanations, small_print
from .statements import (
    AT,
    against_reference,
    figures,
    is_of_subgroups,
    loss_name_of,
    reference_of,
    weakest_few,
    word_claim,
    word_origin,
    word_undefined,
)
from .text import Grid, Report, Row, capital, confidence, counted, number, one_line, share


@dataclass
class _Contents:
    """What a printout would show of a certificate that is guaranteed."""

    rows: list[Row]  # The first is the leading claim's.
    grids: list[Grid] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # They go wherever the figures do.
    headline: str | None = None  # In place of the bound.


def report_of(certificate: CertificateRecord) -> Report:
    """Write the printout, with as many of the figures as the certificate's status allows."""
    evidence = certificate._evidence
    contents = _contents(certificate)
    undefined = dict.fromkeys(filter(None, map(word_undefined, certificate.claims)))
    remarks = [*contents.remarks, *explanations(evidence), *undefined]
    subject = f"{capital(_noun(evidence))}  {one_line(evidence.description)}{word_origin(evidence)}"
    caveats = [f"Caveat: {one_line(caveat)}" for caveat in evidence.caveats]
    if evidence.selection.status == "void":
        name, observed, *_ = contents.rows[0]
        row = name, observed, "void", ""
        return Report("This certificate gives no guarantee.", subject, [row], caveats)

    lead = certificate.claims[0]
    rows = contents.rows
    about = f"{_noun(evidence)}'s {word_claim(lead, evidence)}"
    if evidence.unit == "group":
        about += " on new groups" if evidence.lead.method in BY_RATIO else " on a new group"
    if evidence.selection.status == "indicative":
        headline = f"Not guaranteed: no theorem covers these figures for this {about}."
        rows = [with_remark(row, "not guaranteed") for row in rows]
        grids = [[with_remark(head, "not guaranteed"), *lines] for head, *lines in contents.grids]
        return Report(headline, subject, rows, caveats, grids, remarks)

    _, _, bound, how = rows[0]
    rows[0] = with_remark(rows[0], f"<- report this ({how})")
    headline = contents.headline or (
        f"With {confidence(certificate.delta)} confidence, this {about} is {AT[lead.side]} {bound}."
    )
    notes = [*small_print(certificate), *caveats]
    return Report(headline, subject, rows, notes, contents.grids, remarks)


def _contents(certificate: CertificateRecord) -> _Contents:
    selection = certificate._evidence.selection
    if isinstance(selection, NoSelection):
        return _of_model(certificate)
    if isinstance(selection, ThresholdDraw):
        return _of_target(certificate, selection)
    if isinstance(selection, Transfer):
        return _of_transfer(certificate, selection)
    return _of_draw(certificate)


def _noun(evidence: Evidence) -> str:
    """A loss of the user's own need not be a classifier's."""
    return "model" if loss_name_of(evidence) else "classifier"


def _row(claim: Claim, evidence: Evidence, remark: str) -> Row:
    name = capital(word_claim(claim, evidence))
    if claim.risk == ERROR_DIFFERENCE.name:  # Its wording is too long for a table.
        name = "Error minus baseline's"
    return name, *figures(claim), remark


def _has_own_row(claim: Claim) -> bool:
    """Tell whether a claim is none of those that every classifier gets, nor a subgroup's."""
    return not is_of_subgroups(claim) and claim.family not in OF_EVERY_CLASS


# A draw from a pool or a density.


def _of_draw(certificate: CertificateRecord) -> _Contents:
    """Lead with the drawn member, beside the average, and show what a reader should not miss."""
    evidence = certificate._evidence
    lead = certificate.claims[0]
    metric = evidence.lead.metric
    assert certificate.size_prior is not None
    theorem = resolve_size_prior(certificate.size_prior)._theorem()
    how = f"{theorem}, {METHOD_NAMES[certificate.method]}"
    if metric.is_overall:
        rows: list[Row] = [(f"This {_noun(evidence)}", *figures(lead), how)]
    else:
        rows = [_row(lead, evidence, f"{AT[lead.side]}, {how}")]
    average = certificate.average_empirical_risk
    if average is not None and certificate.average_bound is not None and not math.isnan(average):
        bound = certificate.average_bound
        why = "to compare (Corollary 3.2, PAC-Bayes)"
        rows.append(figure_row("Average over draws", average, bound, why, percent=metric.is_share))
    contents = _Contents(rows, grids=subgroup_grids(certificate))
    if certificate.member_risks is not None and certificate.member_risks.size > 1:
        contents.remarks.append(_flattery(evidence, certificate.member_risks))
    for claim in filter(_has_own_row, certificate.claims[1:]):
        contents.rows.append(_row(claim, evidence, AT[claim.side]))
    _show_hidden_class(certificate, contents)
    return contents


def _flattery(evidence: Evidence, risks: Floats) -> str:
    text = (
        f'"Observed" is the figure on the held-out {evidence.unit}s. It flatters a model that was '
        "drawn for doing well on them"
    )
    risks = risks[np.isfinite(risks)]
    if not (evidence.detail("search") and risks.size):
        return f"{text}."
    metric = evidence.lead.metric
    mean = risks.mean() if metric.side == "upper" else 1 - risks.mean()
    return f"{text}: the mean of all members was {number(mean, percent=metric.is_share)}."


def _miss_rate(recall: Claim) -> float:
    """Return the observed miss rate, without the noise that subtracting from 1 leaves."""
    return round(1 - recall.observed, 15)


def _overall_error(certificate: CertificateRecord) -> float:
    """Return the bound on the error rate or, beside a cost, the error rate that was observed."""
    for claim in certificate.claims:
        metric = metric_named(claim.risk)
        if metric.is_overall and metric.is_share and claim.subgroup is None:
            return claim.bound
    return certificate.class_errors.sum() / max(certificate.class_samples.sum(), 1)


def _show_hidden_class(certificate: CertificateRecord, contents: _Contents) -> None:
    """Add the worst class if the overall figure would mislead a reader about it."""
    recalls = class_claims(certificate, RECALL)
    overall = _overall_error(certificate)
    hidden = []
    for recall in recalls:
        if _miss_rate(recall) > overall + 0.1 or (recall.bound < 0.5 and overall < 0.1):
            hidden.append(recall)
    if not hidden:
        return
    worst = min(hidden, key=attrgetter("bound"))
    label = one_line(repr(worst.on))
    together = f"one of {len(recalls)} class bounds that hold together"
    row = figure_row(
        f"Class {label} missed", _miss_rate(worst), 1 - worst.bound, together, percent=True
    )
    contents.rows.append(row)
    for balanced in class_claims(certificate, BALANCED_ERROR):
        contents.rows.append(_row(balanced, certificate._evidence, "their mean"))
    _, observed, bound, _ = row
    seen_so_far = f"no held-out {certificate.unit} has it"
    if worst.n_samples:
        seen_so_far = f"was {observed} on its {worst.n_samples:,} held-out {certificate.unit}s"
    contents.remarks.append(
        f"The overall figure hides class {label}: the classifier's miss rate on that class may "
        f"be as high as {bound}, and {seen_so_far}."
    )


# A finished model.


def _model_row(claim: Claim, evidence: Evidence) -> Row:
    if claim.risk == BALANCED_ERROR.name and evidence.classes_hold_alone:
        return _row(claim, evidence, "if no class is missing below")
    if claim.risk == BALANCED_ERROR.name:
        return _row(claim, evidence, "over the classes below, and no others")
    measurement = evidence.measurement_of(claim)
    how = METHOD_NAMES[measurement.method]
    if measurement.method == BINOMIAL:
        how = "exact binomial"
    if claim.side == "lower" or measurement.metric.two_sided:
        how = f"{AT[claim.side]}, {how}"
    return _row(claim, evidence, how)


def _of_model(certificate: CertificateRecord) -> _Contents:
    """Print like a classification report, with a bound beside each figure."""
    evidence = certificate._evidence
    lead, *others = certificate.claims
    rows = [_model_row(lead, evidence)]
    for claim in others:
        if _has_own_row(claim) or claim.risk == BALANCED_ERROR.name:
            rows.append(_model_row(claim, evidence))
    remarks = []
    if "baseline" in evidence.details:
        remarks.append(f"The baseline is {one_line(evidence.details['baseline'])}.")
    n_unlabelled = int(argument_of(evidence.lead.counts, N_UNLABELLED).sum())
    if n_unlabelled:
        remarks.append(
            f"The two differ on {n_unlabelled} of the rows with no label. Each of those counts "
            "against the model, in the observed figure too."
        )
    of_classes = class_grids(certificate)
    of_subgroups = subgroup_grids(certificate)
    contents = _Contents(rows, of_classes + of_subgroups, remarks)
    if any(is_of_subgroups(claim) and claim.family != SUBGROUPS for claim in others):
        contents.grids = of_subgroups + of_classes  # They were asked for.
    _lead_with_reference(certificate, contents)
    return contents


def _lead_with_reference(certificate: CertificateRecord, contents: _Contents) -> None:
    """If a gap or a ratio leads and has a reference, state the bound that every subgroup meets."""
    evidence = certificate._evidence
    lead = certificate.claims[0]
    compared = against_reference(certificate.claims, lead)
    if not compared:
        return
    (weakest,) = weakest_few(compared, 1)
    reference = short(reference_of(evidence))
    _, observed, bound, how = _model_row(weakest, evidence)
    name = f"Loosest bound against the reference: {short(name_subject(weakest.subgroup))}"
    contents.rows.insert(0, (name, observed, bound, how))
    contents.headline = (
        f"With {confidence(certificate.delta)} confidence, this classifier's "
        f"{word_claim(lead, evidence)} is {AT[lead.side]} {bound} in every subgroup that is "
        f"compared with {reference}."
    )


# A target.


def _target_row(claim: Claim, evidence: Evidence) -> Row:
    name = capital(word_claim(claim, evidence))
    if metric_named(claim.risk).is_overall:
        name += " on all rows"
    return name, *figures(claim), f"{AT[claim.side]}, from {counted(claim.n_samples, 'row')}"


def _word_score(evidence: Evidence, draw: ThresholdDraw) -> str:
    """Name the score that the threshold applies to."""
    facts = evidence.detail("threshold")
    score = one_line(facts.get("score"))
    if draw.target.abstains:
        return score
    if score == "predict_proba":
        return "the positive class's predict_proba"
    if "negated" not in facts:  # The earliest certificates do not say.
        return f"{score} or, for classes_[0], on minus that"
    return f"minus {score}" if facts["negated"] else score


def _of_target(certificate: CertificateRecord, draw: ThresholdDraw) -> _Contents:
    """Lead with the target, and show what it cost."""
    evidence = certificate._evidence
    lead, *others = certificate.claims
    target = draw.target
    asked = draw.proof["target"]
    threshold = one_line(evidence.detail("threshold").get("value"))
    remark = (
        f"The threshold, {threshold} on {_word_score(evidence, draw)}, was set for "
        f"{target.keyword}={asked!r}."
    )
    if draw.n_choices > 1 and not gate.meets(lead, lead.bound, asked):
        remark += f" That did not pay for the search, so {share(asked)} is not proved."
    rows = [_target_row(claim, evidence) for claim in (lead, *filter(_has_own_row, others))]
    title = "Subgroup, answered or not" if target.abstains else "Subgroup"
    contents = _Contents(rows, subgroup_grids(certificate, title), [remark])
    if target.abstains:
        contents.remarks.append(
            "Only rows for which answers(X) is True count toward the first bound."
        )
    if not draw.proof["proved"]:
        contents.headline = (
            f"The target could not be proved, so this classifier {target.safe_rule}."
        )
    return contents


# A transfer or a refit.


def _transfer_parts(evidence: Evidence, transfer: Transfer) -> list[Row]:
    """Show the two terms that the leading bound is the sum of."""
    lead = evidence.lead
    side = lead.metric.side
    (before,), (change,) = transfer.parts(lead)
    observed_before = lead.metric.observed_loss(lead.counts).item()
    observed_change = transfer.observed_changes(lead).item()
    if side == "lower":
        before = 1 - before
        change = -change
        observed_before = 1 - observed_before
        observed_change = 0 - observed_change
    compared_on = f"from {transfer.steps[-1].n_rows:,} rows"
    if len(transfer.steps) > 1:
        compared_on += " at the last step"
    whose = "  A member's" if transfer.is_refit else "  The source's"
    counted_on = f"from {lead.counts.size:,} labelled rows"
    if lead.metric.takes_class:
        counted_on += " that count"
    row = partial(figure_row, percent=True, side=side)
    return [
        row(whose, observed_before, before, counted_on),
        row("  Change to this model", observed_change, change, compared_on),
    ]


def _word_last_step(transfer: Transfer) -> str:
    step = transfer.steps[-1]
    other = "that member" if step.drawn else "its source"
    text = (
        f"It differs from {other}, {one_line(step.source)}, on {step.n_differ:,} of "
        f"{step.n_rows:,} rows."
    )
    if not step.n_unlabelled:
        return text
    which = f"Of those, {step.n_unlabelled:,}"
    if step.n_unlabelled == step.n_differ:
        which = "They"
    return f"{text} {which} have no label, and so count against it, in the observed figures too."


def _of_transfer(certificate: CertificateRecord, transfer: Transfer) -> _Contents:
    """Lead with the new model's bound, and show what it is made of."""
    evidence = certificate._evidence
    lead, *others = certificate.claims
    contents = _Contents([_row(lead, evidence, f"{AT[lead.side]}, the sum of the two parts")])
    contents.rows += _transfer_parts(evidence, transfer)
    contents.remarks = [_word_last_step(transfer)]
    if transfer.dropped:
        names = ", ".join(dict.fromkeys(map(_word_dropped, transfer.dropped)))
        contents.remarks.append(f"These claims cannot be carried over, and are dropped: {names}.")
    for claim in filter(_has_own_row, others):
        contents.rows.append(_row(claim, evidence, AT[claim.side]))
    contents.grids = class_grids(certificate)
    return contents


def _word_dropped(measurement: Measurement) -> str:
    if measurement.family == COPIES:
        return "that on uncopied rows"
    return "all in subgroups" if measurement.in_subgroups else measurement.metric.wording

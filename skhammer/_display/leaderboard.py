"""Lay out a comparison of several models."""

from collections.abc import Hashable, Mapping, Sequence

from .._certificate.record import CertificateRecord
from .._metrics.means import ClassMean
from .grids import capped, short
from .statements import AT, figures, word_claim
from .text import Report, confidence, counted


def standing(name: Hashable, contenders: Sequence[Hashable]) -> str:
    """Say in a word where a model stands. The first contender did best."""
    if name == contenders[0]:
        return "best"
    return "contender" if name in contenders else "beaten"


def leaderboard_of(
    certificates: Mapping[Hashable, CertificateRecord],
    winner: CertificateRecord,
    contenders: Sequence[Hashable],
) -> Report:
    """Lead with the winner's bound, and list each model's own."""
    lead = winner.claims[0]
    metric = word_claim(lead, winner._evidence)
    observed, bound = figures(lead)
    best = short(contenders[0])
    headline = (
        f"With {confidence(winner.delta)} confidence, the {metric} of {best}, which did best, is "
        f"{AT[lead.side]} {bound}."
    )
    models = counted(len(certificates), "model")
    subject = f"{models} on {counted(winner._evidence.n_units, winner.unit)}, by {metric}"
    paid = best, observed, bound, "<- report this (it pays for the choice)"
    lines = []
    for name, certificate in certificates.items():
        lines.append((short(name), *figures(certificate.claims[0]), standing(name, contenders)))
    grid = [("Each model alone", "observed", AT[lead.side], ""), *capped(lines, len(lines))]
    notes = [
        f"With {confidence(winner.delta)} confidence, the truly best model is one of the "
        f"{len(contenders):,} that are not beaten. A model's own bound holds only if you would "
        "have reported it whatever the results. No model may have seen these rows."
    ]
    if isinstance(winner._evidence.lead.metric, ClassMean):
        notes.append("Each bound assumes that every class which can occur is known.")
    return Report(headline, subject, [paid], notes, [grid])

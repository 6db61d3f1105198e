"""What follows a printout's tables: what its metrics mean, and what it assumes."""

from collections.abc import Iterator

from .._certificate.evidence import Evidence
from .._certificate.record import CertificateRecord
from .._certificate.selection import DensityDraw, NoSelection
from .._certificate.storage import provenance
from .._certificate.transfer import Transfer
from .._metrics import metric_named
from .._metrics.gaps import Gap, Ratio
from .._metrics.means import ClassMean
from .grids import short
from .statements import (
    is_of_subgroups,
    reference_of,
    word_claim,
    word_groups,
    word_independence,
    word_sampling,
)
from .text import one_line


def _word_assumptions(evidence: Evidence) -> str:
    sample = f"{evidence.n_units:,} i.i.d."
    units = f"{evidence.unit}s"
    if isinstance(evidence.selection, Transfer):
        return f"Only the sum is claimed, not its parts. {word_independence(evidence)}"
    if not isinstance(evidence.selection, NoSelection | DensityDraw):
        return (
            f"Each bound holds separately. They assume one draw, and {sample} held-out {units} "
            "that nothing fitted before this estimator has seen."
        )
    which = "Each bound holds"
    if evidence.misses is not None and not evidence.classes_hold_alone:
        which = "The precisions hold together, as do the recalls, and other bounds"
    if evidence.is_weighted:
        return f"{which} separately. {word_independence(evidence)}"
    return f"{which} separately. They assume {sample} {units}. {word_independence(evidence)}"


def _word_scoring(certificate: CertificateRecord) -> Iterator[str]:
    """Point out a search that was tuned by another score than the one that leads."""
    search = certificate._evidence.detail("search")
    scoring = search.get("scoring")
    if not isinstance(scoring, str):
        return
    scored = []
    for claim in certificate.claims:
        if scoring in (repr(claim.risk), repr(metric_named(claim.risk).scorer)):
            scored.append(claim.risk)
    if "metric" in search:  # A file without it has only the scorer's name to go by.
        scored = [search["metric"]]
    lead = certificate.claims[0]
    if lead.risk in scored:
        return
    text = (
        f"The search was tuned by {one_line(scoring)}. The bound is on the "
        f"{word_claim(lead, certificate._evidence)}, not on that score."
    )
    if len(scored) == 1 and any(claim.risk in scored for claim in certificate.claims):
        text += f" For that, see claim({scored[0]!r})."
    yield text


def small_print(certificate: CertificateRecord) -> Iterator[str]:
    """State the assumptions, and what has been paid for."""
    evidence = certificate._evidence
    yield _word_assumptions(evidence)
    yield from _word_scoring(certificate)
    subgroups = [claim.subgroup for claim in filter(is_of_subgroups, certificate.claims)]
    columns = {subgroup[0] for subgroup in subgroups if isinstance(subgroup, tuple)}
    if len(columns) > 1 or (subgroups and (evidence.unit == "group" or evidence.is_weighted)):
        yield (
            "Each subgroup's bound holds on its own. They hold together provided that the rows "
            "show every subgroup that can occur."
        )
    if evidence.unit == "group":
        yield word_groups(evidence)
    if certificate.n_choices > 1:
        yield f"The bounds have paid for a search among {certificate.n_choices:,} candidates."


def explanations(evidence: Evidence) -> list[str]:
    """Say what the metrics are about, where their names do not."""
    texts = []
    if evidence.is_weighted:
        texts.append(word_sampling(evidence))
    for measurement in evidence.measurements:
        metric = measurement.metric
        if isinstance(metric, Ratio):
            texts.append("Overall, a ratio is the lowest subgroup's rate over the highest's.")
        elif isinstance(metric, Gap):
            texts.append(
                "A gap is the highest subgroup's rate minus the lowest's, among those that are "
                "listed. One with no row that counts may have any rate."
            )
        if isinstance(metric, ClassMean):
            texts.append(
                f"The {metric.wording} assumes that the certificate knows every class that can "
                "occur."
            )
    if provenance.REFERENCE in evidence.details:
        texts.append(
            f"In a subgroup, a gap or a ratio compares it with {short(reference_of(evidence))}, "
            "whose rate is then a ratio's denominator."
        )
    if evidence.is_anytime:
        units = f"{evidence.unit}s"
        texts.append(
            f"These are anytime bounds. They hold at every number of {units} at once, so you may "
            f"add {units} and check again."
        )
    if evidence.classes_hold_alone:
        texts.append(
            "Each class's bound holds on its own. The balanced error assumes that no class is "
            "missing. For bounds that hold together, list every class in labels=."
        )
    if provenance.POSITIVE in evidence.details:
        positive = evidence.details[provenance.POSITIVE]
        texts.append(f"The positive class is {one_line(repr(positive))}.")
    return list(dict.fromkeys(texts))

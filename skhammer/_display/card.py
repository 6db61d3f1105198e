"""A certificate as a section of a model card."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .._certificate.claims import Claim
from .._certificate.evidence import Evidence
from .._certificate.intervals import interval_of
from .._certificate.record import CertificateRecord
from .._certificate.storage import provenance
from .._metrics import BALANCED_ERROR, metric_named
from .._metrics.measurements import CLASSES, PRECISIONS
from .printout import report_of
from .statements import (
    AT,
    figures,
    is_of_subgroups,
    too_small,
    word_claim,
    word_groups,
    word_independence,
    word_interval,
    word_origin,
    word_undefined,
)
from .text import Row, capital, confidence, escape_markdown


def _table(head: Sequence[str], rule: str, lines: Iterable[Sequence[str]]) -> str:
    rows = [f"| {' | '.join(map(escape_markdown, line))} |" for line in (head, *lines)]
    rows.insert(1, rule)
    return "\n".join(rows)


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {escape_markdown(item)}" for item in items)


def _together_with(claim: Claim, family_size: int, evidence: Evidence) -> str:
    if family_size == 1:
        return "none"
    if is_of_subgroups(claim):
        return "the other subgroups"
    if evidence.classes_hold_alone:
        return "none"
    if claim.risk == BALANCED_ERROR.name:
        return "the recalls"
    if claim.family == CLASSES:
        return "the other recalls and the balanced error"
    if claim.family == PRECISIONS:
        return "the other precisions"
    return "the other recalls"


def _claim_lines(certificate: CertificateRecord, intervals: bool) -> Iterator[Row]:
    """Word each claim, with those that it holds together with."""
    evidence = certificate._evidence
    family_sizes = Counter(claim.family for claim in certificate.claims)
    for claim in certificate.claims:
        family_size = family_sizes[claim.family]
        name = capital(word_claim(claim, evidence))
        if claim.risk == BALANCED_ERROR.name:
            name += " over these classes"
        observed, bound = figures(claim)
        bound = f"{AT[claim.side]} {bound}"
        if is_of_subgroups(claim) and too_small(claim, certificate.log_level, family_size):
            bound += f" (too few {evidence.unit}s to tell)"
        if evidence.selection.status == "void":
            bound = "void"
        elif not evidence.guarantees(claim):
            bound += " (not guaranteed)"
        together = _together_with(claim, family_size, evidence)
        cells = [observed, bound]
        if intervals and evidence.guarantees(claim):
            percent = metric_named(claim.risk).is_share
            cells.append(word_interval(*interval_of(evidence, claim), percent=percent))
        elif intervals:
            cells.append("not guaranteed")
        size = "n/a" if word_undefined(claim) else f"{claim.n_samples:,}"
        yield name, *cells, size, together


def _assumptions(evidence: Evidence) -> Iterator[str]:
    """Say in plain words what must be true for the bounds to hold."""
    units = f"{evidence.unit}s"
    how = "by the stated plan" if evidence.is_weighted else "independently"
    yield (
        f"The {units} were drawn {how} from the population that the model will meet. The "
        "bounds say nothing about another population, or about this one after it has changed."
    )
    yield word_independence(evidence)
    if evidence.is_anytime:
        yield f"Every check was of this one model, on all {units} so far, with the same arguments."
    else:
        yield "This is the only attempt. The best of several certificates has less confidence."
    if evidence.unit == "group":
        yield f"Each figure is about new groups. {word_groups(evidence)}"
    if any(measurement.in_subgroups for measurement in evidence.measurements):
        yield "The subgroups were decided on before any result was seen, and all of them occur."
    n_choices = evidence.selection.n_choices
    if n_choices > 1:
        yield f"The search was among {n_choices:,} candidates, which is paid for."


def _record(evidence: Evidence) -> list[tuple[str, str]]:
    """List the user's metadata, the baseline, and what the library recorded."""
    facts = evidence.detail(provenance.KEY)
    items = []
    if isinstance(facts.get("metadata"), Mapping):
        items = list(facts["metadata"].items())
    recorded = {
        "Baseline": evidence.details.get("baseline"),
        "skhammer version": facts.get("version"),
        "Digest of labels and predictions": facts.get("digest"),
    }
    items += [(name, value) for name, value in recorded.items() if value is not None]
    return [(name, _as_text(value)) for name, value in items]


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def write_card(certificate: CertificateRecord, *, intervals: bool) -> str:
    """Write every claim, the assumptions and the caveats, with all text escaped."""
    evidence = certificate._evidence
    report = report_of(certificate)
    columns = ["Observed", "Bound", "Interval"] if intervals else ["Observed", "Bound"]
    columns.append(f"{evidence.unit.capitalize()}s")
    head = "Claim", *columns, "Holds together with"
    rule = f"|---|{'--:|' * len(columns)}---|"
    parts = [
        "## Certified performance",
        f"**{escape_markdown(report.headline)}**",
        f"Model: {escape_markdown(evidence.description + word_origin(evidence))}",
        _table(head, rule, _claim_lines(certificate, intervals)),
    ]
    if certificate.guaranteed:
        parts.append(
            f"Each bound holds with {confidence(certificate.delta)} confidence. Those that hold "
            "together are all true at once with that confidence; the others hold only one at a "
            "time."
        )
        if intervals:
            parts[-1] += " Each interval holds on its own."
    for remark in report.remarks:
        parts.append(f"Note: {escape_markdown(remark)}")
    parts += ["### Assumptions", _bullets(_assumptions(evidence)), "### Caveats"]
    if evidence.caveats:
        parts.append(_bullets(f"Caveat: {caveat}" for caveat in evidence.caveats))
    else:
        parts.append("The library saw none. It cannot check the assumptions.")
    record = _record(evidence)
    if record:
        parts += ["### Record", _table(("Item", "Value"), "|---|---|", record)]
    return "\n\n".join(parts) + "\n"

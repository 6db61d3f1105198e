"""What a certificate says in words."""

from typing import Any

import numpy as np

from .._theory.size_priors import CountPrior, FractionPrior, PowerPrior
from .record import mean_losses
from .report import Report, Row, confidence, number, one_line, share

RISK_NAMES = {"error": "error rate", "cost": "expected cost", "loss": "expected loss"}

_INVERSIONS = {"binomial": "binomial inversion", "chernoff": "Chernoff"}
_SET_ROWS = 20


def _row(name: str, observed: float, bound: float, remark: str, *, percent: bool) -> Row:
    return name, number(observed, percent=percent), number(bound, percent=percent, up=True), remark


def _theorem(size_prior: Any) -> str:
    if isinstance(size_prior, PowerPrior):
        return "Proposition 3.1"
    if isinstance(size_prior, FractionPrior):
        return "Proposition 2.3"
    return "Proposition 2.1" if size_prior == CountPrior([1]) else "Theorem 2.4"


def _hidden_class(certificate: Any) -> tuple[list[Row], list[str]]:
    """Show the worst class if the overall figure would mislead a reader about it."""
    c = certificate
    if not c.classes:
        return [], []
    seen = c.class_samples > 0
    rates = mean_losses(c.class_errors, c.class_samples)
    with np.errstate(all="ignore"):
        overall = c.bound if c.loss == "error" else c.class_errors.sum() / c.class_samples.sum()
    hidden = (rates > overall + 0.1) | ((c.class_bounds > 0.5) & (overall < 0.1))
    if not hidden.any():
        return [], []
    worst = int(np.argmax(np.where(hidden, c.class_bounds, -np.inf)))
    label = one_line(repr(c.classes[worst]))
    together = f"one of {len(c.classes)} class bounds that hold together"
    miss = _row(
        f"Class {label} missed", rates[worst], c.class_bounds[worst], together, percent=True
    )
    balanced = _row(
        "Balanced error", rates.mean(), c.balanced_error_bound, "their mean", percent=True
    )
    evidence = f"no held-out {c.unit} has it"
    if seen[worst]:
        evidence = f"was {miss[1]} on its {c.class_samples[worst]:,} held-out {c.unit}s"
    note = (
        f"The overall figure hides class {label}: the classifier's miss rate on that class may "
        f"be as high as {miss[2]}, and {evidence}."
    )
    return [miss, balanced], [note]


def describe_draw(certificate: Any) -> Report:
    c = certificate
    percent = c.loss == "error"
    subject = (
        f"Classifier  {one_line(c.description)}, drawn from {c.n_members:,} "
        f"with probability {c.posterior[c.member]:.2g}"
    )
    source = f"{_theorem(c.size_prior)}, {_INVERSIONS.get(c.method, '')}"
    average = "Corollary 3.2, PAC-Bayes"
    rows = [
        _row("This classifier", c.empirical_risk, c.bound, source, percent=percent),
        _row(
            "Average over draws",
            c.average_empirical_risk,
            c.average_bound,
            average,
            percent=percent,
        ),
    ]
    caveats = [f"Caveat: {one_line(caveat)}" for caveat in c.caveats]
    if not c.guaranteed:
        rows = [(name, observed, "void", "") for name, observed, _, _ in rows]
        return Report("This certificate gives no guarantee.", subject, rows, caveats)

    class_rows, notes = _hidden_class(c)
    notes.append(
        f"Each bound holds separately. They assume one draw, and {c.n_samples:,} i.i.d. held-out "
        f"{c.unit}s that nothing fitted before this estimator has seen."
    )
    if c.unit == "group":
        notes.append("Every group counts once, by the mean over its rows, whatever its size.")
    if c.n_choices > 1:
        notes.append(f"The bounds have paid for a search among {c.n_choices:,} candidates.")
    risk = RISK_NAMES.get(c.loss, "risk") + (" on a new group" if c.unit == "group" else "")
    headline = (
        f"With {confidence(c.delta)} confidence, this classifier's {risk} is at most {rows[0][2]}."
    )
    return Report(headline, subject, rows + class_rows, notes + caveats)


def describe_set(certificate: Any) -> Report:
    c = certificate
    shown = zip(c.members[:_SET_ROWS], c.empirical_risks, c.bounds, strict=False)
    rows = [
        _row(f"Member {member}", risk, bound, "", percent=c.loss == "error")
        for member, risk, bound in shown
    ]
    if c.members.size > _SET_ROWS:
        rows.append((f"and {c.members.size - _SET_ROWS:,} more", "", "", ""))
    return Report(
        f"The expected share of false bounds in this set is at most {share(c.alpha)}.",
        f"Set  {c.members.size:,} of {c.n_members:,} members, each with a bound on its "
        f"{RISK_NAMES.get(c.loss, 'risk')} (Theorem 2.4, {_INVERSIONS.get(c.method, '')})",
        rows,
        [
            "The guarantee is about the set as a whole. It does not cover one member picked from "
            "it afterwards. It assumes i.i.d. held-out rows, and priors fixed beforehand."
        ],
    )

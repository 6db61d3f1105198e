"""Tables of bounds for papers, READMEs and spreadsheets."""

import csv
import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _validation as validation
from .._certificate.claims import Claim, GuaranteeStatus, weakest
from .._certificate.evidence import Evidence
from .._certificate.intervals import interval_of
from .._certificate.record import CertificateRecord
from .._metrics import metric_named
from .._metrics.base import Side
from .._stats import averages, tails
from .._typing import Floats
from .statements import AT, interval_ends, loss_name_of, word_claim
from .text import confidence, escape_latex, escape_markdown, escape_spreadsheet, number, one_line

_HEADINGS = {
    "empirical_risk": "Observed",
    "bound": "Bound",
    "interval": "Interval",
    "average_bound": "Average bound",
    "sharp_average_bound": "Sharp average bound",
    "maurer_bound": "Maurer's bound",
    "test_risk": "Test",
}
_USUAL = "empirical_risk", "bound", "average_bound"
# A frame's headings, where a figure need not be a risk.
_NEUTRAL = {"empirical_risk": "observed", "test_risk": "test", "loss": "metric"}


@dataclass(frozen=True)
class Entry:
    """One row of a table: its names, and a certificate for each repeat."""

    names: tuple[str, ...]
    certificates: list[CertificateRecord]
    claims: list[Claim]  # The one of each certificate that the row is about.
    test_risks: Floats | None  # On the side of the leading claim, as every column is.
    n_failed: int = 0  # The repeats that gave no certificate.

    @property
    def status(self) -> GuaranteeStatus:
        """That of its weakest certificate."""
        return weakest(repeat._evidence.selection.status for repeat in self.certificates)

    @property
    def evidence(self) -> Evidence:
        """The first repeat's. The others are about the same risk."""
        return self.certificates[0]._evidence

    @property
    def lead(self) -> Claim:
        return self.claims[0]

    @property
    def claim(self) -> str:
        """What the leading claim bounds, in words."""
        return word_claim(self.lead, self.evidence)

    @property
    def is_share(self) -> bool:
        return metric_named(self.lead.risk).is_share

    @property
    def is_plain(self) -> bool:
        """Whether the leading claim is an overall one that the user gave no name."""
        return metric_named(self.lead.risk).is_overall and not loss_name_of(self.evidence)

    def column(self, name: str) -> Floats:
        """Return a figure of each repeat, by its name as a column of a table."""
        pairs = zip(self.certificates, self.claims, strict=True)
        return np.array([_figure(repeat, claim, name) for repeat, claim in pairs])

    def interval(self) -> tuple[float, float]:
        """Return the mean of the repeats' ends."""
        pairs = zip(self.certificates, self.claims, strict=True)
        ends = np.array([interval_of(repeat._evidence, claim) for repeat, claim in pairs])
        return _mean(ends[:, 0]), _mean(ends[:, 1])


def _mean(values: Floats) -> float:
    return float(np.clip(math.fsum(values) / values.size, values.min(), values.max()))


def _figure(certificate: CertificateRecord, claim: Claim, name: str) -> float:
    """Return one figure, or NaN for a bound on an average over draws that there is not."""
    if name == "bound":
        return claim.bound
    if name == "empirical_risk":
        return claim.observed
    average = certificate.average_empirical_risk
    if average is None or math.isnan(average) or claim != certificate.claims[0]:
        return math.nan
    if name == "maurer_bound":
        return _maurer_bound(certificate, average)
    return getattr(certificate, name)


def _maurer_bound(certificate: CertificateRecord, average: float) -> float:
    """Return Maurer's bound on the risk averaged over draws."""
    typical = fewest = float(certificate.n_samples)  # As for a draw from a density.
    if certificate.posterior is not None and certificate.member_samples is not None:
        drawable = certificate.posterior > 0
        sizes = certificate.member_samples[drawable]
        typical = np.exp(np.sum(certificate.posterior[drawable] * np.log(sizes)))
        fewest = sizes.min()
    log_delta = certificate._evidence.selection.log_delta
    log_level = averages.maurer_log_level(np.array(certificate.kl), np.array(typical), log_delta)
    risk = min(average / certificate.max_loss, 1)
    return certificate.max_loss * float(tails.chernoff(risk, fewest, log_level))


def _cells(entry: Entry, column: str, *, percent: bool, digits: int | None) -> list[str]:
    """Return a column's mean and any spread, or an interval's ends. Nothing if there is none."""
    if column == "interval":
        if entry.status == "void":
            return []
        return interval_ends(*entry.interval(), percent=percent, digits=digits)
    side: Side | None = None
    if column == "bound":
        side = entry.lead.side
    elif column.endswith("bound"):
        side = "upper"
    values = entry.test_risks if column == "test_risk" else entry.column(column)
    if values is None or (side and entry.status == "void"):
        return []
    mean = _mean(values)
    shown = number(mean, percent=percent, side=side, digits=digits)
    if values.size == 1 or math.isnan(mean):
        return [shown]
    _, _, decimals = shown.rstrip("%").partition(".")
    spread = float(np.std(values, ddof=1))
    return [shown, number(spread, percent=percent, digits=len(decimals))]


def _remark(entry: Entry) -> str:
    """Say in a word or two what a reader must know about a row."""
    remarks = []
    if entry.status == "void":
        remarks.append("no guarantee")
    elif entry.status == "indicative":
        remarks.append("not guaranteed")
    elif any(repeat.caveats for repeat in entry.certificates):
        remarks.append("see caveats")
    if entry.n_failed:
        n_repeats = entry.n_failed + len(entry.certificates)
        remarks.append(f"{entry.n_failed} of {n_repeats} repeats failed")
    return ", ".join(remarks)


def _confidence(entry: Entry) -> str:
    words = []
    if entry.status == "guaranteed":
        words.append(confidence(entry.evidence.selection.delta))
        if entry.evidence.is_anytime:
            words[0] += " anytime"
    if entry.evidence.unit == "group":
        words.append("per group")
    if entry.evidence.is_weighted:
        words.append("weighted")
    if _remark(entry):
        words.append(_remark(entry))
    return ", ".join(words)


def _word_claim(entry: Entry, columns: list[str]) -> str:
    if "interval" in columns and "bound" not in columns:  # Nothing in the row has one side.
        return entry.claim
    return f"{entry.claim}, {AT[entry.lead.side]}"


def _check_columns(columns: Sequence[str] | None, entries: list[Entry]) -> list[str]:
    """Check the user's choice of figures, or make the usual one."""
    if columns is None:
        if any(entry.test_risks is not None for entry in entries):
            return [*_USUAL, "test_risk"]
        return list(_USUAL)
    chosen = [columns] if isinstance(columns, str) or not np.iterable(columns) else columns
    rows = " (to choose the rows, pass metrics)"
    checked = [validation.check_option("Each of columns", name, _HEADINGS, rows) for name in chosen]
    if not checked or len(set(checked)) < len(checked):
        raise validation.invalid("columns", columns, "at least one name, and none twice")
    return checked


def _csv(
    entries: list[Entry],
    names: list[str],
    columns: list[str],
    digits: int | None,
    escape: Callable[[str], str],
    renamed: Mapping[str, str],
) -> str:
    """Write plain numbers, with the mean and the spread in columns of their own."""
    digits = 6 if digits is None else digits + 2
    has_claims = not all(entry.is_plain for entry in entries)
    head = list(map(escape, names))
    for column in columns:
        suffixes = ("low", "high") if column == "interval" else ("mean", "std")
        head += [f"{renamed.get(column, column)}_{suffix}" for suffix in suffixes]
    head += [renamed.get("loss", "loss"), "unit", "delta", "n_repeats", "remark"]
    if has_claims:
        head.append("claim")
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(head)
    for entry in entries:
        row: list[object] = list(map(escape, entry.names))
        for column in columns:
            cells = _cells(entry, column, percent=False, digits=digits)
            row += [cell.replace("n/a", "") for cell in cells]
            row += [""] * (2 - len(cells))
        row += [entry.lead.risk, entry.evidence.unit, entry.evidence.selection.delta]
        remarks = ["weighted"] if entry.evidence.is_weighted else []
        if _remark(entry):
            remarks.append(_remark(entry))
        row += [len(entry.certificates), ", ".join(remarks)]
        if has_claims:
            row.append(escape(_word_claim(entry, columns)))
        writer.writerow(row)
    return text.getvalue()


def _frame(text: str, n_names: int) -> Any:  # noqa: ANN401
    """Read the CSV into pandas, with the names as they are."""
    try:
        import pandas as pd  # type: ignore[import-untyped]
    except ImportError as error:
        raise ImportError("format='frame' needs pandas: pip install pandas") from error
    types = dict.fromkeys(range(n_names), str)
    return pd.read_csv(io.StringIO(text), dtype=types, keep_default_na=False, na_values=[""])


def _grid(
    entries: list[Entry],
    names: list[str],
    columns: list[str],
    digits: int | None,
    escape: Callable[[str], str],
    plus_minus: str,
) -> list[list[str]]:
    """Return the heading and the rows, escaped."""
    has_claims = not all(entry.is_plain for entry in entries)
    # A row may show figures that have no guarantee. It then says so before anything else.
    has_standing = any(entry.status == "indicative" for entry in entries)
    head = list(map(escape, names))
    if has_standing:
        head.insert(0, "Standing")
    if has_claims:
        head.append("Claim")
    rows = [[*head, *map(_HEADINGS.__getitem__, columns), "Confidence"]]
    for entry in entries:
        row = list(map(escape, entry.names))
        if has_standing:
            row.insert(0, "guaranteed" if entry.status == "guaranteed" else _remark(entry))
        if has_claims:
            row.append(escape(_word_claim(entry, columns)))
        for column in columns:
            cells = _cells(entry, column, percent=entry.is_share, digits=digits)
            if not cells and column != "test_risk":
                cells = ["void"]
            between = " to " if column == "interval" else plus_minus
            row.append(between.join(map(escape, cells)))
        row.append(escape(_confidence(entry)))
        rows.append(row)
    return rows


def _markdown(rows: list[list[str]], n_names: int) -> str:
    """Pad the cells into a table, with names to the left and figures to the right."""
    columns = []
    for i, (head, *cells) in enumerate(zip(*rows, strict=True)):
        width = max(3, len(head), *map(len, cells))
        if i < n_names:
            columns.append([cell.ljust(width) for cell in (head, "-" * width, *cells)])
        else:
            columns.append([cell.rjust(width) for cell in (head, ":".rjust(width, "-"), *cells)])
    return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))


def _text(rows: list[list[str]], n_names: int) -> str:
    """Pad the cells into columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        names = map(str.ljust, row[:n_names], widths)
        figures = map(str.rjust, row[n_names:], widths[n_names:])
        lines.append("  ".join([*names, *figures]) + "\n")
    return "".join(lines)


def _latex(rows: list[list[str]], n_names: int) -> str:
    """Join the cells into a tabular."""
    head, *body = (" & ".join(row) + r" \\" for row in rows)
    alignment = "l" * n_names + "r" * (len(rows[0]) - n_names)
    begin = rf"\begin{{tabular}}{{{alignment}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


_MARKUP = {
    "latex": (escape_latex, r" $\pm$ ", _latex),
    "markdown": (escape_markdown, " ± ", _markdown),
    "text": (one_line, " ± ", _text),
}
FORMATS = *_MARKUP, "csv", "frame"


def write_table(
    entries: list[Entry],
    format: str,
    names: list[str],
    columns: Sequence[str] | None,
    digits: int | None,
) -> Any:  # noqa: ANN401
    """Write a row for each entry, under one heading for each of its names."""
    is_usual = columns is None
    columns = _check_columns(columns, entries)
    if format == "csv":
        return _csv(entries, names, columns, digits, escape_spreadsheet, {})
    if format == "frame":
        renamed = {} if all(entry.is_plain for entry in entries) else _NEUTRAL
        return _frame(_csv(entries, names, columns, digits, str, renamed), len(names))
    if is_usual and all(np.isnan(entry.column("average_bound")).all() for entry in entries):
        columns.remove("average_bound")
    escape, plus_minus, lay_out = _MARKUP[format]
    rows = _grid(entries, names, columns, digits, escape, plus_minus)
    return lay_out(rows, len(rows[0]) - len(columns) - 1)

"""The tables of a printout: a row of figures, the classes, and the subgroups."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, groupby, islice
from operator import attrgetter

from .._certificate.claims import OF_EVERY_CLASS, Claim, name_subject
from .._certificate.record import CertificateRecord
from .._metrics import PRECISION, RECALL, metric_named
from .._metrics.base import Metric, Side
from .._metrics.measurements import SUBGROUPS
from .._typing import Subject
from .statements import AT, figures, is_of_subgroups, too_small, weakest_few
from .text import Grid, Row, fits, number, one_line, shorten

MAX_LINES = 20
_MOST_SUBJECTS = 10  # The classes or the subgroups in one grid.
_WIDEST = 40


def figure_row(
    name: str, observed: float, bound: float, note: str = "", *, percent: bool, side: Side = "upper"
) -> Row:
    """Format one line of the table."""
    shown = number(observed, percent=percent)
    return name, shown, number(bound, percent=percent, side=side), note


def capped(lines: Iterable[Row], count: int, width: int = 4) -> Grid:
    """Return the first of many lines, and one that counts the rest."""
    shown = list(islice(lines, MAX_LINES))
    if count > len(shown):
        blanks = [""] * (width - 1)
        shown.append((f"and {count - len(shown):,} more", *blanks))
    return shown


def with_remark(row: Row, remark: str) -> Row:
    return *row[:-1], remark


def short(name: object) -> str:
    return shorten(one_line(name), _WIDEST)


def class_claims(certificate: CertificateRecord, rate: Metric) -> list[Claim]:
    """Return a rate's claims that are made for every class."""
    usual = (claim for claim in certificate.claims if claim.family in OF_EVERY_CLASS)
    return [claim for claim in usual if claim.risk == rate.name]


def class_grids(certificate: CertificateRecord) -> list[Grid]:
    """Lay out each class as a classification report does, with a bound after each figure."""
    recalls = class_claims(certificate, RECALL)
    if not recalls:
        return []
    precisions = {claim.on: figures(claim) for claim in class_claims(certificate, PRECISION)}
    head = "Class", "precision", "at least", "recall", "at least", f"{certificate.unit}s", ""
    lines = []
    for recall in weakest_few(recalls, _MOST_SUBJECTS):
        precision = precisions.get(recall.on, ("", ""))
        lines.append((short(recall.on), *precision, *figures(recall), f"{recall.n_samples:,}", ""))
    return [[head, *capped(lines, len(recalls), len(head))]]


def _subgroup_grid(certificate: CertificateRecord, family: list[Claim], title: str) -> Grid:
    """Lay out one family. Of many subgroups, those that are too small are left out first."""
    too_few = f"too few {certificate.unit}s to tell"
    small = []
    large = []
    for claim in family:
        if too_small(claim, certificate.log_level, len(family)):
            small.append(claim)
        else:
            large.append(claim)
    lines = [_subgroup_row(claim, "") for claim in weakest_few(large, _MOST_SUBJECTS)]
    room = _MOST_SUBJECTS - len(lines)
    lines += [_subgroup_row(claim, too_few) for claim in small[:room]]

    first = family[0]
    name = metric_named(first.risk).wording
    if first.on is not None:
        name += f" on {first.on!r}"
    head = title, one_line(name), AT[first.side], f"{certificate.unit}s", "these hold together"
    grid = [head, *capped(lines, len(family), len(head))]
    if len(small) > room:
        grid[-1] = with_remark(grid[-1], f"{len(small) - room:,} with {too_few}")
    return grid


def _subgroup_row(claim: Claim, remark: str) -> Row:
    return short(name_subject(claim.subgroup)), *figures(claim), f"{claim.n_samples:,}", remark


def _side_by_side(families: list[list[Claim]], title: str) -> Grid:
    """Lay out several metrics, each with its observed figure and then its bounds."""
    columns: dict[tuple[str, str], dict[Subject, str]] = defaultdict(dict)
    for claim in chain(*families):
        observed, bound = figures(claim)
        columns[claim.risk, _heading(claim)][claim.subgroup] = observed
        columns[claim.risk, AT[claim.side]][claim.subgroup] = bound
    longest = max(families, key=len)
    lines = []
    for claim in weakest_few(longest, _MOST_SUBJECTS):
        cells = [column.get(claim.subgroup, "") for column in columns.values()]
        lines.append((shorten(one_line(name_subject(claim.subgroup)), 20), *cells, ""))
    head = title, *(heading for _, heading in columns), ""
    return [head, *capped(lines, len(longest), len(head))]


def _heading(claim: Claim) -> str:
    return metric_named(claim.risk).wording.replace(" minus the baseline's", " change")


def subgroup_grids(certificate: CertificateRecord, title: str = "Subgroup") -> list[Grid]:
    """Give a grid to each of a few families. More must share one, or as few as the width allows."""
    grouped = groupby(filter(is_of_subgroups, certificate.claims), attrgetter("family"))
    families = [list(claims) for _, claims in grouped]
    families.sort(key=lambda family: family[0].family == SUBGROUPS)  # Those asked for come first.
    if len(families) <= 2:
        return [_subgroup_grid(certificate, family, title) for family in families]
    grids: list[Grid] = []
    in_last: list[list[Claim]] = []
    for _, sides in groupby(families, lambda family: family[0].risk):
        of_metric = list(sides)
        wider = _side_by_side(in_last + of_metric, title)
        if grids and fits(wider):
            in_last += of_metric
            grids[-1] = wider
        else:
            in_last = of_metric
            grids.append(_side_by_side(of_metric, title))
    return grids

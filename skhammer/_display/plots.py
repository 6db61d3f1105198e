"""Pictures of claims, of a pool and its temperature, of a threshold, and of repeats."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from .._certificate.claims import Claim
from .._certificate.draw import PoolDraw
from .._certificate.evidence import Evidence
from .._certificate.intervals import interval_of
from .._certificate.record import CertificateRecord
from .._certificate.threshold_draw import ThresholdDraw
from .._metrics import metric_named
from .._metrics.counts import Counts
from .._metrics.rates import Rate
from .._metrics.targets import Confusion
from .._stats import posteriors
from .._stats.gaffke import GAFFKE
from .._typing import Floats
from .statements import figures, first_of_repeats, weakest_few, word_claim, word_interval
from .tables import Entry
from .text import capital, confidence, escape_matplotlib, number, shorten

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis


_OBSERVED = "#555555"
_BOUND = "#0072B2"
_AVERAGE = "#E69F00"
_DRAWN = "#D55E00"
_MARKS = {"guaranteed": "", "indicative": " (not guaranteed)", "void": " (no guarantee, not shown)"}
_SIGNS = {"upper": "≤", "lower": "≥"}
_PER_KIND = 12


def _set_plain(axis: Axis, text: str) -> None:
    """Label an axis with words that may be the user's."""
    text = escape_matplotlib(capital(text))
    axis.set_label_text(text, usetex=False, parse_math=True)


def _as_percent(axis: Axis) -> None:
    """Give each tick the decimals that it needs, which suits a scale of any kind."""
    axis.set_major_formatter(lambda value, _: f"{round(100 * value, 10):zg}%")
    axis.set_minor_formatter("")


def _add_legend(
    ax: Axes, handles: Sequence[Artist], labels: list[str] | None = None, gap: float = 0
) -> None:
    """Put the legend above the axes, where it hides no data, and `gap` lines of text higher."""
    from matplotlib.transforms import offset_copy

    # Passed by hand, since Matplotlib's own collection drops labels that start with "_".
    figure: Any = ax.figure
    legend = ax.legend(
        handles,
        [" "] * len(handles),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        bbox_transform=offset_copy(ax.transAxes, figure, y=12 * gap, units="points"),
        ncols=2,
        frameon=False,
        fontsize="small",
    )
    if labels is None:
        labels = [str(handle.get_label()) for handle in handles]
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=escape_matplotlib(label), usetex=False, parse_math=True)


def _label_risk(ax: Axes, certificate: CertificateRecord) -> None:
    """Label the y axis with the risk that the members were drawn by."""
    evidence = certificate._evidence
    lead = certificate.claims[0]
    name = word_claim(lead, evidence)
    if lead.side == "lower":
        name = f"1 - {name}"
    _set_plain(ax.yaxis, name + _MARKS[evidence.selection.status])
    if evidence.lead.metric.is_share:
        _as_percent(ax.yaxis)


def _from_zero(ax: Axes, axis: str) -> None:
    """Start an axis at 0, if its scale has such a point."""
    if getattr(ax, f"get_{axis}scale")() == "linear":
        getattr(ax, f"set_{axis}lim")(0, None)


def _diagonal(ax: Axes) -> Artist:
    """Draw y = x, on any scale."""
    style: dict[str, Any] = {"color": _OBSERVED, "linestyle": ":"}
    if ax.get_xscale() == ax.get_yscale() == "linear":
        return ax.axline((0, 0), slope=1, **style)
    ends = [*ax.get_xlim(), *ax.get_ylim()]
    points = np.geomspace(min(end for end in ends if end > 0) / 10, max(ends), 200)
    return ax.plot(points, points, **style)[0]


def claims_to_draw(certificate: CertificateRecord) -> list[Claim]:
    """Return the claims, but of many classes or subgroups only the weakest."""
    claims = []
    for _, alike in groupby(first_of_repeats(certificate.claims), attrgetter("risk", "family")):
        claims += weakest_few(list(alike), _PER_KIND)
    return claims


def _is_share(claim: Claim) -> bool:
    return metric_named(claim.risk).is_share


def draw_claims(certificate: CertificateRecord, ax: Axes, *, intervals: bool) -> None:
    """Draw a line for each claim. Costs beside rates get a scale of their own, at the top."""
    evidence = certificate._evidence
    claims = claims_to_draw(certificate)
    costs = [claim for claim in claims if not _is_share(claim)]
    has_rates = len(costs) < len(claims)
    cost_ax = ax.twiny() if costs and has_rates else ax
    bound_style: dict[str, Any] = {"color": _BOUND, "markersize": 12, "markeredgewidth": 2}
    labels = []
    ax.set_yscale("linear")  # It only lists the claims.
    for row, claim in enumerate(claims):
        axes = ax if _is_share(claim) else cost_ax
        ends = [claim.bound]
        shown = _shown(claim)
        if intervals:
            ends = list(interval_of(evidence, claim))
            shown = f"({word_interval(*ends, percent=_is_share(claim))})"
        line = ends if intervals else [claim.observed, claim.bound]
        axes.plot(line, [row, row], color=_BOUND)
        axes.plot(ends, [row] * len(ends), "|", **bound_style)
        axes.plot(claim.observed, row, "o", color=_OBSERVED, markersize=5)
        name = capital(shorten(word_claim(claim, evidence), 60))
        labels.append(escape_matplotlib(f"{name} {shown}"))
    ax.set_yticks(range(len(claims)), labels, usetex=False, parse_math=True)
    ax.set_ylim(len(claims) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)

    mark = _MARKS[evidence.selection.status]
    note = mark
    n_hidden = len(first_of_repeats(certificate.claims)) - len(claims)
    if n_hidden:
        note += f"; {n_hidden:,} stronger claims not shown"
    if has_rates:
        _as_percent(ax.xaxis)
        _set_plain(ax.xaxis, f"rate{note}")
        note = ""
    if costs:
        _set_plain(cost_ax.xaxis, word_claim(costs[0], evidence) + note)
    if certificate.guaranteed:
        mark = f", at {confidence(certificate.delta)} confidence"
    handles = ax.plot([], [], "o", color=_OBSERVED, label="Observed")
    kind = "Interval" if intervals else "Bound"
    handles += ax.plot([], [], "|", label=f"{kind}{mark}", **bound_style)
    _add_legend(cost_ax, handles, gap=0 if cost_ax is ax else 2.5)


def draw_comparison(entries: Sequence[Entry], ax: Axes) -> None:
    """Draw each model's interval. The first is the winner's, which pays for the choice."""
    labels = []
    for row, entry in enumerate(entries):
        name, standing = entry.names
        ax.plot(entry.interval(), [row, row], "|-", color=_BOUND, markersize=12, markeredgewidth=2)
        ax.plot(entry.lead.observed, row, "o", color=_OBSERVED, markersize=5)
        labels.append(escape_matplotlib(f"{shorten(name, 40)} ({standing})"))
    ax.set_yticks(range(len(entries)), labels, usetex=False, parse_math=True)
    ax.set_ylim(len(entries) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)
    if entries[0].is_share:
        _as_percent(ax.xaxis)
    level = confidence(entries[0].evidence.selection.delta)
    _set_plain(ax.xaxis, f"{entries[0].claim}, with its interval at {level} confidence")


def _shown(claim: Claim) -> str:
    _, bound = figures(claim)
    return f"{_SIGNS[claim.side]} {bound}"


def draw_pool(certificate: CertificateRecord, draw: PoolDraw, ax: Axes) -> None:
    """Draw each member's observed risk and bound, over the posterior."""
    evidence = certificate._evidence
    risks = draw.pool.metric.observed_loss(draw.pool.counts)
    uppers = draw.uppers_if_drawn()
    uppers[draw.member] = evidence.upper(evidence.lead).item()  # A file has no other's histogram.
    order = np.lexsort((-draw.posterior, risks))
    order = order[(draw.pool.counts.sizes[order] > 0) | (order == draw.member)]
    ranks = np.arange(1, order.size + 1)
    is_large = order.size > 100
    dots: dict[str, Any] = {"linestyle": "none", "markersize": 2 if is_large else 6}
    handles: list[Artist] = []
    handles += ax.plot(ranks, risks[order], "o", color=_OBSERVED, label="Observed", **dots)
    handles += ax.plot(ranks, uppers[order], "v", color=_BOUND, label="Bound if drawn", **dots)

    rank = ranks[order == draw.member].item()
    shown = number(uppers[draw.member], percent=draw.pool.metric.is_share, side="upper")
    (drawn,) = ax.plot(
        [rank, rank],
        [risks[draw.member], uppers[draw.member]],
        "o-",
        color=_DRAWN,
        markersize=11,
        fillstyle="none",
        label=f"Drawn: member {draw.member}, bound {shown}",
    )
    twin = ax.twinx()
    mass = twin.stairs(
        draw.posterior[order],
        np.arange(order.size + 1) + 0.5,
        fill=True,
        color=_AVERAGE,
        alpha=0.35,
        label="Posterior (right axis)",
    )
    twin.set(ylabel="Probability of being drawn", ylim=(0, 1.05 * draw.posterior.max()))
    ax.set_zorder(twin.get_zorder() + 1)
    ax.patch.set_visible(False)
    if is_large:  # The posterior sits on the first few ranks.
        ax.set_xscale("log")
        ax.set_xlim(left=0.8)
    elif ax.get_xscale() == "linear":
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set_xlabel("Members, ranked by observed risk")
    _from_zero(ax, "y")
    _label_risk(ax, certificate)
    _add_legend(ax, [*handles, mass, drawn])


def draw_temperature(certificate: CertificateRecord, draw: PoolDraw, ax: Axes) -> None:
    """Draw both bounds over the Gibbs posteriors, from the best member to the prior."""
    pool = draw.pool
    max_loss = pool.metric.max_loss
    hypotheses = pool.hypotheses(draw.log_delta)
    low, high = posteriors.temperature_range(hypotheses)
    used = []
    if draw.temperature is not None and np.isfinite(draw.temperature):
        used.append(draw.temperature)
    ends = [low * max_loss, max(high / 300, low * 100) * max_loss, *used]
    grid = np.unique([*np.geomspace(min(ends), max(ends), 60), *used])
    pointwise = max_loss * posteriors.expected_gibbs_bounds(hypotheses, grid / max_loss)
    average_bounds = []
    average_risks = []
    for temperature in grid:
        averages = pool.averages(pool.gibbs(temperature), draw.log_delta)
        average_bounds.append(averages.average_bound)
        average_risks.append(averages.average_empirical_risk)

    label = "Pointwise bound, mean over draws"
    if pool.method == GAFFKE:
        label += " (by Chernoff)"  # The curve goes by the totals alone.
    handles = ax.plot(grid, pointwise, color=_BOUND, label=label)
    handles += ax.plot(grid, average_bounds, color=_AVERAGE, label="Average bound (Corollary 3.2)")
    handles += ax.plot(grid, average_risks, color=_OBSERVED, label="Observed, mean")
    if used:
        handles.append(ax.axvline(used[0], color=_DRAWN, linestyle="--", label="Temperature used"))
    ax.set(xscale="log", xlabel="Temperature")
    _label_risk(ax, certificate)
    _add_legend(ax, handles)


def _read_curve(evidence: Evidence) -> tuple[float, list[Confusion]]:
    """Return the threshold, and the counts at it and at others."""
    facts = evidence.detail("threshold")
    try:
        columns = [facts["curve"][name] for name in Confusion._fields]
        table = np.array(columns, dtype=np.int64)
        return float(facts["value"]), list(map(Confusion._make, table.T.tolist()))
    except (LookupError, TypeError, ValueError):
        raise ValueError("This certificate holds no trade-off curve that can be read.") from None


def _along(curve: list[Confusion], rate: Rate) -> Floats:
    return rate.observed(Counts.join([point.counts(rate) for point in curve]))


def draw_trade_off(certificate: CertificateRecord, draw: ThresholdDraw, ax: Axes) -> None:
    """Draw the target's figure against its price on the held-out rows, and what is proved."""
    evidence = certificate._evidence
    threshold, curve = _read_curve(evidence)
    asked = draw.proof["target"]
    lead, price = certificate.claims[:2]
    prices = _along(curve, draw.target.price)
    leads = _along(curve, draw.target.claim)
    handles = ax.plot(prices, leads, color=_OBSERVED, label="Held-out rows, at each threshold")
    label = f"Target, {100 * asked:g}%"
    handles.append(ax.axhline(asked, color=_BOUND, linestyle="--", label=label))
    label = f"Threshold, {threshold:.4g}"
    handles += ax.plot(price.observed, lead.observed, "o", color=_DRAWN, label=label)
    label = f"Bounds: {_shown(lead)}, at {_shown(price)}"
    handles += ax.plot(price.bound, lead.bound, "s", color=_BOUND, label=label)
    ax.plot(
        [price.observed, price.bound, price.bound],
        [lead.observed, lead.observed, lead.bound],
        color=_BOUND,
        linestyle=":",
        linewidth=1,
    )
    _set_plain(ax.xaxis, word_claim(price, evidence))
    _set_plain(ax.yaxis, word_claim(lead, evidence) + _MARKS[draw.status])
    _as_percent(ax.xaxis)
    _as_percent(ax.yaxis)
    _add_legend(ax, handles)


def draw_repeats(entries: list[Entry], ax: Axes) -> None:
    """Draw each repeat's bounds against its test risk."""
    handles: list[Artist] = []
    labels = []
    for i, entry in enumerate(entries):
        name = ", ".join(entry.names) or "Repeats"
        if entry.test_risks is None:
            raise ValueError(f"{name!r} has no test errors. Pass the result of cross_certify.")
        style: dict[str, Any] = {
            "color": f"C{i}",
            "linestyle": "none",
            "marker": "osD^v"[i // 10 % 5],
            "clip_on": False,
        }
        shown = np.full(entry.test_risks.size, entry.status != "void")
        risks = entry.test_risks[shown]
        handles += ax.plot(risks, entry.column("bound")[shown], **style)
        ax.plot(risks, entry.column("average_bound")[shown], fillstyle="none", **style)
        if not entry.is_plain:
            name += f" ({entry.claim})"
        labels.append(name + _MARKS[entry.status])
    for fill, label in ("full", "Pointwise bound"), ("none", "Average bound"):
        handles += ax.plot([], [], "o", color=_OBSERVED, fillstyle=fill)
        labels.append(label)
    ax.set(xlabel="Risk on the test rows", ylabel="Bound")
    _from_zero(ax, "x")
    _from_zero(ax, "y")
    handles.append(_diagonal(ax))
    if any(entry.lead.side == "lower" for entry in entries):
        ax.set_xlabel("Result on the test rows")
    if all(entry.is_plain and entry.is_share for entry in entries):
        _set_plain(ax.xaxis, f"{entries[0].claim} on the test rows")
        _as_percent(ax.xaxis)
        _as_percent(ax.yaxis)
    _add_legend(ax, handles, [*labels, "Bound = test result"])

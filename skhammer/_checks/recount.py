"""Check that the estimator which is returned does what was measured, whatever its batch."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from .._certificate.claims import Caveat
from .._certificate.io import provenance
from .._certificate.record import CertificateRecord, stored_fields
from .._data.columns import LabelColumn, digest_of_columns
from .._data.dataset import Dataset
from .._fitting.predictions import predict_batches, predict_rows, read_scores, threshold_outcomes
from .._fitting.wrappers import layers
from .._metrics.base import SCORES, Input
from .._metrics.counts import Counts, Predictions
from .._metrics.measurements import MetricSet
from .._metrics.targets import Confusion
from .._typing import Bools, Classifier, Floats, Labels, Rows

_PROBE_ROWS = 256
_NEIGHBOUR_ROWS = 10_000
_REPEATS = 4  # A model that is seldom random may repeat itself once by chance.
_ROUNDING = 1e-6  # Of a total, summed in another order.
_DEVIATIONS = 6  # The drawn member's luck is up to about three of them, and chance the rest.


@dataclass(frozen=True)
class PredictionCheck:
    """The counts to certify, the predictions behind the check, and what it found."""

    counts: Sequence[Counts]
    predictions: Predictions | None = None
    caveats: tuple[Caveat, ...] = ()
    is_recount: bool = False  # Whether the counts are new ones, worse than were measured.


def _gap(one: Sequence[Counts], other: Sequence[Counts], metrics: MetricSet) -> float:
    """Return a lower bound on the number of rows that two counts saw predicted differently."""
    triples = (x for x in zip(one, other, metrics.of_members, strict=True) if x[2].adds_up)
    return max(np.abs(a.totals - b.totals).max(initial=0) / m.max_loss for a, b, m in triples)


def _probes(predicted: Labels) -> list[Rows]:
    """Choose rows that were predicted alike: batches as unlike a random one as can be had."""
    classes, counts = np.unique(predicted, return_counts=True)
    size = min(_PROBE_ROWS, max(predicted.size // 2, 1))
    ends = dict.fromkeys(classes[np.argsort(counts, kind="stable")][[-1, 0]])
    return [np.flatnonzero(predicted == each)[:size] for each in ends]


def _is_worse_anywhere(one: Sequence[Counts], other: Sequence[Counts]) -> bool:
    return any((a.totals > b.totals + _ROUNDING).any() for a, b in zip(one, other, strict=True))


def last_bits(n_rows: int) -> int:
    """Count the predictions that rounding alone may change."""
    return 2 + n_rows // 1000


def _is_too_far(gap: float, n_rows: int, noise: int) -> bool:
    """Tell whether two counts differ by more than rounding and the model's own noise explain."""
    return gap > last_bits(n_rows) + _DEVIATIONS * math.sqrt(noise)


def _mismatch(how: str) -> Caveat:
    return Caveat(
        f"The returned estimator is not the model that was measured, which voids the bound: {how}. "
        "Check that predict is not overridden, that it does not depend on the order of the rows, "
        "and that members share no object and change no data.",
        "void",
        warns=True,
    )


def _mixed_rows(moved: Bools, varies: Bools) -> Iterator[Caveat]:
    """Notice more changed predictions in a probe than the model's own noise explains."""
    expected = int(varies.sum())
    if moved.sum() > 2 + moved.size // 50 + expected + _DEVIATIONS * math.sqrt(expected):
        text = (
            f"{moved.sum()} of {moved.size} predictions changed when their rows were passed "
            "without the others, so the bound is not guaranteed. Replace any step that looks at "
            "the whole batch, such as FunctionTransformer(scale), by a fitted one."
        )
        yield Caveat(text, warns=True)


def _first_mixed(probes: Sequence[Rows], moved: list[Bools], varies: Bools) -> tuple[Caveat, ...]:
    pairs = zip(probes, moved, strict=True)
    return tuple(each for at, flags in pairs for each in _mixed_rows(flags, varies[at]))[:1]


def _is_random(predict: Callable[[Rows], Labels], rows: Rows) -> bool:
    """Tell whether a row gets several labels among copies of itself, away from the batch's ends."""
    middle = slice(_PROBE_ROWS // 4, -_PROBE_ROWS // 4)
    return any(np.unique(predict(np.full(_PROBE_ROWS, x))[middle]).size > 1 for x in rows[:8])


def _check_neighbours(predict: Callable[[Rows], Labels], predicted: Labels) -> Iterator[Caveat]:
    """Notice a model that leans on nearby rows, which a new order alone makes look random.

    Each row keeps its place while half of the others move. Noise from a seed then stays as it was,
    unless the rows decide how many numbers are drawn.
    """
    every, rng = np.arange(predicted.size), np.random.default_rng(0)
    moved = np.zeros(every.size, dtype=bool)
    halves = np.array_split(rng.permutation(every), 2)
    for kept, others in halves, halves[::-1]:
        at = every.copy()
        at[others] = np.roll(others, 1)
        moved[kept] = (predict(at) != predicted)[kept]
    repeats = (int(np.sum(predict(every) != predicted)) for _ in range(_REPEATS))
    beyond = (_is_too_far(moved.sum() - noise, every.size, noise) for noise in chain([0], repeats))
    if all(beyond) and not _is_random(predict, np.flatnonzero(moved)):
        text = (
            f"{moved.sum()} of {moved.size} predictions changed when the rows around them did, so "
            "the bound is not guaranteed. Remove any step that depends on the order of the rows, "
            "such as a rolling mean."
        )
        yield Caveat(text, warns=True)


def _compare(
    model: Classifier, data: Dataset, held_out: Rows, measured: Sequence[Counts]
) -> PredictionCheck:
    """Count again in a random order, where a model cannot lean on neighbouring rows."""
    order = np.random.default_rng(0).permutation(held_out.size)
    rows = held_out[order]
    parts = list(predict_batches(model, data, rows))
    counted, seen = data.metrics.count(parts), Predictions.join(parts)
    gap, probes = _gap(measured, counted, data.metrics), _probes(seen.predicted)

    def predict(at: Rows) -> Labels:
        return predict_rows(model, data, rows[at]).predicted

    moved = [predict(at) != seen.predicted[at] for at in probes]
    is_worse = _is_worse_anywhere(counted, measured)
    if gap < _ROUNDING and not is_worse and not any(each.any() for each in moved):
        return PredictionCheck(measured, seen)

    # The same rows once more show how much the model varies by itself.
    varies = predict_rows(model, data, held_out).predicted[order] != seen.predicted
    noise = int(varies.sum())
    if _is_too_far(gap, rows.size, noise):
        at = data.metrics.of_members.index(data.metrics.overall)
        how = (
            f"on its {measured[at].size:,} held-out {data.unit}s the "
            f"{data.metrics.overall.wording} was {measured[at].mean:.4g}, but predict gives "
            f"{counted[at].mean:.4g}, or errs on other classes"
        )
        return PredictionCheck(measured, None, (_mismatch(how),))
    found = _first_mixed(probes, moved, varies)
    if noise > last_bits(rows.size) and not found:
        found = tuple(_check_neighbours(predict, seen.predicted))
    use_recount = noise <= last_bits(rows.size) and is_worse
    return PredictionCheck(counted if use_recount else measured, seen, found, use_recount)


def check_predictions(
    model: Classifier, data: Dataset, rows: Rows, measured: Sequence[Counts]
) -> PredictionCheck:
    """Predict the held-out rows again, in this process, and compare with their counts."""
    try:
        return _compare(model, data, rows, measured)
    except Exception as error:  # The fit is kept, since it may have taken hours.
        how = f"predict raised {type(error).__name__} on its held-out rows ({error})"
        return PredictionCheck(measured, None, (_mismatch(how),))


def check_batches(predict: Callable[[Rows], Labels], predicted: Labels) -> Iterator[Caveat]:
    """Notice a finished model that leans on the other rows of a batch."""
    rng, size = np.random.default_rng(0), predicted.size
    probes = [*_probes(predicted), rng.choice(size, min(size, _PROBE_ROWS), replace=False)]
    moved = [predict(at) != predicted[at] for at in probes]
    if any(each.any() for each in moved):
        found = _first_mixed(probes, moved, predict(np.arange(size)) != predicted)
        mixed = rng.choice(size, min(size, _NEIGHBOUR_ROWS), replace=False)
        yield from found or _check_neighbours(lambda at: predict(mixed[at]), predict(mixed))


def _check_score_batches(score: Callable[[Rows], Floats], scores: Floats) -> tuple[Caveat, ...]:
    """Notice scores that are scaled or ranked within their batch. The extremes show it best."""
    order, size = np.argsort(scores), min(_PROBE_ROWS, max(scores.size // 2, 1))
    probes, slack = [order[:size], order[-size:]], 1e-4 * np.median(np.abs(scores)) + 1e-6

    def moved(at: Rows) -> Bools:
        return ~np.isclose(score(at), scores[at], rtol=1e-3, atol=slack)

    changes = list(map(moved, probes))
    if not any(each.any() for each in changes):
        return ()
    return _first_mixed(probes, changes, moved(np.arange(scores.size)))


def add_scores(
    model: object, data: Dataset, seen: Predictions, *, raises: bool
) -> tuple[MetricSet, Predictions, list[Caveat]]:
    """Read the scores that the metrics need. A doubt about them voids only those metrics."""
    metrics, caveats = data.metrics, []
    for name in sorted({each for metric in metrics.every for each in metric.needs & SCORES}):
        users = [metric for metric in metrics.every if name in metric.needs]

        def score(at: Rows, name: Input = name, rows: Rows = seen.rows) -> Floats:
            return read_scores(model, name, data, rows[at])

        try:
            if (scores := getattr(seen, name)) is None:
                scores = score(np.arange(seen.rows.size))
            scored = replace(seen, **{name: scores})
            if not raises:  # Counting may refuse the scores too.
                users[0].count(scored)
            seen, doubts = scored, _check_score_batches(score, scores)
        except Exception as error:  # A fit is kept, as above.
            if raises:
                raise
            text = f"reading them raised {type(error).__name__} ({error}), so it is not guaranteed."
            doubts = (Caveat(text, warns=True),)
        for doubt in doubts:
            doubt = replace(doubt, text=f"In the scores for the {users[0].wording}, {doubt.text}")
            if metrics.lead not in users:
                metrics = replace(metrics, unproved=(*metrics.unproved, *users))
                doubt = only_about(doubt, f"the {users[0].wording}")
            caveats.append(replace(doubt, warns=users[0] in metrics.requested))
    return metrics, seen, caveats


def only_about(caveat: Caveat, claim: str) -> Caveat:
    """Reword a caveat whose one claim is left trivial, so that it takes nothing from the others."""
    only = f"That is the bound on {claim} alone, which is left trivial."
    return replace(caveat, text=f"{caveat.text} {only}", status="guaranteed")


def check_answers(
    model: Classifier, data: Dataset, seen: Predictions, measured: Confusion
) -> tuple[Bools | None, list[Caveat]]:
    """Check which held-out rows are answered, as `predict` was checked, and return them."""

    def answers(at: Rows) -> Bools:
        return threshold_outcomes(model, data.X, seen.take(at), None)[0]

    try:
        answered = answers(every := np.arange(seen.rows.size))
        gap = int(np.abs(np.subtract(Confusion.of(answered, ~seen.wrong), measured)).max())
        if gap > last_bits(every.size):
            moved = predict_rows(model, data, seen.rows).predicted != seen.predicted
            if _is_too_far(gap, every.size, int(np.sum(moved | (answers(every) != answered)))):
                return None, [
                    _mismatch(f"answers differs on at least {gap:,} of its held-out rows")
                ]
        return answered, [
            replace(x, text=f"In answers, {x.text}") for x in check_batches(answers, answered)
        ]
    except Exception as error:  # The fit is kept, as above.
        return None, [
            _mismatch(f"answers raised {type(error).__name__} on its held-out rows ({error})")
        ]


def check_own_rows(model: object, name: str, labels: Labels, predicted: Labels) -> Iterator[Caveat]:
    """Notice a fitted hammer that is given the rows of its own fit, which its digest shows."""
    hammer = layers(model)[-1]
    certificate, rows = getattr(hammer, "certificate_", None), getattr(hammer, "held_out_", None)
    if not isinstance(certificate, CertificateRecord) or rows is None:
        return
    facts = provenance.facts_of(stored_fields(certificate).details)
    rows = np.arange(labels.size) if facts.get("n_rows") == labels.size else rows
    if (
        rows.size
        and rows[-1] < labels.size
        and facts.get("digest")
        == digest_of_columns(LabelColumn.of(labels[rows]), LabelColumn.of(predicted[rows]))
    ):
        text = (
            f"The {name} is a hammer estimator that was fitted or chosen on these very rows, so "
            "the bound is not guaranteed. Report its own certificate_, or pass fresh rows."
        )
        yield Caveat(text, warns=True)

"""Check that the model which is returned does what was measured, whatever its batch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._certificate.claims import Caveat
from .._data.dataset import Dataset
from .._fitting.predictions import predict_rows, threshold_outcomes
from .._metrics.base import SCORES, Composite, Input
from .._metrics.counts import Counts, Predictions
from .._metrics.measurements import MetricSet
from .._metrics.targets import Confusion
from .._typing import Bools, Classifier, Floats, Labels, Rows

Outputs: TypeAlias = NDArray[Any]  # Labels, answers, scores or features, for each row.

_FEWEST_ALIKE = 32
_SMALL_BATCH = 256
_LARGE_BATCH = 10_000
_REPEATS = 4  # A model that is seldom random may repeat itself once by chance.
_ROUNDING = 1e-6  # Of a total, summed in another order.
_DEVIATIONS = 6  # The drawn member's luck is up to about three of them, and chance the rest.


def last_bits(n_rows: int) -> int:
    """Count the predictions that rounding alone may change."""
    return 2 + n_rows // 1000


def _is_too_far(gap: float, n_rows: int, noise: int) -> bool:
    """Tell whether a gap is more than rounding and the model's own noise explain."""
    return gap > last_bits(n_rows) + _DEVIATIONS * math.sqrt(noise)


def _smaller_batches(outputs: Outputs) -> list[Rows]:
    """Choose shuffled rows: a few of the lowest outputs, of the highest and of any, then many."""
    shuffled = np.random.default_rng(0).permutation(len(outputs))
    values = outputs.reshape(shuffled.size, -1)[:, 0]
    ascending = shuffled[np.argsort(values[shuffled], kind="stable")]
    batches = []
    for order in ascending, ascending[::-1]:
        n_alike = np.count_nonzero(values == values[order[0]])
        if n_alike == order.size:  # Then any rows will do.
            break
        size = min(max(n_alike, _FEWEST_ALIKE), _SMALL_BATCH, math.ceil(order.size / 2))
        batches.append(order[:size])
    size = min(_SMALL_BATCH, math.ceil(0.75 * shuffled.size))
    return [*batches, shuffled[:size], shuffled[:_LARGE_BATCH]]


def _count_changed(new: Outputs, old: Outputs, slack: Floats | None) -> int:
    """Count the rows that differ, by more than the slack if there is one."""
    if new.shape != old.shape:
        return len(old)
    if slack is None:
        changed = new != old
    else:
        # The slack differs by column, which NumPy 1's isclose cannot take beside a NaN.
        with np.errstate(invalid="ignore", over="ignore"):
            is_near = np.abs(new - old) <= slack
        changed = ~(is_near | np.isclose(new, old, rtol=1e-3, atol=0, equal_nan=True))
    return int(changed.reshape(len(old), -1).any(axis=1).sum())


def check_batches(
    apply: Callable[[Rows], Outputs], outputs: Outputs, *, may_round: bool = False
) -> list[Caveat]:
    """Compute outputs again, shuffled and in smaller batches, and compare them row by row.

    `apply` takes positions in `outputs`. A random model may change as many rows as it does when
    it gets the same batch twice.
    """
    slack = None
    if may_round:
        slack = 1e-4 * np.median(np.abs(np.nan_to_num(outputs, posinf=0, neginf=0)), axis=0) + 1e-6
    batches = _smaller_batches(outputs)
    any_changed = False
    for rows in batches:
        if rows is batches[-1] and not any_changed:  # The large one only settles a doubt.
            break
        again = apply(rows)
        n_changed = _count_changed(again, outputs[rows], slack)
        any_changed |= n_changed > 0
        if n_changed <= last_bits(rows.size):
            continue
        noise = max(_count_changed(apply(rows), again, slack) for _ in range(_REPEATS))
        if _is_too_far(n_changed - noise, rows.size, noise):
            text = (
                f"{n_changed} of {rows.size} predictions changed when their rows were shuffled and "
                "passed without the others, so the bound is not guaranteed. Remove whatever "
                "depends on the whole batch or on the order of the rows, such as "
                "FunctionTransformer(scale), a rolling mean, or noise from a fixed seed."
            )
            return [Caveat(text, warns=True)]
    return []


def check_scores(
    read: Callable[[Input, Rows], Floats],
    metrics: MetricSet,
    predictions: Predictions,
    *,
    raises: bool,
) -> tuple[MetricSet, Predictions, list[Caveat]]:
    """Read the scores that the metrics need. A doubt about them voids only those metrics.

    `read` gives the "scores" or the "probabilities" of some rows of X.
    """
    rows = predictions.rows

    def score(name: Input, positions: Rows) -> Floats:
        return read(name, rows[positions])

    caveats = []
    for name in sorted(SCORES):
        users = [metric for metric in metrics.every if name in metric.needs]
        if not users:
            continue
        try:
            scores = getattr(predictions, name)
            if scores is None:
                scores = read(name, rows)
            scored = replace(predictions, **{name: scores})
            if not raises:  # Counting may refuse the scores too.
                users[0].count(scored)
            doubts = check_batches(partial(score, name), scores, may_round=True)
            predictions = scored
        except Exception as error:  # A fit is kept, since it may have taken hours.
            if raises:
                raise
            text = f"reading them raised {type(error).__name__} ({error}), so it is not guaranteed."
            doubts = [Caveat(text)]
        for doubt in doubts:
            text = f"In the scores for the {users[0].wording}, {doubt.text}"
            caveat = Caveat(text, warns=users[0] in metrics.requested)
            if metrics.lead not in users:
                metrics = replace(metrics, unproved=(*metrics.unproved, *users))
                caveat = only_about(caveat, f"the {users[0].wording}")
            caveats.append(caveat)
    return metrics, predictions, caveats


def only_about(caveat: Caveat, claim: str) -> Caveat:
    """Reword a caveat whose one claim is left trivial, so that it takes nothing from the others."""
    only = f"That is the bound on {claim} alone, which is left trivial."
    return replace(caveat, text=f"{caveat.text} {only}", status="guaranteed")


@dataclass(frozen=True)
class PredictionCheck:
    """The counts to certify, the predictions behind the check, and what it found."""

    counts: Sequence[Counts]
    predictions: Predictions | None = None
    caveats: tuple[Caveat, ...] = ()
    is_recount: bool = False  # Whether the counts are new ones, worse than were measured.


def _mismatch(how: str) -> Caveat:
    text = (
        f"The returned estimator is not the model that was measured, which voids the bound: {how}. "
        "Check that predict is not overridden, that it does not depend on the order of the rows, "
        "and that members share no object and change no data."
    )
    return Caveat(text, "void", warns=True)


def check_predictions(
    model: Classifier, data: Dataset, rows: Rows, measured: Sequence[Counts]
) -> PredictionCheck:
    """Predict the held-out rows again, in this process, and compare with their counts."""
    try:
        return _compare(model, data, rows, measured)
    except Exception as error:  # The fit is kept, since it may have taken hours.
        how = f"predict raised {type(error).__name__} on its held-out rows ({error})"
        return PredictionCheck(measured, None, (_mismatch(how),))


def _compare(
    model: Classifier, data: Dataset, held_out: Rows, measured: Sequence[Counts]
) -> PredictionCheck:
    order = np.random.default_rng(0).permutation(held_out.size)
    rows = held_out[order]
    predictions = predict_rows(model, data, rows)
    counted = data.metrics.count(predictions)

    gap = 0.0  # At least so many rows were predicted otherwise.
    is_worse = False
    for metric, old, new in zip(data.metrics.of_members, measured, counted, strict=True):
        if not (isinstance(metric, Composite) or metric.needs_scores):  # Its total counts rows.
            gap = max(gap, np.abs(new.totals - old.totals).max(initial=0) / metric.max_loss)
        if np.any(new.totals > old.totals + _ROUNDING):
            is_worse = True

    noise = 0
    if is_worse or gap > _ROUNDING:
        in_order = predict_rows(model, data, held_out).predicted
        noise = int(np.sum(in_order[order] != predictions.predicted))
    if _is_too_far(gap, rows.size, noise):
        overall = data.metrics.of_members.index(data.metrics.overall)
        how = (
            f"on its {measured[overall].size:,} held-out {data.unit}s the "
            f"{data.metrics.overall.wording} was {measured[overall].mean:.4g}, but predict gives "
            f"{counted[overall].mean:.4g}, or errs on other classes"
        )
        return PredictionCheck(measured, None, (_mismatch(how),))

    def predict(positions: Rows) -> Labels:
        return predict_rows(model, data, rows[positions]).predicted

    caveats = tuple(check_batches(predict, predictions.predicted))
    if is_worse and noise <= last_bits(rows.size):
        return PredictionCheck(counted, predictions, caveats, is_recount=True)
    return PredictionCheck(measured, predictions, caveats)


def check_answers(
    model: Classifier, data: Dataset, predictions: Predictions, measured: Confusion
) -> tuple[Bools | None, list[Caveat]]:
    """Check which held-out rows are answered, as `predict` was checked, and return them."""

    def answers(positions: Rows) -> Bools:
        return threshold_outcomes(model, data.X, predictions.take(positions), None)[0]

    all_rows = np.arange(predictions.rows.size)
    try:
        answered = answers(all_rows)
        counted = Confusion.of(answered, ~predictions.wrong)
        gap = int(np.abs(np.subtract(counted, measured)).max())
        if gap > last_bits(all_rows.size):
            varies = predict_rows(model, data, predictions.rows).predicted != predictions.predicted
            varies |= answers(all_rows) != answered
            if _is_too_far(gap, all_rows.size, int(varies.sum())):
                how = f"answers differs on at least {gap:,} of its held-out rows"
                return None, [_mismatch(how)]
        doubts = check_batches(answers, answered)
    except Exception as error:  # The fit is kept, since it may have taken hours.
        how = f"answers raised {type(error).__name__} on its held-out rows ({error})"
        return None, [_mismatch(how)]
    return answered, [replace(doubt, text=f"In answers, {doubt.text}") for doubt in doubts]

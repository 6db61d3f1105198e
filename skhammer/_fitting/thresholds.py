"""Set one fitted member's threshold on its held-out rows, and count what it lets through."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._data.dataset import Dataset
from .._data.tables import take
from .._metrics.counts import Counts, Predictions
from .._metrics.methods import ORDER_STATISTIC
from .._metrics.targets import Confusion, Target
from .._stats.thresholds import ThresholdSequence, allowed_losses, count_through
from .._typing import Bools, Classifier, Floats, Json, Rows
from .jobs import Evaluation, Evaluator, Fitted, Outcome
from .pool import Tuner
from .predictions import Misuse, Response, is_one_versus_one, predict_rows
from .schedules import Member

_CURVE_POINTS = 100
_ROUNDING = 1e-6  # What single precision can do to a score.
_PROBE_ROWS = 7


@dataclass(frozen=True, slots=True, kw_only=True)
class Scored(Evaluation):
    """A model's scores on some rows, and which of those rows are good."""

    counts: Sequence[Counts] = ()
    scores: Floats
    good: Bools


@dataclass(frozen=True, slots=True, kw_only=True)
class Thresholded(Evaluation):
    """A threshold and the counts behind it. The inherited counts are those of `predict`."""

    threshold: float
    method: str  # The model's, that gives the scores.
    confusion: Confusion
    proof: dict[str, Json]  # What its measurement stores beside the target.
    curve: list[Confusion]  # At other thresholds, for a picture.


@dataclass(frozen=True)
class ThresholdSelector:
    """Evaluates a member by the threshold that proves a target at a given level."""

    target: Target
    loss_limit: float
    log_level: float
    response: Response
    sequence: ThresholdSequence | None = None  # From the member's training rows, if they gave one.

    def _scores(self, model: Classifier, data: Dataset, rows: Rows) -> Floats:
        return self.response.of_rows(model, data.X, data.classes, rows)

    def _read(
        self, model: Classifier, data: Dataset, rows: Rows
    ) -> tuple[Scored, Predictions | None]:
        """Score the rows. Where a good row is one that the model gets right, predict them too."""
        by_margin = self.response.method_of(model) == "decision_function"
        if by_margin and len(getattr(model, "classes_", ())) > 2 and is_one_versus_one(model):
            raise Misuse(
                "This model's decision_function has a score for each pair of classes, which says "
                "nothing of how sure it is. Give it decision_function_shape='ovr'."
            )
        scores = self._scores(model, data, rows)
        if self.response.positive is not None:
            return Scored(scores=scores, good=data.codes[rows] == self.response.positive), None
        predictions = predict_rows(model, data, rows)
        return Scored(scores=scores, good=~predictions.wrong), predictions

    def score(self, model: Classifier, data: Dataset, rows: Rows) -> Scored:
        """Evaluate an inner model, whose scores a sequence will be made from."""
        return self._read(model, data, rows)[0]

    def with_sequence(self, parts: list[Scored], n_held_out: int) -> "ThresholdSelector":
        """Return the selector for one member, given its out-of-fold scores."""
        if not parts:
            return self
        scores = np.concatenate([part.scores for part in parts])
        good = np.concatenate([part.good for part in parts])
        sequence = ThresholdSequence.trained(
            scores, good, n_held_out, self.loss_limit, self.log_level
        )
        return replace(self, sequence=sequence)

    def _order_statistic(
        self, model: Classifier, data: Dataset, rows: Rows, scored: Scored
    ) -> tuple[float, dict[str, Json]]:
        """Give up as many rows of the protected class as the level allows, but split no tie."""
        if self.target.counts_negatives:
            sign = -1
            protected = ~scored.good
        else:
            sign = 1
            protected = scored.good
        probe = rows[:_PROBE_ROWS]
        rows = rows[protected]
        scores = sign * scored.scores[protected]
        allowed = allowed_losses(rows.size, self.loss_limit, self.log_level)
        if allowed < 0:
            return -sign * math.inf, {"proved": False}
        edge = float(np.partition(scores, allowed)[allowed])
        with np.errstate(over="ignore"):
            near = np.argsort(np.abs(scores - edge), kind="stable")[:_PROBE_ROWS]
        # A score's last bits may depend on its batch and on the layout of X. The edge, and a whole
        # tie with it, could then fall on the wrong side, so the threshold steps back from it.
        moved = sign * self._rescore(model, data, rows[near]) - scores[near]
        noise = float(np.abs(moved).max(initial=0))
        typical = float(np.sort(np.abs(scores))[rows.size // 2])
        X = take(data.X, probe)
        edge -= self.response.rounding(model, X, sign * edge, typical)
        if noise <= _ROUNDING * max(abs(edge), 1):
            edge -= 16 * noise
        if self.target.counts_negatives:
            return math.nextafter(-edge, math.inf), {"proved": True}
        return edge, {"proved": True}

    def _rescore(self, model: Classifier, data: Dataset, rows: Rows) -> Floats:
        """Score a few rows together and one by one, or not at all if the model cannot."""
        try:
            alone = [self._scores(model, data, row) for row in rows[:, None]]
            return np.stack([self._scores(model, data, rows), np.concatenate(alone)])
        except Exception:
            return np.zeros((0, rows.size))

    def _untrained_sequence(self, model: Classifier, n_classes: int) -> ThresholdSequence:
        """The thresholds must not depend on the held-out rows, not even on their classes."""
        probabilities = self.response.method_of(model) == "predict_proba"
        n_known = len(getattr(model, "classes_", range(n_classes)))
        if self.response.positive is not None:
            lowest = None
        elif probabilities:
            lowest = 1 / n_known
        else:
            lowest = 0.0
        sequence = ThresholdSequence.fixed(probabilities=probabilities, lowest=lowest)
        if not probabilities and n_known == 2 and n_classes > 2:
            # Beside a third class, a binary model's sureness is its lead, which is twice as large.
            return replace(sequence, thresholds=2 * sequence.thresholds)
        return sequence

    def _fixed_sequence(
        self, model: Classifier, n_classes: int, scored: Scored
    ) -> tuple[float, dict[str, Json]]:
        """Return the lowest threshold of a sequence that passes, or infinity if none does."""
        sequence = self.sequence
        if sequence is None:
            sequence = self._untrained_sequence(model, n_classes)
        threshold, run = sequence.descend(
            scored.scores, scored.good, self.loss_limit, self.log_level
        )
        # A bound that holds at every threshold must hold at infinity too.
        n_thresholds = sequence.thresholds.size + 1
        proof = {"proved": bool(run.counts), "n_thresholds": n_thresholds}
        return threshold, {**proof, **run._asdict()}

    def __call__(self, model: Classifier, data: Dataset, rows: Rows) -> Thresholded:
        scored, predictions = self._read(model, data, rows)
        method = self.response.method_of(model)
        if self.target.method == ORDER_STATISTIC:
            threshold, proof = self._order_statistic(model, data, rows, scored)
        else:
            threshold, proof = self._fixed_sequence(model, data.classes.size, scored)
        through = scored.scores >= threshold
        if predictions is None:
            positive = cast(int, self.response.positive)
            predicted = np.where(through, positive, 1 - positive).astype(np.int32)
            predictions = data.predictions(rows, predicted)
        return Thresholded(
            data.metrics.count(predictions),
            threshold=threshold,
            method=method,
            confusion=Confusion.of(through, scored.good),
            proof=proof,
            curve=_curve(scored, threshold),
        )


def _curve(scored: Scored, threshold: float) -> list[Confusion]:
    """Count at the threshold, and at quantiles of the good rows' and the bad rows' scores."""
    shares = np.linspace(0, 1, _CURVE_POINTS // 2)
    cuts = [threshold]
    for scores in (scored.scores[scored.good], scored.scores[~scored.good]):
        if scores.size:
            cuts.extend(np.quantile(scores, shares, method="lower"))
    bad_through, all_through = count_through(scored.scores, scored.good, np.unique(cuts)[::-1])
    n_good = int(scored.good.sum())
    n_bad = scored.good.size - n_good
    curve = []
    for bad, total in zip(bad_through.tolist(), all_through.tolist(), strict=True):
        good = total - bad
        curve.append(Confusion(good, bad, n_good - good, n_bad - bad))
    return curve


class ThresholdTuner(Tuner):
    """Gathers each member's scores on its own training rows, which say what thresholds to try."""

    def __init__(self, selector: ThresholdSelector) -> None:
        super().__init__()
        self._selector = selector
        self._scored: dict[int, list[Scored]] = {}

    def inner_evaluator(self) -> Evaluator:
        return self._selector.score

    def record(self, member: int, fold: int, candidate: int, outcome: Outcome) -> None:
        if isinstance(outcome, Fitted):
            self._scored.setdefault(member, []).append(cast(Scored, outcome.evaluation))

    def choose(self, member: Member, *, tuned: bool) -> tuple[int, list[Evaluator]]:
        parts = self._scored.pop(member.number, [])
        n_held_out = np.size(cast(Rows, member.test))
        return 0, [self._selector.with_sequence(parts, n_held_out)]

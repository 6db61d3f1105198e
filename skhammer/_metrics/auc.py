"""The area under the ROC curve, and its difference from a baseline's."""

import math
from itertools import islice

import numpy as np

from .. import _validation as validation
from .._stats import auc, hands
from .._stats.gaffke import GAFFKE
from .._typing import Floats, Ints
from .base import CannotCount, Composite, Input, Level, Sampling, planned_upper
from .counts import Counts, Predictions
from .losses import Loss
from .methods import BY_RANKS, HANDS
from .paired import Gain

LOSS = "loss"  # The argument of a part that holds the observed loss.


class RocAuc(Composite):
    """The chance that a positive row scores above a negative one. A tie counts as one half.

    By ranks, its part has for each range of scores the rows of the smaller class, in place of a
    total, and those of the larger. By hands, each entry counts the hands' losses in one deal.
    """

    needs: frozenset[Input] = frozenset({"truth", "scores"})
    takes_class = True

    def method(self, sampling: Sampling) -> str | None:
        if sampling.anytime:
            return None
        return HANDS if sampling.unit == "group" else BY_RANKS

    def count_part(self, predictions: Predictions) -> Counts:
        scores = predictions.scores
        if scores is None:
            raise CannotCount("the ROC AUC, without scores")
        is_positive = predictions.truth == self.positive
        if predictions.groups is not None or is_positive.all() or not is_positive.any():
            return self._count_hands(predictions, [scores])
        cells = auc.count_cells(scores[is_positive], scores[~is_positive])
        few, many = auc.merge_cells(cells)
        return Counts(few.astype(np.float64), many, {LOSS: auc.observed_loss(cells)})

    def _loss(self, aucs: Floats) -> Floats:
        """Return the loss, given each model's AUC."""
        return 1 - aucs[0]

    def _count_hands(
        self, predictions: Predictions, scores: list[Floats], n_deals: int | None = None
    ) -> Counts:
        is_positive = predictions.truth == self.positive
        if is_positive.all() or not is_positive.any():
            return Counts.zeros(0)
        units, sizes = predictions.units()
        weights = 1 / sizes[units]
        observed = np.array([hands.weighted_auc(is_positive, model, weights) for model in scores])
        deals = []
        for aucs in islice(hands.aucs(is_positive, scores, units, sizes), n_deals):
            losses = self._loss(aucs)
            deals.append(Counts.of(losses.sum(), losses.size, Counts.histogram(losses)))
        part = Counts.join(deals)
        return Counts(part.totals, part.sizes, {LOSS: self._loss(observed).item()}, part.parts)

    def loss_of(self, part: Counts) -> float:
        return float(validation.as_floats(LOSS, part.extra.get(LOSS, math.nan)).item())

    def upper_of(self, part: Counts, level: Level) -> float:
        observed = self.loss_of(part)
        if level.method == HANDS:
            upper = max(float(np.median(Loss().upper(part, _of_a_deal(level)))), observed)
        else:
            upper = auc.upper(_cells(part), float(level.log))
        return float(planned_upper(observed, upper, level))

    def lower_of(self, part: Counts, level: Level) -> float:
        observed = self.loss_of(part)
        if level.method == HANDS:
            return min(float(np.median(Loss().lower(part, _of_a_deal(level)))), observed)
        return 1 - auc.upper(auc.reverse_cells(_cells(part), observed), float(level.log))


def _of_a_deal(level: Level) -> Level:
    """The median fails only if half of the deals do, which at most doubles their chance."""
    return Level(level.log, GAFFKE).shared(2)


def _cells(part: Counts) -> Ints:
    return np.array([part.totals, part.sizes], dtype=np.int64)


class AucGain(Gain, RocAuc):
    """Both models are scored on the same hands."""

    needs = frozenset[Input]({"truth", "scores", "baseline_scores"})

    def method(self, sampling: Sampling) -> str | None:
        return None if sampling.anytime else HANDS

    def count_part(self, predictions: Predictions) -> Counts:
        return self._count_hands(predictions, _both_scores(predictions))

    def _loss(self, aucs: Floats) -> Floats:
        return (1 + aucs[1] - aucs[0]) / 2

    def is_shown(self, predictions: Predictions, log_level: float) -> bool:
        """Give up early where the gain is within the margin of one deal, which is always safe."""
        deal = self._count_hands(predictions, _both_scores(predictions), n_deals=1)
        margin = Loss().upper(deal, Level(log_level, GAFFKE)) - deal.means
        if np.any(self.loss_of(deal) + margin >= 1 / 2):
            return False
        return super().is_shown(predictions, log_level)


def _both_scores(predictions: Predictions) -> list[Floats]:
    if predictions.scores is None or predictions.baseline_scores is None:
        raise CannotCount("the difference in AUC, without both models' scores")
    return [predictions.scores, predictions.baseline_scores]

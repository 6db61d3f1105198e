"""The area under the ROC curve."""

import math

import numpy as np

from .. import _validation as validation
from .._stats import auc
from .base import CannotCount, Composite, Input, Level, Sampling, planned_upper
from .counts import Counts, Predictions

BY_RANKS = "ranks"
LOSS = "loss"  # The argument of a part that holds 1 minus the AUC.


class RocAuc(Composite):
    """The chance that a positive row scores above a negative one. A tie counts as one half.

    Its part has, for each range of scores, the rows of the smaller class in place of a total, and
    those of the larger. Ranges are merged, so the exact loss is an argument.
    """

    needs: frozenset[Input] = frozenset({"truth", "scores"})
    takes_class = True

    def method(self, sampling: Sampling) -> str | None:
        if sampling.unit == "group" or sampling.anytime:
            return None
        return BY_RANKS

    def count_part(self, predictions: Predictions) -> Counts:
        scores = predictions.scores
        if scores is None:
            raise CannotCount("the ROC AUC, without scores")
        is_positive = predictions.truth == self.positive
        if is_positive.all() or not is_positive.any():
            return Counts.zeros(0)
        cells = auc.count_cells(scores[is_positive], scores[~is_positive])
        few, many = auc.merge_cells(cells)
        return Counts(few.astype(np.float64), many, {LOSS: auc.observed_loss(cells)})

    def loss_of(self, part: Counts) -> float:
        return float(validation.as_floats(LOSS, part.extra.get(LOSS, math.nan)).item())

    def upper_of(self, part: Counts, level: Level) -> float:
        cells = np.array([part.totals, part.sizes], dtype=np.int64)
        upper = auc.upper(cells, float(level.log))
        return float(planned_upper(self.loss_of(part), upper, level))

    def lower_of(self, part: Counts, level: Level) -> float:
        cells = np.array([part.totals, part.sizes], dtype=np.int64)
        return 1 - auc.upper(auc.reverse_cells(cells, self.loss_of(part)), float(level.log))

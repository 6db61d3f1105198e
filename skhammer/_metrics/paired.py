"""A difference from a baseline in any rate, even one whose rows depend on the predictions."""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from .._stats import hands, paired
from .._typing import Floats, Ints
from .base import CannotCount, Composite, Input, Level, Sampling, planned_upper
from .counts import HITS, Counts, Predictions
from .methods import PAIRED
from .rates import OfRate

BASELINE_LOSSES = "baseline_losses"
BASELINE_HITS = "baseline_hits"
_ARGUMENTS = HITS, BASELINE_LOSSES, BASELINE_HITS  # Those of a part, whose totals are the losses.
_MOST_GROUPS = 5000  # More are dealt into so many hands, to keep a certificate small.


class Gain(Composite):
    """A figure minus the baseline's. Its parts give (1 + its loss - the baseline's loss) / 2."""

    range = -1.0, 1.0

    def observed_loss(self, counts: Counts) -> Floats:
        return 2 * counts.means

    def _upper(self, counts: Counts, level: Level) -> Floats:
        return 2 * super()._upper(counts, level)

    def _lower(self, counts: Counts, level: Level) -> Floats:
        return 2 * super()._lower(counts, level)

    def is_shown(self, predictions: Predictions, log_level: float) -> bool:
        """Tell whether the bound on the gain is above 0."""
        level = Level(log_level, str(self.method(Sampling())))
        return self.upper(self.count(predictions), level).item() < 1


class RateGain(OfRate, Gain):
    """Its part has each distinct unit: the model's losses and hits, and the baseline's."""

    needs = frozenset[Input]({"truth", "predicted", "baseline"})

    def method(self, sampling: Sampling) -> str | None:
        return None if sampling.anytime else PAIRED

    @property
    def _masses(self) -> Floats:
        """The four masses of each kind of row. Of a loss and a hit, the heavier weighs 1."""
        weight = self.rate.loss_weight
        states = (0.0, 0.0), (min(weight, 1), 0.0), (0.0, min(1 / weight, 1))
        return np.array([(*new, *old) for old, new in product(states, repeat=2)]).T

    def _kinds(self, predictions: Predictions, positive: int | None) -> Ints:
        """Number each row from 0 to 8. For each model it is not counted, or a loss, or a hit."""
        if predictions.baseline is None:
            raise CannotCount("the difference, without baseline=")
        rate = self.rate.bind(positive, ())
        states = []
        for predicted in predictions.predicted, predictions.baseline:
            counted, lost = rate.rows(replace(predictions, predicted=predicted))
            states.append(np.where(lost, 1, np.where(counted, 2, 0)))
        new, old = states
        return new + 3 * old

    def count_part(self, predictions: Predictions) -> Counts:
        kinds = self._kinds(predictions, self.positive)
        if predictions.groups is None:
            repeats = np.bincount(kinds)
            present = np.flatnonzero(repeats)
            units, repeats = self._masses[:, present], repeats[present]
        else:
            units, repeats = _distinct(_of_groups(self._masses[:, kinds], predictions))
        arguments = dict(zip(_ARGUMENTS, units[1:].tolist(), strict=True))
        return Counts(units[0], repeats, arguments)

    def loss_of(self, part: Counts) -> float:
        losses, hits, old_losses, old_hits = (_units(part) @ part.sizes).tolist()
        if not (losses + hits and old_losses + old_hits):
            return math.nan
        return (1 + losses / (losses + hits) - old_losses / (old_losses + old_hits)) / 2

    def _possible_rows(self) -> Floats:
        """The worst unit is taken from every label and pair of predictions, seen or not."""
        truth, predicted, baseline = np.array(list(product(range(3), repeat=3)), np.int32).T
        every = Predictions(3, np.arange(truth.size), truth, predicted, baseline=baseline)
        return self._masses[:, self._kinds(every, 0)]

    def _bound(self, units: Floats, part: Counts, level: Level) -> float:
        repeats = part.sizes.astype(np.float64)
        return (1 + paired.upper(units, repeats, self._possible_rows(), float(level.log))) / 2

    def is_shown(self, predictions: Predictions, log_level: float) -> bool:
        part = self.count_part(predictions)
        if math.isnan(self.loss_of(part)):
            return False
        repeats = part.sizes.astype(np.float64)
        return paired.is_negative(_units(part), repeats, self._possible_rows(), log_level)

    def upper_of(self, part: Counts, level: Level) -> float:
        upper = self._bound(_units(part), part, level)
        return float(planned_upper(self.loss_of(part), upper, level))

    def lower_of(self, part: Counts, level: Level) -> float:
        baseline_first = np.roll(_units(part), 2, axis=0)
        return 1 - self._bound(baseline_first, part, level)


def _units(part: Counts) -> Floats:
    others = [part.extra[name] for name in _ARGUMENTS]
    return np.array([part.totals, *others], dtype=np.float64)


def _of_groups(masses: Floats, predictions: Predictions) -> Floats:
    """Average the rows' masses over each group and then, if there are many, over hands of them."""
    units, sizes = predictions.units()
    totals = np.array([np.bincount(units, mass) for mass in masses]) / sizes
    if sizes.size <= _MOST_GROUPS:
        return totals
    known = np.array([*(2 * masses), sizes[units]], dtype=np.int64)
    order, _ = next(hands.shuffles(known, units, 1))
    hand_of = np.arange(order.size) % _MOST_GROUPS
    largest = math.ceil(order.size / _MOST_GROUPS)
    return np.array([np.bincount(hand_of, total[order]) for total in totals]) / largest


def _distinct(masses: Floats) -> tuple[Floats, Ints]:
    """Return the distinct columns, and how often each occurs."""
    masses = masses[:, np.lexsort(masses)]
    starts = np.flatnonzero(np.diff(masses, prepend=-1).any(axis=0))
    return masses[:, starts], np.diff(starts, append=masses.shape[1])

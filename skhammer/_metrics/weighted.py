"""Count rows that were sampled with unequal chances, or by quotas. docs/theory.md has the proofs.

An entry's part holds nothing but two parts: one to bound the loss, and one for its complement.
Each is a histogram of losses and HITS or, if it has LOSSES, the counts of one or two strata.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._typing import Bools, Codes, Floats, Ints, Numbers, Rows
from .base import Metric
from .counts import HITS, LOSSES, Counts, Predictions, cell_of
from .losses import Brier, Cost
from .rates import FLAGGED, Outcome, Rate

# A histogram has so many cells for the weights, even in their logarithm.
_CELLS_FOR_RATES = 1000
_CELLS_FOR_LOSSES = 200
_MOST_LOSS_HISTOGRAMS = 20  # With more distinct weights, the cells of the loss are merged.


def can_weigh(metric: Metric) -> bool:
    """Tell whether a theorem here bounds this metric on weighted rows."""
    return isinstance(metric, Rate | Cost | Brier)


@dataclass(frozen=True)
class Strata:
    """The parts of a population, from each of which a fixed number of rows was drawn."""

    codes: Codes  # Each row's.
    sizes: Ints
    shares: Floats  # Of the population.
    predicted: Codes | None  # The class that all of each one's rows get, if that is declared.

    def can(self, by_prediction: Bools) -> Bools:
        """Tell in which strata something can happen, given after which predictions it can."""
        if self.predicted is None:
            return np.full(self.sizes.size, by_prediction.any())
        return by_prediction[self.predicted]


@dataclass(frozen=True)
class Plan:
    """How the rows were sampled."""

    method: str
    weights: Floats  # Each row's: one over its chance, on any scale.
    # The most that any row could weigh, by its predicted class. The last is for any other class.
    max_weights: Floats
    strata: Strata | None = None

    def count_loss(self, predictions: Predictions, losses: Numbers, max_loss: float) -> Counts:
        """Count a loss that every row has."""
        weights = self.weights[predictions.rows]
        heaviest = float(self.max_weights.max())
        sides = _histograms(np.divide(losses, max_loss), weights, heaviest, heaviest)
        return _entry(losses, weights, sides)

    def count_rate(self, predictions: Predictions, rate: Rate) -> Counts:
        """Count a rate of one class, or of none."""
        counted, lost = rate.rows(predictions)
        rows = predictions.rows[counted]
        lost = lost[counted]
        weights = self.weights[rows]
        sides = self._by_stratum(rate, rows, lost)
        if sides is None:
            of_a_loss = self.max_weights[self._can(rate, rate.lost)].max()
            of_a_hit = self.max_weights[self._can(rate, rate.among & ~rate.lost)].max()
            sides = _histograms(lost, weights, of_a_loss, of_a_hit)
        return _entry(lost, weights, sides)

    def _can(self, rate: Rate, outcomes: Outcome) -> Bools:
        """Tell after which predictions a row can have one of these outcomes."""
        is_flagged = np.arange(self.max_weights.size) == rate.positive
        return np.where(is_flagged, bool(outcomes & FLAGGED), bool(outcomes & ~FLAGGED))

    def _by_stratum(self, rate: Rate, rows: Rows, lost: Bools) -> tuple[Counts, Counts] | None:
        """Count by stratum, if the rate's rows lie in at most two that have two kinds of row each.

        That depends on the plan alone, and never on the rows.
        """
        strata = self.strata
        if strata is None or np.isinf(self.max_weights[self._can(rate, rate.among)]).any():
            return None
        can_lose = strata.can(self._can(rate, rate.lost))
        can_hit = strata.can(self._can(rate, rate.among & ~rate.lost))
        can_drop_out = strata.can(self._can(rate, ~rate.among))
        matters = can_lose | can_hit
        if matters.sum() > 2 or np.any(can_lose & can_hit & can_drop_out):
            return None

        n_lost = np.bincount(strata.codes[rows[lost]], minlength=matters.size)
        n_hit = np.bincount(strata.codes[rows[~lost]], minlength=matters.size)
        # Where no row can be a loss, a bad row is one that drops out in place of being a hit.
        n_bad = np.where(can_lose, n_lost, strata.sizes - n_hit)[matters].astype(np.float64)
        sizes = strata.sizes[matters]
        losses = (strata.shares * can_lose)[matters].tolist()
        hits = (strata.shares * can_hit)[matters].tolist()
        return (
            Counts(n_bad, sizes, {LOSSES: losses, HITS: hits}),
            Counts(sizes - n_bad, sizes, {LOSSES: hits, HITS: losses}),
        )


def _entry(losses: Numbers, weights: Floats, sides: tuple[Counts, Counts]) -> Counts:
    if not weights.size:
        return Counts.zeros(1)
    mean = np.sum(weights * losses) / np.sum(weights)
    part = Counts(np.zeros(2), np.zeros(2, dtype=np.int64), parts=sides)
    return Counts.of(mean * weights.size, weights.size, part)


def _histograms(
    shares: Numbers, weights: Floats, of_a_loss: float, of_a_hit: float
) -> tuple[Counts, Counts]:
    """Each side's unit is the most that a row could weigh, of those that can count against it.

    For each side, the rows of a cell take its largest mass against, and its least in favour.
    """
    if not weights.size:
        return Counts.zeros(0), Counts.zeros(0)
    cells = _cells(shares, weights)
    repeats = np.bincount(cells)
    losses = weights * shares
    least_loss, most_loss = _extremes(losses, cells, repeats)
    least_hits, most_hits = _extremes(weights - losses, cells, repeats)
    repeats = repeats[repeats > 0]
    return (
        Counts(most_loss / of_a_loss, repeats, {HITS: (least_hits / of_a_loss).tolist()}),
        Counts(most_hits / of_a_hit, repeats, {HITS: (least_loss / of_a_hit).tolist()}),
    )


def _cells(shares: Numbers, weights: Floats) -> Ints:
    """Put rows with nearly the same weight, and nearly the same loss, in one cell."""
    is_rate = shares.dtype == bool
    n_cells = _CELLS_FOR_RATES if is_rate else _CELLS_FOR_LOSSES
    logs = np.log(weights / weights.min())
    of_weight = np.rint(logs * (n_cells / max(logs.max(), 1))).astype(np.int64)
    if is_rate:
        return np.where(shares, of_weight + n_cells + 1, of_weight)
    merged = math.ceil(np.count_nonzero(np.bincount(of_weight)) / _MOST_LOSS_HISTOGRAMS)
    of_loss = np.ceil(cell_of(shares.astype(np.float64)) / merged).astype(np.int64)
    return of_loss * (n_cells + 1) + of_weight


def _extremes(masses: Floats, cells: Ints, repeats: Ints) -> tuple[Floats, Floats]:
    """Return the least and the most of each cell that has a row."""
    least = np.full(repeats.size, np.inf)
    most = np.zeros(repeats.size)
    np.minimum.at(least, cells, masses)
    np.maximum.at(most, cells, masses)
    return least[repeats > 0], most[repeats > 0]

"""Choose a threshold on held-out scores so that a rate is provably within its limit.

A row is let through if its score is at or above the threshold. docs/theory.md has the proofs.
"""

import bisect
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit
from scipy.stats import binom

from .._typing import Bools, Floats, Ints
from . import tails

# Each test is of a rate this much lower, which covers the rounding in SciPy's tail.
_MARGIN = 1e-9
_TRAINED_STEPS = 300
_FIXED_DEPTH = 10


def _level(log_level: float) -> float:
    """Stop at 1/2, up to which the library's own tails confirm what SciPy's say."""
    return min(math.exp(log_level), 0.5)


def p_values(losses: Ints | int, counts: Ints | int, rate: float) -> Floats:
    """Return the chance of so few losses if the true rate were at its limit. 1 for no rows."""
    return np.asarray(binom.cdf(losses, counts, rate * (1 - _MARGIN)))


def allowed_losses(count: int, rate: float, log_level: float) -> int:
    """Return the most losses in `count` rows that prove the rate, or -1 if not even none do."""
    level = _level(log_level)

    def too_many(losses: int) -> bool:
        return bool(p_values(losses, count, rate) > level)

    return bisect.bisect(range(count), False, key=too_many) - 1


def fewest_rows(rate: float, log_level: float) -> int:
    """Return the fewest rows that can prove a rate, which they do by having no loss."""
    needed = min(log_level, math.log(0.5)) / math.log1p(-rate * (1 - _MARGIN))
    return math.ceil(min(needed, 1e300))


def count_through(scores: Floats, good: Bools, thresholds: Floats) -> tuple[Ints, Ints]:
    """Count the bad rows, and all rows, that each threshold lets through."""
    bad_scores = scores[~good]
    n_bad = bad_scores.size - np.sort(bad_scores).searchsorted(thresholds)
    n_rows = scores.size - np.sort(scores).searchsorted(thresholds)
    return np.asarray(n_bad, dtype=np.int64), np.asarray(n_rows, dtype=np.int64)


class Run(NamedTuple):
    """Tests that passed one after another, each with its share of the level."""

    losses: list[int]
    counts: list[int]
    shares: list[float]

    def passes(self, rate: float, log_level: float) -> bool:
        chances = p_values(np.array(self.losses), np.array(self.counts), rate)
        return bool(np.all(chances <= _level(log_level) * np.array(self.shares)))


@dataclass(frozen=True)
class ThresholdSequence:
    """Thresholds in descending order, and the share of the level that each brings.

    It must be made without the held-out rows.
    """

    thresholds: Floats
    shares: Floats

    @classmethod
    def trained(
        cls, scores: Floats, good: Bools, n_held_out: int, rate: float, log_level: float
    ) -> Self:
        """Start where out-of-fold scores promise the clearest pass, with the whole level."""
        values = np.unique(scores)
        # Between two scores, no last bit decides which side of a threshold a tie falls on.
        cuts = np.append(values[:0:-1] / 2 + values[-2::-1] / 2, -np.inf)
        losses, counts = count_through(scores, good, cuts)
        expected = counts * (n_held_out / scores.size)
        angle = math.asin(math.sqrt(rate)) - np.arcsin(np.sqrt((losses + 0.5) / (counts + 1)))
        enough = expected >= min(fewest_rows(rate, log_level), expected[-1])
        start = int(np.argmax(np.where(enough, np.sqrt(expected) * angle, -np.inf)))
        sizes = np.geomspace(counts[start], scores.size, _TRAINED_STEPS).round()
        steps = np.unique(counts.searchsorted(sizes))
        shares = np.zeros(steps.size)
        shares[0] = 1
        return cls(cuts[steps], shares)

    @classmethod
    def fixed(cls, *, probabilities: bool, lowest: float | None) -> Self:
        """Cover all scores, or those above `lowest`, knowing nothing of the model.

        The steps are quantiles of a Cauchy law on the log odds. Any may start a run of passes:
        seven have large shares, and those between them smaller ones, the finer they lie.
        """
        index = np.arange(2**_FIXED_DEPTH - 1, 0, -1)
        depth = _FIXED_DEPTH - np.log2(index & -index)
        place = index / 2**_FIXED_DEPTH
        if lowest is None:
            steps = 2 * np.tan(np.pi * (place - 0.5))
        else:
            steps = 2 * np.tan(np.pi * (place / 2))
            steps += logit(lowest) if probabilities else lowest
        steps -= math.pi / 1e4  # Off round numbers, where a tie's last bits would decide.
        if probabilities:
            steps = np.minimum(expit(steps), 1 - 1e-12)
        shares = 3.0 ** -np.maximum(depth, 3)
        return cls(np.append(steps, -np.inf), np.append(shares / shares.sum(), 0))

    def descend(
        self, scores: Floats, good: Bools, rate: float, log_level: float
    ) -> tuple[float, Run]:
        """Return the lowest threshold that passes, or infinity, and the run that ends in it.

        A test that passes hands its share on to the next, and one that fails loses it.
        """
        losses, counts = count_through(scores, good, self.thresholds)
        chances = p_values(losses, counts, rate)
        level = _level(log_level)
        share = 0.0
        run = Run([], [], [])
        best = math.inf, Run([], [], [])
        for step, threshold in enumerate(self.thresholds.tolist()):
            share = min(share + float(self.shares[step]), 1.0)
            if not share or chances[step] > level * share:
                share = 0.0
                run = Run([], [], [])
                continue
            if not run.counts or run.counts[-1] != counts[step]:
                run.losses.append(int(losses[step]))
                run.counts.append(int(counts[step]))
                run.shares.append(share)
            best = threshold, run
        return best


def error_at_any_threshold(errors: Floats, n: Ints, log_levels: Floats) -> Floats:
    """Bound error rates at a threshold that the rows helped to choose.

    It lies between the scores of two rows, or beyond them all. Given those two, the errors of the
    others are binomial. The levels must have been shared among all such places.
    """
    others = n - 2
    bounds = np.ones(n.size)
    has_hits = errors < others
    bounds[has_hits] = tails.binomial(errors[has_hits], others[has_hits], log_levels[has_hits])
    return bounds


def false_discovery_upper(negatives: float, false_positives: float, misses: float) -> float:
    """Bound 1 - precision by Bayes' rule, from upper bounds on three rates.

    They are the share of negative rows, the false-positive rate and the miss rate.
    """
    false = negatives * false_positives
    true = (1 - negatives) * (1 - misses)
    if not true:
        return 1.0
    return min(false / (false + true) * (1 + 1e-12), 1.0)

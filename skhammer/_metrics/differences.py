"""One model's rate minus a baseline's, on the same rows."""

import math
from dataclasses import replace

import numpy as np

from .. import _validation as validation
from .._stats import differences
from .._stats.differences import BUEHLER
from .._typing import Floats
from .base import CannotCount, Input, Level, Sampling, upper_histogram
from .counts import UNLABELLED, Counts, Predictions, divide
from .methods import BY_HISTOGRAM
from .rates import ALL, OfRate

# The arguments of a part.
BASELINE_ONLY = "baseline_only"  # The total of the rows that only the baseline gets wrong.
N_UNLABELLED = "unlabelled"  # The rows with no label on which the two differ, if there are any.


class Difference(OfRate):
    """For a rate whose losses are the mistakes among rows that the labels alone pick out.

    Its total is of the rows that only the model gets wrong, and a row with no label counts against
    the model. An entry's part is the histogram of (1 + the model's loss - the baseline's) / 2.
    """

    range = -1.0, 1.0

    @property
    def needs(self) -> frozenset[Input]:
        if self.rate.among == ALL:  # Where the two agree, no label is needed.
            return frozenset({"predicted", "baseline"})
        return frozenset({"truth", "predicted", "baseline"})

    def method(self, sampling: Sampling) -> str:
        is_plain = sampling.unit == "row" and not sampling.anytime
        is_quick = sampling.n_units <= differences.MAX_BUEHLER_ROWS
        is_too_strict = -math.inf < sampling.log_level < differences.MIN_BUEHLER_LOG_LEVEL
        if is_plain and is_quick and not is_too_strict:
            return BUEHLER
        return self.rate.method_for_mean(sampling)

    def count(self, predictions: Predictions) -> Counts:
        if predictions.baseline is None:
            raise CannotCount("the difference, without baseline=")
        counted, _ = self.rate.bind(self.positive, ()).rows(predictions)
        differ = predictions.baseline != predictions.predicted
        is_unlabelled = predictions.truth == UNLABELLED
        worse = differ & (is_unlabelled | (predictions.baseline == predictions.truth))
        better = differ & ~predictions.wrong
        changes = np.select([worse, better], [1.0, 0.0], 0.5)
        (histogram,) = predictions.add_up(changes, counted).parts
        arguments = {**histogram.extra, BASELINE_ONLY: predictions.add_up(better, counted).total}
        n_unlabelled = int(np.count_nonzero(worse & is_unlabelled))
        if n_unlabelled:
            arguments[N_UNLABELLED] = n_unlabelled
        losses = predictions.add_up(worse, counted)
        return Counts.of(losses.total, losses.size, replace(histogram, extra=arguments))

    def _change(self, counts: Counts) -> Floats:
        """Return the model's observed loss minus the baseline's."""
        return divide(counts.totals - argument_of(counts, BASELINE_ONLY), counts.sizes)

    def observed(self, counts: Counts) -> Floats:
        change = self._change(counts)
        return change if self.side == "upper" else 0.0 - change

    def observed_loss(self, counts: Counts) -> Floats:
        change = self._change(counts)
        return change if self.side == "upper" else 1 + change

    def _upper(self, counts: Counts, level: Level) -> Floats:
        one = replace(level, log=float(np.min(level.log)), weight=1.0)
        upper = np.array([_upper_change(counts.take([i]), one) for i in range(len(counts))])
        if self.side == "upper":
            return upper
        return np.minimum(np.nextafter(1 + upper, 3), 2)

    def _lower(self, counts: Counts, level: Level) -> Floats:
        one = replace(level, log=float(np.min(level.log)), weight=1.0)
        swapped = [_swapped(counts.take([i])) for i in range(len(counts))]
        lower = np.array([-_upper_change(entry, one) for entry in swapped])
        if self.side == "upper":
            return lower
        return np.maximum(np.nextafter(1 + lower, 0), 0)


def _swapped(entry: Counts) -> Counts:
    """Let the two models change places. A row with no label then counts against the baseline."""
    n_unlabelled = argument_of(entry, N_UNLABELLED).item()
    better = entry.total - n_unlabelled
    worse = argument_of(entry, BASELINE_ONLY).item() + n_unlabelled
    if n_unlabelled:  # The units are rows.
        repeats = np.array([better, entry.size - better - worse, worse], dtype=np.int64)
        histogram = Counts(np.array([0, 0.5, 1]), repeats)
    else:
        histogram = entry.parts[0].mirrored((1 + (better - worse) / entry.size) / 2)
    arguments = {**histogram.extra, BASELINE_ONLY: better, N_UNLABELLED: n_unlabelled}
    return Counts.of(worse, entry.size, replace(histogram, extra=arguments))


def argument_of(counts: Counts, name: str) -> Floats:
    """Return one argument of each entry's part, with 0 where it has none."""
    values = np.zeros(len(counts))
    for i, part in enumerate(counts.parts):
        values[i] = validation.as_floats(name, part.extra.get(name, 0)).item()
    return values


def _upper_change(entry: Counts, level: Level) -> float:
    """Bound the model's loss minus the baseline's."""
    if level.method in BY_HISTOGRAM:
        return min(2 * upper_histogram(entry.parts[0], level) - 1 + 1e-15, 1)
    worse = entry.total
    better = argument_of(entry, BASELINE_ONLY).item()
    log_level = float(level.log)
    if level.times is not None:
        planned = worse * level.times, better * level.times, entry.size * level.times
        return differences.estimate_difference(*planned, log_level, level.method)
    n_unlabelled = int(argument_of(entry, N_UNLABELLED).item())
    return differences.upper_difference(
        worse, better, entry.size, log_level, level.method, n_unlabelled
    )

"""What every metric does, and the one place where counts of a loss become a bound."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from typing import ClassVar, Literal, Self, TypeAlias

import numpy as np

from .. import _validation as validation
from .._stats import anytime, gaffke, strata, tails, thresholds
from .._stats.anytime import ANYTIME_BETTING, ANYTIME_BINOMIAL
from .._stats.gaffke import GAFFKE
from .._typing import Bools, Floats
from .counts import HITS, LOSSES, Counts, Predictions, Reference, SubgroupColumns
from .methods import (
    ALL_THRESHOLDS,
    ANY_THRESHOLD,
    ANYTIME,
    ANYTIME_RATIO,
    BINOMIAL,
    BY_HISTOGRAM,
    BY_WEIGHTS,
    CHERNOFF,
    DERIVED,
    QUOTAS,
    RATIO,
    UNIFORM,
)

Side: TypeAlias = Literal["upper", "lower"]
# "truth" is a label for every row, and "scores" and "probabilities" are fields of `Predictions`.
Input: TypeAlias = Literal[
    "truth", "predicted", "scores", "probabilities", "baseline", "baseline_scores", "subgroups"
]
SCORES: frozenset[Input] = frozenset({"scores", "probabilities"})
BASELINES: frozenset[Input] = frozenset({"baseline", "baseline_scores"})


class CannotCount(Exception):
    """Names a metric, and the input that it lacks."""


@dataclass(frozen=True)
class Sampling:
    """All that the choice of a method may depend on. The losses are never part of it."""

    unit: str = "row"
    anytime: bool = False  # The bound must hold at every number of units at once.
    has_threshold: bool = False  # These rows also set the threshold that `predict` uses.
    all_rows_count: bool = True  # Else groups differ in mass.
    n_units: int = validation.MAX_ROWS
    log_level: float = 0.0

    def method_for_mean(self) -> str:
        """Return the method for a loss anywhere in a range, which no threshold affects."""
        if self.unit == "group" and not self.all_rows_count:
            return ANYTIME_RATIO if self.anytime else RATIO
        return ANYTIME_BETTING if self.anytime else GAFFKE


@dataclass(frozen=True, slots=True)
class Level:
    """The chance that a bound may be false, and the method that turns it into one."""

    log: float | Floats  # For all entries, or for each.
    method: str
    weight: float | Floats = 1.0  # That of the fractional bound.
    times: float | None = None  # To plan: estimate the bound on so many times the rows.
    log_thresholds: float = math.inf  # For ALL_THRESHOLDS: the log of how many there are.

    def shared(self, n_shares: float) -> Self:
        """Return the level of each of so many bounds that must hold together."""
        return replace(self, log=self.log - math.log(n_shares))

    def take(self, entries: Bools) -> Self:
        """Return the level of some entries, with a number for each."""
        log = np.broadcast_to(self.log, entries.shape)[entries]
        weight = np.broadcast_to(self.weight, entries.shape)[entries]
        return replace(self, log=log, weight=weight)

    @property
    def scale(self) -> float:
        return 1.0 if self.times is None else self.times


@dataclass(frozen=True)
class Metric:
    """A figure that a certificate can claim.

    Whatever its side, it counts and bounds a *loss*: the figure itself if that is claimed from
    above, and 1 minus the figure if from below. A new kind of metric writes `count` and `method`.
    Unless its loss is a mean over the units, it writes `_upper` and `_lower` too.
    """

    name: str
    words: str | None = None  # If they are not those of the name.
    _: KW_ONLY
    side: Side = "upper"
    two_sided: bool = False  # It is also claimed from below, and each claim holds separately.
    scorer: str | None = None  # The name of scikit-learn's scorer of it.
    max_loss: float = 1.0
    positive: int | None = None  # The position of the class that it is about.

    range: ClassVar[tuple[float, float]] = 0.0, 1.0

    def count(self, predictions: Predictions) -> Counts:
        """Reduce predictions to counts of the loss."""
        raise CannotCount(f"the {self.wording}, which predictions do not show")

    def count_subgroups(
        self, subgroups: Sequence[Predictions], reference: Reference | None
    ) -> dict[int, Counts]:
        """Count it in each subgroup that gets a claim on it, by that one's place."""
        return dict(enumerate(map(self.count, subgroups)))

    def method(self, sampling: Sampling) -> str | None:
        """Return the method that bounds it on such rows, or None if no theorem does."""
        return None

    @property
    def needs(self) -> frozenset[Input]:
        """What it is counted from, if predictions can show it at all."""
        return frozenset()

    @property
    def takes_class(self) -> bool:
        """Whether it depends on which class is the positive one."""
        return False

    @property
    def per_class(self) -> bool:
        """Whether it is a figure of that one class, which its claims then name."""
        return False

    @property
    def is_overall(self) -> bool:
        """Whether it is the mean of one loss over every unit, as the paper's risk is."""
        return False

    @property
    def has_direction(self) -> bool:
        """Whether a smaller loss is better. Neither a high nor a low selection rate is."""
        return True

    def bind(self, positive: int | None, subgroups: SubgroupColumns) -> Self:
        """Return it ready to count, for this positive class and these subgroups."""
        return replace(self, positive=positive) if self.takes_class else self

    def observed_loss(self, counts: Counts) -> Floats:
        return counts.means

    def observed(self, counts: Counts) -> Floats:
        """Return the figure that each entry shows."""
        loss = self.observed_loss(counts)
        return loss if self.side == "upper" else 1 - loss

    def upper(self, counts: Counts, level: Level) -> Floats:
        """Bound each entry's true loss, so that each is false with a chance of at most the level.

        The chance is over the units, which must be i.i.d. given the entry's size. An entry of size
        0, or at the level 0, gets the worst loss that there is.
        """
        worst_loss = self.max_loss if self.side == "upper" else 1 - self.range[0]
        upper = np.full(len(counts), worst_loss)
        informative = (counts.sizes > 0) & (level.log > -math.inf)
        if informative.any():
            upper[informative] = self._upper(counts.take(informative), level.take(informative))
        return upper

    def _upper(self, counts: Counts, level: Level) -> Floats:
        return self.max_loss * upper_share(counts, level, self.max_loss)

    def lower(self, counts: Counts, level: Level) -> Floats:
        """Bound each entry's true loss from below, as `upper` does from above."""
        lower = np.full(len(counts), self.least_loss)
        informative = (counts.sizes > 0) & (level.log > -math.inf)
        if informative.any():
            lower[informative] = self._lower(counts.take(informative), level.take(informative))
        return lower

    def _lower(self, counts: Counts, level: Level) -> Floats:
        complement = counts.complement(self.max_loss)
        return self.max_loss * one_minus(upper_share(complement, level, self.max_loss))

    @property
    def wording(self) -> str:
        """Completes "this classifier's ..."."""
        return self.name.replace("_", " ") if self.words is None else self.words

    @property
    def is_share(self) -> bool:
        """Whether it is at most 1, and so is shown as a percentage."""
        return self.range[1] == 1

    @property
    def needs_scores(self) -> bool:
        """Whether it goes by a model's scores, so that no threshold matters to it."""
        return bool(self.needs & SCORES)

    @property
    def least_loss(self) -> float:
        return self.range[0] if self.side == "upper" else 0.0

    @property
    def loss_name(self) -> str:
        """What ``certificate.loss`` says where this metric leads."""
        if self.side == "upper":
            return self.name
        usual = {"recall": "miss_rate", "precision": "false_discovery_rate"}
        return usual.get(self.name, f"one_minus_{self.name}")


class Derived(Metric):
    """The mean of the classes' miss rates, which `Evidence` takes from the recalls' own bounds."""

    def count(self, predictions: Predictions) -> Counts:
        return Counts.zeros(0)

    def method(self, sampling: Sampling) -> str:
        return DERIVED


@dataclass(frozen=True)
class Composite(Metric):
    """A metric that is no mean of one loss. Each entry is bounded from its part.

    A subclass writes `count_part`, `loss_of`, `upper_of` and `lower_of`.
    """

    def count_part(self, predictions: Predictions) -> Counts:
        raise NotImplementedError

    def loss_of(self, part: Counts) -> float:
        """Return the observed loss, or NaN if these rows do not define it."""
        raise NotImplementedError

    def upper_of(self, part: Counts, level: Level) -> float:
        raise NotImplementedError

    def lower_of(self, part: Counts, level: Level) -> float:
        raise NotImplementedError

    def count(self, predictions: Predictions) -> Counts:
        part = self.count_part(predictions)
        loss = self.loss_of(part)
        if math.isnan(loss):
            return Counts.zeros(1)
        size = predictions.n_units
        return Counts.of(loss * size, size, part)

    def _upper(self, counts: Counts, level: Level) -> Floats:
        return np.minimum(_by_part(self.upper_of, counts, level) * (1 + 1e-14), 1)

    def _lower(self, counts: Counts, level: Level) -> Floats:
        return np.maximum(_by_part(self.lower_of, counts, level) - 1e-14, self.least_loss)


def one_minus(upper: Floats) -> Floats:
    """Turn an upper bound on a share into a lower bound on the rest, rounded down."""
    lower = 1 - upper
    return np.where(1 - lower < upper, np.nextafter(lower, 0), lower)


def upper_share(counts: Counts, level: Level, max_loss: float = 1.0) -> Floats:
    """Bound each entry's mean loss, as a share of the largest. No entry may be empty."""
    method = level.method
    if method in BY_WEIGHTS:
        return _by_part(_upper_weighted, counts, level)
    if method in BY_HISTOGRAM:
        return _by_part(lambda part, one: upper_histogram(part, one, max_loss), counts, level)
    totals = unit_totals(counts, method, max_loss)
    sizes = counts.sizes
    if method == ANYTIME_BINOMIAL:
        planned = sizes.astype(np.float64) * level.scale
        return anytime.binomial(totals * level.scale, planned, float(np.min(level.log)))
    if method == UNIFORM:
        return tails.binomial(totals, sizes, level.log - np.log(sizes))
    if method == ANY_THRESHOLD:
        return thresholds.error_at_any_threshold(totals, sizes, level.log - 2 * np.log1p(sizes))
    if method == ALL_THRESHOLDS:
        logs = np.asarray(level.log - level.log_thresholds)
        return thresholds.error_at_any_threshold(totals, sizes, logs)
    if method not in (BINOMIAL, CHERNOFF, tails.FRACTIONAL):
        raise validation.cannot_check(f"a mean by the method {method!r}")
    if level.times is None:
        return tails.upper(totals, sizes, level.log, method, level.weight)
    return tails.estimate_upper(totals * level.times, sizes * level.times, level.log, method)


def unit_totals(counts: Counts, method: str, max_loss: float) -> Floats:
    """Rescale totals from the user's units to those of a loss in [0, 1]."""
    totals = counts.totals / max_loss
    return np.rint(totals) if tails.plain(method) == BINOMIAL else totals


def _by_part(bound_of: Callable[[Counts, Level], float], counts: Counts, level: Level) -> Floats:
    """Bound each entry from its part. A stored pool keeps none, and so gets NaN."""
    bounds = np.full(len(counts), np.nan)
    logs = np.broadcast_to(level.log, len(counts)).tolist()
    for i, part in enumerate(counts.parts):
        bounds[i] = bound_of(part, replace(level, log=logs[i], weight=1.0))
    return bounds


def upper_histogram(histogram: Counts, level: Level, max_loss: float = 1.0) -> float:
    """Bound a loss by one of BY_HISTOGRAM, as a share of the largest."""
    losses = histogram.totals / max_loss
    repeats = histogram.sizes.astype(np.float64) * level.scale
    log_level = float(level.log)
    if HITS in histogram.extra:
        hits = np.array(histogram.extra[HITS], dtype=np.float64)
        if level.method in ANYTIME:
            return anytime.ratio_betting(losses, hits, repeats, log_level)
        return gaffke.ratio_upper(losses, hits, repeats, log_level)
    if level.method in ANYTIME:
        return anytime.betting(losses, repeats, log_level)
    return _gaffke(losses.tobytes(), repeats.tobytes(), log_level)


def _upper_weighted(part: Counts, level: Level) -> float:
    """Bound a loss on weighted rows, as a share of the largest."""
    side, _ = part.parts
    sizes = side.sizes.astype(np.float64) * level.scale
    hits = np.array(side.extra[HITS], dtype=np.float64)
    if LOSSES in side.extra:
        losses = np.array(side.extra[LOSSES], dtype=np.float64)
        return strata.upper(
            np.rint(side.totals * level.scale), sizes, losses, hits, float(level.log)
        )
    ratio_upper = anytime.ratio_betting if level.method == QUOTAS else gaffke.ratio_upper
    return ratio_upper(side.totals, hits, sizes, float(level.log))


@lru_cache(maxsize=1024)  # Many small classes or subgroups have few distinct histograms.
def _gaffke(losses: bytes, repeats: bytes, log_level: float) -> float:
    return gaffke.upper(np.frombuffer(losses), np.frombuffer(repeats), log_level)


def planned_upper(observed: Floats | float, upper: Floats | float, level: Level) -> Floats:
    """Estimate a bound on more rows, by letting its margin shrink as a standard error does."""
    if level.times is None:
        return np.asarray(upper)
    return np.asarray(observed + (upper - observed) / math.sqrt(level.times))

"""Upper confidence bounds on one model's error rate minus another's, on the same rows.

Of n rows, only the model errs on the `worse` ones, and only the baseline on the `better` ones. With
p and q their probabilities, the difference is p - q. Which bound is used may depend on n and the
level, never on the two counts.
"""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.stats import binom, norm

from .._typing import Floats, Rows
from . import tails

BUEHLER = "buehler"
CONDITIONAL = "conditional"
SEPARATE = "separate"

MAX_BUEHLER_ROWS = 10**6
MIN_BUEHLER_LOG_LEVEL = math.log(1e-9)  # Sums of probabilities are accurate to about 1e-15.
_NUISANCE = 0.01  # The share of the level that confines q.
_CELLS = 512
_STEPS = 400  # Where `better` has more likely values than this, neighbours are taken together.
_PAD = 1e-11


def _interval(count: int, n: int, log_level: float) -> tuple[float, float]:
    """Return a Clopper-Pearson interval, each end at this level."""
    above, below = tails.binomial([count, n - count], n, log_level).tolist()
    return max(1 - below - 2**-53, 0.0), above


def _most_worse(worse: int, better: int, z: float, others: Floats) -> Floats:
    """Return, for each other count of better rows, the most worse rows with so low a statistic.

    The statistic is worse - better + z * u, with u = sqrt(worse + better + z^2): a quadratic.
    """
    observed = worse - better + z * math.sqrt(worse + better + z * z)
    square = z * z + 4 * (2 * others + z * z + observed)
    u = (np.sqrt(np.maximum(square, 0)) - z) / 2
    return np.where((square >= 0) & (u >= 0), np.floor(u * u - others - z * z + 1e-6), -1)


def buehler(worse: int, better: int, n: int, log_level: float, unlabelled: int = 0) -> float:
    """Return the largest p - q under which so low a statistic is not rare (Buehler, 1957).

    q is confined to an interval (Berger and Boos, 1994), which is cut into cells. The chance of a
    low statistic falls with p and rises with q, so one corner of each cell bounds it there.

    Of the worse rows, `unlabelled` have no label and may really be better. The interval allows for
    that, so the bound is false only where that of the true labels would be.
    """
    alpha = math.exp(log_level)
    level = alpha * (1 - _NUISANCE) * (1 - 1e-6)
    log_nuisance = log_level + math.log(_NUISANCE / 2)
    lowest_q, _ = _interval(better, n, log_nuisance)
    _, highest_q = _interval(better + unlabelled, n, log_nuisance)
    edges = np.linspace(lowest_q, highest_q, _CELLS + 1)
    low = edges[:-1]
    high = edges[1:]

    # A step stands for the counts of better rows up to it, of which it is the most favourable.
    first = binom.ppf(1e-5 * alpha, n, high[0])
    last = binom.isf(1e-5 * alpha, n, high[-1])
    steps = np.unique(np.ceil(np.linspace(first, last, _STEPS)))
    largest = _most_worse(worse, better, float(norm.isf(alpha)), steps)
    masses = np.diff(binom.cdf(steps, n, high[:, None]), prepend=0.0)
    masses[masses < 1e-7 * alpha] = 0
    rest = 1 - masses.sum(axis=1)  # These outcomes are counted as if all were low.

    def excess(difference: float, cells: Rows) -> Floats:
        """Bound the chance of a low statistic in each cell, less the level."""
        p = difference + low[cells]
        conditional_p = np.clip(p / np.maximum(1 - high[cells], 1e-300), 0, 1)
        cell, step = np.nonzero(masses[cells])
        terms = masses[cells[cell], step] * binom.cdf(
            largest[step], n - steps[step], conditional_p[cell]
        )
        chance = rest[cells] + np.bincount(cell, terms, cells.size)
        return np.where(p + low[cells] > 1, 0, chance) - level

    def root(cell: int, start: float) -> float:
        """Return a difference that this cell rejects, just above the last that it does not."""
        cells = np.array([cell])
        end = 1 - 2 * low[cell]
        if start >= end or excess(end - _PAD, cells)[0] >= 0:
            return max(start, end) + _PAD
        return brentq(lambda at: excess(at, cells)[0], start, end - _PAD, xtol=1e-14) + _PAD

    def raise_bound(bound: float, cells: Rows) -> float:
        """Return the first difference from this one up that all these cells reject."""
        while bound < 1:
            excesses = excess(bound, cells)
            is_open = excesses >= 0
            if not is_open.any():
                break
            bound = root(cells[excesses.argmax()], bound)
            cells = cells[is_open]
        return bound

    # A few cells come close to the answer, and then nearly all the others reject at once.
    bound = raise_bound(-1.0, np.arange(_CELLS - 1, 0, -32))
    bound = raise_bound(bound, np.arange(_CELLS))
    return min(bound, 1.0)


def conditional(worse: int, better: int, n: int, log_level: float) -> float:
    """Bound (p + q) * (2 * share - 1). Of the rows that differ, that share is worse."""
    n_differing = worse + better
    share = 1.0
    if n_differing:
        share = float(tails.binomial(worse, n_differing, log_level + math.log(0.9)))
    fewest, most = _interval(n_differing, n, log_level + math.log(0.1))
    worst = most if share > 0.5 else fewest
    return min(worst * (2 * share - 1) + 1e-15, 1.0)


def separate(worse: float, better: float, n: int, log_level: float) -> float:
    """Bound p from above and q from below, where the counts add up n groups' shares of rows."""
    totals = [worse, max(n - better, 0)]
    p, not_q = tails.upper(totals, n, log_level - math.log(2), "chernoff").tolist()
    return min(p + not_q - 1 + 1e-15, 1.0)


def upper_difference(
    worse: float, better: float, n: int, log_level: float, method: str, unlabelled: int = 0
) -> float:
    """Return a bound that is false with probability at most the level."""
    if log_level == -math.inf:
        return 1.0
    if method == SEPARATE:
        return separate(worse, better, n, log_level)
    if method == CONDITIONAL:
        return conditional(round(worse), round(better), n, log_level)
    return buehler(round(worse), round(better), n, log_level, unlabelled)


def estimate_difference(
    worse: float, better: float, n: float, log_level: float, method: str
) -> float:
    """Approximate that quickly. It may be too small: use it to plan, never to report."""
    if method == SEPARATE:
        return separate(worse, better, round(n), log_level)
    z = float(norm.isf(math.exp(log_level)))
    variance = max(worse + better - (worse - better) ** 2 / n, 0)
    return (worse - better + z * math.sqrt(variance + z * z)) / n

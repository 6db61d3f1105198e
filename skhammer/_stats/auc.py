"""An upper confidence bound on 1 - AUC, given the labels. docs/theory.md has the proof.

The larger class bets against each value of 1 - AUC, and its winnings set the level of Gaffke's test
on the smaller class. A loss is a pair in the wrong order, or half of a tied pair.

The rows are counted in cells: a row for the smaller class, a row for the larger, and a column for
each range of scores. They are ordered so that a pair is a loss if the smaller class's row is first.
"""

import math
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainccinv, betaincinv

from .._typing import Floats, Ints
from .gaffke import log_chance

_BLOCKS = 1000

_BAND_SHARE = 0.01  # Of the level.
_PAD = 1e-6  # On the log of the level. It covers the rounding, the integral and the roots.
_LAST_ANGLE = math.acos(1e-4)  # A bound within 1e-8 of 1 is 1.


def count_cells(positives: Floats, negatives: Floats) -> Ints:
    """Give a cell to each tie of the two classes, and to each run of one."""
    if positives.size <= negatives.size:
        few = positives
        many = np.sort(negatives)
    else:
        few = -negatives
        many = np.sort(-positives)
    ties, repeats = np.unique(few, return_counts=True)
    ends = np.column_stack([many.searchsorted(ties), many.searchsorted(ties, "right")]).ravel()
    cells = np.zeros((2, ends.size + 1), dtype=np.int64)
    cells[0, 1::2] = repeats
    cells[1] = np.diff(ends, prepend=0, append=many.size)
    cells = cells[:, cells.any(axis=0)]

    kind = np.sign(cells[0]) - np.sign(cells[1])  # 0 for a tie of the two classes.
    starts_run = np.append(True, kind[1:] * kind[:-1] < 1)
    return np.add.reduceat(cells, np.flatnonzero(starts_run), axis=1)


def observed_loss(cells: Ints) -> float:
    """Return 1 minus the AUC of the rows."""
    few, many = cells
    n_pairs = int(few.sum()) * int(many.sum())
    half_losses = int(many @ (2 * np.cumsum(few) - few))
    return half_losses / (2 * n_pairs)


def merge_cells(cells: Ints) -> Ints:
    """Join neighbours until few are left to store. Each pair within a block becomes a loss."""
    if cells.shape[1] <= _BLOCKS:
        return cells
    neighbours = cells[:, 1:] + cells[:, :-1]
    mixing = np.cumsum(np.sqrt(np.prod(neighbours, axis=0)).astype(np.int64))
    block = np.append(0, mixing * (_BLOCKS - 1) // mixing[-1])
    starts = np.flatnonzero(np.diff(block, prepend=-1))
    few, many = np.add.reduceat(cells, starts, axis=1)

    is_lone = np.diff(starts, append=cells.shape[1]) == 1  # A lone cell stays as it is.
    tied = np.where(is_lone, many, 0)
    cells = np.zeros((2, 2 * starts.size), dtype=np.int64)
    cells[0, ::2] = few
    cells[1, ::2] = tied
    cells[1, 1::2] = many - tied
    return cells[:, cells.any(axis=0)]


def reverse_cells(cells: Ints, loss: float) -> Ints:
    """Return cells for the reversed scores, given the loss before any were merged.

    A merged block is a cell of the smaller class, and then one of the larger. Its pairs must be
    losses in the new order too, so any two such cells change places first.
    """
    order = np.arange(cells.shape[1])
    if observed_loss(cells) > loss + 1e-14:
        few, many = cells
        blocks = np.flatnonzero((many[:-1] == 0) & (few[1:] == 0))
        order[blocks] += 1
        order[blocks + 1] -= 1
    return cells[:, order[::-1]]


def _band(few: Ints, log_level: float) -> tuple[Floats, Floats]:
    """Confine, in all cells at once, the weighted share of the smaller class that comes first."""
    ranks, edge = np.unique(np.r_[0, np.cumsum(few)], return_inverse=True)
    m = ranks[-1]
    ranks = ranks[:-1]  # The weight up to each is Beta, and up to the last it is 1.
    tail = 0.0
    if log_level > -100:
        tail = _BAND_SHARE * math.exp(log_level) / (2 * ranks.size)
    low_edges = np.append(betaincinv(ranks + 1, m - ranks, tail), 1)[edge]
    high_edges = np.append(betainccinv(ranks + 1, m - ranks, tail), 1)[edge]
    low = (low_edges[1:] + low_edges[:-1]) / 2
    high = (high_edges[1:] + high_edges[:-1]) / 2
    return np.minimum(low, high - 1e-9), high


def _log_peak(values: Floats, repeats: Floats) -> float:
    """Bound the peak of the concave log P[the weighted mean <= t] - t. The last value is 0."""
    m = repeats.sum() - 1
    mean = float(values @ repeats / repeats.sum())
    if mean == 0:
        return 0.0
    room = brentq(lambda at: repeats @ (1 / (at + values)) - 1 - 2 / m, 0.3, m + 1)
    t = min(m - room, mean)  # The peak, by the saddle point approximation.
    for _ in range(50):  # Newton's method. If it fails, 0 is safe.
        log_p, slope, bend = log_chance(t - values, repeats, exact=True)
        if t == mean and slope <= -1:  # Further on, the tangent and a chance of 1 bound it.
            return log_p / -slope - t
        if abs(1 + slope) < 1e-6:
            return log_p - t
        t = min(max(t + (1 + slope) / bend, t / 2), mean)
    return 0.0


def upper(cells: Ints, log_level: float) -> float:
    """Return a loss that is rejected, as all larger ones then are. Each class must have a row."""
    few, many = cells
    m = int(few.sum())
    n = int(many.sum())
    log_level = min(log_level, math.log(0.5))
    low, high = _band(few, log_level)
    repeats = np.append(few[few > 0], 1.0)
    target = log_level + math.log1p(-_BAND_SHARE) - _PAD

    @cache
    def excess(angle: float) -> float:
        """Return a number that is negative only if the test rejects a loss of sin(angle)**2."""
        loss = math.sin(angle) ** 2
        odds = math.tan(angle) ** 2
        # The constants affect only the tightness, as long as the first is above 1.
        stake = m / n * (1 + odds) / math.sqrt(max(1.02, 0.4 - 0.32 * odds * m / log_level))
        slopes = many * np.log1p(stake * (high - low) / (1 + stake * (loss - high))) / (high - low)
        worst = slopes @ (1 - low) - many @ np.log1p(stake * (loss - low))  # By the chords.
        savings = np.append((np.cumsum(slopes) - slopes / 2)[few > 0], 0)
        return float(worst + _log_peak(savings, repeats) - target)

    start = end = min(math.asin(math.sqrt(observed_loss(cells))), _LAST_ANGLE)
    while not excess(end) <= 0:
        if end == _LAST_ANGLE:
            return 1.0
        start = end
        end = min(end + math.sqrt(-log_level / m) / 2, _LAST_ANGLE)
    if start < end:
        end = brentq(excess, start, end, xtol=1e-99, rtol=1e-12)
    return math.sin(end) ** 2

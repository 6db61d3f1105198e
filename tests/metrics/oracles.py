"""The bounds of docs/theory.md on the metrics that are no mean, slowly and with no shared code."""

import math

import mpmath as mp
import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.stats import beta, binom

from tests.helpers import clopper_pearson, gaffke_chance


def ratio_bound(lost, counted, groups, level):
    """The largest t that Gaffke's p-value leaves for the groups' terms a - t * b."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    a = np.bincount(numbers, lost * counted) / sizes
    b = np.bincount(numbers, counted) / sizes

    def excess(t):
        return gaffke_chance(a - t * b + t, t) - level

    if excess(1 - 1e-9) > 0:
        return 1.0
    return brentq(excess, 1e-9, 1 - 1e-9, xtol=1e-15)


def corner_levels(ratio, level):
    """The two levels of each corner. The ratio is the second figure's spread over the first's."""
    if ratio > 1:
        return corner_levels(1 / ratio, level)[::-1]
    shares = np.linspace(0, 1, 32) ** (2 - ratio)

    def corners(budget):
        return np.exp(-budget * (1 - shares)) / 2, np.exp(-budget * shares / ratio) / 2

    def area(budget):
        a, b = corners(budget)
        return a[0] + np.diff(a, append=1) @ b

    return corners(brentq(lambda budget: area(budget) - level, 0, 100, xtol=1e-14))


def two_counts(first, second, level, spread=1):
    """Bound the sum of two rates, each given as its losses and its size."""
    if first[1] > second[1]:
        first, second = second, first
    a, b = corner_levels(spread * math.sqrt(first[1] / second[1]), level)
    return np.max(clopper_pearson(*first, a) + clopper_pearson(*second, b))


def convex_order(total, n, level):
    def lowest_mean(p):
        reached = np.minimum(binom.cdf(np.arange(n + 1), n, p), level)
        return np.diff(reached, prepend=0) @ np.arange(n + 1) / level

    return brentq(lambda p: lowest_mean(p) - total - 1e-300, 1e-12, 1, xtol=1e-15)


def macro_f1(hits, mistakes, level):
    """Bound 1 minus it."""
    n_classes, n = len(hits), sum(hits) + sum(mistakes) / 2
    shares = n_classes if n_classes <= 3 else n_classes**2
    jaccard = 1 - clopper_pearson(mistakes, hits + mistakes, level / shares)
    classwise, level = 1 - np.mean(2 * jaccard / (1 + jaccard)), level * (1 - 1 / n_classes)
    if n_classes <= 3:
        return classwise

    def log_all_right(rate, right, wrong):
        ways = (mp.binomial(right, j) / mp.binomial(right + wrong, j) for j in range(right + 1))
        return mp.log(mp.fsum(x * rate**j / mp.factorial(j) for j, x in enumerate(ways))) - rate

    rates = {k: mp.sqrt(-5 * math.log(level) * n * 2.0**k) / n_classes for k in range(-6, 9)}
    pairs = list(zip(hits.tolist(), (mistakes / 2).tolist(), strict=True))
    logs = {k: sum(log_all_right(t, *pair) for pair in pairs) for k, t in rates.items()}
    standing = []
    for k in range(9):
        tests = {k: 0.8, k - 3: 0.1, k - 6: 0.1}.items()
        top = min(-(math.log(w * level) + logs[i]) / (n_classes * rates[i]) for i, w in tests)
        standing += [min(top, 2.0 ** -(k + 1) if k else 1)] * (top > 2.0 ** -(k + 2))
    return min(float(max(standing)), classwise)


def _survival(values, s):
    """Return the chance that Gaffke's weighted mean reaches s, and its density, by de Boor."""
    v = np.sort(values)
    chances = before = (v >= s).astype(float)
    for k in range(1, v.size):
        low, high, before = v[:-k], v[k:], chances
        width = np.where(high > low, high - low, 1)
        mixed = ((high - s) * before[1:] + (s - low) * before[:-1]) / width
        chances = np.where(s <= low, 1.0, np.where(s >= high, 0.0, mixed))
    return chances[0], (v.size - 1) * (before[1] - before[0]) / np.ptp(v)


def roc_auc(positives, negatives, level):
    """Bound 1 minus it, from every pair."""
    pairs = (np.sign(negatives - positives[:, None]) + 1) / 2
    pairs = pairs if positives.size <= negatives.size else pairs.T
    (m, n), rows = pairs.shape, np.vstack([pairs, np.ones(pairs.shape[1])])
    ranks = np.array([(pairs == 1).sum(axis=0), (pairs > 0).sum(axis=0)])
    tail = level / 100 / (2 * len({0, *ranks.ravel().tolist()} - {m}))
    low, high = (
        np.where(ranks < m, f(tail, ranks + 1, np.maximum(m - ranks, 1)), 1).mean(axis=0)
        for f in (beta.ppf, beta.isf)
    )
    low = np.minimum(low, high - 1e-9)

    def excess(loss):
        w = m / n / math.sqrt(max(1.02, 0.4 - 0.32 * m * loss / (1 - loss) / math.log(level)))
        at_low, at_high = (-np.log(1 - w + w * (1 - g) / (1 - loss)) for g in (low, high))
        v = np.sum(at_low + (at_high - at_low) / (high - low) * (rows - low), axis=1)
        chance, density = _survival(v, v.mean())
        peak = v.mean() + math.log(chance) * chance / density  # By the tangent at the mean.
        if density < chance:
            peak = -minimize_scalar(
                lambda s: -s - math.log(max(_survival(v, s)[0], 1e-300)),
                bounds=(v.mean(), v.max()),
                options={"xatol": 1e-9},
            ).fun
        return peak - math.log(0.99 * level)

    return brentq(excess, pairs.mean(), 0.99, xtol=1e-14)

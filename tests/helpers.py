"""Classifiers whose true risk is known, and oracles that share no code with skhammer."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import rel_entr
from scipy.stats import beta, binom, binomtest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator


def clopper_pearson(errors, n, level):
    return np.where(np.less(errors, n), beta.isf(level, errors + 1, np.maximum(n - errors, 1)), 1)


def fractional_root(errors, n, level, weight):
    def excess(p):
        return binom.cdf(errors - 1, n, p) + weight * binom.pmf(errors, n, p) - level

    return 1.0 if errors == n else brentq(excess, 1e-12, 1 - 1e-15, xtol=1e-15)


def fractional_bound(c):
    """Work out a certificate's fractional bound from its posterior, under a uniform prior."""
    share = c.size_prior.fraction
    weight = share * max(c.posterior[c.member] * c.n_members, 1)
    level = share * c.delta / c.n_choices
    return fractional_root(c.member_losses[c.member], c.n_samples, level, weight)


def bounds_if_drawn(certificate):
    """The library's own bound on each member's loss, had that member been drawn. No oracle."""
    return certificate._evidence.selection.uppers_if_drawn()


def kl_inverse(risk, budget):
    def excess(p):
        return rel_entr(risk, p) + rel_entr(1 - risk, 1 - p) - budget

    return 1.0 if excess(1 - 1e-15) <= 0 else brentq(excess, risk, 1 - 1e-15, xtol=1e-15)


def gaffke_chance(losses, m):
    """The chance that the losses and a 1, weighted by a uniform point of the simplex, exceed m.

    Those above m and those below are exponential waits in two queues, and the first must end last.
    """
    gaps = np.append(losses, 1) - m
    above, below = gaps[gaps > 0], -gaps[gaps < 0]
    chances = np.append(np.zeros(below.size), 1.0)
    for done in range(above.size + below.size - 1):  # One diagonal of the lattice at a time.
        j = np.arange(max(done - above.size + 1, 0), min(done + 1, below.size))
        a, b, at = above[done - j], below[j], below.size - 1 - j
        chances[at] = (b * chances[at] + a * chances[at + 1]) / (a + b)
    return chances[0] if above.size else 0.0


def gaffke(losses, level):
    losses = np.asarray(losses, dtype=float)
    if not losses.size or gaffke_chance(losses, 1 - 1e-15) > level or losses.min() == 1:
        return 1.0
    return brentq(lambda m: gaffke_chance(losses, m) - level, losses.min(), 1 - 1e-15, xtol=1e-15)


def assert_holds(failures, rate):
    """Fail only on evidence that the bound is false more often than it says."""
    result = binomtest(int(np.sum(failures)), len(failures), rate, alternative="greater")
    assert result.pvalue > 0.01, f"false in {np.mean(failures):.1%} of runs"


def assert_fails(failures, rate):
    result = binomtest(int(np.sum(failures)), len(failures), rate, alternative="greater")
    assert result.pvalue < 1e-4, f"the control was false in only {np.mean(failures):.1%} of runs"


def slow_unless(cases, is_quick):
    """Mark all but the quick cases of one parameter as slow."""
    return [pytest.param(x, marks=() if is_quick(x) else pytest.mark.slow) for x in cases]


def noisy_copies(rng, n, risks, positives=0.5):
    """Return X and y, where column j is y flipped with probability risks[j]."""
    y = rng.random(n) < positives
    return (y[:, None] ^ (rng.random((n, len(risks))) < risks)).astype(int), y.astype(int)


class Column(ClassifierMixin, BaseEstimator):
    """Predict one column of X: a given one, or the best on the training rows of a random few."""

    def __init__(self, column=None, among=3, random_state=None):
        self.column = column
        self.among = among
        self.random_state = random_state

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.column_ = self.column
        if self.column is None:
            few = np.random.default_rng(self.random_state).choice(X.shape[1], self.among)
            self.column_ = few[(X[:, few] != y[:, None]).sum(axis=0).argmin()]
        return self

    def predict(self, X):
        return X[:, self.column_]


def coin_flips(rng, n):
    """Return one continuous feature, and labels on which every classifier's true risk is 1/2."""
    return rng.random((n, 1)), rng.integers(2, size=n)


class Nearest(ClassifierMixin, BaseEstimator):
    """One nearest neighbour on the first feature: it never errs on a row that it has seen.

    `leak` is a function that returns more rows to train on, for a control.
    """

    def __init__(self, leak=None):
        self.leak = leak

    def fit(self, X, y):
        if self.leak:
            X, y = (np.concatenate(pair) for pair in zip((X, y), self.leak(), strict=True))
        self.x_, self.y_, self.classes_ = X[:, 0], np.asarray(y), np.unique(y)
        return self

    def predict(self, X):
        return self.y_[np.abs(X[:, :1] - self.x_).argmin(axis=1)]


def true_risk(model, risks):
    """Find the risk on `noisy_copies` from `predict` alone, which shows the column it reads."""
    return risks[np.asarray(model.predict(np.eye(len(risks), dtype=int))).argmax()]


def frozen_columns(count, n_classes=2):
    return [FrozenEstimator(Column(j).fit(None, range(n_classes))) for j in range(count)]


class Shift(BaseEstimator):
    """A step with several kinds of parameter, and a fitted array."""

    def __init__(self, by=(0,), how=np.add, options=None):
        self.by, self.how, self.options = by, how, options

    def fit(self, X, y=None):
        self.by_ = np.array(self.by)
        return self

    def transform(self, X):
        return self.how(X, self.by_)


class Spy(ClassifierMixin, BaseEstimator):
    """Keep what fit was given, and predict the first class."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y, sample_weight=None, note=None):
        self.X_, self.y_, self.sample_weight_, self.note_ = X, y, sample_weight, note
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(X.shape[0] if hasattr(X, "shape") else len(X), self.classes_[0])


class Levels:
    """Rows of a level and a name. A level is drawn evenly, and is positive with its own chance."""

    def __init__(self, chances):
        self.chances = np.asarray(chances)
        self.rows = np.column_stack([np.arange(self.chances.size), np.full(self.chances.size, -1)])

    def sample(self, rng, n):
        levels = rng.integers(self.chances.size, size=n)
        return np.column_stack([levels, rng.random(n)]), (rng.random(n) < self.chances[levels]) * 1

    def truth(self, model):
        """Work out each figure exactly, from what the public methods say about every level."""
        flagged, p = model.predict(self.rows) == 1, self.chances
        if hasattr(model, "answers"):
            answered, wrong = model.answers(self.rows), np.where(flagged, 1 - p, p)
            return {
                "answered_error": wrong[answered].mean() if answered.any() else 0,
                "coverage": answered.mean(),
                "error": wrong.mean(),
            }
        return {
            "recall": p[flagged].sum() / p.sum(),
            "false_positive_rate": (1 - p)[flagged].sum() / (1 - p).sum(),
            "precision": p[flagged].mean() if flagged.any() else 1,
        }


class ByLevel(ClassifierMixin, BaseEstimator):
    """Score a row by its level, but recall the label of any row that it has seen by its name.

    `leak` is a function that returns more rows to remember, for a control.
    """

    def __init__(self, n_levels=10, leak=None):
        self.n_levels, self.leak = n_levels, leak

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        X, y = self.leak() if self.leak else (X, y)
        self.seen_ = dict(zip(X[:, 1].tolist(), (y == self.classes_[-1]).tolist(), strict=True))
        return self

    def predict_proba(self, X):
        fresh = (0.5 + X[:, 0]) / self.n_levels
        p = np.array(list(map(self.seen_.get, X[:, 1].tolist(), fresh.tolist())), dtype=float)
        return np.column_stack([1 - p, p])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def predictions(n, n_classes=2, seed=0):
    """Return X and y. The columns are a good prediction, a worse one, and a number for each row."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    shifts = (rng.random((n, 2)) < [0.1, 0.25]) * rng.integers(1, n_classes, (n, 2))
    return np.column_stack([(y[:, None] + shifts) % n_classes, rng.random(n)]), y


class Reads:
    """A finished model that is no estimator. It predicts a column, passed through a function."""

    def __init__(self, column, then=np.asarray):
        self.column, self.then = column, then

    def predict(self, X):
        return self.then(X[:, self.column].astype(int))

    def __repr__(self):
        return f"Reads({self.column})"

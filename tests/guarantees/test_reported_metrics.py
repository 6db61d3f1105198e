"""The metrics that people report, against a known truth. Each control must fail."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom, norm
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator

from skhammer import HammerGridSearchCV, HammerThresholdClassifier, certify_predictions
from skhammer._stats import auc, differences
from tests.helpers import assert_fails, assert_holds, gaffke

DELTA = 0.1


def bound(name, y, pred=None, side=None, delta=DELTA, **options):
    c = certify_predictions(y, pred, metrics=name, delta=delta, **options)
    return c.claim(name, side=side)


@pytest.mark.slow
def test_two_counts_on_every_sample():
    """The gap from each side, and the balanced accuracy. The control is the normal bound."""
    sizes, outcomes = (6, 13), np.array(list(product(range(7), range(14))))
    part, found = np.repeat([0, 1], sizes), []
    for counts in outcomes:
        wrong = np.concatenate([np.arange(n) < e for n, e in zip(sizes, counts, strict=True)])
        metrics = ["error_gap", "balanced_accuracy"]
        c = certify_predictions(part, part ^ wrong, metrics=metrics, subgroups=part, delta=DELTA)
        rates = counts / sizes
        normal = np.ptp(rates) + norm.isf(DELTA) * math.sqrt(np.sum(rates * (1 - rates) / sizes))
        found.append([*(x.bound for x in c.claims[:3]), normal])
    upper, lower, balanced, normal = np.transpose(found)
    worst = np.zeros(4)
    for rates in product(np.linspace(0.005, 0.995, 45), repeat=2):
        gap, chances = np.ptp(rates), binom.pmf(outcomes, sizes, rates).prod(axis=1)
        false = [upper < gap, lower > gap, balanced > 1 - np.mean(rates), normal < gap]
        worst = np.maximum(worst, false @ chances)
    assert (worst[:3] > DELTA / 8).all()
    assert (worst[:3] <= DELTA).all()
    assert worst[3] > 2 * DELTA


@pytest.mark.slow
def test_the_lower_bound_on_a_gap_shares_the_level_among_the_pairs():
    """All eight subgroups are alike. The control picks the two that look furthest apart."""
    shared, picked, part = [], [], np.arange(1600) % 8
    for seed in range(150):
        y = (rng := np.random.default_rng(seed)).integers(2, size=1600)
        pred = y ^ (rng.random(1600) < 0.3)
        shared.append(bound("error_gap", y, pred, "lower", subgroups=part).bound > 0)
        errors = np.bincount(part, y != pred)
        two = np.isin(part, [errors.argmin(), errors.argmax()])
        picked.append(bound("error_gap", y[two], pred[two], "lower", subgroups=part[two]).bound > 0)
    assert_holds(shared, DELTA)
    assert_fails(picked, DELTA)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["balanced_accuracy", "f1_macro"])
def test_many_classes_of_which_the_rarest_are_missed(name):
    """The control is the bound on the accuracy, which weighs the classes by their size."""
    shares, misses = np.array([8, 8, 4, 2, 1, 1]) / 24, np.array([0, 0.05, 0.05, 0.1, 0.3, 0.4])
    table = np.diag(shares * (1 - misses)) + np.roll(np.diag(shares * misses), 1, axis=1)
    true = np.mean(1 - misses)
    if name == "f1_macro":
        true = np.mean(2 * table.diagonal() / (table.sum(axis=0) + table.sum(axis=1)))
    ours, control = [], []
    for seed in range(300):
        y, pred = np.divmod(np.random.default_rng(seed).choice(36, 600, p=table.ravel()), 6)
        ours.append(bound(name, y, pred, delta=0.4).bound > true)
        control.append(bound("accuracy", y, pred, delta=0.4).bound > true)
    assert_holds(ours, 0.4)
    assert_fails(control, 0.4)


@pytest.mark.filterwarnings("ignore:The scores are lower")
@pytest.mark.parametrize("sizes", [(8, 8), (8, 300), (300, 8)])
def test_the_auc_where_a_rare_share_is_at_the_wrong_end(sizes):
    """That share of 8 rows is the loss. The control takes all pairs as independent."""
    y, found = np.repeat([1, 0], sizes), []
    for count in range(9):
        score, smaller = 1.0 * y, np.flatnonzero(y == (sizes[0] == 8))[:count]
        score[smaller] = 3 - 5 * y[smaller]
        claim = bound("roc_auc", y, y_score=score)
        found.append([1 - claim.bound, gaffke([1] * count * 8 + [0] * (8 - count) * 8, DELTA)])
    losses = np.linspace(0.01, 0.99, 400)[:, None]
    chances = binom.pmf(np.arange(9), 8, losses)
    worst = [np.sum(chances * (bounds < losses), axis=1).max() for bounds in np.transpose(found)]
    assert DELTA / 4 < worst[0] <= DELTA < worst[1] / 2


@pytest.mark.slow
@pytest.mark.parametrize(("m", "n", "step"), [(30, 30, 1e-9), (20, 200, 1e-9), (100, 60, 1.5)])
def test_the_auc_of_normal_scores(m, n, step):
    """The control is the observed figure. A large step makes most scores tie."""
    edges = np.arange(-8, 10, max(step, 1e-3)) if step < 1 else step * np.arange(-6, 8)
    positives, negatives = (np.diff(norm.cdf(edges, mean)) for mean in (1, 0))
    loss, ours, control = 1 - positives @ (np.cumsum(negatives) - negatives / 2), [], []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        cells = auc.count_cells(rng.normal(1, 1, m) // step, rng.normal(0, 1, n) // step)
        ours.append(auc.upper(cells, math.log(0.25)) < loss)
        control.append(auc.observed_loss(cells) < loss)
    assert_holds(ours, 0.25)
    assert np.mean(ours) > 0.05
    assert_fails(control, 0.25)


def test_labels_that_are_hidden_to_flatter_the_model():
    """The labeller hides the rows that the model gets wrong. The control drops them."""
    y, ours, control = np.arange(60) % 2, [], []
    for seed in range(40):
        kind = np.random.default_rng(seed).choice(3, 60, p=[0.2, 0.1, 0.7])
        pred, old, kept = y ^ (kind == 0), y ^ (kind == 1), kind > 0
        ours.append(bound("error_difference", np.where(kept, y, np.nan), pred, baseline=old).bound)
        control.append(bound("error_difference", y[kept], pred[kept], baseline=old[kept]).bound)
    assert_holds(np.less(ours, 0.1), DELTA)
    assert_fails(np.less(control, 0.1), DELTA)


@pytest.mark.parametrize(("b", "c"), [(0, 9), (3, 3), (8, 1)])
def test_hiding_a_label_never_lowers_the_bound(b, c):
    """The cells of the interval move with it, which may gain a little."""
    full = differences.buehler(b, c, 30, math.log(DELTA))
    for first_only, other in product({0, b}, {0, 1, c}):
        assert (
            differences.buehler(b + other, c - other, 30, math.log(DELTA), first_only + other)
            >= full - 1e-3
        )


class Noisy(ClassifierMixin, BaseEstimator):
    """Give a random column of X as the probability of class 1."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        self.classes_ = np.array([0, 1])
        self.column_ = np.random.default_rng(self.random_state).integers(X.shape[1])
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, self.column_], X[:, self.column_]])

    def predict(self, X):
        return (X[:, self.column_] > 0.5).astype(int)


def is_false(certificate, true):
    if certificate.claims[0].side == "lower":
        return certificate.bound > true
    return certificate.bound < true


@pytest.mark.slow
@pytest.mark.parametrize(("name", "true"), [("brier", 1 / 3), ("roc_auc", 0.5), ("error", 0.5)])
def test_a_search_pays_for_its_draw(name, true):
    """Every column is noise. The error is by groups. The control pays for no draw."""
    paid, unpaid, groups = [], [], np.arange(800) // 2 if name == "error" else None
    for seed in range(150):
        X, y = (rng := np.random.default_rng(seed)).random((800, 40)), rng.integers(2, size=800)
        search = HammerGridSearchCV(Noisy(), {}, metrics=name, delta=0.2, random_state=0)
        paid.append(is_false(search.fit(X, y, groups=groups).certificate_, true))
        rows = search.held_out_
        options = {"y_score": search.predict_proba(X[rows]), "metrics": name, "delta": 0.2}
        units = None if groups is None else groups[rows]
        fresh = certify_predictions(y[rows], search.predict(X[rows]), groups=units, **options)
        unpaid.append(is_false(fresh, true))
    assert_holds(paid, 0.2)
    assert_fails(unpaid, 0.2)


@pytest.mark.slow
def test_metrics_under_a_threshold():
    """Scores are noise. The control takes the plain bound at the luckiest threshold."""
    names, ours, control = (
        ["f1", "accuracy", "balanced_accuracy", "f1_macro", "selection_rate"],
        [],
        [],
    )
    frozen = FrozenEstimator(Noisy(0).fit(np.zeros((1, 1)), None))
    for seed in range(150):
        X, y = (rng := np.random.default_rng(seed)).random((400, 1)), rng.integers(2, size=400)
        model = HammerThresholdClassifier(frozen, min_recall=0.5, metrics=names, delta=DELTA)
        c = model.fit(X, y, subgroups=np.arange(400) % 2).certificate_
        share = 1 - model.threshold_
        f1, other = share / (share + 0.5), (1 - share) / (1.5 - share)
        truth = dict(zip(names, [f1, 0.5, 0.5, (f1 + other) / 2, share], strict=True))
        claims = (x for x in c.claims if x.risk in truth and x.side == "lower")
        ours.append(any(x.bound > truth[x.risk] for x in claims))
        cuts = np.sort(X[:, 0])[20:-20:20]
        luckiest = max(cuts, key=lambda cut, X=X, y=y: np.mean((X[:, 0] >= cut) == y))
        control.append(bound("accuracy", y, X[:, 0] >= luckiest).bound > 0.5)
    assert_holds(ours, DELTA)
    assert_fails(control, DELTA)

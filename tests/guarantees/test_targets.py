"""Each target on a population whose truth is known, with a learner that memorises."""

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skhammer import HammerSelectiveClassifier, HammerThresholdClassifier, get_certificate
from tests.helpers import ByLevel, Levels, assert_fails, assert_holds, clopper_pearson

pytestmark = pytest.mark.filterwarnings("ignore:.*could not be proved", "ignore:To meet")

DELTA = 0.1
TARGETS = {
    "min_recall": 0.7,
    "max_false_positive_rate": 0.3,
    "min_precision": 0.7,
    "max_error": 0.2,
}
# The risk that each target costs, and the worst figure that still shows power at 600 rows.
PRICES = {
    "min_recall": ("false_positive_rate", 0.4),
    "max_false_positive_rate": ("recall", 0.6),
    "min_precision": ("recall", 0.65),
    "max_error": ("coverage", 0.5),
}


def build(keyword, estimator, **options):
    kind = HammerSelectiveClassifier if keyword == "max_error" else HammerThresholdClassifier
    options = {"delta": DELTA, "cv": 5, "n_test_folds": 2, "random_state": 0, **options}
    return kind(estimator, **{keyword: TARGETS[keyword]}, **options)


def calibrated(n_levels):
    return Levels((0.5 + np.arange(n_levels)) / n_levels)


def falls_short(claim, truth, figure="bound"):
    value = getattr(claim, figure)
    return truth[claim.risk] < value if claim.side == "lower" else truth[claim.risk] > value


def false_claims(model, world, figure="bound"):
    truth = world.truth(model)
    claims = (
        claim
        for claim in get_certificate(model).claims
        if claim.family not in ("classes", "precisions")
    )
    return [falls_short(claim, truth, figure) for claim in claims]


@pytest.mark.slow
@pytest.mark.parametrize("keyword", TARGETS)
def test_every_claim_holds_and_the_draw_is_paid_for(keyword):
    world, honest, unpaid, prices = calibrated(1000), [], [], []
    for seed in range(100):
        X, y = world.sample(np.random.default_rng(seed), 600)
        model = build(keyword, ByLevel(1000)).fit(X, y)
        honest.append(false_claims(model, world))
        prices.append(world.truth(model)[PRICES[keyword][0]])
        # At five times delta, each member works at delta itself, as if none had been chosen.
        thresholds = model.set_params(delta=5 * DELTA).fit(X, y).pool_results_["threshold"]
        model.threshold_ = thresholds.max() if keyword == "min_recall" else thresholds.min()
        unpaid.append(false_claims(model, world)[0])
    for failures in np.transpose(honest):
        assert_holds(failures, DELTA)
    assert_fails(unpaid, DELTA)
    risk, worst = PRICES[keyword]
    assert np.mean(prices) < worst if risk == "false_positive_rate" else np.mean(prices) > worst


@pytest.mark.slow
@pytest.mark.parametrize("keyword", TARGETS)
def test_tied_scores_and_a_learner_that_has_seen_the_held_out_rows(keyword):
    world, honest, leaky, proved = calibrated(6), [], [], []
    for seed in range(30):
        X, y = world.sample(np.random.default_rng(seed), 600)
        model = build(keyword, ByLevel(6)).fit(X, y)
        honest.append(false_claims(model, world))
        proved.append(not model.certificate_.caveats)
        control = build(keyword, ByLevel(6, lambda rows=(X, y): rows)).fit(X, y)
        leaky.append(any(false_claims(control, world)))
    for failures in np.transpose(honest):
        assert_holds(failures, DELTA)
    assert_fails(leaky, DELTA)
    assert np.mean(proved) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("keyword", ["min_recall", "max_false_positive_rate"])
def test_a_tie_is_never_split(keyword):
    world, honest, other_side = calibrated(3), [], []
    for seed in range(30):
        model = build(keyword, ByLevel(3)).fit(*world.sample(np.random.default_rng(seed), 300))
        honest.append(false_claims(model, world)[0])
        model.threshold_ += 1e-6 if keyword == "min_recall" else -1e-6
        other_side.append(false_claims(model, world)[0])
    assert_holds(honest, DELTA)
    assert_fails(other_side, DELTA)


def frozen(n_levels):
    return FrozenEstimator(ByLevel(n_levels).fit(np.full((2, 2), -2), np.arange(2)))


@pytest.mark.slow
@pytest.mark.parametrize("keyword", TARGETS)
def test_a_frozen_model(keyword):
    """The controls take the held-out figures at their word."""
    world, honest, observed, prices = calibrated(1000), [], [], []
    for seed in range(150):
        model = build(keyword, frozen(1000)).fit(*world.sample(np.random.default_rng(seed), 600))
        honest.append(false_claims(model, world))
        observed.append(false_claims(model, world, "observed"))
        prices.append(world.truth(model)[PRICES[keyword][0]])
    for failures, control in zip(np.transpose(honest), np.transpose(observed), strict=True):
        assert_holds(failures, DELTA)
        assert_fails(control, DELTA)
    risk, worst = PRICES[keyword]
    assert np.mean(prices) < worst if risk == "false_positive_rate" else np.mean(prices) > worst


@pytest.mark.slow
@pytest.mark.parametrize("keyword", ["min_precision", "max_error"])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_where_every_threshold_just_misses(keyword, is_frozen):
    """Any threshold that lets a row through is false. The control tries them all at delta."""
    levels, rate = np.arange(1000), 0.3 if keyword == "min_precision" else 0.2
    right = 1 - rate - 1e-3
    world = Levels(np.where((levels >= 500) | (keyword == "min_precision"), right, 1 - right))
    honest, any_threshold = [], []
    for seed in range(80):
        X, y = world.sample(np.random.default_rng(seed), 600)
        model = build(keyword, frozen(1000) if is_frozen else ByLevel(1000)).fit(X, y)
        honest.append(false_claims(model, world)[0])
        wrong = y != 1 if keyword == "min_precision" else y != (X[:, 0] >= 500)
        errors = np.cumsum(wrong[np.argsort(X[:, 0])])
        any_threshold.append((clopper_pearson(errors, np.arange(1, 601), DELTA) <= rate).any())
    assert_holds(honest, DELTA)
    assert_fails(any_threshold, DELTA)


@pytest.mark.slow
@pytest.mark.parametrize("keyword", ["min_recall", "min_precision"])
def test_a_search_around_a_target_is_paid_for(keyword):
    """Twelve seeds give twelve holdouts, and the search keeps the one that flatters most."""

    def boldness(model, X, y):
        return model.threshold_ if keyword == "min_recall" else -min(model.threshold_, 1)

    world, paid, unpaid = calibrated(1000), [], []
    for seed in range(25 if keyword == "min_recall" else 100):
        X, y = world.sample(np.random.default_rng(seed), 600)
        inner = build(keyword, ByLevel(1000), cv=2, n_test_folds=1, delta=0.2)
        everything = [(np.arange(600), np.arange(600))]
        search = GridSearchCV(inner, {"random_state": range(12)}, scoring=boldness, cv=everything)
        truth = world.truth(search.fit(X, y))
        paid.append(falls_short(get_certificate(search).claims[0], truth))
        unpaid.append(falls_short(search.best_estimator_.certificate_.claims[0], truth))
    assert_holds(paid, 0.2)
    assert_fails(unpaid, 0.2)

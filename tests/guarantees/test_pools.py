"""Simulations with known true risk. Each has a control that skips a payment and must fail."""

import math

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, ShuffleSplit

from skhammer import (
    BootstrapSplit,
    FractionPrior,
    HammerClassifier,
    HammerSearchCV,
    bounds,
    certify,
    get_certificate,
    neg_bound_scorer,
)
from tests.helpers import (
    Column,
    assert_fails,
    assert_holds,
    clopper_pearson,
    frozen_columns,
    noisy_copies,
)

DELTA = 0.1


def judge(runs):
    """Check (certificate, each member's true risk) pairs, and the unpaid controls."""
    rows = []
    for c, true in runs:
        errors, drawn_risk, mean = c.member_losses[c.member], true[c.member], c.posterior @ true
        rows.append(
            [
                c.bound < drawn_risk,
                c.average_bound < mean,
                c.sharp_average_bound < mean,
                bounds.pointwise_bound(errors, c.n_samples, 0, delta=DELTA) < drawn_risk,
                bounds.chernoff_upper(c.average_empirical_risk, c.n_samples, math.log(DELTA))
                < mean,
            ]
        )
    for column, failures in enumerate(np.transpose(rows)):
        (assert_holds if column < 3 else assert_fails)(failures, DELTA)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 1e-3},
        {"size_prior": "razor"},
        {"size_prior": "harmonic"},
        {"size_prior": FractionPrior(0.03)},
        {"prior": np.arange(1, 101) ** 2, "temperature": 3e-3},
        {"posterior": lambda risks: risks == risks.min()},
    ],
    ids=range(7),
)
def test_near_worst_pool(options):
    def run(seed):
        wrong = np.random.default_rng(seed).random((300, 100)) < 0.3
        return certify(wrong, delta=DELTA, random_state=seed, **options), np.full(100, 0.3)

    judge(map(run, range(300)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cv", "grid"),
    [
        (0.5, {"column": range(40)}),
        (4, {"column": range(10)}),
        (ShuffleSplit(40, test_size=0.35), None),
        (BootstrapSplit(40), None),
    ],
    ids=["single", "k-fold", "shuffled", "bootstrap"],
)
def test_fitted_pools(cv, grid):
    risks = np.linspace(0.3, 0.31, 40)

    def run(seed):
        X, y = noisy_copies(np.random.default_rng(seed), 400, risks)
        model = HammerClassifier(
            Column(), grid, cv=cv, delta=DELTA, temperature=2e-3, random_state=seed
        ).fit(X, y)
        return model.certificate_, risks[[member.column_ for member in model.estimators_]]

    judge(map(run, range(150)))


@pytest.mark.slow
def test_the_fraction_is_paid_for():
    """Frozen members share no noise, so the best few are as lucky as they can be."""
    paid, unpaid = [], []
    pool = frozen_columns(40)
    for seed in range(60):
        X, y = noisy_copies(np.random.default_rng(seed), 300, np.full(40, 0.3))
        model = HammerClassifier(pool, delta=DELTA, size_prior=FractionPrior(0.05))
        c = model.set_params(random_state=seed).fit(X, y).certificate_
        paid.append(c.bound < 0.3)
        unpaid.append(clopper_pearson(np.sum(model.predict(X) != y), 300, DELTA) < 0.3)
    assert_holds(paid, DELTA)
    assert_fails(unpaid, DELTA)


@pytest.mark.slow
def test_search():
    paid, unpaid = [], []
    for seed in range(150):
        X, y = noisy_copies(np.random.default_rng(seed), 300, np.full(100, 0.3))
        search = HammerSearchCV(Column(), {"among": [1, 2]}, inner_cv=2, delta=DELTA)
        c = search.set_params(random_state=seed).fit(X, y).certificate_
        paid.append(c.bound < 0.3)
        unpaid.append(clopper_pearson(c.member_losses[c.member], c.n_samples, DELTA) < 0.3)
    assert_holds(paid, DELTA)
    assert_fails(unpaid, DELTA)


@pytest.mark.slow
def test_outer_search():
    paid, unpaid = [], []
    everything = [(np.arange(200), np.arange(200))]  # The search sees the very bounds it picks.
    for seed in range(80):
        X, y = noisy_copies(np.random.default_rng(seed), 200, np.full(12, 0.3))
        inner = HammerClassifier(
            Column(), cv=0.5, delta=DELTA, size_prior="razor", random_state=seed
        )
        grid = {"estimator__column": range(12)}
        search = GridSearchCV(inner, grid, cv=everything, scoring=neg_bound_scorer).fit(X, y)
        paid.append(get_certificate(search).bound < 0.3)
        unpaid.append(search.best_estimator_.certificate_.bound < 0.3)
    assert_holds(paid, DELTA)
    assert_fails(unpaid, DELTA)


def test_pac_bayes_kl_bound():
    best = np.random.default_rng(0).binomial(300, 0.3, (500, 5000)).min(axis=1) / 300
    assert_holds(bounds.pac_bayes_kl_bound(best, 300, math.log(5000), delta=DELTA) < 0.3, DELTA)
    assert_fails(bounds.pac_bayes_kl_bound(best, 300, 0, delta=DELTA) < 0.3, DELTA)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1, 42])
@pytest.mark.parametrize("order", [1, -1])
def test_a_popular_seed_does_not_fix_the_place_drawn_from(seed, order):
    """The best fifth is three good members and the luckiest bad one, which a place can favour."""
    risks = np.array([0.3] * 17 + [0.05] * 3)[::order]
    false, bad, always_the_bad_one = [], [], []
    for run in range(200):
        wrong = np.random.default_rng(run).random((300, 20)) < risks
        c = certify(wrong, size_prior=FractionPrior(0.2), random_state=seed)
        false.append(c.bound < risks[c.member])
        bad.append(risks[c.member] == 0.3)
        always_the_bad_one.append(
            clopper_pearson(wrong.sum(0)[risks == 0.3].min(), 300, 0.01) < 0.3
        )
    assert_holds(false, 0.05)
    assert 0.15 < np.mean(bad) < 0.35
    assert_fails(always_the_bad_one, 0.05)

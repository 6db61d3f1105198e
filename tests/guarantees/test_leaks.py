"""Learners that turn any leak into a false bound, judged by what `predict` does.

A learner that cannot memorise passes every simulation even when it is scored on its own training
rows. These can, and each control makes the leak that its test is there to catch.
"""

from functools import partial

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, KFold
from sklearn.svm import SVC

from skhammer import (
    BootstrapSplit,
    FractionPrior,
    HammerClassifier,
    HammerGridSearchCV,
    HammerSearchCV,
    cross_certify,
)
from tests.helpers import (
    Column,
    Nearest,
    assert_fails,
    assert_holds,
    clopper_pearson,
    coin_flips,
    frozen_columns,
    noisy_copies,
    slow_unless,
    true_risk,
)

DELTA = 0.1
SEEDS = range(40)
classifier = partial(HammerClassifier, delta=DELTA, size_prior="razor")
search = partial(HammerSearchCV, delta=DELTA, n_splits=3)
POOLS = {
    "shuffled": classifier,
    "single": partial(classifier, cv=0.5),
    "k-fold": partial(classifier, cv=3),
    "unshuffled": partial(classifier, cv=KFold(3)),
    "bootstrap": partial(classifier, cv=BootstrapSplit(3)),
    "search": partial(search, param_grid={"leak": [None, None]}),
    "no grid": partial(search, param_grid={}),
    "blocks": partial(HammerGridSearchCV, param_grid={"leak": [None, None]}, cv=3, delta=DELTA),
    "two of four": partial(HammerGridSearchCV, param_grid={}, cv=4, n_test_folds=2, delta=DELTA),
}


def any_false(c):
    """On coin flips the error and the balanced error are both 1/2."""
    return np.less([c.bound, c.average_bound, c.sharp_average_bound, c.balanced_error_bound], 0.5)


def judge(honest, leaky):
    for failures in np.transpose(honest):
        assert_holds(failures, DELTA)
    for failures in np.transpose(leaky):
        assert_fails(failures, DELTA)


@pytest.mark.parametrize("pool", slow_unless([*POOLS, "pairs"], lambda pool: pool == "blocks"))
@pytest.mark.filterwarnings("ignore:(Without shuffle|Index pairs)")
def test_no_member_trains_on_its_held_out_rows(pool):
    honest, leaky = [], []
    for seed in SEEDS:
        X, y = coin_flips(np.random.default_rng(seed), 200)
        build = POOLS.get(pool, partial(classifier, cv=list(KFold(3).split(X))))
        honest.append(any_false(build(Nearest(), random_state=seed).fit(X, y).certificate_))
        control = build(Nearest(lambda rows=(X, y): rows), param_grid={}, random_state=seed)
        leaky.append(any_false(control.fit(X, y).certificate_))
    judge(honest, leaky)


@pytest.mark.slow
@pytest.mark.parametrize("pool", ["k-fold", "no grid", "two of four"])
def test_no_member_trains_on_its_held_out_rows_of_a_kernel(pool):
    honest, leaky = [], []
    for seed in SEEDS:
        X, y = coin_flips(np.random.default_rng(seed), 200)
        K, memoriser = np.exp(-1e5 * np.abs(X - X.T)), SVC(kernel="precomputed")
        honest.append(any_false(POOLS[pool](memoriser, random_state=seed).fit(K, y).certificate_))
        control = POOLS[pool](FrozenEstimator(memoriser.fit(K, y)), random_state=seed)
        leaky.append(any_false(control.fit(K, y).certificate_))
    judge(honest, leaky)


@pytest.mark.slow
@pytest.mark.parametrize("pool", [*POOLS, "group k-fold"])
def test_no_group_is_on_both_sides(pool):
    honest, leaky = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        X, y = coin_flips(rng, 60)
        groups = rng.permutation(np.repeat(np.arange(60), rng.integers(2, 9, 60)))
        X, y = X[groups] + 1e-9 * rng.random((groups.size, 1)), y[groups]
        model = POOLS.get(pool, partial(classifier, cv=GroupKFold(3)))(Nearest(), random_state=seed)
        honest.append(any_false(model.fit(X, y, groups=groups).certificate_))
        leaky.append(any_false(model.fit(X, y, groups=np.arange(y.size)).certificate_))
    judge(honest, leaky)


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [False, True])
def test_held_out_rows_play_no_part_in_the_tuning(grouped):
    """A hundred candidates guess. Only the held-out rows can tell which one is lucky on them."""
    honest, leaky = [], []
    for seed in SEEDS:
        X, y = noisy_copies(np.random.default_rng(seed), 200, np.full(100, 0.5))
        groups = np.arange(200) if grouped else None
        model = search(Column(), {"column": range(100)}, n_splits=1, test_size=0.8)
        model.set_params(random_state=seed).fit(X, y, groups=groups)
        honest.append([model.certificate_.bound < 0.5])
        model.set_params(param_grid={"column": [np.sum(y[:, None] != X, axis=0).argmin()]})
        leaky.append([model.fit(X, y, groups=groups).certificate_.bound < 0.5])
    judge(honest, leaky)


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        partial(HammerClassifier, param_grid={"column": range(12)}, cv=0.5),
        partial(HammerClassifier, cv=12, keep_pool=False, size_prior=FractionPrior(0.5)),
        partial(HammerSearchCV, param_grid={}, n_splits=12, top_fraction=0.5),
        partial(HammerGridSearchCV, param_grid={}),
        lambda _: HammerClassifier(
            frozen_columns(12),
            posterior=np.ones_like,
        ),
    ],
    ids=["grid", "folds", "search", "blocks", "frozen"],
)
@pytest.mark.filterwarnings("ignore:.*exact cop")  # Twelve bits repeat by chance.
def test_the_member_that_predicts_is_the_one_that_was_measured(build):
    """The members' risks lie far apart, so one's bound is false for most of the others."""
    ours, another = [], []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        risks = rng.permutation(np.linspace(0.02, 0.9, 12))
        X, y = noisy_copies(rng, 3000, risks)
        model = build(Column(among=1)).set_params(delta=DELTA, random_state=seed).fit(X, y)
        ours.append(model.certificate_.bound < true_risk(model, risks))
        another.append(model.certificate_.bound < rng.choice(risks))
    assert_holds(ours, DELTA)
    assert_fails(another, DELTA)


@pytest.mark.parametrize("copies", [1, 4])
def test_repeats_keep_their_test_rows_away(copies):
    X, y = coin_flips(np.random.default_rng(0), 2000)
    groups = np.repeat(np.arange(2000), copies)

    def test_risk(member):
        model, given = classifier(member, cv=0.2), groups if copies > 1 else None
        results = cross_certify(
            model, X[groups], y[groups], groups=given, n_repeats=1, random_state=0
        )
        return results["test_risk"][0]

    assert clopper_pearson(round(500 * test_risk(Nearest())), 500, 1e-3) > 0.5
    assert test_risk(Nearest(lambda: (X, y))) == 0

"""Class bounds, costs and groups, each against a known truth and a control that must fail."""

import math

import numpy as np
import pytest

from skhammer import HammerClassifier
from tests.helpers import (
    Column,
    assert_fails,
    assert_holds,
    clopper_pearson,
    frozen_columns,
    kl_inverse,
    noisy_copies,
)

DELTA = 0.1


def hammer(n_members, n_classes=2, **options):
    pool = frozen_columns(n_members, n_classes)
    return HammerClassifier(pool, delta=DELTA, size_prior="razor", random_state=0, **options)


@pytest.mark.slow
def test_class_bounds_hold_together():
    rates, shares = np.array([0.05] + [0.4] * 7), [0.65] + [0.05] * 7
    rows = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        y = rng.choice(8, 1000, p=shares)
        X = (y[:, None] + (rng.random((1000, 2)) < rates[y, None])) % 8
        c = hammer(2, 8).fit(X, y).certificate_
        level = math.exp(c.log_level)
        balanced = np.mean(c.class_errors / c.class_samples)
        rows.append(
            [
                (c.class_bounds < rates).any()
                or any(c.claim("recall", on=k).bound > 1 - rates[k] for k in range(8)),
                min(c.balanced_error_bound, c.claim("balanced_error").bound) < rates.mean(),
                (clopper_pearson(c.class_errors, c.class_samples, level) < rates).any(),
                clopper_pearson(balanced * 1000, 1000, DELTA) < rates.mean(),
            ]
        )
    by_class, balanced, unshared, pooled = np.transpose(rows)
    assert_holds(by_class, DELTA)
    assert_holds(balanced, DELTA)
    assert_fails(unshared, DELTA)
    assert_fails(pooled, DELTA)


@pytest.mark.slow
def test_expected_cost():
    true = 0.2 * (0.7 * 1 + 0.3 * 10)
    paid, unpaid = [], []
    for seed in range(200):
        X, y = noisy_copies(np.random.default_rng(seed), 300, np.full(30, 0.2), positives=0.3)
        c = hammer(30, cost_matrix=[[0, 1], [10, 0]]).fit(X, y).certificate_
        paid.append(c.bound < true)
        unpaid.append(10 * kl_inverse(c.empirical_risk / 10, -math.log(DELTA) / 300) < true)
    assert_holds(paid, DELTA)
    assert_fails(unpaid, DELTA)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*exact copy")  # The control's.
def test_groups():
    rows = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X, y = noisy_copies(rng, 100, np.full(3, 0.3))
        groups = rng.permutation(np.repeat(np.arange(100), rng.integers(1, 20, 100)))
        model = HammerClassifier(Column(), cv=2, delta=DELTA, size_prior="razor", random_state=seed)
        for given in (groups, None):
            c = model.fit(X[groups], y[groups], groups=given).certificate_
            rows.append([c.bound < 0.3, (c.class_bounds < 0.3).any()])
    for failures in np.transpose(rows[::2]):
        assert_holds(failures, DELTA)
    for failures in np.transpose(rows[1::2]):
        assert_fails(failures, DELTA)


@pytest.mark.slow
@pytest.mark.parametrize("size_prior", ["power", "razor"])
@pytest.mark.parametrize("loss", ["cost", "group", "cost per group"])
def test_averaged_bounds(loss, size_prior):
    """The best of 60 equal members. A group is copies of one row, so its mean is that row's."""
    costs = [[0, 3], [4, 0]] if "cost" in loss else None
    true, largest = (0.3 * 3.5, 4) if costs else (0.3, 1)
    options = {"temperature": 1e-3} if size_prior == "power" else {}
    model = hammer(60, cost_matrix=costs, **options).set_params(size_prior=size_prior)
    rows = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, y = noisy_copies(rng, 100, np.full(60, 0.3))
        copies = np.repeat(np.arange(100), rng.integers(1, 20, 100) if "group" in loss else 1)
        groups = copies if "group" in loss else None
        c = (
            model.set_params(random_state=seed)
            .fit(X[copies], y[copies], groups=groups)
            .certificate_
        )
        unpaid = largest * kl_inverse(c.average_empirical_risk / largest, -math.log(DELTA) / 100)
        rows.append(np.less([c.bound, c.average_bound, c.sharp_average_bound, unpaid], true))
    *paid, unpaid = np.transpose(rows)
    for failures in paid:
        assert_holds(failures, DELTA)
    assert_fails(unpaid, DELTA)

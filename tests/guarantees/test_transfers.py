"""Refits and transfers, against a known risk."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin

from skhammer import HammerGridSearchCV, certify_model, transfer_certificate
from tests.helpers import Reads, assert_fails, assert_holds, clopper_pearson

DELTA = 0.1


class Overconfident(ClassifierMixin, BaseEstimator):
    """Column 0 is right 90% of the time. Given all 300 rows, it trusts column 1 on unseen ones."""

    def fit(self, X, y):
        self.classes_, self.seen_ = np.array([0, 1]), X[:, 2]
        return self

    def predict(self, X):
        strays = (self.seen_.size == 300) & ~np.isin(X[:, 2], self.seen_)
        return np.where(strays, X[:, 1], X[:, 0]).astype(int)


def rows(rng, n, more=0.15):
    """Column 0 errs on 10%. Column 1 errs on those and `more`, so the sum of the two is tight."""
    y, u = rng.integers(2, size=n), rng.random(n)
    return np.column_stack([y ^ (u < 0.1), y ^ (u < 0.1 + more), rng.random(n)]), y


@pytest.mark.slow
def test_a_refit_that_is_worse_than_its_members():
    """One control counts the disagreement on the training rows, and one pays for no draw."""
    ours, on_training_rows, unpaid = [], [], []
    for seed in range(150):
        (X, y), (unlabelled, _) = (rows(np.random.default_rng([seed, n]), n) for n in (300, 1000))
        search = HammerGridSearchCV(Overconfident(), {}, refit=True, delta=0.3, random_state=0)
        c = search.fit(X, y, X_unlabeled=unlabelled).certificate_
        ours.append(c.bound < 0.25)
        errors = np.sum(X[search.held_out_, 0] != y[search.held_out_])  # Of the drawn member.
        change = c.empirical_risk - errors / c.n_samples
        unpaid.append(clopper_pearson(errors, c.n_samples, 0.3) + change < 0.25)
        with pytest.warns(UserWarning, match="fitted on"):
            on_training_rows.append(search.fit(X, y, X_unlabeled=X).certificate_.bound < 0.25)
    assert_holds(ours, 0.3)
    assert_fails(on_training_rows, 0.3)
    assert_fails(unpaid, 0.3)


@pytest.mark.slow
@pytest.mark.parametrize("labels", ["none", "all", "flattering"])
def test_a_transfer_to_a_model_that_only_adds_errors(labels):
    """The last labeller hides the new model's errors. The control gives the change no margin."""
    ours, control = [], []
    for seed in range(200):
        (X, y), (fresh, truth) = (rows(np.random.default_rng([seed, n]), n) for n in (3000, 150))
        hidden = {"none": True, "all": False, "flattering": fresh[:, 1] != truth}[labels]
        first = certify_model(Reads(0), X, y, delta=DELTA)
        given = np.where(hidden, np.nan, truth)
        c = transfer_certificate(Reads(0), Reads(1), fresh, given, certificate=first)
        ours.append([c.bound < 0.25, max(c.claim("recall", k).bound for k in (0, 1)) > 0.75])
        control.append(first.bound + np.mean(fresh[:, 0] != fresh[:, 1]) < 0.25)
    for failures in np.transpose(ours):
        assert_holds(failures, DELTA)
    assert_fails(control, DELTA)

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skhammer import BootstrapSplit, FractionPrior, HammerClassifier
from tests.helpers import clopper_pearson, frozen_columns, kl_inverse


@pytest.mark.parametrize(
    ("model", "size"),
    [
        (HammerClassifier(GaussianNB()), 10),
        (HammerClassifier(SVC(), {"C": [1, 10]}), 20),
        (HammerClassifier([SVC(), GaussianNB()], cv=3), 6),
        (HammerClassifier([SVC(), LogisticRegression()], {"tol": [0.1, 0.01]}, cv=0.4), 4),
        (HammerClassifier(DecisionTreeClassifier(), cv=BootstrapSplit(15)), 15),
        (HammerClassifier(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 2]}, cv=2), 4),
        (HammerClassifier(GridSearchCV(SVC(), {"C": [1, 10]}, cv=2), cv=3), 3),
        (HammerClassifier(GaussianNB(), size_prior=FractionPrior(), method="chernoff"), 10),
        (HammerClassifier(GaussianNB(), size_prior="harmonic"), 10),
        (HammerClassifier(GaussianNB(), posterior=lambda risks: 1 - risks), 10),
    ],
)
def test_pools(model, size, data):
    X, y = data
    certificate = model.set_params(random_state=0).fit(X, y).certificate_
    certificate.verify()
    assert certificate.n_members == len(model.estimators_) == size
    assert model.estimator_ is model.estimators_[certificate.member]
    assert np.array_equal(model.predict(X), model.estimators_[certificate.member].predict(X))
    assert certificate.empirical_risk < certificate.bound < 0.45
    table = pd.DataFrame(model.pool_results_)
    assert len(table) == size
    assert table.index[table.drawn].tolist() == [certificate.member]


def test_the_pool_table_agrees_with_a_recount(data):
    X, y = data
    cv = ShuffleSplit(4, test_size=50, random_state=0)
    model = HammerClassifier(
        DecisionTreeClassifier(), {"max_depth": [1, 3]}, cv=cv, temperature=0.05, random_state=0
    ).fit(X, y)
    tests = [test for _, test in cv.split(X)] * 2
    members = zip(model.estimators_, tests, strict=True)
    errors = np.array([np.sum(member.predict(X[test]) != y[test]) for member, test in members])
    q = softmax(-errors / 50 / 0.05)
    expected = clopper_pearson(errors, 50, 0.05 / 3 / np.maximum(8 * q, 1) ** 1.5)
    table = pd.DataFrame(model.pool_results_)
    assert np.unique(errors).size > 2
    np.testing.assert_allclose(table.empirical_risk, errors / 50)
    np.testing.assert_allclose(table.posterior, q)
    np.testing.assert_allclose(table.bound_if_drawn, expected)
    assert model.certificate_.bound == pytest.approx(expected[table.drawn].item())


def test_a_frozen_candidate_enters_once_and_the_prior_is_shared_among_splits(data):
    X, y = data
    frozen = FrozenEstimator(GaussianNB().fit(-X, y))
    model = HammerClassifier([SVC(), frozen, GaussianNB()], cv=3, prior=[3, 1, 0]).fit(X, y)
    certificate = model.certificate_
    assert certificate.member_samples.tolist() == [40, 40, 40, 120, 40, 40, 40]
    assert model.pool_results_["split"].tolist() == [0, 1, 2, -1, 0, 1, 2]
    assert certificate.prior.tolist() == [0.25] * 4 + [0] * 3
    assert not certificate.posterior[4:].any()
    assert certificate.member_risks[3] == np.mean(frozen.predict(X) != y)


def test_methods_follow_the_drawn_member(data):
    assert not hasattr(HammerClassifier(SVC()), "predict_proba")
    assert hasattr(HammerClassifier(SVC()), "decision_function")
    model = HammerClassifier([SVC(), GaussianNB()], prior=[0, 1]).fit(*data)
    assert not hasattr(model, "decision_function")
    assert np.array_equal(model.predict_proba(data[0]), model.estimator_.predict_proba(data[0]))


def test_inside_pipelines_and_searches(data):
    pipeline = make_pipeline(StandardScaler(), HammerClassifier(SVC(), cv=2, random_state=0))
    search = GridSearchCV(pipeline, {"hammerclassifier__estimator__C": [1e-6, 5]}, cv=2).fit(*data)
    assert search.best_estimator_[-1].estimator_.C == 5
    assert cross_validate(pipeline, *data, cv=2)["test_score"].min() > 0.8


def test_keep_pool(data):
    full = HammerClassifier(SVC(), cv=20, random_state=0).fit(*data)
    small = HammerClassifier(SVC(), cv=20, random_state=0, keep_pool=False).fit(*data)
    assert small.estimators_ is None
    assert small.certificate_ == full.certificate_
    assert len(pickle.dumps(small)) < len(pickle.dumps(full)) / 4


def test_class_bounds_share_the_level():
    y = np.repeat([0, 1], [180, 20])
    X = (y ^ np.isin(np.arange(200), [0, 1, 2, *range(190, 200)]))[:, None]
    certificate = HammerClassifier(frozen_columns(1), size_prior="razor").fit(X, y).certificate_
    expected = clopper_pearson(np.array([3, 10]), np.array([180, 20]), 0.025)
    np.testing.assert_allclose(certificate.class_bounds, expected)
    assert certificate.balanced_error_bound == pytest.approx(expected.mean())


@pytest.mark.parametrize(
    "costs", [[[0, 1], [20, 0]], pd.DataFrame([[0, 20], [1, 0]], index=[1, 0], columns=[1, 0])]
)
def test_selection_and_bound_go_by_cost(costs):
    y = np.repeat([0, 1], [180, 20])
    X = np.column_stack([np.zeros(200, int), np.arange(200) >= 140])
    model = HammerClassifier(frozen_columns(2), size_prior="razor")
    assert model.fit(X, y).certificate_.member == 0
    certificate = model.set_params(cost_matrix=costs).fit(X, y).certificate_
    assert (certificate.member, certificate.member_risks.tolist(), certificate.method) == (
        1,
        [2, 0.2],
        "chernoff",
    )
    assert certificate.bound == pytest.approx(20 * kl_inverse(0.01, math.log(40) / 200))
    assert "expected cost is at most" in str(certificate)


def test_each_group_counts_once():
    y = np.array([0, 0, 0, 1, 1, 0] * 10)
    X = np.array([1, 0, 0, 1, 0, 0] * 10)[:, None]
    groups = np.repeat(np.arange(30), [4, 1, 1] * 10)
    model = HammerClassifier(frozen_columns(1), size_prior="razor").fit(X, y, groups=groups)
    certificate = model.certificate_
    assert (certificate.n_samples, certificate.unit, certificate.method) == (
        30,
        "group",
        "chernoff",
    )
    assert certificate.bound == pytest.approx(kl_inverse(1.25 / 3, math.log(20) / 30))
    assert certificate.class_samples.tolist() == [20, 20]
    # Class 0 has 3/4 of ten groups and misses 1/4, and all of ten more. Class 1 has the rest.
    recalls = [certificate.claim("recall", on=label).observed for label in (0, 1)]
    assert recalls == pytest.approx([1 - 2.5 / 17.5, 1 - 10 / 12.5])
    assert "on a new group" in str(certificate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": []}, "at least one"),
        ({"estimator": SVC}, r"SVC\(\)"),
        ({"estimator": [("name", SVC())]}, "list of them"),
        ({"estimator": LinearRegression()}, "not a regressor"),
        ({"estimator": FrozenEstimator(SVC())}, "not fitted"),
        ({"estimator": frozen_columns(1), "param_grid": {"column": [1]}}, "already fitted"),
        ({"param_grid": {"c": [1]}}, "Invalid parameter 'c'"),
        ({"param_grid": []}, "at least one point"),
        ({"param_grid": {"C": range(1, 200_000)}}, "1,999,990 candidates times splits"),
        ({"delta": 95}, "delta"),
        ({"prior": [1, 2]}, "one weight per candidate"),
        ({"error_action": "ignore"}, "'warn', 'raise'"),
        ({"keep_pool": "no"}, "True or False"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"verbose": "yes"}, "verbose"),
        ({"cost_matrix": [0, 1]}, r"shape \(2, 2\)"),
        ({"cost_matrix": [[0, -1], [1, 0]]}, "not negative"),
        ({"cost_matrix": np.zeros((2, 2))}, "all zeros"),
        ({"cost_matrix": pd.DataFrame(np.eye(2), columns=["a", "b"])}, "Label them"),
        ({"cost_matrix": 1 - np.eye(2), "method": "binomial"}, "not 0 or 1"),
    ],
)
def test_bad_parameters(options, message, data):
    with pytest.raises(ValueError, match=message):
        HammerClassifier(**{"estimator": SVC(), **options}).fit(*data)


def test_error_action_raise(data):
    model = HammerClassifier(DecisionTreeClassifier(), {"max_depth": [3, -10]}, cv=2)
    with pytest.raises(ValueError, match=r"(?s)max_depth.*member 2"):
        model.set_params(error_action="raise").fit(*data)


def test_a_costly_class_that_the_sample_lacks_is_allowed_for():
    y = np.arange(300) % 2
    costs = pd.DataFrame([[0, 1, 1], [1, 0, 1], [1000, 1000, 0]])
    model = HammerClassifier(frozen_columns(1), size_prior="razor", cost_matrix=costs)
    assert model.fit(y[:, None], y).certificate_.bound == pytest.approx(
        1000 * (1 - 0.05 ** (1 / 300))
    )


@pytest.mark.parametrize("group_size", [1, 2])
def test_totals_add_up_over_batches(group_size):
    rows = np.arange(150_000)
    y = rows // 2 % 2
    wrong = rows % 10 == 0
    model = HammerClassifier(frozen_columns(1), cost_matrix=[[0, 1], [3, 0]])
    model.fit((y ^ wrong)[:, None], y, groups=None if group_size == 1 else rows // 2)
    certificate = model.certificate_
    assert (certificate.n_samples * group_size, certificate.empirical_risk) == (150_000, 0.2)
    assert (certificate.class_errors * group_size).tolist() == [7500, 7500]

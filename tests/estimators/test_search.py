import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skhammer import HammerSearchCV
from tests.helpers import Column, Spy, clopper_pearson, fractional_bound, noisy_copies


def test_it_finds_the_best_candidate_and_reports_like_grid_search():
    X, y = noisy_copies(np.random.default_rng(0), 600, [0.4, 0.3, 0.05, 0.35])
    search = HammerSearchCV(Column(), {"column": range(4)}, random_state=0).fit(X, y)
    assert (search.best_params_, search.best_index_) == ({"column": 2}, 2)
    assert np.array_equal(search.predict(X), X[:, 2])
    assert search.best_estimator_.column == 2
    table = pd.DataFrame(search.cv_results_)
    np.testing.assert_allclose(table.mean_test_score, np.mean(y == X.T, axis=1), atol=0.03)
    assert table.rank_test_score.tolist() == [4, 2, 1, 3]
    assert table.param_column.tolist() == [0, 1, 2, 3]
    assert table.n_wins.tolist() == [0, 0, 20, 0]
    assert search.best_score_ == table.mean_test_score[2]
    certificate = search.certificate_
    assert certificate.member_risks[certificate.member] <= np.sort(certificate.member_risks)[3]
    assert certificate.bound == pytest.approx(fractional_bound(certificate))
    assert (
        certificate.bound
        <= clopper_pearson(certificate.member_losses[certificate.member], 240, 0.05 * 0.2) + 1e-12
    )


def test_members_that_tie_share_their_mass():
    X, y = noisy_copies(np.random.default_rng(0), 500, [0])
    certificate = HammerSearchCV(Column(0), {}, n_splits=10).fit(X, y).certificate_
    assert certificate.posterior == pytest.approx(np.full(10, 0.1))
    assert certificate.bound == pytest.approx(1 - 0.05 ** (1 / 200), rel=1e-10)


@pytest.mark.parametrize(
    ("costs", "groups"), [([[0, 1], [3, 0]], None), (None, np.arange(120) // 2)]
)
def test_costs_and_groups_get_gaffkes_bound(costs, groups, data):
    search = HammerSearchCV(SVC(), {}, n_splits=3, cost_matrix=costs, random_state=0)
    certificate = search.fit(*data, groups=groups).certificate_
    assert certificate.method == "gaffke"
    certificate.verify(search, *data, groups=groups)


def test_one_split_is_a_plain_holdout(data):
    certificate = (
        HammerSearchCV(SVC(), {"C": [1, 2]}, n_splits=1, test_size=0.5).fit(*data).certificate_
    )
    assert certificate.bound == pytest.approx(
        clopper_pearson(certificate.member_losses[0], 60, 0.05)
    )


@pytest.mark.parametrize("group_size", [1, 4])
def test_tuning_never_touches_held_out_rows(group_size, data):
    class Logged(Spy):
        def predict(self, X):
            calls.append((set(self.X_.ravel() // group_size), set(X.ravel() // group_size)))
            return super().predict(X)

    calls = []
    rows = np.arange(120)
    search = HammerSearchCV(Logged(), {"random_state": range(12)}, n_splits=1)
    search.fit(rows[:, None], data[1], groups=None if group_size == 1 else rows // group_size)
    n_inner = 12 + 4 + 2
    inner = calls[:n_inner]
    (train, test), recount, *smaller_batches = calls[n_inner:]
    assert recount == (train, test)
    assert all(fitted == train and batch <= test for fitted, batch in smaller_batches)
    assert not train & test
    assert all(a | b == train and not a & b for a, b in inner)


def test_tuning_goes_by_cost():
    X = np.zeros((200, 1))
    y = np.arange(200) < 40
    search = HammerSearchCV(DummyClassifier(strategy="constant"), {"constant": [0, 1]}, n_splits=3)
    assert search.fit(X, y.astype(int)).best_params_ == {"constant": 0}
    search.set_params(cost_matrix=[[0, 1], [50, 0]]).fit(X, y.astype(int))
    assert search.best_params_ == {"constant": 1}
    assert -1 < search.best_score_ < -0.6


@pytest.mark.parametrize(
    "options", [{"n_splits": 0}, {"test_size": 35}, {"top_fraction": 0}, {"inner_cv": 1}]
)
def test_bad_parameters(options, data):
    with pytest.raises(ValueError, match=next(iter(options))):
        HammerSearchCV(SVC(), {}, **options).fit(*data)


class FailsAtTimes(DecisionTreeClassifier):
    def fit(self, X, y):
        if self.max_depth == 3 and self.random_state % 4 == 0:
            raise ValueError("An unlucky seed.")
        return super().fit(X, y)


def test_the_mean_scores_skip_the_fits_that_failed(data):
    model = HammerSearchCV(FailsAtTimes(), {"max_depth": [1, 3]}, random_state=0)
    with pytest.warns(FitFailedWarning):
        model.fit(*data)
    scores = [model.cv_results_[f"split{i}_test_score"][1] for i in range(20)]
    assert np.isnan(scores).any()
    assert model.cv_results_["mean_test_score"][1] == pytest.approx(np.nanmean(scores))

"""Labels and failing members, on both estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skhammer import HammerClassifier
from tests.helpers import Spy

X, Y = load_iris(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
NAMES = np.array(["setosa", "versicolor", "virginica"])

# Every estimator reads its arguments by the same code.
any_hammer = pytest.mark.parametrize("hammer", ["blocks"], indirect=True)


@pytest.mark.parametrize(
    ("hammer", "rare"), [("classifier", 0), ("search", 1), ("blocks", 2)], indirect=["hammer"]
)
def test_columns_follow_classes_when_a_split_misses_one(hammer, rare):
    rows = np.concatenate([np.flatnonzero(c == Y)[: 2 if c == rare else 45] for c in range(3)])
    checked = 0
    for seed in range(40):
        model = hammer(LogisticRegression(), random_state=seed)
        model.set_params(**{"cv": 0.7} if hasattr(model, "cv") else {"n_splits": 1})
        if hasattr(model, "n_test_folds"):
            model.set_params(cv=10, n_test_folds=9)
        member = model.fit(X[rows], NAMES[Y[rows]]).estimator_
        if len(member.classes_) == 2:
            proba, scores = model.predict_proba(X), model.decision_function(X)
            assert np.array_equal(np.delete(proba, rare, axis=1), member.predict_proba(X))
            assert not proba[:, rare].any()
            assert np.isneginf(model.predict_log_proba(X)[:, rare]).all()
            assert np.array_equal(model.classes_[scores.argmax(axis=1)], model.predict(X))
            checked += 1
            break
    assert checked


def test_one_versus_one_scores_are_not_passed_off_as_classes():
    member = FrozenEstimator(SVC(decision_function_shape="ovo").fit(X, Y))
    model = HammerClassifier(member).fit(X, np.append(Y[:-1], 3))
    with pytest.raises(ValueError, match="ovr"):
        model.decision_function(X)


@pytest.mark.parametrize("labels", [np.arange(3), np.arange(1, 4), NAMES, NAMES.astype(object)])
@any_hammer
def test_frozen_members_keep_their_labels_and_classes_is_the_union(hammer, labels):
    member = GaussianNB().fit(X, labels[Y])
    model = hammer([FrozenEstimator(member)]).fit(X[:100], labels[Y[:100]].tolist())
    assert model.classes_.tolist() == labels.tolist()
    assert np.array_equal(model.predict(X), member.predict(X))
    assert model.certificate_.empirical_risk < 0.1
    assert model.certificate_.class_bounds[2] == 1


def test_frozen_models_in_a_grid(hammer):
    grid = {"last": [FrozenEstimator(GaussianNB().fit(X, Y)), FrozenEstimator(Spy().fit(X, Y))]}
    model = hammer(Pipeline([("last", SVC())]), grid).fit(X[:100], Y[:100])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, Y) > 0.9


@pytest.mark.parametrize("labels", [NAMES, np.arange(1, 4)])
@any_hammer
def test_coded_members_are_a_named_mismatch(hammer, labels):
    forest = RandomForestClassifier(3).fit(X, labels[Y])
    model = hammer([FrozenEstimator(tree) for tree in forest.estimators_])
    with pytest.raises(ValueError, match=r"labels \[0.0, 1.0, 2.0\], which do not match"):
        model.fit(X, labels[Y])
    assert model.fit(X, Y).classes_.dtype == Y.dtype


@any_hammer
def test_a_frozen_pool_stays_fitted(hammer):
    members = [FrozenEstimator(GaussianNB().fit(X[i::2], Y[i::2])) for i in range(2)]
    model = pickle.loads(pickle.dumps(clone(hammer(members))))
    search = GridSearchCV(model, {"verbose": [0, False]}, cv=2).fit(X, Y)
    theta = search.best_estimator_.estimator_.theta_
    assert any(np.array_equal(theta, member.theta_) for member in members)


@pytest.mark.parametrize(
    "y",
    [
        Y > 0,
        Y * 2.0,
        Y.astype(object),
        pd.Series(Y, dtype="Int64"),
        pd.Series(Y > 0, dtype="boolean"),
        pd.Series(NAMES[Y], dtype="category"),
        pd.Series(NAMES[Y], dtype="string"),
    ],
    ids=range(7),
)
@any_hammer
def test_label_containers(hammer, y):
    model = hammer(GaussianNB()).fit(X, y)
    assert np.mean(model.predict(X) == np.asarray(y)) > 0.9
    assert model.certificate_.classes == tuple(sorted(set(y)))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.append(Y[1:], np.nan), "NaN"),
        ([*NAMES[Y[1:]], np.nan], "row 149.*NaN"),
        ([*NAMES[Y[1:]], None], "missing"),
        (pd.Series([*NAMES[Y[1:]], None], dtype="string"), "missing"),
        ([*Y[1:].tolist(), "a"], "mixes int and str"),
        (X[:, 0], "continuous"),
        (np.column_stack([Y, Y]), "1d array"),
        (np.zeros(150), "one class"),
        (Y[:-1], "X has 150, y has 149"),
        (None, "requires y"),
    ],
    ids=range(10),
)
@any_hammer
def test_bad_labels(hammer, y, message):
    with pytest.raises(ValueError, match=message):
        hammer(GaussianNB()).fit(X, y)


@any_hammer
def test_blank_text_is_a_class_as_in_scikit_learn(hammer):
    y = np.array(["", "a", "b"])[Y]
    model = hammer(GaussianNB()).fit(X, y)
    assert model.classes_.tolist() == ["", "a", "b"]
    model.certificate_.verify(model, X, y)


def test_no_rows(hammer):
    with pytest.raises(ValueError, match="0 rows"):
        hammer(GaussianNB()).fit(X[:0], Y[:0])


@pytest.mark.parametrize("groups", [Y[1:], [None, *Y[1:]], np.append(Y[1:], np.nan), Y * 0])
def test_bad_groups(hammer, groups):
    with pytest.raises(ValueError, match="group"):
        hammer(GaussianNB()).fit(X, Y, groups=groups)


def test_a_failed_member_is_never_drawn_and_warns_once(hammer):
    with pytest.warns(FitFailedWarning, match="max_depth") as caught:
        model = hammer(DecisionTreeClassifier(), {"max_depth": [-10, 3]}).fit(X, Y)
    assert len(caught) == 1
    assert model.estimator_.max_depth == 3
    c = model.certificate_
    np.testing.assert_allclose(c.prior, 1 / c.n_members)
    assert not c.posterior[c.member_samples == 0].any()


class Picky(Spy):
    """Fail unless row 0 is among the training rows."""

    def fit(self, X, y):
        if 0 not in X:
            raise ValueError("Row 0 is missing.")
        return super().fit(X, y)


def test_a_split_that_fails_keeps_its_prior_mass_and_is_paid_for(hammer):
    with pytest.warns(FitFailedWarning):
        model = hammer(Picky()).fit(np.arange(150)[:, None], Y)
    c, failed = model.certificate_, np.array(model.pool_results_["error"]) != ""
    assert 0 < failed.sum() < 4
    assert c.prior.tolist() == [0.25] * 4
    assert not c.posterior[failed].any()
    assert np.array_equal(np.isnan(c.member_risks), failed)
    assert np.isnan(model.pool_results_["bound_if_drawn"][failed]).all()


class Awkward(Exception):
    def __init__(self, one, two):
        super().__init__(f"{one} and {two}")


class Raising(Spy):
    def __init__(self, error=None):
        self.error = error

    def fit(self, X, y):
        if self.error:
            raise self.error()
        return super().fit(X, y)


def test_if_all_fail_the_members_own_error_is_raised(hammer):
    with pytest.raises(ValueError, match=r"The 'max_depth' parameter"):
        hammer(DecisionTreeClassifier(max_depth=-10)).fit(X, Y)
    with pytest.raises(KeyError, match="member 0"):
        hammer(Raising(lambda: KeyError("x"))).fit(X, Y)
    with pytest.raises(Awkward, match="1 and 2"):
        hammer(Raising(lambda: Awkward(1, 2))).fit(X, Y)


@pytest.mark.slow
def test_an_error_comes_back_from_a_worker(hammer):
    with pytest.raises(Exception, match="1 and 2"):  # It cannot be unpickled as it is.
        hammer(Raising(lambda: Awkward(1, 2)), n_jobs=2).fit(X, Y)


def test_an_interrupt_leaves_nothing_fitted(hammer):
    model = hammer(Raising()).fit(X, Y)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(estimator__error=KeyboardInterrupt).fit(X, Y)
    assert not [name for name in vars(model) if name.endswith("_")]
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_labels_that_only_partly_match(hammer):
    member = FrozenEstimator(GaussianNB().fit(X, NAMES[Y]))
    with pytest.raises(ValueError, match="'Setosa', and the frozen GaussianNB has 'setosa'"):
        hammer(member).fit(X, np.where(Y, NAMES[Y], "Setosa"))


@any_hammer
def test_groups_may_be_compound_but_never_positional(hammer):
    keys = [(row % 10, "ab"[row % 4 // 2]) for row in range(150)]
    numbers = np.arange(150) % 20
    expected = hammer(GaussianNB()).fit(X, Y, groups=numbers).certificate_
    assert hammer(GaussianNB()).fit(X, Y, groups=keys).certificate_ == expected
    with pytest.raises(TypeError, match="positional"):
        hammer(GaussianNB()).fit(X, Y, numbers)


def test_groups_are_not_subgroups(hammer):
    model = hammer(GaussianNB()).fit(X, Y, groups=np.array(list("NESW"))[np.arange(150) % 4])
    assert "not subgroups" in model.certificate_.caveats[0]


def test_a_fitted_model_that_is_not_frozen_is_said_to_be_cloned(hammer):
    pipeline = Pipeline([("last", GaussianNB())])
    for model in (
        hammer(GaussianNB().fit(X, Y)),
        hammer(clone(pipeline).fit(X, Y)),
        hammer(pipeline, {"last": [GaussianNB().fit(X, Y)]}),
    ):
        c = model.fit(X, Y).certificate_
        assert c.guaranteed
        assert "a clone that was trained anew" in " ".join(str(c).split())
        assert "FrozenEstimator(model)" in str(c)
    for member in pipeline, FrozenEstimator(GaussianNB().fit(X, Y)):
        assert hammer(member).fit(X, Y).certificate_.caveats == ()

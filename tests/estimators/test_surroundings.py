"""Wrappers around a hammer, and splitters inside it."""

import functools

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils import check_X_y

from skhammer import HammerClassifier, HammerThresholdClassifier, get_certificate
from tests.helpers import Spy

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(200, 30)), RNG.integers(2, size=200)


def inner():
    return HammerClassifier(LinearDiscriminantAnalysis(), cv=2, random_state=0)


class Thin(ClassifierMixin, BaseEstimator):
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        self.estimator_ = clone(self.estimator).fit(X, y)
        return self

    def predict(self, X):
        return self.estimator_.predict(X)


class Validates(Thin):
    def fit(self, X, y):
        X, y = check_X_y(X, y)
        return super().fit(X, y)


def logged(method):
    @functools.wraps(method)
    def call(*args, **kwargs):
        return method(*args, **kwargs)

    return call


class Decorated(Thin):
    @logged
    def fit(self, X, y):
        return super().fit(X, y)


class Selects(Thin):
    def fit(self, X, y):
        return super().fit(SelectKBest(k=3).fit_transform(X, y), y)


class ChecksItsOwnWay(Thin):
    def _check(self, X):
        return np.array(X, dtype=np.float64)

    def fit(self, X, y):
        self.X = X
        X = self._check(X)
        self.estimator_ = clone(self.estimator).fit(X, y)
        return self


class Converts(Thin):
    def fit(self, X, y):
        X, y = check_X_y(X, y, dtype=np.float64)
        self.X = X
        self.estimator_ = clone(self.estimator).fit(X, y)
        return self


class OtherNames(Thin):
    def fit(self, features, labels):
        self.estimator_ = clone(self.estimator).fit(features[:, :3], labels)
        return self


class PassesOn(Thin):
    def fit(self, *args):
        return super().fit(args[0][:, :3], args[1])


class DropsRows(Thin):
    def fit(self, X, y):
        easy = LogisticRegression().fit(X, y).predict(X) == y
        self.estimator_ = clone(self.estimator).fit(X[easy], y[easy])
        return self


@pytest.mark.parametrize("wrapper", [Thin, Validates, Decorated, ChecksItsOwnWay, Converts])
def test_a_wrapper_that_hands_everything_over_keeps_the_guarantee(wrapper):
    table = pd.DataFrame(X)
    c = wrapper(inner()).fit(table, Y).estimator_.certificate_
    assert c.guaranteed
    assert c == inner().fit(table, Y).certificate_


def test_so_do_scikit_learns_own_and_a_plain_function():
    def train(model, X, y):
        return model.fit(X[:150], y[:150])

    found = [
        train(inner(), X, Y),
        *OneVsRestClassifier(inner()).fit(X, Y).estimators_,
        *VotingClassifier([("only", inner())]).fit(X, Y).estimators_,
        *cross_validate(inner(), X, Y, cv=2, return_estimator=True)["estimator"],
    ]
    assert [hammer.certificate_.caveats for hammer in found] == [()] * 5


@pytest.mark.parametrize(
    "wrapper",
    [
        Selects(inner()),
        OtherNames(inner()),
        PassesOn(inner()),
        DropsRows(inner()),
        RFE(inner(), n_features_to_select=3, step=27, importance_getter="estimator_.coef_"),
        BaggingClassifier(
            inner().set_params(estimator=LogisticRegression()),
            n_estimators=1,
            max_features=3,
            random_state=0,
        ),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_one_that_hands_over_other_rows_or_columns_is_named(wrapper):
    name = type(wrapper).__name__
    with pytest.warns(UserWarning, match=f"The {name} around"):
        wrapper.fit(X, Y)
    c = getattr(wrapper, "estimators_", [wrapper.estimator_])[0].certificate_
    assert not c.guaranteed
    assert any(name in caveat for caveat in c.caveats)


@pytest.mark.parametrize("method", ["fit", "fit_transform"])
def test_a_step_is_seen_by_whichever_method_the_pipeline_is_fitted(method):
    pipeline = make_pipeline(SelectKBest(k=3), inner())
    getattr(pipeline, method)(X, Y)
    assert (pipeline[-1].certificate_.guaranteed, pipeline[-1].certificate_.bound) == (False, 1)


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, Thin])
def test_a_step_is_seen_past_a_wrapper(wrapper):
    def certificate(step):
        last = make_pipeline(step, wrapper(inner())).fit(X, Y)[-1]
        return (last.estimator_ if wrapper is Thin else last.estimators_[0]).certificate_

    with pytest.warns(UserWarning, match="SelectKBest"):
        assert certificate(SelectKBest(k=3)).bound == 1
    assert certificate(Normalizer()).guaranteed


def test_a_conversion_of_rows_that_the_caller_chose():
    assert Converts(inner()).fit(X[:150], Y[:150]).estimator_.certificate_.guaranteed


def test_a_copy_of_a_frame_with_missing_values():
    class Copies(Thin):
        def fit(self, X, y):
            return super().fit(X.copy(), y)

    frame = pd.DataFrame({"a": X[:, 0], "b": pd.array(["x", None] * 100, dtype="string")})
    assert Copies(HammerClassifier(Spy(), cv=2)).fit(frame, Y).estimator_.certificate_.guaranteed


def test_what_a_subclass_adds_to_a_pipeline():
    class Picky(Pipeline):
        def fit(self, X, y):
            return super().fit(SelectKBest(k=3).fit_transform(X, y), y)

    with pytest.warns(UserWarning, match="The Picky around"):
        assert not get_certificate(Picky([("last", inner())]).fit(X, Y)).guaranteed


def test_a_wrapper_that_hides_in_a_worker():
    with parallel_config(backend="threading"):
        with pytest.warns(UserWarning, match="n_jobs=None"):
            wrapped = VotingClassifier([("only", inner())], n_jobs=2).fit(X, Y).estimators_[0]
        split = cross_validate(inner(), X, Y, cv=2, n_jobs=2, return_estimator=True)["estimator"][0]
    assert not wrapped.certificate_.guaranteed
    assert split.certificate_.caveats == ()


def test_a_wrapper_that_may_cut_the_scores_itself():
    threshold = HammerThresholdClassifier(
        LinearDiscriminantAnalysis(), min_recall=0.5, cv=2, random_state=0
    )
    with pytest.warns(UserWarning, match="OneVsRestClassifier.*never call its predict.*MultiOut"):
        cutting = OneVsRestClassifier(threshold).fit(X, Y)
    assert not cutting.estimators_[0].certificate_.guaranteed
    safe = MultiOutputClassifier(threshold).fit(X, np.column_stack([Y, 1 - Y]))
    assert safe.estimators_[0].certificate_.caveats == ()
    assert get_certificate(make_pipeline(Normalizer(), threshold).fit(X, Y)).caveats == ()


def test_groups_that_reach_only_a_splitter_inside():
    with config_context(enable_metadata_routing=True):
        cv = GroupKFold(2).set_split_request(groups="patient")
        model = inner().set_params(estimator=GridSearchCV(GaussianNB(), {}, cv=cv))
        patient = np.arange(200) // 2
        with pytest.warns(UserWarning, match="GroupKFold inside the estimator"):
            assert model.fit(X, Y, patient=patient).certificate_.bound == 1
        assert model.fit(X, Y, patient=patient, groups=patient).certificate_.guaranteed


class Forward(KFold):
    def split(self, X, y=None, groups=None):
        return TimeSeriesSplit(2).split(X)


def test_a_splitter_by_time_inside(hammer):
    with pytest.warns(UserWarning, match="TimeSeriesSplit inside the estimator"):
        model = hammer(GridSearchCV(GaussianNB(), {}, cv=TimeSeriesSplit(2))).fit(X, Y)
    assert not model.certificate_.guaranteed


def test_a_splitter_of_ones_own_deep_inside():
    def certificate(cv):
        member = make_pipeline(Normalizer(), CalibratedClassifierCV(GaussianNB(), cv=cv))
        return inner().set_params(estimator=member).fit(X, Y).certificate_

    with pytest.warns(UserWarning, match="Forward inside the estimator"):
        assert not certificate(Forward(2)).guaranteed
    assert certificate(KFold(2)).guaranteed

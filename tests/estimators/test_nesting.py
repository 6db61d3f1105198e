import math

import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler, TargetEncoder
from sklearn.svm import SVC

from skhammer import HammerClassifier, SelectHammerFdr, get_certificate, neg_bound_scorer
from tests.helpers import clopper_pearson, kl_inverse

GRID = {"estimator__C": [0.1, 1, 10]}


def inner(**options):
    return HammerClassifier(SVC(), cv=0.5, size_prior="razor", random_state=0, **options)


@pytest.mark.parametrize(
    ("nest", "count"),
    [
        (inner(), 1),
        (GridSearchCV(inner(), GRID, cv=2, scoring=neg_bound_scorer), 3),
        (RandomizedSearchCV(inner(), GRID, cv=2, n_iter=2), 2),
        (HalvingGridSearchCV(inner(), GRID, cv=2), 3),
        (make_pipeline(Normalizer(), make_pipeline(GridSearchCV(inner(), GRID, cv=2))), 3),
        (
            GridSearchCV(
                make_pipeline(Normalizer(), GridSearchCV(inner(), GRID, cv=2)),
                {"normalizer__norm": ["l1", "l2"]},
                cv=2,
            ),
            6,
        ),
    ],
)
def test_searches_are_paid_for(nest, count, data):
    c = get_certificate(nest.fit(*data))
    c.verify()
    assert (c.n_choices, c.delta, c.caveats) == (count, 0.05, ())
    assert c.bound == pytest.approx(clopper_pearson(c.member_losses[0], 60, 0.05 / count))
    budget = math.log(3 * count / 0.05) + 3.75
    assert c.average_bound == pytest.approx(kl_inverse(c.empirical_risk, budget / 60))
    expected = clopper_pearson(c.class_errors, c.class_samples, 0.025 / count)
    np.testing.assert_allclose(c.class_bounds, expected)
    assert neg_bound_scorer(nest, None, None) == -c.bound
    assert get_certificate(FrozenEstimator(nest)) == c


class Adaptive(GridSearchCV):
    def _run_search(self, evaluate_candidates):
        score = evaluate_candidates([{"estimator__C": 1}])["mean_test_score"][0]
        evaluate_candidates([{"estimator__C": score}])


@pytest.mark.parametrize(
    ("nest", "message"),
    [
        (Adaptive(inner(), {}, cv=2), "adaptive"),
        (GridSearchCV(inner(), {"delta": [0.05, 0.2]}, cv=2), "delta itself"),
        (GridSearchCV(inner(), [{"delta": [0.2]}, GRID], cv=2), "delta itself"),
        (
            GridSearchCV(
                Pipeline([("last", inner())]), {"last": [inner(), inner(delta=0.2)]}, cv=2
            ),
            "delta itself",
        ),
        (GridSearchCV(inner(), GRID, cv=2, refit=False), "refit=True"),
        (CalibratedClassifierCV(inner(), cv=2), "no certificate"),
        (TunedThresholdClassifierCV(inner(), cv=2), "no certificate"),
        (make_pipeline(SVC()), "SVC has no certificate"),
    ],
)
def test_what_cannot_be_certified(nest, message, data):
    nest.fit(*data)
    with pytest.raises(ValueError, match=message):
        get_certificate(nest)


@pytest.mark.parametrize(
    "nest",
    [inner(), GridSearchCV(inner(), GRID), make_pipeline(StandardScaler(), inner())],
)
def test_unfitted(nest):
    with pytest.raises(NotFittedError):
        get_certificate(nest)


class Stateless(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


class Centre(Stateless):
    def fit(self, X, y=None):
        self.mean_ = X.mean(axis=0)
        return self


class Peek(Stateless):
    def fit(self, X, y=None):
        self.means_ = [X[y == label].mean(axis=0) for label in (0, 1)]
        return self


class PeekingScaler(StandardScaler):
    def fit(self, X, y=None):
        return super().fit(X[y == 0])


class Proxy:
    def __init__(self, step):
        self.step = step

    def __getattr__(self, name):
        if name not in ("fit", "transform"):
            raise AttributeError(name)
        return getattr(self.step, name)


def through(step, data):
    return get_certificate(make_pipeline(step, inner()).fit(*data))


def test_stateless_and_frozen_steps_pass_clean(data):
    frozen = FrozenEstimator(SelectKBest(k=2).fit(*data))
    columns = make_column_transformer((Normalizer(), [0, 1]), remainder="passthrough")
    for step in ("passthrough", FunctionTransformer(np.tanh), Stateless(), frozen, columns):
        assert through(step, data).caveats == ()


@pytest.mark.parametrize(
    "step", [StandardScaler(), PCA(2), SimpleImputer(), VarianceThreshold(), Centre()]
)
def test_label_blind_steps_get_a_caveat(step, data):
    c = through(step, data)
    assert c.guaranteed
    assert type(step).__name__ in c.caveats[0]
    assert "Caveat" in str(c)


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(k=2),
        SelectFromModel(LogisticRegression()),
        SelectHammerFdr(),
        LinearDiscriminantAnalysis(),
        Peek(),
        PeekingScaler(),
        Proxy(SelectKBest(k=2)),
        make_union(PCA(1), make_pipeline(StandardScaler(), SelectKBest(k=1))),
        make_column_transformer((PCA(1), [0, 1]), remainder=TargetEncoder()),
    ],
)
def test_steps_that_learn_from_labels_void_the_certificate(step, data):
    with pytest.warns(UserWarning, match="voids the bound"):
        c = through(step, data)
    c.verify()
    assert not c.guaranteed
    assert {c.bound, c.average_bound, c.sharp_average_bound, *c.class_bounds} == {1}
    for text in (str(c), c._repr_html_()):
        assert "no guarantee" in text
        assert "confidence" not in text
        assert "at most" not in text


def test_groups_that_stop_at_the_search_void_the_certificate(data):
    search = GridSearchCV(inner(), GRID, cv=GroupKFold(2)).fit(*data, groups=np.arange(120) // 3)
    with pytest.warns(UserWarning, match="groups"):
        assert not get_certificate(search).guaranteed

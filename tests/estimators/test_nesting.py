import math

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    PredefinedSplit,
    RandomizedSearchCV,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.svm import SVC

from skhammer import HammerClassifier, get_certificate, neg_bound_scorer
from tests.helpers import clopper_pearson, kl_inverse

GRID = {"estimator__C": [0.1, 1, 10]}
ONCE = ShuffleSplit(1, random_state=0)


def inner(**options):
    return HammerClassifier(SVC(), cv=0.5, size_prior="razor", random_state=0, **options)


@pytest.mark.parametrize(
    ("nest", "count"),
    [
        (inner(), 1),
        (GridSearchCV(inner(), GRID, cv=ONCE, scoring=neg_bound_scorer), 3),
        (RandomizedSearchCV(inner(), GRID, cv=ONCE, n_iter=2), 2),
        (HalvingGridSearchCV(inner(), GRID, cv=ONCE, min_resources=40, random_state=0), 3),
        (
            GridSearchCV(
                make_pipeline(Normalizer(), make_pipeline(GridSearchCV(inner(), GRID, cv=ONCE))),
                {"normalizer__norm": ["l1", "l2"]},
                cv=ONCE,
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


def test_a_search_over_delta_is_refused_even_where_it_lost(data):
    over_delta = GridSearchCV(inner(), {"delta": np.array([0.2, 0.4])}, cv=ONCE)
    grid = {"last": [inner(), over_delta]}
    search = GridSearchCV(Pipeline([("last", inner())]), grid, cv=ONCE, refit=lambda results: 0)
    with pytest.raises(ValueError, match="delta itself"):
        get_certificate(search.fit(*data))


class Adaptive(GridSearchCV):
    def _run_search(self, evaluate_candidates):
        score = evaluate_candidates([{"estimator__C": 1}])["mean_test_score"][0]
        evaluate_candidates([{"estimator__C": score}])


@pytest.mark.parametrize(
    ("nest", "message"),
    [
        (Adaptive(inner(), {}, cv=ONCE), "adaptive"),
        (GridSearchCV(inner(), {"delta": [0.05, 0.2]}, cv=ONCE), "delta itself"),
        (GridSearchCV(inner(), [{"delta": [0.2]}, {}], cv=ONCE), "delta itself"),
        (
            GridSearchCV(
                Pipeline([("last", inner())]), {"last": [inner(), inner(delta=0.2)]}, cv=ONCE
            ),
            "delta itself",
        ),
        (GridSearchCV(inner(), {}, cv=ONCE, refit=False), "refit=True"),
        (CalibratedClassifierCV(inner(), cv=2), "no certificate"),
        (make_pipeline(SVC()), "SVC has no certificate"),
    ],
)
@pytest.mark.filterwarnings("ignore:The .* around the hammer estimator")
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


def test_groups_that_stop_at_the_search_void_the_certificate(data):
    search = GridSearchCV(inner(), {}, cv=GroupKFold(2)).fit(*data, groups=np.arange(120) // 3)
    with pytest.warns(UserWarning, match="groups"):
        assert not get_certificate(search).guaranteed


class ByPatient(KFold):
    def split(self, X, y=None, groups=None):
        return GroupKFold(2).split(X, y, np.arange(len(X)) // 3)


PAIRS = list(ByPatient().split(np.arange(120)))


@pytest.mark.parametrize(
    "cv", [PAIRS, ByPatient(2), PredefinedSplit(np.arange(120) // 3 % 2), TimeSeriesSplit(2)]
)
def test_a_search_with_splits_that_may_stand_for_groups(cv, data):
    c = get_certificate(GridSearchCV(inner(), {}, cv=cv).fit(*data))
    c.verify()
    assert not c.guaranteed
    assert "stand for groups" in c.caveats[0]
    assert c.bound == pytest.approx(clopper_pearson(c.member_losses[0], 60, 0.05))


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("cv", [2, PAIRS])
def test_groups_are_either_routed_or_missed(cv, data):
    search, groups = GridSearchCV(inner(), {}, cv=cv), np.arange(120) // 3
    assert not get_certificate(search.fit(*data, groups=groups)).guaranteed
    assert not search.best_estimator_.certificate_.guaranteed
    with sklearn.config_context(enable_metadata_routing=True):
        assert get_certificate(search.fit(*data, groups=groups)).guaranteed

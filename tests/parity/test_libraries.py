"""LightGBM, XGBoost, CatBoost, imbalanced-learn and skrub, through GridSearchCV and ours."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skhammer import (
    HammerClassifier,
    HammerGridSearchCV,
    certify_model,
    get_certificate,
    transfer_certificate,
)

need = pytest.importorskip

ARRAY, LABELS = make_classification(600, 4, n_informative=2, class_sep=2.5, random_state=0)
INDEX = np.random.default_rng(0).permutation(600)
NUMBERS = pd.DataFrame(ARRAY, INDEX, list("abcd"))
MIXED = NUMBERS.assign(kind=pd.Categorical(np.array(list("xyz"))[np.arange(600) % 3]))
(X_VALID, Y_VALID), Y = (MIXED[450:], LABELS[450:]), pd.Series(LABELS, INDEX, name="label")[:450]


def catboost(**options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return need("catboost").CatBoostClassifier(iterations=5, **quiet, **options)


def lightgbm():
    module = need("lightgbm")
    params = {
        "eval_set": [(X_VALID, Y_VALID)],
        "eval_sample_weight": [np.ones(150)],
        "callbacks": [module.early_stopping(2, verbose=False)],
        "categorical_feature": ["kind"],
    }
    model = module.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    return model, {"num_leaves": [2, 4], "min_data_in_bin": [2]}, MIXED, params


def xgboost():
    model = need("xgboost").XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True)
    params = {"eval_set": [(X_VALID, Y_VALID)], "sample_weight_eval_set": [np.ones(150)]}
    return model, {"max_depth": [1, 2]}, MIXED, params | {"verbose": None}


def catboost_with_categories():
    return (
        catboost(),
        {"depth": [1, 2]},
        MIXED,
        {"cat_features": ["kind"], "eval_set": (X_VALID, Y_VALID)},
    )


def imbalanced_learn():
    steps = need("imblearn.over_sampling").SMOTE(), LogisticRegression()
    return (
        need("imblearn.pipeline").make_pipeline(*steps),
        {"smote__k_neighbors": [2, 3]},
        NUMBERS,
        {},
    )


def skrub():
    model = make_pipeline(need("skrub").TableVectorizer(), LogisticRegression())
    return model, {"logisticregression__C": [1, 2]}, MIXED.assign(day=pd.Timestamp(0)), {}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
@pytest.mark.parametrize(
    "case", [lightgbm, xgboost, catboost_with_categories, imbalanced_learn, skrub]
)
def test_what_grid_search_fits_is_fitted_as_well(ours, case, capsys):
    estimator, grid, table, params = case()
    X, fresh = table[:450], (table[450:], Y_VALID)
    search = GridSearchCV(estimator, grid, cv=2).fit(X, Y, **params)
    printed = capsys.readouterr().out
    model = ours(estimator, grid).fit(X, Y, **params)
    assert bool(capsys.readouterr().out) == bool(printed)
    assert model.estimator_.score(*fresh) > search.score(*fresh) - 0.05 > 0.85
    assert model.certificate_.guaranteed
    model.certificate_.verify(model, X, Y)
    c = certify_model(search, *fresh, baseline=model)
    assert c.empirical_risk == pytest.approx(1 - search.score(*fresh))


def test_catboost_takes_lists_from_a_grid(our_search):
    grid = {"class_weights": [[1, 1], [1, 3]]}
    model = our_search(catboost(), grid).fit(NUMBERS[:450], Y)
    assert model.estimator_.get_params()["class_weights"] in grid["class_weights"]


@pytest.mark.parametrize(
    ("seeding", "n_seeds"), [({}, 3), ({"random_seed": 7}, 1), ({"random_state": 7}, 1)]
)
def test_catboost_is_seeded_unless_it_has_a_seed(seeding, n_seeds):
    model = HammerClassifier(catboost(**seeding), cv=3, random_state=0).fit(NUMBERS[:450], Y)
    assert len({member.random_seed_ for member in model.estimators_}) == n_seeds


def test_catboost_with_routed_weights():
    """CatBoost cannot request weights, so only the scorer's request lets them in."""
    X, weights = NUMBERS[:450], np.ones(450)
    with config_context(enable_metadata_routing=True):
        scoring = get_scorer("accuracy").set_score_request(sample_weight=True)
        for kind in GridSearchCV, HammerGridSearchCV:
            with pytest.raises(TypeError, match="not routed to any object"):
                kind(catboost(), {}, cv=2).fit(X, Y, sample_weight=weights)
            search = kind(catboost(), {}, cv=2, scoring=scoring).fit(X, Y, sample_weight=weights)
            assert search.score(X, Y, sample_weight=weights) > 0.9


def test_column_names_of_mixed_types(our_kinds):
    X = NUMBERS[:450].set_axis(["a", 0, 1, 2], axis=1)
    member = need("lightgbm").LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    assert np.mean(our_kinds(member).fit(X, Y).predict(X) == Y) > 0.8


def test_a_frozen_sampler_still_picks_rows():
    sampler = (
        need("imblearn.under_sampling").EditedNearestNeighbours().fit(ARRAY[450:], LABELS[450:])
    )
    hammer = HammerClassifier(GaussianNB(), cv=2, random_state=0)
    pipeline = need("imblearn.pipeline").make_pipeline(FrozenEstimator(sampler), hammer)
    with pytest.warns(UserWarning, match="voids the bound"):
        assert get_certificate(pipeline.fit(ARRAY[:450], Y)).bound == 1


def test_other_columns_at_predict(our_kinds):
    X = NUMBERS[:450]
    by_name = our_kinds(catboost()).fit(X, Y)
    assert np.array_equal(by_name.predict(X.assign(id=1)[["id", *"dcba"]]), by_name.predict(X))
    by_position = our_kinds(need("lightgbm").LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1))
    assert np.array_equal(by_position.fit(X, Y).predict(X[list("dcba")]), by_position.predict(X))


@pytest.mark.parametrize(
    "case",
    [lightgbm, xgboost, catboost_with_categories, pytest.param(skrub, marks=pytest.mark.slow)],
)
@pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated")
def test_a_pool_on_disk_gives_the_same_model(case):
    estimator, grid, table, params = case()
    kept, shelved = (
        HammerClassifier(estimator, grid, cv=2, keep_pool=keep, random_state=0).fit(
            table[:450], Y, **params
        )
        for keep in (True, False)
    )
    assert shelved.certificate_ == kept.certificate_
    assert np.array_equal(shelved.predict_proba(table), kept.predict_proba(table))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("build", [catboost, lambda: lightgbm()[0], lambda: xgboost()[0]])
def test_a_transfer_tells_a_copy_of_its_source_from_a_refit(build, duplicate):
    X, y = make_classification(900, 6, random_state=0)
    X = X[:, [np.abs(X.T @ (y - 0.5)).argmax()]]  # One feature always has all the importance.
    source = duplicate(HammerClassifier(build(), cv=0.5, random_state=0).fit(X[:400], y[:400]))
    assert transfer_certificate(source, source.estimator_, X[600:]).guaranteed
    retrained = duplicate(source.estimator_.fit(X[:600], y[:600]))
    with pytest.warns(UserWarning, match="has changed since it was certified"):
        assert not transfer_certificate(source, retrained, X[600:]).guaranteed

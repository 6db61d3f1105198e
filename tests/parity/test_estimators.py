"""Estimators, grids and calls that GridSearchCV takes."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, TargetTags, TransformerTags

from skhammer import get_certificate

ARRAY, LABELS = make_classification(
    450, 5, n_clusters_per_class=1, class_sep=2, flip_y=0.04, random_state=0
)
INDEX = np.random.default_rng(0).permutation(450)
X, Y = pd.DataFrame(ARRAY, INDEX, list("abcde")), pd.Series(LABELS, INDEX)
SHOPS = X.assign(shop=2 * (np.arange(450) % 5) + LABELS)[["shop", "a"]]
GROUPS, LINEAR = np.arange(450) // 3, LogisticRegression()


class MeanByShop(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.means_ = pd.Series(y).groupby(X["shop"]).mean()
        return self

    def transform(self, X):
        return X.assign(shop=X["shop"].map(self.means_).fillna(0.5), a=X["a"] * 1e-6)


class Copying(GaussianNB):
    """Its constructor copies a list, so it cannot be cloned once that is set."""

    def __init__(self, priors=None):
        super().__init__(priors=priors and list(priors))


def pick(frame):
    return frame[["a", "b", "c", "d", "e"]].to_numpy()


BY_NAME = make_pipeline(make_column_transformer((StandardScaler(), list("abcd"))), LINEAR)
CASES = {
    "aligns by index": (make_pipeline(MeanByShop(), LINEAR), {}, SHOPS),
    "by name": (BY_NAME, {"logisticregression__tol": np.array([1e-3, 1e-4])}, X),
    "regressor as placeholder": (
        Pipeline([("m", LinearRegression())]),
        {"m": [GaussianNB(), LINEAR]},
        X,
    ),
    "passthrough as placeholder": (Pipeline([("m", "passthrough")]), {"m": [LINEAR]}, X),
    "steps and their parameters": (
        Pipeline([("s", "passthrough"), ("m", LINEAR)]),
        [{"s": [None]}, {"s": [PCA()], "s__n_components": (3, 4)}],
        X,
    ),
    "frames between steps": (
        make_pipeline(StandardScaler().set_output(transform="pandas"), BY_NAME),
        {},
        X,
    ),
    "ensemble": (
        VotingClassifier([("a", LINEAR), ("b", GaussianNB())], voting="soft"),
        {"weights": [[1, 2]]},
        X,
    ),
    "search": (GridSearchCV(LINEAR, {"tol": [1e-3, 1e-4]}, cv=2), {}, X),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_what_grid_search_fits_is_fitted_as_well(ours, case):
    estimator, grid, table = CASES[case]
    expected = GridSearchCV(estimator, grid, cv=2, scoring="accuracy").fit(table, Y).score(table, Y)
    model = ours(estimator, grid).fit(table, Y)
    assert model.estimator_.score(table, Y) > expected - 0.03 > 0.85
    assert model.certificate_.guaranteed


def test_a_grid_value_that_cannot_be_cloned_once_set(our_search):
    grid = {"priors": [[0.5, 0.5], [0.4, 0.6]]}
    assert our_search(Copying(), grid).fit(X, Y).estimator_.priors in grid["priors"]


def test_a_regressor_that_stays_is_refused(our_search):
    for grid in {}, {"m": [LINEAR, LinearRegression()]}:
        with pytest.raises(ValueError, match="a classifier, not a regressor"):
            our_search(Pipeline([("m", LinearRegression())]), grid).fit(X, Y)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("estimator", [BY_NAME, make_pipeline(FunctionTransformer(pick), LINEAR)])
def test_a_member_that_picks_by_name_takes_other_columns(our_kinds, estimator, library):
    def frame(table):
        return pytest.importorskip(library).DataFrame({k: v.to_numpy() for k, v in table.items()})

    model = our_kinds(estimator).fit(frame(X), LABELS)
    expected = model.predict_proba(frame(X))
    for changed in X.assign(id="x"), X[list("edcba")], X.assign(id=1)[["id", *"abcde"]]:
        np.testing.assert_allclose(model.predict_proba(frame(changed)), expected)
        assert model.score(frame(changed), LABELS) == model.score(frame(X), LABELS)
    with pytest.raises(ValueError, match=r"missing"):
        model.predict(frame(X.drop(columns="a")))


@pytest.mark.parametrize("step", [np.asarray, lambda X: X.iloc[:, :5].to_numpy()])
def test_a_member_that_goes_by_position_gets_the_columns_of_its_fit(our_kinds, step):
    model = our_kinds(make_pipeline(FunctionTransformer(step), DecisionTreeClassifier())).fit(X, Y)
    assert np.array_equal(model.predict(X[list("edcba")]), model.predict(X))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X.rename(columns={"a": "z"}))


def test_a_member_that_refuses_other_columns_still_does(our_kinds):
    with pytest.raises(ValueError, match="feature names should match"):
        our_kinds(DecisionTreeClassifier()).fit(X, Y).predict(X[list("edcba")])


def test_transform_is_delegated(ours):
    model = ours(LinearDiscriminantAnalysis()).fit(X, Y)
    assert np.array_equal(model.transform(X), model.estimator_.transform(X))
    assert not hasattr(ours(LINEAR), "transform")


@pytest.mark.parametrize(
    "y", [Y.astype(object), LABELS.astype(object), Y.astype(bool).astype(object)]
)
def test_numbers_of_dtype_object(our_kinds, y):
    assert our_kinds(LINEAR).fit(X, y).score(X, y) == our_kinds(LINEAR).fit(X, Y).score(X, Y)


@pytest.mark.parametrize("alias", [True, "w", False])
def test_the_inner_score_request_is_followed(our_kinds, alias):
    weights = 1.0 + 5 * (LogisticRegression().fit(X, Y).predict(X) != LABELS)
    given = {"w" if alias == "w" else "sample_weight": weights}
    with sklearn.config_context(enable_metadata_routing=True):
        inner = LogisticRegression().set_fit_request(sample_weight=alias is False)
        nest = make_pipeline(our_kinds(inner.set_score_request(sample_weight=alias))).fit(X, Y)
        expected = np.average(nest.predict(X) == LABELS, weights=weights if alias else None)
        if alias is True:
            assert nest.score(X, Y, **given) == pytest.approx(expected)
        if not sklearn.__version__.startswith("1.6"):  # Its default scorer asks no router.
            split = [(np.arange(225), rows := np.arange(225, 450))]
            found = cross_validate(nest[0], X, Y, params=given, cv=split, return_estimator=True)
            right = found["estimator"][0].predict(X[225:]) == LABELS[rows]
            expected = np.average(right, weights=weights[rows] if alias else None)
            assert found["test_score"] == pytest.approx([expected])


@pytest.mark.parametrize(
    "estimator",
    [
        CalibratedClassifierCV(LINEAR, cv=GroupKFold(2)),
        make_pipeline(StackingClassifier([("a", LINEAR)], cv=GroupKFold(2))),
    ],
)
def test_groups_that_cannot_reach_an_inner_splitter_name_the_way_out(our_search, estimator):
    with pytest.raises((TypeError, ValueError), match=r"an int for cv.*enable_metadata_routing"):
        our_search(estimator).fit(X, Y, groups=GROUPS)


def test_groups_that_can_do(our_search):
    member = RFECV(LinearDiscriminantAnalysis(), min_features_to_select=4, cv=GroupKFold(2))
    assert our_search(member).fit(X, Y, groups=GROUPS).score(X, Y) > 0.9
    with sklearn.config_context(enable_metadata_routing=True):
        model = our_search(CalibratedClassifierCV(LINEAR, cv=GroupKFold(2)))
        assert model.fit(X, Y, groups=GROUPS).score(X, Y) > 0.9


def test_groups_follow_each_candidates_own_splitter(our_search):
    selector = RFECV(LinearDiscriminantAnalysis(), min_features_to_select=4, cv=GroupKFold(2))
    grid = {"s": [StandardScaler(), selector]}
    for first in grid["s"]:
        model = our_search(Pipeline([("s", first), ("m", GaussianNB())]), grid)
        assert model.fit(ARRAY, LABELS, groups=GROUPS).score(ARRAY, LABELS) > 0.9


class InPlace(TransformerMixin, BaseEstimator):
    """Centres the arrays that it finds in the rows, where they lie."""

    def __init__(self, find=list):
        self.find = find

    def fit(self, X, y):
        self.mean_ = np.mean(self.find(X), axis=0)
        return self

    def transform(self, X):
        for row in self.find(X):
            row -= self.mean_
        return np.stack(self.find(X))


@pytest.mark.parametrize(
    ("pack", "find"),
    [
        (np.array, list),
        (list, list),
        (pd.Series, list),
        (lambda rows: pd.Series(rows).to_numpy(), list),
        (lambda rows: pd.DataFrame({"n": 1, "v": rows}), lambda X: list(X["v"])),
        (lambda rows: [{"v": ("a", [row])} for row in rows], lambda X: [r["v"][1][0] for r in X]),
    ],
    ids=["array", "list", "series", "objects", "frame", "nested"],
)
def test_a_step_that_changes_rows_in_place_reaches_no_other_member(our_kinds, pack, find):
    table = pack([row + 10 for row in ARRAY])
    model = our_kinds(make_pipeline(InPlace(find), LINEAR)).fit(table, LABELS)
    assert np.array_equal(np.stack(find(table)), ARRAY + 10)
    assert model.certificate_.guaranteed
    assert model.estimator_.score(table, LABELS) > 0.9


class CountedPCA(PCA):
    fits = 0

    def fit_transform(self, X, y=None):
        CountedPCA.fits += 1
        return super().fit_transform(X)


def test_a_pipelines_cache_is_hit(our_search, tmp_path):
    counts = []
    for size in 2, 4:
        CountedPCA.fits = 0
        pipeline = make_pipeline(CountedPCA(3), LINEAR, memory=str(tmp_path / str(size)))
        model = our_search(pipeline, {"logisticregression__max_iter": range(100, 100 + size)}).fit(
            X, Y
        )
        counts.append(CountedPCA.fits)
    assert counts[0] == counts[1]
    assert len({member[0].random_state for member in getattr(model, "estimators_", ())}) in (0, 2)


@pytest.mark.slow
@pytest.mark.skipif(sklearn.__version__.startswith("1.6"), reason="It sends workers no filters.")
def test_warning_filters_act_in_workers_as_in_one_job(our_search):
    model, found = our_search(LINEAR, {"max_iter": [1, 200]}), []
    for n_jobs in 1, 2:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.simplefilter("error", ConvergenceWarning)
            found.append(model.set_params(n_jobs=n_jobs).fit(X, Y).certificate_)
        assert [warning.category for warning in caught] == [FitFailedWarning]
    assert found[0] == found[1]


class Doubling(TransformerMixin):
    def __sklearn_tags__(self):
        tags = Tags(None, TargetTags(required=False), TransformerTags())
        tags.requires_fit = False
        return tags

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


class Centring(Doubling):
    def fit(self, X, y=None):
        self.mean_ = X.mean()
        return self


def test_a_step_with_no_base_estimator_is_judged_like_any_other(our_kinds):
    assert get_certificate(make_pipeline(Doubling(), our_kinds(LINEAR)).fit(ARRAY, Y)).guaranteed
    with pytest.warns(UserWarning, match="Centring.*voids"):
        assert not get_certificate(
            make_pipeline(Centring(), our_kinds(LINEAR)).fit(ARRAY, Y)
        ).guaranteed

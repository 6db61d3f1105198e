"""Whatever the members take as X or as fit parameters, on both estimators."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils import estimator_html_repr, get_tags

from skhammer import HammerClassifier
from tests.helpers import Column, Spy

ROWS = np.arange(120)


@pytest.mark.parametrize("index", [ROWS[::-1], ROWS % 7])
def test_frames_go_by_position_and_arrive_untouched(hammer, data, index):
    y = data[1]
    frame = pd.DataFrame({"row": ROWS, "kind": pd.Categorical(np.array(["a", "b"])[y])}, index)
    member = hammer(Spy()).fit(frame, pd.Series(y, index[::-1] + 5)).estimator_
    assert member.X_.dtypes.equals(frame.dtypes)
    assert np.array_equal(member.y_, y[member.X_.row])

    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["kind"])), SVC())
    model = hammer(by_name).fit(frame, y)
    assert model.score(frame, y) == 1
    assert model.feature_names_in_.tolist() == ["row", "kind"]
    for changed in (frame[["kind", "row"]], frame.rename(columns={"row": "other"})):
        assert model.score(changed, y) == 1


@pytest.mark.parametrize("container", [sparse.coo_matrix, sparse.csc_array, sparse.dok_matrix])
def test_sparse_formats(hammer, data, container):
    X, y = data
    model = hammer(LogisticRegression()).fit(container(X), y)
    assert model.certificate_ == hammer(LogisticRegression()).fit(X, y).certificate_
    assert model.score(container(X), y) > 0.8


def flatten(X):
    return X.reshape(len(X), -1)


@pytest.mark.parametrize(
    ("row", "step"),
    [
        (lambda i, label: f"word{label} filler{i}", TfidfVectorizer()),
        (lambda i, label: [f"word{label}"] * (1 + i % 3), TfidfVectorizer(analyzer=list)),
        (lambda i, label: {"kind": f"word{label}"}, DictVectorizer()),
        (lambda i, label: np.full((2, 3), label), FunctionTransformer(flatten)),
        (lambda i, label: [label, np.nan if i % 5 == 0 else 1], SimpleImputer()),
    ],
    ids=["text", "tokens", "dicts", "3-d", "nan"],
)
def test_other_containers_pass_through(hammer, data, row, step):
    y = data[1]
    X = [row(i, label) for i, label in enumerate(y)]
    X = np.array(X) if isinstance(X[0], np.ndarray) else X
    model = hammer(make_pipeline(step, DecisionTreeClassifier())).fit(X, y)
    assert model.certificate_.empirical_risk == 0
    assert np.array_equal(model.predict(X[1:]), y[1:])


@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_a_precomputed_kernel_is_cut_on_both_axes(hammer, data, container):
    X, y = data
    kernel = hammer(SVC(kernel="precomputed")).fit(container(X @ X.T), y)
    linear = hammer(SVC(kernel="linear")).fit(X, y)
    assert kernel.certificate_.bound == linear.certificate_.bound
    scores = kernel.decision_function(container(X[:9] @ X.T))
    np.testing.assert_allclose(scores, linear.decision_function(X[:9]), atol=1e-6)
    with pytest.raises(ValueError, match="expecting 120"):
        kernel.predict(container(X))
    with pytest.raises(ValueError, match="square"):
        kernel.fit(container(X), y)


def test_kernels_from_a_grid_in_a_nest_and_frozen(hammer, data):
    X, y = data
    K = X @ X.T
    assert hammer(SVC(), {"kernel": ["precomputed"]}).fit(K, y).score(K, y) > 0.8
    nested = cross_validate(hammer(SVC(kernel="precomputed")), K, y, cv=2)["test_score"]
    assert np.array_equal(
        nested, cross_validate(hammer(SVC(kernel="linear")), X, y, cv=2)["test_score"]
    )
    frozen = FrozenEstimator(SVC(kernel="precomputed").fit(K[:50, :50], y[:50]))
    assert hammer(frozen).fit(K[50:, :50], y[50:]).score(K[:, :50], y) > 0.8


def test_a_member_that_works_in_place_cannot_change_the_data(data):
    X, y = data
    member = make_pipeline(StandardScaler(copy=False), SVC()).fit(X.copy(), y)
    before = X.copy()
    HammerClassifier([FrozenEstimator(member), member]).fit(X, y)
    assert np.array_equal(X, before)


def test_nested_learners_get_distinct_seeds_and_set_ones_are_kept(data):
    def seeds(pipeline):
        members = HammerClassifier(pipeline, random_state=0).fit(*data).estimators_
        return [[step.random_state for step in member] for member in members]

    unset = make_pipeline(GaussianRandomProjection(3), ExtraTreeClassifier())
    assert np.unique(seeds(unset)).size == 20
    assert seeds(unset) == seeds(unset)
    assert unset[0].random_state is None
    assert {pair[1] for pair in seeds(unset.set_params(extratreeclassifier__random_state=7))} == {7}


def test_seeds_reach_grids_and_splitters_inside_a_member(hammer, data):
    grid = {"extratreeclassifier": [ExtraTreeClassifier()]}
    member = GridSearchCV(make_pipeline(ExtraTreeClassifier()), grid, cv=KFold(2, shuffle=True))
    first, second = (hammer(member).fit(*data) for _ in range(2))
    assert first.certificate_ == second.certificate_
    assert first.estimator_.best_score_ == second.estimator_.best_score_


def test_random_states(hammer, data):
    def rows(random_state):
        return hammer(Spy(), random_state=random_state).fit(*data).estimator_.X_.tolist()

    assert rows(1) == rows(np.int64(1)) != rows(2)
    for state in np.random.RandomState, np.random.default_rng:
        assert rows(state(1)) == rows(state(1)) != rows(state(2))
    assert rows(None) != rows(None)


@pytest.mark.parametrize("routing", [False, True])
def test_fit_parameters_are_sliced_and_stay_out_of_the_bound(hammer, data, routing):
    X = ROWS[:, None]
    y = data[1]
    with sklearn.config_context(enable_metadata_routing=routing):
        spy = Spy().set_fit_request(sample_weight=True, note=True) if routing else Spy()
        spy = spy.set_score_request(sample_weight=False) if routing else spy
        model = hammer(spy).fit(X, y, sample_weight=ROWS.tolist(), note="whole")
        assert model.certificate_ == hammer(spy).fit(X, y).certificate_
    assert model.estimator_.sample_weight_ == model.estimator_.X_.ravel().tolist()
    assert model.estimator_.note_ == "whole"


def test_fit_parameters_are_never_dropped(hammer, data):
    with pytest.raises(TypeError, match="sample_weight"):
        hammer(Column()).fit(*data, sample_weight=ROWS)
    with pytest.raises(ValueError, match="frozen members"):
        hammer(FrozenEstimator(SVC().fit(*data))).fit(*data, sample_weight=ROWS)
    with pytest.raises(ValueError, match="one weight per row"):
        hammer(Spy()).fit(*data, sample_weight=ROWS[1:])
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            hammer(Spy()).fit(*data, sample_weight=ROWS)
        with pytest.raises(TypeError, match="unexpected"):
            hammer(Spy()).fit(*data, other=ROWS)


def test_routing_through_a_nest(hammer, data):
    with sklearn.config_context(enable_metadata_routing=True):
        members = [Spy().set_fit_request(sample_weight="weights") for _ in range(2)]
        search = GridSearchCV(make_pipeline(hammer(members)), {}, cv=GroupKFold(2))
        search.fit(ROWS[:, None], data[1], groups=ROWS // 3, weights=ROWS)
    model = search.best_estimator_[-1]
    assert model.certificate_.unit == "group"
    assert np.array_equal(model.estimator_.sample_weight_, model.estimator_.X_.ravel())


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_member_that_splits_by_them(hammer, data, routing):
    member = GridSearchCV(GaussianNB(), {}, cv=GroupKFold(2))
    with sklearn.config_context(enable_metadata_routing=routing):
        for nest in (member, make_pipeline(StandardScaler(), member)):
            assert hammer(nest).fit(*data, groups=ROWS // 3).score(*data) > 0.8
    with pytest.raises(ValueError, match="gridsearchcv__groups but no groups"):
        hammer(nest).fit(*data, gridsearchcv__groups=ROWS // 3)


def test_tags_and_the_notebook_display(hammer, data):
    assert get_tags(hammer(DecisionTreeClassifier())).input_tags.allow_nan
    mixed = hammer([DecisionTreeClassifier(), MultinomialNB()])
    assert not get_tags(mixed).input_tags.allow_nan
    assert get_tags(mixed).input_tags.positive_only
    for model in (mixed, hammer(SVC(), {"C": [1, 2]}).fit(*data)):
        assert type(model).__name__ in estimator_html_repr(model)


@pytest.mark.parametrize("size", [10**3, 10**9])
def test_a_huge_grid_is_refused_at_once(hammer, data, size):
    grid = dict.fromkeys(["C", "gamma", "tol", "coef0"], range(size))
    with pytest.raises(ValueError, match=f"{size**4:,} candidates, and the limit is 1,000,000"):
        hammer(SVC(), grid).fit(*data)


def test_too_many_rows_are_refused_at_once(hammer):
    y = np.broadcast_to(0, 10**9 + 1)
    with pytest.raises(ValueError, match="limit is 1,000,000,000"):
        hammer(SVC()).fit(y[:, None], y)


def test_totals_are_kept_and_not_predictions(hammer):
    y = np.arange(40_000) % 2
    model = hammer([FrozenEstimator(Column(0).fit(None, y))] * 200)
    tracemalloc.start()
    model.fit(y[:, None], y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 40_000  # One byte a prediction would be more.

"""The two searches as a user of GridSearchCV meets them."""

import gc
import math
import weakref
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.stats import loguniform
from sklearn import model_selection as selection
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning, UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, make_scorer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skhammer import (
    Certificate,
    HammerGridSearchCV,
    HammerRandomizedSearchCV,
    HammerSearchCV,
    get_certificate,
)
from tests.helpers import Column, Spy, fractional_bound, noisy_copies

CONSTANT = DummyClassifier(strategy="constant", constant=0), {"constant": [0, 1]}
ROWS = np.arange(120)
RARE = (ROWS % 4 == 0).astype(int)


def search(estimator, grid=None, **options):
    return HammerGridSearchCV(estimator, grid or {}, **{"random_state": 0, **options})


def test_it_reports_like_grid_search():
    X, y = noisy_copies(np.random.default_rng(0), 1000, [0.4, 0.3, 0.05, 0.35])
    ours = search(Column(), {"column": range(4)}).fit(X, y)
    theirs = selection.GridSearchCV(Column(), {"column": range(4)}, cv=10).fit(X, y)
    assert {name for name in vars(theirs) if name.endswith("_")} <= set(dir(ours))
    assert theirs.cv_results_.keys() <= ours.cv_results_.keys()
    for name in "best_params_", "best_index_", "n_splits_", "multimetric_":
        assert getattr(ours, name) == getattr(theirs, name)
    table = pd.DataFrame(ours.cv_results_)
    np.testing.assert_allclose(table.mean_test_score, np.mean(y == X.T, axis=1), atol=0.03)
    np.testing.assert_allclose(table.mean_test_score, table.filter(like="split").mean(axis=1))
    assert table.rank_test_score.tolist() == theirs.cv_results_["rank_test_score"].tolist()
    assert ours.best_score_ == table.mean_test_score[2]
    assert ours.score(X, y) == ours.scorer_(ours.best_estimator_, X, y) == theirs.score(X, y)
    certificate = ours.certificate_
    assert certificate.member_losses[certificate.member] == np.sum((y != X[:, 2])[ours.held_out_])
    assert certificate.member_losses[certificate.member] <= np.sort(certificate.member_losses)[1]
    assert certificate.bound == pytest.approx(fractional_bound(certificate))


@pytest.mark.parametrize(
    ("n_rows", "options", "n_members", "times_held_out"),
    [
        (123, {}, 10, 4),
        (123, {"cv": None, "n_test_folds": 1}, 5, 1),
        (9_999, {}, 10, 4),
        (10_000, {}, 5, 1),
        (3, {}, 3, 1),
        (123, {"cv": 4, "n_repeats": 3}, 12, 3),
        (123, {"cv": selection.KFold(6), "n_test_folds": 3}, 20, 10),
    ],
)
def test_the_design(n_rows, options, n_members, times_held_out):
    X = np.arange(n_rows)[:, None]
    y = np.arange(n_rows) % 2
    certificate = search(DummyClassifier(), **options).fit(X, y).certificate_
    assert (certificate.n_members, certificate.member_samples.sum()) == (
        n_members,
        times_held_out * n_rows,
    )
    assert certificate.size_prior.fraction == max(0.2, 1 / n_members)


@pytest.mark.parametrize("n_rows", [500, 503])
def test_with_no_errors_it_is_the_plain_holdout(n_rows):
    X, y = noisy_copies(np.random.default_rng(0), n_rows, [0.3, 0])
    certificate = search(Column(), {"column": [0, 1]}).fit(X, y).certificate_
    assert certificate.bound == pytest.approx(1 - 0.05 ** (1 / certificate.n_samples), rel=1e-10)


class Logged(Spy):
    fits = None

    def __init__(self, variant=0, random_state=None):
        self.variant = variant
        self.random_state = random_state

    def fit(self, X, y):
        Logged.fits.append((frozenset(X.ravel().tolist()), self.variant, self.random_state))
        return super().fit(X, y)


@pytest.mark.parametrize("groups", [None, ROWS // 4])
def test_fits_are_shared_and_seeded_by_their_blocks(groups):
    Logged.fits = []
    search(Logged(), {"variant": range(12)}).fit(ROWS[:, None], RARE, groups=groups)
    assert len(Logged.fits) == len({(rows, variant) for rows, variant, _ in Logged.fits})
    assert Counter(len(rows) for rows, _, _ in Logged.fits) == {48: 4 * 12 + 4 * 4, 72: 10}
    seeds = {(rows, seed) for rows, _, seed in Logged.fits}
    assert len(seeds) == len({rows for rows, _ in seeds}) == len({seed for _, seed in seeds})
    whole = [{row // 4 for row in rows} for rows, _ in seeds if groups is not None]
    assert {len(members_groups) for members_groups in whole} <= {12, 18}


@pytest.mark.parametrize("scoring", [None, "recall"])
def test_one_fit_per_member_when_there_is_nothing_to_tune(scoring):
    Logged.fits = []
    model = search(Logged(), scoring=scoring).fit(ROWS[:, None], RARE)
    assert len(Logged.fits) == 10
    assert model.best_score_ == pytest.approx(0 if scoring else 0.75)


@pytest.mark.parametrize(
    ("options", "winner", "score"),
    [
        ({}, 0, 0.75),
        ({"scoring": "recall", "metrics": "error"}, 1, 1),
        ({"scoring": make_scorer(f1_score), "metrics": "error"}, 1, 0.4),
        ({"scoring": lambda model, X, y: np.float32(model.constant)}, 1, 1),
        ({"cost_matrix": [[0, 1], [50, 0]]}, 1, -0.75),
        ({"cost_matrix": [[0, 1], [50, 0]], "scoring": "accuracy"}, 0, 0.75),
    ],
)
def test_scoring_steers_the_tuning_but_not_the_bound(options, winner, score):
    model = search(*CONSTANT, **options).fit(ROWS[:, None], RARE)
    assert model.best_params_ == {"constant": winner}
    assert model.score(ROWS[:, None], RARE) == pytest.approx(score)
    assert model.best_score_ == pytest.approx(score, abs=0.1)
    certificate = model.certificate_
    wrong = RARE[model.held_out_] != winner
    costs = 50 if "cost_matrix" in options and not winner else 1
    assert certificate.empirical_risk == pytest.approx(costs * wrong.mean())
    text = " ".join(str(Certificate.from_json(certificate.to_json())).split())
    risk = "expected cost" if "cost_matrix" in options else "error rate"
    assert (f"The bound is on the {risk}, not on that score" in text) == ("scoring" in options)


def test_an_estimators_own_score_is_the_default():
    class Contrary(DummyClassifier):
        def score(self, X, y):
            return -super().score(X, y)

    model = search(make_pipeline(Contrary(strategy="constant")), {"contrary__constant": [0, 1]})
    assert model.fit(ROWS[:, None], RARE).best_index_ == 1

    class Chain(Pipeline):
        def score(self, X, y):
            return self[-1].constant

    model = search(Chain([("last", CONSTANT[0])]), {"last__constant": [0, 1]})
    assert model.fit(ROWS[:, None], RARE).best_index_ == 1


def test_a_splitters_seed_makes_the_search_repeatable(data):
    model = search(SVC(), cv=selection.KFold(4, shuffle=True, random_state=5), random_state=None)
    assert (
        model.fit(*data).certificate_ == search(SVC(), cv=4, random_state=5).fit(*data).certificate_
    )


@pytest.mark.parametrize(
    "options", [{}, {"scoring": "accuracy"}, {"cost_matrix": [[0, 1], [1, 0]]}], ids=str
)
def test_weights_reach_the_scorer(options):
    weights = 1 + 99 * RARE
    model = search(*CONSTANT, **options).fit(ROWS[:, None], RARE, sample_weight=weights)
    assert model.best_params_ == {"constant": 1}
    assert model.certificate_.empirical_risk == np.mean(RARE[model.held_out_] == 0)
    score = model.score(ROWS[:, None], RARE, sample_weight=weights)
    assert score % 1 == pytest.approx(3000 / 3090)


@pytest.mark.parametrize(
    "scoring", [lambda model, X, y: model.score(X, y), make_scorer(lambda a, b: np.mean(a == b))]
)
def test_a_scorer_that_takes_no_weights_warns(scoring):
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        model = search(*CONSTANT, scoring=scoring).fit(ROWS, RARE, sample_weight=1 + 99 * RARE)
    assert model.best_params_ == {"constant": 0}


def test_routing_to_the_scorer():
    X = ROWS[:, None]
    weights = 1 + 99 * RARE
    with sklearn.config_context(enable_metadata_routing=True):
        dummy = sklearn.clone(CONSTANT[0]).set_fit_request(sample_weight=False)
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight="worth")
        model = search(dummy, CONSTANT[1], scoring=scorer).fit(X, RARE, worth=weights)
        assert model.best_params_ == {"constant": 1}
        assert model.score(X, RARE, worth=weights) == pytest.approx(3000 / 3090)
        # On 1.6 the outer scorer asks no router, so GridSearchCV's score is unweighted too.
        ours, theirs = (
            selection.cross_validate(tuned, X, RARE, cv=2, params={"worth": weights})["test_score"]
            for tuned in (model, selection.GridSearchCV(dummy, CONSTANT[1], scoring=scorer))
        )
        assert ours == pytest.approx(theirs)
        assert (ours > 0.9).all() or sklearn.__version__.startswith("1.6")

        model = search(dummy.set_score_request(sample_weight=None), CONSTANT[1])
        with pytest.raises(UnsetMetadataPassedError):
            model.fit(X, RARE, sample_weight=weights)
        dummy.set_score_request(sample_weight=True)
        assert model.fit(X, RARE, sample_weight=weights).best_params_ == {"constant": 1}
    with pytest.raises(ValueError, match="worth, which only metadata routing"):
        model.score(X, RARE, worth=weights)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_kernel_gives_what_its_features_give(data, scoring):
    X, y = data
    plain = search(SVC(kernel="linear"), {"C": [0.01, 1]}, scoring=scoring, cv=3).fit(X, y)
    kernel = search(SVC(kernel="precomputed"), {"C": [0.01, 1]}, scoring=scoring, cv=3).fit(
        X @ X.T, y
    )
    assert kernel.certificate_.bound == plain.certificate_.bound
    assert kernel.best_score_ == pytest.approx(plain.best_score_)
    assert kernel.score(X[:50] @ X.T, y[:50]) == pytest.approx(plain.score(X[:50], y[:50]))


def test_error_score(data):
    grid = {"C": [-1, 1]}
    with pytest.warns(FitFailedWarning, match="8 of 26 fits failed"):
        model = search(SVC(), grid).fit(*data)
    assert np.isnan(model.cv_results_["mean_test_score"][0])
    assert (model.best_index_, model.cv_results_["rank_test_score"].tolist()) == (1, [2, 1])
    with pytest.warns(FitFailedWarning):
        model.set_params(error_score=3).fit(*data)
    assert (model.cv_results_["mean_test_score"][0], model.best_index_) == (3, 1)
    with pytest.raises(ValueError, match="'C' parameter"):
        model.set_params(error_score="raise").fit(*data)
    assert not hasattr(model, "scorer_")


def test_a_block_with_no_score_decides_nothing(data):
    def patchy(model, X, y):
        return math.nan if 0 in X else -abs(model.variant - 7)

    Logged.fits = []
    with pytest.warns(UserWarning, match="non-finite"):
        model = search(Logged(), {"variant": range(9)}, scoring=patchy).fit(ROWS[:, None], RARE)
    assert model.cv_results_["n_wins"][7] == 10
    assert (model.best_score_, model.cv_results_["rank_test_score"][7]) == (0, 1)


def test_scores_that_all_fail_are_not_passed_off_as_a_tuning():
    with pytest.warns(UserWarning, match="^Scoring failed for 16.*10 of the 10 members had no"):
        model = search(SVC(), {"C": [1, 2]}, scoring="f1").fit(*load_iris(return_X_y=True))
    assert "tuned by" not in str(model.certificate_)


@pytest.mark.slow
def test_parallel_scoring_gives_the_serial_results(data):
    model = search(DecisionTreeClassifier(), {"max_depth": range(1, 8)}, scoring="f1", n_repeats=2)
    serial, parallel = (sklearn.clone(model).set_params(n_jobs=n).fit(*data) for n in (1, 2))
    assert serial.certificate_ == parallel.certificate_
    one, other = (pd.DataFrame(m.cv_results_).filter(like="test_") for m in (serial, parallel))
    assert one.equals(other)


def test_methods_are_delegated_where_they_exist(data):
    X, y = data
    model = search(LinearDiscriminantAnalysis()).fit(X, y)
    assert np.array_equal(model.transform(X), model.best_estimator_.transform(X))
    assert not any(hasattr(model, name) for name in ("inverse_transform", "score_samples"))
    assert not hasattr(search(SVC()), "transform")

    class Both(Spy):
        def score_samples(self, X):
            return X[:, 0]

        def inverse_transform(self, X):
            return -X

    model = search(Both()).fit(X, y)
    assert np.array_equal(model.score_samples(X), X[:, 0])
    assert np.array_equal(model.inverse_transform(X[:, :2]), -X[:, :2])


def test_the_printout_gives_the_mean_of_all_members(data):
    certificate = search(LogisticRegression()).fit(*data).certificate_
    mean = np.mean(certificate.member_losses / certificate.member_samples)
    assert mean > certificate.empirical_risk
    for shown in (
        str(certificate),
        certificate._repr_html_(),
        str(Certificate.from_json(certificate.to_json())),
    ):
        assert f"{mean:.2%}" in shown
        assert "the mean of all members was" in " ".join(shown.split())


def test_a_scorers_name_stays_text(data):
    def scorer(model, X, y):
        return 0

    scorer.__name__ = "<b>\n"
    certificate = search(SVC(), scoring=scorer).fit(*data).certificate_
    assert "tuned by &lt;b&gt;." in certificate._repr_html_()


@pytest.mark.parametrize("seed", [3, None, 2**40])
def test_random_candidates(data, seed):
    space = [{"C": loguniform(0.01, 100), "kernel": ["rbf", "linear"]}]
    model = HammerRandomizedSearchCV(SVC(), space, n_iter=4, cv=3, random_state=seed).fit(*data)
    assert len({point["C"] for point in model.cv_results_["params"]}) == 4
    assert model.best_params_["C"] == model.best_estimator_.C
    if seed == 3:
        peer = selection.RandomizedSearchCV(SVC(), space, n_iter=4, random_state=3).fit(*data)
        assert model.cv_results_["params"] == peer.cv_results_["params"]


def test_a_search_around_it_is_paid_for(data):
    outer = selection.GridSearchCV(search(SVC()), {"cv": [4, 5]}, cv=2).fit(*data)
    certificate = get_certificate(outer)
    assert certificate.n_choices == 2
    assert certificate.bound == pytest.approx(fractional_bound(certificate))
    assert "the mean of all members was" in " ".join(str(certificate).split())


def test_the_certificate_names_what_an_inner_search_chose(hammer, data):
    inner = selection.GridSearchCV(SVC(), {"C": [1e-4, 7.5]}, cv=2)
    certificate = hammer(make_pipeline(StandardScaler(), inner)).fit(*data).certificate_
    assert certificate.description.endswith(", which chose C=7.5")


@pytest.mark.filterwarnings("ignore:OptunaSearchCV is experimental", "ignore::ResourceWarning")
@pytest.mark.parametrize("kind", ["new", "used", pytest.param("database", marks=pytest.mark.slow)])
def test_an_optuna_study_that_may_have_seen_the_held_out_rows(data, kind, tmp_path, recwarn):
    integration, optuna = map(pytest.importorskip, ("optuna_integration", "optuna"))
    storage = f"sqlite:///{tmp_path}/study.db" if kind == "database" else None
    study = optuna.create_study(storage=storage, direction="maximize")
    space = {"C": optuna.distributions.FloatDistribution(0.1, 10)}
    inner = integration.OptunaSearchCV(SVC(), space, n_trials=2, cv=2, study=study)
    if kind == "used":
        inner.fit(*data)
    model = search(inner, cv=2).fit(*data)
    assert f"chose C={model.best_estimator_.best_params_['C']!r}" in model.certificate_.description
    assert model.certificate_.guaranteed == (kind == "new")
    assert any("holds trials" in str(warning.message) for warning in recwarn) == (kind != "new")


class Tracked(Column):
    alive = peak = None

    def fit(self, X, y):
        if len(X) == 600:  # A member's own fit, and not one of its tuning.
            Tracked.alive.add(self)
            Tracked.peak = max(Tracked.peak, len(Tracked.alive))
        return super().fit(X, y)


@pytest.mark.parametrize("kind", ["blocks", "splits"])
def test_only_models_that_can_still_be_drawn_are_held(kind):
    X, y = noisy_copies(np.random.default_rng(0), 1000, np.linspace(0.1, 0.5, 50))
    Tracked.alive = weakref.WeakSet()
    Tracked.peak = 0
    grid = {"among": [1, 2]}
    costs = [[0, 1], [math.pi, 0]]  # So that members do not tie.
    model = search(Tracked(), grid, n_repeats=4, cost_matrix=costs)
    if kind == "splits":
        model = HammerSearchCV(Tracked(), grid, n_splits=40, cost_matrix=costs, random_state=0)
    gc.disable()
    try:
        model.fit(X, y)
    finally:
        gc.enable()
    assert Tracked.peak == 40 / 5 + 1
    assert list(Tracked.alive) == [model.best_estimator_]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be an integer of at least 2"),
        ({"cv": 121}, "at most the number of rows, 120"),
        ({"cv": 0.3}, "n_test_folds"),
        ({"cv": "five"}, "cv must be 'auto'"),
        ({"cv": selection.TimeSeriesSplit()}, "HammerClassifier"),
        ({"cv": selection.RepeatedKFold(), "n_repeats": 2}, "n_repeats=2, but"),
        ({"cv": [([0], [1])]}, "cv must be 'auto'"),
        ({"cv": selection.StratifiedShuffleSplit()}, "dealt at random.*pass cv=5"),
        ({"cv": selection.GroupKFold()}, "needs groups"),
        ({"n_test_folds": 5}, "below the number of blocks, 5"),
        ({"n_test_folds": 0}, "n_test_folds"),
        ({"n_repeats": 1.5}, "n_repeats"),
        ({"cv": 100, "n_test_folds": 50}, "the limit is 1,000,000"),
        ({"n_repeats": 10**9}, "the limit is 1,000,000"),
        ({"delta": 5}, "delta"),
        ({"error_score": "skip"}, "error_score"),
        ({"scoring": "acuracy"}, "acuracy"),
        ({"scoring": accuracy_score}, "make_scorer"),
        ({"scoring": ["f1", "f1"]}, "distinct names"),
        ({"scoring": lambda model, X, y: {"a": 1}}, "must return one number"),
        ({"n_iter": 0}, "n_iter"),
        ({"n_iter": 10**12}, "the limit is 1,000,000"),
        ({"param_distributions": None}, "param_distributions"),
    ],
)
def test_bad_parameters(options, message, data):
    model = HammerRandomizedSearchCV(SVC(), {"C": loguniform(1, 2)}, n_iter=2)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(*data)

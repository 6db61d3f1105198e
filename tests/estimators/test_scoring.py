"""What a search makes of ``scoring``, ``refit``, ``return_train_score`` and a k-fold ``cv``."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from joblib import parallel_config
from sklearn import metrics as sk
from sklearn import model_selection as selection
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer, precision_score, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from skhammer import Certificate, HammerGridSearchCV, HammerThresholdClassifier, cross_certify
from skhammer._fitting import jobs
from tests.helpers import Column

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = (X[:, 0] + X[:, 1] + 0.8 * RNG.normal(size=300) > 0.5).astype(int)
THREE = Y + (X[:, 2] > 0.8)
WORDS = np.array(["ham", "spam"])[Y]
UNLABELED = RNG.normal(size=(500, 3))
GRID = {"var_smoothing": [1e-9, 1]}


def search(scoring=None, model=None, grid=GRID, **options):
    options = {"scoring": scoring, "cv": 3, "random_state": 0} | options
    return HammerGridSearchCV(GaussianNB() if model is None else model, grid, **options)


def lead(model):
    claim = model.certificate_.claims[0]
    return claim.risk, claim.on


def printout(model):
    return " ".join(str(Certificate.from_json(model.certificate_.to_json())).split())


def assert_leads_as_it_scores(model, y):
    """The scorer itself is the oracle of what the leading claim is about."""
    rows = model.held_out_
    score = sk.get_scorer(model.scoring)(model.best_estimator_, X[rows], y[rows])
    assert model.certificate_.claims[0].observed == pytest.approx(abs(score))
    assert "not on that score" not in printout(model)
    model.certificate_.verify(model, X, y)


NAMED = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "f1_macro": "f1_macro",
    "f1_micro": "accuracy",
    "precision_micro": "accuracy",
    "recall_macro": "balanced_accuracy",
    "recall_micro": "accuracy",
    "recall_weighted": "accuracy",
}
OF_TWO_CLASSES = {
    "f1": "f1",
    "precision": "precision",
    "recall": "recall",
    "roc_auc": "roc_auc",
    "neg_brier_score": "brier",
}


@pytest.mark.parametrize(("scoring", "metric"), (NAMED | OF_TWO_CLASSES).items())
def test_a_named_score_leads_as_its_metric_does(scoring, metric):
    y = THREE if scoring in NAMED else Y
    model = search(scoring).fit(X, y)
    assert lead(model)[0] == metric
    assert_leads_as_it_scores(model, y)
    assert model.certificate_ == search(scoring, metrics=metric).fit(X, y).certificate_


@pytest.mark.parametrize(
    ("scoring", "y", "options", "expected"),
    [
        (sk.get_scorer("roc_auc"), WORDS, {}, ("roc_auc", None)),
        (make_scorer(sk.accuracy_score), WORDS, {}, ("accuracy", None)),
        (make_scorer(f1_score), 2 * Y - 1, {}, ("f1", 1)),
        (make_scorer(f1_score, pos_label=0), Y, {}, ("f1", 0)),
        (make_scorer(f1_score, pos_label="ham"), WORDS, {"pos_label": "ham"}, ("f1", "ham")),
        (make_scorer(f1_score, average="macro"), THREE, {}, ("f1_macro", None)),
        (make_scorer(sk.recall_score, pos_label=2), Y + 1, {}, ("recall", 2)),
        (make_scorer(sk.precision_score, zero_division=0), Y == 1, {}, ("precision", True)),
        ("f1", Y + 1, {"pos_label": 1}, ("f1", 1)),
    ],
)
def test_a_scorer_leads_with_its_own_class(scoring, y, options, expected):
    model = search(scoring, **options).fit(X, y)
    assert lead(model) == expected
    assert_leads_as_it_scores(model, y)


def impostor(y_true, y_pred):
    return f1_score(y_true, y_pred, pos_label=0)


impostor.__name__ = "f1_score"


@pytest.mark.parametrize(
    ("scoring", "y"),
    [
        ("f1", Y + 1),
        (make_scorer(f1_score), Y + 1),
        ("f1_weighted", Y),
        ("precision_macro", Y),
        ("roc_auc_ovr", THREE),
        ("average_precision", Y),
        (make_scorer(impostor), Y),
        (make_scorer(f1_score, greater_is_better=False), Y),
        (make_scorer(f1_score, labels=[0, 1], average="macro"), THREE),
        (make_scorer(sk.fbeta_score, beta=2), Y),
        (make_scorer(sk.roc_auc_score), Y),  # Of the labels that are predicted.
        (make_scorer(sk.balanced_accuracy_score, adjusted=True), Y),
    ],
)
def test_any_other_scorer_only_steers(scoring, y):
    model = search(scoring).fit(X, y)
    risks = {claim.risk for claim in model.certificate_.claims}
    assert risks == {"error", "recall", "precision", "balanced_error"}
    assert "The bound is on the error rate, not on that score." in printout(model)
    assert "For that, see" not in printout(model)


def test_metrics_and_costs_come_first():
    for options, risk in ({"metrics": "npv"}, "npv"), ({"cost_matrix": [[0, 1], [3, 0]]}, "cost"):
        model = search("f1", **options).fit(X, Y)
        assert [claim.risk for claim in model.certificate_.claims[:2]] == [risk, "f1"]
        assert "not on that score. For that, see claim('f1')." in printout(model)


def test_a_score_of_another_class_is_not_passed_off_as_the_lead():
    model = search("f1", metrics="f1", pos_label=0).fit(X, Y)
    assert [claim.on for claim in model.certificate_.claims if claim.risk == "f1"] == [0]
    assert "The bound is on the F1 on 0, not on that score." in printout(model)

    scoring = {"a": make_scorer(sk.recall_score, pos_label=0), "b": "f1", "c": "roc_auc"}
    model = search(scoring).fit(X, Y)
    rows = model.held_out_
    auc = sk.roc_auc_score(Y[rows], model.predict_proba(X[rows])[:, 1])
    assert lead(model) == ("recall", 0)
    assert "f1" not in {claim.risk for claim in model.certificate_.claims}
    assert model.certificate_.claim("roc_auc").observed == pytest.approx(auc)


@pytest.mark.parametrize("scoring", ["f1", ["f1", "roc_auc"]], ids=str)
def test_a_pos_label_that_the_scorer_ignores_is_refused(scoring):
    with pytest.raises(ValueError, match=r"scoring=make_scorer\(f1_score, pos_label=0\)"):
        search(scoring, pos_label=0).fit(X, Y)
    assert lead(search(make_scorer(f1_score, pos_label=0), pos_label=0).fit(X, Y)) == ("f1", 0)


@pytest.mark.parametrize("scoring", ["f1", ["accuracy", "f1"], make_scorer(f1_score)], ids=str)
@pytest.mark.parametrize("pos_label", [None, "spam"])
def test_a_scorer_of_a_class_that_the_labels_lack_is_refused(scoring, pos_label):
    hint = "..." if pos_label is None else "'spam'"  # The library must not guess the class.
    with pytest.raises(
        ValueError, match=re.escape(f"as in make_scorer(f1_score, pos_label={hint})")
    ):
        search(scoring, Column(99), {}, pos_label=pos_label).fit(X, WORDS)
    named = make_scorer(f1_score, pos_label="spam")
    assert lead(search(named, pos_label=pos_label).fit(X, WORDS)) == ("f1", "spam")


def test_a_weighted_score_does_not_lead():
    model = search("f1").fit(X, Y, sample_weight=1 + 4 * Y)
    rows = model.held_out_
    assert "'f1' with sample_weight. The bound is on the error rate, not on" in printout(model)
    unweighted = f1_score(Y[rows], model.predict(X[rows]))
    assert model.certificate_.claim("f1").observed == pytest.approx(unweighted)


def test_a_score_that_no_candidate_gives_does_not_lead():
    with pytest.warns(UserWarning, match="Scoring failed"):
        model = search("roc_auc", Column(0), {}).fit(Y[:, None], Y)
    assert lead(model) == ("error", None)


SEVERAL = [
    (["recall", "f1", "neg_log_loss"], "recall"),
    (("recall", "f1"), "recall"),
    ({"recall", "roc_auc", "f1"}, "f1"),
    (["f1"], "f1"),
    ({"a__b": "precision", "a": make_scorer(f1_score), "own": None}, "a__b"),
]


@pytest.mark.parametrize("grid", [GRID, {}], ids=["tuned", "untuned"])
@pytest.mark.parametrize(("scoring", "first"), SEVERAL, ids=range(len(SEVERAL)))
def test_several_scorers_report_as_in_scikit_learn(scoring, first, grid):
    model = search(scoring, grid=grid, return_train_score=True).fit(X, Y)
    model = pickle.loads(pickle.dumps(model))
    named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
    options = {"scoring": named, "cv": 3, "refit": first, "return_train_score": True}
    peer = selection.GridSearchCV(GaussianNB(), grid, **options).fit(X, Y)
    assert model.cv_results_.keys() == peer.cv_results_.keys() | {"estimator", "n_wins"}
    assert (model.multimetric_, model.scorer_.keys()) == (True, peer.scorer_.keys())
    assert model.best_score_ == model.cv_results_[f"mean_test_{first}"][model.best_index_]
    assert model.score(X, Y) == peer.scorer_[first](model.best_estimator_, X, Y)

    alone = search(named[first], grid=grid).fit(X, Y).certificate_
    assert model.certificate_.claims[0] == alone.claims[0]
    assert set(alone.claims) <= set(model.certificate_.claims)


@pytest.mark.parametrize("cv", [2, 4])
@pytest.mark.parametrize("grid", [{"column": [0, 1]}, {"column": [1]}], ids=["tuned", "untuned"])
def test_each_column_is_of_its_own_scorer_and_rows(grid, cv):
    class Remembers(Column):
        def fit(self, X, y):
            self.rows_ = set(X[:, 2])
            return super().fit(X, y)

    table = np.column_stack([Y ^ (X[:, 2] > 1), Y ^ (X[:, 2] < 0), np.arange(300)])
    scoring = {
        "f1": "f1",
        "again": "f1",
        "seen": lambda model, X, y: len(model.rows_ & set(X[:, 2])) / len(model.rows_),
        "column": lambda model, X, y: model.column,
    }
    model = search(scoring, Remembers(), grid, cv=cv, return_train_score=True).fit(table, Y)
    results = pd.DataFrame(model.cv_results_)
    tuned_by, again = (results.filter(regex=f"test_{name}").to_numpy() for name in ("f1", "again"))
    np.testing.assert_allclose(again, tuned_by)
    assert set(results.mean_train_seen) == {1}
    assert set(results.mean_test_seen) == {0}
    assert results.mean_test_column.tolist() == results.mean_train_column.tolist() == grid["column"]


def test_each_score_that_can_be_bounded_is_claimed_with_subgroups_too():
    scoring = ["average_precision", "f1", "roc_auc"]
    model = search(scoring).fit(X, Y, subgroups=X[:, 2] > 0)
    assert [claim.risk for claim in model.certificate_.claims[:3]] == ["error", "f1", "roc_auc"]
    assert model.certificate_.claim("f1", subgroup=True).n_samples > 0
    model.certificate_.verify(model, X, Y, subgroups=X[:, 2] > 0)


@pytest.mark.parametrize("grid", [{"max_depth": [1, None]}, {}], ids=["tuned", "untuned"])
@pytest.mark.parametrize(
    "options",
    [{}, {"scoring": "f1"}, {"cost_matrix": [[0, 1], [2, 0]]}, {"metrics": "npv"}],
    ids=str,
)
def test_train_scores_leave_the_certificate(options, grid):
    model = search(model=DecisionTreeClassifier(), grid=grid, **options)
    plain = sklearn.clone(model).fit(X, Y)
    model.set_params(return_train_score=True).fit(X, Y)
    assert model.certificate_ == plain.certificate_
    assert "mean_train_score" not in plain.cv_results_
    perfect = 0 if "cost_matrix" in options else 1
    assert model.cv_results_["mean_train_score"][-1] == perfect > model.best_score_


@pytest.mark.parametrize("grid", [GRID, {}], ids=["tuned", "untuned"])
def test_a_further_scorer_that_fails_spoils_only_its_column(grid):
    scoring = {"f1": "f1", "bad": lambda model, X, y: 1 / 0, "recall": "recall"}
    with pytest.warns(UserWarning, match=r"(?s)ZeroDivisionError.*calls 'bad'"):
        model = search(scoring, grid=grid, error_score=-1).fit(X, Y)
    assert set(model.cv_results_["mean_test_bad"]) == {-1}
    assert model.cv_results_["mean_test_recall"][0] > 0.5
    assert model.certificate_.bound == search("f1", grid=grid).fit(X, Y).certificate_.bound
    with pytest.raises(ZeroDivisionError):
        model.set_params(error_score="raise").fit(X, Y)


def test_each_scorer_gets_the_weights_that_it_takes():
    def mean_weight(y_true, y_pred, sample_weight=1):
        return np.mean(sample_weight)

    scoring = {"plain": lambda model, X, y: 1, "weight": make_scorer(mean_weight)}
    with pytest.warns(UserWarning, match="lambda.*does not support sample_weight"):
        model = search(scoring).fit(X, Y, sample_weight=np.full(300, 2))
    assert set(model.cv_results_["mean_test_weight"]) == {2}

    with sklearn.config_context(enable_metadata_routing=True):
        scoring = {
            name: make_scorer(mean_weight).set_score_request(sample_weight=name) for name in "ab"
        }
        model = search(scoring).fit(X, Y, a=np.full(300, 3), b=np.full(300, 4))
        assert [model.cv_results_[f"mean_test_{name}"][0] for name in "ab"] == [3, 4]
        assert model.score(X, Y, a=np.full(300, 5)) == 5


def test_workers_and_their_dispatch_change_nothing(monkeypatch):
    def spy(*args, pre_dispatch, **options):
        asked.append(pre_dispatch)
        return parallel(*args, pre_dispatch=pre_dispatch, **options)

    asked, parallel = [], jobs.Parallel
    monkeypatch.setattr(jobs, "Parallel", spy)
    serial = search(["f1", "roc_auc"], return_train_score=True).fit(X, Y)
    with parallel_config(backend="threading"):
        model = sklearn.clone(serial).set_params(n_jobs=2, pre_dispatch=3).fit(X, Y)
    assert (asked, model.certificate_) == ([3], serial.certificate_)
    one, other = (pd.DataFrame(m.cv_results_).filter(regex="test|train") for m in (serial, model))
    assert one.equals(other)


def test_refit_names_the_score_that_tunes():
    fit = {"X": X, "y": Y, "X_unlabeled": UNLABELED}
    model = search(["precision", "recall"], refit="recall").fit(**fit)
    twin = search(["recall", "precision"], refit=True).fit(**fit)
    assert model.certificate_ == twin.certificate_
    assert model.best_estimator_.class_count_.sum() == 300
    assert model.best_score_ == model.cv_results_["mean_test_recall"][model.best_index_]
    assert model.score(X, Y) == sk.recall_score(Y, model.predict(X))
    assert search("f1", refit="f1").fit(**fit).held_out_.size == 0


@pytest.mark.parametrize(("refit", "risk"), [("f1", "f1"), ("roc_auc", "error")])
def test_under_a_refit_only_rates_are_claimed_and_lead(refit, risk):
    model = search(["roc_auc", "recall", "f1"], refit=refit).fit(X, Y, X_unlabeled=UNLABELED)
    risks = {claim.risk for claim in model.certificate_.claims}
    assert lead(model)[0] == risk
    assert risks & {"roc_auc", "recall", "f1"} == {"recall", "f1"}
    assert ("not on that score" in printout(model)) == (refit == "roc_auc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scoring": []}, "distinct names"),
        ({"scoring": [make_scorer(f1_score)]}, "a dict of named scorers"),
        ({"scoring": {1: "f1"}}, "a dict of named scorers"),
        ({"scoring": 5}, "scoring must be None"),
        ({"scoring": {"a": ["f1"]}}, "a scorer or its name"),
        ({"scoring": ["f1", "recal"]}, "'recal'"),
        ({"scoring": {"a": "f1", "b": f1_score}}, "make_scorer"),
        ({"scoring": ["f1"], "refit": "recall"}, "name one of scoring"),
        ({"scoring": "f1", "refit": "recall"}, "name one of scoring"),
        ({"refit": "score"}, "name one of scoring"),
        ({"refit": None}, "refit must be True or False"),
        ({"return_train_score": "yes"}, "return_train_score must be True or False"),
        ({"pre_dispatch": 0}, "pre_dispatch"),
    ],
)
def test_what_is_refused_before_any_fit(options, message):
    with pytest.raises(ValueError, match=message):
        search(model=Column(99), grid={}, **options).fit(X, Y)


@pytest.mark.parametrize(
    ("cv", "n_repeats", "groups"),
    [
        (selection.StratifiedKFold(3), 1, None),
        (selection.StratifiedGroupKFold(3), 1, np.arange(300) // 2),
        (selection.RepeatedKFold(n_splits=3, n_repeats=2), 2, None),
        (selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2), 2, None),
    ],
)
def test_a_k_fold_counts_as_its_numbers(cv, n_repeats, groups):
    target = HammerThresholdClassifier(GaussianNB(), min_recall=0.5, random_state=0)
    for model in [search()] if groups is not None else [search(), target]:
        by_splitter = model.set_params(cv=cv).fit(X, Y, groups=groups).certificate_
        model.set_params(cv=3, n_repeats=n_repeats).fit(X, Y, groups=groups)
        assert by_splitter == model.certificate_
    if groups is not None:
        with pytest.raises(ValueError, match="StratifiedGroupKFold needs groups"):
            search(cv=cv).fit(X, Y)


def test_a_checkpoint_from_when_scoring_did_not_lead(tmp_path):
    stored = (Path(__file__).parents[1] / "data" / "checkpoint_scoring_v2.jsonl").read_text()
    heading, *repeats = stored.splitlines(keepends=True)
    rows = np.arange(120)
    y = rows % 2
    table = np.column_stack([y ^ (rows % 7 == 0), y ^ (rows % 11 == 0)])
    model = search("f1", grid={"var_smoothing": [0.01, 10]})
    path = tmp_path / "run.jsonl"
    path.write_text(heading + repeats[0])
    with pytest.warns(UserWarning, match="each bound is on the error rate"):
        results = cross_certify(model, table, y, n_repeats=2, random_state=0, checkpoint=path)
    bounds = [json.loads(line)["certificate"]["bound"] for line in repeats]
    assert results["bound"] == pytest.approx(bounds)
    assert results["certificate"][1].claim("f1").bound > 0.5
    assert model.metrics is None


def test_a_checkpoint_of_several_scorers(tmp_path):
    def run(scoring, **options):
        model = make_pipeline(search(scoring, LogisticRegression(), {}, **options))
        return cross_certify(model, X, Y, n_repeats=1, checkpoint=tmp_path / "run.jsonl")

    first = run({"f1", "recall"})
    assert first["certificate"][0].claims[0].risk == "f1"
    assert run({"recall", "f1"}, return_train_score=True)["fit_time"] == first["fit_time"]
    with pytest.raises(ValueError, match="it differs in"):
        run({"f1", "roc_auc"})


@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize("name", ["specificity", "npv", "false_positive_rate"])
def test_score_is_the_rate_that_tuned(name, refit):
    """Each is a recall or a precision of the other class, or 1 minus that."""
    model = search(metrics=name, pos_label="spam", refit=refit)
    model.fit(X, WORDS, X_unlabeled=UNLABELED if refit else None)
    model = pickle.loads(pickle.dumps(model))
    oracle = precision_score if name == "npv" else recall_score
    for weights in None, 1 + np.abs(X[:, 0]):
        expected = oracle(WORDS, model.predict(X), pos_label="ham", sample_weight=weights)
        assert model.score(X, WORDS, weights) == pytest.approx(expected)


def test_score_takes_a_label_that_the_fit_never_saw_for_a_negative():
    model = search(metrics="specificity").fit(X, Y)
    assert model.score(X, np.where(Y == 0, 7, 1)) == model.score(X, Y)


def test_failed_fits_do_not_hide_a_scorer_that_fails():
    scoring = {"f1": "f1", "bad": lambda model, X, y: 1 / 0}
    model = search(scoring, grid={"var_smoothing": [-1, 1]})
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="ZeroDivisionError"):
        model.fit(X, Y)

"""``refit=True``: the model that saw every labelled row, and its certificate."""

import json
import math
import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC

from skhammer import (
    Certificate,
    CertificateDisplay,
    HammerGridSearchCV,
    HammerRandomizedSearchCV,
    certificate_table,
    certify_model,
    cross_certify,
    get_certificate,
)
from skhammer._estimators.refit import choose_candidate
from skhammer._metrics.counts import Counts
from tests.metrics.oracles import two_counts

ALL, LABELS = make_classification(1900, n_features=6, random_state=0)
X = ALL[:400]
Y = LABELS[:400]
U = ALL[400:]
GRID = {"class_weight": [{0: 100}, None]}


class NeverFits(LogisticRegression):
    def fit(self, X, y):
        pytest.fail("It was fitted.")


def search(model=None, grid=GRID, kind=HammerGridSearchCV, **options):
    model = LogisticRegression() if model is None else model
    return kind(model, grid, **{"refit": True, "random_state": 0} | options)


def quick_search(model=None):
    return search(GaussianNB() if model is None else model, {}, cv=2)


@pytest.mark.parametrize("kind", [HammerGridSearchCV, HammerRandomizedSearchCV])
def test_the_model_is_the_winner_on_all_rows(kind):
    options = {"n_iter": 2} if kind is HammerRandomizedSearchCV else {}
    model = search(kind=kind, scoring="roc_auc", cv=3, **options).fit(X, Y, X_unlabeled=U)
    plain = LogisticRegression(**model.best_params_).fit(X, Y)
    assert np.array_equal(model.best_estimator_.coef_, plain.coef_)
    assert np.array_equal(model.predict_proba(U), plain.predict_proba(U))
    assert (model.held_out_.size, model.cv_results_["params"][model.best_index_]) == (
        0,
        model.best_params_,
    )
    certificate = get_certificate(model)
    assert ([x.risk for x in certificate.claims], certificate.guaranteed, certificate.classes) == (
        ["error", "recall", "recall", "precision", "precision"],
        True,
        (),
    )
    assert (certificate.balanced_error_bound, certificate.average_bound) == (None, None)
    assert "refitted on all rows" in str(certificate)


@pytest.mark.parametrize("n_choices", [1, 2])
def test_the_exact_bound(n_choices):
    outer = GridSearchCV(
        search(grid={}, delta=0.07),
        {"random_state": range(n_choices)},
        cv=ShuffleSplit(1, random_state=0),
    )
    certificate = get_certificate(outer.fit(X, Y, X_unlabeled=U))
    model = outer.best_estimator_
    member, rows, _ = model._member
    assert np.array_equal(
        member.coef_, clone(member).fit(np.delete(X, rows, 0), np.delete(Y, rows)).coef_
    )
    errors = np.sum(member.predict(X[rows]) != Y[rows]), rows.size
    change = np.sum(member.predict(U) != model.predict(U)), len(U)
    exact = two_counts(errors, change, 0.07 * 0.2 / n_choices, spread=0.7)
    assert certificate.bound == pytest.approx(exact, rel=1e-9)
    assert model.certificate_.bound in model.pool_results_["bound_if_drawn"]
    assert certificate.empirical_risk == pytest.approx(
        errors[0] / errors[1] + change[0] / change[1]
    )
    lines = [
        x.split() for x in str(certificate).splitlines() if x.startswith("    ") and "from" in x
    ]
    assert sum(float(x[x.index("from") - 1][:-1]) for x in lines) == pytest.approx(
        100 * exact, abs=0.02
    )
    assert (len(lines), model.pool_results_["posterior"].max()) == (2, pytest.approx(0.5))


def test_the_refit_does_not_depend_on_the_unlabelled_rows():
    grid = {"C": [0.1, 1, 10, 100]}
    one, other = (
        search(SVC(), grid, cv=3).fit(X, Y, X_unlabeled=rows) for rows in (U[:50], U[50:])
    )
    assert np.array_equal(one.decision_function(X), other.decision_function(X))
    assert one.certificate_.bound > other.certificate_.bound


def as_text(rows):
    return [
        " ".join(f"c{j}v{round(20 * x)} c{j}s{x > 0}" for j, x in enumerate(row)) for row in rows
    ]


def as_frame(rows):
    return pd.DataFrame(rows).add_prefix("x").assign(kind=np.where(rows[:, 0] > 0, "a", "b"))


ENCODED = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
INPUTS = {
    "frame": (as_frame, make_pipeline(ENCODED, LogisticRegression())),
    "polars": (lambda rows: pytest.importorskip("polars").DataFrame(rows), GaussianNB()),
    "sparse": (csr_array, LogisticRegression()),
    "lists": (np.ndarray.tolist, GaussianNB()),
    "text": (as_text, make_pipeline(CountVectorizer(), MultinomialNB())),
    "kernel": (lambda rows: rows @ X.T, SVC(kernel="precomputed")),
}


@pytest.mark.parametrize("name", INPUTS)
def test_any_input_with_storage_and_verify(name):
    convert, inner = INPUTS[name]
    rows = convert(X)
    more = convert(U[:400])
    y = np.array(["no", "yes"])[Y]
    model = pickle.loads(pickle.dumps(quick_search(inner).fit(rows, y, X_unlabeled=more)))
    certificate = Certificate.from_json(model.certificate_.to_json())
    assert certificate == model.certificate_
    certificate.require("error", 0.5).verify(model, rows, y, X_unlabeled=more)
    assert np.array_equal(model.predict(more), clone(inner).fit(rows, y).predict(more))
    with pytest.warns(UserWarning, match="X_unlabeled has rows that the estimator was fitted on"):
        assert not quick_search(inner).fit(rows, y, X_unlabeled=rows).certificate_.guaranteed


@pytest.mark.parametrize(
    "rows",
    [X[::-1], X[:12], X.astype(np.float32), np.vstack([U, X[:40]]), pd.DataFrame(X), csr_array(X)],
    ids=["reversed", "some", "single", "mixed", "frame", "sparse"],
)
def test_labelled_rows_in_disguise(rows):
    with pytest.warns(UserWarning, match="fitted on"):
        certificate = quick_search(LogisticRegression()).fit(X, Y, X_unlabeled=rows).certificate_
    with pytest.raises(AssertionError, match="not guaranteed"):
        certificate.require("error", 0.99)


@pytest.mark.parametrize("digits", [-1, 0])
def test_rows_that_repeat_by_chance_keep_the_guarantee(digits):
    rows = np.round(ALL[:, :3] * (8 if digits < 0 else 2), digits)
    assert quick_search().fit(rows[:400], Y, X_unlabeled=rows[400:]).certificate_.guaranteed
    with pytest.warns(UserWarning, match="fitted on"):
        quick_search().fit(rows[:400], Y, X_unlabeled=rows[:400])


def test_other_unlabelled_rows_that_void_the_theorem():
    easy = U[LogisticRegression().fit(X, Y).decision_function(U) > 2]
    for rows, message in (
        (easy, "must come from one population"),
        (np.tile(U[:300], (4, 1)), "exact copies"),
    ):
        with pytest.warns(UserWarning, match=message):
            assert not quick_search().fit(X, Y, X_unlabeled=rows).certificate_.guaranteed


def test_a_pipeline_must_transform_them_too():
    steps = FunctionTransformer(np.cbrt), quick_search()
    with pytest.warns(UserWarning, match="transform X but not X_unlabeled"):
        model = make_pipeline(*steps).fit(X, Y, hammergridsearchcv__X_unlabeled=U)
    assert not get_certificate(model).guaranteed
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(*steps, transform_input=["X_unlabeled"]).fit(X, Y, X_unlabeled=U)
    assert (
        get_certificate(model).claims
        == quick_search().fit(np.cbrt(X), Y, X_unlabeled=np.cbrt(U)).certificate_.claims
    )
    get_certificate(model).require("error", 0.5).verify(model, X, Y, X_unlabeled=U)


@pytest.mark.slow
def test_weights_routing_and_workers():
    weights = 1 + Y
    model = search().fit(X, Y, X_unlabeled=U, sample_weight=weights)
    plain = LogisticRegression(**model.best_params_).fit(X, Y, sample_weight=weights)
    assert np.array_equal(model.estimator_.coef_, plain.coef_)
    with config_context(enable_metadata_routing=True):
        inner = (
            LogisticRegression()
            .set_fit_request(sample_weight=True)
            .set_score_request(sample_weight=True)
        )
        routed = search(inner, n_jobs=2).fit(X, Y, X_unlabeled=U, sample_weight=weights)
    assert routed.certificate_.claims == model.certificate_.claims


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"X_unlabeled": None}, r"none to test it on.*fit\(X, y, X_unlabeled=more_rows\)"),
        ({}, {"X_unlabeled": "rows.csv"}, "X_unlabeled must be rows in the form of X"),
        ({}, {"X_unlabeled": U[:0]}, "needs rows without labels"),
        ({}, {"X_unlabeled": U[:, :3]}, r"must have the columns of X.*\(1500, 3\)"),
        ({}, {"groups": np.arange(400) // 2}, "no theorem here covers groups"),
        ({}, {"subgroups": Y}, "covers subgroups"),
        ({"cost_matrix": [[0, 1], [2, 0]]}, {}, "covers cost_matrix"),
        ({"metrics": ["f1", "roc_auc"]}, {}, "covers metrics='roc_auc'"),
        ({"refit": "accuracy"}, {}, "refit must be True or False"),
        ({"refit": False}, {}, "used only with refit=True"),
    ],
)
def test_what_is_refused_before_any_fit(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        search(NeverFits(), **options).fit(X, Y, **{"X_unlabeled": U} | arguments)


def test_a_late_error_names_its_place():
    with pytest.raises(ValueError, match="as the refit predicted X_unlabeled"):
        quick_search().fit(X, Y, X_unlabeled=U * np.nan)


def test_columns_in_another_order_are_refused():
    with pytest.raises(ValueError, match=r"X_unlabeled\[X.columns\]"):
        search(NeverFits()).fit(as_frame(X), Y, X_unlabeled=as_frame(U).iloc[:, ::-1])


def test_so_are_those_of_an_arrow_table():
    arrow = pytest.importorskip("pyarrow")
    labelled = arrow.table(dict(zip("abcdef", X.T, strict=True)))
    unlabeled = arrow.table(dict(zip("fedcba", U.T[::-1], strict=True)))
    with pytest.raises(ValueError, match=r"X_unlabeled.select\(X.column_names\)"):
        search(NeverFits()).fit(labelled, Y, X_unlabeled=unlabeled)
    in_order = unlabeled.select(labelled.column_names)
    assert quick_search().fit(labelled, Y, X_unlabeled=in_order).certificate_.guaranteed


def test_verify_notices_another_model_or_other_rows():
    model = search().fit(X, Y, X_unlabeled=U)
    certificate = model.certificate_
    for predictor in model, model.best_estimator_:
        with pytest.warns(UserWarning, match="cannot check where the models differ"):
            certificate.verify(predictor, X, Y)
    with pytest.raises(ValueError, match=r"differed on .* of 1,500 rows, but now on"):
        certificate.verify(model, X, Y, X_unlabeled=U[1:])
    with pytest.raises(ValueError, match="do not match its digest"):
        certificate.verify(GaussianNB().fit(X, Y), X, Y)
    with pytest.warns(UserWarning, match="fitted or chosen on these very rows"):
        assert not certify_model(model, X, Y).guaranteed


@pytest.fixture(scope="module")
def stored():
    return search().fit(X, Y, X_unlabeled=U).certificate_.to_json()


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d["details"]["steps"][0].update(n_rows=10**6),
        lambda d: d["details"]["steps"][0].update(drawn=False),
        lambda d: d["details"]["steps"][0].update(better=[5]),
        lambda d: d["details"]["steps"].clear(),
        lambda d: d["details"]["source"].update(n_choices=2),
        lambda d: d["details"]["source"].update(guaranteed=False),
        lambda d: d["details"].update(source=None),
        lambda d: d["details"].update(source=json.loads(json.dumps(d))),
        lambda d: d.update(member_losses=[0]),
        lambda d: d.update(evidence="model"),
    ],
)
def test_an_edited_file_does_not_verify(edit, stored):
    document = json.loads(stored)
    del document["details"]["provenance"]  # So that no seal gives it away.
    Certificate.from_json(json.dumps(document)).verify()
    edit(document)
    with pytest.raises(ValueError, match=r"."):
        Certificate.from_json(json.dumps(document)).require("error", 0.99)


def test_tables_plots_and_repeats():
    results = cross_certify(
        quick_search(), X, Y, n_repeats=2, params={"X_unlabeled": U}, random_state=0
    )
    assert (results["test_risk"] < results["bound"]).all()
    certificate = results["certificate"][0]
    assert "Average bound" not in certificate_table(results)
    assert "refitted on all rows" in certificate.to_markdown()
    assert certificate.to_metrics()["error_upper_bound"] == certificate.bound
    with pytest.raises(AssertionError, match="More rows could help: both"):
        certificate.require("error", math.nextafter(certificate.bound, 0))
    plt = pytest.importorskip("matplotlib.pyplot")
    assert len(CertificateDisplay(certificate).plot().ax_.get_yticks()) == len(certificate.claims)
    plt.close("all")


def test_members_with_an_f1_of_zero_have_no_say_in_the_winner():
    """Six of ten found nothing, and so took the first candidate."""
    losses = [Counts.of(5, 5)] * 6 + [Counts.of(3, 5)] * 4
    pool = SimpleNamespace(
        prior=np.ones(10),
        candidate_of=np.repeat([0, 1], [6, 4]),
        evaluations=lambda: [SimpleNamespace(counts=[counts]) for counts in losses],
    )
    assert choose_candidate(pool, np.array([0.5, 0.5])) == 1

"""The estimators that prove a target, as a user meets them. Figures are checked by SciPy."""

import copy
import json
import math
import pickle
import weakref

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_matrix
from scipy.stats import binom
from sklearn.datasets import load_digits, make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import GridSearchCV, ShuffleSplit, StratifiedShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skhammer import (
    Certificate,
    CertificateDisplay,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    certificate_table,
    cross_certify,
    get_certificate,
)
from tests.helpers import ByLevel, Column, Levels, clopper_pearson

X, Y = make_classification(900, 6, n_informative=4, weights=[0.7], class_sep=1.5, random_state=1)
TARGETS = {
    "min_recall": 0.8,
    "max_false_positive_rate": 0.1,
    "min_precision": 0.75,
    "max_error": 0.08,
}
LEADS = {
    "min_recall": ("recall", 1),
    "max_false_positive_rate": ("false_positive_rate", None),
    "min_precision": ("precision", 1),
    "max_error": ("answered_error", None),
}
every_target = pytest.mark.parametrize("keyword", TARGETS)


def build(keyword="min_recall", estimator=None, **options):
    kind = HammerSelectiveClassifier if keyword == "max_error" else HammerThresholdClassifier
    options = {keyword: TARGETS[keyword], "random_state": 0, **options}
    return kind(GaussianNB() if estimator is None else estimator, **options)


def loss_bound(certificate):
    """Return the bound on what the target limits, such as the misses for a recall."""
    claim = certificate.claims[0]
    return 1 - claim.bound if claim.side == "lower" else claim.bound


def count(model):
    """Return the held-out true and false positives, and the positives and negatives."""
    flagged = model.predict(X[model.held_out_]) == 1
    y = Y[model.held_out_] == 1
    return np.sum(flagged & y), np.sum(flagged & ~y), y.sum(), np.sum(~y)


@pytest.mark.parametrize("keyword", ["min_recall", "max_false_positive_rate"])
def test_an_order_statistic_and_what_it_cost(keyword):
    model = build(keyword).fit(X, Y)
    certificate = model.certificate_
    hits, alarms, positives, negatives = count(model)
    assert (certificate.n_members, certificate.log_level) == (20, pytest.approx(math.log(0.01)))
    losses, n, rate = (
        (positives - hits, positives, 0.2) if keyword == "min_recall" else (alarms, negatives, 0.1)
    )
    assert binom.cdf(losses, n, rate) <= 0.01 < binom.cdf(losses + 1, n, rate)
    assert (certificate.empirical_risk, certificate.n_samples) == (losses / n, n)
    assert certificate.claims[0] is certificate.claim(*LEADS[keyword])
    assert certificate.claims[0].bound == TARGETS[keyword]

    def bounds(level):
        recall = 1 - clopper_pearson(positives - hits, positives, level)
        return recall, clopper_pearson(alarms, negatives, level)

    assert certificate.claims[1].bound == pytest.approx(bounds(0.01)[keyword == "min_recall"])
    share = 1 - clopper_pearson(negatives, 450, 0.01 / 3)
    recall, alarm = bounds(0.01 / 3)
    precision = certificate.claim("precision", on=1)
    assert precision.bound == pytest.approx(share * recall / (share * recall + (1 - share) * alarm))
    assert precision.observed == hits / (hits + alarms)
    price = model.pool_results_[certificate.claims[1].risk] * (1 if keyword == "min_recall" else -1)
    assert price[certificate.member] <= np.sort(price)[3]
    assert model.pool_results_["threshold"][certificate.member] == model.threshold_


def test_a_precision_and_what_it_cost():
    model = build("min_precision").fit(X, Y)
    certificate = model.certificate_
    hits, alarms, positives, _ = count(model)
    assert binom.cdf(alarms, hits + alarms, 0.25) <= 0.01
    assert certificate.loss == "false_discovery_rate"
    assert certificate.claims[0].bound == certificate.claim("precision", on=1).bound == 0.75
    steps = json.loads(certificate.to_json())["measurements"][0]["arguments"]["n_thresholds"]
    level = 0.01 / min(steps, positives)
    assert certificate.claims[1].bound == pytest.approx(
        1 - clopper_pearson(positives - hits, positives, level)
    )


@pytest.mark.parametrize("estimator", [GaussianNB(var_smoothing=0.1), RidgeClassifier()])
def test_abstention_among_many_classes(estimator):
    images, digits = load_digits(return_X_y=True)
    names = np.array(list("abcdefghij"))[digits]
    model = build("max_error", estimator, max_error=0.03).fit(images, names)
    certificate = model.certificate_
    rows = model.held_out_
    assert np.array_equal(model.predict(images), model.estimator_.predict(images))
    answered = model.answers(images[rows])
    wrong = model.predict(images[rows]) != names[rows]
    assert 0.6 < answered.mean() < 1
    assert (certificate.bound, certificate.n_samples, certificate.empirical_risk) == (
        0.03,
        answered.sum(),
        wrong[answered].mean(),
    )
    assert binom.cdf(wrong[answered].sum(), answered.sum(), 0.03) <= 0.01
    steps = json.loads(certificate.to_json())["measurements"][0]["arguments"]["n_thresholds"]
    exact = 1 - clopper_pearson(np.sum(~answered), rows.size, 0.01 / steps)
    assert certificate.claim("coverage").bound == pytest.approx(exact)
    assert certificate.claim("error").bound == pytest.approx(
        clopper_pearson(wrong.sum(), rows.size, 0.01)
    )
    assert certificate.class_samples.sum() == rows.size
    certificate.verify()
    assert str(certificate).startswith(
        "With 95% confidence, this classifier's error rate on answered rows"
    )
    assert "Error rate on all rows" in str(certificate)
    assert "error rate on answered rows, at most" in certificate_table(certificate)


@every_target
def test_a_frozen_model_is_one_member_on_all_rows(keyword):
    member = GaussianNB().fit(X[:300], Y[:300])
    model = build(keyword, FrozenEstimator(member), n_jobs=2).fit(X[300:], Y[300:])
    certificate = model.certificate_
    assert (certificate.n_members, model.held_out_.size, certificate.caveats) == (1, 600, ())
    assert certificate.log_level == pytest.approx(math.log(0.05))
    assert model.estimator_.estimator is member
    if keyword == "min_recall":
        scores = np.sort(member.predict_proba(X[300:])[Y[300:] == 1, 1])
        rank = np.sum(binom.cdf(np.arange(scores.size), scores.size, 0.2) <= 0.05)
        assert model.threshold_ == pytest.approx(scores[rank - 1], rel=1e-11)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
@pytest.mark.parametrize(
    ("labels", "pos_label"),
    [
        (["no", "yes"], "yes"),
        ([-1, 1], None),
        (["z", "a"], "a"),
        ([True, False], False),
        ([5, -1], -1),
    ],
)
def test_any_labels(labels, pos_label, method):
    y = np.array(labels)[Y]
    options = {"response_method": method, "cv": 2}
    model = build(estimator=LogisticRegression(), pos_label=pos_label, **options).fit(X, y)
    plain = build(estimator=LogisticRegression(), **options).fit(X, Y)
    assert np.array_equal(model.predict(X), np.array(labels)[plain.predict(X)])
    assert model.certificate_.claim("recall", on=labels[1]).bound == 0.8
    scores = getattr(plain, method)(X)
    assert np.array_equal(scores, getattr(plain.estimator_, method)(X))
    flagged = (scores[:, 1] if scores.ndim == 2 else scores) >= plain.threshold_
    assert np.array_equal(plain.predict(X), flagged)


@pytest.mark.parametrize("keyword", ["min_recall", "max_false_positive_rate"])
def test_a_tie_survives_the_last_bits_of_a_batch(keyword):
    class Jittery(ByLevel):
        def predict_proba(self, X):
            shift = 0 if len(X) > 20 else -1e-7 if keyword == "min_recall" else 1e-7
            return (super().predict_proba(X) + shift).astype(np.float32)

    world = Levels([0.1, 0.4, 0.6, 0.9])
    model = build(keyword, Jittery(4), **{keyword: 0.5}).fit(
        *world.sample(np.random.default_rng(0), 600)
    )
    assert np.array_equal(model.predict(world.rows), model.predict(np.tile(world.rows, (9, 1)))[:4])


@pytest.mark.parametrize("keyword", ["min_recall", "max_error"])
def test_what_the_inner_estimator_may_be(keyword):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    options = {"cv": 2}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-3, 2]}, cv=2)
    certificate = build(keyword, search, **options).fit(frame, pd.Series(Y)).certificate_
    assert (certificate.guaranteed, certificate.caveats) == (True, ())
    assert certificate.description.endswith("which chose svc__C=2")
    linear = build(keyword, SVC(kernel="linear"), **options).fit(csr_matrix(X), Y)
    kernel = build(keyword, SVC(kernel="precomputed"), **options).fit(X @ X.T, Y)
    assert kernel.threshold_ == pytest.approx(linear.threshold_, abs=0.02)
    assert np.mean(kernel.predict(X[:200] @ X.T) == linear.predict(X[:200])) > 0.98


@every_target
def test_storage(keyword):
    model = build(keyword, cv=2).fit(X, Y)
    stored = pickle.dumps(model)
    assert b"skhammer._" not in stored
    certificate = model.certificate_
    loaded = pickle.loads(stored)
    assert loaded.certificate_ == certificate == Certificate.from_json(certificate.to_json())
    loaded.certificate_.verify()
    assert np.array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.slow
@every_target
def test_workers_and_progress(keyword, capsys):
    model = build(keyword).fit(X, Y)
    with joblib.parallel_config(backend="loky"):
        parallel = build(keyword, n_jobs=2, verbose=1).fit(X, Y)
    assert "100%" in capsys.readouterr().err
    assert parallel.certificate_ == model.certificate_
    assert np.array_equal(parallel.predict(X), model.predict(X))


@pytest.mark.parametrize("keyword", ["min_recall", "max_false_positive_rate"])
@pytest.mark.parametrize(("dtype", "shift"), [(np.float64, 1e-14), (np.float32, 1e-6)])
def test_a_tie_survives_another_memory_layout(keyword, dtype, shift):
    class Strided(ByLevel):
        def predict_proba(self, X):
            way = 0 if X.flags.c_contiguous else -1 if keyword == "min_recall" else 1
            return (super().predict_proba(X) + way * shift).astype(dtype)

    rows, y = Levels([0.1, 0.4, 0.6, 0.9]).sample(np.random.default_rng(0), 600)
    model = build(keyword, Strided(4), **{keyword: 0.5}).fit(rows, y)
    rows[:, 1] = -1
    assert np.array_equal(model.predict(rows), model.predict(np.asfortranarray(rows)))


@pytest.mark.parametrize(
    ("options", "flags"), [({"min_recall": 0.95}, 1), ({"max_false_positive_rate": 0.02}, 0)]
)
def test_ties_that_leave_only_the_safe_rule_warn(options, flags):
    with pytest.warns(UserWarning, match="too many tie"):
        model = build(*options, DecisionTreeClassifier(), **options).fit(X, Y)
    assert (model.predict(X) == flags).all()


def test_only_models_that_can_still_be_drawn_are_held():
    class Tracked(GaussianNB):
        def fit(self, X, y):
            alive.add(self)
            peaks.append(len(alive))
            return super().fit(X, y)

    alive = weakref.WeakSet()
    peaks = []
    model = build(estimator=Tracked(), n_repeats=2).fit(X, Y)
    assert max(peaks) <= 8 + 4
    assert list(alive) == [model.estimator_]


@pytest.mark.parametrize(
    ("keyword", "value", "reason", "flags"),
    [
        ("min_recall", 0.99, "459 held-out rows of class 1, or about 918 in all", 1),
        ("max_false_positive_rate", 0.001, "4,603 held-out rows of class 0", 0),
        ("min_precision", 0.99, "459 held-out rows of class 1", 0),
        ("min_precision", 0.9, "No threshold passed", 0),
        ("max_error", 0.01, "459 held-out rows, or about 918", 0),
        ("max_error", 0.05, "No threshold passed", 0),
    ],
)
def test_a_target_that_cannot_be_proved(keyword, value, reason, flags):
    noise = np.random.default_rng(0).random(X.shape)
    with pytest.warns(UserWarning, match=f"{keyword}={value} could not be proved.*{reason}"):
        model = build(keyword, **{keyword: value}).fit(noise, Y)
    certificate = model.certificate_
    extreme = 1e3 * X
    assert (getattr(model, "answers", model.predict)(extreme) == flags).all()
    assert str(certificate).startswith("The target could not be proved")
    assert "see caveats" in certificate_table(certificate)
    trivial = 0 if certificate.claims[0].side == "lower" else 1
    assert (certificate.claims[0].bound == trivial) == (keyword in ("min_precision", "max_error"))
    Certificate.from_json(certificate.to_json()).verify()
    plt.close(CertificateDisplay(certificate).plot().figure_)


def test_the_number_of_positives_in_the_warning_is_enough():
    member = FrozenEstimator(GaussianNB().fit(X, Y))
    rows = np.append(np.flatnonzero(Y == 0), np.flatnonzero(Y == 1)[:14])
    with pytest.warns(UserWarning, match="at least 14 rows of class 1, and y has 13"):
        build(estimator=member).fit(X[rows[:-1]], Y[rows[:-1]])
    assert not build(estimator=member).fit(X[rows], Y[rows]).certificate_.caveats


@pytest.mark.parametrize(
    ("keyword", "value", "needed"), [("min_precision", 0.9, 54), ("max_error", 0.05, 111)]
)
def test_the_rows_that_a_frozen_sequence_needs(keyword, value, needed):
    def fit(count):
        y = np.arange(200) < count if keyword == "min_precision" else np.arange(count) % 2 == 0
        rows = np.column_stack([999 * y, np.arange(y.size)])
        member = FrozenEstimator(ByLevel(1000).fit(np.full((2, 2), -2), np.array([False, True])))
        return build(keyword, member, **{keyword: value}).fit(rows, y).certificate_

    with pytest.warns(UserWarning, match=f"at least {needed} rows"):
        fit(needed - 1)
    assert not fit(needed).caveats


def test_too_few_members_to_draw_among():
    class Needy(GaussianNB):
        def fit(self, rows, y):
            if next(calls) >= 3:
                raise ValueError("Out of credit.")
            return super().fit(rows, y)

    calls = iter(range(20))
    with pytest.raises(ValueError, match="Out of credit") as caught:
        build(estimator=Needy()).fit(X, Y)
    assert str(caught.value.__cause__).startswith("All but 3 ")


@every_target
@pytest.mark.filterwarnings("ignore:.*could not be proved")  # On the search's own folds.
def test_a_search_around_it_weakens_the_claim(keyword):
    grid = {"estimator__var_smoothing": [1e-9, 1e-3, 1e-2]}
    search = GridSearchCV(build(keyword, cv=2), grid, cv=ShuffleSplit(1, random_state=0)).fit(X, Y)
    assert not get_certificate(search).caveats
    inner = search.best_estimator_.certificate_
    paid = get_certificate(search)
    paid.verify()
    level = 0.025 / 3
    losses = inner.member_losses[inner.member]
    if keyword in ("min_precision", "max_error"):
        level /= json.loads(inner.to_json())["measurements"][0]["arguments"]["n_thresholds"]
    assert loss_bound(paid) == pytest.approx(
        max(clopper_pearson(losses, inner.n_samples, level), loss_bound(inner))
    )
    weakened = loss_bound(paid) > loss_bound(inner)
    assert ("is not proved" in " ".join(str(paid).split())) == weakened


@every_target
def test_what_voids_other_certificates_voids_these(keyword):
    with pytest.warns(UserWarning, match="put the Pipeline inside"):
        assert not get_certificate(
            make_pipeline(StandardScaler(), build(keyword, cv=2)).fit(X, Y)
        ).guaranteed
    rng = np.random.default_rng(0)
    noise = np.tile(rng.random((200, 3)), (8, 1))
    coins = np.tile(rng.integers(2, size=200), 8)
    with pytest.warns(UserWarning, match="exact copy"):
        certificate = build(keyword, DecisionTreeClassifier(), cv=3).fit(noise, coins).certificate_
    assert str(certificate).startswith("Not guaranteed")
    certificate.verify()

    method = "answers" if keyword == "max_error" else "predict"
    model = build(keyword, cv=2)
    honest = getattr(type(model), method)
    model.__class__ = type(
        "Reversed", (type(model),), {method: lambda self, X: honest(self, X) ^ True}
    )
    with pytest.warns(UserWarning, match="not the model that was measured"):
        certificate = model.fit(X, Y).certificate_
    assert (certificate.guaranteed, loss_bound(certificate)) == (False, 1)
    certificate.verify()


def test_members_that_fail():
    class Fussy(GaussianNB):
        def predict_proba(self, X):
            return np.where(X[:, :1] == first, np.nan, super().predict_proba(X))

    first = X[0, 0]
    with pytest.warns(FitFailedWarning, match="(?s)10 of 20 fits.*returned NaN"):
        model = build(estimator=Fussy()).fit(X, Y)
    model.certificate_.verify()
    assert np.isnan(model.pool_results_["threshold"]).sum() == 10
    with pytest.raises(ValueError, match="NaN for row 0"):
        model.predict(X)


@every_target
def test_repeats_and_tables(keyword):
    class Logged(GaussianNB):
        def predict_proba(self, X):
            calls.append((self, X))
            return super().predict_proba(X)

    calls = []
    pipeline = make_pipeline(FunctionTransformer(np.negative), build(keyword, Logged(), cv=2))
    results = cross_certify(pipeline, X, Y, n_repeats=1, random_state=0)
    member, test = calls[-1]
    certificate = results["certificate"][0]
    y = Y[[np.flatnonzero(X[:, 0] == -value)[0] for value in test[:, 0]]]
    p = member.predict_proba(test)
    threshold = json.loads(certificate.to_json())["details"]["threshold"]["value"]
    flagged = p[:, 1] >= threshold
    figure = {
        "min_recall": lambda: recall_score(y, flagged),
        "max_false_positive_rate": lambda: flagged[y == 0].mean(),
        "min_precision": lambda: precision_score(y, flagged),
        "max_error": lambda: np.mean((p.argmax(axis=1) != y)[p.max(axis=1) >= threshold]),
    }[keyword]()
    assert y.size == 225
    assert results["test_risk"][0] == pytest.approx(1 - figure if "min" in keyword else figure)
    cells = [value.strip() for value in certificate_table(results).splitlines()[2].split("|")]
    assert cells[1].endswith("at least" if "min" in keyword else "at most")
    assert cells[3:5] == [f"{TARGETS[keyword]:.2%}", f"{figure:.2%}"]
    assert (
        certificate_table(results, format="csv")
        .rstrip()
        .endswith(f'"{cells[1]}"'.replace("\\", ""))
    )
    plt.close(CertificateDisplay.from_results(results).figure_)


@every_target
def test_the_picture(keyword):
    model = build(keyword, cv=2).fit(X, Y)
    display = CertificateDisplay.from_estimator(model)
    lead, price = model.certificate_.claims[:2]
    curve, target, point, bounds, _ = display.ax_.lines
    assert [price.observed, lead.observed] == point.get_xydata()[0].tolist()
    assert [price.observed, lead.observed] in curve.get_xydata().tolist()
    assert [price.bound, lead.bound] == bounds.get_xydata()[0].tolist()
    assert target.get_ydata()[0] == TARGETS[keyword]
    assert len(curve.get_xdata()) > 50
    with pytest.raises(ValueError, match="no temperature"):
        display.plot_temperature()
    plt.close(display.figure_)


def test_a_label_stays_text():
    model = build(pos_label="$<b>_", cv=2).fit(X, np.array(["a", "$<b>_"])[Y])
    assert "<b>" not in model.certificate_._repr_html_() + certificate_table(model)
    assert r"\$" in certificate_table(model, format="latex")
    display = CertificateDisplay.from_estimator(model)
    display.figure_.canvas.draw()
    assert r"\$" in display.ax_.get_ylabel()
    plt.close(display.figure_)


@every_target
def test_verify_catches_edits(keyword):
    original = json.loads(build(keyword, cv=2).fit(X, Y).certificate_.to_json())

    def lead(d):
        return d["measurements"][0]

    def more_losses(d):
        lead(d)["totals"][0] += 30
        d["member_losses"][d["member"]] += 30

    edits = [
        lambda d: lead(d)["arguments"].update(target=0.95 if "min" in keyword else 0.01),
        lambda d: lead(d)["arguments"].update(proved=False),
        lambda d: lead(d)["arguments"].update(more=1),
        lambda d: lead(d)["arguments"].pop("target"),
        lambda d: lead(d).update(method="binomial"),
        lambda d: lead(d).update(family="other"),
        lambda d: lead(d).update(on=[], totals=[], counts=[]),
        lambda d: d["measurements"][1].update(method="chernoff"),
        lambda d: d["measurements"][1].update(totals=[-1]),
        lambda d: d["measurements"][1].update(counts=[d["measurements"][1]["counts"][0] + 9]),
        lambda d: d["measurements"].pop(1),
        lambda d: d["measurements"].clear(),
        lambda d: d["claims"][1].update(bound=0.99 if d["claims"][1]["side"] == "lower" else 0),
        lambda d: d.update(delta=1e-6),
        lambda d: d.update(evidence="pool"),
        lambda d: d.update(loss="error"),
        lambda d: d.update(size_prior="harmonic"),
        more_losses,
    ]
    for edit in edits:
        document = copy.deepcopy(original)
        edit(document)
        with pytest.raises(ValueError, match=r"\w"):
            Certificate.from_json(json.dumps(document)).verify()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_recall": None}, "exactly one of.*got none"),
        ({"min_precision": 0.5}, "got min_recall and min_precision"),
        ({"min_recall": 70}, "min_recall must be a share"),
        ({"min_recall": 1}, "below 1"),
        ({"pos_label": "1"}, r"pos_label must be one of \[0, 1\]"),
        ({"pos_label": [1]}, "pos_label"),
        ({"response_method": "predict"}, "response_method"),
        ({"response_method": "decision_function"}, "GaussianNB has no decision_function"),
        ({"estimator": Column(0)}, "no predict_proba or decision_function"),
        ({"estimator": [GaussianNB()]}, "one classifier"),
        ({"cv": StratifiedShuffleSplit()}, "dealt at random"),
        ({"delta": 0}, "delta"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        build(**options).fit(X, Y)


def test_bad_data():
    with pytest.raises(ValueError, match=r"Only binary.*y == label"):
        build().fit(X, np.arange(900) % 3)
    for keyword in "min_recall", "max_error":
        with pytest.raises(ValueError, match=r"cannot take groups.*independent rows"):
            build(keyword).fit(X, Y, groups=np.arange(900) // 3)
    with (
        sklearn.config_context(enable_metadata_routing=True),
        pytest.raises(ValueError, match="groups"),
    ):
        make_pipeline(build()).fit(X, Y, groups=np.arange(900) // 3)

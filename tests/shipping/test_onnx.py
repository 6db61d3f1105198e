"""Each estimator's graph, run in onnxruntime, against the estimator itself."""

import math
import runpy
import sys
import warnings
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import skhammer
from skhammer import (
    HammerClassifier,
    HammerGridSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    SelectHammerFdr,
    register_onnx_converters,
)
from skhammer._onnx import graph, rounding

onnxruntime = pytest.importorskip("onnxruntime")
skl2onnx = pytest.importorskip("skl2onnx")
onnxruntime.disable_telemetry_events()

# skl2onnx reads attributes that scikit-learn has deprecated.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::FutureWarning")]


def sample(n_classes):
    X, y = make_classification(
        900, 5, n_informative=4, n_redundant=0, n_classes=n_classes, class_sep=1.5, random_state=0
    )
    return X.astype(np.float32).astype(float), y


(X, Y) = sample(2)
(X3, Y3) = sample(3)
SMALL = {"cv": 3, "random_state": 0}
KINDS = {
    "classifier": partial(HammerClassifier, **SMALL),
    "grid": partial(HammerGridSearchCV, param_grid={}, **SMALL),
    "random": partial(skhammer.HammerRandomizedSearchCV, param_distributions={}, n_iter=1, **SMALL),
    "search": partial(skhammer.HammerSearchCV, param_grid={}, n_splits=2, random_state=0),
    "threshold": partial(HammerThresholdClassifier, min_recall=0.95, **SMALL),
    "selective": partial(HammerSelectiveClassifier, max_error=0.15, **SMALL),
}


@pytest.fixture(autouse=True)
def registered():
    register_onnx_converters()


def fit(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def run(model, X, dtype=np.float32, options=None, **more):
    """Return the graph's outputs by name."""
    frame = isinstance(X, pd.DataFrame)
    X = X if frame else X.astype(dtype)
    exported = skl2onnx.to_onnx(model, X[:1], options=options, **more)
    session = onnxruntime.InferenceSession(
        exported.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    inputs = {name: X[[name]].to_numpy() for name in X} if frame else {"X": X}
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def check(model, X, dtype=np.float32, *, raw=False, **more):
    options = {"zipmap": False} | ({"raw_scores": True} if raw else {})
    label, scores, *answers = run(model, X, dtype, options, **more).values()
    assert label.tolist() == model.predict(X).tolist()
    if raw or not hasattr(model, "predict_proba"):
        expected = model.decision_function(X)
        expected = np.column_stack([-expected, expected]) if expected.ndim == 1 else expected
    else:
        expected = model.predict_proba(X)
    np.testing.assert_allclose(scores, expected.clip(np.finfo(np.float32).min), 1e-4, 1e-4)
    last = getattr(model, "best_estimator_", model)
    rows = X
    if hasattr(model, "steps"):
        last = model[-1]
        rows = model[:-1].transform(X)
    last = last if isinstance(last, HammerSelectiveClassifier) else None
    assert [answer.tolist() for answer in answers] == (
        [last.answers(rows).tolist()] if last else []
    )
    assert all(answer.dtype == bool for answer in answers)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_in_every_place(kind, dtype):
    build = KINDS[kind]
    model = LogisticRegression()
    grid = {"C": [0.1, 1]}
    frozen_step = FrozenEstimator(StandardScaler().fit(X[:100]))
    for estimator in (
        build(model),
        make_pipeline(Normalizer(), build(model)),
        make_pipeline(frozen_step, build(model)),
        build(make_pipeline(frozen_step, "passthrough", SelectHammerFdr(), model)),
        build(GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2)),
        build(RandomizedSearchCV(model, grid, n_iter=2, cv=2)),
        build(KINDS["grid"](make_pipeline(StandardScaler(), model))),
        build(KINDS["threshold"](model)),
        GridSearchCV(build(make_pipeline(StandardScaler(), model)), {}, cv=2),
        RandomizedSearchCV(build(model), {}, n_iter=1, cv=2),
    ):
        check(fit(clone(estimator), X, Y), X, dtype)


@pytest.mark.parametrize("kind", ["classifier", "threshold", "selective"])
def test_frozen_pipeline(kind):
    frozen = FrozenEstimator(make_pipeline(StandardScaler(), SVC()).fit(X[:200], Y[:200]))
    check(fit(KINDS[kind](frozen), X[200:], Y[200:]), X)


def test_a_hammer_in_an_ensemble_keeps_its_steps():
    hammer = KINDS["grid"](make_pipeline(Normalizer(), LogisticRegression()))
    parts = [("a", hammer), ("b", GaussianNB())]
    check(fit(VotingClassifier(parts, voting="soft", flatten_transform=False), X, Y), X)


@pytest.mark.parametrize("kind", ["grid", "threshold", "selective"])
def test_frame_with_text(kind):
    frame = pd.DataFrame(X.astype(np.float32), columns=list("abcde"))
    frame["kind"] = pd.Series(np.where(X[:, 0] > 0, "x", "y"), dtype=object)
    columns = make_column_transformer(
        (StandardScaler(), list("abcde")), (OneHotEncoder(), ["kind"])
    )
    check(fit(KINDS[kind](make_pipeline(columns, LogisticRegression())), frame, Y), frame)


@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(max_depth=3)])
@pytest.mark.parametrize("kind", ["grid", "threshold", "selective"])
@pytest.mark.parametrize(
    "labels",
    [["no", "sí"], np.array(["no", "yes"], object), [False, True], [-1, 7], [2.0, 5.0]],
    ids=str,
)
def test_labels(labels, kind, model):
    positive = {"pos_label": labels[1]} if kind == "threshold" else {}
    hammer = fit(KINDS[kind](model, **positive), X, np.asarray(labels)[Y])
    check(hammer, X)
    label, probabilities, *_ = run(hammer, X).values()
    assert label.tolist() == hammer.predict(X).tolist()
    expected = dict(zip(hammer.classes_.tolist(), hammer.predict_proba(X[:1])[0], strict=True))
    assert probabilities[0] == pytest.approx(expected, abs=1e-5)


MODELS = [
    LogisticRegression(),
    LinearDiscriminantAnalysis(),
    SVC(),
    LinearSVC(),
    RidgeClassifier(),
    GradientBoostingClassifier(n_estimators=10),
    HistGradientBoostingClassifier(max_iter=10),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_scores_of_either_kind_and_class(model, dtype):
    for method in filter(partial(hasattr, model), ["predict_proba", "decision_function"]):
        for label in 0, 1:
            hammer = fit(KINDS["threshold"](model, response_method=method, pos_label=label), X, Y)
            check(hammer, X, dtype)
            check(hammer, X, dtype, raw=True)
    for rows, y in (X, Y), (X3, Y3):
        hammer = fit(KINDS["selective"](model), rows, y)
        assert hammer.answers(rows).any()
        check(hammer, rows, dtype)
        check(hammer, rows, dtype, raw=True)


@pytest.mark.parametrize("data", [(X, Y), (X3, Y3)], ids=["binary", "three"])
@pytest.mark.parametrize("model", [RandomForestClassifier(20), KNeighborsClassifier(4)], ids=str)
def test_tied_votes_go_to_the_first_class(model, data):
    hammer = fit(KINDS["grid"](model), *data)
    votes = np.sort(hammer.predict_proba(data[0]))
    assert np.any(votes[:, -1] == votes[:, -2])
    check(hammer, data[0])


def test_options_as_users_pass_them():
    hammer = KINDS["selective"](LogisticRegression())
    pipeline = fit(make_pipeline(Normalizer(), hammer), X, Y)
    for dtype in np.float32, np.float64:
        assert list(run(pipeline, X, dtype)) == ["output_label", "output_probability", "answers"]
    for key in id(pipeline), id(hammer), type(hammer), "hammerselectiveclassifier":
        outputs = run(pipeline, X, options={key: {"zipmap": False}})
        assert list(outputs) == ["label", "probabilities", "answers"]
    expected = pipeline.decision_function(X)
    raw = run(pipeline, X, options={id(hammer): {"zipmap": False, "raw_scores": True}})
    np.testing.assert_allclose(raw["probabilities"][:, 1], expected, 0, 1e-5)
    raw = run(pipeline, X, options={id(pipeline): {"raw_scores": True}})
    np.testing.assert_allclose([row[1] for row in raw["output_probability"]], expected, 0, 1e-5)
    columns = run(hammer, X, options={"zipmap": "columns"})
    assert list(columns) == ["output_label", "i0", "i1", "answers"]
    listed = run(hammer, X, options={"zipmap": False, "output_class_labels": True})
    assert listed["class_labels"].tolist() == [0, 1]


@pytest.mark.parametrize("opset", [11, 13, 18, {"": 17, "ai.onnx.ml": 3}], ids=str)
def test_opsets(opset):
    check(fit(KINDS["selective"](SVC()), X3, Y3), X3, target_opset=opset)


def test_whole_numbers_as_input():
    whole = X.round()
    check(fit(KINDS["threshold"](DecisionTreeClassifier(max_depth=4)), whole, Y), whole, np.int64)


@pytest.mark.parametrize("missing", [0, 1, 2])
@pytest.mark.parametrize("model", [LogisticRegression(), SVC(), RandomForestClassifier(5)], ids=str)
def test_a_member_that_lacks_a_class(model, missing):
    y = np.array(list("abc"))[Y3]
    kept = missing != Y3
    frozen = FrozenEstimator(clone(model).fit(X3[kept][:150], y[kept][:150]))
    hammer = fit(HammerSelectiveClassifier(frozen, max_error=0.35), X3[300:], y[300:])
    if not isinstance(model, RandomForestClassifier):
        hammer.threshold_ = 0.9  # So that it matters, whatever could be proved.
        assert 0 < hammer.answers(X3).mean() < 1
        check(hammer, X3, raw=True)
    check(hammer, X3)


@pytest.mark.parametrize("kind", ["classifier", "threshold", "selective"])
def test_a_member_with_one_class(kind):
    frozen = FrozenEstimator(DecisionTreeClassifier().fit(X[:5], [1] * 5))
    check(fit(KINDS[kind](frozen), X, Y), X)


@pytest.mark.parametrize("model", [LogisticRegression(), SVC()], ids=str)
def test_infinite_thresholds(model):
    for hammer, threshold in (
        (HammerThresholdClassifier(model, min_recall=0.9999, **SMALL), -math.inf),
        (HammerThresholdClassifier(model, max_false_positive_rate=1e-4, **SMALL), math.inf),
        (HammerSelectiveClassifier(model, max_error=1e-4, **SMALL), math.inf),
        (HammerSelectiveClassifier(model, max_error=0.6, **SMALL), -math.inf),
    ):
        assert fit(hammer, X, Y).threshold_ == threshold
        check(hammer, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [[0], [1, 3]])
def test_selector(columns, dtype):
    rows = np.random.default_rng(0).normal(size=X.shape)
    rows[:, columns] += Y[:, None]
    selector = SelectHammerFdr().fit(rows, Y)
    assert selector.get_support(indices=True).tolist() == columns
    (selected,) = run(selector, rows, dtype).values()
    np.testing.assert_array_equal(selected, rows[:, columns].astype(dtype), strict=True)


def discrete(n_rows, seed):
    """Return 54 distinct rows, each many times, with a year among the columns."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, [3, 3, 3, 2], (n_rows, 4)).astype(float)
    y = rng.logistic(size=n_rows) < (rows - [1, 1, 1, 0.5]) @ [1.7, -1.1, 0.6, 0.9]
    return rows + np.array([2020, 0, 0, 0]), y.astype(int)


TIED = {
    "tree": DecisionTreeClassifier(max_depth=5),
    "forest": RandomForestClassifier(30),
    "neighbours": KNeighborsClassifier(10),
    "boosting": GradientBoostingClassifier(n_estimators=30),
    "histograms": HistGradientBoostingClassifier(max_iter=15),
    "linear": make_pipeline(StandardScaler(), LogisticRegression()),
    "ridge": RidgeClassifier(),
}
TARGETS = {
    "min_recall": 0.9,
    "max_false_positive_rate": 0.1,
    "min_precision": 0.8,
    "max_error": 0.15,
}


def flips(name, target, seed, dtype=np.float32):
    """Count the fresh rows that the graph alone lets through, and those that it alone stops."""
    (rows, y) = discrete(1200, seed)
    (fresh, _) = discrete(1000, 100 + seed)
    if name == "neighbours":  # Its scores tie on any columns. On discrete ones it is refused.
        jitter = np.random.default_rng(seed).normal(0, 0.2, (2200, 4)) - [2020, 0, 0, 0]
        rows = rows + jitter[:1200]
        fresh = fresh + jitter[1200:]
    options = {target: TARGETS[target], "cv": 3, "random_state": seed}
    if target == "max_error":
        hammer = fit(HammerSelectiveClassifier(TIED[name], **options), rows, y)
        through = hammer.answers(fresh)
        exported = run(hammer, fresh, dtype)["answers"]
    else:
        label = seed % 2
        hammer = fit(HammerThresholdClassifier(TIED[name], pos_label=label, **options), rows, y)
        through = hammer.predict(fresh) == label
        exported = run(hammer, fresh, dtype)["output_label"] == label
    return int(np.sum(exported & ~through)), int(np.sum(through & ~exported))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", TIED)
def test_ties_stay_on_their_side(name, target):
    assert [flips(name, target, seed) for seed in range(2)] == [(0, 0)] * 2
    assert flips(name, target, 2, np.float64) == (0, 0)


@pytest.mark.parametrize(("target", "unsafe"), [("min_recall", 1), ("max_false_positive_rate", 0)])
def test_without_the_shift_whole_ties_flip(target, unsafe, monkeypatch):
    monkeypatch.setattr(rounding, "_direction", lambda *_: 0)
    assert max(flips(name, target, seed)[unsafe] for name in TIED for seed in range(2)) >= 10


@pytest.mark.parametrize("share", [0.6, 0.7, 0.8, 0.9, 1.0])
@pytest.mark.parametrize("model", [KNeighborsClassifier(10), RandomForestClassifier(10)], ids=str)
def test_a_threshold_that_meets_a_share_of_votes(model, share):
    hammer = fit(KINDS["selective"](model), X, Y)
    assert np.any(hammer.predict_proba(X) == share)
    for hammer.threshold_ in math.nextafter(share, 0), share, math.nextafter(share, 2):
        check(hammer, X)


@pytest.mark.parametrize(("target", "unsafe"), [("min_recall", 1), ("max_false_positive_rate", 0)])
@pytest.mark.parametrize("name", ["columns", "kernel"])
def test_a_scaled_year_flips_no_tie_the_unsafe_way(name, target, unsafe, monkeypatch):
    columns = make_column_transformer((StandardScaler(), [0, 1]), (OneHotEncoder(), [2, 3]))
    monkeypatch.setitem(TIED, "columns", make_pipeline(columns, LogisticRegression()))
    monkeypatch.setitem(TIED, "kernel", make_pipeline(StandardScaler(), SVC()))
    assert [flips(name, target, seed)[unsafe] for seed in range(3, 6)] == [0, 0, 0]


def test_a_dropped_threshold_is_noticed(monkeypatch):
    hammer = fit(KINDS["threshold"](LogisticRegression()), X, Y)
    monkeypatch.setattr(graph, "graph_threshold", lambda *_: 0.5)
    with pytest.raises(AssertionError):
        check(hammer, X)


def test_thresholds_beyond_single_precision():
    model = FrozenEstimator(LogisticRegression().fit(X, Y))
    far = X * 30
    alarms = fit(HammerThresholdClassifier(model, max_false_positive_rate=0.5), far, Y)
    assert 0 < alarms.threshold_ < 1e-9
    with pytest.warns(UserWarning, match=r"keeps max_false_positive_rate.*float64"):
        assert np.all(run(alarms, far)["output_label"] <= alarms.predict(far))
    selective = fit(HammerSelectiveClassifier(model, max_error=0.15), far, Y)
    selective.threshold_ = 1 - 1e-9
    with pytest.raises(ValueError, match=r"too near 0 or 1.*float64"):
        run(selective, far)
    check(selective, far, np.float64)


@pytest.mark.parametrize(
    ("hammer", "data", "message"),
    [
        (KINDS["grid"](SVC(kernel="precomputed")), (X @ X.T, Y), "precomputed kernel"),
        (KINDS["grid"](SVC(decision_function_shape="ovo")), (X3, Y3), "each pair of classes"),
        (KINDS["grid"](TunedThresholdClassifierCV(GaussianNB(), cv=2)), (X, Y), "drops its thr"),
        (KINDS["grid"](DummyClassifier()), (X, Y), "DummyClassifier.*even on its own"),
        (KINDS["grid"](SGDClassifier("modified_huber")), (X3, Y3), "other labels"),
        (KINDS["threshold"](KNeighborsClassifier()), discrete(900, 0), "equally near"),
        (
            KINDS["threshold"](
                QuadraticDiscriminantAnalysis(), response_method="decision_function"
            ),
            (X, Y),
            "does not give its decision_function",
        ),
        (KINDS["grid"](GaussianNB()), (pd.DataFrame(X, columns=list("abcde")), Y), "one tensor"),
        (SelectHammerFdr(), (X, np.arange(900) % 2), "selected no feature"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused(hammer, data, message):
    with pytest.raises(ValueError, match=message):
        run(fit(hammer, *data), data[0])


def test_refused_calls():
    hammer = KINDS["grid"](GaussianNB())
    with pytest.raises(NotFittedError):
        run(hammer, X)
    with pytest.raises(ValueError, match="raw_scores asks for a decision_function"):
        run(fit(hammer, X, Y), X, options={"raw_scores": True})
    with pytest.raises(ValueError, match="target_opset of at least 11"):
        run(hammer, X, target_opset=10)


def test_exporting_changes_nothing():
    hammer = fit(KINDS["threshold"](LogisticRegression()), X, Y)
    before = skl2onnx.supported_converters()
    register_onnx_converters()
    assert skl2onnx.supported_converters() == before
    check(hammer, X)
    hammer.certificate_.verify(hammer, X, Y)


@pytest.mark.parametrize("package", ["skl2onnx", "onnxruntime"])
def test_without_the_extra(package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r"\[onnx\]"):
        register_onnx_converters()


def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/ship_onnx.py"))
    assert "error rate is at most 9.1" in capsys.readouterr().out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "proof.json"]


def test_an_exported_threshold_keeps_its_recall_by_a_transfer():
    rows, labels = make_classification(12_000, weights=[0.8], random_state=0)
    rows = rows.astype(np.float32)
    model = HammerThresholdClassifier(LogisticRegression(), min_recall=0.9, random_state=0)
    graph = skl2onnx.to_onnx(model.fit(rows[:2000], labels[:2000]), rows[:1])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    exported = SimpleNamespace(predict=lambda X: session.run(None, {"X": X})[0])
    skhammer.transfer_certificate(model, exported, rows[2000:]).require("recall", 0.89)

"""Each model's file, run in onnxruntime, against the estimator itself."""

import hashlib
import math
import os
import pickle
import re
import runpy
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    RidgeClassifier,
    SGDClassifier,
)
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import skhammer
from skhammer import (
    HammerClassifier,
    HammerGridSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    OnnxModel,
    SelectHammerFdr,
    certify_model,
    export_onnx,
    transfer_certificate,
)
from skhammer._onnx import graph

onnxruntime = pytest.importorskip("onnxruntime")
for package in "skl2onnx", "onnxmltools":
    pytest.importorskip(package)
onnx = pytest.importorskip("onnx")
pl = pytest.importorskip("polars")
LGBMClassifier = pytest.importorskip("lightgbm").LGBMClassifier
XGBClassifier = pytest.importorskip("xgboost").XGBClassifier
onnxruntime.disable_telemetry_events()

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:X does not have valid feature")]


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


def fit(model, X, y):
    with warnings.catch_warnings(action="ignore"):
        return clone(model).fit(X, y)


def run(model, X, fresh=None):
    """Export on X, and return what the file alone gives for the fresh rows, by name."""
    fresh = X if fresh is None else fresh
    with TemporaryDirectory() as folder:
        path = f"{folder}/model.onnx"
        exported = export_onnx(model, X, path)
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = {"X": fresh}
    if isinstance(fresh, pd.DataFrame):
        feed = {port.name: fresh[[port.name]].to_numpy() for port in session.get_inputs()}
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, feed), strict=True))
    assert exported.predict(fresh).tolist() == outputs["label"].tolist()
    assert exported.predict(fresh).dtype == model.classes_.dtype
    assert hasattr(exported, "answers") == ("answers" in outputs)
    return outputs


def check(model, X, dtype=None, method=None):
    X = X if dtype is None else X.astype(dtype)
    outputs = run(model, X[: len(X) // 2], X)
    assert outputs["label"].tolist() == model.predict(X).tolist()
    if method == "decision_function" or not hasattr(model, "predict_proba"):
        expected = model.decision_function(X)
        expected = np.column_stack([-expected, expected]) if expected.ndim == 1 else expected
    else:
        expected = model.predict_proba(X)
    lowest = np.finfo(np.float32).min
    np.testing.assert_allclose(outputs["scores"], expected.clip(lowest), 1e-4, 1e-4)
    last = getattr(model, "best_estimator_", model)
    if hasattr(model, "steps"):
        last = model[-1]
        X = model[:-1].transform(X)
    if isinstance(last, HammerSelectiveClassifier):
        np.testing.assert_array_equal(outputs["answers"], last.answers(X), strict=True)
    else:
        assert "answers" not in outputs


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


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
        check(fit(estimator, X.astype(dtype), Y), X, dtype)


@pytest.mark.parametrize("kind", ["classifier", "threshold", "selective"])
def test_frozen_pipeline(kind):
    frozen = FrozenEstimator(make_pipeline(StandardScaler(), SVC()).fit(X[:200], Y[:200]))
    check(fit(KINDS[kind](frozen), X[200:], Y[200:]), X)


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
    assert type(run(hammer, X)["label"].tolist()[0]) is type(hammer.classes_.tolist()[0])


MODELS = [
    LogisticRegression(),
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
            check(hammer, X, dtype, method)
    for rows, y in (X, Y), (X3, Y3):
        hammer = fit(KINDS["selective"](model), rows, y)
        assert hammer.answers(rows).any()
        check(hammer, rows, dtype)


@pytest.mark.parametrize("data", [(X, Y), (X3, Y3)], ids=["binary", "three"])
@pytest.mark.parametrize("model", [RandomForestClassifier(20), KNeighborsClassifier(4)], ids=str)
def test_tied_votes_go_to_the_first_class(model, data):
    hammer = fit(KINDS["grid"](model), *data)
    votes = np.sort(hammer.predict_proba(data[0]))
    assert np.any(votes[:, -1] == votes[:, -2])
    check(hammer, data[0])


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
    check(hammer, X3)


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
    "lightgbm": LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=15, n_jobs=1),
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
    rows = rows.astype(dtype)
    fresh = fresh.astype(dtype)
    options = {target: TARGETS[target], "cv": 3, "random_state": seed}
    if target == "max_error":
        hammer = fit(HammerSelectiveClassifier(TIED[name], **options), rows, y)
        through = hammer.answers(fresh)
        exported = run(hammer, rows, fresh)["answers"]
    else:
        label = seed % 2
        hammer = fit(HammerThresholdClassifier(TIED[name], pos_label=label, **options), rows, y)
        through = hammer.predict(fresh) == label
        if np.isinf(hammer.threshold_):  # It is refused, as it gives one label.
            return 0, 0
        exported = run(hammer, rows, fresh)["label"] == label
    return int(np.sum(exported & ~through)), int(np.sum(through & ~exported))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", TIED)
def test_ties_stay_on_their_side(name, target):
    assert [flips(name, target, seed) for seed in range(2)] == [(0, 0)] * 2
    assert flips(name, target, 2, np.float64) == (0, 0)


def test_without_the_move_whole_ties_flip(monkeypatch):
    monkeypatch.setattr(graph, "_clear_of_ties", lambda threshold, *_: threshold)
    with pytest.raises(ValueError, match="predict differs"):
        [flips(name, "min_recall", seed) for name in TIED for seed in range(2)]


@pytest.mark.parametrize("side", [1, -1])
def test_a_tie_that_the_rows_lack_stays_on_the_targets_side(side):
    exact = np.linspace(0, 1, 200)
    moved = graph._clear_of_ties(0.3, side, 0, exact, exact.astype(np.float32))
    assert abs(np.float32(0.3).item() - 0.3) < side * (moved - 0.3) < 1e-6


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
    assert [flips(name, target, seed, np.float64) for seed in range(3, 6)] == [(0, 0)] * 3


def test_a_dropped_threshold_is_noticed(monkeypatch):
    hammer = fit(KINDS["threshold"](LogisticRegression()), X, Y)
    monkeypatch.setattr(graph, "_clear_of_ties", lambda *_: 0.5)
    with pytest.raises(ValueError, match="predict differs"):
        run(hammer, X)


def test_thresholds_beyond_single_precision():
    model = FrozenEstimator(LogisticRegression().fit(X, Y))
    far = X * 30
    alarms = fit(HammerThresholdClassifier(model, max_false_positive_rate=0.5), far, Y)
    assert 0 < alarms.threshold_ < 1e-9
    with pytest.raises(ValueError, match="the other response_method"):
        run(alarms, far)
    alarms = fit(alarms.set_params(response_method="decision_function"), far, Y)
    assert run(alarms, far)["label"].tolist() == alarms.predict(far).tolist()
    selective = fit(HammerSelectiveClassifier(model, max_error=0.15), far, Y)
    selective.threshold_ = 1 - 1e-9
    assert run(selective, far)["answers"].tolist() == selective.answers(far).tolist()


def test_infinite_thresholds(path):
    for limit, threshold in (1e-4, math.inf), (0.6, -math.inf):
        hammer = fit(HammerSelectiveClassifier(SVC(), max_error=limit, **SMALL), X, Y)
        assert hammer.threshold_ == threshold
        check(hammer, X)
    one_class = FrozenEstimator(DecisionTreeClassifier().fit(X[:5], [1] * 5))
    for constant in KINDS["threshold"](SVC(), min_recall=0.9999), KINDS["classifier"](one_class):
        with pytest.raises(ValueError, match="gives every row one label"):
            export_onnx(fit(constant, X, Y), X, path)


@pytest.mark.parametrize("columns", [[2], [0, 3]])
def test_selector(columns):
    rows = np.random.default_rng(0).normal(size=X.shape)
    rows[:, columns] += Y[:, None]
    model = fit(make_pipeline(SelectHammerFdr(), LogisticRegression()), rows, Y)
    assert model[0].get_support(indices=True).tolist() == columns
    check(model, rows)


def test_a_refit_and_a_plain_classifier():
    check(KINDS["grid"](SVC(), refit=True).fit(X[:400], Y[:400], X_unlabeled=X[400:]), X)
    check(fit(GaussianNB(), X3, Y3), X3)


@pytest.mark.parametrize(
    "model",
    [
        SVC(decision_function_shape="ovo"),
        VotingClassifier([("a", GaussianNB()), ("b", TIED["xgboost"])], flatten_transform=False),
    ],
    ids=["pairs", "votes"],
)
def test_scores_that_the_file_lacks_are_left_out(model):
    rows, y = sample(4)
    assert list(run(fit(model, rows, y), rows)) == ["label"]


def mixed():
    """Return a frame with a column of each kind, and names that skl2onnx would respell."""
    frame = pd.DataFrame({"a b": X[:, 0], "a_b": X[:, 1], "größe": X[:, 2]})
    frame["gaps"] = frame["größe"].mask(X[:, 3] > 1)
    frame["count"] = X[:, 3].round().clip(-2, 2).astype(int)
    frame["flag"] = X[:, 4] > 0
    frame["text"] = np.where(X[:, 3] > 0, "x", "ü")
    frame["blanks"] = frame["text"].mask(X[:, 2] > 1)
    frame["kind"] = frame["text"].astype("category")
    frame["day"] = pd.Timestamp("2020-01-01")
    return frame


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize("name", ["forest", "lightgbm", "xgboost"])
def test_frames_with_missing_values(name, library, path):
    frame = library(mixed())
    filled = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    if library is not pd.DataFrame:
        filled.set_params(simpleimputer__missing_values=None)
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["a b", "a_b", "gaps"]),
        (OneHotEncoder(), ["count", "flag", "blanks", "kind"]),
        (filled, ["blanks"]),
        sparse_threshold=0,
    )
    model = fit(KINDS["threshold"](make_pipeline(columns, TIED[name])), frame, Y)
    exported = export_onnx(model, frame[:450], path)
    np.testing.assert_array_equal(exported.predict(frame), model.predict(frame), strict=True)
    inputs = [port.name for port in onnx.load(path).graph.input]
    assert inputs == ["a b", "a_b", "gaps", "count", "flag", "blanks", "kind"]
    np.testing.assert_array_equal(exported.predict(frame[inputs[::-1]]), model.predict(frame))
    with pytest.raises(ValueError, match="no column 'a b'"):
        exported.predict(X)


@pytest.mark.parametrize("name", ["histograms", "lightgbm", "xgboost"])
def test_boosters_read_frames_and_missing_values_themselves(name, path):
    frame = mixed()[["a_b", "gaps", "count", "flag"]]
    for model, y in (KINDS["threshold"](TIED[name]), Y), (TIED[name], Y3):
        model = fit(model, frame, y)
        exported = export_onnx(model, frame[:450], path)
        assert exported.predict(frame).tolist() == model.predict(frame).tolist()


def test_lightgbm_categories():
    rows = np.column_stack([X[:, 0], np.digitize(X[:, 1], range(-3, 4)) * 5 % 8])
    check(KINDS["threshold"](TIED["lightgbm"]).fit(rows, Y, categorical_feature=[1]), rows)


def test_documents(path):
    documents = [" ".join(f"Word{j}x{abs(int(v))}{v > 0}" for j, v in enumerate(row)) for row in X]
    model = fit(KINDS["threshold"](make_pipeline(TfidfVectorizer(), LinearSVC())), documents, Y)
    exported = export_onnx(model, documents[:450], path)
    assert exported.predict(documents).tolist() == model.predict(documents).tolist()


@pytest.mark.parametrize("name", ["ridge", "forest", "lightgbm"])
def test_sparse_rows(name, path, monkeypatch):
    monkeypatch.setattr("skhammer._onnx.runtime._BATCH_CELLS", 1000)
    rows = sparse.csr_matrix(X.clip(0))
    model = fit(KINDS["threshold"](TIED[name]), rows, Y)
    exported = export_onnx(model, rows[:450].tocoo(), path)
    assert exported.predict(rows).tolist() == model.predict(rows).tolist()


def test_sparse_xgboost_is_refused_with_a_way_out(path):
    rows, y = discrete(900, 0)
    model = KINDS["threshold"](make_pipeline(OneHotEncoder(), TIED["xgboost"]))
    with pytest.raises(ValueError, match=r"(?s)row \d+: the model gives.*sparse_output=False"):
        export_onnx(fit(model, rows, y), rows, path)
    check(fit(model.set_params(estimator__onehotencoder__sparse_output=False), rows, y), rows)


@pytest.mark.parametrize("has_gaps", [True, False], ids=["in the fit", "only later"])
@pytest.mark.parametrize(
    "model",
    [TIED["tree"], TIED["forest"], ExtraTreesClassifier(10)],
    ids=["tree", "forest", "extra"],
)
def test_trees_send_missing_values_where_the_model_does(model, has_gaps):
    fresh = np.where(np.random.default_rng(0).random(X.shape) < 0.1 + 0.2 * Y[:, None], np.nan, X)
    rows = fresh if has_gaps else X
    for hammer, y in (KINDS["threshold"](model, min_recall=0.7), Y), (KINDS["grid"](model), Y3):
        hammer = fit(hammer, rows[:600], y[:600])
        outputs = run(hammer, rows[:600], fresh)
        assert outputs["label"].tolist() == hammer.predict(fresh).tolist()
        np.testing.assert_allclose(outputs["scores"], hammer.predict_proba(fresh), atol=1e-5)


@pytest.mark.parametrize(
    "encoder",
    [
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan),
        OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=9, encoded_missing_value=-2
        ),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, max_categories=3),
        TargetEncoder(),
    ],
    ids=["missing", "unknown", "coded", "infrequent", "target"],
)
def test_an_encoder_keeps_its_code_for_missing_text(encoder, path):
    frame = mixed()
    frame["town"] = pd.Series(np.array(list("abcd"))[np.digitize(X[:, 0], [-1, 0, 2])])
    frame["town"] = frame["town"].mask((Y == 1) & (X[:, 1] > 0))
    coded = ["text", "town"]
    if isinstance(encoder, OrdinalEncoder):
        coded += ["flag", "count"]
    columns = make_column_transformer((encoder, coded), ("passthrough", ["gaps"]))
    model = fit(make_pipeline(columns, TIED["lightgbm"]), frame, Y)
    exported = export_onnx(model, frame[:450], path)
    frame.loc[::7, "town"] = "new"
    assert exported.predict(frame).tolist() == model.predict(frame).tolist()

    manual = (Path(__file__).parents[2] / "docs/shipping.md").read_text()
    (snippet,) = re.findall(r"```python\n(feed = .*?)```", manual, re.DOTALL)
    names = {"session": onnxruntime.InferenceSession(path), "frame": frame}
    exec(snippet, names)
    assert names["labels"].tolist() == model.predict(frame).tolist()


def test_bagged_trees_on_missing_values_are_refused_and_the_earlier_file_stays(path):
    rows = np.where((Y[:, None] == 1) & (X > 0), np.nan, X)
    forest = BaggingClassifier(random_state=0)
    export_onnx(fit(make_pipeline(SimpleImputer(), forest), rows, Y), rows, path)
    earlier = path.read_bytes()
    model = fit(forest, rows, Y)
    assert any(np.isinf(tree.tree_.threshold).any() for tree in model)  # skl2onnx hangs on those.
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"(?s)row \d+: the model gives.*SimpleImputer"):
        export_onnx(model, rows, path)
    assert pickle.dumps(model) == before
    assert path.read_bytes() == earlier
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("n_flagged", "n_lost", "n_gained", "passes"),
    [
        (999, 0, 0, True),
        (999, 1, 0, False),
        (20, 0, 1, False),
        (1000, 1, 0, True),
        (1000, 1, 1, False),
        (3000, 2, 1, True),
    ],
)
def test_a_few_rows_are_one_in_a_thousand_of_each_label(n_flagged, n_lost, n_gained, passes, path):
    rows = np.where(np.arange(20_000) < n_flagged, 1.0, -1.0)[:, None]
    rows[:n_lost] = -2
    rows[len(rows) - n_gained :] = 2
    model = LogisticRegression().fit([[-1], [1]], [0, 1])
    model.predict = lambda X: np.isin(X[:, 0], [1, -2]).astype(int)  # The file goes by the sign.
    if passes:
        export_onnx(model, rows, path)
    else:
        with pytest.raises(ValueError, match=f"differs on {n_lost + n_gained} of 20,000 rows"):
            export_onnx(model, rows, path)
    assert path.exists() == passes


def test_wrong_answers_and_scores_are_noticed(path, monkeypatch):
    hammer = fit(KINDS["selective"](LogisticRegression(), max_error=0.1), X, Y)
    with monkeypatch.context() as patch:
        patch.setattr(graph, "_clear_of_ties", lambda *_: 0.999)
        with pytest.raises(ValueError, match="answers differs"):
            export_onnx(hammer, X, path)
    monkeypatch.setattr(graph, "_TOLERANCE", 0)
    with pytest.raises(ValueError, match="cuts predict_proba"):
        export_onnx(hammer, X, path)


@pytest.mark.parametrize(
    ("hammer", "data", "message"),
    [
        (KINDS["grid"](SVC(kernel="precomputed")), (X @ X.T, Y), "precomputed kernel"),
        (
            KINDS["grid"](
                TunedThresholdClassifierCV(
                    GaussianNB(), scoring="f1", thresholds=np.array([0.1, 0.2]), cv=2
                )
            ),
            (X, Y),
            "threshold is lost",
        ),
        (KINDS["grid"](DummyClassifier(strategy="uniform")), (X, Y), "DummyClassifier"),
        (KINDS["grid"](SGDClassifier("modified_huber")), (X3, Y3), "predict differs"),
        (KINDS["grid"](KNeighborsClassifier()), discrete(900, 0), "equally near"),
        (
            KINDS["threshold"](
                QuadraticDiscriminantAnalysis(), response_method="decision_function"
            ),
            (X, Y),
            "cuts decision_function",
        ),
        (
            VotingClassifier([("a", KINDS["grid"](GaussianNB()))], flatten_transform=False),
            (X, Y),
            "HammerGridSearchCV",
        ),
        (
            KINDS["selective"](
                KINDS["threshold"](LogisticRegression(), response_method="decision_function")
            ),
            (X, Y),
            "two thresholds",
        ),
        (
            make_pipeline(make_union(SelectHammerFdr(alpha=1e-300), Normalizer()), GaussianNB()),
            (X, Y),
            "did not select any feature",
        ),
        (make_pipeline(SimpleImputer(add_indicator=True), GaussianNB()), (X, Y), "add_indicator"),
        (make_pipeline(OrdinalEncoder(), TIED["tree"]), (mixed()[["gaps"]], Y), "NaN among its"),
        (GaussianNB(), (pd.DataFrame(X, columns=[*"abcd", "label"]), Y), "name of an output"),
        (TIED["lightgbm"], (mixed()[["a b", "kind"]], Y), r"text in \['kind'\].*OrdinalEncoder"),
        (
            make_pipeline(OneHotEncoder(), TIED["tree"]),
            (mixed()[["count", "text"]].to_numpy(), Y),
            "all numbers or all text",
        ),
        (LinearRegression(), (X, Y), "a fitted classifier"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:No features were selected")
def test_refused(hammer, data, message, path):
    with pytest.raises(ValueError, match=message):
        export_onnx(fit(hammer, *data), data[0], path)
    assert not list(path.parent.iterdir())


def test_refused_calls(path):
    with pytest.raises(NotFittedError):
        export_onnx(KINDS["grid"](GaussianNB()), X, path)
    model = fit(GaussianNB(), X, Y)
    flagged = model.predict(X) == 1
    for rows in X[:0], X[:99], np.vstack([X[~flagged], X[flagged][:9]]):
        with pytest.raises(ValueError, match="too few rows"):
            export_onnx(model, rows, path)
    for nowhere in path.parent, path / "model.onnx":
        with pytest.raises(ValueError, match="a folder that exists"):
            export_onnx(model, X, nowhere)
    with pytest.raises(ValueError, match=r"got 'nowhere.+model\.onnx'"):
        export_onnx(model, X, Path("nowhere/model.onnx"))
    with pytest.raises(ValueError, match="width of X must be 5"):
        export_onnx(model, X, path).predict(X[:, :4])
    foreign = onnx.load(path)
    del foreign.metadata_props[:]
    onnx.save(foreign, path)
    with pytest.raises(ValueError, match="a file that export_onnx wrote"):
        OnnxModel(path)


def test_the_object_outlives_its_file(path):
    hammer = fit(KINDS["threshold"](LogisticRegression(), min_recall=0.8), X[:400], Y[:400])
    exported = export_onnx(hammer, X[:400], path)
    hammer.certificate_.verify(hammer, X[:400], Y[:400])
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    certificate = certify_model(exported, X[400:], Y[400:])
    assert certificate.description == f"OnnxModel(sha256='{digest[:16]}')"
    certificate.verify(OnnxModel(path), X[400:], Y[400:])
    assert export_onnx(hammer, X[:400], path.with_name("again.onnx")).sha256 == digest

    assert export_onnx(fit(GaussianNB(), X, 1 - Y), X, path).sha256 != digest
    for kept in exported, pickle.loads(pickle.dumps(exported)):
        assert kept.sha256 == digest
        assert kept.predict(X).tolist() == hammer.predict(X).tolist()


@pytest.mark.parametrize("n_trees", [30, 300])
def test_the_file_needs_no_skhammer_and_takes_one_row_at_a_time(n_trees, path):
    forest = RandomForestClassifier(n_trees, random_state=4)
    labels = np.array(["ok", "fraud"])[Y]
    model = fit(KINDS["threshold"](forest, pos_label="fraud"), X, labels)
    export_onnx(model, X[:450], path)
    np.save(path.with_name("rows.npy"), X)
    program = """
import sys, numpy, onnxruntime
onnxruntime.disable_telemetry_events()
session = onnxruntime.InferenceSession("model.onnx")
for row in numpy.load("rows.npy"):
    print(session.run(["label"], {"X": row[None]})[0][0])
assert not {"skhammer", "sklearn", "skl2onnx"} & sys.modules.keys()
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=path.parent, text=True)
    assert printed.split() == model.predict(X).tolist()


@pytest.mark.parametrize("package", ["skl2onnx", "onnxruntime", "onnxmltools"])
def test_without_the_extra(package, path, monkeypatch):
    def unknown(kind):
        raise RuntimeError

    model = fit(TIED["lightgbm"], X, Y)
    monkeypatch.setattr("skl2onnx.get_model_alias", unknown)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"needs {package}.*\[onnx\]"):
        export_onnx(model, X, path)


def test_the_manuals_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = Path(__file__).parents[2] / "docs/examples/ship_onnx.py"
    assert len(script.read_text().splitlines()) < 20
    certificate = runpy.run_path(str(script))["certificate"]
    assert certificate.description == repr(OnnxModel("model.onnx"))
    assert "F1 on 1 is at least" in capsys.readouterr().out
    assert os.listdir() == ["model.onnx"]


def test_an_exported_threshold_keeps_its_recall_by_a_transfer(path):
    rows, labels = make_classification(12_000, weights=[0.8], random_state=0)
    model = HammerThresholdClassifier(LogisticRegression(), min_recall=0.9, random_state=0)
    exported = export_onnx(model.fit(rows[:2000], labels[:2000]), rows[:2000], path)
    transfer_certificate(model, exported, rows[2000:]).require("recall", 0.89)


def test_the_exports_rows_give_a_bound_only_if_they_did_not_shape_the_file(path):
    """Columns far from 0 round so coarsely that the rows must place the threshold."""
    rows, labels = make_classification(5000, weights=[0.8], random_state=0)
    model = HammerThresholdClassifier(LogisticRegression(), min_recall=0.9, random_state=0)
    exported = export_onnx(model.fit(rows[:2000], labels[:2000]), rows[2000:], path)
    assert transfer_certificate(model, exported, rows[2000:]).guaranteed

    rows = rows + 200
    model.set_params(estimator=LogisticRegression(solver="newton-cholesky"))
    exported = export_onnx(model.fit(rows[:2000], labels[:2000]), rows[2000:4000], path)
    assert transfer_certificate(model, exported, rows[4000:]).guaranteed
    with pytest.warns(UserWarning, match="shaped its export"):
        assert not transfer_certificate(model, exported, rows[2000:]).guaranteed
    with pytest.warns(UserWarning, match="an export that they shaped"):
        assert not certify_model(exported, rows[2000:], labels[2000:]).guaranteed


def test_a_replaced_file_stays_private_and_bad_input_is_named(tmp_path):
    rows, labels = make_classification(200, random_state=0)
    path = tmp_path / "model.onnx"
    path.write_text("no model")
    path.chmod(0o600)
    mode = path.stat().st_mode
    with pytest.raises(Exception, match=r"model\.onnx' a file that export_onnx wrote"):
        OnnxModel(path)
    exported = export_onnx(LogisticRegression().fit(rows, labels), rows, path)
    assert path.stat().st_mode == mode
    with pytest.raises(ValueError, match="X has no rows"):
        exported.predict(rows[:0])

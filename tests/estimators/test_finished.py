"""certify_model: its figures, its inputs, and its printout."""

import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale
from sklearn.svm import SVC

from skhammer import Certificate, HammerClassifier, certify_model
from tests.helpers import Reads, clopper_pearson, gaffke, predictions

X, Y = predictions(600, n_classes=3)
MODEL, BASELINE = Reads(0), Reads(1)


def test_every_figure_is_the_exact_binomial_one():
    c = certify_model(MODEL, X, Y, delta=0.01)
    table = confusion_matrix(Y, X[:, 0])
    assert c.bound == pytest.approx(clopper_pearson(600 - table.trace(), 600, 0.01), rel=1e-11)
    assert (c.guaranteed, c.caveats, c.log_level) == (True, (), math.log(0.01))
    for risk, counts in ("recall", table.sum(axis=1)), ("precision", table.sum(axis=0)):
        lower = 1 - clopper_pearson(counts - table.diagonal(), counts, 0.01 / 3)
        claims = [c.claim(risk, on) for on in range(3)]
        assert [claim.bound for claim in claims] == pytest.approx(lower)
        assert [claim.n_samples for claim in claims] == counts.tolist()
    for again in Certificate.from_json(c.to_json()), pickle.loads(pickle.dumps(c)):
        assert again == c
        again.verify(MODEL, X, Y)


def test_it_prints_like_a_classification_report():
    c = certify_model(MODEL, X, Y, baseline=BASELINE)
    precision, recall = c.claim("precision", 2), c.claim("recall", 2)
    figures = [
        (claim.observed, math.floor(claim.bound * 1e4) / 1e4) for claim in (precision, recall)
    ]
    line = f"2 {' '.join(f'{x:.2%}' for pair in figures for x in pair)} {recall.n_samples}"
    text = " ".join(str(c).split())
    for part in line, "must not have seen", "Buehler", "The baseline is Reads(1)":
        assert part in text
    assert "drawn" not in text
    assert "Average" not in text
    assert c._repr_html_().count("<table>") == 2


def test_many_classes_print_the_weakest():
    y = np.arange(3000) % 30
    c = certify_model(MODEL, np.column_stack([np.where(y == 29, 0, y), np.arange(3000)]), y)
    assert "29 n/a 0.00% 0.00% 0.00% 100 and 20 more" in " ".join(str(c).split())


def test_costs_and_groups():
    costs = np.array([[0, 1, 2], [5, 0, 1], [1, 1, 0]])
    c = certify_model(MODEL, X, Y, cost_matrix=costs, groups=np.arange(600) // 3)
    means = costs[Y, X[:, 0].astype(int)].reshape(200, 3).mean(axis=1)
    assert c.claim("cost").bound == pytest.approx(5 * gaffke(means / 5, 0.05))


def test_the_difference_has_the_sign_of_model_minus_baseline():
    better = certify_model(MODEL, X, Y, baseline=BASELINE).claim("error_difference")
    worse = certify_model(BASELINE, X, Y, baseline=MODEL).claim("error_difference")
    gap = np.mean(X[:, 0] != Y) - np.mean(X[:, 1] != Y)
    assert (better.observed, worse.observed) == pytest.approx((gap, -gap))
    assert gap < better.bound < 0 < -gap < worse.bound
    same = certify_model(MODEL, X, Y, baseline=MODEL).claim("error_difference")
    assert same.bound == pytest.approx(1 - 0.05 ** (1 / 600), rel=0.02)


@pytest.mark.parametrize("options", [{"delta": 1e-12}, {"groups": np.arange(600) // 2}])
def test_a_difference_that_buehlers_bound_does_not_cover(options):
    c = Certificate.from_json(certify_model(MODEL, X, Y, baseline=BASELINE, **options).to_json())
    c.verify(MODEL, X, Y, baseline=BASELINE, groups=options.get("groups"))
    assert re.search("Error minus baseline's.*Gaffke's bound", str(c))
    with pytest.raises(ValueError, match=r"cannot check|'error_difference'\)\.bound is"):
        Certificate.from_json(c.to_json().replace('"gaffke"', '"buehler"')).verify()


@pytest.mark.parametrize(
    "container",
    [np.ndarray.tolist, sparse.coo_matrix, lambda X: pd.DataFrame(X, index=np.arange(120) % 7)],
)
def test_containers(data, container):
    X, y = data
    model = LogisticRegression().fit(X[::-1] + 0.1, y[::-1])
    assert certify_model(model, container(X), pd.Series(y)[::1]) == certify_model(model, X, y)


def test_polars_text_and_kernels(data):
    X, y = data
    texts = [f"word{label} filler{i}" for i, label in enumerate(y)]
    reader = make_pipeline(TfidfVectorizer(), SVC()).fit(texts[:60], y[:60])
    assert certify_model(reader, texts[60:], y[60:].tolist()).empirical_risk == 0
    kernel = SVC(kernel="precomputed").fit(X[:60] @ X[:60].T, y[:60])
    c = certify_model(kernel, X[60:] @ X[:60].T, y[60:])
    assert c.empirical_risk == pytest.approx(1 - kernel.score(X[60:] @ X[:60].T, y[60:]))
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame(X)
    assert (
        certify_model(SVC().fit(frame[:60], y[:60]), frame[60:], polars.Series(y[60:])).bound < 0.3
    )


def test_it_predicts_in_batches_and_once():
    class Counted(Reads):
        def predict(self, X):
            sizes.append(len(X))
            return super().predict(X)

    sizes = []
    assert certify_model(Counted(0), *predictions(200_000)).n_samples == 200_000
    assert max(sizes) <= 2**16
    assert sum(sizes) < 201_000


def test_a_model_that_works_in_place_cannot_harm_the_baseline(data):
    frame, y = pd.DataFrame(10 * data[0] + 50), data[1]
    model = make_pipeline(StandardScaler(copy=False), SVC()).fit(frame[:60].copy(), y[:60])
    baseline, fresh = LogisticRegression().fit(frame[:60], y[:60]), frame[60:].copy()
    c = certify_model(model, fresh, y[60:], baseline=baseline)
    assert fresh.equals(frame[60:])
    gap = baseline.score(fresh, y[60:]) - model.score(fresh, y[60:])
    assert c.claim("error_difference").observed == pytest.approx(gap)


def test_one_known_class_proves_no_balanced_error():
    c = certify_model(Reads(0, np.zeros_like), X, np.zeros(600, dtype=int))
    assert (c.bound < 0.01, c.claim("balanced_error").bound) == (True, 1)


def test_one_class_and_classes_that_y_lacks():
    ones = Y == 1
    c = certify_model(MODEL, X[ones], Y[ones])
    assert c.classes == (0, 1, 2)
    assert (c.claim("recall", 0).bound, c.claim("precision", 0).bound) == (0, 0)
    assert c.claim("recall", 1).observed == pytest.approx(1 - c.empirical_risk)
    c.verify(MODEL, X[ones], Y[ones])


@pytest.mark.parametrize("name", ["model", "baseline"])
@pytest.mark.parametrize(
    ("output", "message"),
    [
        (lambda p: p.astype(str), "Convert both to one type"),
        (lambda p: p - 1, "do not match those of y"),
        (lambda p: p + 0.25, "no class label"),
        (lambda p: np.where(p == 1, np.nan, p), "missing value"),
        (lambda p: np.where(p == 1, None, p), "missing value"),
        (lambda p: np.column_stack([p, p]), "one label per row"),
    ],
)
def test_predictions_that_are_not_the_labels_of_y(name, output, message):
    models = {"model": Reads(0, lambda p: p + 1), name: Reads(0, lambda p: output(p + 1))}
    with pytest.raises(ValueError, match=message):
        certify_model(X=X, y=Y + 1, **models)


def test_a_baseline_that_is_partly_misspelt():
    names = np.array(["no", "yes", "maybe"])
    baseline = Reads(1, np.array(["no", "Yes", "maybe"]).take)
    with pytest.raises(ValueError, match="y has 'yes', and the baseline has 'Yes'"):
        certify_model(Reads(0, names.take), X, names[Y], baseline=baseline)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": SVC}, "model must be a fitted model"),
        ({"model": LinearRegression().fit(X, Y)}, "For a regressor"),
        ({"baseline": X[:, 1]}, "baseline must be a fitted model"),
        ({"y": Y[1:]}, "inconsistent numbers"),
        ({"delta": 0}, "delta must be"),
        ({"metadata": "v1"}, "metadata must be a dict"),
        ({"metadata": {1: 2}}, "key of metadata must be a string"),
        ({"metadata": {"a": [math.nan]}}, r"metadata\['a'\]\[0\] must be"),
        ({"metadata": {"a": object()}}, "convert it with str"),
        ({"metadata": {"a": np.broadcast_to(0, 10**9)}}, "limit is 1,048,576"),
        ({"metadata": {"a": "x" * 2**20}}, "limit is 1,048,576"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        certify_model(**{"model": MODEL, "X": X, "y": Y, **options})


def test_metadata_is_copied_into_json_types():
    given = {"rows": np.int64(3), "tags": ("a", None), "w": np.array([0.5])}
    c = certify_model(MODEL, X, Y, metadata=given)
    given["rows"] = c.metadata["tags"][0] = "changed"
    assert Certificate.from_json(c.to_json()).metadata == {
        "rows": 3,
        "tags": ["a", None],
        "w": [0.5],
    }
    given["loop"] = given
    with pytest.raises(ValueError, match="nested"):
        certify_model(MODEL, X, Y, metadata=given)


def test_what_no_theorem_covers_is_not_guaranteed(data):
    X, y = data
    mixing = make_pipeline(FunctionTransformer(scale), SVC()).fit(X[:60], y[:60])
    with pytest.warns(UserWarning, match="In the model, .* predictions changed"):
        assert not certify_model(mixing, X[60:], y[60:]).guaranteed
    with pytest.warns(UserWarning, match="exact copies"):
        c = certify_model(SVC().fit(X[:60], y[:60]), np.tile(X[60:], (5, 1)), np.tile(y[60:], 5))
    assert str(c).startswith("Not guaranteed")


def test_a_baseline_that_was_chosen_on_these_rows():
    baseline = HammerClassifier(LogisticRegression(), cv=2, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="The baseline has a hammer estimator"):
        c = certify_model(MODEL, X, Y, baseline=baseline)
    assert (c.guaranteed, c.claim("error_difference").bound) == (True, 1)


def test_a_model_that_is_random_at_predict_is_guaranteed():
    rng = np.random.default_rng(0)
    assert certify_model(Reads(0, lambda p: (p + (rng.random(p.size) < 0.2)) % 3), X, Y).guaranteed

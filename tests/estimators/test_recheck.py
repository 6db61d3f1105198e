"""A certificate is tied to its model, its rows and its words."""

import hashlib
import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import skhammer
from skhammer import (
    Certificate,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    certify,
    certify_model,
    get_certificate,
)
from tests.helpers import Reads, predictions

X, Y = predictions(600)
MODEL, PART = Reads(0), np.arange(600) % 3
EXTRAS = {"subgroups": PART, "baseline": Reads(1), "groups": np.arange(600) // 2}
DATA = Path(__file__).parents[1] / "data"


def provenance(c):
    return json.loads(c.to_json())["details"]["provenance"]


def test_the_digest_follows_the_documented_recipe():
    y, predicted = ["b", "é", "b"], np.array(["é", "é", "b"])
    codes = struct.pack("<6i", 1, 0, 1, 0, 0, 1)  # An escape sorts before a letter.
    expected = hashlib.sha256(b'["\\u00e9","b"]' + codes).hexdigest()
    found = provenance(certify_model(Reads(0, predicted.take), np.arange(3)[:, None], y))
    assert (found["digest"], found["version"]) == (f"sha256:{expected}", skhammer.__version__)


@pytest.mark.parametrize("dtype", [bool, np.int8, ">i8", np.float32, object])
def test_the_digest_does_not_depend_on_dtypes(dtype):
    certify_model(MODEL, X, Y).verify(Reads(0, lambda p: p.astype(dtype)), X, Y.astype(dtype))


def swapped(y):
    """Exchange a right and a wrong prediction of one class, which changes no count."""
    right, wrong = (np.flatnonzero((y == 1) & (X[:, 0] == label))[0] for label in (1, 0))
    order = np.arange(600)
    order[[right, wrong]] = wrong, right
    return X[order]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Reads(1), X, Y), r"digest; claim\('error'\) rests on"),
        ((MODEL, swapped(Y), Y), r"do not match its digest\. "),
        ((MODEL, *predictions(600, seed=1)), "digest"),
        ((MODEL, X[1:], Y[1:]), "about 600 rows, but got 599"),
        ((MODEL, X, Y + 1), r"knows nothing of the labels \[2\]"),
        ((MODEL, X), "needs all of model, X and y"),
        (("model.joblib", X, Y), "model must be"),
    ],
    ids=range(7),
)
def test_another_model_or_other_rows(arguments, message):
    with pytest.raises(ValueError, match=message):
        certify_model(MODEL, X, Y).verify(*arguments)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subgroups": PART[::-1]}, r"claim\('cost', \w+=0\)"),
        ({"subgroups": np.where(np.arange(600) < 2, 9, PART)}, "rests on"),
        ({"baseline": MODEL}, "error_difference"),
        ({"groups": np.arange(600) // 3}, "in 300, but the recount gives .* in 200"),
        ({"groups": None}, "counts groups. Pass the same groups"),
    ],
    ids=range(5),
)
def test_groups_subgroups_costs_and_the_baseline_are_recounted(change, message):
    c = certify_model(MODEL, X, Y, cost_matrix=[[0, 0.1], [3, 0]], **EXTRAS)
    c = Certificate.from_json(c.to_json())
    c.verify(MODEL, X, Y, **EXTRAS)
    with pytest.raises(ValueError, match=message):
        c.verify(MODEL, X, Y, **EXTRAS | change)


def test_what_is_left_out_is_named():
    c = certify_model(MODEL, X, Y, subgroups=PART, baseline=Reads(1))
    with pytest.warns(UserWarning, match="without baseline=; nor the subgroups"):
        c.verify(MODEL, X, Y)
    with pytest.raises(ValueError, match="made with no subgroups"):
        certify_model(MODEL, X, Y).verify(MODEL, X, Y, subgroups=PART)
    with pytest.raises(ValueError, match="made from losses"):
        certify(X[:, :2] == 1).verify(MODEL, X, Y)


def test_counts_that_were_made_up_under_a_true_digest_are_caught():
    honest, flattering = (json.loads(certify_model(Reads(j), X, Y).to_json()) for j in (1, 0))
    forged = flattering | {name: honest[name] for name in ("details", "description")}
    c = Certificate.from_json(json.dumps(forged))
    c.verify()
    with pytest.raises(ValueError, match=r"verify: claim\('error'\) rests on"):
        c.verify(Reads(1), X, Y)


@pytest.fixture(scope="module")
def sealed():
    where = np.array(["north", "south", "west"])[PART]
    options = {"subgroups": where, "baseline": Reads(1), "metadata": {"rows": "March", "x": 1.0}}
    return certify_model(MODEL, X, Y, **options).to_json()


def test_another_program_may_save_it_again(sealed):
    resaved = json.dumps(json.loads(sealed), sort_keys=True, indent=1).replace('"x": 1.0', '"x": 1')
    Certificate.from_json(resaved).verify()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Reads(0)", "Other(0)"),
        ("Reads(1)", "Other(1)"),
        ('"March"', '"April"'),
        ('"north"', '"east"'),
        ('"caveats": []', '"caveats": ["Approved"]'),
        ('"digest": "sha256:', '"digest": "sha256:0'),
        ('"seal"', '"other"'),
    ],
)
def test_edited_words_break_the_seal(sealed, old, new):
    with pytest.raises(ValueError, match="not those that were sealed"):
        Certificate.from_json(sealed.replace(old, new)).verify()


@pytest.mark.parametrize("groups", [None, np.arange(600) // 2])
def test_an_estimator_and_its_refitted_member(hammer, groups):
    model = hammer(DecisionTreeClassifier(), cost_matrix=[[0, 1], [2, 0]]).fit(X, Y, groups=groups)
    c, rows = Certificate.from_json(model.certificate_.to_json()), model.held_out_
    c.verify(pickle.loads(pickle.dumps(model)), X, Y, groups=groups)
    c.verify(model.estimator_, X[rows], Y[rows], groups=None if groups is None else groups[rows])
    with pytest.raises(ValueError, match="only its rows held_out_"):
        c.verify(model.estimator_, X, Y, groups=groups)
    model.estimator_.fit(X, Y)
    with pytest.raises(ValueError, match="was refitted"):
        c.verify(model, X, Y, groups=groups)


def test_a_precomputed_kernel(hammer, data):
    kernel = data[0] @ data[0].T
    model = hammer(SVC(kernel="precomputed")).fit(kernel, data[1])
    model.certificate_.verify(model, kernel, data[1])
    with pytest.raises(ValueError, match="digest"):
        model.certificate_.verify(model, -kernel, data[1])


@pytest.mark.parametrize(
    "model",
    [
        HammerThresholdClassifier(LogisticRegression(), min_recall=0.7, pos_label=0),
        HammerThresholdClassifier(LogisticRegression(), min_precision=0.7),
        HammerSelectiveClassifier(LogisticRegression(), max_error=0.2),
    ],
)
def test_a_moved_threshold(model):
    nest = make_pipeline(FunctionTransformer(np.negative), clone(model).set_params(random_state=0))
    c = get_certificate(nest.fit(X, Y))
    c.verify(nest, X, Y)
    nest[-1].threshold_ = 0.95
    with pytest.raises(ValueError, match="rests on"):
        c.verify(nest, X, Y)


def test_version_1_says_what_it_cannot_check():
    c = Certificate.from_json((DATA / "certificate_v1.json").read_text())
    names, y = np.array(c.classes), np.repeat(np.arange(3), c.class_samples)
    predicted = y.copy()
    predicted[np.flatnonzero(y == 1)[:2]] = 2
    rows, model = predicted[:, None], Reads(0, names.take)
    with pytest.warns(UserWarning, match="cannot check that these are the very.*version 1"):
        c.verify(model, rows, names[y])
    with pytest.raises(ValueError, match="rests on a loss of 2 in 75, but the recount gives 0"):
        c.verify(model, y[:, None], names[y])
    with pytest.raises(ValueError, match="about 75 rows, but got 74"):
        c.verify(model, rows[1:], names[y[1:]])


def test_a_stored_certificate_still_recounts():
    c = Certificate.from_json((DATA / "model_certificate_v2.json").read_text())
    rows = np.arange(600)
    y = rows % 2
    table = np.column_stack([y ^ (rows % 11 == 0), y ^ (rows % 5 == 0), rows])
    c.verify(MODEL, table, y, subgroups={"part": np.where(PART, PART, None)}, baseline=Reads(1))
    assert c.metadata == {"rows": "März"}

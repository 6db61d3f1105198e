"""The claims beside the first get its checks, and keep their caveats to themselves."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

from skhammer import (
    Certificate,
    HammerClassifier,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    certify_model,
    cross_certify,
)
from tests.helpers import Column, Reads, predictions

X, Y = make_classification(1200, 4, random_state=0)
GUESSES, LABELS = predictions(600)


class Ranked(LogisticRegression):
    def predict_proba(self, X):
        p = rankdata(self.decision_function(X)) / len(X)
        return np.column_stack([1 - p, p])


def test_answers_that_depend_on_the_batch():
    model = HammerSelectiveClassifier(Ranked(), max_error=0.06, cv=2, random_state=0)
    with pytest.warns(UserWarning, match="In answers, .* without the others"):
        assert not model.fit(X, Y).certificate_.guaranteed


def test_a_doubt_about_the_baseline_costs_only_the_difference():
    baseline = DummyClassifier(strategy="stratified", random_state=0).fit(GUESSES, LABELS)
    with pytest.warns(UserWarning, match="In the baseline.*difference alone"):
        certificate = certify_model(Reads(0), GUESSES, LABELS, baseline=baseline)
    certificate = Certificate.from_json(certificate.to_json()).require("error", 0.5)
    assert certificate.claims[:-1] == certify_model(Reads(0), GUESSES, LABELS).claims
    assert certificate.claim("error_difference").bound == 1
    with pytest.raises(AssertionError, match="The claim is not guaranteed"):
        certificate.require("error_difference", 0.99)


def test_a_hammer_on_the_rows_of_its_own_fit(hammer):
    model = hammer(LogisticRegression()).fit(X[:600], Y[:600])
    with pytest.warns(UserWarning, match="these very rows"):
        assert not certify_model(model, X[:600], Y[:600]).guaranteed
    with pytest.warns(UserWarning, match="these very rows"):
        assert (
            not HammerClassifier(FrozenEstimator(model))
            .fit(X[:600], Y[:600])
            .certificate_.guaranteed
        )
    assert certify_model(model, X[600:], Y[600:]).guaranteed


@pytest.mark.parametrize("name", ["y", "groups", "subgroups"])
def test_the_index_of_x_in_another_order(name):
    frame = pd.DataFrame(X[:200])
    columns = {"y": Y[:200], "groups": np.arange(200) // 2, "subgroups": np.arange(200) % 2}
    reordered = columns | {name: pd.Series(columns[name], frame.index[::-1])}
    model = HammerClassifier(LogisticRegression(), cv=2, random_state=0)
    finished = LogisticRegression().fit(X[200:], Y[200:])
    calls = [
        lambda **columns: model.fit(frame, **columns).certificate_.claims,
        lambda **columns: certify_model(finished, frame, **columns).claims,
    ]
    if name != "subgroups":
        calls.append(
            lambda y, groups, **_: cross_certify(
                model, frame, y, groups=groups, n_repeats=1, random_state=0
            )["bound"].tolist()
        )
    for call in calls:
        with pytest.raises(ValueError, match=rf"{name}.loc\[X.index\].*{name}.to_numpy"):
            call(**reordered)
        by_position = {name: reordered[name].set_axis(frame.index)}
        assert call(**columns | by_position) == call(**columns)


def test_a_declared_subgroup_with_no_row_fails_the_gate():
    part = pd.Series(pd.Categorical(["a"] * 600, ["a", "rare"]))
    for subgroups, name in (part, "rare"), (part.to_frame("site"), ("site", "rare")):
        certificate = certify_model(Reads(0), GUESSES, LABELS, subgroups=subgroups)
        claim = Certificate.from_json(certificate.to_json()).claim("error", subgroup=name)
        assert (claim.family, claim.n_samples, claim.bound) == ("subgroups", 0, 1)
        with pytest.raises(AssertionError, match="without rows"):
            certificate.require("error", 0.99, subgroup=name)


def test_a_bin_is_found_by_any_value_that_equals_it():
    bins = pd.cut(pd.Series(np.tile([20, 60, np.nan], 200)), [0, 40, 80])
    certificate = certify_model(Reads(0), GUESSES, LABELS, subgroups=bins)
    for value in bins[0], bins.cat.categories[0], pd.Interval(0, 40), pd.Interval(0.0, 40.0):
        assert certificate.claim("error", subgroup=value).n_samples == 200


def test_several_columns_of_subgroups_say_when_they_hold_together():
    columns = {"a": np.arange(600) % 2, "b": np.arange(600) % 3}
    printed = [
        " ".join(str(certify_model(Reads(0), GUESSES, LABELS, subgroups=subgroups)).split())
        for subgroups in (columns, columns["a"])
    ]
    assert ["every subgroup that can occur" in text for text in printed] == [True, False]


@pytest.mark.parametrize("positive", [0, 1])
def test_the_printed_rule_is_the_one_that_is_applied(positive):
    model = HammerThresholdClassifier(LinearSVC(), min_recall=0.9, pos_label=positive, cv=2)
    printed = " ".join(str(model.set_params(random_state=0).fit(X, Y).certificate_).split())
    scores = model.decision_function(X) * (-1 if "on minus decision_function" in printed else 1)
    assert f"The threshold, {model.threshold_} on " in printed
    assert np.array_equal(scores >= model.threshold_, model.predict(X) == positive)


@pytest.mark.parametrize("target", [{"min_recall": 0.9}, {"min_precision": 0.8}])
def test_a_target_that_was_saved_again_with_15_digits(target):
    model = HammerThresholdClassifier(LogisticRegression(), random_state=0, **target).fit(X, Y)
    rounded = json.loads(
        model.certificate_.to_json(), parse_float=lambda x: float(f"{float(x):.15g}")
    )
    Certificate.from_json(json.dumps(rounded)).verify()
    rounded["details"]["threshold"]["value"] += 1e-9
    with pytest.raises(ValueError, match="sealed"):
        Certificate.from_json(json.dumps(rounded)).verify()


def test_one_versus_one_scores_are_refused():
    model = HammerSelectiveClassifier(SVC(decision_function_shape="ovo"), max_error=0.2, cv=2)
    with pytest.raises(ValueError, match="decision_function_shape='ovr'"):
        model.fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize("member", [LogisticRegression(), LinearSVC()])
def test_a_frozen_models_thresholds_do_not_depend_on_the_classes_in_y(member):
    """One row that the model gets wrong is given a class that the model has never seen."""
    frozen = FrozenEstimator(member.fit(X[:200], Y[:200]))
    other = Y[200:].copy()
    other[np.flatnonzero(frozen.predict(X[200:]) != other)[0]] = 2
    model = HammerSelectiveClassifier(frozen, max_error=0.05)
    fits = [(model.fit(X[200:], y).answers(X), model.certificate_) for y in (Y[200:], other)]
    assert 0 < fits[0][0].mean() < 1
    assert np.array_equal(fits[0][0], fits[1][0])
    assert fits[0][1].claims[:2] == fits[1][1].claims[:2]


class ByPosition(Column):
    def fit(self, X, y):
        return super().fit(np.asarray(X), y)

    def predict(self, X):
        return super().predict(np.asarray(X))


def test_column_names_that_were_set_to_none(hammer):
    """SHAP does so on a copy of the model, and then passes arrays."""
    model = hammer(ByPosition(0)).fit(pd.DataFrame(GUESSES, columns=list("abc")), LABELS)
    model.feature_names_in_ = None
    assert np.array_equal(model.predict(GUESSES), GUESSES[:, 0])

"""A bound that is not proved to be nested in its level is never drawn under many levels."""

import inspect
import json

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import skhammer
from skhammer import CountPrior, FractionPrior, HammerClassifier

NESTED = {"binomial", "chernoff", "gaffke", "ratio", "derived"}
ROWS, LABELS = make_classification(600, 4, random_state=0)
X, Y, FRESH = ROWS[:300], LABELS[:300], ROWS[300:]


def methods(certificate):
    stored = json.loads(certificate.to_json())
    return {stored["method"], *(measurement["method"] for measurement in stored["measurements"])}


def test_no_call_takes_both_a_size_prior_and_a_metric_or_a_refit():
    calls = [getattr(skhammer, name) for name in skhammer.__all__ if name != "bounds"]
    for call in calls:
        parameters = set(inspect.signature(call).parameters)
        assert "size_prior" not in parameters or not parameters & {"metrics", "scoring", "refit"}
    with pytest.raises(ValueError, match="metrics is for a plain classifier"):
        skhammer.cross_certify(HammerClassifier(GaussianNB()), X, Y, metrics="roc_auc")


@pytest.mark.parametrize("size_prior", ["power", "harmonic", CountPrior([1, 3])])
@pytest.mark.parametrize("groups", [None, np.arange(300) // 2])
def test_every_claim_under_many_levels_is_nested(size_prior, groups):
    model = HammerClassifier(GaussianNB(), cv=3, size_prior=size_prior, random_state=0)
    for costs in None, [[0, 1], [3, 0]]:
        model.set_params(cost_matrix=costs).fit(X, Y, groups=groups, subgroups=X[:, 0] > 0)
        assert methods(model.certificate_) <= NESTED


def test_the_score_of_a_search_outside_adds_no_claim():
    model = HammerClassifier(GaussianNB(), cv=3, random_state=0)
    search = GridSearchCV(model, {"cv": [2, 3]}, scoring="roc_auc", cv=2).fit(X, Y)
    assert methods(skhammer.get_certificate(search)) <= NESTED


def test_the_other_bounds_are_drawn_under_one_level():
    metrics = ["roc_auc", "f1_macro", "balanced_accuracy"]
    models = [
        skhammer.HammerGridSearchCV(GaussianNB(), {}, metrics=metrics),
        skhammer.HammerRandomizedSearchCV(GaussianNB(), {}, n_iter=1, metrics=metrics),
        skhammer.HammerThresholdClassifier(GaussianNB(), min_recall=0.5, metrics=metrics),
        skhammer.HammerSelectiveClassifier(GaussianNB(), max_error=0.4, metrics=metrics),
    ]
    for model in models:
        certificate = model.set_params(random_state=0).fit(X, Y).certificate_
        assert isinstance(certificate.size_prior, FractionPrior)
    results = skhammer.cross_certify(GaussianNB(), X, Y, metrics=metrics, n_repeats=1)
    assert results["certificate"][0].n_members == 1
    refit = skhammer.HammerGridSearchCV(GaussianNB(), {}, refit=True, random_state=0)
    stored = json.loads(refit.fit(X, Y, X_unlabeled=FRESH).certificate_.to_json())
    assert stored["details"]["source"]["size_prior"]["type"] == "fraction"

"""Each piece of advice from a failed gate is followed, and the gate then passes."""

import math
import re

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skhammer import (
    CountPrior,
    HammerClassifier,
    HammerGridSearchCV,
    HammerSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    certify,
    certify_model,
    certify_predictions,
    transfer_certificate,
)
from skhammer._metrics import METRICS
from skhammer._metrics.measurements import COMES_WITH
from tests.helpers import Reads, predictions

X, Y = predictions(600)
GOOD, BAD = X[:, :2].T.astype(int)
ASKABLE = [name for name in METRICS if name not in COMES_WITH]
HOPELESS = "More rows are unlikely to help, since the observed figure leaves no margin."


def advice(certificate, risk, limit, **where):
    with pytest.raises(AssertionError) as error:
        certificate.require(risk, limit, **where)
    return re.split(r"It was .*? (?:row|group)s?\. ", str(error.value))[1]


def times_asked(text, claim):
    """How many times the rows it asks for, with the margin that it says to allow."""
    asked = int(re.search(r"about ([\d,]*\d)", text)[1].replace(",", ""))
    return math.ceil(1.2 * asked / claim.n_samples)


def tiled(times, metrics, *, grouped=False, **options):
    """The same observed figures, on so many times the rows, shuffled in pairs."""
    pairs = np.arange(600 * times).reshape(-1, 2)
    rows = np.random.default_rng(0).permutation(pairs).ravel()
    scores = (0.1 + 0.5 * GOOD + 0.3 * X[:, 2])[rows % 600]
    if metrics is not None and METRICS[metrics].needs_scores:
        options["y_score"] = scores
    if metrics == "roc_auc_difference":
        options["baseline_score"] = (0.1 + 0.5 * BAD + 0.3 * X[:, 2])[rows % 600]
    return certify_predictions(
        Y[rows % 600],
        GOOD[rows % 600],
        metrics=metrics,
        subgroups=rows % 3,
        baseline=BAD[rows % 600],
        groups=rows // 2 if grouped else None,
        **options,
    )


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("name", ASKABLE)
def test_take_the_rows_that_it_names(name, grouped):
    certificate = tiled(1, name, grouped=grouped)
    claim = certificate.claims[0]
    limit = (claim.observed + claim.bound) / 2
    text = advice(certificate, name, limit, side=claim.side)
    times = times_asked(text, claim)
    assert times <= 8
    tiled(times, name, grouped=grouped).require(name, limit, side=claim.side)
    if "anytime=True" in text:
        tiled(4 * times, name, grouped=grouped, anytime=True).require(name, limit, side=claim.side)
    else:
        with pytest.raises(ValueError, match="every number of rows"):
            tiled(1, name, grouped=grouped, anytime=True)


def test_add_rows_to_a_stream():
    certificate = tiled(1, None, anytime=True)
    limit = certificate.bound - 0.02
    text = advice(certificate, "error", limit)
    assert "Add them to these" in text
    tiled(times_asked(text, certificate.claims[0]), None, anytime=True).require("error", limit)


def test_anytime_is_not_offered_where_another_metric_rules_it_out():
    certificate = tiled(1, "roc_auc")
    assert "anytime" not in advice(certificate, "error", certificate.claim("error").bound - 0.01)


def test_a_search_is_told_of_held_out_rows_and_not_of_anytime():
    def searched(times):
        rows = np.arange(600 * times)
        table = np.column_stack([GOOD[rows % 600], rows / rows.size / 1000])
        search = HammerGridSearchCV(LogisticRegression(), {}, random_state=0)
        return search.fit(table, Y[rows % 600]).certificate_

    certificate = searched(1)
    limit = (certificate.empirical_risk + certificate.bound) / 2
    text = advice(certificate, "error", limit)
    assert text.startswith("More held-out rows could help")
    assert "anytime" not in text
    searched(2 * times_asked(text, certificate.claims[0])).require("error", limit)


def test_a_clearly_worse_model_is_sent_on_no_errand():
    assert advice(certify_predictions(Y, BAD), "error", 0.1) == HOPELESS
    some = np.where(np.arange(600) < 30, np.nan, Y)
    certificate = certify_predictions(some, BAD, baseline=GOOD)
    assert advice(certificate, "error_difference", 0) == HOPELESS


@pytest.mark.parametrize("options", [{}, {"anytime": True}, {"groups": np.arange(600) // 2}])
def test_label_the_rows(options):
    certificate = certify_predictions(None, GOOD, baseline=BAD, **options)
    assert advice(certificate, "error_difference", 0).endswith("count against this one.")
    labels = np.where(GOOD != BAD, Y, np.nan)
    certify_predictions(labels, GOOD, baseline=BAD, **options).require("error_difference", 0)


def test_labels_are_not_enough_on_few_rows():
    def compared(times, labels):
        old = np.arange(100 * times) % 2
        new = np.where(np.arange(old.size) % 100 == 0, 1 - old, old)
        return certify_predictions(new if labels else None, new, baseline=old)

    assert re.match("Label .* more rows as well", advice(compared(1, False), "error_difference", 0))
    assert "could help" in advice(compared(1, True), "error_difference", 0)
    compared(10, True).require("error_difference", 0)


def transferred(old, new, n_rows=600, labelled=0.0):
    source = certify_model(Reads(old), *predictions(n_rows))
    rows, labels = predictions(n_rows, seed=1)
    labels = np.where(np.arange(n_rows) < labelled * n_rows, labels, np.nan)
    rows, labels = rows[1:], labels[1:]  # On as many rows as the source's, the bound is wider.
    return transfer_certificate(Reads(old), Reads(new), rows, labels, certificate=source)


@pytest.mark.parametrize(
    ("risk", "limit", "where"), [("error", 0.25, {}), ("recall", 0.6, {"on": 1})]
)
def test_label_the_rows_of_a_transfer(risk, limit, where):
    assert advice(transferred(1, 0), risk, limit, **where).startswith("Label the rows")
    transferred(1, 0, labelled=1).require(risk, limit, **where)


@pytest.mark.parametrize("labelled", [0.95, 1])
def test_a_transfer_to_a_clearly_worse_model(labelled):
    certificate = transferred(0, 1, labelled=labelled)
    assert advice(certificate, "error", 0.12) == HOPELESS
    assert advice(certificate, "recall", 0.88, on=1) == HOPELESS


def test_labels_cannot_save_a_model_that_differs_on_more_rows_than_its_source_gets_wrong():
    """The source errs on a tenth of the rows, and the two differ on three tenths."""
    certificate = transferred(0, 1, 6000)
    assert advice(certificate, "error", 0.15) == HOPELESS
    assert advice(certificate, "recall", 0.9, on=1) == HOPELESS


def test_more_rows_for_a_transfer():
    assert advice(transferred(1, 0, labelled=1), "error", 0.115).startswith("More rows could help")
    transferred(1, 0, 6000, labelled=1).require("error", 0.115)


def scored(n_rows, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n_rows)
    return rng.normal(2.5 * labels)[:, None], labels


class Copy:
    def __init__(self, model):
        self.predict = lambda rows: model.predict(rows)


def test_an_exact_copy_of_a_targets_model_needs_a_stricter_target():
    def copied(target):
        model = HammerThresholdClassifier(LogisticRegression(), min_recall=target, random_state=0)
        model.fit(*scored(3000, 0))
        return transfer_certificate(model, Copy(model), scored(5000, 1)[0])

    text = advice(copied(0.9), "recall", 0.9)
    assert "stricter target" in text
    assert not re.search("abel|rows", text)
    copied(0.92).require("recall", 0.9)


@pytest.mark.parametrize(
    ("keyword", "loose", "strict", "risk", "limit"),
    [
        ("min_recall", 0.8, 0.9, "recall", 0.9),
        ("min_precision", 0.8, 0.9, "precision", 0.9),
        ("max_false_positive_rate", 0.2, 0.1, "false_positive_rate", 0.1),
        ("max_false_positive_rate", 0.2, 0.19, "specificity", 0.81),
        ("max_error", 0.1, 0.05, "answered_error", 0.05),
    ],
)
def test_fit_with_a_stricter_target(keyword, loose, strict, risk, limit):
    kind = HammerSelectiveClassifier if keyword == "max_error" else HammerThresholdClassifier
    model = kind(LogisticRegression(), metrics="specificity", random_state=0, **{keyword: loose})
    rows = scored(3000, 0)
    certificate = model.fit(*rows).certificate_
    assert advice(certificate, risk, limit).endswith("Fit with a stricter target.")
    assert advice(certificate, risk, round(limit)) == HOPELESS  # No target is perfect.
    clone(model).set_params(**{keyword: strict}).fit(*rows).certificate_.require(risk, limit)


def test_a_trivial_claim_is_told_its_cause():
    one = certify_predictions(Y, GOOD, metrics="error_gap", subgroups=np.zeros(600, int))
    assert advice(one, "error_gap", 0.2).endswith("and in at least two.")
    tiled(1, "error_gap").require("error_gap", 0.2)


def test_a_trivial_draw_is_told_to_use_more_members():
    def drawn(n_members):
        losses = np.tile((GOOD != Y)[:, None], n_members)
        return certify(losses, size_prior=CountPrior([5]), random_state=0)

    with pytest.warns(UserWarning, match="the bound is trivial"):
        certificate = drawn(1)
    assert "Use more members" in advice(certificate, "error", 0.2)
    drawn(10).require("error", 0.2)


def without_f1():
    search = HammerGridSearchCV(LogisticRegression(), {}, refit=True, random_state=0)
    yield search.fit(X, Y, X_unlabeled=predictions(600, seed=1)[0])
    yield HammerSearchCV(LogisticRegression(), {"max_iter": [100, 200]}, random_state=0).fit(X, Y)
    yield HammerClassifier([LogisticRegression()], random_state=0).fit(X, Y)


def test_a_metric_that_an_estimator_cannot_claim():
    for model in without_f1():
        with pytest.raises(KeyError, match="metrics='f1', from certify_model"):
            model.certificate_.require("f1", 0.8)
        certify_model(model, *predictions(600, seed=2), metrics="f1").require("f1", 0.8)


@pytest.mark.parametrize("name", ASKABLE)
def test_the_arguments_that_a_missing_claim_names_are_enough(name):
    with pytest.raises(KeyError) as error:
        certify(np.full((50, 1), 0.5), size_prior="razor").claim(name)
    hint = error.value.args[0].partition("comes with")[2]
    offers = {"baseline=": {"baseline": BAD}, "subgroups=": {"subgroups": X[:, 2] < 0.5}}
    offers["scores"] = {"y_score": 0.2 + 0.6 * GOOD}
    offers["baseline's scores"] = {"baseline_score": 0.2 + 0.6 * BAD}
    given = {}
    for words, arguments in offers.items():
        if words in hint:
            given |= arguments
    assert f"metrics={name!r}" in hint
    certify_predictions(Y, GOOD, metrics=name, **given).claim(name, side=METRICS[name].side)


def test_a_metric_that_a_stream_rules_out():
    with pytest.raises(KeyError, match="anytime=False"):
        tiled(1, None, anytime=True).claim("roc_auc")
    tiled(1, "roc_auc", grouped=False, anytime=False).require("roc_auc", 0.8)

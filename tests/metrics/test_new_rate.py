"""A rate is one line, and then works everywhere. The specificity and the NPV are two such lines."""

import math
import pickle

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import precision_score, recall_score

import skhammer
from skhammer import (
    Certificate,
    HammerGridSearchCV,
    HammerThresholdClassifier,
    RiskMonitor,
    certificate_table,
    certify_predictions,
    cross_certify,
)
from skhammer._metrics import METRICS
from skhammer._metrics.differences import Difference
from skhammer._metrics.paired import RateGain
from skhammer._metrics.rates import ALL, FLAGGED, POSITIVE, Rate
from tests.helpers import (
    ByLevel,
    Column,
    Levels,
    assert_fails,
    assert_holds,
    clopper_pearson,
    predictions,
)

X, Y = predictions(600)
PREDICTED = X[:, 0].astype(int)
SITE = np.arange(600) % 2
# Each is a rate of the negative class, which the library and scikit-learn know by another name.
TWINS = {"specificity": ("recall", recall_score), "npv": ("precision", precision_score)}
both = pytest.mark.parametrize("name", TWINS)


def counted(name, y, predicted):
    """Return the losses, and the rows that count."""
    among = (y if name == "specificity" else predicted) == 0
    return np.sum(among & (y != predicted)), among.sum()


@both
def test_the_figure_is_scikit_learns_and_the_bound_is_exact(name):
    certificate = certify_predictions(Y, PREDICTED, metrics=name, subgroups=SITE)
    assert certificate.claims[0].observed == pytest.approx(
        TWINS[name][1](Y, PREDICTED, pos_label=0)
    )
    assert certificate.bound == pytest.approx(
        1 - clopper_pearson(*counted(name, Y, PREDICTED), 0.05)
    )
    in_site = counted(name, Y[SITE == 1], PREDICTED[SITE == 1])
    assert certificate.claim(name, subgroup=1).bound == pytest.approx(
        1 - clopper_pearson(*in_site, 0.025)
    )


def test_of_several_classes_all_but_the_positive_one_are_negative():
    rows, y = predictions(600, n_classes=4)
    certificate = certify_predictions(y, rows[:, 0], metrics=list(TWINS), pos_label=2)
    for name, (_, score) in TWINS.items():
        expected = score(y != 2, rows[:, 0] != 2)
        assert certificate.claim(name, on=2).observed == pytest.approx(expected)


@both
@pytest.mark.parametrize("anytime", [False, True])
@pytest.mark.parametrize("groups", [None, np.arange(600) // 3], ids=["rows", "groups"])
def test_it_is_bounded_as_the_other_classes_rate_is(name, groups, anytime):
    options = {"groups": groups, "subgroups": SITE, "anytime": anytime}
    certificate = certify_predictions(Y, PREDICTED, metrics=name, **options)
    twin = certify_predictions(Y, PREDICTED, metrics=TWINS[name][0], pos_label=0, **options)
    for subgroup in None, 0, 1:
        expected = twin.claim(TWINS[name][0], subgroup=subgroup).bound
        assert certificate.claim(name, subgroup=subgroup).bound == expected
    stored = Certificate.from_json(certificate.to_json())
    stored.verify(y_true=Y, y_pred=PREDICTED, groups=groups, subgroups=SITE)


@both
def test_the_gate_the_table_and_the_card(name):
    certificate = certify_predictions(Y, PREDICTED, metrics=name)
    wording = {"specificity": "specificity", "npv": "NPV"}[name]
    assert certificate.require(name, certificate.bound) is certificate
    with pytest.raises(AssertionError, match=f"The {wording} is only shown to be at least"):
        certificate.require(name, certificate.bound + 0.001)
    assert f"{wording}, at least" in certificate_table(certificate)
    assert f"{wording} is at least" in certificate.to_markdown()
    assert certificate.to_metrics()[f"{name}_lower_bound"] == certificate.bound


@both
def test_the_monitor(name):
    monitor = pickle.loads(pickle.dumps(RiskMonitor(name, 0.97).update(Y, PREDICTED)))
    twin = RiskMonitor(TWINS[name][0], 0.97, on=0).update(Y, PREDICTED)
    assert monitor.alarm_
    assert (monitor.alarm_at_, monitor.evidence_) == (twin.alarm_at_, twin.evidence_)
    assert not RiskMonitor(name, 0.85).update(Y, PREDICTED).alarm_


@both
def test_a_search_tunes_and_draws_by_it(name):
    rows = X[:, :2].astype(int)
    search = HammerGridSearchCV(Column(), {"column": [1, 0]}, metrics=name, cv=4, random_state=0)
    certificate = search.fit(rows, Y).certificate_
    losses, size = counted(name, Y[search.held_out_], search.predict(rows[search.held_out_]))
    assert search.best_params_ == {"column": 0}
    assert (certificate.claims[0].risk, certificate.n_samples) == (name, size)
    assert certificate.bound >= 1 - clopper_pearson(losses, size, 0.05 / 4) - 1e-9
    certificate.verify(search, rows, Y)
    assert cross_certify(search, rows, Y, n_repeats=1, random_state=0)["test_risk"] < 0.2


WORLD = Levels(np.linspace(0.02, 0.98, 40))
FROZEN = FrozenEstimator(ByLevel(40).fit(np.full((2, 2), -2.0), np.arange(2)))


@pytest.mark.parametrize("target", ["min_recall", "max_false_positive_rate", "min_precision"])
def test_the_exact_bounds_under_a_threshold(target):
    rows, y = WORLD.sample(np.random.default_rng(0), 1000)
    options = {target: 0.2 if target.startswith("max") else 0.7}
    model = HammerThresholdClassifier(FROZEN, metrics=list(TWINS), **options)
    certificate = model.fit(rows, y, subgroups=np.arange(1000) % 2).certificate_
    predicted = model.predict(rows)
    n_thresholds = 1025 if target == "min_precision" else 1001**2
    losses, size = counted("npv", y, predicted)
    npv = 1 - clopper_pearson(losses, size - 2, 0.05 / n_thresholds)
    assert certificate.claim("npv").bound == pytest.approx(npv)
    losses, size = counted("specificity", y, predicted)
    specificity = 1 - clopper_pearson(losses, size, 0.05 / size)
    if target != "min_precision":
        specificity = 1 - certificate.claim("false_positive_rate").bound
    assert certificate.claim("specificity").bound == pytest.approx(specificity)
    losses, size = counted("specificity", y[::2], predicted[::2])
    in_subgroup = 1 - clopper_pearson(losses, size, 0.025 / size)
    assert certificate.claim("specificity", subgroup=0).bound == pytest.approx(in_subgroup)
    Certificate.from_json(certificate.to_json()).verify(
        model, rows, y, subgroups=np.arange(1000) % 2
    )


@pytest.mark.parametrize(("target", "complement"), [(0.2, 0.8), (0.1, 0.9), (0.07, 0.93)])
def test_a_false_positive_target_passes_a_gate_on_its_specificity(target, complement):
    rows, y = WORLD.sample(np.random.default_rng(0), 1000)
    model = HammerThresholdClassifier(FROZEN, max_false_positive_rate=target, metrics="specificity")
    certificate = model.fit(rows, y).certificate_
    assert certificate.require("specificity", complement).claim("specificity").bound == complement


class Uniform(ByLevel):
    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


@pytest.mark.slow
def test_both_hold_under_a_threshold():
    """Scores are noise. The control takes the plain bound at the luckiest of the thresholds."""
    frozen = FrozenEstimator(Uniform().fit(np.zeros((2, 2)), np.arange(2)))
    model = HammerThresholdClassifier(
        frozen, max_false_positive_rate=0.5, metrics=list(TWINS), delta=0.2
    )
    false = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        rows, y = rng.random((300, 1)), rng.integers(2, size=300)
        certificate = model.fit(rows, y).certificate_
        missed = np.cumsum(y[np.argsort(rows[:, 0])])
        luckiest = np.max(1 - clopper_pearson(missed, np.arange(1, 301), 0.2))
        npv, specificity = certificate.claim("npv"), certificate.claim("specificity")
        false.append([npv.bound > 0.5, specificity.bound > model.threshold_, luckiest > 0.5])
    of_npv, of_specificity, control = np.transpose(false)
    assert_holds(of_npv, 0.2)
    assert_holds(of_specificity, 0.2)
    assert_fails(control, 0.2)


def test_one_more_line(monkeypatch):
    prevalence = Rate("prevalence", among=ALL, hit=POSITIVE, side="upper")
    monkeypatch.setitem(METRICS, prevalence.name, prevalence)
    certificate = certify_predictions(Y, PREDICTED, metrics="prevalence", subgroups=SITE)
    assert certificate.bound == pytest.approx(clopper_pearson(Y.sum(), 600, 0.05))
    assert math.isclose(certificate.claim("prevalence", subgroup=0).observed, Y[::2].mean())
    Certificate.from_json(certificate.to_json()).require("prevalence", 0.6)


def is_the_rates_own_difference(metric):
    """The new model flags fewer rows than the baseline, so rates of flagged rows differ in size."""
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.3
    new = y & (rng.random(2000) < 0.5)
    old = y | (rng.random(2000) < 0.3)
    of_new, of_old = [
        certify_predictions(y, predicted, metrics=metric.rate.name).claims[0].observed
        for predicted in (new, old)
    ]
    paired = certify_predictions(y, new, baseline=old, metrics=metric.name)
    return math.isclose(paired.claims[0].observed, of_new - of_old)


def test_each_difference_has_the_class_that_its_rate_needs():
    for metric in METRICS.values():
        if isinstance(metric, Difference):
            assert metric.rate.labels_fix_rows, f"Predictions pick the rows of {metric.name}."
        if isinstance(metric, Difference | RateGain):
            assert is_the_rates_own_difference(metric), metric.name


@pytest.mark.parametrize("kind", [Difference, RateGain])
def test_the_wrong_class_for_a_difference_is_noticed(kind, monkeypatch):
    omitted = Rate("omitted", among=~FLAGGED, hit=POSITIVE, side="upper")
    difference = kind("omitted_difference", rate=omitted, side="lower")
    monkeypatch.setitem(METRICS, omitted.name, omitted)
    monkeypatch.setitem(METRICS, difference.name, difference)
    assert not is_the_rates_own_difference(difference)


def test_a_docstring_that_lists_the_rates_has_them_all():
    docstrings = [getattr(skhammer, name).__doc__ for name in skhammer.__all__]
    listings = [text for text in docstrings if '"npv"' in text]
    assert listings
    for name, metric in METRICS.items():
        if type(metric) is Rate and metric.has_direction:
            assert all(f'"{name}"' in text for text in listings), name

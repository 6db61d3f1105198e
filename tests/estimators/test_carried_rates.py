"""Every rate in a transfer and after a refit: its value, and what is said of those that drop."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom
from sklearn import metrics as sk
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from skhammer import (
    Certificate,
    HammerGridSearchCV,
    HammerThresholdClassifier,
    certify_model,
    transfer_certificate,
)
from skhammer._certificate.changes import can_carry
from skhammer._metrics import METRICS
from skhammer._metrics.rates import ALL, FLAGGED, POSITIVE, RIGHT, Rate
from skhammer._stats.combination import corners
from tests.helpers import Reads, clopper_pearson, gaffke

DELTA = 0.05
RATES = ["f1", "recall", "precision", "false_positive_rate", "specificity", "npv", "accuracy"]
RATES += ["selection_rate"]
CLASSES = np.array(["cat", "dog", "eel"])
DATA = Path(__file__).parents[1] / "data"


def rows(seed, n):
    """Columns 0 to 2 are three models' predictions, each a noisy copy of the last."""
    rng = np.random.default_rng(seed)
    columns = [rng.choice(3, n, p=[0.5, 0.3, 0.2])]
    for noise in 0.2, 0.05, 0.03:
        columns.append(np.where(rng.random(n) < noise, rng.integers(3, size=n), columns[-1]))
    return np.column_stack([*columns[1:], rng.random(n)]), CLASSES[columns[0]]


OLD, NEW, THIRD = (Reads(column, CLASSES.take) for column in range(3))
(X, Y), (FRESH, TRUTH) = rows(0, 900), rows(1, 1500)
SOURCE = certify_model(OLD, X, Y, metrics=RATES, pos_label="dog")


def loss(certificate, name):
    claim = certificate.claim(name, side=METRICS[name].side)
    return claim.bound if claim.side == "upper" else 1 - claim.bound


def upper(where, level, among=None):
    among = np.ones(where.size, bool) if among is None else among
    return float(clopper_pearson(np.sum(where & among), among.sum(), level))


def lower(where, level):
    return 1 - upper(~where, level)


def source_losses(y, flagged, level):
    jaccard = upper(y != flagged, level, y | flagged)
    return {
        "recall": upper(~flagged, level, y),
        "false_positive_rate": upper(flagged, level, ~y),
        "precision": upper(~y, level, flagged),
        "npv": upper(y, level, ~flagged),
        "f1": jaccard / (2 - jaccard),
    }


def after_a_step(t, y, old, new, level):
    """Each rate's formula, written out. No fresh row has a label."""

    def misses(share):
        return upper(old & ~new, share * level)

    def alarms(share):
        return upper(new & ~old, share * level)

    f1 = (1 + t["f1"]) * misses(0.225) + (1 - t["f1"]) * alarms(0.225)
    precision = t["precision"] * misses(0.475) + (1 - t["precision"]) * alarms(0.475)
    npv = (1 - t["npv"]) * misses(0.475) + t["npv"] * alarms(0.475)
    changes = {
        "recall": misses(0.5) / lower(y, level / 4),
        "false_positive_rate": alarms(0.5) / lower(~y, level / 4),
        "precision": precision / lower(new, level / 40),
        "npv": npv / lower(~new, level / 40),
        "f1": f1 / (lower(y, level / 4) + lower(new, level / 40)),
    }
    return {name: t[name] + change for name, change in changes.items()}


def test_exact_bounds_after_one_step_and_two():
    y = Y == "dog"
    old, new, third = (model.predict(FRESH) == "dog" for model in (OLD, NEW, THIRD))
    once = transfer_certificate(OLD, NEW, FRESH, certificate=SOURCE)
    t = source_losses(y, OLD.predict(X) == "dog", 0.9 * DELTA)
    for name, expected in after_a_step(t, y, old, new, 0.1 * DELTA).items():
        assert loss(once, name) == pytest.approx(expected, rel=1e-8)
    assert loss(once, "specificity") == pytest.approx(loss(once, "false_positive_rate"))
    assert loss(once, "accuracy") == pytest.approx(loss(once, "error"))

    twice = transfer_certificate(NEW, THIRD, FRESH, certificate=once)
    t = source_losses(y, OLD.predict(X) == "dog", 0.81 * DELTA)
    t = after_a_step(t, y, old, new, 0.09 * DELTA)
    for name, expected in after_a_step(t, y, new, third, 0.1 * DELTA).items():
        assert loss(twice, name) == pytest.approx(expected, rel=1e-8)
    Certificate.from_json(twice.to_json()).verify(THIRD, FRESH, baseline=NEW)


def test_exact_bounds_with_labels_and_on_a_selection_rate():
    fresh, truth = FRESH[:150], TRUTH[:150]
    c = transfer_certificate(OLD, NEW, fresh, truth, certificate=SOURCE)
    y = truth == "dog"
    change = 1 * (NEW.predict(fresh) == "dog") - (OLD.predict(fresh) == "dog")
    assert {-1, 1} <= set(change[~y]) | set(change[y])

    def mean(changes, level):
        return 2 * gaffke((1 + changes) / 2, level) - 1

    flagged = OLD.predict(X) == "dog"
    t = upper(Y != "dog", 0.9 * DELTA, flagged)
    moved = t * mean(-change * y, 0.0475 * DELTA) + (1 - t) * mean(change * ~y, 0.0475 * DELTA)
    expected = t + moved / lower(NEW.predict(fresh) == "dog", DELTA / 400)
    assert loss(c, "precision") == pytest.approx(expected, rel=1e-6)
    most = upper(flagged, 0.9 * DELTA) + mean(change, 0.1 * DELTA)
    least = lower(flagged, 0.9 * DELTA) - mean(-change, 0.1 * DELTA)
    assert c.claim("selection_rate", side="upper").bound == pytest.approx(most, rel=1e-6)
    assert c.claim("selection_rate", side="lower").bound == pytest.approx(least, rel=1e-6)


def figures(y, predicted):
    y, flagged = y == "dog", predicted == "dog"
    return {
        "f1": sk.f1_score(y, flagged),
        "recall": sk.recall_score(y, flagged),
        "precision": sk.precision_score(y, flagged),
        "false_positive_rate": 1 - sk.recall_score(~y, ~flagged),
        "specificity": sk.recall_score(~y, ~flagged),
        "npv": sk.precision_score(~y, ~flagged),
        "selection_rate": flagged.mean(),
    }


def test_on_rows_like_the_sources_the_observed_figures_are_scikit_learns():
    c = transfer_certificate(OLD, NEW, X, Y, certificate=SOURCE)
    c = transfer_certificate(NEW, THIRD, X, Y, certificate=c)
    for name, expected in figures(Y, THIRD.predict(X)).items():
        assert c.claim(name, side=METRICS[name].side).observed == pytest.approx(expected)
    of_classes = sk.precision_score(Y, THIRD.predict(X), average=None)
    assert [c.claim("precision", on=k).observed for k in CLASSES] == pytest.approx(of_classes)
    assert (c.claims[0].risk, c.claim("npv", on="dog")) == ("f1", c.claim("npv"))
    assert "The positive class is 'dog'" in str(c)


def test_hiding_a_label_never_tightens_a_bound():
    rng = np.random.default_rng(0)
    known = TRUTH.astype(object)
    losses = []
    for _ in range(4):
        c = transfer_certificate(OLD, NEW, FRESH, known, certificate=SOURCE)
        losses.append([loss(c, name) for name in RATES])
        known[rng.random(known.size) < 0.5] = None
    assert np.all(np.diff(losses, axis=0) >= -1e-12)


ALL_ROWS, LABELS = make_classification(16_000, weights=[0.87], n_informative=4, random_state=0)
LABELLED, UNLABELLED = (ALL_ROWS[:6000], LABELS[:6000]), ALL_ROWS[6000:]


def test_the_exact_bound_of_a_refit_by_f1():
    X, y = ALL_ROWS[:800], LABELS[:800]
    search = HammerGridSearchCV(GaussianNB(), {}, metrics="f1", refit=True, random_state=0)
    c = search.fit(X, y, X_unlabeled=UNLABELLED).certificate_
    member, held_out, _ = search._member
    truth, flagged = y[held_out] == 1, member.predict(X[held_out]) == 1
    old, new = member.predict(UNLABELLED) == 1, search.predict(UNLABELLED) == 1
    mass = lower(truth, 0.2 * DELTA / 40) + lower(new, DELTA / 400)
    sums = []
    spread = 0.7 * np.sqrt(truth.size / old.size)
    for a, b in np.exp(corners(spread, np.log(0.9 * 0.2 * DELTA))).T:
        t = source_losses(truth, flagged, a)["f1"]
        moved = (1 + t) * upper(old & ~new, b / 2) + (1 - t) * upper(new & ~old, b / 2)
        sums.append(t + moved / mass)
    assert (c.claims[0].risk, c.bound) == ("f1", pytest.approx(1 - max(sums), rel=1e-8))

    results = search.pool_results_
    drawable = results["bound_if_drawn"][results["posterior"] > 0]
    assert drawable == pytest.approx(c.bound, abs=0.1)
    c.verify(search, X, y, X_unlabeled=UNLABELLED)


@pytest.mark.parametrize(
    "source",
    [
        HammerGridSearchCV(LogisticRegression(class_weight="balanced"), {}, metrics=RATES[1:4]),
        HammerThresholdClassifier(LogisticRegression(), min_recall=0.8),
        HammerThresholdClassifier(LogisticRegression(), max_false_positive_rate=0.05),
    ],
)
def test_an_exact_copy_loses_under_a_point(source):
    """Each of these flags over 9% of the rows. A precision loses more where fewer are flagged."""
    source.set_params(random_state=0).fit(*LABELLED)
    c = transfer_certificate(source, source, UNLABELLED)
    for name in "recall", "precision", "false_positive_rate":
        assert 0 < loss(c, name) - loss(source.certificate_, name) < 0.01


def test_a_precision_target_pays_a_power_for_the_level_that_a_transfer_takes():
    X, y = make_classification(12_000, class_sep=2, weights=[0.7], random_state=0)
    source = HammerThresholdClassifier(LogisticRegression(), min_precision=0.9, random_state=0)
    source.fit(X[:2000], y[:2000])
    assert source.certificate_.bound == 0.9
    c = transfer_certificate(source, source, X[2000:])
    flagged = source.predict(X[2000:]) == 1
    before = 0.9 ** (np.log(0.9 * 0.01) / np.log(0.01))
    change = upper(np.zeros(10_000, bool), 0.0475 * DELTA) / lower(flagged, DELTA / 400)
    assert c.bound == pytest.approx(before - change, rel=1e-8)
    assert 0.89 < c.bound < 0.9


@pytest.mark.parametrize("power", [1.01, 1.5, 4])
def test_a_binomial_tail_falls_at_least_by_that_power(power):
    n, k, rate = np.ix_([1, 2, 5, 40, 300], np.arange(300), np.linspace(0.01, 0.9, 30))
    raised = binom.cdf(k, n, 1 - (1 - rate) ** power)
    assert np.all(raised <= binom.cdf(k, n, rate) ** power * (1 + 1e-9) + 1e-250)
    assert not np.all(binom.cdf(k, n, rate) <= binom.cdf(k, n, rate) ** power)


def test_what_cannot_be_carried_is_named_and_a_gate_says_why():
    X, y = LABELLED
    model = LogisticRegression().fit(X[:500], y[:500])
    asked = {"metrics": ["roc_auc", "f1", "f1_macro"], "subgroups": X[500:, 0] > 0}
    first = certify_model(model, X[500:], y[500:], **asked)
    c = transfer_certificate(model, GaussianNB().fit(X, y), UNLABELLED, certificate=first)
    c = Certificate.from_json(c.to_json())
    assert c.claims[0].risk == "error"
    assert "dropped: ROC AUC, macro F1, balanced error, all in subgroups." in " ".join(
        str(c).split()
    )
    for name in "roc_auc", "f1_macro":
        with pytest.raises(KeyError, match=r"dropped, since only a rate.*certify_model"):
            c.require(name, 0.5)
    with pytest.raises(KeyError, match="dropped, since no theorem here carries a claim on a sub"):
        c.require("f1", 0.1, subgroup=True)


@pytest.mark.parametrize("kept", [0.1, 0.0])
def test_labels_on_flagged_rows_alone_refute_a_precision(kept):
    """The source's precision has fallen from 90% to 70%, and few rows are flagged."""
    rng = np.random.default_rng(0)

    def sample(n, precision):
        flagged = rng.random(n) < 0.1
        fewer = flagged & (rng.random(n) < kept)
        y = rng.random(n) < np.where(flagged, precision, 0.3)
        return np.column_stack([flagged, fewer, rng.random(n)]), y.astype(int)

    first = certify_model(Reads(0), *sample(3000, 0.9), metrics="precision")
    X, y = sample(20_000, 0.7)
    y = np.where(X[:, 0] != X[:, 1], y, np.nan)
    with pytest.warns(UserWarning, match=r"source's precision on 1 is .* at best"):
        assert not transfer_certificate(Reads(0), Reads(1), X, y, certificate=first).guaranteed


def test_a_bound_that_is_better_than_perfect_is_not_guaranteed():
    """The source errs on 11%, too little above its bound for the labels to refute that alone."""
    y = np.arange(20_000) % 2
    wrong = np.arange(y.size) // 2 % 100 < 11
    lucky = np.arange(y.size) // 2 % 1000 < 98
    noise = np.random.default_rng(0).random((2, y.size))
    first = certify_model(Reads(0), np.column_stack([y ^ lucky, noise[0]]), y)
    X = np.column_stack([y ^ wrong, y, noise[1]])
    with pytest.warns(UserWarning, match="not guaranteed"):
        assert not transfer_certificate(Reads(0), Reads(1), X, y, certificate=first).guaranteed


def test_a_stream_carries_only_what_needs_no_share_of_a_class():
    first = certify_model(OLD, X, Y, metrics=["f1", "precision"], pos_label="dog", anytime=True)
    c = transfer_certificate(OLD, NEW, FRESH, certificate=first)
    assert {claim.risk for claim in c.claims} == {"error", "precision"}
    with pytest.raises(KeyError, match="dropped, since it needs the class's share"):
        c.require("f1", 0.5)


def test_a_stored_step_that_counted_no_alarms_carries_what_it_did():
    stored = Certificate.from_json((DATA / "transfer_certificate_v2.json").read_text())
    assert {claim.risk for claim in stored.claims} == {"error", "recall"}
    with pytest.raises(KeyError, match="an earlier release stored a step"):
        stored.claim("precision")


@pytest.mark.parametrize("field", ["new_alarms", "old_alarms", "flagged"])
@pytest.mark.parametrize("counts", [[1], [5000, 0, 0]])
def test_impossible_counts_in_a_file_are_refused(field, counts):
    stored = json.loads(transfer_certificate(OLD, NEW, FRESH, certificate=SOURCE).to_json())
    stored["details"]["steps"][0][field] = counts
    with pytest.raises(ValueError, match="not possible"):
        Certificate.from_json(json.dumps(stored))


def test_only_rates_of_the_proved_form_are_carried():
    assert {name for name in METRICS if can_carry(METRICS[name])} == {"error", *RATES}
    assert not can_carry(Rate("jaccard", among=POSITIVE | FLAGGED, hit=RIGHT, side="lower"))
    assert not can_carry(Rate("recall, from above", among=POSITIVE, hit=FLAGGED, side="upper"))
    assert not can_carry(Rate("error, from below", among=ALL, hit=~RIGHT, side="lower"))

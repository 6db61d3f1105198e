"""Observed figures against scikit-learn's and fairlearn's, and each bound's exact value."""

import math
from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as sk

from skhammer import certify_predictions
from skhammer._stats import auc, differences
from tests.helpers import clopper_pearson, gaffke
from tests.metrics import oracles

DELTA = 0.07
RNG = np.random.default_rng(0)
Y = (RNG.random(400) < 0.35).astype(int)
SCORE = np.round(1 / (1 + np.exp(1 - 2 * Y - RNG.normal(size=400))), 1)
PRED, OLD = (SCORE > 0.5).astype(int), (SCORE + RNG.normal(0, 0.2, 400) > 0.6).astype(int)
PART, GROUPS = RNG.choice(list("abc"), 400, p=[0.5, 0.3, 0.2]), RNG.integers(120, size=400)

# Each rate's rows and its losses.
RATES = {
    "error": (Y >= 0, Y != PRED),
    "recall": (Y == 1, Y != PRED),
    "false_positive_rate": (Y == 0, PRED == 1),
    "selection_rate": (Y >= 0, PRED == 1),
}


def just_above(found, exact, room=1e-8):
    return -1e-13 <= found - exact <= room


def certificate(metrics, y=Y, pred=PRED, **options):
    c = certify_predictions(y, pred, metrics=metrics, delta=DELTA, **options)
    c.verify()
    return c


def count(rows, losses):
    return losses[rows].sum(), rows.sum()


def by_groups(rows, losses, level):
    return oracles.ratio_bound(losses, rows, GROUPS, level)


def loss_bound(c):
    """The bound on 1 minus a leading figure that is claimed from below."""
    assert c.claims[0].side == "lower"
    return 1 - c.bound


@pytest.mark.parametrize("positive", [0, 1])
def test_observed_figures_are_scikit_learns(positive):
    score = SCORE if positive else 1 - SCORE
    expected = {
        "accuracy": lambda y, p, s: sk.accuracy_score(y, p),
        "balanced_accuracy": lambda y, p, s: sk.balanced_accuracy_score(y, p),
        "f1_macro": lambda y, p, s: sk.f1_score(y, p, average="macro"),
        "f1": lambda y, p, s: sk.f1_score(y, p, pos_label=positive),
        "roc_auc": lambda y, p, s: sk.roc_auc_score(y == positive, s),
        "brier": lambda y, p, s: sk.brier_score_loss(y, s, pos_label=positive),
        "false_positive_rate": lambda y, p, s: 1 - sk.recall_score(y, p, pos_label=1 - positive),
    }
    c = certificate(list(expected), y_score=score, pos_label=positive, subgroups=PART)
    for name, function in expected.items():
        for subgroup, rows in (None, Y >= 0), ("c", PART == "c"):
            wanted = function(Y[rows], PRED[rows], score[rows])
            assert c.claim(name, subgroup=subgroup).observed == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("name", RATES)
def test_observed_gaps_are_fairlearns(name):
    fair = pytest.importorskip("fairlearn.metrics")
    function = {"error": sk.zero_one_loss, "recall": sk.recall_score}.get(name) or getattr(
        fair, name
    )
    frame = fair.MetricFrame(metrics=function, y_true=Y, y_pred=PRED, sensitive_features=PART)
    c = certificate(f"{name}_gap", subgroups=PART)
    for side in "upper", "lower":
        assert c.claim(f"{name}_gap", side=side).observed == pytest.approx(frame.difference())
    side = "lower" if name == "recall" else "upper"
    assert {x: c.claim(name, subgroup=x, side=side).observed for x in "abc"} == pytest.approx(
        dict(frame.by_group)
    )


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_rates(groups):
    names = ["accuracy", "false_positive_rate", "selection_rate", "brier"]
    c = certificate(names, y_score=SCORE, groups=groups, subgroups=PART)
    for subgroup, inside, level in (None, Y >= 0, DELTA), ("b", PART == "b", DELTA / 3):

        def upper(rows, losses, inside=inside, level=level):
            if groups is None:
                return gaffke(losses[rows & inside], level)
            return by_groups(rows & inside, losses, level)

        expected = {
            ("accuracy", "lower"): 1 - upper(*RATES["error"]),
            ("false_positive_rate", "upper"): upper(*RATES["false_positive_rate"]),
            ("selection_rate", "upper"): upper(Y >= 0, PRED == 1),
            ("selection_rate", "lower"): 1 - upper(Y >= 0, PRED == 0),
        }
        found = {(x, side): c.claim(x, subgroup=subgroup, side=side).bound for x, side in expected}
        assert found == pytest.approx(expected, rel=1e-9)
        brier = c.claim("brier", subgroup=subgroup).bound  # Means of groups share cells.
        assert just_above(brier, upper(Y >= 0, (SCORE - Y) ** 2), 1e-9 if groups is None else 1e-4)


def test_balanced_accuracy_of_two_classes():
    misses = [count(k == Y, Y != PRED) for k in (0, 1)]
    assert just_above(
        loss_bound(certificate("balanced_accuracy")), oracles.two_counts(*misses, DELTA) / 2
    )
    mean = np.mean([by_groups(k == Y, Y != PRED, DELTA / 2) for k in (0, 1)])
    assert just_above(loss_bound(certificate("balanced_accuracy", groups=GROUPS)), mean)


@pytest.mark.parametrize(("n_classes", "flips"), [(3, 0.2), (5, 0.3), (6, 0.03), (5, 0)])
def test_more_classes(n_classes, flips):
    rng = np.random.default_rng(n_classes)
    y = rng.choice(n_classes, 250, p=np.linspace(1, 2, n_classes) / (1.5 * n_classes))
    pred = np.where(rng.random(250) < flips, rng.integers(n_classes, size=250), y)
    table, loss = sk.confusion_matrix(y, pred), 1 - sk.balanced_accuracy_score(y, pred)
    n = n_classes * table.sum(axis=1).min()
    balanced = oracles.convex_order(n * loss, n, DELTA)
    assert just_above(loss_bound(certificate("balanced_accuracy", y, pred)), balanced)
    absent = certificate("balanced_accuracy", y, pred, labels=range(n_classes + 1))
    assert just_above(loss_bound(absent), (n_classes * balanced + 1) / (n_classes + 1))
    assert absent.empirical_risk == pytest.approx(loss)
    hits = table.diagonal()
    macro = oracles.macro_f1(hits, table.sum(axis=0) + table.sum(axis=1) - 2 * hits, DELTA)
    assert just_above(loss_bound(certificate("f1_macro", y, pred)), macro)


def test_macro_f1_with_one_rare_class_is_the_mean_of_the_classes_bounds():
    hits = np.array([300, 300, 300, 3])
    y = np.repeat(np.arange(4), hits)
    jaccard = 1 - clopper_pearson(0, hits, DELTA / 16)
    exact = 1 - np.mean(2 * jaccard / (1 + jaccard))
    assert just_above(loss_bound(certificate("f1_macro", y, y)), exact)


@pytest.mark.parametrize("delta", [DELTA, 1e-4])
@pytest.mark.parametrize(
    ("m", "n", "digits"), [(25, 60, 9), (60, 25, 0), (40, 40, 1), (12, 200, 9)]
)
def test_roc_auc(m, n, digits, delta):
    rng, y = np.random.default_rng(m), np.repeat([1, 0], [m, n])
    score = np.round(rng.normal(1.5 * y), digits)
    c = certify_predictions(y, y_score=score, delta=delta)
    assert just_above(loss_bound(c), oracles.roc_auc(score[:m], score[m:], delta), 1e-6)


def test_merging_scores_only_widens_the_bound_a_little():
    rng = np.random.default_rng(0)
    cells = auc.count_cells(rng.normal(1, 1, 3000), rng.normal(0, 1, 4000))
    merged = auc.merge_cells(cells)
    assert merged.shape[1] < cells.shape[1]
    assert merged.sum(axis=1).tolist() == [3000, 4000]
    assert 0 < auc.upper(merged, -3) - auc.upper(cells, -3) < 0.0005


@pytest.mark.parametrize("kind", ["rows", "groups", "columns"])
@pytest.mark.parametrize("name", RATES)
def test_gaps(name, kind):
    """The model is turned round in one subgroup, so that the lower bound is above 0."""
    pred = np.where(PART == "c", (SCORE > 0.95) | (Y == 0), PRED).astype(int)
    pred = np.where(PART == "c", 1, pred) if name == "selection_rate" else pred
    rows, losses = RATES[name][0], pred != Y if name in ("error", "recall") else pred == 1
    columns = {"p": PART, "q": np.arange(400) % 2} if kind == "columns" else {"p": PART}
    parts = [(key, rows & (x == value)) for key, x in columns.items() for value in set(x)]

    def pair(first, second, level):
        if kind != "groups" and first[0] == second[0]:
            return oracles.two_counts(count(first[1], losses), count(second[1], ~losses), level) - 1
        both = (first[1], losses), (second[1], ~losses)
        if kind == "groups":
            return sum(by_groups(*side, level / 2) for side in both) - 1
        return sum(clopper_pearson(*count(*side), level / 2) for side in both) - 1

    groups, pairs = GROUPS if kind == "groups" else None, list(permutations(parts, 2))
    c = certificate(f"{name}_gap", pred=pred, subgroups=columns, groups=groups)
    assert just_above(c.bound, min(max(pair(*pair_of, DELTA) for pair_of in pairs), 1))
    lower = -min(pair(*pair_of, DELTA / len(pairs)) for pair_of in pairs)
    assert lower > 0
    assert just_above(lower, c.claim(f"{name}_gap", side="lower").bound)


def test_a_gap_is_about_as_tight_as_the_normal_one():
    y, part = np.ones(3850, dtype=int), np.repeat(["F", "M"], [590, 3260])
    pred = np.repeat([0, 1, 0, 1], [280, 310, 1080, 2180])
    claim = certify_predictions(y, pred, metrics="recall_gap", subgroups=part).claims[0]
    assert 0.036 < claim.bound - claim.observed < 0.0425


def test_a_subgroup_with_an_unknown_rate_shows_in_the_gap():
    part = np.where((Y == 0) & (PART == "c"), "negatives", "others")
    c = certificate("recall_gap", subgroups=part)
    assert (c.claims[0].observed, c.claim("recall_gap", side="lower").bound) == (0, 0)
    assert c.bound > sk.recall_score(Y, PRED)
    assert certificate("error_gap", subgroups=["all"] * 400).bound == 1


def test_many_subgroups_of_equal_size_get_the_pairs_own_bounds():
    part = np.arange(400) % 10
    counts = [count(part == k, Y != PRED) for k in range(10)]
    exact = max(
        oracles.two_counts(a, (b[1] - b[0], b[1]), DELTA) for a, b in permutations(counts, 2)
    )
    assert just_above(certificate("error_gap", subgroups=part).bound, exact - 1)


def test_the_difference_in_recall():
    c = certificate("recall_difference", baseline=OLD, subgroups=PART)
    claim, change = c.claims[0], (OLD - PRED)[Y == 1]
    assert claim.observed == pytest.approx(sk.recall_score(Y, PRED) - sk.recall_score(Y, OLD))
    counts = np.sum(change == 1), np.sum(change == -1), change.size
    assert just_above(-claim.bound, differences.buehler(*counts, math.log(DELTA)))
    exact = 2 * gaffke((change[PART[Y == 1] == "a"] + 1) / 2, DELTA / 3) - 1
    assert just_above(-c.claim("recall_difference", subgroup="a").bound, exact)


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
def test_missing_labels_count_against_the_model(groups):
    def bound(labelled):
        y = np.where(labelled, Y, np.nan)
        return certificate(None, y, baseline=OLD, groups=groups).claim("error_difference").bound

    differ, some = PRED != OLD, np.arange(400) % 3 > 0
    assert bound(differ) == bound(Y >= 0) < bound(some) < bound(Y < 0)
    if groups is None:
        assert 1 <= bound(Y < 0) / clopper_pearson(differ.sum(), 400, DELTA) < 1.03
    else:
        change = np.where(some, (PRED != Y) * 1 - (OLD != Y), differ)
        assert just_above(bound(some), 2 * by_groups(Y >= 0, (change + 1) / 2, DELTA) - 1)

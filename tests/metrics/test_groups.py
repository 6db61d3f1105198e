"""With groups, each row weighs one over its group's size, and every rate is bounded as a ratio."""

import json
import math

import numpy as np
import pytest
from sklearn import metrics as sk

from skhammer import Certificate, HammerClassifier, HammerGridSearchCV, certify_predictions
from skhammer._metrics.counts import Counts
from tests.helpers import Column, assert_fails, assert_holds, frozen_columns, gaffke
from tests.metrics.oracles import ratio_bound


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(60).repeat(rng.integers(1, 9, 60)))
    y = rng.random(groups.size) < 0.4
    return y, y ^ (rng.random(y.size) < 0.2), groups


def by_definition(y, pred):
    """For each rate: the rows that count against it, those that count, and scikit-learn's score."""
    every = np.ones(y.size, dtype=bool)
    return {
        "accuracy": (y != pred, every, sk.accuracy_score),
        "recall": (~pred, y, sk.recall_score),
        "precision": (~y, pred, sk.precision_score),
        "f1": (y != pred, y | pred, sk.f1_score),
    }


@pytest.mark.parametrize("name", ["accuracy", "recall", "precision", "f1"])
def test_the_figure_is_scikit_learns_and_the_bound_the_oracles(rows, name):
    y, pred, groups = rows
    lost, counted, score = by_definition(y, pred)[name]
    certificate = certify_predictions(y, pred, groups=groups, metrics=name)
    weights = 1 / np.bincount(groups)[groups]
    share = 1 - ratio_bound(lost, counted, groups, 0.05)
    assert certificate.claims[0].observed == pytest.approx(score(y, pred, sample_weight=weights))
    assert certificate.bound == pytest.approx(2 * share / (1 + share) if name == "f1" else share)
    assert certificate.n_samples == np.unique(groups[counted]).size
    Certificate.from_json(certificate.to_json()).verify(y_true=y, y_pred=pred, groups=groups)


def test_a_subgroups_rows_keep_the_weight_that_their_whole_group_gives_them(rows):
    y, pred, groups = rows
    site = np.arange(y.size) % 2
    costs = np.array([[0, 1], [4, 0]])
    certificate = certify_predictions(
        y, pred, groups=groups, subgroups=site, metrics="error", cost_matrix=costs
    )
    error = ratio_bound(y != pred, site == 1, groups, 0.025)
    cost = 4 * ratio_bound(costs[1 * y, 1 * pred] / 4, site == 1, groups, 0.025)
    assert certificate.claim("error", subgroup=1).bound == pytest.approx(error)
    assert certificate.claim("cost", subgroup=1).bound == pytest.approx(cost)


def test_means_gaps_and_differences_are_of_the_weighted_rates(rows):
    y, pred, groups = rows
    site = np.arange(y.size) % 2
    old = y ^ (np.arange(y.size) % 3 == 0)
    names = ["balanced_accuracy", "f1_macro", "recall_gap", "recall_difference"]
    certificate = certify_predictions(
        y, pred, groups=groups, subgroups=site, baseline=old, metrics=names
    )
    bounds = {name: certificate.claim(name).bound for name in names}
    misses = [ratio_bound(y != pred, y == k, groups, 0.025) for k in (0, 1)]
    jaccards = np.array(
        [1 - ratio_bound(y != pred, (y == k) | (pred == k), groups, 0.025) for k in (0, 1)]
    )
    above = [ratio_bound(~pred, y & (site == k), groups, 0.025) for k in (0, 1)]
    below = [ratio_bound(pred, y & (site == k), groups, 0.025) for k in (0, 1)]
    change = ratio_bound((1.0 + old - pred) / 2, y, groups, 0.05)
    assert bounds == pytest.approx(
        {
            "balanced_accuracy": 1 - np.mean(misses),
            "f1_macro": np.mean(2 * jaccards / (1 + jaccards)),
            "recall_gap": max(above[0] + below[1], above[1] + below[0]) - 1,
            "recall_difference": 1 - 2 * change,
        }
    )
    weights = 1 / np.bincount(groups)[groups]
    new_recall, old_recall = (sk.recall_score(y, x, sample_weight=weights) for x in (pred, old))
    assert certificate.claim("recall_difference").observed == pytest.approx(new_recall - old_recall)
    macro = sk.f1_score(y, pred, average="macro", sample_weight=weights)
    assert certificate.claim("f1_macro").observed == pytest.approx(macro)


def test_a_listed_class_with_no_row_takes_its_share_of_the_level(rows):
    """A group's labels and its losses depend on one another, so the labels cannot be given."""
    y, pred, groups = rows
    certificate = certify_predictions(
        1 * y, 1 * pred, groups=groups, labels=[0, 1, 2], metrics="balanced_accuracy"
    )
    misses = [ratio_bound(y != pred, y == k, groups, 0.05 / 3) for k in (0, 1)]
    assert certificate.bound == pytest.approx(1 - np.mean([*misses, 1]), rel=1e-9)


def test_groups_of_one_row_cost_nothing(rows):
    y, pred, _ = rows
    names = ["f1", "precision", "false_positive_rate"]
    alone = certify_predictions(y, pred, metrics=names, groups=np.arange(y.size))
    plain = certify_predictions(y, pred, metrics=names)
    assert [x.bound for x in alone.claims] == pytest.approx([x.bound for x in plain.claims])


@pytest.mark.parametrize("kind", [HammerClassifier, HammerGridSearchCV])
def test_an_estimator_bounds_its_classes_at_the_level_of_its_draw(rows, kind):
    y, pred, groups = rows
    X = pred[:, None].astype(int)
    model = kind(Column(0), {}, cv=3, random_state=0).fit(X, 1 * y, groups=groups)
    held_out = model.held_out_
    level = math.exp(model.certificate_.log_level) / 2
    exact = 1 - ratio_bound(~y[held_out], pred[held_out], groups[held_out], level)
    assert model.certificate_.claim("precision", on=1).bound == pytest.approx(exact)
    model.certificate_.verify(model, X, 1 * y, groups=groups)


def test_many_large_groups_are_stored_in_cells_on_the_safe_side():
    rng = np.random.default_rng(0)
    groups = np.arange(300).repeat(rng.integers(1000, 1010, 300))
    y = rng.random(groups.size) < 0.95
    pred = y & (rng.random(y.size) < 0.99)
    certificate = certify_predictions(y, pred, groups=groups, metrics="recall")
    (part,) = json.loads(certificate.to_json())["measurements"][0]["arguments"]["parts"]
    assert len(part["totals"]) < sum(part["counts"]) == 300
    assert 0 < 1 - ratio_bound(~pred, y, groups, 0.05) - certificate.bound < 1e-4


def test_groups_that_share_a_cell_take_its_largest_loss_and_its_fewest_hits():
    losses = np.array([0.30001, 0.3, 0.30002, 0.1])
    hits = np.array([0.6, 0.60001, 0.60002, 0.2])
    cells = Counts.paired_histogram(losses, hits, 1.0)
    assert cells.sizes.tolist() == [1, 3]
    assert cells.totals.tolist() == [0.1, 0.30002]
    assert cells.extra["hits"] == [0.2, 0.6]


def test_the_error_of_a_pool_keeps_chernoffs_bound(rows):
    y, pred, groups = rows
    model = HammerClassifier(frozen_columns(1)).fit(pred[:, None] * 1, 1 * y, groups=groups)
    assert model.certificate_.method == "chernoff"


def patients(rng, n):
    """An artefact fools the model on all images of a healthy patient. The precision is 72%."""
    sick = rng.random(n) < 0.3
    artefact = ~sick & (rng.random(n) < 0.05)
    groups = np.arange(n).repeat(rng.integers(2, 12, n))
    flagged = rng.random(groups.size) < np.where(sick, 0.3, artefact)[groups]
    return sick[groups], flagged, groups


def test_the_precision_and_f1_of_patients_hold():
    """The controls take the mean of the patients' own precisions, and the rows as independent."""
    precision, f1 = 0.09 / 0.125, 0.18 / (0.3 + 0.125)
    false = []
    for seed in range(80):
        y, pred, groups = patients(np.random.default_rng(seed), 200)
        options = {"metrics": ["precision", "f1"], "delta": 0.1}
        grouped = certify_predictions(y, pred, groups=groups, **options)
        flagged = np.bincount(groups, pred)
        wrong = np.bincount(groups, pred & ~y)[flagged > 0] / flagged[flagged > 0]
        by_rows = certify_predictions(y, pred, **options)
        false.append(
            [
                grouped.bound > precision,
                grouped.claim("f1").bound > f1,
                1 - gaffke(wrong, 0.1) > precision,
                by_rows.bound > precision,
            ]
        )
    of_precision, of_f1, by_own_rates, by_rows = np.transpose(false)
    assert_holds(of_precision, 0.1)
    assert_holds(of_f1, 0.1)
    assert_fails(by_own_rates, 0.1)
    assert_fails(by_rows, 0.1)


@pytest.mark.slow
def test_an_anytime_precision_of_patients_holds_at_every_look():
    """The control looks as often with the ordinary bound."""
    false = {True: [], False: []}
    for seed in range(60):
        y, pred, groups = patients(np.random.default_rng(seed), 1500)
        looks = np.searchsorted(groups, np.geomspace(30, 1500, 8))
        for anytime, runs in false.items():
            options = {"metrics": "precision", "delta": 0.25, "anytime": anytime}
            bounds = [
                certify_predictions(y[:n], pred[:n], groups=groups[:n], **options).bound
                for n in looks
            ]
            runs.append(max(bounds) > 0.09 / 0.125)
    assert_holds(false[True], 0.25)
    assert_fails(false[False], 0.25)


def test_the_anytime_ratio_is_where_the_mixed_wealth_reaches_one_over_delta(rows):
    y, pred, groups = (column[np.argsort(rows[2], kind="stable")] for column in rows)
    certificate = certify_predictions(y, pred, groups=groups, metrics="precision", anytime=True)
    sizes = np.bincount(groups)
    a, b = np.bincount(groups, pred & ~y) / sizes, np.bincount(groups, pred) / sizes
    edges = np.sin(np.linspace(0, math.pi / 2, 257)) ** 2
    t = 1 - certificate.bound
    wealth = np.prod(1 + np.outer(edges[1::2], (t * b - a) / (1 - t)), axis=1)
    assert wealth @ np.diff(edges[::2]) == pytest.approx(20)

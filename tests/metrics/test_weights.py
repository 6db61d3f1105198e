"""Weighted and stratified samples: their figures, their exact bounds, and their files."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.stats import beta
from sklearn import metrics as sk

from skhammer import (
    Certificate,
    certificate_table,
    certify_model,
    certify_predictions,
    compare_predictions,
    transfer_certificate,
)
from skhammer._stats.combination import corners
from tests.helpers import Reads, clopper_pearson

RNG = np.random.default_rng(0)
FLAGGED = np.repeat([1, 0], [300, 700])
Y = (RNG.random(1000) < np.where(FLAGGED, 0.7, 0.02)).astype(int)
WEIGHT = np.where(FLAGGED, 2.0, 30.0)
VARIED = WEIGHT * RNG.uniform(0.5, 1, 1000)
PROBABILITY = np.clip(0.6 * FLAGGED + RNG.uniform(0, 0.2, 1000), 0, 1)
SITE = RNG.choice(["north", "south"], 1000)
BANDS = np.where(FLAGGED, 0, 1 + np.arange(1000) % 3)
RATES = ["recall", "precision", "f1", "false_positive_rate", "specificity", "npv", "accuracy"]
PLANS = {
    "chances": {"sample_weight": WEIGHT, "max_weight": {1: 2, 0: 30}},
    "varied": {"sample_weight": VARIED, "max_weight": 30},
    "quotas": {"sample_weight": WEIGHT, "strata": FLAGGED},
    "declared": {"sample_weight": WEIGHT, "strata": FLAGGED, "strata_by_prediction": True},
    "bands": {"sample_weight": WEIGHT * (1 + BANDS), "strata": BANDS, "strata_by_prediction": True},
}
every_plan = pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)


def certify(**options):
    return certify_predictions(Y, FLAGGED, **{"metrics": RATES} | options)


def bounds(certificate):
    return [claim.bound for claim in certificate.claims]


def scikit_learns(rows, weights):
    y, flagged, given = Y[rows], FLAGGED[rows], {"sample_weight": weights[rows]}
    return {
        "recall": sk.recall_score(y, flagged, **given),
        "precision": sk.precision_score(y, flagged, **given),
        "f1": sk.f1_score(y, flagged, **given),
        "specificity": sk.recall_score(y, flagged, pos_label=0, **given),
        "npv": sk.precision_score(y, flagged, pos_label=0, **given),
        "accuracy": sk.accuracy_score(y, flagged, **given),
        "brier": sk.brier_score_loss(y, PROBABILITY[rows], **given),
        "cost": np.average(np.array([[0, 1], [5, 0]])[y, flagged], weights=weights[rows]),
    }


@every_plan
def test_observed_figures_are_scikit_learns_and_lie_in_their_intervals(plan):
    more = {"y_score": PROBABILITY, "subgroups": SITE, "cost_matrix": [[0, 1], [5, 0]]}
    c = certify(metrics=[*RATES, "brier"], **more, **plan)
    for rows, where in (slice(None), {}), (SITE == "north", {"subgroup": "north"}):
        for name, expected in scikit_learns(rows, plan["sample_weight"]).items():
            claim = c.claim(name, **where)
            low, high = c.interval(name, **where)
            assert claim.observed == pytest.approx(expected)
            assert low < expected < high
    balanced = sk.balanced_accuracy_score(Y, FLAGGED, sample_weight=plan["sample_weight"])
    assert c.claim("balanced_error").observed == pytest.approx(1 - balanced)


@every_plan
def test_neither_the_scale_nor_the_order_of_the_rows_matters(plan):
    order = np.random.default_rng(1).permutation(1000)
    other = plan | {"sample_weight": plan["sample_weight"][order] / 7}
    if "strata" in plan:
        other["strata"] = 9 - plan["strata"][order]
    elif isinstance(plan["max_weight"], dict):
        other["max_weight"] = {label: most / 7 for label, most in plan["max_weight"].items()}
    else:
        other["max_weight"] = plan["max_weight"] / 7
    moved = certify_predictions(Y[order], FLAGGED[order], metrics=RATES, **other)
    assert bounds(moved) == pytest.approx(bounds(certify(**plan)), rel=1e-7)


@pytest.mark.parametrize("plan", [{"max_weight": 3}, {"strata": np.zeros(1000)}])
def test_equal_weights_give_the_unweighted_bounds(plan):
    more = {"metrics": [*RATES, "brier"], "y_score": PROBABILITY}
    if "max_weight" in plan:
        more["metrics"].append("selection_rate")
    plain = certify(subgroups=SITE, **more)
    weighted = certify(subgroups=SITE, sample_weight=np.full(1000, 3), **more, **plan)
    assert bounds(weighted) == pytest.approx(bounds(plain), rel=1e-7)
    assert weighted.interval("f1") == pytest.approx(plain.interval("f1"), rel=1e-7)


def by_gammas(n_lost, n_hit, ratio, level):
    """Gaffke's bound, where each loss has the largest weight and each hit `ratio` times that."""
    share = beta.isf(level, n_lost + 1, n_hit)
    return share / (share + ratio * (1 - share))


TN, FP, FN, TP = sk.confusion_matrix(Y, FLAGGED).ravel()


def test_exact_bounds_by_chances():
    c = certify(**PLANS["chances"])
    assert 1 - c.claim("recall").bound == pytest.approx(by_gammas(FN, TP, 1 / 15, 0.05), rel=1e-7)
    assert 1 - c.claim("precision").bound == pytest.approx(clopper_pearson(FP, 300, 0.05), rel=1e-7)
    assert c.claim("false_positive_rate").bound == pytest.approx(by_gammas(FP, TN, 15, 0.05))
    expected = 1 - by_gammas(FN, TP, 1 / 15, 0.025), by_gammas(TP, FN, 15, 0.025)
    assert c.interval("recall") == pytest.approx(expected, rel=1e-7)


def test_a_max_weight_above_every_row_is_paid_for():
    """The unseen loss weighs 90, and so is an exponential beside the two gammas."""
    recall = certify(sample_weight=WEIGHT, max_weight={1: 2, 0: 90}).claim("recall").bound
    rng = np.random.default_rng(0)
    hits, misses, unseen = (rng.gamma(k, size=400_000) for k in (TP, FN, 1))
    drawn = 2 * hits / (2 * hits + 30 * misses + 90 * unseen)
    assert recall == pytest.approx(np.quantile(drawn, 0.05), abs=1e-3)


def test_exact_bounds_by_two_declared_quotas():
    c = certify(**PLANS["declared"])
    flagged, other = 2 * 300, 30 * 700

    def worst(figure, of_flagged, of_other):
        spreads = of_flagged * np.sqrt(flagged / 300), of_other * np.sqrt(other / 700)
        first, second = np.exp(corners(spreads[1] / spreads[0], np.log(0.05)))
        alarms = flagged * clopper_pearson(FP, 300, first)
        misses = other * clopper_pearson(FN, 700, second)
        return figure(flagged - alarms, alarms, misses).min()

    recall = worst(lambda tp, fp, fn: tp / (tp + fn), 1, 2)
    f1 = worst(lambda tp, fp, fn: 2 * tp / (2 * tp + fp + fn), 3, 2)
    assert (c.claim("recall").bound, c.claim("f1").bound) == pytest.approx((recall, f1), rel=1e-8)
    for name in "declared", "bands":  # The flagged rows are one stratum.
        interval = certify(**PLANS[name]).interval("precision")
        assert interval == pytest.approx(certify().interval("precision"), rel=1e-8)
    assert certify(**PLANS["quotas"]).claim("error").bound == c.claim("error").bound


def test_the_exact_bound_by_undeclared_quotas():
    """Stakes that are uniform from 0 to 1. Any row could be a heavy false alarm."""
    stakes = np.linspace(0, 1, 200_001)[:-1]

    def excess(loss):
        gain = loss / (1 - loss) / 15
        return np.mean((1 - stakes / 15) ** FP * (1 + stakes * gain) ** TP) - 20

    expected = 1 - brentq(excess, 0.1, 0.9)
    assert certify(**PLANS["quotas"]).claim("precision").bound == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "plan",
    [{}, {"strata": np.arange(300) % 2}, {"strata": np.zeros(300), "strata_by_prediction": True}],
)
def test_flagged_rows_alone_give_a_precision_but_no_recall(plan):
    rows = {"y_true": Y[:300], "y_pred": FLAGGED[:300], "sample_weight": WEIGHT[:300]}
    with pytest.raises(ValueError, match=r"No row here is predicted as 0.*float\('inf'\)"):
        certify_predictions(**rows, **plan or {"max_weight": 2})
    c = certify_predictions(**rows, metrics=RATES, max_weight={1: 2, 0: np.inf}, **plan)
    c = Certificate.from_json(c.to_json())
    c.verify(**rows, strata=plan.get("strata"))
    assert [c.claim(name).bound for name in ("recall", "f1", "error")] == [0, 0, 1]
    assert c.claim("precision").bound > 0.5
    assert "Rows predicted as 0 had no chance of review" in " ".join(str(c).split())
    with pytest.raises(AssertionError, match="More rows by this plan cannot help"):
        c.require("recall", 0.5)


@pytest.mark.parametrize(
    ("y", "predicted", "unseen"),
    [("sssh" * 5 + "ppph" * 5, "s" * 20 + "p" * 20, "'h'"), ("s" * 40, "s" * 40, "another class")],
)
def test_a_prediction_with_no_row_must_be_accounted_for(y, predicted, unseen):
    plan = {"sample_weight": np.ones(40), "strata": list(predicted)}
    with pytest.raises(ValueError, match=f"No row here is predicted as {unseen}"):
        certify_predictions(list(y), list(predicted), **plan)
    with pytest.raises(ValueError, match="max_weight lacks"):
        certify_predictions(list(y), list(predicted), max_weight={"s": 1}, **plan)
    c = certify_predictions(list(y), list(predicted), max_weight=dict.fromkeys("sph", 1), **plan)
    assert c.claim("recall", on="s").bound > 0.5


@every_plan
def test_files_and_recounts(plan):
    X = np.column_stack([FLAGGED, np.arange(1000)])
    c = certify_model(Reads(0), X, Y, metrics=RATES, subgroups=SITE, **plan)
    assert (c.guaranteed, bounds(c)) == (True, bounds(certify(subgroups=SITE, **plan)))
    c = Certificate.from_json(pickle.loads(pickle.dumps(c)).to_json())
    columns = {name: plan[name] for name in ("sample_weight", "strata") if name in plan}
    c.verify(Reads(0), X, Y, subgroups=SITE, **columns)
    c.verify(y_true=Y, y_pred=FLAGGED, subgroups=SITE, **columns)
    with pytest.raises(ValueError, match="made with sample_weight"):
        c.verify(Reads(0), X, Y)
    lighter = columns | {"sample_weight": plan["sample_weight"] / (2 - FLAGGED)}
    with pytest.raises(ValueError, match="recount gives"):
        c.verify(Reads(0), X, Y, subgroups=SITE, **lighter)
    stored = json.loads(c.to_json())
    assert stored["average_bound"] == 1
    stored["measurements"][0]["arguments"]["parts"][0]["arguments"]["parts"][0]["counts"][-1] += 50
    with pytest.raises(ValueError, match="bound"):
        Certificate.from_json(json.dumps(stored)).verify()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("chances", "No row predicted as 0 could have weighed more than 30."),
        ("varied", "No row could have weighed more than 30."),
        ("quotas", "By the weights, 2.78% of it is predicted as 1."),
        ("bands", "Its strata, 4 in all, each gave a fixed number of rows at random."),
    ],
)
def test_it_says_how_the_rows_were_sampled(name, words):
    c = certify(**PLANS[name])
    for text in str(c), c.to_markdown():
        assert words in " ".join(text.replace("\\", "").split())
    assert "i.i.d." not in str(c)
    assert "weighted" in certificate_table(c)


@pytest.mark.parametrize("name", ["chances", "quotas", "declared"])
def test_the_gates_advice_holds_for_the_same_plan(name):
    c = certify(**PLANS[name])
    recall = c.claim("recall")
    limit = (recall.observed + recall.bound) / 2
    with pytest.raises(AssertionError, match="same sampling plan") as failure:
        c.require("recall", limit)
    needed = int(str(failure.value).split("out of ")[1].split()[0].replace(",", ""))

    def bound(times):
        plan = {key: np.tile(v, times) if np.ndim(v) else v for key, v in PLANS[name].items()}
        return certify_predictions(
            np.tile(Y, times), np.tile(FLAGGED, times), metrics="recall", **plan
        ).bound

    assert bound(needed // 1000 - 1) < limit < bound(needed // 1000 + 1)


def test_a_comparison_ranks_by_the_weighted_figures():
    """Unweighted, the second model would win: it errs on 30 rows, but on heavy ones."""
    errs_lightly = np.where(np.arange(1000) < 60, 1 - Y, Y)
    errs_heavily = np.where(np.arange(1000) >= 970, 1 - Y, Y)
    models = {"light": errs_lightly, "heavy": errs_heavily}
    comparison = compare_predictions(Y, models, **PLANS["quotas"])
    assert (comparison.best, comparison.contenders) == ("light", ["light"])
    alone = certify_predictions(Y, errs_lightly, delta=0.025, **PLANS["quotas"])
    assert comparison.best_certificate.bound == pytest.approx(alone.bound)
    assert compare_predictions(Y, models).best == "heavy"
    for name in "chances", "declared":
        with pytest.raises(ValueError, match="about one model's predictions"):
            compare_predictions(Y, models, **PLANS[name])


def changed(value, weights=WEIGHT):
    return np.where(np.arange(1000) == 7, value, weights.astype(object))


CHANCES = {"sample_weight": WEIGHT, "max_weight": 30}
QUOTAS = PLANS["quotas"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": WEIGHT}, "needs max_weight, or strata.*Never read it from the sample"),
        ({"strata": FLAGGED}, "strata needs sample_weight"),
        ({"max_weight": 3}, "max_weight needs sample_weight"),
        (CHANCES | {"strata": FLAGGED}, "both a number as max_weight, and strata"),
        (CHANCES | {"strata_by_prediction": True}, "needs strata"),
        (QUOTAS | {"strata_by_prediction": "no"}, "True or False"),
        *[
            (CHANCES | {"sample_weight": changed(value)}, f"is {value} at row 7, but must be above")
            for value in (0, -1, np.inf)
        ],
        *[
            (CHANCES | {"sample_weight": changed(value)}, "missing value, at row 7")
            for value in (None, np.nan, pd.NA, "")
        ],
        (CHANCES | {"sample_weight": changed("2,5")}, "decimal"),
        (CHANCES | {"sample_weight": changed(31)}, "is 31 at row 7, above its max_weight of 30"),
        (CHANCES | {"max_weight": {1: 1.9, 0: 30}}, "is 2 at row 0, above its max_weight of 1.9"),
        (CHANCES | {"max_weight": {1: 2}}, "lacks the class 0"),
        (CHANCES | {"max_weight": {"1": 2, "0": 30}}, "lacks the class 0"),
        *[(CHANCES | {"max_weight": v}, "number above 0") for v in (0, np.inf, np.nan, True, "30")],
        (CHANCES | {"max_weight": {1: 2, 0: np.nan}}, "number above 0"),
        (CHANCES | {"sample_weight": WEIGHT[1:]}, "one number per row, 1,000 in all"),
        (CHANCES | {"sample_weight": "weight"}, "Pass a column's values"),
        (QUOTAS | {"strata": pd.Categorical(FLAGGED, [0, 1, 2])}, "category 2, but no row"),
        (QUOTAS | {"strata": FLAGGED[1:]}, "strata must name one"),
        (QUOTAS | {"strata": changed(None, FLAGGED)}, "strata has a missing value, at row 7"),
        (
            QUOTAS | {"sample_weight": changed(3)},
            "Rows 0 and 7 are of one stratum, but weigh 2 and 3",
        ),
        (
            {"sample_weight": np.ones(1000), "strata": SITE, "strata_by_prediction": True},
            "are of one stratum, and are predicted as 1 and 0",
        ),
        (QUOTAS | {"metrics": "selection_rate"}, r"certify_predictions\(None, y_pred"),
        (CHANCES | {"max_weight": {1: 2, 0: 30, np.nan: 3}}, "a dict by class"),
        (CHANCES | {"groups": np.arange(1000) // 2}, "sample_weight with groups"),
        (CHANCES | {"anytime": True}, "sample_weight with anytime=True"),
        (CHANCES | {"baseline": Y}, "sample_weight with a baseline"),
        *[
            (CHANCES | {"metrics": name, "y_score": PROBABILITY, "subgroups": SITE}, repr(name))
            for name in ("roc_auc", "f1_macro", "balanced_accuracy", "recall_gap")
        ],
    ],
)
def test_what_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        certify(**options)


@pytest.mark.parametrize("name", ["sample_weight", "strata"])
def test_a_column_in_another_order_is_refused(name):
    plan = QUOTAS | {name: pd.Series(QUOTAS[name])[::-1]}
    with pytest.raises(ValueError, match=f"{name} has the index of y"):
        certify_predictions(pd.Series(Y), FLAGGED, **plan)
    with pytest.raises(ValueError, match=f"{name} has the index of y"):
        certify_model(Reads(0), FLAGGED[:, None], pd.Series(Y), **plan)


def test_a_weighted_certificate_is_not_carried():
    with pytest.raises(ValueError, match="bound on weighted rows to another model"):
        transfer_certificate(Reads(0), Reads(0), FLAGGED[:, None], certificate=certify(**CHANCES))


def gaffke_by_draws(losses, weights, heaviest, level):
    """Give each row, and one more of the worst kind, an exponential share of the population."""
    rng = np.random.default_rng(0)
    kinds, repeats = np.unique([losses, weights], axis=1, return_counts=True)
    masses = rng.gamma(repeats, size=(400_000, repeats.size)) * kinds[1]
    unseen = heaviest * rng.exponential(size=400_000)
    return np.quantile((masses @ kinds[0] + unseen) / (masses.sum(axis=1) + unseen), 1 - level)


@pytest.mark.parametrize("name", ["cost", "brier"])
def test_a_weighted_loss_pays_for_the_heaviest_row_on_both_sides(name):
    costs = np.array([[0, 1], [5, 0]])
    probability = 0.05 + 0.6 * FLAGGED
    plan = {"sample_weight": WEIGHT, "max_weight": {1: 2, 0: 600}}
    c = certify(metrics="brier", y_score=probability, cost_matrix=costs, **plan)
    largest = {"cost": 5, "brier": 1}[name]
    shares = {"cost": costs[Y, FLAGGED], "brier": (probability - Y) ** 2}[name] / largest
    most = gaffke_by_draws(shares, WEIGHT, 600, 0.05)
    least = 1 - gaffke_by_draws(1 - shares, WEIGHT, 600, 0.025)
    assert c.claim(name).bound == pytest.approx(largest * most, rel=0.01)
    assert c.interval(name)[0] == pytest.approx(largest * least, rel=0.01)


def test_a_subgroup_gets_the_bet_since_its_rows_fill_no_quota():
    """Its declared precision counts only flagged rows, which all have the largest weight."""
    stakes = np.linspace(0, 1, 200_001)[:-1]
    n_lost, n_hit = np.bincount(Y[(SITE == "north") & (FLAGGED == 1)])

    def excess(loss):
        log_wealth = n_lost * np.log1p(-stakes) + n_hit * np.log1p(stakes * loss / (1 - loss))
        return np.mean(np.exp(log_wealth)) - 2 / 0.05

    claim = certify(subgroups=SITE, **PLANS["declared"]).claim("precision", subgroup="north")
    assert claim.bound == pytest.approx(1 - brentq(excess, 0.1, 0.9), rel=1e-4)


def test_declared_strata_must_hold_every_class_that_had_a_chance():
    """Only flagged rows were reviewed, so they can prove no recall."""
    columns = [1] * 80 + [0] * 20, [1] * 100
    plan = {"sample_weight": [2] * 100, "strata": [1] * 100, "strata_by_prediction": True}
    with pytest.raises(ValueError, match=r"predicted as 0 a chance.*float\('inf'\)"):
        certify_predictions(*columns, metrics="recall", max_weight={1: 2, 0: 50}, **plan)
    unreviewed = certify_predictions(
        *columns, metrics="recall", max_weight={1: 2, 0: np.inf}, **plan
    )
    assert unreviewed.bound == 0
    assert ",weighted," in certificate_table(unreviewed, format="csv")

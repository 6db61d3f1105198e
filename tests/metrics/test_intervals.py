"""``Certificate.interval``: exact values, and how often an interval misses the truth."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest, norm
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import roc_auc_score

from skhammer import (
    Certificate,
    CertificateDisplay,
    HammerClassifier,
    HammerGridSearchCV,
    HammerSelectiveClassifier,
    HammerThresholdClassifier,
    certificate_table,
    certify,
    certify_model,
    certify_predictions,
    transfer_certificate,
)
from skhammer._metrics import METRICS
from skhammer._metrics.measurements import COMES_WITH
from tests.helpers import (
    ByLevel,
    Column,
    Levels,
    Reads,
    assert_fails,
    assert_holds,
    clopper_pearson,
    gaffke,
    kl_inverse,
    noisy_copies,
)
from tests.metrics import oracles

RNG = np.random.default_rng(0)
N = 240
Y = RNG.random(N) < 0.4
SCORE = np.round(norm.cdf(RNG.normal(size=N) + 1.6 * Y - 0.8), 1)
PRED = SCORE > 0.5
OLD = Y ^ (RNG.random(N) < 0.3)
SEX = RNG.choice(["F", "M"], N)
GROUPS = np.sort(RNG.integers(50, size=N))
ALL = np.ones(N, dtype=bool)
RATES = {  # The rows that count, and the hits.
    "error": (ALL, Y != PRED),
    "accuracy": (ALL, Y == PRED),
    "recall": (Y, PRED),
    "precision": (PRED, Y),
    "specificity": (~Y, ~PRED),
    "npv": (~PRED, ~Y),
    "false_positive_rate": (~Y, PRED),
    "selection_rate": (ALL, PRED),
}


def exact(hits, confidence=0.95):
    return tuple(binomtest(int(hits.sum()), hits.size).proportion_ci(confidence))


def close(expected, within=1e-9):
    return pytest.approx(tuple(expected), abs=within)


@pytest.mark.parametrize("name", RATES)
def test_a_rate_has_clopper_and_pearsons_interval(name):
    made = certify_predictions(Y, PRED, metrics=name, subgroups=SEX, delta=0.1)
    counted, hit = RATES[name]
    for certificate in made, Certificate.from_json(made.to_json()):
        assert certificate.interval(name) == close(exact(hit[counted], 0.9))
        in_women = exact(hit[counted & (SEX == "F")], 0.9)
        assert certificate.interval(name, subgroup="F") == close(in_women)


def test_each_class_and_the_means_over_them():
    y, predicted = RNG.integers(3, size=(2, N))
    predicted = np.where(RNG.random(N) < 0.6, y, predicted)
    certificate = certify_predictions(y, predicted, metrics=["f1_macro", "balanced_accuracy"])
    f1s, recalls = [], []
    for label in range(3):
        right = y == predicted
        assert certificate.interval("recall", label) == close(exact(right[y == label]))
        assert certificate.interval("precision", label) == close(exact(right[predicted == label]))
        jaccard = np.array(exact(right[(y == label) | (predicted == label)], 1 - 0.05 / 3))
        f1s.append(2 * jaccard / (1 + jaccard))
        recalls.append(exact(right[y == label], 1 - 0.05 / 3))
    assert certificate.interval("f1_macro") == close(np.mean(f1s, axis=0))
    assert certificate.interval("balanced_error") == close(1 - np.mean(recalls, axis=0)[::-1])
    size = 3 * np.bincount(y).min()
    observed = certificate.claim("balanced_accuracy").observed
    low = 1 - oracles.convex_order(size * (1 - observed), size, 0.025)
    high = oracles.convex_order(size * observed, size, 0.025)
    assert certificate.interval("balanced_accuracy") == close((low, high), 1e-7)


def test_f1_and_a_gap():
    certificate = certify_predictions(Y, PRED, metrics=["f1", "error_gap"], subgroups=SEX)
    jaccard = np.array(exact((Y == PRED)[Y | PRED]))
    assert certificate.interval("f1") == close(2 * jaccard / (1 + jaccard))
    wrong = np.where(SEX == "F", RNG.random(N) < 0.7, Y != PRED)
    certificate = certify_predictions(Y, Y ^ wrong, metrics="error_gap", subgroups=SEX)
    women, men = wrong[SEX == "F"], wrong[SEX == "M"]
    high = oracles.two_counts((women.sum(), women.size), ((~men).sum(), men.size), 0.025) - 1
    low = 1 - oracles.two_counts(((~women).sum(), women.size), (men.sum(), men.size), 0.0125)
    assert certificate.interval("error_gap") == close((low, high), 1e-7)


@pytest.mark.parametrize("name", ["error", "precision", "npv"])
def test_a_rate_of_groups(name):
    counted, hit = RATES[name]
    certificate = certify_predictions(Y, PRED, metrics=name, groups=GROUPS)
    low = 1 - oracles.ratio_bound(~hit, counted, GROUPS, 0.025)
    high = oracles.ratio_bound(hit, counted, GROUPS, 0.025)
    assert certificate.interval(name) == close((low, high), 1e-6)


def test_a_cost_and_a_loss():
    costs = np.array([[0, 1], [5, 0]])
    losses = costs[Y * 1, PRED * 1] / 5
    expected = 5 * (1 - gaffke(1 - losses, 0.025)), 5 * gaffke(losses, 0.025)
    assert certify_predictions(Y, PRED, cost_matrix=costs).interval("cost") == close(expected, 1e-6)
    by_chernoff = certify(5 * losses[:, None], max_loss=5, size_prior="razor")
    budget = np.log(40) / N
    expected = 5 - 5 * kl_inverse(1 - losses.mean(), budget), 5 * kl_inverse(losses.mean(), budget)
    assert by_chernoff.interval("loss") == close(expected)


def test_losses_that_were_rounded_up_take_the_far_edge():
    """Half of them share a cell with one that is a little larger, and are stored as that one."""
    chances = np.where(np.arange(60) % 2, 0.7071, 0.7065)
    low, _ = certify_predictions(
        np.zeros(60), y_score=chances, metrics="brier", labels=[0, 1]
    ).interval("brier")
    unrounded = 1 - gaffke(1 - chances**2, 0.025)
    assert unrounded - 0.002 < low <= unrounded


def test_groups_that_were_rounded_take_the_far_edge():
    groups = np.repeat(np.arange(12), 1000 + np.arange(12))
    place = np.arange(groups.size) - np.searchsorted(groups, groups)
    flagged, y = place < 900, place < 450
    _, high = certify_predictions(y, flagged, metrics="precision", groups=groups).interval(
        "precision"
    )
    unrounded = oracles.ratio_bound(y, flagged, groups, 0.025)
    assert unrounded <= high < unrounded + 0.003


def test_the_auc():
    certificate = certify_predictions(Y, y_score=SCORE)
    low = 1 - oracles.roc_auc(SCORE[Y], SCORE[~Y], 0.025)
    high = oracles.roc_auc(-SCORE[Y], -SCORE[~Y], 0.025)
    assert certificate.interval("roc_auc") == close((low, high), 1e-5)


@pytest.mark.filterwarnings("ignore:The scores are lower")
@pytest.mark.parametrize("rare", [0.2, 0.8])
def test_merged_scores_count_against_either_side(rare, monkeypatch):
    y = RNG.random(3000) < rare
    scores = RNG.normal(size=3000) + y
    monkeypatch.setattr("skhammer._stats.auc._BLOCKS", 10**6)
    low, high = certify_predictions(y, y_score=scores).interval("roc_auc")
    assert high == pytest.approx(1 - certify_predictions(y, y_score=-scores, delta=0.025).bound)
    monkeypatch.setattr("skhammer._stats.auc._BLOCKS", 20)
    wide_low, wide_high = certify_predictions(y, y_score=scores).interval("roc_auc")
    assert low - 0.05 < wide_low < low < roc_auc_score(y, scores) < high < wide_high < high + 0.05


@pytest.mark.parametrize("labelled", [ALL, RNG.random(N) < 0.7], ids=["all", "some"])
def test_a_difference_is_bounded_with_the_models_swapped(labelled):
    y = np.where(labelled, Y, np.nan)
    certificate = certify_predictions(y, PRED, baseline=OLD, subgroups=SEX)
    ours, theirs = (
        certify_predictions(y, new, baseline=old, delta=0.025).claim("error_difference").bound
        for new, old in ((PRED, OLD), (OLD, PRED))
    )
    assert certificate.interval("error_difference") == close((-theirs, ours))


def test_a_difference_by_gaffkes_bound():
    change = (Y != PRED) * 1 - (Y != OLD)
    missing = RNG.random(N) < 0.2
    certificate = certify_predictions(
        np.where(missing, np.nan, Y), PRED, baseline=OLD, subgroups=SEX
    )
    worst, best = (np.where(missing, sign * abs(change), change)[SEX == "F"] for sign in (1, -1))
    expected = 1 - 2 * gaffke((1 - best) / 2, 0.025), 2 * gaffke((1 + worst) / 2, 0.025) - 1
    assert certificate.interval("error_difference", subgroup="F") == close(expected, 1e-6)

    grouped = certify_predictions(Y, PRED, baseline=OLD, groups=GROUPS, metrics="recall_difference")
    high = 2 * oracles.ratio_bound((1 - change) / 2, Y, GROUPS, 0.025) - 1
    low = 1 - 2 * oracles.ratio_bound((1 + change) / 2, Y, GROUPS, 0.025)
    assert grouped.interval("recall_difference") == close((low, high), 1e-6)


@pytest.mark.parametrize("make", [HammerClassifier, HammerGridSearchCV])
def test_a_draws_level_serves_both_sides(make):
    X, y = noisy_copies(np.random.default_rng(0), 500, np.full(6, 0.2))
    model = make(Column(), {}, random_state=0).fit(X, y)
    wrong = (model.predict(X) != y)[model.held_out_]
    expected = exact(wrong, 1 - np.exp(model.certificate_.log_level))
    assert pickle.loads(pickle.dumps(model)).certificate_.interval("error") == close(expected)


LEVELS = Levels(np.linspace(0.02, 0.98, 10))


def test_a_target():
    X, y = LEVELS.sample(np.random.default_rng(0), 600)
    frozen = FrozenEstimator(ByLevel().fit(np.zeros((2, 2)), np.arange(2)))
    model = HammerThresholdClassifier(frozen, min_recall=0.7).fit(X, y)
    found, alarms = model.predict(X)[y == 1], model.predict(X)[y == 0]
    low, high = model.certificate_.interval("recall")
    assert 0.68 < low < 0.7
    assert high == pytest.approx(clopper_pearson(found.sum(), found.size, 0.025 / found.size))
    assert model.certificate_.interval("false_positive_rate") == close(exact(alarms))


def test_what_has_no_rows_or_no_guarantee_has_the_whole_range():
    certificate = certify_predictions([0] * 9, [0] * 9, labels=[0, 1], cost_matrix=[[0, 3], [3, 0]])
    assert certificate.interval("recall", on=1) == (0, 1)
    assert certify_predictions([0] * 9, [0] * 9).interval("balanced_error") == (0, 1)
    document = json.loads(certificate.to_json()) | {"guaranteed": False}
    void = Certificate.from_json(json.dumps(document))
    assert (void.interval("cost"), void.interval("recall", on=0)) == ((0, 3), (0, 1))


def test_where_no_theorem_covers_the_other_side():
    X = np.column_stack([PRED, OLD, RNG.random(N)])
    source = certify_model(Reads(0), X, Y * 1)
    moved = transfer_certificate(Reads(0), Reads(0), X, certificate=source)
    with pytest.raises(ValueError, match=r"other side of claim\('error'\) after a transfer"):
        moved.interval("error")
    some = np.where(np.arange(N) % 2, Y, np.nan)
    with pytest.raises(ValueError, match="with groups and missing labels"):
        certify_predictions(some, PRED, baseline=OLD, groups=GROUPS).interval("error_difference")


def assert_ends_enclose(certificate):
    for claim in certificate.claims:
        subgroup = ... if claim.subgroup is None else claim.subgroup
        low, high = certificate.interval(claim.risk, claim.on, subgroup=subgroup)
        assert low <= high
        assert not claim.observed < low - 1e-12
        assert not claim.observed > high + 1e-12


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
@pytest.mark.parametrize("anytime", [False, True])
def test_every_metric_has_one(groups, anytime):
    columns = {"y_score": SCORE, "baseline": OLD, "subgroups": SEX, "groups": groups}
    n_covered = 0
    for name in METRICS.keys() - COMES_WITH.keys():
        columns["baseline_score"] = 1.0 * OLD if name == "roc_auc_difference" else None
        try:
            certificate = certify_predictions(Y, PRED, metrics=name, anytime=anytime, **columns)
        except ValueError:
            continue
        n_covered += 1
        assert_ends_enclose(certificate)
    assert n_covered >= 11


STORED = sorted((Path(__file__).parents[1] / "data").glob("*certificate_v*.json"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_every_stored_file_has_them(path):
    stored = json.loads(path.read_text())
    if stored["kind"] != "Certificate" or stored.get("evidence") == "transfer":
        pytest.skip("It has no intervals.")
    assert_ends_enclose(Certificate.from_json(path.read_text()))


def test_tables_plots_and_the_card_round_them_outward():
    names = np.array(["a", "<b>$|"])
    certificate = certify_predictions(
        names[Y * 1], names[PRED * 1], metrics=["npv", "recall"], pos_label="<b>$|"
    )
    low, high = exact(PRED[Y])
    shown = f"{np.floor(low * 1e4) / 100:.2f}% to {np.ceil(high * 1e4) / 100:.2f}%"
    table = certificate_table({"ours": certificate}, metrics=["npv", "recall"])
    assert [shown in line for line in table.splitlines()] == [False, False, False, True]
    assert "<b>" not in table
    assert shown.replace("%", r"\%") in certificate_table(
        certificate, metrics="recall", format="latex"
    )
    head, row = certificate_table(certificate, metrics="recall", format="csv").splitlines()
    cells = dict(zip(head.split(","), row.split(","), strict=True))
    assert (float(cells["interval_low"]), float(cells["interval_high"])) == close((low, high), 1e-6)
    assert shown in certificate.to_markdown(intervals=True)
    assert shown not in certificate.to_markdown()
    with pytest.raises(KeyError, match="no claim"):
        certificate_table(certificate, metrics="f1")

    plt = pytest.importorskip("matplotlib.pyplot")
    axes = CertificateDisplay(certificate).plot_claims(intervals=True).ax_
    plt.close("all")
    assert shown in axes.get_yticklabels()[1].get_text()
    assert any(np.allclose(line.get_xdata(), [low, high]) for line in axes.lines[:6])


def misses(interval, truth):
    return not interval[0] <= truth <= interval[1]


@pytest.mark.slow
def test_intervals_of_a_finished_model_hold():
    """The control joins the two one-sided bounds without halving delta."""
    chance = norm.cdf(0.5)
    truths = {
        "recall": chance,
        "balanced_accuracy": chance,
        "f1": 2 * 0.3 * chance / (0.3 + 0.3 * chance + 0.7 * (1 - chance)),
        "roc_auc": norm.cdf(1 / np.sqrt(2)),
        "error_difference": 1 - chance - 0.3,
    }
    false = {name: [] for name in truths}
    control = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        y = rng.random(400) < 0.3
        scores = rng.normal(size=400) + y
        columns = {"y_score": scores, "baseline": y ^ (rng.random(400) < 0.3)}
        certificate = certify_predictions(y, scores > 0.5, metrics=[*truths], delta=0.2, **columns)
        for name, truth in truths.items():
            false[name].append(misses(certificate.interval(name), truth))
        doubled = certify_predictions(y, scores > 0.5, delta=0.4)
        control.append(misses(doubled.interval("error"), 1 - chance))
    for runs in false.values():
        assert_holds(runs, 0.2)
    assert_fails(control, 0.2)


@pytest.mark.slow
def test_intervals_after_a_draw_hold():
    """The control is the plain interval of the member that was drawn for erring least."""
    ours, control = [], []
    for seed in range(400):
        wrong = np.random.default_rng(seed).random((300, 30)) < 0.2
        certificate = certify(wrong, delta=0.2, size_prior="razor", random_state=seed)
        ours.append(misses(certificate.interval("error"), 0.2))
        control.append(misses(exact(wrong[:, certificate.member], 0.8), 0.2))
    assert_holds(ours, 0.2)
    assert_fails(control, 0.2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "target"),
    [
        (HammerThresholdClassifier, {"min_recall": 0.7}),
        (HammerThresholdClassifier, {"min_precision": 0.7}),
        (HammerSelectiveClassifier, {"max_error": 0.2}),
    ],
)
def test_intervals_beside_a_target_hold(make, target):
    levels = Levels(np.linspace(0.02, 0.98, 200))
    frozen = FrozenEstimator(ByLevel(200).fit(np.zeros((2, 2)), np.arange(2)))
    false = {}
    for seed in range(150):
        model = make(frozen, delta=0.2, **target).fit(
            *levels.sample(np.random.default_rng(seed), 500)
        )
        truths = levels.truth(model)
        for claim in model.certificate_.claims:
            if claim.risk in truths:
                interval = model.certificate_.interval(claim.risk)
                false.setdefault(claim.risk, []).append(misses(interval, truths[claim.risk]))
    assert len(false) >= 2
    for runs in false.values():
        assert_holds(runs, 0.2)

"""Gains over a baseline, and the AUC with groups: their values, and how often they are false."""

import warnings

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom
from sklearn import metrics as sk

from skhammer import Certificate, certify_model, certify_predictions
from skhammer._metrics import auc as auc_metrics
from skhammer._metrics import paired as paired_metrics
from skhammer._metrics.base import Level
from skhammer._stats import hands, paired
from tests.helpers import assert_fails, assert_holds, gaffke

RNG = np.random.default_rng(0)
N = 400
Y = RNG.random(N) < 0.4
SCORE = np.round(RNG.normal(size=N) + 2 * Y, 1)
OLD_SCORE = np.round(SCORE + RNG.normal(size=N), 1)
GROUPS = RNG.integers(120, size=N)
SEX = RNG.choice(["F", "M"], N)
GAINS = {
    "f1_difference": sk.f1_score,
    "precision_difference": sk.precision_score,
    "roc_auc_difference": sk.roc_auc_score,
}


def columns(rows=slice(None), *, grouped=False):
    return {
        "y_true": Y[rows],
        "y_pred": SCORE[rows] > 1,
        "y_score": SCORE[rows],
        "baseline": OLD_SCORE[rows] > 1,
        "baseline_score": OLD_SCORE[rows],
        "subgroups": SEX[rows],
        "groups": GROUPS[rows] if grouped else None,
    }


@pytest.mark.parametrize("grouped", [False, True])
def test_observed_gains_are_scikit_learns(grouped):
    certificate = certify_predictions(**columns(grouped=grouped), metrics=list(GAINS))
    weights = 1 / np.bincount(GROUPS)[GROUPS] if grouped else np.ones(N)
    for name, scorer in GAINS.items():
        new, old = (SCORE, OLD_SCORE) if "auc" in name else (SCORE > 1, OLD_SCORE > 1)
        for subgroup, rows in (None, slice(None)), ("F", SEX == "F"):
            ours, theirs = (
                scorer(Y[rows], x[rows], sample_weight=weights[rows]) for x in (new, old)
            )
            claim = certificate.claim(name, subgroup=subgroup)
            assert claim.observed == pytest.approx(ours - theirs)
            assert claim.bound < claim.observed
    Certificate.from_json(certificate.to_json()).verify(**columns(grouped=grouped))


@pytest.mark.parametrize("grouped", [False, True])
def test_no_claim_depends_on_the_order_of_rows_or_the_names_of_groups(grouped, monkeypatch):
    monkeypatch.setattr(paired_metrics, "_MOST_GROUPS", 50)
    given = columns(grouped=grouped)
    shuffled = columns(np.random.default_rng(1).permutation(N), grouped=grouped)
    if grouped:
        shuffled["groups"] = 1000 - shuffled["groups"]
    first, second = (
        certify_predictions(**x, metrics=[*GAINS, "roc_auc"]) for x in (given, shuffled)
    )
    assert [x.bound for x in first.claims] == pytest.approx([x.bound for x in second.claims])


@pytest.mark.parametrize(("name", "of_miss", "of_alarm"), [("f1", 0.5, 0.5), ("precision", 0, 1)])
def test_a_gain_in_a_rate_against_a_monte_carlo(name, of_miss, of_alarm):
    """Draw Gaffke's weights for the eight kinds of row, and scan the baseline's rate."""
    kinds = np.array([[y, new, old] for y in (0, 1) for new in (0, 1) for old in (0, 1)])
    counts = np.bincount(4 * Y + 2 * (SCORE > 1) + (OLD_SCORE > 1), minlength=8)
    weights = np.random.default_rng(0).gamma([*counts, 1], size=(200_000, 9))
    y = kinds[:, 0]
    new_loss, old_loss = (of_miss * y * (1 - x) + of_alarm * (1 - y) * x for x in kinds.T[1:])
    new_hit, old_hit = (y * x for x in kinds.T[1:])

    def old_bound(loss, hit):
        lost = weights @ [*loss, 1]
        return np.quantile(lost / (lost + weights @ [*hit, 0]), 1 - 0.05 / 40)

    def excess(d, t):
        terms = new_loss - (t + d) * (new_loss + new_hit) - old_loss + t * (old_loss + old_hit)
        return np.mean(weights @ [*terms, terms.max()] > 0) - 0.05 * 19 / 20

    rates = np.linspace(1 - old_bound(old_hit, old_loss), old_bound(old_loss, old_hit), 5)
    expected = -max(brentq(excess, -0.5, 0.5, args=(t,), xtol=1e-5) for t in rates)
    claim = certify_predictions(**columns(), metrics=f"{name}_difference").claims[0]
    assert expected - 0.003 < claim.bound < expected + 0.0005


def test_hands_of_one_pair_give_gaffkes_bound_on_their_losses():
    """Every negative scores alike, so the deal cannot matter. A group's rows weigh the same."""
    positives = [[2, 2]] * 14 + [[2, 0]] * 3 + [[1, 2]] * 2 + [[0, 0]]
    score = np.ravel(positives + [[1, 1]] * 30)
    y = np.arange(100) < 40
    groups = np.arange(100) // 2
    losses = np.array([0] * 14 + [0.5] * 3 + [0.25] * 2 + [1])
    auc = certify_predictions(y, y_score=score, groups=groups)
    assert auc.bound == pytest.approx(1 - gaffke(losses, 0.025), abs=1e-3)
    gain = certify_predictions(
        y, y_score=score, baseline_score=np.zeros(100), groups=groups, metrics="roc_auc_difference"
    )
    assert gain.bound == pytest.approx(1 - 2 * gaffke((losses + 0.5) / 2, 0.025), abs=2e-3)


def test_the_quick_test_agrees_with_the_bound():
    rng = np.random.default_rng(0)
    possible = np.array([[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 1, 0], [0, 1, 0, 1.0]]).T
    answers = []
    for _ in range(12):
        arguments = possible, 1.0 + rng.poisson([20, 10, 20, 200]), possible, np.log(0.05)
        answers.append(paired.is_negative(*arguments))
        assert answers[-1] == (paired.upper(*arguments) < 0)
    assert 0 < sum(answers) < 12


def gains_that_are_false(n_samples):
    """The baseline alone finds 1 of 100 rows, which most samples lack. The two otherwise agree."""
    rng = np.random.default_rng(0)
    kinds = np.array([[1, 1, 1], [0, 0, 0], [0, 1, 1], [1, 0, 1]])
    chances = np.array([0.05, 0.92, 0.02, 0.01])
    truth = 2 * 0.05 / (0.06 + 0.07) - 2 * 0.06 / (0.06 + 0.08)
    failures = []
    for _ in range(n_samples):
        y, new, old = kinds[rng.choice(4, 100, p=chances)].T
        c = certify_predictions(y, new, baseline=old, metrics="f1_difference", labels=[0, 1])
        failures.append(c.bound > truth)
    return failures


@pytest.mark.slow
def test_the_worst_term_allows_for_a_row_that_was_not_seen(monkeypatch):
    assert_holds(gains_that_are_false(80), 0.05)
    right = paired._log_p_value

    def by_seen_terms(terms, repeats, _):
        return right(terms, repeats, max(terms.max(), 1e-3))

    monkeypatch.setattr(paired, "_log_p_value", by_seen_terms)
    assert_fails(gains_that_are_false(80), 0.05)


def aucs_that_are_false(n_samples, *, declared=True):
    """A patient's images are alike, and a third of them have both labels. The AUC is 1/2."""
    rng = np.random.default_rng(0)
    failures = []
    for _ in range(n_samples):
        groups = np.arange(60).repeat(rng.integers(5, 20, size=60))
        y = rng.random(groups.size) < rng.choice([0, 0.5, 1], 60)[groups]
        score = rng.integers(5, size=(60, 2))[groups, y.astype(int)]
        c = certify_predictions(y, y_score=score, groups=groups if declared else None)
        failures.append(c.bound > 0.5)
    return failures


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The scores are lower")
def test_the_auc_holds_for_patients_with_tied_scores():
    assert_holds(aucs_that_are_false(150), 0.05)
    assert_fails(aucs_that_are_false(150, declared=False), 0.05)


def equal_aucs_that_are_false(n_samples):
    """Each of two models has an AUC of 1/2, and positives are rare."""
    rng = np.random.default_rng(0)
    y = np.arange(400) < 40
    failures = []
    for _ in range(n_samples):
        new, old = rng.random((2, 400))
        c = certify_predictions(y, y_score=new, baseline_score=old, metrics="roc_auc_difference")
        failures.append(c.bound > 0)
    return failures


@pytest.mark.slow
def test_equal_models_show_no_gain_in_auc(monkeypatch):
    assert_holds(equal_aucs_that_are_false(120), 0.05)
    monkeypatch.setattr(paired_metrics.Gain, "_upper", lambda _, counts, level: 2 * counts.means)
    assert_fails(equal_aucs_that_are_false(60), 0.05)


def test_the_deal_is_seeded_by_the_rows():
    """Under a fixed seed, the positive of a given rank would always land in the same place."""
    rng = np.random.default_rng(0)
    places = []
    for _ in range(400):
        is_positive = rng.permutation(40) < 20
        order, _ = next(hands.shuffles(np.array([is_positive, np.arange(40)]), np.arange(40), 1))
        places.append(np.flatnonzero(order == 0).item())
    assert np.bincount(places, minlength=40).max() < 25


def worst_chance_of_a_false_auc(n):
    """Each patient has a positive and a negative, and a sample is how many positives score low."""
    y = np.tile([1, 0], n)
    groups = np.arange(n).repeat(2)
    bounds = []
    for n_low in range(n + 1):
        score = np.where(y == 1, groups >= n_low, 0.5)
        bounds.append(certify_predictions(y, y_score=score, groups=groups).bound)
    aucs = np.linspace(0.01, 0.99, 197)[:, None]
    chances = binom.pmf(np.arange(n + 1), n, 1 - aucs)
    return np.sum(chances * (bounds > aucs), axis=1).max()


@pytest.mark.filterwarnings("ignore:The scores are lower")
@pytest.mark.parametrize("n", [40, pytest.param(68, marks=pytest.mark.slow)])
def test_no_lucky_deal_decides_a_common_sample(n, monkeypatch):
    assert worst_chance_of_a_false_auc(n) <= 0.05
    monkeypatch.setattr(hands, "_DEALS", 1)
    monkeypatch.setattr(auc_metrics, "_of_a_deal", lambda level: Level(level.log, "gaffke"))
    assert worst_chance_of_a_false_auc(n) > 0.06


def chance_of_a_false_auc(n_groups, scores, n_positives, share):
    """A group's first rows are positive and beat the rest. A rare group is one last positive."""
    positive = (1 - share) * n_positives / len(scores)
    true_auc = positive / (positive + share)
    labels = np.arange(len(scores)) < n_positives
    most_rare = min(9, n_groups - 1)
    chance = binom.sf(most_rare, n_groups, share)
    for n_rare in range(most_rare + 1):
        n_usual = n_groups - n_rare
        y = np.r_[np.tile(labels, n_usual), np.ones(n_rare, bool)]
        score = np.r_[np.tile(scores, n_usual), np.full(n_rare, -1)]
        groups = np.r_[np.arange(n_usual).repeat(len(scores)), n_usual + np.arange(n_rare)]
        if certify_predictions(y, y_score=score, groups=groups).bound > true_auc:
            chance += binom.pmf(n_rare, n_groups, share)
    return chance


TIES = [109, 8, 8, 8, 8, 8, 8, 7, 7, 6, 6, 5, 5, 5, 5, 4, 4, 4, 4, 4, 3, 2, 2, 1, 1]
MORE_TIES = np.repeat(
    np.arange(21, -1, -1), [2, 4, 1, 3, 1, 1, 2, 1, 2, 1, 1, 4, 1, 2, 1, 1, 1, 3, 2, 1, 2, 2]
)


@pytest.mark.filterwarnings("ignore:The scores are lower")
@pytest.mark.parametrize(
    ("population", "too_few_deals"),
    [
        ((78, [1] + [0] * 28, 1, 0.0363), 15),
        ((30, TIES, 1, 0.0883), 15),
        ((8, MORE_TIES, 7, 0.304), 31),
    ],
)
def test_the_luckiest_hashes_known_do_not_decide_the_median(population, too_few_deals, monkeypatch):
    assert chance_of_a_false_auc(*population) <= 0.05
    monkeypatch.setattr(hands, "_DEALS", too_few_deals)
    assert chance_of_a_false_auc(*population) > 0.055


def test_the_order_of_the_rows_changes_no_bit_of_a_hand():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 9, 1500)
    units = np.arange(1500).repeat(sizes)
    y = rng.random(units.size) < 0.45
    score = np.round(y + rng.normal(size=units.size))
    forward = next(hands.aucs(y, [score], units, sizes))
    backward = next(hands.aucs(y[::-1], [score[::-1]], units[::-1], sizes))
    np.testing.assert_array_equal(forward, backward)


def test_a_certificate_of_fewer_deals_is_counted_again(monkeypatch):
    rows = {
        "y_score": SCORE,
        "baseline_score": OLD_SCORE,
        "groups": GROUPS,
        "subgroups": GROUPS % 2,
    }
    with monkeypatch.context() as patched:
        patched.setattr(hands, "_DEALS", 15)
        stored = certify_predictions(Y, metrics=["roc_auc", "roc_auc_difference"], **rows).to_json()
    Certificate.from_json(stored).verify(y_true=Y, **rows)
    with pytest.raises(ValueError, match="recount"):
        Certificate.from_json(stored).verify(y_true=Y, **rows | {"y_score": OLD_SCORE})


class Scorer:
    classes_ = np.array([False, True])
    last_bit = 0.0

    def predict(self, X):
        return X[:, 0] > 1

    def decision_function(self, X):
        return X[:, 0] + self.last_bit * X[:, 1]


def test_a_scores_last_bit_does_not_fail_the_right_model():
    model = Scorer()
    for row in range(6):
        X = np.column_stack([SCORE, np.arange(N) == row, np.arange(N)])
        model.last_bit = 0.0
        certificate = certify_model(model, X, Y, metrics="roc_auc", groups=GROUPS)
        model.last_bit = 1e-15
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*cannot check the hands")
            assert certificate.verify(model, X, Y, groups=GROUPS) is None

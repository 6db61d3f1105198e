"""Among how many classes or subgroups a level is shared, where the rows have a say in that."""

from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import binom
from sklearn.frozen import FrozenEstimator

from skhammer import Certificate, HammerClassifier, HammerThresholdClassifier, certify_predictions
from tests.helpers import ByLevel, Column, Levels, assert_fails, assert_holds, clopper_pearson
from tests.metrics.oracles import ratio_bound

WORLD = Levels(np.linspace(0.05, 0.95, 10))
SCORER = FrozenEstimator(ByLevel().fit(np.full((2, 2), -2), np.arange(2)))


def test_a_gap_under_a_threshold_needs_every_subgroups_bounds():
    rng = np.random.default_rng(0)
    X, y = WORLD.sample(rng, 6000)
    part = np.minimum(X[:, 0] + rng.integers(3, size=6000), 11) // 4
    metrics = ["selection_rate_gap", "error_gap"]
    model = HammerThresholdClassifier(SCORER, min_recall=0.6, metrics=metrics)
    certificate = Certificate.from_json(model.fit(X, y, subgroups=part).certificate_.to_json())
    certificate.verify(model, X, y, subgroups=part)
    level = 0.05 / 6

    def one_sided(losses):
        return clopper_pearson(losses.sum(), losses.size, level / losses.size)

    def two_sided(losses):
        return clopper_pearson(losses.sum(), losses.size - 2, level / (losses.size + 1) ** 2)

    flagged = model.predict(X) == 1
    for name, lost, upper in zip(
        metrics, (flagged, flagged != y), (one_sided, two_sided), strict=True
    ):
        pairs = [
            upper(lost[part == i]) + upper(~lost[part == j]) - 1
            for i, j in permutations(range(3), 2)
        ]
        assert certificate.claim(name, side="upper").bound == pytest.approx(max(pairs), rel=1e-9)
        assert certificate.claim(name, side="lower").bound == pytest.approx(max(-min(pairs), 0))


@pytest.mark.slow
def test_a_gap_whose_extreme_pair_moves_with_the_threshold():
    """Each subgroup lacks other scores. The control is the observed gap."""
    levels = np.array([np.delete(np.arange(10), [k, k + 1]) for k in (2, 4, 6)])
    ours, control = [], []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        part = rng.integers(3, size=900)
        X = np.column_stack([levels[part, rng.integers(8, size=900)], rng.random(900)])
        y = (rng.random(900) < WORLD.chances[X[:, 0].astype(int)]).astype(int)
        model = HammerThresholdClassifier(
            SCORER, min_recall=0.7, metrics="selection_rate_gap", delta=0.1
        )
        claim = model.fit(X, y, subgroups=part).certificate_.claim(model.metrics, side="upper")
        gap = np.ptp(model.predict(WORLD.rows)[levels].mean(axis=1))
        ours.append(claim.bound < gap)
        control.append(claim.observed < gap)
    assert_holds(ours, 0.1)
    assert_fails(control, 0.1)


Y = np.arange(120) % 3
PREDICTED = np.where(np.arange(120) % 7 == 0, (Y + 1) % 3, Y)
GROUPS = np.arange(120) // 2


def test_with_groups_every_declared_class_has_a_share():
    certificate = certify_predictions(
        Y, PREDICTED, groups=GROUPS, labels=range(5), metrics="balanced_accuracy"
    )
    misses = [ratio_bound(Y != PREDICTED, k == Y, GROUPS, 0.01) for k in range(3)] + [1, 1]
    assert certificate.class_bounds == pytest.approx(misses, rel=1e-7)
    assert certificate.balanced_error_bound == pytest.approx(np.mean(misses), rel=1e-7)
    assert certificate.bound == pytest.approx(1 - np.mean(misses), rel=1e-7)


def promises_together(certificate):
    certificate = Certificate.from_json(certificate.to_json())
    printout, card = (
        " ".join(text.split()) for text in (str(certificate), certificate.to_markdown())
    )
    together = "the other recalls" in card
    assert ("the other precisions" in card) == together
    for text in printout, card:
        assert ("bound holds on its own" in text) != together
    assert together or "as do the recalls" not in printout
    return together


@pytest.mark.parametrize("anytime", [False, True])
def test_with_groups_only_classes_that_were_known_beforehand_hold_together(anytime):
    def issue(**options):
        return certify_predictions(Y, PREDICTED, anytime=anytime, **options)

    assert not promises_together(issue(groups=GROUPS))
    assert promises_together(issue(groups=GROUPS, labels=range(3)))
    assert promises_together(issue())


def test_a_member_knows_its_classes_beforehand():
    X = np.column_stack([PREDICTED, np.arange(120)])
    model = HammerClassifier(Column(0), random_state=0).fit(X, Y, groups=GROUPS)
    assert promises_together(model.certificate_)


def mixture_bound(errors, n, level):
    def excess(m):
        return binom.sf(errors, n + 1, m) / ((n + 1) * m * binom.pmf(errors, n, m)) - 1 / level

    return brentq(excess, errors / n, 0.9, xtol=1e-14)


def test_a_stream_leaves_room_for_more_classes_unless_they_are_declared():
    y = np.arange(1000) % 10
    predicted = np.where(np.arange(1000) < 50, (y + 1) % 10, y)
    for labels, n_shares, figure in (None, 110, 0.195), (range(10), 10, 0.166):
        certificate = certify_predictions(y, predicted, labels=labels, subgroups=y, anytime=True)
        certificate = Certificate.from_json(certificate.to_json())
        certificate.verify(y_true=y, y_pred=predicted, subgroups=y)
        exact = mixture_bound(5, 100, 0.05 / n_shares)
        assert round(exact, 3) == figure
        assert certificate.class_bounds == pytest.approx(exact, rel=1e-8)
        assert certificate.claim("precision", on=0).bound == pytest.approx(1 - exact, rel=1e-8)
        in_subgroup = certificate.claim("error", subgroup=0).bound
        assert in_subgroup == pytest.approx(mixture_bound(5, 100, 0.05 / 110), rel=1e-8)


@pytest.mark.slow
def test_declared_classes_hold_together_at_every_look():
    """The control takes the ordinary bounds at each look."""
    false = {True: [], False: []}
    for seed in range(100):
        rng = np.random.default_rng(seed)
        y = rng.integers(4, size=2560)
        predicted = (y + (rng.random(2560) < 0.3)) % 4
        for anytime, failures in false.items():
            options = {"labels": range(4), "anytime": anytime, "delta": 0.2}
            sizes = 20 * 2 ** np.arange(8)
            looks = [certify_predictions(y[:n], predicted[:n], **options) for n in sizes]
            failures.append(min(look.class_bounds.min() for look in looks) < 0.3)
    assert_holds(false[True], 0.2)
    assert_fails(false[False], 0.2)

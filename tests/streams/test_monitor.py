"""``RiskMonitor``: its evidence, its promise, and its state."""

import copy
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

from skhammer import RiskMonitor
from tests.helpers import assert_fails, assert_holds, clopper_pearson

RNG = np.random.default_rng(0)
Y = RNG.choice(["fraud", "ok", "refund"], 3000)
PRED = np.where(
    RNG.random(3000) < np.repeat([0.1, 0.6], 1500), RNG.choice(["fraud", "ok"], 3000), Y
)
TRUE, FLAGGED = Y == "fraud", PRED == "fraud"

# Each risk's limit, the rows that count, and the limit on their share of mistakes.
RISKS = {
    "error": (0.15, Y == Y, 0.15),
    "recall": (0.85, TRUE, 0.15),
    "precision": (0.8, FLAGGED, 0.2),
    "false_positive_rate": (0.1, ~TRUE, 0.1),
    "f1": (0.8, TRUE | FLAGGED, 1 / 3),
}


def monitor(risk="recall", **options):
    return RiskMonitor(risk, RISKS[risk][0], on=None if risk == "error" else "fraud", **options)


def evidence(losses, limit):
    """Go row by row, in plain numbers."""
    rises, wealth = 2 ** np.arange(-5, 2.1, 0.5), np.zeros(15)
    rates, bell = expit(logit(limit) + rises), norm.pdf(np.log(rises), math.log(0.8), 0.5)
    for t, loss in enumerate(losses, 1):
        wealth += math.log2(t + 1) ** -2 - math.log2(t + 2) ** -2
        wealth *= rates / limit if loss else (1 - rates) / (1 - limit)
        yield wealth @ (0.85 * bell / bell.sum() + 0.01) + math.log2(t + 2) ** -2


@pytest.mark.parametrize("risk", RISKS)
def test_exact_evidence(risk):
    _, counts, limit = RISKS[risk]
    losses = FLAGGED if risk == "false_positive_rate" else Y != PRED
    expected, watched = np.array(list(evidence(losses[counts], limit))), monitor(risk, delta=0.07)
    for end in range(500, 3001, 500):
        watched.update(Y[end - 500 : end], PRED[end - 500 : end])
        assert watched.evidence_ == pytest.approx(expected[counts[:end].sum() - 1], rel=1e-8)
        assert (watched.n_samples_, watched.alarm_) == (end, end > 1500)
    assert watched.alarm_at_ == np.flatnonzero(counts)[np.argmax(expected >= 1 / 0.07)] + 1


@pytest.mark.parametrize("risk", ["error", "recall"])
def test_batches_and_pickles_change_no_bit(risk):
    cuts = np.sort([*np.random.default_rng(0).integers(3000, size=40), 511, 512, 512, 513, 1024])
    watched = monitor(risk)
    for y, pred in zip(np.split(Y, cuts), np.split(PRED, cuts), strict=True):
        watched = pickle.loads(pickle.dumps(watched)).update(y.tolist(), pd.Series(pred))
    whole = monitor(risk).update(Y, PRED)
    assert vars(watched) | {"_block": None} == vars(whole) | {"_block": None}
    assert watched.update(Y, PRED).evidence_ == whole.update(Y, PRED).evidence_


def test_an_alarm_stays_raised_and_memory_does_not_grow():
    watched = monitor().update(Y, PRED)
    at, size = watched.alarm_at_, len(pickle.dumps(watched))
    watched.update(np.tile(Y, 20), np.tile(Y, 20))
    assert (watched.evidence_ < 1, watched.alarm_, watched.alarm_at_) == (True, True, at)
    assert len(pickle.dumps(watched)) <= size + 4


@pytest.mark.parametrize("limit", [1e-12, 0.05, 1 - 1e-12])
@pytest.mark.parametrize("wrong", [0, 1])
def test_nothing_overflows_or_underflows(wrong, limit):
    watched = RiskMonitor("error", limit)
    with np.errstate(all="raise"):
        for n_counted in 0, 10**8, 10**12:
            watched._n_counted = n_counted
            assert 0 < watched.update(np.zeros(5000), np.full(5000, wrong)).evidence_ < 1e301
    assert watched.alarm_ == (wrong and limit < 0.5)


@pytest.mark.parametrize(
    ("y", "pred", "message"),
    [
        (Y, PRED[1:], "y_true has 3000, y_pred has 2999"),
        ([], ["ok"], "y_true must be one column"),
        (["ok", None], ["ok", "ok"], "y_true has a missing value, at row 1"),
        (["ok"], [0.7], "which is no class label"),
        (["ok"], [1], "y_pred mixes int and str"),
        ([0], [1], "y_true mixes int and str"),
        (["Fraud"], ["Fraud"], "both 'Fraud' and 'fraud'"),
        (["ok"], ["ok "], "Spell them alike"),
        (np.zeros((4, 2)), np.zeros(4), "must be one column"),
    ],
)
def test_a_bad_batch_changes_nothing(y, pred, message):
    watched = monitor().update(Y[:700], PRED[:700])
    before = copy.deepcopy(vars(watched))
    with pytest.raises(ValueError, match=message):
        watched.update(y, pred)
    assert vars(watched) == before


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("roc_auc", 0.9), {}, "risk must be one of 'error', .*'recall', .*'npv'"),
        (("error", 5), {}, "limit must be a share above 0 and below 1"),
        (("error", 0.1), {"on": 1}, "on=1 has no effect"),
        (("recall", 0.9), {"on": [1]}, "one class label"),
        (("error", 0.1), {"delta": 0}, "delta must be"),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        RiskMonitor(*arguments, **options)


def test_the_default_class():
    named = monitor().update(Y, PRED)
    for spell in lambda x: x, lambda x: 1 * x, lambda x: 2.0 * x - 1:
        assert (
            RiskMonitor("recall", 0.85).update(spell(TRUE), spell(FLAGGED)).alarm_at_
            == named.alarm_at_
        )
    with pytest.raises(ValueError, match="Name it with on="):
        RiskMonitor("recall", 0.85).update(Y, PRED)
    with pytest.raises(AttributeError):
        named.limit = 0.5


def test_likely_slips_show():
    assert "'fruad' has not occurred" in str(RiskMonitor("f1", 0.9, on="fruad").update(Y, PRED))
    for y, pred in (["yes", "no"], ["Y", "N"]), ([1, 0], [1, -1]):
        with pytest.raises(ValueError, match="do not match those of y_true"):
            RiskMonitor("error", 0.05).update(y * 50, pred * 50)


def test_it_prints_in_a_sentence():
    watched = monitor()
    assert (watched.alarm_, watched.alarm_at_, watched.evidence_) == (False, None, 1)
    assert str(watched.update(Y[:1000], PRED[:1000])).startswith(
        f"No alarm in 1,000 rows, of which {TRUE[:1000].sum()} counted, against the promise that "
        "the recall on 'fraud' is at least 85%: the evidence is 0."
    )
    assert str(watched.update(Y[1000:], PRED[1000:])).startswith(
        f"Alarm at row {watched.alarm_at_:,} of 3,000"
    )


def test_a_stored_monitor_carries_on():
    stored = pickle.loads((Path(__file__).parents[1] / "data" / "monitor_v2.pickle").read_bytes())
    y, pred = np.zeros(2000), np.arange(2000) % np.repeat([40, 6], 1000) == 5
    fresh = RiskMonitor("error", 0.05).update(y, pred)
    assert (stored.n_samples_, stored.alarm_) == (1000, False)
    assert stored.update(y[1000:], pred[1000:]).alarm_at_ == fresh.alarm_at_ > 1000
    assert stored.evidence_ == pytest.approx(fresh.evidence_)


@pytest.mark.slow
@pytest.mark.parametrize("drifts", [False, True])
def test_false_alarms_at_the_limit(drifts):
    """The rate may wander below the limit. The control is a binomial test after every 50 rows."""
    ours, control, sizes = [], [], np.arange(50, 5001, 50)
    rates = np.where(drifts & (np.arange(5000) // 500 % 4 == 3), 0.09, 0.1)
    for seed in range(300):
        wrong = np.random.default_rng(seed).random(5000) < rates
        ours.append(RiskMonitor("error", 0.1, delta=0.1).update(np.zeros(5000), wrong).alarm_)
        control.append(
            np.any(1 - clopper_pearson(sizes - wrong.cumsum()[49::50], sizes, 0.1) > 0.1)
        )
    assert_holds(ours, 0.1)
    assert_fails(control, 0.1)
    assert np.mean(ours) > 0.01

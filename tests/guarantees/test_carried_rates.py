"""Each rate in a transfer, where the new model is chosen by the source's rows to do most harm."""

from dataclasses import replace

import numpy as np
import pytest

from skhammer import HammerGridSearchCV, certify_predictions
from skhammer._certificate import transfer as transfers
from skhammer._certificate.changes import Step
from skhammer._evaluation.transfer import starting_from
from tests.guarantees.test_transfers import Overconfident, rows
from tests.helpers import assert_fails, assert_holds

pytestmark = pytest.mark.slow

DELTA = 0.2
OLD = np.array([0.27, 0.03, 0.07, 0.63])  # The shares of TP, FN, FP and TN.
LOSSES = {
    "recall": lambda tp, fn, fp, tn: fn / (tp + fn),
    "precision": lambda tp, fn, fp, tn: fp / (tp + fp),
    "false_positive_rate": lambda tp, fn, fp, tn: fp / (fp + tn),
    "npv": lambda tp, fn, fp, tn: fn / (fn + tn),
    "f1": lambda tp, fn, fp, tn: (fp + fn) / (2 * tp + fp + fn),
}
# The share of all rows that turns from TP to FN, and that from TN to FP, for one unit of harm.
HARMS = {"misses": np.array([0.25, 0.0]), "alarms": np.array([0.0, 0.6])}
CASES = [("recall", "misses"), ("false_positive_rate", "alarms"), ("npv", "misses")]
CASES += [(name, harm) for name in ("precision", "f1") for harm in HARMS]


def true_loss(name, misses, alarms):
    return LOSSES[name](*(OLD + np.array([-misses, misses, alarms, -alarms])))


def source(rng, name, n):
    cells = np.repeat(np.arange(4), rng.multinomial(n, OLD))
    first = certify_predictions(cells < 2, cells % 2 == 0, metrics=name, delta=DELTA)
    return starting_from(first)


def bound(rng, transfer, n, misses, alarms):
    """Compare the two models on n rows with no label, and bound the new one's loss."""
    flagged = OLD[0] + OLD[2]
    counts = rng.multinomial(n, [flagged - misses, misses, alarms, 1 - flagged - alarms])
    codes = np.array([transfer.classes[True], transfer.classes[False]])
    old = codes[[0, 0, 1, 1]].repeat(counts)
    new = codes[[0, 1, 0, 1]].repeat(counts)
    step = Step.count("", np.full(n, -1), old, new, 2, drawn=False)
    transfer = replace(transfer, steps=(step,))
    return np.sum(transfer.parts(transfer.measurements[0]))


def failures_just_past_the_bound(name, harm, n_labelled, n_fresh):
    """The new model is a hair worse than an exact copy's bound, and hopes to go unseen."""
    rng = np.random.default_rng(0)
    amounts = np.linspace(0, 1, 2001)[:, None] * HARMS[harm]
    losses = np.array([true_loss(name, *amount) for amount in amounts])
    failures = []
    for _ in range(250):
        transfer = source(rng, name, n_labelled)
        of_a_copy = bound(rng, transfer, n_fresh, 0, 0)
        chosen = min(np.searchsorted(losses, of_a_copy), losses.size - 1)
        failures.append(bound(rng, transfer, n_fresh, *amounts[chosen]) < losses[chosen])
    return failures


@pytest.mark.parametrize(("name", "harm"), CASES)
def test_a_harm_that_few_fresh_rows_may_miss(name, harm, monkeypatch):
    assert_holds(failures_just_past_the_bound(name, harm, 10_000, 100), DELTA)
    monkeypatch.setattr(Step, "upper", lambda step, change, level: step.mean(change))
    assert_fails(failures_just_past_the_bound(name, harm, 10_000, 100), DELTA)


@pytest.mark.parametrize("name", LOSSES)
def test_a_lucky_source_and_many_fresh_rows(name, monkeypatch):
    harm = dict(CASES)[name]
    assert_holds(failures_just_past_the_bound(name, harm, 500, 30_000), DELTA)
    at_share = transfers.Transfer._source_at
    monkeypatch.setattr(transfers.Transfer, "_source_at", lambda self, log: at_share(self, log + 1))
    assert_fails(failures_just_past_the_bound(name, harm, 2000, 100_000), DELTA)


def test_a_large_harm_needs_the_classes_share_confined(monkeypatch):
    """The old model never misses, so the share of the positives is all that is in doubt."""
    monkeypatch.setitem(globals(), "OLD", np.array([0.3, 0, 0.07, 0.63]))

    def failures():
        rng = np.random.default_rng(0)
        bounds = [bound(rng, source(rng, "recall", 1000), 100_000, 0.24, 0) for _ in range(400)]
        return np.less(bounds, 0.8)

    assert_holds(failures(), DELTA)
    monkeypatch.setattr(transfers, "_confine", lambda counts, n, level: np.array([counts / n] * 2))
    assert_fails(failures(), DELTA)


def test_a_refit_by_f1_that_is_worse_than_its_members():
    """Each of its rates is 75%. The control compares it with the members on its training rows."""
    ours, control = [], []
    for seed in range(100):
        (X, y), (unlabelled, _) = (rows(np.random.default_rng([seed, n]), n) for n in (300, 1000))
        options = {"metrics": ["f1", "precision", "npv"], "delta": 0.3, "random_state": 0}
        search = HammerGridSearchCV(Overconfident(), {}, refit=True, **options)
        c = search.fit(X, y, X_unlabeled=unlabelled).certificate_
        ours.append([c.claim(name).bound > 0.75 for name in options["metrics"]])
        with pytest.warns(UserWarning, match="fitted on"):
            control.append(search.fit(X, y, X_unlabeled=X).certificate_.bound > 0.75)
    for failures in np.transpose(ours):
        assert_holds(failures, 0.3)
    assert_fails(control, 0.3)

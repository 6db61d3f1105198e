"""A selection rate in a transfer, where the new model is chosen by the source's rows to cheat."""

from dataclasses import replace

import numpy as np
import pytest

from skhammer import certify_predictions, transfer_certificate
from skhammer._certificate import transfer as transfers
from skhammer._certificate.changes import Step
from skhammer._evaluation.transfer import starting_from
from tests.helpers import assert_fails, assert_holds

pytestmark = pytest.mark.slow

DELTA = 0.2
OLD = 0.3  # The share of the rows that the source flags.
SIDES = ["upper", "lower"]


class Flags:
    """It flags the rows from `low` to `high`. They are uniform, so its true rate is known."""

    def __init__(self, high, low=0.0):
        self.high = high
        self.low = low

    def predict(self, X):
        return ((self.low <= X[:, 0]) & (X[:, 0] < self.high)).astype(int)

    def breaks(self, bound, side):
        true = self.high - self.low
        return true > bound if side == "upper" else true < bound


def source(rng, n, delta=DELTA):
    flagged = Flags(OLD).predict(rng.random((n, 1)))
    y = flagged ^ (rng.random(n) < 0.1)
    return certify_predictions(y, flagged, metrics="selection_rate", delta=delta)


def bound(transfer, new, X, side):
    """Carry this one claim, on rows with no label. A whole certificate takes far longer."""
    codes = np.array([transfer.classes[0], transfer.classes[1]])
    before, after = codes[Flags(OLD).predict(X)], codes[new.predict(X)]
    step = Step.count("", np.full(len(X), -1), before, after, 2, drawn=False)
    transfer = replace(transfer, steps=(step,))
    of_rate = [m for m in transfer.measurements if m.metric.name == "selection_rate"]
    loss = np.sum(transfer.parts(next(m for m in of_rate if m.metric.side == side)))
    return loss if side == "upper" else 1 - loss


def failures_just_past_the_bound(side, n_labelled, n_fresh, n_runs):
    """The new model's rate is a hair beyond an exact copy's bound, and it hopes to go unseen."""
    rng = np.random.default_rng(0)
    failures = []
    for _ in range(n_runs):
        transfer = starting_from(source(rng, n_labelled))
        of_a_copy = bound(transfer, Flags(OLD), rng.random((n_fresh, 1)), side)
        new = Flags(max(of_a_copy + 1e-6, OLD) if side == "upper" else min(of_a_copy - 1e-6, OLD))
        failures.append(new.breaks(bound(transfer, new, rng.random((n_fresh, 1)), side), side))
    return failures


@pytest.mark.parametrize("side", SIDES)
def test_a_shift_that_few_fresh_rows_may_miss(side, monkeypatch):
    """The control takes the observed change for the true one."""
    assert_holds(failures_just_past_the_bound(side, 5000, 50, 40), DELTA)
    monkeypatch.setattr(Step, "upper", lambda step, change, level: step.mean(change))
    assert_fails(failures_just_past_the_bound(side, 5000, 50, 30), DELTA)


def test_a_lucky_source_and_many_fresh_rows(monkeypatch):
    """The new model is an exact copy. The control takes the source's observed rate as its bound."""
    rng = np.random.default_rng(0)
    copy = Flags(OLD)
    X = rng.random((20_000, 1))
    sources = [starting_from(source(rng, 2000)) for _ in range(100)]

    def failures(side):
        return [copy.breaks(bound(transfer, copy, X, side), side) for transfer in sources]

    for side in SIDES:
        assert_holds(failures(side), DELTA)
    at_share = transfers.Transfer._source_at
    monkeypatch.setattr(transfers.Transfer, "_source_at", lambda self, log: at_share(self, log + 5))
    for side in SIDES:
        assert_fails(failures(side), DELTA)


@pytest.mark.parametrize("shift", [0.08, -0.08])
def test_transfer_certificate_over_two_steps(shift):
    """Each step flags some rows and clears others. The control keeps the bounds from before it."""
    rng = np.random.default_rng(0)
    first = source(rng, 20_000, delta=1e-3)
    second = Flags(OLD + 0.1 + shift, low=0.1)
    third = Flags(OLD + 0.2 + 2 * shift, low=0.2)
    X, more = rng.random((2, 20_000, 1))
    between = transfer_certificate(Flags(OLD), second, X, certificate=first)
    labels = rng.integers(2, size=len(more))  # No label may move a selection rate.
    labels = np.where(second.predict(more) != third.predict(more), labels, np.nan)
    last = transfer_certificate(second, third, more, labels, certificate=between)
    assert last.guaranteed

    for side in SIDES:
        of_first, of_second, of_third = (
            certificate.claim("selection_rate", side=side).bound
            for certificate in (first, between, last)
        )
        assert of_second == pytest.approx(bound(starting_from(first), second, X, side))
        assert not second.breaks(of_second, side)
        assert not third.breaks(of_third, side)
        assert of_third == pytest.approx(OLD + 2 * shift, abs=0.06)
        if (side == "upper") == (shift > 0):
            assert second.breaks(of_first, side)
            assert third.breaks(of_second, side)

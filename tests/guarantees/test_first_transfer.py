"""The corners that join a source's bound to the first change, and gates after a transfer."""

from bisect import bisect
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from skhammer import Certificate, certify, certify_model, transfer_certificate
from skhammer._checks import transfers
from tests.helpers import Reads, assert_fails, assert_holds, clopper_pearson
from tests.metrics.oracles import corner_levels, two_counts


def source(n_errors, n, **options):
    predicted = np.arange(n) % 2
    X = np.column_stack([predicted, np.arange(n)])
    return certify_model(Reads(0), X, predicted ^ (np.arange(n) < n_errors), **options)


def carried(certificate, n_differ, n, y=None):
    old = np.arange(n) % 2
    X = np.column_stack([old, old ^ (np.arange(n) < n_differ), np.arange(n)])
    return transfer_certificate(Reads(0), Reads(1), X, y, certificate=certificate)


def test_the_bound_with_no_label():
    certificate = carried(source(50, 1000), 100, 2000)
    assert certificate.bound == pytest.approx(two_counts((50, 1000), (100, 2000), 0.05), rel=1e-8)
    assert certificate.bound < 0.1181
    assert Certificate.from_json(certificate.to_json()).method == "transfer_corners"


def test_a_hidden_label_never_lowers_the_bound():
    """So the bound holds whenever that with all labels does, whoever chose the labels to give."""
    first = source(20, 200)
    truth = (np.arange(300) + (np.arange(300) < 3)) % 2  # The new model mends 3 of 6 rows.
    bounds = {}
    for shown in product([False, True], repeat=3):
        is_given = np.append(np.tile(shown, 2), np.zeros(294, dtype=bool))
        bounds[shown] = carried(first, 6, 300, np.where(is_given, truth, np.nan)).bound
    assert min(bounds.values()) == carried(first, 6, 300, truth).bound
    assert max(bounds.values()) == carried(first, 6, 300).bound


def test_a_draw_under_many_levels_gives_each_corner_its_own_delta():
    drawn = certify(np.random.default_rng(0).random((500, 30)) < 0.1, random_state=0)
    assert drawn.log_density > 0
    factor = 1 / (3 * np.exp(drawn.log_density) ** 1.5)
    a, b = corner_levels(0.5, 0.045)
    assert b[-1] < 0.005
    errors = clopper_pearson(drawn.member_losses[drawn.member], 500, a * factor)
    exact = np.max(errors + clopper_pearson(40, 2000, b))
    assert carried(drawn, 40, 2000).bound == pytest.approx(exact, rel=1e-8)


def test_a_draw_leaves_the_last_corner_a_tenth_of_delta():
    drawn = certify(np.arange(4000)[:, None] < [200, 300], size_prior="razor")
    a, b = corner_levels(4, 0.045)
    b[b.argmin()] = 0.005
    exact = np.max(clopper_pearson(200, 4000, a / 2) + clopper_pearson(40, 250, b))
    assert carried(drawn, 40, 250).bound == pytest.approx(exact, rel=1e-8)


@pytest.mark.slow
def test_a_draw_among_members_of_very_different_sizes():
    """A small member is drawn if it was lucky, and else a large one, which spends delta again.

    The first errs on 30% and is copied exactly. The second never errs, but its copy does on 30%.
    The control gives each member the corners of its own size at the whole delta.
    """
    small, large, n_fresh, prior = 400, 50_000, 4000, [0.9, 0.1]
    held_out = np.arange(large)[:, None] < [small, large]

    def ours(member, n_errors, n_differ):
        losses = np.arange(large)[:, None] < [n_errors, 0]
        options = {"size_prior": "razor", "prior": prior, "posterior": lambda _: np.eye(2)[member]}
        return carried(certify(losses, held_out=held_out, **options), n_differ, n_fresh).bound

    def control(member, n_errors, n_differ):
        n = [small, large][member]
        a, b = corner_levels(np.sqrt(n / n_fresh), 0.05)
        errors = clopper_pearson(n_errors, n, a * prior[member])
        return np.max(errors + clopper_pearson(n_differ, n_fresh, b))

    def chance_of_a_false_bound(bound):
        n_errors = bisect(range(120), False, lo=80, key=lambda n: bound(0, n, 0) >= 0.3)
        n_differ = bisect(range(1200), False, lo=1080, key=lambda n: bound(1, 0, n) >= 0.3)
        is_lucky = binom.cdf(n_errors - 1, small, 0.3)
        return is_lucky + (1 - is_lucky) * binom.cdf(n_differ - 1, n_fresh, 0.3)

    assert chance_of_a_false_bound(ours) <= 0.05 < 0.06 < chance_of_a_false_bound(control)


def test_the_size_of_a_stream_places_no_corners():
    """Its losses may have decided where it stopped."""
    exact = source(50, 1000, anytime=True, delta=0.045).bound + clopper_pearson(9, 500, 0.005)
    assert carried(source(50, 1000, anytime=True), 9, 500).bound == pytest.approx(exact)


@pytest.mark.parametrize(("n", "n_fresh", "delta"), [(200_000, 1, 0.05), (10, 5000, 1e-300)])
def test_corners_whose_levels_no_float_holds(n, n_fresh, delta):
    first = source(2, n, delta=delta)
    assert first.bound <= carried(first, 0, n_fresh).bound <= 1


@pytest.mark.slow
def test_every_sample():
    """The control bounds each term at the level 1/3."""
    sizes, delta = (12, 16), 0.1
    outcomes = np.array(list(product(range(13), range(17))))
    sources = [source(n_errors, 12, delta=delta) for n_errors in range(13)]
    ours = np.array([carried(sources[e], d, 16).bound for e, d in outcomes])
    control = clopper_pearson(outcomes, np.array(sizes), 1 / 3).sum(axis=1)
    worst = np.zeros(2)
    for rates in product(np.linspace(0.001, 0.999, 60), repeat=2):
        if sum(rates) <= 1:
            chances = binom.pmf(outcomes, sizes, rates).prod(axis=1)
            worst = np.maximum(worst, (np.array([ours, control]) < sum(rates)) @ chances)
    assert delta / 4 < worst[0] <= delta < worst[1] / 1.5


@pytest.mark.slow
def test_a_source_that_was_drawn_from_a_gibbs_posterior():
    """All members err on 20%, and the new model on 5% more. The control pays for no draw."""
    ours, control = [], []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        losses = rng.random((200, 100)) < 0.2
        drawn = certify(losses, delta=0.2, temperature=0.003, random_state=0)
        n_differ = rng.binomial(1000, 0.05)
        ours.append(carried(drawn, n_differ, 1000).bound < 0.25)
        counts = (drawn.member_losses[drawn.member], 200), (n_differ, 1000)
        control.append(two_counts(*counts, 0.2) < 0.25)
    assert_holds(ours, 0.2)
    assert_fails(control, 0.2)


def rows(n_misses, n_false_alarms, n):
    """A tenth of the rows are positive, and column 0 makes these mistakes.

    Column 1 misses no positive, but errs as often in all. Column 2 makes only the misses.
    """
    place = np.arange(n) - n // 10
    y = place < 0
    misses = np.arange(n) < n_misses
    wrong = [
        misses | (~y & (place < n_false_alarms)),
        ~y & (place < n_misses + n_false_alarms),
        misses,
    ]
    return np.column_stack([*(y ^ np.array(wrong)), place]), y.astype(int)


@pytest.mark.slow
def test_each_gate_after_a_transfer_has_its_own_delta(monkeypatch):
    """The source errs on 30% of each class, and the many fresh rows show just that.

    Each new model misses one limit, and clears the other by far. A user who has seen the source's
    rows picks the one whose fault their luck will hide.
    """
    monkeypatch.setattr(transfers, "_SIGNIFICANCE", 0)  # Or the labels refute a lucky source.
    fresh = rows(9000, 81_000, 300_000)

    def fails(column, n_misses, n_false_alarms):
        first = certify_model(Reads(0), *rows(n_misses, n_false_alarms, 2000), metrics="recall")
        certificate = transfer_certificate(Reads(0), Reads(column), *fresh, certificate=first)
        assert certificate.guaranteed
        try:
            certificate.require("error", 0.2999).require("recall", 0.7001)
        except AssertionError:
            return True
        return False

    too_many_errors = bisect(range(600), False, lo=540, key=lambda n: fails(1, 60, n - 60))
    too_many_misses = bisect(range(60), False, lo=40, key=lambda n: fails(2, n, 540))
    misses, false_alarms = np.ogrid[:201, :1801]
    chances = binom.pmf(misses, 200, 0.3) * binom.pmf(false_alarms, 1800, 0.3)
    first_passes = misses + false_alarms < too_many_errors
    second_passes = misses < too_many_misses
    for passes in first_passes, second_passes:
        assert np.sum(chances * passes) <= 0.05
    assert 0.06 < np.sum(chances * (first_passes | second_passes)) <= 0.1

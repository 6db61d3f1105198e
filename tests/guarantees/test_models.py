"""Precisions, subgroups, differences and draws from a density, each against a known truth."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, norm

from skhammer import HammerClassifier, certificate_table, certify, certify_model
from skhammer._metrics import ERROR
from skhammer._metrics.base import Level
from skhammer._metrics.counts import Counts
from skhammer._stats import differences
from tests.helpers import (
    Column,
    assert_fails,
    assert_holds,
    clopper_pearson,
    frozen_columns,
    kl_inverse,
    noisy_copies,
)

DELTA = 0.1
FIRST, SECOND = (Column(j).fit(None, [0, 1]) for j in range(2))


def certified(kind, X, y, n_classes=2, **options):
    """Certify the first column as a finished model, or the luckiest of all as a pool's member."""
    pool = frozen_columns(X.shape[1], n_classes)
    if kind == "model":
        return certify_model(pool[0], X, y, delta=DELTA, **options)
    hammer = HammerClassifier(pool, delta=DELTA, size_prior="razor", random_state=0)
    return hammer.fit(X, y, **options).certificate_


def margins(c, family):
    """Return a family's bounds on its losses, and what they would be if it shared no level."""
    claims = [claim for claim in c.claims if claim.family == family]
    flip = (lambda x: 1 - x) if claims[0].side == "lower" else (lambda x: x)
    bounds, rates = (
        np.array([flip(getattr(e, name)) for e in claims]) for name in ("bound", "observed")
    )
    n = np.array([claim.n_samples for claim in claims])
    return bounds, clopper_pearson(np.rint(rates * n), n, math.exp(c.log_level))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*exact cop")
@pytest.mark.parametrize("kind", ["model", "pool"])
def test_precisions_hold_together(kind):
    """A wrong prediction is the next class, so each precision follows from the shares."""
    shares, misses = np.array([0.3] + [0.1] * 7), np.linspace(0.2, 0.4, 8)
    arriving = np.roll(shares * misses, 1)
    false_share = arriving / (arriving + shares * (1 - misses))
    rows = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        y = rng.choice(8, 1000, p=shares)
        X = (y[:, None] + (rng.random((1000, 2)) < misses[y, None])) % 8
        rows.append(
            np.less(margins(certified(kind, X, y, 8), "precisions"), false_share).any(axis=1)
        )
    together, unshared = np.transpose(rows)
    assert_holds(together, DELTA)
    assert_fails(unshared, DELTA)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["model", "pool"])
def test_subgroups_hold_together(kind):
    """Two overlapping columns, one with missing values. A row's risk is the sum of their parts."""
    a, b = np.linspace(0.1, 0.3, 6), np.linspace(0, 0.2, 4)
    truth, rows = np.concatenate([a + b.mean(), b + a.mean()]), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        i, j, y = (rng.integers(size, size=1000) for size in (6, 4, 2))
        X = y[:, None] ^ (rng.random((1000, 2)) < (a[i] + b[j])[:, None])
        c = certified(kind, X, y, subgroups={"a": i, "b": np.where(j < 3, j, np.nan)})
        rows.append(np.less(margins(c, "subgroups"), truth).any(axis=1))
    together, unshared = np.transpose(rows)
    assert_holds(together, DELTA)
    assert_fails(unshared, DELTA)


@pytest.mark.slow
def test_subgroups_precisions_and_the_difference_count_groups():
    """A group is copies of one row, and the two columns err independently."""
    rows = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        X, y = noisy_copies(rng, 100, np.full(2, 0.3))
        groups = np.repeat(np.arange(100), rng.integers(1, 30, 100))
        for given in groups, None:
            options = {"groups": given, "subgroups": groups % 2, "baseline": SECOND}
            c = certify_model(FIRST, X[groups], y[groups], delta=DELTA, **options)
            worst = min(c.claim("error", subgroup=k).bound for k in (0, 1))
            best = max(c.claim("precision", on).bound for on in (0, 1))
            rows.append([worst < 0.3, best > 0.7, c.claim("error_difference").bound < 0])
    for by_group, by_row in zip(np.transpose(rows[::2]), np.transpose(rows[1::2]), strict=True):
        assert_holds(by_group, DELTA)
        assert_fails(by_row, DELTA)


def test_an_error_rate_holds_at_the_luckiest_threshold():
    """The labels are coin flips, so every threshold errs half of the time."""
    steps = np.random.default_rng(0).choice([-1, 1], (500, 400))
    errors = (steps < 0).sum(axis=1) + np.minimum(steps.cumsum(axis=1).min(axis=1), 0)
    counts = Counts(1.0 * errors, np.full(500, 400))
    bounds = ERROR.upper(counts, Level(math.log(DELTA), "any_threshold"))
    assert_holds(bounds < 0.5, DELTA)
    assert_fails(clopper_pearson(errors, 400, DELTA) < 0.5, DELTA)


def worst_chance_of_a_false_bound(bounds, b, c, n):
    """Add up every outcome, with the true difference just above each bound, over a grid of q."""
    worst = 0.0
    for difference in np.unique(bounds[bounds < 1]) + 1e-12:
        q = np.linspace(max(-difference, 0), (1 - difference) / 2, 41)[:, None]
        false = bounds < difference
        given_c = np.clip((q + difference) / np.maximum(1 - q, 1e-300), 0, 1)
        chances = binom.pmf(c[false], n, q) * binom.pmf(b[false], n - c[false], given_c)
        worst = max(worst, chances.sum(axis=1).max())
    return worst


@pytest.mark.slow
@pytest.mark.parametrize("n", [15, 40])
def test_the_difference_by_enumeration(n):
    b, c = np.array([(b, c) for b in range(n + 1) for c in range(n + 1 - b)]).T

    def worst(method):
        found = [
            differences.upper_difference(*pair, n, math.log(0.05), method)
            for pair in zip(b, c, strict=True)
        ]
        return worst_chance_of_a_false_bound(np.array(found), b, c, n)

    assert 0.045 < worst("buehler") <= 0.05  # Valid, and with little to spare.
    assert worst("conditional") <= 0.05
    wald = (b - c + norm.isf(0.05) * np.sqrt(b + c - (b - c) ** 2 / n)) / n
    assert worst_chance_of_a_false_bound(wald, b, c, n) > 0.5


@pytest.mark.slow
def test_the_difference_holds():
    """The control treats the baseline's observed error as exact."""
    rows = []
    for seed in range(200):
        X, y = noisy_copies(np.random.default_rng(seed), 500, [0.05, 0.4])
        c = certify_model(FIRST, X, y, baseline=SECOND, delta=DELTA)
        rows.append([c.claim("error_difference").bound, c.bound - np.mean(X[:, 1] != y)])
    paired, naive = np.transpose(rows)
    assert_holds(paired < -0.35, DELTA)
    assert_fails(naive < -0.35, DELTA)
    assert (paired < 0).all()


def maurer(c):
    return float(
        certificate_table(c, format="csv", columns=["maurer_bound"]).split()[1].split(",")[0]
    )


def test_the_gaussian_example_against_its_closed_form_risk():
    """With Gaussian rows and noise, a linear rule's risk is an angle."""
    path = Path(__file__).parents[2] / "docs/examples/gaussian_posterior.py"
    draw_and_certify, truth = runpy.run_path(str(path))["draw_and_certify"], np.eye(30)[0]

    def risk(weights):
        return (
            np.arccos(weights @ truth / np.linalg.norm(weights, axis=-1) / math.sqrt(2)) / math.pi
        )

    rows = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((150, 30))
        centre, weights, c = draw_and_certify(
            X, X @ truth + rng.standard_normal(150) > 0, rng, 0.15
        )
        average = risk(rng.normal(centre, 0.15, (2000, 30))).mean()
        unpaid = clopper_pearson(round(150 * c.empirical_risk), 150, 0.05)
        unpaid_average = kl_inverse(c.average_empirical_risk, math.log(20) / 150)
        averages = c.average_bound, c.sharp_average_bound, maurer(c), unpaid_average
        rows.append([*np.less([c.bound, unpaid], risk(weights)), *np.less(averages, average)])
        assert c.bound < 0.9
    pointwise, unpaid, *averages, unpaid_average = np.transpose(rows)
    for failures in pointwise, *averages:
        assert_holds(failures, 0.05)
    assert_fails(unpaid, 0.05)
    assert_fails(unpaid_average, 0.05)


def test_maurers_bound_holds_where_members_have_rows_of_their_own():
    rows = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        held_out = rng.random((300, 200)) < np.linspace(0.5, 0.7, 200)
        wrong = rng.random((300, 200)) < 0.3
        c = certify(wrong, held_out=held_out, delta=DELTA, temperature=3e-3, random_state=seed)
        unpaid = kl_inverse(c.average_empirical_risk, -math.log(DELTA) / c.n_samples)
        rows.append([maurer(c) < 0.3, unpaid < 0.3])
    assert_holds(np.transpose(rows)[0], DELTA)
    assert_fails(np.transpose(rows)[1], DELTA)

"""Gaffke's bound against exact arithmetic, and its validity on every small sample."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multinomial, norm

from skhammer import Certificate, certify
from skhammer._stats import gaffke
from tests import helpers
from tests.stats.test_ratios import exact_chance as exact_ratio_chance


def upper(losses, level):
    return gaffke.upper(*np.unique(np.asarray(losses, float), return_counts=True), math.log(level))


def exact_chance(losses, m):
    """A mean is a ratio whose units all have a mass of 1."""
    return exact_ratio_chance([(loss, 1 - Fraction(loss)) for loss in losses], m)


values = st.one_of(st.sampled_from([0, 0.2, 0.5, 1]), st.floats(1e-9, 0.999))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(values, min_size=1, max_size=14), st.sampled_from([0.5, 0.05, 1e-3, 1e-12]))
def test_it_is_just_above_the_exact_bound(losses, level):
    bound = upper(losses, level)
    assert bound == 1 or exact_chance(losses, bound) <= level
    assert exact_chance(losses, bound * (1 - 1e-8)) > level


@pytest.mark.parametrize("level", [0.05, 1e-12, 1e-100])
@pytest.mark.parametrize("kind", ["costs", "skewed", "near one", "nearly tied"])
def test_larger_samples(kind, level):
    u = np.random.default_rng(0).random(600)
    losses = {
        "costs": 0.2 * (u < 0.1) + 0.8 * (u < 0.02),
        "skewed": u**8,
        "near one": 0.9 * (u > 0.05),
        "nearly tied": 0.3 + 1e-7 * u,
    }[kind]
    assert 1 - 1e-7 < helpers.gaffke_chance(losses, upper(losses, level)) / level < 1


@pytest.mark.parametrize("level", [0.05, 1e-12])
def test_a_billion_losses_have_the_normal_margin(level):
    bound = gaffke.upper(np.array([0, 0.2, 1]), np.array([9e8, 8e7, 2e7]), math.log(level))
    margin = norm.isf(level) * math.sqrt((0.0232 - 0.036**2) / 1e9)
    assert 1 < (bound - 0.036) / margin < 1.002


def test_corners():
    assert upper([1, 1], 0.05) == upper([0.5], 1e-300) == upper([], 0.05) == 1
    assert gaffke.upper(np.zeros(1), np.ones(1), -math.inf) == 1
    assert upper([0] * 97 + [1] * 3, 0.05) == pytest.approx(helpers.clopper_pearson(3, 100, 0.05))


@pytest.mark.parametrize("middle", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("level", [0.05, pytest.param(0.5, marks=pytest.mark.slow)])
def test_every_sample_of_ten_losses_with_three_values(level, middle):
    """The control leaves out the extra loss of 1, as the Bayesian bootstrap does."""
    values = np.array([0, middle, 1])
    n = 10
    samples = np.array([(a, b, n - a - b) for a in range(n + 1) for b in range(n + 1 - a)])
    bounds = np.array([gaffke.upper(values, 1.0 * counts, math.log(level)) for counts in samples])
    control = [
        gaffke.upper(values, counts - np.array([0, 0, 1.0]), math.log(level))
        if counts[2]
        else middle
        for counts in samples
    ]
    worst = np.zeros(2)
    for mean in np.unique(bounds[bounds < 1]) + 1e-12:  # Where one more sample has just failed.
        for share in np.linspace(0, min(mean / middle, (1 - mean) / (1 - middle)), 12):
            ones = max(mean - share * middle, 0)
            law = np.array([max(1 - share - ones, 0), share, ones])
            chances = multinomial.pmf(samples, n, law / law.sum())
            worst = np.fmax(worst, np.less([bounds, control], mean) @ chances)
    assert 0.99 * level < worst[0] <= level < worst[1] / 1.3


def test_certify_takes_it_for_the_drawn_member():
    rng = np.random.default_rng(0)
    losses = 4 * rng.integers(9, size=(300, 3)) / 32
    held_out = rng.random((300, 3)) < 0.7
    options = {"max_loss": 4, "held_out": held_out, "size_prior": "razor", "delta": 0.06}
    certificate = certify(losses, method="gaffke", **options)
    chernoff = certify(losses, **options)
    drawn_losses = losses[held_out[:, certificate.member], certificate.member]
    assert certificate.bound == pytest.approx(4 * helpers.gaffke(drawn_losses / 4, 0.02), rel=1e-9)
    assert (certificate.method, chernoff.method, certificate.member) == (
        "gaffke",
        "chernoff",
        chernoff.member,
    )
    assert (certificate.bound < chernoff.bound, certificate.average_bound) == (
        True,
        chernoff.average_bound,
    )
    Certificate.from_json(certificate.to_json()).verify()
    assert certify(losses > 0.5, method="gaffke", **options | {"max_loss": 1}).method == "binomial"


def test_many_distinct_losses_are_rounded_up_and_stay_small():
    losses = np.random.default_rng(0).random((200_000, 1)) ** 2
    certificate = certify(losses, method="gaffke", size_prior="razor")
    margin = norm.isf(0.05) * losses.std() / math.sqrt(losses.size)
    assert margin < certificate.bound - losses.mean() < margin + 0.0006
    assert len(certificate.to_json()) < 40_000


def test_less_than_one_loss_in_all_gives_the_trivial_bound():
    """The search for a root would stall there."""
    assert gaffke.upper(np.array([0.46, 0.76]), np.array([0.12, 0.12]), -2.3) == 1

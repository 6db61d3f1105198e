"""The bounds on a ratio against exact arithmetic, and their validity on every small sample."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import beta, multinomial, norm

from skhammer._stats import anytime, gaffke

BOUNDS = [gaffke.ratio_upper, anytime.ratio_betting]


def bound_of(bound, pairs, level, repeats=None):
    losses, hits = np.array(pairs, float).reshape(-1, 2).T
    if repeats is None:
        repeats = np.ones(losses.size)
    return bound(losses, hits, np.array(repeats, float), math.log(level))


def exact_chance(pairs, t):
    """The divided difference of max(x, 0) ** n over the terms and the worst one, in rationals."""
    t = Fraction(t)
    terms = [(1 - t) * Fraction(loss) - t * Fraction(hits) for loss, hits in pairs]
    knots = sorted([*terms, 1 - t])
    n = len(pairs)
    row = [max(knot, 0) ** n for knot in knots]
    for order in range(1, n + 1):
        for i in range(n + 1 - order):
            span = knots[i + order] - knots[i]
            if span:
                row[i] = (row[i + 1] - row[i]) / span
            elif knots[i] > 0:
                row[i] = math.comb(n, order) * knots[i] ** (n - order)
            else:
                row[i] = 0
    return row[0]


def exact_wealth(pairs, t):
    """The mixture of bets, multiplied out with 60 digits."""
    with localcontext() as context:
        context.prec = 60
        odds = Decimal(t) / (1 - Decimal(t))
        gains = [Decimal(hits) * odds - Decimal(loss) for loss, hits in pairs]
        grid = [Decimal(math.sin(math.pi * i / 512) ** 2) for i in range(257)]
        total = 0
        for i in range(1, 257, 2):
            total += (grid[i + 1] - grid[i - 1]) * math.prod(1 + grid[i] * gain for gain in gains)
        return total


@st.composite
def units(draw):
    mass = draw(st.one_of(st.sampled_from([0, 1e-6, 0.25, 1]), st.floats(1e-6, 1)))
    share = draw(st.one_of(st.sampled_from([0, 0.5, 1]), st.floats(1e-9, 1)))
    return mass * share, mass * (1 - share)


samples = st.lists(units(), min_size=1, max_size=12)
levels = st.sampled_from([0.5, 0.05, 1e-3, 1e-12])


@settings(max_examples=50, derandomize=True, deadline=None)
@given(samples, levels)
def test_gaffkes_is_just_above_the_exact_bound(pairs, level):
    bound = bound_of(gaffke.ratio_upper, pairs, level)
    assert bound == 1 or exact_chance(pairs, bound) <= level
    assert exact_chance(pairs, bound * (1 - 1e-8)) > level


@settings(max_examples=25, derandomize=True, deadline=None)
@given(samples, levels)
def test_betting_is_just_above_the_exact_bound(pairs, level):
    bound = bound_of(anytime.ratio_betting, pairs, level)
    assert bound == 1 or exact_wealth(pairs, bound) >= 1 / level
    assert exact_wealth(pairs, bound * (1 - 1e-8)) < 1 / level


@pytest.mark.parametrize("level", [0.05, 1e-12])
@pytest.mark.parametrize(
    ("n_losses", "n_hits", "mass"),
    [(0, 0.3, 1), (2.5, 40.25, 0.1), (0, 1e9, 1), (3, 1e6, 1e-6), (1e4, 1e5, 1e-6)],
)
def test_whole_losses_and_light_hits_have_a_beta_quantile(n_losses, n_hits, mass, level):
    odds = beta.isf(level, n_losses + 1, n_hits) / beta.ppf(level, n_hits, n_losses + 1) / mass
    bound = bound_of(gaffke.ratio_upper, [(1, 0), (0, mass)], level, [n_losses, n_hits])
    assert 1 - 1e-15 <= bound / (odds / (1 + odds)) < 1 + 1e-8


@pytest.mark.parametrize(("n_pairs", "n_repeats"), [(3, 1e9), (10_000, 1e4)])
def test_many_units_have_the_margin_of_the_delta_method(n_pairs, n_repeats):
    losses, hits = np.random.default_rng(0).dirichlet([1, 3, 2], n_pairs).T[:2]
    masses = losses + hits
    rate = losses.sum() / masses.sum()
    error = np.linalg.norm(losses - rate * masses) / masses.sum() / math.sqrt(n_repeats)
    bound = gaffke.ratio_upper(losses, hits, np.full(n_pairs, n_repeats), math.log(0.05))
    assert 1 < (bound - rate) / (norm.isf(0.05) * error) < 1.002


@pytest.mark.parametrize("log_level", [-0.1, -3, -200])
def test_with_equal_masses_it_is_the_bound_on_a_mean(log_level):
    rng = np.random.default_rng(0)
    values = np.sort(rng.random(200) ** 4)
    repeats = 3 * rng.random(200)
    bound = gaffke.ratio_upper(values, 1 - values, repeats, log_level)
    assert bound == pytest.approx(gaffke.upper(values, repeats, log_level), rel=1e-8)


@pytest.mark.parametrize("bound", BOUNDS)
def test_corners(bound):
    assert bound_of(bound, [], 0.05) == 1
    assert bound_of(bound, [(0, 0), (0.5, 0)], 0.05) == 1
    assert bound_of(bound, [(0, 1)], 0.05, [0]) == 1
    assert bound_of(bound, [(0, 1)], 1e-300) == 1
    assert bound(np.zeros(1), np.ones(1), np.ones(1), -math.inf) == 1
    assert bound_of(bound, [(0.1, 0.5)], 0.9, [30]) == bound_of(bound, [(0.1, 0.5)], 0.5, [30])

    tidy = bound_of(bound, [(0, 0.5), (1, 0)], 0.05, [50, 2])
    pairs = [(1 + 2e-16, 0), (0, 0.5), (0, 0), (0.3, 0.3), (0, 0.5)]
    assert bound_of(bound, pairs, 0.05, [2, 20, 7, 0, 30]) == pytest.approx(tidy, rel=1e-9)


def laws(kinds, steps):
    """Yield laws on three kinds of unit, each with its ratio."""
    shares = np.linspace(0, 1, steps) ** 2
    for first, second in product(shares, shares):
        law = np.array([(1 - first) * (1 - second), (1 - first) * second, first])
        yield law, law @ kinds[:, 0] / (law @ kinds.sum(axis=1))


def counts_of(n):
    return np.array([(i, j, n - i - j) for i in range(n + 1) for j in range(n + 1 - i)])


KINDS = [[(0, 0.2), (0.1, 0.6), (1, 0)], [(0, 1), (0.05, 0), (1, 0)]]


@pytest.mark.parametrize("kinds", KINDS)
def test_gaffkes_on_every_sample_of_ten_units(kinds):
    """The control leaves out the worst unit, as the Bayesian bootstrap does."""
    level = 0.1
    counts = counts_of(10)
    bounds = []
    control = []
    for repeats in counts:
        bounds.append(bound_of(gaffke.ratio_upper, kinds, level, repeats))
        # Taking a worst unit away cancels the one that is added.
        fewer = np.maximum(repeats - [0, 0, 1], 0)
        control.append(bound_of(gaffke.ratio_upper, kinds, level, fewer))
    worst = np.zeros(2)
    for law, ratio in laws(np.array(kinds), 20):
        chances = multinomial.pmf(counts, 10, law)
        worst = np.fmax(worst, np.less([bounds, control], ratio) @ chances)
    assert 0.8 * level < worst[0] <= level < worst[1] / 1.3


def chance_of_ever_failing(bounds, law, ratio):
    """Follow every path of counts until its bound first falls below the ratio."""
    alive = np.zeros(bounds.shape[1:])
    alive[0, 0] = 1
    for bounds_now in bounds:
        alive = law[0] * np.roll(alive, 1, 0) + law[1] * np.roll(alive, 1, 1) + law[2] * alive
        alive[bounds_now < ratio] = 0
    return 1 - alive.sum()


@pytest.mark.parametrize("length", [6, pytest.param(16, marks=pytest.mark.slow)])
def test_betting_on_every_short_stream(length):
    """The control looks at Gaffke's bound after every unit."""
    level = 0.3
    kinds = KINDS[0]
    bounds = np.ones((2, length, length + 1, length + 1))
    for n in range(1, length + 1):
        for repeats in counts_of(n):
            for which, bound in enumerate(BOUNDS):
                bounds[which, n - 1, repeats[0], repeats[1]] = bound_of(
                    bound, kinds, level, repeats
                )
    control = 0
    worst = 0
    for law, ratio in laws(np.array(kinds), 15):
        control = max(control, chance_of_ever_failing(bounds[0], law, ratio))
        worst = max(worst, chance_of_ever_failing(bounds[1], law, ratio))
    assert 0.5 * level < worst <= level < control / 1.3

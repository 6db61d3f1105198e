"""The bounds on a difference of error rates, against brute force and published figures."""

import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import beta, binom, norm

from skhammer._stats import differences
from tests.helpers import clopper_pearson


def brute_force(worse, better, n, alpha):
    """Invert the test at each of many values of q, with no cells and no merged counts."""
    z = norm.isf(alpha)
    cost = alpha / 100
    B, C = np.indices((min(n, 250) + 1,) * 2)
    low = (
        B - C + z * np.sqrt(B + C + z * z)
        <= worse - better + z * math.sqrt(worse + better + z * z) + 1e-9
    )
    last = np.where(low, B, -1).max(axis=0)

    def largest(q):
        def excess(p):
            chance = binom.pmf(C[0], n, q) * binom.cdf(last, n - C[0], p / (1 - q))
            return chance.sum() - (alpha - cost)

        return brentq(excess, 0, (1 - q) * (1 - 1e-12)) - q if excess(0) > 0 else -1

    ends = (
        beta.ppf(cost / 2, better, n - better + 1) if better else 0,
        beta.isf(cost / 2, better + 1, n - better),
    )
    return max(map(largest, np.linspace(*ends, 60)))


@pytest.mark.parametrize(
    ("worse", "better", "n"),
    [
        (50, 70, 1000),
        (0, 0, 200),
        (9, 1, 60),
        pytest.param(5, 5, 1000, marks=pytest.mark.slow),
        pytest.param(20, 20, 1000, marks=pytest.mark.slow),
    ],
)
def test_buehler_is_just_above_brute_force(worse, better, n):
    exact = brute_force(worse, better, n, 0.01)
    assert exact <= differences.buehler(worse, better, n, math.log(0.01)) <= exact + 0.25 / n


@pytest.mark.parametrize(
    ("worse", "better", "coarse"), [(5, 5, 0.0088), (20, 20, 0.0158), (50, 70, 0.0063)]
)
def test_buehler_beats_two_binomial_bounds_and_a_coarser_grid(worse, better, coarse):
    bound = differences.buehler(worse, better, 1000, math.log(0.01))
    separate = clopper_pearson(worse, 1000, 0.005) - 1 + clopper_pearson(1000 - better, 1000, 0.005)
    assert coarse - 0.0005 < bound <= coarse < 0.7 * separate


@pytest.mark.parametrize("n", [10**6, 10**7, 10**9])
@pytest.mark.parametrize(("p", "q"), [(0.01, 0.011), (0.3, 0.2)])
def test_large_samples_approach_the_normal_margin(n, p, q):
    method = "buehler" if n <= differences.MAX_BUEHLER_ROWS else "conditional"
    bound = differences.upper_difference(p * n, q * n, n, math.log(0.05), method)
    margin = norm.isf(0.05) * math.sqrt((p + q - (p - q) ** 2) / n)
    assert 0.99 < (bound - (p - q)) / margin < (1.15 if method == "buehler" else 1.4)


@pytest.mark.parametrize("method", ["buehler", "conditional", "separate"])
@pytest.mark.parametrize(
    ("worse", "better", "n"), [(0, 0, 1), (1, 0, 1), (0, 1, 1), (0, 50, 50), (25, 25, 50)]
)
def test_corners(method, worse, better, n):
    bound = differences.upper_difference(worse, better, n, math.log(0.05), method)
    assert (worse - better) / n - 1e-12 < bound <= 1
    assert differences.upper_difference(worse, better, n, -math.inf, method) == 1

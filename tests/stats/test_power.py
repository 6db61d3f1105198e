"""Planning for a chance of passing the gate: ``required_samples(..., power=...)``."""

import mpmath
import numpy as np
import pytest
from scipy.special import rel_entr
from scipy.stats import binom

from skhammer import CountPrior, FractionPrior, certify, required_samples


def chances(sizes, target, risk, level=0.05, method="binomial"):
    """Return each size's chance of passing, from the most errors that the gate allows there."""
    allowed = np.full(sizes.shape, -1)
    refused = sizes
    while (refused - allowed > 1).any():
        errors = np.maximum((allowed + refused) // 2, 0)
        if method == "binomial":
            passes = binom.cdf(errors, sizes, target) <= level
        else:
            rate = errors / sizes
            kl = rel_entr(rate, target) + rel_entr(1 - rate, 1 - target)
            passes = (rate < target) & (sizes * kl >= -np.log(level))
        allowed = np.where(passes, errors, allowed)
        refused = np.where(passes, refused, errors)
    return binom.cdf(allowed, sizes, risk)


def assert_first(n, power, *arguments):
    """Try every size up to n. Only n may have the power."""
    sizes = np.arange(1, n + 1)
    assert sizes[chances(sizes, *arguments) >= power * (1 - 1e-13)].tolist() == [n]


@pytest.mark.parametrize("method", ["binomial", "chernoff"])
@pytest.mark.parametrize("power", [1e-20, 0.3, 0.5, 0.999999])
@pytest.mark.parametrize(
    ("target", "risk"), [(0.02, 0.01), (0.01, 1e-5), (0.2, 0.1), (0.5, 0.43), (0.99, 0.97)]
)
def test_the_fewest_rows_with_the_power(target, risk, power, method):
    n = required_samples(target, risk, power=power, method=method)
    assert_first(n, power, target, risk, 0.05, method)


@pytest.mark.parametrize("method", ["binomial", "chernoff"])
@pytest.mark.parametrize(
    ("options", "level"),
    [
        ({"delta": 0.5}, 0.5),
        ({"delta": 1e-100}, 1e-100),
        ({"n_members": 12, "delta": 0.1}, 0.1 / 12),
        ({"n_members": 4, "size_prior": "power"}, 0.05 / 3 / 8),
        ({"n_members": 20, "size_prior": FractionPrior(0.2)}, 0.01),
        ({"n_members": 20, "size_prior": CountPrior([5])}, 0.0125),
    ],
)
def test_with_the_other_arguments(options, level, method):
    n = required_samples(0.3, 0.1, power=0.8, method=method, **options)
    assert_first(n, 0.8, 0.3, 0.1, level, method)


def test_the_chance_is_a_sawtooth():
    """A later size falls short again, which is what would mislead a bisection."""
    assert required_samples(0.02, 0.01, power=0.9) == 1271
    assert (chances(np.array([1270, 1271, 1290]), 0.02, 0.01) >= 0.9).tolist() == [0, 1, 0]


def test_a_chance_that_equals_the_power_is_enough():
    """At most half of an odd number of fair coins are heads with a chance of exactly a half."""
    n = required_samples(0.6, 0.5, power=0.5)
    assert n % 2 == 1
    assert_first(n, 0.5, 0.6, 0.5)


def error_of_scipy(n, risk, power):
    """Compare SciPy's chance, where it is near the power, with a sum of the masses."""
    k = int(binom.ppf(power, n, risk))
    with mpmath.workdps(40):
        mass = mpmath.binomial(n, k) * mpmath.mpf(risk) ** k * (1 - mpmath.mpf(risk)) ** (n - k)
    counts = np.arange(k, max(k - 300_000, 0), -1, dtype=np.longdouble)
    exact = float(mass) * (1 + np.cumprod(counts / (n - counts + 1) * (1 - risk) / risk).sum())
    return abs(binom.cdf(k, n, risk) - exact)


@pytest.mark.parametrize(
    ("target", "risk", "power"),
    [
        (0.05, 0.0499, 0.9),
        (0.9999, 0.999898, 0.9),
        pytest.param(0.5, 0.49995, 0.9, marks=pytest.mark.slow),
        pytest.param(0.5, 0.49997, 0.3, marks=pytest.mark.slow),
    ],
)
def test_a_tiny_gap(target, risk, power):
    """Near a billion rows, SciPy 1.12 errs by more than neighbouring sizes differ."""
    n = required_samples(target, risk, power=power)
    rounding = 2 * error_of_scipy(n, risk, power)
    *earlier, chance = chances(np.arange(n - 5000, n + 1), target, risk)
    assert rounding < 1e-8
    assert max(earlier) - rounding < power <= chance + rounding


@pytest.mark.parametrize(("target", "risk"), [(0.5, 0.49997), (0.5, 0.5 - 1e-12), (1e-10, 1e-11)])
def test_more_rows_than_the_limit(target, risk):
    with pytest.raises(ValueError, match="more rows than the limit of 1,000,000,000"):
        required_samples(target, risk, power=0.9)


@pytest.mark.parametrize("power", [None, 0.01, 0.9, np.float32(0.9), 1 - 1e-12])
def test_no_errors_need_no_margin(power):
    assert required_samples(0.01, 0, power=power) == 299


@pytest.mark.parametrize("power", [90, 0, 1, -0.1, True, np.nan, np.inf, "0.9", [0.9]])
def test_bad_powers(power):
    with pytest.raises(ValueError, match="power must be a share above 0 and below 1"):
        required_samples(0.01, power=power)


@pytest.mark.parametrize("delta", [0.05, 1e-100])
def test_no_power_plans_for_the_expected_errors(delta):
    sizes = np.arange(1, 2500)
    passes = binom.cdf(-(-sizes // 10), sizes, 0.3) <= delta
    assert required_samples(0.3, 0.1, power=None, delta=delta) == sizes[passes][0]


def passes_gate(losses, limit):
    certificate = certify(losses, size_prior="razor", random_state=0)
    try:
        certificate.require("error", limit)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(("power", "often_enough"), [(0.9, True), (None, False)])
def test_how_often_the_real_gate_passes(power, often_enough):
    """The plain plan is the control: it must pass too seldom."""
    n = required_samples(0.02, 0.01, power=power)
    errors = np.arange(binom.isf(1e-9, n, 0.01))
    passes = [passes_gate(np.arange(n)[:, None] < count, 0.02) for count in errors]
    chance = binom.pmf(errors, n, 0.01) @ passes
    assert (chance >= 0.9) == often_enough
    assert chance == pytest.approx(chances(np.array([n]), 0.02, 0.01)[0])

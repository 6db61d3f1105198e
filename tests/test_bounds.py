import json
import math
from pathlib import Path

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skhammer import CountPrior, FractionPrior, PowerPrior, bounds
from tests.data.make_reference_values import binomial_root, kl_root
from tests.helpers import kl_inverse

CASES = json.loads((Path(__file__).parent / "data/reference_values.json").read_text())["cases"]


def evaluate(case):
    n = case["n"]
    if case["kind"] == "kl_upper":
        return bounds.chernoff_upper(case["n_errors"] / n, n, case["log_level"])
    if case["kind"] == "binomial_upper":
        return bounds.binomial_upper(case["n_errors"], n, case["log_level"])
    options = {"delta": case["delta"], "k": case["k"]}
    if case["kind"] == "cor32":
        return bounds.average_bound(case["mean_error"], n, case["kl"], **options)
    density = math.log(case["theta"])
    return bounds.pointwise_bound(case["n_errors"], n, density, method=case["inversion"], **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_reference_values(case):
    bound = evaluate(case)
    assert case["float_ceiling"] <= bound <= 1
    if not (case["kind"] == "binomial_upper" and case["log_level"] > math.log(0.5)):
        assert bound <= case["float_ceiling"] * (1 + 1e-9)


@st.composite
def counts(draw, largest=10**6):
    n = draw(st.integers(1, 50) | st.integers(1, largest))
    return draw(st.integers(0, n)), n


levels = st.floats(-2000, -0.7) | st.floats(-10, -0.7)


def assert_just_above(bound, t):
    exact = -mpmath.expm1(-t)
    assert exact <= bound <= exact * (1 + 1e-11)


@given(counts(), levels)
def test_never_below_the_exact_value(count, level):
    errors, n = count
    with mpmath.workdps(80):
        exact = mpmath.mpf(level)
        assert_just_above(bounds.binomial_upper(errors, n, level), binomial_root(errors, n, exact))
        root = kl_root(mpmath.mpf(errors) / n, -exact / n)
        assert_just_above(bounds.chernoff_upper(errors / n, n, level), root)


@pytest.mark.parametrize("errors", [1, 999, 10**6, 10**12 - 5])
def test_safe_at_the_largest_n(errors):
    with mpmath.workdps(80):
        root = binomial_root(errors, 10**12, mpmath.mpf(-3))
        assert_just_above(bounds.binomial_upper(errors, 10**12, -3), root)


@given(counts(), st.floats(-2000, 0))
def test_binomial_is_at_most_chernoff(count, level):
    errors, n = count
    assert bounds.binomial_upper(errors, n, level) <= bounds.chernoff_upper(errors / n, n, level)


@settings(max_examples=25)
@given(counts(), levels, st.sampled_from(["binomial", "chernoff"]))
def test_monotone(count, level, method):
    errors, n = count

    def bound(errors=errors, n=n, density=-level, delta=0.05):
        return bounds.pointwise_bound(errors, n, density, delta=delta, method=method)

    assert errors / n <= bound()
    assert bound(errors=min(errors + 1, n)) >= bound() >= bound(n=n + 1)
    assert bound(density=0.5 - level) >= bound() >= bound(delta=0.1)


def test_broadcasting_agrees_with_scalars():
    errors = np.array([0, 3, 40])
    n = np.array([[40], [9000]])
    level = [[[-3]], [[-np.inf]]]
    table = bounds.binomial_upper(errors, n, level)
    assert table.shape == (2, 2, 3)
    assert (table[1] == 1).all()
    assert table[0, 1, 1] == pytest.approx(bounds.binomial_upper(3, 9000, -3), rel=1e-14)
    assert type(bounds.chernoff_upper(0.1, 10, -1)) is float
    assert bounds.binomial_upper([], 5, -1).shape == (0,)


def test_extremes():
    assert bounds.pointwise_bound(0, 1000, 0, delta=1e-17) == pytest.approx(
        1 - (1e-17 / 3) ** (1 / 1000)
    )
    assert bounds.pointwise_bound(7, 7, 0) == 1
    assert bounds.pointwise_bound(0, 1, 0) == pytest.approx(1 - 0.05 / 3)
    assert bounds.pointwise_bound(1, 50, np.inf) == bounds.average_bound(0.1, 50, np.inf) == 1
    assert bounds.chernoff_upper(1e-320, 5, -1) == pytest.approx(1 - math.exp(-0.2))


def test_pac_bayes_kl_bound():
    expected = kl_inverse(0.1, (2 + math.log(2 * 20 / 0.01)) / 400)
    assert bounds.pac_bayes_kl_bound(0.1, 400, 2, delta=0.01) == pytest.approx(expected, rel=1e-10)


weights = st.lists(st.floats(1e-6, 1), min_size=6, max_size=6).map(np.array)


@given(weights, weights)
def test_the_razor_is_a_special_case(posterior, prior):
    got = bounds.hammer_log_levels(posterior, prior=prior, size_prior="razor")
    np.testing.assert_allclose(np.exp(got), 0.05 * prior / prior.sum(), rtol=1e-12)


@given(weights, weights)
def test_power_levels_use_the_density_and_not_the_mass(posterior, prior):
    theta = (posterior / posterior.sum()) / (prior / prior.sum())
    got = bounds.hammer_log_levels(posterior, prior=prior, size_prior=PowerPrior(3))
    np.testing.assert_allclose(np.exp(got), 0.05 / (4 * np.maximum(theta, 1) ** (4 / 3)))


@pytest.mark.parametrize("size", [3, 49, 93, 99, 105])
def test_a_size_that_sits_on_an_atom_reaches_it(size):
    chosen = np.arange(200) < size

    def level(size_prior):
        return math.exp(bounds.hammer_log_levels(chosen, size_prior=size_prior)[0])

    assert level(CountPrior([size])) == pytest.approx(0.05 * size / 200)
    assert level(FractionPrior(size / 200)) == pytest.approx(0.05 * size / 200)
    assert level("harmonic") == pytest.approx(0.05 * size / 200 / sum(1 / np.arange(1, 201)))
    assert level(CountPrior([size + 1])) == level(FractionPrior((size + 1e-6) / 200)) == 0


def test_levels_are_capped_and_need_prior_mass():
    got = bounds.hammer_log_levels([1, 1e-9, 1], prior=[1, 1, 0], size_prior=CountPrior([1, 999]))
    assert got[1:].tolist() == [0, -np.inf]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.pointwise_bound(1, 9, 0, delta=95), "delta.*got 95"),
        (lambda: bounds.pointwise_bound(1, 9, 0, delta=0), "delta"),
        (lambda: bounds.pointwise_bound(1, 9, 0, delta=1e-301), "1e-300"),
        (lambda: bounds.pointwise_bound(1, 9, 0, delta=np.nan), "delta"),
        (lambda: bounds.pointwise_bound(1, 9, 0, k=0), "k must"),
        (lambda: bounds.pointwise_bound(1, 9, np.nan), "log_density"),
        (lambda: bounds.pointwise_bound(1, 9, 0, method="exact"), "'binomial', 'chernoff'"),
        (lambda: bounds.binomial_upper(0.5, 9, -1), "whole number"),
        (lambda: bounds.binomial_upper(10, 9, -1), "at most n = 9"),
        (lambda: bounds.binomial_upper(1, 9, 0.05), "logarithm"),
        (lambda: bounds.binomial_upper(0, 0, -1), "n must"),
        (lambda: bounds.chernoff_upper("0.1", 9, -1), "real number"),
        (lambda: bounds.average_bound(0.1, 9, -1), "kl"),
        (lambda: bounds.hammer_log_levels([1, -1]), "not negative"),
        (lambda: bounds.hammer_log_levels([1, 1], prior=[0, 0]), "all zeros"),
        (lambda: FractionPrior(20), "fraction"),
        (lambda: CountPrior([]), "at least one size"),
        (lambda: CountPrior([0]), "sizes"),
        (lambda: CountPrior([1, 2], [1]), "one weight per size"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_confidence_given_as_delta_is_refused():
    with pytest.raises(ValueError, match=r"pass delta=0\.05"):
        bounds.pointwise_bound(1, 9, 0, delta=0.95)

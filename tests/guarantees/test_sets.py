"""False discovery and false prediction rates, and the construction that attains them."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import false_discovery_control, norm, poisson, sem

from skhammer import CountPrior, adjust_pvalues, certify_set
from tests.helpers import clopper_pearson

ALPHA = 0.1
SIZE = 40
RUNS = 2000
NULL = np.arange(SIZE) >= 10


def assert_mean_holds(shares, limit):
    assert np.mean(shares) <= limit + 2 * sem(shares)


def assert_mean_fails(shares, limit):
    assert np.mean(shares) > limit + 4 * sem(shares)


def false_share(rejected, null):
    return (rejected & null).sum(axis=1) / np.maximum(rejected.sum(axis=1), 1)


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0, 0.7, -1 / (SIZE - 1)])
@pytest.mark.parametrize("size_prior", ["harmonic", "razor", CountPrior([5, 10])])
@pytest.mark.parametrize("prior", [np.ones(SIZE), np.where(NULL, 1, 6)], ids=["equal", "weighted"])
def test_false_discovery_rate(correlation, size_prior, prior):
    noise = np.random.default_rng(0).standard_normal((RUNS, SIZE))
    common = noise.mean(axis=1, keepdims=True)
    z = (1 - correlation) ** 0.5 * (noise - common)
    z += max(1 + (SIZE - 1) * correlation, 0) ** 0.5 * common
    p = norm.sf(z + 3 * ~NULL)
    mass = prior / prior.sum()
    rejected = adjust_pvalues(p, prior=prior, size_prior=size_prior, axis=1) <= ALPHA
    assert_mean_holds(false_share(rejected, NULL), mass[NULL].sum() * ALPHA)
    assert rejected[:, ~NULL].mean() > 0.4
    assert_mean_fails(false_share(p <= ALPHA, NULL), mass[NULL].sum() * ALPHA)


def test_dependence_that_breaks_benjamini_hochberg():
    """With chance ALPHA / (H j), exactly j null p-values sit just under the j-th threshold."""
    rng = np.random.default_rng(0)
    ranks = np.arange(1, SIZE + 1)

    def worst_case(level):
        count = rng.choice(SIZE + 1, 5000, p=[1 - (level / ranks).sum(), *(level / ranks)])[:, None]
        chosen = rng.random((5000, SIZE)).argsort(axis=1) < count
        return np.where(chosen, level * (count - 0.01) / SIZE + 1e-9, 1)

    # Each p-value is valid at the thresholds, which is all that a step-up procedure looks at.
    attained = (adjust_pvalues(worst_case(ALPHA / (1 / ranks).sum()), axis=1) <= ALPHA).any(axis=1)
    assert_mean_holds(attained, ALPHA)
    assert attained.mean() > 0.85 * ALPHA
    p = worst_case(ALPHA)
    assert_mean_holds((adjust_pvalues(p, axis=1) <= ALPHA).any(axis=1), ALPHA)
    assert_mean_fails((false_discovery_control(p, axis=1) <= ALPHA).any(axis=1), ALPHA)


@pytest.mark.slow
@pytest.mark.parametrize("size_prior", ["harmonic", "power", CountPrior([3, 8])])
def test_false_prediction_rate(size_prior):
    paid = []
    unpaid = []
    for seed in range(300):
        wrong = np.random.default_rng(seed).random((200, 100)) < 0.3
        errors = wrong.sum(axis=0)
        chosen = errors <= np.sort(errors)[2] + 2
        certificate = certify_set(wrong, chosen, alpha=ALPHA, size_prior=size_prior)
        paid.append(np.mean(certificate.bounds < 0.3))
        unpaid.append(np.mean(clopper_pearson(errors[chosen], 200, ALPHA) < 0.3))
    assert_mean_holds(paid, ALPHA)
    assert_mean_fails(unpaid, ALPHA)


def test_proposition_4_1_reaches_the_level_exactly():
    example = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/sharpness.py"))
    outcomes = list(example["outcomes"]())
    chances = np.array([chance for chance, _, _ in outcomes])
    pvalues = np.array([p for _, p, _ in outcomes])
    assert chances.sum() == pytest.approx(1)
    for level in np.unique(pvalues):  # Each member's own test is valid, with nothing to spare.
        np.testing.assert_allclose(chances @ (pvalues <= level), level)
    shares = [example["false_share"](p, chosen) for _, p, chosen in outcomes]
    np.testing.assert_allclose(shares, example["ALPHA"])


def test_p_values_that_are_missing_where_nothing_was_counted():
    counts = np.random.default_rng(0).poisson(0.01, (RUNS, 100))
    p = np.where(counts > 0, poisson.sf(counts - 1, 0.01), np.nan)
    counted = adjust_pvalues(p, axis=1, nan_policy="count")
    assert np.array_equal(np.isnan(counted), np.isnan(p))
    expected = false_discovery_control(np.nan_to_num(p, nan=1), axis=1, method="by")
    np.testing.assert_allclose(counted[counts > 0], expected[counts > 0])
    assert_mean_holds((counted <= ALPHA).any(axis=1), ALPHA)
    assert_mean_fails((adjust_pvalues(p, axis=1) <= ALPHA).any(axis=1), ALPHA)

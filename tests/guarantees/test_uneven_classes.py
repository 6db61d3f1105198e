"""The balanced accuracy, where one class is far smaller than the others."""

import math
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from skhammer import certify_predictions
from tests.metrics.oracles import convex_order


def loss_bound(misses, sizes, delta=0.05):
    y = np.repeat(np.arange(len(sizes)), sizes)
    wrong = np.concatenate([np.arange(n) < e for e, n in zip(misses, sizes, strict=True)])
    predicted = (y + wrong) % len(sizes)
    return 1 - certify_predictions(y, predicted, metrics="balanced_accuracy", delta=delta).bound


@pytest.mark.parametrize(("rate", "figure"), [(0.2, 0.760), (0, 0.970)])
def test_the_smaller_of_two_bounds_is_reported(rate, figure):
    sizes = np.array([10] + 9 * [1000])
    weights = np.repeat(1 / (10 * sizes), sizes)
    hoeffding = rate + math.sqrt(math.log(20) * np.sum(weights**2) / 2)
    exact = min(hoeffding, convex_order(100 * rate, 100, 0.05))
    assert loss_bound(rate * sizes, sizes) == pytest.approx(exact, rel=1e-8)
    assert round(1 - exact, 3) == figure


@pytest.mark.slow
def test_every_sample():
    """Each of the two bounds is the smaller somewhere. The control counts all rows alike."""
    sizes, delta = np.array([2, 14, 14]), 0.2
    outcomes = np.array(list(product(*map(range, sizes + 1))))
    ours = np.array([loss_bound(misses, sizes, delta) for misses in outcomes])
    observed = (outcomes / sizes).mean(axis=1)
    is_hoeffdings = np.isclose(ours - observed, math.sqrt(-math.log(delta) * (9 / 14) / 18))
    assert 0 < is_hoeffdings.mean() < 1
    control = observed + math.sqrt(-math.log(delta) / 60)
    worst = np.zeros(2)
    for rates in product(np.linspace(0.01, 0.99, 16), repeat=3):
        chances = binom.pmf(outcomes, sizes, rates).prod(axis=1)
        worst = np.maximum(worst, (np.array([ours, control]) < np.mean(rates)) @ chances)
    assert delta / 4 < worst[0] <= delta < worst[1]

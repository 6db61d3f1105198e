from fractions import Fraction
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from skhammer import CountPrior, adjust_pvalues

# Benjamini and Hochberg (1995), section 4.
BH_1995 = np.array([1, 4, 19, 95, 201, 278, 298, 344, 459, 3240, 4262, 5719, 6528, 7590, 1e4]) / 1e4
RANKS = np.arange(1, 16)


@pytest.mark.parametrize(
    ("size_prior", "rejections"),  # The counts are those of R's mutoss.
    [
        ("harmonic", [3, 3, 4]),
        (CountPrior(RANKS, np.exp(-RANKS / 2.25)), [3, 4, 7]),
        (CountPrior(RANKS), [2, 3, 3]),
    ],
)
def test_published_example(size_prior, rejections):
    adjusted = adjust_pvalues(BH_1995, size_prior=size_prior)
    assert [(adjusted <= alpha).sum() for alpha in (0.05, 0.1, 0.2)] == rejections


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("power", [1, 8, 60])
def test_default_is_benjamini_yekutieli(axis, power):
    shape = [4, 3, 5]
    shape[axis] = 500
    p = np.random.default_rng(0).random(shape).round(3) ** power
    expected = false_discovery_control(p, axis=axis % 3, method="by")
    np.testing.assert_allclose(adjust_pvalues(p, axis=axis), expected, rtol=1e-12)


def test_axis_none_scalars_and_empty_input():
    p = BH_1995.reshape(3, 5)
    assert np.array_equal(adjust_pvalues(p, axis=None), adjust_pvalues(BH_1995).reshape(3, 5))
    assert adjust_pvalues(0.03) == pytest.approx(0.03)
    assert adjust_pvalues([]).shape == (0,)
    assert np.isnan(adjust_pvalues([np.nan, np.nan])).all()


def test_razor_is_weighted_bonferroni():
    adjusted = adjust_pvalues(BH_1995, prior=RANKS, size_prior="razor")
    np.testing.assert_allclose(adjusted, np.minimum(BH_1995 * RANKS.sum() / RANKS, 1), rtol=1e-14)


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 3, 3, 10, 40, 90, 1000]), st.integers(0, 3)),
        min_size=1,
        max_size=7,
    ).filter(lambda pairs: any(weight for _, weight in pairs)),
    st.dictionaries(st.integers(1, 8), st.integers(1, 4), min_size=1),
)
def test_agrees_with_equation_six(pairs, atoms):
    alpha = Fraction(2003, 10007)
    total = sum(weight for _, weight in pairs)

    def passes(h, size):
        beta = Fraction(sum(a * w for a, w in atoms.items() if a <= size), sum(atoms.values()))
        level = alpha * Fraction(pairs[h][1], total) * beta
        return level > 0 and Fraction(pairs[h][0], 1000) <= level

    subsets = (g for k in range(len(pairs)) for g in combinations(range(len(pairs)), k + 1))
    expected = {h for g in subsets if all(passes(h, len(g)) for h in g) for h in g}
    p, prior = np.array(pairs).T
    size_prior = CountPrior(list(atoms), list(atoms.values()))
    adjusted = adjust_pvalues(p / 1000, prior=prior, size_prior=size_prior)
    assert set(np.flatnonzero(adjusted <= float(alpha))) == expected


def test_nan_stays_in_place_and_is_not_counted():
    # R: p.adjust(c(.001, .01, NA), "BY")
    np.testing.assert_allclose(adjust_pvalues([0.001, 0.01, np.nan]), [0.003, 0.015, np.nan])
    weighted = adjust_pvalues([0.01, np.nan, 0.01], prior=[1, 9, 3], size_prior="razor")
    np.testing.assert_allclose(weighted, [0.04, np.nan, 0.04 / 3])


def test_ties_share_a_fate_even_on_the_threshold():
    assert adjust_pvalues([0.0125] * 4, size_prior="razor").tolist() == [0.05] * 4
    assert len(set(adjust_pvalues([0.01, 0.5, 0.01, 0.01])[[0, 2, 3]])) == 1


def test_nothing_is_rejected_at_level_zero():
    assert adjust_pvalues([0, 0], size_prior=CountPrior([3])).tolist() == [1, 1]
    assert adjust_pvalues([0, 0], prior=[0, 1]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        ([0.1, -0.1], {}, "got -0.1"),
        ([1.5], {}, "got 1.5"),
        ([0.1, np.nan], {"nan_policy": "raise"}, r"NaN at \[1\]"),
        ([0.1], {"nan_policy": "drop"}, "nan_policy"),
        ([0.1], {"size_prior": "power"}, "CountPrior"),
        (pd.Series({"a": 0, "b": 1}), {"prior": pd.Series({"b": 1, "a": 9})}, "Reindex"),
        ([0.1], {"axis": 1}, "axis"),
        ([0.1], {"prior": [1, 1]}, "one weight per hypothesis"),
    ],
)
def test_bad_arguments(p, options, message):
    with pytest.raises(ValueError, match=message):
        adjust_pvalues(p, **options)


def test_values_that_differ_only_in_their_last_bits():
    p = np.random.default_rng(0).permutation(np.append(1e-6 + np.arange(4999) * 1e-21, -0.0))
    assert np.array_equal(adjust_pvalues(p, size_prior="razor"), p * 5000)

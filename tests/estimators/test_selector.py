from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from scipy.stats import (
    f_oneway,
    false_discovery_control,
    fisher_exact,
    kruskal,
    mannwhitneyu,
    pearsonr,
)
from sklearn.feature_selection import chi2, f_classif, f_regression

from skhammer import CountPrior, SelectHammerFdr


def test_it_selects_by_benjamini_yekutieli(data):
    X, y = data
    frame = pd.DataFrame(X, columns=list("abcde"))
    selector = SelectHammerFdr().set_output(transform="pandas").fit(frame, y)
    scores, pvalues = f_oneway(X[y == 0], X[y == 1])
    adjusted = false_discovery_control(pvalues, method="by")
    np.testing.assert_allclose(selector.scores_, scores)
    np.testing.assert_allclose(selector.adjusted_pvalues_, adjusted)
    assert 0 < (adjusted <= 0.05).sum() < 5
    pd.testing.assert_frame_equal(selector.transform(frame), frame.loc[:, adjusted <= 0.05])


def test_priors_and_the_threshold(data):
    def fixed(X, y):
        return np.ones(5), np.array([0.01, 0.01, 0.0100001, 0.5, 0.02])

    def chosen(**options):
        return SelectHammerFdr(fixed, **options).fit(*data).get_support(indices=True).tolist()

    assert chosen(size_prior="razor") == [0, 1]
    assert chosen(size_prior="razor", prior=[0, 1, 0, 0, 1]) == [1, 4]
    assert chosen(size_prior=CountPrior([4])) == [0, 1, 2, 4]


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
@pytest.mark.parametrize("score_func", [f_classif, chi2])
@pytest.mark.parametrize("constant", [0, 0.1])
def test_a_constant_feature_changes_nothing(data, container, score_func, constant):
    X = np.abs(data[0] + 1)
    y = data[1]
    padded = container(np.column_stack([X, np.full(120, constant)]))
    selector = SelectHammerFdr(score_func).fit(padded, y)
    expected = SelectHammerFdr(score_func).fit(X, y).adjusted_pvalues_
    np.testing.assert_allclose(selector.adjusted_pvalues_, [*expected, np.nan])
    assert not selector.get_support()[-1]


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 5},
        {"prior": [1]},
        {"size_prior": "power"},
        {"score_func": "f"},
        {"score_func": lambda X, y: X[0]},
    ],
)
def test_bad_parameters(options, data):
    with pytest.raises(ValueError, match=next(iter(options))):
        SelectHammerFdr(**options).fit(*data)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("int32", 2015), ("float32", 1013), ("int64", 10**9)]
)
def test_columns_far_from_zero_keep_their_p_values(dtype, offset):
    rng = np.random.default_rng(0)
    X = rng.integers(10, size=(500, 20))
    y = rng.integers(2, size=500)
    selector = SelectHammerFdr().fit((X + offset).astype(dtype), y)
    np.testing.assert_allclose(selector.pvalues_, f_oneway(X[y == 0], X[y == 1]).pvalue, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
def test_rare_and_skewed_columns_get_other_tests_and_are_still_found(container):
    rng = np.random.default_rng(0)
    y = np.arange(300) < 30
    X = (rng.random((300, 1000)) < 0.01).astype(float)
    X[:, 0] = np.arange(300) < 8
    X[:, 1] = X[:, 0] * rng.random(300)
    X[:, 2] = 1e9 - X[:, 0]
    X[:, 3] = rng.lognormal(3 * y, 2)
    selector = SelectHammerFdr().fit(container(X), y)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2, 3]
    exact = 2 * fisher_exact([[8, 22], [0, 270]], alternative="greater").pvalue
    np.testing.assert_allclose(selector.pvalues_[:3], exact)
    by_ranks = mannwhitneyu(X[y, 3], X[~y, 3], method="exact").pvalue
    assert by_ranks <= selector.pvalues_[3] <= kruskal(X[y, 3], X[~y, 3]).pvalue * (1 + 1e-9)
    np.testing.assert_allclose(selector.scores_[:4], f_oneway(X[y, :4], X[~y, :4]).statistic, 1e-5)


@pytest.mark.parametrize("container", [np.asarray, csr_matrix])
def test_offset_columns_keep_their_p_values_in_a_regression(container):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 10))
    y = X[:, 0] + rng.standard_normal(200)
    selector = SelectHammerFdr(partial(f_regression, force_finite=False)).fit(
        container(X + 3e7), y.astype(object)
    )
    np.testing.assert_allclose(selector.pvalues_, [pearsonr(x, y).pvalue for x in X.T], 1e-5)


def test_a_missing_p_value_counts_against_the_others(data):
    def some_missing(X, y):
        return np.ones(5), np.array([0.001, *[np.nan] * 4])

    adjusted = SelectHammerFdr(some_missing, size_prior="razor").fit(*data).adjusted_pvalues_
    np.testing.assert_allclose(adjusted, [0.005, *[np.nan] * 4])


def test_a_few_extreme_rows_are_found_by_their_ranks():
    rng = np.random.default_rng(0)
    y = np.arange(200) < 5
    X = rng.standard_normal((200, 1000))
    X[y, :10] += np.linspace(4, 10, 10)
    selector = SelectHammerFdr().fit(X, y)
    assert selector.get_support(indices=True).tolist() == list(range(10))
    exact = mannwhitneyu(X[y, 9], X[~y, 9], method="exact").pvalue
    assert exact <= selector.pvalues_[9] < 30 * exact
    X = (rng.random((200, 1000)) < 0.02).astype(float)
    X[:, 0] = y
    selector = SelectHammerFdr(f_regression).fit(csr_matrix(X), 10 * y + rng.standard_normal(200))
    assert selector.get_support(indices=True).tolist() == [0]


@pytest.mark.parametrize("test", [f_classif, f_regression])
def test_a_handful_of_rows_is_not_taken_for_normal(test):
    """The columns hold every order of 8 values, so the p-values have their exact null law."""
    values = np.array([0, 0.01, 0.02, 0.03, 1, 1.01, 1.02, 1.03])
    X = np.array(list(permutations(values))).T
    y = values if test is f_regression else values > 0.5
    ours = SelectHammerFdr(test).fit(X, y).pvalues_
    for level in 1e-5, 1e-4, 1e-3, 0.01:
        assert np.mean(ours <= level) <= level
    trusting = SelectHammerFdr(lambda X, y: test(X, y)).fit(X, y).pvalues_
    assert np.mean(trusting <= 1e-4) > 0.02

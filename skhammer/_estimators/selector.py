"""Feature selection with the false discovery rate held under any dependence.

Each column gets the F-test where its tail can be trusted, and otherwise a test on ranks or an
exact test on counts. The choice looks only at which values a column holds and which labels there
are, never at how they are paired, so it does not bias the test that follows.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array, csr_array, issparse, sparray, spmatrix
from scipy.special import betaln, gammaln
from scipy.stats import chi2, hypergeom, norm, rankdata
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin, f_classif, f_regression
from sklearn.utils import Tags, column_or_1d, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _validation as validation
from .._certificate.storage.migrations import VersionedPickle
from .._fitting.autolog import without_autolog
from .._stats.size_priors import SizePriorLike
from .._stats.step_up import adjust_pvalues, resolve_counting
from .._typing import Bools, Floats, Ints, Labels, Table

Matrix: TypeAlias = Floats | sparray
ScoreFunc: TypeAlias = Callable[[Matrix, Labels], tuple[Floats, Floats]]

_BLOCK_CELLS = 2**22
_RARE = 20  # A class expects fewer rows than this with another value than the commonest.
_FEWEST_ROWS = 30  # With fewer, nothing can tell whether a column is normal.


def _dense(X: Matrix) -> Floats:
    return X if isinstance(X, np.ndarray) else X.toarray()


def _centred_blocks(X: Matrix) -> Iterator[tuple[Ints, Matrix]]:
    """Yield columns less their medians, so that no sum of squares cancels. Most stay sparse."""
    n_rows = X.shape[0]
    dense = np.arange(X.shape[1])
    if issparse(X):
        X = csc_array(X, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        mostly_zero = np.diff(X.indptr) < n_rows / 2
        if mostly_zero.any():
            yield np.flatnonzero(mostly_zero), X[:, np.flatnonzero(mostly_zero)]
        dense = np.flatnonzero(~mostly_zero)
    if not dense.size:
        return
    for batch in gen_batches(dense.size, max(_BLOCK_CELLS // n_rows, 1)):
        block = _dense(X[:, dense[batch]])
        yield dense[batch], block - np.quantile(block, 0.5, axis=0, method="lower")


def _column_sums(X: Matrix) -> Floats:
    return np.ravel(X.sum(axis=0))


def _shape(X: Matrix) -> tuple[Floats, Floats]:
    """Return each column's skewness and excess kurtosis. The columns must lie around 0."""
    n_rows = X.shape[0]
    square = X * X
    m1 = _column_sums(X) / n_rows
    m2 = _column_sums(square) / n_rows
    m3 = _column_sums(square * X) / n_rows
    m4 = _column_sums(square * square) / n_rows
    variance = m2 - m1**2
    skew = (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5
    kurtosis = (m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4) / variance**2 - 3
    return skew, kurtosis


def _is_normal_enough(X: Matrix, target_shape: tuple[Floats, Floats], n_tests: int) -> Bools:
    """Tell for each column whether the F-test's tail is right to a factor of about 1.25.

    That is so if the column could be normal, or if Cramer's series for the permutation law is
    small at the smallest level that can matter.
    """
    n_rows = X.shape[0]
    skew, kurtosis = _shape(X)
    target_skew, target_kurtosis = target_shape
    z = norm.isf(0.025 / (n_tests * (1 + np.log(n_tests))))
    third = np.abs(skew) * np.abs(target_skew).max() / np.sqrt(n_rows)
    fourth = np.maximum(kurtosis * target_kurtosis.max(), 0) / n_rows
    could_be_normal = (skew**2 < 9 * 6 / n_rows) & (kurtosis < 3 * np.sqrt(24 / n_rows))
    tail_factor = np.cosh(third * z**3 / 6) * np.exp(fourth * z**4 / 24)
    return could_be_normal | (tail_factor < 1.25)


def _exact(sides: list[Matrix], members: sparray) -> Floats:
    """Test whether any class has too many or too few rows above the median, or below it.

    These are Fisher's exact tests, joined by Bonferroni's correction.
    """
    sizes = np.ravel(members.sum(axis=1))
    n_rows = members.shape[1]
    smallest = np.ones(sides[0].shape[1])
    n_sides = np.zeros(sides[0].shape[1])
    tested = range(1 if sizes.size == 2 else sizes.size)  # Two classes ask the same question.
    for side in sides:
        totals = _column_sums(side)
        n_sides[totals > 0] += 1
        for k in tested:
            hits = _dense(members[[k]] @ side).ravel()
            # Rare columns repeat the same few tables, and each is slow to evaluate.
            (hit, total), back = np.unique([hits, totals], axis=1, return_inverse=True)
            too_many = hypergeom.sf(hit - 1, n_rows, total, sizes[k])
            too_few = hypergeom.sf(total - hit - 1, n_rows, total, n_rows - sizes[k])
            tail = np.minimum(too_many, too_few)
            smallest = np.minimum(smallest, 2 * tail[back.ravel()])
    return np.minimum(smallest * np.maximum(n_sides, 1) * len(tested), 1)


def _extreme_ranks(values: Floats, subsets: Matrix) -> Floats:
    """Bound the two-sided p-value of each subset's (row's) rank sum in each column of values.

    Of the C(n, k) subsets, at most C(s, k) / k! have a rank sum up to s. For a small subset at
    one end, that is far sharper than the normal approximation. Ties count against it.
    """
    n_rows = values.shape[0]
    k = np.ravel(subsets.sum(axis=1))[:, None]
    from_below = subsets @ rankdata(values, "max", axis=0)
    from_above = subsets @ rankdata(-values, "max", axis=0)
    sums = np.minimum(from_below, from_above)

    def log_choose(n: Floats | int) -> Floats:
        return -np.log1p(n) - betaln(n - k + 1, k + 1)

    log_share = log_choose(sums) - gammaln(k + 1) - log_choose(n_rows)
    return 2 * np.exp(np.minimum(log_share, 0))


def _kruskal_wallis(X: Floats, members: sparray) -> Floats:
    """Test every column's ranks at once, with the correction for ties."""
    ranks = _ranks(X)
    n_classes = members.shape[0]
    sizes = np.ravel(members.sum(axis=1))
    between = np.sum((members @ ranks) ** 2 / sizes[:, None], axis=0)
    statistic = (X.shape[0] - 1) * between / np.sum(ranks**2, axis=0)
    usual = chi2.sf(statistic, n_classes - 1)
    extreme = _extreme_ranks(X, members).min(axis=0)
    if n_classes == 2:  # Both then bound the tail of one statistic, so the smaller is free.
        return np.minimum(usual, extreme)
    return np.minimum(2 * np.minimum(usual, n_classes * extreme), 1)


def _spearman(X: Matrix, y: Floats, two_valued: Bools) -> Floats:
    """Test every column's ranks against the target's."""
    statistic, usual = f_regression(_ranks(X), rankdata(y))
    if y.size < _FEWEST_ROWS:  # The F law's tail is then too thin, and the normal one is safe.
        usual = chi2.sf((y.size - 1) / (1 + (y.size - 2) / statistic), 1)
    extreme = _extreme_ranks(y[:, None], (X != 0).astype(float).T).ravel()
    return np.where(two_valued, np.minimum(usual, extreme), usual)


def _ranks(X: Matrix) -> Matrix:
    """Rank the columns. One that is mostly 0 is as good as ranked by its signs."""
    if isinstance(X, np.ndarray):
        return rankdata(X, axis=0) - (X.shape[0] + 1) / 2
    return X.sign()


def _classes(y: Labels) -> sparray:
    """Return a row of 0s and 1s for each class."""
    codes = np.unique(y, return_inverse=True)[1]
    return csr_array((np.ones(codes.size), (codes, np.arange(codes.size))))


def _score_features(score_func: ScoreFunc, X: Matrix, y: Labels, *, regression: bool) -> Floats:
    """Return the scores of ``f_classif`` or ``f_regression``, and valid p-values, as two rows."""
    n_rows, n_features = X.shape
    if regression:
        y = y.astype(float)
        y = y - np.quantile(y, 0.5, method="lower")
        # A target that is mostly one value is tested as classes: that value, above and below.
        spread_out = np.count_nonzero(y) > n_rows / 2 and np.unique(y).size > 2
        members = _classes(np.sign(y))
        target_shape = _shape(y[:, None])
    else:
        spread_out = False
        members = _classes(y)
        target_shape = _shape(members.T)
    smallest_share = 1 / 2 if spread_out else members.sum(axis=1).min() / n_rows

    result = np.empty((2, n_features))
    pvalues = result[1]
    for columns, block in _centred_blocks(X):
        result[:, columns] = score_func(block, y)
        above = (block > 0).astype(float)
        below = (block < 0).astype(float)
        n_other = _column_sums(above) + _column_sums(below)
        squares = _column_sums(block * block)
        two_valued = np.isclose(_column_sums(block) ** 2, n_other * squares, rtol=1e-9, atol=0)
        lumpy = two_valued | (n_other < n_rows / 2)
        rare = lumpy & (n_other * smallest_share < _RARE)
        trusted = _is_normal_enough(block, target_shape, n_features) & ~rare
        trusted &= n_rows >= _FEWEST_ROWS

        if spread_out:
            ranked = np.flatnonzero(~trusted)
            if ranked.size:
                pvalues[columns[ranked]] = _spearman(block[:, ranked], y, two_valued[ranked])
        else:
            counted = np.flatnonzero(two_valued | (lumpy & ~trusted))
            if counted.size:
                pvalues[columns[counted]] = _exact([above[:, counted], below[:, counted]], members)
            ranked = np.flatnonzero(~lumpy & ~trusted)
            if ranked.size:
                pvalues[columns[ranked]] = _kruskal_wallis(block[:, ranked], members)
    return result


def _constant_columns(X: Floats | spmatrix) -> Bools:
    return np.ravel(_dense(X.min(axis=0)) == _dense(X.max(axis=0)))


def _score(score_func: Callable[..., Any], X: Floats | spmatrix, y: ArrayLike) -> object:
    """Call the user's function. scikit-learn's two F-tests get p-values that can be trusted."""
    function = getattr(score_func, "func", score_func)  # It may be a partial.
    options = getattr(score_func, "keywords", {})
    regression = function is f_regression and options.get("center", True)
    if function is f_classif or regression:
        return tuple(_score_features(score_func, X, column_or_1d(y), regression=regression))
    return score_func(X, y)


class SelectHammerFdr(VersionedPickle, SelectorMixin, BaseEstimator):
    """Select features like ``SelectFdr``, with a guarantee under any dependence between them.

    Over the draw of the data, the expected share of irrelevant features among those selected is
    at most `alpha` (Proposition 3.3). Each feature's p-value must be valid on its own, and both
    priors must be fixed before looking. The default is Benjamini-Yekutieli.

    Parameters
    ----------
    score_func : callable, default=f_classif
        Maps X and y to a pair: each feature's score, and its p-value. With ``f_classif`` or
        ``f_regression``, a column that is too rare or skewed for the F-test gets an exact test or
        one on ranks instead, as every column does below 30 rows. Any other function's p-values are
        used as they are, so they must be valid far into the tail, to about ``alpha / n_features``.
    alpha : float, default=0.05
        The limit on the false discovery rate.
    prior : array-like of shape (n_features,), default=None
        One weight per feature, on any scale. Equal by default.
    size_prior : {"harmonic", "razor"} or CountPrior, default="harmonic"
        How many features you expect to select. "harmonic" suits any number, "razor" is
        Bonferroni's correction, and a :class:`CountPrior` names the numbers to expect.

    Attributes
    ----------
    scores_, pvalues_, adjusted_pvalues_ : ndarray of shape (n_features,)
        The selection is ``adjusted_pvalues_ <= alpha``. A constant feature has NaN in all three:
        it is never selected, and does not count against the others. Any other NaN counts.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, where X has them.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from skhammer import SelectHammerFdr
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> SelectHammerFdr().fit_transform(X, y).shape
    (569, 25)
    """

    adjusted_pvalues_: Floats

    def __init__(
        self,
        score_func: Callable[..., object] = f_classif,
        *,
        alpha: float = 0.05,
        prior: ArrayLike | None = None,
        size_prior: SizePriorLike = "harmonic",
    ) -> None:
        self.score_func = score_func
        self.alpha = alpha
        self.prior = prior
        self.size_prior = size_prior

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Test each column of X against y, and adjust the p-values.

        Returns
        -------
        self : object
        """
        if self.__sklearn_is_fitted__():
            del self.adjusted_pvalues_
        validation.check_delta(self.alpha, "alpha", may_be_large=True)
        resolve_counting(self.size_prior)
        if not callable(self.score_func):
            raise validation.invalid("score_func", self.score_func, "a function such as f_classif")
        values, y = validate_data(
            self, X, y, accept_sparse=["csr", "csc"], dtype=np.float64, multi_output=True
        )
        validation.check_order("prior", self.prior, getattr(self, "feature_names_in_", None))
        validation.check_weights("prior", self.prior, self.n_features_in_, "feature")
        with warnings.catch_warnings(), np.errstate(all="ignore"), without_autolog():
            warnings.filterwarnings("ignore", r"(?s)Features .* are constant")
            result = _score(self.score_func, values, y)
        self._check_result(result)
        constant = _constant_columns(values)
        self.scores_, self.pvalues_ = np.where(constant, np.nan, np.array(result, float))
        # Whether another p-value is missing may depend on y, so it stays in the family.
        missing = np.isnan(self.pvalues_)
        family = np.where(missing & ~constant, 1.0, self.pvalues_)
        adjusted = adjust_pvalues(family, prior=self.prior, size_prior=self.size_prior)
        self.adjusted_pvalues_ = np.where(missing, np.nan, adjusted)
        return self

    def _check_result(self, result: object) -> None:
        shapes = []
        if isinstance(result, tuple | list):
            shapes = [np.shape(part) for part in result]
        if shapes != [(self.n_features_in_,)] * 2:
            raise ValueError(
                f"score_func must return scores and p-values, {self.n_features_in_} of each, as "
                f"f_classif and chi2 do; {self.score_func!r} does not."
            )

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        alpha = validation.check_delta(self.alpha, "alpha", may_be_large=True)
        return self.adjusted_pvalues_ <= alpha

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "adjusted_pvalues_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

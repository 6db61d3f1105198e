"""The public searches, which differ in their candidates and in their members' rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import ParameterSampler, ShuffleSplit

from .. import _validation as validation
from .._data.dataset import Dataset
from .._data.splits import Splits
from .._fitting.blocks import BlocksLike
from .._fitting.candidates import Candidate
from .._fitting.jobs import PRE_DISPATCH
from .._fitting.schedules import Schedule, one_per_split, own_folds_schedule
from .._fitting.tuning import CandidateScorer, ScorerLike
from .._stats.seeds import Stream, integer_seeds
from .._typing import ClassifiersLike, GridLike, Params, RandomStateLike
from .base import FitCall
from .base_search import BaseSearch, BlockSearch
from .scoring import ScoringLike


class HammerGridSearchCV(BlockSearch):
    """Search a grid, like ``GridSearchCV``, and bound the result's score or error rate.

    The rows are shuffled into blocks, and each choice of a few blocks is one member's holdout.
    A member tunes the grid on its other blocks alone, and its winner is fitted on them. One is
    drawn among the best fifth. With probability ``1 - delta`` over the rows and the draw,
    ``certificate_.bound`` holds for it (Proposition 2.3). That is a bound on the error rate, unless
    `scoring`, `metrics` or a cost leads. This assumes i.i.d. rows, a grid chosen without looking at
    them, and one fit.

    The drawn model has not seen all rows, so it errs a little more often than ``GridSearchCV``'s.
    With ``refit=True`` and some unlabelled rows, the model is as accurate and the bound is wider.

    Parameters
    ----------
    estimator : classifier or iterable of classifiers
        The model to tune. Put any preprocessing inside it, as a Pipeline. It may be a search
        itself.
    param_grid : dict, iterable of dicts or ParameterSampler
        Maps parameter names to the values to try. The grid's size does not enter the bound. With
        one point, such as ``{}``, each member is fitted once.
    metrics : str or list of str, default=None
        Metrics to claim beside the usual ones, on all rows and in each subgroup: "accuracy",
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "npv",
        "precision", "recall", "roc_auc", "selection_rate" or "specificity", or with `subgroups` one
        of "error_gap", "false_positive_rate_gap", "recall_gap", "selection_rate_gap" and
        "selection_rate_ratio". The first takes the place of the error rate: the search tunes and
        draws by it, and it leads the printout.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. It has a default only where the
        labels are 0 and 1, -1 and 1, or booleans.
    scoring : str, callable, list, tuple, set, dict or None, default=None
        A scorer, such as "f1", or several. Each that can be bounded gets a claim. The first, or the
        one that `refit` names, steers the tuning. If it can be bounded it also leads the draw and
        the printout, unless there are `metrics` or a `cost_matrix`. A set is read in alphabetical
        order. None is the first of `metrics`, or else minus the cost, or else the estimator's
        ``score``.
    refit : bool or str, default=False
        True fits the winner on all rows, and makes that the model that predicts and is certified.
        Its bounds are a member's, widened by how the two differ on the rows `X_unlabeled` of
        :meth:`fit`. Only rates, such as the error rate, a recall or an F1, are then claimed, and
        groups and costs are refused. The name of a scorer puts it first, and acts as True.
    cv : "auto", int or a k-fold splitter, default="auto"
        The number of blocks. They are always shuffled and never stratified: ``KFold`` and its
        Stratified, Group and Repeated kinds count only as their ``n_splits`` and ``n_repeats``.
        "auto", or None, is 5 blocks: 2 are held out below 10,000 rows or groups, and 1 from there
        on.
    n_test_folds : int, default=None
        The number of blocks that each member holds out. None is 1, unless `cv` is "auto".
    n_repeats : int, default=1
        How often the rows are dealt into blocks. More give a slightly better result, in more time.
    delta : float, default=0.05
        The probability that the bound is false.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting ``classes_[j]`` for ``classes_[i]``. A
        pandas DataFrame is read by its labels. The choice and the bound then go by expected cost.
    error_score : "raise" or float, default=np.nan
        The score of a candidate that fails, with a warning. In the tuning it ranks last. A member
        whose own final fit fails is never drawn.
    return_train_score : bool, default=False
        True adds to `cv_results_` each model's scores on its own training rows. The certificate
        does not depend on it.
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
    pre_dispatch : int or str, default="2*n_jobs"
        How many fits joblib hands out ahead, as a number or an expression in ``n_jobs``.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the blocks, the draw, and any member that has no seed of its own. None takes the seed
        of `cv`, if it has one.

    Attributes
    ----------
    certificate_ : Certificate
        The bounds. For an estimator inside a Pipeline or a search, use :func:`get_certificate`.
    best_estimator_, estimator_ : classifier
        The drawn model, as fitted on its training rows, or else the refit.
    best_params_ : dict
        Its parameters. They won a member's tuning, and need not rank first in `cv_results_`.
    best_index_, best_score_ : int, float
        Their row in `cv_results_`, and their mean of the score that tuned, which is no bound.
    cv_results_ : dict of columns
        One row per candidate, with the keys of ``GridSearchCV``'s and a split for each member. The
        scores are from the first round of the tuning, which all candidates run; with only one
        candidate, from the held-out rows. ``n_wins`` counts the members that chose it.
    scorer_ : callable or dict
        The scorer that steered the tuning, or a dict of several. Where a false-positive rate or a
        selection rate did, it gives 1 minus that rate. A gap needs the subgroups, so where one did,
        this is the estimator's own ``score``.
    n_splits_, refit_time_, multimetric_ : int, float, bool
        The number of members, the seconds that `estimator_` took to fit, and whether `scoring` is
        a list, tuple, set or dict.
    pool_results_ : dict of columns
        One row per member, for its winner.
    held_out_ : ndarray of int
        The positions of the drawn member's held-out rows, in ascending order. A refit has none.
    classes_ : ndarray of shape (n_classes,)
        The labels in `y`, together with those that frozen members know.
    n_features_in_, feature_names_in_ : int, ndarray of str
        The number of columns and their names, where X has them.

    See Also
    --------
    HammerRandomizedSearchCV : Samples its candidates at random.
    certify_model : Bounds a model that is already fitted.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skhammer import HammerGridSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = HammerGridSearchCV(SVC(), {"C": [0.001, 10]}, random_state=0).fit(X, y)
    >>> search.best_params_, search.certificate_.bound < 0.12
    ({'C': 10}, True)
    """

    def __init__(
        self,
        estimator: ClassifiersLike,
        param_grid: GridLike,
        *,
        metrics: str | Sequence[str] | None = None,
        pos_label: object = None,
        scoring: ScoringLike = None,
        refit: bool | str = False,
        cv: BlocksLike = "auto",
        n_test_folds: int | None = None,
        n_repeats: int = 1,
        delta: float = 0.05,
        cost_matrix: ArrayLike | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        n_jobs: int | None = None,
        pre_dispatch: int | str = PRE_DISPATCH,
        verbose: int = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.metrics = metrics
        self.pos_label = pos_label
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.n_test_folds = n_test_folds
        self.n_repeats = n_repeats
        self.delta = delta
        self.cost_matrix = cost_matrix
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.n_jobs = n_jobs
        self.pre_dispatch = pre_dispatch
        self.verbose = verbose
        self.random_state = random_state


class HammerRandomizedSearchCV(BlockSearch):
    """Search at random, like ``RandomizedSearchCV``, and bound the result's score or error rate.

    The candidates are sampled once, and the rows are shuffled into blocks. Each choice of a few
    blocks is one member's holdout. A member tunes on its other blocks alone, and one is drawn among
    the best fifth. With probability ``1 - delta`` over the rows and the draw,
    ``certificate_.bound`` holds for it (Proposition 2.3). That is a bound on the error rate, unless
    `scoring`, `metrics` or a cost leads. This assumes i.i.d. rows, distributions chosen without
    looking at them, and one fit.

    Parameters
    ----------
    estimator : classifier or iterable of classifiers
        The model to tune. Put any preprocessing inside it, as a Pipeline. It may be a search
        itself.
    param_distributions : dict or list of dicts
        Maps parameter names to a list of values, or to a ``scipy.stats`` distribution.
    n_iter : int, default=10
        The number of candidates to sample. It does not enter the bound.
    metrics : str or list of str, default=None
        Metrics to claim beside the usual ones, on all rows and in each subgroup: "accuracy",
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "npv",
        "precision", "recall", "roc_auc", "selection_rate" or "specificity", or with `subgroups` one
        of "error_gap", "false_positive_rate_gap", "recall_gap", "selection_rate_gap" and
        "selection_rate_ratio". The first takes the place of the error rate: the search tunes and
        draws by it, and it leads the printout.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. It has a default only where the
        labels are 0 and 1, -1 and 1, or booleans.
    scoring : str, callable, list, tuple, set, dict or None, default=None
        A scorer, such as "f1", or several. Each that can be bounded gets a claim. The first, or the
        one that `refit` names, steers the tuning. If it can be bounded it also leads the draw and
        the printout, unless there are `metrics` or a `cost_matrix`. A set is read in alphabetical
        order. None is the first of `metrics`, or else minus the cost, or else the estimator's
        ``score``.
    refit : bool or str, default=False
        True fits the winner on all rows, and makes that the model that predicts and is certified.
        Its bounds are a member's, widened by how the two differ on the rows `X_unlabeled` of
        :meth:`fit`. Only rates, such as the error rate, a recall or an F1, are then claimed, and
        groups and costs are refused. The name of a scorer puts it first, and acts as True.
    cv : "auto", int or a k-fold splitter, default="auto"
        The number of blocks. They are always shuffled and never stratified: ``KFold`` and its
        Stratified, Group and Repeated kinds count only as their ``n_splits`` and ``n_repeats``.
        "auto", or None, is 5 blocks: 2 are held out below 10,000 rows or groups, and 1 from there
        on.
    n_test_folds : int, default=None
        The number of blocks that each member holds out. None is 1, unless `cv` is "auto".
    n_repeats : int, default=1
        How often the rows are dealt into blocks. More give a slightly better result, in more time.
    delta : float, default=0.05
        The probability that the bound is false.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting ``classes_[j]`` for ``classes_[i]``. A
        pandas DataFrame is read by its labels. The choice and the bound then go by expected cost.
    error_score : "raise" or float, default=np.nan
        The score of a candidate that fails, with a warning. In the tuning it ranks last. A member
        whose own final fit fails is never drawn.
    return_train_score : bool, default=False
        True adds to `cv_results_` each model's scores on its own training rows. The certificate
        does not depend on it.
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
    pre_dispatch : int or str, default="2*n_jobs"
        How many fits joblib hands out ahead, as a number or an expression in ``n_jobs``.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the candidates, the blocks, the draw, and any member that has no seed of its own. An
        integer gives the candidates that ``RandomizedSearchCV`` would try. None takes the seed of
        `cv`, if it has one.

    Attributes
    ----------
    certificate_ : Certificate
        The bounds. For an estimator inside a Pipeline or a search, use :func:`get_certificate`.
    best_estimator_, estimator_ : classifier
        The drawn model, as fitted on its training rows, or else the refit.
    best_params_ : dict
        Its parameters. They won a member's tuning, and need not rank first in `cv_results_`.
    best_index_, best_score_ : int, float
        Their row in `cv_results_`, and their mean of the score that tuned, which is no bound.
    cv_results_ : dict of columns
        One row per candidate, with the keys of ``GridSearchCV``'s and a split for each member. The
        scores are from the first round of the tuning, which all candidates run; with only one
        candidate, from the held-out rows. ``n_wins`` counts the members that chose it.
    scorer_ : callable or dict
        The scorer that steered the tuning, or a dict of several. Where a false-positive rate or a
        selection rate did, it gives 1 minus that rate. A gap needs the subgroups, so where one did,
        this is the estimator's own ``score``.
    n_splits_, refit_time_, multimetric_ : int, float, bool
        The number of members, the seconds that `estimator_` took to fit, and whether `scoring` is
        a list, tuple, set or dict.
    pool_results_ : dict of columns
        One row per member, for its winner.
    held_out_ : ndarray of int
        The positions of the drawn member's held-out rows, in ascending order. A refit has none.
    classes_ : ndarray of shape (n_classes,)
        The labels in `y`, together with those that frozen members know.
    n_features_in_, feature_names_in_ : int, ndarray of str
        The number of columns and their names, where X has them.

    See Also
    --------
    HammerGridSearchCV : Tries every point of a grid.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skhammer import HammerRandomizedSearchCV
    >>> search = HammerRandomizedSearchCV(SVC(), {"C": loguniform(0.01, 100)}, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).certificate_.bound < 0.12
    True
    """

    def __init__(
        self,
        estimator: ClassifiersLike,
        param_distributions: Params | Iterable[Params],
        *,
        n_iter: int = 10,
        metrics: str | Sequence[str] | None = None,
        pos_label: object = None,
        scoring: ScoringLike = None,
        refit: bool | str = False,
        cv: BlocksLike = "auto",
        n_test_folds: int | None = None,
        n_repeats: int = 1,
        delta: float = 0.05,
        cost_matrix: ArrayLike | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        n_jobs: int | None = None,
        pre_dispatch: int | str = PRE_DISPATCH,
        verbose: int = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.metrics = metrics
        self.pos_label = pos_label
        self.scoring = scoring
        self.refit = refit
        self.cv = cv
        self.n_test_folds = n_test_folds
        self.n_repeats = n_repeats
        self.delta = delta
        self.cost_matrix = cost_matrix
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.n_jobs = n_jobs
        self.pre_dispatch = pre_dispatch
        self.verbose = verbose
        self.random_state = random_state

    def _points(self, seed: int) -> Iterable[Params]:
        n_iter = validation.check_integer("n_iter", self.n_iter, 1)
        space = self.param_distributions
        if not (isinstance(space, Mapping) or (isinstance(space, list | tuple) and space)):
            wanted = "a dict of lists and distributions, or a list of at least one such dict"
            raise validation.invalid("param_distributions", space, wanted)
        if seed >= 2**32:  # Past what a RandomState takes.
            (seed,) = integer_seeds(seed, Stream.CANDIDATES, 1)
        return ParameterSampler(space, n_iter, random_state=seed)


class HammerSearchCV(BaseSearch):
    """Search a grid inside independent random splits, and bound the error rate of the result.

    The grid is tuned inside each of several random splits, on the training rows alone. Each
    split's winner is scored on its held-out rows, and one is drawn among the best. With
    probability ``1 - delta`` over the rows and the draw, the error rate of :meth:`predict` is at
    most ``certificate_.bound`` (Proposition 2.3). This assumes i.i.d. rows, a grid chosen without
    looking at them, and one fit. The drawn model is never refitted.

    Parameters
    ----------
    estimator : classifier or iterable of classifiers
        The model to tune. Put any preprocessing inside it, as a Pipeline. It may be a search
        itself.
    param_grid : dict, iterable of dicts or ParameterSampler
        Maps parameter names to the values to try. The grid's size does not enter the bound. With
        one point, such as ``{}``, each member is fitted once.
    n_splits : int, default=20
        The number of random splits, and so of members.
    test_size : float, default=0.4
        The share of rows, or of groups, that each split holds out.
    top_fraction : float, default=0.2
        The share of the members to draw among, and at least one member. Members that tie for the
        last place share it.
    inner_cv : int, default=3
        The number of folds within a split's training rows. Every candidate runs the first fold, and
        the best third so far, at least two, go on to each next one.
    delta : float, default=0.05
        The probability that the bound is false.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting ``classes_[j]`` for ``classes_[i]``. A
        pandas DataFrame is read by its labels. The choice and the bound then go by expected cost.
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the splits, the draw, and any member that has no seed of its own.

    Attributes
    ----------
    certificate_ : Certificate
        The bounds. For an estimator inside a Pipeline or a search, use :func:`get_certificate`.
    best_estimator_, estimator_ : classifier
        The drawn model, as fitted on its training rows.
    best_params_ : dict
        Its parameters. They won its own tuning, and need not rank first in `cv_results_`.
    best_index_, best_score_ : int, float
        Their row in `cv_results_`, and their ``mean_test_score``, which is no bound.
    cv_results_ : dict of columns
        One row per candidate, with the keys of ``GridSearchCV``'s. A split's score is the accuracy,
        or minus the cost, on its first inner fold. ``n_wins`` counts the splits won.
    n_splits_, refit_time_, multimetric_ : int, float, bool
        The number of members, the seconds that `estimator_` took to fit, and always False.
    pool_results_ : dict of columns
        One row per split, for its winner.
    held_out_ : ndarray of int
        The positions of the drawn member's held-out rows, in ascending order.
    classes_ : ndarray of shape (n_classes,)
        The labels in `y`, together with those that frozen members know.
    n_features_in_, feature_names_in_ : int, ndarray of str
        The number of columns and their names, where X has them.

    See Also
    --------
    HammerGridSearchCV : Gives about the same bound in a third of the time.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from skhammer import HammerSearchCV
    >>> X, y = load_iris(return_X_y=True)
    >>> search = HammerSearchCV(SVC(), {"C": [0.001, 10]}, random_state=0).fit(X, y)
    >>> search.best_params_, search.certificate_.bound < 0.12
    ({'C': 10}, True)
    """

    # What the other searches take as parameters is fixed here.
    metrics = None
    pos_label = None
    scoring = None
    refit = False
    return_train_score = False
    pre_dispatch = PRE_DISPATCH

    _added_attributes: ClassVar[Params] = {
        **BaseSearch._added_attributes,
        "n_splits_": None,
        "refit_time_": None,
        "multimetric_": False,
    }

    def __init__(
        self,
        estimator: ClassifiersLike,
        param_grid: GridLike,
        *,
        n_splits: int = 20,
        test_size: float = 0.4,
        top_fraction: float = 0.2,
        inner_cv: int = 3,
        delta: float = 0.05,
        cost_matrix: ArrayLike | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.n_splits = n_splits
        self.test_size = test_size
        self.top_fraction = top_fraction
        self.inner_cv = inner_cv
        self.delta = delta
        self.cost_matrix = cost_matrix
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _count_members(self, data: Dataset) -> int:
        return validation.check_integer("n_splits", self.n_splits, 1)

    def _schedule(self, data: Dataset, seed: int, *, tunes: bool) -> Schedule:
        n_splits = self._count_members(data)
        test_size = validation.check_share("test_size", self.test_size)
        n_folds = validation.check_integer("inner_cv", self.inner_cv, 2)
        n_rounds = min(n_folds, data.n_units) if tunes else 1
        splits = Splits(ShuffleSplit(n_splits, test_size=test_size), data, seed)
        return own_folds_schedule(splits, one_per_split(splits, seed), data, n_folds, n_rounds)

    def _candidate_scorers(
        self,
        call: FitCall,
        candidates: list[Candidate],
        data: Dataset,
        scoring: dict[str, ScorerLike],
    ) -> dict[str, CandidateScorer]:
        """Tune by the errors or the costs, added up over the folds."""
        return {"score": replace(CandidateScorer.of_metric(data.metrics.lead), by_total=True)}

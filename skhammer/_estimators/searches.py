"""The searches: each member tunes on its own training rows, and one is drawn among the best."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.model_selection import ParameterSampler, ShuffleSplit
from sklearn.utils.metadata_routing import UNUSED, process_routing
from sklearn.utils.validation import check_is_fitted

from .. import _validation as validation
from .._certificate.selection import DrawRule
from .._data.blocks import Blocks, BlocksLike, Design
from .._data.dataset import Dataset
from .._data.labels import as_learnable
from .._data.splits import Splits
from .._fitting.candidates import Candidate, check_pool_size, grid_points, peek_estimators
from .._fitting.halving import SuccessiveHalving
from .._fitting.jobs import Evaluation
from .._fitting.models import TOP_FRACTION, Models, TopModels
from .._fitting.pool import Pool, cv_results
from .._fitting.schedules import block_schedule, own_folds_schedule
from .._fitting.scoring import (
    CandidateScorer,
    CostScorer,
    Scorer,
    ScoringLike,
    metric_scorer,
    name_scoring,
    resolve_scorer,
    scores_by_accuracy,
)
from .._fitting.wrappers import final_step
from .._metrics.base import Level, Metric
from .._metrics.measurements import metric_of_scoring
from .._stats import tails
from .._stats.seeds import Stream, integer_seeds
from .._typing import (
    Classifier,
    ClassifiersLike,
    Columns,
    Floats,
    GridLike,
    Json,
    Labels,
    Params,
    RandomStateLike,
    SubgroupsLike,
    Table,
)
from .base import BaseHammer, FitCall, seed_or_splitters
from .refit import check_refit, choose_candidate, refit

_Search: TypeAlias = "HammerGridSearchCV | HammerRandomizedSearchCV"
_Fitting = TypeVar("_Fitting", bound=_Search)

_MANY_UNITS = 10_000  # From here on a fifth of the rows bound well, and the model needs the rest.


def _name_the_best(
    search: BaseHammer, pool: Pool, results: Columns, best: int | None = None
) -> None:
    """After the draw, set the attributes that scikit-learn's searches have."""
    fitted: Any = search
    best = int(pool.candidate_of[search.certificate_.member]) if best is None else best
    fitted.cv_results_ = results
    fitted.best_estimator_ = search.estimator_
    fitted.best_index_ = best
    fitted.best_params_ = dict(pool.candidates[best].params)
    fitted.best_score_ = float(results["mean_test_score"][best])


def _scorer(search: _Search, estimators: list[Classifier], classes: Labels) -> Scorer:
    """Make the scorer from plain values, so that no private class is pickled."""
    if isinstance(search._tuned_by, np.ndarray):
        return CostScorer(search._tuned_by, classes)
    return resolve_scorer(search._tuned_by, estimators)


def _candidate_scorer(
    search: _Search, call: FitCall, candidates: list[Candidate], data: Dataset
) -> CandidateScorer:
    """Note the score. Where it comes to the leading metric, count that, which is far quicker."""
    lead, search._tuned_by = data.metrics.lead, search.scoring
    if search.scoring is None and not lead.is_overall:
        search._tuned_by = metric_scorer(lead, data.classes)
        if search._tuned_by is None:
            return CandidateScorer.of_metric(lead)
    elif search.scoring is None:
        search._tuned_by = costs = getattr(lead, "costs", None)
        # A Pipeline's own score differs in its last bit, which could change a released draw.
        models = (final_step(x.template) if search.refit else x.template for x in candidates)
        plain = map(scores_by_accuracy, models)
        if not data.score_params and (costs is not None or all(plain)):
            return CandidateScorer.of_metric(lead)
    return CandidateScorer.of_scorer(_scorer(search, call.estimators, data.classes))


def _rank_key(lead: Metric, method: str, delta: float, evaluation: Evaluation) -> float:
    """Return what the members are ranked by. The lowest have the best bounds."""
    counts = evaluation.counts[0]
    if not counts.size:
        return 1.0
    if lead.counts_some_rows:  # Members count different numbers of rows, so compare their bounds.
        level = Level(math.log(delta * TOP_FRACTION), method, times=1)
        return lead.bound(counts, level).upper.item()
    # Blocks differ in size by a row at most. The fractional bound gains where errors tie.
    return counts.total if method == tails.FRACTIONAL else counts.mean


def _fit_by_blocks(search: _Search, call: FitCall, points: Iterable[Params]) -> None:
    """Search these points, with a member for each choice of held-out blocks."""

    def design(data: Dataset) -> Design:
        automatic = 5, 2 if data.n_units < _MANY_UNITS else 1
        return Design.check(search.cv, search.n_test_folds, search.n_repeats, data, automatic)

    delta = validation.check_delta(search.delta)
    candidates = search._expand(call, points, lambda data: design(data).n_members)
    data = search._check_data(call, candidates)
    requested = search._requested(search.metrics, data, candidates)
    unlabeled = check_refit(search.refit, call, data, requested)
    scored = (
        None
        if requested or search.refit
        else metric_of_scoring(search.scoring, data.classes, data.unit)
    )
    data = data.asking(
        requested, search.pos_label, by_gaffke=True, last=(scored,) if scored else ()
    )
    blocks = Blocks(design(data), data, call.seed)
    check_pool_size(len(candidates) * blocks.count)
    scorer = _candidate_scorer(search, call, candidates, data).with_error_score(search.error_score)

    method = data.metrics.method(data.metrics.lead)
    method = tails.FRACTIONAL if method == "binomial" else method
    top = TopModels(blocks.count, partial(_rank_key, data.metrics.lead, method, delta))
    halving = SuccessiveHalving(len(candidates), scorer)
    schedule = block_schedule(blocks, data, tunes=len(candidates) > 1)
    models = top if unlabeled is None else Models()  # Any member may resemble a refit.
    pool = Pool(candidates, schedule, halving, models).fit(data, search.n_jobs, search.verbose)
    details: dict[str, Json] = {"search": {"scoring": name_scoring(search.scoring)}}
    results, best = cv_results(pool, halving.first_rounds(), skip_failures=False), None
    if unlabeled is None:
        search._draw(pool, data, top.shared_rule(delta), method, call.seed, details)
        search.refit_time_ = pool.outcomes[search.certificate_.member].fit_time
    else:
        best = choose_candidate(pool, results["mean_test_score"])
        search.refit_time_ = refit(search, pool, data, best, unlabeled, delta, call.seed, details)
    _name_the_best(search, pool, results, best)
    search.n_splits_, search.multimetric_ = blocks.count, False


def fit(
    self: _Fitting,
    X: Table,
    y: ArrayLike,
    *,
    X_unlabeled: Table | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    subgroups: SubgroupsLike = None,
    **fit_params: object,
) -> _Fitting:
    """Search, and certify the drawn member or, with ``refit=True``, the refit.

    If this raises or is interrupted, the estimator is left unfitted.

    Parameters
    ----------
    X : array-like, sparse matrix, data frame or list, of length n_samples
        Anything that the members accept.
    y : array-like of shape (n_samples,)
        The labels, of at least two classes.
    X_unlabeled : array-like, sparse matrix, data frame or list, default=None
        For ``refit=True``: other i.i.d. rows from the population of X, in the same form. No model
        is fitted on them. A few thousand are enough.
    sample_weight : array-like of shape (n_samples,), default=None
        Passed to the members and to the scorer. It never enters the bound.
    groups : array-like of shape (n_samples,), default=None
        The patient, document or other independent unit that each row belongs to. Splits keep groups
        whole, and the bound is then about the mean loss on a new group.
    subgroups : array-like of shape (n_samples,) or data frame, default=None
        Parts of the population, such as the sexes, in each of which to bound the error or the cost
        as well, and any `metrics`. Each value of each column is one. They play no part in the fit,
        unless a gap between them leads.
    **fit_params : dict
        Passed to the members, and sliced where they have one entry per row.

    Returns
    -------
    self : object
    """
    params = {"sample_weight": sample_weight, **fit_params}
    if X_unlabeled is not None and not self.refit:
        signatures = (
            inspect.getfullargspec(inspect.unwrap(x.fit))
            for x in peek_estimators(self.estimator)
            if hasattr(x, "fit")
        )
        if any(x.varkw or "X_unlabeled" in x.args + x.kwonlyargs for x in signatures):
            params["X_unlabeled"], X_unlabeled = X_unlabeled, None  # A member may want them.
    return self._fit_or_forget(X, y, groups, subgroups, params, X_unlabeled)


def _routed_scorer(self: _Search, estimators: list[Classifier]) -> Scorer:
    return resolve_scorer(self.scoring, estimators)


def _fitted_scorer(self: _Search) -> Scorer:
    """The scorer that :meth:`score` uses. It steered the tuning, if scikit-learn has that one."""
    check_is_fitted(self)
    return _scorer(self, [self.estimator_], self.classes_)


def score(
    self: _Search,
    X: Table,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    **params: object,
) -> float:
    """Return the drawn member's score by ``scorer_``. It is not what the certificate bounds.

    `sample_weight` goes to the scorer. Any other `params` need metadata routing.
    """
    X, routed = self._member_input(X), get_config()["enable_metadata_routing"]
    if params and not routed:
        raise ValueError(
            f"score got {', '.join(params)}, which only metadata routing can pass on. Call "
            "sklearn.set_config(enable_metadata_routing=True) first."
        )
    if sample_weight is not None:
        params["sample_weight"] = sample_weight
    if params and routed:
        params = process_routing(self, "score", **params)["scorer"]["score"]
    return self.scorer_(self.estimator_, X, as_learnable(y), **params)


class HammerGridSearchCV(BaseHammer):
    """Search a grid, like ``GridSearchCV``, and bound the error rate of the result.

    The rows are shuffled into blocks, and each choice of a few blocks is one member's holdout.
    A member tunes the grid on its other blocks alone, and its winner is fitted on them. One is
    drawn among the best fifth. With probability ``1 - delta`` over the rows and the draw, the
    error rate of :meth:`predict` is at most ``certificate_.bound`` (Proposition 2.3). This
    assumes i.i.d. rows, a grid chosen without looking at them, and one fit.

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
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "precision",
        "recall", "roc_auc" or "selection_rate", or with `subgroups` one of "error_gap",
        "false_positive_rate_gap", "recall_gap" and "selection_rate_gap".
        The first takes the place of the error rate: the search tunes and draws by it, and it leads
        the printout. Where it is bounded from below, ``certificate_.bound`` is 1 minus its bound.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. With two classes the default is
        ``classes_[1]``; with more, it must be given.
    scoring : str, callable or None, default=None
        One scorer, such as "roc_auc". It steers the tuning, but not the draw. Without `metrics`, a
        named score that can be bounded gets a claim too. None is the first of `metrics`, or else
        minus the cost, or else the estimator's ``score``.
    refit : bool, default=False
        True fits the winner on all rows, and makes that the model that predicts and is certified.
        Its bound is a member's plus how often the two differ on the rows `X_unlabeled` of
        :meth:`fit`. Only the error rate is then claimed, and groups and costs are refused.
    cv : "auto", int, KFold or GroupKFold, default="auto"
        The number of blocks. They are always shuffled and never stratified, and a splitter counts
        only as its ``n_splits``. "auto", or None, is 5 blocks: 2 are held out below 10,000 rows or
        groups, and 1 from there on.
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
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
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
        Their row in `cv_results_`, and their ``mean_test_score``, which is no bound.
    cv_results_ : dict of columns
        One row per candidate, with the keys of ``GridSearchCV``'s and a split for each member. The
        scores are from the first round of the tuning, which all candidates run; with only one
        candidate, from the held-out rows. ``n_wins`` counts the members that chose it.
    scorer_ : callable
        The scorer that steered the tuning. scikit-learn has none for a gap, a false-positive rate
        or a selection rate, so where one of those did, this is the estimator's own ``score``.
    n_splits_, refit_time_, multimetric_ : int, float, bool
        The number of members, the seconds that `estimator_` took to fit, and always False.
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
        refit: bool = False,
        cv: BlocksLike = "auto",
        n_test_folds: int | None = None,
        n_repeats: int = 1,
        delta: float = 0.05,
        cost_matrix: ArrayLike | None = None,
        error_score: float | str = np.nan,
        n_jobs: int | None = None,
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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _fit(self, call: FitCall) -> None:
        _fit_by_blocks(self, call, grid_points(self.param_grid, call.seed))

    n_splits_: int
    multimetric_: bool
    refit_time_: float
    _tuned_by: Floats | ScoringLike  # What `scorer_` is made from: the costs, or a scoring.

    _added_keywords = "metrics", "pos_label", "refit"
    _random_state = seed_or_splitters
    _routed_scorer = _routed_scorer
    scorer_ = property(_fitted_scorer)
    fit = fit  # type: ignore[assignment]
    score = score
    __metadata_request__fit: ClassVar[Params] = {"X_unlabeled": True}
    __metadata_request__score: ClassVar[Params] = {"sample_weight": UNUSED}


class HammerRandomizedSearchCV(BaseHammer):
    """Search at random, like ``RandomizedSearchCV``, and bound the error rate of the result.

    The candidates are sampled once, and the rows are shuffled into blocks. Each choice of a few
    blocks is one member's holdout. A member tunes on its other blocks alone, and one is drawn among
    the best fifth. With probability ``1 - delta`` over the rows and the draw, the error rate of
    :meth:`predict` is at most ``certificate_.bound`` (Proposition 2.3). This assumes i.i.d. rows,
    distributions chosen without looking at them, and one fit.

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
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "precision",
        "recall", "roc_auc" or "selection_rate", or with `subgroups` one of "error_gap",
        "false_positive_rate_gap", "recall_gap" and "selection_rate_gap".
        The first takes the place of the error rate: the search tunes and draws by it, and it leads
        the printout. Where it is bounded from below, ``certificate_.bound`` is 1 minus its bound.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. With two classes the default is
        ``classes_[1]``; with more, it must be given.
    scoring : str, callable or None, default=None
        One scorer, such as "roc_auc". It steers the tuning, but not the draw. Without `metrics`, a
        named score that can be bounded gets a claim too. None is the first of `metrics`, or else
        minus the cost, or else the estimator's ``score``.
    refit : bool, default=False
        True fits the winner on all rows, and makes that the model that predicts and is certified.
        Its bound is a member's plus how often the two differ on the rows `X_unlabeled` of
        :meth:`fit`. Only the error rate is then claimed, and groups and costs are refused.
    cv : "auto", int, KFold or GroupKFold, default="auto"
        The number of blocks. They are always shuffled and never stratified, and a splitter counts
        only as its ``n_splits``. "auto", or None, is 5 blocks: 2 are held out below 10,000 rows or
        groups, and 1 from there on.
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
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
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
        Their row in `cv_results_`, and their ``mean_test_score``, which is no bound.
    cv_results_ : dict of columns
        One row per candidate, with the keys of ``GridSearchCV``'s and a split for each member. The
        scores are from the first round of the tuning, which all candidates run; with only one
        candidate, from the held-out rows. ``n_wins`` counts the members that chose it.
    scorer_ : callable
        The scorer that steered the tuning. scikit-learn has none for a gap, a false-positive rate
        or a selection rate, so where one of those did, this is the estimator's own ``score``.
    n_splits_, refit_time_, multimetric_ : int, float, bool
        The number of members, the seconds that `estimator_` took to fit, and always False.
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
        refit: bool = False,
        cv: BlocksLike = "auto",
        n_test_folds: int | None = None,
        n_repeats: int = 1,
        delta: float = 0.05,
        cost_matrix: ArrayLike | None = None,
        error_score: float | str = np.nan,
        n_jobs: int | None = None,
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
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _fit(self, call: FitCall) -> None:
        space, n_iter = self.param_distributions, validation.check_integer("n_iter", self.n_iter, 1)
        if not (isinstance(space, Mapping) or (isinstance(space, list | tuple) and space)):
            wanted = "a dict of lists and distributions, or a list of at least one such dict"
            raise validation.invalid("param_distributions", space, wanted)
        if (seed := call.seed) >= 2**32:  # Past what a RandomState takes.
            (seed,) = integer_seeds(seed, Stream.CANDIDATES, 1)
        _fit_by_blocks(self, call, ParameterSampler(space, n_iter, random_state=seed))

    n_splits_: int
    multimetric_: bool
    refit_time_: float
    _tuned_by: Floats | ScoringLike  # What `scorer_` is made from: the costs, or a scoring.

    _added_keywords = "metrics", "pos_label", "refit"
    _random_state = seed_or_splitters
    _routed_scorer = _routed_scorer
    scorer_ = property(_fitted_scorer)
    fit = fit  # type: ignore[assignment]
    score = score
    __metadata_request__fit: ClassVar[Params] = {"X_unlabeled": True}
    __metadata_request__score: ClassVar[Params] = {"sample_weight": UNUSED}


class HammerSearchCV(BaseHammer):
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
        The share of the members to draw among, and at least one member.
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

    def _fit(self, call: FitCall) -> None:
        n_splits = validation.check_integer("n_splits", self.n_splits, 1)
        n_folds = validation.check_integer("inner_cv", self.inner_cv, 2)
        cv = ShuffleSplit(n_splits, test_size=validation.check_share("test_size", self.test_size))
        fraction = validation.check_share("top_fraction", self.top_fraction, allow_one=True)
        candidates = self._expand(call, grid_points(self.param_grid, call.seed), lambda _: n_splits)
        check_pool_size(len(candidates) * n_splits)
        delta = validation.check_delta(self.delta)
        data = self._check_data(call, candidates)
        metric, seeds = data.metrics.lead, integer_seeds(call.seed, Stream.MEMBERS, n_splits)
        n_rounds = min(n_folds, data.n_units) if len(candidates) > 1 else 1

        def risk(found: Evaluation) -> float:  # To the last bit as the "top" posterior ranks them.
            return found.counts[0].total / metric.max_loss / found.counts[0].size

        top = TopModels(n_splits, risk, fraction, shares_ties=False)
        scorer = replace(CandidateScorer.of_metric(metric), by_total=True)
        halving = SuccessiveHalving(len(candidates), scorer)
        schedule = own_folds_schedule(Splits(cv, data, call.seed), seeds, data, n_folds, n_rounds)
        pool = Pool(candidates, schedule, halving, top).fit(data, self.n_jobs, self.verbose)
        rule = DrawRule(delta, top.size_prior, "top", None, exchangeable=True)
        self._draw(pool, data, rule, metric.choose_method("auto", data.unit), call.seed)
        _name_the_best(self, pool, cv_results(pool, halving.first_rounds(), skip_failures=True))

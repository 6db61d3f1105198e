"""The general estimator: any pool, any size prior, any posterior."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.draw import DrawRule
from .._data.splits import Splits, listed_pairs
from .._fitting.cache import open_models
from .._fitting.candidates import grid_points
from .._fitting.pool import Pool, Tuner
from .._fitting.schedules import product_schedule
from .._metrics.measurements import check_method
from .._stats.gaffke import GAFFKE
from .._stats.size_priors import SizePriorLike
from .._typing import ClassifiersLike, GridLike, PosteriorLike, RandomStateLike, SplitsLike
from .base import BaseHammer, FitCall, list_candidates


class HammerClassifier(BaseHammer):
    """Fit a pool of classifiers, draw one, and bound its error rate.

    Each member is one candidate, fitted on one split's training rows and scored on the others.
    With probability ``1 - delta`` over the rows and the draw, the error rate of :meth:`predict`
    is at most ``certificate_.bound`` (Theorem 2.4). This assumes i.i.d. rows, parameters chosen
    without looking at them, and one fit. The drawn member is never refitted.

    Parameters
    ----------
    estimator : classifier or iterable of classifiers
        The candidates. One wrapped in ``FrozenEstimator`` enters the pool once and is scored on
        every row, so it must have been fitted on other rows.
    param_grid : dict, iterable of dicts or ParameterSampler, default=None
        Maps parameter names to the values to try, for each estimator. None tries only their own.
    cv : None, float, int, splitter or iterable of index pairs, default=None
        None is 10 shuffled splits that hold out 35%. A float is one split that holds out that
        share, and an int is shuffled K-fold. Only those, and scikit-learn's random splitters that
        ignore the labels, are guaranteed. Frozen candidates need none.
    delta : float, default=0.05
        The probability that the bound is false.
    method : {"auto", "binomial", "chernoff", "fractional", "gaffke"}, default="auto"
        How one member is bounded. "auto" is binomial inversion, or Chernoff with costs or groups.
        "fractional" tightens the first where members tie, and needs a :class:`FractionPrior`.
        "gaffke" is much tighter than Chernoff. Without costs or groups it is binomial inversion.
    size_prior : {"power", "razor", "harmonic"} or size prior, default="power"
        Among how many members the draw is expected to be (the paper's Gamma): a
        :class:`PowerPrior`, :class:`FractionPrior` or :class:`CountPrior`. The names stand for
        ``PowerPrior()``, ``CountPrior([1])``, and weights 1/i on the counts 1 to n_members.
    prior : array-like of shape (n_candidates,), default=None
        One weight per candidate, shared equally among its splits (the paper's Pi). Candidates
        go by estimator, then in ``ParameterGrid`` order. Equal by default.
    posterior : {"auto", "gibbs", "top"} or callable, default="auto"
        "gibbs" weighs members by ``prior * exp(-risk / temperature)``. "top" puts equal density
        on the best members. "auto" is Gibbs under a :class:`PowerPrior`, and top otherwise. A
        callable maps the members' empirical risks to weights; a member that failed is shown to
        it with the worst risk, and is not drawn.
    temperature : "auto" or float, default="auto"
        That of the Gibbs posterior. "auto" minimises the expected bound before the draw.
    cost_matrix : array-like of shape (n_classes, n_classes), default=None
        ``cost_matrix[i, j]`` is the cost of predicting ``classes_[j]`` for ``classes_[i]``. A
        pandas DataFrame is read by its labels. The draw and the bound then go by expected cost.
    keep_pool : bool, default=True
        False keeps only the drawn member, for a small pickle. Until the draw the members then wait
        in a temporary file, so memory does not grow with the pool.
    error_action : {"warn", "raise"}, default="warn"
        With "warn", a member that fails keeps its prior mass and is never drawn.
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the draw, and any splitter or member that has no seed of its own.

    Attributes
    ----------
    certificate_ : Certificate
        The bounds. For an estimator inside a Pipeline or a search, use :func:`get_certificate`.
    estimator_ : classifier
        The drawn member.
    estimators_ : list or None
        Every member, by candidate and then by split, with None for one that failed. None if
        `keep_pool` is False.
    pool_results_ : dict of columns
        One row per member, ready for a DataFrame.
    held_out_ : ndarray of int
        The positions of the drawn member's held-out rows, in ascending order. None in a pickle
        from a release that did not keep them.
    classes_ : ndarray of shape (n_classes,)
        The labels in `y`, together with those that frozen members know.
    n_features_in_ : int
        The number of columns, where X has them.
    feature_names_in_ : ndarray of str
        Their names, where X has them.

    See Also
    --------
    HammerGridSearchCV : Gives tighter bounds where there is a grid to search.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.svm import SVC
    >>> from skhammer import HammerClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = HammerClassifier(SVC(gamma=0.001), random_state=0).fit(X, y)
    >>> model.certificate_.n_members, model.certificate_.bound < 0.03
    (10, True)
    """

    def __init__(
        self,
        estimator: ClassifiersLike,
        param_grid: GridLike = None,
        *,
        cv: SplitsLike = None,
        delta: float = 0.05,
        method: str = "auto",
        size_prior: SizePriorLike = "power",
        prior: ArrayLike | None = None,
        posterior: PosteriorLike = "auto",
        temperature: str | float = "auto",
        cost_matrix: ArrayLike | None = None,
        keep_pool: bool = True,
        error_action: str = "warn",
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.delta = delta
        self.method = method
        self.size_prior = size_prior
        self.prior = prior
        self.posterior = posterior
        self.temperature = temperature
        self.cost_matrix = cost_matrix
        self.keep_pool = keep_pool
        self.error_action = error_action
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _fit(self, call: FitCall) -> None:
        rule = DrawRule.check(self.delta, self.size_prior, self.posterior, self.temperature)
        action = validation.check_option("error_action", self.error_action, ("warn", "raise"))
        validation.check_flag("keep_pool", self.keep_pool)
        cv = listed_pairs(self.cv)
        points = grid_points(self.param_grid, call.seed)
        candidates = list_candidates(call, points, lambda data: Splits(cv, data, call.seed).count)
        weights = validation.check_weights("prior", self.prior, len(candidates), "candidate")
        data = self._check_data(call, candidates)
        method = check_method(self.method, data.metrics.lead, data.unit)
        rule.size_prior._check_method(method)
        data = data.asking([], None, by_chernoff=self.method != GAFFKE)

        splits = None
        if not all(candidate.frozen for candidate in candidates):
            splits = Splits(cv, data, call.seed)
        schedule = product_schedule(candidates, weights, splits, call.seed)
        n_members = schedule.prior.size

        with open_models(data, on_disk=not self.keep_pool and n_members > 1) as models:
            pool = Pool(candidates, schedule, Tuner(raises=action == "raise"), models)
            pool.fit(data, self.n_jobs, self.verbose)
            draw = rule.draw(pool.scored(data.metrics.lead, method, rule.size_prior), call.seed)
            self._certify(pool, data, draw, {})
        self.estimators_ = None
        if self.keep_pool:
            self.estimators_ = [pool.model(member) for member in range(n_members)]

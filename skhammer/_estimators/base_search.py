"""How a search is fitted: each member tunes on its own training rows, and one is drawn."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.utils.metadata_routing import UNUSED, process_routing
from sklearn.utils.validation import check_is_fitted

from .. import _validation as validation
from .._certificate.changes import can_carry
from .._checks.hashes import state_hash
from .._data.dataset import Dataset
from .._data.labels import as_learnable
from .._evaluation.verify_counts import class_of
from .._fitting.blocks import Blocks, BlocksLike, Design, block_schedule
from .._fitting.candidates import Candidate, check_pool_size, grid_points
from .._fitting.jobs import Evaluation
from .._fitting.pool import TOP_FRACTION, Models, Pool, TopModels
from .._fitting.predictions import has_scores
from .._fitting.results import ExtraScores, cv_results
from .._fitting.schedules import Schedule
from .._fitting.tuning import (
    CandidateScorer,
    CostScorer,
    RateScorer,
    Scorer,
    ScorerLike,
    SuccessiveHalving,
    list_extra_scores,
    metric_scorer,
    params_of,
    scores_by_accuracy,
)
from .._fitting.wrappers import final_step
from .._metrics.base import Level, Metric
from .._metrics.methods import BINOMIAL
from .._metrics.rates import ALL, Rate
from .._stats import tails
from .._typing import (
    Classifier,
    Floats,
    GridLike,
    Json,
    Labels,
    Params,
    RandomStateLike,
    Rows,
    SubgroupsLike,
    Table,
)
from .base import BaseHammer, FitCall, check_metrics, list_candidates, seed_or_splitters
from .refit import Refit, bounds_if_drawn, check_refit, choose_candidate
from .routing import scorer_route
from .scoring import (
    ScoringLike,
    describe_tuning,
    how_to_keep_the_lead,
    is_several,
    list_scorers,
    resolve_scorers,
    scored_metrics,
)

_MANY_UNITS = 10_000  # From here on a fifth of the rows bound well, and the model needs the rest.


class BaseSearch(BaseHammer):
    """A search. A subclass gives the members' rows and the score to tune by."""

    param_grid: GridLike
    metrics: str | Sequence[str] | None
    pos_label: object
    scoring: ScoringLike
    refit: bool | str
    return_train_score: bool
    pre_dispatch: int | str
    top_fraction: float
    delta: float

    # After a refit: the drawn member, its held-out rows and its kernel's columns, for ``verify``.
    _member: tuple[Classifier, Rows, Rows | None]

    def _fit(self, call: FitCall) -> None:
        # Check.
        delta = validation.check_delta(self.delta)
        fraction = validation.check_share("top_fraction", self.top_fraction, allow_one=True)
        validation.check_flag("return_train_score", self.return_train_score)
        scoring = list_scorers(self.scoring, self.refit)
        candidates = list_candidates(call, self._points(call.seed), self._count_members)
        data = self._check_data(call, candidates)
        requested = check_metrics(self.metrics, data, candidates)
        unlabeled = None
        if self.refit:
            with validation.explaining(how_to_keep_the_lead(self.scoring, self.refit)):
                unlabeled = check_refit(call.unlabeled, data, requested)
        elif call.unlabeled is not None:
            raise ValueError(
                "X_unlabeled is used only with refit=True. Pass that, or leave it out."
            )
        data, method, tuning = self._with_metrics(data, requested, scoring, candidates)
        n_members = self._count_members(data)
        check_pool_size(len(candidates) * n_members)

        # Split.
        schedule = self._schedule(data, call.seed, tunes=len(candidates) > 1)

        # Fit the pool. Only the best models are kept, unless any might resemble a refit.
        scorers = self._candidate_scorers(call, candidates, data, scoring)
        tuned_by = next(iter(scorers))
        halving = SuccessiveHalving(len(candidates), scorers[tuned_by])
        extras = ExtraScores(list_extra_scores(scorers, with_train=self.return_train_score))
        top = TopModels(n_members, partial(_rank_key, data.metrics.lead, method, delta), fraction)
        models = top if unlabeled is None else Models()
        pool = Pool(candidates, schedule, halving, models, extras)
        pool.fit(data, self.n_jobs, self.verbose, pre_dispatch=self.pre_dispatch)
        first_rounds = halving.first_rounds()
        # With no `error_score` to stand in for them, the means skip the fits that failed.
        skip_failures = not hasattr(self, "error_score")
        self.cv_results_ = cv_results(
            candidates,
            pool.candidate_of,
            first_rounds,
            tuned_by,
            extras,
            skip_failures=skip_failures,
        )
        scores = self.cv_results_[f"mean_test_{tuned_by}"]

        # Draw and certify.
        details: dict[str, Json] = {"search": tuning if halving.has_tuned else {"scoring": None}}
        if unlabeled is None:
            scored = pool.scored(data.metrics.lead, method, top.size_prior)
            draw = top.shared_rule(delta).draw(scored, call.seed)
            self._certify(pool, data, draw, details)
            self.best_index_ = int(pool.candidate_of[draw.member])
            self.refit_time_ = pool.outcomes[draw.member].fit_time
        else:
            self.best_index_ = choose_candidate(pool, scores)
            refit = Refit.fit(candidates[self.best_index_], data, unlabeled, call.seed)
            rule, bounds = refit.draw_rule(pool, data, top.size_prior, delta)
            draw = rule.draw(pool.scored(data.metrics.lead, BINOMIAL, top.size_prior), call.seed)
            self._certify(pool, data, draw, details)
            self._adopt_refit(refit, data, bounds, details)
            self.refit_time_ = refit.fit_time

        self.best_estimator_ = self.estimator_
        self.best_params_ = dict(candidates[self.best_index_].params)
        self.best_score_ = float(scores[self.best_index_])
        self.n_splits_ = n_members
        self.multimetric_ = is_several(self.scoring)

    def _with_metrics(
        self,
        data: Dataset,
        requested: list[Metric],
        scoring: dict[str, ScorerLike],
        candidates: list[Candidate],
    ) -> tuple[Dataset, str, dict[str, Json]]:
        """Add the user's metrics and the scorers'. Return the lead's method, and what tunes.

        The lead is the first of `requested`, or else a cost, or else the score that tunes.
        """

        def can_claim(metric: Metric) -> bool:
            if self.refit:
                return can_carry(metric)
            return any(has_scores(candidate.template, metric) for candidate in candidates)

        scored, pos_label = scored_metrics(
            scoring, requested, self.pos_label, data.classes, can_claim
        )
        name = next(iter(scoring))
        params = params_of(name, data)
        tuned_metric = None if params else scored.get(name)  # A weighted score is another figure.
        overall = data.metrics.overall
        if scored and not requested and (tuned_metric is None or not overall.is_share):
            requested = [overall]
        data = data.asking([*requested, *scored.values()], pos_label)
        method = data.metrics.method(data.metrics.lead)
        if method == BINOMIAL:
            method = tails.FRACTIONAL
        return data, method, describe_tuning(scoring[name], tuned_metric, params)

    def _adopt_refit(
        self, refit: Refit, data: Dataset, bounds: Floats, details: Mapping[str, Json]
    ) -> None:
        """Put the refit in the place of the drawn member, and carry that one's bound over."""
        self._member = (self.estimator_, self.held_out_, self._kernel_columns)
        self.estimator_ = refit.model
        self.held_out_ = self.held_out_[:0]
        self._kernel_columns = refit.columns
        self.certificate_ = refit.certify(self, data, self.certificate_, details)
        self._model_state = state_hash(refit.model)

        self.pool_results_["bound_if_drawn"] = bounds_if_drawn(
            self.certificate_, self.pool_results_, bounds
        )

    def _points(self, seed: int) -> Iterable[Params]:
        """Return the parameters to try. Unless a subclass samples them, they are a grid's."""
        return grid_points(self.param_grid, seed)

    def _count_members(self, data: Dataset) -> int:
        raise NotImplementedError

    def _schedule(self, data: Dataset, seed: int, *, tunes: bool) -> Schedule:
        """Give each member its rows and, if it has candidates to choose among, its inner folds."""
        raise NotImplementedError

    def _candidate_scorers(
        self,
        call: FitCall,
        candidates: list[Candidate],
        data: Dataset,
        scoring: dict[str, ScorerLike],
    ) -> dict[str, CandidateScorer]:
        """Return the scorers by their names in `cv_results_`. The first tunes."""
        raise NotImplementedError


def _rank_key(lead: Metric, method: str, delta: float, evaluation: Evaluation) -> float:
    """Return what the members are ranked by. The lowest have the best bounds."""
    counts = evaluation.counts[0]
    if not counts.size:
        return 1.0
    if isinstance(lead, Rate) and lead.among != ALL:
        # Members count different numbers of rows, so compare their bounds.
        level = Level(math.log(delta * TOP_FRACTION), method, times=1)
        return lead.upper(counts, level).item()
    if method == tails.FRACTIONAL:  # It gains where errors tie. Holdouts hardly differ in size.
        return counts.total
    return counts.mean


class BlockSearch(BaseSearch):
    """A search with a member for each choice of held-out blocks. It takes a scorer, and refits."""

    cv: BlocksLike
    n_test_folds: int | None
    n_repeats: int
    error_score: float | str
    top_fraction = TOP_FRACTION

    # What `scorer_` is made from, so that no private class is pickled: the costs, or scorers.
    _tuned_by: Floats | ScorerLike | dict[str, ScorerLike]

    __metadata_request__fit: ClassVar[Params] = {"X_unlabeled": True}
    __metadata_request__score: ClassVar[Params] = {"sample_weight": UNUSED}

    def fit(  # type: ignore[override]
        self,
        X: Table,
        y: ArrayLike,
        *,
        X_unlabeled: Table | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        subgroups: SubgroupsLike = None,
        **fit_params: object,
    ) -> Self:
        """Search, and certify the drawn member or, with ``refit=True``, the refit.

        If this raises or is interrupted, the estimator is left unfitted.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list, of length n_samples
            Anything that the members accept.
        y : array-like of shape (n_samples,)
            The labels, of at least two classes.
        X_unlabeled : array-like, sparse matrix, data frame or list, default=None
            For ``refit=True``: other i.i.d. rows from the population of X, in the same form. No
            model is fitted on them. A few thousand are enough.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the members and to the scorers. It never enters the bound.
        groups : array-like of shape (n_samples,), default=None
            The patient, document or other independent unit that each row belongs to. Splits keep
            groups whole, and the bounds are then about new groups. One for each row, as in
            ``np.arange(n_samples)``, declares that equal rows, of `X_unlabeled` too, are no copies.
        subgroups : array-like of shape (n_samples,) or data frame, default=None
            Parts of the population, such as the sexes, in each of which to bound the error or the
            cost as well, and any `metrics`. Each value of each column is one. They play no part in
            the fit, unless a gap between them leads.
        **fit_params : dict
            Passed to the members, and sliced where they have one entry per row.

        Returns
        -------
        self : object
        """
        return self._fit_afresh(X, y, sample_weight, groups, subgroups, fit_params, X_unlabeled)

    def _random_state(self) -> RandomStateLike:
        return seed_or_splitters(self.random_state, self.cv)

    def _design(self, data: Dataset) -> Design:
        automatic = (5, 2) if data.n_units < _MANY_UNITS else (5, 1)
        return Design.check(self.cv, self.n_test_folds, self.n_repeats, data, automatic)

    def _count_members(self, data: Dataset) -> int:
        return self._design(data).n_members

    def _schedule(self, data: Dataset, seed: int, *, tunes: bool) -> Schedule:
        blocks = Blocks(self._design(data), data, seed)
        return block_schedule(blocks, data, tunes=tunes)

    def _candidate_scorers(
        self,
        call: FitCall,
        candidates: list[Candidate],
        data: Dataset,
        scoring: dict[str, ScorerLike],
    ) -> dict[str, CandidateScorer]:
        """Note the scores. Where one comes to the leading metric, count that, which is quicker."""
        lead = data.metrics.lead
        if self.scoring is not None:
            self._tuned_by = scoring if is_several(self.scoring) else scoring["score"]
            by_counts = False
        elif not lead.is_overall:
            self._tuned_by = metric_scorer(lead, data.classes)
            by_counts = self._tuned_by is None
        else:
            self._tuned_by = getattr(lead, "costs", None)
            is_the_loss = self._tuned_by is not None or self._score_is_accuracy(candidates)
            by_counts = is_the_loss and not data.score_params
        if by_counts:
            return {"score": CandidateScorer.of_metric(lead).with_error_score(self.error_score)}
        scorers = {}
        for name, scorer in self._scorers(call.estimators, data.classes).items():
            scorers[name] = CandidateScorer.of_scorer(name, scorer).with_error_score(
                self.error_score
            )
        return scorers

    def _score_is_accuracy(self, candidates: list[Candidate]) -> bool:
        for candidate in candidates:
            model: object = candidate.template
            # A Pipeline's own score differs from a count in the last bit. That can change a
            # winner, and a stored checkpoint is recognised by its members' losses.
            if self.refit:
                model = final_step(model)
            if not scores_by_accuracy(model):
                return False
        return True

    def _scorers(self, estimators: list[Classifier], classes: Labels) -> dict[str, Scorer]:
        if isinstance(self._tuned_by, np.ndarray):
            return {"score": CostScorer(self._tuned_by, classes)}
        return resolve_scorers(self._tuned_by, estimators)

    def _routed_scorers(self, estimators: list[Classifier]) -> dict[str, Scorer]:
        return resolve_scorers(self.scoring, estimators, refit=self.refit)

    @property
    def scorer_(self) -> Scorer | dict[str, Scorer]:
        """The scorer that :meth:`score` uses or, of several, a dict that has that one first."""
        check_is_fitted(self)
        evidence = self.certificate_._evidence
        lead = evidence.lead.metric
        if self._tuned_by is None and isinstance(lead, Rate) and not lead.is_overall:
            return RateScorer(lead, class_of(evidence, lead))
        scorers = self._scorers([self.estimator_], self.classes_)
        return scorers if isinstance(self._tuned_by, dict) else scorers["score"]

    def score(
        self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: object
    ) -> float:
        """Return the score of `best_estimator_` by the scorer that tuned it. It is no bound.

        That is `scorer_`. `sample_weight` goes to it. Any other `params` need metadata routing.
        """
        X = self._member_input(X)
        routed = get_config()["enable_metadata_routing"]
        if params and not routed:
            raise ValueError(
                f"score got {', '.join(params)}, which only metadata routing can pass on. Call "
                "sklearn.set_config(enable_metadata_routing=True) first."
            )
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        if params and routed:
            params = process_routing(self, "score", **params)[scorer_route(0)]["score"]
        scorer = self.scorer_
        if isinstance(scorer, dict):
            scorer = next(iter(scorer.values()))
        return scorer(self.estimator_, X, as_learnable(y), **params)

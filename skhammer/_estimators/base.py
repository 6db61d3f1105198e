"""What the classifiers share: the steps of a fit, and methods that pass on to the drawn member."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._certificate.draw import PoolDraw
from .._certificate.evidence import Evidence
from .._certificate.storage import provenance
from .._certificate.storage.migrations import VersionedPickle
from .._checks.copies import Copies, Training, check_copies, check_fitted_rows
from .._checks.hashes import Keys, sample_keys, state_hash
from .._checks.recount import PredictionCheck, check_predictions, check_scores
from .._checks.surroundings import (
    calls_around,
    check_group_count,
    check_members_splits,
    check_surroundings,
    cloned_model,
    count_searches_around,
    shared_study,
)
from .._data.dataset import Dataset, check_indexes
from .._data.labels import as_learnable, is_one_per_row
from .._data.subgroups import Subgroups
from .._data.tables import column_names, width
from .._evaluation.certificate import Certificate, conclude, reissue
from .._fitting.autolog import without_autolog
from .._fitting.candidates import (
    Candidate,
    check_pool_size,
    expand,
    frozen_classifiers,
    list_estimators,
    peek_estimators,
)
from .._fitting.jobs import Fitted, check_options
from .._fitting.pool import Pool
from .._fitting.predictions import (
    align,
    by_name,
    check_has_scores,
    member_input,
    predict_rows,
    scores_of,
)
from .._fitting.tuning import Scorer
from .._fitting.wrappers import Hammer, describe_choices, is_pairwise, is_pipeline, tags_of
from .._metrics.base import Input, Metric
from .._metrics.counts import Predictions
from .._metrics.measurements import COPIES, UNCOPIED, Measurement, requested_metrics
from .._stats.seeds import as_seed
from .._typing import (
    Bools,
    Classifier,
    Floats,
    Json,
    Labels,
    Params,
    RandomStateLike,
    Rows,
    Shaped,
    SubgroupsLike,
    Table,
)
from .routing import explain_lost_groups, route, router

_LARGE_GRID = 10_000
_FITTED_PRIVATELY = (
    "_kernel_columns",
    "_upstream",
    "_tuned_by",
    "_fitted_for",
    "_row_keys",
    "_model_state",
    "_member",
    "_got_groups",
    "_unpaid",
)
# The kinds of input that a hammer accepts if all of its estimators do.
_INPUT_TAGS = (
    "one_d_array",
    "two_d_array",
    "three_d_array",
    "sparse",
    "categorical",
    "string",
    "dict",
    "allow_nan",
)


@dataclass(frozen=True)
class FitCall:
    """The arguments of one call to ``fit``, with the estimators listed and the seed drawn."""

    X: Table
    y: ArrayLike
    groups: ArrayLike | None
    subgroups: SubgroupsLike
    params: Params
    unlabeled: Table | None
    estimators: list[Classifier]
    seed: int


def seed_or_splitters(random_state: RandomStateLike, cv: object) -> RandomStateLike:
    """Fall back on the seed of ``cv``, so that a search which it made repeatable stays so."""
    if random_state is None:
        return getattr(cv, "random_state", None)
    return random_state


def list_candidates(
    call: FitCall, points: Iterable[Params], count_splits: Callable[[Dataset], int]
) -> list[Candidate]:
    """List the candidates. Of a large grid, refuse too many members before listing any."""
    if isinstance(points, Sized):
        n_points = points.__len__()  # len() overflows on the largest grids.
        n_candidates = n_points * len(call.estimators)
        if n_points > 1 and _LARGE_GRID < n_candidates <= validation.MAX_MEMBERS:
            with warnings.catch_warnings(action="ignore"):  # They come again in `_check_data`.
                data = Dataset.check(call.X, call.y, call.groups)
            check_pool_size(n_candidates * count_splits(data))
    return expand(call.estimators, points)


def check_metrics(metrics: object, data: Dataset, candidates: list[Candidate]) -> list[Metric]:
    """Check the user's ``metrics`` against the data and the candidates, before any fit."""
    no_baseline = "a baseline, which only a finished model takes"
    lacking: dict[Input, str] = {"baseline": no_baseline, "baseline_scores": no_baseline}
    if data.subgroups is None:
        lacking["subgroups"] = "subgroups. Pass them to fit"
    requested = requested_metrics(metrics, data.unit, lacking)
    if any(metric.needs_scores for metric in requested):
        for candidate in candidates:
            check_has_scores(candidate.template, requested)
    return requested


def _measure(
    data: Dataset,
    draw: PoolDraw,
    checked: PredictionCheck,
    predictions: Predictions | None,
    copies: Copies,
) -> list[Measurement]:
    """Measure the drawn member on its held-out rows, and on those of them that have no copy."""
    lead, *others = data.metrics.measure(checked.counts, predictions, draw.log_level)
    lead = Measurement(lead.metric, lead.on, lead.family, draw.pool.method, draw.counts)
    measurements = [lead, *others]
    name_is_taken = data.subgroups is not None and UNCOPIED in data.subgroups.names
    if copies.uncopied and not name_is_taken:
        metric = data.metrics.overall
        counts = metric.count(copies.uncopied)
        sampling = replace(data.metrics.sampling, all_rows_count=False)
        method = data.metrics.method(metric, sampling)
        measurements.append(Measurement(metric, (UNCOPIED,), COPIES, method, counts))
    return measurements


def _by_position_unless_named(X: Table) -> Table:
    """Hide column names that scikit-learn's own check would refuse. The member may take them."""
    names = column_names(X)
    if len(set(names)) == len(names) and all(isinstance(name, str) for name in names):
        return X
    return np.empty((0, len(names)))


def _member_has(method: str) -> Callable[[BaseHammer], bool]:
    """Return the check for ``available_if``: on the drawn member, or before that on them all."""

    def check(self: BaseHammer) -> bool:
        if hasattr(self, "estimator_"):
            return getattr(self.estimator_, method) is not None
        estimators = peek_estimators(self.estimator)
        return all(getattr(estimator, method) is not None for estimator in estimators)

    return check


class BaseHammer(Hammer, VersionedPickle, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A classifier that predicts with one member drawn from a pool.

    A subclass writes `_fit`: it lists the candidates, passes them to `_check_data`, fits a `Pool`,
    draws from it, and hands the draw to `_certify`.
    """

    n_jobs: int | None
    verbose: int
    random_state: RandomStateLike

    certificate_: Certificate
    classes_: Labels
    estimator_: Any  # The user's own type, whose attributes they will reach for.

    _kernel_columns: Rows | None  # The drawn member's training rows, if X is a precomputed kernel.
    _row_keys: Keys | None  # Of some rows of the fit, by which a transfer knows them.
    _model_state: str | None  # The hash of `estimator_`, for a transfer too.
    _added_attributes: ClassVar[Params] = {"held_out_": None, "_upstream": None, "_row_keys": None}

    # Groups that are routed past a hammer would void its bound, so it asks for them by default.
    __metadata_request__fit: ClassVar[Params] = {
        "groups": True,
        "subgroups": True,
        "sample_weight": UNUSED,
    }

    def _fit(self, call: FitCall) -> None:
        raise NotImplementedError

    def _random_state(self) -> RandomStateLike:
        """Return the user's seed."""
        return self.random_state

    def _routed_scorers(self, estimators: list[Classifier]) -> dict[str, Scorer]:
        """Return the scorers that get weights and other metadata. `score` uses the first."""
        return {}

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        subgroups: SubgroupsLike = None,
        **fit_params: object,
    ) -> Self:
        """Fit the pool, draw one member and certify it.

        If this raises or is interrupted, the estimator is left unfitted.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or list, of length n_samples
            Anything that the members accept.
        y : array-like of shape (n_samples,)
            The labels, of at least two classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the members, and to a search's scorer. It never enters the bound.
        groups : array-like of shape (n_samples,), default=None
            The patient, document or other independent unit that each row belongs to. Splits
            keep groups whole, and the bounds are then about new groups. One for each row, as in
            ``np.arange(n_samples)``, declares that equal rows are no copies.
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
        return self._fit_afresh(X, y, sample_weight, groups, subgroups, fit_params)

    def _fit_afresh(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None,
        subgroups: SubgroupsLike,
        params: Params,
        unlabeled: Table | None = None,
    ) -> Self:
        """Run `_fit`, and leave the estimator unfitted if it fails."""
        self._forget()
        check_options(self.n_jobs, self.verbose)
        estimators = list_estimators(self.estimator)
        seed = as_seed(self._random_state())
        if sample_weight is not None:
            params = {"sample_weight": sample_weight, **params}
        try:
            with without_autolog():
                self._fit(FitCall(X, y, groups, subgroups, params, unlabeled, estimators, seed))
        except BaseException as error:
            self._forget()
            if groups is not None:
                explain_lost_groups(error)
            raise
        self._leave_to_searches()
        return self

    def _leave_to_searches(self) -> None:
        """End a fit that searches chose: only `get_certificate` can count what they must pay."""
        n_searches = count_searches_around(self)
        if n_searches:
            text = (
                "A search chose this estimator on the same rows, and nothing here pays for that, "
                "so the bound is not guaranteed. Call get_certificate on the outermost search, or "
                "put the search inside the hammer estimator."
            )
            self._unpaid = (n_searches, self.certificate_)
            self.certificate_ = reissue(self.certificate_, 1, [Caveat(text)])

    def _forget(self) -> None:
        """Remove every fitted attribute."""
        for name in list(vars(self)):
            if name in _FITTED_PRIVATELY or (name.endswith("_") and not name.startswith("_")):
                delattr(self, name)

    def _check_data(self, call: FitCall, candidates: list[Candidate]) -> Dataset:
        """Check the data for these candidates, and note its columns."""
        # A Pipeline's step may have dropped the index of X.
        tables = [outer.X for outer in calls_around() if is_pipeline(outer.estimator)]
        for X in call.X, *tables:
            check_indexes(X, call.y, call.groups, {"subgroups": call.subgroups, **call.params})
        scorers = self._routed_scorers(call.estimators)
        frozen = frozen_classifiers(candidates)
        costs = getattr(self, "cost_matrix", None)
        data = Dataset.check(call.X, call.y, call.groups, costs, frozen)
        if call.params or call.groups is not None:
            data = route(self, call.estimators, call.params, call.groups, scorers, data)
        if call.subgroups is not None:
            data = replace(data, subgroups=Subgroups.check(call.subgroups, data.n_rows))
        if width(data.X) != data.n_rows and all(map(is_pairwise, call.estimators)):
            raise ValueError(
                f"A precomputed kernel must be a square matrix, but X has {data.n_rows} rows "
                f"and {width(data.X)} columns. Pass the kernel between all rows of X."
            )
        if hasattr(data.X, "shape"):
            validate_data(self, _by_position_unless_named(data.X), skip_check_array=True)
        return data

    def _certify(
        self, pool: Pool, data: Dataset, draw: PoolDraw, details: Mapping[str, Json]
    ) -> None:
        """Take on the drawn member, check it, measure it and issue its certificate."""
        checked = self._adopt(pool, data, draw)
        copies = self._find_copies(pool, data, draw, checked.predictions)
        if checked.is_recount:
            draw = draw.recounted(checked.counts[0])
        data, predictions, doubts = self._add_scores(data, checked.predictions)
        measurements = _measure(data, draw, checked, predictions, copies)
        caveats = [*checked.caveats, *copies.caveats, *doubts]
        self._issue(pool, data, draw, measurements, predictions, caveats, details)

    def _adopt(self, pool: Pool, data: Dataset, draw: PoolDraw) -> PredictionCheck:
        """Take on the drawn member. Check that `predict` does what was measured."""
        drawn = pool.outcomes[draw.member]
        assert isinstance(drawn, Fitted)
        masks = pool.masks(draw.member)
        if masks is None:
            self.held_out_ = np.arange(data.n_rows, dtype=np.int32)
        else:
            self.held_out_ = np.flatnonzero(masks[1]).astype(np.int32)
        self.classes_ = data.classes
        self.estimator_ = pool.model(draw.member)
        self._kernel_columns = drawn.columns
        if drawn.columns is not None:
            self.n_features_in_ = data.n_rows
        elif not hasattr(data.X, "shape") and hasattr(self.estimator_, "n_features_in_"):
            self.n_features_in_ = self.estimator_.n_features_in_  # Only it can read a list.

        checked = check_predictions(self, data, self.held_out_, drawn.evaluation.counts)
        caveats = check_fitted_rows(
            "member", self.estimator_, data.X, self.held_out_, only_frozen=True
        )
        return replace(checked, caveats=(*checked.caveats, *caveats))

    def _add_scores(
        self, data: Dataset, predictions: Predictions | None
    ) -> tuple[Dataset, Predictions | None, list[Caveat]]:
        """Read the drawn member's scores, if a metric needs them."""
        if predictions is None:
            return data, None, []

        def read(name: Input, rows: Rows) -> Floats:
            return scores_of(self, name, data, rows)

        metrics, predictions, caveats = check_scores(read, data.metrics, predictions, raises=False)
        return replace(data, metrics=metrics), predictions, caveats

    def _find_copies(
        self,
        pool: Pool,
        data: Dataset,
        draw: PoolDraw,
        predictions: Predictions | None,
        answered: Bools | None = None,
    ) -> Copies:
        """Look for copies, and let that check fit the drawn member again."""
        if predictions is None or is_one_per_row(data.groups):
            return Copies()
        masks = pool.masks(draw.member)
        if masks is None:
            training = Training(data.codes, data.groups)
        else:
            refit = partial(self._predict_after_refit, pool, data, draw.member, predictions.rows)
            training = Training(data.codes, data.groups, masks[0], refit)
        return check_copies(
            data.X, predictions, data.subgroups, training=training, answered=answered
        )

    def _predict_after_refit(
        self, pool: Pool, data: Dataset, member: int, rows: Rows, train: Rows
    ) -> Predictions | None:
        """Predict `rows` as if the member had been fitted on `train`. None if that fails."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))  # It has the same threshold, if there is one.
        try:
            with warnings.catch_warnings(action="ignore"):
                twin.estimator_, twin._kernel_columns = pool.refit(member, data, train)
                return predict_rows(twin, data, rows)
        except Exception:
            return None

    def _issue(
        self,
        pool: Pool,
        data: Dataset,
        draw: PoolDraw,
        measurements: list[Measurement],
        predictions: Predictions | None,
        caveats: list[Caveat],
        details: Mapping[str, Json],
    ) -> None:
        """Add the subgroups and what surrounds the fit, and issue the certificate."""
        has_groups = data.groups is not None
        around = check_surroundings(
            self, data.X, has_groups=has_groups, has_threshold=draw.has_threshold
        )
        self._got_groups = has_groups
        self._upstream = state_hash(around.steps)
        self._row_keys = sample_keys(data.X)
        self._model_state = state_hash(self.estimator_)

        candidate = pool.candidate(draw.member)
        if pool.splits is not None:
            caveats += pool.splits.caveats()
        caveats += check_members_splits(pool.candidates, has_groups=has_groups)
        caveats += cloned_model(candidate)
        caveats += shared_study(pool.candidates)
        caveats += check_group_count(data.groups)
        caveats += around.caveats

        subgroups = data.subgroups
        if subgroups is not None:
            measurements += data.metrics.measure_subgroups(
                subgroups.names, subgroups.columns, predictions, has_threshold=draw.has_threshold
            )
        evidence = Evidence(draw, measurements, data.unit)
        description = candidate.describe() + describe_choices(self.estimator_)
        details = {**details, **provenance.of_predictions(data.metrics, predictions)}
        self.certificate_ = conclude(evidence, description, caveats, details)
        self.pool_results_ = pool.results(self.certificate_._evidence)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata from ``fit`` to the members' ``fit``, and any scorer."""
        estimators = peek_estimators(self.estimator)
        return router(self, estimators, self._routed_scorers(estimators))

    def _same_columns(self, X: Shaped) -> bool:
        """A quick test for the usual case. scikit-learn's own check words the errors."""
        if X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
            return False
        if getattr(self, "feature_names_in_", None) is None:  # SHAP sets it to None.
            return not hasattr(X, "columns")
        columns: Any = getattr(X, "columns", None)
        return hasattr(columns, "tolist") and columns.tolist() == self.feature_names_in_.tolist()

    def _member_input(self, X: Table) -> Table:
        """Check X as scikit-learn would, and return what the drawn member reads of it."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._kernel_columns is not None and not hasattr(X, "shape"):
            X = np.asarray(X)
        if len(getattr(X, "shape", ())) != 2:
            return X
        if not self._same_columns(cast(Shaped, X)):
            names: Any = getattr(self, "feature_names_in_", None)
            if names is not None and self._kernel_columns is None:
                frame = by_name(self.estimator_, X, list(names))
                if frame is not None:
                    return frame
            validate_data(self, _by_position_unless_named(X), reset=False, skip_check_array=True)
        return member_input(X, self._kernel_columns)

    def _call_member(self, method: str, X: Table) -> Any:
        """Pass X to a method of the drawn member."""
        X = self._member_input(X)
        return getattr(self.estimator_, method)(X)

    def _class_scores(self, method: str, X: Table) -> Any:
        """Call a method with a column for each class, and lay them out by ``classes_``."""
        return align(self._call_member(method, X), method, self.estimator_, self.classes_)

    def predict(self, X: Table) -> Any:
        """Return the drawn member's predictions: the ones that the certificate is about."""
        return self._call_member("predict", X)

    @available_if(_member_has("predict_proba"))
    def predict_proba(self, X: Table) -> Any:
        """Return the drawn member's probabilities, with a column for each of ``classes_``."""
        return self._class_scores("predict_proba", X)

    @available_if(_member_has("predict_log_proba"))
    def predict_log_proba(self, X: Table) -> Any:
        """Return the drawn member's log probabilities, with a column for each of ``classes_``."""
        return self._class_scores("predict_log_proba", X)

    @available_if(_member_has("decision_function"))
    def decision_function(self, X: Table) -> Any:
        """Return the drawn member's scores. A class that it never saw gets the lowest float."""
        return self._class_scores("decision_function", X)

    @available_if(_member_has("score_samples"))
    def score_samples(self, X: Table) -> Any:
        """Return the drawn member's ``score_samples``."""
        return self._call_member("score_samples", X)

    @available_if(_member_has("transform"))
    def transform(self, X: Table) -> Any:
        """Return the drawn member's ``transform``."""
        return self._call_member("transform", X)

    @available_if(_member_has("inverse_transform"))
    def inverse_transform(self, X: Table) -> Any:
        """Return the drawn member's ``inverse_transform``."""
        check_is_fitted(self)
        return self.estimator_.inverse_transform(X)

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of :meth:`predict`."""
        return super().score(X, as_learnable(y), sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        estimators = peek_estimators(self.estimator)
        members_tags = list(filter(None, map(tags_of, estimators)))
        if not members_tags:
            return tags
        tags.input_tags.pairwise = all(map(is_pairwise, estimators))
        for name in _INPUT_TAGS:
            accepted = all(getattr(inner.input_tags, name) for inner in members_tags)
            setattr(tags.input_tags, name, accepted)
        for inner in members_tags:
            if inner.input_tags.positive_only:
                tags.input_tags.positive_only = True
            if inner.non_deterministic:
                tags.non_deterministic = True
            if inner.no_validation:
                tags.no_validation = True
            if inner.classifier_tags and inner.classifier_tags.poor_score:
                tags.classifier_tags.poor_score = True
            if inner.classifier_tags and not inner.classifier_tags.multi_class:
                tags.classifier_tags.multi_class = False
        return tags

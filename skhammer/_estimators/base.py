"""What the classifiers share: a fit that ends in one draw, and methods that pass on to it."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _validation as validation
from .._certificate.claims import Caveat, announce
from .._certificate.evidence import Evidence
from .._certificate.io import provenance
from .._certificate.io.migrations import VersionedPickle
from .._certificate.pool import ScoredPool
from .._certificate.selection import DrawRule, PoolDraw
from .._checks.arguments import check_inner_splits, cloned_model, few_groups, shared_study
from .._checks.copies import UNCOPIED, Copies, find_copies
from .._checks.fingerprints import model_fingerprint, steps_fingerprint
from .._checks.fresh_rows import check_fitted_rows, sample_keys
from .._checks.recount import PredictionCheck, add_scores, check_own_rows, check_predictions
from .._checks.row_keys import Keys
from .._checks.surroundings import check_surroundings
from .._data.columns import check_index
from .._data.dataset import Dataset
from .._data.labels import as_learnable
from .._data.subgroups import Subgroups
from .._data.tables import count_rows, take_columns, width
from .._evaluation.certificate import Certificate, conclude
from .._fitting.candidates import (
    Candidate,
    check_pool_size,
    expand,
    frozen_classifiers,
    list_estimators,
    peek_estimators,
)
from .._fitting.jobs import Fitted
from .._fitting.parallel import check_options
from .._fitting.pool import Pool, pool_results
from .._fitting.predictions import align, by_name, check_has_scores, predict_rows
from .._fitting.scoring import Scorer
from .._fitting.wrappers import Hammer, describe_choices, is_pairwise, tags_of, without_autolog
from .._metrics.base import Input, Metric
from .._metrics.counts import Predictions
from .._metrics.measurements import COPIES, Measurement, requested_metrics
from .._stats import tails
from .._stats.seeds import as_seed
from .._typing import (
    Bools,
    Classifier,
    ClassifiersLike,
    Json,
    Labels,
    Params,
    RandomStateLike,
    Rows,
    Shaped,
    SubgroupsLike,
    Table,
)
from .routing import explaining_lost_params, route, router

_LARGE_GRID = 10_000
_FITTED_PRIVATELY = (
    "_kernel_columns",
    "_upstream",
    "_tuned_by",
    "_fitted_for",
    "_row_keys",
    "_model_state",
    "_member",
)


@dataclass(frozen=True)
class FitCall:
    """The arguments of one call to ``fit``, with the estimators listed and the seed drawn."""

    X: Table
    y: ArrayLike
    groups: ArrayLike | None
    subgroups: SubgroupsLike
    params: Params
    estimators: list[Classifier]
    seed: int
    unlabeled: Table | None = None


def _by_position_unless_named(X: Table) -> Table:
    """Hide column names that scikit-learn's own check would refuse. The member may take them."""
    names = list(getattr(X, "column_names", getattr(X, "columns", ())))
    usable = len(set(names)) == len(names) and all(isinstance(name, str) for name in names)
    return X if usable else np.empty((0, len(names)))


def _member_has(method: str) -> Callable[["BaseHammer"], bool]:
    """Return the check for ``available_if``: on the drawn member, or before that on them all."""

    def check(self: "BaseHammer") -> bool:
        fitted = hasattr(self, "estimator_")
        members = [self.estimator_] if fitted else peek_estimators(self.estimator)
        return all(getattr(member, method) is not None for member in members)

    return check


class BaseHammer(Hammer, VersionedPickle, ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A classifier that predicts with one member drawn from a pool.

    A subclass writes `_fit`: it lists the candidates, passes them to `_check_data`, fits a `Pool`,
    draws from it, and hands the draw to `_certify`.
    """

    estimator: ClassifiersLike
    n_jobs: int | None
    verbose: int
    random_state: RandomStateLike

    certificate_: Certificate
    classes_: Labels
    estimator_: Any  # The user's own type, whose attributes they will reach for.

    _kernel_columns: Rows | None  # The drawn member's training rows, if X is a precomputed kernel.
    _upstream: str | None  # The fingerprint of the Pipeline steps that it was fitted behind.
    _row_keys: Keys | None  # Of some rows of the fit, by which a transfer knows them.
    _model_state: str | None  # The fingerprint of `estimator_`, for a transfer too.
    # After a refit: the drawn member, its held-out rows and its kernel's columns, for ``verify``.
    _member: tuple[Classifier, Rows, Rows | None]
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

    def _routed_scorer(self, estimators: list[Classifier]) -> Scorer | None:
        """Return the scorer that gets weights and other metadata, if there is one."""
        return None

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
            keep groups whole, and the bound is then about the mean loss on a new group.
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
        return self._fit_or_forget(
            X, y, groups, subgroups, {"sample_weight": sample_weight, **fit_params}
        )

    def _fit_or_forget(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None,
        subgroups: SubgroupsLike,
        params: Params,
        unlabeled: Table | None = None,
    ) -> Self:
        self._forget()
        try:
            check_options(self.n_jobs, self.verbose)
            estimators, seed = list_estimators(self.estimator), as_seed(self._random_state())
            with explaining_lost_params(groups, params), without_autolog():
                self._fit(FitCall(X, y, groups, subgroups, params, estimators, seed, unlabeled))
        except BaseException:
            self._forget()
            raise
        return self

    def _forget(self) -> None:
        """Remove every fitted attribute."""
        for name in list(vars(self)):
            if name in _FITTED_PRIVATELY or (name.endswith("_") and not name.startswith("_")):
                delattr(self, name)

    def _expand(
        self, call: FitCall, points: Iterable[Params], count_splits: Callable[[Dataset], int]
    ) -> list[Candidate]:
        """List the candidates. Of a large grid, refuse too many members before listing any."""
        size = points.__len__() * len(call.estimators) if isinstance(points, Sized) else 0
        if _LARGE_GRID < size <= validation.MAX_MEMBERS and len(call.estimators) < size:
            with warnings.catch_warnings(action="ignore"):  # They come again in `_check_data`.
                data = Dataset.check(call.X, call.y, call.groups, None, [], [])
            check_pool_size(size * count_splits(data))
        return expand(call.estimators, points)

    def _check_data(self, call: FitCall, candidates: list[Candidate]) -> Dataset:
        """Check the data for these candidates, and note its columns."""
        scorer = self._routed_scorer(call.estimators)
        params = route(self, call.estimators, call.params, call.groups, scorer)
        frozen = frozen_classifiers(candidates)
        subgroups = Subgroups.check(call.subgroups, count_rows(call.X))
        data = Dataset.check(call.X, call.y, call.groups, cost_matrix_of(self), params.fit, frozen)
        data = replace(
            data.with_score_params(params.score),
            subgroups=subgroups,
            inner_groups=indexable(params.inner_groups)[0],
        )
        if width(data.X) != data.n_rows and all(map(is_pairwise, call.estimators)):
            raise ValueError(
                f"A precomputed kernel must be a square matrix, but X has {data.n_rows} rows "
                f"and {width(data.X)} columns. Pass the kernel between all rows of X."
            )
        if hasattr(data.X, "shape"):
            validate_data(self, _by_position_unless_named(data.X), skip_check_array=True)
        announce(few_groups(data))
        check_index(X=call.X, y=call.y, groups=call.groups, subgroups=call.subgroups)
        return data

    def _requested(
        self, metrics: object, data: Dataset, candidates: list[Candidate]
    ) -> list[Metric]:
        """Check the user's ``metrics`` against the data and the candidates, before any fit."""
        lacking: dict[Input, str] = {"baseline": "a baseline, which only a finished model takes"}
        if data.subgroups is None:
            lacking["subgroups"] = "subgroups. Pass them to fit"
        requested = requested_metrics(metrics, data.unit, lacking)
        for candidate in candidates if any(each.needs_scores for each in requested) else ():
            check_has_scores(candidate.template, requested)
        return requested

    def _draw(
        self,
        pool: Pool,
        data: Dataset,
        rule: DrawRule,
        method: str,
        seed: int,
        details: Mapping[str, Json] | None = None,
    ) -> None:
        """Draw one member by the leading metric, and certify it."""
        pool.report_failures()
        counts = [each.counts[0] if each else None for each in pool.evaluations()]
        scored = ScoredPool.of(data.metrics.lead, method, rule.size_prior, pool.prior, counts)
        draw = rule.draw(scored, seed)
        checked = self._adopt(pool, data, draw)
        copies = self._find_copies(pool, data, draw, checked.predictions)
        if checked.is_recount:
            draw = draw.recounted(checked.counts[0])
        data, seen, doubts = self._add_scores(data, checked.predictions)
        lead, *others = data.metrics.measure(checked.counts, seen, draw.log_level)
        measurements = [
            Measurement.of(lead.metric, lead.on, lead.family, method, draw.counts),
            *others,
        ]
        # A subgroup of the user's own comes before the uncopied rows, should it have their name.
        if copies.uncopied and UNCOPIED not in (data.subgroups.names if data.subgroups else ()):
            overall = next(each for each in measurements if each.metric == data.metrics.overall)
            rest, how = overall.metric.count(copies.uncopied), tails.plain(overall.method)
            measurements.append(Measurement.of(overall.metric, (UNCOPIED,), COPIES, how, rest))
        caveats = [*checked.caveats, *copies.caveats, *doubts]
        self._certify(pool, data, draw, measurements, seen, caveats, details or {})

    def _add_scores(
        self, data: Dataset, seen: Predictions | None
    ) -> tuple[Dataset, Predictions | None, list[Caveat]]:
        """Read the drawn member's scores, if a metric needs them."""
        if seen is None:
            return data, None, []
        metrics, seen, caveats = add_scores(self, data, seen, raises=False)
        return replace(data, metrics=metrics), seen, caveats

    def _adopt(self, pool: Pool, data: Dataset, draw: PoolDraw) -> PredictionCheck:
        """Take on the drawn member. Check that `predict` does what was measured."""
        drawn = pool.outcomes[draw.member]
        assert isinstance(drawn, Fitted)
        _, held_out = pool.masks(draw.member) or (None, np.ones(data.n_rows, dtype=bool))
        self.held_out_ = np.flatnonzero(held_out).astype(np.int32)
        self.classes_, self.estimator_ = data.classes, pool.model(draw.member)
        self._kernel_columns = drawn.columns
        if drawn.columns is not None:
            self.n_features_in_ = data.n_rows
        elif not hasattr(data.X, "shape") and hasattr(self.estimator_, "n_features_in_"):
            self.n_features_in_ = self.estimator_.n_features_in_  # Only it can read a list.
        checked = check_predictions(self, data, self.held_out_, drawn.evaluation.counts)
        own: list[Caveat] = []
        if (seen := checked.predictions) is not None and pool.candidate(draw.member).frozen:
            predicted = np.zeros_like(data.codes)  # Only rows that both hold out can show a match.
            predicted[seen.rows] = seen.predicted
            both = data.classes[data.codes], data.classes[predicted]
            own += check_own_rows(self.estimator_, "frozen model", *both)
        own = own or list(
            check_fitted_rows("member", self.estimator_, data.X, self.held_out_, only_frozen=True)
        )
        return replace(checked, caveats=(*checked.caveats, *own))

    def _find_copies(
        self,
        pool: Pool,
        data: Dataset,
        draw: PoolDraw,
        seen: Predictions | None,
        answered: Bools | None = None,
    ) -> Copies:
        """Look for copies, and let that check fit the drawn member again."""
        masks = pool.masks(draw.member)
        if seen is None or masks is None:
            return Copies() if seen is None else find_copies(data, seen, answered=answered)

        def refit(train: Rows) -> Predictions | None:
            twin = object.__new__(type(self))  # It has the same threshold, if there is one.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                model, columns = pool.refit(draw.member, data, train)
                twin.__dict__.update(vars(self), estimator_=model, _kernel_columns=columns)
                return predict_rows(twin, data, seen.rows)
            return None

        return find_copies(data, seen, masks[0], refit, answered)

    def _certify(
        self,
        pool: Pool,
        data: Dataset,
        draw: PoolDraw,
        measurements: list[Measurement],
        seen: Predictions | None,
        caveats: list[Caveat],
        details: Mapping[str, Json],
    ) -> None:
        """Add the subgroups and what surrounds the fit, and issue the certificate."""
        if parts := data.subgroups:
            measurements += data.metrics.measure_subgroups(
                parts.names, parts.columns, seen, has_threshold=draw.has_threshold
            )
        candidate = pool.candidate(draw.member)
        around = check_surroundings(
            self, data.X, has_groups=data.groups is not None, has_threshold=draw.has_threshold
        )
        self._upstream, self._row_keys = steps_fingerprint(around.steps), sample_keys(data.X)
        self._model_state = model_fingerprint(self.estimator_)
        caveats += [
            *(pool.splits.caveats() if pool.splits else ()),
            *check_inner_splits(pool.candidates, data),
            *cloned_model(candidate),
            *shared_study(pool.candidates),
            *(replace(each, warns=False) for each in few_groups(data)),  # It warned before the fit.
            *around.caveats,
        ]
        self.certificate_ = conclude(
            Evidence(draw, measurements, data.unit),
            candidate.describe() + describe_choices(self.estimator_),
            caveats,
            {**details, **provenance.of_predictions(data.metrics, seen)},
        )
        self.pool_results_ = pool_results(pool, draw.pool, self.certificate_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata from ``fit`` to the members' ``fit``, and any scorer."""
        estimators = peek_estimators(self.estimator)
        return router(self, estimators, self._routed_scorer(estimators))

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
        if len(getattr(X, "shape", ())) == 2:
            if not self._same_columns(cast(Shaped, X)):
                names: Any = getattr(self, "feature_names_in_", None)
                named = names is not None and self._kernel_columns is None
                if named and (frame := by_name(self.estimator_, X, list(names))) is not None:
                    return frame
                validate_data(
                    self, _by_position_unless_named(X), reset=False, skip_check_array=True
                )
            if self._kernel_columns is not None:
                X = take_columns(X, self._kernel_columns)
        return X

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
        inner = [found for each in estimators if (found := tags_of(each)) is not None]
        if not inner:
            return tags
        accepted = ("one_d_array", "two_d_array", "three_d_array", "sparse", "categorical")
        for name in (*accepted, "string", "dict", "allow_nan"):
            setattr(tags.input_tags, name, all(getattr(each.input_tags, name) for each in inner))
        tags.input_tags.positive_only = any(each.input_tags.positive_only for each in inner)
        tags.input_tags.pairwise = all(map(is_pairwise, estimators))
        tags.non_deterministic = any(each.non_deterministic for each in inner)
        tags.no_validation = any(each.no_validation for each in inner)
        classifiers = [each.classifier_tags for each in inner if each.classifier_tags]
        tags.classifier_tags.poor_score = any(each.poor_score for each in classifiers)
        tags.classifier_tags.multi_class = all(each.multi_class for each in classifiers)
        return tags


def seed_or_splitters(hammer: BaseHammer) -> RandomStateLike:
    """Fall back on the seed of ``cv``, so that a search which it made repeatable stays so."""
    fallback = getattr(getattr(hammer, "cv", None), "random_state", None)
    return fallback if hammer.random_state is None else hammer.random_state


def cost_matrix_of(hammer: BaseHammer) -> ArrayLike | None:
    """Return the user's costs. The estimators that prove a target take none."""
    return getattr(hammer, "cost_matrix", None)

"""What the two classifiers share: one draw, its certificate, and prediction by that member."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._certificates.drawing import Rule
from .._certificates.totals import Totals, resolve_method
from .._pool.candidates import Candidate, as_list, frozen_classifiers, is_pairwise, tags_of
from .._pool.dataset import Dataset, take_columns, width
from .._pool.members import report_failures
from .._pool.product import FittedPool
from .._pool.workers import check_options
from .._theory import checks
from .._theory.seeds import as_seed
from . import routing
from .outputs import align
from .results import pool_results


def _member_has(method: str) -> Callable[[Any], bool]:
    def check(self: Any) -> bool:
        members = [self.estimator_] if hasattr(self, "estimator_") else as_list(self.estimator)
        return all(getattr(member, method) is not None for member in members)

    return check


def choose_method(method: Any, data: Dataset) -> str:
    zero_one = data.costs is None and data.groups is None
    method = resolve_method(method, zero_one=zero_one)
    if method == "binomial" and not zero_one:
        raise checks.invalid(
            "method", method, "'auto' or 'chernoff' with costs or groups, whose loss is not 0 or 1"
        )
    return str(method)


class BaseHammer(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """A classifier that predicts with one member drawn from a pool."""

    estimator: Any
    cost_matrix: Any
    n_jobs: int | None
    verbose: int
    random_state: Any

    # Groups that are routed past a hammer would void its bound, so it asks for them by default.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True, "sample_weight": UNUSED}

    def _fit(self, prepare: Callable[[list[Candidate]], Dataset], seed: int) -> None:
        """Fit the pool and draw from it. `prepare` checks the data for the given candidates."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None, **fit_params: Any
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
            Passed to the members. It never enters the bound.
        groups : array-like of shape (n_samples,), default=None
            The patient, document or other independent unit that each row belongs to. Splits
            keep groups whole, and the bound is then about the mean loss on a new group.
        **fit_params : dict
            Passed to the members, and sliced where they have one entry per row.

        Returns
        -------
        self : object
        """

        def prepare(candidates: list[Candidate]) -> Dataset:
            params = routing.route(self, {"sample_weight": sample_weight, **fit_params}, groups)
            frozen = frozen_classifiers(candidates)
            data = Dataset.check(X, y, groups, self.cost_matrix, params, frozen)
            if width(data.X) != data.n_rows and is_pairwise(self):
                raise ValueError(
                    f"A precomputed kernel must be a square matrix, but X has {data.n_rows} rows "
                    f"and {width(data.X)} columns. Pass the kernel between all rows of X."
                )
            if hasattr(data.X, "shape"):
                validate_data(self, data.X, skip_check_array=True)
            return data

        self._forget()
        try:
            check_options(self.n_jobs, self.verbose)
            self._fit(prepare, as_seed(self.random_state))
        except BaseException:
            self._forget()
            raise
        return self

    def _forget(self) -> None:
        for name in list(vars(self)):
            if name == "_kernel_columns" or (name.endswith("_") and not name.startswith("_")):
                delattr(self, name)

    def _draw(
        self, pool: FittedPool, data: Dataset, rule: Rule, method: str, seed: int
    ) -> list[Any]:
        """Draw, set the fitted attributes, and return every member's model."""
        scores = [outcome.score for outcome in pool.outcomes]
        losses = np.array([score.loss if score else 0.0 for score in scores])
        samples = np.array([score.samples if score else 0 for score in scores], dtype=np.int64)
        report_failures(pool.failures, pool.n_fits, any_usable=bool(pool.prior[samples > 0].any()))
        candidates = [pool.candidates[index] for index in pool.candidate_of]

        def details(member: int) -> dict[str, Any]:
            score = scores[member]
            assert score is not None
            labels = (x.item() if isinstance(x, np.generic) else x for x in data.classes.tolist())
            return {
                "description": candidates[member].describe(),
                "caveats": pool.caveats,
                "unit": "row" if data.groups is None else "group",
                "classes": tuple(x if type(x) in (int, float, bool) else str(x) for x in labels),
                "class_errors": score.class_errors,
                "class_samples": score.class_samples.astype(np.int64),
            }

        loss = "error" if data.costs is None else "cost"
        totals = Totals(losses, samples, data.max_loss, method, loss)
        certificate = rule.draw(totals, pool.prior, seed, details)
        models = [
            candidate.estimator if candidate.frozen and outcome.score else outcome.model
            for candidate, outcome in zip(candidates, pool.outcomes, strict=True)
        ]
        self.classes_ = data.classes
        self.estimator_ = models[certificate.member]
        self._kernel_columns = pool.outcomes[certificate.member].columns
        if self._kernel_columns is not None:
            self.n_features_in_ = data.n_rows
        elif not hasattr(data.X, "shape") and hasattr(self.estimator_, "n_features_in_"):
            self.n_features_in_ = self.estimator_.n_features_in_  # Only it can read a list.
        self.pool_results_ = pool_results(pool, certificate)
        self.certificate_ = certificate
        return models

    def _same_columns(self, X: Any) -> bool:
        """A quick test for the usual case. scikit-learn's own check words the errors."""
        if X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
            return False
        if not hasattr(self, "feature_names_in_"):
            return not hasattr(X, "columns")
        columns: Any = getattr(X, "columns", None)
        return hasattr(columns, "tolist") and columns.tolist() == self.feature_names_in_.tolist()

    def _call_member(self, method: str, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._kernel_columns is not None and not hasattr(X, "shape"):
            X = np.asarray(X)
        if len(getattr(X, "shape", ())) == 2 and not self._same_columns(X):
            validate_data(self, X, reset=False, skip_check_array=True)
        if self._kernel_columns is not None and len(X.shape) == 2:
            X = take_columns(X, self._kernel_columns)
        result = getattr(self.estimator_, method)(X)
        return (
            result if method == "predict" else align(result, method, self.estimator_, self.classes_)
        )

    def predict(self, X: Any) -> Any:
        """Return the drawn member's predictions: the ones that the certificate is about."""
        return self._call_member("predict", X)

    @available_if(_member_has("predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        """Return the drawn member's probabilities, with a column for each of ``classes_``."""
        return self._call_member("predict_proba", X)

    @available_if(_member_has("predict_log_proba"))
    def predict_log_proba(self, X: Any) -> Any:
        """Return the drawn member's log probabilities, with a column for each of ``classes_``."""
        return self._call_member("predict_log_proba", X)

    @available_if(_member_has("decision_function"))
    def decision_function(self, X: Any) -> Any:
        """Return the drawn member's scores. A class that it never saw gets the lowest float."""
        return self._call_member("decision_function", X)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata from ``fit`` to the members' ``fit``."""
        return routing.router(self)

    def __sklearn_is_fitted__(self) -> bool:
        return "certificate_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        estimators = as_list(self.estimator)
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

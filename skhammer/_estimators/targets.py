"""The public classifiers that prove a target."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from sklearn.utils import Tags

from .. import _validation as validation
from .._fitting.blocks import BlocksLike
from .._fitting.predictions import SCORE_METHODS, Response
from .._metrics.measurements import positive_position
from .._typing import Bools, Classifier, Labels, RandomStateLike, Table
from .base_target import TargetClassifier

_KEYWORDS = "min_recall", "max_false_positive_rate", "min_precision"


class HammerThresholdClassifier(TargetClassifier):
    """Set a binary classifier's threshold so that it provably meets one target.

    The rows are shuffled into blocks. Each member is fitted on some, and takes the most useful
    threshold that its held-out blocks prove. One is drawn among the fifth whose target cost least.
    With probability ``1 - delta`` over the rows and the draw, :meth:`predict` meets the target
    (Proposition 2.3). This assumes i.i.d. rows, a target chosen without looking at them, and one
    fit. Where the target cannot be proved, `fit` warns, and falls back on flagging every row for
    a recall, and no row otherwise.

    Parameters
    ----------
    estimator : classifier
        Put any preprocessing inside it, as a Pipeline. It may be a search. One wrapped in
        ``FrozenEstimator`` is the only member and is measured on every row at the full `delta`, so
        it must have been fitted on other rows.
    min_recall : float, default=None
        The share of positive rows to flag, with as few false alarms as can be. Give exactly one of
        this and the next two.
    max_false_positive_rate : float, default=None
        The share of negative rows that may be flagged, with as high a recall as can be.
    min_precision : float, default=None
        The share of flagged rows that must be positive, with as high a recall as can be.
    metrics : str or list of str, default=None
        Metrics to claim beside the usual ones, on all rows and in each subgroup: "accuracy",
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "npv",
        "precision", "recall", "roc_auc", "selection_rate" or "specificity", or with `subgroups` one
        of "error_gap", "false_positive_rate_gap", "recall_gap", "selection_rate_gap" and
        "selection_rate_ratio". The target still leads. All but "roc_auc" and "brier" must hold at
        every threshold that could have been chosen, so their bounds are wider than on fresh rows.
    pos_label : label, default=None
        The positive class. It has a default only where the labels are 0 and 1, -1 and 1, or
        booleans.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        The score to set the threshold on. "auto" is the first of the two that the model has.
    cv : "auto", int or a k-fold splitter, default="auto"
        The number of blocks. They are always shuffled and never stratified: ``KFold`` and its
        Stratified, Group and Repeated kinds count only as their ``n_splits`` and ``n_repeats``.
        "auto" holds out 3 of 6 blocks below 20,000 rows, and 2 of 5 from there on. A frozen model
        needs none.
    n_test_folds : int, default=None
        The number of blocks that each member holds out. None is 1, unless `cv` is "auto".
    n_repeats : int, default=1
        How often the rows are dealt into blocks. More give a slightly better result, in more time.
    delta : float, default=0.05
        The probability that the bound is false.
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the blocks, the draw, and any member that has no seed of its own. None takes the seed
        of `cv`, if it has one.

    Attributes
    ----------
    threshold_ : float
        :meth:`predict` flags the rows whose score for the positive class is at or above it. For
        ``classes_[0]``, that is its column of ``predict_proba``, or minus ``decision_function``.
    certificate_ : Certificate
        It leads with the target, and bounds what that cost. For an estimator inside a Pipeline or a
        search, use :func:`get_certificate`.
    estimator_ : classifier
        The drawn model. Its own ``predict`` does not use the threshold.
    pool_results_ : dict of columns
        One row per member, with its ``threshold`` and the figure that it was ranked by.
    held_out_ : ndarray of int
        The positions of the drawn member's held-out rows, in ascending order.
    classes_ : ndarray of shape (n_classes,)
        The labels in `y`, together with those that frozen members know.
    n_features_in_, feature_names_in_ : int, ndarray of str
        The number of columns and their names, where X has them.

    See Also
    --------
    HammerSelectiveClassifier : Limits the error rate by declining to answer some rows.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skhammer import HammerThresholdClassifier
    >>> X, y = make_classification(2000, weights=[0.9], random_state=0)
    >>> model = HammerThresholdClassifier(LogisticRegression(), min_recall=0.8, random_state=0)
    >>> model.fit(X, y).certificate_.claim("recall", on=1).bound
    0.8
    """

    def __init__(
        self,
        estimator: Classifier,
        *,
        min_recall: float | None = None,
        max_false_positive_rate: float | None = None,
        min_precision: float | None = None,
        metrics: str | Sequence[str] | None = None,
        pos_label: object = None,
        response_method: str = "auto",
        cv: BlocksLike = "auto",
        n_test_folds: int | None = None,
        n_repeats: int = 1,
        delta: float = 0.05,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.min_recall = min_recall
        self.max_false_positive_rate = max_false_positive_rate
        self.min_precision = min_precision
        self.metrics = metrics
        self.pos_label = pos_label
        self.response_method = response_method
        self.cv = cv
        self.n_test_folds = n_test_folds
        self.n_repeats = n_repeats
        self.delta = delta
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _keyword(self) -> str:
        keywords = [name for name in _KEYWORDS if getattr(self, name) is not None]
        if len(keywords) != 1:
            got = " and ".join(keywords) if keywords else "none"
            raise ValueError(
                f"Give exactly one of {', '.join(_KEYWORDS)}; got {got}. "
                "One threshold can promise one of them, and the certificate bounds what it cost."
            )
        return keywords[0]

    def _response(self, classes: Labels) -> Response:
        if classes.size != 2:
            raise ValueError(
                f"Only binary classification is supported. y has the classes "
                f"{validation.brief(classes)}. Pass y == label to set a target for one of them."
            )
        method = validation.check_option(
            "response_method", self.response_method, ("auto", *SCORE_METHODS)
        )
        positive = positive_position(self.pos_label, classes)
        if method == "auto":
            return Response(SCORE_METHODS, positive)
        return Response((method,), positive)

    def predict(self, X: Table) -> Labels:
        """Return the positive class where the score is at or above ``threshold_``."""
        flagged = self._passes(X)
        positive = cast(int, self._positive)
        return self.classes_[np.where(flagged, positive, 1 - positive)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # The threshold is not chosen for accuracy.
        return tags


class HammerSelectiveClassifier(TargetClassifier):
    """Answer as many rows as can be, with a provable limit on the error among them.

    :meth:`predict` is the drawn model's own, for every row. :meth:`answers` says on which rows
    the model is sure enough. With probability ``1 - delta`` over the rows and the draw, the error
    rate **among those** is at most `max_error` (Proposition 2.3). This assumes i.i.d. rows, a
    target chosen without looking at them, and one fit. Where the target cannot be proved, `fit`
    warns, and no row is answered.

    Sureness is the largest class probability or, without ``predict_proba``, the size of a binary
    decision function or the lead of the best class over the next.

    Parameters
    ----------
    estimator : classifier
        Put any preprocessing inside it, as a Pipeline. It may be a search. One wrapped in
        ``FrozenEstimator`` is the only member and is measured on every row at the full `delta`, so
        it must have been fitted on other rows.
    max_error : float, default=0.05
        The limit on the error rate among the rows that are answered.
    metrics : str or list of str, default=None
        Metrics to claim beside the usual ones, on all rows and in each subgroup: "accuracy",
        "balanced_accuracy", "brier", "error", "f1", "f1_macro", "false_positive_rate", "npv",
        "precision", "recall", "roc_auc", "selection_rate" or "specificity", or with `subgroups` one
        of "error_gap", "false_positive_rate_gap", "recall_gap", "selection_rate_gap" and
        "selection_rate_ratio". They are about :meth:`predict` on every row, answered or not. The
        target still leads.
    pos_label : label, default=None
        The positive class, for those of `metrics` that have one. It has a default only where the
        labels are 0 and 1, -1 and 1, or booleans.
    cv : "auto", int or a k-fold splitter, default="auto"
        The number of blocks. They are always shuffled and never stratified: ``KFold`` and its
        Stratified, Group and Repeated kinds count only as their ``n_splits`` and ``n_repeats``.
        "auto" holds out 3 of 6 blocks below 20,000 rows, and 2 of 5 from there on. A frozen model
        needs none.
    n_test_folds : int, default=None
        The number of blocks that each member holds out. None is 1, unless `cv` is "auto".
    n_repeats : int, default=1
        How often the rows are dealt into blocks. More give a slightly better result, in more time.
    delta : float, default=0.05
        The probability that the bound is false.
    n_jobs : int, default=None
        The number of joblib workers. The certificate does not depend on it.
    verbose : int, default=0
        1 shows a progress bar.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the blocks, the draw, and any member that has no seed of its own. None takes the seed
        of `cv`, if it has one.

    Attributes
    ----------
    threshold_ : float
        A row is answered if the model's sureness is at or above it.
    certificate_ : Certificate
        It leads with the target, and bounds the coverage and the error on all rows. For an
        estimator inside a Pipeline or a search, use :func:`get_certificate`.
    estimator_ : classifier
        The drawn model.
    pool_results_ : dict of columns
        One row per member, with its ``threshold`` and the figure that it was ranked by.
    held_out_ : ndarray of int
        The positions of the drawn member's held-out rows, in ascending order.
    classes_ : ndarray of shape (n_classes,)
        The labels in `y`, together with those that frozen members know.
    n_features_in_, feature_names_in_ : int, ndarray of str
        The number of columns and their names, where X has them.

    See Also
    --------
    HammerThresholdClassifier : Promises a recall, a precision or a false-positive rate.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    >>> from skhammer import HammerSelectiveClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> lda = LinearDiscriminantAnalysis()
    >>> model = HammerSelectiveClassifier(lda, max_error=0.02, random_state=0)
    >>> certificate = model.fit(X, y).certificate_
    >>> certificate.bound, certificate.claim("coverage").bound > 0.7
    (0.02, True)
    """

    def __init__(
        self,
        estimator: Classifier,
        *,
        max_error: float = 0.05,
        metrics: str | Sequence[str] | None = None,
        pos_label: object = None,
        cv: BlocksLike = "auto",
        n_test_folds: int | None = None,
        n_repeats: int = 1,
        delta: float = 0.05,
        n_jobs: int | None = None,
        verbose: int = 0,
        random_state: RandomStateLike = None,
    ) -> None:
        self.estimator = estimator
        self.max_error = max_error
        self.metrics = metrics
        self.pos_label = pos_label
        self.cv = cv
        self.n_test_folds = n_test_folds
        self.n_repeats = n_repeats
        self.delta = delta
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def _keyword(self) -> str:
        return "max_error"

    def _response(self, classes: Labels) -> Response:
        return Response(SCORE_METHODS, None)

    def answers(self, X: Table) -> Bools:
        """Tell for each row whether the guarantee covers its prediction.

        Returns
        -------
        answered : ndarray of bool, of shape (n_samples,)
        """
        return self._passes(X)

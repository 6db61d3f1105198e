"""Place a threshold so that the graph's rounding leaves tied scores on their certified side."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from .. import _validation as validation
from .._estimators.targets import TargetClassifier
from .._fitting.wrappers import parts_of
from .._metrics.targets import ORDER_STATISTIC, TARGETS
from .._typing import Classifier
from .trial import Reading, cannot_export

_SINGLE = float(np.finfo(np.float32).eps)
_DOUBLE = 4 * float(np.finfo(np.float64).eps)
_MOST_VOTES = 2000
# A small change in a row leaves their scores as they are.
_STEPWISE = (
    DecisionTreeClassifier,
    KNeighborsClassifier,
    ensemble.ExtraTreesClassifier,
    ensemble.GradientBoostingClassifier,
    ensemble.HistGradientBoostingClassifier,
    ensemble.RandomForestClassifier,
)


def vote_error(model: Classifier, unit: float = _SINGLE) -> float:
    """Bound the absolute error of a probability, which an ensemble adds up one tree at a time."""
    n_trees = 0
    for part in parts_of(model):
        size = getattr(part, "n_estimators", None)
        if validation.is_integer(size):
            n_trees += size
    return unit * (4 + n_trees / 4)


def _offsets(step: object) -> float:
    """Return how far a scaler moves the columns, in units of their spread."""
    if isinstance(step, MinMaxScaler):
        return float(np.abs(step.min_).sum())
    if isinstance(step, StandardScaler | RobustScaler):
        centre = getattr(step, "mean_", getattr(step, "center_", None))
        if centre is not None:
            if step.scale_ is not None:
                centre = centre / step.scale_
            return float(np.abs(centre).sum())
    return 0.0


def _cancellation(model: Classifier, steps: list[Any]) -> float:
    """Return the size of the terms that cancel in a score, as for a column of years."""
    if isinstance(model, _STEPWISE):
        return 0.0
    slope = float(abs(getattr(model, "coef_", np.ones(1))).max())  # Or a guess at it.
    intercept = float(np.max(np.abs(getattr(model, "intercept_", 0))))
    return 2 * intercept + slope * sum(map(_offsets, steps))


def _margin(
    threshold: float, method: str, model: Classifier, steps: list[Any], unit: float
) -> float:
    """Return how far rounding could move a score at the threshold, with room to spare."""
    of_sum = unit * (256 + _cancellation(model, steps))
    if method == "predict_proba":  # The sum behind it is its log odds.
        return of_sum * abs(threshold * (1 - threshold)) + vote_error(model, unit)
    return of_sum + 64 * unit * abs(threshold)


def _direction(keyword: str, threshold: float, margin: float) -> int:
    """Return -1 if a tie at the threshold is let through, 1 if it is not, and 0 if none is near."""
    target = TARGETS[keyword]
    if target.method == ORDER_STATISTIC:  # It lies next to a row's score, by design.
        return 1 if target.counts_negatives else -1
    # The others lie between other models' scores. They meet a tie only where both are shares of
    # a few votes, as 3/5 lies between 2/5 and 4/5, or where scores pile up at 0 and 1.
    tie = float(Fraction(threshold).limit_denominator(_MOST_VOTES))
    tolerance = margin if tie.is_integer() else 1e-12
    if abs(tie - threshold) > tolerance:
        return 0
    return -1 if tie >= threshold else 1


def _is_saturated(threshold: float, margin: float, reading: Reading) -> bool:
    """Tell whether the threshold lies among probabilities that all round to 0, or all to 1."""
    low = reading.scores
    high = 1 - reading.scores
    crowded = np.any((low > 0) & (low < margin)) or np.any((high > 1e-14) & (high < margin))
    return bool(crowded) and min(threshold, 1 - threshold) < 4 * margin


def graph_threshold(
    hammer: TargetClassifier, model: Classifier, steps: list[Any], reading: Reading
) -> float:
    """Return what the graph's score must reach, for the hammer's to reach ``threshold_``."""
    keyword, method, _ = hammer._fitted_for
    threshold = float(hammer.threshold_)
    if not math.isfinite(threshold):
        return threshold
    unit = _DOUBLE if reading.is_double else _SINGLE
    margin = _margin(threshold, method, model, steps, unit)
    if method == "predict_proba" and _is_saturated(threshold, margin, reading):
        problem = f"its threshold, {threshold!r}, is too near 0 or 1 for the graph's precision."
        remedy = (
            "Export with float64 input, or fit with response_method='decision_function' or a "
            "model whose probabilities are less extreme."
        )
        if TARGETS[keyword].method == ORDER_STATISTIC:
            validation.warn(
                f"The graph keeps {keyword}, but may differ from predict on many rows: "
                f"{problem} {remedy}"
            )
        elif not reading.is_double:  # Neither side is safe for a share of the rows let through.
            raise cannot_export(hammer, f"{problem} {remedy}")
        else:
            return threshold
    return threshold + margin * _direction(keyword, threshold, margin)

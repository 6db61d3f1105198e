"""Read a fitted model's labels and scores, a batch of rows at a time."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.compose import ColumnTransformer

from .._data.dataset import Dataset
from .._data.labels import encode
from .._data.tables import count_rows, take, take_columns
from .._metrics.base import SCORES, CannotCount, Input, Metric
from .._metrics.counts import Predictions
from .._typing import Bools, Classifier, Floats, Labels, Predictor, Rows, Table
from .wrappers import layers, through_steps

SCORE_METHODS = ("predict_proba", "decision_function")

# The methods that give each, in the order that scikit-learn's scorers prefer.
RESPONSES = {"scores": SCORE_METHODS[::-1], "probabilities": SCORE_METHODS[:1]}

_FILL = {"predict_proba": 0.0, "predict_log_proba": -np.inf}
_LARGEST = np.finfo(np.float64).max


class Misuse(ValueError):
    """A mistake in the user's arguments that shows only in a job, and is never a mere failure."""


def _batches(X: Table, rows: Rows) -> Iterator[Rows]:
    """Cut the rows, so that each copy of X and every temporary stays small."""
    cells = math.prod(X.shape[1:]) if isinstance(X, np.ndarray) else 1
    step = min(max(2**21 // max(cells, 1), 1024), 2**16)
    for start in range(0, rows.size, step):
        yield rows[start : start + step]


def member_input(X: Table, columns: Rows | None) -> Table:
    """Cut X for a member. `columns` are its training rows, if X is a precomputed kernel."""
    if columns is None:
        return X
    return take_columns(X, columns)


def _one_per_row(output: ArrayLike, n_rows: int) -> Labels:
    predicted = np.asarray(output)
    if predicted.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"predict returned shape {predicted.shape} for {n_rows} rows. "
            "Pass a classifier that predicts one label per row."
        )
    return predicted.ravel()


def call_in_batches(method: Callable[[Table], ArrayLike], X: Table, rows: Rows) -> Labels:
    """Return what a method such as ``predict`` gives for each of these rows, whatever that is."""
    parts = []
    for batch in _batches(X, rows):
        output = method(take(X, batch))
        parts.append(_one_per_row(output, batch.size))
    return np.concatenate(parts)


def has_scores(model: object, metric: Metric) -> bool:
    """Tell whether a model gives the scores that a metric needs, if it needs any."""
    for name in metric.needs & SCORES:
        if not any(hasattr(model, method) for method in RESPONSES[name]):
            return False
    return True


def check_has_scores(model: object, metrics: Iterable[Metric]) -> None:
    """Refuse a metric that needs scores of a kind that this model does not give."""
    for metric in metrics:
        if not has_scores(model, metric):
            (name,) = metric.needs & SCORES
            raise ValueError(
                f"metrics asks for {metric.name!r}, which needs {' or '.join(RESPONSES[name])}, "
                f"and {type(model).__name__} has none. Pass a model that has, or leave it out."
            )


def scores_of(model: object, name: Input, data: Dataset, rows: Rows) -> Floats:
    """Return the rows' "scores" or "probabilities" for the positive class."""
    response = Response.for_metric(name, data.metrics.positive)
    return response.of_rows(model, data.X, data.classes, rows)


def _predict_batch(model: Classifier, data: Dataset, rows: Rows) -> Predictions:
    output = model.predict(take(data.X, rows))
    codes = encode(_one_per_row(output, rows.size), data.classes)
    predictions = data.predictions(rows, codes)
    for name in data.metrics.lead.needs & SCORES:
        scores: dict[str, Any] = {name: scores_of(model, name, data, rows)}
        predictions = replace(predictions, **scores)
    return predictions


def predict_rows(model: Classifier, data: Dataset, rows: Rows) -> Predictions:
    """Return the predicted classes of the rows, and the lead's scores."""
    parts = [_predict_batch(model, data, batch) for batch in _batches(data.X, rows)]
    return Predictions.join(parts)


def threshold_outcomes(
    model: Predictor | None, X: Table, predictions: Predictions, positive: int | None
) -> tuple[Bools, Bools]:
    """Tell, by the public methods, which rows a threshold lets through and which are good.

    With no positive class, the model is one that abstains.
    """
    if positive is not None:
        return predictions.predicted == positive, predictions.truth == positive
    # No Pipeline passes on ``answers``, so its steps are applied here.
    *outer, last = layers(model)
    if not hasattr(last, "answers"):
        raise CannotCount("which rows are answered, since this model has no answers method")

    def answers(part: Table) -> ArrayLike:
        return last.answers(through_steps(outer, part))

    return call_in_batches(answers, X, predictions.rows), ~predictions.wrong


def align(scores: ArrayLike, method: str, member: Classifier, classes: Labels) -> ArrayLike:
    """Give a class that the member never saw probability 0, or the lowest finite score."""
    known = getattr(member, "classes_", None)
    if known is None or (len(known) == len(classes) and list(known) == list(classes)):
        return scores
    scores = np.asarray(scores)
    columns = encode(np.asarray(known), classes)
    if method == "decision_function":
        if scores.ndim == 1:
            scores = np.column_stack([-scores, scores])[:, -columns.size :]
        elif scores.shape[1] != columns.size or is_one_versus_one(member):
            raise ValueError(
                f"The drawn member knows only the classes {np.asarray(known).tolist()}, and its "
                "decision_function has no column per class. Use decision_function_shape='ovr'."
            )
    dtype = np.result_type(scores.dtype, np.float32)
    aligned = np.full((len(scores), classes.size), _FILL.get(method, np.finfo(dtype).min), dtype)
    aligned[:, columns] = scores
    if method != "decision_function" or classes.size != 2:
        return aligned
    if columns.size == 2:
        return aligned[:, 1]
    return np.full(len(scores), 1.0 if columns[0] == 1 else -1.0)  # It knows only one class.


def is_one_versus_one(member: object) -> bool:
    """Tell whether the step that predicts has a score per pair of classes."""
    return getattr(layers(member, through=None)[-1], "decision_function_shape", None) == "ovo"


@dataclass(frozen=True)
class Response:
    """How much a row looks like the class at `positive` or, for None, how sure the model is."""

    methods: tuple[str, ...]  # In order of preference.
    positive: int | None
    # Whether two decision values, such as logits, count by their difference. A threshold is valid
    # on either, and stored ones cut the positive class's own.
    by_difference: bool = False

    @classmethod
    def for_metric(cls, name: Input, positive: int | None) -> Self:
        """Return the one that gives a metric its "scores" or its "probabilities"."""
        return cls(RESPONSES[name], positive, by_difference=True)

    def method_of(self, model: Classifier) -> str:
        """Return the first of the methods that the model has."""
        for name in self.methods:
            if hasattr(model, name):
                return name
        raise Misuse(
            f"{type(model).__name__} has no {' or '.join(self.methods)}, so it gives no score to "
            "set a threshold on. Pass a classifier that has, or another response_method."
        )

    def rounding(self, model: Classifier, X: Table, score: float, typical: float) -> float:
        """Return how far another batch or memory layout could move a score, with room to spare."""
        method = self.method_of(model)
        kind = np.asarray(getattr(model, method)(X)).dtype
        unit = float(np.finfo(kind if kind.kind == "f" else np.float64).eps)
        relative = max(64 * unit, 1e-12)
        if method == "predict_proba" and 0 <= score <= 1:  # The sum behind it is its log odds.
            return relative * score * (1 - score) + min(4 * unit, score / 2)
        return relative * max(abs(score), typical)

    def of_rows(self, model: object, X: Table, classes: Labels, rows: Rows) -> Floats:
        """Score some rows, a batch at a time."""
        parts = []
        for batch in _batches(X, rows):
            parts.append(self.scores(cast(Classifier, model), take(X, batch), classes))
        return np.concatenate(parts)

    def scores(self, model: Classifier, X: Table, classes: Labels) -> Floats:
        """Return finite scores in double precision, so that every comparison is the same one."""
        method = self.method_of(model)
        aligned = align(getattr(model, method)(X), method, model, classes)
        table = np.clip(np.asarray(aligned, np.float64), -_LARGEST, _LARGEST)
        if method == "decision_function" and table.shape[1:] == (2,) and self.by_difference:
            table = table[:, 1] / 2 - table[:, 0] / 2  # Halves cannot overflow.
        if method == "decision_function" and table.shape[1:] in ((), (1,)):
            table = np.stack([-table.ravel(), table.ravel()], axis=1)
        if table.ndim != 2 or len(table) != count_rows(X) or table.shape[1] < classes.size:
            raise ValueError(
                f"{method} returned shape {table.shape} for {count_rows(X)} rows and "
                f"{classes.size} classes. Pass a classifier with a score for each class."
            )
        if np.isnan(table).any():
            row = int(np.isnan(table).any(axis=1).argmax())
            raise ValueError(f"{method} returned NaN for row {row}. Mend the row, or the model.")
        if self.positive is not None:
            return table[:, self.positive]
        if method == "predict_proba" or classes.size == 2:
            return table.max(axis=1)
        second, first = np.partition(table, -2, axis=1)[:, -2:].T
        with np.errstate(over="ignore"):
            return np.minimum(first - second, _LARGEST)


def by_name(model: Classifier, X: Table, fitted: list[str]) -> Table | None:
    """Return what a member gets of a frame with other columns, or None if it refuses those."""
    names = list(getattr(X, "columns", ()))
    if not names or not all(isinstance(name, str) for name in names):
        return None
    first = layers(model, through=None, first_step=True)[-1]
    if isinstance(first, ColumnTransformer) and hasattr(first, "feature_names_in_"):
        return X  # It names any column that it misses.
    places = {name: place for place, name in enumerate(names)}
    if len(places) < len(names) or not places.keys() >= set(fitted):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            model.predict(take(X, np.arange(1)))
    except Exception:
        return None
    # As at the fit, so that the answer is the certified one even if the member goes by position.
    return take_columns(X, np.array([places[name] for name in fitted]))

"""Score one fitted member on held-out rows, keeping totals and not predictions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._theory.checks import Floats, Ints
from .dataset import Dataset, Rows, take, take_columns
from .labels import Codes, encode


@dataclass(frozen=True, slots=True)
class Score:
    """Totals over independent units, which are rows or groups."""

    loss: float
    samples: int
    class_errors: Floats
    class_samples: Ints


def _batches(data: Dataset, rows: Rows | None) -> Iterator[Rows]:
    """Cut the rows, or all rows, so that the copy of X and every temporary stay small."""
    cells = math.prod(data.X.shape[1:]) if isinstance(data.X, np.ndarray) else 1
    step = min(max(2**21 // max(cells, 1), 1024), 2**16)
    count = data.n_rows if rows is None else rows.size
    for start in range(0, count, step):
        stop = min(start + step, count)
        yield np.arange(start, stop) if rows is None else rows[start:stop]


def _predict_codes(
    model: Any, data: Dataset, rows: Rows, columns: Rows | None
) -> tuple[Codes, Codes]:
    """Return the true and the predicted classes."""
    X, truth = take(data.X, rows), data.codes.take(rows)
    predicted = np.asarray(model.predict(X if columns is None else take_columns(X, columns)))
    if predicted.shape not in (rows.shape, (rows.size, 1)):
        raise ValueError(
            f"predict returned shape {predicted.shape} for {rows.size} rows. "
            "Pass a classifier that predicts one label per row."
        )
    predicted, labels = predicted.ravel(), data.classes.take(truth)
    if (predicted.dtype.kind in "biuf") != (labels.dtype.kind in "biuf"):
        predicted, labels = predicted.astype(object), labels.astype(object)
    codes, wrong = truth.copy(), np.flatnonzero(predicted != labels)
    codes[wrong] = encode(predicted[wrong], data.classes)
    return truth, codes


def _losses(data: Dataset, truth: Codes, predicted: Codes) -> NDArray[Any]:
    return truth != predicted if data.costs is None else data.costs[truth, predicted]


def _means_by(keys: Rows, values: NDArray[Any]) -> tuple[Rows, Floats]:
    order = np.argsort(keys, kind="stable")
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return distinct, np.add.reduceat(values[order].astype(np.float64), starts) / counts


def _score_groups(data: Dataset, groups: Ints, truth: Codes, predicted: Codes) -> Score:
    n_classes = data.classes.size
    losses = _means_by(groups, _losses(data, truth, predicted))[1]
    cells, rates = _means_by(groups * n_classes + truth, truth != predicted)
    codes = cells % n_classes
    errors = np.array([rates[codes == code].sum() for code in range(n_classes)])
    return Score(float(losses.sum()), losses.size, errors, np.bincount(codes, minlength=n_classes))


def score(model: Any, data: Dataset, rows: Rows | None, columns: Rows | None = None) -> Score:
    """Total the losses on the rows, or on all rows for None.

    `columns` are the training rows of a member on a precomputed kernel.
    """
    pairs = (_predict_codes(model, data, batch, columns) for batch in _batches(data, rows))
    if data.groups is not None:
        groups = data.groups if rows is None else data.groups[rows]
        return _score_groups(data, groups.astype(np.int64), *np.concatenate(list(pairs), axis=1))
    n_classes, losses = data.classes.size, []
    errors, samples = np.zeros(n_classes), np.zeros(n_classes, dtype=np.int64)
    for truth, predicted in pairs:
        losses.append(_losses(data, truth, predicted).sum())
        errors += np.bincount(truth[truth != predicted], minlength=n_classes)
        samples += np.bincount(truth, minlength=n_classes)
    return Score(math.fsum(losses), int(samples.sum()), errors, samples)

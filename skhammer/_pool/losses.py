"""Score one fitted member on held-out rows, keeping totals and not predictions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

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


def _predict_codes(
    model: Any, data: Dataset, rows: Rows, truth: Codes, columns: Rows | None
) -> Codes:
    """Predict in batches, so that the copy of X stays small."""
    cells = math.prod(data.X.shape[1:]) if isinstance(data.X, np.ndarray) else 1
    step = min(max(2**21 // max(cells, 1), 1024), 2**16)
    codes = truth.copy()
    for start in range(0, rows.size, step):
        batch = slice(start, start + step)
        X = take(data.X, rows[batch])
        predicted = np.asarray(model.predict(X if columns is None else take_columns(X, columns)))
        labels = data.classes.take(truth[batch])
        if predicted.shape not in (labels.shape, (labels.size, 1)):
            raise ValueError(
                f"predict returned shape {predicted.shape} for {labels.size} rows. "
                "Pass a classifier that predicts one label per row."
            )
        predicted = predicted.ravel()
        if (predicted.dtype.kind in "biuf") != (labels.dtype.kind in "biuf"):
            predicted, labels = predicted.astype(object), labels.astype(object)
        wrong = np.flatnonzero(predicted != labels)
        codes[batch][wrong] = encode(predicted[wrong], data.classes)
    return codes


def _means_by(keys: Rows, values: Floats) -> tuple[Rows, Floats]:
    order = np.argsort(keys, kind="stable")
    distinct, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return distinct, np.add.reduceat(values[order], starts) / counts


def score(model: Any, data: Dataset, rows: Rows, columns: Rows | None = None) -> Score:
    """Total the losses. `columns` are the training rows of a member on a precomputed kernel."""
    truth = data.codes.take(rows)
    predicted = _predict_codes(model, data, rows, truth, columns)
    n_classes = data.classes.size
    missed = truth != predicted
    losses = missed if data.costs is None else data.costs[truth, predicted]
    if data.groups is None:
        errors = np.bincount(truth[missed], minlength=n_classes).astype(np.float64)
    else:
        groups = data.groups[rows].astype(np.int64)
        losses = _means_by(groups, losses.astype(np.float64))[1]
        cells, rates = _means_by(groups * n_classes + truth, missed.astype(np.float64))
        truth = (cells % n_classes).astype(np.int32)
        errors = np.array([rates[truth == code].sum() for code in range(n_classes)])
    return Score(float(losses.sum()), losses.size, errors, np.bincount(truth, minlength=n_classes))

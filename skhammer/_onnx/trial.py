"""Find out what a classifier's own graph computes, by running it.

skl2onnx's second output may be a probability or a raw score, of either sign and in one column or
two. For some models it is none of these, and nothing says so.
"""

import copy
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import expit

from .._typing import Classifier, Floats, Params

_TOLERANCE = 1e-3
_MOST_THAT_DIFFER = 0.02  # Single precision may put a row on the other side of a split.
_SCALES = 0.01, 0.1, 0.3, 1, 1, 3, 10, 100


@dataclass(frozen=True)
class Reading:
    """How to convert a classifier, and where to find one method's scores in its second output."""

    options: Params
    dtype: type[np.generic]  # Of its input.
    width: int
    columns: list[int]
    sign: int
    logistic: bool  # Whether they are log odds, which have yet to be made probabilities.
    is_double: bool  # Whether it really computes in double precision.
    labels_agree: bool
    scores: Floats  # The model's own, on the trial rows.


def cannot_export(model: object, reason: str) -> ValueError:
    return ValueError(f"Cannot export this {type(model).__name__} to ONNX: {reason}")


def _stored_rows(model: object) -> Floats | None:
    """Return the training rows that the model keeps. Neighbours have no public name for them."""
    rows: Any = getattr(model, "support_vectors_", getattr(model, "_fit_X", None))
    if rows is None:
        return None
    rows = rows[:: max(rows.shape[0] // 256, 1)]
    if issparse(rows):
        rows = rows.toarray()
    return np.asarray(rows, dtype=float)


def _trial_rows(model: Classifier, n_features: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Make up rows like those that the model keeps or, failing that, of many sizes."""
    rng = np.random.default_rng(0)
    n_rows = min(max(2**19 // n_features, 8), 64)
    stored = _stored_rows(model)
    if stored is not None:
        parts = [stored, rng.permuted(stored, axis=0)]
    else:
        parts = [scale * rng.normal(size=(n_rows, n_features)) for scale in _SCALES]
        parts += [np.abs(part) for part in parts[3::2]]
        parts += [rng.integers(0, 2, (n_rows, n_features)).astype(float)]
    accepted = []
    for part in parts:
        with suppress(ValueError, IndexError):  # It may take only counts, or known categories.
            model.predict(part.astype(dtype).astype(float))
            accepted.append(part.astype(dtype))
    if not accepted:
        return np.zeros((1, n_features), dtype)
    return np.concatenate(accepted)


def _run(model: Classifier, X: NDArray[Any], options: Params, opset: object) -> list[Any]:
    import onnxruntime
    from skl2onnx import to_onnx

    twin = copy.copy(model)
    graph = to_onnx(twin, X[:1], options={id(twin): dict(options)}, target_opset=opset)
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), settings, providers=["CPUExecutionProvider"]
    )
    return list(session.run(None, {"X": X}))


def _layouts(width: int, n_wanted: int) -> Iterator[tuple[list[int], int]]:
    """Yield the columns and the sign with which the graph might give the scores."""
    if n_wanted == 1:
        for sign in (1, -1):
            yield [width - 1], sign
            yield [0], sign
    elif width == n_wanted:
        yield list(range(width)), 1


def _attempt(
    model: Classifier, method: str, X: NDArray[Any], options: Params, opset: object
) -> Reading | None:
    labels, output, *_ = _run(model, X, options, opset)
    table = np.asarray(output, dtype=float).reshape(len(X), -1)
    exact = X.astype(float)
    scores = np.asarray(getattr(model, method)(exact), dtype=float).reshape(len(X), -1)
    # A binary LinearDiscriminantAnalysis has the wrong probabilities, but the right log odds.
    raw = bool(options.get("raw_scores"))
    logistic = raw and method == "predict_proba" and scores.shape[1] == 2
    unit = min(float(np.abs(scores).max()), 1)  # Small scores must not pass for their negatives.
    n_wanted = 1 if logistic else scores.shape[1]
    for columns, sign in _layouts(table.shape[1], n_wanted):
        graph_scores = sign * table[:, columns]
        if logistic:
            graph_scores = expit(np.hstack([-graph_scores, graph_scores]))
        errors = (np.abs(graph_scores - scores) / np.maximum(np.abs(scores), 1)).max(axis=1)
        if np.mean(~(errors <= _TOLERANCE * unit)) <= _MOST_THAT_DIFFER:
            exceeds_single = bool(np.any(table != table.astype(np.float32)))
            labels_differ = np.ravel(labels).astype(object) != np.ravel(model.predict(exact))
            return Reading(
                options=options,
                dtype=X.dtype.type,
                width=table.shape[1],
                columns=columns,
                sign=sign,
                logistic=logistic,
                is_double=errors.max() < 1e-10 and exceeds_single,
                labels_agree=bool(labels_differ.mean() <= _MOST_THAT_DIFFER),
                scores=scores,
            )
    return None


def read(
    model: Classifier,
    method: str,
    n_features: int,
    dtype: type[np.generic],
    option_sets: list[Params],
    opset: object,
) -> Reading:
    """Return the first way to convert the model that gives this method's scores, or refuse it."""
    failure = None
    ran = False
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        # Many of onnxruntime's operators exist in single precision only.
        for kind in dict.fromkeys([dtype, np.float32]):
            X = _trial_rows(model, n_features, kind)
            for options in option_sets:
                try:
                    reading = _attempt(model, method, X, options, opset)
                except Exception as error:
                    failure = error
                    continue
                if reading is not None:
                    return reading
                ran = True
    if not ran:
        first_line = str(failure).strip().partition("\n")[0][:200]
        reason = f"it fails in skl2onnx or onnxruntime even on its own, with: {first_line}"
        raise cannot_export(model, reason) from failure
    if hasattr(model, "kneighbors"):
        remedy = "Where several rows are equally near, as on discrete columns, it picks others."
    else:
        remedy = "Use another classifier or, where there is a choice, the other response_method."
    raise cannot_export(model, f"skl2onnx's graph of it does not give its {method}. {remedy}")

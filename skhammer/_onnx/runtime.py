"""Feed rows to an ONNX file, and run it."""

import hashlib
import importlib
import json
import os
from functools import cached_property
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import issparse
from sklearn.utils import indexable
from sklearn.utils.metaestimators import available_if

from .. import _validation as validation
from .._checks.hashes import Keys
from .._data.tables import column_names, count_rows, take, width
from .._typing import Bools, Labels, Table

MISSING_TEXT = ""  # ONNX has no other way to say so.
_DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
_BATCH_CELLS = 2**22


def require(*packages: str) -> None:
    for package in packages:
        try:
            importlib.import_module(package)
        except ImportError as error:
            raise ImportError(
                f'This needs {package}, but got: {error}. Run pip install ".[onnx]" in a clone of '
                "skhammer, which also picks a scikit-learn that it works with."
            ) from error


def cells_of(X: Any, column: str | None) -> NDArray[Any]:
    """Return a column of a frame, or else all of X, as a dense matrix."""
    if column is not None:
        if column not in column_names(X):
            raise ValueError(f"X has no column {column!r}. Pass a frame like that of the export.")
        X = X[column]
    if issparse(X):
        return X.toarray()
    cells = np.asarray(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
    return cells.reshape(len(cells), -1)


def input_type(cells: NDArray[Any]) -> DTypeLike:
    """Return the type in which a file takes such cells. Whatever is no number must be text."""
    if cells.dtype == np.float32:
        return np.float32
    if cells.dtype.kind in "biuf":
        return np.float64
    if cells.dtype == object and any(isinstance(cell, Number | np.bool_) for cell in _given(cells)):
        return np.float64
    return object


def _given(cells: NDArray[Any]) -> list[object]:
    return [cell for cell in cells.flat if not validation.is_missing(cell)]


def as_input(name: str, cells: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    if dtype is not object and cells.dtype.kind in "biuf":
        return cells.astype(dtype)
    kind = str if dtype is object else Number | np.bool_
    for cell in _given(cells):
        if not isinstance(cell, kind):
            raise ValueError(
                f"The input {name!r} holds {cell!r}, but an ONNX input is all numbers or all text. "
                "Use a frame, with one of the two in each column, for the fit and the export."
            )
    is_missing = np.vectorize(validation.is_missing)(cells)
    fill = MISSING_TEXT if dtype is object else np.nan
    return np.where(is_missing, fill, cells.astype(object)).astype(dtype)


class Session:
    """A graph that onnxruntime has loaded."""

    def __init__(self, content: bytes) -> None:
        require("onnxruntime")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # It raises its errors too.
        self.loaded = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.outputs = [output.name for output in self.loaded.get_outputs()]
        self.metadata = self.loaded.get_modelmeta().custom_metadata_map

    def run(self, output: str, X: Table) -> NDArray[Any]:
        """Return one output, for a batch of rows at a time, since sparse ones are made dense."""
        rows = np.arange(count_rows(X))
        if not rows.size:
            raise ValueError("X has no rows. Pass at least one.")
        X = indexable(X)[0]
        size = max(_BATCH_CELLS // (width(X) or 1), 1)
        parts = []
        for start in range(0, rows.size, size):
            batch = take(X, rows[start : start + size])
            feed = {}
            for port in self.loaded.get_inputs():
                cells = cells_of(batch, port.name if self.metadata["input"] == "columns" else None)
                if cells.shape[1] != port.shape[1]:
                    wanted = f"{port.shape[1]}, as at the export"
                    raise validation.invalid("The width of X", cells.shape[1], wanted)
                feed[port.name] = as_input(port.name, cells, _DTYPES[port.type])
            parts += self.loaded.run([output], feed)
        return np.concatenate(parts)


class OnnxModel:
    """Run a file that :func:`export_onnx` wrote. Only onnxruntime is needed.

    The file is read once. This object and its pickles keep that content, whatever becomes of the
    file. Its repr, and so a certificate's description, has the start of the file's SHA-256.

    Parameters
    ----------
    path : str or path-like
        The file.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        Those of the model that was exported.
    sha256 : str
        The file's hash, as ``sha256sum`` prints it.
    """

    _row_keys: Keys | None = None  # Of the rows that shaped the file, on which it gets no bound.

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._content = Path(path).read_bytes()
        self.sha256 = hashlib.sha256(self._content).hexdigest()
        with validation.explaining(f"Is {str(path)!r} a file that export_onnx wrote?"):
            metadata = self._session.metadata
        if "classes_dtype" not in metadata:
            raise validation.invalid("path", path, "a file that export_onnx wrote")
        self.classes_ = np.array(json.loads(metadata["classes"]), metadata["classes_dtype"])

    @cached_property
    def _session(self) -> Session:
        return Session(self._content)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    def __repr__(self) -> str:
        return f"OnnxModel(sha256={self.sha256[:16]!r})"

    def predict(self, X: Table) -> Labels:
        """Return the file's labels, in the type of ``classes_``."""
        return self._session.run("label", X).astype(self.classes_.dtype)

    @available_if(lambda self: "answers" in self._session.outputs)
    def answers(self, X: Table) -> Bools:
        """Tell for each row whether the file of a selective classifier answers it."""
        return self._session.run("answers", X)

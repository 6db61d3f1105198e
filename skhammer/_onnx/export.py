"""Write a model's file, and keep it only if it predicts as the model does."""

import os
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.utils import indexable

from .. import _validation as validation
from .._checks.hashes import sample_keys
from .._data.tables import count_rows, take
from .._fitting.predictions import call_in_batches
from .._fitting.wrappers import layers, through_steps
from .._typing import Labels, Predictor, Table
from .graph import PLACED, build
from .parts import Parts, cannot_export, take_apart
from .runtime import OnnxModel, require

_FEWEST_ROWS = 100
_FEWEST_OF_OTHER_LABELS = 10
_ROWS_PER_DIFFERENCE = 1000
_N_SHOWN = 5
# Of the steps and of the classifier. Many operators exist in single precision only.
_PRECISIONS = (np.float64, np.float32), (np.float32, np.float32), (np.float64, np.float64)
_MORE_ROWS = (
    f"Pass at least {_FEWEST_ROWS}, with {_FEWEST_OF_OTHER_LABELS} that do not get the commonest "
    "label. The training rows will do."
)
_REPLACE = "Change or replace that part of the model, and fit again."
_CAUSES = """Known causes, and what to fit instead:
  Missing values in scikit-learn's trees inside another ensemble: put a SimpleImputer before it.
  Sparse input to XGBoost, which takes its zeros as missing: give it dense input, as from
    OneHotEncoder(sparse_output=False) or ColumnTransformer(sparse_threshold=0).
  A pandas category that a booster reads itself: put an OrdinalEncoder before it.
  TunedThresholdClassifierCV, whose threshold is lost: use HammerThresholdClassifier.
  A threshold on a score that the converter lacks or rounds off: use the other response_method.
  Neighbours that are equally near, or words beyond ASCII: use another model."""


def export_onnx(model: Predictor, X: Table, path: str | os.PathLike[str]) -> OnnxModel:
    """Write a classifier to an ONNX file, and check the file on your rows.

    The file has every step of a Pipeline, and any threshold. It is run in onnxruntime on X, and
    refused if more than a few rows differ: of the rows to which the model gives any one label, the
    file may lose or gain 1 in 1,000, rounded down. The same goes for a selective classifier's
    ``answers``. A refusal leaves `path` as it was.

    The check is no bound. For that, give the result to :func:`transfer_certificate` or
    :func:`certify_model`, with **other rows than X**.

    Parameters
    ----------
    model : classifier
        A fitted hammer estimator, a scikit-learn, LightGBM or XGBoost classifier, or a Pipeline or
        search that ends in one.
    X : array-like, sparse matrix or data frame, of length n_samples
        Real rows, with whatever the file will meet, such as missing values. The training rows will
        do. There must be 100, and 10 to which the model does not give its commonest label. A frame
        gives the file an input for each column that it reads, and anything else the one input "X".
    path : str or path-like
        The file to write or replace. Its outputs are "label", "scores" if the converter gets those
        right, and "answers" for a :class:`HammerSelectiveClassifier`.

    Returns
    -------
    exported : OnnxModel
        Its ``predict`` runs the file.

    Raises
    ------
    ValueError
        If the model cannot be converted, or its file differs from it.
    ImportError
        Without the extra: ``pip install ".[onnx]"`` in a clone.
    """
    require("onnxruntime", "skl2onnx")
    parts = take_apart(model)
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise validation.invalid("path", str(path), "the name of a file, in a folder that exists")
    path = Path(path).resolve()
    rows = np.arange(count_rows(X))
    if rows.size < _FEWEST_ROWS:
        raise ValueError(f"X has too few rows to check a file on: {rows.size}. {_MORE_ROWS}")
    X = indexable(X)[0]
    expected = {"predict": call_in_batches(model.predict, X, rows)}
    _check_enough(expected["predict"])
    if parts.selective is not None:
        features = through_steps(layers(model)[:-1], take(X, rows))
        expected["answers"] = parts.selective.answers(features)

    failures = []
    differences: list[str] = []
    with TemporaryDirectory(prefix=".onnx", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        for precisions in _PRECISIONS:
            try:
                with warnings.catch_warnings(action="ignore"):
                    draft.write_bytes(build(parts, X, *precisions))
                exported = OnnxModel(draft)
                difference = _compare(exported, X, expected)
            except (ImportError, OSError, MemoryError):
                raise
            except Exception as error:  # The converters and onnxruntime raise every kind.
                failures.append(error)
                continue
            if parts.threshold or parts.selective:
                difference += _doubt_scores(exported, parts)
            if not difference:
                if differences or PLACED in exported._session.metadata:  # The rows had a say.
                    exported._row_keys = sample_keys(X)
                if path.exists():
                    shutil.copymode(path, draft)
                draft.replace(path)
                return exported
            differences.append(difference)
    if differences:
        raise cannot_export(parts.classifier, differences[0] + _CAUSES)
    failure = failures[1]  # In single precision, which every converter has.
    reason = f"the conversion fails, with\n  {str(failure).strip()[:500]}\n{_REPLACE}"
    raise cannot_export(model, reason) from failure


def _check_enough(labels: Labels) -> None:
    """Refuse rows on which a wrong file could well pass."""
    _, sizes = np.unique(labels, return_counts=True)
    if labels.size - sizes.max() < _FEWEST_OF_OTHER_LABELS:
        raise ValueError(
            f"X has too few rows to check a file on: {labels.size:,}, of which the model gives "
            f"{sizes.max():,} the same label. {_MORE_ROWS} A model that gives every row one label "
            "cannot be exported."
        )


def _compare(exported: OnnxModel, X: Table, expected: dict[str, Labels]) -> str:
    """Show the rows where the file differs from the model, if they are more than a few."""
    for method, wanted in expected.items():
        given = getattr(exported, method)(X)
        (rows,) = np.nonzero(given != wanted)
        for value in np.unique([wanted[rows], given[rows]]).tolist():
            n_changed = np.sum((wanted == value) != (given == value))
            n_rows = np.sum(wanted == value)
            if n_changed <= n_rows // _ROWS_PER_DIFFERENCE:
                continue
            lines = [
                f"the file's {method} differs on {rows.size:,} of {wanted.size:,} rows. The model "
                f"gives {value!r} to {n_rows:,}, so at most {n_rows // _ROWS_PER_DIFFERENCE:,} may "
                f"lose or gain it, but {n_changed:,} do. The first, by position in X:"
            ]
            for row in rows[:_N_SHOWN]:
                lines.append(f"  row {row}: the model gives {wanted[row]}, the file {given[row]}")
            return "\n".join(lines) + "\n"
    return ""


def _doubt_scores(exported: OnnxModel, parts: Parts) -> str:
    """A threshold on wrong scores is refused, even where it happens to give the right labels."""
    if "scores" in exported._session.outputs:
        return ""
    return f"Its threshold cuts {parts.method}, which the file gets wrong on over 1% of the rows.\n"

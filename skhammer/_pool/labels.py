"""Check the labels and the groups, and code them as integers."""

import reprlib
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._theory import checks
from .._theory.checks import Floats

Codes = NDArray[np.int32]


def _is_missing(value: Any) -> bool:
    same = value == value  # pandas' NA compares to NA, which is not a boolean.
    return value is None or not isinstance(same, bool | np.bool_) or not same


def _as_array(name: str, values: Any) -> NDArray[Any]:
    """Convert without letting NumPy spell a missing value or a number as a string."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries. Remove those rows, or fill them in.")
    plain = isinstance(values, list | tuple)
    array = np.asarray(values, dtype=object if plain else None)
    if array.dtype != object or array.ndim == 0:
        return array
    items = array.ravel().tolist()
    kinds = set(map(type, items))
    if all(issubclass(kind, str) for kind in kinds):
        return array.astype(str) if plain else array
    for row, item in enumerate(items):
        if np.ndim(item) == 0 and _is_missing(item):
            raise ValueError(
                f"Input {name} contains NaN or another missing value, at row {row}. "
                "Remove those rows, or fill them in."
            )
    if all(issubclass(kind, Real | np.bool_) for kind in kinds):
        return np.array(items).reshape(array.shape)
    if len(kinds) > 1:
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(f"{name} mixes {names}. Convert it to all strings or all integers.")
    return array


def check_labels(y: Any) -> NDArray[Any]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = column_or_1d(_as_array("y", y), warn=True)
    if not labels.size:
        raise ValueError("Got 0 rows. Pass at least 2, from at least 2 classes.")
    if labels.dtype.kind == "f":
        assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    return labels


def _brief(labels: Any) -> str:
    return reprlib.repr(np.asarray(labels).tolist())


def find_classes(labels: NDArray[Any], frozen: list[Any]) -> NDArray[Any]:
    """Return the labels in y together with those that frozen members know, sorted."""
    seen = np.unique(labels)
    if seen.size < 2:
        raise ValueError(f"y holds only one class, {_brief(seen)}. Pass rows of at least two.")
    in_y, extra, odd = set(seen.tolist()), set(), set()
    for model in frozen:
        known = set(np.asarray(model.classes_).tolist())
        coded = known == set(range(len(in_y))) and known != in_y
        if coded or not known & in_y:
            raise ValueError(
                f"The frozen {type(model.estimator).__name__} has the labels "
                f"{_brief(model.classes_)}, which do not match those of y, {_brief(seen)}. "
                "Pass y in the model's own labels. The members of an ensemble are coded from 0, "
                "so for them pass np.searchsorted(ensemble.classes_, y)."
            )
        if known - in_y and in_y - known:
            odd = known - in_y
        extra |= known - in_y
    if odd:
        checks.warn(
            f"A frozen member predicts {reprlib.repr(sorted(odd))}, which y lacks, and does not "
            f"know all of {_brief(seen)}. Check that the labels are spelt the same way."
        )
    if not extra:
        return seen
    return np.array(sorted(in_y | extra), dtype=None if seen.dtype.kind in "Ub" else seen.dtype)


def encode(labels: NDArray[Any], classes: NDArray[Any]) -> Codes:
    """Return each label's position in `classes`."""
    try:
        codes = np.minimum(np.searchsorted(classes, labels), classes.size - 1).astype(np.int32)
        unknown = labels[classes[codes] != labels]
    except TypeError:
        unknown = labels
    if unknown.size:
        raise ValueError(
            f"The label {_brief(unknown[0])} is not among the classes {_brief(classes)}. "
            "Pass a classifier that predicts the labels of y."
        )
    return codes


def encode_groups(groups: Any, n_rows: int) -> Codes:
    """Number the groups by first appearance, so that no split depends on their names."""
    if isinstance(groups, list) and all(isinstance(name, tuple) for name in groups):
        numbers: dict[Any, int] = {}  # A compound key, such as (hospital, patient).
        groups = [numbers.setdefault(name, len(numbers)) for name in groups]
    names = _as_array("groups", groups)
    if names.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups must name one group per row, {n_rows} in all; got {names.shape}.")
    if (names != names).any():
        raise ValueError("groups contains NaN. Give every row a group, its own if it has none.")
    _, first, codes = np.unique(names.ravel(), return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first)).astype(np.int32)[codes]


def check_costs(cost_matrix: Any, classes: NDArray[Any]) -> tuple[Floats, float]:
    """Return costs[true, predicted] in the order of `classes`, and the largest possible cost.

    A labelled matrix may name a class that the sample lacks. Its costs are still possible.
    """
    wanted = "finite and not negative (add a constant to every entry if need be)"
    costs = checks.check_range("cost_matrix", cost_matrix, 0, 1e100, wanted)
    if not costs.any():
        raise ValueError("cost_matrix is all zeros. Give at least one mistake a cost.")
    largest = float(costs.max())
    if hasattr(cost_matrix, "loc") and hasattr(cost_matrix, "columns"):
        order = classes.tolist()
        if not set(order) <= set(cost_matrix.index) & set(cost_matrix.columns):
            raise ValueError(
                f"cost_matrix is a DataFrame, so its index and columns must hold the classes "
                f"{_brief(classes)}. Label them, or pass an array in that order."
            )
        costs = cost_matrix.reindex(index=order, columns=order).to_numpy(float)
    if costs.shape != (classes.size, classes.size):
        raise ValueError(
            f"cost_matrix must have shape {(classes.size, classes.size)}, with a row per true "
            f"class and a column per predicted class, in the order {_brief(classes)}; "
            f"got {costs.shape}."
        )
    return costs, largest

"""Read the user's column of scores."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import mannwhitneyu

from .. import _validation as validation
from .._typing import Bools, Floats, Labels
from .labels import LabelColumn, as_array, is_blank, spelling


def _positive_column(
    y_score: Any,  # noqa: ANN401
    classes: Labels,
    positive: int,
    declared: LabelColumn | None,
) -> Labels:
    """Pick the column by its name, or else by its place among the sorted classes."""
    table = as_array(y_score)
    if table.ndim == 1:
        return table
    if table.ndim != 2 or table.shape[1] not in (1, 2):
        raise ValueError(
            "y_score must hold the score of the positive class for each row, or a column for each "
            f"of two classes; got shape {table.shape}."
        )
    if table.shape[1] == 1:
        return table[:, 0]
    names = list(map(spelling, getattr(y_score, "columns", ())))
    if set(names) == set(map(spelling, classes)):
        return table[:, names.index(spelling(classes[positive]))]
    if declared is not None and declared.codes[0] != 0:
        raise ValueError(
            "y_score has two columns and labels is not sorted, so their order is unclear. "
            "Pass only the column of pos_label."
        )
    return table[:, min(positive, 1)]


def _missing_score(row: int) -> ValueError:
    return ValueError(
        f"y_score has a missing value, at row {row}. Fill it in, or remove that row from every "
        "column."
    )


def read_score_column(
    y_score: ArrayLike, classes: Labels, positive: int, declared: LabelColumn | None = None
) -> Floats:
    """Return the scores of the positive class, from one column or from a column for each class."""
    column = _positive_column(y_score, classes, positive, declared)
    if column.dtype.kind not in "biuf":
        for row, value in enumerate(column.tolist()):
            if is_blank(value):
                raise _missing_score(row)
            if isinstance(value, str | bytes):
                raise ValueError(
                    f"y_score has the text {reprlib.repr(value)}, at row {row}. Convert it to "
                    "numbers. If the file has decimal commas, read it with decimal=','."
                )
    scores = validation.as_floats("y_score", column)
    if np.isnan(scores).any():
        raise _missing_score(int(np.isnan(scores).argmax()))
    return scores


def check_direction(scores: Floats, is_positive: Bools, label: object) -> None:
    """Warn of a column of scores that is clearly that of the other class."""
    step = max(scores.size // 5000, 1)
    scores = scores[::step]
    is_positive = is_positive[::step]
    if is_positive.all() or not is_positive.any():
        return
    test = mannwhitneyu(
        scores[is_positive], scores[~is_positive], alternative="less", method="asymptotic"
    )
    if test.pvalue < 1e-6:
        validation.warn(
            f"The scores are lower on the positive class, {validation.brief(label)}. If they are "
            "those of the other one, pass that as pos_label."
        )

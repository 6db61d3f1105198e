"""Read what a finished model predicts, and count where two of them differ."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.changes import Step
from .._certificate.claims import Caveat
from .._certificate.transfer import Transfer
from .._checks.recount import check_batches
from .._data.agreement import LabelColumns
from .._data.columns import read_labels, read_output
from .._data.labels import LabelColumn
from .._data.tables import count_rows
from .._fitting.predictions import call_in_batches
from .._metrics.counts import UNLABELLED
from .._typing import Codes, Predictor, Rows, Table


def check_model(name: str, model: object) -> None:
    """Refuse what cannot predict."""
    if isinstance(model, type) or not validation.can_predict(model):
        wanted = "a fitted model, or any object with a method predict(X) that returns labels"
        raise validation.invalid(name, model, wanted)


def predict_column(model: Predictor, X: Table, rows: Rows | None = None) -> LabelColumn:
    """Return what a model predicts for these rows, or for all."""
    if rows is None:
        rows = np.arange(count_rows(X))
    return read_output("model", call_in_batches(model.predict, indexable(X)[0], rows))


def count_step(
    transfer: Transfer,
    source: str,
    truth: LabelColumn,
    old: LabelColumn,
    new: LabelColumn,
    *,
    drawn: bool = False,
    check: Callable[[LabelColumns], None] | None = None,
) -> Step:
    """Count where two models differ, for each claim that this transfer carries."""
    carried = LabelColumn.listing("its certificate", transfer.classes)
    coded = read_labels(LabelColumns(truth, new, old, carried), check)
    before = cast(Codes, coded.baseline)
    n_carried = coded.classes.size
    # A label that neither model predicts may be a placeholder, so it counts as missing.
    is_class = np.zeros(len(coded.labels) + 1, dtype=bool)  # The last place is UNLABELLED's.
    is_class[:n_carried] = True
    is_class[before] = True
    is_class[coded.predicted] = True
    labels = np.where(is_class[coded.truth], coded.truth, UNLABELLED)
    return Step.count(source, labels, before, coded.predicted, n_carried, drawn=drawn)


def drawn_member(hammer: object) -> Predictor | None:
    """Return a refitted search as it was before the refit, or None for any other model."""
    member = getattr(hammer, "_member", None)
    if member is None:
        return None
    twin: Any = copy.copy(hammer)
    twin.estimator_, twin.held_out_, twin._kernel_columns = member
    return twin


def predict_all(
    name: str, model: Predictor, X: Table, rows: Rows
) -> tuple[LabelColumn, list[Caveat]]:
    """Return a finished model's predictions, and a caveat if they depend on their batch."""
    predict = partial(call_in_batches, model.predict, X)
    predicted = predict(rows)
    column = read_output(name, predicted, getattr(model, "classes_", None))
    doubts = check_batches(predict, predicted)
    return column, [replace(doubt, text=f"In the {name}, {doubt.text}") for doubt in doubts]

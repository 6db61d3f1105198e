"""Check the certificate of a transfer or a refit against its models and rows."""

from dataclasses import replace
from typing import cast

from numpy.typing import ArrayLike

from .. import _validation as validation
from .._certificate.evidence import Evidence
from .._certificate.storage import provenance
from .._certificate.storage.files import raise_if_any
from .._certificate.transfer import Transfer
from .._data.columns import digest_of_columns, read_truth
from .._data.labels import LabelColumn
from .._fitting.wrappers import layers, through_steps
from .._typing import Predictor, Table
from .outputs import check_model, count_step, drawn_member, predict_column
from .verify import Sample, verify_model
from .verify_counts import REMEDY


def _recount_step(
    transfer: Transfer, truth: LabelColumn, old: LabelColumn, new: LabelColumn
) -> None:
    """Raise unless the two models differ as the transfer's last step says."""
    step = transfer.steps[-1]
    again = count_step(transfer, step.source, truth, old, new, drawn=step.drawn)
    if not step.counts_alarms:
        again = replace(again, new_alarms=[], old_alarms=[], flagged=[])
    if again != step:
        difference = (
            f"the models differed on {step.n_differ:,} of {step.n_rows:,} rows, but now on "
            f"{again.n_differ:,} of {again.n_rows:,}, or otherwise"
        )
        raise_if_any([difference], REMEDY)


def verify_transfer(
    evidence: Evidence,
    transfer: Transfer,
    model: Predictor | None,
    X: Table | None,
    y: ArrayLike | None,
    source: object,
    unlabeled: Table | None,
) -> None:
    """Raise unless the model predicts these rows as it did. Count again what can be counted."""
    is_refit = transfer.steps[-1].drawn
    if model is None or X is None or (is_refit and y is None):
        needed = "model, X and y" if is_refit else "model and X"
        raise ValueError(f"verify needs the {needed} of this certificate, or no arguments.")
    misplaced = source if is_refit else unlabeled
    if misplaced is not None:
        raise ValueError("verify takes X_unlabeled for a refit, and baseline for another transfer.")
    check_model("model", model)
    truth = read_truth(X, y, may_be_missing=not is_refit, classes=getattr(model, "classes_", None))
    new = predict_column(model, X)
    facts = evidence.detail(provenance.KEY)
    if facts.get("digest") != digest_of_columns(truth, new):
        raise_if_any(["the labels and predictions do not match its digest"], REMEDY)

    unchecked = "The predictions agree, but verify cannot check where the models differ, without"
    if is_refit:
        *outer, hammer = layers(model)
        member = drawn_member(hammer)
        if member is not None:
            verify_model(transfer.source, member, through_steps(outer, X), y, None, Sample())
        if member is None or unlabeled is None:
            validation.warn(f"{unchecked} the fitted search and X_unlabeled=.")
            return
        X = through_steps(outer, unlabeled)
        truth = read_truth(unlabeled, None, may_be_missing=True)
        _recount_step(transfer, truth, predict_column(member, X), predict_column(hammer, X))
    elif source is None:
        validation.warn(f"{unchecked} the source as baseline=.")
    else:
        check_model("baseline", source)
        _recount_step(transfer, truth, predict_column(cast(Predictor, source), X), new)

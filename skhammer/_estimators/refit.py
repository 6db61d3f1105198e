"""Refit a search's winner on all rows, and carry a member's bound over to it."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.changes import can_carry
from .._certificate.claims import Caveat, on_side
from .._certificate.draw import DrawRule
from .._certificate.evidence import Evidence
from .._certificate.selection import NoSelection
from .._certificate.storage import provenance
from .._certificate.transfer import Transfer
from .._checks.hashes import sample_keys
from .._checks.recount import check_batches
from .._checks.transfers import check_same_source, check_same_steps_for_unlabeled, check_unseen
from .._data.columns import LabelColumn, digest_of_columns, read_output
from .._data.dataset import Dataset
from .._data.tables import column_names, count_rows, length, width
from .._evaluation.certificate import Certificate
from .._evaluation.outputs import count_step, drawn_member, predict_column
from .._evaluation.transfer import carry, starting_from
from .._fitting.candidates import Candidate
from .._fitting.jobs import Fitted, Job, fit_job
from .._fitting.pool import Pool
from .._fitting.predictions import call_in_batches, member_input, predict_rows
from .._fitting.wrappers import describe_choices
from .._metrics.base import Metric
from .._metrics.counts import Counts
from .._stats.posteriors import share_among_lowest
from .._stats.seeds import Stream, generator
from .._stats.size_priors import FractionPrior
from .._typing import Classifier, Codes, Floats, Json, Labels, Rows, Table

_WORSE_THAN_ANY = 3.0  # Than any sum of two rates.


def check_refit(unlabeled: Table | None, data: Dataset, requested: list[Metric]) -> Table:
    """Return the unlabelled rows for a refit. Refuse what has no theorem."""
    uncovered = []
    if data.unit == "group":
        uncovered.append("groups")
    if data.subgroups is not None:
        uncovered.append("subgroups")
    if not data.metrics.overall.is_share:
        uncovered.append("cost_matrix")
    for metric in requested:
        if not can_carry(metric):
            uncovered.append(f"metrics={metric.name!r}")
    if uncovered:
        raise ValueError(
            f"With refit=True only rates on independent rows are bounded, such as the error or "
            f"the F1: no theorem here covers {uncovered[0]}. Leave that out, or pass refit=False."
        )
    return _check_unlabeled(unlabeled, data.X)


def _check_unlabeled(unlabeled: Table | None, X: Table) -> Table:
    """Return the unlabelled rows, which must have the form of X."""
    n_rows = length(unlabeled)
    if unlabeled is not None and n_rows is None:
        raise validation.invalid("X_unlabeled", unlabeled, "rows in the form of X, for refit=True")
    if unlabeled is None or not n_rows:
        raise ValueError(
            "refit=True fits the model on every labelled row, which leaves none to test it on. Its "
            "bound needs rows without labels, on which to compare it with models that were tested. "
            "Call fit(X, y, X_unlabeled=more_rows), or pass refit=False."
        )
    validation.check_size(n_rows, 1)
    if hasattr(X, "shape") and hasattr(unlabeled, "shape") and width(X) != width(unlabeled):
        raise ValueError(
            f"X_unlabeled must have the columns of X, whose shape is {X.shape}; got the shape "
            f"{unlabeled.shape}."
        )
    expected = column_names(X)
    names = column_names(unlabeled)
    if expected and names and names != expected and all(isinstance(name, str) for name in expected):
        raise ValueError(
            f"X_unlabeled must have the columns of X in their order, {validation.brief(expected)};"
            f" got {validation.brief(names)}. Pass X_unlabeled[X.columns], or for Arrow "
            "X_unlabeled.select(X.column_names)."
        )
    return indexable(unlabeled)[0]


def choose_candidate(pool: Pool, scores: Floats) -> int:
    """Return the candidate that won most often, counting a member for more if it did better.

    The refit then resembles the members that are likely to be drawn. No unlabelled row is used.
    """
    risks = np.full(pool.prior.size, np.inf)
    for member, evaluation in enumerate(pool.evaluations()):
        if evaluation is not None:
            risks[member] = np.nan_to_num(evaluation.counts[0].mean, nan=1.0)
    fitted = np.isfinite(risks)
    has_a_say = risks < 1  # A member with an F1 of 0 chose among ties.
    better_half = has_a_say & (risks <= np.median(risks[fitted]))
    wins = np.bincount(pool.candidate_of[has_a_say], minlength=scores.size)
    better_wins = np.bincount(pool.candidate_of[better_half], minlength=scores.size)
    order = np.lexsort((-np.nan_to_num(scores, nan=-np.inf), -wins, -better_wins))
    return int(order[0])


@dataclass(frozen=True)
class Refit:
    """A candidate that was fitted on all rows, and what it predicts for the unlabelled ones."""

    candidate: Candidate
    model: Classifier
    columns: Rows | None  # Its training rows, if X is a precomputed kernel.
    fit_time: float
    unlabeled: Table
    predicted: Labels

    @classmethod
    def fit(cls, candidate: Candidate, data: Dataset, unlabeled: Table, seed: int) -> Self:
        model_seed = int(generator(seed, Stream.REFIT).integers(2**31 - 1))
        job = Job("the refit", candidate, model_seed, np.arange(data.n_rows), ())
        start = time.perf_counter()
        with validation.explaining(f"This happened in {job}."):
            model, _, columns = fit_job(job, data)
        fit_time = time.perf_counter() - start
        rows = np.arange(count_rows(unlabeled))
        with validation.explaining("This happened as the refit predicted X_unlabeled."):
            predicted = call_in_batches(model.predict, member_input(unlabeled, columns), rows)
        return cls(candidate, model, columns, fit_time, unlabeled, predicted)

    def draw_rule(
        self, pool: Pool, data: Dataset, size_prior: FractionPrior, delta: float
    ) -> tuple[DrawRule, Floats]:
        """Draw among the members that give the refit the lowest bounds on its leading loss.

        Return the rule, and the bound by way of each member.
        """
        rows = np.arange(self.predicted.size)
        of_refit = read_output("refit", self.predicted)
        no_labels = LabelColumn.unlabelled(rows.size)
        bounds = np.full(pool.prior.size, np.inf)
        for member, outcome in enumerate(pool.outcomes):
            if not isinstance(outcome, Fitted):
                continue
            model: Any = pool.model(member)
            try:
                X = member_input(self.unlabeled, outcome.columns)
                of_member = read_output("member", call_in_batches(model.predict, X, rows))
            except Exception:  # It may lack a category, say. Any posterior is valid.
                bounds[member] = _WORSE_THAN_ANY
                continue
            source = _if_drawn(data, outcome.evaluation.counts, delta * size_prior.fraction)
            transfer = Transfer(delta=delta, source=source, steps=())
            step = count_step(transfer, "", no_labels, of_member, of_refit, drawn=True)
            bounds[member] = _leading_upper(replace(transfer, steps=(step,)))
        weights = share_among_lowest(bounds, pool.prior, size_prior.fraction)
        return DrawRule(delta, size_prior, weights), bounds

    def certify(
        self, predictor: Classifier, data: Dataset, source: Certificate, details: Mapping[str, Json]
    ) -> Certificate:
        """Carry the member's certificate, `source`, over to what now predicts with the refit."""
        member: Any = drawn_member(predictor)
        with validation.explaining(
            "This happened as a member predicted X_unlabeled for the refit."
        ):
            of_member = predict_column(member, self.unlabeled)
        predicted = predict_column(predictor, self.unlabeled)

        def predict(rows: Rows) -> Labels:
            return call_in_batches(predictor.predict, self.unlabeled, rows)

        caveats = check_unseen(
            sample_keys(data.X, None), self.unlabeled, "X_unlabeled", data.groups
        )
        on_held_out = predict_rows(member, data, member.held_out_).predicted
        caveats += _check_population(on_held_out, of_member.among(data.classes), data.classes.size)
        for caveat in check_batches(predict, predicted.labels[predicted.codes]):
            caveats.append(replace(caveat, text=f"In the refit, {caveat.text}"))

        transfer = starting_from(source)
        no_labels = LabelColumn.unlabelled(self.predicted.size)
        step = count_step(transfer, source.description, no_labels, of_member, predicted, drawn=True)
        labels = LabelColumn(data.classes, data.codes)
        digest = digest_of_columns(labels, predict_column(predictor, data.X))
        details = {**details, provenance.KEY: {"n_rows": data.n_rows, "digest": digest}}
        description = self.candidate.describe() + describe_choices(self.model)
        return carry(source, transfer, step, description, caveats, details)


def bounds_if_drawn(certificate: Certificate, results: Mapping[str, Any], uppers: Floats) -> Floats:
    """Return the refit's leading bound by way of each member, given those on its loss."""
    bounds = on_side(uppers.clip(0, 1), certificate.claims[0].side)
    is_void = certificate.log_level == -math.inf
    bounds[results["drawn"] | is_void] = certificate.bound
    return np.where(results["posterior"] > 0, bounds, np.nan)


def _leading_upper(transfer: Transfer) -> float:
    return float(np.sum(transfer.parts(transfer.measurements[0])))


def _if_drawn(data: Dataset, counts: Sequence[Counts], level: float) -> Evidence:
    """Return a member's evidence, at the level that the draw would give it."""
    measurements = data.metrics.measure(counts, None, math.log(level))
    details = provenance.of_predictions(data.metrics, None)
    return Evidence(NoSelection(delta=level), measurements, details=details)


def _check_population(held_out: Codes, unlabeled: Codes, n_classes: int) -> list[Caveat]:
    """Notice unlabelled rows that missed a step of X's, or that come from elsewhere."""
    caveats = check_same_steps_for_unlabeled()
    if caveats:
        return caveats
    return check_same_source(
        np.bincount(held_out, minlength=n_classes),
        held_out.size,
        np.bincount(unlabeled, minlength=n_classes),
        unlabeled.size,
        "A member",
        "X_unlabeled",
    )

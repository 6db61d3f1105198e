"""Refit a search's winner on all rows, and carry a member's bound over to it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.claims import Caveat
from .._certificate.io import provenance
from .._certificate.selection import DrawRule
from .._certificate.transfer import refit_parts
from .._checks.fingerprints import model_fingerprint
from .._checks.fresh_rows import (
    check_same_source,
    check_same_steps_for_unlabeled,
    check_unseen,
    sample_keys,
)
from .._checks.recount import check_batches
from .._data.columns import LabelColumn, digest_of_columns
from .._data.dataset import Dataset
from .._data.tables import length, width
from .._evaluation.transfer import carry, starting_from
from .._evaluation.verify import count_step, predict_column
from .._fitting.jobs import Fitted, Job, fit_job
from .._fitting.models import TOP_FRACTION
from .._fitting.pool import Pool
from .._fitting.predictions import call_in_batches, predict_rows
from .._fitting.wrappers import describe_choices
from .._metrics.base import Metric
from .._stats.posteriors import share_among_lowest
from .._stats.seeds import Stream, generator
from .._stats.size_priors import FractionPrior
from .._typing import Codes, Floats, Ints, Json, Labels, Rows, Table
from .base import BaseHammer, FitCall


def check_refit(
    refit: object, call: FitCall, data: Dataset, requested: list[Metric]
) -> Table | None:
    """Return the unlabelled rows if there is to be a refit. Refuse what has no theorem."""
    if not isinstance(refit, bool | np.bool_):
        raise validation.invalid("refit", refit, "True or False (scoring alone picks the winner)")
    if not refit:
        if call.unlabeled is not None:
            raise ValueError(
                "X_unlabeled is used only with refit=True. Pass that, or leave it out."
            )
        return None
    lacking = {
        "groups": data.groups is not None,
        "subgroups": data.subgroups is not None,
        "cost_matrix": not data.metrics.overall.is_rate,
        **{f"metrics={x.name!r}": True for x in requested if x != data.metrics.overall},
    }
    for name in filter(lacking.get, lacking):
        raise ValueError(
            f"With refit=True only the error rate on independent rows is bounded: no theorem here "
            f"covers {name}. Leave that out, or pass refit=False."
        )
    if call.unlabeled is not None and length(call.unlabeled) is None:
        wanted = "rows in the form of X, for refit=True"
        raise validation.invalid("X_unlabeled", call.unlabeled, wanted)
    if not (n_rows := length(call.unlabeled)):
        raise ValueError(
            "refit=True fits the model on every labelled row, which leaves none to test it on. Its "
            "bound needs rows without labels, on which to compare it with models that were tested. "
            "Call fit(X, y, X_unlabeled=more_rows), or pass refit=False."
        )
    unlabeled: Any = call.unlabeled
    validation.check_size(n_rows, 1)
    if (
        hasattr(data.X, "shape")
        and hasattr(unlabeled, "shape")
        and width(data.X) != width(unlabeled)
    ):
        raise ValueError(
            f"X_unlabeled must have the columns of X, whose shape is {data.X.shape}; got the shape "
            f"{unlabeled.shape}."
        )
    names = [list(getattr(each, "columns", ())) for each in (data.X, unlabeled)]
    if all(isinstance(name, str) for name in names[0]) and all(names) and names[0] != names[1]:
        raise ValueError(
            f"X_unlabeled must have the columns of X in their order, {validation.brief(names[0])};"
            f" got {validation.brief(names[1])}. Pass X_unlabeled[X.columns]."
        )
    return indexable(unlabeled)[0]


def choose_candidate(pool: Pool, scores: Floats) -> int:
    """Return the candidate that won most often, counting a member for more if it erred less.

    The refit then resembles the members that are likely to be drawn. No unlabelled row is used.
    """
    if not any(pool.evaluations()):
        pool.report_failures()
    risks = np.array([each.counts[0].mean if each else np.inf for each in pool.evaluations()])
    wins = np.bincount(pool.candidate_of, np.isfinite(risks), len(pool.candidates))
    better = np.bincount(
        pool.candidate_of, risks <= np.median(risks[np.isfinite(risks)]), wins.size
    )
    return int(np.lexsort((-np.nan_to_num(scores, nan=-np.inf), -wins, -better))[0])


def _rule(pool: Pool, unlabeled: Table, refitted: Labels, delta: float) -> tuple[DrawRule, Floats]:
    """Draw among the members whose error and disagreement give the refit the lowest bounds.

    Return the rule, and the bound of each member that it can draw.
    """
    size_prior = FractionPrior(max(TOP_FRACTION, 1 / pool.prior.size))
    rows = np.arange(refitted.size)
    level, sums = math.log(delta * size_prior.fraction), np.full(pool.prior.size, np.inf)
    bounds = {}
    for member, outcome in enumerate(pool.outcomes):
        if isinstance(outcome, Fitted):
            model: Any = pool.model(member)
            try:
                predicted = call_in_batches(model.predict, unlabeled, rows, outcome.columns)
            except Exception:  # It may lack a category, say. Any posterior is valid.
                sums[member] = 3
                continue
            n_differ = int(np.sum(predicted != refitted))
            bounds[member] = partial(
                refit_parts, outcome.evaluation.counts[0], n_differ, rows.size, level
            )
            sums[member] = sum(bounds[member](exact=False))
    weights = share_among_lowest(sums, pool.prior, size_prior.fraction)
    for member in (each for each in bounds if weights[each]):
        sums[member] = sum(bounds[member]())
    return DrawRule(delta, size_prior, lambda risks: weights, None), sums


def _by_class(predicted: Codes, data: Dataset) -> tuple[Ints, int]:
    return np.bincount(predicted, minlength=data.classes.size), predicted.size


@contextmanager
def _explaining(where: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        validation.extend_message(error, f"This happened {where}.")
        raise


def refit(
    search: BaseHammer,
    pool: Pool,
    data: Dataset,
    candidate: int,
    unlabeled: Table,
    delta: float,
    seed: int,
    details: dict[str, Json],
) -> float:
    """Make the candidate's refit the search's model, and return the seconds that it took to fit."""
    start, own_seed = time.perf_counter(), int(generator(seed, Stream.REFIT).integers(2**31 - 1))
    job = Job("the refit", pool.candidates[candidate], own_seed, np.arange(data.n_rows), ())
    with _explaining(f"in {job}"):
        model, columns = fit_job(job, data)
    seconds, rows = time.perf_counter() - start, np.arange(length(unlabeled) or 0)
    with _explaining("as the refit predicted X_unlabeled"):
        refitted = call_in_batches(model.predict, unlabeled, rows, columns)

    rule, sums = _rule(pool, unlabeled, refitted, delta)
    search._draw(pool, data, rule, "binomial", seed, details)
    with _explaining("as a member of the search for the refit predicted X_unlabeled"):
        of_member, old = search.certificate_, predict_column(search, unlabeled)
    on_held_out = predict_rows(search, data, search.held_out_).predicted
    search._member = search.estimator_, search.held_out_, search._kernel_columns
    search.estimator_, search._kernel_columns = model, columns
    search.held_out_ = search.held_out_[:0]
    new = predict_column(search, unlabeled)

    def predict(at: Rows) -> Labels:
        return call_in_batches(search.predict, unlabeled, at)

    caveats: list[Caveat] = [
        *check_unseen(sample_keys(data.X, None), unlabeled, "X_unlabeled"),
        *(
            list(check_same_steps_for_unlabeled())
            or check_same_source(
                *_by_class(on_held_out, data),
                *_by_class(old.among(data.classes), data),
                "A member",
                "X_unlabeled",
            )
        ),
        *(
            replace(x, text=f"In the refit, {x.text}")
            for x in check_batches(predict, new.labels[new.codes])
        ),
    ]
    transfer, none = starting_from(of_member), LabelColumn.unlabelled(rows.size)
    step = count_step(transfer, of_member.description, none, old, new, drawn=True)
    digest = digest_of_columns(
        LabelColumn(data.classes, data.codes), predict_column(search, data.X)
    )
    details = {**details, provenance.KEY: {"n_rows": data.n_rows, "digest": digest}}
    description = job.candidate.describe() + describe_choices(model)
    search.certificate_ = carry(of_member, transfer, step, description, caveats, details)
    results, bound = search.pool_results_, search.certificate_.bound
    bounds = np.where(results["drawn"] | (bound == 1), bound, np.minimum(sums, 1))
    results["bound_if_drawn"] = np.where(results["posterior"] > 0, bounds, np.nan)
    search._model_state = model_fingerprint(model)
    return seconds

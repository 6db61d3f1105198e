"""Check a certificate against a model and its rows, or its predictions, by counting again."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.evidence import Evidence
from .._certificate.storage import provenance
from .._certificate.storage.files import raise_if_any
from .._data.agreement import LabelColumns
from .._data.columns import CodedLabels, read_labels, read_predictions, read_truth
from .._data.labels import LabelColumn, encode_groups, has_blank, is_one_per_row
from .._data.scores import read_scores
from .._data.subgroups import Subgroups
from .._data.tables import check_lengths
from .._data.weights import Weighting
from .._fitting.predictions import Response, check_has_scores
from .._fitting.wrappers import layers
from .._metrics.base import SCORES
from .._metrics.counts import Predictions
from .._typing import Label, Labels, Predictor, Rows, SubgroupsLike, Subject, Table
from .outputs import check_model, predict_column
from .verify_counts import REMEDY, Recount


class Sample(NamedTuple):
    """The columns that say how the rows were drawn, and into which parts they fall."""

    groups: ArrayLike | None = None
    subgroups: SubgroupsLike = None
    sample_weight: ArrayLike | None = None
    strata: ArrayLike | None = None


def _held_out(evidence: Evidence, model: Predictor | None, n_given: int) -> Rows:
    """Find the certified rows among those given."""
    n_rows = evidence.detail(provenance.KEY).get("n_rows")
    if n_rows is None and evidence.unit == "row" and evidence.misses is not None:
        n_rows = evidence.n_units
    rows = getattr(layers(model)[-1], "held_out_", None)
    if n_rows == n_given or (n_rows is None and rows is None):
        return np.arange(n_given)
    if rows is not None and n_rows in (None, rows.size) and rows[-1] < n_given:
        return rows
    raise ValueError(
        f"The certificate is about {n_rows} rows, but got {n_given}. Pass the same rows, in the "
        "same order. For a hammer estimator, pass it and not its estimator_, with all rows of its "
        "fit or only its rows held_out_."
    )


def _check_arguments(evidence: Evidence, baseline: object, sample: Sample) -> None:
    """Refuse a certificate of no model, and arguments that do not go with this one."""
    has_digest = "digest" in evidence.detail(provenance.KEY)
    if not (has_digest or evidence.misses or evidence.detail("threshold")):
        raise ValueError(
            "This certificate was made from losses, not from a model's predictions, so it cannot "
            "check a model or rows. Call verify() with no arguments."
        )
    if sample.groups is None and evidence.unit == "group":
        raise ValueError("This certificate counts groups. Pass the same groups=...")
    was_made_with = {
        "sample_weight": provenance.SAMPLING in evidence.details,
        "strata": "n_strata" in evidence.detail(provenance.SAMPLING),
        "subgroups": any(measurement.in_subgroups for measurement in evidence.measurements),
        "baseline": "baseline" in evidence.details,
    }
    given = {**sample._asdict(), "baseline": baseline}
    for name, had_it in was_made_with.items():
        if given[name] is not None and not had_it:
            raise ValueError(f"This certificate was made with no {name}. Leave that argument out.")
        if given[name] is None and had_it and name in ("sample_weight", "strata"):
            raise ValueError(f"This certificate was made with {name}. Pass the same {name}=...")


def _classes(evidence: Evidence) -> tuple[Subject, ...]:
    return () if evidence.misses is None else evidence.misses.on


def _code(evidence: Evidence, columns: LabelColumns) -> CodedLabels:
    """Code the columns in the certificate's own classes, with any other label after those."""
    classes = _classes(evidence)
    coded = read_labels(replace(columns, declared=LabelColumn.listing("the certificate", classes)))
    unknown = coded.labels[len(classes) : coded.n_classes]
    if classes and unknown:
        raise_if_any([f"it knows nothing of the labels {validation.brief(unknown)}"], REMEDY)
    return coded


def _positive(evidence: Evidence, coded: CodedLabels) -> tuple[Labels, int]:
    """Return the two sorted classes that scores are of, and the place of the positive one."""
    label = cast(Label, evidence.details[provenance.POSITIVE])
    classes = sorted({label, *coded.stored})
    return np.array(classes), classes.index(label)


def _read_sample(
    evidence: Evidence, sample: Sample, coded: CodedLabels, rows: Rows, n_rows: int
) -> tuple[Predictions, Subgroups | None]:
    """Put the certified rows beside their groups and weights, and read the subgroups.

    The columns have `n_rows`, in the spellings that the certificate was given.
    """
    groups = encode_groups(sample.groups, n_rows, as_given=True)
    if groups is not None and evidence.unit == "group":
        predictions = coded.predictions(rows, groups[rows])
    elif groups is None or is_one_per_row(groups):
        predictions = coded.predictions(rows)
    else:
        raise ValueError("This certificate counts rows. Leave groups out.")
    if sample.sample_weight is not None:
        stored = evidence.detail(provenance.SAMPLING)
        weighting = Weighting.restore(stored, sample.sample_weight, sample.strata)
        predictions = replace(predictions, plan=weighting.plan(coded.predicted, coded.stored))
    certified = [claim.subgroup for claim in evidence.claims if claim.subgroup is not None]
    return predictions, Subgroups.check(sample.subgroups, n_rows, certified)


def verify_model(
    evidence: Evidence,
    model: Predictor | None,
    X: Table | None,
    y: ArrayLike | None,
    baseline: object,
    sample: Sample,
) -> None:
    """Raise unless the model does on these rows what was certified. Warn of all that is left."""
    compares = "baseline" in evidence.details
    if model is None or X is None or (y is None and not compares):
        raise ValueError(
            "verify needs all of model, X and y to count again, or y_true=... with y_pred=... or "
            "y_score=..., or no arguments."
        )
    check_model("model", model)
    _check_arguments(evidence, baseline, sample)
    truth = read_truth(X, y, may_be_missing=compares, classes=_classes(evidence))
    X = indexable(X)[0]
    n_rows = truth.codes.size
    rows = _held_out(evidence, model, n_rows)

    of_baseline = None
    if baseline is not None:
        check_model("baseline", baseline)
        of_baseline = predict_column(cast(Predictor, baseline), X, rows)
    columns = LabelColumns(truth.take(rows), predict_column(model, X, rows), of_baseline)
    coded = _code(evidence, columns)
    predictions, subgroups = _read_sample(evidence, sample, coded, rows, n_rows)

    counted = [part.metric for part in evidence.measurements if part.counts.sizes.any()]
    check_has_scores(model, counted)
    scores: dict[str, Any] = {}
    for name in SCORES:
        if any(name in metric.needs for metric in counted):
            classes, positive = _positive(evidence, coded)
            scores[name] = Response.for_metric(name, positive).of_rows(model, X, classes, rows)
    if baseline is not None and any("baseline_scores" in metric.needs for metric in counted):
        response = Response.for_metric("scores", positive)
        scores["baseline_scores"] = response.of_rows(baseline, X, classes, rows)
    Recount(evidence, model, X, replace(predictions, **scores), coded.stored, subgroups).compare()


def verify_predictions(
    evidence: Evidence,
    y_true: ArrayLike | None,
    y_pred: ArrayLike | None,
    y_score: ArrayLike | None,
    baseline: object,
    baseline_score: ArrayLike | None,
    sample: Sample,
) -> None:
    """Raise unless these columns give the certified counts. Warn of all that is left."""
    _check_arguments(evidence, baseline_score if baseline is None else baseline, sample)
    labels: Any = _classes(evidence) if has_blank(_classes(evidence)) else None
    coded = _code(evidence, read_predictions(y_true, y_pred, y_score, baseline, labels))
    n_rows = coded.truth.size
    rows = _held_out(evidence, None, n_rows)
    predictions, subgroups = _read_sample(evidence, sample, coded, rows, n_rows)

    if y_score is not None and any(part.metric.needs_scores for part in evidence.measurements):
        scores, probabilities = read_scores(y_score, *_positive(evidence, coded))
        predictions = replace(predictions, scores=scores, probabilities=probabilities)
        if baseline_score is not None:
            check_lengths(y_score=y_score, baseline_score=baseline_score)
            scores, _ = read_scores(
                baseline_score, *_positive(evidence, coded), name="baseline_score"
            )
            predictions = replace(predictions, baseline_scores=scores)
    Recount(evidence, None, rows, predictions, coded.stored, subgroups).compare()

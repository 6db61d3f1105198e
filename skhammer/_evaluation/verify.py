"""Check a certificate against a model and its rows, or its predictions, by counting again."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import indexable

from .. import _validation as validation
from .._certificate.claims import spell_call
from .._certificate.evidence import Evidence
from .._certificate.io import provenance
from .._certificate.io.storage import raise_if_any
from .._certificate.record import (
    CertificateRecord,
    evidence_of,
    first_certificate,
    is_target,
    stored_fields,
)
from .._certificate.selection import NoSelection, Selection
from .._certificate.threshold_draw import ThresholdDraw
from .._certificate.transfer import Step, Transfer
from .._checks.copies import UNCOPIED
from .._checks.recount import last_bits
from .._data.columns import (
    CodedLabels,
    Columns,
    digest_of_columns,
    read_labels,
    read_output,
    read_predictions,
    read_truth,
)
from .._data.labels import LabelColumn, encode_groups
from .._data.scores import read_score_column
from .._data.subgroups import Subgroups
from .._data.tables import count_rows
from .._fitting.predictions import (
    RESPONSES,
    Response,
    call_in_batches,
    check_has_scores,
    threshold_outcomes,
)
from .._fitting.wrappers import layers, through_steps
from .._metrics import metric_named
from .._metrics.base import SCORES, CannotCount, Level
from .._metrics.composite import TRIVIAL
from .._metrics.counts import UNLABELLED, Counts, Predictions
from .._metrics.measurements import COPIES, Measurement, is_subgroup_family
from .._metrics.targets import Confusion
from .._typing import Codes, Label, Labels, Predictor, Rows, SubgroupsLike, Subject, Table

REMEDY = (
    " The model or the rows are not the certified ones, the rows are in another order, the model "
    "was refitted, or it is random at predict."
)
_OTHER_EXTRAS = (
    " The labels and predictions are the certified ones, so check that groups, subgroups and "
    "baseline, and any scores, are as they were given."
)


def check_model(name: str, model: object) -> None:
    """Refuse what cannot predict."""
    if isinstance(model, type) or not callable(getattr(model, "predict", None)):
        wanted = "a fitted model, or any object with a method predict(X) that returns labels"
        raise validation.invalid(name, model, wanted)


def _held_out(certificate: CertificateRecord, model: Predictor | None, n_given: int) -> Rows:
    """Find the certified rows among those given."""
    stored = stored_fields(certificate)
    facts = provenance.facts_of(stored.details)
    n_rows = facts.get("n_rows")
    if n_rows is None and certificate.unit == "row" and certificate.classes:
        n_rows = certificate.n_samples
    rows = getattr(layers(model)[-1], "held_out_", None)
    if n_rows == n_given or (n_rows is None and rows is None):
        return np.arange(n_given)
    if rows is not None and n_rows in (None, rows.size) and rows[-1] < n_given:
        return rows

    if "digest" not in facts:
        remedy = (
            "Like any of format version 1, it has no digest and no record of which rows were held "
            "out, so it cannot check more than counts. Pass those rows alone, or fit again."
        )
    elif stored.evidence == NoSelection.kind:
        remedy = "Pass the same rows, in the same order."
    else:
        remedy = "Pass the hammer estimator with all rows of its fit, or only its rows held_out_."
    raise ValueError(f"The certificate is about {n_rows} rows, but got {n_given}. {remedy}")


@dataclass
class _Recount:
    """The certified rows as they are predicted now, and the means to count each measurement."""

    certificate: CertificateRecord
    selection: Selection
    model: Predictor | None  # None where its predictions were given.
    X: Table
    seen: Predictions
    positions: dict[Any, int]  # Of the labels.
    subgroups: Subgroups | None

    @cached_property
    def _confusion(self) -> Confusion:
        draw = cast(ThresholdDraw, self.selection)
        positive = None if draw.target.abstains else self.positions.get(draw.positive, -1)
        return Confusion.of(*threshold_outcomes(self.model, self.X, self.seen, positive))

    def _class_of(self, each: Measurement) -> Subject:
        key = each.metric.name, each.family
        return next(x.on for x in self.certificate.claims if (x.risk, x.family) == key)

    def _count(self, each: Measurement) -> tuple[Sequence[Subject], Counts]:
        """Return the subjects that there are now, and their counts."""
        c = self.certificate
        if isinstance(self.selection, ThresholdDraw) and each in self.selection.own:
            return each.on, self._confusion.counts(each.metric)
        if each.family == COPIES:
            raise CannotCount(f"the claim on the {UNCOPIED}")
        settings = {"cost_matrix": getattr(layers(self.model)[-1], "cost_matrix", None)}
        settings |= stored_fields(c).details
        metric = each.metric.with_settings(settings, np.array(c.classes, dtype=object))
        if metric.takes_class and each.family != metric.family:
            label = self._class_of(each) if metric.per_class else settings.get(provenance.POSITIVE)
            if (position := self.positions.get(cast(Subject, label))) is None:
                raise CannotCount(f"the {metric.wording} of a class that it does not list")
        else:
            position = None
        metric = metric.given(position, self.subgroups.columns if self.subgroups else ())
        if "predicted" in metric.needs and UNLABELLED in self.seen.predicted[:1]:
            raise CannotCount("the claims on predicted labels, without y_pred=")
        if not is_subgroup_family(each.family):
            counts = metric.count_claimed(self.seen)
            if len(counts) != len(each.on):
                raise CannotCount(f"the {metric.wording} on {validation.brief(each.on[0])}")
            return each.on, metric.kept(counts, each.method)
        if self.subgroups is None:
            raise CannotCount("the subgroups, without subgroups=")
        parts = map(metric.count_claimed, self.seen.by_subgroup(self.subgroups.columns))
        return self.subgroups.names, metric.kept(Counts.join(list(parts)), each.method)

    def _spell(self, each: Measurement, on: Subject) -> str:
        both = each.metric.per_class and is_subgroup_family(each.family)
        side = each.metric.side if each.metric.side != metric_named(each.metric.name).side else None
        return spell_call(
            each.metric.name, *((self._class_of(each), on) if both else (on, None)), side
        )

    def differences(self, each: Measurement, slack: int) -> Iterator[str]:
        """Describe the counts that differ.

        An estimator's were counted in another process and batch than its digest, so their last
        bits may differ by `slack` rows. Only those of a target or of scores can be the smaller.
        """
        subjects, counts = self._count(each)
        if each.method == TRIVIAL and not each.counts.sizes.any():  # Nothing could be counted.
            return
        stored = _entries(each.on, each.counts, counts.extra)
        counted = _entries(subjects, counts, counts.extra)
        below = (
            slack if isinstance(self.selection, ThresholdDraw) or each.metric.needs_scores else 0
        )
        agree = True
        for on in stored | counted:
            (was, size_was), (now, size_now) = stored.get(on, (0, 0)), counted.get(on, (0, 0))
            excess = (was - now) / each.metric.max_loss
            near = -below <= excess <= slack or math.isclose(was, now, abs_tol=1e-6)
            if not near or abs(size_was - size_now) > slack:
                agree = False
                yield (
                    f"{self._spell(each, on)} rests on a loss of {was:.10g} in {size_was:,}, but "
                    f"the recount gives {now:.10g} in {size_now:,}"
                )
        if agree and each.counts.parts:
            places = {on: i for i, on in enumerate(subjects)}  # One with no row may be absent.
            padded = Counts.join([counts, Counts.zeros(1)])
            own = padded.take([places.get(on, -1) for on in each.on])
            yield from self._other_parts(each, own, slack)

    def _other_parts(self, each: Measurement, counts: Counts, slack: int) -> Iterator[str]:
        """Equal totals may hide other parts, such as a narrower histogram. Their bounds show it."""
        level, stored = Level(self.selection.log_level, each.method, log_thresholds=0), each.counts
        was, now = (each.metric.bound(x, level).upper for x in (stored, counts))
        room = each.metric.max_loss * (1e-6 + 2 * slack / np.maximum(stored.sizes, 1))
        for i in np.flatnonzero(was < now - room).tolist():
            yield f"{self._spell(each, each.on[i])} rests on other parts than the recount gives"


def _entries(
    on: Sequence[Subject], counts: Counts, extra: Iterable[str]
) -> dict[Subject, tuple[Any, int]]:
    """Return the total and the size of each subject, and of each of the named extra totals."""
    pairs = zip(counts.totals.tolist(), counts.sizes.tolist(), strict=True)
    return {name: (counts.extra.get(name, 0), counts.size) for name in extra} | dict(
        zip(on, pairs, strict=True)
    )


def _check_arguments(
    certificate: CertificateRecord, groups: object, subgroups: object, baseline: object
) -> None:
    """Refuse a certificate of no model, and arguments that do not go with this one."""
    details = stored_fields(certificate).details
    has_digest = "digest" in provenance.facts_of(details)
    if not (certificate.classes or is_target(certificate) or has_digest):
        raise ValueError(
            "This certificate was made from losses, not from a model's predictions, so it cannot "
            "check a model or rows. Call verify() with no arguments."
        )
    if groups is None and certificate.unit == "group":
        raise ValueError("This certificate counts groups. Pass the same groups=...")
    if groups is not None and certificate.unit == "row":
        raise ValueError("This certificate counts rows. Leave groups out.")
    if subgroups is not None and all(claim.subgroup is None for claim in certificate.claims):
        raise ValueError("This certificate was made with no subgroups. Leave that argument out.")
    if baseline is not None and "baseline" not in details:
        raise ValueError("This certificate was made with no baseline. Leave that argument out.")


def _compare(again: _Recount, evidence: Evidence, *, has_extras: bool) -> None:
    """Raise unless the digest and the counts are the certified ones. Warn of all that is left."""
    c, positions, seen = again.certificate, again.positions, again.seen
    if c.classes and len(positions) > len(c.classes):
        unknown = validation.brief(list(positions)[len(c.classes) :])
        raise_if_any([f"it knows nothing of the labels {unknown}"], REMEDY)
    digest = provenance.facts_of(stored_fields(c).details).get("digest")
    wrong, unchecked = [], []
    unpredicted = replace(seen, predicted=np.full_like(seen.predicted, UNLABELLED))
    needs = {name for each in evidence.measurements for name in each.metric.needs}
    hashed = seen if "predicted" in needs else unpredicted
    matches = digest == provenance.digest(list(positions), hashed)
    if digest is None:
        unchecked.append(
            "that these are the very predictions and rows, or the description, since it has no "
            "digest, like any certificate of format version 1"
        )
    elif "predicted" in needs and UNLABELLED in seen.predicted[:1]:
        unchecked.append("its digest")
    elif not matches:
        wrong.append("the labels and predictions do not match its digest")
    exact = digest is None or isinstance(evidence.selection, NoSelection)
    for each in (each for each in evidence.measurements if each.metric.source is None):
        try:
            slack = 0 if exact or is_subgroup_family(each.family) else last_bits(seen.rows.size)
            if each.metric.needs_scores and again.model is not None:  # No digest holds their bits.
                slack = last_bits(seen.rows.size)
            wrong += again.differences(each, slack)
        except CannotCount as reason:
            unchecked.append(str(reason))
    remedy = (
        REMEDY if again.model is not None else " Pass the certified columns, in the same order."
    )
    raise_if_any(wrong[:4], _OTHER_EXTRAS if matches and has_extras else remedy)
    if unchecked:
        listed = "; nor ".join(dict.fromkeys(unchecked))
        validation.warn(f"The counts agree, but verify cannot check {listed}.")


def _code(certificate: CertificateRecord, columns: Columns) -> CodedLabels:
    """Code the columns in the certificate's own classes, with any other label after those."""
    classes = LabelColumn.listing("the certificate", certificate.classes)
    return read_labels(replace(columns, declared=classes))


def _positions(coded: CodedLabels) -> dict[Label, int]:
    return {label: code for code, label in enumerate(coded.labels[: coded.n_classes])}


def _positive(certificate: CertificateRecord, coded: CodedLabels) -> tuple[Labels, int]:
    """Return the two sorted classes that scores are of, and the place of the positive one."""
    label = cast(Label, stored_fields(certificate).details[provenance.POSITIVE])
    classes = sorted({label, *_positions(coded)})
    return np.array(classes), classes.index(label)


def predict_column(model: Predictor, X: Table, rows: Rows | None = None) -> LabelColumn:
    """Return what a model predicts for these rows, or for all."""
    if rows is None:
        rows = np.arange(count_rows(X))
    return read_output("model", call_in_batches(model.predict, indexable(X)[0], rows))


def verify_model(
    certificate: CertificateRecord,
    model: Predictor | None,
    X: Table | None,
    y: ArrayLike | None,
    groups: ArrayLike | None,
    subgroups: SubgroupsLike,
    baseline: object,
) -> None:
    """Raise unless the model does on these rows what was certified. Warn of all that is left."""
    compares = "baseline" in stored_fields(certificate).details
    if model is None or X is None or (y is None and not compares):
        raise ValueError(
            "verify needs all of model, X and y to count again, or y_true=... with y_pred=... or "
            "y_score=..., or no arguments."
        )
    check_model("model", model)
    _check_arguments(certificate, groups, subgroups, baseline)
    truth = read_truth(X, y, may_be_missing=compares)
    X = indexable(X)[0]
    n_rows = truth.codes.size
    rows = _held_out(certificate, model, n_rows)
    parts = Subgroups.check(subgroups, n_rows)
    units = encode_groups(groups, n_rows)
    if units is not None:
        units = units[rows]

    of_baseline = None
    if baseline is not None:
        check_model("baseline", baseline)
        of_baseline = predict_column(cast(Predictor, baseline), X, rows)
    columns = Columns(truth.take(rows), predict_column(model, X, rows), of_baseline)
    coded = _code(certificate, columns)

    evidence = evidence_of(certificate)
    counted = [part.metric for part in evidence.measurements if part.counts.sizes.any()]
    check_has_scores(model, counted)
    scores: dict[str, Any] = {}
    for name in SCORES:
        if any(name in metric.needs for metric in counted):
            classes, positive = _positive(certificate, coded)
            scores[name] = Response(RESPONSES[name], positive).of_rows(model, X, classes, rows)
    predictions = replace(coded.predictions(rows, units), **scores)

    positions = _positions(coded)
    again = _Recount(certificate, evidence.selection, model, X, predictions, positions, parts)
    has_extras = any(extra is not None for extra in (groups, subgroups, baseline))
    _compare(again, evidence, has_extras=has_extras)


def verify_predictions(
    certificate: CertificateRecord,
    y_true: ArrayLike | None,
    y_pred: ArrayLike | None,
    y_score: ArrayLike | None,
    groups: ArrayLike | None,
    subgroups: SubgroupsLike,
    baseline: object,
) -> None:
    """Raise unless these columns give the certified counts. Warn of all that is left."""
    _check_arguments(certificate, groups, subgroups, baseline)
    coded = _code(certificate, read_predictions(y_true, y_pred, y_score, baseline))
    n_rows = coded.truth.size
    rows = _held_out(certificate, None, n_rows)
    parts = Subgroups.check(subgroups, n_rows)
    predictions = coded.predictions(rows, encode_groups(groups, n_rows))

    evidence = evidence_of(certificate)
    if y_score is not None and any(part.metric.needs_scores for part in evidence.measurements):
        scores = read_score_column(y_score, *_positive(certificate, coded))
        predictions = replace(predictions, scores=scores, probabilities=scores)

    positions = _positions(coded)
    again = _Recount(certificate, evidence.selection, None, rows, predictions, positions, parts)
    has_extras = any(extra is not None for extra in (groups, subgroups, baseline, y_score))
    _compare(again, evidence, has_extras=has_extras)


def transfer_columns(
    transfer: Transfer, truth: LabelColumn, old: LabelColumn, new: LabelColumn, *, drawn: bool
) -> Columns:
    """Put the source as the baseline, and declare the classes whose recall is carried."""
    carried = LabelColumn.listing("its certificate", () if drawn else transfer.classes)
    return Columns(truth, new, old, carried)


def count_differences(coded: CodedLabels, source: str, *, drawn: bool) -> Step:
    """Count where two models differ. A label that neither predicts may be a placeholder."""
    old = cast(Codes, coded.baseline)
    n_carried = coded.classes.size
    is_class = np.zeros(len(coded.labels) + 1, dtype=bool)  # The last place is UNLABELLED's.
    is_class[:n_carried] = True
    is_class[old] = True
    is_class[coded.predicted] = True
    truth = np.where(is_class[coded.truth], coded.truth, UNLABELLED)
    return Step.count(source, truth, old, coded.predicted, n_carried, drawn=drawn)


def count_step(
    transfer: Transfer,
    source: str,
    truth: LabelColumn,
    old: LabelColumn,
    new: LabelColumn,
    *,
    drawn: bool = False,
) -> Step:
    """Count where two models differ, for each claim that this transfer carries."""
    coded = read_labels(transfer_columns(transfer, truth, old, new, drawn=drawn))
    return count_differences(coded, source, drawn=drawn)


def drawn_member(hammer: object) -> Predictor | None:
    """Return a refitted search as it was before the refit, or None for any other model."""
    member = getattr(hammer, "_member", None)
    if member is None:
        return None
    twin: Any = copy.copy(hammer)
    twin.estimator_, twin.held_out_, twin._kernel_columns = member
    return twin


def _recount_step(
    transfer: Transfer, truth: LabelColumn, old: LabelColumn, new: LabelColumn
) -> None:
    """Raise unless the two models differ as the transfer's last step says."""
    step = transfer.steps[-1]
    again = count_step(transfer, step.source, truth, old, new, drawn=step.drawn)
    if again != step:
        difference = (
            f"the models differed on {step.n_differ:,} of {step.n_rows:,} rows, but now on "
            f"{again.n_differ:,} of {again.n_rows:,}, or otherwise"
        )
        raise_if_any([difference], REMEDY)


def verify_transfer(
    certificate: CertificateRecord,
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
    truth = read_truth(X, y, may_be_missing=not is_refit)
    new = predict_column(model, X)
    facts = provenance.facts_of(stored_fields(certificate).details)
    if facts.get("digest") != digest_of_columns(truth, new):
        raise_if_any(["the labels and predictions do not match its digest"], REMEDY)

    unchecked = "The predictions agree, but verify cannot check where the models differ, without"
    if is_refit:
        *outer, hammer = layers(model)
        member = drawn_member(hammer)
        if member is not None:
            first = first_certificate(certificate)
            verify_model(first, member, through_steps(outer, X), y, None, None, None)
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
